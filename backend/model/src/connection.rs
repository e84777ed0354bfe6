//! How Weir reaches a broker or a store.
//!
//! A [`Connection`] cannot be serialized or printed with its secrets by accident: the ways out are
//! [`Connection::redacted`] for people and [`Connection::revealed`] for the vault.

use std::{collections::BTreeMap, fmt};

use schemars::JsonSchema;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::Value;
use url::Url;

use crate::{
    problem::Problem,
    topology::{is_name, read_options},
};

/// What stands in a secret's place.
pub const REDACTED: &str = "***";

/// Text that prints as [`REDACTED`].
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Secret(String);

impl Secret {
    pub fn new(text: impl Into<String>) -> Self {
        Self(text.into())
    }

    pub fn expose(&self) -> &str {
        &self.0
    }
}

impl fmt::Debug for Secret {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(REDACTED)
    }
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Kind {
    Kafka,
    #[serde(alias = "postgresql")]
    Postgres,
    #[serde(alias = "mariadb")]
    Mysql,
    Redis,
    Hbase,
    Http,
    Flink,
}

impl Kind {
    pub const ALL: [Self; 7] =
        [Self::Kafka, Self::Postgres, Self::Mysql, Self::Redis, Self::Hbase, Self::Http, Self::Flink];

    pub fn name(self) -> &'static str {
        self.schemes()[0]
    }

    /// The schemes that its URL may have. The first is its name.
    fn schemes(self) -> &'static [&'static str] {
        match self {
            Self::Kafka => &["kafka"],
            Self::Postgres => &["postgres", "postgresql"],
            Self::Mysql => &["mysql", "mariadb"],
            Self::Redis => &["redis", "rediss"],
            Self::Http => &["http", "https"],
            Self::Hbase => &["hbase", "hbase+http", "hbase+https", "http", "https"],
            Self::Flink => &["flink", "flink+http", "flink+https", "http", "https"],
        }
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// The Kafka properties that a connection may set. None loads code, runs a command, reads a file or
/// weakens a guarantee. Certificates and keys are given as PEM text.
pub const KAFKA_PROPERTIES: &[&str] = &[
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

/// The parameters of a URL that are shown. Any other may be a token.
const PLAIN_PARAMETERS: &[&str] = &["sslmode", "ssl-mode", "application_name", "options", "user", "dbname", "protocol"];

/// A connection as it is written.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct ConnectionDocument {
    /// `kafka`, `postgres`, `mysql`, `redis`, `hbase`, `http` or `flink`.
    #[serde(rename = "type")]
    pub kind: Kind,
    /// The project that may use it.
    #[serde(default = "default_project")]
    pub project: String,
    /// For all but Kafka: the address, with the user and password if there are any.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub url: Option<String>,
    /// For Flink, whose `url` is its SQL Gateway: the job manager's REST address. Default: the same host, port 8081.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub job_manager: Option<String>,
    /// For Kafka: `host:port` of one or more brokers, in a list or between commas.
    #[serde(default, skip_serializing_if = "Option::is_none", deserialize_with = "joined")]
    pub brokers: Option<String>,
    /// For Kafka: client properties, such as `security.protocol`, `sasl.password` and `ssl.ca.pem`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "texts")]
    pub properties: BTreeMap<String, String>,
    /// For HTTP and HBase: headers to send with every request, such as `Authorization`.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty", deserialize_with = "texts")]
    pub headers: BTreeMap<String, String>,
}

pub(crate) fn default_project() -> String {
    "default".to_owned()
}

fn text(value: Value) -> String {
    match value {
        Value::String(text) => text,
        Value::Array(items) => items.into_iter().map(text).collect::<Vec<_>>().join(","),
        other => other.to_string(),
    }
}

fn joined<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<String>, D::Error> {
    Ok(Option::deserialize(deserializer)?.map(text))
}

fn texts<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, String>, D::Error> {
    let entries = BTreeMap::<String, Value>::deserialize(deserializer)?;
    Ok(entries.into_iter().map(|(name, value)| (name, text(value))).collect())
}

/// A connection that has been checked.
#[derive(Clone, PartialEq)]
pub struct Connection(ConnectionDocument);

impl fmt::Debug for Connection {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} at {}", self.kind(), self.address())
    }
}

