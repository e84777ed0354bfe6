//! JSON to an Avro value. What does not fit its field without loss is refused.

use bigdecimal::{BigDecimal, num_bigint::Sign};
use chrono::{DateTime, NaiveTime, TimeDelta};
use weir_model::message::{Message, message};

use super::{Node, Schema};
use crate::{MAX_DEPTH, in_field, json::Json, varint};

impl Schema {
    pub fn encode(&self, json: Json<'_>, out: &mut Vec<u8>) -> Result<(), Message> {
        self.write(&self.root, json, 0, out)
    }

    fn write(&self, node: &Node, json: Json<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Message> {
        match self.resolve(node) {
            _ if depth > MAX_DEPTH => return Err(message!("nested-too-deep", limit = MAX_DEPTH)),
            Node::Union(branches) => self.write_union(branches, json, depth, out)?,
            Node::Null | Node::Named(_) => json.read::<()>(message!("noun-null"))?,
            _ if json.is_null() => return Err(message!("null-not-allowed")),
            Node::Boolean => out.push(json.read::<bool>(message!("noun-bool"))?.into()),
            Node::Int => varint::write(json.integer::<i32>(message!("noun-int32"))?.into(), out),
            Node::Long => varint::write(json.integer(message!("noun-int"))?, out),
            Node::Float => out.extend(json.float32()?.to_le_bytes()),
            Node::Double => out.extend(json.read::<f64>(message!("noun-number"))?.to_le_bytes()),
            Node::String => write_sized(json.text().as_bytes(), out),
            Node::Json => write_sized(json.0.as_bytes(), out),
            Node::Bytes(None) => write_sized(&json.bytes()?, out),
            Node::Bytes(Some(size)) => out.extend(
                Some(json.bytes()?)
                    .filter(|it| it.len() == *size)
                    .ok_or_else(|| json.is_no(message!("noun-sized-base64")))?,
            ),
            Node::Uuid => {
                let bytes = hex::decode(json.text().replace('-', "")).ok().filter(|bytes| bytes.len() == 16);
                out.extend(bytes.ok_or_else(|| json.is_no(message!("noun-uuid")))?);
            }
            Node::Decimal { precision, scale, size } => {
                let unfit = || json.is_no(Message::verbatim(format_args!("decimal({precision},{scale})")));
                write_decimal(&json.decimal()?, *precision, *scale, *size, out).ok_or_else(unfit)?;
            }
            Node::ScaledDecimal => {
                let (unscaled, scale) = json.decimal()?.into_bigint_and_scale();
                varint::write(scale, out);
                write_sized(&unscaled.to_signed_bytes_be(), out);
            }
            // A schema's default gives a time as its bare count.
            Node::Date | Node::Time(_) | Node::Timestamp { .. } if !json.is_string() => {
                varint::write(json.integer(message!("noun-time"))?, out)
            }
            Node::Date => varint::write(json.date()?.to_epoch_days().into(), out),
            Node::Time(per_second) => {
                let time = json.text().parse::<NaiveTime>().ok();
                let count = time.and_then(|time| count(time - NaiveTime::MIN, *per_second));
                varint::write(count.ok_or_else(|| json.is_no(message!("noun-time-of-day")))?, out);
            }
            Node::Timestamp { per_second, is_local } => {
                let reading = if *is_local { json.instant()?.naive_local() } else { json.instant()?.naive_utc() };
                let count = count(reading - DateTime::UNIX_EPOCH.naive_utc(), *per_second);
                varint::write(count.ok_or_else(|| json.is_no(message!("noun-timestamp-in-range")))?, out);
            }
            Node::Enum(symbols) => {
                let index = symbols.iter().position(|symbol| *symbol == json.text());
                varint::write(index.ok_or_else(|| json.is_no(message!("noun-enum-symbol")))? as i64, out);
            }
            Node::Array(node) => write_block(json.items()?, out, |item, out| self.write(node, item, depth + 1, out))?,
            Node::Map(node) => write_block(json.members()?, out, |(key, value), out| {
                write_sized(key.as_bytes(), out);
                self.write(node, value, depth + 1, out)
            })?,
            Node::Record(fields) => {
                for (field, value) in fields.iter().zip(json.by_field(fields, |field| &field.name)?) {
                    let value = value.or(field.default.as_deref().map(|default| Json(default.get())));
                    self.write(&field.node, value.unwrap_or(Json::NULL), depth + 1, out)
                        .map_err(in_field(&field.name))?;
                }
            }
        }
        Ok(())
    }

    /// Takes the first branch that fits. A string takes any value as its text, so for other values it comes last.
    fn write_union(&self, branches: &[Node], json: Json<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Message> {
        let (start, mut cause) = (out.len(), message!("null-not-allowed"));
        for is_last_resort in [false, true] {
            for (index, branch) in (0..).zip(branches) {
                let is_candidate = matches!(branch, Node::Null) == json.is_null();
                if is_candidate && is_last_resort == (matches!(branch, Node::String) && !json.is_string()) {
                    varint::write(index, out);
                    match self.write(branch, json, depth, out) {
                        Ok(()) => return Ok(()),
                        Err(refusal) => cause = refusal,
                    }
                    out.truncate(start);
                }
            }
        }
        Err(cause)
    }
}

fn write_sized(bytes: &[u8], out: &mut Vec<u8>) {
    varint::write(bytes.len() as i64, out);
    out.extend_from_slice(bytes);
}

fn write_block<T>(
    mut parts: impl ExactSizeIterator<Item = T>,
    out: &mut Vec<u8>,
    write: impl Fn(T, &mut Vec<u8>) -> Result<(), Message>,
) -> Result<(), Message> {
    if parts.len() > 0 {
        varint::write(parts.len() as i64, out);
    }
    parts.try_for_each(|part| write(part, out))?;
    out.push(0);
    Ok(())
}

fn write_decimal(
    number: &BigDecimal,
    precision: u64,
    scale: i64,
    size: Option<usize>,
    out: &mut Vec<u8>,
) -> Option<()> {
    let scaled = Some(number.with_scale(scale)).filter(|scaled| scaled == number && scaled.digits() <= precision)?;
    let bytes = scaled.as_bigint_and_scale().0.to_signed_bytes_be();
    match size {
        None => write_sized(&bytes, out),
        Some(size) => {
            let padding = size.checked_sub(bytes.len()).filter(|padding| *padding as u64 <= precision + 16)?;
            out.extend(std::iter::repeat_n(if number.sign() == Sign::Minus { 0xff } else { 0 }, padding).chain(bytes));
        }
    }
    Some(())
}

/// A span in so many units a second.
fn count(span: TimeDelta, per_second: i64) -> Option<i64> {
    span.num_seconds()
        .checked_mul(per_second)?
        .checked_add(i64::from(span.subsec_nanos()) / (1_000_000_000 / per_second))
}
