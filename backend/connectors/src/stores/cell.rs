//! A value as a table's column takes it. Weir converts it, and not the database, which would round a
//! fraction, drop an offset or read `abc` as 0 without a word.

use std::{borrow::Cow, fmt};

use bigdecimal::{BigDecimal, ToPrimitive};
use chrono::{DateTime, NaiveTime};
use weir_model::{
    mapping::TableColumn,
    message::{Message, message},
    time::{Millis, Tz, from_local, offset_at, parse_moment, rfc3339},
    value::{Type, Value},
};

/// A value that has been converted for one column of a table.
#[derive(Debug, Clone, PartialEq)]
pub enum TableCell<'a> {
    Null,
    /// For integer columns.
    Int(i64),
    /// For timestamp columns that have a zone.
    Instant(Millis),
    Text(Cow<'a, str>),
}

impl<'a> TableCell<'a> {
    pub fn new(value: &'a Value, column: &TableColumn, zone: Tz) -> Result<Self, Message> {
        let unfit = || {
            let text: String = value.text(zone).unwrap_or_default().chars().take(100).collect();
            message!("value-does-not-fit-column", text, name = column.name, declared = column.declared)
        };
        let owned = |text: String| Self::Text(text.into());
        let numeric = matches!(column.kind, Type::Float | Type::Decimal { .. });
        Ok(match (value, column.kind) {
            (Value::Null, _) => Self::Null,
            (_, Type::Int) => match whole_number(value).ok_or_else(unfit)? {
                number if let Ok(number) = number.try_into() => Self::Int(number),
                number if is_unsigned(column) && u64::try_from(number).is_ok() => owned(number.to_string()),
                _ => return Err(unfit()),
            },
            (_, Type::Timestamp | Type::Date) => {
                let instant = instant(value, zone).ok_or_else(unfit)?;
                match column.kind {
                    Type::Date => owned(clock(instant + offset_at(zone, instant)).date().to_string()),
                    _ if has_zone(column) => Self::Instant(instant),
                    _ => owned(clock(instant + offset_at(zone, instant)).to_string()),
                }
            }
            (Value::Bool(_) | Value::Timestamp(_), _) if numeric => {
                owned(whole_number(value).ok_or_else(unfit)?.to_string())
            }
            (Value::String(text) | Value::Json(text), _) if numeric && text.parse::<f64>().is_err() => {
                return Err(unfit());
            }
            (Value::String(text), Type::Json) if is_document(text) => Self::Text(text.into()),
            (Value::String(_) | Value::Date(_) | Value::Timestamp(_), Type::Json) => {
                owned(serde_json::Value::from(value.text(zone)).to_string())
            }
            (Value::String(text) | Value::Decimal(text) | Value::Json(text), _) => Self::Text(text.into()),
            _ => owned(value.text(zone).unwrap_or_default()),
        })
    }

    pub fn into_owned(self) -> TableCell<'static> {
        match self {
            Self::Null => TableCell::Null,
            Self::Int(number) => TableCell::Int(number),
            Self::Instant(instant) => TableCell::Instant(instant),
            Self::Text(text) => TableCell::Text(text.into_owned().into()),
        }
    }

    /// The cell that equals `value`, if the column can hold one: `007` is not 7, nor is noon a date.
    pub fn equal_to(value: &'a Value, column: &TableColumn, zone: Tz) -> Option<Self> {
        Self::new(value, column, zone).ok().filter(|cell| match (value, cell) {
            (Value::String(text), Self::Int(number)) => *text == number.to_string(),
            (_, Self::Text(date)) if column.kind == Type::Date => parse_moment(zone, date) == instant(value, zone),
            _ => true,
        })
    }
}

impl fmt::Display for TableCell<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null => Ok(()),
            Self::Int(number) => number.fmt(f),
            Self::Instant(instant) => f.write_str(&rfc3339(Tz::UTC, *instant)),
            Self::Text(text) => f.write_str(text),
        }
    }
}

/// MySQL's `timestamp`, Postgres's `timestamp with time zone` and ClickHouse's `DateTime` are instants; the others are
/// clock readings.
pub fn has_zone(column: &TableColumn) -> bool {
    column.declared.starts_with("timestamp") && !column.declared.contains("without")
        || column.declared.contains("DateTime")
}

pub fn clock(reading: Millis) -> chrono::NaiveDateTime {
    DateTime::from_timestamp_millis(reading).unwrap_or_default().naive_utc()
}

/// Whether the column is an unsigned integer. It then also takes numbers from 2^63 on, which come as text.
pub fn is_unsigned(column: &TableColumn) -> bool {
    column.declared.contains("unsigned")
}

fn whole_number(value: &Value) -> Option<i128> {
    // An exponent could ask for a number with billions of digits.
    let whole = |text: &str| {
        let plain = Some(text).filter(|text| text.len() < 100 && !text.contains(['e', 'E', '_']))?;
        plain.parse::<BigDecimal>().ok().filter(BigDecimal::is_integer)?.to_i128()
    };
    match value {
        Value::Int(number) | Value::Timestamp(number) => Some((*number).into()),
        Value::Bool(flag) => Some(i128::from(*flag)),
        Value::Float(number) => whole(&number.to_string()),
        Value::Decimal(text) | Value::String(text) | Value::Json(text) => whole(text),
        Value::Null | Value::Date(_) => None,
    }
}

pub fn instant(value: &Value, zone: Tz) -> Option<Millis> {
    match value {
        Value::Timestamp(instant) => Some(*instant),
        Value::Date(date) => Some(from_local(zone, date.and_time(NaiveTime::MIN).and_utc().timestamp_millis())),
        Value::String(text) => parse_moment(zone, text),
        _ => None,
    }
}

fn is_document(text: &str) -> bool {
    text.starts_with(['{', '[']) && serde_json::from_str::<serde::de::IgnoredAny>(text).is_ok()
}
