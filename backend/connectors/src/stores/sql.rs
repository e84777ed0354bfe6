//! What Postgres and MySQL have in common.

use std::time::Duration;

use async_trait::async_trait;
use sqlx::{Database as Driver, pool::PoolOptions};
use weir_model::{
    fault::Fault,
    mapping::{Table, TableColumn},
    message::message,
    problem::Problem,
};

use super::{CONNECT_TIMEOUT, MAX_CONNECTIONS, StoreFailure, cell::TableCell};

/// A server ends a session that is silent for this long in a transaction, as that of a frozen node is.
pub const SILENCE_SECONDS: u64 = 10;

/// A column of a table in a SQL database.
#[derive(Debug, Clone)]
pub struct SqlColumn {
    pub about: TableColumn,
    /// The name, quoted.
    pub name: String,
    /// SQL that gives a parameter this column's type, with `?` for the parameter. It never cuts a value short.
    pub cast: String,
    /// Whether it holds text, which its collation may take for equal to other text.
    pub collated: bool,
}

/// A table in a SQL database, as its catalog describes it.
#[derive(Debug, Clone)]
pub struct SqlTable {
    /// The name, quoted.
    pub name: String,
    pub columns: Vec<SqlColumn>,
    /// The columns of each unique index.
    pub unique: Vec<Vec<String>>,
}

impl SqlTable {
    /// Finds a column by its name, or else by its name in another letter case.
    pub fn column(&self, name: &str) -> Result<&SqlColumn, Problem> {
        let find = |same: &dyn Fn(&str) -> bool| self.columns.iter().find(|column| same(&column.about.name));
        find(&|known| known == name).or_else(|| find(&|known| known.to_lowercase() == name.to_lowercase())).ok_or_else(
            || {
                Problem::unknown(
                    message!("noun-table-column"),
                    name,
                    self.columns.iter().map(|column| column.about.name.as_str()),
                )
            },
        )
    }

    pub fn view(&self) -> Table {
        Table { columns: self.columns.iter().map(|column| column.about.clone()).collect(), unique: self.unique.clone() }
    }
}

/// What lookups and mappings both ask of a SQL database.
#[async_trait]
pub trait Database: Send + Sync {
    const QUOTE: char;

    /// `None` if there is no such table.
    async fn describe(&self, table: &str) -> Result<Option<SqlTable>, Fault>;

    /// For each of `keys` that the table has, its index and the text of `fields`.
    async fn select(
        &self,
        table: &SqlTable,
        key: &[SqlColumn],
        fields: &[SqlColumn],
        keys: &[Vec<TableCell<'_>>],
    ) -> Result<Vec<(usize, Vec<Option<String>>)>, StoreFailure>;

    /// Whether `keys` are values of the types of `key`.
    async fn holds(&self, key: &[SqlColumn], keys: &[Vec<TableCell<'_>>]) -> Result<bool, Fault>;

    fn quote(name: &str) -> String {
        let quote = Self::QUOTE.to_string();
        format!("{quote}{}{quote}", name.replace(&quote, &quote.repeat(2)))
    }

    /// Quotes `table` or `schema.table`.
    fn quote_table(table: &str) -> String {
        list(table.splitn(2, '.').map(Self::quote), ".")
    }
}

pub fn list(items: impl IntoIterator<Item = impl Into<String>>, separator: &str) -> String {
    items.into_iter().map(Into::into).collect::<Vec<String>>().join(separator)
}

/// Groups `(index, column)` pairs, which come in order.
pub fn indexes(pairs: Vec<(String, String)>) -> Vec<Vec<String>> {
    pairs.chunk_by(|a, b| a.0 == b.0).map(|index| index.iter().map(|(_, column)| column.clone()).collect()).collect()
}

pub fn pool_options<D: Driver>() -> PoolOptions<D> {
    PoolOptions::new()
        .max_connections(MAX_CONNECTIONS as u32)
        .acquire_timeout(CONNECT_TIMEOUT * 2)
        .idle_timeout(Duration::from_secs(60))
}

/// For an error that did not come from the database itself.
pub fn driver_fault(error: sqlx::Error) -> Fault {
    match error {
        sqlx::Error::PoolTimedOut => Fault::Transient(message!("database-accepts-no-connections")),
        sqlx::Error::Configuration(cause) => Fault::Permanent(message!("connection-url-unusable", cause)),
        sqlx::Error::Tls(cause) if is_outdated_tls(&cause.to_string()) => {
            Fault::Permanent(message!("tls-too-old", cause))
        }
        other => Fault::transient(other),
    }
}

/// OpenSSL tells the reasons for a failed handshake apart only in words.
fn is_outdated_tls(cause: &str) -> bool {
    let signs = ["unsupported protocol", "protocol version", "wrong version", "key too small", "handshake failure"];
    signs.iter().any(|sign| cause.contains(sign))
}
