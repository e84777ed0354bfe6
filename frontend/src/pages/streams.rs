//! Built-in streams and their records.

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;
use weir_control::{RecordQuery, StreamInfo, StreamRecord};

use super::{PAGE_ROWS, unless_empty};
use crate::{
    page::{Page, Shown, show},
    session::Visit,
};

fn record_count(stream: &StreamInfo) -> i64 {
    stream.partitions.iter().map(|partition| partition.next_offset - partition.first_offset).sum()
}

#[derive(Template)]
#[template(path = "streams.html")]
struct StreamsPage {
    p: Page,
    streams: Vec<StreamInfo>,
}

pub async fn list(Visit { control, caller, p }: Visit) -> Shown {
    show(StreamsPage { p, streams: control.streams(&caller).await? })
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    #[serde(deserialize_with = "unless_empty")]
    partition: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    offset: Option<String>,
}

#[derive(Template)]
#[template(path = "stream.html")]
struct StreamPage {
    p: Page,
    stream: StreamInfo,
    partition: Option<u32>,
    offset: Option<i64>,
    records: Vec<StreamRecord>,
}

pub async fn read(Visit { control, caller, p }: Visit, Path(name): Path<String>, Query(place): Query<Place>) -> Shown {
    let partition = place.partition.and_then(|number| number.parse().ok());
    let offset: Option<i64> = place.offset.and_then(|number| number.parse().ok());
    let query = RecordQuery { partition, offset, limit: Some(PAGE_ROWS as usize), tail: offset.is_none() };
    let (stream, found) = tokio::try_join!(control.stream(&caller, &name), control.records(&caller, &name, query))?;
    let mut records = found.records;
    if offset.is_none() {
        records.sort_by_key(|record| std::cmp::Reverse((record.arrival, record.offset)));
    }
    show(StreamPage { p, stream, partition, offset, records })
}
