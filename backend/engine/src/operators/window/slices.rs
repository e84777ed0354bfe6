//! Caches the windows that a time falls into. Calendar arithmetic is slow, and consecutive rows are close in time.

use weir_model::time::Millis;
use weir_plan::{Slice, Span, TimeWindows};

const REMEMBERED: usize = 64;

/// The slices that recent rows fell into.
#[derive(Clone)]
pub struct Slices {
    last: Slice,
    /// Hashed by their time.
    others: [[Slice; 2]; REMEMBERED],
}

impl Default for Slices {
    fn default() -> Self {
        Self { last: Slice::default(), others: [[Slice::default(); 2]; REMEMBERED] }
    }
}

impl Slices {
    /// `windows` must be the same in every call.
    #[inline]
    pub fn span_at(&mut self, time: Millis, windows: &TimeWindows) -> Span {
        let holds = |slice: &Slice| (slice.from..slice.to).contains(&time);
        if !holds(&self.last) {
            let known =
                &mut self.others[time.div_euclid(windows.ends.every.longest()).rem_euclid(REMEMBERED as i64) as usize];
            self.last = known.iter().copied().find(holds).unwrap_or_else(|| {
                *known = [windows.slice_at(time), known[0]];
                known[0]
            });
        }
        self.last.span
    }
}
