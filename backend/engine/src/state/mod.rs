//! What operators remember, and how it outlives a run.
//!
//! An operator's state is the fold of the entries in its [`Journal`]. A checkpoint stores only the
//! entries since the last one, as a segment; now and then it stores a snapshot, in the same form, in
//! place of all before it. Every key belongs to one of [`GROUPS`] groups, and a task owns whole groups,
//! so a restore at another parallelism replays all segments and keeps its share.

mod blocks;
mod compatibility;
mod encoding;
mod index;
mod journal;
mod keyed;
mod keys;
mod manifest;
mod released;
mod sorted;
mod table;

use std::borrow::Cow;

use weir_model::{fault::Fault, time::Millis, topology::MAX_PARALLELISM, value::Type};

pub use self::{
    blocks::*, compatibility::*, encoding::*, index::*, journal::*, keyed::*, keys::*, manifest::*, released::*,
    table::*,
};

pub const GROUPS: usize = MAX_PARALLELISM as usize;

/// Part of the checkpoint format: it must give the same answer in every release.
#[inline]
pub fn stable_hash(key: &[u8]) -> u64 {
    xxhash_rust::xxh3::xxh3_64(key)
}

#[inline]
pub fn group_of(key: &[u8]) -> usize {
    (stable_hash(key) >> 32) as usize % GROUPS
}

#[inline]
pub fn owner_of(group: usize, tasks: usize) -> usize {
    group * tasks / GROUPS
}

pub trait State {
    fn size(&self) -> Size;

    /// Writes entries that rebuild all of the state.
    fn snapshot(&self, journal: &mut Journal);

    /// Applies the entries of one segment, as far as they are this task's.
    fn replay(&mut self, entries: Entries<'_>, restore: Restore<'_>) -> Result<(), Fault>;

    /// Called after the last segment. Whatever `watermark` made due has been reported already.
    fn resume(&mut self, watermark: Millis);
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    pub entries: u64,
    pub bytes: u64,
}

impl Size {
    pub fn new(entries: usize, bytes: usize) -> Self {
        Self { entries: entries as u64, bytes: bytes as u64 }
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |a, b| Self { entries: a.entries + b.entries, bytes: a.bytes + b.bytes })
    }
}

#[derive(Debug, Clone, Copy)]
pub struct Restore<'a> {
    /// The operator's watermark at the checkpoint.
    pub watermark: Millis,
    /// This task and the number of tasks, if the segments hold other tasks' keys too.
    pub share: Option<(usize, usize)>,
    /// The types of the node's key, if release 0.1.0 wrote the segments.
    pub released_key: Option<&'a [Type]>,
}

impl Restore<'_> {
    /// A stored key, as this release encodes it.
    pub fn key<'k>(&self, stored: &'k [u8]) -> Cow<'k, [u8]> {
        self.released_key.map_or(stored.into(), |kinds| converted_row(stored, kinds))
    }

    #[inline]
    pub fn owns(&self, group: impl FnOnce() -> usize) -> bool {
        self.share.is_none_or(|(task, tasks)| owner_of(group(), tasks) == task)
    }
}
