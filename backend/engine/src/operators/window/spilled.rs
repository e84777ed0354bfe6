//! The part of a window's panes that is on disk. Each pane is a section, named by its anchor.
//!
//! Aggregates merge, so a key may have cells both on disk and in memory, and a window adds up both. A distinct value on
//! disk is treated like one in a neighbouring pane: a repeat is credited only to the windows that lack it.

use weir_model::time::Millis;
use weir_plan::Span;

use super::{Partial, accumulator::Accumulator, pane::Pane};
use crate::state::{Address, Disk, Groups, Journal, Scan, Size, Store, group_of, serialize};

/// How many cells go in one entry of a snapshot.
const SNAPSHOT_CELLS: usize = 4 << 10;

/// The cells and distinct values that have gone to disk.
#[derive(Default)]
pub struct Spilled {
    /// By key, its [`Cells`].
    cells: Store,
    /// By aggregate, key and value: the earliest and the latest span that had the value.
    values: Store,
}

type Cells = Vec<(Span, Vec<Accumulator>)>;

fn read<'a, T: serde::Deserialize<'a>>(stored: &'a [u8]) -> T {
    postcard::from_bytes(stored).expect("a spill wrote it")
}

fn value_key(aggregate: usize, key: &[u8], value: &[u8], out: &mut Vec<u8>) -> usize {
    serialize(&(aggregate, serde_bytes::Bytes::new(key), serde_bytes::Bytes::new(value)), out);
    group_of(key)
}

impl Spilled {
    #[inline]
    pub fn has_pane(&self, anchor: Millis) -> bool {
        self.cells.has_section(anchor)
    }

    pub fn write<'a>(&mut self, panes: impl Iterator<Item = &'a Pane> + Clone, disk: &Disk) {
        let bytes = |size: fn(&Pane) -> Size| panes.clone().map(size).sum::<Size>().bytes;
        self.cells.write(disk, bytes(Pane::size_of_cells), |writer| {
            for pane in panes.clone() {
                let key = |id: usize, out: &mut Vec<u8>| pane.keys.append_key(id, out);
                writer.merge(pane.anchor, pane.keys.count(), key, |id, old, out| match old {
                    None => serialize(&Vec::from_iter(pane.cells_of(id)), out),
                    Some(old) => serialize(&merged(read(old), pane.cells_of(id)), out),
                });
            }
        });
        if panes.clone().all(|pane| pane.value_count() == 0) {
            return;
        }
        self.values.write(disk, bytes(Pane::size_of_values), |writer| {
            for pane in panes.clone() {
                let key = |number: usize, out: &mut Vec<u8>| {
                    let (aggregate, key, value, _) = pane.value(number);
                    value_key(aggregate, key, value, out)
                };
                writer.merge(pane.anchor, pane.value_count(), key, |number, old, out| {
                    let [first, last] = pane.value(number).3;
                    let [old_first, old_last] = old.map_or([first, last], read);
                    serialize(&[first.min(old_first), last.max(old_last)], out);
                });
            }
        });
    }

    /// The windows in which one pane's part on disk has this value under this key.
    pub fn windows_with(&self, anchor: Millis, aggregate: usize, key: &[u8], value: &[u8]) -> Option<Span> {
        let mut name = Vec::with_capacity(key.len() + value.len() + 8);
        let group = value_key(aggregate, key, value, &mut name);
        let [first, last]: [Span; 2] = read(&self.values.get(Address::new(anchor, group, &name))?);
        Some(Span { first: first.first, last: last.last })
    }

    /// Counts values that were found in memory.
    pub fn count_hits(&self, hits: usize) {
        self.values.count_hits(hits);
    }

    /// A key's stored cells in one pane.
    pub fn cells_of(&self, anchor: Millis, key: &[u8]) -> Option<impl AsRef<[u8]> + use<>> {
        self.cells.get(Address::new(anchor, group_of(key), key))
    }

    /// All keys of one pane, with their stored cells.
    pub fn scan(&self, anchor: Millis) -> Scan {
        self.cells.scan(anchor, Groups::ALL)
    }

    /// Adds to `totals` what stored cells have in the window that ends at `end`, and gives whether that is anything.
    pub fn fold(stored: &[u8], end: Millis, totals: &mut [Accumulator]) -> bool {
        let cells: Cells = read(stored);
        let within = || cells.iter().filter(|(span, _)| span.holds(end));
        within().for_each(|(_, own)| totals.iter_mut().zip(own).for_each(|(total, own)| total.merge_slice(own, end)));
        within().next().is_some()
    }

    pub fn forget_before(&mut self, anchor: Millis) {
        self.cells.forget_before(anchor);
        self.values.forget_before(anchor);
    }

    pub fn size(&self) -> Size {
        [self.cells.size(), self.values.size()].into_iter().sum()
    }

    /// Writes the spilled panes as partial aggregates. Distinct counts are left out,
    /// since replaying the values gives them again.
    pub fn snapshot(&self, groups: Groups, empty: &[Accumulator], journal: &mut Journal) {
        let mut partial = Partial::new(empty.len());
        let mut record_if_full = |partial: &mut Partial, most: usize| {
            if partial.spans.len() > most {
                journal.record(&std::mem::replace(partial, Partial::new(empty.len())));
            }
        };
        for found in self.cells.sections().flat_map(|anchor| self.cells.scan(anchor, groups)) {
            let (key, stored) = found.key_and_value();
            for (span, own) in read::<Cells>(stored) {
                let copies = partial.push_cell(key, span, empty);
                copies.iter_mut().zip(&own).for_each(|(copy, own)| copy.merge(own));
            }
            record_if_full(&mut partial, SNAPSHOT_CELLS);
        }
        for found in self.values.sections().flat_map(|anchor| self.values.scan(anchor, groups)) {
            let (name, stored) = found.key_and_value();
            let (aggregate, key, value): (usize, &[u8], &[u8]) = read(name);
            let [first, last]: [Span; 2] = read(stored);
            for span in [first, last].into_iter().take(if first == last { 1 } else { 2 }) {
                partial.values[aggregate].cells.push(partial.spans.len() as u32);
                partial.values[aggregate].encoded.push(value);
                partial.push_cell(key, span, empty);
            }
            record_if_full(&mut partial, SNAPSHOT_CELLS);
        }
        record_if_full(&mut partial, 0);
    }
}

fn merged<'a>(mut cells: Cells, more: impl Iterator<Item = (Span, &'a [Accumulator])>) -> Cells {
    for (span, more) in more {
        match cells.iter_mut().find(|(own, _)| *own == span) {
            Some((_, own)) => own.iter_mut().zip(more).for_each(|(own, more)| own.merge_with_credits(more)),
            None => cells.push((span, more.to_vec())),
        }
    }
    cells
}
