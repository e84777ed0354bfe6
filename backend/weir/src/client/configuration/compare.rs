//! How a file differs from what the server has.
//!
//! A file is first read as the server would read it, so that a default that it leaves out, or `60s` for `1m`, is no
//! difference.

use anyhow::{Context, Result};
use serde_json::{Map, Value, json};
use similar::{ChangeTag, TextDiff};
use weir_connectors::{read_connection, targets};
use weir_control::{ProjectChange, StreamSettings};
use weir_model::{
    alert::{AlertRule, Channel},
    connection::REDACTED,
    mapping::Mapping,
    problem::Problem,
    reconciliation::Reconciliation,
    topology::{Draft, read_options},
    variables,
};

use super::{
    Action, Change, configuration_of,
    files::{Content, File, refusal},
    saved::{self, Saved},
};

/// What saving the file changes, if anything. It fails for a file that is wrong in itself.
pub fn change(file: &File, content: &Content, all: &[Saved]) -> Result<Option<Change>> {
    let saved = saved::find(all, file.collection, &file.name);
    let details = match file.collection {
        "topologies" => topology_difference(file, content, saved)?,
        _ => document_difference(file, content, saved, all)?,
    };
    let (action, details) = if saved.is_some() { (Action::Update, details) } else { (Action::Create, Vec::new()) };
    let change = Change { action, collection: file.collection, name: file.name.clone(), details };
    Ok(Some(change).filter(|change| change.action == Action::Create || !change.details.is_empty()))
}

/// The text to save. For an unchanged export that is the server's own text, so that importing it makes no new version.
pub fn topology_text<'a>(text: &'a str, saved: &'a Saved) -> &'a str {
    let is_unchanged = saved.exported().is_ok_and(|exported| exported == text);
    saved.read["text"].as_str().filter(|_| is_unchanged).unwrap_or(text)
}

fn topology_difference(file: &File, content: &Content, saved: Option<&Saved>) -> Result<Vec<String>> {
    let document = overlaid(json!({"name": file.name}), &content.document);
    let problems = Draft::read(&document).with_unresolved(content.resolution.problems.clone()).problems;
    refuse_if_any(problems)?;
    let Some(saved) = saved else { return Ok(Vec::new()) };
    let mut lines = Vec::new();
    if saved.read["text"] != topology_text(&content.text, saved) {
        let has_zone = content.written.get("timezone").is_some();
        let before = if has_zone { saved.exported()? } else { variables::text_of(&saved.read["text"]) };
        lines = changed_lines(&before, &content.text);
    }
    let taken = serde_json::from_value(saved.read["variables"].clone()).unwrap_or_default();
    lines.extend(changed_lines(&variables::listed(&taken), &variables::listed(&content.resolution.used)));
    Ok(lines)
}

fn document_difference(file: &File, content: &Content, saved: Option<&Saved>, all: &[Saved]) -> Result<Vec<String>> {
    refuse_if_any(content.resolution.problems.clone())?;
    let document = &content.document;
    let mut before = saved.map_or(json!({}), |saved| configuration_of(file.collection, &saved.read));
    let Stored { read: after, has_secret } = as_stored(file, document, &before, all)?;
    let Some(saved) = saved else { return Ok(Vec::new()) };
    // An export leaves a project's members out, but a file may set them.
    if after.get("members").is_some() {
        before["members"] = saved.read["members"].clone();
    }
    let mut lines = changed_members(&before, &after)?;
    let written = Some(&content.written).filter(|written| *written != document);
    if lines.is_empty() && written != saved.written.as_ref() {
        // The values are the same, but the file refers to other variables for them.
        let as_written = |written: Option<&Value>| configuration_of(file.collection, written.unwrap_or(document));
        lines = changed_members(&as_written(saved.written.as_ref()), &as_written(written))?;
    }
    lines.extend(has_secret.then(|| "it has a secret, which cannot be compared".to_owned()));
    Ok(lines)
}

