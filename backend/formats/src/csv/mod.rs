//! The format `csv`: one row of delimited cells a record.

mod cells;
mod footer;
mod header;

use weir_model::{
    message::{Message, message},
    problem::Problem,
    topology::{Source, delimiter_byte},
    value::folded,
};

pub use self::{
    cells::Dialect,
    footer::{FOOTER_LINES, check_footer},
};
use self::{
    cells::{Table, undoubled},
    header::{Header, positions},
};
use crate::{
    Beginning, Fields, Format, Parser,
    framing::Framing,
    locator,
    places::{Parsed, Place, Places},
};

/// The delimiters that are tried where none is given. The last is Hive's.
pub const DELIMITERS: [u8; 5] = *b",\t;|\x01";

struct Csv {
    delimiter: Option<u8>,
    /// The column that each field reads.
    fields: Vec<String>,
    columns: Option<Vec<String>>,
}

pub fn open(source: &Source, fields: &mut Fields) -> Result<Box<dyn Format>, Problem> {
    let csv = Csv {
        delimiter: source.delimiter.as_deref().map(delimiter_byte).transpose()?,
        fields: fields.iter().map(|field| locator(field).to_owned()).collect(),
        columns: source.columns.clone(),
    };
    if let Some(columns) = &csv.columns {
        positions(&csv.fields, columns)
            .map_err(|cause| Problem::new(cause, message!("list-all-columns")).option("columns"))?;
    }
    Ok(Box::new(csv))
}

impl Csv {
    /// The dialect of text that has no header.
    fn dialect(&self) -> Dialect {
        Dialect::of(b"", self.delimiter.unwrap_or(b','))
    }
}

impl Format for Csv {
    fn begin(&self, top: &[u8]) -> Result<Beginning, Message> {
        match self.columns {
            Some(_) => Ok(Beginning::bare(Framing::Rows(self.dialect()))),
            None => header::find(top, &self.fields, self.delimiter),
        }
    }

    fn message_framing(&self) -> Option<Framing> {
        Some(Framing::Rows(self.dialect()))
    }

    fn parser(&self, wanted: &[usize], header: Option<&[u8]>) -> Result<Box<dyn Parser>, Message> {
        let (dialect, mut names) = match (&self.columns, header) {
            (Some(columns), _) => (self.dialect(), columns.clone()),
            (None, None) => return Err(message!("stream-without-header")),
            // Only an empty file has no header.
            (None, Some(header)) => Header::read(header, &self.fields, self.delimiter)
                .map_or_else(|| (self.dialect(), self.fields.clone()), |header| (header.dialect, header.names)),
        };
        let (positions, mut targets) = (positions(&self.fields, &names)?, vec![Vec::new(); names.len()]);
        wanted.iter().enumerate().for_each(|(place, field)| targets[positions[*field]].push(place));
        while names.pop_if(|name| name.trim().is_empty()).is_some() {}
        let first_word = names.first().filter(|name| !name.is_empty()).cloned();
        Ok(Box::new(CsvParser {
            dialect,
            targets,
            may_end_in_delimiter: self.columns.is_some(),
            header: names.iter().map(|name| folded(name)).collect(),
            first_word: first_word.unwrap_or_else(|| char::from(dialect.delimiter).to_string()),
        }))
    }
}

struct CsvParser {
    dialect: Dialect,
    /// The fields that read each column.
    targets: Vec<Vec<usize>>,
    may_end_in_delimiter: bool,
    /// The columns up to the last that has a name. A row may leave the others out.
    header: Vec<String>,
    /// The start of the header, which rules out other rows at a glance.
    first_word: String,
}

impl CsvParser {
    /// Whether the record is the header again, as in files that were concatenated or sent to a stream whole.
    fn repeats_header(&self, record: &[u8]) -> bool {
        let start = record.strip_prefix(b"\"").unwrap_or(record);
        let is_header = |names: Vec<String>| {
            names.iter().map(|name| folded(name)).take(self.header.len()).eq(self.header.iter().cloned())
        };
        self.header.len() > 1
            && start
                .get(..self.first_word.len())
                .is_some_and(|word| word.eq_ignore_ascii_case(self.first_word.as_bytes()))
            && self.dialect.cells(record).is_ok_and(is_header)
    }

    #[cold]
    fn check_width(&self, cells: usize, record: &[u8]) -> Result<Parsed, Message> {
        match self.targets.len() {
            columns if (self.header.len()..columns).contains(&cells) => Ok(Parsed::Row),
            columns
                if cells == columns + 1 && self.may_end_in_delimiter && record.ends_with(&[self.dialect.delimiter]) =>
            {
                Ok(Parsed::Row)
            }
            columns => Err(message!("csv-cell-count", cells, columns)),
        }
    }
}

impl Parser for CsvParser {
    fn parse(&mut self, places: &mut Places<'_>) {
        let (bytes, table) = (places.bytes(), Table::new(places.bytes(), self.dialect));
        // Hive and MySQL write a null as `\N`.
        let may_have_nulls = memchr::memchr(b'\\', bytes).is_some();
        places.find(|span, row| {
            let record = &bytes[span.clone()];
            // In a table of one column, `""` is how a null is told from a blank line.
            if (self.dialect.is_blank(record) && record != b"\"\"") || self.repeats_header(record) {
                return Ok(Parsed::Nothing);
            }
            let cells = table.split(
                span,
                #[inline(always)]
                |column, cell, doubled| {
                    for &field in self.targets.get(column).map_or(&[][..], Vec::as_slice) {
                        row.places[field] = match cell.clone() {
                            cell if doubled => row.copy(undoubled(&bytes[cell])),
                            cell if cell.is_empty() || (may_have_nulls && bytes[cell.clone()] == *br"\N") => {
                                Place::NULL
                            }
                            cell => Place::text(cell),
                        };
                    }
                },
            )?;
            if cells == self.targets.len() { Ok(Parsed::Row) } else { self.check_width(cells, record) }
        });
    }

    fn warnings(&self) -> Vec<Message> {
        Vec::new()
    }
}
