//! A topology's statements. Flink knows an operator's state only by its place in the plan, so they are stored
//! with the job, and every later job of that state is submitted with the same ones. The fields here are part
//! of that stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};
use weir_model::{dead_letter::Reason, message::Message, time::Millis};

use super::{table::Table, tasks::Idleness};

/// A name and a value, of a job's setting or a table's option.
pub type Setting = (String, String);

#[derive(Debug, Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Definition {
    Table(Table),
    View { node: String, name: String, query: String },
}

/// How to find a node among the operators that Flink has planned.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Probe {
    pub node: String,
    /// A part of the operator's name.
    pub operator: String,
    /// A part of its description.
    pub marker: String,
    /// How far its watermark is ahead of the node's.
    pub ahead: Millis,
    /// If it only counts the rows that the node drops: why they are dropped.
    #[serde(default)]
    pub counts: Option<Reason>,
}

/// The tables, views and inserts. They hold no secret, and nothing of how Kafka is reached.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Script {
    pub idleness: Idleness,
    pub probes: Vec<Probe>,
    /// By node.
    #[serde(with = "in_english")]
    pub warnings: Vec<(String, Message)>,
    /// The settings that bear on Flink's plan.
    #[serde(default)]
    pub settings: BTreeMap<String, String>,
    definitions: Vec<Definition>,
    inserts: Vec<String>,
}

/// Stores warnings as English text, since a later release may not know their codes.
mod in_english {
    use serde::{Deserialize, Deserializer, Serializer};

    use super::Message;

    pub fn serialize<S: Serializer>(warnings: &[(String, Message)], serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(warnings.iter().map(|(node, warning)| (node, warning.to_string())))
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Vec<(String, Message)>, D::Error> {
        let warnings = Vec::<(String, String)>::deserialize(deserializer)?;
        Ok(warnings.into_iter().map(|(node, text)| (node, Message::verbatim(text))).collect())
    }
}

impl Script {
    pub(super) fn new() -> Self {
        let mut script = Self::default();
        // A view that several others read is then planned and computed once.
        script.set("table.optimizer.reuse-optimize-block-with-digest-enabled", "true");
        script
    }

    pub(super) fn set(&mut self, name: &str, value: &str) {
        self.settings.insert(name.to_owned(), value.to_owned());
    }

    pub(super) fn add_table(&mut self, table: Table) {
        self.definitions.push(Definition::Table(table));
    }

    pub(super) fn add_view(&mut self, node: &str, name: &str, query: &str) {
        self.definitions.push(Definition::View {
            node: node.to_owned(),
            name: name.to_owned(),
            query: query.to_owned(),
        });
    }

    pub(super) fn add_output(&mut self, table: Table, query: &str) {
        self.inserts.push(format!("INSERT INTO {}\n{query};\n", table.name));
        self.add_table(table);
    }

    /// A hash of the statements, and of the name of each table's connection.
    pub fn digest(&self) -> String {
        let connection = |table: &Table| ("connection".to_owned(), table.connection.clone());
        digest(&self.statements(|table| [&table.options[..], &[connection(table)]].concat()).concat())
    }

    /// The SQL statements, in which `options` gives each table's options. The last one starts the job.
    pub(super) fn statements(&self, options: impl Fn(&Table) -> Vec<Setting>) -> Vec<String> {
        let define = |definition: &Definition| match definition {
            Definition::View { node, name, query } => format!("-- {node}\nCREATE TEMPORARY VIEW {name} AS\n{query}"),
            Definition::Table(table) => table.statement(options(table)),
        };
        let job = format!("EXECUTE STATEMENT SET BEGIN\n{}END", self.inserts.concat());
        self.definitions.iter().map(define).chain([job]).collect()
    }
}

pub fn digest(text: &str) -> String {
    hex::encode(&Sha256::digest(text)[..16])
}