/// A document once it is saved.
struct Stored {
    /// What a read would give. It has no secret, since the difference goes into a pipeline's log.
    read: Value,
    /// Whether the document has a real secret, and not `***`.
    has_secret: bool,
}

/// What the server would store for `document`. `before` is what the API gives for it now.
fn as_stored(file: &File, document: &Value, before: &Value, all: &[Saved]) -> Result<Stored> {
    // The server works these out where a file leaves them out.
    let worked_out = ["project", "timezone"].into_iter().filter_map(|name| Some((name, before.get(name)?.clone())));
    let filled_in = overlaid(worked_out.collect(), document);
    let read = match file.collection {
        "connections" => {
            let connection = read_connection(document).map_err(refusal)?;
            let has_secret = *connection.revealed() != connection.redacted();
            return Ok(Stored { read: json!(connection.redacted()), has_secret });
        }
        "channels" => {
            let mut channel: Channel = read_named(file, document)?;
            let has_secret = channel.secret.iter().chain([&channel.url]).any(|text| !text.ends_with(REDACTED));
            if !channel.url.ends_with(REDACTED) {
                channel.url = variables::text_of(&before["url"]);
            }
            channel.secret = channel.secret.map(|_| REDACTED.to_owned());
            return Ok(Stored { read: json!(channel), has_secret });
        }
        // A project and a stream keep what their file leaves out.
        "projects" => {
            let change: ProjectChange = serde_json::from_value(overlaid(json!({}), document))?;
            change.variables.iter().try_for_each(variables::check).map_err(refusal)?;
            overlaid(before.clone(), document)
        }
        "streams" => {
            let settings: StreamSettings = serde_json::from_value(overlaid(json!({}), document))?;
            overlaid(before.clone(), &json!(settings))
        }
        "sink-mappings" => json!(read_mapping(&filled_in, all)?),
        "reconciliations" => json!(read_named::<Reconciliation>(file, &filled_in)?),
        _ => json!(read_named::<AlertRule>(file, &filled_in)?),
    };
    Ok(Stored { read, has_secret: false })
}

fn read_mapping(document: &Value, all: &[Saved]) -> Result<Mapping> {
    let mut mapping = Mapping::read(document).map_err(refusal)?;
    // A connection that the same import makes is not there yet.
    if let Some(saved) = saved::find(all, "connections", &mapping.to.connection) {
        let connection = read_connection(&saved.read).map_err(refusal).context("its connection")?;
        mapping.to = targets::normalized(&connection, &mapping.to).map_err(|problem| refusal(vec![problem]))?;
    }
    Ok(mapping)
}

fn read_named<T: serde::de::DeserializeOwned + schemars::JsonSchema>(file: &File, document: &Value) -> Result<T> {
    let named = overlaid(json!({"name": file.name}), &configuration_of(file.collection, document));
    let mut problems = Vec::new();
    let read = read_options(named.as_object().cloned().unwrap_or_default(), &mut problems);
    read.filter(|_| problems.is_empty()).ok_or_else(|| refusal(problems))
}

fn refuse_if_any(problems: Vec<Problem>) -> Result<()> {
    if problems.is_empty() { Ok(()) } else { Err(refusal(problems)) }
}

/// `base` with each member that `given` has a value for.
fn overlaid(mut base: Value, given: &Value) -> Value {
    for (name, value) in given.as_object().into_iter().flat_map(Map::iter).filter(|(_, value)| !value.is_null()) {
        base[name] = value.clone();
    }
    base
}

fn changed_members(before: &Value, after: &Value) -> Result<Vec<String>> {
    // The order of members means nothing.
    let sorted = |document: &Value| {
        let mut document = document.clone();
        document.sort_all_objects();
        serde_norway::to_string(&document)
    };
    Ok(changed_lines(&sorted(before)?, &sorted(after)?))
}

fn changed_lines(before: &str, after: &str) -> Vec<String> {
    let diff = TextDiff::from_lines(before, after);
    let changed = diff.iter_all_changes().filter(|line| line.tag() != ChangeTag::Equal);
    changed.map(|line| format!("{} {}", line.tag(), line.value().trim_end())).collect()
}
