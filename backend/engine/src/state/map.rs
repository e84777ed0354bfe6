//! A map from keys to values, for state whose keys come and go one by one.
//!
//! Entries lie in one vector, in about the order in which they came, and an [`Index`] finds them. So a batch can fetch
//! its entries into the cache side by side, and growing the index reads no key.

use std::{cell::Cell, hint::black_box};

use super::{Index, Key, WARM_KEYS, hash_of, same_bytes};

/// About as many entries as stay in the processor's cache.
const CACHED_ENTRIES: usize = 4 << 10;

/// A hash map from encoded keys to values. Each entry has a number, which may be reused once the entry is removed.
pub struct KeyMap<V> {
    index: Index,
    entries: Vec<Option<(Key, V)>>,
    free: Vec<u32>,
    /// The entry that was found last. A row mostly asks for its key several times.
    last: Cell<usize>,
}

impl<V> Default for KeyMap<V> {
    fn default() -> Self {
        Self { index: Index::default(), entries: Vec::new(), free: Vec::new(), last: Cell::new(0) }
    }
}

impl<V> KeyMap<V> {
    #[inline(always)]
    fn holds(&self, number: usize, key: &[u8]) -> bool {
        matches!(self.entries.get(number), Some(Some((known, _))) if same_bytes(known, key))
    }

    /// The number of the key's entry.
    #[inline(always)]
    pub fn find(&self, key: &[u8]) -> Option<usize> {
        if !self.holds(self.last.get(), key) {
            self.last.set(self.search(key)?);
        }
        Some(self.last.get())
    }

    fn search(&self, key: &[u8]) -> Option<usize> {
        self.index.probe(hash_of((), key), |number| self.holds(number, key)).ok()
    }

    #[inline(always)]
    pub fn get(&self, key: &[u8]) -> Option<&V> {
        self.entries[self.find(key)?].as_ref().map(|(_, value)| value)
    }

    #[inline(always)]
    pub fn get_mut(&mut self, key: &[u8]) -> Option<&mut V> {
        self.entry(self.find(key)?).map(|(_, value)| value)
    }

    /// The entry with this number, unless it is free.
    #[inline(always)]
    pub fn entry(&mut self, number: usize) -> Option<(&[u8], &mut V)> {
        self.entries.get_mut(number)?.as_mut().map(|(key, value)| (key.as_slice(), value))
    }

    /// Adds a key that the map does not have, and gives its number.
    pub fn insert(&mut self, key: &[u8], value: V) -> usize {
        let number = self.free.pop().map_or(self.entries.len(), |number| number as usize);
        if number == self.entries.len() {
            self.entries.push(None);
        }
        self.entries[number] = Some((Key::from_slice(key), value));
        self.index.add(hash_of((), key), number);
        self.last.set(number);
        number
    }

    pub fn remove(&mut self, number: usize) -> Option<(Key, V)> {
        let (key, value) = self.entries.get_mut(number)?.take()?;
        self.index.remove(hash_of((), &key), number);
        self.free.push(number as u32);
        Some((key, value))
    }

    /// Keeps some entries, under new numbers, and frees the room of the others.
    pub fn retain(&mut self, mut keep: impl FnMut(&mut V) -> bool) {
        for (key, mut value) in std::mem::take(self).entries.into_iter().flatten() {
            if keep(&mut value) {
                self.insert(&key, value);
            }
        }
    }

    /// Fetches these keys' entries into the processor's cache, and what `touch` reads of each value. Each step has a
    /// loop of its own, in which the misses overlap.
    pub fn warm<'k>(&self, keys: impl Iterator<Item = &'k [u8]>, touch: impl Fn(&V) -> u8) {
        if self.entries.len() < CACHED_ENTRIES {
            return;
        }
        let (hashes, mut found) = (Vec::from_iter(keys.map(|key| hash_of((), key))), Vec::with_capacity(WARM_KEYS));
        // Also prefetch the free entries that new keys will take.
        black_box(self.free.iter().rev().take(hashes.len()).filter(|it| self.entries[**it as usize].is_some()).count());
        for hashes in hashes.chunks(WARM_KEYS) {
            self.index.warm(hashes);
            found.extend(hashes.iter().filter_map(|hash| self.entries[self.index.guess(*hash)].as_ref()));
            black_box(found.drain(..).fold(0, |sum, (key, value)| sum ^ key.len() as u8 ^ touch(value)));
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&[u8], &V)> {
        self.entries.iter().flatten().map(|(key, value)| (key.as_slice(), value))
    }

    pub fn iter_mut(&mut self) -> impl Iterator<Item = (&[u8], &mut V)> {
        self.entries.iter_mut().flatten().map(|(key, value)| (key.as_slice(), value))
    }

    pub fn count(&self) -> usize {
        self.entries.len() - self.free.len()
    }

    /// One more than the highest number that an entry may have.
    pub fn end(&self) -> usize {
        self.entries.len()
    }

    /// The map's own memory, without the heap allocations of long keys and of values.
    pub fn bytes(&self) -> usize {
        self.index.bytes() + self.entries.capacity() * size_of::<Option<(Key, V)>>() + size_of_val(&self.free[..])
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use rand::{RngExt, SeedableRng, rngs::StdRng};

    use super::*;

    #[test]
    fn it_holds_what_a_plain_map_holds_as_keys_come_and_go() {
        let mut random = StdRng::seed_from_u64(1);
        // A small map often has a run of entries that goes round the end of its index.
        for keys in [3, 10, 40, 2000_u32] {
            let (mut map, mut model) = (KeyMap::default(), BTreeMap::new());
            for step in 0..20_000 {
                let key = (step / 2000 * keys / 2 + random.random_range(0..keys))
                    .to_string()
                    .repeat(1 + step as usize % 2 * 30);
                assert_eq!(map.get(key.as_bytes()), model.get(&key));
                match map.find(key.as_bytes()) {
                    Some(number) => assert_eq!(map.remove(number).map(|(_, value)| value), model.remove(&key)),
                    None => _ = (map.insert(key.as_bytes(), step), model.insert(key, step)),
                }
            }
            map.retain(|step| *step % 3 > 0);
            model.retain(|_, step| *step % 3 > 0);
            assert_eq!(
                BTreeMap::from_iter(map.iter()),
                model.iter().map(|(key, step)| (key.as_bytes(), step)).collect()
            );
            assert_eq!(map.count(), model.len());
        }
    }
}
