//! The Avro schema of an output's rows. Every field may be null and has that for its default, so a registry takes a
//! version with a column more or less.

use serde_json::{Value, json};
use weir_model::value::{Column, Type};

use super::JSON_NAME;

/// The schema for rows with these columns, as JSON. The error is a column name that Avro does not allow.
pub fn schema_for(columns: &[Column]) -> Result<String, String> {
    Ok(record("weir.Row", columns)?.to_string())
}

/// The schema of a record. A nested one is named by its path, and so keeps its name when other columns change.
fn record(name: &str, columns: &[Column]) -> Result<Value, String> {
    let field = |column: &Column| {
        let is_allowed = column.name.starts_with(|c: char| !c.is_ascii_digit())
            && column.name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
        if !is_allowed {
            return Err(column.name.clone());
        }
        let kind = nullable(&format!("{name}.{}_", column.name), column.kind)?;
        Ok(json!({"name": column.name, "type": kind, "default": null}))
    };
    Ok(json!({"type": "record", "name": name, "fields": columns.iter().map(field).collect::<Result<Value, _>>()?}))
}

fn nullable(name: &str, kind: Type) -> Result<Value, String> {
    let schema = match kind {
        Type::String => json!("string"),
        Type::Int => json!("long"),
        Type::Float => json!("double"),
        Type::Bool => json!("boolean"),
        Type::Decimal { precision, scale } => {
            json!({"type": "bytes", "logicalType": "decimal", "precision": precision, "scale": scale})
        }
        Type::Date => json!({"type": "int", "logicalType": "date"}),
        Type::Timestamp => json!({"type": "long", "logicalType": "timestamp-millis"}),
        Type::Json => json!({"type": "string", "connect.name": JSON_NAME}),
        Type::Array(items) => json!({"type": "array", "items": nullable(name, *items)?}),
        Type::Map(values) => json!({"type": "map", "values": nullable(name, *values)?}),
        Type::Row(members) => record(name, members)?,
    };
    Ok(json!(["null", schema]))
}
