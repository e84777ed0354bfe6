//! Whether two of a topology's results would share a row.
//!
//! The answer depends on what the key's expressions do: `cast(window_start as date)` is a fine key for
//! daily windows and a wrong one for hourly ones. So they are tried, on keys that the topology could
//! write and that differ in one thing at a time.

use std::{
    collections::{BTreeSet, HashMap},
    iter::successors,
};

use serde_json::{Map, Value, json};
use weir_model::{
    mapping::{Mapping, Mode},
    message::message,
    period::Period,
    problem::Problem,
    records::Message,
    time::{DAY, Millis, Tz, from_local, rfc3339},
    value::{Column, Type},
};
use weir_plan::TimeWindows;

use super::convert::Converter;
use crate::{catalog::StreamSchema, logs::FeedBatch};

type Key = Map<String, Value>;

const BOUNDS: [&str; 2] = ["window_start", "window_end"];
/// 2024-01-08, when no zone changed its clocks.
const SOME_DAY: Millis = 19_730 * DAY;
const TRIALS: i64 = 40;

pub fn collision(converter: &mut Converter, mapping: &Mapping, schema: &StreamSchema) -> Option<Problem> {
    let writer = schema.writer.as_ref().filter(|_| !schema.key.is_empty())?;
    let names = schema.key.iter().map(|column| column.name.as_str()).collect::<Vec<_>>().join(", ");
    let results = message!("results-have-key", names, topology = writer.topology);
    if converter.shape.key.is_empty() {
        // Only a target that holds rows needs a key. A topic or an HTTP service may want every version of a result.
        let message = message!("row-for-each-version", results);
        return (writer.changing && mapping.to.holds_rows())
            .then(|| Problem::new(message, message!("set-key", key = names)).option("key"));
    }
    if mapping.mode == Mode::KeepFirst {
        return None;
    }
    let midnight = from_local(mapping.zone(), SOME_DAY);
    let base: Key =
        schema.key.iter().map(|column| (column.name.clone(), trials(column.kind, midnight).swap_remove(0))).collect();
    let with = |changes: Key| base.clone().into_iter().chain(changes).collect::<Key>();
    let mut variations = Vec::new();
    if !writer.windows.is_empty() && BOUNDS.iter().all(|bound| base.contains_key(*bound)) {
        let windows: BTreeSet<_> = writer.windows.iter().flat_map(|spacing| windows(spacing, mapping.zone())).collect();
        let key = |bounds: [Millis; 2]| with(BOUNDS.map(String::from).into_iter().zip(bounds.map(instant)).collect());
        variations.push(("window", windows.into_iter().map(key).collect::<Vec<_>>()));
    }
    let windowed = !variations.is_empty();
    for column in schema.key.iter().filter(|column| !(windowed && BOUNDS.contains(&column.name.as_str()))) {
        let key = |value| with(Key::from_iter([(column.name.clone(), value)]));
        variations.push((&column.name, trials(column.kind, midnight).into_iter().map(key).collect()));
    }
    if let Some((differing, _)) = variations.iter().find(|(_, keys)| share_a_row(converter, keys)) {
        let remedy = match *differing {
            "window" => {
                message!("add-window-end-to-key")
            }
            column => message!("add-column-to-key", column),
        };
        return Some(Problem::new(message!("results-share-row", results, differing), remedy).option("key"));
    }
    (writer.changing && !converter.keyed_by_message()).then(|| {
        let message = message!("row-must-follow-key", results);
        Problem::new(message, message!("compute-key-from-key")).option("key")
    })
}

fn share_a_row(converter: &mut Converter, keys: &[Key]) -> bool {
    let mut records = FeedBatch::default();
    for key in keys.iter().map(|key| json!(key).to_string()) {
        let value = (!converter.keyed_by_message()).then_some(key.as_bytes());
        records.push(Message { key: Some(key.as_bytes()), value }, 0, 0);
    }
    let mut rows = HashMap::new();
    converter
        .convert(&records)
        .into_iter()
        .any(|it| it.row.is_ok_and(|row| rows.insert((row.key, it.version), ()).is_some()))
}

/// Multiples of `unit`: the first few, and those that come back to the same time of day, week, month and year.
fn multiples(unit: Millis) -> BTreeSet<Millis> {
    let far = [1, 7, 31, 366].map(|days| days * DAY / unit.max(1) * unit);
    (0..TRIALS).map(|count| count * unit).chain(far).collect()
}

/// The bounds of some windows. Weeks and months follow the zone's clock, and durations keep one offset.
fn windows(windows: &TimeWindows, zone: Tz) -> Vec<[Millis; 2]> {
    let (length, every) = (windows.length, windows.ends.every);
    let (slide, step) = if windows.is_running_total() { (length, every) } else { (every, length) };
    let following = |period: Period, first| successors(Some(first), move |reading| Some(period.after(*reading)));
    let starts: Vec<Millis> = match slide {
        Period::Fixed(slide) => multiples(slide.0)
            .into_iter()
            .filter(|offset| *offset < 3650 * DAY)
            .map(|offset| SOME_DAY + offset)
            .collect(),
        _ => following(slide, slide.floor(SOME_DAY)).take(TRIALS as usize).collect(),
    };
    let offset = SOME_DAY - from_local(zone, SOME_DAY);
    let instant = |reading| if slide.is_calendar() { from_local(zone, reading) } else { reading - offset };
    let bounds = |start: Millis| {
        let ends = following(step, start).skip(1).take(3);
        ends.filter(move |end| *end <= length.after(start)).map(move |end| [start, end].map(instant))
    };
    starts.into_iter().flat_map(bounds).collect()
}

fn instant(instant: Millis) -> Value {
    json!(rfc3339(Tz::UTC, instant))
}

/// Values of a type that all differ.
fn trials(kind: Type, midnight: Millis) -> Vec<Value> {
    let long = "w".repeat(100);
    match kind {
        Type::Bool => vec![json!(true), json!(false)],
        Type::String => ["1", "2", "a", "A", "a ", "ab", &long, &format!("{long}w")].map(|text| json!(text)).into(),
        Type::Timestamp => multiples(1000).into_iter().map(|offset| instant(midnight + offset)).collect(),
        Type::Date => {
            multiples(DAY).into_iter().map(|offset| json!(rfc3339(Tz::UTC, SOME_DAY + offset)[..10])).collect()
        }
        Type::Int | Type::Float | Type::Decimal { .. } | Type::Json => {
            (1..TRIALS).chain([101, 1001]).map(Value::from).collect()
        }
        Type::Array(part) => trials(*part, midnight).into_iter().map(|value| json!([value])).collect(),
        Type::Map(part) => trials(*part, midnight).into_iter().map(|value| json!({"a": value})).collect(),
        Type::Row(members) => {
            let with_member = |member: &'static Column| {
                trials(member.kind, midnight).into_iter().map(|value| json!({&member.name: value}))
            };
            members.iter().flat_map(with_member).collect()
        }
    }
}
