//! Comparing real-time figures with those of an offline source.

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    message::{Message, json},
    replay::Moment,
    time::Millis,
    topology::{Zone, default_project, one_or_many},
    units::Interval,
};

/// A reconciliation's document: the two sides to compare, how, and when.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Reconciliation {
    /// Lower-case letters, digits, `_` and `-`.
    pub name: String,
    /// The project that owns it.
    #[serde(default = "default_project")]
    pub project: String,
    /// The figures to check: `{connection, query}`.
    pub realtime: Side,
    /// What they should be: `{connection, query}`, `{file}`, `{connection, file}` or `{recompute: {topology, output}}`.
    pub offline: Side,
    /// The columns that identify a row on both sides.
    #[serde(deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// Each column to compare, with its tolerance: `{relative: 0.001}`, `{absolute: 1}`, or `{}` for none. Left out, only keys are compared.
    #[serde(default)]
    pub compare: IndexMap<String, Option<Tolerance>>,
    /// A cron expression in `timezone`. Each scheduled run covers yesterday, or the last whole week or month of such windows.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub schedule: Option<String>,
    /// The zone of the schedule, of days, and of times without an offset. Saving fills in the server's zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<Zone>,
    /// A query, or `{connection, query}`, that holds a run back until its first cell is true or a number other than 0.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_when: Option<ReadyWhen>,
    /// Replays the differing range of a mismatch and checks again, unasked, once.
    #[serde(default)]
    pub auto_repair: bool,
    /// The topology that a repair replays. Default: the recomputed one, or the one whose mapping fills the real-time table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<String>,
    /// The time limit for reading a side.
    #[serde(default = "five_minutes")]
    pub timeout: Interval,
}

impl Reconciliation {
    /// Every connection that it names.
    pub fn connections(&self) -> impl Iterator<Item = &String> {
        let asked = [&self.ready_when, &self.realtime.ready_when, &self.offline.ready_when].into_iter().flatten();
        let asked =
            asked.filter_map(|it| if let ReadyWhen::On { connection, .. } = it { connection.as_ref() } else { None });
        self.realtime.connection.iter().chain(&self.offline.connection).chain(asked)
    }
}

fn five_minutes() -> Interval {
    Interval::seconds(300)
}

/// One of `query`, `file` and `recompute`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Side {
    /// The database of `query`, or the bucket or folder of `file`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// One read-only statement. It may use `:from`, `:to` and `:date`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub query: Option<String>,
    /// A path or glob of Parquet, CSV or JSON files. It may use `:date`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// The raw stream again, late rows included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub recompute: Option<Recompute>,
    /// The zone of this side's times without an offset. Default: the reconciliation's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<Zone>,
    /// As the reconciliation's `ready_when`, on this side's connection.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ready_when: Option<ReadyWhen>,
    /// For text files: the encoding, such as `gbk`. Default: UTF-8, or what a byte-order mark says.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// For CSV: the character between cells. Default: the header's.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// For text files: lines to pass over at the top of each. A title above a CSV header needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_lines: Option<u32>,
    /// For text files: lines to pass over at the end of each, such as a total. Left out, a closing total is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_footer: Option<u8>,
}

/// The output whose results are computed again to serve as a reconciliation's offline side.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Recompute {
    pub topology: String,
    /// The id of the output. It may be left out where there is only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
}

/// A query that holds a reconciliation's run back until the data is ready.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a query, or {connection, query}")]
pub enum ReadyWhen {
    /// On the offline side's connection, or else the real-time side's.
    Query(String),
    On {
        connection: Option<String>,
        query: String,
    },
}

/// Two numbers agree if they are within either bound.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Tolerance {
    /// As a share of the offline value.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub relative: Option<f64>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub absolute: Option<f64>,
}

/// A reconciliation as it is read back.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SavedReconciliation {
    #[serde(flatten)]
    pub document: Reconciliation,
    pub next_run_at: Option<DateTime<Utc>>,
    /// Without its `rows` and `series`.
    pub last_run: Option<Check>,
}

/// What a run covers: `from` and `to`, or one `date`. Default: that of a scheduled run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct CheckRequest {
    pub from: Option<Moment>,
    pub to: Option<Moment>,
    pub date: Option<String>,
}

/// One run of a reconciliation. It is also the body of a live `reconciliation` event, without `rows` and `series`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Check {
    pub id: i64,
    /// The reconciliation's name.
    pub name: String,
    pub project: String,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub trigger: Trigger,
    pub started_at: DateTime<Utc>,
    pub duration_ms: u64,
    #[serde(flatten)]
    pub outcome: Outcome,
    /// The replay that was started to mend it. A new run follows that replay.
    pub replay: Option<i64>,
}

impl Check {
    /// The run without its `rows` and `series`.
    pub fn summary(&self) -> Self {
        let mut summary = self.clone();
        (summary.outcome.rows, summary.outcome.series) = Default::default();
        summary
    }
}

/// What started a run of a reconciliation.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Trigger {
    Manual,
    Schedule,
    /// The check after a repair.
    Repair,
}

/// What a run of a reconciliation has found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Outcome {
    pub status: Verdict,
    /// Why it is inconclusive or an error, or why an automatic repair was refused.
    #[serde(flatten, with = "json::message")]
    #[schemars(with = "json::message::Members<Option<Message>>")]
    pub message: Option<Message>,
    /// Keys on either side.
    pub compared: u64,
    /// Keys that only the offline side has.
    pub missing: u64,
    /// Keys that only the real-time side has.
    pub extra: u64,
    pub different: u64,
    /// Keys that differ in windows that are still open. They are in none of the three counts above.
    pub unsettled: u64,
    /// The earliest differences.
    pub rows: Vec<Difference>,
    /// Each compared column's totals over time.
    pub series: Vec<Series>,
    /// What a repair would replay. Absent where there is nothing to mend, or no topology is known.
    pub repair: Option<Repair>,
}

/// Whether the two sides of a reconciliation agree, or why that is not known.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Verdict {
    Match,
    Mismatch,
    /// There is nothing to compare, or a side is not ready.
    #[default]
    Inconclusive,
    Error,
}

/// Cells are text, so that 64-bit ids and decimals stay exact in any reader.
pub type Cells = IndexMap<String, Option<String>>;

/// One key on which the two sides of a reconciliation disagree.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Difference {
    pub kind: DifferenceKind,
    pub key: Cells,
    /// The compared columns. Absent on the side that lacks the key.
    pub realtime: Option<Cells>,
    pub offline: Option<Cells>,
    /// The columns that differ.
    pub columns: Vec<String>,
}

/// Whether a key is only on the offline side, only on the real-time side, or on both with different values.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DifferenceKind {
    Missing,
    Extra,
    Different,
}

/// A column's sum on each side, by the key's time. Where the key has no time there is one point.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Series {
    pub column: String,
    pub times: Vec<Millis>,
    pub realtime: Vec<Option<f64>>,
    pub offline: Vec<Option<f64>>,
}

/// The replay that would mend a mismatch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Repair {
    pub topology: String,
    pub output: Option<String>,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
}
