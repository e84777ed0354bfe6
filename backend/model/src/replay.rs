//! Recomputing a range of windows beside the live run.

use chrono::{DateTime, Utc};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    message::{Message, json, message},
    problem::Problem,
    time::{INSTANTS, Millis, Tz, parse_moment},
};

/// RFC 3339, a date with or without a time in the zone of the topology or reconciliation, or milliseconds since 1970.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a time such as 2026-03-01T00:00:00+08:00")]
pub enum Moment {
    Text(String),
    Millis(Millis),
}

impl Moment {
    /// The instant that it stands for in `zone`. `option` is the option to blame if it is invalid.
    pub fn instant(&self, zone: Tz, option: &str) -> Result<Millis, Problem> {
        let (instant, written) = match self {
            Self::Text(text) => (parse_moment(zone, text), text.clone()),
            Self::Millis(instant) => (Some(*instant), instant.to_string()),
        };
        instant.filter(|instant| INSTANTS.contains(instant)).ok_or_else(|| {
            Problem::new(message!("time-invalid", written), message!("write-date-or-time")).option(option)
        })
    }
}

/// Asks for the windows in a range of time to be computed again.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct ReplayRequest {
    /// Windows that begin at or after this time. Default: yesterday in the topology's zone, or the last whole week or
    /// month of such windows.
    #[serde(default)]
    pub from: Option<Moment>,
    /// Windows that end at or before this time.
    #[serde(default)]
    pub to: Option<Moment>,
    /// Also deletes the keys in the range that the replay did not produce.
    #[serde(default)]
    pub delete_missing: bool,
    /// The most records to read in a second. Default: no limit.
    #[serde(default)]
    pub rate: Option<u32>,
    /// The id of the one output to replay. Default: all.
    #[serde(default)]
    pub output: Option<String>,
}

/// A replay that was asked for, with its range, status and progress.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Replay {
    pub id: i64,
    pub topology: String,
    pub project: String,
    pub version: i32,
    pub from: DateTime<Utc>,
    pub to: DateTime<Utc>,
    pub delete_missing: bool,
    pub rate: Option<u32>,
    pub output: Option<String>,
    /// Whether it repairs a join or a total, which takes a rebuild from the whole input, whatever the range is.
    pub rebuilds: bool,
    pub status: ReplayStatus,
    #[serde(flatten)]
    pub progress: ReplayProgress,
    #[serde(flatten, with = "json::error")]
    #[schemars(with = "json::error::Members<Option<Message>>")]
    pub error: Option<Message>,
    pub created_by: String,
    pub created_at: DateTime<Utc>,
    pub finished_at: Option<DateTime<Utc>>,
}

/// How much a replay has read and published so far.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct ReplayProgress {
    /// Input records read, out of `total`.
    pub read: u64,
    pub total: u64,
    /// Results published.
    pub written: u64,
    /// Keys deleted by `delete_missing`.
    pub deleted: u64,
}

/// The stage that a replay has reached.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum ReplayStatus {
    Queued,
    /// It reads its input, and has published nothing.
    Running,
    /// Its windows are whole and are being written. It can no longer be cancelled.
    Publishing,
    Done,
    Failed,
    Cancelled,
}

impl ReplayStatus {
    pub fn is_over(self) -> bool {
        matches!(self, Self::Done | Self::Failed | Self::Cancelled)
    }
}
