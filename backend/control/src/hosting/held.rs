//! The results of one checkpoint, until its commit.
//!
//! Reading stops while they are many, but a window of millions of keys closes at one stroke, and all its results belong
//! to one commit. Those for built-in streams then wait on disk. Those for Kafka go out in one transaction from memory,
//! which they must reserve.

use std::{collections::BTreeMap, sync::Arc};

use weir_model::{
    budget::{Budget, Reservation, Spool, Spooled},
    fault::Fault,
    message::{Message, message},
    records::Messages,
    units::Bytes,
};
use weir_store::{
    Tx,
    streams::{self, Appends, Packed},
};

use super::outbox::PendingTransaction;
use crate::jobs::{Destination, Partitioner};

/// The most compressed bytes of results that may wait on disk. A larger commit might run into the database timeout.
const MAX_SPOOLED: Bytes = Bytes(1 << 30);

pub(super) struct HeldResults {
    budget: Arc<Budget>,
    /// The size of all messages. `built_in_bytes` counts those for built-in streams that are still in memory.
    pub bytes: usize,
    built_in_bytes: usize,
    built_in: Partitioner,
    spool: Spool,
    /// The chunks on disk: stream and partition, the chunk with its `data` emptied, and where that data is in `spool`.
    spooled: Vec<((i64, u32), Packed, Spooled)>,
    /// The chunks in memory, which follow the spooled ones. Filled by [`Self::sealed`].
    appends: Appends,
    /// By connection.
    pub kafka: BTreeMap<String, PendingTransaction>,
    memory: Reservation,
}

impl HeldResults {
    pub fn new(budget: &Arc<Budget>) -> Self {
        let (built_in, spool, spooled, appends, kafka) = Default::default();
        let (budget, memory) = (budget.clone(), budget.reservation());
        Self { budget, bytes: 0, built_in_bytes: 0, built_in, spool, spooled, appends, kafka, memory }
    }

    pub fn add(&mut self, destination: &Destination, messages: Messages) -> Result<(), Fault> {
        self.bytes += messages.size();
        // Reading stops at one buffer, but some results are already on their way by then.
        let usual = 2 * self.budget.for_buffer();
        match destination {
            Destination::BuiltIn { stream, partitions } => {
                self.built_in.add(*stream, *partitions, &messages);
                self.built_in_bytes += messages.size();
                if self.built_in_bytes > usual {
                    self.spool_chunks()?;
                }
            }
            Destination::Kafka { connection, topic } => {
                // Twice the size is reserved, since the commit copies the messages into its outbox file.
                if self.bytes > usual && !self.memory.grow(2 * messages.size()) {
                    return Err(too_many(self.bytes as u64, message!("limit-of-memory")));
                }
                self.kafka.entry(connection.clone()).or_default().0.push((topic.clone(), messages));
            }
        }
        Ok(())
    }

    fn spool_chunks(&mut self) -> Result<(), Fault> {
        self.built_in.drain_into(&mut self.appends);
        self.built_in_bytes = 0;
        for (partition, chunks) in &mut self.appends {
            for chunk in chunks.drain(..) {
                let data = self.spool.append(&chunk.data, &self.budget.folder)?;
                self.spooled.push((*partition, Packed { data: Vec::new(), ..chunk }, data));
            }
        }
        match self.spool.bytes() > MAX_SPOOLED.0 {
            true => Err(too_many(self.bytes as u64, message!("limit-of-commit", limit = MAX_SPOOLED))),
            false => Ok(()),
        }
    }

    pub fn sealed(mut self) -> Self {
        self.built_in.drain_into(&mut self.appends);
        self
    }

    /// Appends the results for built-in streams, as part of the commit's transaction.
    pub async fn append(&self, tx: &mut Tx) -> Result<(), Fault> {
        streams::require_room(tx, &self.appends).await?;
        for (partition, chunk, data) in &self.spooled {
            streams::append_chunk(tx, *partition, &Packed { data: data.read()?, ..*chunk }, None).await?;
        }
        for (partition, chunks) in &self.appends {
            for chunk in chunks {
                streams::append_chunk(tx, *partition, chunk, None).await?;
            }
        }
        Ok(())
    }
}

fn too_many(bytes: u64, limit: Message) -> Fault {
    Fault::Permanent(message!("results-too-large", limit, bytes = Bytes(bytes >> 20 << 20)))
}