impl Connection {
    /// Reads a document. The `name` that a read adds to it is passed over.
    pub fn read(document: &Value) -> Result<Self, Vec<Problem>> {
        let mut options = document.as_object().cloned().unwrap_or_default();
        options.shift_remove("name");
        let mut problems = Vec::new();
        match read_options(options, &mut problems).map(Self::new) {
            Some(Ok(connection)) if problems.is_empty() => Ok(connection),
            Some(Err(more)) => Err([problems, more].concat()),
            _ => Err(problems),
        }
    }

    pub fn new(document: ConnectionDocument) -> Result<Self, Vec<Problem>> {
        let problems = document.problems();
        if problems.is_empty() { Ok(Self(document)) } else { Err(problems) }
    }

    /// Reads `NAME=URL`. The scheme gives the type: `kafka://host:9092,host:9093?sasl.username=weir`,
    /// `postgres://`, `mysql://`, `redis://`, `hbase://` and `http://`.
    pub fn from_argument(argument: &str) -> Result<(String, Self), String> {
        let form = "write NAME=URL, such as shop=postgres://user@host/database";
        let (name, url) = argument.split_once('=').filter(|(name, _)| !name.contains("://")).ok_or(form)?;
        let (scheme, rest) = url.split_once("://").ok_or(form)?;
        let kind = [Kind::Http].into_iter().chain(Kind::ALL).find(|kind| kind.schemes().contains(&scheme));
        let kind = kind.ok_or_else(|| Problem::unknown("scheme", scheme, Kind::ALL.map(Kind::name)).to_string())?;
        let document = if kind == Kind::Kafka {
            let (brokers, query) = rest.split_once('?').unwrap_or((rest, ""));
            let properties: BTreeMap<_, _> = url::form_urlencoded::parse(query.as_bytes()).collect();
            serde_json::json!({"type": kind, "brokers": brokers.trim_end_matches('/'), "properties": properties})
        } else {
            serde_json::json!({"type": kind, "url": url})
        };
        let described = |problems: Vec<Problem>| problems.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n");
        Ok((name.to_owned(), Self::read(&document).map_err(described)?))
    }

    pub fn kind(&self) -> Kind {
        self.0.kind
    }

    pub fn project(&self) -> &str {
        &self.0.project
    }

    /// The URL for a client library. That of HBase or Flink begins with `http` or `https`.
    pub fn url(&self) -> Secret {
        let url = self.0.url.as_deref().unwrap_or_default();
        Secret(match url.split_once("://") {
            Some(("hbase" | "flink" | "hbase+http" | "flink+http", rest)) => format!("http://{rest}"),
            Some(("hbase+https" | "flink+https", rest)) => format!("https://{rest}"),
            _ => url.to_owned(),
        })
    }

    /// For Flink: the connection to the job manager, with the gateway's user, password and headers.
    pub fn job_manager(&self) -> Self {
        let address = || {
            let gateway = Url::parse(self.url().expose()).ok()?;
            let default = || Url::parse(&format!("{}://{}:8081", gateway.scheme(), gateway.host_str()?)).ok();
            let mut url = self.0.job_manager.as_deref().map_or_else(default, |url| Url::parse(url).ok())?;
            url.set_username(gateway.username()).and(url.set_password(gateway.password())).ok()?;
            Some(url.into())
        };
        Self(ConnectionDocument { url: address(), job_manager: None, ..self.0.clone() })
    }

    pub fn brokers(&self) -> &str {
        self.0.brokers.as_deref().unwrap_or_default()
    }

    /// The brokers, or the URL without its secrets.
    pub fn address(&self) -> String {
        self.0.url.as_deref().map_or_else(|| self.brokers().to_owned(), redact_url)
    }

