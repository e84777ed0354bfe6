//! Builds a column of any type, where Arrow has a builder for each.

use std::{mem, ops::Range, sync::Arc};

use arrow::{
    array::{
        ArrayRef, BooleanArray, BooleanBufferBuilder, Date32Array, Decimal128Array, Float64Array, Int64Array,
        StringArray, TimestampMillisecondArray,
    },
    buffer::{NullBuffer, OffsetBuffer},
};
use weir_model::{time::Tz, value::Type};

use crate::{Cell, append, data_type};

/// Builds an Arrow column of one of Weir's types, cell by cell.
pub struct Builder {
    kind: Type,
    zone: Tz,
    /// One for each row: the integer, the float's bits, or where the text ends.
    words: Vec<i64>,
    text: Vec<u8>,
    /// The numbers that do not fit 64 bits, each with its row.
    wide: Vec<(usize, i128)>,
    nulls: Vec<usize>,
}

impl Builder {
    pub fn new(kind: Type, zone: Tz) -> Self {
        Self { kind, zone, words: Vec::new(), text: Vec::new(), wide: Vec::new(), nulls: Vec::new() }
    }

    #[inline]
    pub fn rows(&self) -> usize {
        self.words.len()
    }

    pub fn text_bytes(&self) -> usize {
        self.text.len()
    }

    #[inline(always)]
    pub fn push(&mut self, cell: Cell<'_>) {
        let word = match cell {
            Cell::Int(value) => value,
            Cell::Float(value) => value.to_bits() as i64,
            Cell::Text(text) => {
                self.text.extend_from_slice(text);
                self.text.len() as i64
            }
            Cell::Wide(value) => {
                self.wide.push((self.rows(), value));
                0
            }
            Cell::Null => {
                self.nulls.push(self.rows());
                self.text.len() as i64
            }
        };
        self.words.push(word);
    }

    /// Adds the text that lies at `span`.
    #[inline(always)]
    pub fn push_text(&mut self, bytes: &[u8], span: Range<usize>) {
        append(&mut self.text, bytes, span);
        self.words.push(self.text.len() as i64);
    }

    /// Takes the rows so far, and keeps room for as many again.
    pub fn finish(&mut self) -> ArrayRef {
        self.finish_if_utf8().expect("a cell's text is UTF-8")
    }

    /// Like `finish`, but gives `None` if a text is not UTF-8. One check of the column costs less than one of each
    /// cell.
    pub fn finish_if_utf8(&mut self) -> Option<ArrayRef> {
        let nulls = self.take_nulls();
        let room = Vec::with_capacity(self.rows() + self.rows() / 8);
        let words = mem::replace(&mut self.words, room);
        Some(match self.kind {
            Type::Int if self.wide.is_empty() => Arc::new(Int64Array::new(words.into(), nulls)),
            Type::Int => self.decimals(words, nulls, Type::Decimal { precision: Type::MAX_PRECISION, scale: 0 }),
            Type::Decimal { .. } => self.decimals(words, nulls, self.kind),
            Type::Timestamp => {
                Arc::new(TimestampMillisecondArray::new(words.into(), nulls).with_timezone(self.zone.name()))
            }
            Type::Float => {
                Arc::new(Float64Array::new(words.into_iter().map(|bits| f64::from_bits(bits as u64)).collect(), nulls))
            }
            Type::Date => Arc::new(Date32Array::new(words.into_iter().map(|day| day as i32).collect(), nulls)),
            Type::Bool => Arc::new(BooleanArray::new(words.into_iter().map(|word| word != 0).collect(), nulls)),
            Type::String | Type::Json | Type::Array(_) | Type::Map(_) | Type::Row(_) => {
                let room = Vec::with_capacity(self.text.len() + self.text.len() / 8);
                Arc::new(strings(mem::replace(&mut self.text, room), &words, nulls)?)
            }
        })
    }

    fn take_nulls(&mut self) -> Option<NullBuffer> {
        self.nulls.first()?;
        let mut valid = BooleanBufferBuilder::new(self.rows());
        valid.append_n(self.rows(), true);
        self.nulls.drain(..).for_each(|row| valid.set_bit(row, false));
        Some(NullBuffer::new(valid.finish()))
    }

    fn decimals(&mut self, words: Vec<i64>, nulls: Option<NullBuffer>, kind: Type) -> ArrayRef {
        let mut values: Vec<i128> = words.into_iter().map(i128::from).collect();
        self.wide.drain(..).for_each(|(row, value)| values[row] = value);
        Arc::new(Decimal128Array::new(values.into(), nulls).with_data_type(data_type(kind, self.zone)))
    }
}

/// `None` unless each text is UTF-8. Arrow's own check takes several times as long on Chinese.
fn strings(text: Vec<u8>, ends: &[i64], nulls: Option<NullBuffer>) -> Option<StringArray> {
    let offsets = OffsetBuffer::new([0].into_iter().chain(ends.iter().map(|&end| end as i32)).collect());
    let checked = simdutf8::basic::from_utf8(&text).ok()?;
    offsets.iter().all(|offset| checked.is_char_boundary(*offset as usize)).then_some(())?;
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == ends.len()));
    // SAFETY: the text is UTF-8, each offset is at a character's boundary within it, and `nulls` has one bit a row.
    #[expect(unsafe_code, reason = "Arrow cannot be told that a text has been checked")]
    Some(unsafe { StringArray::new_unchecked(offsets, text.into(), nulls) })
}
