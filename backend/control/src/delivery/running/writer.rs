//! Writes a partition's batches. A batch that the store refuses is halved until the row stands alone, and
//! that row's dead letter is stored before any later row is written.

use std::{
    collections::HashMap,
    ops::Range,
    sync::{Arc, LazyLock},
};

use weir_connectors::targets::{Row, StoreFailure, WriteContext};
use weir_model::{engine::Start, fault::Fault, message, records::Message};
use weir_store::delivery::Refusal;

use super::{
    attempt::{Attempt, CheckedTarget, End},
    bulk::BatchLog,
    held::{BACKOFF, HeldMapping},
    versions::drop_outdated,
};
use crate::{
    Error, Result,
    delivery::rows::Converted,
    key_partitions::keys_have_moved,
    logs::{Feed, FeedBatch},
};

/// A batch of records, with the row or the error that each was converted to.
pub(super) struct ConvertedBatch<'a> {
    /// `None` if none of them became a row.
    pub checked: Option<&'a CheckedTarget>,
    pub records: FeedBatch,
    pub converted: Vec<Converted>,
}

pub(super) struct Writer<'a> {
    attempt: &'a Attempt,
    partition: u32,
    /// Whether it may have dead letters that a later record would supersede.
    has_letters: bool,
    /// Whether it has checked that this partition was not added to the topic after keys were first written.
    keys_belong: bool,
    /// For appended rows in a store that knows batches by name.
    log: Option<BatchLog<'a>>,
}

impl<'a> Writer<'a> {
    pub async fn open(attempt: &'a Attempt, partition: u32) -> Result<Self, End> {
        let mut writer = Self { attempt, partition, has_letters: true, keys_belong: false, log: None };
        writer.log = writer.open_log(None).await?;
        Ok(writer)
    }

