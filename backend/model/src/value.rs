//! The types of columns, and single values of them.

use std::{fmt, str::FromStr};

use chrono::NaiveDate;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    message::{Message, message},
    nested,
    problem::Problem,
    time::{Millis, Tz, rfc3339},
};

/// The type of a column.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Type {
    String,
    Int,
    Float,
    Decimal {
        precision: u8,
        scale: u8,
    },
    Bool,
    Date,
    Timestamp,
    Json,
    Array(&'static Type),
    /// A map from text keys to values of this type.
    Map(&'static Type),
    Row(&'static [Column]),
}

impl Type {
    pub const MAX_PRECISION: u8 = 38;
    pub const MIN_QUOTIENT_SCALE: u8 = 12;

    /// How many places it has after the point.
    pub fn scale(self) -> u8 {
        if let Self::Decimal { scale, .. } = self { scale } else { 0 }
    }

    pub fn is_number(self) -> bool {
        matches!(self, Self::Int | Self::Float | Self::Decimal { .. })
    }

    /// Whether it is a decimal such as a division gives, whose trailing zeros are not written.
    pub fn is_quotient(self) -> bool {
        matches!(self, Self::Decimal { precision: Self::MAX_PRECISION, scale: Self::MIN_QUOTIENT_SCALE.. })
    }
}

const PLAIN_TYPES: [(&str, Type); 7] = [
    ("string", Type::String),
    ("int", Type::Int),
    ("float", Type::Float),
    ("bool", Type::Bool),
    ("date", Type::Date),
    ("timestamp", Type::Timestamp),
    ("json", Type::Json),
];

impl FromStr for Type {
    type Err = Message;

    fn from_str(text: &str) -> Result<Self, Message> {
        let mut rest = text;
        let kind = nested::read(&mut rest, 0)?;
        if rest.is_empty() { Ok(kind) } else { Self::flat(text) }
    }
}

impl Type {
    /// Reads a type that has no parts.
    pub(crate) fn flat(text: &str) -> Result<Self, Message> {
        let decimal = || {
            let (precision, scale) = text.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            let (precision, scale) = (precision.trim().parse().ok()?, scale.trim().parse().ok()?);
            ((1..=Self::MAX_PRECISION).contains(&precision) && scale <= precision)
                .then_some(Self::Decimal { precision, scale })
        };
        let plain = PLAIN_TYPES.iter().find(|(name, _)| *name == text).map(|(_, plain)| *plain);
        plain.or_else(decimal).ok_or_else(|| message!("type-invalid", text))
    }
}

impl fmt::Display for Type {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Decimal { precision, scale } => write!(f, "decimal({precision},{scale})"),
            Self::Array(element) => write!(f, "array<{element}>"),
            Self::Map(value) => write!(f, "map<{value}>"),
            Self::Row(members) => nested::write_row(members, f),
            plain => f.write_str(PLAIN_TYPES.iter().find(|(_, known)| known == plain).map_or("", |(name, _)| name)),
        }
    }
}

crate::written_as_text!(Type, "type");

/// A name with a type: one column of a row, or one member of a `row<...>`.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
pub struct Column {
    pub name: String,
    #[serde(rename = "type")]
    pub kind: Type,
}

/// A column's name without its letter case and spacing, or the `#` that makes a header a comment.
pub fn folded(name: &str) -> String {
    name.trim_start_matches('#').chars().filter(|c| !c.is_whitespace()).flat_map(char::to_lowercase).collect()
}

/// Finds a column by name among those of a file or a query. An exact match is tried first, then one that ignores letter
/// case and spacing, then one that ignores underscores too.
pub fn position_of(name: &str, present: &[&str]) -> Result<usize, Problem> {
    let likenesses: [fn(&str) -> String; 3] = [str::to_owned, folded, |name| folded(name).replace('_', "")];
    for form in likenesses {
        let wanted = form(name);
        match (0..present.len()).filter(|&at| form(present[at]) == wanted).collect::<Vec<_>>()[..] {
            [] => {}
            [at] => return Ok(at),
            _ => return Err(Problem::new(message!("column-name-repeated", name), message!("rename-one"))),
        }
    }
    Err(Problem::unknown(message!("noun-column"), name, present.iter().copied()))
}

/// One cell on its way to or from a store.
#[derive(Debug, Clone, PartialEq)]
pub enum Value {
    Null,
    Bool(bool),
    Int(i64),
    Float(f64),
    /// The exact digits, such as `-12.50`.
    Decimal(String),
    String(String),
    Date(NaiveDate),
    Timestamp(Millis),
    /// JSON text. Arrays, maps and rows are passed this way too.
    Json(String),
}

impl Value {
    /// The value as an output writes it, without JSON's quotes.
    pub fn text(&self, zone: Tz) -> Option<String> {
        match self {
            Self::Null => None,
            Self::Bool(value) => Some(value.to_string()),
            Self::Int(value) => Some(value.to_string()),
            Self::Float(value) => Some(value.to_string()),
            Self::Decimal(text) | Self::String(text) | Self::Json(text) => Some(text.clone()),
            Self::Date(date) => Some(date.to_string()),
            Self::Timestamp(instant) => Some(rfc3339(zone, *instant)),
        }
    }
}
