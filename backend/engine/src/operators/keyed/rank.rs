//! The first rows of each key by some order.
//!
//! When a key's leading rows may change, they are noted. At the next flush they are compared with the leading rows
//! of that time, and only the difference is reported.

use std::mem;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use weir_columns::Cell;
use weir_model::time::Millis;
use weir_plan::{Numbering, Rank};

use super::{
    Collector, KeyedOperator, Rows, passed,
    row_set::{Row, RowSet},
    time_at,
};
use crate::{
    operators::Step,
    state::{KeyedState, encode},
};

pub fn step(rank: &Rank) -> Step {
    let rank = rank.clone();
    super::step(vec![rank.sorting.key.clone()], move || {
        Ok(Ranker { rows: RowSet::sorted(0, &rank.sorting), rank: rank.clone(), pending: IndexMap::default() })
    })
}

struct Ranker {
    rank: Rank,
    rows: RowSet,
    pending: IndexMap<Box<[u8]>, Pending, RandomState>,
}

/// A key that has had rows since the last flush.
struct Pending {
    before: Leaders,
    /// Whether any of those rows was among the leaders, or ahead of them.
    has_changed: bool,
    time: Millis,
}

#[derive(Default)]
struct Leaders {
    /// Encoded results.
    rows: Vec<Vec<u8>>,
    /// The sort key after which no row has a place, if all places are taken.
    cutoff: Option<Vec<u8>>,
    /// How many entries of the state they fill.
    entries: usize,
}

impl KeyedOperator for Ranker {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, _: &mut Collector<'_>) -> usize {
        let (batch, columns, mut entry) = (input.batch, input.batch.all_cells(), Row::default());
        for row in input.rows.clone() {
            let key = input.keys.get(row);
            let at = self.pending.get_index_of(key).unwrap_or_else(|| {
                let pending = Pending { before: self.leaders(state, key), has_changed: false, time: Millis::MIN };
                self.pending.insert_full(key.into(), pending).0
            });
            let pending = &mut self.pending[at];
            self.rows.name(&columns, row, &mut entry);
            let has_a_chance = pending.before.cutoff.as_ref().is_none_or(|cutoff| entry.order() <= cutoff.as_slice());
            if (has_a_chance || self.rank.retracts) && entry.apply(batch.weight(row), state, key) {
                (pending.has_changed, pending.time) =
                    (pending.has_changed || has_a_chance, pending.time.max(batch.times[row]));
            }
        }
        input.rows.end
    }

    fn pending(&self) -> usize {
        self.pending.len()
    }

    fn flush(&mut self, state: &mut KeyedState, out: &mut Collector<'_>) {
        for (key, pending) in mem::take(&mut self.pending).into_iter().filter(|(_, pending)| pending.has_changed) {
            let after = self.leaders(state, &key);
            if !self.rank.retracts {
                let behind: Vec<_> =
                    self.rows.rows(state, &key).skip(after.entries).map(|it| it.name.to_vec()).collect();
                behind.iter().for_each(|name| state.remove(&key, name));
            }
            if let Some(closing) = self.rank.closing {
                state.set_timer(&key, passed(time_at(&key, closing.place), closing.delay));
            }
            if !self.rank.closing.is_some_and(|closing| closing.once) {
                push_difference(pending.before.rows, after.rows, pending.time, out);
            }
        }
    }

    fn on_timer(&mut self, key: &[u8], _: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
        if let Some(closing) = self.rank.closing.filter(|closing| closing.once) {
            self.leaders(state, key).rows.iter().for_each(|row| out.push(&[row], time_at(key, closing.place) - 1, 1));
        }
        state.clear(key);
    }
}

impl Ranker {
    fn leaders(&self, state: &KeyedState, key: &[u8]) -> Leaders {
        let (mut leaders, mut places, mut last) = (Leaders::default(), Places::default(), None);
        'entries: for row in self.rows.rows(state, key) {
            for copy in 0..row.count {
                let is_peer = last.as_ref().is_some_and(|last: &Row<&[u8]>| last.order() == row.order());
                let mut next = places;
                next.advance(is_peer);
                if next.of(self.rank.numbering) > self.rank.limit {
                    break 'entries;
                }
                let mut result = row.cells().to_vec();
                if self.rank.with_place {
                    encode(Cell::Int(next.of(self.rank.numbering) as i64), &mut result);
                }
                leaders.rows.push(result);
                (places, last, leaders.entries) = (next, Some(row.clone()), leaders.entries + usize::from(copy == 0));
            }
        }
        places.advance(false);
        let is_full = places.of(self.rank.numbering) > self.rank.limit;
        Leaders { cutoff: last.filter(|_| is_full).map(|last| last.order().to_vec()), ..leaders }
    }
}

/// The place of the latest row, by each way of numbering.
#[derive(Clone, Copy, Default, serde::Serialize, serde::Deserialize)]
pub struct Places {
    row_number: u64,
    rank: u64,
    dense_rank: u64,
}

impl Places {
    /// Goes on to the next row, which may be a peer of the last.
    pub fn advance(&mut self, is_peer: bool) {
        self.row_number += 1;
        if !is_peer {
            (self.rank, self.dense_rank) = (self.row_number, self.dense_rank + 1);
        }
    }

    pub fn of(self, numbering: Numbering) -> u64 {
        match numbering {
            Numbering::RowNumber => self.row_number,
            Numbering::Rank => self.rank,
            Numbering::DenseRank => self.dense_rank,
        }
    }
}

/// Takes back the encoded rows that are only in `before`, and then adds those that are only in `after`.
pub fn push_difference(mut before: Vec<Vec<u8>>, mut after: Vec<Vec<u8>>, time: Millis, out: &mut Collector<'_>) {
    before.sort_unstable();
    after.sort_unstable();
    let (mut before, mut added) = (before.into_iter().peekable(), Vec::new());
    for row in after {
        while let Some(gone) = before.next_if(|old| *old < row) {
            out.push(&[&gone], time, -1);
        }
        if before.next_if_eq(&row).is_none() {
            added.push(row);
        }
    }
    before.for_each(|gone| out.push(&[&gone], time, -1));
    added.iter().for_each(|row| out.push(&[row], time, 1));
}
