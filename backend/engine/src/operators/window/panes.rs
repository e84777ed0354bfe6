//! All panes of one task's windows, and how partial aggregates find theirs.

use std::collections::BTreeMap;

use weir_model::time::Millis;
use weir_plan::Span;

use super::{Partial, accumulator::Accumulator, distinct::Value, pane::Pane, spilled::Spilled};
use crate::state::{Disk, Groups, Journal, Size, WARM_KEYS, hash_of};

/// The panes of one task, in memory and on disk.
#[derive(Default)]
pub struct Panes {
    /// Both ends of a pane's reach rise with its anchor. A pane that has gone to disk stays here, empty.
    by_anchor: BTreeMap<Millis, Pane>,
    pub spilled: Spilled,
}

impl Panes {
    pub fn absorb(&mut self, partial: &Partial) {
        let width = partial.values.len();
        let key_hashes: Vec<u32> = partial.keys.iter().map(|key| hash_of((), key)).collect();
        let mut places = vec![(0, 0); partial.spans.len()];
        for (span, cells) in indices_by(partial.spans.iter().copied()) {
            let anchor =
                self.by_anchor.range(span.first..=span.last).next_back().map_or(span.last, |(anchor, _)| *anchor);
            let pane = self.by_anchor.entry(anchor).or_insert_with(|| Pane::new(anchor, span, width));
            pane.reach = Span { first: pane.reach.first.min(span.first), last: pane.reach.last.max(span.last) };
            for cells in cells.chunks(WARM_KEYS) {
                let hashes: Vec<u32> = cells.iter().map(|&cell| key_hashes[cell]).collect();
                pane.keys.warm(&hashes);
                let keys: Vec<usize> = cells
                    .iter()
                    .zip(hashes)
                    .map(|(&cell, hash)| pane.keys.intern_hashed(hash, (), partial.keys.get(cell)).0)
                    .collect();
                pane.prepare(&keys);
                for (&cell, key) in cells.iter().zip(keys) {
                    places[cell] = (anchor, pane.absorb(key, span, &partial.accumulators[cell * width..][..width]));
                }
            }
        }
        for (aggregate, values) in partial.values.iter().enumerate().filter(|(_, values)| !values.cells.is_empty()) {
            for (anchor, rows) in indices_by(values.cells.iter().map(|cell| places[*cell as usize].0)) {
                let Some(mut pane) = self.by_anchor.remove(&anchor) else { continue };
                let neighbours = self.overlapping(pane.reach);
                let anchors = neighbours.iter().map(|pane| pane.anchor).chain([anchor]);
                let (on_disk, mut asked) = (Vec::from_iter(anchors.filter(|it| self.spilled.has_pane(*it))), 0);
                for rows in rows.chunks(WARM_KEYS) {
                    let hashes: Vec<u32> = rows
                        .iter()
                        .map(|&row| hash_of(key_hashes[values.cells[row] as usize], values.encoded.get(row)))
                        .collect();
                    neighbours.iter().copied().chain([&pane]).for_each(|pane| pane.distinct[aggregate].warm(&hashes));
                    for (&row, hash) in rows.iter().zip(hashes) {
                        let (cell, value) =
                            (places[values.cells[row] as usize].1, Value::new(hash, &values.encoded, row));
                        let Some(mut lacking) = pane.add_value(aggregate, cell, value, &neighbours) else { continue };
                        for anchor in &on_disk {
                            let covered = self.spilled.windows_with(*anchor, aggregate, pane.key_of(cell), value.bytes);
                            covered.into_iter().for_each(|covered| lacking.subtract(covered));
                        }
                        asked += 1;
                        pane.credit(aggregate, cell, lacking);
                    }
                }
                self.spilled.count_hits(rows.len() - asked);
                self.by_anchor.insert(anchor, pane);
            }
        }
    }

    pub fn overlapping(&self, span: Span) -> Vec<&Pane> {
        let earlier = self
            .by_anchor
            .range(..span.first)
            .rev()
            .map(|(_, pane)| pane)
            .take_while(|pane| pane.reach.last >= span.first);
        let later =
            self.by_anchor.range(span.first..).map(|(_, pane)| pane).take_while(|pane| pane.reach.first <= span.last);
        earlier.chain(later).collect()
    }

    /// The end of the first window with rows that ends at `end` or later. `end` must be a window end itself.
    pub fn first_from(&self, end: Millis) -> Option<Millis> {
        let holds_it = self.by_anchor.range(..end).next_back().is_some_and(|(_, pane)| pane.reach.last >= end);
        if holds_it { Some(end) } else { self.by_anchor.range(end..).next().map(|(_, pane)| pane.reach.first.max(end)) }
    }

    pub fn take_first_if(&mut self, is_over: impl Fn(Span) -> bool) -> Option<Pane> {
        let pane = self.by_anchor.first_entry().filter(|first| is_over(first.get().reach))?.remove();
        self.spilled.forget_before(pane.anchor + 1);
        Some(pane)
    }

    pub fn spill(&mut self, disk: &Disk) {
        self.spilled.write(self.by_anchor.values(), disk);
        self.by_anchor.values_mut().for_each(Pane::clear);
    }

    pub fn size(&self) -> Size {
        self.by_anchor.values().map(Pane::size).chain([self.spilled.size()]).sum()
    }

    pub fn snapshot(&self, groups: Groups, empty: &[Accumulator], journal: &mut Journal) {
        self.by_anchor.values().for_each(|pane| pane.snapshot(groups, empty, journal));
        self.spilled.snapshot(groups, empty, journal);
    }
}

/// Groups the indices of `labels` by label. It is meant for few different labels.
fn indices_by<T: Ord + Copy>(labels: impl Iterator<Item = T>) -> Vec<(T, Vec<usize>)> {
    let mut groups: Vec<(T, Vec<usize>)> = Vec::new();
    for (index, label) in labels.enumerate() {
        match groups.binary_search_by_key(&label, |(known, _)| *known) {
            Ok(at) => groups[at].1.push(index),
            Err(at) => groups.insert(at, (label, vec![index])),
        }
    }
    groups
}
