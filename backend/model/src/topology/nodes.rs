//! The list of node types, and the options of the smaller ones.

use indexmap::IndexMap;
use schemars::{JsonSchema, Schema};
use serde::{Deserialize, Serialize};
use serde_json::{Map as Object, Value};

use super::{
    Aggregate, Field, Join, Pattern, Query, Rank, Source, Unnest, Window, one_or_many, read::read_options, schema_of,
    seconds, source::fields,
};
use crate::{
    message::{Message, message},
    problem::Problem,
    units::Interval,
};

macro_rules! operators {
    ($($name:literal => $options:ident),+ $(,)?) => {
        /// A node's type, with the options of that type.
        #[derive(Debug, Clone, PartialEq, Serialize)]
        #[serde(tag = "type")]
        #[allow(clippy::large_enum_variant, reason = "a topology has few nodes")]
        pub enum Operator {
            $(#[serde(rename = $name)] $options($options)),+
        }

        impl Operator {
            pub const TYPES: &[&str] = &[$($name),+];

            pub fn type_name(&self) -> &'static str {
                match self {
                    $(Self::$options(_) => $name),+
                }
            }

            /// Each type of node with the JSON Schema of its own options.
            pub fn schemas() -> Vec<(&'static str, Schema)> {
                vec![$(($name, schema_of::<$options>())),+]
            }

            pub(super) fn read(kind: &str, options: Object<String, Value>, problems: &mut Vec<Problem>) -> Option<Self> {
                match kind {
                    $($name => read_options(options, problems).map(Self::$options),)+
                    _ => {
                        problems.push(Problem::unknown(message!("noun-node-type"), kind, Self::TYPES.iter().copied()).option("type"));
                        None
                    }
                }
            }
        }
    };
}

operators! {
    "source" => Source,
    "filter" => Filter,
    "map" => Map,
    "split" => Split,
    "unnest" => Unnest,
    "throttle" => Throttle,
    "window" => Window,
    "top_n" => TopN,
    "aggregate" => Aggregate,
    "rank" => Rank,
    "join" => Join,
    "pattern" => Pattern,
    "sql" => Query,
    "dedup" => Dedup,
    "first_seen" => FirstSeen,
    "lookup" => Lookup,
    "output" => Output,
}

/// A SQL expression. A bare number or bool in the document is one too.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct Sql(pub String);

impl std::str::FromStr for Sql {
    type Err = Message;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        Ok(Self(text.to_owned()))
    }
}

impl std::fmt::Display for Sql {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&self.0)
    }
}

crate::written_as_text!(Sql, "sql");

/// Keeps the rows for which a condition is true.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Filter {
    /// The condition.
    #[serde(rename = "where")]
    pub condition: Sql,
}

/// Adds, replaces and drops columns.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Map {
    /// Columns to add or replace, each computed from the input row.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub set: IndexMap<String, Sql>,
    /// The columns to keep afterwards, in order. Default: all.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep: Option<Vec<String>>,
}

/// Sends each row to the first port whose condition is true, or else to the port `rest`.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Split {
    /// Each port with its condition.
    pub routes: IndexMap<String, Sql>,
}

/// Slows the stream by backpressure, and drops nothing.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Throttle {
    /// Rows a second.
    pub rate: f64,
}

/// Ranks a time window's rows within each window, and adds `rank` from 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TopN {
    /// The column or expression to rank by. Nulls come last; ties go by the window's key.
    pub by: Sql,
    /// How many rows to keep.
    pub n: u32,
    /// Whether the highest or the lowest comes first.
    #[serde(default)]
    pub order: Order,
    /// Ranks separately for each value of these columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub key: Vec<String>,
}

/// Whether a `top_n` ranks the highest or the lowest value first.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Order {
    #[default]
    Desc,
    Asc,
}

/// Drops a row whose key equals that of a kept row nearby in event time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Dedup {
    /// The columns that identify a row. Rows with a null in them all pass.
    #[serde(deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// How far from the kept row, in event time, a repeat may be.
    pub within: Interval,
    /// How keys are remembered.
    #[serde(default)]
    pub method: DedupMethod,
    /// For `bloom`: the share of new rows that may be dropped by mistake. Default: 0.001.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub false_positive_rate: Option<f64>,
}

