//! What the browser makes its forms from: each document's schema, and the names to offer in it.

use axum::{Json, extract::Path};
use schemars::Schema;
use serde::Serialize;
use serde_json::{Value, json};
use weir_control::{AnyConnection, Caller, Control, Error, Role, StreamSettings, Use};
use weir_model::{
    alert::{AlertRule, Channel, SilenceRequest},
    mapping::Mapping,
    message::message,
    reconciliation::{CheckRequest, Reconciliation},
    replay::ReplayRequest,
    topology::schema_of,
};

use crate::{page::Refused, session::Visit};

pub fn schemas() -> [(&'static str, Schema); 9] {
    [
        ("connection", schema_of::<AnyConnection>()),
        ("stream", schema_of::<StreamSettings>()),
        ("mapping", schema_of::<Mapping>()),
        ("reconciliation", schema_of::<Reconciliation>()),
        ("run", schema_of::<CheckRequest>()),
        ("replay", schema_of::<ReplayRequest>()),
        ("rule", schema_of::<AlertRule>()),
        ("channel", schema_of::<Channel>()),
        ("silence", schema_of::<SilenceRequest>()),
    ]
}

#[derive(Serialize)]
struct Thing {
    name: String,
    project: String,
    #[serde(rename = "type")]
    kind: Option<&'static str>,
    uses: Vec<Use>,
}

/// The names of what is saved, which a form offers in its menus.
#[derive(Serialize)]
pub struct Known {
    /// Those that the caller may edit.
    projects: Vec<String>,
    streams: Vec<Thing>,
    connections: Vec<Thing>,
    topologies: Vec<Thing>,
    mappings: Vec<Thing>,
}

pub async fn known(control: &Control, caller: &Caller) -> Result<Known, Error> {
    let (projects, streams, connections, topologies, mappings) = tokio::try_join!(
        control.access.projects(caller),
        control.streams.list(caller),
        control.connections.list(caller),
        control.topologies.list(caller),
        control.delivery.mappings(caller),
    )?;
    let thing = |name, project| Thing { name, project, kind: None, uses: Vec::new() };
    Ok(Known {
        projects: projects
            .into_iter()
            .map(|project| project.name)
            .filter(|name| caller.may(Role::Editor, name))
            .collect(),
        streams: streams.into_iter().map(|stream| thing(stream.name, stream.project)).collect(),
        connections: connections
            .into_iter()
            .map(|saved| Thing {
                kind: Some(saved.kind.name),
                uses: saved.kind.uses(),
                ..thing(saved.name, saved.connection.project)
            })
            .collect(),
        topologies: topologies.into_iter().map(|topology| thing(topology.name, topology.project)).collect(),
        mappings: mappings.into_iter().map(|view| thing(view.name, view.mapping.project)).collect(),
    })
}

pub async fn read(Visit { control, caller, .. }: Visit, Path(name): Path<String>) -> Result<Json<Value>, Refused> {
    let (_, schema) = schemas()
        .into_iter()
        .find(|form| form.0 == name)
        .ok_or_else(|| Error::not_found(message!("noun-form"), name))?;
    Ok(Json(json!({"schema": schema, "known": known(&control, &caller).await?})))
}
