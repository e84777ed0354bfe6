//! One nginx or Apache line a record, common or combined.

use std::ops::Range;

use weir_model::{
    problem::Problem,
    topology::{Field, Source},
    value::Type,
};

use crate::{Fields, Format, Parsed, Parser, Raw, decoder::Row, locator, scan};

const PARTS: [(&str, Type); 11] = [
    ("ip", Type::String),
    ("user", Type::String),
    ("time", Type::Timestamp),
    ("request", Type::String),
    ("method", Type::String),
    ("path", Type::String),
    ("protocol", Type::String),
    ("status", Type::Int),
    ("bytes", Type::Int),
    ("referrer", Type::String),
    ("agent", Type::String),
];

pub const TIME_FORMAT: &str = "%d/%b/%Y:%H:%M:%S %z";

/// Each field with its part of the line.
struct AccessLog(Vec<(usize, usize)>);

pub fn open(_: &Source, fields: &mut Fields) -> Result<Box<dyn Format>, Problem> {
    if fields.is_empty() {
        fields.extend(PARTS.map(|(name, kind)| (name.to_owned(), Field::from(kind))));
    }
    let parts = fields.iter_mut().enumerate().map(|(index, (name, field))| {
        let wanted = locator((name, field));
        let unknown = || {
            Problem::unknown("part of an access log called", wanted, PARTS.map(|(name, _)| name))
                .option(format!("fields.{name}"))
        };
        let part = PARTS.iter().position(|(name, _)| *name == wanted).ok_or_else(unknown)?;
        if PARTS[part].1 == Type::Timestamp && field.kind == Type::Timestamp {
            field.format.get_or_insert_with(|| TIME_FORMAT.to_owned());
        }
        Ok((index, part))
    });
    Ok(Box::new(AccessLog(parts.collect::<Result<_, Problem>>()?)))
}

impl Format for AccessLog {
    fn parser(&self, wanted: &[bool], _: Option<&[u8]>) -> Result<Box<dyn Parser>, String> {
        Ok(Box::new(Self(self.0.iter().copied().filter(|(field, _)| wanted[*field]).collect())))
    }
}

impl Parser for AccessLog {
    fn parse(&mut self, bytes: &[u8], span: Range<usize>, row: &mut Row) -> Result<Parsed, String> {
        let parts =
            parts_of(&bytes[span]).ok_or("the line is not in the common or combined log format, or is cut off")?;
        for &(field, part) in &self.0 {
            row.set(field, if parts[part] == ABSENT { Raw::Null } else { Raw::Text(parts[part]) })?;
        }
        Ok(Parsed::Row)
    }
}

const ABSENT: &[u8] = b"-";

/// In the order of `PARTS`. What follows the agent, as nginx's forwarded address does, is passed over.
#[inline]
pub fn parts_of(line: &[u8]) -> Option<[&[u8]; 11]> {
    let mut line = Cursor { line, at: 0 };
    let (ip, _identity) = (line.word(), line.word());
    let user = line.until(b'[').strip_suffix(b" ")?;
    let time = line.until(b']');
    line.word().is_empty().then_some(())?;
    let request = line.quoted()?;
    let (status, bytes) = (line.word(), line.word());
    if ip.is_empty() || status.is_empty() || bytes.is_empty() {
        return None;
    }
    let (referrer, agent) = match line.line.get(line.at) {
        Some(b'"') => (line.quoted()?, line.quoted()?),
        _ => (ABSENT, ABSENT),
    };
    let [method, path, protocol] = request_parts(request).unwrap_or([ABSENT; 3]);
    Some([ip, user, time, request, method, path, protocol, status, bytes, referrer, agent])
}

#[inline]
fn request_parts(request: &[u8]) -> Option<[&[u8]; 3]> {
    let first = request.iter().position(|byte| !byte.is_ascii_uppercase() && *byte != b'-')?;
    let last = request.iter().rposition(|byte| *byte == b' ')?;
    let shaped = first > 0 && request[first] == b' ' && first + 1 < last && request[last + 1..].starts_with(b"HTTP/");
    shaped.then(|| [&request[..first], &request[first + 1..last], &request[last + 1..]])
}

struct Cursor<'a> {
    line: &'a [u8],
    at: usize,
}

impl<'a> Cursor<'a> {
    #[inline(always)]
    fn until(&mut self, sign: u8) -> &'a [u8] {
        let end = scan::find(self.line, self.at, sign);
        let text = self.line.get(self.at..end).unwrap_or_default();
        self.at = end + 1;
        text
    }

    #[inline(always)]
    fn word(&mut self) -> &'a [u8] {
        self.until(b' ')
    }

    /// Text in quotes, with its backslashes as the server wrote them.
    #[inline(always)]
    fn quoted(&mut self) -> Option<&'a [u8]> {
        (self.line.get(self.at) == Some(&b'"')).then_some(())?;
        let (start, mut end) = (self.at + 1, self.at + 1);
        loop {
            end = scan::find_either(self.line, end, b'"', b'\\');
            if *self.line.get(end)? == b'"' {
                self.at = end + 2;
                return Some(&self.line[start..end]);
            }
            end += 2;
        }
    }
}
