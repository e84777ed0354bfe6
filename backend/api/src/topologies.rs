//! Topologies, and the editor's tools.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_control::{
    CheckpointInfo, ConvertRequest, DEFAULT_PROJECT, Deploy, Expected, FlinkSql, Kill, NodePlan, OpenWindows,
    PreviewRequest, Rebalance, ResultRows, StatePlanQuery, TopologyDetail, TopologyFailure, TopologyInfo, Version,
};
use weir_model::{
    engine::{Answers, Conversion, Preview, Proposal, TestReport, Validation},
    message::message,
    topology::Zone,
};

use crate::prelude::*;

pub fn routes() -> Routes {
    Routes::api()
        .get("/topologies", "Lists topologies with their status", list)
        .get("/topologies/{name}", "Reads a topology's status and newest version", read)
        .put("/topologies/{name}", "Saves a new version. A topology's `ETag` is its newest version", save)
        .delete("/topologies/{name}", "Deletes a stopped topology with its state", delete)
        .get("/topologies/{name}/versions", "Lists versions, newest first", versions)
        .get("/topologies/{name}/versions/{version}", "Reads a version", version)
        .get(
            "/topologies/{name}/state-plan",
            "Says what a deploy would do to each node's state, and to the results",
            state_plan,
        )
        .get("/topologies/{name}/sql", "Gives a version's Flink SQL, without secrets", sql)
        .post("/topologies/{name}/deploy", "Starts a version from the last checkpoint", deploy)
        .post("/topologies/{name}/kill", "Stops at a checkpoint", kill)
        .post("/topologies/{name}/deactivate", "Stops reading", deactivate)
        .post("/topologies/{name}/activate", "Resumes reading", activate)
        .post("/topologies/{name}/rebalance", "Changes parallelism and keeps the state", rebalance)
        .get("/topologies/{name}/checkpoints", "Lists recent checkpoints, newest first", checkpoints)
        .get("/topologies/{name}/failures", "Lists recent failures, newest first", failures)
        .get("/topologies/{name}/windows", "Reads what open windows hold now, by node", windows)
        .get(
            "/topologies/{name}/results/{output}",
            "Reads the rows that stand in an output. Parameters are `order`, `limit` and columns",
            results,
        )
        .post("/validate", "Lists a topology's problems and each node's columns", validate)
        .post("/preview", "Gives each node's rows for sample input, and writes nothing", preview)
        .post("/test", "Runs the tests in a topology, and writes nothing", test)
        .post("/convert", "Gives the topology and the mappings that a Flink SQL script stands for", convert)
        .post("/propose", "Proposes a source's options for a sample", propose)
        .post("/sample", "Gives the newest records of a topic or built-in stream as text", sample)
        .get("/functions", "Lists the functions that expressions may call", functions)
}

async fn results(
    Call(control, caller): Call,
    Path((name, output)): Path<(String, String)>,
    Query(parameters): Query<BTreeMap<String, String>>,
) -> Reply<ResultRows> {
    Ok(Json(control.topologies.result_rows(&caller, &name, &output, &parameters).await?))
}

async fn list(Call(control, caller): Call) -> Reply<Vec<TopologyInfo>> {
    Ok(Json(control.topologies.list(&caller).await?))
}

async fn read(Call(control, caller): Call, Path(name): Path<String>) -> Read<TopologyDetail> {
    Ok(Tagged(control.topologies.get(&caller, &name).await?))
}

/// Saves a topology. Its tag is its version number, which the save itself checks, so this takes no lock.
async fn save(
    Call(control, caller): Call,
    Path(name): Path<String>,
    guard: Guard,
    Overrides(overrides): Overrides,
    Text(text): Text,
) -> Read<TopologyDetail> {
    let malformed = |_| Error::BadRequest(message!("if-match-needs-version"));
    let base_version = match guard.expected {
        Expected::Anything => None,
        Expected::Nothing => Some(0),
        Expected::Tag(tag) => Some(tag.parse().map_err(malformed)?),
    };
    Ok(Tagged(control.topologies.save(&caller, &name, &text, base_version, &overrides).await?))
}

async fn delete(Call(control, caller): Call, Path(name): Path<String>) -> Result<NoContent, ApiError> {
    control.topologies.delete(&caller, &name).await?;
    Ok(NoContent)
}

