//! A ClickHouse table: its columns' types, and whether its engine can keep each row once.

use weir_model::{
    fault::Fault,
    mapping::TableColumn,
    message::message,
    problem::Problem,
    time::Millis,
    value::{Column, Type},
};

use super::client::{ClickHouse, literal, quote, quote_table};
use crate::{
    stores::{
        cell::TableCell,
        sql::{SqlColumn, SqlTable, list},
    },
    targets::{Shape, json::has_key, sql::checks},
};

/// How many of its last inserts a table without replicas remembers the names of.
const REMEMBER_INSERTS: &str = "non_replicated_deduplication_window = 1000";

/// A table as ClickHouse describes it, with its engine.
pub struct Described {
    /// Its one unique index, if it has any, is the sorting key of a `ReplacingMergeTree`.
    pub table: SqlTable,
    engine: String,
    definition: String,
}

impl From<Described> for SqlTable {
    fn from(described: Described) -> Self {
        described.table
    }
}

/// A type without `Nullable` and `LowCardinality` around it.
fn bare(declared: &str) -> &str {
    let inner = ["LowCardinality(", "Nullable("].iter().find_map(|it| declared.strip_prefix(it)?.strip_suffix(')'));
    inner.map_or(declared, bare)
}

pub fn kind_of(declared: &str) -> Type {
    match bare(declared).split(|c: char| !c.is_ascii_alphabetic()).next().unwrap_or_default() {
        "Int" | "UInt" => Type::Int,
        "Float" => Type::Float,
        "Decimal" => Type::Decimal { precision: Type::MAX_PRECISION, scale: 10 },
        "Bool" => Type::Bool,
        "Date" => Type::Date,
        "DateTime" => Type::Timestamp,
        "Array" | "Map" | "Tuple" | "JSON" => Type::Json,
        _ => Type::String,
    }
}

/// Whether the cell is in the range of the column's type. ClickHouse would silently wrap it around otherwise.
pub fn is_in_range(cell: &TableCell<'_>, column: &TableColumn) -> bool {
    /// 1900 and 2300.
    const WIDE: std::ops::Range<Millis> = -2_208_988_800_000..10_413_792_000_000;
    let declared = bare(&column.declared);
    match cell {
        TableCell::Int(number) => {
            let bits = declared.trim_start_matches(char::is_alphabetic).parse().unwrap_or(64_u32).min(64);
            let least = if declared.starts_with('U') { 0 } else { -(1_i128 << (bits - 1)) };
            (least..least + (1 << bits)).contains(&i128::from(*number))
        }
        TableCell::Instant(instant) if declared.starts_with("DateTime64") => WIDE.contains(instant),
        TableCell::Instant(instant) => (0..1000 << 32).contains(instant),
        TableCell::Text(date) if declared == "Date" => ("1970-01-01"..="2149-06-06").contains(&date.as_ref()),
        TableCell::Text(date) if declared == "Date32" => ("1900-01-01"..="2299-12-31").contains(&date.as_ref()),
        _ => true,
    }
}

pub async fn describe(server: &ClickHouse, name: &str) -> Result<Option<Described>, Fault> {
    let split = name.split_once('.').map(|(database, table)| (literal(database), table));
    let (database, table) = split.unwrap_or(("currentDatabase()".to_owned(), name));
    let which = |column: &str| format!("where database = {database} and {column} = {}", literal(table));
    let about = format!("select engine, engine_full, sorting_key from system.tables {}", which("name"));
    let about = server.select(&about).await?.pop().and_then(|row| <[String; 3]>::try_from(row).ok());
    let Some([engine, definition, sorting_key]) = about else { return Ok(None) };
    let columns = format!("select name, type, default_kind from system.columns {} order by position", which("table"));
    let column = |row: Vec<String>| {
        let [name, declared, default] = row.try_into().ok().filter(|row: &[String; 3]| row[2] != "ALIAS")?;
        let nullable = declared.trim_start_matches("LowCardinality(").starts_with("Nullable(");
        // Every column has a default, if only its type's zero.
        let about = TableColumn { name, kind: kind_of(&declared), declared, nullable, has_default: true };
        (default != "MATERIALIZED").then(|| SqlColumn {
            name: quote(&about.name),
            cast: String::new(),
            collated: false,
            about,
        })
    };
    let columns = server.select(&columns).await?.into_iter().filter_map(column).collect();
    let key = sorting_key.trim_matches(['(', ')']).split(", ").map(|name| name.trim_matches('`').to_owned()).collect();
    let unique = Vec::from_iter(engine.ends_with("ReplacingMergeTree").then_some(key));
    Ok(Some(Described { table: SqlTable { name: quote_table(name), columns, unique }, engine, definition }))
}

impl Described {
    pub fn problems(&self, shape: &Shape) -> Vec<Problem> {
        let (engine, key) = (&self.engine, self.table.unique.first());
        let is_replicated = engine.starts_with("Replicated") || engine.starts_with("Shared");
        let window = self.definition.split_once("non_replicated_deduplication_window = ");
        let remembers = is_replicated || window.is_some_and(|(_, size)| !size.starts_with('0'));
        let problem = match key {
            _ if !engine.ends_with("MergeTree") => {
                Problem::new(message!("clickhouse-engine-repeats", engine), message!("write-to-merge-tree"))
                    .option("to.table")
            }
            Some(key) if !has_key(shape, &self.table, key) => {
                Problem::new(message!("table-key-differs", key = key.join(", ")), message!("use-table-key"))
                    .option("key")
            }
            None if !shape.key.is_empty() => Problem::new(
                message!("clickhouse-engine-keeps-versions", engine),
                message!("write-to-replacing-merge-tree"),
            )
            .option("key"),
            None if !remembers => Problem::new(
                message!("table-would-repeat-batch"),
                message!("run-alter-table", setting = REMEMBER_INSERTS, name = self.table.name),
            )
            .option("to.table"),
            _ => return checks::fit(shape, &self.table),
        };
        vec![problem]
    }
}

pub fn create_statement(table: &str, shape: &Shape) -> String {
    let column = |(place, column): (usize, &Column)| {
        let kind = match column.kind {
            Type::Int => "Int64".to_owned(),
            Type::Float => "Float64".to_owned(),
            Type::Decimal { precision, scale } => format!("Decimal({precision}, {scale})"),
            Type::Bool => "Bool".to_owned(),
            Type::Date => "Date32".to_owned(),
            Type::Timestamp => "DateTime64(3)".to_owned(),
            Type::String | Type::Json | Type::Array(_) | Type::Map(_) | Type::Row(_) => "String".to_owned(),
        };
        let kind = if shape.key.contains(&place) { kind } else { format!("Nullable({kind})") };
        format!("{} {kind}", quote(&column.name))
    };
    let engine = match list(shape.key.iter().map(|place| quote(&shape.columns[*place].name)), ", ") {
        key if key.is_empty() => format!("MergeTree order by tuple() settings {REMEMBER_INSERTS}"),
        key => format!("ReplacingMergeTree order by ({key})"),
    };
    let columns = list(shape.columns.iter().enumerate().map(column), ",\n  ");
    format!("create table if not exists {} (\n  {columns}\n) engine = {engine}", quote_table(table))
}