    /// The document with its secrets, for the vault and for clients.
    pub fn revealed(&self) -> &ConnectionDocument {
        &self.0
    }

    /// The document as a read returns it.
    pub fn redacted(&self) -> ConnectionDocument {
        let mut document = self.0.clone();
        document.url = document.url.as_deref().map(redact_url);
        let secret = document.properties.iter_mut().filter(|(name, _)| SECRET_PROPERTIES.contains(&name.as_str()));
        secret.chain(&mut document.headers).for_each(|(_, value)| REDACTED.clone_into(value));
        document
    }

    /// Takes from `saved` each secret that stands here as a read returned it, so that a connection can be
    /// read, edited and saved again. A secret never follows its connection to another address.
    pub fn keeping_secrets_of(mut self, saved: &Self) -> Result<Self, Problem> {
        let retype = || Problem::new("a saved secret is kept only while the address is the same", "type it again");
        let same_address = self.address() == saved.address() && self.0.job_manager == saved.0.job_manager;
        if self.0.url.as_deref().is_some_and(|url| url.contains(REDACTED)) {
            self.0.url = Some(saved.0.url.clone().filter(|_| same_address).ok_or_else(|| retype().option("url"))?);
        }
        for (new, old) in [(&mut self.0.properties, &saved.0.properties), (&mut self.0.headers, &saved.0.headers)] {
            for (name, value) in new.iter_mut().filter(|(_, value)| *value == REDACTED) {
                value.clone_from(old.get(name).filter(|_| same_address).ok_or_else(|| retype().option(name))?);
            }
        }
        Ok(self)
    }
}

impl ConnectionDocument {
    fn problems(&self) -> Vec<Problem> {
        let mut problems = Vec::new();
        let mut refuse_if = |wrong: bool, option: &str, message: &str, remedy: &str| {
            problems.extend(wrong.then(|| Problem::new(message, remedy).option(option)));
        };
        let (kafka, web) = (self.kind == Kind::Kafka, matches!(self.kind, Kind::Http | Kind::Hbase | Kind::Flink));
        let foreign = format!("a {} connection does not take this option", self.kind);
        refuse_if(kafka && self.url.is_some(), "url", &foreign, "give `brokers`");
        refuse_if(!kafka && self.brokers.is_some(), "brokers", &foreign, "give `url`");
        refuse_if(!kafka && !self.properties.is_empty(), "properties", &foreign, "put settings in the URL");
        refuse_if(!web && !self.headers.is_empty(), "headers", &foreign, "leave it out");
        if let Some(address) = &self.job_manager {
            let plain = |url: Url| url.scheme().starts_with("http") && redact_url(address) == url.as_str();
            let remedy = "write http://host:8081; the user, password and headers are those of the gateway";
            refuse_if(self.kind != Kind::Flink, "job_manager", &foreign, "leave it out");
            refuse_if(!Url::parse(address).is_ok_and(plain), "job_manager", "this is not a plain HTTP address", remedy);
        }
        refuse_if(!is_name(&self.project), "project", "this is not a valid name", "name a project");
        if kafka {
            let missing = self.brokers.as_deref().is_none_or(|brokers| brokers.trim().is_empty());
            refuse_if(missing, "brokers", "a Kafka connection needs its brokers", "write host:port");
        } else {
            let url = self.url.as_deref().and_then(|url| Url::parse(url).ok());
            let fits = url.is_some_and(|url| self.kind.schemes().contains(&url.scheme()) && url.has_authority());
            let scheme = if web { "http" } else { self.kind.name() };
            let remedy = format!("write {scheme}://user:password@host:port/..., with odd characters percent-encoded");
            refuse_if(!fits, "url", &format!("this is not the URL of a {} connection", self.kind), &remedy);
        }
        for name in self.properties.keys().filter(|name| kafka && !KAFKA_PROPERTIES.contains(&name.as_str())) {
            let mut problem = Problem::unknown("allowed Kafka property", name, KAFKA_PROPERTIES.iter().copied());
            if name.ends_with(".location") {
                "give the file's text as `ssl.ca.pem`, `ssl.certificate.pem` or `ssl.key.pem`"
                    .clone_into(&mut problem.remedy);
            }
            problems.push(problem.option(format!("properties.{name}")));
        }
        problems
    }
}

