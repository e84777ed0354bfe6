//! A time window's state: each key's aggregates by span, in panes that are freed whole.
//!
//! A *span* is the run of windows that a row counts in. A pane is named after one window end, its *anchor*, and holds
//! spans that include that window. So the windows in which a pane has a value form one unbroken run. No span lies
//! strictly inside another, so the windows that a new row adds form one run too. That is why `count(distinct)` costs
//! the same for each row, however many windows the row is in.

use weir_model::time::Millis;

use weir_plan::Span;

use super::{
    Partial,
    accumulator::Accumulator,
    distinct::{Distinct, SliceRange, Value},
};
use crate::state::{Groups, Journal, KeyTable, Size, group_of, same_bytes};

const NONE: u32 = u32::MAX;

/// How many cells or values go in one entry of a snapshot.
const SNAPSHOT_ROWS: usize = 16 << 10;

/// The cells and distinct values of the spans that include one anchor. A cell is one key in one span.
pub struct Pane {
    pub anchor: Millis,
    /// The windows that its spans cover together.
    pub reach: Span,
    pub keys: KeyTable,
    /// For each key, its latest cell, from which the others are linked.
    latest: Vec<u32>,
    cells: Vec<Cell>,
    /// The accumulators, cell after cell, with one for each aggregate.
    accumulators: Vec<Accumulator>,
    /// The distinct values of each aggregate. Empty for an aggregate that counts none.
    pub distinct: Vec<Distinct>,
}

struct Cell {
    span: Span,
    key: u32,
    earlier: u32,
}

/// The windows of a span that have not had a value before.
pub struct Lacking {
    span: Span,
    windows: Span,
}

impl Lacking {
    /// Leaves out the `covered` windows, which have had the value already.
    #[inline]
    pub fn subtract(&mut self, covered: Span) {
        match covered.first <= self.span.first {
            true => self.windows.first = self.windows.first.max(covered.last + 1),
            false => self.windows.last = self.windows.last.min(covered.first - 1),
        }
    }
}

impl Pane {
    pub fn new(anchor: Millis, reach: Span, aggregates: usize) -> Self {
        let (keys, latest, cells, accumulators) = Default::default();
        Self {
            anchor,
            reach,
            keys,
            latest,
            cells,
            accumulators,
            distinct: (0..aggregates).map(|_| Distinct::default()).collect(),
        }
    }

    pub fn clear(&mut self) {
        *self = Self::new(self.anchor, self.reach, self.distinct.len());
    }

    /// Makes room for new keys, and fetches these keys' latest cells into the cache, side by side.
    pub fn prepare(&mut self, keys: &[usize]) {
        self.latest.resize(self.keys.count(), NONE);
        let latest = keys.iter().map(|&key| self.latest[key] as usize);
        let fetched =
            latest.filter_map(|at| Some((self.cells.get(at)?, self.accumulators.get(at * self.distinct.len())?)));
        std::hint::black_box(fetched.fold(0, |sum, (cell, total)| sum ^ cell.key ^ total.touch() as u32));
    }

