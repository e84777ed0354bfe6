//! The REST API, as one user. Paths are below `/api/v1`.

use reqwest::{Method, RequestBuilder, header::HeaderMap, redirect::Policy};
use serde_json::{Value, json};

use crate::{DEADLINE, Live, Record, Table, eventually, eventually_eq, table_of};

#[derive(Clone)]
pub struct Client {
    url: String,
    token: Option<String>,
    http: reqwest::Client,
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    pub headers: HeaderMap,
    pub text: String,
    url: String,
}

impl Reply {
    pub async fn to(request: RequestBuilder) -> Self {
        let response = request.send().await.expect("the server answers");
        let (status, headers, url) =
            (response.status().as_u16(), response.headers().clone(), response.url().to_string());
        Self { status, headers, url, text: response.text().await.expect("a whole answer") }
    }

    /// The body, whatever the status; null if there is none.
    #[track_caller]
    pub fn json(&self) -> Value {
        match serde_json::from_str(&self.text) {
            Ok(body) => body,
            Err(_) if self.text.is_empty() => Value::Null,
            Err(error) => panic!("{} gave no JSON ({error}): {:.2000}", self.url, self.text),
        }
    }

    /// The body of a success.
    #[track_caller]
    pub fn ok(&self) -> Value {
        assert!((200..300).contains(&self.status), "{} gave {}: {:.2000}", self.url, self.status, self.text);
        self.json()
    }

    /// Checks that it is a refusal with this status, whose text has `words` in it.
    #[track_caller]
    pub fn refused(&self, status: u16, words: &str) -> Value {
        let Self { url, text, .. } = self;
        assert!(
            self.status == status && text.contains(words),
            "{url} gave {}, not {status} with `{words}`: {text:.2000}",
            self.status
        );
        self.json()
    }
}

impl Client {
    pub(crate) fn new(url: String) -> Self {
        // Without idle connections, a client goes on working when the server has been restarted.
        let http = reqwest::Client::builder().no_proxy().redirect(Policy::none()).pool_max_idle_per_host(0);
        let http = http.tls_certs_only([]).timeout(DEADLINE).build().expect("an HTTP client");
        Self { url, token: None, http }
    }

    pub fn with_token(self, token: &str) -> Self {
        Self { token: Some(token.to_owned()), ..self }
    }

    pub fn token(&self) -> &str {
        self.token.as_deref().expect("a client that has logged in")
    }

    /// A request to be finished by the caller and sent with [`Reply::to`].
    pub fn request(&self, method: Method, path: &str) -> RequestBuilder {
        self.at_root(method, &format!("/api/v1{path}"))
    }

    /// A `GET` of a path at the root, such as `/metrics`.
    pub fn page(&self, path: &str) -> RequestBuilder {
        self.at_root(Method::GET, path)
    }

    fn at_root(&self, method: Method, path: &str) -> RequestBuilder {
        self.token.iter().fold(self.http.request(method, format!("{}{path}", self.url)), RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::GET, path)).await
    }

    pub async fn put(&self, path: &str, body: Value) -> Reply {
        Reply::to(self.request(Method::PUT, path).json(&body)).await
    }

    /// A null body is left out.
    pub async fn post(&self, path: &str, body: Value) -> Reply {
        let request = self.request(Method::POST, path);
        Reply::to(if body.is_null() { request } else { request.json(&body) }).await
    }

    pub async fn delete(&self, path: &str) -> Reply {
        Reply::to(self.request(Method::DELETE, path)).await
    }

    pub async fn live(&self) -> Live {
        Live::connect(&self.url, self.token()).await
    }

    /// Saves a connection to a Kafka broker.
    pub async fn connect_kafka(&self, name: &str, brokers: &str) {
        self.put(&format!("/connections/{name}"), json!({"type": "kafka", "brokers": brokers})).await.ok();
    }

    /// Saves a topology, given as YAML or JSON, under the name in it.
    pub async fn save(&self, document: &str) -> Reply {
        let request = self.request(Method::PUT, &format!("/topologies/{}", name_in(document)));
        Reply::to(request.header("content-type", "application/yaml").body(document.to_owned())).await
    }

    /// Saves and deploys a topology, and waits until it runs.
    pub async fn deploy(&self, document: &str) {
        let name = name_in(document);
        self.save(document).await.ok();
        self.act(&name, "deploy", Value::Null).await.ok();
        self.await_status(&name, "running").await;
    }

    /// Asks for a lifecycle action such as `kill`.
    pub async fn act(&self, topology: &str, action: &str, options: Value) -> Reply {
        self.post(&format!("/topologies/{topology}/{action}"), options).await
    }

    /// Waits for a topology to have this status, and gives what was read.
    pub async fn await_status(&self, topology: &str, status: &str) -> Value {
        eventually(&format!("`{topology}` to be {status}"), async || {
            let read = self.get(&format!("/topologies/{topology}")).await.json();
            if read["status"] == status { Ok(read) } else { Err(read) }
        })
        .await
    }

    /// Waits for a topology to be `restarting` or `failed`, and gives the reason that it shows.
    pub async fn await_error(&self, topology: &str) -> String {
        eventually(&format!("`{topology}` to fail"), async || {
            let read = self.get(&format!("/topologies/{topology}")).await.json();
            let has_failed = read["status"] == "restarting" || read["status"] == "failed";
            read["error"].as_str().filter(|_| has_failed).map(str::to_owned).ok_or(read)
        })
        .await
    }

    /// Waits until the offsets of a topology's last checkpoint add up to `records`.
    pub async fn await_committed(&self, topology: &str, records: usize) {
        eventually_eq(&format!("`{topology}` to commit its input"), Some(records as u64), async || {
            let checkpoints = self.get(&format!("/topologies/{topology}/checkpoints")).await.json();
            let sources = checkpoints[0]["offsets"].as_object()?.values();
            sources.filter_map(Value::as_array).flatten().map(Value::as_u64).sum::<Option<u64>>()
        })
        .await;
    }

    /// Appends to a built-in stream, one record a line.
    pub async fn send(&self, stream: &str, lines: impl IntoIterator<Item = impl ToString>) {
        let body: String = lines.into_iter().map(|line| line.to_string() + "\n").collect();
        Reply::to(self.request(Method::POST, &format!("/streams/{stream}/records")).body(body)).await.ok();
    }

    /// All that a built-in stream holds, by partition and offset. A stream that is not there yet holds nothing.
    pub async fn records(&self, stream: &str) -> Vec<Record> {
        let mut records = Vec::new();
        let info = self.get(&format!("/streams/{stream}")).await;
        let partitions = if info.status == 404 { 0 } else { info.ok()["partitions"].as_array().expect("a list").len() };
        for partition in 0..partitions as i32 {
            let mut offset = 0;
            loop {
                let path = format!("/streams/{stream}/records?partition={partition}&offset={offset}&limit=1000");
                let page = self.get(&path).await.ok();
                let page = page["records"].as_array().expect("a list of records");
                let Some(last) = page.last() else { break };
                offset = last["offset"].as_i64().expect("an offset") + 1;
                records.extend(page.iter().map(|record| Record {
                    partition,
                    offset: record["offset"].as_i64().expect("an offset"),
                    key: record["key"].clone(),
                    value: record["value"].clone(),
                }));
            }
        }
        records
    }

    pub async fn table(&self, stream: &str) -> Table {
        table_of(self.records(stream).await)
    }
}

fn name_in(document: &str) -> String {
    let document: serde_norway::Value = serde_norway::from_str(document).expect("a YAML document");
    document["name"].as_str().expect("a document with a name").to_owned()
}
