//! How far a partition's arrival times can be trusted where its senders set them, as Kafka's producers do.
//!
//! A timestamp that *leaps* ahead of those before it either follows a silence, or comes from a wrong clock. Only later
//! records can tell which: the wall clock cannot, since a backlog may be read at any time. So a leap closes no window
//! until later timestamps confirm it, and none at all if they fall back.

use serde::{Deserialize, Serialize};
use weir_model::time::Millis;

/// A leap is believed once the timestamps have gone on from it for this long, or for this many records.
const CONFIRMING_TIME: Millis = 30_000;
const CONFIRMING_RECORDS: u32 = 10_000;

/// It is also believed at the log's end: at once if it is recent, and else after this much silence.
const CONFIRMING_SILENCE: Millis = 2000;

/// The time that one partition's senders are believed to have reached.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct SenderClock {
    /// No punctual record will have an earlier timestamp, give or take the tolerance.
    pub believed: Millis,
    leap: Option<Leap>,
}

/// The records since a leap, with their lowest and highest timestamp.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
struct Leap {
    from: Millis,
    to: Millis,
    records: u32,
}

impl Default for SenderClock {
    fn default() -> Self {
        Self { believed: Millis::MIN, leap: None }
    }
}

impl SenderClock {
    /// Takes the next record's timestamp. A step of up to `tolerance` is no leap.
    #[inline]
    pub fn observe(&mut self, stamp: Millis, tolerance: Millis) {
        if let Some(Leap { from, to, records }) = self.leap.take() {
            let is_long = stamp - from >= CONFIRMING_TIME || records >= CONFIRMING_RECORDS;
            let is_step = (to - tolerance..=to + tolerance).contains(&stamp);
            if is_long && is_step {
                self.believed = self.believed.max(stamp);
            } else if is_long || stamp < to - tolerance {
                // Believe the leap's lowest timestamp, which this record confirms, unless this record is even earlier.
                self.believed = self.believed.max(if stamp < from { Millis::MIN } else { from });
            } else {
                self.leap = Some(Leap { from: from.min(stamp), to: to.max(stamp), records: records + 1 });
                return;
            }
        }
        if stamp <= self.believed.saturating_add(tolerance) {
            self.believed = self.believed.max(stamp);
        } else {
            self.leap = Some(Leap { from: stamp, to: stamp, records: 1 });
        }
    }

    /// Notes that the log had no more records at `time`, and had been silent for `silence`.
    pub fn reach_end(&mut self, time: Millis, silence: Millis) {
        let is_confirmed =
            |leap: &mut Leap| leap.from <= time && (leap.to >= time - CONFIRMING_TIME || silence >= CONFIRMING_SILENCE);
        if let Some(leap) = self.leap.take_if(is_confirmed) {
            self.believed = self.believed.max(leap.to.min(time));
            self.leap = (leap.to > time).then_some(Leap { from: leap.to, ..leap });
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What is believed after each of these timestamps, in seconds, with a tolerance of five.
    fn believed(stamps: &[i64]) -> Vec<i64> {
        let mut clock = SenderClock { believed: 0, leap: None };
        let after = |stamp: &i64| {
            clock.observe(stamp * 1000, 5000);
            clock.believed / 1000
        };
        stamps.iter().map(after).collect()
    }

    #[test]
    fn a_leap_is_believed_only_if_the_log_stays_there() {
        assert_eq!(believed(&[1, 600, 601, 602, 2, 3]), [1, 1, 1, 1, 2, 3]);
        assert_eq!(believed(&[100, 110, 126, 130, 131]), [0, 0, 0, 130, 131]);
        assert_eq!(believed(&[100, 700, 101, 701, 102]), [0, 100, 101, 101, 102]);
        assert_eq!(believed(&[100, 120, 101, 121, 102]), [0, 0, 101, 101, 102]);
        assert_eq!(believed(&[700, 100, 200, 300]), [0, 0, 100, 200]);
    }
}
