//! A hash index from hashes to entry numbers. The entries themselves lie in their owner's vectors.
//!
//! State is larger than the processor's cache, so lookups are dominated by cache misses. Linear probing makes that one
//! miss for each lookup, and `warm` prefetches for a whole batch at once. A general map offers neither.

use std::hint::{black_box, select_unpredictable};

/// How many keys to `warm` at a time: as many as stay in the fastest cache.
pub const WARM_KEYS: usize = 128;

/// Marks a free slot. It is not 0, because the system maps zeroed memory lazily, and each page would then fault twice:
/// on its first read and on its first write.
const FREE: u64 = u64::MAX;

/// A hash table from 32-bit hashes to the numbers of entries.
pub struct Index {
    /// Each slot has a hash in its upper half and a number in its lower, or is `FREE`. Hashes rise along the vector, so
    /// growing it takes one pass.
    slots: Vec<u64>,
}

/// Where a hash that was not found would go.
pub struct Vacancy(usize);

impl Default for Index {
    fn default() -> Self {
        Self::with_slots(4)
    }
}

impl Index {
    pub fn with_slots(slots: usize) -> Self {
        Self { slots: vec![FREE; slots] }
    }

    #[inline(always)]
    fn home(&self, hash: u32) -> usize {
        ((u64::from(hash) * self.slots.len() as u64) >> 32) as usize
    }

    /// Prefetches the slots of these hashes into the processor's cache.
    #[inline]
    pub fn warm(&self, hashes: &[u32]) {
        black_box(hashes.iter().fold(0, |sum, hash| sum ^ self.slots[self.home(*hash)]));
    }

    /// The entry number that a hash most likely has, or else 0. It has no branch, and tells which entry to prefetch.
    #[inline(always)]
    pub fn guess(&self, hash: u32) -> usize {
        let nearest = self.slots[self.home(hash)..].first_chunk().copied().unwrap_or([FREE; 2]);
        nearest.into_iter().fold(0, |id, slot| select_unpredictable((slot >> 32) as u32 == hash, slot as u32, id))
            as usize
    }

    /// Finds the entry with this hash for which `is_it` is true. Gives its number,
    /// or else the free slot for a new entry.
    #[inline(always)]
    pub fn probe(&self, hash: u32, is_it: impl Fn(usize) -> bool) -> Result<usize, Vacancy> {
        let mut at = self.home(hash);
        loop {
            let slot = self.slots[at];
            if slot == FREE {
                return Err(Vacancy(at));
            }
            if (slot >> 32) as u32 == hash && is_it(slot as u32 as usize) {
                return Ok(slot as u32 as usize);
            }
            at = if at + 1 == self.slots.len() { 0 } else { at + 1 };
        }
    }

    /// Stores an entry's number in a free slot. Numbers must rise from 0 or reuse a removed one,
    /// since `id` also tells how full the table is.
    #[inline(always)]
    pub fn insert(&mut self, Vacancy(at): Vacancy, hash: u32, id: usize) {
        self.slots[at] = u64::from(hash) << 32 | id as u64;
        if (id + 1) * 8 > self.slots.len() * 5 {
            self.grow();
        }
    }

    /// Inserts an entry that is known not to be in the index.
    #[inline]
    pub fn add(&mut self, hash: u32, id: usize) {
        self.insert(self.vacancy(hash), hash, id);
    }

    #[inline(always)]
    fn vacancy(&self, hash: u32) -> Vacancy {
        self.probe(hash, |_| false).expect_err("nothing is confirmed")
    }

    /// Removes an entry, which must be in the index. Later slots shift back, so that no probe stops early at the gap.
    pub fn remove(&mut self, hash: u32, id: usize) {
        let (count, mut hole) = (self.slots.len(), self.home(hash));
        let after = |at: usize| if at + 1 == count { 0 } else { at + 1 };
        let distance = |from: usize, to: usize| if from <= to { to - from } else { to + count - from };
        while self.slots[hole] as u32 as usize != id {
            hole = after(hole);
        }
        let mut at = after(hole);
        while self.slots[at] != FREE {
            if distance(self.home((self.slots[at] >> 32) as u32), at) >= distance(hole, at) {
                (self.slots[hole], hole) = (self.slots[at], at);
            }
            at = after(at);
        }
        self.slots[hole] = FREE;
    }

    #[cold]
    fn grow(&mut self) {
        assert!(self.slots.len() < 1 << 31, "one task's table holds up to a billion keys");
        let smaller = std::mem::replace(self, Self::with_slots(2 * self.slots.len()));
        let mut taken = [0; 64];
        for slots in smaller.slots.chunks(taken.len()) {
            // The processor cannot predict whether a slot is free, so this loop has no branch.
            let count = slots.iter().fold(0, |count, &slot| {
                taken[count] = slot;
                count + usize::from(slot != FREE)
            });
            for &slot in &taken[..count] {
                let Vacancy(at) = self.vacancy((slot >> 32) as u32);
                self.slots[at] = slot;
            }
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(self.slots.as_slice())
    }
}
