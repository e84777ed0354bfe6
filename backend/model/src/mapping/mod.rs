//! A sink mapping carries a stream's records into a store. This is its document.

mod sent;
mod template;
mod views;

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

pub use self::{sent::SentBatch, template::*, views::*};
use crate::{
    message::message,
    problem::{Problem, Refusals},
    time::Tz,
    topology::{Sql, Zone, default_project, is_name, is_stream_name, read_options},
};

pub const MAX_COLUMNS: usize = 1000;

/// A sink mapping's document: which stream is carried into which store, and how.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Mapping {
    /// The project that owns it.
    #[serde(default = "default_project")]
    pub project: String,
    /// The stream to read: `{stream}`, with `connection` for a Kafka topic.
    pub from: MappingInput,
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

/// The built-in stream or Kafka topic that a mapping reads.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct MappingInput {
    /// A built-in stream, or a topic of `connection`.
    pub stream: String,
    /// The Kafka connection. Leave it out for a built-in stream.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
}

impl MappingInput {
    /// Its connection and its stream.
    pub fn place(&self) -> (Option<&str>, &str) {
        (self.connection.as_deref(), &self.stream)
    }
}

/// Where a mapping writes. `GET /connection-types` has the options that each type of connection takes here.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Destination {
    /// The connection to the store.
    pub connection: String,
    #[serde(flatten)]
    pub options: Map<String, Value>,
}

impl Destination {
    /// For a store that has tables.
    pub fn table(&self) -> Option<&str> {
        self.options.get("table")?.as_str()
    }

    /// Whether the destination holds rows as a table does, and not a log of changes.
    pub fn holds_rows(&self) -> bool {
        ["table", "index", "folder"].iter().any(|name| self.options.contains_key(*name))
    }

    /// For a store that names a row by a template.
    pub fn key(&self) -> Option<&str> {
        self.options.get("key")?.as_str()
    }

    /// The table, key, topic or the like.
    pub fn place(&self) -> &str {
        let usual =
            ["table", "index", "folder", "key", "topic", "path"].into_iter().filter_map(|name| self.options.get(name));
        usual.chain(self.options.values()).find_map(Value::as_str).unwrap_or_default()
    }
}

/// What a mapping does when the store already has a row with the same key.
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
        // A lone key column stands for a list of one.
        if let Some(key @ Value::String(_)) = options.get_mut("key") {
            *key = Value::Array(vec![key.take()]);
        }
        let mut problems = columns_without_expression(document);
        let Some(mut mapping) = read_options::<Self>(options, &mut problems) else { return Err(problems) };
        if let Some(template) = mapping.to.key().filter(|_| mapping.key.is_empty()) {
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
        let keyless = self.key.is_empty();
        let repeats = self.key.iter().enumerate().any(|(index, name)| self.key[..index].contains(name));
        let too_many = message!("mapping-too-many-columns", limit = MAX_COLUMNS);
        let stream_rule = message!("use-stream-name-signs");
        problems.refuse_if(!is_name(&self.project), "project", message!("name-invalid"), message!("name-a-project"));
        problems.refuse_if(
            !is_stream_name(&self.from.stream),
            "from.stream",
            message!("stream-name-invalid"),
            stream_rule,
        );
        problems.refuse_if(self.rate == Some(0), "rate", message!("mapping-rate-zero"), message!("give-one-or-pause"));
        problems.refuse_if(
            self.columns.len().max(self.key.len()) > MAX_COLUMNS,
            "columns",
            too_many,
            message!("write-fewer"),
        );
        problems.refuse_if(
            self.key.len() <= MAX_COLUMNS && repeats,
            "key",
            message!("column-named-twice"),
            message!("name-each-once"),
        );
        problems.refuse_if(
            keyless && self.latest_by.is_some(),
            "latest_by",
            message!("needs-key"),
            message!("add-key"),
        );
        problems.refuse_if(
            keyless && self.mode == Mode::KeepFirst,
            "mode",
            message!("keep-first-needs-key"),
            message!("add-key"),
        );
        let both = self.latest_by.is_some() && self.mode == Mode::KeepFirst;
        problems.refuse_if(both, "mode", message!("keep-first-with-latest-by"), message!("leave-one-out"));
        problems.extend(self.to.key().and_then(|key| Template::parse(key).err()).map(|p| p.option("to.key")));
        problems
    }
}

/// YAML reads `{city, gmv}` and `city:` as nulls, which as SQL would empty those columns.
fn columns_without_expression(document: &Value) -> Vec<Problem> {
    let bare = document["columns"].as_object().into_iter().flatten().filter(|(_, sql)| sql.is_null());
    let problem = |name: &String| {
        Problem::new(message!("column-without-expression"), message!("write-column-expression", name))
            .option(format!("columns.{name}"))
    };
    bare.map(|(name, _)| problem(name)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::topology::parse_document;

    #[test]
    fn a_column_without_an_expression_is_not_filled_with_nulls() {
        let text = "{from: {stream: s}, to: {connection: c}, columns: {city, note: 'null'}}";
        let problems = Mapping::read(&parse_document(text).unwrap()).unwrap_err();
        assert_eq!(Vec::from_iter(problems.iter().map(|problem| problem.option.as_deref())), [Some("columns.city")]);
    }
}
