//! The first rows of each key by some order.
//!
//! When a key's leading rows may change, they are noted. At the next flush they are compared with the leading rows
//! of that time, and only the difference is reported. Where no row is taken back, new rows first compete among
//! themselves, and only those that may still have a place reach the state.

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
    state::{Key, KeyedState, encode},
};

pub fn step(rank: &Rank) -> Step {
    let rank = rank.clone();
    super::step(vec![rank.sorting.key.clone()], move || {
        Ok(Ranker {
            rows: RowSet::sorted(0, &rank.sorting),
            rank: rank.clone(),
            pending: IndexMap::default(),
            waiting: 0,
        })
    })
}

/// The most contenders that wait under one key.
const MAX_CONTENDERS: usize = 32;

struct Ranker {
    rank: Rank,
    rows: RowSet,
    pending: IndexMap<Key, Pending, RandomState>,
    /// How many contenders all keys have.
    waiting: usize,
}

/// A key that has had rows since the last flush.
struct Pending {
    before: Leaders,
    /// New rows that are not yet in the state.
    contenders: Vec<Row>,
    /// Whether a row was added or taken back at or before the cutoff, so that the leaders may have changed.
    has_changed: bool,
    time: Millis,
}

#[derive(Default)]
struct Leaders {
    /// Encoded results.
    rows: Vec<Vec<u8>>,
    /// The sort key after which no row has a place, if all places are taken.
    cutoff: Option<Vec<u8>>,
    /// How many entries of the state the leaders fill. Equal rows share an entry.
    entries: usize,
    /// Whether the state has rows after the leaders.
    has_more: bool,
}

impl KeyedOperator for Ranker {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, _: &mut Collector<'_>) -> usize {
        let (batch, columns, mut entry) = (input.batch, input.batch.all_cells(), Row::default());
        let most_contenders = self.rank.limit.saturating_mul(2).clamp(4, MAX_CONTENDERS as u64) as usize;
        for row in input.rows.clone() {
            let key = input.keys.get(row);
            let at = self.pending.get_index_of(key).unwrap_or_else(|| {
                let before = self.leaders(state, key);
                let pending = Pending { before, contenders: Vec::new(), has_changed: false, time: Millis::MIN };
                self.pending.insert_full(Key::from_slice(key), pending).0
            });
            let pending = &mut self.pending[at];
            self.rows.begin_name(&columns, row, &mut entry);
            let has_a_chance = pending.before.cutoff.as_ref().is_none_or(|cutoff| entry.order() <= cutoff.as_slice());
            if !has_a_chance && !self.rank.retracts {
                continue;
            }
            self.rows.finish_name(&columns, row, &mut entry);
            if !self.rank.retracts {
                self.waiting -= pending.contenders.len();
                pending.contenders.push(entry.clone());
                if pending.contenders.len() >= most_contenders {
                    pending.drop_losers(&self.rank);
                }
                if pending.contenders.len() >= most_contenders {
                    pending.store(state, key);
                }
                self.waiting += pending.contenders.len();
            } else if !entry.apply(batch.weight(row), state, key) {
                continue;
            }
            pending.has_changed |= has_a_chance;
            pending.time = pending.time.max(batch.times[row]);
        }
        input.rows.end
    }

    fn pending(&self) -> usize {
        self.pending.len().max(self.waiting)
    }

    fn flush(&mut self, state: &mut KeyedState, out: &mut Collector<'_>) {
        self.waiting = 0;
        for (key, mut pending) in mem::take(&mut self.pending).into_iter().filter(|(_, pending)| pending.has_changed) {
            pending.drop_losers(&self.rank);
            pending.store(state, &key);
            let after = self.leaders(state, &key);
            if after.has_more && !self.rank.retracts {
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

impl Pending {
    /// Drops the contenders that rank beyond the limit even among the contenders alone, and tightens the cutoff.
    fn drop_losers(&mut self, rank: &Rank) {
        if self.contenders.len() as u64 <= rank.limit {
            return;
        }
        self.contenders.sort_unstable_by(|a, b| a.name.cmp(&b.name));
        let (rows, mut places) = (&self.contenders, Places::default());
        let has_lost = |at: &usize| {
            places.advance(*at > 0 && rows[at - 1].order() == rows[*at].order());
            places.of(rank.numbering) > rank.limit
        };
        if let Some(first_loser) = (0..rows.len()).find(has_lost) {
            rows[first_loser].order().clone_into(self.before.cutoff.get_or_insert_default());
            self.contenders.truncate(first_loser);
        }
    }

    fn store(&mut self, state: &mut KeyedState, key: &[u8]) {
        self.contenders.drain(..).for_each(|row| _ = row.apply(1, state, key));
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
                    leaders.has_more = true;
                    break 'entries;
                }
                let mut result = Vec::with_capacity(row.cells().len() + 9);
                result.extend_from_slice(row.cells());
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
