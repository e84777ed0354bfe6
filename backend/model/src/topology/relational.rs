//! The options of the nodes that join, total, rank and match rows, and of `sql`.

use std::{fmt, str::FromStr};

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Sql, one_or_many};
use crate::{
    message::{Message, message},
    units::Interval,
};

/// Gives each row of its first input with its partners in the second. A right column whose name the left has too is called `input_name`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Join {
    /// Which rows it gives.
    #[serde(default)]
    pub kind: JoinType,
    /// When two rows are partners, such as `orders.shop = shops.id`. Bounds between the two sides' times free its state.
    pub on: Sql,
    /// Forgets a key that has not changed for this long in event time. Default: never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_for: Option<Interval>,
}

/// Which rows a join gives, with and without a partner.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum JoinType {
    /// Each pair of partners.
    #[default]
    Inner,
    /// Also the left rows without a partner.
    Left,
    /// Also the right rows without a partner.
    Right,
    /// Also the rows of either side without a partner.
    Full,
    /// The left rows that have a partner, once each.
    Semi,
    /// The left rows that have none.
    Anti,
    /// Each left row with the version of its partner that held at its time.
    AsOf,
    /// The same, and also the left rows that had none.
    LeftAsOf,
}

/// Keeps totals by key, without a window. Each changes as rows come and go.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Aggregate {
    /// The columns to group by. Without any there is one total.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// Each result column with its aggregate, such as `sum(amount) filter (where paid)`.
    #[serde(default)]
    pub aggregates: IndexMap<String, Sql>,
    /// Forgets a key that has not changed for this long in event time. Default: never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_for: Option<Interval>,
}

/// Keeps the first rows of each key, by any order.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Rank {
    /// Ranks separately for each value of these columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// What to sort by, such as `amount desc`. With `event_time desc` and `n: 1`, it keeps the latest row.
    #[serde(deserialize_with = "expressions")]
    pub order_by: Vec<Sql>,
    /// How many places to keep.
    pub n: u32,
    /// Whether equal rows share a place, so that more than `n` may be kept.
    #[serde(default)]
    pub ties: bool,
    /// Adds the place, from 1, under this name.
    #[serde(rename = "as", default, skip_serializing_if = "Option::is_none")]
    pub column: Option<String>,
    /// Forgets a key that has not changed for this long in event time. Default: never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_for: Option<Interval>,
}

fn expressions<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<Sql>, D::Error> {
    Ok(one_or_many(deserializer)?.into_iter().map(Sql).collect())
}

/// Gives a row once for each element of an array, a JSON array or a map.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Unnest {
    /// The column or expression with the elements, such as `split(tags, ',')`.
    pub of: Sql,
    /// The column to add for the element.
    #[serde(rename = "as")]
    pub column: String,
    /// For a map: the column to add for the element's key. Default: `key`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub key_as: Option<String>,
    /// Also adds the element's position, from 1, under this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub position_as: Option<String>,
    /// Whether a row without elements is kept, with nulls.
    #[serde(default)]
    pub keep_empty: bool,
}

/// Finds a sequence of rows under one key within a time, or the lack of one. Each match gives the key and the measures.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Pattern {
    /// The columns that a match's rows share, such as a user.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// Each step by its name, in order: `{where, times, absent}`.
    pub steps: IndexMap<String, PatternStep>,
    /// All rows of a match lie less than this after its first.
    pub within: Interval,
    /// Whether no other row of the key may lie between those of a match.
    #[serde(default)]
    pub consecutive: bool,
    /// Each result column with its expression over the steps, such as `first(failed.ip)` or `count(failed.ip)`.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub measures: IndexMap<String, Sql>,
}

/// One step in the sequence of rows that a `pattern` looks for.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct PatternStep {
    /// What its rows must meet. It may read earlier steps, as in `amount > placed.amount`.
    #[serde(rename = "where")]
    pub condition: Sql,
    /// How many rows it takes: `3`, `3+` or `2-5`.
    #[serde(default)]
    pub times: Repeats,
    /// Whether no such row may come, before the next step or else until the time is over.
    #[serde(default)]
    pub absent: bool,
}

/// How many rows a step takes. Without `most` there is no limit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Repeats {
    pub least: u16,
    pub most: Option<u16>,
}

impl Default for Repeats {
    fn default() -> Self {
        Self { least: 1, most: Some(1) }
    }
}

impl FromStr for Repeats {
    type Err = Message;

    fn from_str(text: &str) -> Result<Self, Message> {
        let number = |text: &str| text.trim().parse::<u16>().ok().filter(|number| *number <= 1000);
        let repeats = match (text.strip_suffix('+'), text.split_once('-').unwrap_or((text, text))) {
            (Some(least), _) => number(least).map(|least| Self { least, most: None }),
            (None, (least, most)) => {
                number(least).zip(number(most)).map(|(least, most)| Self { least, most: Some(most) })
            }
        };
        repeats
            .filter(|repeats| repeats.most.is_none_or(|most| most >= repeats.least.max(1)))
            .ok_or_else(|| message!("repetition-invalid", text))
    }
}

impl fmt::Display for Repeats {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.most {
            None => write!(f, "{}+", self.least),
            Some(most) if most == self.least => write!(f, "{most}"),
            Some(most) => write!(f, "{}-{most}", self.least),
        }
    }
}

crate::written_as_text!(Repeats, "repeats");

/// Runs one SQL query. Its tables are other nodes, by their ids, so it needs no `input`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Query {
    /// The `select`. A port is a table too, as `"split.port"`.
    #[schemars(extend("format" = "query"))]
    pub query: String,
    /// Forgets a key of its joins, totals and ranks that has not changed for this long in event time. Default: never.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_for: Option<Interval>,
}
