//! Sources of changes: each record says what becomes of some rows of a table.
//!
//! The rows are taken out of their envelopes and parsed as any others are. Of a row that is deleted only the key is
//! read, since databases fill the rest with zeros and placeholders.

pub mod envelope;
pub mod object;
mod unwrap;

use std::collections::BTreeMap;

use weir_columns::{Cell, Cells, nested::parts};
use weir_model::{
    message::{Message, message},
    path::{Step, steps_to},
    problem::{Problem, Refusals},
    records::Chunk,
    time::Millis,
    topology::{Changes, Source},
    value::Type,
};

use self::{
    object::{Name, ObjectReader},
    unwrap::{Schema, Unwrapped, Unwrapper},
};
use crate::{
    Converter, Decoded, Demand, Fields, Layout, Raw, metadata,
    places::{Place, Places},
    rows::{RowDecoder, Wanted},
};

/// What Debezium puts for a large value that an update in Postgres did not touch.
const UNAVAILABLE: &[u8] = b"__debezium_unavailable_value";

/// What a row does to the table.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Change {
    /// It replaces the row under its key, if there is one.
    Upsert,
    /// It removes the row under its key. Its other fields are null.
    Delete,
    /// It removes the rows that its partition brought before it. Its fields are null.
    Truncate,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Mark {
    Upsert,
    Delete,
    Truncate,
    /// The row that the next one replaces. It is deleted if its key was another.
    OldKey,
}

/// One row that a record gives.
struct Entry {
    record: u32,
    mark: Mark,
    /// Its number among the parsed rows. A tombstone has none.
    row: Option<usize>,
    committed: Option<Millis>,
    schema: Option<Schema>,
}

/// What is wrong with a source's options for changes.
pub fn check(source: &Source, fields: &Fields) -> Vec<Problem> {
    let mut problems = Vec::new();
    let format = source.change_format();
    let has_envelope = format.is_some_and(|format| format != Changes::Upsert);
    let (needless, remedy) = (message!("option-of-changes"), message!("remove-or-set-changes"));
    problems.refuse_if(format.is_none() && !source.key.is_empty(), "key", needless.clone(), remedy.clone());
    problems.refuse_if(format.is_none() && source.keep_for.is_some(), "keep_for", needless, remedy.clone());
    problems.refuse_if(!has_envelope && source.table.is_some(), "table", message!("table-needs-envelope"), remedy);
    let is_structured = ["json", "avro", "protobuf"].contains(&source.format.as_str());
    problems.refuse_if(
        has_envelope && !is_structured,
        "format",
        message!("changes-format-wrong"),
        message!("remove-it"),
    );
    problems.refuse_if(
        format.is_some() && source.key.is_empty(),
        "key",
        message!("changes-need-key"),
        message!("list-primary-key"),
    );
    let unknown = source.key.iter().filter(|name| !fields.contains_key(*name));
    problems.extend(
        unknown.map(|name| {
            Problem::unknown(message!("noun-field"), name, fields.keys().map(String::as_str)).option("key")
        }),
    );
    problems
}

/// Decodes one partition's changes.
pub struct ChangeDecoder {
    /// `None` for `upsert`, whose records are bare rows.
    unwrapper: Option<Unwrapper>,
    key: Vec<usize>,
    /// For each wanted field: the column that it reads, unless its path goes further in, and a converter that ignores
    /// its `format`. That converter reads values which the record's schema has turned into plain text.
    fields: Vec<(Option<String>, Converter)>,
    /// Reads the keys of messages.
    key_reader: ObjectReader,
}

impl ChangeDecoder {
    pub fn new(layout: &Layout, format: Changes, rows: &RowDecoder) -> Result<Self, Message> {
        let field = |wanted: &Wanted| {
            let field = &layout.fields[wanted.field];
            let column = match steps_to(&wanted.name, field.path.as_deref())?.as_slice() {
                [Step::Key(column)] => Some(column.clone()),
                _ => None,
            };
            Ok((column, Converter::new(&field.kind.into(), layout.zone)?))
        };
        let fields = rows.wanted.iter().map(field).collect::<Result<Vec<_>, Problem>>().map_err(|it| it.message)?;
        let columns = fields.iter().map(|(column, _)| column.clone()).collect();
        let unwrapper = (format != Changes::Upsert).then(|| Unwrapper::new(format, layout.table.clone(), columns));
        Ok(Self { unwrapper, key: layout.key.clone(), fields, key_reader: ObjectReader::default() })
    }

    /// Whether it needs the keys and tombstones of messages.
    pub fn needs_metadata(&self) -> bool {
        self.unwrapper.is_none()
    }

