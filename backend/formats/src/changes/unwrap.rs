//! Records in envelopes to the bare rows inside them.

use std::{collections::BTreeSet, sync::Arc};

use serde_json::Value;
use weir_model::{
    message::{Message, message},
    records::Chunk,
    time::Millis,
    topology::Changes,
};

use super::{
    Entry, Mark,
    envelope::{self, Action, Envelope},
    object::{Name, ObjectReader},
};
use crate::{BYTE_ORDER_MARK, encoded::Encoded, json, places::check_length};

const MAX_SCHEMAS_KEPT: usize = 16;
const MAX_TABLES_NAMED: usize = 5;

/// How each wanted field is encoded.
pub type Schema = Arc<[Option<Encoded>]>;

/// The rows of a chunk's records.
#[derive(Default)]
pub struct Unwrapped {
    /// One JSON object for each entry.
    pub rows: Chunk,
    pub entries: Vec<Entry>,
    pub bad: Vec<(u32, Message)>,
}

/// Opens the envelopes of one partition.
pub struct Unwrapper {
    format: Changes,
    table: Option<String>,
    /// For each wanted field, the column that it reads. `None` if its path goes further in.
    columns: Vec<Option<String>>,
    /// The latest schemas, each with its text. Every record repeats one, and it is most of the record.
    schemas: Vec<(Vec<u8>, Schema)>,
    /// For the record, for its `payload` and for its `source`.
    readers: [ObjectReader; 3],
    /// For warnings: the first few of the tables that were read, and whether any was passed over.
    tables_read: BTreeSet<String>,
    has_passed_over: bool,
}

impl Unwrapper {
    pub fn new(format: Changes, table: Option<String>, columns: Vec<Option<String>>) -> Self {
        let (schemas, readers, tables_read) = Default::default();
        Self { format, table, columns, schemas, readers, tables_read, has_passed_over: false }
    }

    pub fn unwrap(&mut self, chunk: &Chunk) -> Unwrapped {
        let mut unwrapped = Unwrapped::default();
        unwrapped.entries.reserve(2 * chunk.records.len());
        unwrapped.rows.records.reserve(2 * chunk.records.len());
        unwrapped.rows.bytes.reserve(chunk.bytes.len());
        for (index, record) in (0..).zip(&chunk.records) {
            match self.open(chunk.value(record)) {
                Ok(Some((envelope, schema))) => unwrapped.add(index, envelope.action, envelope.committed, schema),
                Ok(None) => {}
                Err(cause) => unwrapped.bad.push((index, cause)),
            }
        }
        unwrapped
    }

    fn open<'a>(&mut self, record: &'a [u8]) -> Result<Option<(Envelope<'a>, Option<Schema>)>, Message> {
        check_length(record)?;
        let record = record.strip_prefix(BYTE_ORDER_MARK).unwrap_or(record).trim_ascii();
        // Kafka's console consumer writes a tombstone as `null`.
        if matches!(record, b"" | b"null") {
            return Ok(None);
        }
        let known = |text: &[u8]| self.schemas.iter().find(|(it, _)| text.starts_with(it)).map(|(it, _)| it.len());
        let mut object = self.readers[0].read_knowing(record, known).ok_or_else(|| json::syntax_fault(record))?;
        let mut schema = None;
        if self.format == Changes::Debezium && object.has(Name::Payload) {
            let Some(payload) = object.get(Name::Payload) else { return Ok(None) };
            schema = object.get(Name::Schema).map(|text| self.schema(text)).transpose()?;
            object = self.readers[1].read(payload).ok_or(message!("payload-not-object"))?;
        }
        let envelope = match self.format {
            Changes::Canal => envelope::canal(&object),
            Changes::Maxwell => envelope::maxwell(&object),
            _ => envelope::debezium(&object, &mut self.readers[2]),
        };
        let Some(envelope) = envelope? else { return Ok(None) };
        Ok(self.is_wanted(&envelope)?.then_some((envelope, schema)))
    }

    fn schema(&mut self, text: &[u8]) -> Result<Schema, Message> {
        if let Some((_, schema)) = self.schemas.iter().find(|(known, _)| known == text) {
            return Ok(schema.clone());
        }
        fn member<'a>(within: &'a Value, name: &str) -> Option<&'a Value> {
            within["fields"].as_array()?.iter().find(|member| member["field"] == name)
        }
        let envelope =
            serde_json::from_slice(text).ok().filter(Value::is_object).ok_or(message!("schema-not-object"))?;
        let row = member(&envelope, "after").or(member(&envelope, "before"));
        let encoded = |column: &Option<String>| Encoded::of_schema(member(row?, column.as_ref()?)?);
        let schema: Schema = self.columns.iter().map(encoded).collect();
        self.schemas.insert(0, (text.to_vec(), schema.clone()));
        self.schemas.truncate(MAX_SCHEMAS_KEPT);
        Ok(schema)
    }

    fn is_wanted(&mut self, envelope: &Envelope<'_>) -> Result<bool, Message> {
        let is_wanted = match (&self.table, envelope.table.split_last()) {
            (None, _) => true,
            (Some(_), None) => return Err(message!("change-without-table")),
            (Some(wanted), Some((name, qualifiers))) => match wanted.strip_suffix(&**name) {
                Some("") => true,
                Some(rest) => rest
                    .strip_suffix('.')
                    .is_some_and(|rest| rest.split('.').all(|part| qualifiers.iter().any(|it| it == part))),
                None => false,
            },
        };
        self.has_passed_over |= !is_wanted;
        if let Some(name) = envelope.table.last()
            && is_wanted
            && self.tables_read.len() < MAX_TABLES_NAMED
            && !self.tables_read.contains(&**name)
        {
            self.tables_read.insert(name.to_string());
        }
        Ok(is_wanted)
    }

    pub fn warning(&self) -> Option<Message> {
        match &self.table {
            Some(table) if self.has_passed_over && self.tables_read.is_empty() => {
                Some(message!("table-never-seen", table))
            }
            None if self.tables_read.len() > 1 => {
                let names = Vec::from_iter(self.tables_read.iter().map(String::as_str)).join("`, `");
                Some(message!("tables-read-as-one", names))
            }
            _ => None,
        }
    }
}

impl Unwrapped {
    fn add(&mut self, record: u32, action: Action<'_>, committed: Option<Millis>, schema: Option<Schema>) {
        let mut add = |mark: Mark, pieces: &[&[u8]]| {
            // An empty row is a bad record. The parser would skip it as blank, so it becomes `null`, which is refused.
            self.rows.push_pieces(if pieces == [b""] { &[b"null"] } else { pieces }, 0, 0);
            self.entries.push(Entry { record, mark, row: None, committed, schema: schema.clone() });
        };
        match action {
            Action::Truncate => add(Mark::Truncate, &[b"{}"]),
            Action::Delete(rows) => rows.into_iter().for_each(|row| add(Mark::Delete, &[row])),
            Action::Upsert(rows) => {
                for (row, old) in rows {
                    // `old` may have only the changed columns. They are appended to the new row, and override its
                    // values, since the last of two equal keys counts.
                    if let ([new @ .., b'}'], Some([b'{', old @ ..])) = (row, old)
                        && [new, old].iter().all(|members| members.contains(&b':'))
                    {
                        add(Mark::OldKey, &[new, b",", old]);
                    }
                    add(Mark::Upsert, &[row]);
                }
            }
        }
    }
}
