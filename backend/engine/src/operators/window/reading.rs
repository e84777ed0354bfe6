//! Reads one window's totals, a few keys at a time, so that a window of millions of keys can pause.
//!
//! A key may be in several panes, in memory and on disk. It is reported once, with the first pane that has it.

use std::sync::Arc;

use weir_model::time::Millis;
use weir_plan::Span;

use super::{accumulator::Accumulator, pane::Pane, panes::Panes, spilled::Spilled};
use crate::state::{Found, KeyTable, Keys, Scan, WARM_KEYS, hash_of};

/// A window that is being read. Its panes must not change meanwhile.
pub struct Reading {
    pub end: Millis,
    next: Next,
}

enum Next {
    /// The keys in these lists, which may overlap.
    Lists(Vec<Arc<Keys>>),
    AllInOrder,
    /// These keys, from a number on.
    Listed(Arc<Keys>, usize),
    /// The keys in memory, from this pane and this key number on.
    Memory(usize, usize),
    /// The keys on disk, from this pane on, with the scan that is under way.
    Disk(usize, Option<Scan>),
}

/// The panes that a window is read from, and the totals of the keys at hand.
pub struct Reader<'a> {
    panes: Vec<&'a Pane>,
    spilled: &'a Spilled,
    /// The anchors of the panes that have a part on disk.
    on_disk: Vec<Millis>,
    end: Millis,
    empty: &'a [Accumulator],
    totals: Vec<Accumulator>,
    /// Whether each key has anything in the window.
    found: Vec<bool>,
}

impl Reading {
    pub fn of_all(end: Millis, in_order: bool) -> Self {
        Self { end, next: if in_order { Next::AllInOrder } else { Next::Memory(0, 0) } }
    }

    pub fn of_keys(end: Millis, lists: Vec<Arc<Keys>>) -> Self {
        Self { end, next: Next::Lists(lists) }
    }

    /// Hands `report` some more keys with their totals. Gives false once there are no more.
    pub fn read_some(&mut self, reader: &mut Reader<'_>, report: impl FnMut(&[u8], &[Accumulator])) -> bool {
        match &mut self.next {
            Next::Lists(lists) if lists.len() == 1 => self.next = Next::Listed(lists[0].clone(), 0),
            Next::Lists(lists) => {
                let mut all = KeyTable::default();
                lists.iter().flat_map(|list| list.iter()).for_each(|key| _ = all.intern((), key));
                self.next = Next::Listed(Arc::new(all.into_parts().1), 0);
            }
            Next::AllInOrder => self.next = Next::Listed(Arc::new(reader.sorted_keys()), 0),
            Next::Listed(keys, first) if *first >= keys.count() => return false,
            Next::Listed(keys, first) => {
                let some: Vec<&[u8]> = (*first..keys.count().min(*first + WARM_KEYS)).map(|at| keys.get(at)).collect();
                reader.read(&some, None, report);
                *first += WARM_KEYS;
            }
            Next::Memory(at, first) => match reader.panes.get(*at).copied().map(|pane| &pane.keys) {
                None => self.next = Next::Disk(0, None),
                Some(keys) if *first >= keys.count() => self.next = Next::Memory(*at + 1, 0),
                Some(keys) => {
                    let some = Vec::from_iter((*first..keys.count().min(*first + WARM_KEYS)).map(|id| keys.key(id)));
                    reader.read(&some, Some((*at, *first)), report);
                    *first += WARM_KEYS;
                }
            },
            Next::Disk(at, scan) => {
                let Some(anchor) = reader.on_disk.get(*at) else { return false };
                let some = Vec::from_iter(scan.get_or_insert_with(|| reader.spilled.scan(*anchor)).take(WARM_KEYS));
                reader.read_spilled(&some, *at, report);
                if some.len() < WARM_KEYS {
                    self.next = Next::Disk(*at + 1, None);
                }
            }
        }
        true
    }
}

