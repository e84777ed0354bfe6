//! Rows of an HBase table. There the highest timestamp wins, and a delete masks the puts at or below
//! its own, so each batch has a timestamp above that of the batch before, even within one millisecond.
//! The lease is confirmed after the timestamp is taken, so a node that takes over writes above it too.

use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::sync::{Mutex, OnceCell};
use weir_model::{
    connection::Connection,
    fault::Fault,
    mapping::{Mapping, Mode},
    message::message,
    problem::Problem,
    time::{Millis, now},
};

use crate::stores::{
    KeyPattern, StoreFailure,
    hbase::{Hbase, MAX_ROW_KEY_BYTES, qualified},
    http::CONCURRENT_REQUESTS,
};
use crate::targets::{
    Bulk, Inspection, Row, Shape, Target, WriteContext, read_to,
    rows::{decisive, key_pattern},
    unusable,
};

/// The family of a table that Weir creates, unless the mapping names one.
const DEFAULT_FAMILY: &str = "d";

/// The last timestamp given, by any mapping, so that one that starts again goes on above its own.
static LAST_TIMESTAMP: AtomicI64 = AtomicI64::new(0);

fn next_timestamp() -> Millis {
    LAST_TIMESTAMP.fetch_max(now() - 1, Relaxed);
    LAST_TIMESTAMP.fetch_add(1, Relaxed) + 1
}

/// An HBase table.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The table, with its namespace if it has one.
    table: String,
    /// The row key, with key columns in braces: `gmv:{city}`. Default: the key's values between colons.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(title = "Key template")]
    key: Option<String>,
    /// The family of columns that are not written as `family:qualifier`. Default: the table's only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    family: Option<String>,
}

/// Writes a mapping's rows to an HBase table.
pub struct HbaseTarget {
    to: To,
    table: Hbase,
    pattern: KeyPattern,
    mapping: Mapping,
    /// The listed columns with their families.
    columns: OnceCell<Vec<String>>,
    /// Under `keep_first`, held from looking for rows until they are written.
    looking: Mutex<()>,
}

fn listed(shape: &Shape) -> Vec<String> {
    shape.columns[..shape.listed].iter().map(|column| column.name.clone()).collect()
}

impl HbaseTarget {
    pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Self, Problem> {
        let to: To = read_to(&mapping.to)?;
        let table = Hbase::open(connection, &to.table).map_err(unusable)?;
        let pattern = key_pattern(mapping, None)?;
        Ok(Self { to, table, pattern, mapping: mapping.clone(), columns: OnceCell::new(), looking: Mutex::default() })
    }

    fn row_key(&self, shape: &Shape, context: WriteContext<'_>, row: &Row) -> Result<String, StoreFailure> {
        let appended = shape.key.is_empty() && self.to.key.is_none();
        let key = if appended { row.id(context) } else { row.fill(&self.pattern, shape, self.mapping.zone())? };
        let unfit = || StoreFailure::Refused(message!("row-key-length", limit = MAX_ROW_KEY_BYTES));
        Some(key).filter(|key| (1..=MAX_ROW_KEY_BYTES).contains(&key.len())).ok_or_else(unfit)
    }
}

#[async_trait]
impl Target for HbaseTarget {
    fn batch_rows(&self) -> usize {
        1000
    }

    fn bulk(&self) -> Option<&dyn Bulk> {
        None
    }

    fn is_fenced(&self) -> bool {
        true
    }

    async fn inspect(&self, shape: &Shape) -> Result<Inspection, Fault> {
        let (names, family) = (listed(shape), self.to.family.as_deref());
        let Some(families) = self.table.families().await? else {
            let of = |name: &String| {
                name.split_once(':').map_or(family.unwrap_or(DEFAULT_FAMILY), |parts| parts.0).to_owned()
            };
            let families: std::collections::BTreeSet<String> = names.iter().map(of).collect();
            let families: Vec<_> = families.iter().map(|name| json!({"name": name})).collect();
            let create = json!({"name": self.table.name, "ColumnSchema": families}).to_string();
            return Ok(Inspection { create: Some(create), ..Inspection::default() });
        };
        let problem = |name: &String| Some(qualified(name, family, &families).err()?.option(format!("columns.{name}")));
        Ok(Inspection { problems: names.iter().filter_map(problem).collect(), ..Inspection::default() })
    }

    async fn create(&self, statement: &str) -> Result<(), Fault> {
        self.table.create(statement).await
    }

    /// Always false. Only a rewind of appended rows asks, and those are written again under the same keys in any case.
    async fn is_empty(&self) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure> {
        let qualify = async || self.table.qualify(&listed(shape), self.to.family.as_deref()).await;
        let columns = self.columns.get_or_try_init(qualify).await?;
        let keyed =
            decisive(rows, self.mapping.mode).into_iter().map(|row| Ok((self.row_key(shape, context, row)?, row)));
        let mut rows = keyed.collect::<Result<Vec<_>, StoreFailure>>()?;
        let _looking = if self.mapping.mode == Mode::KeepFirst {
            let looking = self.looking.lock().await;
            let present = self.table.get(&rows.iter().map(|(key, _)| key.as_str()).collect::<Vec<_>>()).await?;
            rows.retain(|(key, _)| !present.contains_key(key));
            Some(looking)
        } else {
            None
        };
        let (timestamp, mut puts, mut deletes) = (next_timestamp(), Vec::new(), Vec::new());
        context.lease.confirm().await?;
        for (key, row) in &rows {
            let (mut cells, mut nulls) = (Vec::new(), Vec::new());
            for (column, value) in columns.iter().zip(&row.values) {
                match value.text(self.mapping.zone()).filter(|_| !row.delete) {
                    Some(text) => cells.push((column.as_str(), text)),
                    None => nulls.push(column.as_str()),
                }
            }
            if !cells.is_empty() {
                puts.push((key.as_str(), cells));
            }
            if !nulls.is_empty() && !shape.key.is_empty() {
                deletes.push(async move { self.table.delete(key, &nulls, timestamp).await });
            }
        }
        if !puts.is_empty() {
            self.table.put(&puts, timestamp).await?;
        }
        Ok(stream::iter(deletes).buffer_unordered(CONCURRENT_REQUESTS).try_collect().await?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn batches_within_one_millisecond_have_rising_timestamps() {
        let (began, timestamps) = (now(), [(); 100].map(|()| next_timestamp()));
        assert!(began <= timestamps[0] && timestamps.is_sorted_by(|a, b| a < b));
    }
}
