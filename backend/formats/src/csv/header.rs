//! A file's header is its first row that names every field, and its delimiter is the one with which it does.

use weir_model::{
    message::{Message, Worded, message},
    value::{folded, position_of},
};

use super::{DELIMITERS, Dialect};
use crate::{Beginning, MAX_TITLE_LINES, excerpt, framing::Framing};

/// A row that is read as a header.
pub struct Header {
    pub dialect: Dialect,
    pub names: Vec<String>,
    /// Where the row ends, and the lines that it takes.
    end: usize,
    lines: i64,
    /// How many of the fields it has.
    matched: usize,
}

impl Header {
    /// The row at the start of `text`, with the delimiter that gives it the most fields, and then the most cells.
    pub fn read(text: &[u8], fields: &[String], delimiter: Option<u8>) -> Option<Self> {
        let first_line = &text[..memchr::memchr(b'\n', text).unwrap_or(text.len())];
        let with = |delimiter: &u8| {
            let dialect = Dialect::of(first_line, *delimiter);
            let frame = Framing::Rows(dialect).first(text, true)?;
            let names = dialect.cells(&text[frame.record.clone()]).ok()?;
            let loose = |name: &String| folded(name).replace('_', "");
            let known: std::collections::HashSet<String> = names.iter().map(loose).collect();
            let matched = fields.iter().filter(|field| known.contains(&loose(field))).count();
            Some(Self { dialect, names, end: frame.record.end, lines: frame.steps, matched })
        };
        let delimiters = if delimiter.is_some() { delimiter.as_slice() } else { &DELIMITERS };
        delimiters.iter().rev().filter_map(with).max_by_key(|header| (header.matched, header.names.len()))
    }
}

/// Each field's place among `columns`.
pub fn positions(fields: &[String], columns: &[String]) -> Result<Vec<usize>, Message> {
    let columns: Vec<&str> = columns.iter().map(String::as_str).collect();
    fields.iter().map(|field| position_of(field, &columns).map_err(|problem| problem.message())).collect()
}

/// Finds the header in the `top` of a file.
pub fn find(top: &[u8], fields: &[String], delimiter: Option<u8>) -> Result<Beginning, Message> {
    let lines = Framing::Lines.all(top).take(MAX_TITLE_LINES + 1);
    let rows = lines.filter_map(|(line, above)| {
        let header = Header::read(&top[line.start..], fields, delimiter)?;
        (!header.dialect.is_blank(&top[line.clone()])).then_some((header, line.start, above))
    });
    let mut nearest: Option<(Header, usize, i64)> = None;
    for row in rows {
        let is_whole = row.0.matched == fields.len();
        if nearest.as_ref().is_none_or(|(nearest, ..)| row.0.matched > nearest.matched) {
            nearest = Some(row);
        }
        if is_whole {
            break;
        }
    }
    let Some((header, start, above)) = nearest else {
        return match top.iter().all(|byte| byte.is_ascii_whitespace() || DELIMITERS.contains(byte)) {
            true => Ok(Beginning::bare(Framing::Lines)),
            false => Err(message!("csv-header-not-reached", limit = MAX_TITLE_LINES)),
        };
    };
    let (row, rest) = top[start..].split_at(header.end);
    let mut row = row.strip_suffix(b"\r").unwrap_or(row).to_vec();
    positions(fields, &header.names).map_err(|cause| match header.matched {
        _ if row.contains(&0) || str::from_utf8(&row).is_err() => {
            message!("file-not-utf8")
        }
        0 => message!("csv-header-missing", limit = MAX_TITLE_LINES, fields = fields.join("`, `"), row = excerpt(&row)),
        _ => message!("in-csv-header", cause, row = excerpt(&row)),
    })?;
    row.extend(std::iter::repeat_n(header.dialect.delimiter, spare_cells(&header, rest)));
    Ok(Beginning { framing: Framing::Rows(header.dialect), header: row, lines: above + header.lines })
}

/// How many empty cells the first row has beyond the header's, as when every row but the header ends in a delimiter.
/// The header is padded to match. In other files a spare cell is an error: a stray delimiter has shifted the rest.
fn spare_cells(header: &Header, rest: &[u8]) -> usize {
    let mut rows = Framing::Rows(header.dialect).all(rest).map(|(row, _)| &rest[row]);
    let first = rows.find(|row| !header.dialect.is_blank(row)).and_then(|row| header.dialect.cells(row).ok());
    let spare = first.as_ref().and_then(|cells| cells.get(header.names.len()..)).unwrap_or_default();
    if spare.iter().all(|cell| cell.trim().is_empty()) { spare.len() } else { 0 }
}
