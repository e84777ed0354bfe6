//! A chunk of records to columns. A bad record is taken back out of them and costs only itself.

use std::{borrow::Cow, sync::Arc};

use arrow::array::{ArrayRef, NullArray};
use encoding_rs::Encoding;
use weir_columns::{Builder, Cell};
use weir_model::records::{Chunk, MAX_RECORD_BYTES, Record};

use crate::{Converter, Layout, Parsed, Parser, Raw};

const BYTE_ORDER_MARK: &[u8] = b"\xef\xbb\xbf";

/// What is asked of a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// Nothing reads it, so it is neither decoded nor checked.
    Unread,
    Checked,
    /// It is only shown, so a value that does not convert is null.
    Shown,
}

pub struct Decoded {
    /// One for each field. Those unread have Arrow's null type.
    pub columns: Vec<ArrayRef>,
    /// The index in the chunk of each row's record.
    pub records: Vec<u32>,
    /// The records that could not be read, and why.
    pub bad: Vec<(u32, String)>,
}

/// Decodes one partition.
pub struct Decoder {
    parser: Box<dyn Parser>,
    row: Row,
    encoding: Option<&'static Encoding>,
    /// A file is transcoded as it is read, which leaves a mark in place of bytes that make no sense.
    transcoded: bool,
}

/// The columns, and the row that a parser is filling.
pub(crate) struct Row {
    slots: Vec<Slot>,
    wanted: Vec<usize>,
    index: usize,
}

struct Slot {
    name: String,
    demand: Demand,
    converter: Converter,
    column: Builder,
}

impl Row {
    /// The last value given to a field stands.
    #[inline(always)]
    pub fn set(&mut self, field: usize, raw: Raw<'_>) -> Result<(), String> {
        let slot = &mut self.slots[field];
        if slot.column.rows() > self.index {
            slot.column.truncate(self.index);
        }
        match slot.converter.push(raw, &mut slot.column) {
            Err(cause) if slot.demand == Demand::Checked => Err(format!("field `{}`: {cause}", slot.name)),
            _ => Ok(()),
        }
    }

    #[inline]
    fn keep(&mut self) {
        for &field in &self.wanted {
            let column = &mut self.slots[field].column;
            if column.rows() == self.index {
                column.push(Cell::Null);
            }
        }
        self.index += 1;
    }

    fn discard(&mut self) {
        self.slots.iter_mut().for_each(|slot| slot.column.truncate(self.index));
    }
}

impl Decoder {
    /// `header` is what the partition's reader gives as its file header.
    pub fn new(layout: &Layout, demands: &[Demand], header: Option<&[u8]>) -> Result<Self, String> {
        let wanted: Vec<bool> = demands.iter().map(|demand| *demand != Demand::Unread).collect();
        let slots = layout.fields.iter().zip(demands).map(|((name, field), &demand)| {
            let converter = Converter::new(field, layout.zone).map_err(|problem| problem.message)?;
            Ok(Slot { name: name.clone(), demand, converter, column: Builder::new(field.kind, layout.zone) })
        });
        Ok(Self {
            parser: layout.format.parser(&wanted, header)?,
            row: Row {
                slots: slots.collect::<Result<_, String>>()?,
                wanted: (0..wanted.len()).filter(|&field| wanted[field]).collect(),
                index: 0,
            },
            encoding: layout.encoding,
            transcoded: header.is_some(),
        })
    }

    pub fn decode(&mut self, chunk: &Chunk) -> Decoded {
        let (mut records, mut bad) = (Vec::with_capacity(chunk.records.len()), Vec::new());
        for (index, record) in (0..).zip(&chunk.records) {
            match self.parse(chunk, record) {
                Ok(Parsed::Row) => {
                    self.row.keep();
                    records.push(index);
                }
                Ok(Parsed::Nothing) => self.row.discard(),
                Err(cause) => {
                    self.row.discard();
                    bad.push((index, cause));
                }
            }
        }
        self.row.index = 0;
        let unread: ArrayRef = Arc::new(NullArray::new(records.len()));
        let finish =
            |slot: &mut Slot| if slot.demand == Demand::Unread { unread.clone() } else { slot.column.finish() };
        Decoded { columns: self.row.slots.iter_mut().map(finish).collect(), records, bad }
    }

    #[inline]
    fn parse(&mut self, chunk: &Chunk, record: &Record) -> Result<Parsed, String> {
        if record.span.len() > MAX_RECORD_BYTES {
            return Err(format!("the record is longer than the limit of {} MiB", MAX_RECORD_BYTES >> 20));
        }
        let recoded = self.encoding.map(|encoding| self.recode(chunk.value(record), encoding)).transpose()?;
        let (bytes, mut span) = match &recoded {
            Some(text) => (text.as_bytes(), 0..text.len()),
            None => (chunk.bytes.as_slice(), record.span.start as usize..record.span.end as usize),
        };
        if bytes[span.clone()].starts_with(BYTE_ORDER_MARK) {
            span.start += BYTE_ORDER_MARK.len();
        }
        while let [.., b'\r' | b'\n'] = bytes[span.clone()] {
            span.end -= 1;
        }
        if bytes[span.clone()].trim_ascii_start().is_empty() {
            return Ok(Parsed::Nothing);
        }
        self.parser.parse(bytes, span, &mut self.row)
    }

    fn recode<'a>(&self, record: &'a [u8], encoding: &'static Encoding) -> Result<Cow<'a, str>, String> {
        let text = match self.transcoded {
            true => str::from_utf8(record)
                .ok()
                .filter(|text| !text.contains(char::REPLACEMENT_CHARACTER))
                .map(Cow::Borrowed),
            false => encoding.decode_without_bom_handling_and_without_replacement(record),
        };
        text.ok_or_else(|| format!("the record is not in the `encoding` {}", encoding.name()))
    }

    pub fn warnings(&self) -> Vec<String> {
        self.parser.warnings()
    }
}
