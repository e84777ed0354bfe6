//! Identifies a topic by the first record of each partition. Before Kafka 2.8, which gave topics an id, nothing else
//! tells a topic from an earlier one of the same name.

use std::{ops::Range, time::Instant};

use rdkafka::{
    Message, Offset,
    consumer::{BaseConsumer, Consumer},
    error::{KafkaError, RDKafkaErrorCode as Code},
};
use weir_model::{connection::Connection, engine::Beginning, fault::Fault};

use super::{
    client::{Listener, REQUEST_TIMEOUT, code, connect, dispose, fault, listen},
    offsets::{offsets_in, partition_list},
};

/// The beginnings of one topic's partitions. A first record is fetched only when it may have changed.
#[derive(Clone)]
pub struct Beginnings {
    connection: Connection,
    topic: String,
    known: Vec<Beginning>,
}

impl Beginnings {
    pub fn new(connection: &Connection, topic: &str) -> Self {
        Self { connection: connection.clone(), topic: topic.to_owned(), known: Vec::new() }
    }

    /// The topic's identity, now that its partitions hold these offsets.
    pub fn identity(&mut self, consumer: &BaseConsumer<Listener>, spans: &[Range<i64>]) -> Result<String, Fault> {
        let mut found = Vec::from_iter(spans.iter().map(|span| span.is_empty().then_some(Beginning::Empty(span.end))));
        for (partition, later) in self.first_later_records(consumer, spans.len())? {
            let (known, span) = (self.known[partition], &spans[partition]);
            let holds = match known {
                Beginning::Record(offset, _) => span.contains(&offset) && later.is_none_or(|later| later > offset),
                Beginning::Empty(_) => false,
                Beginning::Unknown => true,
            };
            found[partition] = found[partition].or(holds.then_some(known));
        }
        if found.contains(&None) {
            let settings = [
                ("group.id", "weir"),
                ("enable.auto.commit", "false"),
                ("enable.partition.eof", "true"),
                ("isolation.level", "read_uncommitted"),
                ("auto.offset.reset", "earliest"),
                ("max.partition.fetch.bytes", "16384"),
                ("fetch.wait.max.ms", "10"),
                ("queued.min.messages", "1"),
                ("fetch.queue.backoff.ms", "1"),
            ];
            let reader = connect(&self.connection, &settings)?;
            let fetched = fetch_first_records(&reader, &self.topic, &mut found);
            dispose(reader);
            fetched.map_err(fault)?;
        }
        self.known = found.into_iter().flatten().collect();
        Ok(Beginning::identity(&self.known))
    }

    /// For each known partition, the offset of the first record that is stamped later than the one it began with.
    fn first_later_records(
        &self,
        consumer: &BaseConsumer<Listener>,
        partitions: usize,
    ) -> Result<Vec<(usize, Option<i64>)>, Fault> {
        if self.known.is_empty() {
            return Ok(Vec::new());
        }
        let after = |known: &Beginning| {
            if let Beginning::Record(_, time) = known { Offset::Offset(time + 1) } else { Offset::End }
        };
        let question = |timeout| {
            let asked = partition_list(&self.topic, (0..).zip(self.known.iter().take(partitions).map(after)));
            offsets_in(&consumer.offsets_for_times(asked, timeout).map_err(|error| code(&error))?)
        };
        Ok(consumer.context().ask(|| listen(consumer), question)?.into_iter().enumerate().collect())
    }
}

/// Fetches the first record of each partition whose entry in `found` is `None`.
fn fetch_first_records(
    reader: &BaseConsumer<Listener>,
    topic: &str,
    found: &mut [Option<Beginning>],
) -> Result<(), Code> {
    let unknown =
        (0..).zip(&*found).filter(|(_, known)| known.is_none()).map(|(partition, _)| (partition, Offset::Beginning));
    reader.assign(&partition_list(topic, unknown)).map_err(|error| code(&error))?;
    let deadline = Instant::now() + REQUEST_TIMEOUT;
    while found.contains(&None) {
        let left = deadline.checked_duration_since(Instant::now()).ok_or(Code::OperationTimedOut)?;
        let (partition, beginning) = match reader.poll(left) {
            Some(Ok(record)) => {
                let time = record.timestamp().to_millis().filter(|time| *time >= 0);
                (record.partition(), time.map_or(Beginning::Unknown, |time| Beginning::Record(record.offset(), time)))
            }
            // The partition holds no records, only transaction markers.
            Some(Err(KafkaError::PartitionEOF(partition))) => (partition, Beginning::Unknown),
            Some(Err(error)) if !fault(code(&error)).is_transient() => return Err(code(&error)),
            _ => continue,
        };
        if let Some(place @ None) = found.get_mut(partition as usize) {
            *place = Some(beginning);
            let done = partition_list(topic, [(partition.unsigned_abs(), Offset::Invalid)]);
            reader.pause(&done).map_err(|error| code(&error))?;
        }
    }
    Ok(())
}
