//! `weir import`: saves the files of a folder to a server, and reports what changes.

use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use serde_json::json;
use weir_model::{connection::REDACTED, variables::Variables};

use super::{
    Action, Change, compare,
    files::{self, File},
    prune,
    saved::{self, Saved},
};
use crate::{client::server::Server, variables::VariableArgs};

/// The arguments of `weir import`.
#[derive(clap::Args)]
pub struct ImportArgs {
    /// Folders as `weir export` writes them
    #[arg(default_value = "weir-config", value_name = "DIR")]
    dirs: Vec<PathBuf>,
    /// Shows what would change, and changes nothing
    #[arg(long)]
    dry_run: bool,
    /// Also deletes what the files' projects have and the files lack, but no stream and nothing that runs
    #[arg(long)]
    prune: bool,
    #[command(flatten)]
    variables: VariableArgs,
}

/// Saves what it can and reports the rest. It deploys nothing.
pub async fn import(server: &Server, ImportArgs { dirs, dry_run, prune, variables }: ImportArgs) -> Result<()> {
    let (all, overrides) = (saved::everything(server).await?, variables.values());
    let files = files::read_all(&dirs, &all, &overrides)?;
    variables.warn_of_unused(&Vec::from_iter(files.iter().flat_map(|file| &file.content).map(|it| it.text.as_str())));
    // Planned before anything is saved, so that it deletes no more than a dry run has shown.
    let pruning = if prune { prune::plan(server, &files, &all).await? } else { Vec::new() };
    let (mut changes, mut saved, mut refused) = (Vec::new(), Vec::new(), Vec::new());
    for file in &files {
        match import_file(server, file, &all, &overrides, dry_run).await {
            Ok(change) => {
                changes.extend(change);
                saved.extend((!dry_run).then_some(&file.path));
            }
            Err(error) => refused.push(format!("{}: {error:#}", file.path.display())),
        }
    }
    // A refused file may be the new name of what would be deleted.
    let may_prune = refused.is_empty();
    for change in pruning.into_iter().filter(|_| may_prune) {
        let thing = format!("{}/{}", change.collection, change.name);
        let is_due = change.action == Action::Delete && !dry_run;
        match if is_due { prune::delete(server, change).await } else { Ok(change) } {
            Ok(change) => changes.push(change),
            Err(error) => refused.push(format!("deleting {thing}: {error:#}")),
        }
    }
    let closing = match dry_run {
        true if changes.iter().all(|change| change.action == Action::Spare) => "Nothing would change.".to_owned(),
        true => "This was a dry run, and changed nothing.".to_owned(),
        false => format!("Saved {} files.", saved.len()),
    };
    let lines: String = changes.iter().map(|change| format!("{change}\n")).collect();
    server.report(&json!({"changes": changes, "saved": saved, "refused": refused}), lines + &closing)?;
    let unpruned = if prune && !may_prune { ", so nothing is pruned" } else { "" };
    ensure!(refused.is_empty(), "{} were refused{unpruned}:\n{}", refused.len(), refused.join("\n"));
    Ok(())
}

async fn import_file(
    server: &Server,
    file: &File,
    all: &[Saved],
    overrides: &Variables,
    dry_run: bool,
) -> Result<Option<Change>> {
    let content = file.content.as_ref().map_err(|error| anyhow!("{error:#}"))?;
    let saved = saved::find(all, file.collection, &file.name);
    if matches!(file.collection, "connections" | "channels") && content.text.contains(REDACTED) && saved.is_none() {
        eprintln!("{} has `{REDACTED}` in place of a secret; enter the secret on the server", file.path.display());
    }
    let change = compare::change(file, content, all);
    if dry_run {
        return change;
    }
    let text = match saved {
        Some(saved) if file.collection == "topologies" => compare::topology_text(&content.text, saved),
        _ => &content.text,
    };
    server.save(file.collection, &file.name, text, overrides).await?;
    // The server has the last word: it may know options that this program does not.
    let action = if saved.is_some() { Action::Update } else { Action::Create };
    Ok(change.unwrap_or(Some(Change {
        action,
        collection: file.collection,
        name: file.name.clone(),
        details: Vec::new(),
    })))
}
