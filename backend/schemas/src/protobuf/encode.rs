//! JSON to a Protobuf message. What does not fit its field without loss is refused.

use base64::{Engine, engine::general_purpose::STANDARD};
use chrono::Datelike;
use prost_reflect::{
    Kind,
    prost::encoding::{self, WireType, encode_key, encode_varint},
};
use weir_model::message::{Message, message};

use super::{
    Schema, WellKnown,
    layout::{Field, Label},
};
use crate::{MAX_DEPTH, in_field, json::Json, varint};

impl Schema {
    /// With `is_indexed`, the path to the message type in its file is written first, as Confluent's format has it.
    pub fn encode(&self, json: Json<'_>, is_indexed: bool, out: &mut Vec<u8>) -> Result<(), Message> {
        if is_indexed {
            // A descriptor's path alternates the field number of a list with an index into that list. Only the indexes
            // are written.
            let indexes = Vec::from_iter(self.message.path().iter().skip(1).step_by(2).map(|index| i64::from(*index)));
            let indexes = if indexes == [0] { &[][..] } else { &indexes };
            varint::write(indexes.len() as i64, out);
            indexes.iter().for_each(|index| varint::write(*index, out));
        }
        let start = out.len();
        self.write_message(self.root, json, 0, out)?;
        if !is_indexed && out.len() == start {
            // A message of only defaults has no bytes, and would pass for a delete. So it gets an unknown field, which
            // readers skip.
            encoding::bool::encode(encoding::MAX_TAG, &false, out);
        }
        Ok(())
    }

