//! An output as a table: the rows that stand after all that its stream holds.

use std::{
    cmp::Ordering,
    collections::BTreeMap,
    hash::{DefaultHasher, Hash, Hasher},
};

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::value::RawValue;
use tokio::task::block_in_place;
use weir_model::{
    engine::Start,
    fault::Fault,
    message::message,
    number::scaled,
    problem::Problem,
    records::Message,
    time::{Tz, parse_moment},
    value::{Column, Type},
};

use super::{Topologies, result_index::Subject};
use crate::{Caller, Error, Result, Role};

const DEFAULT_ROWS: usize = 1000;
const MAX_ROWS: usize = 100_000;
/// The most bytes of rows that may pass a read's filters. All of them are held, since a later record may delete any.
const MAX_BYTES: usize = 64 << 20;

/// The rows that an output holds now, as a table would.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ResultRows {
    /// Each a JSON object.
    pub rows: Vec<Box<RawValue>>,
}

/// A value, as it compares with others of its column.
#[derive(PartialEq, PartialOrd)]
enum Comparable {
    Exact(i128),
    Float(f64),
    Text(String),
}

impl Comparable {
    /// Equal values have equal hashes.
    fn hash_of<'a>(values: impl Iterator<Item = Option<&'a Self>>) -> u64 {
        let mut hasher = DefaultHasher::new();
        values.flatten().for_each(|value| match value {
            Self::Exact(number) => number.hash(&mut hasher),
            Self::Float(number) => (number + 0.0).to_bits().hash(&mut hasher),
            Self::Text(text) => text.hash(&mut hasher),
        });
        hasher.finish()
    }

    fn of(text: &str, kind: Type, zone: Tz) -> Option<Self> {
        Some(match kind {
            Type::Int | Type::Decimal { .. } => {
                Self::Exact(scaled(text.as_bytes(), kind.scale().into()).filter(|it| it.exact)?.value)
            }
            Type::Timestamp | Type::Date => Self::Exact(parse_moment(zone, text)?.into()),
            Type::Float => Self::Float(text.parse().ok()?),
            _ => Self::Text(text.to_owned()),
        })
    }
}

struct Query<'a> {
    zone: Tz,
    filters: Vec<(&'a Column, Comparable)>,
    /// Each column with whether it descends.
    order: Vec<(&'a Column, bool)>,
    limit: usize,
}

/// A row, with its values in the columns that rows are sorted by.
type Row = (Box<RawValue>, Vec<Option<Comparable>>);

impl Topologies {
    /// Reads an output as a table. `parameters` holds `order`, `limit`, and by column name the values to filter on.
    pub async fn result_rows(
        &self,
        caller: &Caller,
        name: &str,
        output: &str,
        parameters: &BTreeMap<String, String>,
    ) -> Result<ResultRows> {
        self.catalog.topology_for(caller, Role::Viewer, name).await?;
        let (_, topology) = self.catalog.deployed_topology(name).await?;
        let shape = self.catalog.output_shape(&topology, Some(output)).await?;
        let columns = [&shape.columns[..], &shape.key].concat();
        let query = Query::read(parameters, &columns, topology.zone())?;
        let (mut appended, mut keyed, mut bytes) = (Vec::<Row>::new(), BTreeMap::<Vec<u8>, Row>::new(), 0);
        let size = |key: &[u8], (json, _): &Row| key.len() + json.get().len() + 2 * size_of::<Row>();
        let (mut memory, mut has_room) = (self.config.budget.reservation(), true);
        let mut take = |message: Message<'_>| {
            let row = query.row(message);
            match message.key {
                Some(key) => {
                    bytes += row.as_ref().map_or(0, |row| size(key, row));
                    let replaced = row.map(|row| keyed.insert(key.to_vec(), row));
                    bytes -= replaced.unwrap_or_else(|| keyed.remove(key)).map_or(0, |row| size(key, &row));
                }
                None if query.order.is_empty() && appended.len() >= query.limit => {}
                None => appended.extend(row.inspect(|row| bytes += size(&[], row))),
            }
            // The rows are held once more, as the answer's text.
            has_room = memory.grow_to(2 * bytes);
            match bytes > MAX_BYTES || !has_room {
                true => Err(Fault::Permanent(message!("too-many-standing-rows"))),
                false => Ok(()),
            }
        };
        let address = self.logs.own_results_address(&topology, Some(output), Start::Earliest).await?;
        let results = || self.logs.open_results(address.clone());
        let is_of_key = |column: &Column| shape.key.iter().any(|key| key.name == column.name);
        let (by, wanted): (Vec<&Column>, Vec<_>) =
            query.filters.iter().filter(|(column, _)| is_of_key(column)).map(|(by, value)| (*by, Some(value))).unzip();
        let mut indexed = None;
        if !by.is_empty() {
            let columns = by.iter().copied().cloned().collect();
            let (topology, output) = (name.to_owned(), output.to_owned());
            let subject = Subject { topology, output, address: address.clone(), columns, zone: query.zone };
            let (wanted, room) = (Comparable::hash_of(wanted.into_iter()), self.config.budget.for_cache() as usize);
            let index = match self.result_indexes.find(&subject).await? {
                Some(index) => index,
                None => self.result_indexes.add(subject, results().await?),
            };
            indexed = index.visit(wanted, room, |message| query.hash_of(message, &by), &mut take).await;
        }
        let outcome = match indexed {
            Some(outcome) => outcome.map_err(Error::from),
            None => results().await?.catch_up(|message, _| take(message)).await,
        };
        if !has_room {
            let refusal = message!("no-memory-for-rows");
            return Err(Error::TooMany(refusal.to_owned()));
        }
        outcome?;
        let mut rows: Vec<Row> = appended.into_iter().chain(keyed.into_values()).collect();
        block_in_place(|| rows.sort_by(|(_, a), (_, b)| query.compare(a, b)));
        Ok(ResultRows { rows: rows.into_iter().take(query.limit).map(|(json, _)| json).collect() })
    }
}

