//! An HTTP endpoint. Each batch is one `POST` of a JSON array of `{id, key, value}`, in order.

use async_trait::async_trait;
use reqwest::Method;
use serde::Serialize;
use serde_json::value::RawValue;
use weir_model::{connection::Connection, mapping::Mapping, problem::Problem, time::Tz};

use super::{Row, Shape, Target, WriteContext, only_options, unusable, upsert_only};
use crate::stores::{
    Failure,
    http::{Http, send},
};

pub struct Endpoint {
    http: Http,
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

impl Endpoint {
    pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Self, Problem> {
        only_options(mapping, &["path"])?;
        upsert_only(mapping)?;
        let (http, path) = (Http::open(connection).map_err(unusable)?, mapping.to.path.clone().unwrap_or_default());
        if http.url(&path).is_none() {
            return Err(Problem::new("it leads out of the connection's URL", "leave out `..`").option("to.path"));
        }
        Ok(Self { http, path, zone: mapping.zone() })
    }
}

#[async_trait]
impl Target for Endpoint {
    fn batch_rows(&self) -> usize {
        500
    }

    fn is_fenced(&self) -> bool {
        false
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), Failure> {
        let entry = |row: &Row| Entry {
            id: row.id(context),
            key: row.key_json(shape, self.zone),
            value: row.value_json(shape, self.zone),
        };
        let request = self.http.request(Method::POST, &self.path)?.json(&rows.iter().map(entry).collect::<Vec<_>>());
        let answer = send(request).await?;
        match answer.status.as_u16() {
            400 | 409 | 413 | 422 => Err(Failure::Refused(answer.summary())),
            _ => Ok(answer.success().map(drop)?),
        }
    }
}
