//! A schema registry that speaks Confluent's REST API.

use std::{
    collections::HashMap,
    sync::Arc,
    task::{Poll, Waker},
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use reqwest::Method;
use serde::Deserialize;
use serde_json::{Value, json};
use weir_model::{
    connection::Connection,
    fault::Fault,
    message::{Message, message},
};
use weir_schemas::{Format, OutputSchema, Reference, Schema};

use super::options::Options;
use crate::{
    runtime,
    stores::http::{self, Answer, Http, escape, send},
};

/// How many other schemas one may refer to, in all.
const MAX_REFERENCES: usize = 100;
/// How many schemas are kept for one topic. Then all are fetched anew.
const MAX_KEPT: usize = 1000;
/// The wait before asking again after a failure. `UNKNOWN_FOR` is the wait after an unknown or unusable schema.
const RETRY_AFTER: Duration = Duration::from_millis(500);
const UNKNOWN_FOR: Duration = Duration::from_secs(30);

/// The client of a Kafka connection's schema registry.
pub struct Registry(Http);

/// What a registry has under an id.
#[derive(Clone)]
pub enum Registered {
    Binary(Arc<Schema>),
    /// A JSON Schema, whose messages are JSON behind their frame.
    Json,
    /// It has nothing, or nothing that can be read, for this reason.
    Unusable(Message),
}

#[derive(Deserialize)]
struct Version {
    schema: String,
    #[serde(rename = "schemaType")]
    language: Option<String>,
    references: Option<Vec<Link>>,
}

#[derive(Deserialize)]
struct Link {
    name: String,
    subject: String,
    version: i64,
}

impl Registry {
    /// That of a Kafka connection, if it has one.
    pub fn of(connection: &Connection) -> Result<Option<Self>, Fault> {
        let open = |url| Http::to(&http::Options { url, headers: Default::default() }).map(Self);
        Options::of(connection).registry.map(open).transpose()
    }

    pub fn required(connection: &Connection) -> Result<Self, Fault> {
        Self::of(connection)?.ok_or_else(|| Fault::Permanent(message!("connection-without-registry")))
    }

    pub(super) async fn count_subjects(&self) -> Result<usize, Fault> {
        read::<Vec<String>>(self.call("subjects", None).await?).map(|subjects| subjects.len())
    }

    /// The newest schema of a subject, if there is one. `message` is as for [`Schema::parse`].
    pub async fn latest(&self, subject: &str, message: Option<&str>) -> Result<Option<Arc<Schema>>, Fault> {
        let found = self.fetch(&format!("subjects/{}/versions/latest", escape(subject)), message).await?;
        Ok(if let Some(Registered::Binary(schema)) = found { Some(schema) } else { None })
    }

    /// Gives the schema's id. A user who may not register one can still use it once another has.
    pub async fn register(&self, subject: &str, schema: &OutputSchema) -> Result<u32, Fault> {
        let body = json!({"schema": schema.text, "schemaType": schema.schema.format().name().to_uppercase()});
        let path = format!("subjects/{}", escape(subject));
        let mut answer = self.call(&format!("{path}/versions"), Some(&body)).await?;
        if answer.status.as_u16() == 403 {
            answer = Some(self.call(&path, Some(&body)).await?).filter(|it| it.status.is_success()).unwrap_or(answer);
        }
        if answer.status.as_u16() == 409 {
            return Err(Fault::Permanent(message!("schema-incompatible", subject, summary = answer.summary())));
        }
        let id = read::<Value>(answer)?["id"].as_u64().and_then(|id| id.try_into().ok());
        id.ok_or_else(|| Fault::Permanent(message!("registry-gives-no-id")))
    }

    async fn fetch(&self, path: &str, message: Option<&str>) -> Result<Option<Registered>, Fault> {
        let Some(version) = self.version(path).await? else { return Ok(None) };
        let Some(format) = Format::named(&version.language.as_deref().unwrap_or("avro").to_lowercase()) else {
            return Ok(Some(Registered::Json));
        };
        let mut references = Vec::new();
        self.add_references(&version, &mut references, &mut Vec::new()).await?;
        let schema = Schema::parse(format, &version.schema, &references, message);
        Ok(Some(schema.map_or_else(Registered::Unusable, |schema| Registered::Binary(schema.into()))))
    }

    /// Adds the schemas that `of` refers to, each after its own references.
    /// A missing one is left out, and the schema's parser reports it.
    async fn add_references(
        &self,
        of: &Version,
        found: &mut Vec<Reference>,
        seen: &mut Vec<String>,
    ) -> Result<(), Fault> {
        for Link { name, subject, version } in of.references.iter().flatten() {
            if !seen.contains(name) && seen.len() < MAX_REFERENCES {
                seen.push(name.clone());
                if let Some(version) = self.version(&format!("subjects/{}/versions/{version}", escape(subject))).await?
                {
                    Box::pin(self.add_references(&version, found, seen)).await?;
                    found.push(Reference { name: name.clone(), text: version.schema });
                }
            }
        }
        Ok(())
    }

    /// Gives `None` only if the registry itself says that there is no such schema. A plain 404 means that the address
    /// is wrong.
    async fn version(&self, path: &str) -> Result<Option<Version>, Fault> {
        let answer = self.call(path, None).await?;
        let code = || serde_json::from_slice::<Value>(&answer.body).ok()?["error_code"].as_u64();
        if answer.status.as_u16() == 404 && matches!(code(), Some(40_401..=40_403)) {
            return Ok(None);
        }
        read(answer).map(Some)
    }

    async fn call(&self, path: &str, body: Option<&Value>) -> Result<Answer, Fault> {
        let request = match body {
            Some(body) => self.0.request(Method::POST, path)?.json(body),
            None => self.0.request(Method::GET, path)?,
        };
        send(request).await.map_err(|fault| fault.context(message!("the-registry")))
    }
}

fn read<T: for<'a> Deserialize<'a>>(answer: Answer) -> Result<T, Fault> {
    let body = answer.success().map_err(|fault| fault.context(message!("the-registry")))?;
    serde_json::from_slice(&body).map_err(|_| Fault::Permanent(message!("not-a-registry")))
}

/// The schemas of one topic's messages. They are fetched in the background, since a reader never waits for a peer.
pub struct SchemaCache {
    registry: Registry,
    entries: Mutex<HashMap<u32, Entry>>,
}

enum Entry {
    /// With the readers that wait for it, and why the last attempt failed.
    Fetching(Vec<Waker>, Option<Fault>),
    Failed(Fault, Instant),
    Known(Registered, Instant),
}

impl SchemaCache {
    pub fn new(registry: Registry) -> Arc<Self> {
        Arc::new(Self { registry, entries: Mutex::default() })
    }

    /// Why readers are waiting for a schema.
    pub fn trouble(&self) -> Option<Fault> {
        self.entries.lock().values().find_map(|entry| match entry {
            Entry::Fetching(_, fault) => fault.clone(),
            Entry::Failed(fault, _) => Some(fault.clone()),
            Entry::Known(..) => None,
        })
    }

    /// The schema with this id, or `Pending` while it is being fetched. After a failed fetch the topic's watcher wakes
    /// the reader, which then asks again.
    pub fn get(self: &Arc<Self>, id: u32, waker: &Waker) -> Poll<Registered> {
        let mut entries = self.entries.lock();
        let last_fault = match entries.get_mut(&id) {
            Some(Entry::Known(Registered::Unusable(_), since)) if since.elapsed() > UNKNOWN_FOR => None,
            Some(Entry::Known(registered, _)) => return Poll::Ready(registered.clone()),
            Some(Entry::Fetching(wakers, _)) => {
                wakers.retain(|known| !known.will_wake(waker));
                wakers.push(waker.clone());
                return Poll::Pending;
            }
            Some(Entry::Failed(_, since)) if since.elapsed() < RETRY_AFTER => return Poll::Pending,
            Some(Entry::Failed(fault, _)) => Some(fault.clone()),
            None => None,
        };
        if entries.len() >= MAX_KEPT {
            entries.retain(|_, entry| !matches!(entry, Entry::Known(..)));
        }
        entries.insert(id, Entry::Fetching(vec![waker.clone()], last_fault));
        let _runtime = runtime::enter();
        tokio::spawn(self.clone().fetch(id));
        Poll::Pending
    }

    async fn fetch(self: Arc<Self>, id: u32) {
        let unknown = || Registered::Unusable(message!("registry-without-schema"));
        let entry = match self.registry.fetch(&format!("schemas/ids/{id}"), None).await {
            Ok(found) => Entry::Known(found.unwrap_or_else(unknown), Instant::now()),
            Err(fault) => Entry::Failed(fault, Instant::now()),
        };
        let before = self.entries.lock().insert(id, entry);
        if let Some(Entry::Fetching(wakers, _)) = before {
            wakers.into_iter().for_each(Waker::wake);
        }
    }
}
