//! Values that go to and from the database by way of JSON.

use serde::Serialize;
use sqlx::types::Json;

/// The name under which a plain enum is stored, which is the one that it has in JSON.
pub fn word(variant: impl Serialize) -> Option<String> {
    serde_json::to_value(variant).ok()?.as_str().map(str::to_owned)
}

pub fn unwrapped<T>(rows: Vec<Json<T>>) -> Vec<T> {
    rows.into_iter().map(|row| row.0).collect()
}
