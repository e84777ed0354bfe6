//! A Protobuf message to JSON. A field that is not set is null if Protobuf can tell so, and else has its default.

use chrono::{DateTime, NaiveDate};
use prost_reflect::{DynamicMessage, Kind, MapKey, MessageDescriptor, ReflectMessage, Value};
use weir_model::message::{Message, message};

use super::{Schema, WellKnown};
use crate::{json, varint};

impl Schema {
    pub fn decode(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        decode(self.message.clone(), bytes, out)
    }

    /// Decodes bytes that begin with the path to their message type in the file: a count, and that many indexes. An
    /// empty path means the file's first message.
    pub fn decode_indexed(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        let (unknown, mut message) = (|| message!("protobuf-index-unknown"), None::<MessageDescriptor>);
        for _ in 0..varint::read(&mut bytes)? {
            let index = usize::try_from(varint::read(&mut bytes)?).map_err(|_| unknown())?;
            let inner =
                message.map_or_else(|| self.file.messages().nth(index), |outer| outer.child_messages().nth(index));
            message = Some(inner.ok_or_else(unknown)?);
        }
        decode(message.or_else(|| self.file.messages().next()).ok_or_else(unknown)?, bytes, out)
    }
}

/// The library bounds how deep a message may nest.
fn decode(descriptor: MessageDescriptor, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
    let message = DynamicMessage::decode(descriptor, bytes).map_err(Message::verbatim)?;
    write_message(&message, out.len(), out)
}

/// `start` is where the whole value begins in `out`.
fn write_message(message: &DynamicMessage, start: usize, out: &mut Vec<u8>) -> Result<(), Message> {
    let descriptor = message.descriptor();
    if let Some(known) = WellKnown::of(&descriptor)
        && write_well_known(known, message, out).is_some()
    {
        return Ok(());
    }
    out.push(b'{');
    for field in descriptor.fields() {
        json::begin_part(out, start)?;
        json::write_key(field.name(), out);
        match field.supports_presence() && !message.has_field(&field) {
            true => json::write((), out),
            false => write_value(&message.get_field(&field), &field.kind(), start, out)?,
        }
    }
    out.push(b'}');
    Ok(())
}

/// Writes a well-known type as a single value. Gives `None` if it is out of range, and the caller then writes its
/// fields.
fn write_well_known(known: WellKnown, message: &DynamicMessage, out: &mut Vec<u8>) -> Option<()> {
    let field = |number| message.get_field_by_number(number);
    let part = |number| u32::try_from(field(number)?.as_i32()?).ok();
    match known {
        WellKnown::Timestamp => json::write_instant(DateTime::from_timestamp(field(1)?.as_i64()?, part(2)?)?, out),
        WellKnown::Date => json::write_quoted(NaiveDate::from_ymd_opt(field(1)?.as_i32()?, part(2)?, part(3)?)?, out),
        WellKnown::Decimal => json::write_decimal(field(1)?.as_bytes()?, field(3)?.as_i32()?.into(), out).ok()?,
        WellKnown::Wrapper => {
            write_value(&*field(1)?, &message.descriptor().get_field(1)?.kind(), out.len(), out).ok()?
        }
    }
    Some(())
}

fn write_value(value: &Value, kind: &Kind, start: usize, out: &mut Vec<u8>) -> Result<(), Message> {
    match value {
        Value::Bool(flag) => json::write(flag, out),
        Value::I32(number) => json::write(number, out),
        Value::I64(number) => json::write(number, out),
        Value::U32(number) => json::write(number, out),
        Value::U64(number) => json::write(number, out),
        Value::F32(number) => json::write_float(*number, out),
        Value::F64(number) => json::write_float(*number, out),
        Value::String(text) => json::write_text(text, out),
        Value::Bytes(bytes) => json::write_bytes(bytes, out),
        Value::EnumNumber(number) => match kind.as_enum().and_then(|names| names.get_value(*number)) {
            Some(known) => json::write(known.name(), out),
            None => json::write(number, out),
        },
        Value::Message(message) => write_message(message, start, out)?,
        Value::List(items) => {
            out.push(b'[');
            for item in items {
                json::begin_part(out, start)?;
                write_value(item, kind, start, out)?;
            }
            out.push(b']');
        }
        Value::Map(entries) => {
            let kind = kind.as_message().map_or(Kind::String, |entry| entry.map_entry_value_field().kind());
            // In order, so that a message always gives the same text.
            let mut entries = Vec::from_iter(entries);
            entries.sort_by_key(|(key, _)| *key);
            out.push(b'{');
            for (key, value) in entries {
                json::begin_part(out, start)?;
                json::write_key(&text_of(key), out);
                write_value(value, &kind, start, out)?;
            }
            out.push(b'}');
        }
    }
    Ok(())
}

fn text_of(key: &MapKey) -> String {
    match key {
        MapKey::Bool(flag) => flag.to_string(),
        MapKey::I32(number) => number.to_string(),
        MapKey::I64(number) => number.to_string(),
        MapKey::U32(number) => number.to_string(),
        MapKey::U64(number) => number.to_string(),
        MapKey::String(text) => text.clone(),
    }
}
