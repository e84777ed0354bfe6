//! What one record of Debezium, Canal or Maxwell says.

use std::borrow::Cow;

use smallvec::{SmallVec, smallvec};
use weir_model::{
    message::{Message, message},
    time::Millis,
};

use super::object::{Name, Object, ObjectReader, elements};
use crate::excerpt;

/// A change to one table.
pub struct Envelope<'a> {
    /// The table's name, after its database and schema.
    pub table: SmallVec<[Cow<'a, str>; 3]>,
    /// When the database committed it.
    pub committed: Option<Millis>,
    pub action: Action<'a>,
}

/// What a change does to its table. Each row is a JSON object.
pub enum Action<'a> {
    Upsert(SmallVec<[Upsert<'a>; 1]>),
    Delete(SmallVec<[&'a [u8]; 1]>),
    Truncate,
}

/// A new row, with those of its old values that are known.
type Upsert<'a> = (&'a [u8], Option<&'a [u8]>);

/// The outcome of reading an envelope. `None` for a record that changes no row, such as a heartbeat.
pub type Read<'a> = Result<Option<Envelope<'a>>, Message>;

pub fn debezium<'a>(record: &Object<'a>, sources: &mut ObjectReader) -> Read<'a> {
    let Some(op) = record.text(Name::Op) else {
        let is_heartbeat =
            [Name::TsMs, Name::TsUs, Name::TsNs].iter().filter(|it| record.has(**it)).count() == record.count;
        let is_notice = record.has(Name::TableChanges) || record.has(Name::Ddl) || record.has(Name::EventCount);
        let refusal = message!("debezium-without-op");
        return if is_heartbeat || is_notice { Ok(None) } else { Err(refusal.to_owned()) };
    };
    let action = match &*op {
        "c" | "r" | "u" => Action::Upsert(smallvec![(row(record, Name::After)?, record.get(Name::Before))]),
        "d" => Action::Delete(smallvec![row(record, Name::Before)?]),
        "t" => Action::Truncate,
        "m" => return Ok(None),
        other => return Err(unknown(Name::Op, other)),
    };
    let source = record.get(Name::Source).and_then(|source| sources.read(source));
    let table = source.as_ref().map(|source| table_of(source, &[Name::Db, Name::Schema])).unwrap_or_default();
    Ok(Some(Envelope { table, committed: source.and_then(|source| source.int(Name::TsMs)), action }))
}

pub fn canal<'a>(record: &Object<'a>) -> Read<'a> {
    let rows =
        |key: Name| record.get(key).and_then(elements).ok_or_else(|| message!("change-without-rows", key = key.text()));
    let action = match &*record.text(Name::Type).ok_or(message!("canal-without-type"))? {
        "INSERT" | "UPDATE" | "INIT" => {
            let mut old = rows(Name::Old).unwrap_or_default().into_iter();
            Action::Upsert(rows(Name::Data)?.into_iter().map(|row| (row, old.next())).collect())
        }
        // Alibaba Cloud's DTS used to put deleted rows in `old`.
        "DELETE" => Action::Delete(rows(Name::Data).or_else(|lacking| rows(Name::Old).or(Err(lacking)))?.into()),
        "TRUNCATE" => Action::Truncate,
        _ if rows(Name::Data).unwrap_or_default().is_empty() && record.has(Name::IsDdl) => return Ok(None),
        other => return Err(unknown(Name::Type, other)),
    };
    Ok(Some(Envelope { table: table_of(record, &[Name::Database]), committed: record.int(Name::Es), action }))
}

pub fn maxwell<'a>(record: &Object<'a>) -> Read<'a> {
    let action = match &*record.text(Name::Type).ok_or(message!("maxwell-without-type"))? {
        "insert" | "update" | "bootstrap-insert" => {
            Action::Upsert(smallvec![(row(record, Name::Data)?, record.get(Name::Old))])
        }
        "delete" => Action::Delete(smallvec![row(record, Name::Data)?]),
        notice if ["bootstrap-", "table-", "database-", "ddl", "heartbeat"].iter().any(|it| notice.starts_with(it)) => {
            return Ok(None);
        }
        other => return Err(unknown(Name::Type, other)),
    };
    let committed = record.int(Name::Ts).and_then(|seconds| seconds.checked_mul(1000));
    Ok(Some(Envelope { table: table_of(record, &[Name::Database]), committed, action }))
}

fn row<'a>(record: &Object<'a>, key: Name) -> Result<&'a [u8], Message> {
    record.get(key).ok_or_else(|| message!("change-without-row", key = key.text()))
}

fn table_of<'a>(object: &Object<'a>, qualifiers: &[Name]) -> SmallVec<[Cow<'a, str>; 3]> {
    let Some(table) = object.text(Name::Table) else { return SmallVec::new() };
    qualifiers.iter().filter_map(|key| object.text(*key)).chain([table]).collect()
}

fn unknown(key: Name, value: &str) -> Message {
    message!("change-unknown", key = key.text(), value = excerpt(value.as_bytes()))
}
