//! Every key in full. A bucket is no wider than `within`, so it keeps one row of a key at most.

use serde_bytes::Bytes;
use weir_model::time::Millis;

use super::{Bucket, Entry};
use crate::state::{Journal, KeyTable, Size};

pub struct Exact {
    keys: KeyTable,
    times: Vec<Millis>,
}

impl Bucket for Exact {
    type Settings = ();

    fn new((): (), previous: Option<&Self>) -> Self {
        Self { keys: KeyTable::with_capacity(previous.map_or(0, |previous| previous.times.len())), times: Vec::new() }
    }

    #[inline]
    fn has(&self, key: &[u8], (from, to): (Millis, Millis)) -> bool {
        self.keys.find((), key).is_some_and(|id| (from..=to).contains(&self.times[id]))
    }

    #[inline]
    fn insert(&mut self, key: &[u8], time: Millis) -> bool {
        let (_, new) = self.keys.intern((), key);
        if new {
            self.times.push(time);
        }
        new
    }

    fn size(&self) -> Size {
        Size::new(self.times.len(), self.keys.bytes() + size_of_val(self.times.as_slice()))
    }

    fn snapshot(&self, _: i64, journal: &mut Journal) {
        self.keys
            .iter()
            .zip(&self.times)
            .for_each(|(((), key), &time)| journal.record(&Entry::Key { time, key: Bytes::new(key) }));
    }
}