/// How a `dedup` remembers the keys that it has seen.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum DedupMethod {
    /// Every key in full.
    #[default]
    Exact,
    /// A few bytes a key, in Bloom filters.
    Bloom,
}

/// Marks the first row with each key.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct FirstSeen {
    /// The columns that identify a user or thing. One `int` column lives in a compressed bitmap.
    #[serde(deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// The bool column to add. It is null where the key has a null.
    #[serde(rename = "as", default = "is_new")]
    pub column: String,
    /// When keys count as new again.
    #[serde(default)]
    pub reset: Reset,
    /// Also adds the first row's date to every row, under this name.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub date_as: Option<String>,
}

fn is_new() -> String {
    "is_new".to_owned()
}

/// When a `first_seen` forgets its keys.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Reset {
    #[default]
    Never,
    Day,
}

/// Adds fields from a store. They are null where nothing is found; an outage holds rows back.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Lookup {
    /// A Redis, Postgres, MySQL, HBase or HTTP connection.
    pub connection: String,
    /// For Postgres, MySQL and HBase: the table.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The Redis key, HBase row or HTTP path, with key columns in braces: `customer:{user_id}`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// The columns to look up by: a list, or `{name in the store: column}`.
    #[serde(deserialize_with = "lookup_key")]
    pub key: IndexMap<String, String>,
    /// The columns to add: each one's type, or `{type, path, format}` with its name in the store as `path`.
    #[serde(deserialize_with = "fields")]
    pub fields: IndexMap<String, Field>,
    /// How answers are remembered.
    #[serde(default)]
    pub cache: Cache,
    /// The most keys to ask the store for in a second. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<u32>,
    /// How often to ask again before the topology fails and restarts from its checkpoint. Default: without end.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub retries: Option<u32>,
}

fn lookup_key<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<IndexMap<String, String>, D::Error> {
    match Value::deserialize(deserializer)? {
        renamed @ Value::Object(_) => IndexMap::deserialize(renamed),
        names => one_or_many(names).map(|names| names.into_iter().map(|name| (name.clone(), name)).collect()),
    }
    .map_err(serde::de::Error::custom)
}

/// How many of a store's answers a lookup remembers, and for how long.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct Cache {
    /// How many keys to remember; those not used lately go first.
    pub size: u32,
    /// How long a found answer holds.
    pub ttl: Interval,
    /// How long "nothing found" holds.
    pub miss_ttl: Interval,
}

impl Default for Cache {
    fn default() -> Self {
        Self { size: 100_000, ttl: seconds::<600>(), miss_ttl: seconds::<10>() }
    }
}

/// Writes rows to a stream.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Output {
    /// A built-in stream, or a topic of `connection`.
    pub stream: String,
    /// The Kafka connection. Leave it out for a built-in stream.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// The columns of the message's key. Results of windows and changing rows bring their own; other rows have none.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// How a message's value is written: `json`, or on Kafka `avro` or `protobuf`. Its key is always JSON. Default: `json`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("examples" = ["json", "avro", "protobuf"]))]
    pub format: Option<String>,
    /// The text of the `.avsc` or `.proto` file. Default for `avro`: one that is made from the columns.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "lines"))]
    pub schema: Option<String>,
    /// For `protobuf`: the name of the message. Default: the schema's first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// Where the schema is registered, in the connection's registry. Default: `TOPIC-value`, or nowhere if `schema` is given.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub subject: Option<String>,
}

impl Output {
    /// The subject of the output's schema, if the schema is in a registry.
    pub fn registered_as(&self) -> Option<String> {
        let is_derived = self.format.as_deref() == Some("avro") && self.schema.is_none();
        self.subject.clone().or_else(|| is_derived.then(|| format!("{}-value", self.stream)))
    }

    /// Its connection and its stream.
    pub fn place(&self) -> (Option<&str>, &str) {
        (self.connection.as_deref(), &self.stream)
    }
}