async fn versions(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Vec<Version>> {
    Ok(Json(control.topologies.versions(&caller, &name).await?))
}

async fn version(Call(control, caller): Call, Path((name, version)): Path<(String, i32)>) -> Reply<Version> {
    Ok(Json(control.topologies.version(&caller, &name, version).await?))
}

#[derive(Deserialize, JsonSchema)]
struct VersionQuery {
    /// Default: the newest.
    version: Option<i32>,
}

async fn state_plan(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(query): Query<StatePlanQuery>,
) -> Reply<Vec<NodePlan>> {
    Ok(Json(control.deployments.state_plan(&caller, &name, query).await?))
}

async fn sql(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(query): Query<VersionQuery>,
) -> Reply<FlinkSql> {
    Ok(Json(control.deployments.flink_sql(&caller, &name, query.version).await?))
}

async fn deploy(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Body(deploy): Body<Deploy>,
) -> Reply<TopologyInfo> {
    Ok(Json(control.deployments.deploy(&caller, &name, deploy).await?))
}

async fn kill(Call(control, caller): Call, Path(name): Path<String>, Body(kill): Body<Kill>) -> Reply<TopologyInfo> {
    Ok(Json(control.deployments.kill(&caller, &name, kill).await?))
}

async fn deactivate(Call(control, caller): Call, Path(name): Path<String>) -> Reply<TopologyInfo> {
    Ok(Json(control.deployments.deactivate(&caller, &name).await?))
}

async fn activate(Call(control, caller): Call, Path(name): Path<String>) -> Reply<TopologyInfo> {
    Ok(Json(control.deployments.activate(&caller, &name).await?))
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct RebalanceRequest {
    parallelism: Option<Parallelism>,
    /// By node id, beside a number for the whole.
    #[serde(default)]
    nodes: BTreeMap<String, u32>,
    /// Forgets earlier rebalances, so that what is not given here is as the document has it.
    #[serde(default)]
    reset: bool,
}

#[derive(Deserialize, JsonSchema)]
#[serde(untagged, expecting = "expected a number, or a number for each of some nodes")]
enum Parallelism {
    Whole(u32),
    ByNode(BTreeMap<String, u32>),
}

async fn rebalance(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Body(request): Body<RebalanceRequest>,
) -> Reply<TopologyInfo> {
    let mut rebalance = Rebalance { parallelism: None, nodes: request.nodes };
    match request.parallelism {
        Some(Parallelism::Whole(tasks)) => rebalance.parallelism = Some(tasks),
        Some(Parallelism::ByNode(nodes)) => rebalance.nodes.extend(nodes),
        None => {}
    }
    Ok(Json(control.deployments.rebalance(&caller, &name, rebalance, request.reset).await?))
}

async fn checkpoints(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Vec<CheckpointInfo>> {
    Ok(Json(control.topologies.checkpoints(&caller, &name).await?))
}

async fn failures(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Vec<TopologyFailure>> {
    Ok(Json(control.topologies.failures(&caller, &name).await?))
}

#[derive(Deserialize, JsonSchema)]
struct WindowQuery {
    /// Rows for each node. Default: 1000. At most 10000.
    limit: Option<usize>,
}

async fn windows(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(query): Query<WindowQuery>,
) -> Reply<OpenWindows> {
    Ok(Json(control.topologies.open_windows(&caller, &name, query.limit.unwrap_or(1000)).await?))
}

async fn validate(Call(control, caller): Call, Text(text): Text) -> Reply<Validation> {
    Ok(Json(control.topologies.validate(&caller, &text).await?))
}

async fn preview(Call(control, caller): Call, Body(request): Body<PreviewRequest>) -> Reply<Preview> {
    Ok(Json(control.editor.preview(&caller, request).await?))
}

async fn test(Call(control, caller): Call, Overrides(overrides): Overrides, Text(text): Text) -> Reply<TestReport> {
    Ok(Json(control.editor.test(&caller, &text, &overrides).await?))
}

async fn convert(Call(control, caller): Call, Body(request): Body<ConvertRequest>) -> Reply<Conversion> {
    Ok(Json(control.editor.convert(&caller, request).await?))
}

#[derive(Deserialize, JsonSchema)]
struct ProposeRequest {
    /// One record a line.
    sample: String,
    /// Default: the server's.
    timezone: Option<Zone>,
    /// One of the `choices` of an earlier proposal's question, by its `option`.
    #[serde(default)]
    answers: Answers,
}

async fn propose(Call(control, caller): Call, Body(request): Body<ProposeRequest>) -> Reply<Proposal> {
    Ok(Json(
        control.editor.propose(&caller, &request.sample, request.timezone.map(|zone| zone.0), request.answers).await?,
    ))
}

#[derive(Deserialize, JsonSchema)]
struct SampleRequest {
    stream: String,
    /// For a Kafka topic.
    connection: Option<String>,
    /// The project that uses the connection. Default: `default`.
    project: Option<String>,
}

#[derive(Serialize, JsonSchema)]
struct StreamSample {
    /// One record a line. Avro and Protobuf come as JSON.
    sample: String,
    /// A source's `format` and `fields`, if the topic has a schema in its connection's registry.
    #[serde(skip_serializing_if = "Option::is_none")]
    options: Option<serde_json::Map<String, serde_json::Value>>,
}

async fn sample(Call(control, caller): Call, Body(request): Body<SampleRequest>) -> Reply<StreamSample> {
    let project = request.project.as_deref().unwrap_or(DEFAULT_PROJECT);
    let options = match &request.connection {
        Some(connection) => control.editor.propose_from_schema(&caller, project, connection, &request.stream).await?,
        None => None,
    };
    Ok(Json(StreamSample {
        options,
        sample: control.editor.sample_stream(&caller, project, request.connection.as_deref(), &request.stream).await?,
    }))
}

async fn functions(Call(control, _): Call) -> Json<Vec<String>> {
    Json(control.editor.functions())
}
