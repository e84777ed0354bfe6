//! The kinds of connection. A new one is a folder with a [`Kind`] in it, and a line in [`KINDS`].

use std::borrow::Cow;

use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde_json::{Value, json};
use weir_model::{
    connection::{Connection, ConnectionDocument},
    message::message,
    problem::{Problem, Refusals},
    topology::{default_project, is_name},
};

use super::kind::{Kind, Use};

pub static KINDS: &[&Kind] = &[
    &crate::kafka::KIND,
    &super::postgres::KIND,
    &super::mysql::KIND,
    &super::clickhouse::KIND,
    &super::doris::DORIS,
    &super::doris::STARROCKS,
    &super::elasticsearch::KIND,
    &super::files::S3,
    &super::files::FOLDER,
    &super::redis::KIND,
    &super::hbase::KIND,
    &super::http::KIND,
    &super::flink::KIND,
];

/// What needs the list of all kinds.
impl Kind {
    pub fn named(name: &str) -> Result<&'static Self, Problem> {
        let found = KINDS.iter().copied().find(|kind| kind.name == name || kind.aliases.contains(&name));
        found
            .ok_or_else(|| Problem::unknown(message!("noun-connection-type"), name, KINDS.iter().map(|kind| kind.name)))
    }

    pub fn of(connection: &Connection) -> &'static Self {
        Self::named(connection.kind()).expect("connections are read by their kinds")
    }

    /// Refuses a kind that is not for this use, naming those that are.
    pub fn require(&self, wanted: Use) -> Result<(), Problem> {
        let fitting = Vec::from_iter(KINDS.iter().filter(|kind| kind.uses().contains(&wanted)).map(|kind| kind.name));
        if fitting.contains(&self.name) {
            return Ok(());
        }
        let remedy = message!("name-one-of-types", fitting = fitting.join(", "));
        Err(Problem::new(message!("connection-type-unusable", kind = self.name), remedy))
    }
}

/// Stands in a schema for a connection's document: one variant for each kind.
pub struct AnyConnection;

impl JsonSchema for AnyConnection {
    fn schema_name() -> Cow<'static, str> {
        "Connection".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        let variant = |kind: &&Kind| {
            let mut options = kind.info().options;
            options["properties"]["type"] = json!({"const": kind.name});
            options
        };
        let project = json!({"type": "string", "description": "The project that may use it.", "default": "default"});
        json_schema!({
            "type": "object",
            "required": ["type"],
            "properties": {"project": project},
            "oneOf": Vec::from_iter(KINDS.iter().map(variant)),
        })
    }
}

/// Reads a document. The `name` that a read adds to it is passed over.
pub fn read_connection(document: &Value) -> Result<Connection, Vec<Problem>> {
    let mut options = document.as_object().cloned().unwrap_or_default();
    options.retain(|name, _| !["name", "type", "project"].contains(&name.as_str()));
    let kind = Kind::named(document["type"].as_str().unwrap_or_default()).map_err(|it| vec![it.option("type")])?;
    let project = match &document["project"] {
        Value::Null => default_project(),
        given => given.as_str().unwrap_or_default().to_owned(),
    };
    let mut problems = Vec::new();
    problems.refuse_if(!is_name(&project), "project", message!("name-invalid"), message!("name-a-project"));
    match (kind.options.read)(ConnectionDocument { kind: kind.name, project, options }) {
        Ok(connection) if problems.is_empty() => Ok(connection),
        read => Err([problems, read.err().unwrap_or_default()].concat()),
    }
}

/// Reads `NAME=URL`. The scheme, up to a `+`, gives the kind.
pub fn read_connection_argument(argument: &str) -> Result<(String, Connection), String> {
    let form = "write NAME=URL, such as shop=postgres://user@host/database";
    let (name, url) = argument.split_once('=').filter(|(name, _)| !name.contains("://")).ok_or(form)?;
    let (scheme, _) = url.split_once("://").ok_or(form)?;
    let kind = Kind::named(scheme.split('+').next().unwrap_or(scheme)).map_err(|problem| problem.to_string())?;
    let mut document = (kind.options.from_url)(url);
    document["type"] = json!(kind.name);
    let described = |problems: Vec<Problem>| Vec::from_iter(problems.iter().map(Problem::to_string)).join("\n");
    Ok((name.to_owned(), read_connection(&document).map_err(described)?))
}

#[cfg(test)]
mod tests;
