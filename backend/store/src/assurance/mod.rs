//! Metrics, reconciliations, replays and alerts.

pub mod alerts;
pub mod channels;
pub mod metrics;
pub mod reconciliations;
pub mod replays;
pub mod rules;

use serde::Serialize;
use sqlx::types::Json;

/// The name under which a plain enum is stored, which is the one that it has in JSON.
fn word(variant: impl Serialize) -> Option<String> {
    serde_json::to_value(variant).ok()?.as_str().map(str::to_owned)
}

fn unwrapped<T>(rows: Vec<Json<T>>) -> Vec<T> {
    rows.into_iter().map(|row| row.0).collect()
}
