//! Single values in JSON, spelt as a source's fields read them and as an output writes them.

use std::{borrow::Cow, collections::BTreeMap, fmt::Display, io::Write, str::FromStr};

use base64::{Engine, engine::general_purpose::STANDARD};
use bigdecimal::{BigDecimal, num_bigint::BigInt};
use chrono::{DateTime, FixedOffset, NaiveDate, Utc};
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use weir_model::{
    message::{Message, message},
    records::MAX_RECORD_BYTES,
};

/// No type has so many digits, and spelling them out costs memory.
const MAX_DECIMAL_SIZE: usize = 200;

pub fn write(value: impl Serialize, out: &mut Vec<u8>) {
    serde_json::to_writer(out, &value).expect("a plain value is written to memory");
}

#[inline]
pub fn write_text(text: &str, out: &mut Vec<u8>) {
    weir_columns::json::write_string(text.as_bytes(), out);
}

/// For text that needs no escapes.
pub fn write_quoted(text: impl Display, out: &mut Vec<u8>) {
    write!(out, "\"{text}\"").expect("it is written to memory");
}

/// JSON has no infinity and no NaN. As text they spoil only a field that is read.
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

/// Comes before each part of an array or object. It keeps a short message from unfolding without end.
#[inline]
pub fn begin_part(out: &mut Vec<u8>, start: usize) -> Result<(), Message> {
    if !matches!(out.last(), Some(b'{' | b'[')) {
        out.push(b',');
    }
    match out.len() - start > MAX_RECORD_BYTES {
        true => Err(message!("json-too-long", limit = MAX_RECORD_BYTES >> 20)),
        false => Ok(()),
    }
}

pub fn write_key(key: &str, out: &mut Vec<u8>) {
    write_text(key, out);
    out.push(b':');
}

/// A value that is to be encoded.
#[derive(Clone, Copy, Deserialize)]
#[serde(transparent)]
pub struct Json<'a>(#[serde(borrow)] pub &'a RawValue);

impl<'a> Json<'a> {
    pub const NULL: Json<'static> = Json(RawValue::NULL);

    pub fn is_null(self) -> bool {
        self.0.get() == "null"
    }

    pub fn is_string(self) -> bool {
        self.0.get().starts_with('"')
    }

    /// Says that the value is not what its field holds.
    pub fn is_no(self, what: Message) -> Message {
        let text = self.0.get();
        message!("value-is-no", what, text = &text[..text.floor_char_boundary(80)])
    }

    pub fn read<T: Deserialize<'a>>(self, what: Message) -> Result<T, Message> {
        serde_json::from_str(self.0.get()).map_err(|_| self.is_no(what))
    }

    pub fn members(self) -> Result<BTreeMap<String, Self>, Message> {
        self.read(message!("noun-object"))
    }

    /// A string's content, or any other value as it is written.
    pub fn text(self) -> Cow<'a, str> {
        serde_json::from_str::<String>(self.0.get()).map_or(self.0.get().into(), Cow::Owned)
    }

    pub fn bytes(self) -> Result<Vec<u8>, Message> {
        STANDARD
            .decode(self.read::<String>(Message::verbatim("base64"))?)
            .map_err(|_| self.is_no(Message::verbatim("base64")))
    }

    /// A number that fits, or the milliseconds of a timestamp.
    pub fn integer<T: FromStr + TryFrom<i64>>(self, what: Message) -> Result<T, Message> {
        let millis = || T::try_from(self.instant().ok()?.timestamp_millis()).ok();
        self.0.get().parse().ok().or_else(millis).ok_or_else(|| self.is_no(what))
    }

    pub fn decimal(self) -> Result<BigDecimal, Message> {
        let number =
            Some(self.0.get()).filter(|text| text.len() <= MAX_DECIMAL_SIZE).and_then(|text| text.parse().ok());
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
