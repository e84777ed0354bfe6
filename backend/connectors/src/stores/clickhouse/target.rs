//! Rows of a ClickHouse table. Keyed ones go to a `ReplacingMergeTree`, in which the last insert of a key stands.
//! Appended ones carry their batch's name as a token, by which the table passes over a batch that it has had.

use std::time::Duration;

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    connection::Connection,
    fault::Fault,
    mapping::{Mapping, Mode, SentBatch, TableColumn},
    message::message,
    problem::Problem,
    time::Tz,
    units::Interval,
};

use super::{
    client::{ClickHouse, literal, quote, quote_table},
    table::{Described, create_statement, describe, is_in_range},
};
use crate::{
    stores::{
        StoreFailure,
        cell::{TableCell, clock},
        sql::list,
    },
    targets::{
        Row, Shape, Target, WriteContext, bulk, json, read_to,
        rows::decisive,
        unusable, upsert_only,
        warehouse::{Warehouse, WarehouseTarget, note_query, read_note},
    },
};

/// A statement has at most 256 KiB by default, of which this much goes to the keys that it deletes.
const DELETE_BYTES: usize = 200_000;

/// A table of ClickHouse.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The table, as `name` or `database.name`.
    table: String,
    /// The least time between two batches of a partition. Each makes a part on disk. Default: `1s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("tuning" = true))]
    flush_every: Option<Interval>,
}

pub fn open(connection: &Connection, mapping: &Mapping) -> Result<impl Target + use<>, Problem> {
    upsert_only(mapping)?;
    let (To { table, flush_every }, server) = (read_to(&mapping.to)?, ClickHouse::open(connection).map_err(unusable)?);
    let flush_every = bulk::flush_interval(flush_every, Duration::from_secs(1))?;
    Ok(WarehouseTarget::new(ClickHouseWarehouse { server, zone: mapping.zone() }, table, flush_every))
}

struct ClickHouseWarehouse {
    server: ClickHouse,
    zone: Tz,
}

impl ClickHouseWarehouse {
    fn cell<'a>(&self, row: &'a Row, place: usize, columns: &[TableColumn]) -> Result<TableCell<'a>, StoreFailure> {
        let (column, cell) = (&columns[place], json::cell(&row.values[place], &columns[place], self.zone)?);
        if !is_in_range(&cell, column) {
            let TableColumn { name, declared, .. } = column;
            return Err(StoreFailure::Refused(message!("value-does-not-fit-column", text = cell, name, declared)));
        }
        Ok(cell)
    }

    /// The row's key in SQL, in the types of the table's columns.
    fn key_tuple(&self, shape: &Shape, row: &Row, columns: &[TableColumn]) -> Result<String, StoreFailure> {
        let value = |place: &usize| {
            let text = match self.cell(row, *place, columns)? {
                TableCell::Null => "null".to_owned(),
                TableCell::Instant(instant) => format!("toDateTime64('{}', 3, 'UTC')", clock(instant)),
                other => literal(&other.to_string()),
            };
            Ok(format!("cast({text}, {})", literal(&columns[*place].declared)))
        };
        Ok(format!("({})", shape.key.iter().map(value).collect::<Result<Vec<_>, StoreFailure>>()?.join(", ")))
    }

    async fn delete(
        &self,
        table: &str,
        shape: &Shape,
        columns: &[TableColumn],
        mut keys: &[String],
    ) -> Result<(), StoreFailure> {
        let names = list(shape.key.iter().map(|place| quote(&columns[*place].name)), ", ");
        while !keys.is_empty() {
            let mut bytes = 0;
            let fits = |key: &&String| {
                // Each key column adds 20 bytes, which keeps the statement below the limit of 50,000 syntax elements.
                bytes += key.len() + 20 * shape.key.len();
                bytes <= DELETE_BYTES
            };
            let (now, later) = keys.split_at(keys.iter().take_while(fits).count().max(1));
            let sql = format!("delete from {} where ({names}) in ({})", quote_table(table), now.join(", "));
            self.server.run(sql.into_bytes(), &[]).await?;
            keys = later;
        }
        Ok(())
    }
}

