//! What a sink mapping asks of the store that it writes to.
//!
//! A target gets the rows of one partition in order, and may get them again after a crash. When it
//! refuses a batch, it is given the halves, until the row that it refuses stands alone.

pub(crate) mod bulk;
pub(crate) mod json;
pub(crate) mod rows;
pub(crate) mod sql;
mod to;
pub(crate) mod warehouse;

use async_trait::async_trait;
use weir_model::{
    connection::Connection,
    fault::Fault,
    mapping::{Mapping, Mode, Table},
    message::{Worded, message},
    problem::Problem,
};

pub(crate) use self::to::{TargetKind, read_to};
pub use self::{
    bulk::Bulk,
    rows::{Lease, Row, Shape, WriteContext},
    to::{normalized, same_place},
};
pub use crate::stores::{MAX_CONNECTIONS, StoreFailure, cell::TableCell};

/// Checks the mapping's options for this kind of store. It connects when it is first used.
pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Box<dyn Target>, Problem> {
    (TargetKind::find(connection)?.open)(connection, mapping)
}

/// A store as one mapping writes to it. No method has a default, since none is right for every store.
#[async_trait]
pub trait Target: Send + Sync {
    /// The most rows to give to one `write`.
    fn batch_rows(&self) -> usize;

    /// For a store that wants few batches, and knows them by name.
    fn bulk(&self) -> Option<&dyn Bulk>;

    /// Whether a write that arrives after those of the node that took the mapping over changes nothing.
    fn is_fenced(&self) -> bool;

    /// Looks at the store, and at whether rows of this shape can be written to it.
    async fn inspect(&self, shape: &Shape) -> Result<Inspection, Fault>;

    /// Runs the statement of [`Inspection::create`].
    async fn create(&self, statement: &str) -> Result<(), Fault>;

    /// Whether it is known to hold no rows.
    async fn is_empty(&self) -> Result<bool, Fault>;

    /// One attempt. Every call has the same shape, which `inspect` has passed. After a transient fault
    /// it is called again; after a permanent one the target is opened anew.
    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure>;
}

/// What a store says about a mapping's table.
#[derive(Debug, Default)]
pub struct Inspection {
    pub table: Option<Table>,
    /// What would create the table, if it is missing.
    pub create: Option<String>,
    pub problems: Vec<Problem>,
}

pub(crate) fn unusable(fault: Fault) -> Problem {
    Problem::new(fault.message(), message!("check-connection")).option("to.connection")
}

/// Refuses `keep_first`, for a store that cannot be asked which keys it holds.
pub(crate) fn upsert_only(mapping: &Mapping) -> Result<(), Problem> {
    match mapping.mode {
        Mode::Upsert => Ok(()),
        Mode::KeepFirst => {
            Err(Problem::new(message!("store-cannot-keep-first"), message!("leave-it-out")).option("mode"))
        }
    }
}
