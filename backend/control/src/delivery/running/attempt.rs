//! One attempt at delivering: a task for each partition, all on one view of the stream's columns and the
//! target. It ends when that view no longer holds, partitions are added or a barrier is reached,
//! and the next one checks everything anew.

use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{OnceCell, Semaphore};
use tokio_util::sync::CancellationToken;
use weir_connectors::{
    kafka::KeyPartitions,
    targets::{MAX_CONNECTIONS, Shape, Target},
};
use weir_model::{
    engine::{Start, is_same_stream},
    message::message,
    records::Messages,
};

use super::{barrier, held::HeldMapping};
use crate::{
    Caller, Error, Result, Role, catalog::StreamSchema, delivery::rows::Inferred, logs::Feed, rate_limit::RateLimit,
};

/// What the partitions' tasks share during one attempt.
pub(super) struct Attempt {
    pub held: Arc<HeldMapping>,
    pub feed: Feed,
    /// Cancelled to end the attempt. Each task then stops at its next batch.
    pub over: CancellationToken,
    /// As many tasks write at once as there are connections.
    pub turns: Semaphore,
    /// Held from comparing versions until they are written.
    pub comparing: tokio::sync::Mutex<()>,
    pub rate_limit: Option<RateLimit>,
    pub batch_rows: usize,
    /// The offsets at which the partitions stop, to go on together in the next attempt.
    pub barrier: Option<Vec<i64>>,
    /// Only says how the store takes batches. Rows go to the target in `checked`.
    pub store: Box<dyn Target>,
    pub key_partitions: Arc<dyn KeyPartitions>,
    /// The store's `topologies_stamp` when `written` was last confirmed. While it stays the same, no topology has
    /// changed.
    stamp: Mutex<i64>,
    written: Option<StreamSchema>,
    inferred: Mutex<Inferred>,
    checked: OnceCell<CheckedTarget>,
}

/// A target that has passed its checks for these columns.
pub(super) struct CheckedTarget {
    pub schema: StreamSchema,
    pub shape: Shape,
    pub target: Box<dyn Target>,
}

