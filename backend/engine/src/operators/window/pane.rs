//! A time window's state: each key's aggregates by span, in panes that are freed whole.
//!
//! A pane is named after one window end, its *anchor*, and holds spans that include it. So all that a
//! value covers within a pane is one run of windows, and since no span lies strictly inside another,
//! what a new row adds to the runs that exist is one run too. That is how `count(distinct)` costs the
//! same for each row, however many windows the row is in.

use std::collections::BTreeMap;

use weir_model::time::Millis;

use weir_plan::Span;

use super::{
    Partial,
    accumulator::Accumulator,
    distinct::{Distinct, SliceRange, Value},
};
use crate::state::{Journal, KeyTable, Size, WARM_KEYS, hash_of, same_bytes};

const NONE: u32 = u32::MAX;

/// How many cells or values go in one entry of a snapshot.
const SNAPSHOT_ROWS: usize = 16 << 10;

pub struct Pane {
    /// The windows that its spans cover together.
    pub reach: Span,
    pub keys: KeyTable,
    /// For each key, its latest cell, from which the others are linked.
    latest: Vec<u32>,
    cells: Vec<Cell>,
    /// For each cell, one for each aggregate.
    accumulators: Vec<Accumulator>,
    /// For each aggregate.
    distinct: Vec<Distinct>,
}

struct Cell {
    span: Span,
    key: u32,
    earlier: u32,
}

impl Pane {
    fn new(reach: Span, aggregates: usize) -> Self {
        let (keys, latest, cells, accumulators) = Default::default();
        Self {
            reach,
            keys,
            latest,
            cells,
            accumulators,
            distinct: (0..aggregates).map(|_| Distinct::default()).collect(),
        }
    }

    /// Fetches these keys' latest cells into the cache, side by side.
    fn warm_cells(&self, keys: &[usize]) {
        let latest = keys.iter().map(|&key| self.latest[key] as usize);
        let fetched =
            latest.filter_map(|at| Some((self.cells.get(at)?, self.accumulators.get(at * self.distinct.len())?)));
        std::hint::black_box(fetched.fold(0, |sum, (cell, total)| sum ^ cell.key ^ total.touch() as u32));
    }

    /// Merges a partial's cell into the one of its key and span, and gives that one.
    #[inline]
    fn absorb(&mut self, key: usize, span: Span, accumulators: &[Accumulator]) -> u32 {
        let (mut later, mut at) = (NONE, self.latest[key]);
        while let Some(cell) = self.cells.get(at as usize).filter(|cell| cell.span >= span) {
            if cell.span == span {
                let own = &mut self.accumulators[at as usize * accumulators.len()..];
                own.iter_mut().zip(accumulators).for_each(|(own, more)| own.merge(more));
                return at;
            }
            (later, at) = (at, cell.earlier);
        }
        let added = self.cells.len() as u32;
        self.cells.push(Cell { span, key: key as u32, earlier: at });
        self.accumulators.extend_from_slice(accumulators);
        *self.cells.get_mut(later as usize).map_or(&mut self.latest[key], |later| &mut later.earlier) = added;
        added
    }

    #[inline]
    fn windows_of(&self, [first, last]: SliceRange) -> Span {
        Span { first: self.cells[first as usize].span.first, last: self.cells[last as usize].span.last }
    }

    #[inline]
    fn key_of(&self, cell: u32) -> &[u8] {
        self.keys.key(self.cells[cell as usize].key as usize)
    }

    /// Counts a cell's value for the windows that lack it, in this pane and in its `neighbours`.
    #[inline]
    fn add_value(&mut self, aggregate: usize, cell: u32, value: Value<'_>, neighbours: &[&Self]) {
        let Cell { span, key, .. } = self.cells[cell as usize];
        let found = self.distinct[aggregate].find(value, |cell| self.cells[cell as usize].key == key);
        let mut lacking = span;
        let mut subtract = |covered: Span| match covered.first <= span.first {
            true => lacking.first = lacking.first.max(covered.last + 1),
            false => lacking.last = lacking.last.min(covered.first - 1),
        };
        match found {
            Err(vacancy) => self.distinct[aggregate].insert(vacancy, value, cell),
            Ok(id) => {
                let range = self.distinct[aggregate].range(id);
                let covered = self.windows_of(range);
                if covered.first <= span.first && span.last <= covered.last {
                    return;
                }
                self.distinct[aggregate].range_mut(id)[usize::from(span.last > covered.last)] = cell;
                subtract(covered);
            }
        }
        for pane in neighbours {
            let distinct = &pane.distinct[aggregate];
            let has_key = |cell: u32| same_bytes(pane.key_of(cell), self.keys.key(key as usize));
            if let Ok(id) = distinct.find(value, has_key) {
                subtract(pane.windows_of(distinct.range(id)));
            }
        }
        if lacking.first <= lacking.last {
            self.accumulators[cell as usize * self.distinct.len() + aggregate]
                .credit((lacking != span).then_some(lacking));
        }
    }

