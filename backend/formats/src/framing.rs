//! Where one record ends and the next begins, in a file or in a message that holds several.

use std::ops::Range;

use crate::{csv::Dialect, json};

/// How text is cut into records.
#[derive(Clone, Copy)]
pub enum Framing {
    Lines,
    /// A line, or several where a quoted cell runs on.
    Rows(Dialect),
    /// JSON objects however they are laid out, in an array or not.
    Objects,
}

/// A record within some text.
pub struct Frame {
    pub record: Range<usize>,
    /// Where to look for the next.
    pub next: usize,
    /// How far it moves a file's offset on. That counts lines, except for `Objects`, which may all be on one.
    pub steps: i64,
}

impl Framing {
    /// The first record of `text`. If that is not `complete`, `None` asks for more of it.
    #[inline]
    pub fn first(self, text: &[u8], complete: bool) -> Option<Frame> {
        if let Self::Objects = self {
            return json::first_object(text, complete).map(|record| Frame { next: record.end, record, steps: 1 });
        }
        let line_end = memchr::memchr(b'\n', text).or((complete && !text.is_empty()).then_some(text.len()))?;
        let end = if let Self::Rows(dialect) = self { dialect.row_end(text, line_end, complete)? } else { line_end };
        let steps = 1 + text[line_end..end].iter().filter(|byte| **byte == b'\n').count() as i64;
        Some(Frame { record: 0..end, next: text.len().min(end + 1), steps })
    }

    /// Each record of a complete text, with the steps that come before it.
    pub fn all(self, text: &[u8]) -> impl Iterator<Item = (Range<usize>, i64)> {
        let (mut at, mut steps) = (0, 0);
        std::iter::from_fn(move || {
            let frame = self.first(&text[at..], true)?;
            let found = (at + frame.record.start..at + frame.record.end, steps);
            (at, steps) = (at + frame.next, steps + frame.steps);
            Some(found)
        })
    }

    /// Whether the line holds no data. In CSV that includes a spreadsheet's empty row of delimiters and quotes.
    pub fn is_blank(self, line: &[u8]) -> bool {
        match self {
            Self::Rows(dialect) => dialect.is_blank(line),
            Self::Lines | Self::Objects => line.trim_ascii_start().is_empty(),
        }
    }
}
