//! Where rows come from, and what their fields are.

use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize, de::Error};

use super::{GivenOffsets, Sql, one_or_many, seconds};
use crate::{
    engine::Start,
    message::{Message, message},
    problem::Problem,
    time::Tz,
    units::Interval,
    value::Type,
};

/// Reads a stream or files, and gives each row its time.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Source {
    /// A built-in stream, or a topic of `connection`. Several topics are a list, or have commas between them.
    #[serde(default, deserialize_with = "joined", skip_serializing_if = "Option::is_none")]
    pub stream: Option<String>,
    /// The Kafka connection, or for `file` that of a bucket or a folder. Leave it out for a built-in stream.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub connection: Option<String>,
    /// A path or glob, in place of `stream`. Each file is one partition; gzip is unpacked.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub file: Option<String>,
    /// Where a first deploy begins in a stream: `earliest`, `latest`, or a timestamp of arrival.
    /// On Kafka also `group:NAME` for a consumer group's offsets, or `offsets:0=42,1=300`.
    #[serde(default = "earliest")]
    pub start: String,
    /// How a record is read: `json`, `csv`, `regex` or `access_log`, on Kafka `avro` or `protobuf`, and for files `parquet`.
    #[serde(default = "json")]
    #[schemars(extend("examples" = ["json", "csv", "regex", "access_log", "avro", "protobuf", "parquet"]))]
    pub format: String,
    /// Each field's type, or `{type, path, format}`. `access_log` and a schema bring their own.
    #[serde(default, skip_serializing_if = "IndexMap::is_empty", deserialize_with = "fields")]
    pub fields: IndexMap<String, Field>,
    /// Makes the source a table, each of whose records changes a row. `fields` describe the row, not its envelope.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub changes: Option<Changes>,
    /// For `changes`: the fields that identify a row.
    #[serde(default, skip_serializing_if = "Vec::is_empty", deserialize_with = "one_or_many")]
    pub key: Vec<String>,
    /// For `changes`: the table to read from a topic that holds several, as `orders` or `shop.orders`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub table: Option<String>,
    /// For `changes`: how long a row is kept after its last change, in event time. Default: for ever.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub keep_for: Option<Interval>,
    /// For `csv` without a header: the names of all its columns, in order.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub columns: Option<Vec<String>>,
    /// For `csv`: the character between cells. Default: the header's, or with `columns` a comma.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub delimiter: Option<String>,
    /// Lines to pass over at the top of each file. A title above a CSV header needs none.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_lines: Option<u32>,
    /// Lines to pass over at the end of each file, empty ones not counted. Left out, a closing total in CSV is an error.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub skip_footer: Option<u8>,
    /// For `regex`: a regular expression whose named groups are the fields.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub pattern: Option<String>,
    /// For `avro` and `protobuf` without a registry: the text of the `.avsc` or `.proto` file.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("format" = "lines"))]
    pub schema: Option<String>,
    /// For `protobuf`: the name of the message. Default: the schema's first.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub message: Option<String>,
    /// The text's encoding, such as `gbk` or `utf-16le`. Default: UTF-8.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub encoding: Option<String>,
    /// A timestamp field, or an expression over the fields. Without it a row's time is its arrival.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub event_time: Option<Sql>,
    /// How far a partition's watermark stays behind the highest time in it.
    #[serde(default = "seconds::<5>")]
    pub lag: Interval,
    /// A row further ahead of its arrival than this is set aside as `future`.
    #[serde(default = "seconds::<3600>")]
    pub max_future: Interval,
    /// A partition that is read to its end and silent for this long no longer holds windows open.
    #[serde(default = "seconds::<30>")]
    pub idle_after: Interval,
    /// What the watermark of an `event_time` does while all partitions are idle. Default: `wait`.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub when_idle: Option<WhenIdle>,
}

/// What a source's watermark does while all its partitions are idle.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum WhenIdle {
    /// It stays where it is, since a silent sender may only be late.
    Wait,
    /// It is the clock less `lag`, so windows close on a quiet stream.
    FollowClock,
}

/// How a record says what has changed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Changes {
    /// Debezium's JSON, with or without its schema.
    Debezium,
    /// Canal's flat JSON.
    Canal,
    /// Maxwell's JSON.
    Maxwell,
    /// The new row under its key. A message without a value deletes its key.
    Upsert,
    /// Each record is one more row, even on a stream to which an output writes changing rows.
    None,
}

/// The most topics of one source. They are limited because each has a client of its own.
const MAX_TOPICS: usize = 32;

/// The names in a source's `stream`.
pub fn stream_names(stream: &str) -> impl Iterator<Item = &str> {
    stream.split(',').map(str::trim)
}

