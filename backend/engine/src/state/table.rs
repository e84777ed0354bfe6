//! Gives each distinct key a number, counting from 0, so that what belongs to keys can lie in plain vectors.

use std::hash::{BuildHasher, Hash, Hasher};

use foldhash::fast::RandomState;
use hashbrown::{HashTable, hash_table::Entry};

use super::Keys;

/// A key is some bytes and a tag. Keys are never removed: state is freed a whole table at a time.
pub struct KeyTable<T = ()> {
    slots: HashTable<Slot>,
    keys: Keys,
    tags: Vec<T>,
    hasher: RandomState,
}

/// With the hash at hand, growing the table reads no key.
struct Slot {
    hash: u32,
    id: u32,
}

#[inline(always)]
fn spread(hash: u32) -> u64 {
    u64::from(hash).wrapping_mul(0x9e37_79b9_7f4a_7c15)
}

impl<T> Default for KeyTable<T> {
    fn default() -> Self {
        Self { slots: HashTable::new(), keys: Keys::default(), tags: Vec::new(), hasher: RandomState::default() }
    }
}

impl<T: Copy + Eq + Hash> KeyTable<T> {
    /// Room for `keys` spares the table its steps of growth.
    pub fn with_capacity(keys: usize) -> Self {
        Self { slots: HashTable::with_capacity(keys), ..Self::default() }
    }

    #[inline(always)]
    fn hash(&self, tag: T, key: &[u8]) -> u32 {
        let mut hasher = self.hasher.build_hasher();
        tag.hash(&mut hasher);
        hasher.write(key);
        let hash = hasher.finish();
        (hash ^ (hash >> 32)) as u32
    }

    /// The key's number, and whether it is new.
    #[inline(always)]
    pub fn intern(&mut self, tag: T, key: &[u8]) -> (usize, bool) {
        let hash = self.hash(tag, key);
        let same = |slot: &Slot| {
            slot.hash == hash && self.tags[slot.id as usize] == tag && self.keys.get(slot.id as usize) == key
        };
        match self.slots.entry(spread(hash), same, |slot| spread(slot.hash)) {
            Entry::Occupied(slot) => (slot.get().id as usize, false),
            Entry::Vacant(slot) => {
                let id = self.tags.len();
                slot.insert(Slot { hash, id: id.try_into().expect("one table holds fewer than 2^32 keys") });
                self.keys.push(key);
                self.tags.push(tag);
                (id, true)
            }
        }
    }

    #[inline(always)]
    pub fn find(&self, tag: T, key: &[u8]) -> Option<usize> {
        let hash = self.hash(tag, key);
        let same = |slot: &Slot| {
            slot.hash == hash && self.tags[slot.id as usize] == tag && self.keys.get(slot.id as usize) == key
        };
        self.slots.find(spread(hash), same).map(|slot| slot.id as usize)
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
        self.slots.allocation_size() + self.keys.bytes() + size_of_val(self.tags.as_slice())
    }
}
