//! A row that was set aside, with the reason.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    BadRecord,
    Late,
    Future,
    Error,
    Refused,
}

impl Reason {
    pub const ALL: [Self; 5] = [Self::BadRecord, Self::Late, Self::Future, Self::Error, Self::Refused];

    pub fn name(self) -> &'static str {
        match self {
            Self::BadRecord => "bad_record",
            Self::Late => "late",
            Self::Future => "future",
            Self::Error => "error",
            Self::Refused => "refused",
        }
    }
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    pub reason: Reason,
    pub node: String,
    pub message: String,
    /// Absent for a row that a window made.
    pub partition: Option<u32>,
    /// In a file, the line number.
    pub offset: Option<i64>,
    /// The record as it was read, or else the row as JSON.
    pub record: String,
}
