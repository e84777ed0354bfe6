//! Writing to MySQL and MariaDB.

use async_trait::async_trait;
use sqlx::AssertSqlSafe;
use weir_model::{
    fault::Fault,
    message::message,
    time::{DAY, Tz, now, offset_at},
    value::Type,
};

use crate::{
    stores::{
        StoreFailure,
        cell::TableCell,
        mysql::{Mysql, bind, equal, failure, parameters, statements, text, unique_indexes},
        sql::{SqlColumn, list},
    },
    targets::{
        Shape,
        sql::{Dialect, OffsetEntry, TablePlan},
    },
};

/// The bytes that an index may have, and the most that a column other than text takes of them.
const INDEX_BYTES: usize = 3072;
const NUMBER_BYTES: usize = 20;
/// No release has had a lower default for `max_allowed_packet`.
const SMALLEST_PACKET_BYTES: usize = 1 << 20;

/// The collation that tells all text apart has another name in each of the two.
const EXACT_COLLATION: &str = "select collation_name from information_schema.collations
                               where collation_name in ('utf8mb4_0900_bin', 'utf8mb4_nopad_bin', 'utf8mb4_bin')
                               order by collation_name = 'utf8mb4_bin', collation_name desc";

#[async_trait]
impl Dialect for Mysql {
    type Tx = sqlx::MySqlTransaction<'static>;

    async fn types(&self, shape: &Shape, zone: Tz) -> Result<(Vec<String>, String), Fault> {
        let is_text = |place: &&usize| shape.columns[**place].kind.is_text();
        let texts = shape.key.iter().filter(is_text).count().max(1);
        let key_length = (INDEX_BYTES.saturating_sub(NUMBER_BYTES * shape.key.len()) / 4 / texts).min(512);
        let types = shape.columns.iter().enumerate().map(|(place, column)| match column.kind {
            kind if kind.is_text() && shape.key.contains(&place) => format!("varchar({key_length})"),
            Type::String => "longtext".to_owned(),
            Type::Int => "bigint".to_owned(),
            Type::Float => "double".to_owned(),
            Type::Decimal { precision, scale } => format!("decimal({precision},{})", scale.min(30)),
            Type::Bool => "boolean".to_owned(),
            Type::Date => "date".to_owned(),
            // As a key, a `datetime` would merge the hour that repeats when clocks go back. The explicit default keeps
            // old servers from adding `on update current_timestamp`.
            Type::Timestamp if shape.key.contains(&place) && changes_clocks(zone) => {
                "timestamp(3) not null default '1970-01-02 00:00:00'".to_owned()
            }
            Type::Timestamp => "datetime(3)".to_owned(),
            Type::Json | Type::Array(_) | Type::Map(_) | Type::Row(_) => "json".to_owned(),
        });
        let collation = sqlx::query(EXACT_COLLATION).fetch_one(&self.pool).await.map_err(failure)?;
        Ok((types.collect(), format!(" character set utf8mb4 collate {}", text(&collation, 0).unwrap_or_default())))
    }

    async fn run(&self, statement: String) -> Result<bool, StoreFailure> {
        Ok(sqlx::query(AssertSqlSafe(statement)).fetch_optional(&self.pool).await.map_err(failure)?.is_some())
    }

    async fn begin(&self) -> Result<Self::Tx, StoreFailure> {
        let tx = self.pool.begin().await.map_err(failure)?;
        let Some(refusal) = self.lax.get() else { return Ok(tx) };
        let remedy = message!("use-doris-connection");
        Err(Fault::Permanent(message!("mysql-not-strict", refusal, remedy)).into())
    }

    async fn lock_entry(
        tx: &mut Self::Tx,
        offsets_table: &str,
        mapping: &str,
        lane: i32,
    ) -> Result<OffsetEntry, StoreFailure> {
        let make = format!("insert into {offsets_table} values (?, ?, 0, 0) on duplicate key update lane = lane");
        sqlx::query(AssertSqlSafe(make)).bind(mapping).bind(lane).execute(&mut **tx).await.map_err(failure)?;
        let read =
            format!("select generation, next_offset from {offsets_table} where mapping = ? and lane = ? for update");
        sqlx::query_as(AssertSqlSafe(read)).bind(mapping).bind(lane).fetch_one(&mut **tx).await.map_err(failure)
    }

