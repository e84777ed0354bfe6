//! A list of encoded keys in one buffer.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_columns::{Cell, Cells, append};

use super::{decode, encode_from, encoded_int};

/// One byte string, which needs no allocation if it is as short as most keys are.
pub type Key = smallvec::SmallVec<[u8; 23]>;

/// Many byte strings, one after the other in one buffer.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Keys {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// The low 32 bits of where each key ends. `carries` lists the keys at which the high bits go up by one.
    ends: Vec<u32>,
    carries: Vec<usize>,
}

impl Keys {
    /// Each row's key.
    pub fn of(columns: &[Cells<'_>], rows: usize) -> Self {
        if let [only] = columns
            && let Some(values) = only.ints()
        {
            return Self::of_ints(&values[..rows]);
        }
        let mut keys = Self {
            bytes: Vec::with_capacity(rows * columns.len() * 16),
            ends: Vec::with_capacity(rows),
            carries: Vec::new(),
        };
        for row in 0..rows {
            columns.iter().for_each(|column| encode_from(column, row, &mut keys.bytes));
            keys.end_key();
        }
        keys
    }

    /// Fast path for the most common key, one integer column without nulls.
    fn of_ints(values: &[i64]) -> Self {
        let (mut bytes, mut end) = (vec![0; 9 * values.len() + 16], 0);
        let add = |value: &i64| {
            let (block, length) = encoded_int(*value);
            bytes[end..][..block.len()].copy_from_slice(&block);
            end += length;
            end as u32
        };
        let ends = values.iter().map(add).collect();
        bytes.truncate(end);
        Self { bytes, ends, carries: Vec::new() }
    }

    #[inline(always)]
    fn end_key(&mut self) {
        if self.bytes.len() >> 32 > self.carries.len() {
            self.carries.push(self.ends.len());
        }
        self.ends.push(self.bytes.len() as u32);
    }

    #[inline(always)]
    pub fn push(&mut self, key: &[u8]) {
        self.bytes.extend_from_slice(key);
        self.end_key();
    }

    #[inline(always)]
    pub fn push_from(&mut self, other: &Self, index: usize) {
        append(&mut self.bytes, &other.bytes, other.span(index));
        self.end_key();
    }

    #[inline(always)]
    pub fn push_cell(&mut self, column: &Cells<'_>, row: usize) {
        encode_from(column, row, &mut self.bytes);
        self.end_key();
    }

    #[inline(always)]
    fn end(&self, index: usize) -> usize {
        let high = if self.carries.is_empty() { 0 } else { self.carries.partition_point(|first| *first <= index) };
        high << 32 | self.ends[index] as usize
    }

    #[inline(always)]
    fn span(&self, index: usize) -> Range<usize> {
        (if index == 0 { 0 } else { self.end(index - 1) })..self.end(index)
    }

    #[inline(always)]
    pub fn get(&self, index: usize) -> &[u8] {
        &self.bytes[self.span(index)]
    }

    /// A key, and up to seven of its first bytes as a number.
    #[inline(always)]
    pub fn get_with_word(&self, index: usize) -> (&[u8], u64) {
        let span = self.span(index);
        let rest = &self.bytes[span.start..];
        let word = rest.first_chunk().map_or_else(
            || rest.iter().rev().fold(0, |word, byte| word << 8 | u64::from(*byte)),
            |word| u64::from_le_bytes(*word),
        );
        (&rest[..span.len()], word & ((1 << (8 * span.len().min(7))) - 1))
    }

    pub fn iter(&self) -> impl Iterator<Item = &[u8]> {
        (0..self.count()).map(|index| self.get(index))
    }

    pub fn count(&self) -> usize {
        self.ends.len()
    }

    pub fn bytes(&self) -> usize {
        self.bytes.len() + size_of_val(self.ends.as_slice())
    }
}

#[inline]
pub fn has_null(key: &[u8]) -> bool {
    decode(key).any(|cell| matches!(cell, Cell::Null))
}
