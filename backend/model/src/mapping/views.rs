//! What Weir says about a mapping: how it is doing, and what it would do.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::Mapping;
use crate::{
    message::{Message, json},
    problem::Problem,
    time::Millis,
    value::{Column, Type},
};

/// Whether a mapping is delivering, and if not, why.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MappingState {
    /// No node has taken it up yet.
    #[default]
    Starting,
    /// It delivers, or waits for records.
    Running,
    /// The stream or the store is out of reach. It goes on by itself.
    Retrying,
    /// Somebody has to change something, such as the table. It goes on by itself once they have.
    Failing,
    Paused,
}

/// How far a mapping has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeliveryProgress {
    /// Why it is `retrying` or `failing`.
    #[serde(flatten, with = "json::error")]
    #[schemars(with = "json::error::Members<Option<Message>>")]
    pub error: Option<Message>,
    /// Records that the store has taken.
    pub delivered: u64,
    /// Records that were set aside as dead letters, and have not been delivered since.
    pub refused: u64,
    /// Records not yet delivered.
    pub backlog: u64,
    /// The age of the oldest of them.
    pub backlog_seconds: f64,
    pub partitions: Vec<PartitionProgress>,
}

/// How far a mapping has come in one partition of its stream.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionProgress {
    pub partition: u32,
    /// The next offset to deliver.
    pub offset: i64,
    pub backlog: u64,
    /// When the oldest record of the backlog arrived.
    pub arrival: Option<Millis>,
}

/// A mapping as a read returns it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MappingView {
    pub name: String,
    #[serde(flatten)]
    pub mapping: Mapping,
    pub status: MappingState,
    pub delivery: DeliveryProgress,
}

/// A table as its store describes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Table {
    pub columns: Vec<TableColumn>,
    /// The columns of each unique index, the primary key first.
    pub unique: Vec<Vec<String>>,
}

/// One column of a table, as its store describes it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableColumn {
    pub name: String,
    /// In the store's own words, such as `numeric(12,2)`.
    #[serde(rename = "type")]
    pub declared: String,
    /// The nearest of Weir's types.
    pub kind: Type,
    pub nullable: bool,
    /// Whether the store fills it in when a row leaves it out.
    pub has_default: bool,
}

/// What a mapping would do, worked out without writing anything.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct MappingPlan {
    /// The document, with `key` and `columns` proposed where it left them out.
    pub proposed: Option<Mapping>,
    /// What saving `proposed` would be refused for.
    pub problems: Vec<Problem>,
    /// The members of the stream's values, and of its keys.
    pub stream_columns: Vec<Column>,
    pub stream_key: Vec<Column>,
    /// The target table, if there is one.
    pub table: Option<Table>,
    /// The statement that would create it, if it is missing.
    pub create_statement: Option<String>,
    /// The stream's first records as they would be written.
    pub sample: Vec<SampleRow>,
}

/// One record as a mapping would write it, for the mapping's plan.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct SampleRow {
    /// The text of each target column. A delete has only its key columns.
    pub cells: IndexMap<String, Option<String>>,
    pub delete: bool,
    /// Why it would be set aside.
    #[serde(flatten, with = "json::refusal")]
    #[schemars(with = "json::refusal::Members<Option<Message>>")]
    pub refusal: Option<Message>,
}
