//! A field's text to a value of its type, where that loses nothing.

use weir_columns::{Builder, Cell, nested::Part};
use weir_model::{
    message::{Message, message},
    number::scaled,
    problem::Problem,
    time::{INSTANTS, TimeReader, Tz},
    topology::Field,
    value::Type,
};

use crate::{encoded::Encoded, excerpt, json, nested::NestedConverter, number::leading_int};

/// A value as a format found it.
#[derive(Debug, Clone, Copy)]
pub enum Raw<'a> {
    Null,
    /// A cell, a group, or the inside of a JSON string.
    Text(&'a [u8]),
    /// Valid JSON, as it was written.
    Json(&'a [u8]),
    /// What stands where a JSON value should, and is none.
    Malformed(&'a [u8]),
}

impl<'a> Raw<'a> {
    /// A part of some JSON, as a parser would give it to a field of this type.
    pub(crate) fn of_part(part: &'a Part<'_>, kind: Type) -> Self {
        match part.string() {
            _ if part.json() == b"null" => Self::Null,
            Some(text) if kind != Type::Json => Self::Text(text),
            _ => Self::Json(part.json()),
        }
    }
}

/// Converts the values of one field.
#[derive(Clone)]
pub struct Converter {
    kind: Type,
    times: TimeReader,
    encoded: Option<Encoded>,
    nested: Option<Box<NestedConverter>>,
}

impl Converter {
    pub fn new(field: &Field, zone: Tz) -> Result<Self, Problem> {
        if let encoded @ Some(_) = Encoded::of_field(field) {
            return Ok(Self { encoded, ..Self::new(&field.kind.into(), zone)? });
        }
        if field.format.is_some() && !has_times(field.kind) {
            return Err(Problem::new(message!("field-format-unusable"), message!("remove-it")));
        }
        Ok(Self::of(field.kind, &TimeReader::new(field.format.as_deref(), zone)?, zone))
    }

    pub(crate) fn of(kind: Type, times: &TimeReader, zone: Tz) -> Self {
        Self {
            kind,
            times: times.clone(),
            encoded: None,
            nested: kind.is_nested().then(|| NestedConverter::new(kind, times, zone).into()),
        }
    }

    pub(crate) fn kind(&self) -> Type {
        self.kind
    }

    /// The fast path, for a time, or an integer that is only digits. Gives whether it has added the value.
    #[inline(always)]
    pub(crate) fn push_plain(&mut self, (block, length): (&[u8; 32], usize), column: &mut Builder) -> bool {
        let number = match self.kind {
            Type::Int => leading_int(block, length),
            Type::Timestamp if let Some(unit) = self.times.millis_per_unit() => {
                leading_int(block, length).and_then(|count| count.checked_mul(unit)).filter(|it| INSTANTS.contains(it))
            }
            Type::Timestamp if self.encoded.is_none() && length > 0 => self.times.instant(&block[..length]),
            _ => None,
        };
        number.map(|number| column.push(Cell::Int(number))).is_some()
    }

    /// Adds the value to `column`, or else says why not and adds nothing.
    pub fn push(&mut self, raw: Raw<'_>, column: &mut Builder) -> Result<(), Message> {
        self.value(raw).map(|cell| column.push(cell))
    }

    /// The value, or why it is none.
    #[inline]
    pub fn value<'a>(&'a mut self, raw: Raw<'a>) -> Result<Cell<'a>, Message> {
        let text = match raw {
            Raw::Null => return Ok(Cell::Null),
            Raw::Malformed(text) => return Err(json::complaint(text)),
            Raw::Text(text) | Raw::Json(text) => text,
        };
        if matches!(self.kind, Type::String) && (text.is_ascii() || str::from_utf8(text).is_ok()) {
            return Ok(Cell::Text(text));
        }
        if let Some(encoded) = self.encoded.as_ref().filter(|_| !text.is_empty()) {
            return self.number(&encoded.plain(text)?);
        }
        let cell = self.cell(text.trim_ascii(), matches!(raw, Raw::Json(_))).ok_or_else(|| self.complaint(text))?;
        match (&mut self.nested, cell) {
            (Some(nested), Cell::Text(json)) => nested.convert(json),
            _ => Ok(cell),
        }
    }

    /// A value of a type that is not held as text, and so borrows nothing.
    fn number(&mut self, text: &str) -> Result<Cell<'static>, Message> {
        let number = self.cell(text.as_bytes(), false).and_then(Cell::as_number);
        number.map(Cell::number).ok_or_else(|| self.complaint(text.as_bytes()))
    }

    fn cell<'a>(&mut self, text: &'a [u8], is_json: bool) -> Option<Cell<'a>> {
        let exact = |scale: u8| scaled(text, scale.into()).filter(|number| number.exact).map(|number| number.value);
        if text.is_empty() {
            return Some(Cell::Null);
        }
        Some(match self.kind {
            Type::String => return None,
            Type::Int => Cell::Int(exact(0)?.try_into().ok()?),
            Type::Decimal { precision, scale } => {
                Cell::number(exact(scale).filter(|value| value.unsigned_abs() < 10u128.pow(precision.into()))?)
            }
            Type::Float => {
                Cell::Float(str::from_utf8(text).ok()?.parse().ok().filter(|value: &f64| value.is_finite())?)
            }
            Type::Bool if is_any_of(text, ["true", "1", "t", "yes", "y"]) => Cell::Int(1),
            Type::Bool if is_any_of(text, ["false", "0", "f", "no", "n"]) => Cell::Int(0),
            Type::Bool => return None,
            Type::Timestamp => Cell::Int(self.times.instant(text)?),
            Type::Date => Cell::Int(self.times.exact_day(text)?.into()),
            Type::Json | Type::Array(_) | Type::Map(_) | Type::Row(_) => {
                let mut json = jiter::Jiter::new(text);
                str::from_utf8(text)
                    .ok()
                    .filter(|_| is_json || json.next_skip().and_then(|()| json.finish()).is_ok())?;
                Cell::Text(text)
            }
        })
    }

    #[cold]
    fn complaint(&self, text: &[u8]) -> Message {
        let value = excerpt(text);
        match self.kind {
            _ if str::from_utf8(text).is_err() => {
                message!("value-not-utf8", value)
            }
            Type::Timestamp | Type::Date => {
                message!("value-complaint", value, complaint = self.times.complaint(&String::from_utf8_lossy(text)))
            }
            kind @ (Type::Int | Type::Float | Type::Decimal { .. }) if scaled(text.trim_ascii(), 0).is_some() => {
                message!("value-does-not-fit", value, kind)
            }
            Type::Int | Type::Float | Type::Decimal { .. } => {
                message!("number-spelled-otherwise", value)
            }
            kind if kind.is_text() => message!("not-json", value),
            kind => message!("value-not-of-type", value, kind),
        }
    }
}

fn has_times(kind: Type) -> bool {
    matches!(kind, Type::Timestamp | Type::Date) || kind.parts().any(has_times)
}

fn is_any_of(text: &[u8], words: [&str; 5]) -> bool {
    words.iter().any(|word| text.eq_ignore_ascii_case(word.as_bytes()))
}
