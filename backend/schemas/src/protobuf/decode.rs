//! A Protobuf message to JSON. A field that is not set is null if Protobuf can tell so, and else has its default.

use std::{borrow::Cow, collections::BTreeMap};

use chrono::{DateTime, NaiveDate};
use prost_reflect::Kind;
use weir_columns::json::write_int;
use weir_model::message::{Message, message};

use super::{
    Schema, WellKnown,
    layout::{Field, Label, Layout},
    wire::{self, Value},
};
use crate::{in_field, json, varint};

/// As in Google's libraries.
const MAX_DEPTH: usize = 100;

struct Decoder<'a> {
    layouts: &'a [Layout],
    out: &'a mut Vec<u8>,
    /// Where the whole value begins in `out`.
    start: usize,
}

impl Schema {
    pub fn decode(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        Decoder { layouts: &self.layouts, start: out.len(), out }.message(self.root, bytes, 0)
    }

    /// Decodes bytes that begin with the path to their message type in the file: a count, and that many indexes. An
    /// empty path means the file's first message.
    pub fn decode_indexed(&self, mut bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        let (mut choices, mut layout) = (&self.outermost, self.outermost[0]);
        for _ in 0..varint::read(&mut bytes)? {
            let index = usize::try_from(varint::read(&mut bytes)?).ok();
            layout = *index.and_then(|index| choices.get(index)).ok_or(message!("protobuf-index-unknown"))?;
            choices = &self.layouts[layout].inner;
        }
        Decoder { layouts: &self.layouts, start: out.len(), out }.message(layout, bytes, 0)
    }
}

impl Decoder<'_> {
    fn message(&mut self, layout: usize, bytes: &[u8], depth: usize) -> Result<(), Message> {
        if depth > MAX_DEPTH {
            return Err(message!("nested-too-deep", limit = MAX_DEPTH));
        }
        let layout = &self.layouts[layout];
        let mut values = &wire::values(layout, bytes)?[..];
        if layout.known.is_some_and(|known| self.well_known(known, layout, values).is_some()) {
            return Ok(());
        }
        json::check_length(self.out, self.start)?;
        self.out.push(b'{');
        for (place, field) in layout.fields.iter().enumerate() {
            let own;
            (own, values) = values.split_at(values.iter().take_while(|value| value.field == place).count());
            field.prefix.write(self.out);
            match (field.label, own) {
                (Label::Optional | Label::Required, []) => {
                    json::write((), self.out);
                    continue;
                }
                (Label::Repeated { .. }, _) => self.list(field, own, depth),
                (Label::Map, _) => self.map(field, own, depth),
                _ => self.single(field, own, depth),
            }
            .map_err(in_field(&field.name))?;
        }
        self.out.push(b'}');
        Ok(())
    }

    /// Writes a well-known type as a single value. Gives `None` if it is out of range, and the caller then writes its
    /// fields.
    fn well_known(&mut self, known: WellKnown, layout: &Layout, values: &[Value<'_>]) -> Option<()> {
        let part = |place: usize| values.iter().rfind(|value| value.field == place).copied().unwrap_or_default();
        let (int, word) = (|place| part(place).word as i32, part(0).word.cast_signed());
        let count = |place| u32::try_from(int(place)).ok();
        match known {
            WellKnown::Timestamp => json::write_instant(DateTime::from_timestamp(word, count(1)?)?, self.out),
            WellKnown::Date => json::write_quoted(NaiveDate::from_ymd_opt(int(0), count(1)?, count(2)?)?, self.out),
            WellKnown::Decimal => json::write_decimal(part(0).bytes(), int(2).into(), self.out).ok()?,
            WellKnown::Wrapper => self.single(&layout.fields[0], &[part(0)], 0).ok()?,
        }
        Some(())
    }

    fn list(&mut self, field: &Field, items: &[Value<'_>], depth: usize) -> Result<(), Message> {
        self.out.push(b'[');
        for item in items {
            json::begin_part(self.out, self.start)?;
            self.single(field, &[*item], depth)?;
        }
        self.out.push(b']');
        Ok(())
    }

    /// Keys come in order, so that a message always gives the same text. Of two equal ones the last counts.
    fn map(&mut self, field: &Field, entries: &[Value<'_>], depth: usize) -> Result<(), Message> {
        let (layout, mut sorted) = (&self.layouts[field.layout], BTreeMap::new());
        for entry in entries {
            let (mut key, mut text) = (wire::values(layout, entry.bytes())?, Vec::new());
            let value = key.split_off(key.partition_point(|value| value.field == 0));
            Decoder { layouts: self.layouts, out: &mut text, start: 0 }.single(&layout.fields[0], &key, depth)?;
            let number = str::from_utf8(&text).ok().and_then(|text| text.parse::<i128>().ok());
            let is_text = layout.fields[0].kind == Kind::String;
            let order = if is_text { key.last().map_or(&[][..], |key| key.bytes()) } else { &text }.to_vec();
            sorted.insert((number, order), (if is_text { text } else { [b"\"", &text[..], b"\""].concat() }, value));
        }
        self.out.push(b'{');
        for (key, value) in sorted.into_values() {
            json::begin_part(self.out, self.start)?;
            self.out.extend(key);
            self.out.push(b':');
            self.single(&layout.fields[1], &value, depth + 1)?;
        }
        self.out.push(b'}');
        Ok(())
    }

    /// Writes one value. If a field has several, the last counts, but messages are merged.
    #[inline(always)]
    fn single(&mut self, field: &Field, values: &[Value<'_>], depth: usize) -> Result<(), Message> {
        let (value @ Value { word, .. }, out) = (values.last().copied().unwrap_or_default(), &mut *self.out);
        match &field.kind {
            Kind::Int64 | Kind::Sfixed64 => write_int(word.cast_signed(), out),
            Kind::Int32 | Kind::Sfixed32 => write_int((word as i32).into(), out),
            Kind::Uint32 | Kind::Fixed32 => write_int((word as u32).into(), out),
            Kind::Sint64 => write_int(varint::signed(word), out),
            Kind::Sint32 => write_int(varint::signed((word as u32).into()), out),
            Kind::Uint64 | Kind::Fixed64 => json::write(word, out),
            Kind::Bool => json::write(word != 0, out),
            Kind::Float => json::write_float(f32::from_bits(word as u32), out),
            Kind::Double => json::write_float(f64::from_bits(word), out),
            Kind::String => json::write_text(value.rest, word as usize, out)?,
            Kind::Bytes => json::write_bytes(value.bytes(), out),
            Kind::Enum(names) => match names.get_value(word as i32) {
                Some(known) => json::write(known.name(), out),
                None => json::write(word as i32, out),
            },
            Kind::Message(_) => {
                let merged = || values.iter().flat_map(|value| value.bytes()).copied().collect();
                let bytes: Cow<'_, [u8]> = if values.len() > 1 { merged() } else { value.bytes().into() };
                self.message(field.layout, &bytes, depth + 1)?;
            }
        }
        Ok(())
    }
}
