//! An HTTP endpoint. Each batch is one `POST` of a JSON array of `{id, key, value}`, in order.

use async_trait::async_trait;
use reqwest::Method;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use url::Url;
use weir_model::{
    connection::Connection,
    fault::Fault,
    mapping::Mapping,
    message::{Message, message},
    problem::Problem,
    time::Tz,
};

use crate::stores::{
    StoreFailure,
    http::{Http, Pause},
};
use crate::targets::{Bulk, Inspection, Row, Shape, Target, WriteContext, read_to, unusable, upsert_only};

/// A resource that takes batches of records.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The path below the connection's URL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    path: Option<String>,
}

/// Posts a mapping's rows to an HTTP service.
pub struct HttpTarget {
    http: Http,
    pause: Pause,
    path: String,
    zone: Tz,
}

#[derive(Serialize)]
struct Entry {
    /// The same in every delivery, so that the receiver can drop a repeat.
    id: String,
    key: Option<Box<RawValue>>,
    /// Null deletes the key.
    value: Option<Box<RawValue>>,
}

impl HttpTarget {
    pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Self, Problem> {
        let To { path } = read_to(&mapping.to)?;
        upsert_only(mapping)?;
        let (http, path) = (Http::open(connection).map_err(unusable)?, path.unwrap_or_default());
        let outside = || Problem::new(message!("leaves-url"), message!("leave-dots-out")).option("to.path");
        if let Some(kind) = store_at(&http.url(&path).ok_or_else(outside)?) {
            let message = message!("store-would-drop-rows");
            return Err(Problem::new(message, message!("use-connection-type", kind)).option("to.connection"));
        }
        Ok(Self { http, pause: Pause::default(), path, zone: mapping.zone() })
    }
}

/// The type of connection that an address belongs to, if it is that of a store which cannot read these batches.
fn store_at(url: &Url) -> Option<Message> {
    let inserts = |sql: &str| sql.trim_start().to_lowercase().starts_with("insert");
    match url.path_segments()?.next_back()? {
        "_bulk" => Some(Message::verbatim("`elasticsearch`")),
        "_stream_load" => Some(message!("doris-or-starrocks")),
        _ => url
            .query_pairs()
            .any(|(name, sql)| name == "query" && inserts(&sql))
            .then(|| Message::verbatim("`clickhouse`")),
    }
}

#[async_trait]
impl Target for HttpTarget {
    fn batch_rows(&self) -> usize {
        500
    }

    fn bulk(&self) -> Option<&dyn Bulk> {
        None
    }

    fn is_fenced(&self) -> bool {
        false
    }

    /// An endpoint has no table to look at or to create.
    async fn inspect(&self, _: &Shape) -> Result<Inspection, Fault> {
        Ok(Inspection::default())
    }

    async fn create(&self, _: &str) -> Result<(), Fault> {
        Ok(())
    }

    async fn is_empty(&self) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure> {
        let entry = |row: &Row| Entry {
            id: row.id(context),
            key: row.key_json(shape, self.zone),
            value: row.value_json(shape, self.zone),
        };
        let request = self.http.request(Method::POST, &self.path)?.json(&rows.iter().map(entry).collect::<Vec<_>>());
        let answer = self.pause.send(request).await?;
        match answer.status.as_u16() {
            400 | 409 | 413 | 422 => Err(StoreFailure::Refused(answer.summary())),
            _ => Ok(answer.success().map(drop)?),
        }
    }
}
