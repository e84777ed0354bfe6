//! The values that one `count(distinct)` has met in a pane, once for each key that had them.

use std::hint::black_box;

use crate::state::{Blocks, Index, Keys, Size, Vacancy, same_bytes};

/// The first and the last cell, by span, in which a value occurred. Either cell also identifies the key.
pub type SliceRange = [u32; 2];

/// A hash set of pairs of key and value, each with its [`SliceRange`].
#[derive(Default)]
pub struct Distinct {
    /// Values are hashed with their key's hash, which is the same in every pane.
    index: Index,
    entries: Blocks<Entry>,
    long_values: Keys,
}

/// A short value lies in the entry itself, so that finding it again costs one cache miss.
struct Entry {
    /// A value of up to seven bytes, with its length in the last byte. For a longer value: its index in `long_values`,
    /// with 0 in the last byte.
    word: [u8; 8],
    range: SliceRange,
}

/// An encoded value, ready to be sought.
#[derive(Clone, Copy)]
pub struct Value<'a> {
    hash: u32,
    pub bytes: &'a [u8],
    /// Its entry's word, if it is short.
    word: Option<[u8; 8]>,
}

impl<'a> Value<'a> {
    #[inline(always)]
    pub fn new(hash: u32, values: &'a Keys, index: usize) -> Self {
        let (bytes, word) = values.get_with_word(index);
        Self { hash, bytes, word: (bytes.len() < 8).then(|| (word | (bytes.len() as u64) << 56).to_le_bytes()) }
    }
}

impl Distinct {
    /// Prefetches into the processor's cache what a search for these hashes will read.
    #[inline]
    pub fn warm(&self, hashes: &[u32]) {
        self.index.warm(hashes);
        let entries = hashes.iter().filter_map(|hash| self.entries.get(self.index.guess(*hash)));
        black_box(entries.fold(0, |sum, entry| sum ^ entry.range[0]));
    }

    /// Finds the entry of `value` under one key, and gives its number, or else the slot for a new entry. Entries do not
    /// store their key, so `has_key` is asked whether a cell of the entry belongs to the wanted key.
    #[inline(always)]
    pub fn find(&self, value: Value<'_>, has_key: impl Fn(u32) -> bool) -> Result<usize, Vacancy> {
        self.index.probe(value.hash, |id| {
            let entry = &self.entries[id];
            value.word.map_or_else(|| same_bytes(self.value_of(entry), value.bytes), |word| word == entry.word)
                && has_key(entry.range[0])
        })
    }

    #[inline(always)]
    pub fn insert(&mut self, vacancy: Vacancy, value: Value<'_>, cell: u32) {
        let word = value.word.unwrap_or_else(|| {
            self.long_values.push(value.bytes);
            (self.long_values.count() as u64 - 1).to_le_bytes()
        });
        self.index.insert(vacancy, value.hash, self.entries.push(Entry { word, range: [cell; 2] }));
    }

    #[inline(always)]
    fn value_of<'a>(&'a self, entry: &'a Entry) -> &'a [u8] {
        match entry.word {
            [.., 0] => self.long_values.get(u64::from_le_bytes(entry.word) as usize),
            [.., length] => &entry.word[..length.into()],
        }
    }

    #[inline(always)]
    pub fn range(&self, id: usize) -> SliceRange {
        self.entries[id].range
    }

    #[inline(always)]
    pub fn range_mut(&mut self, id: usize) -> &mut SliceRange {
        &mut self.entries[id].range
    }

    pub fn count(&self) -> usize {
        self.entries.count()
    }

    pub fn value(&self, id: usize) -> &[u8] {
        self.value_of(&self.entries[id])
    }

    /// All values with their ranges, `size` at a time.
    pub fn chunks(&self, size: usize) -> impl Iterator<Item = impl Iterator<Item = (&[u8], SliceRange)> + Clone> {
        self.entries.chunks(size).map(|entries| entries.iter().map(|entry| (self.value_of(entry), entry.range)))
    }

    pub fn size(&self) -> Size {
        let bytes = self.index.bytes() + self.entries.count() * size_of::<Entry>() + self.long_values.bytes();
        Size::spillable(self.entries.count(), bytes)
    }
}
