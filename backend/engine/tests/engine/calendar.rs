//! Windows of weeks and months, against bounds that are worked out date by date.

use chrono::{Datelike, Days, Months, NaiveDate, NaiveTime, Weekday};
use weir_engine::Embedded;
use weir_model::{
    engine::{Engine, Range, Scope},
    time::{Millis, Tz, from_local, parse_moment, rfc3339},
};

use crate::{
    host::{Host, Log, topology},
    time::{BY_TS, at, counting},
};

/// A window's start, if one ends at this day's midnight.
type StartOf = fn(NaiveDate) -> Option<NaiveDate>;

const WINDOWS: [(&str, StartOf); 10] = [
    ("length: 1w", |end| (end.weekday() == Weekday::Mon).then(|| end - Days::new(7))),
    ("length: 1mo", |end| (end.day() == 1).then(|| end - Months::new(1))),
    ("length: 3mo", |end| (end.day() == 1 && end.month0() % 3 == 0).then(|| end - Months::new(3))),
    ("length: 1w, step: 1d", |end| Some((end - Days::new(1)).week(Weekday::Mon).first_day())),
    ("length: 1mo, step: 1d", |end| (end - Days::new(1)).with_day(1)),
    ("length: 12mo, step: 1mo", |end| (end - Days::new(1)).with_ordinal(1).filter(|_| end.day() == 1)),
    ("length: 4w, slide: 1w", |end| (end.weekday() == Weekday::Mon).then(|| end - Days::new(28))),
    ("length: 3mo, slide: 1mo", |end| (end.day() == 1).then(|| end - Months::new(3))),
    ("length: 1mo, slide: 1d", |end| Some(end - Months::new(1))),
    ("length: 45d, slide: 1mo", |end| (end.day() == 1).then(|| end - Days::new(45))),
];

/// Every seven hours, through a new year, a leap day and a change of the clocks.
fn times() -> Vec<Millis> {
    let first = parse_moment(Tz::UTC, "2023-12-20").unwrap();
    (0..400).map(|count| first + count * 7 * 3_600_000).collect()
}

fn host(zone: Tz, window: &str) -> Host {
    let log = Log::ended(&[at(times().into_iter().map(|time| time / 1000))]);
    Host::reading(&format!("timezone: {zone}{}", counting(BY_TS, window)), &log)
}

fn expected(zone: Tz, start_of: StartOf, within: Range) -> Vec<String> {
    let (times, midnight) =
        (times(), |day: NaiveDate| from_local(zone, day.and_time(NaiveTime::MIN).and_utc().timestamp_millis()));
    let row = |end: NaiveDate| {
        let (start, end) = (midnight(start_of(end)?), midnight(end));
        let count = times.iter().filter(|time| (start..end).contains(time)).count();
        (count > 0 && within.from <= start && end <= within.to)
            .then(|| format!("{} {} {count}", rfc3339(zone, start), rfc3339(zone, end)))
    };
    NaiveDate::from_ymd_opt(2023, 12, 1).unwrap().iter_days().take(500).filter_map(row).collect()
}

#[test]
fn weeks_and_months_are_those_of_the_local_calendar_through_crashes() {
    for zone in [Tz::Asia__Shanghai, Tz::Europe__Berlin, Tz::America__Havana] {
        for (window, start_of) in WINDOWS {
            let mut host = host(zone, window);
            host.finish_through_crashes(3, 400);
            let all = Range { from: Millis::MIN, to: Millis::MAX };
            assert_eq!(
                host.table("out", &["window_start", "window_end", "n"]),
                expected(zone, start_of, all),
                "{zone}, {window}"
            );
        }
    }
}

#[test]
fn a_replay_gives_the_whole_weeks_and_months_of_its_range() {
    let zone = Tz::Europe__Berlin;
    let [from, to] = ["2024-01-01", "2024-04-01"].map(|day| parse_moment(zone, day).unwrap());
    for (window, start_of) in WINDOWS {
        let (mut host, range) = (host(zone, window), Range { from, to });
        assert_eq!(
            weir_planner::plan(&host.topology.clone().into(), Scope::Live).replay(range).unwrap().settled_at,
            to
        );
        host.scope = Scope::Replay(range);
        host.finish();
        assert_eq!(
            host.table("out", &["window_start", "window_end", "n"]),
            expected(zone, start_of, range),
            "{window}"
        );
    }
}

#[test]
fn sizes_that_do_not_fit_the_calendar_are_refused() {
    let refusals = [
        ("length: 1mo, step: 1w", "does not divide"),
        ("length: 2w, step: 7d", "does not divide"),
        ("length: 14d, step: 1w", "does not divide"),
        ("length: 30d, slide: 1mo", "in no window"),
        ("length: 1mo, slide: 30d", "in no window"),
        ("length: 1mo, slide: 1h", "whole days"),
        ("length: 1w, slide: 5 rows", "7d"),
        ("length: 0mo", "zero"),
    ];
    for (window, words) in refusals {
        let problems = Embedded.validate(&topology(&counting(BY_TS, window)).into()).problems;
        assert!(problems.len() == 1 && problems[0].to_string().contains(words), "{window}: {problems:?}");
    }
}
