//! Reads any column without a downcast for each row.

use std::ops::Range;

use arrow::{
    array::{Array, AsArray},
    buffer::{BooleanBuffer, NullBuffer},
    datatypes::{DataType, Date32Type, Decimal128Type, Float64Type, Int64Type, TimestampMillisecondType},
};

use crate::Cell;

/// A column that is downcast once, and then read cell by cell.
pub struct Cells<'a> {
    nulls: Option<&'a NullBuffer>,
    values: Values<'a>,
}

enum Values<'a> {
    /// A column that nothing reads, and that was never decoded.
    Absent,
    Int(&'a [i64]),
    Text(&'a [i32], &'a [u8]),
    Float(&'a [f64]),
    Wide(&'a [i128]),
    Day(&'a [i32]),
    Bool(&'a BooleanBuffer),
}

impl<'a> Cells<'a> {
    pub fn new(array: &'a dyn Array) -> Self {
        let values = match array.data_type() {
            DataType::Int64 => Values::Int(array.as_primitive::<Int64Type>().values()),
            DataType::Timestamp(..) => Values::Int(array.as_primitive::<TimestampMillisecondType>().values()),
            DataType::Utf8 => {
                Values::Text(array.as_string::<i32>().value_offsets(), array.as_string::<i32>().value_data())
            }
            DataType::Float64 => Values::Float(array.as_primitive::<Float64Type>().values()),
            DataType::Decimal128(..) => Values::Wide(array.as_primitive::<Decimal128Type>().values()),
            DataType::Date32 => Values::Day(array.as_primitive::<Date32Type>().values()),
            DataType::Boolean => Values::Bool(array.as_boolean().values()),
            DataType::Null => Values::Absent,
            other => unreachable!("no column has the type {other}"),
        };
        Self { nulls: array.nulls(), values }
    }

    /// The values of a column of integers or timestamps that has no nulls.
    #[inline(always)]
    pub fn ints(&self) -> Option<&'a [i64]> {
        if let (None, Values::Int(values)) = (self.nulls, &self.values) { Some(values) } else { None }
    }

    /// The texts of all rows, and where this row's lies among them, if it has one.
    #[inline(always)]
    pub fn text(&self, row: usize) -> Option<(&'a [u8], Range<usize>)> {
        let Values::Text(offsets, texts) = self.values else { return None };
        self.nulls
            .is_none_or(|nulls| nulls.is_valid(row))
            .then(|| (texts, offsets[row] as usize..offsets[row + 1] as usize))
    }

    #[inline(always)]
    pub fn is_null(&self, row: usize) -> bool {
        matches!(self.values, Values::Absent) || self.nulls.is_some_and(|nulls| nulls.is_null(row))
    }

    #[inline(always)]
    pub fn get(&self, row: usize) -> Cell<'a> {
        if self.nulls.is_some_and(|nulls| nulls.is_null(row)) {
            return Cell::Null;
        }
        match self.values {
            Values::Absent => Cell::Null,
            Values::Int(values) => Cell::Int(values[row]),
            Values::Text(offsets, bytes) => Cell::Text(&bytes[offsets[row] as usize..offsets[row + 1] as usize]),
            Values::Float(values) => Cell::Float(values[row]),
            Values::Wide(values) => Cell::number(values[row]),
            Values::Day(values) => Cell::Int(values[row].into()),
            Values::Bool(values) => Cell::Int(values.value(row).into()),
        }
    }
}
