//! A set of keys, in which integers take a bit or so each.

use roaring::RoaringTreemap;

use crate::state::{KeyTable, Size};

/// Larger ids, as hashes and snowflakes are, lie so far apart that a bitmap would take more than a table.
const BITMAP_IDS: std::ops::Range<i64> = -(1 << 40)..1 << 40;

/// The keys of one day, or of all time, and the date of each one's first row if that is asked for.
#[derive(Default)]
pub struct Seen {
    /// The first holds the ids. The others each hold one bit of their dates, which keeps dense ids small.
    pub bitmaps: Vec<RoaringTreemap>,
    pub others: KeyTable,
    pub dates: Vec<i32>,
}

/// Dates are stored as their difference in bits from this day in 2026, so that few bitmaps are in use.
const BASE_DAY: i32 = 20_480;

impl Seen {
    /// Whether the key is new, and its first date.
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

    pub fn size(&self) -> Size {
        let containers = |bitmap: &RoaringTreemap| {
            bitmap.bitmaps().map(|(_, part)| part.statistics().n_containers as usize).sum::<usize>()
        };
        let bitmaps: usize = self.bitmaps.iter().map(|bitmap| bitmap.serialized_size() + 48 * containers(bitmap)).sum();
        let ids = self.bitmaps.first().map_or(0, RoaringTreemap::len) as usize;
        Size::new(ids + self.others.count(), bitmaps + self.others.bytes() + size_of_val(self.dates.as_slice()))
    }
}
