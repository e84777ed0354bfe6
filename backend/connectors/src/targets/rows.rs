//! What a target is given.

use std::sync::Arc;

use futures::future::BoxFuture;
use serde::{Serialize, Serializer};
use serde_json::value::{RawValue, to_raw_value};
use weir_model::{
    fault::Fault,
    mapping::{Mapping, Mode},
    message::message,
    problem::Problem,
    time::Tz,
    value::{Column, Value},
};

use crate::{
    kafka::KeyPartitions,
    stores::{KeyPattern, StoreFailure},
};

/// The columns of a mapping's rows.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Shape {
    /// By their names in the target. The first `listed` are the mapping's `columns`; any others are only in its key.
    pub columns: Vec<Column>,
    pub listed: usize,
    /// The places of the mapping's key among the columns.
    pub key: Vec<usize>,
    /// Whether the stream's columns are known. Until they are, types mean nothing and columns may be missing.
    pub settled: bool,
}

/// One row to write, or to delete by its key.
#[derive(Debug, Clone, PartialEq)]
pub struct Row {
    pub offset: i64,
    /// Equal for rows with equal keys, and empty for appended ones.
    pub key: Vec<u8>,
    /// One for each column. A delete has nulls outside its key.
    pub values: Vec<Value>,
    pub delete: bool,
}

/// Where the rows of a write come from. Under one context their offsets only grow.
#[derive(Clone, Copy)]
pub struct WriteContext<'a> {
    /// Never that of another mapping.
    pub mapping: &'a str,
    pub partition: u32,
    /// Whether these are the partition's dead letters.
    pub retry: bool,
    /// Offsets start again when this grows.
    pub generation: i64,
    /// The mapping's own generation. Dead letters have another in each retry.
    pub mapping_generation: i64,
    /// For a [`super::Bulk`] store: the same each time that these rows are sent, and never that of other rows.
    pub batch: &'a str,
    pub lease: &'a dyn Lease,
    pub key_partitions: &'a Arc<dyn KeyPartitions>,
}

impl WriteContext<'_> {
    /// The number under which a store keeps this writer's offset: the partition's, or `-1 - partition` for its dead
    /// letters.
    pub fn lane(&self) -> i32 {
        if self.retry { -1 - self.partition.cast_signed() } else { self.partition.cast_signed() }
    }
}

/// This node's right to write for a mapping.
pub trait Lease: Sync {
    /// Succeeds only if no other node has taken the mapping over yet. One may do so the moment after.
    fn confirm(&self) -> BoxFuture<'_, Result<(), Fault>>;
}

/// The rows of a batch that have an effect: all appended ones, else the last of each key, or the first under
/// `keep_first`. They come in the order of their keys, so that writers take their locks in one order.
pub(crate) fn decisive(rows: &[Row], mode: Mode) -> Vec<&Row> {
    let mut rows: Vec<&Row> = rows.iter().filter(|row| mode == Mode::Upsert || !row.delete).collect();
    if rows.first().is_some_and(|row| !row.key.is_empty()) {
        let age = |row: &Row| if mode == Mode::Upsert { -row.offset } else { row.offset };
        rows.sort_by(|a, b| a.key.cmp(&b.key).then(age(a).cmp(&age(b))));
        rows.dedup_by(|later, kept| later.key == kept.key);
    }
    rows
}

impl Row {
    /// Names the record that it came from, the same in every delivery.
    pub(crate) fn id(&self, context: WriteContext<'_>) -> String {
        format!("{}-{}-{:012}", context.mapping, context.partition, self.offset)
    }

    pub(crate) fn fill(&self, pattern: &KeyPattern, shape: &Shape, zone: Tz) -> Result<String, StoreFailure> {
        let text = pattern.fill(|index| self.values[shape.key[index]].text(zone));
        text.ok_or_else(|| StoreFailure::Refused(message!("key-has-null")))
    }

    /// The key as a JSON object, if there is one.
    pub(crate) fn key_json(&self, shape: &Shape, zone: Tz) -> Option<Box<RawValue>> {
        (!shape.key.is_empty()).then(|| self.object(shape, shape.key.iter().copied(), zone))
    }

    /// The row as a JSON object, unless it is a delete.
    pub(crate) fn value_json(&self, shape: &Shape, zone: Tz) -> Option<Box<RawValue>> {
        (!self.delete).then(|| self.object(shape, 0..shape.listed, zone))
    }

    pub(crate) fn object(&self, shape: &Shape, places: impl Iterator<Item = usize> + Clone, zone: Tz) -> Box<RawValue> {
        let members = places.map(|place| (&shape.columns[place].name, Json(&self.values[place], zone)));
        to_raw_value(&Object(members)).unwrap_or_default()
    }
}

/// Names with their values, written as a JSON object.
struct Object<I>(I);

impl<K: Serialize, V: Serialize, I: Iterator<Item = (K, V)> + Clone> Serialize for Object<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.clone())
    }
}

/// A value as JSON, with times in this zone.
struct Json<'a>(&'a Value, Tz);

impl Serialize for Json<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        match self.0 {
            Value::Bool(flag) => flag.serialize(serializer),
            Value::Int(number) => number.serialize(serializer),
            Value::Float(number) => number.serialize(serializer),
            Value::String(text) => text.serialize(serializer),
            Value::Decimal(text) | Value::Json(text) => {
                serde_json::from_str::<&RawValue>(text).ok().serialize(serializer)
            }
            other => other.text(self.1).serialize(serializer),
        }
    }
}

/// The mapping's key template, or else its key columns after `prefix`, between colons.
pub(crate) fn key_pattern(mapping: &Mapping, prefix: Option<&str>) -> Result<KeyPattern, Problem> {
    let names: Vec<_> = mapping.key.iter().map(String::as_str).zip(0..).collect();
    match mapping.to.key() {
        Some(template) => KeyPattern::new(template, &names).map_err(|problem| problem.option("to.key")),
        None => Ok(KeyPattern::joined(prefix, ":", 0..names.len())),
    }
}