/// Reads a name or a list of names. No name has a comma, so a list is kept as one text.
fn joined<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    #[derive(Deserialize)]
    struct Names(#[serde(deserialize_with = "one_or_many")] Vec<String>);

    Ok(Option::<Names>::deserialize(deserializer)?.map(|names| names.0.join(",")))
}

impl Source {
    /// The streams or topics that it reads.
    pub fn streams(&self) -> impl Iterator<Item = &str> {
        self.stream.iter().flat_map(|stream| stream_names(stream))
    }

    /// Whether it reads this topic of a connection, or this built-in stream.
    pub fn reads(&self, (connection, stream): (Option<&str>, &str)) -> bool {
        self.connection.as_deref() == connection && self.streams().any(|own| own == stream)
    }

    /// Reads `start`.
    pub fn start_in(&self, zone: Tz) -> Result<Start, Message> {
        match GivenOffsets::parse(&self.start).transpose()? {
            None => Start::parse(&self.start, zone),
            Some(_) if self.connection.is_none() => Err(message!("offsets-need-kafka")),
            Some(GivenOffsets::Listed(_)) if self.streams().count() > 1 => Err(message!("offsets-need-one-topic")),
            Some(_) => Ok(Start::Given),
        }
    }

    /// What [`Start::Given`] stands for.
    pub fn given_offsets(&self) -> Option<GivenOffsets> {
        GivenOffsets::parse(&self.start)?.ok()
    }

    /// What is wrong with the list of streams, if the source names several.
    pub fn problem_with_streams(&self) -> Option<Problem> {
        let names: Vec<&str> = self.streams().collect();
        let problem = match names.len() {
            ..=1 => return None,
            _ if self.connection.is_none() => {
                Problem::new(message!("streams-need-kafka"), message!("give-each-stream-a-source"))
            }
            count if count > MAX_TOPICS => {
                Problem::new(message!("too-many-topics", limit = MAX_TOPICS), message!("share-among-sources"))
            }
            _ => {
                let (_, twice) = names.iter().enumerate().find(|(at, name)| names[..*at].contains(name))?;
                Problem::new(message!("listed-twice", name = twice), message!("list-once"))
            }
        };
        Some(problem.option("stream"))
    }

    /// Whether its messages name their schema in the registry of its connection.
    pub fn needs_registry(&self) -> bool {
        ["avro", "protobuf"].contains(&self.format.as_str()) && self.schema.is_none()
    }

    /// How its records change rows, if they do.
    pub fn change_format(&self) -> Option<Changes> {
        self.changes.filter(|changes| *changes != Changes::None)
    }
}

/// Reads the option `delimiter`.
pub fn delimiter_byte(text: &str) -> Result<u8, Problem> {
    match text.as_bytes() {
        b"\\t" | b"tab" => Ok(b'\t'),
        &[delimiter] if !b"\"\r\n".contains(&delimiter) => Ok(delimiter),
        _ => Err(Problem::new(message!("delimiter-invalid"), message!("write-delimiter")).option("delimiter")),
    }
}

fn earliest() -> String {
    "earliest".to_owned()
}

fn json() -> String {
    "json".to_owned()
}

/// How one column of a source or a lookup is read: its type, its place and its format.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Field {
    /// `string`, `int`, `float`, `decimal(p,s)`, `bool`, `date`, `timestamp`, `json`, `array<T>`, `map<T>` or `row<name T, ...>`.
    #[serde(rename = "type")]
    pub kind: Type,
    /// Where the value is, if not under the field's own name: `a.b[0]["c.d"]` in JSON, else a column or group.
    /// `$message.offset` and the like read the message's metadata.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub path: Option<String>,
    /// For a timestamp or date: `epoch_s`, `epoch_ms`, `epoch_us`, `epoch_ns`, or a pattern of Java or strftime.
    /// Default: any spelling that has one meaning.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub format: Option<String>,
}

impl Field {
    /// Whether it reads a message's key, headers or place, and not its value.
    pub fn is_of_message(&self) -> bool {
        self.path.as_ref().is_some_and(|path| path.starts_with("$message."))
    }
}

impl From<Type> for Field {
    fn from(kind: Type) -> Self {
        Self { kind, path: None, format: None }
    }
}

/// Reads fields, each given in full or as its type alone.
pub(super) fn fields<'de, D: Deserializer<'de>>(deserializer: D) -> Result<IndexMap<String, Field>, D::Error> {
    struct Spelled(Field);

    impl<'de> Deserialize<'de> for Spelled {
        fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
            match serde_json::Value::deserialize(deserializer)? {
                full @ serde_json::Value::Object(_) => Field::deserialize(full),
                kind => Type::deserialize(kind).map(Field::from),
            }
            .map(Self)
            .map_err(D::Error::custom)
        }
    }

    Ok(IndexMap::<String, Spelled>::deserialize(deserializer)?
        .into_iter()
        .map(|(name, field)| (name, field.0))
        .collect())
}
