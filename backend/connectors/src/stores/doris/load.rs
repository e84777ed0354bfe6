//! Stream Load. The frontend redirects a load to a backend, which answers 200 whatever became of it: the body tells.
//! A load is one transaction, and the server takes no second one under the same label.

use std::time::Duration;

use reqwest::{
    Method, RequestBuilder,
    header::{EXPECT, HeaderValue, LOCATION},
};
use serde_json::Value;
use url::Url;
use weir_model::{
    connection::Connection,
    fault::Fault,
    message::{Message, message},
};

use super::Options;
use crate::stores::{
    StoreFailure,
    http::{self, Http, escape, send, unescape, unreachable},
};

const LOAD_TIMEOUT: Duration = Duration::from_secs(120);

/// Sends batches of rows by Stream Load.
pub struct Loader {
    frontend: Url,
    /// Has the user and the password.
    login: Url,
}

impl Loader {
    pub fn open(connection: &Connection) -> Result<Self, Fault> {
        let Options { url, load_url } = connection.options()?;
        let login = Url::parse(&url).map_err(Fault::permanent)?;
        let frontend = load_url.unwrap_or_else(|| format!("http://{}:8030", login.host_str().unwrap_or_default()));
        Ok(Self { frontend: Url::parse(&frontend).map_err(Fault::permanent)?, login })
    }

    fn request(&self, method: Method, mut url: Url, path: &str) -> Result<RequestBuilder, Fault> {
        // A redirect may name a user of its own.
        url.set_username("").and(url.set_password(None)).ok();
        let http = Http::to(&http::Options { url: url.into(), headers: Default::default() })?;
        let password = unescape(self.login.password().unwrap_or_default());
        Ok(http.request(method, path)?.basic_auth(unescape(self.login.username()), Some(password)))
    }

    pub async fn ping(&self) -> Result<(), Fault> {
        send(self.request(Method::GET, self.frontend.clone(), "api/health")?).await?.success().map(drop)
    }

    /// Where a load goes. The frontend hangs up on a body that it does not want, so it is asked without one.
    async fn backend(&self, table: &str) -> Result<Url, Fault> {
        let default = unescape(self.login.path().trim_matches('/'));
        let (database, table) = table.split_once('.').unwrap_or((&default, table));
        let path = format!("api/{}/{}/_stream_load", escape(database), escape(table));
        let ask = self.request(Method::PUT, self.frontend.clone(), &path)?.header(EXPECT, "100-continue");
        let response = ask.header("Content-Length", 0).send().await.map_err(unreachable)?;
        // Without a redirect, the address is that of a backend or a proxy.
        let location = response.headers().get(LOCATION).and_then(|location| location.to_str().ok());
        let backend = response.url().join(location.unwrap_or_default()).map_err(Fault::permanent)?;
        if self.frontend.scheme() == "https" && backend.scheme() != "https" {
            return Err(Fault::Permanent(message!("doris-backend-without-tls")));
        }
        Ok(backend)
    }

    /// `rows` is a JSON array of `count` objects, with the members `columns`.
    pub async fn load(
        &self,
        table: &str,
        label: &str,
        columns: &str,
        rows: String,
        count: usize,
    ) -> Result<(), StoreFailure> {
        let columns = HeaderValue::from_bytes(columns.as_bytes()).map_err(Fault::permanent)?;
        let settings = [
            ("label", label),
            ("format", "json"),
            ("strip_outer_array", "true"),
            ("strict_mode", "true"),
            ("max_filter_ratio", "0"),
            ("Expect", "100-continue"),
        ];
        let request = self.request(Method::PUT, self.backend(table).await?, "")?.header("columns", columns);
        let request = settings.into_iter().fold(request, |request, (name, value)| request.header(name, value));
        let answer = send(request.timeout(LOAD_TIMEOUT).body(rows)).await?;
        if answer.status == 413 {
            return Err(StoreFailure::Refused(answer.summary()));
        }
        let summary = answer.summary();
        outcome(&serde_json::from_slice(&answer.success()?).unwrap_or_default(), count, summary)
    }
}

fn outcome(report: &Value, count: usize, summary: Message) -> Result<(), StoreFailure> {
    let text = |name: &str| report[name].as_str().unwrap_or_default();
    let message = format!("Stream Load: {} {} {}", text("Message"), text("FirstErrorMsg"), text("ErrorURL"));
    let (message, lower) =
        (Message::verbatim(message.split_whitespace().collect::<Vec<_>>().join(" ")), message.to_lowercase());
    let says = |signs: &[&str]| signs.iter().any(|sign| lower.contains(sign));
    match text("Status") {
        // After `Publish Timeout` the load is committed too, and will be visible in a moment.
        "Success" | "Publish Timeout" => match report["NumberLoadedRows"].as_u64() {
            Some(loaded) if loaded < count as u64 => {
                Err(Fault::Permanent(message!("stream-load-partial", loaded, count)).into())
            }
            _ => Ok(()),
        },
        "Label Already Exists" if text("ExistingJobStatus") == "FINISHED" || says(&["visible", "committed"]) => Ok(()),
        "Label Already Exists" => Err(Fault::Transient(message!("stream-load-running")).into()),
        "" => Err(Fault::Permanent(message!("not-stream-load", summary)).into()),
        _ if report["NumberFilteredRows"].as_u64() > Some(0)
            || says(&[
                "filtered rows",
                "data_quality_error",
                "data quality",
                "no partition for",
                "exceed the max size",
            ]) =>
        {
            Err(StoreFailure::Refused(message))
        }
        _ if says(&[
            "denied",
            "not_authorized",
            "unknown table",
            "unknown database",
            "unknown column",
            "not exist",
        ]) =>
        {
            Err(Fault::Permanent(message).into())
        }
        _ => Err(Fault::Transient(message).into()),
    }
}
