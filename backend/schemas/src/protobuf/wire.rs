//! Finds the values in a message's bytes.

use prost_reflect::prost::encoding::{DecodeContext, WireType, decode_key, decode_varint, skip_field};
use weir_model::message::{Message, message};

use super::layout::{Label, Layout};
use crate::varint::cut_off;

/// A value before its field's type gives it a meaning. The default is that of every type.
#[derive(Clone, Copy, Default)]
pub struct Value<'a> {
    /// The place of its field in the layout.
    pub field: usize,
    /// A number's bits, or the length of some bytes.
    pub word: u64,
    /// Those bytes, and all that follows them in the message.
    pub rest: &'a [u8],
}

impl<'a> Value<'a> {
    pub fn bytes(self) -> &'a [u8] {
        &self.rest[..self.word as usize]
    }
}

/// The values of the known fields, field after field. Those of one field keep their order.
pub fn values<'a>(layout: &Layout, mut bytes: &'a [u8]) -> Result<Vec<Value<'a>>, Message> {
    let (mut values, mut next, mut is_sorted) = (Vec::with_capacity(layout.fields.len().min(64)), 0, true);
    while !bytes.is_empty() {
        let (number, wire_type) = decode_key(&mut bytes).map_err(Message::verbatim)?;
        let value = take(wire_type, number, &mut bytes).ok_or_else(cut_off)?;
        let Some(place) = layout.place_of(number, next) else { continue };
        let field = &layout.fields[place];
        (is_sorted, next) = (is_sorted && place + 1 >= next, place + 1);
        if wire_type == field.wire_type {
            values.push(Value { field: place, ..value });
        } else if let (WireType::LengthDelimited, Label::Repeated { .. }) = (wire_type, field.label) {
            let mut packed = value.bytes();
            while !packed.is_empty() {
                values.push(Value { field: place, ..take(field.wire_type, number, &mut packed).ok_or_else(cut_off)? });
            }
        } else {
            return Err(message!("protobuf-wire-type", name = field.name));
        }
    }
    if layout.has_oneofs {
        drop_replaced(layout, &mut values);
    }
    if !is_sorted {
        values.sort_by_key(|value| value.field);
    }
    Ok(values)
}

#[inline(always)]
fn take<'a>(wire_type: WireType, number: u32, bytes: &mut &'a [u8]) -> Option<Value<'a>> {
    let mut rest = *bytes;
    let word = match wire_type {
        WireType::Varint => decode_varint(bytes).ok()?,
        WireType::SixtyFourBit => u64::from_le_bytes(*bytes.split_off(..8)?.first_chunk()?),
        WireType::ThirtyTwoBit => u32::from_le_bytes(*bytes.split_off(..4)?.first_chunk()?).into(),
        WireType::LengthDelimited => {
            let length = decode_varint(bytes).ok()?;
            rest = *bytes;
            bytes.split_off(..length as usize).map(|_| length)?
        }
        WireType::StartGroup => group_length(number, bytes)? as u64,
        WireType::EndGroup => return None,
    };
    Some(Value { field: 0, word, rest })
}

/// A group is proto2's older form of a message, which has a mark at its end in place of a length.
fn group_length(number: u32, bytes: &mut &[u8]) -> Option<usize> {
    let start = bytes.len();
    loop {
        let length = start - bytes.len();
        match decode_key(bytes).ok()? {
            (inner, WireType::EndGroup) => return (inner == number).then_some(length),
            (inner, wire_type) => skip_field(wire_type, inner, bytes, DecodeContext::default()).ok()?,
        }
    }
}

/// A value of a `oneof` replaces all that its other fields had before it.
fn drop_replaced(layout: &Layout, values: &mut Vec<Value<'_>>) {
    // Each `oneof` seen so far, from the end, with the field whose values still count.
    let mut standing: Vec<(&String, Option<usize>)> = Vec::new();
    values.reverse();
    values.retain(|value| {
        let Some(oneof) = &layout.fields[value.field].oneof else { return true };
        let Some((_, field)) = standing.iter_mut().find(|(known, _)| *known == oneof) else {
            standing.push((oneof, Some(value.field)));
            return true;
        };
        field.take_if(|field| *field != value.field);
        field.is_some()
    });
    values.reverse();
}
