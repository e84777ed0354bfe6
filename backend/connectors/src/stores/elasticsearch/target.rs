//! Documents of an index, a batch to a `_bulk` request. Each has an id that is the same in every delivery. The request
//! is answered 200 even if every document has failed, so each one's own status is read.

use std::time::Duration;

use async_trait::async_trait;
use reqwest::{Method, RequestBuilder};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};
use weir_model::{
    connection::Connection,
    fault::Fault,
    mapping::{Mapping, Mode},
    message::message,
    problem::Problem,
    time::Tz,
    value::Type,
};

use super::parse;
use crate::{
    stores::{
        KeyPattern, StoreFailure,
        http::{Http, escape, send},
    },
    targets::{
        Bulk, Inspection, Row, Shape, Target, WriteContext, read_to,
        rows::{decisive, key_pattern},
        unusable,
    },
};

const MAX_ID_BYTES: usize = 512;
const BULK_TIMEOUT: Duration = Duration::from_secs(120);

/// An index of Elasticsearch or OpenSearch.
#[derive(Serialize, Deserialize, JsonSchema)]
pub struct To {
    /// The index, or an alias of one. Appended rows may also go to a data stream.
    #[schemars(extend("aliases" = ["table"]))]
    index: String,
    /// A document's id, with key columns in braces: `{city}_{day}`. Default: the key's values between colons.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    key: Option<String>,
}

/// Writes a mapping's rows to an index.
pub struct ElasticsearchTarget {
    http: Http,
    to: To,
    pattern: KeyPattern,
    mode: Mode,
    zone: Tz,
}

impl ElasticsearchTarget {
    pub fn open(connection: &Connection, mapping: &Mapping) -> Result<Self, Problem> {
        let to: To = read_to(&mapping.to)?;
        let is_odd = |c: char| c.is_uppercase() || "\\/*?\"<>|,#: ".contains(c);
        if to.index.starts_with(['_', '-', '+', '.']) || to.index.contains(is_odd) {
            let remedy = message!("use-index-signs");
            return Err(Problem::new(message!("index-name-invalid"), remedy).option("to.index"));
        }
        let (http, pattern) = (Http::open(connection).map_err(unusable)?, key_pattern(mapping, None)?);
        Ok(Self { http, to, pattern, mode: mapping.mode, zone: mapping.zone() })
    }

    fn request(&self, method: Method, path: &str) -> Result<RequestBuilder, Fault> {
        self.http.request(method, &format!("{}{path}", escape(&self.to.index)))
    }

    fn id(&self, shape: &Shape, context: WriteContext<'_>, row: &Row) -> Result<String, StoreFailure> {
        let id = match shape.key.len() {
            0 => format!("{}-{}", row.id(context), context.mapping_generation),
            // Without the escapes, (`a:b`, `c`) and (`a`, `b:c`) would be one document.
            2.. if self.to.key.is_none() => {
                let escaped = |index: usize| {
                    Some(row.values[shape.key[index]].text(self.zone)?.replace('\\', "\\\\").replace(':', "\\:"))
                };
                self.pattern.fill(escaped).map_or_else(|| row.fill(&self.pattern, shape, self.zone), Ok)?
            }
            _ => row.fill(&self.pattern, shape, self.zone)?,
        };
        let unfit = || StoreFailure::Refused(message!("document-id-length", limit = MAX_ID_BYTES));
        Some(id).filter(|id| (1..=MAX_ID_BYTES).contains(&id.len())).ok_or_else(unfit)
    }
}

/// The failure that one item of a `_bulk` answer reports, if any.
fn failure(item: &Value) -> Option<StoreFailure> {
    let (action, result) = item.as_object()?.iter().next()?;
    let text = |name: &str| result["error"][name].as_str().unwrap_or_default();
    let message = message!(
        "elasticsearch-says",
        kind = text("type"),
        reason = String::from_iter(text("reason").chars().take(300))
    );
    match (action.as_str(), result["status"].as_u64().unwrap_or(0)) {
        (_, 200..300) | ("create", 409) => None,
        ("delete", 404) if result["error"].is_null() => None,
        // These are about the index, and would be the same for every document.
        (_, 400)
            if text("type").contains("index") || message.mentions("data stream") || message.mentions("write index") =>
        {
            Some(Fault::Permanent(message).into())
        }
        (_, 400 | 413) => Some(StoreFailure::Refused(message)),
        (_, 409 | 429 | 500..) => Some(Fault::Transient(message).into()),
        _ => Some(Fault::Permanent(message).into()),
    }
}

