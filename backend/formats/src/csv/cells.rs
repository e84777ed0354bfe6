//! Where rows and cells end, quoted as in RFC 4180.

use std::{hint::cold_path, ops::Range};

use weir_model::message::{Message, message};

use crate::marks::{Class, Marks};

/// How far a quoted cell may run on past its line. A quote that is still open there was a stray one.
const MAX_MULTILINE_BYTES: usize = 1 << 20;

/// What stands between cells.
#[derive(Clone, Copy)]
pub struct Dialect {
    pub delimiter: u8,
    /// The header has a space after every delimiter, so that space is no part of a cell.
    spaced: bool,
}

impl Dialect {
    pub fn of(header: &[u8], delimiter: u8) -> Self {
        let later_cells = header.trim_ascii_end().split(|byte| *byte == delimiter).skip(1);
        let mut named = later_cells.filter(|cell| !cell.is_empty()).peekable();
        Self { delimiter, spaced: named.peek().is_some() && named.all(|cell| cell.starts_with(b" ")) }
    }

    /// Whether the row has nothing but delimiters, blanks and empty quotes.
    #[inline]
    pub fn is_blank(self, row: &[u8]) -> bool {
        row.iter().all(|byte| byte.is_ascii_whitespace() || [self.delimiter, b'"'].contains(byte))
            && row.split(|byte| *byte == self.delimiter).all(|cell| matches!(cell.trim_ascii(), b"" | b"\"\""))
    }

    /// Where the row at the start of `text` ends, given that its first line ends at `line_end`.
    /// `None` asks for more text, which is not possible if `text` is `complete`.
    pub fn row_end(self, text: &[u8], line_end: usize, complete: bool) -> Option<usize> {
        let begins_cell = |quote: usize| match text[..quote] {
            [.., sign, b' '] if sign == self.delimiter && self.spaced => true,
            [.., sign] => sign == self.delimiter,
            [] => true,
        };
        // A last quote that follows other text opens nothing.
        if matches!(text[..line_end], [.., before, b'"'] if before != b'"') && !begins_cell(line_end - 1) {
            return Some(line_end);
        }
        let (mut at, mut end) = (0, line_end);
        let reach = &text[..text.len().min(line_end + MAX_MULTILINE_BYTES)];
        let give_up = (complete || reach.len() < text.len()).then_some(line_end);
        while let Some(quote) = memchr::memchr(b'"', &text[at..end]).map(|found| at + found) {
            if !begins_cell(quote) {
                at = quote + 1;
                continue;
            }
            let next_quote = |at: usize| memchr::memchr(b'"', &reach[at..]).map_or(reach.len(), |found| at + found);
            let Some((after, _)) = after_quoted(reach, quote, next_quote) else { return give_up };
            if after > end {
                end = memchr::memchr(b'\n', &text[after..]).map_or(text.len(), |found| after + found);
                if end == text.len() && !complete {
                    return give_up;
                }
                if self.cell_end(&text[..end], after).is_none() {
                    return Some(line_end);
                }
            }
            at = after;
        }
        Some(end)
    }

    /// Where a quoted cell ends, given that its closing quote is just before `at`. Whitespace may follow the quote:
    /// payment services put a tab there, so that a spreadsheet keeps the digits of a long number.
    #[inline(always)]
    fn cell_end(self, row: &[u8], mut at: usize) -> Option<usize> {
        while let Some(byte) = row.get(at).filter(|byte| **byte != self.delimiter) {
            cold_path();
            at += byte.is_ascii_whitespace().then_some(1)?;
        }
        Some(at)
    }

    /// A row's cells, where speed does not matter.
    pub fn cells(self, row: &[u8]) -> Result<Vec<String>, Message> {
        let (row, mut cells) = (row.strip_suffix(b"\r").unwrap_or(row), Vec::new());
        Table::new(row, self).split(0..row.len(), |_, cell, doubled| {
            let cell = if doubled { undoubled(&row[cell]).flatten().copied().collect() } else { row[cell].to_vec() };
            cells.push(String::from_utf8_lossy(&cell).into_owned());
        })?;
        Ok(cells)
    }
}

/// The index after the quote that closes the one at `open`, and whether there are doubled ones between.
#[inline(always)]
fn after_quoted(text: &[u8], open: usize, next_quote: impl Fn(usize) -> usize) -> Option<(usize, bool)> {
    let (mut at, mut doubled) = (open + 1, false);
    loop {
        at = Some(next_quote(at)).filter(|&quote| quote < text.len())? + 1;
        if text.get(at) != Some(&b'"') {
            return Some((at, doubled));
        }
        (at, doubled) = (at + 1, true);
    }
}

/// A chunk's bytes, with the marks at which its cells end.
pub struct Table<'a> {
    bytes: &'a [u8],
    dialect: Dialect,
    delimiters: Marks,
    quotes: Marks,
}

impl<'a> Table<'a> {
    pub fn new(bytes: &'a [u8], dialect: Dialect) -> Self {
        let [delimiters, quotes] = [dialect.delimiter, b'"'].map(|sign| Marks::of(bytes, Class::only(sign)));
        Self { bytes, dialect, delimiters, quotes }
    }

    /// Calls `visit` with each cell's column, its text, and whether that has doubled quotes. Gives the number of cells.
    #[inline(always)]
    pub fn split(
        &self,
        span: Range<usize>,
        mut visit: impl FnMut(usize, Range<usize>, bool),
    ) -> Result<usize, Message> {
        let text = &self.bytes[..span.end];
        let (mut at, mut cells, mut delimiters) = (span.start, 0, self.delimiters.from(span.start));
        while at <= text.len() {
            let end = if text.get(at) == Some(&b'"') {
                let (after, doubled, end) = after_quoted(text, at, |from| self.quotes.next(from, text.len()))
                    .and_then(|(after, doubled)| Some((after, doubled, self.dialect.cell_end(text, after)?)))
                    .ok_or_else(move || message!("csv-quote-open", number = cells + 1))?;
                visit(cells, at + 1..after - 1, doubled);
                delimiters = self.delimiters.from(end + 1);
                end
            } else {
                let end = delimiters.take(text.len());
                visit(cells, at..end, false);
                end
            };
            (at, cells) = (end + 1, cells + 1);
            if self.dialect.spaced && text.get(at) == Some(&b' ') {
                cold_path();
                at += 1;
            }
        }
        Ok(cells)
    }
}

/// The pieces of a quoted cell without its escaping. Its quotes are doubled, so every second piece is a quote to drop.
pub fn undoubled(cell: &[u8]) -> impl Iterator<Item = &[u8]> {
    cell.split_inclusive(|byte| *byte == b'"').step_by(2)
}
