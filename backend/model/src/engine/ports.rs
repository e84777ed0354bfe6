//! What a host gives an engine: streams to read, stores to ask, a place for results and one for state.
//! The engine calls these from its own threads, which belong to no async runtime.
//!
//! No method has a default: a wrapper that forgot to pass one on would compile, and be wrong.

use std::{task::Waker, time::Duration};

use super::Checkpoint;
use crate::{
    dead_letter::DeadLetter,
    fault::Fault,
    message::{Message, message},
    records::{Chunk, Messages},
    time::{Millis, Tz, parse_moment},
    value::Value,
};

/// Where a reader begins in a partition.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Start {
    Earliest,
    Latest,
    /// The first record that arrived at or after this time.
    Time(Millis),
    /// Exactly here. If this offset is gone, reading fails and names the gap.
    Offset(i64),
    /// At the offsets that a source's `start` names, which only Kafka's topics are given.
    Given,
}

impl Start {
    /// Reads `earliest`, `latest` or a timestamp.
    pub fn parse(text: &str, zone: Tz) -> Result<Self, Message> {
        match text {
            "earliest" => Ok(Self::Earliest),
            "latest" => Ok(Self::Latest),
            _ => parse_moment(zone, text).map(Self::Time).ok_or_else(|| message!("start-invalid", text)),
        }
    }
}

/// The period in which a stream's partitions and end offsets have been polled without a break. Only within it does
/// silence prove that nothing was sent: outside it the peer was down, or this process was frozen.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Watch {
    pub since: Millis,
    pub until: Millis,
}

impl Watch {
    /// For a stream that cannot change unseen, as one with a fixed end.
    pub const ALWAYS: Self = Self { since: Millis::MIN, until: Millis::MAX };

    /// How often a stream is polled. A gap of more than `MAX_GAP` between two polls starts a new watch.
    pub const EVERY: Duration = Duration::from_secs(1);
    const MAX_GAP: Millis = 5000;

    pub fn starting(at: Millis) -> Self {
        Self { since: at, until: at }
    }

    /// Notes a successful poll that began at `at`.
    pub fn extend(&mut self, at: Millis) {
        *self = if Self::is_recent(self.until, at) { Self { until: at, ..*self } } else { Self::starting(at) };
    }

    /// Whether what was seen at `time` still holds for the present.
    pub fn is_recent(time: Millis, now: Millis) -> bool {
        time >= now - Self::MAX_GAP
    }
}

/// The partitions that a source reads: those of a built-in stream or a topic, or files.
pub trait Stream: Send + Sync {
    /// How many partitions it has. Asked before each read, so the answer must be at hand.
    fn partitions(&self) -> u32;

    /// Differs when a stream of the same name is another stream, as a recreated topic is.
    fn identity(&self) -> String;

    /// Why its peer cannot be reached just now. Its readers only wait.
    fn trouble(&self) -> Option<Fault>;

    /// Asked before each read. A reader that then gives `CaughtUp` had read everything as of the watch's end.
    fn watch(&self) -> Watch;

    /// Whether a record's arrival is what its sender's clock read, and not the log's own.
    fn senders_set_arrival(&self) -> bool;

    /// `waker` is to be woken whenever a `Pending` or `CaughtUp` reader may have more to say, as when the watch goes on.
    fn open(&self, partition: u32, start: Start, waker: Waker) -> Result<Box<dyn Reader>, Fault>;
}

/// The topologies that write a stream. While one is down or behind, a quiet stream may still get older results.
pub trait Writers: Send + Sync {
    /// The topology that may still bring results, for a reader that has had all that was there at `as_of`.
    fn awaited(&self, as_of: Millis) -> Option<Awaited>;
}

/// A topology whose results are yet to come.
#[derive(Debug, Clone)]
pub struct Awaited {
    pub topology: String,
    /// The results to come have no earlier time than this. `None` while the topology is down or behind.
    pub from: Option<Millis>,
}

/// Reads one partition of a [`Stream`].
pub trait Reader: Send {
    /// Up to `limit` records, and about a megabyte at most. Never waits for a peer. A fault ends the run.
    fn read(&mut self, limit: usize) -> Result<Read, Fault>;

    /// The offset from which a new reader would go on. Known from the moment it is opened.
    fn position(&self) -> i64;

    /// Records not yet read, where that is known.
    fn backlog(&self) -> Option<u64>;

    /// Makes its chunks from now on come with their metadata, which costs time for each message.
    fn give_metadata(&mut self);

    /// Only for a file, whose records come as UTF-8: its header, or nothing if its format has none.
    fn file_header(&self) -> Option<&[u8]>;
}

/// What one call of [`Reader::read`] found.
pub enum Read {
    Records(Chunk),
    /// Nothing now, but there may be more: it is being fetched or committed, or the peer is down. Never counts as idle.
    Pending,
    /// Read to its present end.
    CaughtUp,
    /// A bounded input is over.
    End,
}

/// The store in which a lookup node finds its fields.
pub trait LookupStore: Send + Sync {
    /// One attempt, of a few seconds; the engine caches, keeps to `rate` and retries. A slow store may reply to only
    /// the first keys. A key has one value for each entry of the lookup's `key`, and none is null.
    fn fetch(&self, keys: &[Vec<Value>]) -> Result<Vec<Reply>, Fault>;
}

/// What a store says of one key.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    Found(Found),
    /// It has no such key.
    Missing,
    /// It will never answer for this key, and says why.
    Refused(Message),
    /// The request for this key failed, though others may have succeeded.
    Failed(Fault),
}

impl From<Option<Found>> for Reply {
    fn from(found: Option<Found>) -> Self {
        found.map_or(Self::Missing, Self::Found)
    }
}

/// The text of each of a lookup's fields.
pub type Found = Vec<Option<String>>;

/// Takes a run's results and dead letters, from one thread. Whether they are published at once or held
/// for the commit is the host's business.
pub trait Sink: Send {
    /// `output` counts through [`crate::topology::Topology::outputs`].
    fn write(&mut self, output: usize, messages: Messages) -> Result<(), Fault>;

    fn set_aside(&mut self, letters: Vec<DeadLetter>) -> Result<(), Fault>;

    /// While this is true the engine reads no input and checkpoints as soon as it can, which bounds what is held.
    fn is_full(&self) -> bool;

    /// All that was written so far, and nothing later, belongs to the checkpoint that the returned [`Commit`] is given.
    fn seal(&mut self) -> Result<Box<dyn Commit>, Fault>;
}

/// The results that a [`Sink`] has sealed for one checkpoint.
pub trait Commit: Send {
    /// Makes the checkpoint and its results durable as one. Its files are already in the blob store.
    /// It runs beside later writes, never beside another commit. After a transient fault it is called
    /// again, with backoff, until it succeeds or the run is cut off, so each call is short and repeatable.
    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault>;
}

/// One topology's checkpoint files.
pub trait Blobs: Send + Sync {
    /// Stores the pieces as one file, and returns once that is durable.
    fn put(&self, name: &str, pieces: Vec<bytes::Bytes>) -> Result<(), Fault>;

    fn get(&self, name: &str) -> Result<Vec<u8>, Fault>;

    fn list(&self) -> Result<Vec<String>, Fault>;

    fn delete(&self, name: &str) -> Result<(), Fault>;
}
