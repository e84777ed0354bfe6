//! The rows that stand in an output, kept in memory by part of their key. A read of one key then only has to catch up
//! with the stream.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use weir_model::{fault::Fault, message::message, records::Message, time::Tz, value::Column};

use crate::{
    Result,
    logs::{Results, ResultsAddress},
};

/// An index is rebuilt at this age, which also drops the rows that have expired from its stream.
const LIFETIME: Duration = Duration::from_secs(600);

/// What a row takes besides its key and value.
const ENTRY_BYTES: usize = 96;

/// Which rows an index holds, and by which columns.
#[derive(PartialEq)]
pub struct Subject {
    pub topology: String,
    pub output: String,
    pub address: ResultsAddress,
    pub columns: Vec<Column>,
    pub zone: Tz,
}

/// Empty once the index has failed. Reads then go through the whole stream until its lifetime is over.
type SharedIndex = Arc<tokio::sync::Mutex<Option<Index>>>;

/// The indexes of this node.
#[derive(Default)]
pub struct ResultIndexes {
    indexes: Arc<parking_lot::Mutex<Vec<(Subject, SharedIndex)>>>,
    /// What they take together.
    bytes: Arc<AtomicUsize>,
}

type Json = Box<[u8]>;

struct Index {
    results: Results,
    rows: Rows,
}

/// Each row's value, under the hash of its indexed columns and its key.
struct Rows {
    values: BTreeMap<(u64, Json), Json>,
    own_bytes: usize,
    all_bytes: Arc<AtomicUsize>,
}

impl ResultIndexes {
    /// The index of a subject, if it has one. One whose stream has been deleted or made again is dropped.
    pub async fn find(&self, subject: &Subject) -> Result<Option<OpenIndex>> {
        let found = self.indexes.lock().iter().find(|(known, _)| known == subject).map(|(_, index)| index.clone());
        let Some(index) = found else { return Ok(None) };
        let feed = index.lock().await.as_ref().map(|index| index.results.feed().clone());
        if let Some(feed) = feed
            && !feed.is_current().await?
        {
            self.indexes.lock().retain(|(_, other)| !Arc::ptr_eq(other, &index));
            return Ok(None);
        }
        Ok(Some(OpenIndex(index)))
    }

    /// Begins an index that reads `results`, unless another read has just done so.
    pub fn add(&self, subject: Subject, results: Results) -> OpenIndex {
        let mut indexes = self.indexes.lock();
        if let Some((_, index)) = indexes.iter().find(|(known, _)| *known == subject) {
            return OpenIndex(index.clone());
        }
        let rows = Rows { values: BTreeMap::new(), own_bytes: 0, all_bytes: self.bytes.clone() };
        let index = SharedIndex::new(Some(Index { results, rows }).into());
        indexes.push((subject, index.clone()));
        let (all, own) = (self.indexes.clone(), Arc::downgrade(&index));
        tokio::spawn(async move {
            tokio::time::sleep(LIFETIME).await;
            all.lock().retain(|(_, index)| !Arc::downgrade(index).ptr_eq(&own));
        });
        OpenIndex(index)
    }
}

/// One index, for one read.
pub struct OpenIndex(SharedIndex);

impl OpenIndex {
    /// Visits the rows whose hash is `wanted`. Gives nothing, and visits none, if the index cannot tell them: when all
    /// indexes would take more than `room`, or when `hash` gives none for a message.
    pub async fn visit(
        &self,
        wanted: u64,
        room: usize,
        hash: impl Fn(Message<'_>) -> Option<u64>,
        mut visit: impl FnMut(Message<'_>) -> Result<(), Fault>,
    ) -> Option<Result<(), Fault>> {
        let mut shared = self.0.lock().await;
        let Index { results, rows } = shared.as_mut()?;
        let add = |message: Message<'_>, _| {
            let is_added = hash(message).is_some_and(|hash| rows.replace(hash, message) <= room);
            is_added.then_some(()).ok_or(Fault::Permanent(message!("too-many-standing-rows")))
        };
        if results.catch_up(add).await.is_err() {
            *shared = None;
            return None;
        }
        let mut found = rows.values.range((wanted, Box::default())..).take_while(|((hash, _), _)| *hash == wanted);
        Some(found.try_for_each(|((_, key), value)| visit(Message { key: Some(key), value: Some(value) })))
    }
}

impl Rows {
    /// Takes an upsert or a delete, and gives what all indexes take now.
    fn replace(&mut self, hash: u64, message: Message<'_>) -> usize {
        let key = message.key.unwrap_or_default();
        let old = match message.value {
            Some(value) => self.values.insert((hash, key.into()), value.into()),
            None => self.values.remove(&(hash, key.into())),
        };
        let bytes = |value: Option<&[u8]>| value.map_or(0, |value| ENTRY_BYTES + key.len() + value.len());
        let growth = bytes(message.value).wrapping_sub(bytes(old.as_deref()));
        self.own_bytes = self.own_bytes.wrapping_add(growth);
        self.all_bytes.fetch_add(growth, Relaxed).wrapping_add(growth)
    }
}

impl Drop for Rows {
    fn drop(&mut self) {
        self.all_bytes.fetch_sub(self.own_bytes, Relaxed);
    }
}
