//! A built-in stream or a Kafka topic as mappings read it: asynchronously, and with the keys and tombstones that a
//! topology's source leaves out.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Wake, Waker},
    time::Duration,
};

use tokio::sync::{Notify, watch};
use weir_connectors::kafka::{Flow, PartitionReader, Reading, Topic};
use weir_model::{
    connection::Connection,
    engine::{Start, Stream},
    fault::Fault,
    message::message,
    records::{Message, Messages},
    time::Millis,
};
use weir_schemas::Schema;
use weir_store::{Store, streams::Batch};

use crate::{Error, Result, blocking, live::Live};

const READ_BYTES: usize = 1 << 20;
/// How long a stream may take to give records that it is known to hold.
const FETCH_TIMEOUT: Duration = Duration::from_secs(30);
const SAMPLE_TIMEOUT: Duration = Duration::from_secs(3);

/// Records of one partition, in order.
#[derive(Debug, Default)]
pub struct FeedBatch {
    pub messages: Messages,
    pub offsets: Vec<i64>,
    /// When the first arrived.
    pub arrival: Option<Millis>,
}

impl FeedBatch {
    pub fn push(&mut self, message: Message<'_>, offset: i64, arrival: Millis) {
        self.messages.push(message);
        self.offsets.push(offset);
        self.arrival.get_or_insert(arrival);
    }

    /// Keeps only the records before the offset `end`.
    pub fn before(self, end: i64) -> Self {
        if self.offsets.last().is_none_or(|last| *last < end) {
            return self;
        }
        let (mut kept, arrival) = (Self::default(), self.arrival.unwrap_or_default());
        let records = self.messages.iter().zip(self.offsets).filter(|(_, offset)| *offset < end);
        records.for_each(|(message, offset)| kept.push(message, offset, arrival));
        kept
    }
}

/// An open stream, which gives a cursor for each partition.
#[derive(Clone)]
pub enum Feed {
    BuiltIn { store: Store, live: Arc<Live>, id: i64 },
    Kafka(Arc<Topic>),
}

impl Feed {
    /// `schema` is for bare values of Avro or Protobuf. Those that name theirs in a registry need none.
    pub async fn topic(
        connection: Connection,
        name: String,
        group: Option<String>,
        schema: Option<Schema>,
    ) -> Result<Self> {
        let topic =
            blocking(move || Topic::open(&connection, &name, Reading { group, to_present_end: false })).await??;
        topic.give_schema(schema);
        Ok(Self::Kafka(topic))
    }

    /// Tells this stream from an earlier one of the same name. Empty for a topic that does not exist yet.
    pub fn identity(&self) -> String {
        match self {
            Self::BuiltIn { id, .. } => id.to_string(),
            Self::Kafka(topic) => topic.identity(),
        }
    }

    /// False once the topic has been deleted or made again.
    /// Always true for a built-in stream, which is read by an id that is never reused.
    pub async fn is_current(&self) -> Result<bool> {
        match self.clone() {
            Self::BuiltIn { .. } => Ok(true),
            Self::Kafka(topic) => Ok(blocking(move || topic.is_current()).await??),
        }
    }

    /// Where each partition ends.
    pub async fn ends(&self) -> Result<Vec<i64>> {
        Ok(match self {
            Self::BuiltIn { store, id, .. } => store.partitions(*id).await?.iter().map(|it| it.next_offset).collect(),
            Self::Kafka(topic) => topic.spans().iter().map(|span| span.end).collect(),
        })
    }

    pub async fn offset_of(&self, partition: u32, start: Start) -> Result<i64> {
        match self.clone() {
            Self::BuiltIn { store, id, .. } => Ok(store.offset_at(id, partition, start).await?),
            Self::Kafka(topic) => Ok(blocking(move || topic.offset_of(partition, start)).await??),
        }
    }