/// Why a task ends.
pub(super) enum End {
    AttemptOver,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for End {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

/// Finds where each partition goes on. One that is new since the round began starts at its beginning.
async fn place(held: &HeldMapping, feed: &Feed, last_identity: &str) -> Result<()> {
    let (store, saved, identity) = (&held.delivery.store, &held.saved, feed.identity());
    if !is_same_stream(last_identity, &identity) {
        store.restart_mapping(&held.round).await?;
        return Err(Error::Unavailable(message!("stream-made-again")));
    }
    store.note_identity(&held.round, &identity).await?;
    let (ends, positions, mut offsets) = (feed.ends().await?, store.positions(&saved.name).await?, Vec::new());
    for partition in 0..ends.len() as u32 {
        let position = positions.get(partition as usize);
        offsets.push(match position.and_then(|position| position.next_offset) {
            Some(offset) => offset,
            None => {
                let start = if position.is_some() || positions.is_empty() { saved.start } else { Start::Earliest };
                let offset = feed.offset_of(partition, start).await?;
                store.place(&held.round, &identity, partition, offset, saved.generation == saved.round).await?;
                offset
            }
        });
    }
    // Placing a partition anew changes its count of refused records.
    let positions = store.positions(&saved.name).await?;
    let mut gauge = held.gauge.lock();
    gauge.progress.delivered = positions.iter().map(|position| position.delivered.unsigned_abs()).sum();
    gauge.progress.refused = positions.iter().map(|position| position.refused.unsigned_abs()).sum();
    (0..).zip(offsets).for_each(|(partition, offset)| gauge.partition(partition).offset = offset);
    (gauge.ends, gauge.feed) = (ends, Some(feed.clone()));
    Ok(())
}

impl Attempt {
    pub async fn open(held: &Arc<HeldMapping>, over: &CancellationToken) -> Result<Self> {
        let (delivery, mapping, system) = (&held.delivery, &held.saved.mapping, Caller::system());
        let feed = delivery.logs.feed(&system, mapping, Some(format!("weir-mapping-{}", held.saved.name))).await?;
        let feed = feed.ok_or_else(|| Error::not_found(message!("noun-stream"), &mapping.from.stream))?;
        let learnt = delivery.catalog.mapping_for(&system, Role::Viewer, &held.saved.name).await?;
        place(held, &feed, &learnt.stream_identity).await?;
        held.news.notify_one();
        let store = delivery.resolver.mapping_target(&system, mapping).await?;
        let flush_every = store.bulk().map(|bulk| bulk.flush_every()).unwrap_or_default();
        held.gauge.lock().flush_every = flush_every.as_millis() as i64;
        let rate_limit = mapping.rate.and_then(|rate| RateLimit::new(rate, flush_every));
        let (stamp, written) =
            (delivery.store.topologies_stamp().await?, delivery.catalog.written_schema(mapping).await?);
        let positions = held.gauge.lock().positions();
        let barrier = barrier::next(held, &feed, &positions).await?;
        let mut inferred: Inferred = learnt.inferred.and_then(|it| serde_json::from_value(it).ok()).unwrap_or_default();
        if written.is_none() && inferred == Inferred::default() {
            inferred.learn(&delivery.survey_stream(&system, mapping, true).await?.1.messages);
            delivery.store.save_inferred(&held.round, &inferred).await?;
        }
        let batch_rows = store.batch_rows();
        let attempt = Self {
            held: held.clone(),
            feed,
            over: over.clone(),
            turns: Semaphore::new(MAX_CONNECTIONS),
            comparing: tokio::sync::Mutex::default(),
            batch_rows: rate_limit.as_ref().map_or(batch_rows, |limit| batch_rows.min(limit.burst())),
            rate_limit,
            barrier,
            store,
            key_partitions: delivery.key_partitions.clone(),
            stamp: Mutex::new(stamp),
            written,
            inferred: Mutex::new(inferred),
            checked: OnceCell::new(),
        };
        if let Some(schema) = attempt.written.as_ref().filter(|_| !held.saved.paused) {
            attempt.checked(schema).await?;
        }
        Ok(attempt)
    }

    /// Whether all partitions have come to the barrier, and records wait behind it.
    pub fn may_pass_barrier(&self) -> bool {
        let (gauge, Some(barrier)) = (self.held.gauge.lock(), &self.barrier) else { return false };
        gauge.positions().iter().zip(barrier).all(|(position, offset)| position >= offset)
            && gauge.ends.iter().zip(barrier).any(|(end, offset)| end > offset)
    }

    pub async fn unless_over<T>(&self, wait: impl Future<Output = T>) -> Result<T, End> {
        self.over.run_until_cancelled(wait).await.ok_or(End::AttemptOver)
    }

    /// The target for these messages, unless no record has shown a column yet. If the stream's columns
    /// have changed, the attempt is over.
    pub async fn target_for(&self, messages: &Messages) -> Result<Option<&CheckedTarget>, End> {
        let (delivery, mapping) = (&self.held.delivery, &self.held.saved.mapping);
        let stamp = delivery.store.topologies_stamp().await?;
        if stamp != *self.stamp.lock() {
            let positions = self.held.gauge.lock().positions();
            let has_new_barrier =
                self.barrier.is_none() && barrier::next(&self.held, &self.feed, &positions).await?.is_some();
            if has_new_barrier || delivery.catalog.written_schema(mapping).await? != self.written {
                return Err(End::AttemptOver);
            }
        }
        *self.stamp.lock() = stamp;
        let schema = match &self.written {
            Some(written) => written.clone(),
            None => {
                let (before, after) = tokio::task::block_in_place(|| {
                    let mut inferred = self.inferred.lock();
                    let before = inferred.clone();
                    inferred.learn(messages);
                    (before, inferred.clone())
                });
                if before != after {
                    delivery.store.save_inferred(&self.held.round, &after).await?;
                }
                let Some(schema) = after.schema(mapping) else { return Ok(None) };
                schema
            }
        };
        let checked = self.checked(&schema).await?;
        if checked.schema == schema { Ok(Some(checked)) } else { Err(End::AttemptOver) }
    }

    async fn checked(&self, schema: &StreamSchema) -> Result<&CheckedTarget> {
        let (delivery, mapping) = (&self.held.delivery, &self.held.saved.mapping);
        let open = || async {
            let mut examination = delivery.examine(&Caller::system(), mapping, Some(schema)).await?.passed()?;
            examination.create_table().await?;
            Ok(CheckedTarget { schema: schema.clone(), shape: examination.shape, target: examination.target })
        };
        self.checked.get_or_try_init(open).await
    }
}
