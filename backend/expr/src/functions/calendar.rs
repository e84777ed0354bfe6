//! Arithmetic on times. Days and months follow the calendar of the topology's zone, so a day may have 23 or 25 hours.
//! Hours and smaller units are time that passes.

use chrono::{Datelike, Months, NaiveDate};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::{DAY, HOUR, INSTANTS, Millis, Tz},
    value::Type,
};

use super::{Scalar, exactly, function, word};
use crate::{
    Tree, call, cast, decimal,
    eval::{Kernel, Out, Outcome, Row, by_row},
    quoted,
};

/// A unit of time, as a multiple of the one of its kind.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Unit {
    Months(i64),
    Days(i64),
    Millis(Millis),
}

const UNITS: [(&str, Unit); 9] = [
    ("year", Unit::Months(12)),
    ("quarter", Unit::Months(3)),
    ("month", Unit::Months(1)),
    ("week", Unit::Days(7)),
    ("day", Unit::Days(1)),
    ("hour", Unit::Millis(HOUR)),
    ("minute", Unit::Millis(60_000)),
    ("second", Unit::Millis(1000)),
    ("millisecond", Unit::Millis(1)),
];

impl Unit {
    fn find(name: &str) -> Result<(&'static str, Self), Problem> {
        let lower = name.to_lowercase();
        let known = UNITS.into_iter().find(|(known, _)| *known == lower.strip_suffix('s').unwrap_or(&lower));
        let remedy = || message!("use-one-of", known = UNITS.map(|(name, _)| name).join(", "));
        known.ok_or_else(|| Problem::new(message!("time-unit-unknown", name = quoted(name)), remedy()))
    }

    pub fn parse(name: &str) -> Result<Self, Problem> {
        Self::find(name).map(|(_, unit)| unit)
    }
}

pub fn all() -> Vec<Scalar> {
    vec![
        with_unit(
            function(
                "date_trunc(unit: word, t: timestamp) -> timestamp",
                "The start of its year, quarter, month, week (from Monday), day, hour, minute or second.",
            ),
            |unit| by_row(move |row, out| start(unit, row.int(1), 0, out).and_then(|start| out.put(start))),
        )
        .alias(&["datetrunc"])
        .example("date_trunc('week', '2024-03-06 12:00')", "2024-03-04T00:00:00+08:00"),
        with_unit(
            function("date_ceil(unit: word, t: timestamp) -> timestamp", "The first such start that is not before it."),
            |unit| by_row(move |row, out| start(unit, row.int(1) - 1, 1, out).and_then(|start| out.put(start))),
        )
        .example("ceil(timestamp '2024-03-06 12:01' to hour)", "2024-03-06T13:00:00+08:00"),
        function("last_day(d: date) -> date", "The last day of its month.")
            .example("last_day('2024-02-03')", "2024-02-29")
            .rows(|row, out| {
                let date = date_of(row.int(0));
                out.put(row.int(0) + i64::from(date.num_days_in_month()) - i64::from(date.day()))
            }),
        function(
            "add_months(t: time, n: int) -> time",
            "So many months later, on the month's last day if it is shorter.",
        )
        .example("add_months(date '2024-01-31', 1)", "2024-02-29")
        .rows(|row, out| shift(row, out, |day| months_later(day, row.int(1)))),
        function("add_days(t: time, n: int) -> time", "The same time of day, so many days later.")
            .example("add_days(date '2024-02-28', 2)", "2024-03-01")
            .rows(|row, out| shift(row, out, |day| day.checked_add(row.int(1)))),
        function("add_millis(t: timestamp, n: int) -> timestamp", "So many milliseconds later.")
            .example("add_millis('2024-03-05', 1500)", "2024-03-05T00:00:01.500+08:00")
            .rows(|row, out| out.put(row.number(0) + row.number(1))),
        function(
            "date_add(d: date, days: int) -> date",
            "So many days later. With an interval for `days`, it is `t + interval`.",
        )
        .alias(&["adddate"])
        .example("date_add('2024-03-05', interval 2 hour)", "2024-03-05T02:00:00+08:00")
        .mysql("`adddate(t, days)` keeps the time of day.")
        .rule(|operands, zone| call("add_days", operands, zone)),
        function("date_sub(d: date, days: int) -> date", "So many days, or an interval, earlier.")
            .alias(&["subdate"])
            .example("date_sub('2024-03-01', 1)", "2024-02-29")
            .rule(|operands, zone| {
                let [date, days] = exactly(operands);
                call("add_days", vec![date, call("negative", vec![days], zone)?], zone)
            }),
        function("timestampadd(unit: word, n: int, t: time) -> time", "So many units later. The unit needs no quotes.")
            .example("timestampadd(week, 1, date '2024-03-05')", "2024-03-12")
            .rule(|operands, zone| {
                let unit = Unit::parse(word(&operands, 0))?;
                let [_, count, time] = exactly(operands);
                crate::sql::Length::of(count, unit, zone)?.add_to(time, zone)
            }),
        function("datediff(later: date, earlier: date) -> int", "The days between their dates.")
            .example("datediff('2024-03-05 01:00', '2024-03-04 23:00')", "1")
            .rows(|row, out| out.put(row.int(0) - row.int(1))),
        with_unit(
            function(
                "timestampdiff(unit: word, earlier: timestamp, later: timestamp) -> int",
                "The whole units between them. The unit needs no quotes.",
            ),
            |unit| by_row(move |row, out| difference(unit, row, out)),
        )
        .example("timestampdiff(hour, '2024-03-04 23:00', '2024-03-05 01:30')", "2")
        .mysql("It subtracts the clock's readings, also across a change to daylight saving."),
        function("make_date(year: int, month: int, day: int) -> date", "That date.")
            .example("make_date(2024, 2, 29)", "2024-02-29")
            .rows(|row, out| {
                let [year, month, day] = [0, 1, 2].map(|at| row.int(at));
                let date =
                    || NaiveDate::from_ymd_opt(year.try_into().ok()?, month.try_into().ok()?, day.try_into().ok()?);
                out.put(date().ok_or_else(|| message!("date-does-not-exist", year, month, day))?.to_epoch_days())
            }),
    ]
}

