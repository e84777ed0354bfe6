//! A sink mapping carries a stream's records into a store. This is its document, and how it is doing.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use crate::{
    connection::default_project,
    problem::Problem,
    time::{Millis, Tz},
    topology::{Sql, Zone, is_name, is_stream_name, read_options},
    units::Interval,
    value::{Column, Type},
};

pub const MAX_COLUMNS: usize = 1000;

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mapping {
    /// The project that owns it.
    #[serde(default = "default_project")]
    pub project: String,
    /// The stream to read: `{stream}`, with `connection` for a Kafka topic.
    pub from: Origin,
    /// Where rows go: `{connection, table}`, or what that type of store takes in place of a table.
    pub to: Destination,
    /// The target columns that identify a row. Left out, rows are appended. One that is not in `columns` is
    /// the stream's column of that name.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub key: Vec<String>,
    /// Each target column with its SQL expression. Default: all the stream's columns, by name.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty")]
    pub columns: IndexMap<String, Sql>,
    /// Whether to create the table if it is missing.
    #[serde(default)]
    pub create_table: bool,
    /// The most rows to write in a second. Default: no limit.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub rate: Option<u32>,
    /// The zone of target columns that have none. Saving fills in the server's zone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub timezone: Option<Zone>,
    /// Asks for a table of current values: of the results that share a row, the one highest in this column stands.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub latest_by: Option<String>,
    /// `upsert`, or `keep_first`, which never overwrites or deletes a row.
    #[serde(default)]
    pub mode: Mode,
}

#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Origin {
    /// A built-in stream, or a topic of `connection`.
    #[serde(alias = "topic")]
    pub stream: String,
    /// The Kafka connection. Leave it out for a built-in stream.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Destination {
    /// A Postgres, MySQL, Redis, HBase, HTTP or Kafka connection.
    pub connection: String,
    /// For Postgres, MySQL and HBase: the table, with its schema or namespace if it has one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// The Redis key or HBase row, with key columns in braces: `gmv:{city}`.
    #[serde(default, skip_serializing_if = "Option::is_none", alias = "pattern", alias = "template", alias = "row")]
    pub key: Option<String>,
    /// For Redis: `hash` (the default) or `string`.
    #[serde(rename = "type", default, skip_serializing_if = "Option::is_none", alias = "as", alias = "format")]
    pub layout: Option<Layout>,
    /// For Redis: how long a key lives after its last write. Default: for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub ttl: Option<Interval>,
    /// For HBase: the family of columns that are not written as `family:qualifier`. Default: the table's only one.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub family: Option<String>,
    /// For HTTP: the path below the connection's URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// For Kafka: the topic.
    #[serde(default, skip_serializing_if = "Option::is_none", alias = "stream")]
    pub topic: Option<String>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Layout {
    /// A field for each column.
    #[default]
    Hash,
    /// The one column that is not in the key, or else the row as a JSON object.
    String,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Mode {
    /// A newer record replaces its row, and one without a value deletes it.
    #[default]
    Upsert,
    /// A row that is there stays as it is.
    KeepFirst,
}

impl Mapping {
    /// Reads a document, passing over what a read adds to it. The columns in a key template are the
    /// mapping's key unless it names one.
    pub fn read(document: &Value) -> Result<Self, Vec<Problem>> {
        let mut options = document.as_object().cloned().unwrap_or_default();
        options.retain(|name, _| !["name", "status", "delivery"].contains(&name.as_str()));
        move_into_place(&mut options);
        let mut problems = Vec::new();
        let Some(mut mapping) = read_options::<Self>(options, &mut problems) else { return Err(problems) };
        if let Some(template) = mapping.to.key.as_deref().filter(|_| mapping.key.is_empty()) {
            mapping.key = Template::parse(template).map(|template| template.names()).unwrap_or_default();
        }
        problems.extend(mapping.problems());
        if problems.is_empty() { Ok(mapping) } else { Err(problems) }
    }

    pub fn zone(&self) -> Tz {
        self.timezone.map_or(Tz::UTC, |zone| zone.0)
    }

    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut refuse_if = |wrong: bool, option: &str, message: &str, remedy: &str| {
            problems.extend(wrong.then(|| Problem::new(message, remedy).option(option)));
        };
        let keyless = self.key.is_empty();
        let repeats = self.key.iter().enumerate().any(|(index, name)| self.key[..index].contains(name));
        let too_many = format!("a mapping has at most {MAX_COLUMNS} columns");
        let stream_rule = "use up to 249 letters, digits, `.`, `_` and `-`";
        refuse_if(!is_name(&self.project), "project", "this is not a valid name", "name a project");
        refuse_if(!is_stream_name(&self.from.stream), "from.stream", "this is not a stream's name", stream_rule);
        refuse_if(self.rate == Some(0), "rate", "nothing would be written", "give 1 or more, or pause the mapping");
        refuse_if(self.to.ttl == Some(Interval(0)), "to.ttl", "keys would expire at once", "give a longer time");
        refuse_if(self.columns.len().max(self.key.len()) > MAX_COLUMNS, "columns", &too_many, "write fewer");
        refuse_if(self.key.len() <= MAX_COLUMNS && repeats, "key", "it names a column twice", "name each once");
        refuse_if(keyless && self.latest_by.is_some(), "latest_by", "it needs a key", "add `key`");
        refuse_if(keyless && self.mode == Mode::KeepFirst, "mode", "`keep_first` needs a key", "add `key`");
        let both = self.latest_by.is_some() && self.mode == Mode::KeepFirst;
        refuse_if(both, "mode", "`keep_first` and `latest_by` contradict each other", "leave one out");
        problems.extend(self.to.key.as_deref().and_then(|key| Template::parse(key).err()).map(|p| p.option("to.key")));
        problems
    }
}

