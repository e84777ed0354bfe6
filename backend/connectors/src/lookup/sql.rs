//! Rows of a table, a batch of keys to a query. Of several rows with one key, the lowest stands.

use std::sync::Arc;

use async_trait::async_trait;
use parking_lot::Mutex;
use weir_model::{engine::Reply, fault::Fault, message::message, time::Tz, topology::Lookup, value::Value};

use super::{Source, field_names, table};
use crate::stores::{
    StoreFailure,
    cell::TableCell,
    sql::{Database, SqlColumn, SqlTable},
};

/// Looks keys up in a table of Postgres or MySQL.
pub struct SqlLookup<D> {
    database: D,
    table: String,
    key: Vec<String>,
    fields: Vec<String>,
    zone: Tz,
    /// Forgotten after a fault, since the table may have changed.
    columns: Mutex<Option<Arc<Columns>>>,
}

struct Columns {
    table: SqlTable,
    key: Vec<SqlColumn>,
    fields: Vec<SqlColumn>,
}

impl<D: Database> SqlLookup<D> {
    pub fn new(database: D, lookup: &Lookup, zone: Tz) -> Result<Self, Fault> {
        let (table, key) = (table(lookup)?.to_owned(), lookup.key.keys().cloned().collect());
        Ok(Self { database, table, key, fields: field_names(lookup), zone, columns: Mutex::default() })
    }

    async fn columns(&self) -> Result<Arc<Columns>, Fault> {
        if let Some(known) = self.columns.lock().clone() {
            return Ok(known);
        }
        let missing = || Fault::Permanent(message!("table-missing", table = self.table));
        let table = self.database.describe(&self.table).await?.ok_or_else(missing)?;
        let find = |names: &[String]| -> Result<Vec<_>, Fault> {
            names.iter().map(|name| table.column(name).cloned().map_err(Fault::from)).collect()
        };
        let columns = Arc::new(Columns { key: find(&self.key)?, fields: find(&self.fields)?, table });
        Ok(self.columns.lock().insert(columns).clone())
    }
}

#[async_trait]
impl<D: Database> Source for SqlLookup<D> {
    async fn fetch(&self, keys: &[Vec<Value>]) -> Result<Vec<Reply>, Fault> {
        let Columns { table, key, fields } = &*self.columns().await?;
        // A key that its columns cannot hold is in no row.
        let possible = keys.iter().enumerate().filter_map(|(place, values)| {
            let cells =
                values.iter().zip(key).map(|(value, column)| TableCell::equal_to(value, &column.about, self.zone));
            Some((place, cells.collect::<Option<Vec<_>>>()?))
        });
        let (places, cells): (Vec<_>, Vec<_>) = possible.unzip();
        let (mut answers, mut parts) = (vec![Reply::Missing; keys.len()], Vec::from_iter(Some(0..cells.len())));
        while let Some(part) = parts.pop().filter(|part| !part.is_empty()) {
            let middle = part.start + part.len() / 2;
            let outcome = match self.database.select(table, key, fields, &cells[part.clone()]).await {
                Ok(found) => {
                    found
                        .into_iter()
                        .for_each(|(index, texts)| answers[places[part.start + index]] = Reply::Found(texts));
                    Ok(())
                }
                Err(StoreFailure::Refused(_)) if part.len() > 1 => {
                    parts.extend([middle..part.end, part.start..middle]);
                    Ok(())
                }
                // One key was refused. If it does not fit its column's type, such as text that is no UUID, that is a
                // miss. If it fits, the error comes from elsewhere, such as a row of a view, and is a fault.
                Err(StoreFailure::Refused(reason)) => match self.database.holds(key, &cells[part]).await {
                    Ok(true) => Err(Fault::Permanent(reason)),
                    other => other.map(drop),
                },
                Err(StoreFailure::Fault(fault)) => Err(fault),
            };
            outcome.inspect_err(|_| *self.columns.lock() = None)?;
        }
        Ok(answers)
    }
}
