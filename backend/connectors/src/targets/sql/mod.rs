//! A table in a SQL database.
//!
//! A batch is one transaction, which also moves its partition's entry in the table [`OFFSETS_TABLE`]. Rows below that
//! entry are passed over, so neither a second delivery nor a node that wakes from a freeze changes anything.

pub(crate) mod checks;
mod keys;

use std::{collections::BTreeMap, time::Duration};

use async_trait::async_trait;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::OnceCell;
use weir_model::{
    fault::Fault,
    mapping::{Mapping, Mode},
    message::{Worded, message},
    problem::Problem,
    time::Tz,
    value::Value,
};

use super::{Bulk, Inspection, Row, Shape, Target, WriteContext, read_to, rows::decisive};
use crate::stores::{
    StoreFailure,
    cell::TableCell,
    sql::{Database, SqlColumn, list},
    within,
};

const OFFSETS_TABLE: &str = "weir_delivered";
const WRITE_TIMEOUT: Duration = Duration::from_secs(120);
const INSPECT_TIMEOUT: Duration = Duration::from_secs(15);

/// A table in a SQL database.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The table, as `name` or `schema.name`.
    pub table: String,
}

/// Where rows go, in the database's own names.
pub struct TablePlan {
    pub table: String,
    /// One for each of the shape's columns.
    pub columns: Vec<SqlColumn>,
    pub key: Vec<usize>,
    /// The table as the mapping names it, and its unique indexes when it was checked.
    pub name: String,
    pub unique: Vec<Vec<String>>,
    /// Whether keys that differ may be stored alike.
    merges_keys: bool,
    mode: Mode,
    /// `None` where the user may not keep one.
    offsets_table: Option<String>,
}

impl TablePlan {
    pub fn names(&self, places: impl IntoIterator<Item = usize>) -> String {
        list(places.into_iter().map(|place| &self.columns[place].name), ", ")
    }

    /// The columns that a newer row overwrites.
    pub fn updated(&self) -> impl Iterator<Item = &SqlColumn> {
        let places = (0..self.columns.len()).filter(|place| self.mode == Mode::Upsert && !self.key.contains(place));
        places.map(|place| &self.columns[place])
    }
}

/// A generation and the next offset, as the table of offsets has them for one [`WriteContext::lane`].
#[derive(sqlx::FromRow)]
pub struct OffsetEntry {
    pub generation: i64,
    pub next_offset: i64,
}

/// What the databases say differently.
#[async_trait]
pub trait Dialect: Database {
    type Tx: Send;

    /// Each column's type in a new table, and what follows the closing parenthesis.
    async fn types(&self, shape: &Shape, zone: Tz) -> Result<(Vec<String>, String), Fault>;

    /// Runs one statement, and says whether it gave a row.
    async fn run(&self, statement: String) -> Result<bool, StoreFailure>;

    async fn begin(&self) -> Result<Self::Tx, StoreFailure>;

    /// Locks a lane's entry, which is made if it is new.
    async fn lock_entry(
        tx: &mut Self::Tx,
        offsets_table: &str,
        mapping: &str,
        lane: i32,
    ) -> Result<OffsetEntry, StoreFailure>;

    async fn set_entry(
        tx: &mut Self::Tx,
        offsets_table: &str,
        mapping: &str,
        lane: i32,
        entry: OffsetEntry,
    ) -> Result<(), StoreFailure>;

