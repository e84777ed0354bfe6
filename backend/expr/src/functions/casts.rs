//! Conversions between types. Text is read as a field's text is, and written as an output writes it.

use arrow::compute::{CastOptions, cast_with_options};
use chrono::NaiveDate;
use weir_columns::{Cell, data_type};
use weir_formats::{Converter, Raw};
use weir_model::number::scaled;
use weir_model::{
    message::message,
    problem::Problem,
    time::{DAY, TimeReader, Tz, rfc3339},
    value::Type,
};

use super::{Scalar, function, json, operator};
use crate::{
    Tree, call, cast, decimal,
    eval::{Kernel, Out, Outcome, Row, vectorized},
    quoted,
    typing::is_text,
};

pub fn all() -> Vec<Scalar> {
    vec![
        operator(
            "cast(x as type)",
            "cast(x: any) -> any",
            "Also `x::type`. A cast to `int` drops a fraction, and one to a decimal rounds. Blank text is null, and the length of `varchar(n)` is ignored. \
             A timestamp as a number is its milliseconds since 1970. JSON is cast to an array, a map or a row as a field's is.",
        )
        .example("cast('12.345' as decimal(5,2))", "12.35")
        .mysql("A cast to an integer rounds, and text that is no number is 0.")
        .kernel(|operands, to, setup| converter(operands[0].kind, to, setup.zone, false)),
        operator("try_cast(x as type)", "try_cast(x: any) -> any", "Null where `cast` fails.")
            .example("try_cast('NaN' as double)", "null")
            .kernel(|operands, to, setup| converter(operands[0].kind, to, setup.zone, true)),
        function(
            "flink_string(x: any) -> string",
            "Its text as Flink casts it: `TRUE`, `1.0E7`, `2024-03-05 02:09:10.000`, `[1, NULL]`.",
        )
        .example("flink_string(1 = 1)", "TRUE")
        .rule(|mut operands, zone| as_on_flink(operands.remove(0), zone))
        .rows(|row, out| {
            let value = row.float(0);
            let text = if value == 0.0 || (1e-3..1e7).contains(&value.abs()) { format!("{value:?}") } else { format!("{value:E}") };
            out.put(if text.contains('.') { text } else { text.replace('E', ".0E") })
        }),
        function("typeof(x: any) -> string", "The name of its type.")
            .example("typeof(1.5 * 2.0)", "decimal(5,2)")
            .rule(|operands, _| Ok(Tree::text(operands[0].kind.to_string()))),
    ]
}

/// The rule of `flink_string`. Only a float is left to its kernel; other types become calls of other functions.
fn as_on_flink(value: Tree, zone: Tz) -> Result<Tree, Problem> {
    match value.kind {
        Type::Float => Ok(Tree::typed_call("flink_string", vec![value], Type::String)),
        Type::Timestamp => call("date_format", vec![value, Tree::text("yyyy-MM-dd HH:mm:ss.SSS")], zone),
        Type::Bool => call("upper", vec![cast(value, Type::String, zone)?], zone),
        Type::Array(Type::Int | Type::String | Type::Decimal { .. } | Type::Date) => {
            let elements = call("array_join", vec![value, Tree::text(", "), Tree::text("NULL")], zone)?;
            call("||", vec![call("||", vec![Tree::text("["), elements], zone)?, Tree::text("]")], zone)
        }
        kind if kind.is_nested() => {
            Err(Problem::new(message!("flink-spelling-unknown", kind), message!("use-json-string")))
        }
        _ => cast(value, Type::String, zone),
    }
}

pub fn check_cast(from: Type, to: Type) -> Result<(), Problem> {
    let is_numeric = |kind: Type| kind.is_number() || kind == Type::Bool;
    let remedy = match (from, to) {
        (Type::Array(from), Type::Array(to)) | (Type::Map(from), Type::Map(to)) => return check_cast(*from, *to),
        (Type::Row(from), Type::Row(to)) if to.iter().all(|to| from.iter().any(|from| from.name == to.name)) => {
            return Ok(());
        }
        (Type::Row(_), Type::Row(_)) => message!("write-named-struct"),
        _ if is_text(from) || is_text(to) || is_numeric(from) && is_numeric(to) => return Ok(()),
        (Type::Date, Type::Timestamp) | (Type::Timestamp, Type::Date) => return Ok(()),
        (Type::Timestamp, other) | (other, Type::Timestamp) if other.is_number() => return Ok(()),
        (_, Type::Date) if from.is_number() => message!("write-number-to-date"),
        (Type::Date, _) if to.is_number() => message!("write-date-to-number"),
        _ if from.is_nested() || to.is_nested() => message!("read-or-build-parts"),
        _ => message!("write-a-case"),
    };
    Err(Problem::new(message!("cast-impossible", from, to), remedy))
}

