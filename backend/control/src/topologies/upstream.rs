//! Sources on a stream to which another topology writes changing rows.
//!
//! Read as a log, such a stream would count every version of a row. So the source becomes `changes: upsert`, with the
//! output's key and columns. That is filled into a document as it is saved, as its time zone is, so a version always
//! means the same, whatever becomes of the other topology.

use serde_json::{Value, json};
use weir_model::{
    engine::Validation,
    message::message,
    path,
    problem::Problem,
    topology::{Changes, Draft, Field, Source, Topology},
};

use super::Topologies;
use crate::{Caller, Result, Role, catalog::StreamSchema};

impl Topologies {
    /// Fills in `changes`, `key` and `fields` for each such source, and then the `fields` that a schema registry knows.
    pub(super) async fn fill_in_changes(&self, caller: &Caller, document: &mut Value) -> Result<()> {
        let topology = Draft::read(document).topology;
        for (id, source) in topology.sources() {
            let is_open =
                source.changes.is_none() || (source.changes == Some(Changes::Upsert) && source.key.is_empty());
            if is_open
                && let Some(schema) = self.changing_upstream(caller, &topology, source).await?
                && let Some(node) = document["nodes"].as_array_mut().into_iter().flatten().find(|node| node["id"] == id)
            {
                fill_in(node, source, &schema);
            }
        }
        self.fill_in_fields(caller, document).await;
        Ok(())
    }

    /// The sources that were saved as logs, on streams that have changing rows by now.
    pub(crate) async fn outdated_sources(&self, caller: &Caller, topology: &Topology) -> Result<Vec<Problem>> {
        let mut problems = Vec::new();
        for (id, source) in topology.sources().filter(|(_, source)| source.changes.is_none()) {
            if self.changing_upstream(caller, topology, source).await?.is_some() {
                let message = message!("changes-read-as-log");
                let remedy = message!("save-again-or-no-changes");
                problems.push(Problem::new(message, remedy).node(id).option("changes"));
            }
        }
        Ok(problems)
    }

    /// A warning for each running topology of the project that reads one of these changing outputs as a log.
    pub(super) async fn readers_as_logs(&self, topology: &Topology, validation: &Validation) -> Result<Vec<Problem>> {
        let is_changing = |id: &str| validation.nodes.get(id).is_some_and(|shape| shape.changing);
        let outputs: Vec<_> = topology.outputs().filter(|(id, _)| is_changing(id)).collect();
        let mut warnings = Vec::new();
        let deployed = if outputs.is_empty() { Vec::new() } else { self.store.deployed_topologies().await? };
        for reader in deployed.iter().filter(|reader| reader.settings.project == topology.settings.project) {
            for (id, output) in &outputs {
                let reads_log = |(_, source): (&str, &Source)| source.changes.is_none() && source.reads(output.place());
                if reader.sources().any(reads_log) {
                    let name = &reader.settings.name;
                    let message = message!("reader-counts-versions", name);
                    let remedy = message!("save-reader-again", name);
                    warnings.push(Problem::new(message, remedy).node(*id).option("stream"));
                }
            }
        }
        Ok(warnings)
    }

    /// What the source's stream holds, if another topology writes changing rows to it. A caller who may not use the
    /// stream learns nothing of it.
    async fn changing_upstream(
        &self,
        caller: &Caller,
        topology: &Topology,
        source: &Source,
    ) -> Result<Option<StreamSchema>> {
        let project = &topology.settings.project;
        if !caller.may(Role::Viewer, project) {
            return Ok(None);
        }
        for stream in source.streams() {
            let connection = source.connection.as_deref();
            if !self.resolver.may_read(caller, project, connection, stream).await? {
                continue;
            }
            let mut writers = self.store.writers_of(stream, connection, project).await?;
            writers.retain(|writer| writer["name"] != topology.settings.name);
            let is_changing = |schema: &StreamSchema| schema.writer.as_ref().is_some_and(|writer| writer.changing);
            // A source that sets `changes` accepts any keyed stream, since a replay can change even a window's results.
            let test =
                if source.changes.is_some() { |schema: &StreamSchema| !schema.key.is_empty() } else { is_changing };
            if let Some(schema) = self.catalog.find_schema(writers, stream, connection, test).await? {
                return Ok(Some(schema));
            }
        }
        Ok(None)
    }
}

/// Makes a source read the stream as upserts. Options that the node already has stay as they are, even if they are
/// wrong.
fn fill_in(node: &mut Value, source: &Source, schema: &StreamSchema) {
    node["changes"] = json!(Changes::Upsert);
    if node["fields"].is_null() {
        let columns = schema.value.iter().map(|column| (column.name.clone(), json!(column.kind)));
        node["fields"] = Value::Object(columns.collect());
    }
    let (true, Some(fields)) = (node["key"].is_null(), node["fields"].as_object_mut()) else { return };
    let mut key = Vec::new();
    for column in &schema.key {
        let whole = path::through(&[&column.name]);
        let reads_it = |name: &String| {
            source
                .fields
                .get(name)
                .and_then(|field| field.path.as_ref())
                .map_or(*name == column.name, |it| *it == whole)
        };
        let mut name = fields.keys().find(|name| reads_it(name)).cloned();
        if name.is_none() {
            let mut free = column.name.clone();
            while fields.contains_key(&free) {
                free.push('_');
            }
            let field = Field { path: (free != column.name).then_some(whole), ..column.kind.into() };
            fields.insert(name.insert(free).clone(), json!(field));
        }
        key.extend(name);
    }
    node["key"] = json!(key);
}
