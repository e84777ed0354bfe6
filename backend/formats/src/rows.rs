//! Records to columns, in two passes: a parser finds each field's text, and then each column is converted in a loop
//! of its own.

use std::collections::BTreeMap;

use arrow::array::ArrayRef;
use encoding_rs::Encoding;
use weir_columns::{Builder, Cell};
use weir_model::{
    message::{Message, message},
    records::Chunk,
    value::Type,
};

use crate::{Converter, Demand, Format, Layout, Parser, Raw, excerpt, places::Places};

/// Decodes the fields that one format finds.
pub struct RowDecoder {
    parser: Box<dyn Parser>,
    /// How many fields the source has.
    pub fields: usize,
    pub wanted: Vec<Wanted>,
}

/// A field that is read.
pub struct Wanted {
    pub field: usize,
    pub name: String,
    pub demand: Demand,
    pub converter: Converter,
    pub column: Builder,
    encoding: Option<&'static Encoding>,
}

impl RowDecoder {
    /// `own` are the fields that `format` was opened with, each as its number in the source and the demand for it.
    pub fn new(
        layout: &Layout,
        format: &dyn Format,
        own: &[(usize, Demand)],
        header: Option<&[u8]>,
    ) -> Result<Self, Message> {
        let (mut wanted, mut found) = (Vec::new(), Vec::new());
        for (at, &(field, demand)) in own.iter().enumerate().filter(|(_, (_, demand))| *demand != Demand::Unread) {
            let (name, options) = layout.fields.get_index(field).expect("the fields are the layout's");
            let converter = Converter::new(options, layout.zone).map_err(|problem| problem.message)?;
            let column = Builder::new(options.kind, layout.zone);
            wanted.push(Wanted { field, name: name.clone(), demand, converter, column, encoding: layout.encoding });
            found.push(at);
        }
        Ok(Self { parser: format.parser(&found, header)?, fields: layout.fields.len(), wanted })
    }

    pub fn parse<'a>(&mut self, chunk: &'a Chunk) -> Places<'a> {
        let mut places = Places::new(chunk, self.wanted.len());
        self.parser.parse(&mut places);
        places
    }

    /// Fills its own `columns`, and adds the rows whose values do not convert to `unfit`.
    pub fn convert(&mut self, places: &Places<'_>, columns: &mut [ArrayRef], unfit: &mut BTreeMap<usize, Message>) {
        for (at, wanted) in self.wanted.iter_mut().enumerate() {
            columns[wanted.field] = wanted.convert(places, at, unfit);
        }
    }

    pub fn warnings(&self) -> Vec<Message> {
        self.parser.warnings()
    }
}

impl Wanted {
    /// Builds the field's column. A value that does not convert is null, and if it is checked its row joins `unfit`.
    fn convert(&mut self, places: &Places<'_>, at: usize, unfit: &mut BTreeMap<usize, Message>) -> ArrayRef {
        if let Some(texts) = (self.converter.kind() == Type::String).then(|| self.texts(places, at)).flatten() {
            return texts;
        }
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

    /// The fast path for a string field, which checks UTF-8 once for the whole column. `None` if any value is broken.
    fn texts(&mut self, places: &Places<'_>, at: usize) -> Option<ArrayRef> {
        let mut is_sound = true;
        for place in places.column(at) {
            match places.text(place) {
                Some((bytes, span)) => self.column.push_text(bytes, span),
                None => {
                    self.column.push(Cell::Null);
                    is_sound &= matches!(places.raw(place), Raw::Null);
                }
            }
        }
        self.column.finish_if_utf8().filter(|_| is_sound)
    }

    #[cold]
    fn complaint(&self, raw: Raw<'_>, cause: Message) -> Message {
        match (raw, self.encoding) {
            (Raw::Text(text) | Raw::Json(text) | Raw::Malformed(text), Some(encoding)) if text.contains(&0xff) => {
                message!("field-not-in-encoding", name = self.name, text = excerpt(text), encoding = encoding.name())
            }
            _ => message!("in-field", cause, name = self.name),
        }
    }
}
