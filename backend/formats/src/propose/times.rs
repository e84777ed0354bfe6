//! Which values are times, and which field has the time of the event.

use weir_columns::{Builder, Cell, Cells};
use weir_model::{
    time::{Millis, TimeReader, Tz},
    topology::Field,
    value::Type,
};

use super::{Seen, names::last_of};
use crate::{Converter, Raw};

/// From 2001 to 2100: a number in this range, in some unit, may be a time.
const LIKELY_TIMES: std::ops::Range<Millis> = 1_000_000_000_000..4_102_444_800_000;
const EPOCHS: [&str; 4] = ["epoch_s", "epoch_ms", "epoch_us", "epoch_ns"];
/// The units to try first in a change feed. Debezium writes a column without a zone as local time.
const FEED_EPOCHS: [&str; 4] = ["epoch_s", "local_ms", "local_us", "local_ns"];
/// `LIKELY_TIMES`, in days since 1970.
const LIKELY_DAYS: std::ops::Range<i64> = 11_574..47_482;

/// Spellings that need a format, since they do not say whether the day or the month comes first.
const DATES: [&str; 5] = ["d/M/yyyy", "M/d/yyyy", "d-M-yyyy", "M-d-yyyy", "d.M.yyyy"];
const CLOCKS: [&str; 6] = ["", " H:mm", " H:mm:ss", " H:mm:ss.SSS", " h:mm a", " h:mm:ss a"];

/// Words in a time field's name, with how they rank it as the event time. The first line that fits counts.
const RANKS: [(&str, u8); 4] = [
    (
        "registered register registration signup joined birth birthday born first last expires expire expiry due \
      deadline until 注册 出生 过期 到期 截止 首次",
        4,
    ),
    ("ingested ingest received processed loaded etl sync synced 入库 接收 同步", 3),
    ("updated update modified 更新 修改", 2),
    ("event occurred happened 事件 发生", 0),
];
const PLAIN_NAMES: [&str; 7] = ["ts", "ts_ms", "time", "timestamp", "@timestamp", "datetime", "时间"];

pub fn converted(field: &Field, text: &str, zone: Tz) -> Option<arrow::array::ArrayRef> {
    let mut column = Builder::new(field.kind, zone);
    Converter::new(field, zone).ok()?.push(Raw::Text(text.as_bytes()), &mut column).ok()?;
    Some(column.finish())
}

pub fn instant(field: &Field, text: &str, zone: Tz) -> Option<Millis> {
    match Cells::new(&converted(field, text, zone)?).get(0) {
        Cell::Int(instant) => Some(instant),
        _ => None,
    }
}

fn formatted(kind: Type, format: &str) -> Field {
    Field { format: Some(format.to_owned()), ..kind.into() }
}

/// Each way in which all these texts read as times or dates.
pub fn spellings(values: &[String], zone: Tz) -> Vec<Field> {
    let fits = |field: &Field| values.iter().all(|value| converted(field, value, zone).is_some());
    let mut reader = TimeReader::of_text(zone);
    let are_dates = values.iter().all(|value| reader.is_bare_date(value.as_bytes()));
    let plain = Field::from(if are_dates { Type::Date } else { Type::Timestamp });
    if fits(&plain) {
        return vec![plain];
    }
    let with_a_clock = |date: &&str| {
        let kind = |clock: &str| if clock.is_empty() { Type::Date } else { Type::Timestamp };
        CLOCKS.iter().rev().map(|clock| formatted(kind(clock), &format!("{date}{clock}"))).find(fits)
    };
    let may_fit = values.iter().all(|value| value.starts_with(|first: char| first.is_ascii_digit()));
    DATES.iter().filter(|_| may_fit).filter_map(with_a_clock).collect()
}

/// How these numbers read as likely times, if they do. Programs write 0 for a time that has not come yet.
pub fn of_numbers(values: &[String], zone: Tz, is_named_so: bool, is_feed: bool) -> Vec<Field> {
    let set: Vec<&String> = values.iter().filter(|value| *value != "0").collect();
    if set.is_empty() {
        return Vec::new();
    }
    let are_likely = |field: &Field| {
        set.iter().all(|value| instant(field, value, zone).is_some_and(|time| LIKELY_TIMES.contains(&time)))
    };
    // Digits such as `20260301` may as well be an id.
    if is_named_so && set.len() == values.len() && are_likely(&Type::Timestamp.into()) {
        return spellings(values, zone);
    }
    if is_named_so && is_feed && set.iter().all(|value| value.parse().is_ok_and(|days| LIKELY_DAYS.contains(&days))) {
        return vec![formatted(Type::Date, "epoch_days")];
    }
    let units = if is_feed { [FEED_EPOCHS, EPOCHS].concat() } else { EPOCHS.to_vec() };
    let mut fields: Vec<Field> =
        units.into_iter().map(|unit| formatted(Type::Timestamp, unit)).filter(are_likely).collect();
    fields.dedup();
    fields
}

/// The fields that could be the event's time, the likeliest first, each with its first value.
///
/// An event's time is in every record. After that the name counts, and then the values: those of events come in
/// order and lie close together, as those of birthdays do not.
pub fn event_times<'a>(fields: &[(&'a str, &Seen, Field)], zone: Tz) -> Vec<(&'a str, Millis)> {
    let records = fields.iter().map(|(_, seen, _)| seen.values.len()).max().unwrap_or(0);
    let rank = |(name, seen, field): &(&'a str, &Seen, Field)| {
        let times: Vec<Millis> = seen.values.iter().filter_map(|value| instant(field, value, zone)).collect();
        let span = times.iter().max()? - times.iter().min()?;
        let has_gaps = times.len() < records || seen.values.iter().any(|value| value == "0");
        let by_word = RANKS.iter().find(|(words, _)| last_of(name, words).is_some()).map(|(_, rank)| *rank);
        let by_name = by_word.unwrap_or(u8::from(!PLAIN_NAMES.contains(&&*name.to_lowercase())));
        Some(((has_gaps, by_name, span == 0, !times.is_sorted(), span), (*name, times[0])))
    };
    let mut ranked: Vec<_> =
        fields.iter().filter(|(.., field)| field.kind == Type::Timestamp).filter_map(rank).collect();
    ranked.sort_by_key(|(rank, _)| *rank);
    ranked.into_iter().map(|(_, field)| field).collect()
}