    /// Deletes the rows of `table` that hold one of `keys` in `columns`, and meet `condition` as `t`.
    async fn delete(
        tx: &mut Self::Tx,
        table: &str,
        columns: &[SqlColumn],
        condition: &str,
        keys: &[Vec<TableCell<'_>>],
    ) -> Result<(), StoreFailure>;

    async fn insert(tx: &mut Self::Tx, plan: &TablePlan, rows: &[Vec<TableCell<'_>>]) -> Result<(), StoreFailure>;

    async fn commit(tx: Self::Tx) -> Result<(), StoreFailure>;
}

/// Writes a mapping's rows to a table of Postgres or MySQL.
pub struct SqlTarget<D> {
    database: D,
    table: String,
    mode: Mode,
    zone: Tz,
    plan: OnceCell<TablePlan>,
}

impl<D: Dialect> SqlTarget<D> {
    pub fn new(database: D, mapping: &Mapping) -> Result<Self, Problem> {
        let To { table } = read_to(&mapping.to)?;
        Ok(Self { database, table, mode: mapping.mode, zone: mapping.zone(), plan: OnceCell::new() })
    }

    async fn create_statement(&self, shape: &Shape) -> Result<String, Fault> {
        let (types, options) = self.database.types(shape, self.zone).await?;
        let name = |place: usize| D::quote(&shape.columns[place].name);
        let columns = types.iter().enumerate().map(|(place, kind)| format!("{} {kind}", name(place)));
        let key = list(shape.key.iter().map(|place| name(*place)), ", ");
        let lines = list(columns.chain((!key.is_empty()).then(|| format!("primary key ({key})"))), ",\n  ");
        Ok(format!("create table if not exists {} (\n  {lines}\n){options}", D::quote_table(&self.table)))
    }

    async fn plan(&self, shape: &Shape) -> Result<TablePlan, Fault> {
        let missing = || Fault::Permanent(message!("table-missing", table = self.table));
        let table = self.database.describe(&self.table).await?.ok_or_else(missing)?;
        let columns = shape.columns.iter().map(|column| table.column(&column.name).cloned().map_err(Fault::from));
        let columns: Vec<SqlColumn> = columns.collect::<Result<_, _>>()?;
        if let Some(problem) = checks::fit(shape, &table).first() {
            return Err(Fault::Permanent(problem.message()));
        }
        Ok(TablePlan {
            table: table.name,
            name: self.table.clone(),
            unique: table.unique,
            merges_keys: !shape.key.iter().all(|at| keys::keeps_apart(shape.columns[*at].kind, &columns[*at].about)),
            columns,
            key: shape.key.clone(),
            mode: self.mode,
            offsets_table: self.offsets_table().await?,
        })
    }

    /// The table of offsets beside the table, made if it is missing.
    async fn offsets_table(&self) -> Result<Option<String>, Fault> {
        let schema = self.table.split_once('.').map(|(schema, _)| schema);
        let offsets_table = D::quote_table(&list(schema.into_iter().chain([OFFSETS_TABLE]), "."));
        let create = format!(
            "create table if not exists {offsets_table} (mapping varchar(40), lane integer, generation bigint not null, \
             next_offset bigint not null, primary key (mapping, lane))"
        );
        // Only an outage counts. The table may exist although this fails: another node may have just made it, or an
        // admin for a user who may not create tables.
        if let Err(StoreFailure::Fault(outage @ Fault::Transient(_))) = self.database.run(create).await {
            return Err(outage);
        }
        match self
            .database
            .run(format!("update {offsets_table} set lane = lane where false"))
            .await
            .map_err(Fault::from)
        {
            Err(Fault::Permanent(cause)) => {
                tracing::warn!("after a crash, rows may be written to `{}` again: {cause}", self.table);
                Ok(None)
            }
            other => other.map(|_| Some(offsets_table)),
        }
    }

    fn cells<'a>(&self, plan: &TablePlan, row: &'a Row, places: &[usize]) -> Result<Vec<TableCell<'a>>, StoreFailure> {
        let cell = |place: &usize| {
            let (value, column) = (&row.values[*place], &plan.columns[*place].about);
            if plan.key.contains(place) {
                keys::key_cell(value, column, self.zone)
            } else {
                TableCell::new(value, column, self.zone)
            }
        };
        places.iter().map(cell).collect::<Result<_, _>>().map_err(StoreFailure::Refused)
    }

    /// Writes a batch's deletes and inserts. Nulls never conflict in a unique index, so a row with a null in its key is
    /// deleted and then inserted.
    async fn apply(&self, tx: &mut D::Tx, plan: &TablePlan, rows: &[Row]) -> Result<(), StoreFailure> {
        let all: Vec<usize> = (0..plan.columns.len()).collect();
        let (mut inserts, mut deletes) = (Vec::with_capacity(rows.len()), BTreeMap::<_, Vec<_>>::new());
        let mut rows = decisive(rows, plan.mode);
        if plan.merges_keys {
            let texts = |cells: Vec<TableCell<'_>>| {
                cells.iter().map(|it| (*it != TableCell::Null).then(|| it.to_string())).collect()
            };
            keys::merge_alike(&mut rows, plan.mode, |row| self.cells(plan, row, &plan.key).map(texts))?;
        }
        for row in rows {
            let is_null = |place: &usize| row.values[*place] == Value::Null;
            if row.delete || plan.key.iter().any(is_null) {
                if plan.mode == Mode::KeepFirst {
                    return Err(StoreFailure::Refused(message!("keep-first-with-null-key")));
                }
                let (nulls, others): (Vec<usize>, Vec<usize>) = plan.key.iter().copied().partition(is_null);
                let key = self.cells(plan, row, &others)?;
                deletes.entry((nulls, others)).or_default().push(key);
            }
            if !row.delete {
                inserts.push(self.cells(plan, row, &all)?);
            }
        }
        for ((nulls, others), keys) in &deletes {
            let is_null = nulls.iter().map(|place| format!("t.{} is null", plan.columns[*place].name));
            let condition = list(is_null.chain(["true".to_owned()]), " and ");
            let columns: Vec<_> = others.iter().map(|place| plan.columns[*place].clone()).collect();
            D::delete(tx, &plan.table, &columns, &condition, keys).await?;
        }
        if inserts.is_empty() { Ok(()) } else { D::insert(tx, plan, &inserts).await }
    }

