//! Days and ranges on a local clock.

use chrono::{DateTime, NaiveDate, NaiveTime, Utc};
use weir_model::{
    engine::Range,
    message::message,
    period::Period,
    problem::Problem,
    replay::Moment,
    time::{DAY, Millis, Tz, from_local, now, offset_at},
};

pub(crate) fn utc(instant: Millis) -> DateTime<Utc> {
    DateTime::from_timestamp_millis(instant).unwrap_or_default()
}

pub(crate) fn between(from: DateTime<Utc>, to: DateTime<Utc>) -> Range {
    Range { from: from.timestamp_millis(), to: to.timestamp_millis() }
}

pub(crate) fn day_of(zone: Tz, instant: Millis) -> NaiveDate {
    utc(instant).with_timezone(&zone).date_naive()
}

pub(crate) fn day_range(zone: Tz, day: NaiveDate) -> Range {
    let midnight = day.and_time(NaiveTime::MIN).and_utc().timestamp_millis();
    Range { from: from_local(zone, midnight), to: from_local(zone, midnight + DAY) }
}

/// The default range of a run at `instant`: the previous day, or for calendar windows the last whole week or month.
pub(crate) fn usual(zone: Tz, instant: Millis, window: Period) -> Range {
    let period = if window.is_calendar() { window } else { Period::DAY };
    let end = period.floor(instant + offset_at(zone, instant));
    Range { from: from_local(zone, period.before(end)), to: from_local(zone, end) }
}

pub(crate) fn later(zone: Tz, instant: Millis, length: Period) -> Millis {
    moved(zone, instant, length, Period::after)
}

pub(crate) fn earlier(zone: Tz, instant: Millis, length: Period) -> Millis {
    moved(zone, instant, length, Period::before)
}

/// Moves `instant` by `length`. Whole days follow the local clock, so they may have 23 or 25 hours.
fn moved(zone: Tz, instant: Millis, length: Period, step: fn(Period, Millis) -> Millis) -> Millis {
    match length.longest() != 0 && length.is_whole_days() {
        true => from_local(zone, step(length, instant + offset_at(zone, instant))),
        false => step(length, instant),
    }
}

/// The range that a request names, or else the usual one for such windows.
pub(crate) fn requested(
    from: Option<&Moment>,
    to: Option<&Moment>,
    zone: Tz,
    window: Period,
) -> Result<Range, Problem> {
    let range = match (from, to) {
        (Some(from), Some(to)) => Range { from: from.instant(zone, "from")?, to: to.instant(zone, "to")? },
        (None, None) => usual(zone, now(), window),
        _ => {
            return Err(Problem::new(message!("range-one-end"), message!("give-both-ends")));
        }
    };
    if range.from >= range.to {
        return Err(Problem::new(message!("range-empty"), message!("give-later-end")).option("to"));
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
        let Range { from, to } = usual(zone, parse_moment(zone, "2026-10-26 07:00").unwrap(), Period::default());
        assert_eq!((from, to - from), (parse_moment(zone, "2026-10-25").unwrap(), 25 * HOUR));
        assert_eq!((later(zone, from, Period::DAY), earlier(zone, to, Period::DAY)), (to, from));
    }

    #[test]
    fn weeks_and_months_are_those_of_the_calendar() {
        let zone = Tz::Europe__Berlin;
        let at = |text| parse_moment(zone, text).unwrap();
        for (window, from, to) in [("1w", "2026-03-23", "2026-03-30"), ("1mo", "2026-03-01", "2026-04-01")] {
            let (window, from, to) = (window.parse().unwrap(), at(from), at(to));
            assert_eq!(usual(zone, at("2026-04-02 07:00"), window), Range { from, to });
            assert_eq!((later(zone, from, window), earlier(zone, to, window)), (to, from));
        }
    }
}
