//! Times to and from text and numbers, by the reader and the writer that fields and outputs use.

use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::{DAY, Millis, TimePattern, TimeReader, Tz, Zone},
    value::Type,
};

use super::{Scalar, calendar::since_1970, casts, exactly, function, unrepeatable};
use crate::{
    Tree, call, cast,
    eval::{Compiled, Kernel, Out, Outcome, Row, Setup, by_row},
    quoted,
    typing::{cast_all, is_time},
};

const USUAL: &str = "yyyy-MM-dd HH:mm:ss";

pub fn all() -> Vec<Scalar> {
    let epoch = |signature, about, places| {
        function(signature, about).rule(move |operands, zone| reading(operands, places, Type::Timestamp, zone))
    };
    let written = |signature, about, pattern: &'static str| {
        function(signature, about)
            .rule(move |operands, zone| call("date_format", [operands, vec![Tree::text(pattern)]].concat(), zone))
    };
    vec![
        epoch(
            "to_timestamp(x: any, pattern?...: string) -> timestamp",
            "Reads text, by the first pattern that fits if any is given. A number without a pattern is seconds since 1970.",
            3,
        )
        .alias(&["to_timestamp_seconds", "str_to_date"])
        .example("to_timestamp('05/03/2024 14', 'dd/MM/yyyy HH')", "2024-03-05T14:00:00+08:00")
        .mysql("The patterns of `str_to_date` have `%i` and `%s` for `%M` and `%S`.")
        .kernel(|operands, _, setup| by_patterns(operands, setup)),
        epoch("to_timestamp_millis(x: any, pattern?...: string) -> timestamp", "The same, for milliseconds.", 0)
            .example("to_timestamp_millis(1709575750250)", "2024-03-05T02:09:10.250+08:00"),
        epoch("to_timestamp_micros(x: any, pattern?...: string) -> timestamp", "The same, for microseconds.", -3)
            .example("to_timestamp_micros(1500)", "1970-01-01T08:00:00.001+08:00"),
        epoch("to_timestamp_nanos(x: any, pattern?...: string) -> timestamp", "The same, for nanoseconds.", -6)
            .example("to_timestamp_nanos(2000000)", "1970-01-01T08:00:00.002+08:00"),
        function(
            "to_timestamp_ltz(x: any, precision?: any, zone?: string) -> timestamp",
            "A number of seconds (precision 0) or milliseconds (3, the default); or text, a pattern and a zone.",
        )
        .example("to_timestamp_ltz(1709575750, 0)", "2024-03-05T02:09:10+08:00")
        .rule(flinks_timestamp)
        .kernel(|operands, _, setup| {
            let mut reader = Compiled::new(operands, 1, setup, |pattern, _| Clocks::new(Some(pattern)))?;
            let mut zone = Compiled::new(operands, 2, setup, |name, _| Zone::parse(name))?;
            Ok(by_row(move |row, out| {
                let zone = *zone.get(row, out)?;
                let instant = reader.get(row, out)?.instant(row.text(0), zone)?;
                out.put(instant)
            }))
        }),
        function("to_date(x: any, pattern?...: string) -> date", "The date of a time, or of text as `to_timestamp` reads it.")
            .alias(&["date"])
            .example("to_date(20240305, 'yyyyMMdd')", "2024-03-05")
            .rule(|operands, zone| reading(operands, 0, Type::Date, zone)),
        function("unix_timestamp(x?: any, pattern?...: string) -> int", "The whole seconds since 1970 of a time, or of text.")
            .alias(&["to_unixtime"])
            .example("unix_timestamp('2024-03-05 02:09:10')", "1709575750")
            .mysql("It keeps a fraction of a second.")
            .rule(|operands, zone| match operands.is_empty() {
                true => Err(unrepeatable("unix_timestamp()")),
                false => Ok(Tree::typed_call("unix_timestamp", vec![call("to_timestamp", operands, zone)?], Type::Int)),
            })
            .rows(|row, out| out.put(row.int(0).div_euclid(1000))),
        function(
            "from_unixtime(seconds: number, pattern?: string) -> timestamp",
            "That time; with a pattern, as text.",
        )
        .example("from_unixtime(1709575750, 'yyyy-MM-dd HH')", "2024-03-05 02")
        .rule(|mut operands, zone| {
            operands[0] = since_1970(operands[0].clone(), 3, zone)?;
            // A zone in place of the pattern changes nothing about the instant.
            match operands.get(1).filter(|pattern| pattern.as_text().is_none_or(|text| Zone::parse(text).is_err())) {
                Some(_) => call("date_format", operands, zone),
                None => Ok(operands.swap_remove(0)),
            }
        }),
        function("date_format(t: time, pattern: string) -> string", "As text, by a strftime or Java [pattern](times.md).")
            .alias(&["to_char"])
            .example("date_format('2024-03-05 02:09:10', 'yyyyMMdd')", "20240305")
            .mysql("`%i` is the minute, `%s` the second and `%M` the month's name. Here write `%M`, `%S` and `%B`.")
            .kernel(|operands, _, setup| writer(operands, setup)),
        written("monthname(t: time) -> string", "In English.", "%B").example("monthname('2024-03-05')", "March"),
        written("dayname(t: time) -> string", "In English.", "%A").example("dayname('2024-03-05')", "Tuesday"),
        function("time(t: timestamp) -> string", "The time of day. Also `cast(t as time)`.")
            .example("time('2024-03-05 02:09:10')", "02:09:10")
            .rule(|operands, zone| call("date_format", [operands, vec![Tree::text("%H:%M:%S%.f")]].concat(), zone)),
        function(
            "convert_tz(t: any, from: string, to: string) -> string",
            "What a clock in `to` reads when one in `from` reads `t`. A timestamp is taken as it reads in the topology's zone.",
        )
        .example("convert_tz('2024-03-05 02:09:10', '+08:00', 'Europe/Paris')", "2024-03-04 19:09:10")
        .rule(|mut operands, zone| {
            let time = operands.remove(0);
            let text = match is_time(time.kind) {
                true => call("date_format", vec![time, Tree::text(USUAL)], zone)?,
                false => cast(time, Type::String, zone)?,
            };
            operands.insert(0, text);
            Ok(Tree::typed_call("convert_tz", operands, Type::String))
        })
        .kernel(|operands, _, setup| zone_converter(operands, setup)),
        function("from_utc_timestamp(t: any, zone: string) -> string", "`convert_tz(t, 'UTC', zone)`.")
            .example("from_utc_timestamp('2024-03-05 00:00:00', 'Asia/Tokyo')", "2024-03-05 09:00:00")
            .rule(|operands, zone| {
                let [time, to] = exactly(operands);
                call("convert_tz", vec![time, Tree::text("UTC"), to], zone)
            }),
        function("to_utc_timestamp(t: any, zone: string) -> string", "`convert_tz(t, zone, 'UTC')`.")
            .example("to_utc_timestamp('2024-03-05 09:00:00', 'Asia/Tokyo')", "2024-03-05 00:00:00")
            .rule(|operands, zone| call("convert_tz", [operands, vec![Tree::text("UTC")]].concat(), zone)),
        function(
            "timezone(zone: string, t: timestamp) -> timestamp",
            "Also `t at time zone zone`. The time that reads here as `t` reads there, for `hour` or `date_format`.",
        )
        .example("hour(timestamp '2024-03-05 02:09:10' at time zone 'UTC')", "18")
        .kernel(|operands, _, setup| {
            let mut zone = Compiled::new(operands, 0, setup, |name, _| Zone::parse(name))?;
            Ok(by_row(move |row, out| {
                let local = row.int(1) + zone.get(row, out)?.offset_at(row.int(1));
                let instant = out.zone.instant_of(local);
                out.put(instant)
            }))
        }),
    ]
}

