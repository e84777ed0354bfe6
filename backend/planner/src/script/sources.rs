//! A table that is read, as a source.

use std::path::Path;

use serde_json::{Map, Value, json};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::{Millis, Tz, rfc3339},
    units::Interval,
    value::Type,
};

use super::{
    Script,
    arrival::{ARRIVAL, is_only_arrival, read_arrival},
    table::{Column, Table},
    tokens::{Item, at_line, quoted, sql},
};

/// Options that Weir does not support, each with the one value that is accepted because it changes nothing.
const NOT_TAKEN: [(&str, &str); 8] = [
    ("scan.bounded.mode", "unbounded"),
    ("topic-pattern", ""),
    ("source.path.regex-pattern", ""),
    ("csv.quote-character", "\""),
    ("csv.disable-quote-character", "false"),
    ("csv.escape-character", ""),
    ("csv.allow-comments", "false"),
    ("raw.charset", "utf-8"),
];

impl Script<'_> {
    /// Adds the nodes that read a table, and gives the id of the last.
    pub(super) fn source(&mut self, name: &str, table: &Table) -> Result<String, Problem> {
        let mut source = json!({"id": name, "type": "source"});
        self.locate(table, &mut source)?;
        self.decode(table, &mut source)?;
        let is_arrival =
            |column: &str| matches!(table.columns.get(column), Some(Column::Computed(it)) if is_only_arrival(it));
        let watermark = table.watermark.as_ref().filter(|(time, _)| !is_arrival(time));
        let is_time = |column: &str| watermark.is_some_and(|(time, _)| time == column);
        let has_own_time = !matches!(table.columns.get("event_time"), Some(Column::Stored(_) | Column::Metadata(..)));
        // Without a watermark, a source's own time is the arrival.
        let arrival = if watermark.is_none() && has_own_time { "event_time" } else { ARRIVAL };
        let (mut set, mut reads_arrival) = (Map::new(), self.reads_arrival);
        for (column, definition) in &table.columns {
            match definition {
                Column::Stored(kind) => {
                    source["fields"][column] = field(table, column, kind.clone()?);
                    // Flink reads an empty cell as empty text.
                    if (table.format(), kind) == ("csv", &Ok(Type::String))
                        && table.of_value("csv.null-literal").is_none()
                    {
                        set.insert(column.clone(), json!(format!("coalesce({}, '')", quoted(column))));
                    }
                }
                Column::Metadata(kind, key) => {
                    source["fields"][column] = json!({"type": kind.clone()?, "path": metadata(table, key)?})
                }
                Column::Computed(items) => {
                    let mut items = items.clone();
                    reads_arrival |= read_arrival(&mut items, &|_| arrival.to_owned());
                    let expression = json!(sql(&self.respell(&items)?));
                    if is_time(column) {
                        source["event_time"] = expression.clone();
                    }
                    set.insert(
                        column.clone(),
                        if is_time(column) && has_own_time { json!("event_time") } else { expression },
                    );
                }
            }
        }
        if reads_arrival && arrival == ARRIVAL {
            source["fields"][ARRIVAL] = json!({"type": "timestamp", "path": "$message.arrival"});
        }
        if let Some((time, watermark)) = watermark {
            source["event_time"] = source.get("event_time").cloned().unwrap_or(json!(time));
            source["lag"] = json!(lag(time, watermark, table.line)?);
        }
        source.as_object_mut().into_iter().for_each(|source| source.extend(self.of_sources.clone()));
        if let Some(idle) = table.duration(&["scan.watermark.idle-timeout"])?.filter(|idle| idle.0 > 0) {
            source["idle_after"] = json!(idle);
        }
        let id = self.add(source, table.line)?;
        self.sources.push((id.clone(), table.name.clone()));
        let keep: Vec<&str> = table.columns.keys().map(String::as_str).collect();
        let mut columns = json!({"type": "map", "input": id, "set": set, "keep": keep});
        if self.reads_arrival {
            let mut timed = columns.clone();
            (timed["set"][ARRIVAL], timed["keep"]) = (json!(arrival), json!([&keep[..], &[ARRIVAL]].concat()));
            self.with_arrival.insert(name.to_owned(), timed);
        }
        if set.is_empty() && !(reads_arrival && arrival == ARRIVAL) {
            return Ok(id);
        }
        columns["id"] = json!(self.free_id(&format!("{name}_columns")));
        self.add(columns, table.line)
    }

    fn locate(&mut self, table: &Table, source: &mut Value) -> Result<(), Problem> {
        let name = &table.name;
        let refusal = |message: Message, remedy: Message| {
            Err(at_line(table.line, message!("table-complaint", name, complaint = message), remedy))
        };
        match table.connector() {
            _ if self.is_replaced(table) => source["stream"] = json!(self.stream_for(name)),
            "weir" => source["stream"] = json!(table.required("stream")?),
            "kafka" | "upsert-kafka" => {
                source["connection"] = json!(self.brokers(table)?);
                source["stream"] = json!(table.option("topic").unwrap_or_default().replace(';', ","));
                table.option("topic-pattern").map_or_else(|| table.required("topic"), Ok)?;
                self.start(table)?.into_iter().for_each(|start| source["start"] = json!(start));
            }
            "filesystem" => {
                let path = table.required("path")?.trim_start_matches("file://");
                if path.contains("://") || table.is_partitioned {
                    let remedy = message!("give-input-files", name);
                    return refusal(message!("is-partitioned-or-elsewhere"), remedy);
                }
                let is_folder = match self.surroundings.sees_files {
                    true => Path::new(path).is_dir(),
                    false => Path::new(path).extension().is_none(),
                };
                let files = format!("{}/**/[!._]*", path.trim_end_matches('/'));
                source["file"] = json!(if is_folder { &files } else { path });
            }
            other => {
                let remedy = match other {
                    _ if table.is_store() => message!("join-as-of-to-look-up"),
                    _ if other.ends_with("-cdc") => {
                        message!("read-changes-from-kafka")
                    }
                    _ => message!("use-readable-connector", name),
                };
                return refusal(message!("has-unreadable-connector", connector = other), remedy);
            }
        }
        Ok(())
    }

    /// A Kafka source's `start`, unless that is the earliest record.
    fn start(&mut self, table: &Table) -> Result<Option<String>, Problem> {
        let unreadable =
            |option: &str, remedy: Message| at_line(table.line, message!("script-option-unreadable", option), remedy);
        let usual = if table.connector() == "kafka" { "group-offsets" } else { "earliest-offset" };
        let start = match (table.option("scan.startup.mode").unwrap_or(usual), table.option("properties.group.id")) {
            ("earliest-offset", _) | ("group-offsets", None) => return Ok(None),
            ("latest-offset", _) => "latest".to_owned(),
            ("timestamp", _) => {
                let option = "scan.startup.timestamp-millis";
                let time = table.required(option)?.parse::<Millis>();
                rfc3339(Tz::UTC, time.map_err(|_| unreadable(option, message!("write-epoch-millis")))?)
            }
            ("group-offsets", Some(group)) => match table.option("properties.auto.offset.reset") {
                Some(reset @ ("earliest" | "latest")) => format!("group:{group} or {reset}"),
                _ => format!("group:{group}"),
            },
            ("specific-offsets", _) => {
                let option = "scan.startup.specific-offsets";
                let offset = |entry: &str| {
                    let (partition, offset) = entry.strip_prefix("partition:")?.split_once(",offset:")?;
                    Some(format!("{partition}={offset}"))
                };
                let offsets = table.required(option)?.replace(' ', "");
                let offsets: Option<Vec<String>> = offsets.split_terminator(';').map(offset).collect();
                format!(
                    "offsets:{}",
                    offsets.ok_or_else(|| unreadable(option, message!("write-script-offsets")))?.join(",")
                )
            }
            _ => return Err(unreadable("scan.startup.mode", message!("use-flink-start-mode"))),
        };
        let note = message!("script-starts-late", start, name = table.name);
        self.note(table.line, note);
        Ok(Some(start))
    }

    /// How the table's records are read.
    fn decode(&mut self, table: &Table, source: &mut Value) -> Result<(), Problem> {
        let (format, stored) = (table.format(), table.stored()?);
        let refusal = |message: Message, remedy: Message| Err(at_line(table.line, message, remedy));
        let is_set =
            |(name, usual): &(&str, &str)| table.of_value(name).is_some_and(|it| !it.eq_ignore_ascii_case(usual));
        let is_odd_null = table.of_value("csv.null-literal").is_some_and(|null| !["", r"\N"].contains(&null));
        let odd =
            NOT_TAKEN.into_iter().find(is_set).map(|(name, _)| name).or(is_odd_null.then_some("csv.null-literal"));
        if let Some(name) = odd {
            return refusal(message!("script-option-unknown", name), message!("remove-or-list-inputs"));
        }
        if table.of_value(&format!("{format}.ignore-parse-errors")) == Some("true") {
            self.note(table.line, message!("script-bad-record-is-letter"));
        }
        let in_value = stored.iter().map(|(name, _)| name).filter(|name| table.key_member(name).is_none());
        match (format, &Vec::from_iter(in_value)[..]) {
            ("json", _) => {}
            ("debezium-json" | "canal-json" | "maxwell-json", _) => {
                source["changes"] = json!(format.trim_end_matches("-json"));
                let names = ["database", "table"].map(|part| table.of_value(&format!("{format}.{part}.include")));
                let wanted = Vec::from_iter(names.into_iter().flatten()).join(".");
                let is_name = |name: &str| name.chars().all(|sign| sign.is_alphanumeric() || "_-".contains(sign));
                if !names.into_iter().flatten().all(is_name) || matches!(names, [Some(_), None]) {
                    return refusal(message!("script-changes-of-one-table"), message!("name-in-table-include"));
                }
                names[1].into_iter().for_each(|_| source["table"] = json!(wanted));
            }
            ("csv", columns) => {
                (source["format"], source["columns"]) = (json!("csv"), json!(columns));
                table
                    .of_value("csv.field-delimiter")
                    .into_iter()
                    .for_each(|sign| source["delimiter"] = json!(unescaped(sign)));
            }
            ("raw", [name]) => {
                (source["format"], source["pattern"]) = (json!("regex"), json!(format!("(?s)(?<{name}>.*)")))
            }
            _ => {
                let remedy = message!("use-readable-format");
                return refusal(message!("script-format-unreadable", format), remedy);
            }
        }
        match (table.option("key.format"), stored.iter().any(|(name, _)| table.key_member(name).is_some())) {
            (None | Some("json" | "raw"), _) | (_, false) => {}
            (Some(other), true) => {
                return refusal(message!("script-key-format-unreadable", format = other), message!("use-json-or-raw"));
            }
        }
        if table.has_changes() {
            if table.key.is_empty() {
                return refusal(message!("changes-need-key"), message!("add-primary-key"));
            }
            source["changes"] = source.get("changes").cloned().unwrap_or(json!("upsert"));
            source["key"] = json!(table.key);
        }
        Ok(())
    }
}

