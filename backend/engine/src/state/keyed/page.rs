//! A few sorted entries in one allocation, which goes to disk as it is.
//!
//! First come each entry's name and value. Then comes a table with two little-endian `u32` for each entry: where its
//! name ends, and where its value ends. The table's last number is therefore also where the table begins.

use std::{cmp::Ordering, ops::Range};

/// What an entry takes besides its name and its value.
pub const ENTRY_BYTES: usize = 8;

/// Gives an entry's new value from its old one. An entry without a value does not exist.
pub trait Update<'v>: FnOnce(Option<&[u8]>) -> Option<&'v [u8]> {}
impl<'v, F: FnOnce(Option<&[u8]>) -> Option<&'v [u8]>> Update<'v> for F {}

/// Sorted names and values, packed into one buffer.
#[derive(Default)]
pub struct Page(pub Vec<u8>);

impl Page {
    #[inline(always)]
    fn data_end(&self) -> usize {
        self.0.last_chunk().map_or(0, |word| u32::from_le_bytes(*word) as usize)
    }

    #[inline(always)]
    fn ends(&self) -> &[[u8; 4]] {
        self.0[self.data_end()..].as_chunks().0
    }

    #[inline(always)]
    pub fn count(&self) -> usize {
        self.ends().len() / 2
    }

    #[inline(always)]
    fn start_of(&self, at: usize) -> usize {
        end_of(self.ends(), 2 * at)
    }

    /// A name and its value.
    #[inline(always)]
    pub fn entry(&self, at: usize) -> (&[u8], &[u8]) {
        let ends = self.ends();
        let (start, name_end, end) = (end_of(ends, 2 * at), end_of(ends, 2 * at + 1), end_of(ends, 2 * at + 2));
        (&self.0[start..name_end], &self.0[name_end..end])
    }

    pub fn entries_from(&self, first: usize) -> impl Iterator<Item = (&[u8], &[u8])> {
        (first..self.count()).map(|at| self.entry(at))
    }

    /// The place of a name, or where it would go.
    #[inline]
    pub fn search(&self, name: &[u8]) -> Result<usize, usize> {
        let (ends, wanted) = (self.ends(), head(name, name.len()));
        let (mut low, mut high) = (0, ends.len() / 2);
        while low < high {
            let middle = (low + high) / 2;
            let known = end_of(ends, 2 * middle)..end_of(ends, 2 * middle + 1);
            match head(&self.0[known.start..], known.len()).cmp(&wanted).then_with(|| self.0[known].cmp(name)) {
                Ordering::Less => low = middle + 1,
                Ordering::Equal => return Ok(middle),
                Ordering::Greater => high = middle,
            }
        }
        Err(low)
    }

    #[inline]
    pub fn update<'v>(&mut self, name: &[u8], change: impl Update<'v>) {
        let place = self.search(name);
        let old = place.ok().map(|at| self.entry(at).1);
        let new = change(old);
        if new != old {
            self.set(place, name, new);
        }
    }

    /// Sets the value at a place that `search` gave, or without one removes the entry.
    fn set(&mut self, place: Result<usize, usize>, name: &[u8], value: Option<&[u8]>) {
        let (at, removed) = place.map_or_else(|at| (at, 0), |at| (at, 1));
        let (old, data_end) = (self.start_of(at)..self.start_of(at + removed), self.data_end());
        let (length, added) = value.map_or((0, 0), |value| (name.len() + value.len(), 1));
        let old_ends = data_end + at * ENTRY_BYTES..data_end + (at + removed) * ENTRY_BYTES;
        if length != old.len() {
            let growth = length.wrapping_sub(old.len()) as u32;
            let later = self.0[old_ends.end..].as_chunks_mut().0.iter_mut();
            later.for_each(|end| *end = u32::from_le_bytes(*end).wrapping_add(growth).to_le_bytes());
        }
        self.reserve((length + added * ENTRY_BYTES).saturating_sub(old.len() + old_ends.len()));
        let ends = self.resize(old_ends, added * ENTRY_BYTES).as_chunks_mut().0.iter_mut();
        ends.zip([name.len(), length]).for_each(|(end, own)| *end = ((old.start + own) as u32).to_le_bytes());
        let data = self.resize(old, length);
        if let Some(value) = value {
            data[..name.len()].copy_from_slice(name);
            data[name.len()..].copy_from_slice(value);
        }
        if self.0.capacity() > 2 * self.0.len() {
            self.0.shrink_to_fit();
        }
    }

    /// Makes room for `more` bytes. The capacity is rounded up to the allocator's next size class,
    /// which costs no memory.
    #[inline]
    fn reserve(&mut self, more: usize) {
        let needed = self.0.len() + more;
        if needed > self.0.capacity() {
            let step = (needed.next_power_of_two() / 8).max(16);
            self.0.reserve_exact(needed.next_multiple_of(step) - self.0.len());
        }
    }

    /// Makes a part of the bytes `length` long, and gives it.
    #[inline]
    fn resize(&mut self, part: Range<usize>, length: usize) -> &mut [u8] {
        if length != part.len() {
            let (before, after) = (self.0.len(), self.0.len() - part.len() + length);
            self.0.resize(before.max(after), 0);
            self.0.copy_within(part.end..before, part.start + length);
            self.0.truncate(after);
        }
        &mut self.0[part.start..part.start + length]
    }

    /// Whether the page should be split. A change moves half of a page's bytes, and a cache miss reads all, so pages
    /// stay small. Long entries get larger pages, since splitting those saves little.
    pub fn is_full(&self) -> bool {
        self.0.len() > 4 << 10 && self.count() > if self.0.len() > 64 << 10 { 1 } else { 16 }
    }

    pub fn halves(&self) -> [Self; 2] {
        [0..self.count() / 2, self.count() / 2..self.count()].map(|part| {
            let data = self.start_of(part.start)..self.start_of(part.end);
            let mut bytes = Vec::with_capacity(data.len() + part.len() * ENTRY_BYTES);
            bytes.extend_from_slice(&self.0[data.clone()]);
            let ends = self.ends()[2 * part.start..2 * part.end].iter();
            bytes.extend(ends.flat_map(|end| (u32::from_le_bytes(*end) - data.start as u32).to_le_bytes()));
            Self(bytes)
        })
    }
}

/// Where the first `parts` parts end. Each name is a part, and so is each value.
#[inline(always)]
fn end_of(ends: &[[u8; 4]], parts: usize) -> usize {
    ends.get(parts.wrapping_sub(1)).map_or(0, |end| u32::from_le_bytes(*end) as usize)
}

/// The first eight bytes of the name that `bytes` begin with, as a number that sorts as they do. Most comparisons
/// need no more.
#[inline(always)]
fn head(bytes: &[u8], length: usize) -> u64 {
    let short = || (0..).zip(bytes).fold(0, |word, (at, byte)| word | u64::from(*byte) << (56 - 8 * at));
    let word = bytes.first_chunk().map_or_else(short, |word| u64::from_be_bytes(*word));
    word & !u64::MAX.unbounded_shr(8 * length.min(8) as u32)
}
