//! An Avro schema as a tree that says what each value means.
//!
//! The tree is made from the schema's JSON, since `apache-avro` drops the `connect.name` by which Debezium tells a time
//! from a number. That library checks the schemas that users write.

mod decode;
mod derive;
mod encode;

use std::collections::HashMap;

use serde_json::{Value, value::RawValue};
use weir_columns::json::KeyPrefix;
use weir_model::{
    message::{Message, message},
    value::{Column, Type},
};

pub use self::derive::schema_for;
use crate::{MAX_DEPTH, MAX_FIELDS_TYPED, Reference, or_json};

/// A parsed Avro schema.
pub struct Schema {
    root: Node,
    /// Records, enums and fixeds, which are referred to by their place here.
    named: Vec<Node>,
}

enum Node {
    Null,
    Boolean,
    Int,
    Long,
    Float,
    Double,
    String,
    /// A string that holds JSON.
    Json,
    /// With a size it is a `fixed`.
    Bytes(Option<usize>),
    /// A `fixed` of 16 bytes.
    Uuid,
    Decimal {
        precision: u64,
        scale: i64,
        size: Option<usize>,
    },
    Date,
    /// Since midnight, in so many units a second.
    Time(i64),
    /// Since 1970, in so many units a second. A local one is a clock's reading, and has no zone.
    Timestamp {
        per_second: i64,
        is_local: bool,
    },
    Enum(Vec<String>),
    Array(Box<Node>),
    Map(Box<Node>),
    Union(Vec<Node>),
    Record(Vec<Field>),
    /// Debezium's record of a scale and an unscaled value.
    ScaledDecimal,
    Named(usize),
}

struct Field {
    name: String,
    prefix: KeyPrefix,
    node: Node,
    default: Option<Box<RawValue>>,
}

#[derive(Default)]
struct Parser {
    named: Vec<Node>,
    places: HashMap<String, usize>,
}

impl Schema {
    pub fn parse(text: &str, references: &[Reference]) -> Result<Self, Message> {
        let mut parser = Parser::default();
        let mut parse = |text: &str| {
            parser.node(&serde_json::from_str(text).map_err(|cause| message!("schema-not-json", cause))?, "")
        };
        references.iter().try_for_each(|reference| parse(&reference.text).map(drop))?;
        Ok(Self { root: parse(text)?, named: parser.named })
    }

    fn resolve<'a>(&'a self, node: &'a Node) -> &'a Node {
        if let Node::Named(place) = node { &self.named[*place] } else { node }
    }

    fn fields(&self) -> &[Field] {
        if let Node::Record(fields) = self.resolve(&self.root) { fields } else { &[] }
    }

    /// The names of the fields that are not nullable and have no default.
    pub fn required(&self) -> impl Iterator<Item = &str> {
        let takes_null =
            |node: &Node| matches!(node, Node::Union(branches) if branches.iter().any(|it| matches!(it, Node::Null)));
        self.fields()
            .iter()
            .filter(move |field| field.default.is_none() && !takes_null(&field.node))
            .map(|field| &*field.name)
    }

    pub fn columns(&self) -> Vec<Column> {
        self.columns_of(self.fields(), &mut Vec::from_iter(place_of(&self.root)), &mut { MAX_FIELDS_TYPED })
    }

    fn columns_of(&self, fields: &[Field], within: &mut Vec<usize>, budget: &mut usize) -> Vec<Column> {
        fields
            .iter()
            .map(|field| Column { name: field.name.clone(), kind: self.type_of(&field.node, within, budget) })
            .collect()
    }

    /// The type of a column for `node`. `within` lists the records around it: a record that holds itself becomes
    /// `json`.
    fn type_of(&self, node: &Node, within: &mut Vec<usize>, budget: &mut usize) -> Type {
        *budget = budget.saturating_sub(1);
        match node {
            Node::Boolean => Type::Bool,
            Node::Int | Node::Long => Type::Int,
            Node::Float | Node::Double => Type::Float,
            Node::Decimal { precision: precision @ 1..=38, scale, .. } => {
                Type::Decimal { precision: *precision as u8, scale: *scale as u8 }
            }
            Node::Date => Type::Date,
            Node::Timestamp { .. } => Type::Timestamp,
            Node::String | Node::Bytes(_) | Node::Uuid | Node::Enum(_) | Node::Time(_) => Type::String,
            Node::Decimal { .. } | Node::ScaledDecimal => Type::String,
            Node::Null | Node::Json => Type::Json,
            _ if *budget == 0 || within.len() > MAX_DEPTH / 4 => Type::Json,
            Node::Array(items) => or_json(Type::array(self.type_of(items, within, budget))),
            Node::Map(values) => or_json(Type::map(self.type_of(values, within, budget))),
            Node::Union(branches) => match Vec::from_iter(branches.iter().filter(|it| !matches!(it, Node::Null)))[..] {
                [only] => self.type_of(only, within, budget),
                _ => Type::Json,
            },
            Node::Record(fields) => or_json(Type::row(self.columns_of(fields, within, budget))),
            Node::Named(place) if within.contains(place) => Type::Json,
            Node::Named(place) => {
                within.push(*place);
                let kind = self.type_of(&self.named[*place], within, budget);
                within.pop();
                kind
            }
        }
    }
}