    pub fn decode(&mut self, chunk: &Chunk, rows: &mut RowDecoder, message: Option<&mut metadata::Decoder>) -> Decoded {
        let Unwrapped { rows: bare, mut entries, mut bad } =
            self.unwrapper.as_mut().map(|unwrapper| unwrapper.unwrap(chunk)).unwrap_or_default();
        let mut places = rows.parse(if self.unwrapper.is_some() { &bare } else { chunk });
        let mut unfit = BTreeMap::new();
        if self.unwrapper.is_some() {
            (0..).zip(&places.records).for_each(|(row, entry)| entries[*entry as usize].row = Some(row));
            unfit.extend(places.bad.drain(..).map(|(entry, cause)| (entry as usize, cause)));
        } else {
            bad.append(&mut places.bad);
            entries = upserts(chunk, &places);
        }
        let mut decoded = Decoded::new(rows.fields, entries.iter().map(|entry| entry.record).collect(), bad);
        for (at, wanted) in rows.wanted.iter_mut().enumerate() {
            for (row, entry) in entries.iter().enumerate() {
                if let Err(cause) = self.convert(chunk, &places, entry, at, wanted) {
                    wanted.column.push(Cell::Null);
                    if wanted.demand == Demand::Checked {
                        unfit.entry(row).or_insert_with(|| message!("in-field", cause, name = wanted.name));
                    }
                }
            }
            decoded.columns[wanted.field] = wanted.column.finish();
        }
        if let Some(message) = message {
            message.fill(chunk, &mut decoded, |row| entries[row].committed, &mut unfit);
        }
        decoded.changes = entries.iter().map(|entry| entry.mark.change()).collect();
        let key: Vec<Cells<'_>> = self.key.iter().map(|field| Cells::new(&decoded.columns[*field])).collect();
        let has_moved = |row: usize| {
            key.iter().all(|it| it.get(row) != Cell::Null) && key.iter().any(|it| it.get(row) != it.get(row + 1))
        };
        let counts: Vec<bool> =
            (0..entries.len()).map(|row| entries[row].mark != Mark::OldKey || has_moved(row)).collect();
        decoded.keep(unfit, |row| counts[row]);
        decoded
    }

    /// Adds the entry's value of the wanted field `at` to its column.
    fn convert(
        &mut self,
        chunk: &Chunk,
        places: &Places<'_>,
        entry: &Entry,
        at: usize,
        wanted: &mut Wanted,
    ) -> Result<(), Message> {
        let (is_key, (column, plain)) = (self.key.contains(&wanted.field), &mut self.fields[at]);
        if entry.mark == Mark::Truncate || (entry.mark != Mark::Upsert && !is_key) {
            wanted.column.push(Cell::Null);
            return Ok(());
        }
        let place = entry.row.map_or(Place::NULL, |row| places.get(row, at));
        let encoded = entry.schema.as_ref().and_then(|schema| schema[at].as_ref());
        if encoded.is_none()
            && places.padded(place).is_some_and(|it| wanted.converter.push_plain(it, &mut wanted.column))
        {
            return Ok(());
        }
        let spelled;
        let cell = match (places.raw(place), encoded) {
            (Raw::Null, _) if is_key && entry.mark != Mark::OldKey => {
                let message_key =
                    chunk.head(&chunk.records[entry.record as usize]).and_then(|head| head.key.as_deref());
                let name = column.as_deref().unwrap_or(&wanted.name);
                let message_key = without_schema(message_key.unwrap_or_default(), &mut self.key_reader);
                return from_key(message_key, name, self.key.len() == 1, &mut wanted.converter, &mut wanted.column);
            }
            (Raw::Text(UNAVAILABLE), _) => {
                return Err(message!("large-value-left-out"));
            }
            (Raw::Text(text) | Raw::Json(text), Some(encoded))
                if !(encoded.is_count() && plain.kind() == Type::Int) =>
            {
                spelled = encoded.plain(text)?;
                plain.value(Raw::Text(spelled.as_bytes()))?
            }
            (raw, _) => wanted.converter.value(raw)?,
        };
        if is_key && cell == Cell::Null && entry.mark != Mark::OldKey {
            return Err(NO_KEY);
        }
        wanted.column.push(cell);
        Ok(())
    }

    pub fn warning(&self) -> Option<Message> {
        self.unwrapper.as_ref()?.warning()
    }
}

const NO_KEY: Message = message!("key-part-without-value");

impl Mark {
    fn change(self) -> Change {
        match self {
            Self::Upsert => Change::Upsert,
            Self::Delete | Self::OldKey => Change::Delete,
            Self::Truncate => Change::Truncate,
        }
    }
}

/// The parsed rows and the tombstones, in the order of their records.
fn upserts(chunk: &Chunk, places: &Places<'_>) -> Vec<Entry> {
    let mut parsed = places.records.iter().enumerate().peekable();
    let entries = (0..).zip(&chunk.records).filter_map(|(index, record)| {
        let row = parsed.next_if(|(_, of)| **of == index).map(|(row, _)| row);
        let is_tombstone = || chunk.head(record).is_some_and(|head| head.is_tombstone);
        let mark = if row.is_some() { Mark::Upsert } else { is_tombstone().then_some(Mark::Delete)? };
        Some(Entry { record: index, mark, row, committed: None, schema: None })
    });
    entries.collect()
}

/// Kafka Connect may wrap a key as `{schema, payload}`, as it does a value.
fn without_schema<'a>(key: &'a [u8], reader: &mut ObjectReader) -> &'a [u8] {
    let wrapped = reader.read(key).filter(|object| object.has(Name::Schema));
    wrapped.and_then(|object| object.get(Name::Payload)).unwrap_or(key)
}

/// Adds a field's value from a message's key. The key is a JSON object or, if it has only one field, the bare value.
/// Only in such an object may a part of a key be null, as when an output has grouped by a column with nulls.
fn from_key(
    key: &[u8],
    name: &str,
    is_only: bool,
    converter: &mut Converter,
    column: &mut weir_columns::Builder,
) -> Result<(), Message> {
    let is_object = key.trim_ascii_start().starts_with(b"{");
    if let Some(part) = parts(Type::Json, key).find(|part| is_object && part.key() == name.as_bytes()) {
        return converter.push(Raw::of_part(&part, converter.kind()), column);
    }
    let unquoted = serde_json::from_slice::<String>(key).map_or_else(|_| key.to_vec(), String::into_bytes);
    match is_only && !is_object && !key.trim_ascii().is_empty() {
        true => converter.push(Raw::Text(&unquoted), column),
        false => Err(NO_KEY),
    }
}
