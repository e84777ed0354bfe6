//! Records to columns, and columns to JSON.
//!
//! A format only finds each field's text in a record. Types, nulls and bad records are dealt with once,
//! in `places`, `decoder` and `convert`. A new format is a file with a [`Format`] and a line in [`FORMATS`].

mod access_log;
mod convert;
mod csv;
mod decoder;
mod encode;
mod files;
mod json;
mod marks;
mod number;
mod pattern;
mod places;
mod propose;

use encoding_rs::Encoding;
use indexmap::IndexMap;
use weir_model::{
    problem::Problem,
    time::Tz,
    topology::{Field, Source},
    value::Column,
};

use crate::places::Places;
pub use crate::{
    convert::{Converter, Raw},
    decoder::{Decoded, Decoder, Demand},
    encode::{JsonWriter, value_of},
    files::Files,
    propose::propose,
};

type Fields = IndexMap<String, Field>;

/// Checks a source's options, and may add the fields that the format brings itself.
type Open = fn(&Source, &mut Fields) -> Result<Box<dyn Format>, Problem>;

const FORMATS: [(&str, Open); 4] =
    [("json", json::open), ("csv", csv::open), ("regex", pattern::open), ("access_log", access_log::open)];

trait Format: Send + Sync {
    /// A parser for one partition. It finds the `wanted` fields, and gives their places in that order.
    fn parser(&self, wanted: &[usize], header: Option<&[u8]>) -> Result<Box<dyn Parser>, String>;

    /// Whether a file's first record is a header.
    fn has_header(&self) -> bool {
        false
    }

    /// Refuses a file whose first record shows that none of it can be read.
    fn check_first(&self, _record: &[u8]) -> Result<(), String> {
        Ok(())
    }

    /// Refuses a file with a header whose last record may be no data.
    fn check_last(&self, _record: &[u8]) -> Result<(), String> {
        Ok(())
    }

    fn is_empty(&self, line: &[u8]) -> bool {
        line.trim_ascii().is_empty()
    }

    /// Where the record at the start of `text` ends, given that its first line ends at `line_end`.
    /// `None` asks for more text, which is not possible if `text` is `complete`.
    fn record_end(&self, _text: &[u8], line_end: usize, _complete: bool, _header: &[u8]) -> Option<usize> {
        Some(line_end)
    }
}

trait Parser: Send {
    fn parse(&mut self, places: &mut Places<'_>);

    fn warnings(&self) -> Vec<String> {
        Vec::new()
    }
}

/// How one source's records are read.
pub struct Layout {
    fields: Fields,
    format: Box<dyn Format>,
    encoding: Option<&'static Encoding>,
    skip_lines: u32,
    skip_footer: Option<u8>,
    zone: Tz,
}

impl Layout {
    pub fn new(source: &Source, zone: Tz) -> Result<Self, Vec<Problem>> {
        let mut problems = misplaced_options(source);
        let mut fields = source.fields.clone();
        let format = match FORMATS.iter().find(|(name, _)| *name == source.format) {
            Some((_, open)) => open(source, &mut fields),
            None => Err(Problem::unknown("format", &source.format, FORMATS.map(|(name, _)| name)).option("format")),
        };
        if fields.is_empty() {
            problems.push(
                Problem::new("the source has no fields", "list them with their types, as in {amount: int}")
                    .option("fields"),
            );
        }
        for (name, field) in &fields {
            problems.extend(Converter::new(field, zone).err().map(|problem| problem.option(format!("fields.{name}"))));
        }
        let encoding = source.encoding.as_ref().and_then(|label| {
            let known = Encoding::for_label_no_replacement(label.as_bytes());
            if known.is_none() {
                problems.push(
                    Problem::unknown(
                        "encoding",
                        label,
                        ["utf-8", "gbk", "gb18030", "big5", "utf-16le", "windows-1252"],
                    )
                    .option("encoding"),
                );
            }
            known.filter(|encoding| *encoding != encoding_rs::UTF_8)
        });
        match format {
            Ok(format) if problems.is_empty() => {
                let (skip_lines, skip_footer) = (source.skip_lines.unwrap_or(0), source.skip_footer);
                Ok(Self { fields, format, encoding, skip_lines, skip_footer, zone })
            }
            other => Err(problems.into_iter().chain(other.err()).collect()),
        }
    }

    /// JSON objects with these members, as an output writes them.
    pub fn json(columns: &[Column], zone: Tz) -> Self {
        let fields = columns.iter().map(|column| (column.name.clone(), column.kind.into())).collect();
        Self { fields, format: json::flat(columns), encoding: None, skip_lines: 0, skip_footer: None, zone }
    }

    pub fn fields(&self) -> &Fields {
        &self.fields
    }
}

fn misplaced_options(source: &Source) -> Vec<Problem> {
    [
        ("columns", source.columns.is_some(), "csv"),
        ("delimiter", source.delimiter.is_some(), "csv"),
        ("pattern", source.pattern.is_some(), "regex"),
    ]
    .into_iter()
    .filter(|(_, given, format)| *given && source.format != *format)
    .map(|(option, _, format)| {
        Problem::new(
            format!("it is an option of the format `{format}`"),
            format!("remove it, or set `format: {format}`"),
        )
        .option(option)
    })
    .collect()
}

/// The name under which a format looks for a field.
fn locator<'a>((name, field): (&'a String, &'a Field)) -> &'a str {
    field.path.as_deref().unwrap_or(name)
}

/// A short quotation of a value, for a message.
fn excerpt(text: &[u8]) -> String {
    let text = String::from_utf8_lossy(&text[..text.len().min(400)]);
    match text.char_indices().nth(80) {
        Some((cut, _)) => format!("`{}…`", &text[..cut]),
        None => format!("`{text}`"),
    }
}
