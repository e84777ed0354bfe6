//! How far a mapping has come in a store that knows batches by their names.

use std::{cmp::Reverse, ops::Range};

use serde::{Deserialize, Serialize};

/// The last batch that was sent. The rows before `first_offset` are in the store, and those from there up to
/// `end_offset` may be.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SentBatch {
    pub generation: i64,
    pub first_offset: i64,
    pub end_offset: i64,
}

impl SentBatch {
    pub fn new(generation: i64, offsets: Range<i64>) -> Self {
        Self { generation, first_offset: offsets.start, end_offset: offsets.end }
    }

    pub fn offsets(self) -> Range<i64> {
        self.first_offset..self.end_offset
    }

    /// Whichever of the two was noted later. At one offset the order is: an empty range, which says that the batch
    /// before is done; then the next batch; then, if that is refused, its first half.
    pub fn or_later(self, other: Self) -> Self {
        let order = |it: &Self| (it.generation, it.first_offset, !it.offsets().is_empty(), Reverse(it.end_offset));
        std::cmp::max_by_key(self, other, order)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_tell_in_which_order_they_were_made() {
        let notes = [(1, 0..100), (1, 0..50), (1, 50..100), (1, 100..100), (1, 100..130), (2, 0..10)];
        let notes = notes.map(|(generation, offsets)| SentBatch::new(generation, offsets));
        for (at, earlier) in notes.iter().enumerate() {
            for later in &notes[at..] {
                assert_eq!([earlier.or_later(*later), later.or_later(*earlier)], [*later; 2]);
            }
        }
    }
}
