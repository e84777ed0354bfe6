//! The stores that a sink mapping writes to. A new one is a file here and a line in [`open`].
//!
//! A target gets the rows of one partition in order, and may get them again after a crash. When it
//! refuses a batch, it is given the halves, until the row that it refuses stands alone.

mod hbase;
mod http;
mod kafka;
mod redis;
mod rows;
mod sql;

use async_trait::async_trait;
use weir_model::{
    connection::{Connection, Kind},
    fault::Fault,
    mapping::{Mapping, Mode, Table},
    problem::Problem,
};

pub use self::rows::{Lease, Row, Shape, WriteContext};
pub use crate::stores::{Failure, MAX_CONNECTIONS, cell::Cell};
use crate::stores::{mysql::Mysql, postgres::Postgres};

/// Checks the mapping's options for this kind of store. It connects when it is first used.
pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Box<dyn Target>, Problem> {
    Ok(match connection.kind() {
        Kind::Postgres => Box::new(sql::SqlTarget::new(Postgres::open(connection).map_err(unusable)?, mapping)?),
        Kind::Mysql => Box::new(sql::SqlTarget::new(Mysql::open(connection).map_err(unusable)?, mapping)?),
        Kind::Redis => Box::new(redis::Keys::open(connection, mapping)?),
        Kind::Hbase => Box::new(hbase::Rows::open(connection, mapping)?),
        Kind::Http => Box::new(http::Endpoint::open(connection, mapping)?),
        Kind::Kafka => Box::new(kafka::Messages::open(connection, mapping)?),
        Kind::Flink => return Err(unusable(Fault::permanent("a Flink cluster is no store"))),
    })
}

#[async_trait]
pub trait Target: Send + Sync {
    /// The most rows to give to one `write`.
    fn batch_rows(&self) -> usize;

    /// Whether a write that arrives after those of the node that took the mapping over changes nothing.
    fn is_fenced(&self) -> bool;

    /// Looks at the store, and at whether rows of this shape can be written to it.
    async fn inspect(&self, _shape: &Shape) -> Result<Inspection, Fault> {
        Ok(Inspection::default())
    }

    /// Runs the statement of [`Inspection::create`].
    async fn create(&self, _statement: &str) -> Result<(), Fault> {
        Ok(())
    }

    /// Whether it is known to hold no rows.
    async fn is_empty(&self) -> Result<bool, Fault> {
        Ok(false)
    }

    /// One attempt. Every call has the same shape, which `inspect` has passed. After a transient fault
    /// it is called again; after a permanent one the target is opened anew.
    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), Failure>;
}

#[derive(Debug, Default)]
pub struct Inspection {
    pub table: Option<Table>,
    /// What would create the table, if it is missing.
    pub create: Option<String>,
    pub problems: Vec<Problem>,
}

fn unusable(fault: Fault) -> Problem {
    Problem::new(fault.to_string(), "check the connection").option("to.connection")
}

/// Refuses the options in `to` that are not among those that this kind of store `takes`.
fn only_options(mapping: &Mapping, takes: &[&str]) -> Result<(), Problem> {
    let given = serde_json::json!(mapping.to);
    let mut names = given.as_object().into_iter().flat_map(|options| options.keys());
    match names.find(|name| *name != "connection" && !takes.contains(&name.as_str())) {
        Some(name) => {
            let remedy = format!("it takes: {}", takes.join(", "));
            Err(Problem::new("this kind of store does not take this option", remedy).option(format!("to.{name}")))
        }
        None => Ok(()),
    }
}

fn required<'a>(option: &str, value: Option<&'a String>) -> Result<&'a str, Problem> {
    let missing = || Problem::new("this kind of store needs this option", "add it").option(format!("to.{option}"));
    value.map(String::as_str).filter(|value| !value.is_empty()).ok_or_else(missing)
}

/// For a store that cannot be asked what it holds.
fn upsert_only(mapping: &Mapping) -> Result<(), Problem> {
    match mapping.mode {
        Mode::Upsert => Ok(()),
        Mode::KeepFirst => Err(Problem::new("this kind of store cannot keep the first", "leave it out").option("mode")),
    }
}
