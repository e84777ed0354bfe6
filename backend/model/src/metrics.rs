//! What an engine counts. Counters are totals since the run began; readers take differences for rates.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    dead_letter::Reason,
    message::{Message, json},
    time::Millis,
};

/// One reading of all the figures of a running topology.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct RunMetrics {
    pub nodes: Vec<NodeMetrics>,
    pub partitions: Vec<PartitionMetrics>,
    /// From a record's arrival to its result's commit, for the results since the last reading.
    pub latency: Option<Latency>,
    pub checkpoints: u64,
    /// Whether a checkpoint has been called for and is not yet committed.
    pub checkpoint_pending: bool,
    pub last_checkpoint: Option<CheckpointMetrics>,
    /// The state of all nodes that is in memory, which `memory_limit` caps.
    pub state_bytes: u64,
    /// The state that is on disk, and the most that it may be: `disk_limit`, or less if the disk is nearly full.
    pub disk_bytes: u64,
    pub disk_limit_bytes: u64,
}

/// `rows_in` = `rows_out` + `counted` + `filtered` + `duplicates` + set aside, where `rows_out` is left
/// out for a node that counts rows, since it passes on results in their place.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeMetrics {
    pub id: String,
    pub tasks: u32,
    pub rows_in: u64,
    pub rows_out: u64,
    /// Rows out by port; the main port's name is empty.
    pub ports: BTreeMap<String, u64>,
    /// Rows that a window or ranking took into its state.
    pub counted: u64,
    pub filtered: u64,
    pub duplicates: u64,
    pub set_aside: BTreeMap<Reason, u64>,
    /// Failed calls to a store.
    pub errors: u64,
    /// The time that each task has spent working in this node. Capacity is the largest increase per second.
    pub busy_nanos: Vec<u64>,
    /// The longest time that one of its tasks has waited for room downstream.
    pub blocked_nanos: u64,
    /// Batches that wait for it.
    pub queue_depth: u64,
    pub watermark: Option<Millis>,
    pub state_entries: u64,
    /// Its state in memory, and on disk.
    pub state_bytes: u64,
    #[serde(default)]
    pub disk_bytes: u64,
    /// Since some state went to disk: the lookups that memory answered, and those that read the disk.
    #[serde(default)]
    pub state_hits: u64,
    #[serde(default)]
    pub state_misses: u64,
    pub cache_hits: u64,
    pub cache_misses: u64,
    /// Expired windows and keys freed.
    pub sweeps: Sweeps,
    /// A day's state, or more, dropped.
    pub full_sweeps: Sweeps,
    /// What a user should know now, such as a field that no record has had or a store that is down.
    #[serde(flatten, with = "json::warnings")]
    #[schemars(with = "json::warnings::Members<Vec<Message>>")]
    pub warnings: Vec<Message>,
    /// Its parts, if it plans to several operators, as a `sql` node does. Each comes after those that it reads.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub operators: Vec<OperatorMetrics>,
}

/// One of the operators that a node plans to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct OperatorMetrics {
    /// Such as `gmv/join-1`.
    pub id: String,
    /// Such as `join`.
    pub kind: String,
    /// The ids of the operators or nodes that it reads.
    pub inputs: Vec<String>,
    pub rows_in: u64,
    pub rows_out: u64,
    pub state_entries: u64,
    pub state_bytes: u64,
    /// The time that its tasks have worked in it, together.
    pub busy_nanos: u64,
}

/// How often a node has freed expired state, how long that took, and how much it freed.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Sweeps {
    pub count: u64,
    pub pause_nanos: u64,
    pub bytes_freed: u64,
}

/// How far a source has read one partition, in offsets and in time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionMetrics {
    /// The source's id.
    pub node: String,
    pub partition: u32,
    /// The next offset to read.
    pub offset: i64,
    /// Records not yet read.
    pub backlog: Option<u64>,
    /// When the last record read arrived. With a backlog, its age is the backlog in seconds.
    pub arrival: Option<Millis>,
    /// The highest event time so far. Its age is the event delay.
    pub event_time: Option<Millis>,
    pub watermark: Option<Millis>,
    pub idle: bool,
    /// Whether this is the partition that open windows wait for.
    pub holds_windows: bool,
    /// Whether it is paused until a slower partition catches up.
    pub held_back: bool,
}

/// Percentiles of the time from a record's arrival to its result's commit.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Latency {
    pub p50_ms: f64,
    pub p99_ms: f64,
    pub max_ms: f64,
}

/// The size and timing of one committed checkpoint.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct CheckpointMetrics {
    pub id: u64,
    /// What this checkpoint added to storage.
    pub written_bytes: u64,
    /// What a restore from it reads.
    pub total_bytes: u64,
    pub duration_ms: u64,
    pub committed_at: Millis,
}
