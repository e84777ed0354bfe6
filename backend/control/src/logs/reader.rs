//! A built-in stream as an engine reads it. One task follows the stream's ends; one for each reader
//! fetches ahead; and the engine's own thread unpacks.

use std::{collections::VecDeque, sync::Arc, task::Waker, time::Duration};

use tokio::{
    runtime::Handle,
    sync::{mpsc, watch},
};
use tokio_util::task::AbortOnDropHandle;
use weir_model::{
    engine::{Read, Reader, Start, Stream, Watch},
    fault::Fault,
    message::{Message, message},
    records::{Chunk, Metadata},
    time::{Tz, now, rfc3339},
};
use weir_store::{Store, streams::StoredChunk};

use super::{
    Logs,
    ends::{Ends, follow},
};
use crate::{PartitionInfo, StreamInfo};

/// The unpacked size of one fetch, and of one read.
const STEP_BYTES: usize = 1 << 20;
const FETCHES_AHEAD: usize = 2;
const RETRY_AFTER: Duration = Duration::from_millis(500);

pub(super) struct BuiltIn {
    store: Store,
    runtime: Handle,
    /// For times in messages.
    zone: Tz,
    /// As it was when it was opened.
    stream: StreamInfo,
    ends: watch::Receiver<Ends>,
    bounded: bool,
}

impl BuiltIn {
    /// The readers of a `bounded` stream end where it ends now.
    pub fn open(logs: &Logs, stream: StreamInfo, bounded: bool) -> Arc<Self> {
        let watch = if bounded { Watch::ALWAYS } else { Watch::starting(now()) };
        let (sender, ends) =
            watch::channel(Ends { partitions: stream.partitions.clone(), being_appended: Vec::new(), watch });
        if !bounded {
            let (appended, surveys) = (logs.live.appended(stream.id), logs.survey.subscribe());
            tokio::spawn(follow(logs.store.clone(), stream.id, appended, surveys, sender));
        }
        let (store, runtime, zone) = (logs.store.clone(), logs.runtime.clone(), logs.config.timezone);
        Arc::new(Self { store, runtime, zone, stream, ends, bounded })
    }

    fn offset_of(&self, partition: u32, start: Start) -> Result<i64, Fault> {
        let (name, opened) = (&self.stream.name, self.stream.partitions.get(partition as usize));
        match (start, opened) {
            (Start::Offset(offset), _) if offset > self.ends.borrow().of(partition) => {
                Err(Fault::Permanent(message!("stream-cut-back", partition, name, offset)))
            }
            (Start::Offset(offset), _) => Ok(offset),
            (Start::Earliest | Start::Given, Some(opened)) => Ok(opened.first_offset),
            (Start::Latest, Some(opened)) => Ok(opened.next_offset),
            (Start::Time(time), Some(&PartitionInfo { lost_until: Some(lost), .. })) if time <= lost => {
                let until = rfc3339(self.zone, lost);
                Err(Fault::Permanent(message!("records-expired", name, until)))
            }
            (Start::Time(_), Some(_)) => {
                Ok(self.runtime.block_on(self.store.offset_at(self.stream.id, partition, start))?)
            }
            (_, None) => Ok(0),
        }
    }
}

impl Stream for BuiltIn {
    fn partitions(&self) -> u32 {
        self.ends.borrow().partitions.len().max(self.stream.partitions.len()) as u32
    }

    fn identity(&self) -> String {
        format!("built-in stream {}", self.stream.id)
    }

    fn watch(&self) -> Watch {
        self.ends.borrow().watch
    }

    fn senders_set_arrival(&self) -> bool {
        false
    }

    fn open(&self, partition: u32, start: Start, waker: Waker) -> Result<Box<dyn Reader>, Fault> {
        let position = self.offset_of(partition, start)?;
        let (sender, fetched) = mpsc::channel(FETCHES_AHEAD);
        let fetcher = Fetcher {
            store: self.store.clone(),
            stream: self.stream.id,
            name: self.stream.name.clone(),
            partition,
            ends: self.ends.clone(),
        };
        Ok(Box::new(BuiltInReader {
            stream: self.stream.name.clone(),
            metadata: None,
            partition,
            position,
            ends: self.ends.clone(),
            bounded: self.bounded,
            fetched,
            chunks: VecDeque::new(),
            _fetcher: AbortOnDropHandle::new(self.runtime.spawn(fetcher.run(position, sender, waker))),
        }))
    }

