//! Expiry in a stream of changing rows, where the newest record of a key is that key's row and has to stay.
//!
//! The records that are due are rewritten together with what earlier compactions have kept. Those that stay move up
//! to the end of that range, in their order. So offsets still have no gaps, and readers need know nothing of this.

use std::collections::HashSet;

use weir_model::{
    records::{Message, Messages},
    time::Millis,
};
use xxhash_rust::xxh3::xxh3_128;

use super::{Packed, Packer, StreamInfo, retention::Due};
use crate::{Result, Store, Tx};

/// The most records that one compaction takes on. It holds 16 bytes for each of their keys.
const MAX_RECORDS: i64 = 2_000_000;
/// A compaction rewrites what was kept, so it waits until the records that are due come to this share of that.
const WORTH: i64 = 4;
/// Records that stay are stored once they come to this much.
const STEP_BYTES: usize = 4 << 20;

/// Says of a message's key whether its row may still change.
pub type CanChange<'a> = &'a (dyn Fn(&[u8]) -> bool + Sync);

impl Store {
    /// As [`Self::trim`], but the newest record of each key that `can_change` stays.
    pub async fn compact(&self, stream: &StreamInfo, can_change: CanChange<'_>) -> Result<()> {
        for (partition, mut due) in (0..).zip(Due::in_each_partition(stream, true)) {
            let (clean, clean_bytes): (i64, i64) = sqlx::query_as(
                "select compacted_until, (select coalesce(sum(length(data)), 0) from stream_chunks
                    where stream = $1 and partition = $2 and next_offset <= compacted_until)::bigint
                from stream_partitions where stream = $1 and partition = $2",
            )
            .bind(stream.id)
            .bind(partition)
            .fetch_one(&self.pool)
            .await?;
            if due.bytes > 0 {
                due.bytes = due.bytes.max(clean_bytes / WORTH + 1);
            }
            let from = clean.max(stream.partitions[partition as usize].first_offset);
            if let Some(range) = self.due_range(stream.id, partition, due, from..from + MAX_RECORDS).await?
                && (range.bytes * WORTH >= clean_bytes || range.is_cut_short)
            {
                let (tx, stream) = (self.begin().await?, stream.id);
                Compaction { tx, stream, partition, arrival: range.arrival, first_offset: range.until, growth: 0 }
                    .run(clean, can_change)
                    .await?;
            }
        }
        Ok(())
    }
}

/// One rewrite of a partition's beginning. It goes from the newest record to the oldest.
struct Compaction {
    tx: Tx,
    stream: i64,
    partition: i32,
    /// That of the newest record in the range.
    arrival: Millis,
    /// Where the records begin that have been stored again.
    first_offset: i64,
    /// In stored bytes.
    growth: i64,
}

impl Compaction {
    /// Rewrites the range and commits. An earlier compaction has left no key twice before the offset `clean`.
    async fn run(mut self, clean: i64, can_change: CanChange<'_>) -> Result<()> {
        let (until, mut seen, mut holds_all_keys) = (self.first_offset, HashSet::new(), true);
        let (mut before, mut kept) = (until, Messages::default());
        while let Some((first_offset, messages)) = self.take_chunk(before).await? {
            for message in Vec::from_iter(messages.iter()).into_iter().rev() {
                let is_newest = message.key.is_none_or(|key| match first_offset < clean {
                    true => !seen.contains(&xxh3_128(key)),
                    false => seen.insert(xxh3_128(key)),
                });
                match message {
                    Message { value: None, .. } => {}
                    _ if !is_newest => {}
                    Message { key: Some(key), .. } if can_change(key) => kept.push(message),
                    _ => holds_all_keys = false,
                }
            }
            before = first_offset;
            if kept.size() >= STEP_BYTES {
                self.store(&std::mem::take(&mut kept)).await?;
            }
        }
        self.store(&kept).await?;
        // If a reader was rewound into the range meanwhile, it needs the old offsets.
        // Then no row matches here, and the transaction rolls back.
        let moved = sqlx::query(
            "update stream_partitions set first_offset = $3, compacted_until = $4, bytes = bytes + $5, lost_until = $6,
                holds_all_keys = holds_all_keys and $7
            where stream = $1 and partition = $2
                and $4 <= all (select coalesce(offsets[$2 + 1], 0) from stream_readers where stream = $1)",
        );
        let moved = moved.bind(self.stream).bind(self.partition).bind(self.first_offset).bind(until);
        let moved = moved.bind(self.growth).bind(self.arrival).bind(holds_all_keys).execute(&mut *self.tx).await?;
        if moved.rows_affected() > 0 {
            self.tx.commit().await?;
        }
        Ok(())
    }

    /// Removes the chunk that ends at this offset, and gives its first offset and its messages.
    async fn take_chunk(&mut self, next_offset: i64) -> Result<Option<(i64, Messages)>> {
        let sql = "delete from stream_chunks where stream = $1 and partition = $2 and next_offset = $3
            returning first_offset, size, data";
        let query = sqlx::query_as(sql).bind(self.stream).bind(self.partition).bind(next_offset);
        let found: Option<(i64, i32, Vec<u8>)> = query.fetch_optional(&mut *self.tx).await?;
        let Some((first_offset, size, data)) = found else { return Ok(None) };
        self.growth -= data.len() as i64;
        let packed = Packed { count: (next_offset - first_offset) as u32, size: size.cast_unsigned(), data };
        Ok(Some((first_offset, packed.messages()?)))
    }

    /// Stores messages, which come newest first, before those that it has stored already.
    async fn store(&mut self, messages: &Messages) -> Result<()> {
        let mut packer = Packer::default();
        Vec::from_iter(messages.iter()).into_iter().rev().for_each(|message| packer.push(message));
        for chunk in packer.finish().into_iter().rev() {
            let next_offset = self.first_offset;
            self.first_offset -= i64::from(chunk.count);
            self.growth += chunk.data.len() as i64;
            let insert = sqlx::query("insert into stream_chunks values ($1, $2, $3, $4, $5, $6, $7)");
            let insert = insert.bind(self.stream).bind(self.partition).bind(self.first_offset).bind(next_offset);
            insert.bind(self.arrival).bind(chunk.size.cast_signed()).bind(chunk.data).execute(&mut *self.tx).await?;
        }
        Ok(())
    }
}