    /// Merges accumulators into the cell of this key and span, which is made if it is new. Gives the cell's index.
    #[inline]
    pub fn absorb(&mut self, key: usize, span: Span, accumulators: &[Accumulator]) -> u32 {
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
    pub fn key_of(&self, cell: u32) -> &[u8] {
        self.keys.key(self.cells[cell as usize].key as usize)
    }

    /// Adds a distinct value to a cell. Gives the windows to which it is new, judged by this pane and its `neighbours`,
    /// or `None` if there are none.
    #[inline]
    pub fn add_value(
        &mut self,
        aggregate: usize,
        cell: u32,
        value: Value<'_>,
        neighbours: &[&Self],
    ) -> Option<Lacking> {
        let Cell { span, key, .. } = self.cells[cell as usize];
        let found = self.distinct[aggregate].find(value, |cell| self.cells[cell as usize].key == key);
        let mut lacking = Lacking { span, windows: span };
        match found {
            Err(vacancy) => self.distinct[aggregate].insert(vacancy, value, cell),
            Ok(id) => {
                let range = self.distinct[aggregate].range(id);
                let covered = self.windows_of(range);
                if covered.first <= span.first && span.last <= covered.last {
                    return None;
                }
                self.distinct[aggregate].range_mut(id)[usize::from(span.last > covered.last)] = cell;
                lacking.subtract(covered);
            }
        }
        for pane in neighbours {
            let distinct = &pane.distinct[aggregate];
            let has_key = |cell: u32| same_bytes(pane.key_of(cell), self.keys.key(key as usize));
            if let Ok(id) = distinct.find(value, has_key) {
                lacking.subtract(pane.windows_of(distinct.range(id)));
            }
        }
        (lacking.windows.first <= lacking.windows.last).then_some(lacking)
    }

    /// Counts a cell's value for the windows that lacked it.
    #[inline]
    pub fn credit(&mut self, aggregate: usize, cell: u32, Lacking { span, windows }: Lacking) {
        if windows.first <= windows.last {
            self.accumulators[cell as usize * self.distinct.len() + aggregate]
                .credit((windows != span).then_some(windows));
        }
    }

    /// A key's cells, latest first.
    pub fn cells_of(&self, key: usize) -> impl Iterator<Item = (Span, &[Accumulator])> {
        let (width, listed) = (self.distinct.len(), |at: u32| (at != NONE).then_some(at as usize));
        let cells = std::iter::successors(listed(self.latest[key]), move |at| listed(self.cells[*at].earlier));
        cells.map(move |at| (self.cells[at].span, &self.accumulators[at * width..][..width]))
    }

    /// How many distinct values all aggregates have together.
    pub fn value_count(&self) -> usize {
        self.distinct.iter().map(Distinct::count).sum()
    }

    /// The distinct value with this number: its aggregate, key and bytes, and the earliest and latest span that had it.
    pub fn value(&self, mut number: usize) -> (usize, &[u8], &[u8], [Span; 2]) {
        let mut aggregate = 0;
        while number >= self.distinct[aggregate].count() {
            (aggregate, number) = (aggregate + 1, number - self.distinct[aggregate].count());
        }
        let (range, value) = (self.distinct[aggregate].range(number), self.distinct[aggregate].value(number));
        (aggregate, self.key_of(range[0]), value, range.map(|cell| self.cells[cell as usize].span))
    }

    /// Adds to `totals` what some keys have in the window that ends at `end`. Each key comes as its index in `totals`
    /// and its number in the pane. A key that has rows in the window is marked in `found`.
    ///
    /// The keys' lists of cells are walked in step, so that their cache misses overlap.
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

    pub fn size_of_cells(&self) -> Size {
        let cells = self.keys.bytes() + size_of_val(self.latest.as_slice()) + size_of_val(self.cells.as_slice());
        Size::spillable(self.cells.len(), cells + Accumulator::bytes_of(&self.accumulators, self.distinct.len()))
    }

    pub fn size_of_values(&self) -> Size {
        self.distinct.iter().map(Distinct::size).sum()
    }

    pub fn size(&self) -> Size {
        [self.size_of_cells(), self.size_of_values()].into_iter().sum()
    }

    /// Writes the pane as partial aggregates. Distinct counts are left out, since replaying the values gives them
    /// again.
    pub fn snapshot(&self, groups: Groups, empty: &[Accumulator], journal: &mut Journal) {
        let width = empty.len();
        let wanted: Vec<bool> = self.keys.iter().map(|((), key)| groups.has(|| group_of(key))).collect();
        let mut record = |partial: Partial| (!partial.is_empty()).then(|| journal.record(&partial));
        for (cells, accumulators) in
            self.cells.chunks(SNAPSHOT_ROWS).zip(self.accumulators.chunks(SNAPSHOT_ROWS * width))
        {
            let mut partial = Partial::new(width);
            for (cell, own) in
                cells.iter().zip(accumulators.chunks(width)).filter(|(cell, _)| wanted[cell.key as usize])
            {
                let copies = partial.push_cell(self.keys.key(cell.key as usize), cell.span, empty);
                copies.iter_mut().zip(own).for_each(|(copy, own)| copy.merge(own));
            }
            record(partial);
        }
        let mut places = vec![NONE; self.cells.len()];
        for (aggregate, distinct) in self.distinct.iter().enumerate() {
            for values in distinct.chunks(SNAPSHOT_ROWS) {
                let values = values.filter(|(_, [first, _])| wanted[self.cells[*first as usize].key as usize]);
                let mut partial = Partial::new(width);
                for (value, [first, last]) in values.clone() {
                    for cell in [first, last].into_iter().take(if first == last { 1 } else { 2 }) {
                        let place = &mut places[cell as usize];
                        if *place == NONE {
                            *place = partial.spans.len() as u32;
                            partial.push_cell(self.key_of(cell), self.cells[cell as usize].span, empty);
                        }
                        partial.values[aggregate].cells.push(*place);
                        partial.values[aggregate].encoded.push(value);
                    }
                }
                values.flat_map(|(_, range)| range).for_each(|cell| places[cell as usize] = NONE);
                record(partial);
            }
        }
    }
}
