//! A sorted map of bytes. Most keys of a join or an aggregate have a few entries, and some have millions.

use std::{borrow::Borrow, cmp::Ordering, collections::BTreeSet, ops::Bound};

/// Up to this many entries, a vector is smaller and faster than a tree.
const FEW: usize = 48;

pub enum SortedMap {
    Few(Vec<Entry>),
    Many(BTreeSet<Entry>),
}

/// A name and its value in one allocation. Entries compare by their names.
pub struct Entry {
    bytes: Box<[u8]>,
    name_length: u32,
}

impl Entry {
    pub fn new(name: &[u8], value: &[u8]) -> Self {
        Self { bytes: [name, value].concat().into(), name_length: name.len() as u32 }
    }

    #[inline]
    pub fn name(&self) -> &[u8] {
        &self.bytes[..self.name_length as usize]
    }

    #[inline]
    pub fn value(&self) -> &[u8] {
        &self.bytes[self.name_length as usize..]
    }

    /// Its memory, with an estimate of what the allocator and the map add.
    pub fn bytes(&self) -> usize {
        self.bytes.len() + 2 * size_of::<Self>()
    }
}

impl Default for SortedMap {
    fn default() -> Self {
        Self::Few(Vec::new())
    }
}

impl SortedMap {
    #[inline]
    pub fn get(&self, name: &[u8]) -> Option<&Entry> {
        match self {
            Self::Few(entries) => search(entries, name).ok().map(|at| &entries[at]),
            Self::Many(entries) => entries.get(name),
        }
    }

    /// Gives the entry that it replaces.
    pub fn put(&mut self, entry: Entry) -> Option<Entry> {
        let entries = match self {
            Self::Few(entries) => entries,
            Self::Many(entries) => return entries.replace(entry),
        };
        match search(entries, entry.name()) {
            Ok(at) => return Some(std::mem::replace(&mut entries[at], entry)),
            // A vector would begin with room for four.
            Err(_) if entries.capacity() == 0 => *entries = vec![entry],
            Err(at) => entries.insert(at, entry),
        }
        if entries.len() > FEW {
            *self = Self::Many(entries.drain(..).collect());
        }
        None
    }

    pub fn remove(&mut self, name: &[u8]) -> Option<Entry> {
        match self {
            Self::Few(entries) => search(entries, name).ok().map(|at| entries.remove(at)),
            Self::Many(entries) => entries.take(name),
        }
    }

    /// The entries in order, from the first whose name is not below `first`.
    pub fn starting_at<'a>(&'a self, first: &[u8]) -> impl Iterator<Item = &'a Entry> + use<'a> {
        let (few, many) = match self {
            Self::Few(entries) => (&entries[search(entries, first).unwrap_or_else(|at| at)..], None),
            Self::Many(entries) => {
                (&[][..], Some(entries.range::<[u8], _>((Bound::Included(first), Bound::Unbounded))))
            }
        };
        few.iter().chain(many.into_iter().flatten())
    }

    /// The last entry whose name is below `end`.
    pub fn last_before(&self, end: &[u8]) -> Option<&Entry> {
        match self {
            Self::Few(entries) => entries[..search(entries, end).unwrap_or_else(|at| at)].last(),
            Self::Many(entries) => entries.range::<[u8], _>((Bound::Unbounded, Bound::Excluded(end))).next_back(),
        }
    }

    pub fn is_empty(&self) -> bool {
        match self {
            Self::Few(entries) => entries.is_empty(),
            Self::Many(entries) => entries.is_empty(),
        }
    }
}

#[inline]
fn search(entries: &[Entry], name: &[u8]) -> Result<usize, usize> {
    entries.binary_search_by(|entry| entry.name().cmp(name))
}

impl Borrow<[u8]> for Entry {
    fn borrow(&self) -> &[u8] {
        self.name()
    }
}

impl Ord for Entry {
    fn cmp(&self, other: &Self) -> Ordering {
        self.name().cmp(other.name())
    }
}

impl PartialOrd for Entry {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Entry {
    fn eq(&self, other: &Self) -> bool {
        self.name() == other.name()
    }
}

impl Eq for Entry {}
