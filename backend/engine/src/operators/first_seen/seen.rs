//! A set of keys, in which integers take a bit or so each.

use roaring::RoaringTreemap;
use weir_columns::Cell;

use crate::state::{KeyTable, Size, Writer, encode, serialize};

/// Larger ids, as hashes and snowflakes are, lie so far apart that a bitmap would take more than a table.
const BITMAP_IDS: std::ops::Range<i64> = -(1 << 40)..1 << 40;

/// Bitmaps that take less than this for each id stay in memory, since the disk would take far more.
const DENSE_BYTES: usize = 4;

/// The keys of one day, or of all time, and the date of each one's first row if that is asked for.
#[derive(Default)]
pub struct Seen {
    /// The first bitmap holds all ids. Bitmap `n + 1` holds the ids whose stored date has bit `n` set,
    /// so dates take little room while the ids are dense.
    pub bitmaps: Vec<RoaringTreemap>,
    pub others: KeyTable,
    pub dates: Vec<i32>,
}

/// A date is stored XORed with this day in 2026. Nearby dates then have few bits set, and need few bitmaps.
const BASE_DAY: i32 = 20_480;

impl Seen {
    /// Adds a key. Gives whether it is new, and its first date.
    #[inline]
    pub fn insert(&mut self, key: &[u8], id: Option<i64>, date: Option<i32>) -> (bool, i32) {
        let Some(id) = id.filter(|id| BITMAP_IDS.contains(id)).map(|id| id as u64) else {
            let (at, new) = self.others.intern((), key);
            self.dates.extend(date.filter(|_| new));
            return (new, self.dates.get(at).copied().unwrap_or_default());
        };
        let bits = date.map_or(0, |date| (date ^ BASE_DAY) as u32);
        self.bitmaps.resize_with(self.bitmaps.len().max(33 - bits.leading_zeros() as usize), RoaringTreemap::new);
        let new = self.bitmaps[0].insert(id);
        let mut first = BASE_DAY;
        for (bit, bitmap) in self.bitmaps[1..].iter_mut().enumerate() {
            let set = if new { bits >> bit & 1 == 1 && bitmap.insert(id) } else { bitmap.contains(id) };
            first ^= i32::from(set) << bit;
        }
        (new, first)
    }

    /// The key's first date, or `None` if the key is not in the set.
    pub fn date_of(&self, key: &[u8], id: Option<i64>) -> Option<i32> {
        match id.filter(|id| BITMAP_IDS.contains(id)) {
            Some(id) => self.bitmaps.first()?.contains(id as u64).then(|| date_in(&self.bitmaps, id as u64)),
            None => self.others.find((), key).map(|at| self.dates.get(at).copied().unwrap_or_default()),
        }
    }

    /// Writes keys and their first dates to the section `period`, and forgets them.
    pub fn spill(&mut self, period: i32, group_of: impl Fn(&[u8]) -> usize, writer: &mut Writer<'_>) {
        let bitmaps = if self.size_of_ids().spillable > 0 { std::mem::take(&mut self.bitmaps) } else { Vec::new() };
        let (others, dates) = (std::mem::take(&mut self.others), std::mem::take(&mut self.dates));
        let ids: Vec<u64> = bitmaps.first().into_iter().flatten().collect();
        let key = |at: usize, out: &mut Vec<u8>| {
            match ids.get(at) {
                Some(id) => encode(Cell::Int(*id as i64), out),
                None => out.extend_from_slice(others.key(at - ids.len())),
            }
            group_of(out)
        };
        writer.put(period.into(), ids.len() + others.count(), key, |at, out| {
            let other_date = || dates.get(at - ids.len()).copied().unwrap_or_default();
            serialize(&ids.get(at).map_or_else(other_date, |id| date_in(&bitmaps, *id)), out);
            true
        });
    }

    fn size_of_ids(&self) -> Size {
        let containers = |bitmap: &RoaringTreemap| {
            bitmap.bitmaps().map(|(_, part)| part.statistics().n_containers as usize).sum::<usize>()
        };
        let bytes = |bitmap: &RoaringTreemap| bitmap.serialized_size() + 48 * containers(bitmap);
        let (ids, own) = self.bitmaps.first().map_or((0, 0), |ids| (ids.len() as usize, bytes(ids)));
        let all = own + self.bitmaps.iter().skip(1).map(bytes).sum::<usize>();
        if own > DENSE_BYTES * ids { Size::spillable(ids, all) } else { Size::new(ids, all) }
    }

    pub fn size(&self) -> Size {
        let others = Size::spillable(self.others.count(), self.others.bytes() + size_of_val(self.dates.as_slice()));
        [self.size_of_ids(), others].into_iter().sum()
    }
}

fn date_in(bitmaps: &[RoaringTreemap], id: u64) -> i32 {
    bitmaps[1..].iter().enumerate().fold(BASE_DAY, |date, (bit, bitmap)| date ^ i32::from(bitmap.contains(id)) << bit)
}