    async fn set_entry(
        tx: &mut Self::Tx,
        offsets_table: &str,
        mapping: &str,
        lane: i32,
        entry: OffsetEntry,
    ) -> Result<(), StoreFailure> {
        let sql = format!("update {offsets_table} set generation = ?, next_offset = ? where mapping = ? and lane = ?");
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
            list(columns.iter().enumerate().map(|(index, column)| format!(" and {}", equal(index, column))), "");
        for keys in statements(keys) {
            let sql = format!("delete t from {} join {table} t on {condition}{equal}", parameters(columns, keys.len()));
            bind(sql, keys).execute(&mut **tx).await.map_err(failure)?;
        }
        Ok(())
    }

    async fn insert(tx: &mut Self::Tx, plan: &TablePlan, rows: &[Vec<TableCell<'_>>]) -> Result<(), StoreFailure> {
        check_size(tx, rows).await?;
        let key = || plan.key.iter().map(|place| &plan.columns[*place]);
        let guards = key().filter(|column| column.collated).map(|column| guard(&column.name));
        let updates = guards.chain(plan.updated().map(|column| format!("{0} = values({0})", column.name)));
        let conflict = match (key().next(), list(updates, ", ")) {
            (None, _) => String::new(),
            (Some(first), updates) if updates.is_empty() => format!("on duplicate key update {0} = {0}", first.name),
            (Some(_), updates) => format!("on duplicate key update {updates}"),
        };
        let (names, row) =
            (plan.names(0..plan.columns.len()), format!("({})", vec!["?"; plan.columns.len()].join(",")));
        for rows in statements(rows) {
            let sql =
                format!("insert into {} ({names}) values {} {conflict}", plan.table, vec![&*row; rows.len()].join(","));
            bind(sql, rows).execute(&mut **tx).await.map_err(|error| explained(failure(error)))?;
        }
        // If the unique index has been dropped, MySQL appends duplicates without an error. So the indexes are checked
        // after the insert, when the table cannot change before the commit.
        if !plan.key.is_empty() && unique_indexes(&mut **tx, &plan.name).await? != plan.unique {
            return Err(Fault::Permanent(message!("unique-indexes-changed")).into());
        }
        Ok(())
    }

    async fn commit(tx: Self::Tx) -> Result<(), StoreFailure> {
        tx.commit().await.map_err(failure)
    }
}

fn changes_clocks(zone: Tz) -> bool {
    (1..12).any(|month| offset_at(zone, now() + month * 30 * DAY) != offset_at(zone, now()))
}

/// Refuses rows that exceed `max_allowed_packet`. The server would hang up on them, which would look like an outage.
async fn check_size(tx: &mut sqlx::MySqlTransaction<'_>, rows: &[Vec<TableCell<'_>>]) -> Result<(), StoreFailure> {
    let size = |cell: &TableCell<'_>| NUMBER_BYTES + if let TableCell::Text(text) = cell { text.len() } else { 0 };
    let bytes = statements(rows).map(|rows| rows.iter().flatten().map(size).sum()).max().unwrap_or(0_usize);
    if bytes > SMALLEST_PACKET_BYTES {
        let limit: u64 =
            sqlx::query_scalar("select @@max_allowed_packet").fetch_one(&mut **tx).await.map_err(failure)?;
        if bytes as u64 > limit {
            return Err(StoreFailure::Refused(message!("mysql-packet-too-large", limit)));
        }
    }
    Ok(())
}

const GUARD_ERROR: &str = "exp(";

/// An assignment that fails the statement if two different keys are equal under the column's collation. It overflows on
/// purpose, since an expression has no other way to raise an error.
fn guard(name: &str) -> String {
    let same = format!("cast({name} as binary) = cast(values({name}) as binary)");
    format!("{name} = if({same}, {name}, left({name}, {GUARD_ERROR}1000 + length({name}))))")
}

fn explained(failure: StoreFailure) -> StoreFailure {
    match failure {
        StoreFailure::Refused(reason) if reason.mentions("out of range") && reason.mentions(GUARD_ERROR) => {
            StoreFailure::Refused(message!("mysql-collation-collides"))
        }
        other => other,
    }
}