    /// Adds to `totals` what keys have in the window that ends at `end`. Each key comes with its place
    /// among the totals, which is marked in `found` if it has anything.
    ///
    /// The keys' lists are walked in step, so that their cells are fetched side by side.
    pub fn fold(
        &self,
        keys: impl Iterator<Item = (usize, usize)>,
        end: Millis,
        totals: &mut [Accumulator],
        found: &mut [bool],
    ) {
        let width = self.distinct.len();
        let mut walks: Vec<(u32, u32)> = keys.map(|(place, key)| (place as u32, self.latest[key])).collect();
        let mut within = Vec::with_capacity(walks.len());
        while !walks.is_empty() {
            let (mut open, mut taken) = (0, 0);
            within.resize(walks.len(), (0, 0));
            // Without a branch on what was fetched, the processor runs ahead to the next key.
            for step in 0..walks.len() {
                let (place, at) = walks[step];
                let cell = &self.cells[at as usize];
                (within[taken], walks[open]) = ((place as usize, at as usize), (place, cell.earlier));
                taken += usize::from((cell.span.first <= end) & (end <= cell.span.last));
                open += usize::from((end <= cell.span.last) & (cell.earlier != NONE));
            }
            walks.truncate(open);
            for aggregate in 0..width {
                let slices = within[..taken]
                    .iter()
                    .map(|&(place, at)| (place * width + aggregate, &self.accumulators[at * width + aggregate]));
                std::hint::black_box(slices.clone().fold(0, |sum, (_, slice)| sum ^ slice.touch()));
                slices.for_each(|(total, slice)| totals[total].merge_slice(slice, end));
            }
            within[..taken].iter().for_each(|&(place, _)| found[place] = true);
        }
    }

    pub fn size(&self) -> Size {
        let values = self.distinct.iter().map(Distinct::size);
        let cells = self.keys.bytes() + size_of_val(self.latest.as_slice()) + size_of_val(self.cells.as_slice());
        values
            .chain([Size::new(
                self.cells.len(),
                cells + Accumulator::bytes_of(&self.accumulators, self.distinct.len()),
            )])
            .sum()
    }

    /// Distinct counts are left out of it: a replay of the values gives them again.
    fn snapshot(&self, empty: &[Accumulator], journal: &mut Journal) {
        let width = empty.len();
        let push_cell = |partial: &mut Partial, cell: &Cell| {
            partial.keys.push(self.keys.key(cell.key as usize));
            partial.spans.push(cell.span);
            partial.accumulators.extend_from_slice(empty);
        };
        for (cells, accumulators) in
            self.cells.chunks(SNAPSHOT_ROWS).zip(self.accumulators.chunks(SNAPSHOT_ROWS * width))
        {
            let mut partial = Partial::new(width);
            cells.iter().for_each(|cell| push_cell(&mut partial, cell));
            partial.accumulators.iter_mut().zip(accumulators).for_each(|(copy, own)| copy.merge(own));
            journal.record(&partial);
        }
        let mut places = vec![NONE; self.cells.len()];
        for (aggregate, distinct) in self.distinct.iter().enumerate() {
            for values in distinct.chunks(SNAPSHOT_ROWS) {
                let mut partial = Partial::new(width);
                for (value, [first, last]) in values.clone() {
                    for cell in
                        [first, last].into_iter().take(if first == last { 1 } else { 2 }).map(|cell| cell as usize)
                    {
                        if places[cell] == NONE {
                            places[cell] = partial.spans.len() as u32;
                            push_cell(&mut partial, &self.cells[cell]);
                        }
                        partial.values[aggregate].cells.push(places[cell]);
                        partial.values[aggregate].encoded.push(value);
                    }
                }
                values.flat_map(|(_, range)| range).for_each(|cell| places[cell as usize] = NONE);
                journal.record(&partial);
            }
        }
    }
}

