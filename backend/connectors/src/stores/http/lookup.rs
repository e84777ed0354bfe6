//! JSON documents, one `GET` for each key, side by side. 404, 410, 204 and `null` are misses.

use std::{
    sync::atomic::{AtomicBool, Ordering::Relaxed},
    time::{Duration, Instant},
};

use async_trait::async_trait;
use futures::{StreamExt, stream};
use reqwest::Method;
use weir_model::{
    connection::Connection, engine::Reply, fault::Fault, message::message, time::Tz, topology::Lookup, value::Value,
};

use crate::lookup::{Source, json, pattern};
use crate::stores::{
    KeyPattern,
    http::{CONCURRENT_REQUESTS, Http, Pause, escape},
};

/// How long one `fetch` goes on starting requests. The remaining keys are left for the next call.
const ROUND: Duration = Duration::from_secs(2);

/// Looks keys up at an HTTP service.
pub struct HttpLookup {
    http: Http,
    pause: Pause,
    pattern: KeyPattern,
    lookup: Lookup,
    zone: Tz,
}

impl HttpLookup {
    pub fn open(connection: &Connection, lookup: &Lookup, zone: Tz) -> Result<Self, Fault> {
        let (http, segments) =
            (Http::open(connection)?, KeyPattern::joined(lookup.table.as_deref(), "/", 0..lookup.key.len()));
        let pattern = pattern(lookup, Some(segments))?;
        drop(http.request(Method::GET, &pattern.fill(|_| Some("key".to_owned())).unwrap_or_default())?);
        Ok(Self { http, pause: Pause::default(), pattern, lookup: lookup.clone(), zone })
    }

    async fn get(&self, key: &[Value]) -> Result<Reply, Fault> {
        // An empty key, `.` and `..` would name another resource than a key's.
        let path = self
            .pattern
            .fill(|index| key[index].text(self.zone).filter(|text| !text.is_empty()).map(|text| escape(&text)));
        let Some(request) = path.and_then(|path| self.http.request(Method::GET, &path).ok()) else {
            return Ok(Reply::Missing);
        };
        let answer = self.pause.send(request).await?;
        match answer.status.as_u16() {
            204 | 404 | 410 => return Ok(Reply::Missing),
            400 | 414 | 422 => return Ok(Reply::Refused(answer.summary())),
            _ => {}
        }
        let body = answer.success()?;
        match json::fields(&self.lookup, &body) {
            None if body.trim_ascii() != b"null" => Err(Fault::Transient(message!("answer-not-object"))),
            found => Ok(found.into()),
        }
    }
}

#[async_trait]
impl Source for HttpLookup {
    /// After a failure it sends no more requests, and keeps the answers that it has.
    async fn fetch(&self, keys: &[Vec<Value>]) -> Result<Vec<Reply>, Fault> {
        let (began, has_failed) = (Instant::now(), &AtomicBool::new(false));
        let reply = |at: usize| async move {
            self.get(&keys[at]).await.inspect_err(|_| has_failed.store(true, Relaxed)).unwrap_or_else(Reply::Failed)
        };
        let places = (0..keys.len()).take_while(|_| began.elapsed() < ROUND && !has_failed.load(Relaxed));
        Ok(stream::iter(places).map(reply).buffered(CONCURRENT_REQUESTS).collect().await)
    }
}
