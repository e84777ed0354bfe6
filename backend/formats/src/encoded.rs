//! Decimals and times as Kafka Connect and Debezium write them in JSON, and the plain text that they stand for.

use base64::{Engine, engine::general_purpose::STANDARD};
use bigdecimal::{BigDecimal, num_bigint::BigInt};
use chrono::{DateTime, NaiveDate, TimeDelta};
use serde_json::Value;
use weir_model::{
    message::{Message, message},
    topology::Field,
    value::Type,
};

use crate::excerpt;

/// The most that a decimal's encoded length or its scale may be. No type needs more, and expanding it costs memory.
const MAX_DECIMAL_SIZE: usize = 200;

/// How a value is encoded.
#[derive(Clone)]
pub enum Encoded {
    /// The unscaled number's bytes in base64, with this scale.
    Decimal(i64),
    /// An object with such a `value` and its own `scale`.
    ScaledDecimal,
    /// Days since 1970.
    Days,
    /// A reading of a local clock, in so many units a second since that clock read 1970.
    Clock(i64),
    /// A time of day or a duration, in so many units a second.
    Time(i64),
    Array(Box<Encoded>),
}

impl Encoded {
    /// What a field's `format` names, if it is one of these.
    pub fn of_field(field: &Field) -> Option<Self> {
        Some(match (field.format.as_deref()?, field.kind) {
            ("base64", Type::Decimal { scale, .. }) => Self::Decimal(scale.into()),
            ("epoch_days", Type::Date) => Self::Days,
            ("local_ms", Type::Timestamp | Type::Date) => Self::Clock(1000),
            ("local_us", Type::Timestamp | Type::Date) => Self::Clock(1_000_000),
            ("local_ns", Type::Timestamp | Type::Date) => Self::Clock(1_000_000_000),
            _ => return None,
        })
    }

    /// What a column's schema names, if it is one of these.
    pub fn of_schema(column: &Value) -> Option<Self> {
        if column["type"] == "array" {
            return Some(Self::Array(Self::of_schema(&column["items"])?.into()));
        }
        Some(match column["name"].as_str()?.rsplit_once('.')? {
            (_, "Decimal") => Self::Decimal(column["parameters"]["scale"].as_str()?.parse().ok()?),
            (_, "VariableScaleDecimal") => Self::ScaledDecimal,
            (_, "Date") => Self::Days,
            (_, "Timestamp") => Self::Clock(1000),
            (_, "MicroTimestamp") => Self::Clock(1_000_000),
            (_, "NanoTimestamp") => Self::Clock(1_000_000_000),
            (_, "Time") => Self::Time(1000),
            (_, "MicroTime") => Self::Time(1_000_000),
            (_, "NanoTime") => Self::Time(1_000_000_000),
            _ => return None,
        })
    }

    /// Whether it is written as an integer, which a field of the type `int` takes as it is.
    pub fn is_count(&self) -> bool {
        matches!(self, Self::Days | Self::Clock(_) | Self::Time(_))
    }

    /// `text` is a string's content, or other JSON.
    pub fn plain(&self, text: &[u8]) -> Result<String, Message> {
        str::from_utf8(text).ok().and_then(|text| self.spell(text)).ok_or_else(|| {
            let expected = match self {
                Self::Decimal(_) | Self::ScaledDecimal => message!("expected-base64-decimal"),
                Self::Days | Self::Clock(_) | Self::Time(_) => message!("expected-integer-time"),
                Self::Array(_) => message!("expected-schema-array"),
            };
            message!("value-not-as-expected", expected, text = excerpt(text))
        })
    }

    fn spell(&self, text: &str) -> Option<String> {
        let span = |count: i64, per_second: i64| {
            TimeDelta::new(
                count.div_euclid(per_second),
                (count.rem_euclid(per_second) * 1_000_000_000 / per_second) as u32,
            )
        };
        Some(match *self {
            Self::Decimal(scale) if text.len().max(scale.unsigned_abs() as usize) > MAX_DECIMAL_SIZE => return None,
            Self::Decimal(scale) => {
                let bytes = STANDARD.decode(text).ok().filter(|bytes| !bytes.is_empty())?;
                BigDecimal::new(BigInt::from_signed_bytes_be(&bytes), scale).to_plain_string()
            }
            Self::ScaledDecimal => {
                let parts: Value = serde_json::from_str(text).ok()?;
                Self::Decimal(parts["scale"].as_i64()?).spell(parts["value"].as_str()?)?
            }
            Self::Days => NaiveDate::from_epoch_days(text.parse().ok()?)?.to_string(),
            Self::Clock(per_second) => {
                DateTime::UNIX_EPOCH.checked_add_signed(span(text.parse().ok()?, per_second)?)?.naive_utc().to_string()
            }
            Self::Time(per_second) => {
                let count: i64 = text.parse().ok()?;
                let (sign, time) = (if count < 0 { "-" } else { "" }, span(count.checked_abs()?, per_second)?);
                let (seconds, fraction) = (time.num_seconds(), format!(".{:09}", time.subsec_nanos()));
                let fraction = fraction.trim_end_matches('0').trim_end_matches('.');
                format!("{sign}{:02}:{:02}:{:02}{fraction}", seconds / 3600, seconds / 60 % 60, seconds % 60)
            }
            Self::Array(ref element) => {
                let spell = |value: &Value| match value {
                    Value::Null => Some(Value::Null),
                    Value::String(text) => element.spell(text).map(Value::from),
                    other => element.spell(&other.to_string()).map(Value::from),
                };
                serde_json::from_str::<Vec<Value>>(text).ok()?.iter().map(spell).collect::<Option<Value>>()?.to_string()
            }
        })
    }
}
