//! The keys to look at when the watermark reaches each time. Some may no longer be due then.

use std::collections::{BTreeMap, BTreeSet};

use serde_bytes::Bytes;
use weir_model::time::Millis;

use super::{AGENDA, Key};
use crate::state::{Address, Store, Writer};

/// The agenda goes to disk in sorted chunks of this many keys. Each comes back when its first time does.
const CHUNK_KEYS: usize = 1024;

/// A queue of keys by the time of their timer or expiry, which can go to disk.
#[derive(Default)]
pub struct Agenda {
    keys: BTreeMap<Millis, Vec<Key>>,
    pub memory: usize,
    /// The first time and the number of each chunk on disk.
    chunks: BTreeSet<(Millis, u64)>,
    /// The numbers of chunks that were read back, and that the next spill deletes from disk.
    taken: Vec<u64>,
    written: u64,
}

/// What a key takes on the agenda, with its share of half-empty vectors and of the tree.
fn memory_of(key: &[u8]) -> usize {
    key.len() + 2 * size_of::<Key>()
}

impl Agenda {
    pub fn add(&mut self, time: Millis, key: &[u8]) {
        self.memory += memory_of(key);
        self.keys.entry(time).or_default().push(Key::from_slice(key));
    }

    pub fn first_time(&self) -> Option<Millis> {
        self.keys.keys().next().into_iter().chain(self.chunks.first().map(|(time, _)| time)).min().copied()
    }

    /// The keys in memory, in the order in which `pop` gives them.
    pub fn upcoming(&self) -> impl Iterator<Item = &[u8]> {
        self.keys.values().flat_map(|keys| keys.iter().rev()).map(Key::as_slice)
    }

    /// The first key, if the watermark has reached its time.
    pub fn pop(&mut self, watermark: Millis, store: &Store) -> Option<(Millis, Key)> {
        let time = self.first_time().filter(|time| *time <= watermark)?;
        if !self.keys.contains_key(&time) {
            let (_, number) = self.chunks.pop_first()?;
            self.taken.push(number);
            let chunk = store.get(Address::new(AGENDA, 0, &number.to_le_bytes()))?;
            let entries: Vec<(Millis, &Bytes)> = postcard::from_bytes(&chunk).expect("a spill wrote it");
            entries.into_iter().for_each(|(time, key)| self.add(time, key));
        }
        let mut first = self.keys.first_entry()?;
        let key = if first.get().len() == 1 { first.remove().pop() } else { first.get_mut().pop() }?;
        self.memory -= memory_of(&key);
        Some((time, key))
    }

    pub fn spill(&mut self, writer: &mut Writer<'_>) {
        let (keys, taken) = (std::mem::take(&mut self.keys), std::mem::take(&mut self.taken));
        let entries = keys.iter().flat_map(|(time, keys)| keys.iter().map(|key| (*time, Bytes::new(key))));
        let entries: Vec<(Millis, &Bytes)> = entries.collect();
        let new = (self.written..).zip(entries.chunks(CHUNK_KEYS));
        let chunks: Vec<_> = new.chain(taken.into_iter().map(|number| (number, &[][..]))).collect();
        self.chunks.extend(chunks.iter().filter_map(|(number, chunk)| Some((chunk.first()?.0, *number))));
        (self.written, self.memory) = (self.written + chunks.len() as u64, 0);
        let key = |at: usize, out: &mut Vec<u8>| {
            out.extend(chunks[at].0.to_le_bytes());
            0
        };
        writer.put(AGENDA, chunks.len(), key, |at, out| {
            crate::state::serialize(&chunks[at].1, out);
            !chunks[at].1.is_empty()
        });
    }
}
