//! Batches for a store that wants few and large ones, and knows a batch that it has had by its name.
//!
//! A name stands for a range of offsets. Each range is noted before it is sent, so that after a crash exactly that
//! range is sent again, however the stream's records happen to be read then.

use std::{ops::Range, time::Duration};

use weir_connectors::targets::{Bulk, WriteContext};
use weir_model::{fault::Fault, mapping::SentBatch, message::message};

use super::held::HeldMapping;
use crate::{
    Result,
    logs::{Cursor, FeedBatch},
};

const MAX_BATCH_BYTES: usize = 16 << 20;
/// How long a batch waits for records that the stream is known to hold.
const FETCH_TIMEOUT: Duration = Duration::from_secs(1);

/// Takes up to `limit` records of a partition that ends at `end`, but never stops inside `sent`. Says whether
/// the batch is full.
pub(super) async fn gather(cursor: &mut Cursor, limit: usize, end: i64, sent: Range<i64>) -> Result<(FeedBatch, bool)> {
    let mut records = FeedBatch::default();
    loop {
        let before = cursor.position;
        let is_inside = sent.start < before && before < sent.end;
        if !is_inside && (records.offsets.len() >= limit || records.messages.size() >= MAX_BATCH_BYTES) {
            return Ok((records, true));
        }
        let wanted = if is_inside { (sent.end - before) as usize } else { limit - records.offsets.len() };
        let taken = cursor.take(wanted).await?;
        for (message, offset) in taken.messages.iter().zip(&taken.offsets) {
            records.push(message, *offset, taken.arrival.unwrap_or_default());
        }
        if cursor.position > before {
            continue;
        }
        if is_inside {
            cursor.more().await;
        } else if before >= end || tokio::time::timeout(FETCH_TIMEOUT, cursor.more()).await.is_err() {
            return Ok((records, false));
        }
    }
}

/// What has been sent of a partition's appended rows, or of its dead letters in one retry.
pub(super) struct BatchLog<'a> {
    held: &'a HeldMapping,
    context: WriteContext<'a>,
    /// The target store, which keeps a copy of `last`. `None` once it has refused to do so.
    store: Option<&'a dyn Bulk>,
    last: SentBatch,
    /// Whether the store has `last` too.
    is_copied: bool,
}

impl<'a> BatchLog<'a> {
    pub async fn open(held: &'a HeldMapping, store: &'a dyn Bulk, context: WriteContext<'a>) -> Result<Self> {
        let own = held.delivery.store.sent_batch(&held.saved.name, context.mapping, context.lane()).await?;
        let copy = match store.last_batch(context).await {
            Err(Fault::Permanent(_)) => None,
            other => other?,
        };
        let last = own.or_later(copy.unwrap_or_default());
        if last.generation > context.generation && !context.retry {
            let cause = message!("store-rewound-unknown");
            return Err(Fault::Permanent(message!("rewind-to-go-on", cause)).into());
        }
        let last = if last.generation == context.generation { last } else { SentBatch::default() };
        Ok(Self { held, context, store: Some(store), last, is_copied: true })
    }

    /// The offsets that may have reached the store. All before them have.
    pub fn sent(&self) -> Range<i64> {
        self.last.offsets()
    }

    /// The batches in which to send these offsets, last one first.
    pub fn unsent(&self, offsets: Range<i64>) -> Vec<Range<i64>> {
        vec![offsets.start.max(self.last.end_offset)..offsets.end, self.sent()]
    }

    pub async fn begin(&mut self, offsets: Range<i64>) -> Result<()> {
        self.note(offsets).await?;
        self.copy().await
    }

    /// Notes that all before `end` is done. The store learns so with the next batch, or by [`Self::copy`].
    pub async fn finish(&mut self, end: i64) -> Result<()> {
        if end >= self.last.end_offset { self.note(end..end).await } else { Ok(()) }
    }

    async fn note(&mut self, offsets: Range<i64>) -> Result<()> {
        let (held, batch) = (self.held, SentBatch::new(self.context.generation, offsets));
        held.delivery.store.note_batch(&held.round, self.context.mapping, self.context.lane(), batch).await?;
        (self.last, self.is_copied) = (batch, false);
        Ok(())
    }

    pub async fn copy(&mut self) -> Result<()> {
        let Some(store) = self.store.filter(|_| !self.is_copied) else { return Ok(()) };
        match store.note_batch(self.context, self.last).await {
            Err(Fault::Permanent(cause)) => {
                let name = &self.held.saved.name;
                tracing::warn!("if Weir is restored from a backup, the mapping `{name}` may repeat rows: {cause}");
                self.store = None;
            }
            other => other?,
        }
        self.is_copied = true;
        Ok(())
    }
}
