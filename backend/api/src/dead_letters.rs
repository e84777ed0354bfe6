//! The rows that a topology has set aside, and the download of these and of a mapping's.

use futures::{StreamExt, TryStreamExt, stream};
use schemars::JsonSchema;
use serde::Deserialize;
use weir_control::{DeadLetterFilter, DeadLetters, Error, Retried, StoredDeadLetter};
use weir_model::time::{Tz, rfc3339};

use crate::prelude::*;

const COLUMNS: [&str; 7] = ["at", "reason", "node", "message", "partition", "offset", "record"];

pub fn routes() -> Routes {
    Routes::api()
        .get("/topologies/{name}/dead-letters", "Lists dead letters, newest first, with exact counts", list)
        .get(
            "/topologies/{name}/dead-letters/download",
            "Gives all stored dead letters as a file",
            download_topology_dead_letters,
        )
        .get(
            "/sink-mappings/{name}/dead-letters/download",
            "Gives all stored refused records as a file",
            download_mapping_dead_letters,
        )
        .post("/topologies/{name}/dead-letters/retry", "Sends dead letters through the topology again", retry)
}

#[derive(Deserialize, JsonSchema)]
struct Export {
    #[serde(default)]
    format: Format,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Format {
    #[default]
    Jsonl,
    Csv,
}

async fn list(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(filter): Query<DeadLetterFilter>,
) -> Reply<DeadLetters> {
    Ok(Json(control.topologies.dead_letters(&caller, &name, filter).await?))
}

async fn retry(Call(control, caller): Call, Path(name): Path<String>) -> Reply<Retried> {
    Ok(Json(control.deployments.retry_dead_letters(&caller, &name).await?))
}

async fn download_topology_dead_letters(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(filter): Query<DeadLetterFilter>,
    Query(Export { format }): Query<Export>,
) -> Result<Download, ApiError> {
    download(name.clone(), control.config.timezone, filter, format, move |filter| {
        let (control, caller, name) = (control.clone(), caller.clone(), name.clone());
        async move { control.topologies.dead_letters(&caller, &name, filter).await }
    })
    .await
}

async fn download_mapping_dead_letters(
    Call(control, caller): Call,
    Path(name): Path<String>,
    Query(filter): Query<DeadLetterFilter>,
    Query(Export { format }): Query<Export>,
) -> Result<Download, ApiError> {
    download(name.clone(), control.config.timezone, filter, format, move |filter| {
        let (control, caller, name) = (control.clone(), caller.clone(), name.clone());
        async move { control.delivery.dead_letters(&caller, &name, filter).await }
    })
    .await
}

/// A download of every stored letter that passes the filter. `read` gives one page of them at a time.
async fn download<Page: Future<Output = Result<DeadLetters, Error>> + Send + 'static>(
    owner: String,
    zone: Tz,
    filter: DeadLetterFilter,
    format: Format,
    read: impl Fn(DeadLetterFilter) -> Page + Send + 'static,
) -> Result<Download, ApiError> {
    let filter = DeadLetterFilter { limit: None, ..filter };
    // The first page is read before answering, since an error status cannot be sent once the download has begun.
    let first = read(filter.clone());
    let first = first.await?;
    // If older letters were dropped, the file's name says so. A note inside the file would trip up programs.
    let name = match (first.kept, first.total()) {
        (kept, total) if kept < total => format!("{owner}-dead-letters-newest-{kept}-of-{total}"),
        _ => format!("{owner}-dead-letters"),
    };
    let letters = first.and_older(filter, read);
    let cells = move |StoredDeadLetter { at, letter, .. }| {
        let [partition, offset] =
            [letter.partition.map(i64::from), letter.offset].map(|n| n.map(|n| n.to_string()).unwrap_or_default());
        vec![
            rfc3339(zone, at),
            letter.reason.name().to_owned(),
            letter.node,
            letter.message.to_string(),
            partition,
            offset,
            letter.record,
        ]
    };
    Ok(match format {
        Format::Jsonl => Download::json_lines(&format!("{name}.jsonl"), letters),
        Format::Csv => {
            let header = stream::iter([Ok(COLUMNS.map(str::to_owned).into())]);
            Download::csv_stream(&format!("{name}.csv"), header.chain(letters.map_ok(cells)))
        }
    })
}
