//! What an engine can say about a topology without deploying it.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::{
    dead_letter::DeadLetter,
    message::{Message, json},
    problem::Problem,
    time::Millis,
    value::Column,
};

/// What checking a topology finds: its problems, its warnings and each node's columns.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Validation {
    pub problems: Vec<Problem>,
    /// What will work, at a cost that the user should know of, such as state that grows without end.
    pub warnings: Vec<Problem>,
    /// By node id.
    pub nodes: IndexMap<String, NodeShape>,
}

/// What a node reads and what it passes on, as validation works it out.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct NodeShape {
    /// The ports that it reads. For a `sql` node they are the tables of its query.
    pub inputs: Vec<String>,
    /// What its expressions may name, `event_time` and the like included.
    pub input: Vec<Column>,
    /// What it passes on; for an output, the members of a message's value.
    pub columns: Vec<Column>,
    /// What identifies a result; for an output, the members of a message's key. Empty for appended rows.
    pub key: Vec<Column>,
    /// Whether a result may be replaced or deleted later.
    pub changing: bool,
    /// Its ports; the main port's name is empty.
    pub ports: Vec<String>,
}

/// One line of a state plan: what a deploy would do to a node's state.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct NodeState {
    pub node: String,
    #[serde(rename = "fate")]
    pub compatibility: StateCompatibility,
}

/// Whether a node's stored state fits the version that is to be deployed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StateCompatibility {
    /// Its state means the same, and is restored.
    Kept,
    /// It has no stored state, and starts empty with the rows from now on.
    New,
    /// It is gone, and its state with it.
    Dropped,
    /// Its state would mean something else. The deploy needs `state: reset`.
    Changed,
    /// A reset computes it again.
    Rebuilt,
}

/// What a replay of a range of time must read, and when the live run has finished with that range.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct ReplayPlan {
    /// Sources must be read from the records that arrived at this time, on to the log's end.
    pub read_from: Millis,
    /// The live run holds windows of the range until its watermark has reached this.
    pub settled_at: Millis,
}

/// The rows that each node gives when a topology runs on sample text.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Preview {
    pub problems: Vec<Problem>,
    /// By node id, or `node.port`.
    pub nodes: IndexMap<String, PreviewRows>,
    pub dead_letters: Vec<DeadLetter>,
    /// By source id, the text that a source without a given sample got from its stream.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub samples: IndexMap<String, String>,
    #[serde(flatten, with = "json::warnings")]
    #[schemars(with = "json::warnings::Members<Vec<Message>>")]
    pub warnings: Vec<Message>,
}

/// What one node or port gives in a preview.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct PreviewRows {
    pub columns: Vec<Column>,
    /// The first rows, each a JSON object.
    pub rows: Vec<Box<RawValue>>,
    pub total: u64,
}

/// A source's options as guessed from sample text, with the choices left to the user.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Proposal {
    /// Options for a source node: `format`, `fields`, `event_time` and what else the sample needs.
    pub options: serde_json::Map<String, serde_json::Value>,
    /// The first record's event time as it would be read, in RFC 3339.
    pub first_time: Option<String>,
    /// What the sample leaves open.
    pub questions: Vec<Question>,
}

/// The choices that a user has made, by the `option` of their questions.
pub type Answers = serde_json::Map<String, serde_json::Value>;

/// An option of a proposal for which the sample allows several values.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Question {
    /// Such as `event_time` or `fields.weight`.
    pub option: String,
    pub doubt: Doubt,
    /// The likeliest comes first.
    pub choices: Vec<serde_json::Value>,
    /// The place of the one that the proposal has.
    pub chosen: usize,
}

/// What a question is about, from what decides most to what decides least.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Doubt {
    Table,
    Key,
    EventTime,
    DayOrMonth,
    TimeOrNumber,
    Number,
}