    async fn transact(&self, shape: &Shape, context: WriteContext<'_>, mut rows: &[Row]) -> Result<(), StoreFailure> {
        let plan = self.plan.get_or_try_init(|| self.plan(shape)).await?;
        let mut tx = self.database.begin().await?;
        if let Some(offsets_table) = &plan.offsets_table {
            let number = context.lane();
            let entry = D::lock_entry(&mut tx, offsets_table, context.mapping, number).await.map_err(Fault::from)?;
            if entry.generation > context.generation {
                // The table has seen a later generation. Either another node has taken over, and `confirm` fails, or
                // Weir does not know of that rewind. Going on would then silently skip every row.
                context.lease.confirm().await?;
                let remedy = message!("rewind-with-append-again");
                return Err(Fault::Permanent(message!("table-rewound-unknown", remedy)).into());
            }
            if entry.generation == context.generation {
                rows = &rows[rows.partition_point(|row| row.offset < entry.next_offset)..];
            }
            let Some(last) = rows.last() else { return Ok(()) };
            let entry = OffsetEntry { generation: context.generation, next_offset: last.offset + 1 };
            D::set_entry(&mut tx, offsets_table, context.mapping, number, entry).await?;
        }
        self.apply(&mut tx, plan, rows).await?;
        D::commit(tx).await
    }
}

#[async_trait]
impl<D: Dialect> Target for SqlTarget<D> {
    fn batch_rows(&self) -> usize {
        8192
    }

    fn bulk(&self) -> Option<&dyn Bulk> {
        None
    }

    fn is_fenced(&self) -> bool {
        self.plan.get().is_some_and(|plan| plan.offsets_table.is_some())
    }

    async fn inspect(&self, shape: &Shape) -> Result<Inspection, Fault> {
        Ok(match within(INSPECT_TIMEOUT, self.database.describe(&self.table)).await? {
            Some(table) => Inspection { problems: checks::fit(shape, &table), table: Some(table.view()), create: None },
            None => {
                let create = within(INSPECT_TIMEOUT, self.create_statement(shape)).await?;
                Inspection { create: Some(create), ..Inspection::default() }
            }
        })
    }

    async fn create(&self, statement: &str) -> Result<(), Fault> {
        Ok(within(INSPECT_TIMEOUT, self.database.run(statement.to_owned())).await.map(drop)?)
    }

    async fn is_empty(&self) -> Result<bool, Fault> {
        let Some(table) = within(INSPECT_TIMEOUT, self.database.describe(&self.table)).await? else { return Ok(true) };
        Ok(!within(INSPECT_TIMEOUT, self.database.run(format!("select 1 from {} limit 1", table.name))).await?)
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure> {
        within(WRITE_TIMEOUT, self.transact(shape, context, rows)).await
    }
}
