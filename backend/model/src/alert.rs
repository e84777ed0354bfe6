//! Alerts, the rules that raise them, the silences that mute them and the channels that carry them.

use chrono::{DateTime, Utc};
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    message::{Message, json},
    topology::default_project,
    units::Interval,
};

/// One fault, from when it is first seen until it is gone. It is also the body of a live `alert` event.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Alert {
    pub id: i64,
    /// Absent for a fault of a machine.
    pub project: Option<String>,
    pub kind: AlertKind,
    pub subject_type: SubjectType,
    /// The name of the topology, mapping, reconciliation, stream or machine.
    pub subject: String,
    /// For the kind `rule`: its name.
    pub rule: Option<String>,
    pub severity: Severity,
    pub status: AlertStatus,
    #[serde(flatten, with = "json::message")]
    #[schemars(with = "json::message::Members<Message>")]
    pub message: Message,
    /// Whether a silence keeps it from the channels.
    pub silenced: bool,
    pub fired_at: DateTime<Utc>,
    pub acknowledged_by: Option<String>,
    pub acknowledged_at: Option<DateTime<Utc>>,
    pub resolved_at: Option<DateTime<Utc>>,
}

/// The fault that an alert reports.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertKind {
    Mismatch,
    /// A reconciliation cannot run.
    CheckFailing,
    /// A topology has failed or is restarting.
    TopologyFailing,
    BacklogGrowing,
    WatermarkStalled,
    RowsSetAside,
    MappingFailing,
    CheckpointFailing,
    /// A machine is short of memory.
    MemoryNearLimit,
    /// A topology's state on disk is near its `disk_limit`, or the disk is nearly full.
    DiskNearLimit,
    /// A built-in stream is at its ceiling.
    StreamFull,
    Rule,
}

/// The kind of thing that an alert is about.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SubjectType {
    Topology,
    Mapping,
    Reconciliation,
    Stream,
    Machine,
}

/// How serious an alert is. A channel takes those of at least its own severity.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Severity {
    #[default]
    Warning,
    Critical,
}

/// Whether an alert is new, has been seen by somebody, or is over.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum AlertStatus {
    Firing,
    Acknowledged,
    Resolved,
}

/// Watches a `metric` or a result `column`, for a threshold or a sudden change.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct AlertRule {
    /// Lower-case letters, digits, `_` and `-`.
    pub name: String,
    /// The project that owns it. Default: that of its topology or mapping.
    #[serde(default = "default_project")]
    pub project: String,
    /// The topology to watch.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub topology: Option<String>,
    /// The sink mapping to watch, in place of a topology.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub mapping: Option<String>,
    /// The machine to watch, in place of a topology.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    /// A series of the metrics history, such as `backlog` or `nodes.per_ip.capacity`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub metric: Option<String>,
    /// In place of `metric`: a numeric column of the topology's results. Each key's present value is watched.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// For `column`: the id of the output. It may be left out where there is only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub output: Option<String>,
    /// For `column`: only the results with these values, such as `{city: Shanghai}`.
    #[serde(default, rename = "where", skip_serializing_if = "IndexMap::is_empty")]
    pub only: IndexMap<String, serde_json::Value>,
    /// Fires while the value is above this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub above: Option<f64>,
    /// Fires while the value is below this.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub below: Option<f64>,
    /// Fires while the value is far from an earlier one: `{by: 0.5, against: recent}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub change: Option<Change>,
    /// How long the condition must hold first.
    #[serde(default, rename = "for")]
    pub hold: Interval,
    /// Channels may take only critical alerts.
    #[serde(default)]
    pub severity: Severity,
    /// The channels to tell. Default: all that take this project's alerts.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub channels: Vec<String>,
}

/// A rule's condition on how far a value has moved from an earlier one.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Change {
    /// The least change, as a share of the earlier value: 0.5 is 50%.
    pub by: f64,
    /// Which earlier value the present one is compared with.
    #[serde(default)]
    pub against: Baseline,
    /// Whether a rise counts, a fall, or either.
    #[serde(default)]
    pub direction: Direction,
    /// The length of time whose mean is the earlier value.
    #[serde(default = "ten_minutes")]
    pub over: Interval,
}

fn ten_minutes() -> Interval {
    Interval::seconds(600)
}

/// The time from which a rule on a change takes its earlier value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Baseline {
    /// The time just before the change.
    #[default]
    Recent,
    /// Around the same time yesterday.
    Yesterday,
}

/// Which way a value has to change for a rule to fire.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Direction {
    #[default]
    Either,
    Up,
    Down,
}

/// Keeps the alerts that match from the channels for a while. They still show on the pages.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct SilenceRequest {
    /// Left out, all projects and the machines, which only an admin may ask for.
    #[serde(default)]
    pub project: Option<String>,
    /// Only the alerts of this kind.
    #[serde(default)]
    pub kind: Option<AlertKind>,
    /// The name of a topology, mapping, reconciliation, stream, machine or rule.
    #[serde(default)]
    pub subject: Option<String>,
    /// Only the alerts of this rule.
    #[serde(default)]
    pub rule: Option<String>,
    /// How long it lasts.
    #[serde(rename = "for")]
    pub length: Interval,
    #[serde(default)]
    pub comment: String,
}

/// A saved silence, which keeps matching alerts from the channels until it ends.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Silence {
    pub id: i64,
    pub project: Option<String>,
    pub kind: Option<AlertKind>,
    pub subject: Option<String>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rule: Option<String>,
    pub until: DateTime<Utc>,
    pub comment: String,
    pub created_by: String,
}

/// Where alerts go. A read hides `secret` and all of `url` but its server; a save that
/// sends that back keeps what is stored.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Channel {
    /// Lower-case letters, digits, `_` and `-`.
    pub name: String,
    /// The service behind it.
    #[serde(rename = "type", default)]
    pub kind: ChannelKind,
    /// The webhook's address; for e-mail, `smtps://user:password@host`, or `smtp://host:587?tls=required`.
    pub url: String,
    /// For a webhook, DingTalk or Feishu: the secret that signs each message.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub secret: Option<String>,
    /// For e-mail: the sender.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub from: Option<String>,
    /// For e-mail: the recipients.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub to: Vec<String>,
    /// Takes only this project's alerts. Default: all, those of machines included.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub project: Option<String>,
    /// Takes only alerts of at least this severity.
    #[serde(default)]
    pub severity: Severity,
}

impl std::fmt::Debug for Channel {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Channel").field("name", &self.name).field("kind", &self.kind).finish_non_exhaustive()
    }
}

/// The service to which a channel sends alerts.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum ChannelKind {
    #[default]
    Webhook,
    DingTalk,
    Feishu,
    WeCom,
    Slack,
    Email,
}

/// A channel as it is read back.
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct SavedChannel {
    #[serde(flatten)]
    pub document: Channel,
    /// Messages that wait to be sent.
    pub pending: u64,
    /// Why the last attempt failed, if it did.
    #[serde(flatten, with = "json::error")]
    #[schemars(with = "json::error::Members<Option<Message>>")]
    pub error: Option<Message>,
}
