//! Rows of a table of Doris or StarRocks, a batch to a load. A hidden column marks the deletes among them.

use std::time::Duration;

use async_trait::async_trait;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::{RawValue, to_raw_value};
use sqlx::mysql::MySqlRow;
use weir_model::{
    connection::Connection,
    fault::Fault,
    mapping::{Mapping, Mode, SentBatch, TableColumn},
    problem::Problem,
    time::Tz,
    units::Interval,
    value::{Column, Type},
};

use super::{DORIS, Product, load::Loader, table};
use crate::{
    stores::{
        StoreFailure,
        cell::TableCell,
        mysql::{Mysql, text},
        sql::{Database, SqlTable, list},
        within,
    },
    targets::{
        Row, Shape, Target, WriteContext, bulk, json, read_to,
        rows::decisive,
        unusable, upsert_only,
        warehouse::{Warehouse, WarehouseTarget, note_query, read_note},
    },
};

const STATEMENT_TIMEOUT: Duration = Duration::from_secs(30);

/// A table of Doris or StarRocks.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The table, as `name` or `database.name`.
    table: String,
    /// The least time between two batches of a partition. Each makes a version to compact. Default: `5s`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("tuning" = true))]
    flush_every: Option<Interval>,
}

pub fn open(connection: &Connection, mapping: &Mapping) -> Result<impl Target + use<>, Problem> {
    upsert_only(mapping)?;
    let (To { table, flush_every }, loader) = (read_to(&mapping.to)?, Loader::open(connection).map_err(unusable)?);
    let product = if connection.kind() == DORIS.name { Product::Doris } else { Product::StarRocks };
    let flush_every = bulk::flush_interval(flush_every, Duration::from_secs(5))?;
    let warehouse = DorisWarehouse { connection: connection.clone(), product, loader, zone: mapping.zone() };
    Ok(WarehouseTarget::new(warehouse, table, flush_every))
}

struct DorisWarehouse {
    connection: Connection,
    product: Product,
    loader: Loader,
    zone: Tz,
}

impl DorisWarehouse {
    async fn run(&self, statement: String) -> Result<Vec<MySqlRow>, Fault> {
        let run = async { table::rows(&mut Mysql::connect(&self.connection).await?, statement).await };
        within(STATEMENT_TIMEOUT, run).await
    }
}

/// A dummy value for a column outside a delete's key. A delete is checked like any row, so null may be refused.
fn filler(column: &TableColumn) -> TableCell<'static> {
    match column.kind {
        _ if column.nullable => TableCell::Null,
        Type::Date | Type::Timestamp => TableCell::Text("2000-01-01".into()),
        Type::Json if column.declared.starts_with("array") => TableCell::Text("[]".into()),
        Type::Json => TableCell::Text("{}".into()),
        _ => TableCell::Int(0),
    }
}

#[async_trait]
impl Warehouse for DorisWarehouse {
    type Table = SqlTable;

    async fn describe(&self, name: &str) -> Result<Option<SqlTable>, Fault> {
        let describe = async { table::describe(&mut Mysql::connect(&self.connection).await?, name).await };
        within(STATEMENT_TIMEOUT, describe).await
    }

    fn problems(&self, table: &SqlTable, shape: &Shape) -> Vec<Problem> {
        self.product.problems(shape, table)
    }

    fn create_statement(&self, table: &str, shape: &Shape) -> String {
        self.product.create_statement(table, shape)
    }

    async fn execute(&self, statement: String) -> Result<(), Fault> {
        self.run(statement).await.map(drop)
    }

    async fn gives_rows(&self, query: String) -> Result<bool, Fault> {
        Ok(!self.run(query).await?.is_empty())
    }

    async fn load(
        &self,
        table: &str,
        batch: &str,
        shape: &Shape,
        columns: &[TableColumn],
        rows: &[Row],
    ) -> Result<(), StoreFailure> {
        let marker = if self.product == Product::Doris { "__DORIS_DELETE_SIGN__" } else { "__op" };
        let marker = Some(marker).filter(|_| !shape.key.is_empty());
        let object = |row: &Row| {
            let mut members = IndexMap::<&str, Box<RawValue>>::new();
            for (place, (column, value)) in columns.iter().zip(&row.values).enumerate() {
                let is_given = !row.delete || shape.key.contains(&place);
                let cell = if is_given { json::cell(value, column, self.zone)? } else { filler(column) };
                members.insert(&column.name, to_raw_value(&json::JsonCell(cell, column)).unwrap_or_default());
            }
            members.extend(marker.zip(to_raw_value(&u8::from(row.delete)).ok()));
            Ok(serde_json::to_string(&members).unwrap_or_default())
        };
        let objects = decisive(rows, Mode::Upsert).into_iter().map(object).collect::<Result<Vec<_>, StoreFailure>>()?;
        let names = list(columns.iter().map(|column| Mysql::quote(&column.name)).chain(marker.map(String::from)), ",");
        let body = format!("[{}]", objects.join(","));
        self.loader.load(table, batch, &names, body, objects.len()).await
    }

    fn create_notes_statement(&self, notes: &str) -> String {
        let column = |name: &str| Column {
            name: name.to_owned(),
            kind: if name == "mapping" { Type::String } else { Type::Int },
        };
        let columns = ["mapping", "lane", "generation", "first_offset", "end_offset"].map(column).to_vec();
        self.create_statement(notes, &Shape { listed: columns.len(), columns, key: vec![0, 1], settled: true })
    }

    async fn last_note(&self, notes: &str, context: WriteContext<'_>) -> Result<Option<SentBatch>, Fault> {
        let Some(notes) = self.describe(notes).await? else { return Ok(None) };
        let row = self.run(note_query(&notes.name, context)).await?.pop();
        Ok(row.and_then(|row| read_note([0, 1, 2].map(|at| text(&row, at)))))
    }

    async fn insert_note(&self, notes: &str, row: &str) -> Result<(), Fault> {
        self.execute(format!("insert into {} values {row}", Mysql::quote_table(notes))).await
    }
}
