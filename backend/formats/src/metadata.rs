//! Fields that read what is known of a message beside its value, by paths such as `$message.offset`.
//!
//! All of that is written as a JSON object for each row, which the parser of `json` then reads. So a path goes on into
//! a key that is JSON, and values are converted as any others are.

use std::collections::BTreeMap;

use weir_columns::{
    Cell,
    json::{write_cell, write_string},
};
use weir_model::{
    message::{Message, message},
    path::{Step, steps_to},
    problem::Problem,
    records::{Chunk, Record},
    time::{INSTANTS, Millis, TimeWriter, Tz},
    topology::Field,
    value::Type,
};

use crate::{Decoded, Fields, Format, json, rows::RowDecoder};

const PARTS: [&str; 7] = ["key", "headers", "topic", "partition", "offset", "arrival", "committed"];

/// The format that finds these fields, all of which are of the message.
pub fn open(fields: &Fields) -> Result<Box<dyn Format>, Problem> {
    let path = |(name, field): (&String, &Field)| {
        let steps = steps_to(name, field.path.as_deref()).and_then(|steps| match &steps[1..] {
            [Step::Key(part), ..] if !PARTS.contains(&part.as_str()) => {
                Err(Problem::unknown(message!("noun-message-part"), part, PARTS))
            }
            within => Ok(within.to_vec()),
        });
        Ok((name.clone(), steps.map_err(|problem| problem.option(format!("fields.{name}")))?, false))
    };
    Ok(json::at_paths(fields.iter().map(path).collect::<Result<_, Problem>>()?))
}

/// Decodes these fields for one partition.
pub struct Decoder {
    rows: RowDecoder,
    times: TimeWriter,
}

impl Decoder {
    pub fn new(rows: RowDecoder, zone: Tz) -> Self {
        Self { rows, times: TimeWriter::new(zone) }
    }

    /// Puts its columns into `decoded`, and adds the rows whose values do not convert to `unfit`.
    pub fn fill(
        &mut self,
        chunk: &Chunk,
        decoded: &mut Decoded,
        committed: impl Fn(usize) -> Option<Millis>,
        unfit: &mut BTreeMap<usize, Message>,
    ) {
        let (mut objects, mut object) = (Chunk::default(), Vec::new());
        for (row, record) in decoded.records.iter().enumerate() {
            object.clear();
            self.write(chunk, &chunk.records[*record as usize], committed(row), &mut object);
            if crate::places::check_length(&object).is_err() {
                unfit.entry(row).or_insert_with(|| message!("key-and-headers-too-long"));
                b"{}"[..].clone_into(&mut object);
            }
            objects.push(&object, 0, 0);
        }
        let places = self.rows.parse(&objects);
        self.rows.convert(&places, &mut decoded.columns, unfit);
    }

    fn write(&mut self, chunk: &Chunk, record: &Record, committed: Option<Millis>, out: &mut Vec<u8>) {
        let (head, metadata) = (chunk.head(record), chunk.metadata.as_ref());
        let instant = |time: Option<Millis>| time.filter(|time| INSTANTS.contains(time)).map(Cell::Int);
        let members = [
            (r#"{"key":"#, Type::String, head.and_then(|head| head.key.as_deref()).map(Cell::Text)),
            (r#","topic":"#, Type::String, metadata.map(|it| Cell::Text(it.topic.as_bytes()))),
            (r#","partition":"#, Type::Int, metadata.map(|it| Cell::Int(it.partition.into()))),
            (r#","offset":"#, Type::Int, Some(Cell::Int(record.offset))),
            (r#","arrival":"#, Type::Timestamp, instant(Some(record.arrival))),
            (r#","committed":"#, Type::Timestamp, instant(committed)),
        ];
        for (prefix, kind, cell) in members {
            out.extend_from_slice(prefix.as_bytes());
            write_cell(kind, cell.unwrap_or(Cell::Null), &mut self.times, out);
        }
        out.extend_from_slice(br#","headers":{"#);
        for (at, (name, value)) in head.iter().flat_map(|head| &head.headers).enumerate() {
            out.extend((at > 0).then_some(b','));
            write_string(name.as_bytes(), out);
            out.push(b':');
            write_cell(Type::String, value.as_deref().map_or(Cell::Null, Cell::Text), &mut self.times, out);
        }
        out.extend_from_slice(b"}}");
    }
}