fn place_of(node: &Node) -> Option<usize> {
    if let Node::Named(place) = node { Some(*place) } else { None }
}

impl Parser {
    fn node(&mut self, schema: &Value, namespace: &str) -> Result<Node, Message> {
        let kind = match schema {
            Value::Array(branches) => {
                return branches
                    .iter()
                    .map(|branch| self.node(branch, namespace))
                    .collect::<Result<_, _>>()
                    .map(Node::Union);
            }
            Value::String(kind) => kind,
            _ => match &schema["type"] {
                Value::String(kind) => kind,
                Value::Null => return Err(message!("schema-type-without-type")),
                inner => return self.node(inner, namespace),
            },
        };
        Ok(match kind.as_str() {
            "null" => Node::Null,
            "boolean" => Node::Boolean,
            "int" => time(schema).unwrap_or(Node::Int),
            "long" => time(schema).unwrap_or(Node::Long),
            "float" => Node::Float,
            "double" => Node::Double,
            "string" if schema["connect.name"] == JSON_NAME => Node::Json,
            "string" => Node::String,
            "bytes" => bytes(schema, None),
            "array" => Node::Array(self.node(&schema["items"], namespace)?.into()),
            "map" => Node::Map(self.node(&schema["values"], namespace)?.into()),
            "record" | "error" | "enum" | "fixed" => self.define(kind, schema, namespace)?,
            name => {
                let place = self.places.get(&full_name(name, namespace)).or(self.places.get(name));
                Node::Named(*place.ok_or_else(|| message!("schema-type-undefined", name))?)
            }
        })
    }

    fn define(&mut self, kind: &str, schema: &Value, namespace: &str) -> Result<Node, Message> {
        let lacking = |what: Message| message!("schema-type-lacks", kind, what);
        let name = schema["name"].as_str().ok_or_else(|| lacking(message!("schema-its-name")))?;
        let (name, place) = (full_name(name, schema["namespace"].as_str().unwrap_or(namespace)), self.named.len());
        // A record may hold itself, so it is known before its fields are read.
        self.places.insert(name.clone(), place);
        self.named.push(Node::Null);
        self.named[place] = match kind {
            _ if name == "io.debezium.data.VariableScaleDecimal" => Node::ScaledDecimal,
            "fixed" => bytes(
                schema,
                Some(schema["size"].as_u64().ok_or_else(|| lacking(message!("schema-its-size")))? as usize),
            ),
            "enum" => Node::Enum(
                serde_json::from_value(schema["symbols"].clone())
                    .map_err(|_| lacking(message!("schema-its-symbols")))?,
            ),
            _ => {
                let namespace = name.rsplit_once('.').map_or("", |(namespace, _)| namespace);
                let field = |(position, field): (usize, &Value)| {
                    let name = field["name"].as_str().ok_or_else(|| lacking(message!("schema-field-name")))?;
                    Ok(Field {
                        name: name.to_owned(),
                        prefix: KeyPrefix::new(name, position),
                        node: self.node(&field["type"], namespace)?,
                        default: field.get("default").and_then(|value| serde_json::value::to_raw_value(value).ok()),
                    })
                };
                let fields = schema["fields"].as_array().ok_or_else(|| lacking(message!("schema-its-fields")))?;
                Node::Record(fields.iter().enumerate().map(field).collect::<Result<_, Message>>()?)
            }
        };
        Ok(Node::Named(place))
    }
}

/// The `connect.name` of a string that holds JSON.
const JSON_NAME: &str = "io.debezium.data.Json";

fn full_name(name: &str, namespace: &str) -> String {
    if name.contains('.') || namespace.is_empty() { name.to_owned() } else { format!("{namespace}.{name}") }
}

/// The node for `bytes` or a `fixed`. An invalid logical type is ignored, as Avro's specification asks.
fn bytes(schema: &Value, size: Option<usize>) -> Node {
    let (precision, scale) = (schema["precision"].as_u64().unwrap_or(0), schema["scale"].as_u64().unwrap_or(0));
    match schema["logicalType"].as_str() {
        Some("decimal") if (1..=1000).contains(&precision) && scale <= precision => {
            Node::Decimal { precision, scale: scale.cast_signed(), size }
        }
        Some("uuid") if size == Some(16) => Node::Uuid,
        _ => Node::Bytes(size),
    }
}

fn time(schema: &Value) -> Option<Node> {
    let of_debezium = || schema["connect.name"].as_str()?.strip_prefix("io.debezium.time.");
    let timestamp = |per_second, is_local| Node::Timestamp { per_second, is_local };
    Some(match schema["logicalType"].as_str().or_else(of_debezium)? {
        "date" | "Date" => Node::Date,
        "time-millis" | "Time" => Node::Time(1000),
        "time-micros" | "MicroTime" => Node::Time(1_000_000),
        "NanoTime" => Node::Time(1_000_000_000),
        "timestamp-millis" => timestamp(1000, false),
        "timestamp-micros" => timestamp(1_000_000, false),
        "timestamp-nanos" => timestamp(1_000_000_000, false),
        "local-timestamp-millis" | "Timestamp" => timestamp(1000, true),
        "local-timestamp-micros" | "MicroTimestamp" => timestamp(1_000_000, true),
        "local-timestamp-nanos" | "NanoTimestamp" => timestamp(1_000_000_000, true),
        _ => return None,
    })
}