/// A function whose first operand is a unit.
fn with_unit(scalar: Scalar, kernel: fn(Unit) -> Kernel) -> Scalar {
    let (name, kind) = (scalar.name(), scalar.parsed.result.unwrap_or(Type::Timestamp));
    let rule = move |mut operands: Vec<Tree>, _| {
        operands[0] = Tree::text(Unit::find(word(&operands, 0))?.0);
        Ok(Tree::typed_call(name, operands, kind))
    };
    scalar.rule(rule).kernel(move |operands, _, _| Unit::parse(word(operands, 0)).map(kernel))
}

/// Converts a count since 1970, which may have a fraction, to a timestamp. The count times 10^`places` is milliseconds.
pub fn since_1970(count: Tree, places: i32, zone: Tz) -> Result<Tree, Problem> {
    let factor = Tree::int(10i64.pow(places.unsigned_abs()));
    let millis = match (count.kind, places) {
        (Type::Int, 0) => count,
        (Type::Int, 1..) => call("*", vec![count, factor], zone)?,
        (kind, _) => {
            // A float's own digits are taken, since 0.29 * 1000 is less than 290.
            let exact = if kind == Type::Float { cast(count, decimal::kind(29, 9), zone)? } else { count };
            let factor = cast(factor, decimal::kind(7, 0), zone)?;
            call("floor", vec![call(if places < 0 { "/" } else { "*" }, vec![exact, factor], zone)?], zone)?
        }
    };
    cast(cast(millis, Type::Int, zone)?, Type::Timestamp, zone)
}

pub fn date_of(day: i64) -> NaiveDate {
    NaiveDate::from_epoch_days(day as i32).unwrap_or_default()
}

fn months_later(day: i64, months: i64) -> Option<i64> {
    let (date, count) = (date_of(day), Months::new(months.unsigned_abs().try_into().ok()?));
    let later = if months < 0 { date.checked_sub_months(count) } else { date.checked_add_months(count) };
    later.map(|date| date.to_epoch_days().into())
}

/// Moves a date, or a timestamp's date.
fn shift(row: &Row<'_>, out: &mut Out, to: impl Fn(i64) -> Option<i64>) -> Outcome {
    if out.kind == Type::Date {
        return out.put_checked(to(row.int(0)).map(i128::from));
    }
    let local = out.local(row.int(0));
    let moved = to(local.div_euclid(DAY)).and_then(|day| day.checked_mul(DAY)?.checked_add(local.rem_euclid(DAY)));
    let moved = moved.filter(|moved| INSTANTS.contains(moved)).ok_or_else(|| out.out_of_range())?;
    // If the date has not moved, keep the instant: a local time is ambiguous in the hour that a clock change repeats.
    let instant = if moved == local { row.int(0) } else { out.zone.instant_of(moved) };
    out.put(instant)
}

/// The start of the unit that holds `instant`, or of one so many units `later`.
fn start(unit: Unit, instant: Millis, later: i64, out: &mut Out) -> Result<Millis, Message> {
    let local = out.local(instant);
    let day = local.div_euclid(DAY);
    let first_day = match unit {
        Unit::Millis(length) => return Ok(instant - local.rem_euclid(length) + later * length),
        // 1970 began on a Thursday.
        Unit::Days(length) => day - (day + 3).rem_euclid(length) + later * length,
        Unit::Months(length) => {
            let date = date_of(day);
            months_later(day - i64::from(date.day0()), later * length - i64::from(date.month0()) % length)
                .ok_or_else(|| out.out_of_range())?
        }
    };
    Ok(out.zone.instant_of(first_day * DAY))
}

fn difference(unit: Unit, row: &Row<'_>, out: &mut Out) -> Outcome {
    let (earlier, later) = (row.int(1), row.int(2));
    let count = match unit {
        Unit::Millis(length) => (later - earlier) / length,
        Unit::Days(length) => (out.local(later) - out.local(earlier)) / (length * DAY),
        Unit::Months(length) => {
            // Counting every month as 32 days makes a month whole when its day and time have come.
            let mut evened = |instant| {
                let local = out.local(instant);
                let date = date_of(local.div_euclid(DAY));
                let months = i64::from(date.year()) * 12 + i64::from(date.month0());
                (months * 32 + i64::from(date.day0())) * DAY + local.rem_euclid(DAY)
            };
            (evened(later) - evened(earlier)) / (length * 32 * DAY)
        }
    };
    out.put(count)
}