impl<'a> Query<'a> {
    fn read(parameters: &BTreeMap<String, String>, columns: &'a [Column], zone: Tz) -> Result<Self, Problem> {
        let column = |name: &str| {
            let unknown =
                || Problem::unknown(message!("noun-column"), name, columns.iter().map(|column| column.name.as_str()));
            columns.iter().find(|column| column.name == name).ok_or_else(unknown)
        };
        let mut query = Self { zone, filters: Vec::new(), order: Vec::new(), limit: DEFAULT_ROWS };
        for (name, text) in parameters {
            match name.as_str() {
                "limit" => {
                    let refusal = || {
                        Problem::new(message!("row-limit-invalid", text, limit = MAX_ROWS), message!("ask-fewer-rows"))
                            .option(name)
                    };
                    query.limit = text.parse().ok().filter(|limit| *limit <= MAX_ROWS).ok_or_else(refusal)?;
                }
                "order" => {
                    for key in text.split(',').map(str::trim) {
                        let descending = key.strip_suffix(" desc").or(key.strip_prefix('-'));
                        query
                            .order
                            .push((column(descending.unwrap_or(key.trim_end_matches(" asc")))?, descending.is_some()));
                    }
                }
                _ => {
                    let column = column(name)?;
                    let refusal = || {
                        Problem::new(
                            message!("filter-value-invalid", text, kind = column.kind),
                            message!("write-as-rows-do"),
                        )
                        .option(name)
                    };
                    query.filters.push((column, Comparable::of(text, column.kind, zone).ok_or_else(refusal)?));
                }
            }
        }
        Ok(query)
    }

    /// The message as a row with its sort values. `None` for a delete, or for a row that the filters leave out.
    fn row(&self, message: Message<'_>) -> Option<Row> {
        let json: &RawValue = serde_json::from_slice(message.value?).ok()?;
        let is_read = self.filters.len() + self.order.len() > 0;
        let objects = if is_read { objects_of(message) } else { Default::default() };
        let value = |column: &Column| self.value(&objects, column);
        let passes = self.filters.iter().all(|(column, wanted)| value(column).as_ref() == Some(wanted));
        passes.then(|| (json.to_owned(), self.order.iter().map(|(column, _)| value(column)).collect()))
    }

    /// The hash of some columns of a message's key. A delete must have the same as its row, so there is none if the
    /// message has no key, or if its value gives those columns other values.
    fn hash_of(&self, message: Message<'_>, columns: &[&Column]) -> Option<u64> {
        let objects = objects_of(message);
        let values = |objects: &[Object<'_>]| Vec::from_iter(columns.iter().map(|it| self.value(objects, it)));
        let in_key = values(&objects[1..]);
        (message.key.is_some() && in_key == values(&objects))
            .then(|| Comparable::hash_of(in_key.iter().map(Option::as_ref)))
    }

    /// The column's value in the first of `objects` that has the column.
    fn value(&self, objects: &[Object<'_>], column: &Column) -> Option<Comparable> {
        let json = objects.iter().find_map(|object| object.get(&column.name))?.get();
        let text = serde_json::from_str::<Option<String>>(json).unwrap_or_else(|_| Some(json.to_owned()))?;
        Comparable::of(&text, column.kind, self.zone)
    }

    /// Nulls come last.
    fn compare(&self, a: &[Option<Comparable>], b: &[Option<Comparable>]) -> Ordering {
        let by_column = self.order.iter().zip(a.iter().zip(b)).map(|((_, descending), (a, b))| {
            let by_value = if *descending { b.partial_cmp(a) } else { a.partial_cmp(b) };
            a.is_none().cmp(&b.is_none()).then(by_value.unwrap_or(Ordering::Equal))
        });
        by_column.fold(Ordering::Equal, Ordering::then)
    }
}

type Object<'a> = BTreeMap<String, &'a RawValue>;

/// A message's value and its key. One that is no JSON object is empty.
fn objects_of(message: Message<'_>) -> [Object<'_>; 2] {
    [message.value, message.key].map(|json| json.and_then(|json| serde_json::from_slice(json).ok()).unwrap_or_default())
}
