//! The rows that one key of a count window holds, with their aggregates kept ready.
//!
//! Rows join at one end and leave at the other. The aggregates of the newer rows are one running total;
//! each older row has the total of itself and the older rows after it. So a row is added twice at most,
//! however often the window fires.

use std::collections::{HashMap, VecDeque};

use weir_columns::Cell;
use weir_model::time::Millis;
use weir_plan::{Function, WindowCall};

use super::{Spec, accumulator::Accumulator};
use crate::state::{decode, encode};

/// What bookkeeping takes for a row, beside its aggregates.
const ROW_OVERHEAD: usize = 48;

/// One key's rows in a count window, with running totals.
#[derive(Default)]
pub struct Recent {
    /// Each row's time and its encoded cells: an argument for each aggregate, and then the indices of any aggregates
    /// that an edit added after the row came.
    pub rows: VecDeque<(Millis, Box<[u8]>)>,
    /// The oldest row's totals are last.
    older: Vec<Accumulator>,
    newer: Vec<Accumulator>,
    /// How many rows have each value, by the index of the aggregate that counts distinct ones.
    values: Vec<HashMap<Box<[u8]>, u32>>,
}

fn counts_values(aggregate: &WindowCall) -> bool {
    matches!(aggregate.function, Function::CountDistinct | Function::ApproxCountDistinct)
}

fn is_percentile(aggregate: &WindowCall) -> bool {
    matches!(aggregate.function, Function::ApproxPercentile(_))
}

/// Empty totals that are small enough to keep for each row. A count stands in for sketches and distinct counts.
fn small_totals(spec: &Spec) -> impl Iterator<Item = Accumulator> {
    let small = |(aggregate, empty): (&WindowCall, &Accumulator)| {
        if counts_values(aggregate) || is_percentile(aggregate) { Accumulator::Count(0) } else { empty.clone() }
    };
    spec.aggregates.iter().zip(&spec.empty).map(small)
}

fn add_row(totals: &mut [Accumulator], arguments: &[u8]) {
    let mut cells = decode(arguments);
    totals.iter_mut().zip(&mut cells).filter(|(_, cell)| *cell != Cell::Null).for_each(|(total, cell)| total.add(cell));
    cells.filter_map(|place| place.as_number()).for_each(|place| totals[place as usize] = Accumulator::Unknown);
}

/// Adapts a row's `stored` arguments to an edit of the aggregates. `places` has each aggregate's old index, or `None`
/// for a new one.
pub fn rearranged(arguments: &[u8], stored: usize, places: &[Option<usize>]) -> Vec<u8> {
    let (cells, mut bytes) = (Vec::from_iter(decode(arguments)), Vec::new());
    places.iter().for_each(|place| encode(place.map_or(Cell::Null, |at| cells[at]), &mut bytes));
    let is_unknown = |place: &Option<usize>| place.is_none_or(|at| cells[stored..].contains(&Cell::Int(at as i64)));
    (0..).zip(places).filter(|(_, place)| is_unknown(place)).for_each(|(at, _)| encode(Cell::Int(at), &mut bytes));
    bytes
}

impl Recent {
    pub fn row_bytes(arguments: &[u8], spec: &Spec) -> usize {
        ROW_OVERHEAD + arguments.len() + size_of_val(spec.empty.as_slice())
    }

    pub fn push(&mut self, time: Millis, arguments: &[u8], spec: &Spec) {
        if self.newer.is_empty() {
            self.newer.extend(small_totals(spec));
        }
        add_row(&mut self.newer, arguments);
        self.for_values(arguments, spec, |counts, value| match counts.get_mut(value) {
            Some(rows) => *rows += 1,
            None => _ = counts.insert(value.into(), 1),
        });
        self.rows.push_back((time, arguments.into()));
    }

    /// Drops the oldest row, and gives the bytes that frees.
    pub fn pop(&mut self, spec: &Spec) -> usize {
        if self.older.is_empty() {
            let mut totals: Vec<Accumulator> = small_totals(spec).collect();
            for (_, arguments) in self.rows.iter().rev() {
                add_row(&mut totals, arguments);
                self.older.extend_from_slice(&totals);
            }
            self.newer.clear();
        }
        let Some((_, arguments)) = self.rows.pop_front() else { return 0 };
        self.older.truncate(self.older.len() - spec.empty.len());
        self.for_values(&arguments, spec, |counts, value| match counts.get_mut(value) {
            Some(rows @ 2..) => *rows -= 1,
            _ => _ = counts.remove(value),
        });
        Self::row_bytes(&arguments, spec)
    }

    /// Drops all rows, and gives the bytes that frees.
    pub fn clear(&mut self, spec: &Spec) -> usize {
        std::mem::take(self).rows.iter().map(|(_, arguments)| Self::row_bytes(arguments, spec)).sum()
    }

    fn for_values(
        &mut self,
        arguments: &[u8],
        spec: &Spec,
        mut update: impl FnMut(&mut HashMap<Box<[u8]>, u32>, &[u8]),
    ) {
        if !spec.aggregates.iter().any(counts_values) {
            return;
        }
        self.values.resize_with(spec.aggregates.len(), HashMap::new);
        for ((aggregate, counts), cell) in spec.aggregates.iter().zip(&mut self.values).zip(decode(arguments)) {
            if counts_values(aggregate) && cell != Cell::Null {
                let mut value = Vec::new();
                encode(cell, &mut value);
                update(counts, &value);
            }
        }
    }

    /// Replaces `totals` with the aggregates of all rows.
    pub fn total(&self, spec: &Spec, totals: &mut Vec<Accumulator>) {
        totals.clear();
        totals.extend(small_totals(spec));
        for part in [&self.newer, &self.older[self.older.len().saturating_sub(totals.len())..]] {
            totals.iter_mut().zip(part).for_each(|(total, part)| total.merge(part));
        }
        for (at, aggregate) in spec.aggregates.iter().enumerate() {
            if matches!(totals[at], Accumulator::Unknown) {
                continue;
            } else if counts_values(aggregate) {
                totals[at] = Accumulator::Count(self.values.get(at).map_or(0, HashMap::len) as u64);
            } else if is_percentile(aggregate) {
                totals[at] = spec.empty[at].clone();
                let cells = self.rows.iter().filter_map(|(_, arguments)| decode(arguments).nth(at));
                cells.filter(|cell| *cell != Cell::Null).for_each(|cell| totals[at].add(cell));
            }
        }
    }
}