#[async_trait]
impl Target for ElasticsearchTarget {
    fn batch_rows(&self) -> usize {
        2000
    }

    fn bulk(&self) -> Option<&dyn Bulk> {
        None
    }

    fn is_fenced(&self) -> bool {
        false
    }

    async fn inspect(&self, shape: &Shape) -> Result<Inspection, Fault> {
        let answer = send(self.request(Method::GET, "/_settings/index.uuid")?).await?;
        match answer.status.as_u16() {
            404 => {}
            // A user who may only write cannot read the settings, so the index is taken to exist.
            403 => return Ok(Inspection::default()),
            _ => return answer.success().map(|_| Inspection::default()),
        }
        let field = |kind: Type| match kind {
            Type::String => Some(json!({"type": "keyword", "ignore_above": 8191})),
            Type::Int => Some(json!({"type": "long"})),
            Type::Float | Type::Decimal { .. } => Some(json!({"type": "double"})),
            Type::Bool => Some(json!({"type": "boolean"})),
            Type::Date | Type::Timestamp => Some(json!({"type": "date"})),
            Type::Json | Type::Array(_) | Type::Map(_) | Type::Row(_) => None,
        };
        let fields = shape.columns[..shape.listed].iter().filter_map(|it| Some((it.name.clone(), field(it.kind)?)));
        let create = format!("{:#}", json!({"mappings": {"properties": Map::from_iter(fields)}}));
        Ok(Inspection { create: Some(create), ..Inspection::default() })
    }

    async fn create(&self, statement: &str) -> Result<(), Fault> {
        let request = self.request(Method::PUT, "")?.header("Content-Type", "application/json");
        let answer = send(request.body(statement.to_owned())).await?;
        if answer.summary().mentions("resource_already_exists") { Ok(()) } else { answer.success().map(drop) }
    }

    /// Always false. Only a rewind of appended rows asks, and those are written again under the same ids in any case.
    async fn is_empty(&self) -> Result<bool, Fault> {
        Ok(false)
    }

    async fn write(&self, shape: &Shape, context: WriteContext<'_>, rows: &[Row]) -> Result<(), StoreFailure> {
        let (mut lines, rows) = (String::new(), decisive(rows, self.mode));
        let put = if shape.key.is_empty() || self.mode == Mode::KeepFirst { "create" } else { "index" };
        for row in &rows {
            let action = if row.delete { "delete" } else { put };
            lines += &format!("{}\n", json!({action: {"_id": self.id(shape, context, row)?}}));
            // In JSON a line break can only stand between values.
            lines.extend(row.value_json(shape, self.zone).map(|document| document.get().replace('\n', " ") + "\n"));
        }
        if rows.is_empty() {
            return Ok(());
        }
        let request = self.request(Method::POST, "/_bulk?filter_path=items.*.status,items.*.error")?;
        let request = request.header("Content-Type", "application/x-ndjson").timeout(BULK_TIMEOUT);
        let answer = send(request.body(lines)).await?;
        if answer.status == 413 {
            return Err(StoreFailure::Refused(answer.summary()));
        }
        let report = parse(&answer.success()?)?;
        let incomplete = || Fault::Permanent(message!("bulk-answer-incomplete"));
        let items = report["items"].as_array().filter(|items| items.len() == rows.len()).ok_or_else(incomplete)?;
        // A fault outranks a refusal: the batch is halved only once refused rows are all that stands in its way.
        items
            .iter()
            .filter_map(failure)
            .min_by_key(|failure| matches!(failure, StoreFailure::Refused(_)))
            .map_or(Ok(()), Err)
    }
}
