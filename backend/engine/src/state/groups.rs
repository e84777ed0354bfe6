//! Every key belongs to one of [`GROUPS`] groups. Tasks own whole groups, and checkpoints rewrite whole groups.

use std::ops::Range;

use serde::{Deserialize, Serialize};
use weir_model::topology::MAX_PARALLELISM;

pub const GROUPS: usize = MAX_PARALLELISM as usize;

/// The hash that assigns keys to groups. It is part of the checkpoint format, so it must be the same in every release.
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

pub fn owned_by(task: usize, tasks: usize) -> Range<usize> {
    (task * GROUPS).div_ceil(tasks)..((task + 1) * GROUPS).div_ceil(tasks)
}

/// A set of groups. The default is all of them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Groups(u128);

impl Default for Groups {
    fn default() -> Self {
        Self::ALL
    }
}

impl Groups {
    pub const ALL: Self = Self(u128::MAX);

    pub fn of(range: Range<usize>) -> Self {
        Self(range.fold(0, |bits, group| bits | 1 << group))
    }

    /// Whether the set has a group. Finding a key's group costs a hash, so `group` is not called if the set has all.
    #[inline]
    pub fn has(self, group: impl FnOnce() -> usize) -> bool {
        self.is_all() || self.0 >> group() & 1 == 1
    }

    pub fn is_all(&self) -> bool {
        *self == Self::ALL
    }

    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    pub fn within(self, other: Self) -> Self {
        Self(self.0 & other.0)
    }

    pub fn without(self, other: Self) -> Self {
        Self(self.0 & !other.0)
    }

    /// The range from the set's first group to its last.
    pub fn span(self) -> Range<usize> {
        self.0.trailing_zeros() as usize..GROUPS - self.0.leading_zeros() as usize
    }
}