/// The URL without its password and without the values of parameters that may be tokens.
pub fn redact_url(text: &str) -> String {
    let Ok(mut url) = Url::parse(text) else { return REDACTED.to_owned() };
    let lone_token = url.scheme().contains("http") && url.password().is_none() && !url.username().is_empty();
    let hidden = match url.password() {
        Some(_) => url.set_password(Some(REDACTED)),
        None if lone_token => url.set_username(REDACTED),
        None => Ok(()),
    };
    let shown = |pair: &str| match pair.split_once('=') {
        Some((name, _)) if PLAIN_PARAMETERS.contains(&name) => pair.to_owned(),
        Some((name, _)) => format!("{name}={REDACTED}"),
        None => REDACTED.to_owned(),
    };
    let query = url.query().map(|query| query.split('&').map(shown).collect::<Vec<_>>().join("&"));
    url.set_query(query.as_deref());
    url.set_fragment(None);
    hidden.map_or_else(|()| REDACTED.to_owned(), |()| url.into())
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn read(document: Value) -> Connection {
        Connection::read(&document).unwrap()
    }

    #[test]
    fn no_view_shows_a_secret_and_a_view_can_be_saved_again() {
        for document in [
            json!({"type": "postgres", "url": "postgres://weir:hunter2@db/shop?sslmode=require&password=hunter2"}),
            json!({"type": "redis", "url": "redis://:hunter2@cache/0"}),
            json!({"type": "http", "url": "https://hunter2@api/x?token=hunter2", "headers": {"X-Key": "hunter2"}}),
            json!({"type": "kafka", "brokers": ["a:1", "b:2"], "properties": {"sasl.password": "hunter2"}}),
        ] {
            let saved = read(document);
            let view = json!(saved.redacted());
            assert!(!format!("{view} {saved:?} {:?}", saved.url()).contains("hunter2"), "{view}");
            assert_eq!(read(view).keeping_secrets_of(&saved), Ok(saved));
        }
    }

    #[test]
    fn a_secret_does_not_follow_a_new_address() {
        let saved = read(json!({"type": "mysql", "url": "mysql://weir:hunter2@db/shop"}));
        let moved = read(json!({"type": "mysql", "url": "mysql://weir:***@elsewhere/shop"}));
        assert!(moved.keeping_secrets_of(&saved).is_err());
    }

    #[test]
    fn kafka_properties_cannot_load_code_or_read_files() {
        for name in ["plugin.library.paths", "ssl.ca.location", "sasl.kerberos.kinit.cmd", "ssl.providers"] {
            let refusal = Connection::read(&json!({"type": "kafka", "brokers": "a:1", "properties": {name: "x"}}));
            assert_eq!(refusal.unwrap_err()[0].option, Some(format!("properties.{name}")));
        }
    }

    #[test]
    fn an_argument_takes_its_type_from_its_scheme() {
        let (name, kafka) = Connection::from_argument("main=kafka://a:1,b:2?sasl.username=weir").unwrap();
        assert_eq!((name.as_str(), kafka.brokers()), ("main", "a:1,b:2"));
        assert_eq!(kafka.revealed().properties["sasl.username"], "weir");
        let (_, hbase) = Connection::from_argument("h=hbase://gateway:8080").unwrap();
        assert_eq!((hbase.kind(), hbase.url().expose()), (Kind::Hbase, "http://gateway:8080"));
        assert_eq!(Connection::from_argument("w=https://api/users").unwrap().1.kind(), Kind::Http);
        assert!(Connection::from_argument("postgres://db/shop?sslmode=require").is_err());
    }
}
