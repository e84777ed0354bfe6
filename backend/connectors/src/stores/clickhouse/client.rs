//! Statements over HTTP. ClickHouse may have sent a 200 by the time that a statement fails, so it is asked to wait for
//! the end, and the body is looked at as well. Its status says little: a bad value and a full disk are both a 500.

use std::time::Duration;

use reqwest::{Method, RequestBuilder};
use url::Url;
use weir_model::{connection::Connection, fault::Fault, message::message};

use super::Options;
use crate::stores::{
    StoreFailure,
    http::{self, Answer, Http, send},
    sql::list,
};

const WRITE_TIMEOUT: Duration = Duration::from_secs(120);

/// The codes of errors about one value: it cannot be parsed, is out of range, or breaks a constraint.
const BAD_VALUE: &[u32] = &[6, 25, 26, 27, 38, 41, 53, 69, 70, 72, 117, 131, 321, 376, 407, 467, 469, 675, 676, 691];
/// Those of a server that is busy, out of memory or disk, without its Keeper, or not done with the last attempt.
const PASSING: &[u32] = &[3, 159, 202, 203, 209, 210, 216, 225, 236, 241, 242, 243, 252, 285, 319, 394, 999];

/// The client of a ClickHouse server.
pub struct ClickHouse {
    http: Http,
    database: Option<String>,
}

impl ClickHouse {
    pub fn open(connection: &Connection) -> Result<Self, Fault> {
        let Options { server } = connection.options()?;
        let mut url = Url::parse(&server.web_url()).map_err(Fault::permanent)?;
        let database = Some(http::unescape(url.path().trim_matches('/'))).filter(|name| !name.is_empty());
        url.set_path("/");
        Ok(Self { http: Http::to(&http::Options { url: url.into(), ..server })?, database })
    }

    pub fn request(&self, settings: &[(&str, &str)]) -> Result<RequestBuilder, Fault> {
        let request = self.http.request(Method::POST, "")?.query(&[("wait_end_of_query", "1")]).query(settings);
        Ok(request.query(&[("database", &self.database)]))
    }

    /// The rows of a short answer, as text.
    pub async fn select(&self, sql: &str) -> Result<Vec<Vec<String>>, Fault> {
        self.select_with(sql, &[]).await
    }

    pub async fn select_with(&self, sql: &str, settings: &[(&str, &str)]) -> Result<Vec<Vec<String>>, Fault> {
        let request = self.request(settings)?.query(&[("default_format", "JSONCompact")]).body(sql.to_owned());
        let answer = send(request).await?;
        let body: serde_json::Value = serde_json::from_slice(&answer.body).unwrap_or_default();
        let rows = body["data"].as_array().filter(|_| answer.status.is_success() && body["exception"].is_null());
        let text = |cell: &serde_json::Value| cell.as_str().map_or_else(|| cell.to_string(), str::to_owned);
        let cells = |row: &serde_json::Value| row.as_array().into_iter().flatten().map(text).collect();
        Ok(rows.ok_or_else(|| failure(&answer))?.iter().map(cells).collect())
    }

    /// Runs a statement that gives no rows.
    pub async fn run(&self, statement: Vec<u8>, settings: &[(&str, &str)]) -> Result<(), StoreFailure> {
        let answer = send(self.request(settings)?.timeout(WRITE_TIMEOUT).body(statement)).await?;
        if answer.status.is_success() && answer.body.trim_ascii().is_empty() { Ok(()) } else { Err(failure(&answer)) }
    }
}

pub fn failure(answer: &Answer) -> StoreFailure {
    let body = String::from_utf8_lossy(&answer.body);
    let error = body.find("Code: ").map(|at| &body[at..]);
    let code = error.and_then(|error| error["Code: ".len()..].split(['.', ',']).next()?.parse::<u32>().ok());
    let message =
        message!("clickhouse-says", text = String::from_iter(error.unwrap_or_default().trim().chars().take(400)));
    let is_about_a_row = |code| BAD_VALUE.contains(&code) || !PASSING.contains(&code) && body.contains("(at row ");
    match code {
        // If a view fails, the table already has the rows. `Refused` would have them sent again in halves.
        Some(code) if is_about_a_row(code) && !body.contains("while pushing to view") => StoreFailure::Refused(message),
        Some(code) if PASSING.contains(&code) => Fault::Transient(message).into(),
        Some(_) => Fault::Permanent(message).into(),
        None if answer.status == 413 => StoreFailure::Refused(answer.summary()),
        None if answer.status.is_server_error() || answer.status == 429 => Fault::Transient(answer.summary()).into(),
        None => Fault::Permanent(message!("not-clickhouse", summary = answer.summary())).into(),
    }
}

fn quoted(text: &str, quote: char) -> String {
    format!("{quote}{}{quote}", text.replace('\\', "\\\\").replace(quote, &format!("\\{quote}")))
}

pub fn literal(text: &str) -> String {
    quoted(text, '\'')
}

pub fn quote(name: &str) -> String {
    quoted(name, '`')
}

/// Quotes `table` or `database.table`.
pub fn quote_table(table: &str) -> String {
    list(table.splitn(2, '.').map(quote), ".")
}
