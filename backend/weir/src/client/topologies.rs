//! `weir list`, `weir deploy` and `weir kill`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use weir_model::{
    engine::Conversion,
    topology::{is_name, parse_document},
    variables::Variables,
};

use super::server::{Server, text};
use crate::{script, variables::VariableArgs};

const COLUMNS: [&str; 7] = ["name", "project", "status", "version", "deployed_version", "node", "error"];

/// The arguments of `weir deploy`.
#[derive(clap::Args)]
pub struct DeployArgs {
    /// A YAML or JSON file, a Flink SQL script, or the name of a saved topology
    topology: String,
    /// An earlier version of a saved topology
    #[arg(long, value_name = "N")]
    version: Option<i32>,
    /// Whether to resume from the last checkpoint
    #[arg(long, value_parser = ["keep", "reset"], default_value = "keep")]
    state: String,
    /// Where to rebuild from: `earliest`, `latest` or a timestamp
    #[arg(long)]
    start: Option<String>,
    /// With a reset: gives appended rows and dead letters again for input that was read before
    #[arg(long)]
    republish: bool,
    /// With a reset: lets totals, joins and the like start again from a part of their history
    #[arg(long)]
    accept_partial: bool,
    /// Goes on past records that expired before they were read, and keeps the state
    #[arg(long)]
    skip_gap: bool,
    /// For a script: the project of its topology and its connections
    #[arg(long)]
    project: Option<String>,
    /// For a script: the connection to use for one of its addresses, such as main=kafka://kafka:9092
    #[arg(long, value_name = "NAME=URL")]
    connection: Vec<String>,
    #[command(flatten)]
    variables: VariableArgs,
}

/// The arguments of `weir kill`.
#[derive(clap::Args)]
pub struct KillArgs {
    name: String,
    /// First closes every open window; the next deploy then needs `--state reset`
    #[arg(long)]
    drain: bool,
}

pub async fn list(server: &Server) -> Result<()> {
    let topologies = server.get(&["topologies"]).await?;
    let header = COLUMNS.map(|name| name.trim_end_matches("_version").to_uppercase());
    let body = topologies.as_array().into_iter().flatten().map(|topology| COLUMNS.map(|name| text(&topology[name])));
    let rows: Vec<_> = std::iter::once(header).chain(body).collect();
    let widths: Vec<usize> =
        (0..COLUMNS.len()).map(|column| rows.iter().map(|row| row[column].len()).max().unwrap_or(0)).collect();
    let line = |row: &[String; 7]| {
        let cells: Vec<String> =
            row.iter().zip(&widths).map(|(cell, width)| format!("{cell:0$}", (*width).min(100))).collect();
        cells.join("  ").trim_end().to_owned()
    };
    server.report(&topologies, rows.iter().map(line).collect::<Vec<_>>().join("\n"))
}

pub async fn deploy(server: &Server, args: DeployArgs) -> Result<()> {
    let DeployArgs {
        topology,
        mut version,
        state,
        start,
        republish,
        accept_partial,
        skip_gap,
        project,
        connection,
        variables,
    } = args;
    let (mut name, mut mappings, mut overrides) = (topology.clone(), Vec::new(), variables.values());
    if Path::new(&topology).is_file() || !is_name(&topology) {
        let mut written = std::fs::read_to_string(&topology).with_context(|| format!("cannot read {topology}"))?;
        variables.warn_of_unused(&[&written]);
        if script::is_script(Path::new(&topology)) {
            (written, mappings) = convert(server, &topology, &written, project, &connection, &overrides).await?;
        }
        let document = parse_document(&written).map_err(|problem| anyhow!("{topology}: {problem}"))?;
        document["name"].as_str().with_context(|| format!("{topology} has no `name`"))?.clone_into(&mut name);
        // The overrides are saved with the version, so the deploy is sent none.
        let saved = server.save("topologies", &name, &written, &std::mem::take(&mut overrides)).await?;
        version = version.or(serde_json::from_value(saved["version"].clone())?);
    }
    for mapping in mappings {
        let path = ["sink-mappings", mapping["name"].as_str().unwrap_or_default()];
        server.call(server.request(Method::PUT, &path).json(&mapping)).await.context("the script's sink mapping")?;
    }
    let options = json!({
        "version": version, "state": state, "start": start, "republish": republish,
        "accept_partial": accept_partial, "skip_gap": skip_gap, "variables": overrides,
    });
    report(server, &server.post(&["topologies", &name, "deploy"], options).await?)
}

/// A script's topology and sink mappings, on the connections that have the script's addresses.
async fn convert(
    server: &Server,
    path: &str,
    text: &str,
    project: Option<String>,
    chosen: &[String],
    overrides: &Variables,
) -> Result<(String, Vec<Value>)> {
    let chosen = chosen.iter().map(|it| it.split_once('=').map(|(name, url)| (url, name)));
    let chosen: Option<Value> = chosen.collect();
    let chosen = chosen.context("write `--connection NAME=URL`")?;
    let file = script::stem(Path::new(path));
    let request =
        json!({"script": text, "file": file, "project": project, "connections": chosen, "variables": overrides});
    let conversion: Conversion =
        serde_json::from_value(server.post(&["convert"], request).await.context(path.to_owned())?)?;
    script::print_notes(&conversion);
    if let Some(url) = conversion.connections.iter().find(|needed| !needed.exists).map(|needed| &needed.url) {
        anyhow::bail!(
            "no connection has the address {url}; ask an admin to add one, or pass `--connection NAME={url}`"
        );
    }
    Ok((serde_norway::to_string(&conversion.topology)?, conversion.mappings))
}

pub async fn kill(server: &Server, KillArgs { name, drain }: KillArgs) -> Result<()> {
    report(server, &server.post(&["topologies", &name, "kill"], json!({"drain": drain})).await?)
}

fn report(server: &Server, info: &Value) -> Result<()> {
    server.report(
        info,
        format_args!(
            "{} (version {}) is {}.",
            text(&info["name"]),
            text(&info["deployed_version"]),
            text(&info["status"])
        ),
    )?;
    ensure!(info["error"].is_null(), "{}", text(&info["error"]));
    Ok(())
}
