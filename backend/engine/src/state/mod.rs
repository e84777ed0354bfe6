//! What operators remember, how it outgrows memory, and how it outlives a run.
//!
//! An operator's state is the fold of the entries in its [`Journal`]. A checkpoint stores only the entries since
//! the last one, as a segment. Once the stored chain is much larger than the state, checkpoints also store
//! snapshots of a few [`Groups`] in turn, which take the place of those groups' earlier entries.
//!
//! State that has no room in memory is spilled to a [`Store`] on the local disk. That is scratch space: a restore
//! reads only the checkpoint, and spills again as it goes.

mod blocks;
mod compatibility;
mod encoding;
mod groups;
mod index;
mod journal;
mod keyed;
mod keys;
mod manifest;
mod map;
mod released;
mod segment;
mod store;
mod table;

use std::borrow::Cow;

use weir_model::{fault::Fault, time::Millis, value::Type};

pub use self::{
    blocks::*, compatibility::*, encoding::*, groups::*, index::*, journal::*, keyed::*, keys::*, manifest::*, map::*,
    released::*, segment::*, store::*, table::*,
};

/// What the runtime needs of an operator's state: to measure, spill, snapshot and restore it.
pub trait State {
    fn size(&self) -> Size;

    /// Moves what [`Size::spillable`] counts to disk, or most of it.
    fn spill(&mut self, _disk: &Disk) {}

    /// Records the changes that it has put off recording. Called before each checkpoint and each spill.
    fn record_deferred(&mut self, _journal: &mut Journal) {}

    /// Writes entries that rebuild these groups, which form one range. Entries of other groups do no harm.
    fn snapshot(&self, groups: Groups, journal: &mut Journal);

    /// Applies some entries of a segment, as far as `restore` owns their groups.
    fn replay(&mut self, entries: Entries<'_>, restore: Restore<'_>) -> Result<(), Fault>;

    /// Called after the last segment. Whatever `watermark` made due has been reported already.
    fn resume(&mut self, watermark: Millis);
}

/// How much state there is, and where.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Size {
    /// In memory and on disk.
    pub entries: u64,
    /// The bytes in memory, and how many of those could go to disk.
    pub bytes: u64,
    pub spillable: u64,
    /// The bytes that have gone to disk, before compression.
    pub spilled: u64,
}

impl Size {
    /// Of state that must stay in memory.
    pub fn new(entries: usize, bytes: usize) -> Self {
        Self { entries: entries as u64, bytes: bytes as u64, ..Self::default() }
    }

    pub fn spillable(entries: usize, bytes: usize) -> Self {
        Self { spillable: bytes as u64, ..Self::new(entries, bytes) }
    }

    pub fn total(self) -> u64 {
        self.bytes + self.spilled
    }
}

impl std::iter::Sum for Size {
    fn sum<I: Iterator<Item = Self>>(sizes: I) -> Self {
        sizes.fold(Self::default(), |a, b| Self {
            entries: a.entries + b.entries,
            bytes: a.bytes + b.bytes,
            spillable: a.spillable + b.spillable,
            spilled: a.spilled + b.spilled,
        })
    }
}

/// How to read the entries of one stored file.
#[derive(Debug, Clone, Copy)]
pub struct Restore<'a> {
    /// The operator's watermark at the checkpoint.
    pub watermark: Millis,
    /// This task and the number of tasks, if the segments hold other tasks' keys too.
    pub share: Option<(usize, usize)>,
    /// The groups to take: those that are this task's, and that no later snapshot has.
    pub groups: Groups,
    /// The types of the node's key, if release 0.1.0 wrote the segments.
    pub released_key: Option<&'a [Type]>,
    /// If a window's aggregates were edited: how many are stored, and each aggregate's stored index, or `None` if it is
    /// new.
    pub aggregates: Option<(usize, &'a [Option<usize>])>,
}

impl Restore<'_> {
    /// A stored key, as this release encodes it.
    pub fn key<'k>(&self, stored: &'k [u8]) -> Cow<'k, [u8]> {
        self.released_key.map_or(stored.into(), |kinds| converted_row(stored, kinds))
    }

    #[inline]
    pub fn owns(&self, group: impl FnOnce() -> usize) -> bool {
        self.groups.has(group)
    }
}