#[async_trait]
impl Warehouse for ClickHouseWarehouse {
    type Table = Described;

    async fn describe(&self, table: &str) -> Result<Option<Described>, Fault> {
        describe(&self.server, table).await
    }

    fn problems(&self, table: &Described, shape: &Shape) -> Vec<Problem> {
        table.problems(shape)
    }

    fn create_statement(&self, table: &str, shape: &Shape) -> String {
        create_statement(table, shape)
    }

    async fn execute(&self, statement: String) -> Result<(), Fault> {
        Ok(self.server.run(statement.into_bytes(), &[]).await?)
    }

    async fn gives_rows(&self, query: String) -> Result<bool, Fault> {
        Ok(!self.server.select(&query).await?.is_empty())
    }

    async fn load(
        &self,
        table: &str,
        batch: &str,
        shape: &Shape,
        columns: &[TableColumn],
        rows: &[Row],
    ) -> Result<(), StoreFailure> {
        let names = list(columns.iter().map(|column| quote(&column.name)), ", ");
        let head = format!("insert into {} ({names}) format JSONCompactEachRow\n", quote_table(table));
        let (mut insert, mut deletes) = (head.clone().into_bytes(), Vec::new());
        // Where a column takes two keys for one, the row that is inserted last stands.
        let mut rows = decisive(rows, Mode::Upsert);
        rows.sort_by_key(|row| row.offset);
        for row in rows {
            if row.delete {
                deletes.push(self.key_tuple(shape, row, columns)?);
                continue;
            }
            for (place, column) in columns.iter().enumerate() {
                insert.push(if place == 0 { b'[' } else { b',' });
                let cell = json::JsonCell(self.cell(row, place, columns)?, column);
                serde_json::to_writer(&mut insert, &cell).map_err(Fault::permanent)?;
            }
            insert.extend(b"]\n");
        }
        if insert.len() > head.len() {
            // Without a token ClickHouse goes by a batch's content, and would drop a key's return to an earlier value.
            let settings = [
                ("insert_deduplicate", "1"),
                ("insert_deduplication_token", batch),
                // An attempt that has timed out may still run, and must not land after the next batch.
                ("query_id", batch),
                ("async_insert", "0"),
                ("date_time_input_format", "best_effort"),
                ("input_format_allow_errors_num", "0"),
                ("input_format_allow_errors_ratio", "0"),
                // One block, which is taken or refused as a whole, and is the same in a second delivery.
                ("input_format_parallel_parsing", "0"),
                ("min_insert_block_size_rows", "1048576"),
                ("max_insert_block_size", "1048576"),
                ("max_partitions_per_insert_block", "0"),
            ];
            self.server.run(insert, &settings).await?;
        }
        self.delete(table, shape, columns, &deletes).await
    }

    fn create_notes_statement(&self, notes: &str) -> String {
        let columns = "mapping String, lane Int32, generation Int64, first_offset Int64, end_offset Int64";
        let engine = "ReplacingMergeTree order by (mapping, lane)";
        format!("create table if not exists {} ({columns}) engine = {engine}", quote_table(notes))
    }

    async fn last_note(&self, notes: &str, context: WriteContext<'_>) -> Result<Option<SentBatch>, Fault> {
        let row = self.server.select(&note_query(&format!("{} final", quote_table(notes)), context)).await?.pop();
        Ok(row.and_then(|row| read_note([0, 1, 2].map(|at| row.get(at).cloned()))))
    }

    async fn insert_note(&self, notes: &str, row: &str) -> Result<(), Fault> {
        let insert = format!("insert into {} values {row}", quote_table(notes));
        Ok(self.server.run(insert.into_bytes(), &[("async_insert", "0")]).await?)
    }
}
