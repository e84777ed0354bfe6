//! The options of a Kafka connection.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use weir_model::{
    connection::{Connection, ConnectionOptions, REDACTED, redact_url},
    message::message,
    problem::{Problem, Refusals},
};

use crate::stores::options::{joined, texts, url_problems};

/// The Kafka properties that a connection may set. None loads code, runs a command, reads a file or
/// weakens a guarantee. Certificates and keys are given as PEM text.
const PROPERTIES: &[&str] = &[
    "security.protocol",
    "sasl.mechanism",
    "sasl.mechanisms",
    "sasl.username",
    "sasl.password",
    "ssl.ca.pem",
    "ssl.certificate.pem",
    "ssl.key.pem",
    "ssl.key.password",
    "ssl.endpoint.identification.algorithm",
    "ssl.cipher.suites",
    "enable.ssl.certificate.verification",
    "client.id",
    "client.rack",
    "broker.address.family",
    "compression.type",
    "compression.codec",
    "compression.level",
    "linger.ms",
    "batch.size",
    "message.max.bytes",
    "fetch.min.bytes",
    "fetch.wait.max.ms",
    "max.partition.fetch.bytes",
    "socket.keepalive.enable",
    "socket.send.buffer.bytes",
    "socket.receive.buffer.bytes",
    "connections.max.idle.ms",
];

const SECRET_PROPERTIES: &[&str] = &["sasl.password", "ssl.key.pem", "ssl.key.password"];

/// A Kafka cluster.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Options {
    /// `host:port` of one or more brokers, in a list or between commas.
    #[serde(deserialize_with = "joined")]
    #[schemars(extend("placeholder" = "host:9092"))]
    pub brokers: String,
    /// Client properties, such as `security.protocol`, `sasl.password` and `ssl.ca.pem`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "texts")]
    pub properties: BTreeMap<String, String>,
    /// The address of a schema registry that speaks Confluent's API, with the user and password if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    #[schemars(extend("placeholder" = "http://host:8081"))]
    pub registry: Option<String>,
}

impl Options {
    /// The connection's options, secrets included. A connection of another kind gives the default, without brokers.
    pub fn of(connection: &Connection) -> Self {
        connection.options().unwrap_or_default()
    }

    pub fn redacted(mut self) -> Self {
        self.hide_secrets();
        self
    }
}

impl ConnectionOptions for Options {
    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let missing = self.brokers.trim().is_empty();
        problems.refuse_if(missing, "brokers", message!("kafka-needs-brokers"), message!("write-host-port"));
        for name in self.properties.keys().filter(|name| !PROPERTIES.contains(&name.as_str())) {
            let mut problem = Problem::unknown(message!("noun-kafka-property"), name, PROPERTIES.iter().copied());
            if name.ends_with(".location") {
                message!("give-pem-text").clone_into(&mut problem.remedy);
            }
            problems.push(problem.option(format!("properties.{name}")));
        }
        problems.extend(self.registry.iter().flat_map(|url| url_problems("registry", url, &["http", "https"])));
        problems
    }

    fn hide_secrets(&mut self) {
        let secret = self.properties.iter_mut().filter(|(name, _)| SECRET_PROPERTIES.contains(&name.as_str()));
        secret.for_each(|(_, value)| REDACTED.clone_into(value));
        self.registry = self.registry.as_deref().map(redact_url);
    }

    fn addresses(&self) -> Vec<String> {
        [self.brokers.clone()].into_iter().chain(self.registry.clone()).collect()
    }

    /// Reads `kafka://host:9092,host:9093?sasl.username=weir&registry=http://host:8081`.
    fn from_url(url: &str) -> Value {
        let (_, rest) = url.split_once("://").unwrap_or_default();
        let (brokers, query) = rest.split_once('?').unwrap_or((rest, ""));
        let mut properties: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
        let registry = properties.remove("registry");
        json!({"brokers": brokers.trim_end_matches('/'), "registry": registry, "properties": properties})
    }
}
