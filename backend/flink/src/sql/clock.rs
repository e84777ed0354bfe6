//! Instants, as milliseconds, to and from Flink's `TIMESTAMP`.
//!
//! Flink's windows on a local clock would merge a repeated hour. So `row_time` is a reading of a clock
//! that never changes: the zone's own if that is steady, else UTC. The session's zone is the topology's,
//! and serves only to read and write local times.

use std::collections::BTreeSet;

use weir_model::time::{DAY, Millis, Tz, offset_at};

use super::text::plus;

/// The years 2000 to 2039, in which a zone's offsets are looked up.
const YEARS: std::ops::Range<Millis> = 946_684_800_000..2_208_988_800_000;

/// A topology's zone, with the offsets that it has in the years that matter.
pub struct Clock {
    pub zone: Tz,
    offsets: BTreeSet<Millis>,
}

impl Clock {
    pub fn new(zone: Tz) -> Self {
        Self { zone, offsets: YEARS.step_by(5 * DAY as usize).map(|instant| offset_at(zone, instant)).collect() }
    }

    pub fn is_steady(&self) -> bool {
        self.offsets.len() == 1
    }

    /// How far `row_time` is ahead of UTC.
    pub fn shift(&self) -> Millis {
        self.offsets.first().copied().filter(|_| self.is_steady()).unwrap_or(0)
    }

    /// Whether `row_time` reads a multiple of `period` whenever the local clock does.
    pub fn keeps(&self, period: Millis) -> bool {
        self.is_steady() || self.offsets.iter().all(|offset| offset % period == 0)
    }

    pub fn row_time_of(&self, instant: &str) -> String {
        reading(&plus(instant, self.shift()))
    }

    pub fn instant_of_row_time(&self, row_time: &str) -> String {
        plus(&millis(row_time), -self.shift())
    }
}

/// The `TIMESTAMP` that is so many milliseconds after 1970.
pub fn reading(millis: &str) -> String {
    format!("(TIMESTAMP '1970-01-01 00:00:00.000' + {millis} * INTERVAL '0.001' SECOND)")
}

/// The reverse of [`reading`].
pub fn millis(reading: &str) -> String {
    format!("(EXTRACT(EPOCH FROM {reading}) * 1000 + EXTRACT(MILLISECOND FROM {reading}))")
}

/// What the local clock reads at an instant.
pub fn local(instant: &str) -> String {
    format!("CAST(TO_TIMESTAMP_LTZ({instant}, 3) AS TIMESTAMP(3))")
}

/// The local date of an instant. It goes through text, since Flink's cast gives the next day for a time before 1970.
pub fn date(instant: &str) -> String {
    format!("CAST(DATE_FORMAT({}, 'yyyy-MM-dd') AS DATE)", local(instant))
}

/// How many milliseconds the local clock is ahead of UTC when it shows `reading`. As in Weir, a repeated
/// reading is the earlier one and a skipped one moves forward.
pub fn offset_when(reading: &str) -> String {
    let (local, utc) = (format!("CAST({reading} AS TIMESTAMP_LTZ(3))"), millis(reading));
    format!("(TIMESTAMPDIFF(SECOND, {local}, TO_TIMESTAMP_LTZ({utc}, 3)) * 1000)")
}

pub fn midnight(date: &str) -> String {
    let reading = format!("CAST({date} AS TIMESTAMP(3))");
    format!("({} - {})", millis(&reading), offset_when(&reading))
}

/// The instant of a `TIMESTAMP_LTZ` after 1970, which Flink does not cast to a number.
pub fn instant_of_zoned(zoned: &str) -> String {
    format!(
        "(CAST(TIMESTAMPDIFF(MINUTE, TO_TIMESTAMP_LTZ(0, 3), {zoned}) AS BIGINT) * 60000 \
         + EXTRACT(SECOND FROM {zoned}) * 1000 + EXTRACT(MILLISECOND FROM {zoned}))"
    )
}
