//! Sink mappings: how each is doing, and their editor.

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_control::{DEFAULT_PROJECT, DeadLetters, Role, Saved, connection_types};
use weir_model::{
    mapping::{Mapping, MappingView},
    topology::schema_of,
};

use super::dead_letters::Filter;
use crate::{
    forms,
    page::{Page, Shown, show},
    session::Visit,
};

#[derive(Template)]
#[template(path = "mappings.html")]
struct MappingsPage {
    p: Page,
    mappings: Vec<MappingView>,
}

pub async fn list(Visit { control, caller, p }: Visit) -> Shown {
    show(MappingsPage { p, mappings: control.delivery.mappings(&caller).await? })
}

#[derive(Template)]
#[template(path = "mapping.html")]
struct MappingPage {
    p: Page,
    view: MappingView,
    filter: Filter,
    found: DeadLetters,
    subjects: Value,
}

pub async fn read(
    Visit { control, caller, p }: Visit,
    Path(name): Path<String>,
    Query(filter): Query<Filter>,
) -> Shown {
    let (view, found) = tokio::try_join!(
        control.delivery.mapping(&caller, &name),
        control.delivery.dead_letters(&caller, &name, filter.page())
    )?;
    show(MappingPage { p, view, filter, found, subjects: json!([{"kind": "mapping", "name": name}]) })
}

#[derive(Template)]
#[template(path = "mapping_editor.html")]
struct EditorPage {
    p: Page,
    title: String,
    setup: Value,
}

async fn editor(Visit { control, caller, p }: Visit, saved: Option<(String, String)>, document: Value) -> Shown {
    let (name, tag) = saved.unzip();
    let title = name.as_ref().map_or_else(|| p.t("new-mapping"), |name| p.with("edit-name", "name", name));
    let setup = json!({
        "name": name,
        "tag": tag,
        "document": document,
        "is_admin": caller.admin,
        "schema": schema_of::<Mapping>(),
        "types": connection_types(),
        "functions": control.editor.functions(),
        "known": forms::known(&control, &caller).await?,
    });
    show(EditorPage { p, title, setup })
}

/// The query string that fills in a new mapping's project and input.
#[derive(Deserialize)]
pub struct Start {
    project: Option<String>,
    stream: Option<String>,
    connection: Option<String>,
}

pub async fn start(visit: Visit, Query(Start { project, stream, connection }): Query<Start>) -> Shown {
    visit.p.require_editor()?;
    let own = visit.caller.roles.keys().find(|project| visit.p.edits(project) && !visit.p.edits(DEFAULT_PROJECT));
    let project = project.or(own.cloned()).filter(|project| project != DEFAULT_PROJECT);
    editor(visit, None, json!({"project": project, "from": {"stream": stream, "connection": connection}})).await
}

pub async fn edit(visit: Visit, Path(name): Path<String>) -> Shown {
    let view = visit.control.delivery.mapping(&visit.caller, &name).await?;
    visit.caller.require(Role::Editor, &view.mapping.project)?;
    editor(visit, Some((name, view.tag())), json!(view.mapping)).await
}
