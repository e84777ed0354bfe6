//! An Avro value to JSON. A union gives the value of its branch, without the branch's name.

use chrono::{DateTime, NaiveDate};
use serde::de::IgnoredAny;
use weir_columns::json::write_int;
use weir_model::message::{Message, message};

use super::{Node, Schema};
use crate::{
    MAX_DEPTH, in_field, json,
    varint::{self, cut_off},
};

struct Decoder<'a> {
    schema: &'a Schema,
    /// What has not been read yet.
    bytes: &'a [u8],
    out: &'a mut Vec<u8>,
    /// Where the value begins in `out`.
    start: usize,
}

impl Schema {
    pub fn decode(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        let mut decoder = Decoder { schema: self, bytes, start: out.len(), out };
        decoder.value(&self.root, 0)?;
        // Avro data has no tags, so bytes that are left over are the likeliest sign of a wrong schema.
        match decoder.bytes.len() {
            0 => Ok(()),
            left => Err(message!("avro-bytes-left", count = left)),
        }
    }
}

impl<'a> Decoder<'a> {
    /// Like `value`, but handles integers and strings inline, since most values are those.
    #[inline(always)]
    fn field(&mut self, node: &Node, depth: usize) -> Result<(), Message> {
        match node {
            Node::Int | Node::Long => write_int(self.long()?, self.out),
            Node::String => self.string()?,
            _ => self.value(node, depth)?,
        }
        Ok(())
    }

    fn value(&mut self, node: &Node, depth: usize) -> Result<(), Message> {
        if depth > MAX_DEPTH {
            return Err(message!("nested-too-deep", limit = MAX_DEPTH));
        }
        match self.schema.resolve(node) {
            Node::Null | Node::Named(_) => json::write((), self.out),
            Node::Boolean => {
                json::write(*self.choice(&[false, true], |decoder| Ok(decoder.take(1)?[0].into()))?, self.out)
            }
            Node::Int | Node::Long => write_int(self.long()?, self.out),
            Node::Float => json::write_float(f32::from_le_bytes(self.array()?), self.out),
            Node::Double => json::write_float(f64::from_le_bytes(self.array()?), self.out),
            Node::String => self.string()?,
            Node::Json => match self.text()? {
                text if serde_json::from_str::<IgnoredAny>(text).is_err() => json::write(text, self.out),
                text => self.out.extend(text.trim().replace(['\n', '\r'], " ").bytes()),
            },
            Node::Bytes(size) => json::write_bytes(self.bytes(*size)?, self.out),
            Node::Uuid => {
                let digits = hex::encode(self.take(16)?);
                json::write_quoted([0..8, 8..12, 12..16, 16..20, 20..32].map(|part| &digits[part]).join("-"), self.out);
            }
            Node::Decimal { scale, size, .. } => json::write_decimal(self.bytes(*size)?, *scale, self.out)?,
            Node::ScaledDecimal => {
                let scale = self.long()?;
                json::write_decimal(self.bytes(None)?, scale, self.out)?;
            }
            time @ (Node::Date | Node::Time(_) | Node::Timestamp { .. }) => {
                let count = self.long()?;
                // A count out of range is written as an error text. As a number, a field might read it as a time.
                write_time(time, count, self.out)
                    .unwrap_or_else(|| json::write_quoted(message!("avro-out-of-range", value = count), self.out));
            }
            Node::Enum(symbols) => json::write(self.choice(symbols, Self::long)?, self.out),
            Node::Union(branches) => {
                let branch = self.choice(branches, Self::long)?;
                self.field(branch, depth + usize::from(matches!(branch, Node::Union(_))))?;
            }
            Node::Array(items) => self.blocks(*b"[]", |decoder| decoder.value(items, depth + 1))?,
            Node::Map(values) => self.blocks(*b"{}", |decoder| {
                decoder.string()?;
                decoder.out.push(b':');
                decoder.value(values, depth + 1)
            })?,
            Node::Record(fields) => {
                json::check_length(self.out, self.start)?;
                self.out.push(b'{');
                for field in fields {
                    field.prefix.write(self.out);
                    self.field(&field.node, depth + 1).map_err(in_field(&field.name))?;
                }
                self.out.push(b'}');
            }
        }
        Ok(())
    }

    /// Decodes an array or a map. Its items come in blocks, each after its count. A negative count is followed by the
    /// block's size.
    fn blocks(
        &mut self,
        [open, close]: [u8; 2],
        part: impl Fn(&mut Self) -> Result<(), Message>,
    ) -> Result<(), Message> {
        self.out.push(open);
        while let Some(count) = Some(self.long()?).filter(|count| *count != 0) {
            if count < 0 {
                self.long()?;
            }
            for _ in 0..count.unsigned_abs() {
                json::begin_part(self.out, self.start)?;
                part(self)?;
            }
        }
        self.out.push(close);
        Ok(())
    }

    fn choice<'c, T>(
        &mut self,
        choices: &'c [T],
        index: impl Fn(&mut Self) -> Result<i64, Message>,
    ) -> Result<&'c T, Message> {
        let index = index(self)?;
        let chosen = usize::try_from(index).ok().and_then(|index| choices.get(index));
        chosen.ok_or_else(|| message!("avro-choice-missing", index, count = choices.len()))
    }

    #[inline(always)]
    fn long(&mut self) -> Result<i64, Message> {
        varint::read(&mut self.bytes)
    }

    fn take(&mut self, count: usize) -> Result<&'a [u8], Message> {
        self.bytes.split_off(..count).ok_or_else(cut_off)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], Message> {
        Ok(*self.take(N)?.first_chunk().ok_or_else(cut_off)?)
    }

    fn bytes(&mut self, size: Option<usize>) -> Result<&'a [u8], Message> {
        let size = size.map_or_else(|| self.long().map(|size| usize::try_from(size).unwrap_or(usize::MAX)), Ok)?;
        self.take(size)
    }

    #[inline(always)]
    fn string(&mut self) -> Result<(), Message> {
        let (length, rest) = (usize::try_from(self.long()?).unwrap_or(usize::MAX), self.bytes);
        self.take(length)?;
        json::write_text(rest, length, self.out)
    }

    fn text(&mut self) -> Result<&'a str, Message> {
        str::from_utf8(self.bytes(None)?).map_err(|_| message!("string-not-utf8"))
    }
}

/// Writes a date, a time or a timestamp. Gives `None`, and writes nothing, if `count` is out of range.
fn write_time(node: &Node, count: i64, out: &mut Vec<u8>) -> Option<()> {
    let instant = |per_second: i64| {
        DateTime::from_timestamp(
            count.div_euclid(per_second),
            (count.rem_euclid(per_second) * (1_000_000_000 / per_second)) as u32,
        )
    };
    match *node {
        Node::Timestamp { per_second, is_local: false } => json::write_instant(instant(per_second)?, out),
        Node::Timestamp { per_second, is_local: true } => json::write_quoted(instant(per_second)?.naive_utc(), out),
        Node::Time(per_second) if (0..86_400).contains(&count.div_euclid(per_second)) => {
            json::write_quoted(instant(per_second)?.time(), out)
        }
        Node::Date => json::write_quoted(NaiveDate::from_epoch_days(count.try_into().ok()?)?, out),
        _ => return None,
    }
    Some(())
}
