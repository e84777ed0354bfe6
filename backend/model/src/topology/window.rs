//! The options of a window.

use chrono::NaiveTime;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Sql, one_or_many};
use crate::{
    period::Period,
    units::{Interval, Size},
};

/// Aggregates rows by key over a length of time, a session or a number of rows. Late rows also leave by the port `late`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Window {
    /// The columns to group by.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// What a window holds: a duration such as `5m`, weeks or months such as `1w` or `1mo`, or a count such as `100 rows`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub length: Option<Size>,
    /// How far apart windows end. Without it the window tumbles.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub slide: Option<Size>,
    /// In place of `slide`: running totals from the window's start, this often. It must divide `length`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub step: Option<Period>,
    /// In place of `length`: sessions, each of which ends this long after its last row.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub gap: Option<Interval>,
    /// Each result column with its aggregate, such as `sum(amount) filter (where paid)`.
    pub aggregates: IndexMap<String, Sql>,
    /// Which bound belongs to a time window. Default: `left`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub closed: Option<Closed>,
    /// When a row is too late for a time window. Default: `window_closed`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub late_when: Option<LateWhen>,
    /// How long a row may still correct a time window that has fired: a duration, or `{until: "06:00"}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub allowed_lateness: Option<Lateness>,
    /// Also reports the open time windows that changed, this often.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub emit_every: Option<Interval>,
    /// For a window with a count: after this gap in event time a key starts empty. Default: `1d`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forget_after: Option<Interval>,
    /// For a window with a count: a key that has been silent this long is dropped, and its `window_seq` begins again.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_for: Option<Interval>,
}

/// Whether a time window includes its start or its end.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Closed {
    /// `[start, end)`, as in offline SQL.
    Left,
    /// `(start, end]`, as in Storm.
    Right,
}

/// The rule by which a time window takes a row for late.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum LateWhen {
    /// Its first window has closed.
    WindowClosed,
    /// Its time is below the watermark, as in Storm.
    BehindWatermark,
}

/// How long rows may still correct a window that has fired: for a duration, or until a time of day.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, deny_unknown_fields, expecting = "expected a duration such as 30s, or {until: \"06:00\"}")]
pub enum Lateness {
    For(Interval),
    Until {
        /// A local time on the day after the row's own.
        until: NaiveTime,
    },
}
