//! Samples of a change feed, whose fields are those of the rows inside the envelopes.

use indexmap::IndexMap;
use serde_json::{Value, json};
use weir_model::{engine::Doubt, topology::Changes, value::Type};

use super::{
    Proposer,
    names::{Meaning, meaning},
};
use crate::{
    changes::{
        envelope::{self, Action},
        object::{Name, ObjectReader},
    },
    encoded::Encoded,
};

/// One record of a feed.
struct Change<'a> {
    format: Changes,
    table: String,
    rows: Vec<&'a [u8]>,
    record: &'a str,
}

/// Reads a record as a change in any of the formats. An ordinary event may have an `op` or a `type` too, so a change of
/// Canal or Maxwell must also name its table.
fn change_in(record: &str) -> Option<Change<'_>> {
    let mut reader = ObjectReader::default();
    let outer = reader.read(record.trim().as_bytes())?;
    let object = outer.get(Name::Payload).and_then(|payload| reader.read(payload)).unwrap_or(outer);
    let formats = [
        (Changes::Debezium, envelope::debezium(&object, &mut reader)),
        (Changes::Canal, envelope::canal(&object)),
        (Changes::Maxwell, envelope::maxwell(&object)),
    ];
    let (format, envelope) = formats.into_iter().find_map(|(format, read)| Some((format, read.ok()??)))?;
    let rows = match envelope.action {
        Action::Upsert(rows) => rows.into_iter().map(|(row, _)| row).collect(),
        Action::Delete(rows) => rows.into_vec(),
        Action::Truncate => Vec::new(),
    };
    let is_change = !envelope.table.is_empty() || format == Changes::Debezium;
    is_change.then(|| Change { format, table: envelope.table.join("."), rows, record })
}

impl Proposer<'_> {
    /// Reads the sample as a change feed. Gives false if none of the objects is a change.
    pub(super) fn read_feed(&mut self, objects: &[&str]) -> bool {
        let mut tables: IndexMap<String, Vec<Change<'_>>> = IndexMap::new();
        for change in objects.iter().filter_map(|object| change_in(object)) {
            tables.entry(change.table.clone()).or_default().push(change);
        }
        if tables.is_empty() {
            return false;
        }
        let chosen = self.ask("table", Doubt::Table, tables.keys().map(|table| json!(table)).collect());
        let Change { format, table, record, .. } = &tables[chosen][0];
        self.set("changes", json!(format));
        if tables.len() > 1 {
            self.set("table", table.as_str());
        }
        for row in tables[chosen].iter().flat_map(|change| &change.rows) {
            self.collect_members(&String::from_utf8_lossy(row), &[]);
        }
        let record: Value = serde_json::from_str(record).unwrap_or_default();
        self.declare_types(&record);
        self.choose_key(&record);
        true
    }

    fn declare_types(&mut self, record: &Value) {
        for (name, declared) in record["mysqlType"].as_object().into_iter().flatten() {
            if let Some(seen) = self.seen.get_mut(name) {
                seen.declared = declared.as_str().and_then(of_mysql);
            }
        }
        let sides = record["schema"]["fields"].as_array().into_iter().flatten();
        for column in
            sides.filter(|side| side["field"] == "after").filter_map(|side| side["fields"].as_array()).flatten()
        {
            let Some((name, kind)) = column["field"].as_str().zip(of_connect(column)) else { continue };
            // A decimal without a fixed scale is an object, whose members were taken for fields.
            self.seen.retain(|_, seen| !seen.path.as_ref().is_some_and(|path| path.starts_with(&format!("{name}."))));
            self.seen.entry(name.to_owned()).or_default().declared = Some(kind);
        }
    }

    fn choose_key(&mut self, record: &Value) {
        if let Some(named) = ["pkNames", "primary_key_columns"].iter().find_map(|member| record[member].as_array()) {
            return self.set("key", named.clone());
        }
        let mut names: Vec<&String> = self.seen.keys().collect();
        names.sort_by_key(|name| (!name.eq_ignore_ascii_case("id"), meaning(name) != Meaning::Id));
        let keys: Vec<Value> = names.into_iter().map(|name| json!([name])).collect();
        let chosen = self.ask("key", Doubt::Key, keys.clone());
        self.options.extend(keys.get(chosen).map(|key| ("key".to_owned(), key.clone())));
    }
}

fn decimal(precision: Option<&str>, scale: &str) -> Option<Type> {
    let precision = precision.and_then(|digits| digits.trim().parse().ok()).unwrap_or(38).min(38);
    Some(Type::Decimal { precision, scale: scale.trim().parse().ok().filter(|scale| *scale <= precision)? })
}

/// The type for a column's MySQL type. Canal writes every value as text, and lists these types beside them.
fn of_mysql(declared: &str) -> Option<Type> {
    let declared = declared.to_lowercase();
    let mut parts = declared.split(['(', ',', ')', ' ']);
    Some(match parts.next()? {
        "bigint" if declared.contains("unsigned") => Type::Decimal { precision: 20, scale: 0 },
        "tinyint" | "smallint" | "mediumint" | "int" | "integer" | "bigint" => Type::Int,
        "decimal" | "numeric" => decimal(parts.next(), parts.next()?)?,
        "float" | "double" => Type::Float,
        "datetime" | "timestamp" => Type::Timestamp,
        "date" => Type::Date,
        _ => Type::String,
    })
}

/// The type for a column of Debezium's schema. `None` for text, whose values say more: `decimal.handling.mode` may have
/// made text of a decimal.
fn of_connect(column: &Value) -> Option<Type> {
    let parameter = |name: &str| column["parameters"][name].as_str();
    Some(match (Encoded::of_schema(column), column["type"].as_str()?) {
        (Some(Encoded::Decimal(_)), _) => decimal(parameter("connect.decimal.precision"), parameter("scale")?)?,
        (Some(Encoded::ScaledDecimal), _) => Type::Decimal { precision: 38, scale: 18 },
        (Some(Encoded::Days), _) => Type::Date,
        (Some(Encoded::Clock(_)), _) => Type::Timestamp,
        (Some(Encoded::Time(_)), _) => Type::String,
        (_, "int8" | "int16" | "int32" | "int64") => Type::Int,
        (_, "float" | "double") => Type::Float,
        (_, "boolean") => Type::Bool,
        _ => return None,
    })
}
