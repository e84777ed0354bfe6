//! Writing to Postgres.

use async_trait::async_trait;
use sqlx::AssertSqlSafe;
use weir_model::{fault::Fault, time::Tz, value::Type};

use crate::{
    stores::{
        StoreFailure,
        cell::TableCell,
        postgres::{Postgres, bind, failure, unnest, unnested},
        sql::{SqlColumn, list},
    },
    targets::{
        Shape,
        sql::{Dialect, OffsetEntry, TablePlan},
    },
};

#[async_trait]
impl Dialect for Postgres {
    type Tx = sqlx::PgTransaction<'static>;

    async fn types(&self, shape: &Shape, _: Tz) -> Result<(Vec<String>, String), Fault> {
        let types = shape.columns.iter().map(|column| match column.kind {
            Type::String => "text".to_owned(),
            Type::Int => "bigint".to_owned(),
            Type::Float => "double precision".to_owned(),
            Type::Decimal { precision, scale } => format!("numeric({precision},{scale})"),
            Type::Bool => "boolean".to_owned(),
            Type::Date => "date".to_owned(),
            Type::Timestamp => "timestamptz".to_owned(),
            Type::Json | Type::Array(_) | Type::Map(_) | Type::Row(_) => "jsonb".to_owned(),
        });
        Ok((types.collect(), String::new()))
    }

    async fn run(&self, statement: String) -> Result<bool, StoreFailure> {
        let mut tx = self.transaction().await?;
        let row = sqlx::query(AssertSqlSafe(statement)).fetch_optional(&mut *tx).await.map_err(failure)?;
        tx.commit().await.map_err(failure)?;
        Ok(row.is_some())
    }

    async fn begin(&self) -> Result<Self::Tx, StoreFailure> {
        self.transaction().await
    }

    async fn lock_entry(
        tx: &mut Self::Tx,
        offsets_table: &str,
        mapping: &str,
        lane: i32,
    ) -> Result<OffsetEntry, StoreFailure> {
        let sql = format!(
            "insert into {offsets_table} values ($1, $2, 0, 0) on conflict (mapping, lane) do update set lane = $2 \
             returning generation, next_offset"
        );
        sqlx::query_as(AssertSqlSafe(sql)).bind(mapping).bind(lane).fetch_one(&mut **tx).await.map_err(failure)
    }

    async fn set_entry(
        tx: &mut Self::Tx,
        offsets_table: &str,
        mapping: &str,
        lane: i32,
        entry: OffsetEntry,
    ) -> Result<(), StoreFailure> {
        let sql =
            format!("update {offsets_table} set generation = $1, next_offset = $2 where mapping = $3 and lane = $4");
        let update = sqlx::query(AssertSqlSafe(sql)).bind(entry.generation).bind(entry.next_offset);
        update.bind(mapping).bind(lane).execute(&mut **tx).await.map(drop).map_err(failure)
    }

    async fn delete(
        tx: &mut Self::Tx,
        table: &str,
        columns: &[SqlColumn],
        condition: &str,
        keys: &[Vec<TableCell<'_>>],
    ) -> Result<(), StoreFailure> {
        let equal =
            |(index, column): (usize, &SqlColumn)| format!(" and t.{} = {}", column.name, unnested(index, column));
        let using = if columns.is_empty() { String::new() } else { format!("using {}", unnest(columns)) };
        let sql = format!(
            "delete from {table} t {using} where {condition}{}",
            list(columns.iter().enumerate().map(equal), "")
        );
        bind(sql, columns, keys).execute(&mut **tx).await.map(drop).map_err(failure)
    }

    async fn insert(tx: &mut Self::Tx, plan: &TablePlan, rows: &[Vec<TableCell<'_>>]) -> Result<(), StoreFailure> {
        let values = list(plan.columns.iter().enumerate().map(|(index, column)| unnested(index, column)), ", ");
        let updates = list(plan.updated().map(|column| format!("{0} = excluded.{0}", column.name)), ", ");
        let conflict = match plan.names(plan.key.clone()) {
            key if key.is_empty() => String::new(),
            key if updates.is_empty() => format!("on conflict ({key}) do nothing"),
            key => format!("on conflict ({key}) do update set {updates}"),
        };
        let (table, names, source) = (&plan.table, plan.names(0..plan.columns.len()), unnest(&plan.columns));
        let sql = format!("insert into {table} ({names}) select {values} from {source} {conflict}");
        bind(sql, &plan.columns, rows).execute(&mut **tx).await.map(drop).map_err(failure)
    }

    async fn commit(tx: Self::Tx) -> Result<(), StoreFailure> {
        tx.commit().await.map_err(failure)
    }
}
