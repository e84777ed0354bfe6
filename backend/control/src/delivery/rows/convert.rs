//! Computes a mapping's columns. Those of the key come from the message's key wherever they can, so
//! that a delete, which has nothing else, finds its row.

use std::borrow::Cow;

use chrono::Datelike;
use weir_connectors::targets::{Row, Shape};
use weir_model::{
    engine::{Projection, Toolkit},
    mapping::Mapping,
    members::with_key,
    message::{self, message},
    problem::Problem,
    records::Message,
    time::Tz,
    value::{Column, Type, Value},
};
use xxhash_rust::xxh3::xxh3_64;

use super::renames::Renames;
use crate::{catalog::StreamSchema, logs::FeedBatch};

/// Turns a stream's records into the rows of one mapping.
pub struct Converter {
    pub shape: Shape,
    from_key: Option<Part>,
    from_value: Option<Part>,
    /// Whether the value's expressions read a member that only the key has.
    merges: bool,
    /// Whether there is one more expression than columns: that of `latest_by`.
    versioned: bool,
    renames: Renames,
}

/// The expressions that read the key, or those that read the value, each with its index among all expressions.
struct Part {
    projection: Box<dyn Projection>,
    places: Vec<usize>,
}

/// What became of a record.
#[derive(Debug)]
pub struct Converted {
    /// Its place among the records.
    pub index: usize,
    /// A hash of its key, which a record that replaces it shares.
    pub identity: Option<i64>,
    /// Its value under `latest_by`. A delete may have none.
    pub version: Option<i64>,
    pub row: Result<Row, message::Message>,
}

/// The expression that reads a column. It is always quoted, since any plain word may be a keyword of SQL.
pub fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

impl Converter {
    pub fn new(toolkit: &dyn Toolkit, mapping: &Mapping, schema: &StreamSchema) -> Result<Self, Vec<Problem>> {
        let mut shape = Self::outline(mapping, &schema.columns());
        let [columns, key] = [&schema.columns(), &schema.key].map(|columns| schema.under_all_names(columns));
        let sql = |name: &String| mapping.columns.get(name).map_or_else(|| quoted(name), |sql| sql.0.clone());
        let option =
            |name: &String| if mapping.columns.contains_key(name) { format!("columns.{name}") } else { "key".into() };
        let mut expressions: Vec<_> =
            shape.columns.iter().map(|column| (option(&column.name), sql(&column.name))).collect();
        expressions.extend(mapping.latest_by.iter().map(|name| ("latest_by".to_owned(), sql(name))));
        let compile = |input: &[Column], places: Vec<usize>| -> Result<Option<Part>, Vec<Problem>> {
            let chosen: Vec<_> = places.iter().map(|place| expressions[*place].clone()).collect();
            let projection =
                (!places.is_empty()).then(|| toolkit.projection(input, &chosen, mapping.zone())).transpose()?;
            Ok(projection.map(|projection| Part { projection, places }))
        };
        let with_version = shape.key.iter().copied().chain(shape.columns.len()..expressions.len()).collect();
        let on_key = || compile(&key, with_version).or_else(|_| compile(&key, shape.key.clone())).ok()?;
        let from_key = (!schema.key.is_empty()).then(on_key).flatten();
        let others = (0..expressions.len()).filter(|place| from_key.iter().all(|part| !part.places.contains(place)));
        let from_value = compile(&columns, others.collect())?;
        let reads = from_value.iter().flat_map(|part| part.projection.reads()).flatten().collect::<Vec<_>>();
        for (place, kind) in
            from_key.iter().chain(&from_value).flat_map(|part| part.places.iter().zip(part.projection.types()))
        {
            match shape.columns.get_mut(*place) {
                Some(column) => column.kind = kind,
                None if matches!(kind, Type::Int | Type::Date | Type::Timestamp) => {}
                None => {
                    let problem = Problem::new(message!("is-of-type", kind), message!("name-orderable-column"));
                    return Err(vec![problem.option("latest_by")]);
                }
            }
        }
        shape.settled = true;
        let key_only = schema.under_all_names(&Vec::from_iter(schema.key_only().cloned()));
        let merges = key_only.iter().any(|column| reads.contains(&column.name));
        let all_read = Vec::from_iter(from_key.iter().flat_map(|part| part.projection.reads()).flatten().chain(reads));
        let renames = Renames::new(&schema.synonyms, &all_read);
        Ok(Self { shape, from_key, from_value, merges, versioned: mapping.latest_by.is_some(), renames })
    }

