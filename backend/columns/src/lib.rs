//! Arrow columns of Weir's types, read and built one cell at a time.
//!
//! An `int` column is `Int64`, except in a batch where a sum has outgrown 64 bits: there it is
//! `Decimal128(38, 0)`. [`Cells`] and [`Builder`] hide the difference.

mod builder;
mod cells;
pub mod json;
pub mod nested;

use std::ops::Range;

use arrow::datatypes::{DataType, TimeUnit};
use weir_model::{time::Tz, value::Type};

pub use crate::{builder::Builder, cells::Cells};

/// A value without its type. Bools, dates (in days), timestamps and decimals (unscaled) are integers.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Cell<'a> {
    Null,
    Int(i64),
    /// Only what does not fit `Int`, so that equal numbers are equal cells.
    Wide(i128),
    Float(f64),
    /// Always UTF-8. A [`nested`] value is text too.
    Text(&'a [u8]),
}

impl Cell<'_> {
    #[inline]
    pub fn number(value: i128) -> Self {
        i64::try_from(value).map_or(Self::Wide(value), Self::Int)
    }

    #[inline]
    pub fn as_number(self) -> Option<i128> {
        match self {
            Self::Int(value) => Some(value.into()),
            Self::Wide(value) => Some(value),
            _ => None,
        }
    }
}

pub const SHORT_BYTES: usize = 32;

/// Appends a span of `bytes`. A short one is copied as a block of fixed size and then cut, which needs
/// neither a call nor a branch on its length.
#[inline(always)]
pub fn append(out: &mut Vec<u8>, bytes: &[u8], span: Range<usize>) {
    match bytes[span.start..].first_chunk::<SHORT_BYTES>() {
        Some(block) if span.len() <= block.len() => {
            let end = out.len() + span.len();
            out.extend_from_slice(block);
            out.truncate(end);
        }
        _ => out.extend_from_slice(&bytes[span]),
    }
}

pub fn data_type(kind: Type, zone: Tz) -> DataType {
    match kind {
        Type::String | Type::Json | Type::Array(_) | Type::Map(_) | Type::Row(_) => DataType::Utf8,
        Type::Int => DataType::Int64,
        Type::Float => DataType::Float64,
        Type::Decimal { precision, scale } => DataType::Decimal128(precision, scale as i8),
        Type::Bool => DataType::Boolean,
        Type::Date => DataType::Date32,
        Type::Timestamp => DataType::Timestamp(TimeUnit::Millisecond, Some(zone.name().into())),
    }
}
