//! Avro and Protobuf, to and from JSON.
//!
//! Inside Weir a message is JSON. A binary one is translated as it is read from its topic or written to it, so fields,
//! paths, change feeds, mappings and previews all work as they do on JSON. Each message is read by the schema that it was
//! written with, and fields are found by name, which is why a schema may change in the middle of a topic.

mod avro;
mod json;
mod output;
mod protobuf;
mod varint;

use weir_model::{
    message::{Message, message},
    problem::Problem,
    topology::Source,
    value::{Column, Type},
};

pub use self::output::OutputSchema;

/// The longest text of a schema, with all that it refers to.
pub const MAX_SCHEMA_BYTES: usize = 1 << 20;
/// How deep a value may nest.
const MAX_DEPTH: usize = 64;
/// How many fields are looked at to find the types of a schema's columns. Any beyond are `json`.
const MAX_FIELDS_TYPED: usize = 10_000;

/// A language of schemas.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    Avro,
    Protobuf,
}

impl Format {
    /// `None` for a format of text.
    pub fn named(name: &str) -> Option<Self> {
        [Self::Avro, Self::Protobuf].into_iter().find(|format| format.name() == name)
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Avro => "avro",
            Self::Protobuf => "protobuf",
        }
    }
}

/// A schema that another one refers to, under the name by which it does.
pub struct Reference {
    pub name: String,
    pub text: String,
}

/// What the values of some messages are.
pub struct Schema(Language);

enum Language {
    Avro(avro::Schema),
    Protobuf(protobuf::Schema),
}

impl Schema {
    /// Each of the `references` comes after those that it needs. `message` picks one of a Protobuf file's, else its first.
    pub fn parse(format: Format, text: &str, references: &[Reference], message: Option<&str>) -> Result<Self, Message> {
        if text.len() + references.iter().map(|it| it.text.len()).sum::<usize>() > MAX_SCHEMA_BYTES {
            return Err(message!("schema-too-long", limit = MAX_SCHEMA_BYTES >> 20));
        }
        Ok(Self(match format {
            Format::Avro => Language::Avro(avro::Schema::parse(text, references)?),
            Format::Protobuf => Language::Protobuf(protobuf::Schema::parse(text, references, message)?),
        }))
    }

    /// The schema in a source's option `schema`, if it is set.
    pub fn of_source(source: &Source) -> Result<Option<Self>, Problem> {
        let given = Format::named(&source.format).zip(source.schema.as_deref());
        given.map(|(format, text)| Self::given(format, text, source.message.as_deref())).transpose()
    }

    /// Parses and checks a schema that a user has written, since no registry has checked it.
    fn given(format: Format, text: &str, message: Option<&str>) -> Result<Self, Problem> {
        let checked = Self::parse(format, text, &[], message).and_then(|schema| match format {
            Format::Avro => apache_avro::Schema::parse_str(text).map(|_| schema).map_err(Message::verbatim),
            Format::Protobuf => Ok(schema),
        });
        let file = if format == Format::Avro { ".avsc" } else { ".proto" };
        checked.map_err(|cause| Problem::new(cause, message!("give-schema-text", file)).option("schema"))
    }

    pub fn format(&self) -> Format {
        match self.0 {
            Language::Avro(_) => Format::Avro,
            Language::Protobuf(_) => Format::Protobuf,
        }
    }

    /// The fields of a value, each with the type that holds it without loss. Empty if a value is no record.
    pub fn columns(&self) -> Vec<Column> {
        match &self.0 {
            Language::Avro(schema) => schema.columns(),
            Language::Protobuf(schema) => schema.columns(),
        }
    }

    /// Like `columns`, but for Debezium's envelope it gives the columns of the row inside.
    pub fn row_columns(&self) -> Vec<Column> {
        let columns = self.columns();
        let kind = |name: &str| columns.iter().find(|column| column.name == name).map(|column| column.kind);
        match (kind("op"), kind("before"), kind("after")) {
            (Some(Type::String), Some(Type::Row(_)), Some(Type::Row(members))) => members.to_vec(),
            _ => columns,
        }
    }

    /// Appends a value as one line of JSON. After a failure `out` may have a part of it.
    pub fn decode(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        match &self.0 {
            Language::Avro(schema) => schema.decode(bytes, out),
            Language::Protobuf(schema) => schema.decode(bytes, out),
        }
    }

    /// As [`Self::decode`], for what follows the schema's id in a [`frame`].
    pub fn decode_framed(&self, bytes: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        match &self.0 {
            Language::Avro(schema) => schema.decode(bytes, out),
            Language::Protobuf(schema) => schema.decode_indexed(bytes, out),
        }
    }

    /// Appends the value that a JSON object stands for, in a [`frame`] if the schema has an `id` in a registry.
    pub fn encode(&self, id: Option<u32>, json: &[u8], out: &mut Vec<u8>) -> Result<(), Message> {
        let json = json::Json(simdutf8::basic::from_utf8(json).map_err(|_| message!("string-not-utf8"))?);
        if let Some(id) = id {
            out.push(0);
            out.extend(id.to_be_bytes());
        }
        match &self.0 {
            Language::Avro(schema) => schema.encode(json, out),
            Language::Protobuf(schema) => schema.encode(json, id.is_some(), out),
        }
    }
}

/// The schema's id and the rest of a message in Confluent's wire format, which begins with a zero and that id.
pub fn frame(bytes: &[u8]) -> Option<(u32, &[u8])> {
    let (id, rest) = bytes.strip_prefix(&[0])?.split_first_chunk()?;
    Some((u32::from_be_bytes(*id), rest))
}

/// A nested type that could be made, or else `json`.
fn or_json(nested: Result<Type, Message>) -> Type {
    nested.unwrap_or(Type::Json)
}

/// Says in which field something went wrong.
fn in_field(name: &str) -> impl Fn(Message) -> Message {
    move |cause| message!("in-schema-field", name, cause)
}