/// A stored column, which may be in the message's key alone.
fn field(table: &Table, column: &str, kind: Type) -> Value {
    match table.key_member(column) {
        None => json!(kind),
        // The key of an upsert is read from the message by itself.
        Some(member) if table.connector() == "upsert-kafka" => {
            json!({"type": kind, "path": weir_model::path::through(&[member])})
        }
        Some(_) if table.option("key.format") == Some("raw") => json!({"type": kind, "path": "$message.key"}),
        Some(member) => json!({"type": kind, "path": format!("$message.key.{member}")}),
    }
}

/// Resolves Java escapes such as `\t` and `\u0001`, as Flink does in a delimiter.
fn unescaped(text: &str) -> String {
    serde_json::from_str(&format!("\"{text}\"")).unwrap_or_else(|_| text.to_owned())
}

fn metadata(table: &Table, key: &str) -> Result<String, Problem> {
    match key.trim_start_matches("value.") {
        "timestamp" => Ok("$message.arrival".to_owned()),
        "file.path" => Ok("$message.topic".to_owned()),
        "source.timestamp" => Ok("$message.committed".to_owned()),
        part @ ("topic" | "partition" | "offset" | "headers") => Ok(format!("$message.{part}")),
        _ => Err(at_line(table.line, message!("script-metadata-unknown", key), message!("use-known-metadata"))),
    }
}

/// A source's `lag`, from a watermark expression of the form `time` or `time - interval ...`.
fn lag(time: &str, watermark: &[Item], line: u32) -> Result<Interval, Problem> {
    let length = |interval: &[Item]| crate::sql::length(&weir_expr::sql::parse_expression(&sql(interval), &[])?);
    match watermark {
        [column] if column.name() == Some(time) => Some(0),
        [column, minus, interval @ ..] if column.name() == Some(time) && minus.is("-") => length(interval).ok(),
        [brackets] if let Some(inside) = brackets.inside() => return lag(time, inside, line),
        _ => None,
    }
    .map(Interval)
    .ok_or_else(|| at_line(line, message!("script-watermark-form"), message!("write-watermark", time)))
}
