//! Messages as a reader sees them, from Kafka or a built-in stream alike.

use std::collections::BTreeMap;

use serde_json::Value;

/// A key or value that is JSON comes as JSON, other text as a string, and an absent one as null.
#[derive(Debug, Clone, PartialEq)]
pub struct Record {
    pub partition: i32,
    pub offset: i64,
    pub key: Value,
    pub value: Value,
}

/// Values by the JSON text of their key.
pub type Table = BTreeMap<String, Value>;

/// What finally stands under each key.
pub fn table_of(records: impl IntoIterator<Item = Record>) -> Table {
    let mut table = Table::new();
    for Record { key, value, .. } in records {
        match value {
            Value::Null => table.remove(&key.to_string()),
            value => table.insert(key.to_string(), value),
        };
    }
    table
}