    /// The mapping's columns by name only, for when their types are not known yet.
    pub fn outline(mapping: &Mapping, stream: &[Column]) -> Shape {
        let mut names: indexmap::IndexSet<&String> = mapping.columns.keys().collect();
        if names.is_empty() {
            names.extend(stream.iter().map(|column| &column.name));
        }
        let listed = names.len();
        let key = mapping.key.iter().map(|name| names.insert_full(name).0).collect();
        let columns = names.into_iter().map(|name| Column { name: name.clone(), kind: Type::String }).collect();
        Shape { columns, listed, key, settled: false }
    }

    /// Whether the mapping's key is computed from the message's key alone, which is all that a delete carries.
    pub fn keyed_by_message(&self) -> bool {
        self.from_key.is_some()
    }

    /// Converts each record. Tombstones are left out if the mapping has no key or the record has none, since they name
    /// no row.
    pub fn convert(&mut self, records: &FeedBatch) -> Vec<Converted> {
        let deletes = !self.shape.key.is_empty();
        let wanted =
            |(_, message): &(usize, Message<'_>)| message.value.is_some() || (deletes && message.key.is_some());
        let renamed = self.renames.apply(&records.messages);
        let messages: Vec<_> =
            renamed.as_ref().unwrap_or(&records.messages).iter().enumerate().filter(wanted).collect();
        let keys = self.from_key.as_mut().map(|part| {
            let objects: Vec<_> = messages.iter().filter_map(|(_, message)| message.key.or(message.value)).collect();
            part.projection.apply(&objects)
        });
        let values = self.from_value.as_mut().map(|part| {
            let object = |(_, it): &(usize, Message<'_>)| Some(with_key(it.key.filter(|_| self.merges)?, it.value?));
            let merged: Vec<_> = messages.iter().map(object).collect();
            let objects = messages.iter().zip(&merged).filter_map(|((_, it), merged)| merged.as_deref().or(it.value));
            part.projection.apply(&objects.collect::<Vec<_>>())
        });
        let (mut keys, mut values) = (keys.into_iter().flatten(), values.into_iter().flatten());
        let converted = messages.into_iter().map(|(index, message)| {
            let parts = [(&self.from_key, keys.next()), (&self.from_value, message.value.and_then(|_| values.next()))];
            let (version, row) = match self.assemble(parts, records.offsets[index], message.value.is_none()) {
                Ok((version, row)) => (version, Ok(row)),
                Err(reason) => (None, Err(reason)),
            };
            let key =
                message.key.filter(|_| self.from_key.is_some()).or(row.as_ref().ok().map(|row| row.key.as_slice()));
            let identity = key.filter(|key| !key.is_empty()).map(|key| xxh3_64(key).cast_signed());
            Converted { index, identity, version, row }
        });
        converted.collect()
    }

    fn assemble(
        &self,
        parts: [(&Option<Part>, Option<Projected>); 2],
        offset: i64,
        delete: bool,
    ) -> Result<(Option<i64>, Row), message::Message> {
        if delete && self.from_key.is_none() {
            return Err(message!("delete-key-not-computable"));
        }
        let mut values = match parts {
            // With nothing to take from the key, the values are already in the order of the columns.
            [(None, _), (_, Some(computed))] => computed?,
            parts => {
                let mut values = vec![Value::Null; self.shape.columns.len() + usize::from(self.versioned)];
                for (part, computed) in parts.into_iter().filter_map(|(part, computed)| part.as_ref().zip(computed)) {
                    part.places.iter().zip(computed?).for_each(|(place, value)| values[*place] = value);
                }
                values
            }
        };
        let version = match self.versioned.then(|| values.pop()).flatten() {
            Some(Value::Int(number) | Value::Timestamp(number)) => Some(number),
            Some(Value::Date(date)) => Some(date.num_days_from_ce().into()),
            Some(_) if !delete => return Err(message!("latest-by-null")),
            _ => None,
        };
        let mut key = Vec::with_capacity(16 * self.shape.key.len());
        self.shape.key.iter().for_each(|place| encode(&values[*place], &mut key));
        Ok((version, Row { offset, key, values, delete }))
    }
}

type Projected = Result<Vec<Value>, message::Message>;

/// Appends one value to a row's binary key. Integers and times keep their order, so that a sorted batch walks an index
/// from one end. `latest_by` stores hashes of these bytes, so the encoding must not change.
fn encode(value: &Value, key: &mut Vec<u8>) {
    let text = match value {
        Value::Null => return key.push(0),
        Value::Int(number) | Value::Timestamp(number) => {
            key.push(1);
            return key.extend((number ^ i64::MIN).to_be_bytes());
        }
        Value::String(text) => Cow::from(text),
        other => other.text(Tz::UTC).unwrap_or_default().into(),
    };
    key.push(2);
    key.extend(text.as_bytes());
    // Ends the text with a byte that never occurs in UTF-8.
    key.push(0xff);
}
