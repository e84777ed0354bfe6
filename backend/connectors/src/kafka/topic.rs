//! A topic as a stream. Its partitions are fetched together, each into a queue of its own.

use std::{ops::Range, sync::Arc, task::Waker};

use parking_lot::Mutex;
use rdkafka::{
    Offset,
    consumer::{CommitMode, Consumer},
};
use weir_model::{
    connection::Connection,
    engine::{Reader, Start, Stream, Watch},
    fault::Fault,
    message::message,
    time::Millis,
    topology::{GivenOffsets, Source},
};
use weir_schemas::{Format, Schema};

use super::{
    client::listen,
    given,
    key_partitions::TopicAddress,
    offsets::{offsets, partition_list},
    reader::PartitionReader,
    registry::Registry,
    watcher::SharedTopic,
};

/// How a topic is to be read.
#[derive(Debug, Clone, Default)]
pub struct Reading {
    /// The consumer group that [`Topic::commit_offsets`] reports to.
    pub group: Option<String>,
    /// Whether readers end where the log ends now.
    pub to_present_end: bool,
}

/// A Kafka topic that is being read. Its readers share its consumers.
pub struct Topic {
    shared: Arc<SharedTopic>,
    reading: Reading,
    /// Where each partition ended when the topic was opened.
    present_ends: Vec<i64>,
    /// Each partition's offset at the time that was last asked for: a request may wait behind a fetch.
    at_time: Mutex<(Millis, Vec<Option<i64>>)>,
    /// What [`Start::Given`] stands for, and each partition's start once that has been looked up.
    given: Mutex<(Option<GivenOffsets>, Vec<Start>)>,
}

impl Topic {
    /// A topic that does not exist has no partitions until it does.
    pub fn open(connection: &Connection, name: &str, reading: Reading) -> Result<Arc<Self>, Fault> {
        let (shared, present_ends) = SharedTopic::open(connection, name, reading.group.clone())?;
        Ok(Arc::new(Self { shared, reading, present_ends, at_time: Mutex::default(), given: Mutex::default() }))
    }

    /// Tells the consumer group how far each partition has been read, for the usual lag tools. Nothing
    /// resumes from these offsets, so nothing waits for them.
    pub fn commit_offsets(&self, offsets: &[i64]) {
        let known = (0..).zip(offsets).filter(|(_, offset)| **offset >= 0);
        let list = partition_list(&self.shared.name, known.map(|(partition, at)| (partition, Offset::Offset(*at))));
        let wanted = self.reading.group.is_some() && list.count() > 0 && self.trouble().is_none();
        if wanted && let Err(error) = self.shared.consumer.commit(&list, CommitMode::Async) {
            tracing::debug!("offsets of `{}` were not committed: {error}", self.shared.name);
        }
    }

    pub fn address(&self) -> TopicAddress {
        TopicAddress::of(self.shared.consumer.client(), &self.shared.name)
    }

    /// False once the topic has been deleted or made again. It waits for the brokers.
    pub fn is_current(&self) -> Result<bool, Fault> {
        self.shared.is_current()
    }

    /// Sets the schema for Avro or Protobuf values that carry no schema id.
    pub fn give_schema(&self, schema: Option<Schema>) {
        self.shared.state.lock().schemas.given = schema.map(Arc::new);
    }

    pub(super) fn read_as(&self, source: &Source) -> Result<(), Fault> {
        if source.needs_registry() {
            Registry::required(&self.shared.fetching.connection)?;
        }
        self.given.lock().0 = source.given_offsets();
        self.give_schema(Schema::of_source(source).map_err(Fault::from)?);
        let schemas = &mut self.shared.state.lock().schemas;
        schemas.is_binary = Format::named(&source.format).is_some();
        // Other text, such as UTF-16, may begin with a zero as a frame does.
        if !schemas.is_binary && (source.format != "json" || source.encoding.is_some()) {
            schemas.registered = None;
        }
        Ok(())
    }

    /// All partitions are looked up at once, so a group that is still running is caught at one moment.
    fn given_start(&self, partition: u32, partitions: u32) -> Result<Start, Fault> {
        let (offsets, starts) = &mut *self.given.lock();
        if let Some(offsets) = offsets.as_ref().filter(|_| starts.is_empty()) {
            *starts = given::starts(&self.shared.fetching.connection, &self.shared.name, partitions, offsets)?;
        }
        Ok(starts.get(partition as usize).copied().unwrap_or(Start::Earliest))
    }

    /// The offsets that each partition holds, as of a moment ago.
    pub fn spans(&self) -> Vec<Range<i64>> {
        self.shared.state.lock().spans.clone()
    }

    pub fn offset_of(&self, partition: u32, start: Start) -> Result<i64, Fault> {
        let spans = self.spans();
        let missing = || Fault::Permanent(message!("topic-without-partition", partition, name = self.shared.name));
        let span = spans.get(partition as usize).ok_or_else(missing)?;
        Ok(match start {
            Start::Earliest => span.start,
            Start::Latest => span.end,
            Start::Offset(offset) => offset,
            Start::Given => self.offset_of(partition, self.given_start(partition, spans.len() as u32)?)?,
            Start::Time(time) => {
                let (consumer, mut known) = (&self.shared.consumer, self.at_time.lock());
                if known.0 != time || known.1.len() != spans.len() {
                    let first_from = |time: Millis| {
                        let (at, partitions) = (Offset::Offset(time.max(0)), spans.len() as u32);
                        let question = |timeout| offsets(consumer, &self.shared.name, partitions, at, timeout);
                        consumer.context().ask(|| listen(consumer), question)
                    };
                    // Records without timestamps may have come at any time, so a partition of those is read whole.
                    let unstamped = first_from(0)?
                        .into_iter()
                        .zip(&spans)
                        .map(|(first, span)| first.is_none().then_some(span.start));
                    let found =
                        first_from(time)?.into_iter().zip(unstamped).map(|(first, whole)| first.or(whole)).collect();
                    *known = (time, found);
                }
                known.1[partition as usize].unwrap_or(span.end)
            }
        })
    }

    /// A reader that also gives keys and tombstones. A partition has one reader at a time.
    pub fn reader(&self, partition: u32, start: Start, waker: Waker) -> Result<PartitionReader, Fault> {
        let end = self.reading.to_present_end.then(|| self.present_ends.get(partition as usize).copied().unwrap_or(0));
        PartitionReader::open(self.shared.clone(), partition, self.offset_of(partition, start)?, end, waker)
    }
}

impl Stream for Topic {
    fn partitions(&self) -> u32 {
        let bounded = self.reading.to_present_end;
        (if bounded { self.present_ends.len() } else { self.shared.state.lock().spans.len() }) as u32
    }

    /// Empty while the topic does not exist yet.
    fn identity(&self) -> String {
        self.shared.state.lock().id.clone()
    }

    fn trouble(&self) -> Option<Fault> {
        self.shared.state.lock().trouble()
    }

    fn watch(&self) -> Watch {
        if self.reading.to_present_end { Watch::ALWAYS } else { self.shared.state.lock().watch }
    }

    /// A topic can have its brokers stamp the records, but by default producers do.
    fn senders_set_arrival(&self) -> bool {
        true
    }

    fn open(&self, partition: u32, start: Start, waker: Waker) -> Result<Box<dyn Reader>, Fault> {
        Ok(Box::new(self.reader(partition, start, waker)?))
    }
}
