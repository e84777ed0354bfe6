//! The pages behind the login: one module for each entry of the sidebar.

mod alerts;
mod connections;
mod dead_letters;
mod dependencies;
mod editor;
mod mappings;
mod overview;
mod reconciliations;
mod streams;
mod team;
mod topology;
mod versions;

use axum::{Router, http::Uri, routing::get};
use serde::{Deserialize, Deserializer, de::IntoDeserializer};
use weir_control::{Control, Error};
use weir_model::message::message;

use crate::page::Refused;

/// The rows of one page of a log.
const PAGE_ROWS: u32 = 50;

pub fn routes() -> Router<Control> {
    Router::new()
        .route("/", get(overview::overview))
        .route("/machines/{name}", get(overview::machine))
        .route("/topologies", get(overview::topologies))
        .route("/new", get(editor::gallery))
        .route("/new/editor", get(editor::start))
        .route("/topologies/{name}", get(topology::dashboard))
        .route("/topologies/{name}/edit", get(editor::edit))
        .route("/topologies/{name}/metrics", get(topology::metrics))
        .route("/topologies/{name}/results", get(topology::results))
        .route("/topologies/{name}/dead-letters", get(topology::dead_letters))
        .route("/topologies/{name}/checkpoints", get(topology::checkpoints))
        .route("/topologies/{name}/replays", get(topology::replays))
        .route("/topologies/{name}/versions", get(versions::versions))
        .route("/dependencies", get(dependencies::graph))
        .route("/streams", get(streams::list))
        .route("/streams/{name}", get(streams::read))
        .route("/connections", get(connections::list))
        .route("/mappings", get(mappings::list))
        .route("/new/mapping", get(mappings::start))
        .route("/mappings/{name}", get(mappings::read))
        .route("/mappings/{name}/edit", get(mappings::edit))
        .route("/reconciliations", get(reconciliations::list))
        .route("/reconciliations/{name}", get(reconciliations::read))
        .route("/replays", get(reconciliations::replays))
        .route("/alerts", get(alerts::list))
        .route("/alerts/rules", get(alerts::rules))
        .route("/alerts/silences", get(alerts::silences))
        .route("/alerts/channels", get(alerts::channels))
        .route("/team", get(team::team))
        .route("/audit", get(team::audit))
        .route("/account", get(team::account))
        .fallback(async |uri: Uri| Refused::from(Error::not_found(message!("noun-page"), uri.path())))
}

/// A filter's field, which a browser sends even when it is left empty.
fn unless_empty<'de, D: Deserializer<'de>, T: Deserialize<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    let text = String::deserialize(deserializer)?;
    (!text.is_empty()).then(|| T::deserialize(text.into_deserializer())).transpose()
}

/// Where the next page of a log begins, if this one is full.
fn older<T>(rows: &[T], id: impl Fn(&T) -> i64) -> Option<i64> {
    rows.last().filter(|_| rows.len() >= PAGE_ROWS as usize).map(id)
}
