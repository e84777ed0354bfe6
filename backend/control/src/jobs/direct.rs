//! Publishing at once, for `at_least_once` and for replays. While a destination is down, messages
//! wait here in order.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicI64, AtomicUsize, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use weir_connectors::kafka::{BatchingPublisher, Encoder};
use weir_model::{
    budget::Budget,
    fault::Fault,
    records::{Messages, partition_of},
    time::now,
    topology::Topology,
};
use weir_store::{
    Store,
    nodes::LEASE_MS,
    streams::{self, Appends, Packer},
    work::Fence,
};

use super::{Destination, Jobs, open_writers};
use crate::{Result, blocking};

/// Messages for built-in streams, sorted into their partitions.
#[derive(Default)]
pub(crate) struct Partitioner(BTreeMap<(i64, u32), Packer>);

impl Partitioner {
    /// Equal keys go to one partition. Messages without a key stay together, in any one.
    pub fn add(&mut self, stream: i64, partitions: u32, messages: &Messages) {
        let any = rand::random_range(0..partitions);
        for message in messages.iter() {
            let partition = message.key.filter(|_| partitions > 1).map_or(any, |key| partition_of(key, partitions));
            self.0.entry((stream, partition)).or_default().push(message);
        }
    }

    /// Moves everything to the end of `appends`.
    pub fn drain_into(&mut self, appends: &mut Appends) {
        for (partition, packer) in std::mem::take(&mut self.0) {
            appends.entry(partition).or_default().extend(packer.finish());
        }
    }
}

/// Writes to a topology's outputs without waiting for a checkpoint. Its methods block.
pub(crate) struct DirectPublisher {
    store: Store,
    runtime: Handle,
    budget: Arc<Budget>,
    fence: Fence,
    confirmed_at: AtomicI64,
    destinations: Vec<Destination>,
    encoders: Vec<Option<Encoder>>,
    pub kafka: BTreeMap<String, BatchingPublisher>,
    waiting: Mutex<Partitioner>,
    /// Locked for the whole of an append, so that two never cross.
    appending: Mutex<Appends>,
    held_bytes: AtomicUsize,
    /// After a failed append only `flush` tries again, so that `publish` does not wait for an outage.
    stalled: AtomicBool,
}

impl Jobs {
    /// Opens the topology's outputs for publishing at once. The publisher works only while the lease holds.
    pub(crate) async fn direct_publisher(&self, topology: &Topology, fence: &Fence) -> Result<DirectPublisher> {
        let (destinations, connections) =
            (self.destinations(topology).await?, self.resolver.connections_of(topology).await?);
        let (fence, encoders, key_partitions) =
            (fence.clone(), self.encoders(topology).await?, self.key_partitions.clone());
        let (store, runtime, budget) = (self.store.clone(), self.runtime.clone(), self.config.budget.clone());
        blocking(move || {
            Ok(DirectPublisher {
                kafka: open_writers(
                    &destinations,
                    |name| BatchingPublisher::open(&connections[name], key_partitions.clone()),
                    |kafka, topic| kafka.publisher().prepare(topic),
                )?,
                store,
                runtime,
                budget,
                fence,
                confirmed_at: AtomicI64::new(0),
                destinations,
                encoders,
                waiting: Mutex::default(),
                appending: Mutex::default(),
                held_bytes: AtomicUsize::new(0),
                stalled: AtomicBool::new(false),
            })
        })
        .await?
    }
}

impl DirectPublisher {
    /// Publishes the messages. During an outage it keeps them and sends them later, so the caller never has to call
    /// again.
    pub fn publish(&self, output: usize, messages: Messages) -> Result<(), Fault> {
        let encoded = self.encoders[output].as_ref().map(|encoder| encoder.encode_all(&messages)).transpose()?;
        self.publish_encoded(output, encoded.unwrap_or(messages))
    }

    /// As [`Self::publish`], for messages that are already encoded in the output's `format`.
    pub fn publish_encoded(&self, output: usize, messages: Messages) -> Result<(), Fault> {
        match &self.destinations[output] {
            Destination::Kafka { connection, topic } => {
                self.confirm_lease()?;
                self.kafka[connection].send(topic, messages)
            }
            Destination::BuiltIn { stream, partitions } => {
                {
                    let mut waiting = self.waiting.lock();
                    waiting.add(*stream, *partitions, &messages);
                    self.held_bytes.fetch_add(messages.size(), Relaxed);
                }
                if self.stalled.load(Relaxed) {
                    return Ok(());
                }
                self.append().or_else(|fault| if fault.is_transient() { Ok(()) } else { Err(fault) })
            }
        }
    }

    pub fn is_full(&self) -> bool {
        self.held_bytes.load(Relaxed) > self.budget.for_buffer() || self.kafka.values().any(BatchingPublisher::is_full)
    }

    /// Succeeds once everything that was published before is durable.
    pub fn flush(&self) -> Result<(), Fault> {
        self.append()?;
        self.kafka.values().try_for_each(BatchingPublisher::flush)
    }

    /// Kafka cannot fence these messages, so a node that may have lost its lease, as in a freeze, checks it before
    /// it sends. If the database does not answer it sends anyway, since no other node can take over then.
    fn confirm_lease(&self) -> Result<(), Fault> {
        if now() - self.confirmed_at.load(Relaxed) < LEASE_MS / 2 {
            return Ok(());
        }
        if let Err(lost @ weir_store::Error::Fenced) = self.runtime.block_on(self.store.confirm(&self.fence)) {
            return Err(lost.into());
        }
        self.confirmed_at.store(now(), Relaxed);
        Ok(())
    }

    fn append(&self) -> Result<(), Fault> {
        let mut appends = self.appending.lock();
        let bytes = {
            let mut waiting = self.waiting.lock();
            waiting.drain_into(&mut appends);
            self.held_bytes.load(Relaxed)
        };
        if appends.is_empty() {
            return Ok(());
        }
        let outcome = self.runtime.block_on(async {
            let mut tx = self.store.fenced(&self.fence).await?;
            streams::append(&mut tx, &appends, None).await?;
            weir_store::commit(tx).await
        });
        self.stalled.store(outcome.is_err(), Relaxed);
        outcome?;
        appends.clear();
        self.held_bytes.fetch_sub(bytes, Relaxed);
        Ok(())
    }
}
