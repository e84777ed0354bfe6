//! What a stream forgets. A chunk goes only when every reader is past it, and then when it is older than the
//! retention, or when the stream nears its ceiling.

use std::ops::Range;

use weir_model::time::{Millis, now};

use super::StreamInfo;
use crate::{Result, Store, Tx};

/// The share of its ceiling above which a stream drops what has been read.
const CROWDED: f64 = 0.8;
const CHUNKS_PER_STEP: i64 = 20_000;

/// Keeps each partition from this offset on for `reader`. A partition that is not listed is kept whole.
pub async fn hold(tx: &mut Tx, reader: &str, stream: i64, offsets: &[i64]) -> Result<()> {
    sqlx::query(
        "insert into stream_readers as r select $1, id, $3 from streams where id = $2
         on conflict (reader, stream) do update set offsets = $3 where r.offsets <> $3",
    )
    .bind(reader)
    .bind(stream)
    .bind(offsets)
    .execute(&mut **tx)
    .await?;
    Ok(())
}

/// Ends all of a reader's holds.
pub async fn release(tx: &mut Tx, reader: &str) -> Result<()> {
    sqlx::query("delete from stream_readers where reader = $1").bind(reader).execute(&mut **tx).await?;
    Ok(())
}

/// Which chunks of a partition are to go: those from before `expiry`, and as many as free `bytes`.
#[derive(Clone, Copy)]
pub(super) struct Due {
    expiry: Millis,
    pub bytes: i64,
}

impl Due {
    /// What is due in each partition. With `makes_room`, a crowded stream also drops records within their retention.
    pub fn in_each_partition(stream: &StreamInfo, makes_room: bool) -> impl Iterator<Item = Self> {
        let room = stream.max_bytes.0 as f64 * CROWDED;
        let excess = if makes_room { (1.0 - room / stream.bytes() as f64).max(0.0) } else { 0.0 };
        let expiry = now() - stream.retention.0;
        stream.partitions.iter().map(move |it| Self { expiry, bytes: (it.bytes as f64 * excess).ceil() as i64 })
    }
}

/// The oldest chunks of a partition.
#[derive(sqlx::FromRow)]
pub(super) struct DueRange {
    /// The offset after them, and the arrival of the last.
    pub until: i64,
    pub arrival: Millis,
    pub bytes: i64,
    /// Whether more may be due than one step takes.
    pub is_cut_short: bool,
}

impl Store {
    /// The streams that have records past their retention, or are near their ceiling.
    pub async fn streams_to_trim(&self) -> Result<Vec<String>> {
        let due = sqlx::query_scalar(
            "select name from streams where exists (
                select from stream_partitions p where stream = id and
                    (select min(arrival) from stream_chunks c where c.stream = id and c.partition = p.partition) < $1 - retention)
            or (select sum(bytes) from stream_partitions where stream = id) > max_bytes * $2",
        );
        Ok(due.bind(now()).bind(CROWDED).fetch_all(&self.pool).await?)
    }

    /// Drops the chunks that are due. Near its ceiling a stream also drops younger ones, if it has readers or its
    /// records `are_computed` by a topology. Input that nobody has read exists nowhere else, and stays.
    pub async fn trim(&self, stream: &StreamInfo, are_computed: bool) -> Result<()> {
        for (partition, due) in (0..).zip(Due::in_each_partition(stream, are_computed || !stream.readers.is_empty())) {
            let Some(range) = self.due_range(stream.id, partition, due, 0..i64::MAX).await? else { continue };
            sqlx::query(
                "with dropped as (
                    delete from stream_chunks where stream = $1 and partition = $2 and next_offset <= $3
                        and $3 <= all (select coalesce(offsets[$2 + 1], 0) from stream_readers where stream = $1)
                    returning length(data) as bytes)
                update stream_partitions p set first_offset = $3, lost_until = $4, holds_all_keys = false,
                    bytes = p.bytes - (select sum(bytes) from dropped)
                where stream = $1 and partition = $2 and exists (select from dropped)",
            )
            .bind(stream.id)
            .bind(partition)
            .bind(range.until)
            .bind(range.arrival)
            .execute(&self.pool)
            .await?;
        }
        Ok(())
    }

    /// Of the chunks that begin `within` these offsets and that all readers are past, those that are due.
    pub(super) async fn due_range(
        &self,
        stream: i64,
        partition: i32,
        due: Due,
        within: Range<i64>,
    ) -> Result<Option<DueRange>> {
        let query = sqlx::query_as(
            "select next_offset as until, arrival, bytes, next_offset >= $6 or number = $7 as is_cut_short from (
                select next_offset, arrival, length(data) as own, sum(length(data)) over (order by next_offset) as bytes,
                    row_number() over (order by next_offset) as number
                from stream_chunks
                where stream = $1 and partition = $2 and next_offset > $5 and first_offset < $6
                    and next_offset <= all (select coalesce(offsets[$2 + 1], 0) from stream_readers where stream = $1)
                order by next_offset limit $7) oldest
            where arrival < $3 or bytes - own < $4 order by next_offset desc limit 1",
        );
        let query = query.bind(stream).bind(partition).bind(due.expiry).bind(due.bytes);
        Ok(query.bind(within.start).bind(within.end).bind(CHUNKS_PER_STEP).fetch_optional(&self.pool).await?)
    }
}
