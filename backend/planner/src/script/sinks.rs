//! A table that is written, as an output, and as the sink mapping that carries that into a store.

use serde_json::{Map, Value, json};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    topology::is_stream_name,
    value::Type,
};

use super::{
    Script,
    table::Table,
    tokens::{at_line, quoted},
};

impl Script<'_> {
    pub(super) fn output(&mut self, name: &str, table: &Table, inputs: &[String]) -> Result<(), Problem> {
        let stream = self.stream_for(name);
        let id = if self.nodes.contains_key(name) { self.free_id(name) } else { name.to_owned() };
        let mut output = json!({"id": id, "type": "output", "input": inputs, "stream": stream});
        let mut key = table.message_key();
        match table.connector() {
            "kafka" | "upsert-kafka" if table.format() == "json" => {
                (output["connection"], output["stream"]) =
                    (json!(self.brokers(table)?), json!(table.required("topic")?));
                let is_other = table.option("key.format").is_some_and(|format| format != "json");
                if is_other || key.iter().any(|column| table.key_member(column).is_some()) {
                    let note = message!("script-message-layout");
                    self.note(table.line, message!("script-check-readers", name, note));
                }
            }
            "kafka" | "upsert-kafka" => {
                let message = message!("script-format-unwritable", format = table.format());
                return Err(at_line(table.line, message, message!("use-json-or-upsert-kafka")));
            }
            "weir" => output["stream"] = json!(table.required("stream")?),
            "" | "print" | "blackhole" => {}
            "filesystem" => self.note(table.line, message!("script-written-to-stream", name, stream)),
            _ => {
                let mut mapping = json!({"name": stream, "from": {"stream": stream}, "to": self.store(table)?});
                if table.is_hbase() {
                    let (row_key, cells) = table.cells()?;
                    let cell = |(family, member): &(String, String)| {
                        (format!("{family}:{member}"), json!(format!("{}.{}", quoted(family), quoted(member))))
                    };
                    (key, mapping["columns"]) = (vec![row_key], json!(Map::from_iter(cells.iter().map(cell))));
                } else if mapping["to"].get("index").is_some() && key.len() > 1 {
                    let parts = Vec::from_iter(key.iter().map(|column| format!("{{{column}}}")));
                    mapping["to"]["key"] = json!(parts.join(table.option("document-id.key-delimiter").unwrap_or("_")));
                }
                mapping["key"] = json!(key);
                self.mappings.push(self.in_project(mapping));
            }
        }
        if !key.is_empty() {
            output["key"] = json!(key);
        }
        self.add(output, table.line).map(drop)
    }

    /// The connection of a table in a store, and its name there.
    pub(super) fn store(&mut self, table: &Table) -> Result<Value, Problem> {
        let refusal = |message: Message, remedy: Message| Err(at_line(table.line, message, remedy));
        let in_database = |kind: &str, option: &str| -> Result<_, Problem> {
            let address = table.address(kind, option)?;
            Ok(match table.option("database-name") {
                Some(database) => address.in_database(database),
                None => address,
            })
        };
        // For an option that names another service of the store, such as ZooKeeper:
        // the same hosts at the port that Weir uses.
        let beside = |kind: &str, option: &str| {
            let unreadable =
                || at_line(table.line, message!("script-option-without-host", option), message!("add-one"));
            table.address(kind, option)?.at_usual_port().ok_or_else(unreadable)
        };
        let named = || table.required("table-name").map(|name| json!({"table": name}));
        let (address, mut to) = match table.connector().split('-').next().unwrap_or_default() {
            "jdbc" => match table.required("url")?.split(':').nth(1) {
                Some("mysql" | "mariadb") => (table.address("mysql", "url")?, named()?),
                Some("postgresql") => (table.address("postgres", "url")?, named()?),
                Some("clickhouse") => (table.address("clickhouse", "url")?, named()?),
                _ => return refusal(message!("script-driver-missing"), message!("use-known-database")),
            },
            "hbase" => (beside("hbase", "zookeeper.quorum")?, named()?),
            "clickhouse" => (in_database("clickhouse", "url")?, named()?),
            "starrocks" => (in_database("starrocks", "jdbc-url")?, named()?),
            "doris" => {
                let Some((database, name)) = table.required("table.identifier")?.split_once('.') else {
                    return refusal(message!("script-identifier-without-database"), message!("write-database-table"));
                };
                let address = table.address("doris", "jdbc-url").or_else(|_| beside("doris", "fenodes"))?;
                (address.in_database(database), json!({"table": name}))
            }
            "elasticsearch" | "opensearch" => match table.required("index")? {
                index if index.contains('{') => {
                    return refusal(message!("script-index-name-varies"), message!("write-to-alias"));
                }
                index => (table.address("elasticsearch", "hosts")?, json!({"index": index})),
            },
            _ => {
                let remedy = message!("write-to-known-connector");
                return refusal(message!("script-connector-unknown", connector = table.connector()), remedy);
            }
        };
        to["connection"] = json!(self.connection(&address, table)?);
        Ok(to)
    }

    /// The connection of a Kafka table.
    pub(super) fn brokers(&mut self, table: &Table) -> Result<String, Problem> {
        self.connection(&table.address("kafka", "properties.bootstrap.servers")?, table)
    }

    /// A built-in stream's name, which is unique to the job.
    pub(super) fn stream_for(&self, table: &str) -> String {
        let job = self.settings["name"].as_str().unwrap_or_default();
        let named = Some(format!("{job}-{}", table.to_lowercase())).filter(|name| is_stream_name(name));
        named.unwrap_or_else(|| format!("{job}-{:x}", weir_plan::fingerprint_of(table) as u32))
    }
}

/// A column's value as the table takes it. The readers of a topic expect times as Flink's JSON format spells them.
pub fn written(table: &Table, column: &str, kind: Type, value: String) -> String {
    if kind != Type::Timestamp || !table.connector().ends_with("kafka") {
        return value;
    }
    let between = if table.of_value("json.timestamp-format.standard") == Some("ISO-8601") { "''T''" } else { " " };
    let text = |time: &str| format!("rtrim(rtrim(date_format({time}, 'yyyy-MM-dd{between}HH:mm:ss.SSS'), '0'), '.')");
    match table.times.get(column) {
        Some(time) if time.is_zoned => format!("{} || 'Z'", text(&format!("timezone('UTC', {value})"))),
        _ => text(&value),
    }
}