    fn write_message(&self, layout: usize, json: Json<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Message> {
        let layout = &self.layouts[layout];
        if depth > MAX_DEPTH {
            return Err(message!("nested-too-deep", limit = MAX_DEPTH));
        }
        if let Some(known) = layout.known {
            let parts = parts_of(known, json)?;
            return layout
                .fields
                .iter()
                .zip(&parts)
                .try_for_each(|(it, part)| self.write_field(it, Json(part), 0, out));
        }
        let (values, mut oneofs) = (json.by_field(&layout.fields, |field| &field.name)?, Vec::new());
        for (field, json) in layout.fields.iter().zip(values) {
            let Some(json) = json.filter(|json| !json.is_null() || field.label == Label::Implicit) else {
                match field.label {
                    Label::Required => return Err(message!("protobuf-required-missing", field = field.name)),
                    _ => continue,
                }
            };
            self.write_field(field, json, depth, out).map_err(in_field(&field.name))?;
            if let Some(oneof) = field.oneof.as_ref().filter(|oneof| oneofs.contains(oneof)) {
                return Err(message!("protobuf-oneof-twice", oneof));
            }
            oneofs.extend(&field.oneof);
        }
        Ok(())
    }

    fn write_field(&self, field: &Field, json: Json<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Message> {
        match field.label {
            Label::Implicit if json.is_null() => return Err(message!("protobuf-null-as-default")),
            Label::Implicit | Label::Optional | Label::Required => self.write_tagged(field, json, depth, out)?,
            Label::Repeated { is_packed: false } => {
                json.items()?.try_for_each(|item| self.write_tagged(field, item, depth, out))?
            }
            Label::Repeated { is_packed: true } if json.items()?.len() == 0 => {}
            Label::Repeated { is_packed: true } => {
                encode_key(field.number, WireType::LengthDelimited, out);
                sized(out, |out| json.items()?.try_for_each(|item| self.write_value(field, item, depth, out)))?;
            }
            Label::Map => {
                for (key, value) in json.members()? {
                    encode_key(field.number, WireType::LengthDelimited, out);
                    sized(out, |out| self.write_entry(&self.layouts[field.layout].fields, &key, value, depth, out))?;
                }
            }
        }
        Ok(())
    }

    fn write_entry(
        &self,
        fields: &[Field],
        key: &str,
        value: Json<'_>,
        depth: usize,
        out: &mut Vec<u8>,
    ) -> Result<(), Message> {
        let json =
            if fields[0].kind == Kind::String { serde_json::Value::from(key).to_string() } else { key.to_owned() };
        let written = self.write_tagged(&fields[0], Json(&json), depth, out);
        written.map_err(|_| message!("protobuf-map-key-invalid", key))?;
        self.write_tagged(&fields[1], value, depth, out)
    }

    /// Writes a value after its field's tag, unless it is a default that goes without saying.
    fn write_tagged(&self, field: &Field, json: Json<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Message> {
        let tag = out.len();
        encode_key(field.number, field.wire_type, out);
        let value = out.len();
        self.write_value(field, json, depth, out)?;
        if field.label == Label::Implicit && out[value..].iter().all(|byte| *byte == 0) {
            out.truncate(tag);
        }
        Ok(())
    }

    fn write_value(&self, field: &Field, json: Json<'_>, depth: usize, out: &mut Vec<u8>) -> Result<(), Message> {
        let int32 = || json.integer::<i32>(message!("noun-int32")).map(i64::from);
        let word = match &field.kind {
            _ if json.is_null() => return Err(message!("protobuf-null-element")),
            Kind::Bool => json.read::<bool>(message!("noun-bool"))?.into(),
            Kind::Int32 | Kind::Sfixed32 => int32()?.cast_unsigned(),
            Kind::Int64 | Kind::Sfixed64 => json.integer::<i64>(message!("noun-int"))?.cast_unsigned(),
            Kind::Sint32 => varint::zigzag(int32()?),
            Kind::Sint64 => varint::zigzag(json.integer(message!("noun-int"))?),
            Kind::Uint32 | Kind::Fixed32 => json.integer::<u32>(message!("noun-uint32"))?.into(),
            Kind::Uint64 | Kind::Fixed64 => json.integer(message!("noun-uint"))?,
            Kind::Float => json.float32()?.to_bits().into(),
            Kind::Double => json.read::<f64>(message!("noun-number"))?.to_bits(),
            Kind::Enum(names) => {
                let number = names.get_value_by_name(&json.text()).map(|known| known.number());
                let number = number.or_else(|| json.text().parse().ok());
                i64::from(number.ok_or_else(|| json.is_no(message!("noun-enum-value")))?).cast_unsigned()
            }
            Kind::String | Kind::Bytes => {
                let (text, decoded) = (json.text(), (field.kind == Kind::Bytes).then(|| json.bytes()).transpose()?);
                let bytes = decoded.as_deref().unwrap_or(text.as_bytes());
                encode_varint(bytes.len() as u64, out);
                out.extend_from_slice(bytes);
                return Ok(());
            }
            Kind::Message(_) if field.wire_type == WireType::StartGroup => {
                self.write_message(field.layout, json, depth + 1, out)?;
                encode_key(field.number, WireType::EndGroup, out);
                return Ok(());
            }
            Kind::Message(_) => return sized(out, |out| self.write_message(field.layout, json, depth + 1, out)),
        };
        match field.wire_type {
            WireType::SixtyFourBit => out.extend(word.to_le_bytes()),
            WireType::ThirtyTwoBit => out.extend((word as u32).to_le_bytes()),
            _ => encode_varint(word, out),
        }
        Ok(())
    }
}

/// Puts its length before what `write` appends.
fn sized(out: &mut Vec<u8>, write: impl FnOnce(&mut Vec<u8>) -> Result<(), Message>) -> Result<(), Message> {
    let start = out.len();
    write(out)?;
    let length = out.len() - start;
    encode_varint(length as u64, out);
    out[start..].rotate_left(length);
    Ok(())
}

/// The fields of a message that stands for a single value, each as JSON.
fn parts_of(known: WellKnown, json: Json<'_>) -> Result<Vec<String>, Message> {
    Ok(match known {
        WellKnown::Timestamp => {
            let instant = json.instant()?;
            vec![instant.timestamp().to_string(), instant.timestamp_subsec_nanos().to_string()]
        }
        WellKnown::Date => {
            let date = json.date()?;
            vec![date.year().to_string(), date.month().to_string(), date.day().to_string()]
        }
        WellKnown::Decimal => {
            let number = json.decimal()?;
            let (digits, (unscaled, scale)) = (number.digits(), number.into_bigint_and_scale());
            vec![
                format!("\"{}\"", STANDARD.encode(unscaled.to_signed_bytes_be())),
                digits.to_string(),
                scale.to_string(),
            ]
        }
        WellKnown::Wrapper => vec![json.0.to_owned()],
    })
}