    async fn open_log(&self, ticket: Option<i64>) -> Result<Option<BatchLog<'a>>, End> {
        let (attempt, held) = (self.attempt, &self.attempt.held);
        let Some(store) = attempt.store.bulk().filter(|_| held.saved.mapping.key.is_empty()) else { return Ok(None) };
        Ok(Some(attempt.unless_over(BatchLog::open(held, store, self.context(ticket))).await??))
    }

    fn context(&self, ticket: Option<i64>) -> WriteContext<'a> {
        let held: &'a HeldMapping = &self.attempt.held;
        WriteContext {
            mapping: &held.saved.uid,
            partition: self.partition,
            retry: ticket.is_some(),
            generation: ticket.unwrap_or(held.saved.generation),
            mapping_generation: held.saved.generation,
            batch: "",
            lease: held,
            key_partitions: &self.attempt.key_partitions,
        }
    }

    /// The offsets that may have reached the store, and have to be written as one batch again.
    pub fn sent(&self) -> Range<i64> {
        self.log.as_ref().map_or(0..0, BatchLog::sent)
    }

    /// Called when there is nothing to write. It lets the store's note of the last batch catch up.
    pub async fn rest(&mut self) -> Result<()> {
        if let Some(log) = &mut self.log { log.copy().await } else { Ok(()) }
    }

    /// Writes a batch, stores refused records as dead letters, and gives the number of the others. `ticket` numbers the
    /// retry if the batch consists of dead letters.
    pub async fn deliver(&mut self, batch: ConvertedBatch<'_>, ticket: Option<i64>) -> Result<u64, End> {
        let (ConvertedBatch { checked, records, mut converted }, attempt, held) =
            (batch, self.attempt, &self.attempt.held);
        self.require_unmoved_keys(&records).await?;
        held.gauge.lock().partition(self.partition).arrival = records.arrival;
        // The count is capped, since a batch that is sent again may be larger than the present rate allows.
        if let Some(limit) = &attempt.rate_limit {
            attempt.unless_over(limit.admit(converted.len().min(attempt.batch_rows))).await?;
        }
        let _comparing = match held.saved.mapping.latest_by {
            Some(_) => {
                let comparing = attempt.unless_over(attempt.comparing.lock()).await?;
                drop_outdated(held, &mut converted).await?;
                Some(comparing)
            }
            None => None,
        };

        let stamps = Vec::from_iter(converted.iter().filter_map(|it| Some((it.identity?, records.offsets[it.index]))));
        if self.has_letters && !stamps.is_empty() {
            self.has_letters = held.delivery.store.supersede(&held.round, self.partition, &stamps).await?;
        }
        let messages = LazyLock::new(|| Vec::from_iter(records.messages.iter()));
        let last_offsets = LazyLock::new(|| HashMap::<i64, i64>::from_iter(stamps.iter().copied()));
        let refusal = |(index, identity): (usize, Option<i64>), message| {
            let (offset, Message { key, value }) = (records.offsets[index], messages[index]);
            let superseded = identity.is_some_and(|identity| last_offsets[&identity] > offset);
            Refusal { offset, message, key, value, identity, superseded }
        };

        let (mut rows, mut origins, mut unfit) = (Vec::with_capacity(converted.len()), Vec::new(), Vec::new());
        for Converted { index, identity, row, .. } in converted {
            match row {
                Ok(row) => {
                    rows.push(row);
                    origins.push((index, identity));
                }
                Err(reason) => unfit.push(refusal((index, identity), reason)),
            }
        }
        let mut refused = self.set_aside(&unfit).await?;
        if let Some((checked, (first, last))) = checked.zip(rows.first().zip(rows.last())) {
            let mut log = if ticket.is_some() { self.open_log(ticket).await? } else { self.log.take() };
            let all = first.offset..last.offset + 1;
            let mut parts = log.as_ref().map_or_else(|| vec![all.clone()], |log| log.unsent(all.clone()));
            while let Some(offsets) = parts.pop() {
                let [start, end] = [offsets.start, offsets.end].map(|at| rows.partition_point(|row| row.offset < at));
                if start >= end {
                    continue;
                }
                let name = self.name(log.as_mut(), ticket, &offsets).await?;
                let middle = rows[start.midpoint(end)].offset;
                match self
                    .write(checked, &rows[start..end], WriteContext { batch: &name, ..self.context(ticket) })
                    .await?
                {
                    None => {}
                    Some(_) if end - start > 1 => parts.extend([middle..offsets.end, offsets.start..middle]),
                    Some(reason) => refused += self.set_aside(&[refusal(origins[start], reason)]).await?,
                }
            }
            if let Some(mut log) = log {
                log.finish(all.end).await?;
                match ticket {
                    Some(_) => log.copy().await?,
                    None => self.log = Some(log),
                }
            }
        }
        Ok((records.offsets.len() - refused) as u64)
    }

    /// Fails on a keyed message in a partition that was added to the topic later, since the key has then moved. Weir's
    /// own writers keep each key in its partition, but Flink and other clients do not.
    async fn require_unmoved_keys(&mut self, records: &FeedBatch) -> Result<()> {
        let (held, Feed::Kafka(topic)) = (&self.attempt.held, &self.attempt.feed) else { return Ok(()) };
        let mapping = &held.saved.mapping;
        if !self.keys_belong && !mapping.key.is_empty() && records.messages.iter().any(|message| message.key.is_some())
        {
            if held
                .delivery
                .key_partitions
                .first_added_partition(topic)
                .await?
                .is_some_and(|added| self.partition >= added)
            {
                return Err(keys_have_moved(&mapping.from.stream, self.partition).into());
            }
            self.keys_belong = true;
        }
        Ok(())
    }

    /// Notes a batch that is about to be written, and names it. Keyed rows that come again have to be written again, so
    /// their names are new each time.
    async fn name(&self, log: Option<&mut BatchLog<'_>>, ticket: Option<i64>, offsets: &Range<i64>) -> Result<String> {
        let WriteContext { mapping, partition, generation, .. } = self.context(ticket);
        let Some(log) = log else { return Ok(format!("weir-{mapping}-{:016x}", rand::random::<u64>())) };
        log.begin(offsets.clone()).await?;
        Ok(format!("weir-{mapping}-{generation}-{partition}-{:012}-{}", offsets.start, offsets.end - offsets.start))
    }

    async fn set_aside(&mut self, refusals: &[Refusal<'_>]) -> Result<usize> {
        if !refusals.is_empty() {
            let held = &self.attempt.held;
            let added = held.delivery.store.refuse(&held.round, self.partition, refusals).await?;
            held.gauge.lock().progress.refused += added;
            self.has_letters = true;
        }
        Ok(refusals.len())
    }

    /// Writes the rows, retrying for as long as the store is out of reach. Gives the store's reason if it refuses them.
    async fn write(
        &self,
        checked: &CheckedTarget,
        rows: &[Row],
        context: WriteContext<'_>,
    ) -> Result<Option<message::Message>, End> {
        let (held, partition) = (&self.attempt.held, self.partition);
        let mut failures = 0_u32;
        loop {
            if !checked.target.is_fenced() {
                held.delivery.store.confirm(&held.round.fence).await?;
            }
            let written = checked.target.write(&checked.shape, context, rows).await;
            if !checked.target.is_fenced() && !checked.shape.key.is_empty() {
                // A task of its own, since the work of a node that has lost its lease is soon dropped.
                let mend = mend_if_late(held.clone(), self.attempt.feed.clone(), partition, rows[0].offset);
                tokio::spawn(mend).await.map_err(Error::internal)??;
            }
            match written {
                Ok(()) => return Ok(None),
                Err(StoreFailure::Refused(reason)) => return Ok(Some(reason)),
                Err(StoreFailure::Fault(fault @ Fault::Permanent(_))) => return Err(fault.into()),
                Err(StoreFailure::Fault(fault)) if failures > 0 => held.trouble(Some(partition), Some(fault)),
                // A first failure, such as a deadlock or a dropped connection, is retried without being reported.
                Err(StoreFailure::Fault(_)) => {}
            }
            self.attempt.unless_over(tokio::time::sleep(BACKOFF.pause_with_jitter(failures))).await?;
            failures = failures.saturating_add(1);
        }
    }
}

/// If the lease ended during a write, that write may have overwritten newer values from the next holder. This has the
/// next holder deliver the partition again from `offset`, so that the newest values win.
async fn mend_if_late(held: Arc<HeldMapping>, feed: Feed, partition: u32, offset: i64) -> Result<()> {
    let (store, confirmed) = (&held.delivery.store, held.delivery.store.confirm(&held.round.fence).await);
    if matches!(confirmed, Err(weir_store::Error::Fenced)) {
        let oldest = feed.offset_of(partition, Start::Earliest).await?;
        store.deliver_again(&held.saved, partition, offset.max(oldest)).await?;
    }
    Ok(confirmed?)
}
