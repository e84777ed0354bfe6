//! The addresses in a script, as connections. No user, password or parameter of an address is kept.

use serde_json::{Value, json};
use weir_model::{
    engine::{KnownConnection, NeededConnection},
    message::message,
    problem::Problem,
};

use super::{Script, table::Table, tokens::at_line};

/// Each kind of connection that a script can name, with the scheme of its URL and the port that may be left out.
const KINDS: [(&str, &str, u16); 8] = [
    ("kafka", "kafka", 9092),
    ("mysql", "mysql", 3306),
    ("postgres", "postgres", 5432),
    ("hbase", "http", 8080),
    ("clickhouse", "http", 8123),
    ("doris", "mysql", 9030),
    ("starrocks", "mysql", 9030),
    ("elasticsearch", "http", 9200),
];

/// Where a Kafka cluster or a store is, without its login.
pub struct Address {
    kind: &'static str,
    scheme: &'static str,
    /// Each as `host:port`. They are those of one cluster.
    hosts: Vec<String>,
    database: String,
}

impl Address {
    /// Reads a URL, or hosts with commas or semicolons between them. Gives nothing if a part is no plain host or name,
    /// since it could then be a part of a password.
    pub fn read(kind: &str, text: &str) -> Option<Self> {
        let &(kind, scheme, usual_port) = KINDS.iter().find(|(known, ..)| *known == kind)?;
        let is_plain = |text: &str, signs: &str| text.chars().all(|it| it.is_alphanumeric() || signs.contains(it));
        let (mut hosts, mut database) = (Vec::new(), "");
        let (place, parameters) = text.split_once('?').unwrap_or((text, ""));
        if parameters.split('=').next().is_some_and(|name| name.contains('@')) {
            return None;
        }
        let between = if text.starts_with("jdbc:") { &[','][..] } else { &[',', ';'] };
        for part in place.rsplit('@').next()?.split(between).map(str::trim).filter(|part| !part.is_empty()) {
            let part = part.rsplit("://").next()?.split(';').next()?;
            let (host, path) = part.split_once('/').unwrap_or((part, database));
            let (name, port) = match host.rsplit_once(':').filter(|_| !host.ends_with(']')) {
                Some((name, port)) => (name, port.parse().ok()?),
                None => (host, usual_port),
            };
            let signs = if name.starts_with('[') { "[]:." } else { "._-${}" };
            if name.is_empty() || !is_plain(name, signs) || !is_plain(path, "._-%${}/") {
                return None;
            }
            hosts.push(format!("{}:{port}", name.to_lowercase()));
            database = path.trim_end_matches('/');
        }
        let scheme = if scheme == "http" && text.contains("https://") { "https" } else { scheme };
        (!hosts.is_empty()).then(|| Self { kind, scheme, hosts, database: database.to_owned() })
    }

    pub fn in_database(self, database: &str) -> Self {
        Self { database: database.to_owned(), ..self }
    }

    /// The same machines, at the port on which Weir reaches this kind of store.
    pub fn at_usual_port(self) -> Option<Self> {
        let names = self.hosts.iter().filter_map(|host| Some(host.rsplit_once(':')?.0));
        Self::read(self.kind, &Vec::from_iter(names).join(","))
    }

    /// The address as a URL. Only Kafka's client takes several hosts, so any other store gets the first.
    fn url(&self) -> String {
        let hosts = if self.kind == "kafka" { &self.hosts[..] } else { &self.hosts[..1] };
        format!("{}://{}/{}", self.scheme, hosts.join(","), self.database).trim_end_matches('/').to_owned()
    }

    fn is_that_of(&self, known: &KnownConnection) -> bool {
        let other = known.address.as_ref().and_then(|address| Self::read(&known.kind, address));
        other.is_some_and(|other| {
            (self.kind, &self.database) == (other.kind, &other.database)
                && self.hosts.iter().any(|host| other.hosts.contains(host))
        })
    }

    /// A connection to it, which lacks only the login.
    fn document(&self, table: &Table) -> Value {
        if self.kind != "kafka" {
            return json!({"type": self.kind, "url": self.url()});
        }
        let mut document = json!({"type": "kafka", "brokers": self.hosts.join(",")});
        for name in ["security.protocol", "sasl.mechanism"] {
            if let Some(value) = table.option(&format!("properties.{name}")) {
                document["properties"][name] = json!(value);
            }
        }
        document
    }
}

impl Table {
    /// The address in an option.
    pub fn address(&self, kind: &str, option: &str) -> Result<Address, Problem> {
        Address::read(kind, self.required(option)?).ok_or_else(|| {
            let remedy = message!("write-address-only");
            at_line(self.line, message!("script-address-unreadable", option), remedy)
        })
    }
}

impl Script<'_> {
    /// The name of the connection that leads to this address of a table, or that is to be made for it.
    pub(super) fn connection(&mut self, address: &Address, table: &Table) -> Result<String, Problem> {
        let (url, kind, known) = (address.url(), address.kind, &self.surroundings.connections);
        if let Some(needed) = self.connections.iter().find(|needed| needed.url == url) {
            return Ok(needed.name.clone());
        }
        let found = match self.surroundings.chosen.get(&url) {
            Some(name) => {
                let usable = || known.iter().filter(|known| known.kind == kind && known.address.is_some());
                let unknown =
                    Problem::unknown(message!("noun-connection-of-type", kind), name, usable().map(|it| &*it.name));
                Some(usable().find(|known| known.name == *name).ok_or(super::in_line(table.line, unknown))?)
            }
            None => known.iter().find(|known| address.is_that_of(known)),
        };
        let is_free = |name: &String| {
            known.iter().all(|known| known.name != *name) && self.connections.iter().all(|it| it.name != *name)
        };
        let mut own = [kind.to_owned()].into_iter().chain((2..).map(|number| format!("{kind}-{number}")));
        let name = found.map(|known| known.name.clone()).or_else(|| own.find(is_free)).unwrap_or_default();
        let (exists, document) = (found.is_some(), self.in_project(address.document(table)));
        self.connections.push(NeededConnection { name: name.clone(), url, exists, document });
        Ok(name)
    }
}