/// Takes a lone key column for a list of one, and a key template or a `ttl` beside `to` as if inside it.
fn move_into_place(options: &mut Map<String, Value>) {
    let template = options.get("key").and_then(Value::as_str).is_some_and(|key| key.contains('{'));
    for name in ["ttl"].into_iter().chain(template.then_some("key")) {
        if let (Some(value), Some(Value::Object(to))) = (options.shift_remove(name), options.get_mut("to")) {
            to.insert(name.to_owned(), value);
        }
    }
    if let Some(key @ Value::String(_)) = options.get_mut("key") {
        *key = Value::Array(vec![key.take()]);
    }
}

/// Text with names in braces, such as `gmv:{city}`. A doubled brace stands for itself.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Template(pub Vec<Piece>);

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Piece {
    Text(String),
    Name(String),
}

impl Template {
    pub fn parse(template: &str) -> Result<Self, Problem> {
        let unpaired =
            || Problem::new(format!("`{template}` has an unpaired brace"), "write {column}, or {{ for a brace itself");
        let (mut pieces, mut rest) = (Vec::new(), template);
        while let Some(at) = rest.find(['{', '}']) {
            let (before, brace, after) = (&rest[..at], &rest[at..=at], &rest[at + 1..]);
            if let Some(after) = after.strip_prefix(brace) {
                pieces.push(Piece::Text(format!("{before}{brace}")));
                rest = after;
            } else {
                let (name, after) = after.split_once('}').filter(|_| brace == "{").ok_or_else(unpaired)?;
                pieces.extend([Piece::Text(before.to_owned()), Piece::Name(name.to_owned())]);
                rest = after;
            }
        }
        pieces.push(Piece::Text(rest.to_owned()));
        Ok(Self(pieces))
    }

    /// The names in it, each once.
    pub fn names(&self) -> Vec<String> {
        let names = self.0.iter().filter_map(|piece| if let Piece::Name(name) = piece { Some(name) } else { None });
        names.cloned().collect::<indexmap::IndexSet<_>>().into_iter().collect()
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum MappingState {
    /// No node has taken it up yet.
    #[default]
    Starting,
    /// It delivers, or waits for records.
    Running,
    /// The stream or the store is out of reach. It goes on by itself.
    Retrying,
    /// Somebody has to change something, such as the table. It goes on by itself once they have.
    Failing,
    Paused,
}

/// How far a mapping has come.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Progress {
    /// Why it is `retrying` or `failing`.
    pub error: Option<String>,
    /// Records that the store has taken.
    pub delivered: u64,
    /// Records that were set aside as dead letters.
    pub refused: u64,
    /// Records not yet delivered.
    pub backlog: u64,
    /// The age of the oldest of them.
    pub backlog_seconds: f64,
    pub partitions: Vec<PartitionProgress>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct PartitionProgress {
    pub partition: u32,
    /// The next offset to deliver.
    pub offset: i64,
    pub backlog: u64,
    /// When the oldest record of the backlog arrived.
    pub arrival: Option<Millis>,
}

/// A mapping as a read returns it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct MappingView {
    pub name: String,
    #[serde(flatten)]
    pub mapping: Mapping,
    pub status: MappingState,
    pub delivery: Progress,
}

/// A table as its store describes it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Table {
    pub columns: Vec<TableColumn>,
    /// The columns of each unique index, the primary key first.
    pub unique: Vec<Vec<String>>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct TableColumn {
    pub name: String,
    /// In the store's own words, such as `numeric(12,2)`.
    #[serde(rename = "type")]
    pub declared: String,
    /// The nearest of Weir's types.
    pub kind: Type,
    pub nullable: bool,
    /// Whether the store fills it in when a row leaves it out.
    pub has_default: bool,
}

/// What a mapping would do, worked out without writing anything.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct MappingPlan {
    /// The document, with `key` and `columns` proposed where it left them out.
    pub proposed: Option<Mapping>,
    /// What saving `proposed` would be refused for.
    pub problems: Vec<Problem>,
    /// The members of the stream's values, and of its keys.
    pub stream_columns: Vec<Column>,
    pub stream_key: Vec<Column>,
    /// The target table, if there is one.
    pub table: Option<Table>,
    /// The statement that would create it, if it is missing.
    pub create_statement: Option<String>,
    /// The stream's first records as they would be written.
    pub sample: Vec<SampleRow>,
}

#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct SampleRow {
    /// The text of each target column. A delete has only its key columns.
    pub cells: IndexMap<String, Option<String>>,
    pub delete: bool,
    /// Why it would be set aside.
    pub refusal: Option<String>,
}
