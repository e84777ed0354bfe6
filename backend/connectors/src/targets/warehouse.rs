//! A table in ClickHouse, Doris or StarRocks. These take rows in named batches, and the last batch of each partition is
//! noted in a second table beside the first.

use std::time::Duration;

use async_trait::async_trait;
use tokio::sync::OnceCell;
use weir_model::{
    fault::Fault,
    mapping::{SentBatch, TableColumn},
    message::message,
    problem::Problem,
};

use super::{Bulk, Inspection, Row, Shape, Target, WriteContext, json};
use crate::stores::{
    StoreFailure,
    sql::{SqlTable, list},
};

/// The table beside the target in which batches are noted.
const BATCHES_TABLE: &str = "weir_batches";

/// What these stores do differently. Tables are named as in a mapping: `name` or `database.name`.
#[async_trait]
pub trait Warehouse: Send + Sync {
    type Table: Into<SqlTable> + Send;

    /// `None` if there is no such table.
    async fn describe(&self, table: &str) -> Result<Option<Self::Table>, Fault>;

    /// Why rows of this shape cannot be written to the table.
    fn problems(&self, table: &Self::Table, shape: &Shape) -> Vec<Problem>;

    fn create_statement(&self, table: &str, shape: &Shape) -> String;

    /// Runs a statement that gives no rows.
    async fn execute(&self, statement: String) -> Result<(), Fault>;

    async fn gives_rows(&self, query: String) -> Result<bool, Fault>;

    /// Writes the rows under the name `batch`. `columns` are the table's, one for each of the shape's.
    async fn load(
        &self,
        table: &str,
        batch: &str,
        shape: &Shape,
        columns: &[TableColumn],
        rows: &[Row],
    ) -> Result<(), StoreFailure>;

    /// The statement that creates the table of notes.
    fn create_notes_statement(&self, notes: &str) -> String;

    async fn last_note(&self, notes: &str, context: WriteContext<'_>) -> Result<Option<SentBatch>, Fault>;

    /// `row` is a list of values in SQL.
    async fn insert_note(&self, notes: &str, row: &str) -> Result<(), Fault>;
}

/// One mapping's table in such a store.
pub struct WarehouseTarget<W> {
    warehouse: W,
    table: String,
    flush_every: Duration,
    columns: OnceCell<Vec<TableColumn>>,
    /// Set once the table of notes is known to be there.
    has_notes: OnceCell<()>,
}

impl<W: Warehouse> WarehouseTarget<W> {
    pub fn new(warehouse: W, table: String, flush_every: Duration) -> Self {
        Self { warehouse, table, flush_every, columns: OnceCell::new(), has_notes: OnceCell::new() }
    }

    async fn describe(&self, table: &str) -> Result<Option<SqlTable>, Fault> {
        Ok(self.warehouse.describe(table).await?.map(Into::into))
    }

    async fn columns_for(&self, shape: &Shape) -> Result<Vec<TableColumn>, Fault> {
        let missing = || Fault::Permanent(message!("table-missing", table = self.table));
        json::columns_for(shape, &self.describe(&self.table).await?.ok_or_else(missing)?)
    }

    async fn ensure_notes(&self, notes: &str) -> Result<(), Fault> {
        match self.describe(notes).await? {
            Some(_) => Ok(()),
            None => self.warehouse.execute(self.warehouse.create_notes_statement(notes)).await,
        }
    }
}

#[async_trait]
impl<W: Warehouse> Target for WarehouseTarget<W> {
    fn batch_rows(&self) -> usize {
        100_000
    }

    fn bulk(&self) -> Option<&dyn Bulk> {
        Some(self)
    }

    fn is_fenced(&self) -> bool {
        false
    }

    async fn inspect(&self, shape: &Shape) -> Result<Inspection, Fault> {
        let Some(found) = self.warehouse.describe(&self.table).await? else {
            let create = Some(self.warehouse.create_statement(&self.table, shape));
            return Ok(Inspection { create, ..Inspection::default() });
        };
        let problems = self.warehouse.problems(&found, shape);
        let table: SqlTable = found.into();
        Ok(Inspection { problems, table: Some(table.view()), create: None })
    }

    async fn create(&self, statement: &str) -> Result<(), Fault> {
        self.warehouse.execute(statement.to_owned()).await
    }

    async fn is_empty(&self) -> Result<bool, Fault> {
        let Some(table) = self.describe(&self.table).await? else { return Ok(true) };
        Ok(!self.warehouse.gives_rows(format!("select 1 from {} limit 1", table.name)).await?)
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure> {
        let columns = self.columns.get_or_try_init(|| self.columns_for(shape)).await?;
        self.warehouse.load(&self.table, context.batch, shape, columns, rows).await
    }
}

#[async_trait]
impl<W: Warehouse> Bulk for WarehouseTarget<W> {
    fn flush_every(&self) -> Duration {
        self.flush_every
    }

    async fn last_batch(&self, context: WriteContext<'_>) -> Result<Option<SentBatch>, Fault> {
        self.warehouse.last_note(&batches_table(&self.table), context).await
    }

    async fn note_batch(&self, context: WriteContext<'_>, batch: SentBatch) -> Result<(), Fault> {
        let notes = batches_table(&self.table);
        self.has_notes.get_or_try_init(|| self.ensure_notes(&notes)).await?;
        self.warehouse.insert_note(&notes, &note_row(context, batch)).await
    }
}

/// The table of notes for `table` or `database.table`, in the same form.
fn batches_table(table: &str) -> String {
    list(table.split_once('.').map(|(database, _)| database).into_iter().chain([BATCHES_TABLE]), ".")
}

/// A note as a row of that table. A mapping's id has only letters and digits.
fn note_row(context: WriteContext<'_>, batch: SentBatch) -> String {
    let SentBatch { generation, first_offset, end_offset } = batch;
    format!("('{}', {}, {generation}, {first_offset}, {end_offset})", context.mapping, context.lane())
}

/// Gives the cells for [`read_note`].
pub(crate) fn note_query(table: &str, context: WriteContext<'_>) -> String {
    let which = format!("mapping = '{}' and lane = {}", context.mapping, context.lane());
    format!("select generation, first_offset, end_offset from {table} where {which}")
}

pub(crate) fn read_note(cells: [Option<String>; 3]) -> Option<SentBatch> {
    let [generation, first_offset, end_offset] = cells.map(|cell| cell?.parse().ok());
    Some(SentBatch { generation: generation?, first_offset: first_offset?, end_offset: end_offset? })
}