impl<'a> Reader<'a> {
    pub fn new(all: &'a Panes, end: Millis, empty: &'a [Accumulator]) -> Self {
        let (panes, spilled) = (all.overlapping(Span { first: end, last: end }), &all.spilled);
        let on_disk = panes.iter().map(|pane| pane.anchor).filter(|anchor| spilled.has_pane(*anchor)).collect();
        Self { panes, spilled, on_disk, end, empty, totals: Vec::new(), found: Vec::new() }
    }

    fn sorted_keys(&self) -> Keys {
        let (mut spilled, mut sorted) = (Keys::default(), Keys::default());
        let scans = self.on_disk.iter().flat_map(|anchor| self.spilled.scan(*anchor));
        scans.for_each(|found| spilled.push(found.key_and_value().0));
        let in_memory = self.panes.iter().flat_map(|pane| pane.keys.iter().map(|((), key)| key));
        let mut all: Vec<&[u8]> = in_memory.chain(spilled.iter()).collect();
        all.sort_unstable();
        all.dedup();
        all.into_iter().for_each(|key| sorted.push(key));
        sorted
    }

    /// Reports these keys' totals. If the keys come from a pane, `own` has its index and the first key's number there.
    /// Keys that an earlier pane has are then skipped, as they were reported with that pane.
    fn read(&mut self, keys: &[&[u8]], own: Option<(usize, usize)>, mut report: impl FnMut(&[u8], &[Accumulator])) {
        let Self { panes, end, empty, totals, found, .. } = self;
        totals.clear();
        keys.iter().for_each(|_| totals.extend_from_slice(empty));
        found.clear();
        found.resize(keys.len(), false);
        let is_sought = own.is_none() || panes.len() > 1;
        let hashes: Vec<u32> = keys.iter().filter(|_| is_sought).map(|key| hash_of((), key)).collect();
        let mut places: Vec<usize> = (0..keys.len()).collect();
        for (at, pane) in panes.iter().enumerate() {
            pane.keys.warm(&hashes);
            let find = |place: &usize| pane.keys.find_hashed(hashes[*place], (), keys[*place]);
            match own {
                Some((own, _)) if at < own => places.retain(|place| find(place).is_none()),
                Some((own, first)) if at == own => {
                    pane.fold(places.iter().map(|place| (*place, first + place)), *end, totals, found)
                }
                _ => pane.fold(places.iter().filter_map(|place| Some((*place, find(place)?))), *end, totals, found),
            }
        }
        for (anchor, &place) in self.on_disk.iter().flat_map(|anchor| places.iter().map(move |place| (anchor, place))) {
            let own = &mut totals[place * empty.len()..][..empty.len()];
            let stored = self.spilled.cells_of(*anchor, keys[place]);
            found[place] |= stored.is_some_and(|stored| Spilled::fold(stored.as_ref(), *end, own));
        }
        let all = keys.iter().zip(totals.chunks(empty.len())).zip(&*found);
        all.filter(|(_, found)| **found).for_each(|((key, totals), _)| report(key, totals));
    }

    /// Reports keys from a scan of the spilled pane `on_disk[own]`.
    /// Keys that are in memory or in an earlier spilled pane are skipped, as they have been reported.
    fn read_spilled(&mut self, some: &[Found], own: usize, mut report: impl FnMut(&[u8], &[Accumulator])) {
        for (key, stored) in some.iter().map(Found::key_and_value) {
            let cells_in = |anchor: &Millis| self.spilled.cells_of(*anchor, key);
            if self.panes.iter().any(|pane| pane.keys.find((), key).is_some())
                || self.on_disk[..own].iter().any(|anchor| cells_in(anchor).is_some())
            {
                continue;
            }
            self.totals.clear();
            self.totals.extend_from_slice(self.empty);
            let mut is_found = Spilled::fold(stored, self.end, &mut self.totals);
            for stored in self.on_disk[own + 1..].iter().filter_map(cells_in) {
                is_found |= Spilled::fold(stored.as_ref(), self.end, &mut self.totals);
            }
            if is_found {
                report(key, &self.totals);
            }
        }
    }
}
