//! Waiting longer after each failure.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBuilder};

/// Any backoff has reached its longest pause by then.
const MAX_DOUBLINGS: usize = 32;

/// Pauses that double from the `first` up to the `longest`.
#[derive(Clone, Copy)]
pub(crate) struct Backoff {
    pub first: Duration,
    pub longest: Duration,
}

impl Backoff {
    /// The pause before the next attempt. `earlier_failures` is 0 after the first failure.
    pub fn pause(self, earlier_failures: u32) -> Duration {
        let pauses = ExponentialBuilder::new().with_min_delay(self.first).with_max_delay(self.longest);
        pauses.with_max_times(MAX_DOUBLINGS).build().nth(earlier_failures as usize).unwrap_or(self.longest)
    }

    /// Between one and two times [`Self::pause`], at random, so that tasks which failed together do not retry together.
    pub fn pause_with_jitter(self, earlier_failures: u32) -> Duration {
        self.pause(earlier_failures).mul_f64(rand::random_range(1.0..2.0))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn pauses_double_and_then_stay_at_the_longest() {
        let backoff = Backoff { first: Duration::from_secs(1), longest: Duration::from_secs(5) };
        assert_eq!([0, 1, 2, 3, u32::MAX].map(|failures| backoff.pause(failures).as_secs()), [1, 2, 4, 5, 5]);
    }
}
