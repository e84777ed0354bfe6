//! The topology document. Each option is declared once: its field and doc comment give validation,
//! the JSON Schema, the editor's form and the reference page.

mod function;
mod nodes;
mod offsets;
mod read;
mod relational;
mod source;
mod test;
mod text;
mod window;

use schemars::{JsonSchema, Schema, generate::SchemaSettings};
use serde::{Deserialize, Serialize};

pub use self::{function::*, nodes::*, offsets::*, read::*, relational::*, source::*, test::*, text::*, window::*};
use crate::{
    message::{Message, Worded},
    time::Tz,
    units::{Bytes, Interval},
};

pub const MAX_NODES: usize = 500;
pub const MAX_PARALLELISM: u32 = 128;

/// A topology as its document describes it: settings and nodes.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Topology {
    #[serde(flatten)]
    pub settings: Settings,
    pub nodes: Vec<Node>,
}

impl Topology {
    pub fn zone(&self) -> Tz {
        self.settings.zone()
    }

    pub fn sources(&self) -> impl Iterator<Item = (&str, &Source)> {
        self.nodes.iter().filter_map(|node| match &node.operator {
            Operator::Source(source) => Some((node.id(), source)),
            _ => None,
        })
    }

    pub fn lookups(&self) -> impl Iterator<Item = (&str, &Lookup)> {
        self.nodes.iter().filter_map(|node| match &node.operator {
            Operator::Lookup(lookup) => Some((node.id(), lookup)),
            _ => None,
        })
    }

    /// The outputs, in the order by which a [`crate::engine::Sink`] knows them.
    pub fn outputs(&self) -> impl Iterator<Item = (&str, &Output)> {
        self.nodes.iter().filter_map(|node| match &node.operator {
            Operator::Output(output) => Some((node.id(), output)),
            _ => None,
        })
    }
}

/// What holds for a whole topology.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Settings {
    /// Lower-case letters, digits, `_` and `-`; unique in the installation.
    pub name: String,
    /// The project that owns it.
    #[serde(default = "default_project")]
    pub project: String,
    /// The zone of its days, windows and times without an offset. Saving fills in the server's zone; `weir run` assumes UTC.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<Zone>,
    /// Tasks for each node. Default: the machine's cores.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<u32>,
    /// Where it runs.
    #[serde(default)]
    pub engine: EngineChoice,
    /// Whether a crash may repeat results.
    #[serde(default)]
    pub guarantee: Guarantee,
    /// The time between checkpoints.
    #[serde(default = "seconds::<1>")]
    pub checkpoint_every: Interval,
    /// The most state that it may hold in memory. The rest goes to disk.
    #[serde(default = "default_memory_limit")]
    pub memory_limit: Bytes,
    /// The most state that it may hold on disk. Past this it fails.
    #[serde(default = "default_disk_limit")]
    pub disk_limit: Bytes,
    /// Functions of its own, in JavaScript, which its expressions call by name.
    #[serde(default, skip_serializing_if = "Functions::is_empty")]
    pub functions: Functions,
}

impl Settings {
    pub fn zone(&self) -> Tz {
        self.timezone.map_or(Tz::UTC, |zone| zone.0)
    }
}

pub fn default_project() -> String {
    "default".to_owned()
}

fn default_disk_limit() -> Bytes {
    Bytes(256 << 30)
}

fn default_memory_limit() -> Bytes {
    Bytes(4 << 30)
}

fn seconds<const COUNT: i64>() -> Interval {
    Interval::seconds(COUNT)
}

/// Whether `name` may name a topology, or anything else that is saved by name.
pub fn is_name(name: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    name.len() <= 100 && name.starts_with(plain) && name.chars().all(|c| plain(c) || c == '_' || c == '-')
}

/// Whether `name` may name a stream: Kafka's rule for topics.
pub fn is_stream_name(name: &str) -> bool {
    !matches!(name, "" | "." | "..")
        && name.len() <= 249
        && name.chars().all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// A time zone, which a document writes by its IANA name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Zone(pub Tz);

impl std::str::FromStr for Zone {
    type Err = Message;

    fn from_str(text: &str) -> Result<Self, Message> {
        crate::time::parse_zone(text).map(Self).map_err(|problem| problem.message())
    }
}

impl std::fmt::Display for Zone {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.0.name())
    }
}

crate::written_as_text!(Zone, "timezone");

/// The engine on which a topology runs.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum EngineChoice {
    /// In Weir's own process.
    #[default]
    Embedded,
    /// On the Flink cluster of this connection.
    Flink(String),
}

/// When results are published, and so whether a crash may repeat them.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Guarantee {
    /// Each result appears once, after the checkpoint that covers it.
    #[default]
    ExactlyOnce,
    /// Results appear at once, and may repeat after a crash.
    AtLeastOnce,
}

/// One node of a topology: its id and inputs, and what it does.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Node {
    #[serde(flatten)]
    pub wiring: Wiring,
    #[serde(flatten)]
    pub operator: Operator,
}

impl Node {
    pub fn id(&self) -> &str {
        &self.wiring.id
    }
}

/// The options that every node has.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Wiring {
    /// The node's name: letters of any script, digits, `_` and `-`.
    pub id: String,
    /// A node, a port (`node.port`), or a list of them with equal columns.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub input: Vec<String>,
    /// Tasks for this node. It never changes the result.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub parallelism: Option<u32>,
    /// How rows reach its tasks. One that would change the result is refused.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub grouping: Option<Grouping>,
}

/// How rows are shared out among a node's tasks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Grouping {
    /// To each task in turn.
    Shuffle,
    /// All to one task.
    Global,
    /// Rows that agree in these columns go to the same task.
    Fields(Vec<String>),
}

/// Takes a lone name where a list of names is due.
pub fn one_or_many<'de, D: serde::Deserializer<'de>>(deserializer: D) -> Result<Vec<String>, D::Error> {
    #[derive(Deserialize)]
    #[serde(untagged, expecting = "expected a name or a list of names")]
    enum Names {
        One(String),
        Many(Vec<String>),
    }
    Ok(match Names::deserialize(deserializer)? {
        Names::One(name) => vec![name],
        Names::Many(names) => names,
    })
}

/// The JSON Schema of `T`, with no references to follow.
pub fn schema_of<T: JsonSchema>() -> Schema {
    SchemaSettings::draft2020_12()
        .with(|settings| settings.inline_subschemas = true)
        .into_generator()
        .into_root_schema_for::<T>()
}