/// The rule of `to_timestamp` and its kin. It takes a time, text with patterns,
/// or a number that times 10^`places` is milliseconds.
fn reading(mut operands: Vec<Tree>, places: i32, kind: Type, zone: Tz) -> Result<Tree, Problem> {
    let given = operands[0].kind;
    let time = match operands.len() {
        1 if given.is_number() && kind == Type::Timestamp => since_1970(operands.remove(0), places, zone)?,
        2.. if !is_time(given) => {
            Tree::typed_call("to_timestamp", cast_all(operands, Type::String, zone)?, Type::Timestamp)
        }
        _ => operands.swap_remove(0),
    };
    cast(time, kind, zone)
}

fn flinks_timestamp(mut operands: Vec<Tree>, zone: Tz) -> Result<Tree, Problem> {
    match (operands[0].kind.is_number(), operands.len(), operands.get(1).map_or(Some(3), Tree::as_int)) {
        (true, ..3, Some(precision @ (0 | 3 | 6 | 9))) => {
            since_1970(operands.swap_remove(0), 3 - precision as i32, zone)
        }
        (true, ..) => Err(Problem::new(message!("precision-not-constant"), message!("write-precision"))),
        (false, 3, _) => {
            Ok(Tree::typed_call("to_timestamp_ltz", cast_all(operands, Type::String, zone)?, Type::Timestamp))
        }
        (false, ..) => call("to_timestamp", operands, zone),
    }
}

