//! A table behind HBase's REST gateway. Rows, columns and values travel in base64, and 404 may mean no
//! such row, no such family or no such table.

use std::collections::HashMap;

use base64::{Engine, engine::general_purpose::STANDARD};
use futures::{StreamExt, TryStreamExt, stream};
use reqwest::{Method, RequestBuilder, StatusCode};
use serde_json::{Value, json};
use weir_model::{connection::Connection, fault::Fault, message::message, problem::Problem, time::Millis};

use crate::stores::{
    StoreFailure,
    http::{CONCURRENT_REQUESTS, Http, escape, send},
    sql::list,
};

/// The gateway refuses a request whose line and headers pass 8 KiB in older releases.
const URL_KEY_BYTES: usize = 4000;
pub const MAX_ROW_KEY_BYTES: usize = 2000;

/// The client of one HBase table.
pub struct Hbase {
    http: Http,
    pub name: String,
}

/// Each column as `family:qualifier`, with its value.
pub type Cells = HashMap<String, String>;

impl Hbase {
    pub fn open(connection: &Connection, table: &str) -> Result<Self, Fault> {
        Ok(Self { http: Http::open(connection)?, name: table.to_owned() })
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        self.http.request(method, &format!("{}/{path}", plain_in_url(&self.name)))
    }

    /// The table's column families. `None` if there is no such table.
    pub async fn families(&self) -> Result<Option<Vec<String>>, Fault> {
        let answer = send(self.request(Method::GET, "schema")?).await?;
        if answer.status == StatusCode::NOT_FOUND {
            return Ok(None);
        }
        let schema = parse(&answer.success()?)?;
        Ok(Some(
            members(&schema, "ColumnSchema").filter_map(|family| Some(family["name"].as_str()?.to_owned())).collect(),
        ))
    }

    /// Gives each of `names` its family, and checks that the table has it.
    pub async fn qualify(&self, names: &[String], family: Option<&str>) -> Result<Vec<String>, Fault> {
        let missing = || Fault::Permanent(message!("hbase-table-missing", name = self.name));
        let families = self.families().await?.ok_or_else(missing)?;
        names.iter().map(|name| qualified(name, family, &families).map_err(Fault::from)).collect()
    }

    pub async fn create(&self, schema: &str) -> Result<(), Fault> {
        let request = self.request(Method::POST, "schema")?.header("Content-Type", "application/json");
        send(request.body(schema.to_owned())).await?.success().map(drop)
    }

    /// The rows that exist, by their keys.
    pub async fn get(&self, keys: &[&str]) -> Result<HashMap<String, Cells>, Fault> {
        let (mut requests, mut rest) = (Vec::new(), keys);
        while !rest.is_empty() {
            let mut bytes = 0;
            let fits = |key: &&&str| {
                bytes += "&row=".len() + in_query(key).len();
                bytes <= URL_KEY_BYTES
            };
            let (now, later) = rest.split_at(rest.iter().take_while(fits).count().max(1));
            let query = list(now.iter().map(|key| format!("row={}", in_query(key))), "&");
            requests.push(send(self.request(Method::GET, &format!("multiget?v=1&{query}"))?));
            rest = later;
        }
        let answers: Vec<_> = stream::iter(requests).buffered(CONCURRENT_REQUESTS).try_collect().await?;
        let (mut rows, mut doubtful) = (HashMap::new(), false);
        for answer in answers {
            if answer.status == StatusCode::NOT_FOUND {
                doubtful = true;
                continue;
            }
            for row in members(&parse(&answer.success()?)?, "Row") {
                let cells = members(row, "Cell").map(|cell| (decode(&cell["column"]), decode(&cell["$"])));
                rows.insert(decode(&row["key"]), cells.collect());
            }
        }
        if doubtful {
            self.qualify(&[], None).await?;
        }
        Ok(rows)
    }

    /// Writes many rows in one request.
    pub async fn put(&self, rows: &[(&str, Vec<(&str, String)>)], timestamp: Millis) -> Result<(), StoreFailure> {
        let cell = |(column, value): &(&str, String)| json!({"column": STANDARD.encode(column), "timestamp": timestamp, "$": STANDARD.encode(value)});
        let rows = rows
            .iter()
            .map(|(key, cells)| json!({"key": STANDARD.encode(key), "Cell": Value::from_iter(cells.iter().map(cell))}));
        // The row in the path is passed over when the body names its rows.
        let answer = send(self.request(Method::PUT, "row")?.json(&json!({"Row": Value::from_iter(rows)}))).await?;
        let too_large = String::from_utf8_lossy(&answer.body).contains("KeyValue size too large");
        match answer.status.as_u16() {
            413 => Err(StoreFailure::Refused(answer.summary())),
            _ if too_large => Err(StoreFailure::Refused(message!("hbase-cell-too-large"))),
            404 => Err(Fault::Permanent(message!("hbase-table-or-family-missing", name = self.name)).into()),
            _ => Ok(answer.success().map(drop)?),
        }
    }

    /// Deletes what a row's columns were given up to `timestamp`.
    pub async fn delete(&self, key: &str, columns: &[&str], timestamp: Millis) -> Result<(), Fault> {
        let path = format!("{}/{}/{timestamp}", in_path(key), list(columns.iter().map(|name| plain_in_url(name)), ","));
        send(self.request(Method::DELETE, &path)?).await?.success().map(drop)
    }
}

pub fn qualified(name: &str, family: Option<&str>, families: &[String]) -> Result<String, Problem> {
    let only = if let [only] = families { Some(only.as_str()) } else { None };
    let unsaid = || Problem::new(message!("hbase-family-unclear", name), message!("write-family-qualifier"));
    let (family, qualifier) = name.split_once(':').or_else(|| Some((family.or(only)?, name))).ok_or_else(unsaid)?;
    if !families.iter().any(|known| known == family) {
        return Err(Problem::unknown(message!("noun-column-family"), family, families.iter().map(String::as_str)));
    }
    Ok(format!("{family}:{qualifier}"))
}

/// A row key as the gateway reads it from a path. It takes some words for its own
/// resources, and one `*` off the end of a key. So such keys get a `*` for it to take off. All that begins with
/// `multiget` is its own too, unless a letter is escaped.
fn in_path(key: &str) -> String {
    let reserved = ["schema", "regions", "exists", "scanner", ".", ".."];
    let is_odd = reserved.contains(&key) || key.ends_with('*');
    format!("{}{}", plain_in_url(key).replacen("multiget", "%6Dultiget", 1), if is_odd { "%2A" } else { "" })
}

/// The gateway decodes a parameter, and then reads it as a path. What lies outside ASCII needs no second escape.
fn in_query(key: &str) -> String {
    let once = |c: char| if c.is_ascii() { escape(&c.to_string()) } else { c.to_string() };
    escape(&(key.chars().map(once).collect::<String>() + if key.ends_with('*') { "*" } else { "" }))
}

fn plain_in_url(name: &str) -> String {
    escape(name).replace("%3A", ":").replace('*', "%2A")
}

pub fn parse(body: &[u8]) -> Result<Value, Fault> {
    serde_json::from_slice(body).map_err(|_| Fault::Permanent(message!("not-hbase")))
}

pub fn members<'a>(object: &'a Value, name: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    object[name].as_array().into_iter().flatten()
}

fn decode(text: &Value) -> String {
    String::from_utf8_lossy(&STANDARD.decode(text.as_str().unwrap_or_default()).unwrap_or_default()).into_owned()
}