fn converter(from: Type, to: Type, zone: Tz, is_lenient: bool) -> Result<Kernel, Problem> {
    let is_arrows = matches!((from, to), (Type::Int, Type::Float | Type::Decimal { .. }) | (Type::Json, Type::String))
        || matches!((from, to), (Type::Decimal { .. }, Type::Decimal { .. }));
    let (target, strict) = (data_type(to, zone), CastOptions { safe: false, ..CastOptions::default() });
    let (mut times, mut field) = (TimeReader::of_text(zone), Converter::new(&to.into(), zone)?);
    Ok(vectorized(
        move |_, operands| is_arrows.then(|| cast_with_options(&operands[0].array, &target, &strict).ok())?,
        move |row, out| {
            let outcome = match (from, to) {
                (Type::Json, Type::String) => out.put(row.text(0)),
                _ if to.is_nested() => field.value(Raw::Text(row.text(0).as_bytes())).and_then(|value| out.put(value)),
                (Type::String, Type::Json) => match row.text(0).trim_ascii() {
                    text if json::is_valid(text) => out.put(text),
                    text => Err(message!("not-json", value = quoted(text))),
                },
                (_, Type::Json) => json::write_value(row, 0, zone, out),
                (_, Type::String) => write(row.cell(0), from, zone, out),
                (Type::Json, _) => json::scalar(row.text(0)).map_or(Ok(()), |text| read(&text, &mut times, out)),
                (Type::String, _) => read(row.text(0), &mut times, out),
                _ => convert(row, out),
            };
            if is_lenient && outcome.is_err() { out.clear() } else { outcome }
        },
    ))
}

/// Puts a value of the type `kind` as text.
pub fn write(cell: Cell<'_>, kind: Type, zone: Tz, out: &mut Out) -> Outcome {
    match (cell, kind) {
        (Cell::Null | Cell::Text(_), _) => out.put(cell),
        (Cell::Float(value), _) => out.put(zmij::Buffer::new().format_finite(value).replace("e+", "e")),
        (Cell::Int(value), Type::Int) => out.put(itoa::Buffer::new().format(value)),
        (Cell::Int(value), Type::Bool) => out.put(if value == 0 { "false" } else { "true" }),
        (Cell::Int(day), Type::Date) => out.put(NaiveDate::from_epoch_days(day as i32).map(|date| date.to_string())),
        (Cell::Int(instant), Type::Timestamp) => out.put(rfc3339(zone, instant)),
        _ => out.put(cell.as_number().map(|value| decimal::write(value, kind))),
    }
}

/// Puts text as the result's type.
pub fn read(text: &str, times: &mut TimeReader, out: &mut Out) -> Outcome {
    let text = text.trim_ascii();
    let is_among = |words: &str| words.split(' ').any(|word| word.eq_ignore_ascii_case(text));
    let cell = match out.kind {
        _ if text.is_empty() => Some(Cell::Null),
        Type::Int => scaled(text.as_bytes(), 0).filter(|number| number.exact).map(|number| Cell::number(number.value)),
        Type::Decimal { scale, .. } => decimal::read(text, scale).map(Cell::number),
        Type::Float => text.parse().ok().filter(|value: &f64| value.is_finite()).map(Cell::Float),
        Type::Bool if is_among("true t yes y on 1") => Some(Cell::Int(1)),
        Type::Bool => is_among("false f no n off 0").then_some(Cell::Int(0)),
        Type::Date => times.day(text.as_bytes()).map(|day| Cell::Int(day.into())),
        _ => times.instant(text.as_bytes()).map(Cell::Int),
    };
    if cell.is_some_and(|cell| out.put(cell).is_ok()) {
        return Ok(());
    }
    let complaint = match out.kind {
        Type::Date | Type::Timestamp => match times.complaint(text) {
            // These complaints advise a field's `format`, which an expression lacks, so they advise a pattern instead.
            it if it.code() == Some("time-unit-not-guessed") => message!("time-unit-needs-pattern"),
            it if it.code() == Some("time-day-unclear") => message!("time-day-needs-pattern"),
            it if it.code() == Some("time-not-usual") => message!("time-needs-pattern"),
            other => other,
        },
        Type::Bool => message!("is-not-bool"),
        kind if text.parse().is_ok_and(f64::is_finite) => message!("is-beyond-type", kind),
        _ => message!("is-not-number"),
    };
    Err(message!("value-complaint", value = quoted(text), complaint))
}

/// Between types that are not text.
fn convert(row: &Row<'_>, out: &mut Out) -> Outcome {
    let scale = row.kind(0).scale();
    let value = match (row.kind(0), out.kind) {
        (Type::Date, _) => Some(out.zone.instant_of(row.int(0) * DAY).into()),
        (Type::Timestamp, Type::Date) => Some(out.zone.day_of(row.int(0)).into()),
        (Type::Float, Type::Bool) => Some((row.float(0) != 0.0).into()),
        (Type::Float, Type::Decimal { scale, .. }) => decimal::from_float(row.float(0), scale),
        (Type::Float, _) => Some(row.float(0) as i128),
        (_, Type::Float) => return out.put(decimal::to_float(row.number(0), scale)),
        (_, Type::Bool) => Some((row.number(0) != 0).into()),
        (_, Type::Decimal { scale: to, .. }) => decimal::divide(row.number(0), i32::from(to) - i32::from(scale), 1),
        _ => Some(row.number(0) / decimal::power_of_ten(scale)),
    };
    out.put_checked(value)
}
