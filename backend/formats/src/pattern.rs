//! The format `regex`: one line a record, whose named groups are the fields.

use regex::bytes::{CaptureLocations, Regex};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    topology::Source,
};

use crate::{
    Beginning, Fields, Format, Parser,
    framing::Framing,
    locator,
    places::{Parsed, Place, Places},
};

#[derive(Clone)]
struct Pattern {
    regex: Regex,
    /// Each field's group.
    groups: Vec<usize>,
    found: CaptureLocations,
    /// It has the flag `s`, with which a dot matches a line feed, and so is meant for messages of several lines.
    spans_lines: bool,
}

pub fn open(source: &Source, fields: &mut Fields) -> Result<Box<dyn Format>, Problem> {
    let refusal = |message| Problem::new(message, message!("write-regex")).option("pattern");
    let pattern = source.pattern.as_deref().ok_or_else(|| refusal(message!("regex-format-needs-pattern")))?;
    let regex = Regex::new(pattern)
        .map_err(|cause| refusal(Message::verbatim(cause.to_string().lines().last().unwrap_or_default())))?;
    let groups = fields.iter().map(|field| {
        let group = regex.capture_names().position(|name| name == Some(locator(field)));
        let unknown =
            || Problem::unknown(message!("noun-regex-group"), locator(field), regex.capture_names().flatten());
        group.ok_or_else(|| unknown().option(format!("fields.{}", field.0)))
    });
    let groups = groups.collect::<Result<_, Problem>>()?;
    let spans_lines = Regex::new(r"\(\?[a-zA-Z]*s").is_ok_and(|flag| flag.is_match(pattern.as_bytes()));
    Ok(Box::new(Pattern { groups, found: regex.capture_locations(), regex, spans_lines }))
}

impl Format for Pattern {
    fn begin(&self, _: &[u8]) -> Result<Beginning, Message> {
        Ok(Beginning::bare(Framing::Lines))
    }

    fn message_framing(&self) -> Option<Framing> {
        (!self.spans_lines).then_some(Framing::Lines)
    }

    fn parser(&self, wanted: &[usize], _: Option<&[u8]>) -> Result<Box<dyn Parser>, Message> {
        Ok(Box::new(Self { groups: wanted.iter().map(|field| self.groups[*field]).collect(), ..self.clone() }))
    }
}

impl Parser for Pattern {
    fn parse(&mut self, places: &mut Places<'_>) {
        let bytes = places.bytes();
        let is_utf8 = str::from_utf8(bytes).is_ok();
        places.find(|span, row| {
            let line = &bytes[span.clone()];
            let patched = (!is_utf8 && str::from_utf8(line).is_err()).then(|| patched(line));
            if self.regex.captures_read(&mut self.found, patched.as_deref().unwrap_or(line)).is_none() {
                let why = if patched.is_some() { message!("and-other-encoding") } else { Message::default() };
                return Err(message!("line-does-not-match", why));
            }
            for (place, group) in row.places.iter_mut().zip(&self.groups) {
                if let Some((start, end)) = self.found.get(*group) {
                    *place = Place::text(span.start + start..span.start + end);
                }
            }
            Ok(Parsed::Row)
        });
    }

    fn warnings(&self) -> Vec<Message> {
        Vec::new()
    }
}

/// The line with `x` in place of each byte that is not UTF-8, since a group would silently stop short of such a byte.
/// This way the group covers the byte, and its field is refused if it is read.
fn patched(line: &[u8]) -> Vec<u8> {
    line.utf8_chunks().flat_map(|piece| piece.valid().bytes().chain(piece.invalid().iter().map(|_| b'x'))).collect()
}
