//! What each kind of connection says about itself.

use futures::future::BoxFuture;
use schemars::{JsonSchema, Schema};
use serde::Serialize;
use serde_json::{Value, json};
use weir_model::{
    connection::{Connection, ConnectionDocument, ConnectionOptions},
    fault::Fault,
    message::Message,
    problem::Problem,
    topology::schema_of,
};

use crate::{lookup::OpenLookup, offline::OpenQuery, targets::TargetKind};

/// A question about a connection as a whole.
type Ask<T> = fn(&Connection) -> BoxFuture<'_, Result<T, Fault>>;

/// All that Weir can do with one kind of connection. No field has a default, so a new kind cannot overlook one.
pub struct Kind {
    /// Its `type`, and the scheme of its URL on the command line.
    pub name: &'static str,
    /// Other names that mean the same.
    pub(crate) aliases: &'static [&'static str],
    /// Its name on pages.
    pub title: &'static str,
    pub(crate) options: OptionsType,
    /// Logs in, and says what answered.
    pub(crate) greet: Ask<Message>,
    pub(crate) tables: Option<Ask<Vec<String>>>,
    pub(crate) lookup: Option<OpenLookup>,
    pub(crate) target: Option<TargetKind>,
    /// Runs the query of a reconciliation's side.
    pub(crate) query: Option<OpenQuery>,
    /// Whether it is a [`crate::Place`], in which a `file` is sought.
    pub(crate) files: bool,
}

/// What follows from a kind's struct of options.
pub(crate) struct OptionsType {
    schema: fn() -> Schema,
    pub read: fn(ConnectionDocument) -> Result<Connection, Vec<Problem>>,
    pub from_url: fn(&str) -> Value,
}

impl OptionsType {
    pub const fn of<T: ConnectionOptions>() -> Self {
        Self { schema: schema_of::<T>, read: Connection::read::<T>, from_url: T::from_url }
    }
}

/// What a connection may be named for, besides Kafka's topics and Flink's jobs.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Use {
    /// The `connection` of a lookup.
    Lookup,
    /// The `to` of a sink mapping.
    Target,
    /// A reconciliation's side with a `query`.
    Query,
    /// A source or a side with a `file`.
    Files,
}

/// A kind of connection, for forms and as the reference.
#[derive(Serialize, JsonSchema)]
pub struct KindInfo {
    #[serde(rename = "type")]
    pub name: &'static str,
    pub title: &'static str,
    pub uses: Vec<Use>,
    /// The JSON Schema of the connection's options.
    pub options: Value,
    /// The JSON Schema of what a sink mapping's `to` takes besides `connection`.
    pub to: Option<Value>,
}

impl Kind {
    pub fn uses(&self) -> Vec<Use> {
        let uses = [
            self.lookup.map(|_| Use::Lookup),
            self.target.as_ref().map(|_| Use::Target),
            self.query.map(|_| Use::Query),
            self.files.then_some(Use::Files),
        ];
        uses.into_iter().flatten().collect()
    }

    pub fn info(&self) -> KindInfo {
        let plain = |mut schema: Schema| {
            schema.remove("$schema");
            schema.insert("title".to_owned(), json!(self.title));
            schema.to_value()
        };
        KindInfo {
            name: self.name,
            title: self.title,
            uses: self.uses(),
            options: plain((self.options.schema)()),
            to: self.target.as_ref().map(|target| plain((target.schema)())),
        }
    }
}
