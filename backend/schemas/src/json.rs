//! Single values in JSON, spelt as a source's fields read them and as an output writes them.

use std::{borrow::Cow, fmt::Display, io::Write, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use bigdecimal::{BigDecimal, num_bigint::BigInt};
use chrono::{DateTime, FixedOffset, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use weir_columns::{
    SHORT_BYTES, append,
    json::{is_special, write_string},
};
use weir_model::{
    members::Members,
    message::{Message, message},
    records::MAX_RECORD_BYTES,
};

/// The most that a decimal's length or its scale may be. No type needs more, and expanding it costs memory.
const MAX_DECIMAL_SIZE: usize = 200;

pub fn write(value: impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("a plain value is written to memory");
}

/// Writes the first `length` bytes as a string. The bytes after them let a short string be checked as one block.
#[inline(always)]
pub fn write_text(bytes: &[u8], length: usize, out: &mut Vec<u8>) -> Result<(), Message> {
    if bytes.first_chunk().is_some_and(|block| is_plain(block, length)) {
        out.push(b'"');
        append(out, bytes, 0..length);
        out.push(b'"');
        return Ok(());
    }
    simdutf8::basic::from_utf8(&bytes[..length]).map_err(|_| message!("string-not-utf8"))?;
    write_string(&bytes[..length], out);
    Ok(())
}

/// Whether the block begins with so many bytes of ASCII that need no escapes. It is compiled to vector code.
#[inline(always)]
fn is_plain(block: &[u8; SHORT_BYTES], length: usize) -> bool {
    let mut any = 0;
    for (at, byte) in (0..).zip(block) {
        any |= u8::from((is_special(*byte) | !byte.is_ascii()) & (at < length as u8));
    }
    any == 0 && length <= SHORT_BYTES
}

/// For text that needs no escapes.
pub fn write_quoted(text: impl Display, out: &mut Vec<u8>) {
    write!(out, "\"{text}\"").expect("it is written to memory");
}

/// Writes infinity and NaN as strings, since JSON lacks them. That way they spoil only a field that reads them.
pub fn write_float<F: Serialize + Copy + Into<f64>>(value: F, out: &mut Vec<u8>) {
    if value.into().is_finite() { write(value, out) } else { write_quoted(value.into(), out) }
}

pub fn write_bytes(bytes: &[u8], out: &mut Vec<u8>) {
    write_quoted(STANDARD.encode(bytes), out);
}

/// `unscaled` is in two's complement, with the highest byte first.
pub fn write_decimal(unscaled: &[u8], scale: i64, out: &mut Vec<u8>) -> Result<(), Message> {
    if unscaled.len().max(scale.unsigned_abs() as usize) > MAX_DECIMAL_SIZE {
        return Err(message!("decimal-too-many-digits"));
    }
    out.extend(BigDecimal::new(BigInt::from_signed_bytes_be(unscaled), scale).to_plain_string().bytes());
    Ok(())
}

pub fn write_instant(instant: DateTime<Utc>, out: &mut Vec<u8>) {
    write_quoted(instant.to_rfc3339_opts(chrono::SecondsFormat::AutoSi, true), out);
}

/// Begins an item of an array or a map: writes a comma unless it is the first, and checks the length so far.
#[inline]
pub fn begin_part(out: &mut Vec<u8>, start: usize) -> Result<(), Message> {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
    check_length(out, start)
}

/// Fails once the JSON that begins at `start` is longer than a record may be. A short message can expand hugely.
#[inline]
pub fn check_length(out: &[u8], start: usize) -> Result<(), Message> {
    match out.len() - start > MAX_RECORD_BYTES {
        true => Err(message!("json-too-long", limit = MAX_RECORD_BYTES >> 20)),
        false => Ok(()),
    }
}

/// A value that is to be encoded.
#[derive(Clone, Copy)]
pub struct Json<'a>(pub &'a str);

impl<'a> Json<'a> {
    pub const NULL: Json<'static> = Json("null");

    pub fn is_null(self) -> bool {
        self.0 == "null"
    }

    pub fn is_string(self) -> bool {
        self.0.starts_with('"')
    }

    /// Says that the value is not what its field holds.
    pub fn is_no(self, what: Message) -> Message {
        let text = self.0;
        message!("value-is-no", what, text = &text[..text.floor_char_boundary(80)])
    }

    pub fn read<T: Deserialize<'a>>(self, what: Message) -> Result<T, Message> {
        serde_json::from_str(self.0).map_err(|_| self.is_no(what))
    }

    pub fn members(self) -> Result<impl ExactSizeIterator<Item = (Cow<'a, str>, Self)>, Message> {
        let Members(members) = self.read(message!("noun-object"))?;
        Ok(members.into_iter().map(|(name, value)| (name, Self(value.get()))))
    }

    pub fn items(self) -> Result<impl ExactSizeIterator<Item = Self>, Message> {
        Ok(self.read::<Vec<&RawValue>>(message!("noun-array"))?.into_iter().map(|item| Self(item.get())))
    }

    /// An object's member for each of a schema's fields. A member without a field is refused.
    pub fn by_field<F>(self, fields: &[F], name_of: impl Fn(&F) -> &String) -> Result<Vec<Option<Self>>, Message> {
        let (mut values, mut next) = (vec![None; fields.len()], 0);
        for (name, value) in self.members()? {
            // Members mostly come in the order of the fields.
            let place = (next..fields.len()).chain(0..next).find(|place| *name_of(&fields[*place]) == name);
            next = place.ok_or_else(|| message!("schema-without-field", name))? + 1;
            values[next - 1] = Some(value);
        }
        Ok(values)
    }

    /// A string's content, or any other value as it is written.
    pub fn text(self) -> Cow<'a, str> {
        match self.0.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
            Some(content) if !content.contains('\\') => content.into(),
            _ => serde_json::from_str::<String>(self.0).map_or(self.0.into(), Cow::Owned),
        }
    }

    pub fn float32(self) -> Result<f32, Message> {
        let number = Some(self.read::<f32>(message!("noun-number"))?).filter(|number| number.is_finite());
        number.ok_or_else(|| self.is_no(message!("noun-float32")))
    }

    pub fn bytes(self) -> Result<Vec<u8>, Message> {
        STANDARD
            .decode(self.read::<String>(Message::verbatim("base64"))?)
            .map_err(|_| self.is_no(Message::verbatim("base64")))
    }

    /// A number that fits, or the milliseconds of a timestamp.
    pub fn integer<T: FromStr + TryFrom<i64>>(self, what: Message) -> Result<T, Message> {
        let millis = || T::try_from(self.instant().ok()?.timestamp_millis()).ok();
        self.0.parse().ok().or_else(millis).ok_or_else(|| self.is_no(what))
    }

    pub fn decimal(self) -> Result<BigDecimal, Message> {
        let number = Some(self.0).filter(|text| text.len() <= MAX_DECIMAL_SIZE).and_then(|text| text.parse().ok());
        let is_small =
            |number: &BigDecimal| number.fractional_digit_count().unsigned_abs() as usize <= MAX_DECIMAL_SIZE;
        number.filter(is_small).ok_or_else(|| self.is_no(message!("noun-decimal")))
    }

    pub fn instant(self) -> Result<DateTime<FixedOffset>, Message> {
        DateTime::parse_from_rfc3339(&self.text()).map_err(|_| self.is_no(message!("noun-timestamp")))
    }

    pub fn date(self) -> Result<NaiveDate, Message> {
        self.text().parse().map_err(|_| self.is_no(message!("noun-date")))
    }
}
