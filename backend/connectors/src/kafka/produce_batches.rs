//! Sends messages in produce batches: one request for each partition, then a wait for the brokers.
//!
//! Handing librdkafka everything at once costs CPU in two ways. It keeps one request in flight for a
//! partition, and busy-waits while more is queued for it. And it takes locks and reads the clock for each
//! message whose partition it chooses, so the partitions are chosen here.

use std::{collections::BTreeMap, time::Duration};

use rand::seq::IteratorRandom;
use weir_model::{
    fault::Fault,
    message::message,
    records::{Message, Messages, partition_of},
};

use super::{native, publisher::Publisher, rules::bytes_of};

/// A little below the `batch.size` of librdkafka.
pub const REQUEST_BYTES: usize = 990_000;
/// What a request adds to a message of up to a megabyte.
const FRAMING_BYTES: usize = 16;
/// Outside a transaction the next batch is sent after this anyway, so that one partition that is down does not stop the
/// others.
const BATCH_TIMEOUT: Duration = Duration::from_millis(100);

/// The messages for one partition's next request.
#[derive(Default)]
struct Request<'a> {
    messages: Vec<Message<'a>>,
    bytes: usize,
}

/// One topic's next produce batch.
#[derive(Default)]
struct ProduceBatch<'a> {
    partitions: Vec<Request<'a>>,
    /// The messages whose partition librdkafka chooses.
    unplaced: Request<'a>,
}

impl<'a> ProduceBatch<'a> {
    fn request(&mut self, partition: Option<u32>) -> &mut Request<'a> {
        let Some(at) = partition.map(|number| number as usize) else { return &mut self.unplaced };
        if at >= self.partitions.len() {
            self.partitions.resize_with(at + 1, Request::default);
        }
        &mut self.partitions[at]
    }

    /// Hands the messages to librdkafka, and is then empty.
    fn queue(&mut self, publisher: &Publisher, topic: &str) -> Result<(), Fault> {
        let requests = (0..).map(Some).zip(&mut self.partitions).chain([(None, &mut self.unplaced)]);
        requests.filter(|(_, request)| request.bytes > 0).try_for_each(|(partition, request)| {
            request.bytes = 0;
            publisher.queue(topic, partition, request.messages.drain(..))
        })
    }
}

impl Publisher {
    /// As [`Self::send_all`], for one topic.
    pub fn send(&self, topic: &str, messages: &Messages) -> Result<(), Fault> {
        self.send_all(&[(topic, messages)])
    }

    /// Sends each topic's messages in order. It waits between produce batches, but not for the last one.
    pub fn send_all(&self, messages: &[(&str, &Messages)]) -> Result<(), Fault> {
        let mut topics: BTreeMap<&str, Vec<&Messages>> = BTreeMap::new();
        messages.iter().for_each(|(topic, run)| topics.entry(topic).or_default().push(run));
        for (topic, runs) in topics {
            // Only a transaction asks for the leaders.
            // Other publishers must accept messages while the brokers are down.
            let leaders = self.is_transactional.then(|| self.leaders(topic)).transpose()?;
            let mut batch = ProduceBatch::default();
            for run in runs {
                self.note_size(run);
                let key_partitions = self.key_partitions(topic, run)?;
                if leaders.as_ref().is_some_and(|leaders| key_partitions as usize > leaders.len()) {
                    return Err(Fault::Transient(message!("topic-lost-partitions", topic)));
                }
                // Messages without a key stay together, in any partition that is known to take them.
                let with_leader = (0..).zip(leaders.iter().flatten()).filter(|(_, has_leader)| **has_leader);
                let any = with_leader.map(|(partition, _)| partition).choose(&mut rand::rng());
                for message in run.iter() {
                    let partition = message.key.map(|key| partition_of(key, key_partitions)).or(any);
                    let (mut request, bytes) = (batch.request(partition), bytes_of(message) + FRAMING_BYTES);
                    if request.bytes + bytes > REQUEST_BYTES {
                        batch.queue(self, topic)?;
                        self.await_batch()?;
                        request = batch.request(partition);
                    }
                    request.messages.push(message);
                    request.bytes += bytes;
                }
            }
            batch.queue(self, topic)?;
        }
        Ok(())
    }

    /// Waits for the brokers to take what is queued, before more is.
    pub(super) fn await_batch(&self) -> Result<(), Fault> {
        if self.is_transactional {
            return self.flush();
        }
        native::flush(&self.producer, BATCH_TIMEOUT);
        Ok(())
    }
}
