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
    show(StreamsPage { p, streams: control.streams.list(&caller).await? })
}

/// The query string that picks which of a stream's records are shown.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Place {
    #[serde(deserialize_with = "unless_empty")]
    partition: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    offset: Option<String>,
    /// In place of `offset`: the page ends before this one.
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "stream.html")]
struct StreamPage {
    p: Page,
    stream: StreamInfo,
    partition: Option<u32>,
    offset: Option<i64>,
    before: Option<i64>,
    records: Vec<StreamRecord>,
    /// For each partition that has more, where its next page is.
    next: Vec<(u32, i64)>,
}

pub async fn read(Visit { control, caller, p }: Visit, Path(name): Path<String>, Query(place): Query<Place>) -> Shown {
    let partition = place.partition.and_then(|number| number.parse().ok());
    let offset: Option<i64> = place.offset.and_then(|number| number.parse().ok());
    let (stream, rows) = (control.streams.get(&caller, &name).await?, i64::from(PAGE_ROWS));
    let before = place.before.filter(|_| offset.is_none());
    let from = offset.or(before.map(|before| before.saturating_sub(rows).max(0)));
    let query = RecordQuery { partition, offset: from, limit: Some(PAGE_ROWS as usize), tail: from.is_none() };
    let mut records = control.streams.records(&caller, &name, query).await?.records;
    records.retain(|record| before.is_none_or(|before| record.offset < before));
    if offset.is_none() {
        records.sort_by_key(|record| std::cmp::Reverse((record.arrival, record.offset)));
    }
    // Offsets count within a partition, so each is paged by itself.
    let chosen = (0..).zip(&stream.partitions).filter(|(number, _)| partition.is_none_or(|wanted| wanted == *number));
    let next = chosen.filter_map(|(number, info)| {
        let shown = records.iter().filter(|record| record.partition == number).map(|record| record.offset);
        let next = match offset {
            Some(offset) => Some(shown.max().map_or(offset, |last| last + 1)).filter(|next| *next < info.next_offset),
            None => from.or(shown.min()).or(Some(info.next_offset)).filter(|next| *next > info.first_offset),
        };
        Some((number, next?))
    });
    show(StreamPage { p, next: next.collect(), stream, partition, offset, before, records })
}