    pub async fn cursor(&self, partition: u32, position: i64) -> Result<Cursor> {
        let source = match self.clone() {
            Self::BuiltIn { store, live, id } => {
                Source::BuiltIn { appended: live.appended(id), store, id, partition, ahead: VecDeque::new() }
            }
            Self::Kafka(topic) => {
                let woken = Arc::new(Woken(Notify::new()));
                let waker = Waker::from(woken.clone());
                let reader = blocking(move || topic.reader(partition, Start::Offset(position), waker)).await??;
                Source::Kafka { reader, woken }
            }
        };
        Ok(Cursor { position, source })
    }

    /// The first records of the first partition that has any.
    pub async fn sample(&self, limit: usize) -> Result<FeedBatch> {
        for (partition, end) in (0..).zip(self.ends().await?) {
            let first = self.offset_of(partition, Start::Earliest).await?;
            if first >= end {
                continue;
            }
            let mut cursor = self.cursor(partition, first).await?;
            while cursor.position < end {
                let records =
                    tokio::time::timeout(SAMPLE_TIMEOUT, cursor.take_before(end, limit)).await.map_err(silent)??;
                if !records.offsets.is_empty() {
                    return Ok(records);
                }
            }
        }
        Ok(FeedBatch::default())
    }
}

fn silent(_: tokio::time::error::Elapsed) -> Error {
    Error::Unavailable(message!("stream-gives-nothing"))
}

/// Reads one partition of a feed, in order.
pub struct Cursor {
    /// The offset after the last record taken.
    pub position: i64,
    source: Source,
}

#[allow(clippy::large_enum_variant, reason = "a partition has one")]
enum Source {
    BuiltIn { store: Store, id: i64, partition: u32, appended: watch::Receiver<()>, ahead: VecDeque<Batch> },
    Kafka { reader: PartitionReader, woken: Arc<Woken> },
}

struct Woken(Notify);

impl Wake for Woken {
    fn wake(self: Arc<Self>) {
        self.0.notify_one();
    }
}

impl Cursor {
    /// Up to `limit` of the records that are there now.
    pub async fn take(&mut self, limit: usize) -> Result<FeedBatch> {
        let mut records = FeedBatch::default();
        match &mut self.source {
            Source::Kafka { reader, .. } => {
                let mut poll = |records: &mut FeedBatch| {
                    reader.poll(limit, |it| {
                        records.push(it.message, it.offset, it.arrival.unwrap_or_else(weir_model::time::now))
                    })
                };
                while tokio::task::block_in_place(|| poll(&mut records))? == Flow::More && records.offsets.is_empty() {}
                self.position = weir_model::engine::Reader::position(reader);
            }
            Source::BuiltIn { store, id, partition, appended, ahead } => {
                let mut read = false;
                while records.offsets.len() < limit && records.messages.size() < READ_BYTES {
                    if ahead.is_empty() && !std::mem::replace(&mut read, true) {
                        appended.mark_unchanged();
                        ahead.extend(store.read_stream(*id, *partition, self.position, READ_BYTES).await?);
                    }
                    let Some(batch) = ahead.front() else { break };
                    let expired = |_| {
                        Fault::Permanent(message!("offsets-expired", from = self.position, to = batch.first_offset - 1))
                    };
                    let taken = usize::try_from(self.position - batch.first_offset).map_err(expired)?;
                    for message in batch.messages.iter().skip(taken).take(limit - records.offsets.len()) {
                        records.push(message, self.position, batch.arrival);
                        self.position += 1;
                    }
                    if self.position >= batch.first_offset + batch.messages.len() as i64 {
                        ahead.pop_front();
                    }
                }
            }
        }
        Ok(records)
    }

    /// As [`Self::take`], but it waits for records while the stream is known to go on until `end`.
    pub async fn take_before(&mut self, end: i64, limit: usize) -> Result<FeedBatch> {
        loop {
            let records = self.take(limit).await?;
            if !records.offsets.is_empty() || self.position >= end {
                return Ok(records);
            }
            tokio::time::timeout(FETCH_TIMEOUT, self.more()).await.map_err(silent)?;
        }
    }

    /// After `take` has given nothing, waits until it may give more.
    pub async fn more(&mut self) {
        match &mut self.source {
            Source::Kafka { woken, .. } => woken.0.notified().await,
            Source::BuiltIn { appended, .. } => drop(appended.changed().await),
        }
    }
}
