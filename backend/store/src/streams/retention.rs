//! What a stream forgets. A chunk goes only when every reader is past it, and then when it is older
//! than the retention, or when the stream nears its ceiling. A stream without readers never makes
//! room that way, since nobody has seen what it would drop.

use weir_model::time::{Millis, now};

use super::StreamInfo;
use crate::{Result, Store, Tx};

/// The share of its ceiling above which a stream drops what has been read.
const CROWDED: f64 = 0.8;
const CHUNKS_PER_STEP: i64 = 2000;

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

impl Store {
    /// Drops what no stream needs to keep.
    pub async fn trim_streams(&self) -> Result<()> {
        let due: Vec<String> = sqlx::query_scalar(
            "select name from streams where exists (
               select from stream_partitions p where stream = id and
                 (select min(arrival) from stream_chunks c where c.stream = id and c.partition = p.partition) < $1 - retention)
             or (select sum(bytes) from stream_partitions where stream = id) > max_bytes * $2",
        )
        .bind(now())
        .bind(CROWDED)
        .fetch_all(&self.pool)
        .await?;
        for name in due {
            if let Some(stream) = self.stream(&name).await? {
                self.trim(&stream).await?;
            }
        }
        Ok(())
    }

    async fn trim(&self, stream: &StreamInfo) -> Result<()> {
        let room = stream.max_bytes.0 as f64 * CROWDED;
        let excess = if stream.readers.is_empty() { 0.0 } else { (1.0 - room / stream.bytes() as f64).max(0.0) };
        for (partition, info) in stream.partitions.iter().enumerate() {
            let mut to_free = (info.bytes as f64 * excess).ceil() as i64;
            loop {
                let (chunks, bytes) =
                    self.drop_oldest(stream.id, partition as i32, now() - stream.retention.0, to_free).await?;
                to_free -= bytes;
                if chunks < CHUNKS_PER_STEP {
                    break;
                }
            }
        }
        Ok(())
    }

    /// Of the oldest chunks that all readers are past, drops those from before `expiry`, and as many as
    /// free `bytes`. Gives their number and size.
    async fn drop_oldest(&self, stream: i64, partition: i32, expiry: Millis, bytes: i64) -> Result<(i64, i64)> {
        Ok(sqlx::query_as(
            "with oldest as (
               select next_offset, arrival, sum(length(data)) over (order by next_offset) - length(data) as before
               from stream_chunks where stream = $1 and partition = $2 and next_offset <= all
                 (select coalesce(offsets[$2 + 1], 0) from stream_readers where stream = $1)
               order by next_offset limit $5),
             dropped as (
               delete from stream_chunks where stream = $1 and partition = $2
                 and next_offset <= (select max(next_offset) from oldest where arrival < $3 or before < $4)
               returning next_offset, arrival, length(data) as bytes),
             total as (select count(*) as chunks, coalesce(sum(bytes), 0)::bigint as bytes,
                         max(next_offset) as next_offset, max(arrival) as arrival from dropped),
             moved as (
               update stream_partitions p set first_offset = t.next_offset, bytes = p.bytes - t.bytes, lost_until = t.arrival
               from total t where stream = $1 and partition = $2 and chunks > 0)
             select chunks, bytes from total",
        )
        .bind(stream)
        .bind(partition)
        .bind(expiry)
        .bind(bytes)
        .bind(CHUNKS_PER_STEP)
        .fetch_one(&self.pool)
        .await?)
    }
}
