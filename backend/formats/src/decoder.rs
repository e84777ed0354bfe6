//! A chunk of records to columns, in two passes: a parser finds each field's text, and then each column
//! is converted in a loop of its own. A bad record costs only itself.

use std::{collections::BTreeMap, mem, sync::Arc};

use arrow::array::{ArrayRef, BooleanArray, NullArray};
use encoding_rs::Encoding;
use weir_columns::{Builder, Cell};
use weir_model::records::Chunk;

use crate::{
    Converter, Layout, Parser, Raw, excerpt,
    framing::Framing,
    messages::{self, MAX_RECORDS_IN_MESSAGE},
    places::Places,
};

/// What is asked of a field.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Demand {
    /// Nothing reads it, so it is neither decoded nor checked.
    Unread,
    Checked,
    /// It is only shown, so a value that does not convert is null.
    Shown,
}

/// The rows of a chunk.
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
    fields: usize,
    wanted: Vec<Wanted>,
    encoding: Option<&'static Encoding>,
    /// A file's reader gives single records in UTF-8. A stream's messages come as they were sent.
    reads_file: bool,
    message_framing: Option<Framing>,
}

struct Wanted {
    field: usize,
    name: String,
    demand: Demand,
    converter: Converter,
    column: Builder,
    encoding: Option<&'static Encoding>,
}

impl Wanted {
    /// Adds the rows whose value does not convert to `unfit`.
    fn convert(&mut self, places: &Places<'_>, at: usize, unfit: &mut BTreeMap<usize, String>) -> ArrayRef {
        for (row, place) in places.column(at).enumerate() {
            if !places.padded(place).is_some_and(|short| self.converter.push_plain(short, &mut self.column))
                && let Err(cause) = self.converter.push(places.raw(place), &mut self.column)
            {
                self.column.push(Cell::Null);
                if self.demand == Demand::Checked {
                    unfit.entry(row).or_insert_with(|| self.complaint(places.raw(place), cause));
                }
            }
        }
        self.column.finish()
    }

    #[cold]
    fn complaint(&self, raw: Raw<'_>, cause: String) -> String {
        match (raw, self.encoding) {
            (Raw::Text(text) | Raw::Json(text) | Raw::Malformed(text), Some(encoding)) if text.contains(&0xff) => {
                format!("field `{}`: {} is not in the `encoding` {}", self.name, excerpt(text), encoding.name())
            }
            _ => format!("field `{}`: {cause}", self.name),
        }
    }
}

impl Decoder {
    /// `header` is what the partition's reader gives as its file header.
    pub fn new(layout: &Layout, demands: &[Demand], header: Option<&[u8]>) -> Result<Self, String> {
        let mut wanted = Vec::new();
        for (field, ((name, options), &demand)) in layout.fields.iter().zip(demands).enumerate() {
            if demand != Demand::Unread {
                let converter = Converter::new(options, layout.zone).map_err(|problem| problem.message)?;
                let column = Builder::new(options.kind, layout.zone);
                wanted.push(Wanted { field, name: name.clone(), demand, converter, column, encoding: layout.encoding });
            }
        }
        let parser = layout.format.parser(&wanted.iter().map(|wanted| wanted.field).collect::<Vec<_>>(), header)?;
        let message_framing = layout.format.message_framing().filter(|_| header.is_none());
        let (fields, encoding) = (demands.len(), layout.encoding);
        Ok(Self { parser, fields, wanted, encoding, reads_file: header.is_some(), message_framing })
    }

    /// Leaves the chunk with the records that the result speaks of: in UTF-8, and several for a message that held several.
    pub fn decode(&mut self, chunk: &mut Chunk) -> Decoded {
        self.recode(chunk);
        let overfull = self.message_framing.map(|framing| messages::split(chunk, framing)).unwrap_or_default();
        // The parser passes over an empty record.
        let spans: Vec<_> = overfull.iter().map(|index| mem::take(&mut chunk.records[*index as usize].span)).collect();
        let mut decoded = self.rows(chunk);
        for (index, span) in overfull.into_iter().zip(spans) {
            chunk.records[index as usize].span = span;
            decoded.bad.push((index, format!("the message has more than the limit of {MAX_RECORDS_IN_MESSAGE} lines")));
        }
        decoded.bad.sort_by_key(|(record, _)| *record);
        decoded
    }

    fn rows(&mut self, chunk: &Chunk) -> Decoded {
        let mut places = Places::new(chunk, self.wanted.len());
        self.parser.parse(&mut places);

        let mut unfit = BTreeMap::new();
        let unread: ArrayRef = Arc::new(NullArray::new(places.records.len()));
        let mut columns = vec![unread; self.fields];
        for (at, wanted) in self.wanted.iter_mut().enumerate() {
            columns[wanted.field] = wanted.convert(&places, at, &mut unfit);
        }
        let (mut records, mut bad) = (places.records, places.bad);
        if !unfit.is_empty() {
            let fit: BooleanArray = (0..records.len()).map(|row| !unfit.contains_key(&row)).collect();
            for column in &mut columns {
                *column = arrow::compute::filter(column, &fit).expect("each column has every row");
            }
            bad.extend(unfit.into_iter().map(|(row, cause)| (records[row], cause)));
            records = fit.values().set_indices().map(|row| records[row]).collect();
        }
        Decoded { columns, records, bad }
    }

    /// What was not in the encoding becomes bytes that are not UTF-8, and so spoils only a field that is read.
    fn recode(&self, chunk: &mut Chunk) {
        let Some(encoding) = self.encoding else { return };
        if !self.reads_file {
            *chunk = messages::recoded(chunk, encoding);
        }
        let replaced: Vec<usize> = memchr::memmem::find_iter(&chunk.bytes, "\u{fffd}").collect();
        replaced.into_iter().for_each(|at| chunk.bytes[at..at + 3].fill(0xff));
    }

    pub fn warnings(&self) -> Vec<String> {
        self.parser.warnings()
    }
}
