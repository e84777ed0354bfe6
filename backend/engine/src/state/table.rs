//! Gives each distinct key a number, counting from 0, so that what belongs to keys can lie in plain vectors.
//!
//! State is larger than the processor's cache, so a lookup costs a trip to memory. This table probes in
//! line, which makes it one trip, and lets a batch make its trips side by side (`warm`). A general map
//! offers neither.

use std::{
    hash::{BuildHasher, Hash, Hasher},
    sync::LazyLock,
};

use foldhash::fast::RandomState;

use super::Keys;

/// How many keys to `warm` at a time: as many as stay in the fastest cache.
pub const WARM_KEYS: usize = 128;

/// Not 0: the system lends zeroed pages as one shared page, and each then faults twice, on its read and on its write.
const FREE: u64 = u64::MAX;

/// One for all tables, so that a key is hashed once however many it is sought in.
static HASHER: LazyLock<RandomState> = LazyLock::new(RandomState::default);

/// A key is some bytes and a tag. Keys are never removed: state is freed a whole table at a time.
pub struct KeyTable<T = ()> {
    /// A key's hash above its number, or `FREE`. Hashes rise along the vector, so growing it is one pass.
    slots: Vec<u64>,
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
        4..8 => ends::<4>(a) == ends::<4>(b),
        8..=16 => ends::<8>(a) == ends::<8>(b),
        17..=32 => ends::<16>(a) == ends::<16>(b),
        _ => a == b,
    }
}

impl<T> Default for KeyTable<T> {
    fn default() -> Self {
        Self { slots: vec![FREE; 4], keys: Keys::default(), tags: Vec::new() }
    }
}

impl<T: Copy + Eq + Hash> KeyTable<T> {
    /// Room for `keys` spares the table its steps of growth.
    pub fn with_capacity(keys: usize) -> Self {
        Self { slots: vec![FREE; 2 * keys + 4], ..Self::default() }
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    /// Fetches the places of these keys into the cache.
    #[inline]
    pub fn warm(&self, hashes: &[u32]) {
        std::hint::black_box(hashes.iter().fold(0, |sum, hash| sum ^ self.slots[self.home(*hash)]));
    }

    /// The number of the key with this hash that `is_it` confirms, or else the free slot for it.
    #[inline(always)]
    pub fn probe(&self, hash: u32, is_it: impl Fn(usize, &[u8]) -> bool) -> Result<usize, usize> {
        let mut at = self.home(hash);
        loop {
            let slot = self.slots[at];
            if slot == FREE {
                return Err(at);
            }
            let id = slot as u32 as usize;
            if (slot >> 32) as u32 == hash && is_it(id, self.keys.get(id)) {
                return Ok(id);
            }
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
    }

    /// The key's number, and whether it is new. A table's keys must all be hashed the same way.
    #[inline(always)]
    pub fn intern_hashed(&mut self, hash: u32, tag: T, key: &[u8]) -> (usize, bool) {
        match self.probe(hash, |id, its_key| self.tags[id] == tag && same_bytes(its_key, key)) {
            Ok(id) => (id, false),
            Err(free) => (self.insert(free, hash, tag, key), true),
        }
    }

    /// Adds a key at the free slot that `probe` gave, and gives its number.
    #[inline(always)]
    pub fn insert(&mut self, free: usize, hash: u32, tag: T, key: &[u8]) -> usize {
        self.slots[free] = u64::from(hash) << 32 | self.tags.len() as u64;
        self.keys.push(key);
        self.tags.push(tag);
        if self.tags.len() * 8 > self.slots.len() * 5 {
            self.grow();
        }
        self.tags.len() - 1
    }

    #[cold]
    fn grow(&mut self) {
        assert!(self.slots.len() < 1 << 31, "one task's table holds up to a billion keys");
        let larger = vec![FREE; 2 * self.slots.len()];
        for slot in std::mem::replace(&mut self.slots, larger).into_iter().filter(|slot| *slot != FREE) {
            let (Ok(free) | Err(free)) = self.probe((slot >> 32) as u32, |_, _| false);
            self.slots[free] = slot;
        }
    }

    #[inline(always)]
    pub fn find_hashed(&self, hash: u32, tag: T, key: &[u8]) -> Option<usize> {
        self.probe(hash, |id, its_key| self.tags[id] == tag && same_bytes(its_key, key)).ok()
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
        size_of_val(self.slots.as_slice()) + self.keys.bytes() + size_of_val(self.tags.as_slice())
    }
}