/// By anchor. Both ends of a pane's reach rise with its anchor.
#[derive(Default)]
pub struct Panes(BTreeMap<Millis, Pane>);

impl Panes {
    pub fn absorb(&mut self, partial: &Partial) {
        let width = partial.values.len();
        let key_hashes: Vec<u32> = partial.keys.iter().map(|key| hash_of((), key)).collect();
        let mut places = vec![(0, NONE); partial.spans.len()];
        for (span, cells) in indices_by(partial.spans.iter().copied()) {
            let anchor = self.0.range(span.first..=span.last).next_back().map_or(span.last, |(anchor, _)| *anchor);
            let pane = self.0.entry(anchor).or_insert_with(|| Pane::new(span, width));
            pane.reach = Span { first: pane.reach.first.min(span.first), last: pane.reach.last.max(span.last) };
            for cells in cells.chunks(WARM_KEYS) {
                let hashes: Vec<u32> = cells.iter().map(|&cell| key_hashes[cell]).collect();
                pane.keys.warm(&hashes);
                let keys: Vec<usize> = cells
                    .iter()
                    .zip(hashes)
                    .map(|(&cell, hash)| pane.keys.intern_hashed(hash, (), partial.keys.get(cell)).0)
                    .collect();
                pane.latest.resize(pane.keys.count(), NONE);
                pane.warm_cells(&keys);
                for (&cell, key) in cells.iter().zip(keys) {
                    places[cell] = (anchor, pane.absorb(key, span, &partial.accumulators[cell * width..][..width]));
                }
            }
        }
        for (aggregate, values) in partial.values.iter().enumerate().filter(|(_, values)| !values.cells.is_empty()) {
            for (anchor, rows) in indices_by(values.cells.iter().map(|cell| places[*cell as usize].0)) {
                let Some(mut pane) = self.0.remove(&anchor) else { continue };
                let neighbours = self.overlapping(pane.reach);
                for rows in rows.chunks(WARM_KEYS) {
                    let hashes: Vec<u32> = rows
                        .iter()
                        .map(|&row| hash_of(key_hashes[values.cells[row] as usize], values.encoded.get(row)))
                        .collect();
                    neighbours.iter().copied().chain([&pane]).for_each(|pane| pane.distinct[aggregate].warm(&hashes));
                    for (&row, hash) in rows.iter().zip(hashes) {
                        pane.add_value(
                            aggregate,
                            places[values.cells[row] as usize].1,
                            Value::new(hash, &values.encoded, row),
                            &neighbours,
                        );
                    }
                }
                self.0.insert(anchor, pane);
            }
        }
    }

    pub fn overlapping(&self, span: Span) -> Vec<&Pane> {
        let earlier =
            self.0.range(..span.first).rev().map(|(_, pane)| pane).take_while(|pane| pane.reach.last >= span.first);
        let later = self.0.range(span.first..).map(|(_, pane)| pane).take_while(|pane| pane.reach.first <= span.last);
        earlier.chain(later).collect()
    }

    /// The first window with rows that ends at `end` or later, which must itself be an end.
    pub fn first_from(&self, end: Millis) -> Option<Millis> {
        let holds_it = self.0.range(..end).next_back().is_some_and(|(_, pane)| pane.reach.last >= end);
        if holds_it { Some(end) } else { self.0.range(end..).next().map(|(_, pane)| pane.reach.first.max(end)) }
    }

    pub fn take_first_if(&mut self, is_over: impl Fn(Span) -> bool) -> Option<Pane> {
        self.0.first_entry().filter(|first| is_over(first.get().reach)).map(|first| first.remove())
    }

    pub fn size(&self) -> Size {
        self.0.values().map(Pane::size).sum()
    }

    pub fn snapshot(&self, empty: &[Accumulator], journal: &mut Journal) {
        self.0.values().for_each(|pane| pane.snapshot(empty, journal));
    }
}

/// The places at which each of a few different labels stands.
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
