//! `weir list`, `weir deploy` and `weir kill`.

use std::path::Path;

use anyhow::{Context, Result, anyhow, ensure};
use reqwest::Method;
use serde_json::{Value, json};
use weir_model::topology::{is_name, parse_document};

use super::server::{Server, text};

const COLUMNS: [&str; 7] = ["name", "project", "status", "version", "deployed_version", "node", "error"];

#[derive(clap::Args)]
pub struct DeployArgs {
    /// A YAML or JSON file, or the name of a saved topology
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
}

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
    let DeployArgs { topology, mut version, state, start, republish, accept_partial } = args;
    let mut name = topology.clone();
    if Path::new(&topology).is_file() || !is_name(&topology) {
        let written = std::fs::read_to_string(&topology).with_context(|| format!("cannot read {topology}"))?;
        let document = parse_document(&written).map_err(|problem| anyhow!("{topology}: {problem}"))?;
        document["name"].as_str().with_context(|| format!("{topology} has no `name`"))?.clone_into(&mut name);
        let saved = server.call(server.request(Method::PUT, &["topologies", &name]).body(written)).await?;
        version = version.or(serde_json::from_value(saved["version"].clone())?);
    }
    let options = json!({"version": version, "state": state, "start": start, "republish": republish, "accept_partial": accept_partial});
    report(server, &server.post(&["topologies", &name, "deploy"], options).await?)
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
