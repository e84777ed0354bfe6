//! A row that was set aside, with the reason.

use std::collections::HashMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::message::{Message, json};

/// Why a row was set aside.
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

/// A row that Weir could not use, with where it came from and why it was set aside.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct DeadLetter {
    pub reason: Reason,
    pub node: String,
    #[serde(flatten, with = "json::message")]
    #[schemars(with = "json::message::Members<Message>")]
    pub message: Message,
    /// Absent for a row that a window made.
    pub partition: Option<u32>,
    /// In a file, the line number.
    pub offset: Option<i64>,
    /// The record as it was read, or else the row as JSON.
    pub record: String,
}

/// Dead letters that are being sent through their topology again, by the partition and offset of their records.
#[derive(Debug, Clone, Default)]
pub struct Retries(HashMap<(u32, i64), Vec<DeadLetter>>);

impl Retries {
    pub fn add(&mut self, letter: DeadLetter) {
        if let Some(place) = letter.partition.zip(letter.offset) {
            self.0.entry(place).or_default().push(letter);
        }
    }

    /// The nodes that set this record aside. A letter does not name its source, so its text has to match too.
    pub fn nodes_of(&self, partition: u32, offset: i64, record: &[u8]) -> Vec<&str> {
        let Some(letters) = self.0.get(&(partition, offset)) else { return Vec::new() };
        // A stored letter has no NUL, and may be cut short.
        let text = String::from_utf8_lossy(record).replace('\0', "\u{fffd}");
        letters.iter().filter(|letter| text.starts_with(&letter.record)).map(|letter| letter.node.as_str()).collect()
    }
}