    fn trouble(&self) -> Option<Fault> {
        None
    }
}

type Fetched = Result<Vec<StoredChunk>, Fault>;

struct Fetcher {
    store: Store,
    stream: i64,
    name: String,
    partition: u32,
    ends: watch::Receiver<Ends>,
}

impl Fetcher {
    /// Waits until there is a record at `offset` or the stream is gone, and gives false if the ends are no longer
    /// followed. Meanwhile it wakes the engine whenever `Ends::watch` changes.
    async fn wait_for(&mut self, offset: i64, waker: &Waker) -> bool {
        let mut watched = self.ends.borrow().watch;
        let is_there = |ends: &Ends| {
            if std::mem::replace(&mut watched, ends.watch) != ends.watch {
                waker.wake_by_ref();
            }
            ends.partitions.is_empty() || ends.of(self.partition) > offset
        };
        self.ends.wait_for(is_there).await.is_ok()
    }

    async fn run(mut self, mut offset: i64, sender: mpsc::Sender<Fetched>, waker: Waker) {
        let partition = self.partition;
        while self.wait_for(offset, &waker).await {
            let Ok(chunks) = self.store.read_chunks(self.stream, partition, offset, STEP_BYTES).await else {
                tokio::time::sleep(RETRY_AFTER).await;
                continue;
            };
            let fetched = match chunks.first().map(|chunk| chunk.first_offset) {
                Some(first) if first <= offset => Ok(chunks),
                first => Err(Fault::Permanent(message!(
                    "offsets-gone",
                    from = offset,
                    partition,
                    to = first.map_or(message!("its-end"), |first| Message::verbatim(first - 1)),
                    name = self.name
                ))),
            };
            let next = fetched.as_ref().ok().and_then(|chunks| chunks.last()).map(StoredChunk::next_offset);
            let _ = sender.send(fetched).await;
            waker.wake_by_ref();
            let Some(next) = next else { return };
            offset = next;
        }
    }
}

struct BuiltInReader {
    stream: String,
    /// What each chunk begins with.
    metadata: Option<Metadata>,
    partition: u32,
    position: i64,
    ends: watch::Receiver<Ends>,
    bounded: bool,
    fetched: mpsc::Receiver<Fetched>,
    chunks: VecDeque<StoredChunk>,
    _fetcher: AbortOnDropHandle<()>,
}

impl BuiltInReader {
    fn end(&self) -> i64 {
        self.ends.borrow().of(self.partition)
    }
}

impl Reader for BuiltInReader {
    fn read(&mut self, limit: usize) -> Result<Read, Fault> {
        let stop = if self.bounded { self.end() } else { i64::MAX };
        let mut out = Chunk { metadata: self.metadata.clone(), ..Chunk::default() };
        while out.records.len() < limit && out.bytes.len() < STEP_BYTES && self.position < stop {
            if self.chunks.is_empty() {
                let Ok(fetched) = self.fetched.try_recv() else { break };
                self.chunks.extend(fetched?);
            }
            let Some(chunk) = self.chunks.front() else { break };
            // A chunk that does not fit is left for the next batch, since reading it in parts unpacks it once for each.
            if !out.records.is_empty() && out.records.len() + chunk.packed.count as usize > limit {
                break;
            }
            out.bytes.reserve(chunk.packed.size as usize);
            let mut offset = chunk.first_offset;
            chunk.packed.unpack(|message| {
                if offset == self.position && out.records.len() < limit {
                    out.push_message(message, offset, chunk.arrival, Vec::new);
                    self.position += 1;
                }
                offset += 1;
            })?;
            if self.position >= chunk.next_offset() {
                self.chunks.pop_front();
            }
        }
        Ok(match (out.records.is_empty(), self.position < self.end()) {
            (false, _) => Read::Records(out),
            (true, true) => Read::Pending,
            (true, false) if self.bounded => Read::End,
            (true, false) if self.ends.borrow().being_appended.contains(&self.partition) => Read::Pending,
            (true, false) => Read::CaughtUp,
        })
    }

    fn position(&self) -> i64 {
        self.position
    }

    fn backlog(&self) -> Option<u64> {
        Some((self.end() - self.position).max(0).unsigned_abs())
    }

    fn give_metadata(&mut self) {
        self.metadata = Some(Metadata::of(&self.stream, self.partition));
    }

    fn file_header(&self) -> Option<&[u8]> {
        None
    }
}
