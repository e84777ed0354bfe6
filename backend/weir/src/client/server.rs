//! Reaching a server's REST API, with the login that `weir login` has saved.

use std::{fs, io::Write, path::PathBuf, time::Duration};

use anyhow::{Context, Result, anyhow, bail};
use reqwest::{Method, RequestBuilder, Response, StatusCode};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::Url;
use weir_model::variables::Variables;

const DEFAULT_SERVER: &str = "http://127.0.0.1:7470";
const CONNECT_DEADLINE: Duration = Duration::from_secs(10);

/// The flags that all client commands share: the server, the token and the form of the output.
#[derive(clap::Args)]
pub struct ServerArgs {
    /// The server's address [default: that of the last login, or http://127.0.0.1:7470]
    #[arg(long, env = "WEIR_SERVER", value_name = "URL")]
    server: Option<String>,
    /// An API token, in place of the last login
    #[arg(long, env = "WEIR_TOKEN", hide_env_values = true)]
    token: Option<String>,
    /// Prints JSON, for scripts
    #[arg(long)]
    json: bool,
}

#[derive(Serialize, Deserialize)]
struct Login {
    server: Url,
    token: String,
}

/// A client of one server's REST API.
pub struct Server {
    pub url: Url,
    pub json: bool,
    token: Option<String>,
    http: reqwest::Client,
}

/// The server's "no", in its own words.
#[derive(Debug, thiserror::Error)]
#[error("{detail}")]
pub struct Refusal {
    status: StatusCode,
    detail: String,
}

impl Refusal {
    pub fn has_status(error: &anyhow::Error, status: StatusCode) -> bool {
        error.downcast_ref().is_some_and(|refusal: &Self| refusal.status == status)
    }
}

fn config_folder() -> Result<PathBuf> {
    Ok(dirs::config_dir().context("this user has no home folder; use WEIR_TOKEN")?.join("weir"))
}

impl ServerArgs {
    pub fn connect(self) -> Result<Server> {
        let saved = config_folder()
            .ok()
            .and_then(|folder| serde_json::from_slice::<Login>(&fs::read(folder.join("login.json")).ok()?).ok());
        let address =
            self.server.as_deref().or(saved.as_ref().map(|login| login.server.as_str())).unwrap_or(DEFAULT_SERVER);
        let url = if address.contains("://") { address.parse() } else { format!("http://{address}").parse() };
        let url: Url = url.with_context(|| format!("`{address}` is not an address such as {DEFAULT_SERVER}"))?;
        // A saved token goes only to the server that gave it.
        let token = self.token.or(saved.filter(|login| login.server == url).map(|login| login.token));
        let http = reqwest::Client::builder().connect_timeout(CONNECT_DEADLINE).http1_only().build()?;
        Ok(Server { url, json: self.json, token, http })
    }
}

impl Server {
    /// Saves the token where only this user can read it.
    pub fn remember(&self, token: &str) -> Result<()> {
        let folder = config_folder()?;
        let save = || {
            fs::create_dir_all(&folder)?;
            let mut file = tempfile::NamedTempFile::new_in(&folder)?;
            file.write_all(&serde_json::to_vec(&Login { server: self.url.clone(), token: token.to_owned() })?)?;
            anyhow::Ok(file.persist(folder.join("login.json"))?)
        };
        save().map(drop).with_context(|| format!("the login cannot be saved in {}", folder.display()))
    }

    /// `path` is below `/api/v1`, one segment an entry.
    pub fn request(&self, method: Method, path: &[&str]) -> RequestBuilder {
        self.request_with(method, path, &[])
    }

    pub fn request_with(&self, method: Method, path: &[&str], query: &[(&str, &str)]) -> RequestBuilder {
        let mut url = self.url.clone();
        if !query.is_empty() {
            url.query_pairs_mut().extend_pairs(query);
        }
        if let Ok(mut segments) = url.path_segments_mut() {
            segments.pop_if_empty().extend(["api", "v1"]).extend(path);
        }
        self.token.iter().fold(self.http.request(method, url), RequestBuilder::bearer_auth)
    }

    pub async fn get(&self, path: &[&str]) -> Result<Value> {
        self.call(self.request(Method::GET, path)).await
    }

    pub async fn post(&self, path: &[&str], body: Value) -> Result<Value> {
        self.call(self.request(Method::POST, path).json(&body)).await
    }

    /// Saves a document as it is written. `overrides` are values in place of its project's variables.
    pub async fn save(&self, collection: &str, name: &str, text: &str, overrides: &Variables) -> Result<Value> {
        let variables = serde_json::to_string(overrides)?;
        let query = Vec::from_iter((!overrides.is_empty()).then_some(("variables", variables.as_str())));
        self.call(self.request_with(Method::PUT, &[collection, name], &query).body(text.to_owned())).await
    }

    pub async fn call(&self, request: RequestBuilder) -> Result<Value> {
        self.send(request).await?.json().await.with_context(|| format!("{} does not answer as Weir does", self.url))
    }

    /// Turns a refusal into an error in the server's own words.
    pub async fn send(&self, request: RequestBuilder) -> Result<Response> {
        let unreachable =
            |error: reqwest::Error| anyhow!("cannot reach Weir at {}: {}", self.url, anyhow!(error).root_cause());
        let response = request.send().await.map_err(unreachable)?;
        let status = response.status();
        if status.as_u16() < 400 {
            return Ok(response);
        }
        if status == StatusCode::UNAUTHORIZED && !response.url().path().ends_with("/login") {
            bail!("not logged in at {}; run `weir login`, or set WEIR_TOKEN", self.url);
        }
        let problem: Value = response.json().await.unwrap_or_default();
        bail!(Refusal { status, detail: problem["detail"].as_str().map_or_else(|| status.to_string(), str::to_owned) })
    }

    /// Prints the answer itself under `--json`, and otherwise `text`.
    pub fn report(&self, answer: &Value, text: impl std::fmt::Display) -> Result<()> {
        if self.json { super::say(answer) } else { super::say(text) }
    }
}

/// A member of an answer, as text for a person.
pub fn text(value: &Value) -> String {
    match value {
        Value::String(text) => text.replace(char::is_control, " "),
        Value::Null => "-".to_owned(),
        other => other.to_string(),
    }
}
