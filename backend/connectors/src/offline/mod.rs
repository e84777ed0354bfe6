//! The sides of a reconciliation. Whatever holds the figures, they come out as rows of text with a
//! kind for each column, so that one comparison serves every pair of sources.

mod cells;
mod files;
mod globs;
pub mod parameters;
mod query;
pub(crate) mod sql;

use std::borrow::Cow;

pub use weir_model::engine::EachRow;
use weir_model::{fault::Fault, value::Type};

pub use self::{
    cells::{Members, positions},
    files::Files,
    globs::{is_unfinished, matching},
    query::Query,
};
pub(crate) use self::{
    cells::{json_cell, wanted_positions},
    query::OpenQuery,
};

/// How a column's text is read. If the two sides' kinds differ, the one that is later in this list is used for both.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ColumnKind {
    /// Text, or a column whose source has no types.
    Text,
    /// An integer, a decimal or a bool.
    Exact,
    Float,
    Date,
    Timestamp,
}

impl ColumnKind {
    pub fn of(column: Type) -> Self {
        match column {
            Type::String | Type::Json | Type::Array(_) | Type::Map(_) | Type::Row(_) => Self::Text,
            Type::Int | Type::Decimal { .. } | Type::Bool => Self::Exact,
            Type::Float => Self::Float,
            Type::Date => Self::Date,
            Type::Timestamp => Self::Timestamp,
        }
    }
}

/// A value as text, or `None` for null.
pub type TextCell<'a> = Option<Cow<'a, str>>;

/// The rows of one side of a reconciliation.
pub trait Figures: Send {
    fn kinds(&self) -> Vec<ColumnKind>;

    /// Gives every row to `each`, and stops at its first fault. It blocks.
    fn read(self: Box<Self>, each: &mut EachRow<'_>) -> Result<(), Fault>;
}

/// A side with this many columns and no rows.
pub(crate) struct NoFigures(pub usize);

impl Figures for NoFigures {
    fn kinds(&self) -> Vec<ColumnKind> {
        vec![ColumnKind::Text; self.0]
    }

    fn read(self: Box<Self>, _: &mut EachRow<'_>) -> Result<(), Fault> {
        Ok(())
    }
}
