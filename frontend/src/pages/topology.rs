//! The tabs of a topology's page.

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_control::{
    Caller, CheckpointInfo, Control, DeadLetters, Error, Failure, FlinkSql, LetterFilter, TopologyInfo,
};
use weir_model::{
    dead_letter::Reason,
    mapping::MappingView,
    replay::Replay,
    topology::{Draft, Output},
};

use super::{PAGE_ROWS, older, unless_empty};
use crate::{
    page::{Page, Shown, show},
    session::Visit,
};

/// A topology with the document that runs, or else with its newest.
async fn shown(control: &Control, caller: &Caller, name: &str) -> Result<(TopologyInfo, i32, Value), Error> {
    let saved = control.topology(caller, name).await?;
    Ok(match saved.info.deployed_version.filter(|deployed| *deployed != saved.info.version) {
        Some(version) => (saved.info, version, control.version(caller, name, version).await?.document),
        None => (saved.info.clone(), saved.info.version, saved.document),
    })
}

#[derive(Template)]
#[template(path = "topology/dashboard.html")]
struct DashboardPage {
    p: Page,
    topology: TopologyInfo,
    version: i32,
    setup: Value,
    /// For a topology on Flink: what it compiles to, or why it does not.
    flink: Option<Result<FlinkSql, Error>>,
}

pub async fn dashboard(Visit { control, caller, p }: Visit, Path(name): Path<String>) -> Shown {
    let ((topology, version, document), now) =
        tokio::try_join!(shown(&control, &caller, &name), control.overview(&caller))?;
    let current = now.topologies.iter().find(|sample| sample.name == name && topology.node.is_some());
    let on_flink = document["engine"].get("flink").is_some();
    let flink = if on_flink { Some(control.topology_sql(&caller, &name, Some(version)).await) } else { None };
    // Only the analysis knows which nodes a query reads.
    let shapes = control.validate(&caller, &document.to_string()).await?.nodes.into_iter();
    let shapes = Value::from_iter(shapes.map(|(id, shape)| (id, json!({"inputs": shape.inputs}))));
    show(DashboardPage {
        p,
        flink,
        version,
        setup: json!({"name": name, "nodes": document["nodes"], "shapes": shapes, "current": current}),
        topology,
    })
}

#[derive(Template)]
#[template(path = "topology/metrics.html")]
struct MetricsPage {
    p: Page,
    topology: TopologyInfo,
    subjects: Vec<Value>,
}

pub async fn metrics(Visit { control, caller, p }: Visit, Path(name): Path<String>) -> Shown {
    let topology = control.topology(&caller, &name).await?.info;
    let machine = topology.node.iter().map(|name| json!({"kind": "machine", "name": name}));
    let subjects = [json!({"kind": "topology", "name": name})].into_iter().chain(machine).collect();
    show(MetricsPage { p, topology, subjects })
}

#[derive(Deserialize)]
pub struct Choice {
    output: Option<String>,
}

#[derive(Template)]
#[template(path = "topology/results.html")]
struct ResultsPage {
    p: Page,
    topology: TopologyInfo,
    outputs: Vec<String>,
    chosen: String,
    output: Output,
    is_readable: bool,
    /// Those that read the chosen output's stream.
    mappings: Vec<MappingView>,
    setup: Value,
}

pub async fn results(
    Visit { control, caller, p }: Visit,
    Path(name): Path<String>,
    Query(choice): Query<Choice>,
) -> Shown {
    let ((topology, _, document), mut mappings) =
        tokio::try_join!(shown(&control, &caller, &name), control.mappings(&caller))?;
    let read = Draft::read(&document).topology;
    let found = read.outputs().find(|(id, _)| choice.output.as_deref().is_none_or(|wanted| wanted == *id));
    let (chosen, output) = found.ok_or_else(|| Error::not_found("output", choice.output.unwrap_or_default()))?;
    mappings
        .retain(|view| view.mapping.from.stream == output.stream && view.mapping.from.connection == output.connection);
    // A built-in stream is made by the first deploy, and only an editor may look into a Kafka topic.
    let is_readable = match output.connection {
        Some(_) => p.edits(&topology.project),
        None => control.stream(&caller, &output.stream).await.is_ok(),
    };
    show(ResultsPage {
        is_readable,
        p,
        outputs: read.outputs().map(|(id, _)| id.to_owned()).collect(),
        chosen: chosen.to_owned(),
        output: output.clone(),
        mappings,
        setup: json!({"name": name, "project": topology.project, "stream": output.stream, "connection": output.connection}),
        topology,
    })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    #[serde(deserialize_with = "unless_empty")]
    reason: Option<Reason>,
    #[serde(deserialize_with = "unless_empty")]
    node: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    search: Option<String>,
    before: Option<i64>,
}

impl Filter {
    /// As a query string, for the links that keep it.
    fn query(&self) -> String {
        let fields = [
            ("reason", self.reason.map(Reason::name)),
            ("node", self.node.as_deref()),
            ("search", self.search.as_deref()),
        ];
        let given = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
        url::form_urlencoded::Serializer::new(String::new()).extend_pairs(given).finish()
    }
}

#[derive(Template)]
#[template(path = "topology/dead_letters.html")]
struct DeadLettersPage {
    p: Page,
    topology: TopologyInfo,
    filter: Filter,
    found: DeadLetters,
    older: Option<i64>,
}

pub async fn dead_letters(
    Visit { control, caller, p }: Visit,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
) -> Shown {
    let Filter { reason, before, .. } = filter;
    let wanted = LetterFilter {
        reason,
        node: filter.node.clone(),
        search: filter.search.clone(),
        before,
        limit: Some(PAGE_ROWS),
    };
    let (saved, found) =
        tokio::try_join!(control.topology(&caller, &name), control.dead_letters(&caller, &name, wanted))?;
    show(DeadLettersPage {
        p,
        topology: saved.info,
        filter,
        older: older(&found.dead_letters, |stored| stored.id),
        found,
    })
}

#[derive(Template)]
#[template(path = "topology/checkpoints.html")]
struct CheckpointsPage {
    p: Page,
    topology: TopologyInfo,
    checkpoints: Vec<CheckpointInfo>,
    failures: Vec<Failure>,
}

pub async fn checkpoints(Visit { control, caller, p }: Visit, Path(name): Path<String>) -> Shown {
    let (saved, checkpoints, failures) = tokio::try_join!(
        control.topology(&caller, &name),
        control.checkpoints(&caller, &name),
        control.failures(&caller, &name)
    )?;
    show(CheckpointsPage { p, topology: saved.info, checkpoints, failures })
}

#[derive(Template)]
#[template(path = "topology/replays.html")]
struct ReplaysPage {
    p: Page,
    topology: TopologyInfo,
    replays: Vec<Replay>,
}

pub async fn replays(Visit { control, caller, p }: Visit, Path(name): Path<String>) -> Shown {
    let (saved, replays) = tokio::try_join!(control.topology(&caller, &name), control.replays(&caller, Some(&name)))?;
    show(ReplaysPage { p, topology: saved.info, replays })
}
