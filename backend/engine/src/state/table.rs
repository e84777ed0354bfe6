//! Gives each distinct key a number, counting from 0, so that what belongs to keys can lie in plain vectors.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    ops::Range,
    sync::LazyLock,
};

use foldhash::fast::RandomState;

use super::{Index, Keys, WARM_KEYS, group_of};

/// All tables share one hasher, so that one hash of a key serves for lookups in several tables.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// Interns keys: gives each distinct pair of tag and bytes the next number. Keys are never removed singly.
pub struct KeyTable<T = ()> {
    index: Index,
    keys: Keys,
    tags: Vec<T>,
}

#[inline(always)]
pub fn hash_of(salt: impl Hash, key: &[u8]) -> u32 {
    let mut hasher = HASHER.build_hasher();
    salt.hash(&mut hasher);
    hasher.write(key);
    (hasher.finish().wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as u32
}

/// `a == b`, without a call for the short keys that most are.
#[inline(always)]
pub fn same_bytes(a: &[u8], b: &[u8]) -> bool {
    #[inline(always)]
    fn ends<const N: usize>(bytes: &[u8]) -> (Option<&[u8; N]>, Option<&[u8; N]>) {
        (bytes.first_chunk(), bytes.last_chunk())
    }
    match a.len() {
        length if length != b.len() => false,
        1 => a[0] == b[0],
        2..4 => ends::<2>(a) == ends::<2>(b),
        4..8 => ends::<4>(a) == ends::<4>(b),
        8..=16 => ends::<8>(a) == ends::<8>(b),
        17..=32 => ends::<16>(a) == ends::<16>(b),
        _ => a == b,
    }
}

impl<T> Default for KeyTable<T> {
    fn default() -> Self {
        Self { index: Index::default(), keys: Keys::default(), tags: Vec::new() }
    }
}

impl KeyTable {
    /// Interns some of a batch's keys. `take` gets each one's row, its number, and whether it is new.
    #[inline(always)]
    pub fn number_each(&mut self, keys: &Keys, mut rows: Range<usize>, mut take: impl FnMut(usize, usize, bool)) {
        let hashes: Vec<u32> = rows.clone().map(|row| hash_of((), keys.get(row))).collect();
        for hashes in hashes.chunks(WARM_KEYS) {
            self.warm(hashes);
            for (hash, row) in hashes.iter().zip(&mut rows) {
                let (number, is_new) = self.intern_hashed(*hash, (), keys.get(row));
                take(row, number, is_new);
            }
        }
    }
}

impl<T: Copy + Eq + Hash> KeyTable<T> {
    /// Room for `keys` spares the table its steps of growth.
    pub fn with_capacity(keys: usize) -> Self {
        Self { index: Index::with_slots(2 * keys + 4), ..Self::default() }
    }

    /// Fetches the places of these keys into the cache.
    #[inline]
    pub fn warm(&self, hashes: &[u32]) {
        self.index.warm(hashes);
    }

    #[inline(always)]
    fn holds(&self, id: usize, tag: T, key: &[u8]) -> bool {
        self.tags[id] == tag && same_bytes(self.keys.get(id), key)
    }

    /// The key's number, and whether it is new. A table's keys must all be hashed the same way.
    #[inline(always)]
    pub fn intern_hashed(&mut self, hash: u32, tag: T, key: &[u8]) -> (usize, bool) {
        match self.index.probe(
            hash,
            #[inline(always)]
            |id| self.holds(id, tag, key),
        ) {
            Ok(id) => (id, false),
            Err(vacancy) => {
                self.index.insert(vacancy, hash, self.tags.len());
                self.keys.push(key);
                self.tags.push(tag);
                (self.tags.len() - 1, true)
            }
        }
    }

    #[inline(always)]
    pub fn find_hashed(&self, hash: u32, tag: T, key: &[u8]) -> Option<usize> {
        self.index
            .probe(
                hash,
                #[inline(always)]
                |id| self.holds(id, tag, key),
            )
            .ok()
    }

    #[inline(always)]
    pub fn intern(&mut self, tag: T, key: &[u8]) -> (usize, bool) {
        self.intern_hashed(hash_of(tag, key), tag, key)
    }

    #[inline(always)]
    pub fn find(&self, tag: T, key: &[u8]) -> Option<usize> {
        self.find_hashed(hash_of(tag, key), tag, key)
    }

    #[inline]
    pub fn key(&self, id: usize) -> &[u8] {
        self.keys.get(id)
    }

    /// Appends a key to `out` and gives its group, as the `key` callback of a spill's `Writer` must.
    pub fn append_key(&self, id: usize, out: &mut Vec<u8>) -> usize {
        out.extend_from_slice(self.key(id));
        group_of(self.key(id))
    }

    pub fn iter(&self) -> impl Iterator<Item = (T, &[u8])> {
        self.tags.iter().copied().zip(self.keys.iter())
    }

    pub fn into_parts(self) -> (Vec<T>, Keys) {
        (self.tags, self.keys)
    }

    pub fn count(&self) -> usize {
        self.tags.len()
    }

    pub fn bytes(&self) -> usize {
        self.index.bytes() + self.keys.bytes() + size_of_val(self.tags.as_slice())
    }
}
