//! Reading a query's rows from Postgres or MySQL, on a connection of its own. It runs through the text protocol, in
//! which every type of either database arrives as text.

use std::time::Duration;

use futures::TryStreamExt;
use sqlx::{AssertSqlSafe, Column, ColumnIndex, Connection, Database, Decode, Executor, Row, TypeInfo};
use tokio::runtime::Handle;
use weir_model::fault::Fault;

use super::{ColumnKind, EachRow, Figures, TextCell, wanted_positions};
use crate::stores::{sql::driver_fault, within};

pub const LOGIN_TIMEOUT: Duration = Duration::from_secs(10);

/// What a column's text needs before it means the same as in another database.
#[derive(Clone)]
pub enum Mend {
    Nothing,
    TrimPadding,
    Append(String),
}

/// Statements that are ready to run, and whose columns are known.
pub struct Prepared<D: Database> {
    runtime: Handle,
    link: D::Connection,
    statements: Vec<String>,
    columns: Vec<(usize, ColumnKind, Mend)>,
    timeout: Duration,
}

pub fn fault(cause: sqlx::Error) -> Fault {
    match cause.as_database_error() {
        Some(refusal) => Fault::permanent(refusal.message()),
        None => driver_fault(cause),
    }
}

/// Each column's name and type.
pub fn described(columns: &[impl Column]) -> Vec<(String, String)> {
    columns.iter().map(|column| (column.name().to_owned(), column.type_info().name().to_owned())).collect()
}

fn kind_of(declared: &str) -> ColumnKind {
    match declared.trim_end_matches(" UNSIGNED") {
        "INT2" | "INT4" | "INT8" | "NUMERIC" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "DECIMAL"
        | "YEAR" | "BOOL" | "BOOLEAN" => ColumnKind::Exact,
        "FLOAT4" | "FLOAT8" | "FLOAT" | "DOUBLE" => ColumnKind::Float,
        "DATE" => ColumnKind::Date,
        "TIMESTAMP" | "TIMESTAMPTZ" | "DATETIME" => ColumnKind::Timestamp,
        _ => ColumnKind::Text,
    }
}

impl<D: Database> Prepared<D> {
    /// `mend` is given the name of a column's type.
    pub fn new(
        link: D::Connection,
        statements: Vec<String>,
        present: &[(String, String)],
        wanted: Option<&[String]>,
        mend: impl Fn(&str) -> Mend,
        timeout: Duration,
    ) -> Result<Self, Fault> {
        let column = |at: usize| (at, kind_of(&present[at].1), mend(&present[at].1));
        let columns = wanted_positions(wanted, present)?.into_iter().map(column).collect();
        Ok(Self { runtime: Handle::current(), link, statements, columns, timeout })
    }
}

impl<D: Database> Figures for Prepared<D>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'r> Option<&'r str>: Decode<'r, D>,
    usize: ColumnIndex<D::Row>,
{
    fn kinds(&self) -> Vec<ColumnKind> {
        self.columns.iter().map(|(_, kind, _)| *kind).collect()
    }

    fn read(self: Box<Self>, each: &mut EachRow<'_>) -> Result<(), Fault> {
        let Self { runtime, mut link, statements, columns, timeout } = *self;
        runtime.block_on(within(timeout, async move {
            for sql in statements {
                let mut rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(&mut link);
                while let Some(row) = rows.try_next().await.map_err(fault)? {
                    let cell = |(at, _, mend): &(usize, ColumnKind, Mend)| -> Result<TextCell, Fault> {
                        let text: Option<&str> = row.try_get_unchecked(*at).map_err(Fault::permanent)?;
                        Ok(text.map(|text| match mend {
                            Mend::Nothing => text.into(),
                            Mend::TrimPadding => text.trim_end_matches(' ').into(),
                            Mend::Append(offset) => format!("{text}{offset}").into(),
                        }))
                    };
                    each(&columns.iter().map(cell).collect::<Result<Vec<_>, _>>()?)?;
                }
            }
            // All is read; a goodbye only keeps the server's log quiet.
            let _ = link.close().await;
            Ok(())
        }))
    }
}
