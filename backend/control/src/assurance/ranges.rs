//! Days and ranges on a local clock.

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use weir_model::{
    engine::Range,
    problem::Problem,
    replay::Moment,
    time::{DAY, Millis, Tz, from_local, now, offset_at},
};

pub(super) fn utc(instant: Millis) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(instant).unwrap_or_default()
}

pub(super) fn between(from: DateTime<Utc>, to: DateTime<Utc>) -> Range {
    Range { from: from.timestamp_millis(), to: to.timestamp_millis() }
}

pub(super) fn day_of(zone: Tz, instant: Millis) -> NaiveDate {
    utc(instant).with_timezone(&zone).date_naive()
}

pub(super) fn day_range(zone: Tz, day: NaiveDate) -> Range {
    let midnight = day.and_time(NaiveTime::MIN).and_utc().timestamp_millis();
    Range { from: from_local(zone, midnight), to: from_local(zone, midnight + DAY) }
}

pub(super) fn day_before(zone: Tz, instant: Millis) -> Range {
    let day = day_of(zone, instant);
    day_range(zone, day.pred_opt().unwrap_or(day))
}

/// `length` later on the local clock, so that a day is a day where clocks change.
pub(super) fn later(zone: Tz, instant: Millis, length: Millis) -> Millis {
    let is_days = length != 0 && length % DAY == 0;
    if is_days { from_local(zone, instant + offset_at(zone, instant) + length) } else { instant + length }
}

/// The range that a request names, or else yesterday.
pub(super) fn requested(from: Option<&Moment>, to: Option<&Moment>, zone: Tz) -> Result<Range, Problem> {
    let range = match (from, to) {
        (Some(from), Some(to)) => Range { from: from.instant(zone, "from")?, to: to.instant(zone, "to")? },
        (None, None) => day_before(zone, now()),
        _ => {
            return Err(Problem::new(
                "the range has only one end",
                "give both `from` and `to`, or neither for yesterday",
            ));
        }
    };
    if range.from >= range.to {
        return Err(Problem::new("the range is empty", "give a `to` that is after `from`").option("to"));
    }
    Ok(range)
}

#[cfg(test)]
mod tests {
    use weir_model::time::{HOUR, parse_moment};

    use super::*;

    #[test]
    fn a_day_on_which_clocks_change_is_one_day() {
        let zone = Tz::Europe__Berlin;
        let Range { from, to } = day_before(zone, parse_moment(zone, "2026-10-26 07:00").unwrap());
        assert_eq!((from, to - from), (parse_moment(zone, "2026-10-25").unwrap(), 25 * HOUR));
        assert_eq!((later(zone, from, DAY), later(zone, to, -DAY)), (to, from));
    }
}
