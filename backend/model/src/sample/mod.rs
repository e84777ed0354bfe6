//! One second of a machine's work: the engine's totals, with the rates made from them.
//!
//! A `_rate` is per second, except a `_hit_rate`. Shares run from 0 to 1.

mod catalog;

use std::collections::BTreeMap;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub use self::catalog::*;
use crate::{
    message::{Message, json},
    metrics::{NodeMetrics, PartitionMetrics},
    time::Millis,
};

/// The body of a live `metrics` event. A second brings several, by machine and project; merge them by name.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sample {
    pub at: Millis,
    pub machine: MachineSample,
    pub topologies: Vec<TopologySample>,
    pub mappings: Vec<MappingSample>,
}

/// A machine's use of processors, memory and slots in one second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MachineSample {
    pub name: String,
    pub cores: u32,
    /// The share of all cores that the whole machine uses.
    pub cpu: f64,
    /// The share of all cores that Weir uses.
    pub process_cpu: f64,
    pub memory_used_bytes: u64,
    pub memory_total_bytes: u64,
    pub slots_used: u32,
    /// Absent where slots are not capped.
    pub slots: Option<u32>,
    pub allocated_bytes: u64,
    pub resident_bytes: u64,
    pub retained_bytes: u64,
    /// How often the allocator has given pages back to the system.
    pub purges: u64,
    pub purge_rate: f64,
}

/// A running topology's totals and rates in one second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TopologySample {
    pub name: String,
    pub project: String,
    pub machine: String,
    pub at: Millis,
    /// When this run began, from which its totals count.
    #[serde(default)]
    pub started_at: Millis,
    /// Whether it is deactivated.
    pub paused: bool,
    /// Records that its sources have read in this run.
    pub rows_in: u64,
    /// Results that its outputs have taken in this run.
    pub rows_out: u64,
    pub set_aside: u64,
    pub rows_in_rate: f64,
    pub rows_out_rate: f64,
    pub set_aside_rate: f64,
    pub error_rate: f64,
    /// That of its busiest node.
    pub capacity: f64,
    pub queue_depth: u64,
    /// Absent while an input cannot be read, since its end is then unknown.
    pub backlog: Option<u64>,
    pub backlog_seconds: f64,
    /// Why an input cannot be read now.
    #[serde(flatten, with = "json::error")]
    #[schemars(with = "json::error::Members<Option<Message>>")]
    pub error: Option<Message>,
    /// Absent in a second without results.
    pub latency_p50_ms: Option<f64>,
    pub latency_p99_ms: Option<f64>,
    pub latency_max_ms: Option<f64>,
    /// Now, less the highest event time.
    pub event_delay_seconds: Option<f64>,
    /// The one on which windows close.
    pub watermark: Option<Millis>,
    pub checkpoints: u64,
    /// Whether a checkpoint has been called for and is not yet committed.
    #[serde(default)]
    pub checkpoint_pending: bool,
    pub checkpoint_every_ms: Millis,
    /// What a restore from the last checkpoint reads.
    pub checkpoint_bytes: Option<u64>,
    pub checkpoint_duration_ms: Option<u64>,
    pub checkpoint_age_seconds: Option<f64>,
    pub restarts: u64,
    pub state_bytes: u64,
    /// Whether it has a window or `dedup` on Flink, which shows neither their state nor the rows that they drop.
    #[serde(default)]
    pub waits_on_flink: bool,
    pub memory_limit_bytes: u64,
    #[serde(default)]
    pub disk_bytes: u64,
    #[serde(default)]
    pub disk_limit_bytes: u64,
    #[serde(flatten)]
    pub sweeping: Sweeping,
    pub bottleneck: Option<Bottleneck>,
    pub nodes: Vec<NodeSample>,
    pub partitions: Vec<PartitionSample>,
}

/// The sweeps of the last second.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sweeping {
    pub sweep_rate: f64,
    pub sweep_pause_ms: f64,
    pub sweep_freed_bytes: f64,
    pub full_sweep_rate: f64,
    pub full_sweep_pause_ms: f64,
    pub full_sweep_freed_bytes: f64,
}

/// A node's totals, with its rates in one second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct NodeSample {
    #[serde(flatten)]
    pub totals: NodeMetrics,
    pub rows_in_rate: f64,
    pub rows_out_rate: f64,
    /// By port; the main port's name is empty.
    pub port_rates: BTreeMap<String, f64>,
    pub set_aside_rate: f64,
    pub error_rate: f64,
    /// The share of time that its busiest task works.
    pub capacity: f64,
    /// The share of time that its average task works.
    pub mean_capacity: f64,
    /// The share of time that it waits for room downstream.
    pub blocked: f64,
    /// Now, less its watermark.
    #[serde(default)]
    pub watermark_age_seconds: Option<f64>,
    /// Absent in a second without lookups.
    pub cache_hit_rate: Option<f64>,
    /// The share of lookups in its state that memory answers. Absent unless some state is on disk.
    pub state_hit_rate: Option<f64>,
}

/// A source partition's figures, with its backlog as a length of time.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionSample {
    #[serde(flatten)]
    pub totals: PartitionMetrics,
    pub backlog_seconds: f64,
}

/// A mapping's totals, rates and backlog in one second.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MappingSample {
    pub name: String,
    pub project: String,
    pub machine: String,
    pub at: Millis,
    pub paused: bool,
    pub delivered: u64,
    pub delivered_rate: f64,
    /// Only grows, unlike `dead_letters`.
    pub refused: u64,
    /// Refused records that have not been delivered since.
    #[serde(default)]
    pub dead_letters: u64,
    pub refused_rate: f64,
    pub backlog: u64,
    pub backlog_seconds: f64,
    /// Why it cannot deliver now.
    #[serde(flatten, with = "json::error")]
    #[schemars(with = "json::error::Members<Option<Message>>")]
    pub error: Option<Message>,
}

/// What keeps a topology from going faster. One that keeps up with time to spare has none.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Bottleneck {
    pub cause: Cause,
    pub node: String,
    pub capacity: f64,
    pub tasks: u32,
    /// For `slow_partition`.
    pub partition: Option<u32>,
}

/// Why a node is its topology's bottleneck.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Cause {
    /// All of the node's tasks are busy. Raise its parallelism, or give it less to do.
    Busy,
    /// A source has as many tasks as partitions, and all are busy. Add partitions.
    FewPartitions,
    /// One task does most of the node's work. A key or partition carries most of the traffic.
    Skew,
    /// A lookup waits for its store. Enlarge its cache or `rate`, or mend the store.
    Store,
    /// A throttle holds the stream to its `rate`.
    Throttle,
    /// Results wait for their stream or their checkpoint. Look at the broker and the database.
    Output,
    /// Other partitions are held back for this one, whose event time is behind.
    SlowPartition,
}

/// Series over a common time axis. A series is named by the sample's field: `rows_in_rate`,
/// `nodes.<id>.capacity`, `partitions.<source>.<number>.backlog`. A null is a time without a value.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct History {
    pub step_ms: Millis,
    pub times: Vec<Millis>,
    pub series: IndexMap<String, Vec<Option<f64>>>,
}

/// The metrics of a topology, mapping or machine.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "{T}Report")]
pub struct Report<T> {
    /// Absent while it does not run.
    pub current: Option<T>,
    pub history: History,
}