fn by_patterns(operands: &[Tree], setup: &mut Setup) -> Result<Kernel, Problem> {
    let reader = |at| Compiled::new(operands, at, setup, |pattern, setup| TimeReader::new(Some(pattern), setup.zone));
    let mut readers = (1..operands.len()).map(reader).collect::<Result<Vec<_>, _>>()?;
    Ok(by_row(move |row, out| {
        let mut outcome = Ok(());
        for reader in &mut readers {
            outcome = casts::read(row.text(0), reader.get(row, out)?, out);
            if outcome.is_ok() {
                break;
            }
        }
        outcome
    }))
}

fn writer(operands: &[Tree], setup: &mut Setup) -> Result<Kernel, Problem> {
    let mut formatter = Compiled::new(operands, 1, setup, |pattern, _| TimePattern::new(pattern).map(Formatter::new))?;
    let zone = setup.zone;
    Ok(by_row(move |row, out| {
        let instant = if row.kind(0) == Type::Date { out.zone.instant_of(row.int(0) * DAY) } else { row.int(0) };
        let text = formatter.get(row, out)?.text(zone, instant);
        out.put(text)
    }))
}

/// Writes times by a pattern, and caches recent texts: writing is slow, and a stream repeats each second many times.
#[derive(Clone)]
struct Formatter {
    pattern: TimePattern,
    /// All instants of one unit have the same text.
    unit: Millis,
    recent: [(Option<i64>, String); 16],
}

impl Formatter {
    fn new(pattern: TimePattern) -> Self {
        Self { unit: if pattern.has_fraction() { 1 } else { 1000 }, pattern, recent: Default::default() }
    }

    fn text(&mut self, zone: Tz, instant: Millis) -> &str {
        let units = instant.div_euclid(self.unit);
        let (known, text) = &mut self.recent[units as usize % 16];
        if known.replace(units) != Some(units) {
            text.clear();
            self.pattern.write(zone, instant, text);
        }
        text
    }
}

/// Reads times in a zone that each row may choose. It has readers for two zones: if both give the same instant, the
/// text states its own offset.
#[derive(Clone)]
struct Clocks([TimeReader; 2]);

impl Clocks {
    fn new(pattern: Option<&str>) -> Result<Self, Problem> {
        Ok(Self([TimeReader::new(pattern, Tz::UTC)?, TimeReader::new(pattern, Tz::Etc__GMTPlus1)?]))
    }

    fn instant(&mut self, text: &str, zone: Zone) -> Result<Millis, Message> {
        match self.0.each_mut().map(|reader| reader.instant(text.as_bytes())) {
            [Some(utc), other] => Ok(if other == Some(utc) { utc } else { zone.instant_of(utc) }),
            _ => Err(message!("value-complaint", value = quoted(text), complaint = self.0[0].complaint(text))),
        }
    }
}

fn zone_converter(operands: &[Tree], setup: &mut Setup) -> Result<Kernel, Problem> {
    let mut zone_at = |at| Compiled::new(operands, at, setup, |name, _| Zone::parse(name));
    let (mut from, mut to, mut reader, usual) =
        (zone_at(1)?, zone_at(2)?, Clocks::new(None)?, TimePattern::new(USUAL)?);
    Ok(by_row(move |row: &Row<'_>, out: &mut Out| -> Outcome {
        let (instant, mut text) = (reader.instant(row.text(0), *from.get(row, out)?)?, String::new());
        usual.write(Tz::UTC, instant + to.get(row, out)?.offset_at(instant), &mut text);
        out.put(text)
    }))
}
