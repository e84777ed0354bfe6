//! The tabs of a topology's page.

use askama::Template;
use axum::extract::{Path, Query};
use indexmap::IndexMap;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_control::{
    Caller, CheckpointInfo, Control, DeadLetterFilter, DeadLetters, Error, FlinkSql, TopologyFailure, TopologyInfo,
};
use weir_model::{
    alert::Alert,
    dead_letter::Reason,
    engine::NodeShape,
    mapping::MappingView,
    message::message,
    replay::Replay,
    topology::{Draft, Operator, Output, Topology},
};

use super::{alerts, dead_letters::Filter};
use crate::{
    page::{Page, Shown, show},
    session::Visit,
};

/// A topology with the document that runs, or else with its newest.
async fn shown(control: &Control, caller: &Caller, name: &str) -> Result<(TopologyInfo, i32, Value), Error> {
    let saved = control.topologies.get(caller, name).await?;
    Ok(match saved.info.deployed_version.filter(|deployed| *deployed != saved.info.version) {
        Some(version) => (saved.info, version, control.topologies.version(caller, name, version).await?.document),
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
    alerts: Vec<Alert>,
    /// For a topology on Flink: what it compiles to, or why it does not.
    flink: Option<Result<FlinkSql, Error>>,
}

pub async fn dashboard(Visit { control, caller, p }: Visit, Path(name): Path<String>) -> Shown {
    let ((topology, version, document), now, open, letters) = tokio::try_join!(
        shown(&control, &caller, &name),
        control.metrics.overview(&caller),
        control.alerts.list(&caller, alerts::all_open()),
        control.topologies.dead_letters(
            &caller,
            &name,
            DeadLetterFilter { limit: Some(0), ..DeadLetterFilter::default() }
        ),
    )?;
    let current = now.topologies.iter().find(|sample| sample.name == name && topology.node.is_some());
    let on_flink = document["engine"].get("flink").is_some();
    let flink = if on_flink { Some(control.deployments.flink_sql(&caller, &name, Some(version)).await) } else { None };
    // Only the analysis knows which nodes a query reads.
    let shapes = control.topologies.validate(&caller, &document.to_string()).await?.nodes.into_iter();
    let shapes = Value::from_iter(shapes.map(|(id, shape)| (id, json!({"inputs": shape.inputs}))));
    let letters = (!on_flink).then_some(letters.counts);
    show(DashboardPage {
        p,
        alerts: alerts::topology_alerts(&open, &topology),
        flink,
        version,
        setup: json!({"name": name, "nodes": document["nodes"], "shapes": shapes, "current": current, "letters": letters}),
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
    let topology = control.topologies.get(&caller, &name).await?.info;
    let machine = topology.node.iter().map(|name| json!({"kind": "machine", "name": name}));
    let subjects = [json!({"kind": "topology", "name": name})].into_iter().chain(machine).collect();
    show(MetricsPage { p, topology, subjects })
}

/// The query string that picks the output whose results are shown.
#[derive(Deserialize)]
pub struct Choice {
    output: Option<String>,
}

#[derive(Template)]
#[template(path = "topology/results.html")]
struct ResultsPage {
    p: Page,
    topology: TopologyInfo,
    version: i32,
    outputs: Vec<String>,
    chosen: String,
    output: Output,
    is_readable: bool,
    /// Those that read the chosen output's stream.
    mappings: Vec<MappingView>,
    setup: Value,
}

/// The columns that say whose result a row of an output is. They are its key, but for a ranking: that is keyed by
/// place, and the key of what it ranks tells who holds the place.
fn labels<'a>(topology: &Topology, shapes: &'a IndexMap<String, NodeShape>, output: &str) -> Vec<&'a str> {
    let input_of = |id: &str| shapes.get_key_value(shapes.get(id)?.inputs.first()?).map(|(id, _)| id.as_str());
    let is_ranking = |id: &&str| {
        topology.nodes.iter().any(|it| it.id() == *id && matches!(it.operator, Operator::TopN(_) | Operator::Rank(_)))
    };
    let ranking = std::iter::successors(input_of(output), |id| input_of(id)).take(shapes.len()).find(is_ranking);
    let (Some(shape), Some(keyed)) = (shapes.get(output), shapes.get(ranking.and_then(input_of).unwrap_or(output)))
    else {
        return Vec::new();
    };
    let is_written = |name: &&str| shape.key.iter().chain(&shape.columns).any(|column| column.name == *name);
    keyed.key.iter().map(|column| column.name.as_str()).filter(is_written).collect()
}

pub async fn results(
    Visit { control, caller, p }: Visit,
    Path(name): Path<String>,
    Query(choice): Query<Choice>,
) -> Shown {
    let ((topology, version, document), mut mappings) =
        tokio::try_join!(shown(&control, &caller, &name), control.delivery.mappings(&caller))?;
    let read = Draft::read(&document).topology;
    let found = read.outputs().find(|(id, _)| choice.output.as_deref().is_none_or(|wanted| wanted == *id));
    let (chosen, output) =
        found.ok_or_else(|| Error::not_found(message!("noun-output"), choice.output.unwrap_or_default()))?;
    mappings
        .retain(|view| view.mapping.from.stream == output.stream && view.mapping.from.connection == output.connection);
    // A built-in stream is made by the first deploy, and only an editor may look into a Kafka topic.
    let is_readable = match output.connection {
        Some(_) => p.edits(&topology.project),
        None => control.streams.get(&caller, &output.stream).await.is_ok(),
    };
    let shapes = control.topologies.validate(&caller, &document.to_string()).await?.nodes;
    show(ResultsPage {
        version,
        is_readable,
        p,
        outputs: read.outputs().map(|(id, _)| id.to_owned()).collect(),
        chosen: chosen.to_owned(),
        output: output.clone(),
        mappings,
        setup: json!({
            "name": name,
            "project": topology.project,
            "stream": output.stream,
            "connection": output.connection,
            "labels": labels(&read, &shapes, chosen),
        }),
        topology,
    })
}

#[derive(Template)]
#[template(path = "topology/dead_letters.html")]
struct DeadLettersPage {
    p: Page,
    topology: TopologyInfo,
    filter: Filter,
    found: DeadLetters,
}

pub async fn dead_letters(
    Visit { control, caller, p }: Visit,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
) -> Shown {
    let (saved, found) = tokio::try_join!(
        control.topologies.get(&caller, &name),
        control.topologies.dead_letters(&caller, &name, filter.page())
    )?;
    show(DeadLettersPage { p, topology: saved.info, filter, found })
}

#[derive(Template)]
#[template(path = "topology/checkpoints.html")]
struct CheckpointsPage {
    p: Page,
    topology: TopologyInfo,
    checkpoints: Vec<CheckpointInfo>,
    failures: Vec<TopologyFailure>,
}

pub async fn checkpoints(Visit { control, caller, p }: Visit, Path(name): Path<String>) -> Shown {
    let (saved, checkpoints, failures) = tokio::try_join!(
        control.topologies.get(&caller, &name),
        control.topologies.checkpoints(&caller, &name),
        control.topologies.failures(&caller, &name)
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
    let (saved, replays) =
        tokio::try_join!(control.topologies.get(&caller, &name), control.replays.list(&caller, Some(&name)))?;
    show(ReplaysPage { p, topology: saved.info, replays })
}
