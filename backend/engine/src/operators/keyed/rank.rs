//! The first rows of each key by some order.
//!
//! New rows wait in one buffer. At the next flush each key's leading rows are found before and after them, and only
//! the difference is reported. Where no row is taken back, the state holds only the leaders, and a row that ranks
//! behind them is dropped as it comes.

use std::{cmp::Ordering, mem};

use itertools::Itertools;
use weir_model::time::Millis;
use weir_plan::{Numbering, Rank};

use super::{
    BYTES_PER_PENDING, Collector, KeyedOperator, Rows, not_among, passed,
    row_set::{Row, RowList, RowSet},
    time_at,
};
use crate::{
    operators::Step,
    state::{Key, KeyTable, KeyedState, WARM_KEYS, encoded_int},
};

pub fn step(rank: &Rank) -> Step {
    let rank = rank.clone();
    super::step(vec![rank.sorting.key.clone()], move || {
        let (keys, pending, rows, owners, before, after) = Default::default();
        Ok(Ranker {
            set: RowSet::sorted(0, &rank.sorting),
            rank: rank.clone(),
            keys,
            pending,
            rows,
            owners,
            before,
            after,
        })
    })
}

struct Ranker {
    rank: Rank,
    set: RowSet,
    /// Numbers the keys that have had rows since the last flush. The number is the key's index in `pending`.
    keys: KeyTable,
    pending: Vec<Pending>,
    /// The rows since the last flush, with their weights as counts.
    /// `owners` has each row's key number and index in `rows`.
    rows: RowList,
    owners: Vec<(u32, u32)>,
    /// Kept from key to key for their buffers.
    before: Leaders,
    after: Leaders,
}

struct Pending {
    /// A row whose sort key is greater than this can be dropped.
    cutoff: Option<Key>,
    /// How many rows were kept since the cutoff last moved, and the greatest sort key among them.
    kept: u64,
    worst: Key,
    time: Millis,
}

impl Pending {
    /// Notes a row that is kept. After `limit` such rows, the worst of them becomes the cutoff.
    #[inline]
    fn keep(&mut self, order: &[u8], rank: &Rank) {
        // A row that may be taken back rules nothing out. Under `dense_rank`, many rows may fill just one place.
        if rank.retracts || (rank.numbering == Numbering::DenseRank && rank.limit > 1) {
            return;
        }
        if order > self.worst.as_slice() {
            self.worst = Key::from_slice(order);
        }
        self.kept += 1;
        if self.kept == rank.limit {
            (self.cutoff, self.kept) = (Some(mem::take(&mut self.worst)), 0);
        }
    }
}

impl KeyedOperator for Ranker {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, _: &mut Collector<'_>) -> usize {
        let (batch, columns, mut entry) = (input.batch, input.batch.all_cells(), Row::default());
        self.keys.number_each(input.keys, input.rows.clone(), |row, number, is_new| {
            if is_new {
                let stored = self.set.rows(state, input.keys.get(row));
                let cutoff = (!self.rank.retracts).then(|| self.before.gather(stored, &self.rank).cutoff()).flatten();
                self.pending.push(Pending {
                    cutoff: cutoff.map(Key::from_slice),
                    kept: 0,
                    worst: Key::new(),
                    time: Millis::MIN,
                });
            }
            let pending = &mut self.pending[number];
            self.set.begin_name(&columns, row, &mut entry);
            if pending.cutoff.as_ref().is_none_or(|cutoff| entry.order() <= cutoff.as_slice()) {
                pending.keep(entry.order(), &self.rank);
                self.set.finish_name(&columns, row, &mut entry);
                (entry.count, pending.time) = (batch.weight(row), pending.time.max(batch.times[row]));
                self.owners.push((number as u32, self.rows.count() as u32));
                self.rows.push(&entry);
            }
        });
        input.rows.end
    }

    fn pending(&self) -> usize {
        self.pending.len().max(self.rows.count()).max(self.rows.bytes() / BYTES_PER_PENDING)
    }

    fn flush(&mut self, state: &mut KeyedState, out: &mut Collector<'_>) {
        let (keys, pending) = (mem::take(&mut self.keys), mem::take(&mut self.pending));
        let (rows, mut owners, mut own) = (mem::take(&mut self.rows), mem::take(&mut self.owners), Vec::new());
        owners.sort_unstable_by_key(|(key, row)| u64::from(*key) << 32 | u64::from(*row));
        for some in Vec::from_iter(owners.chunk_by(|a, b| a.0 == b.0)).chunks(WARM_KEYS) {
            state.warm(some.iter().map(|of_key| keys.key(of_key[0].0 as usize)));
            for of_key in some {
                let (key, time) = (keys.key(of_key[0].0 as usize), pending[of_key[0].0 as usize].time);
                own.clear();
                own.extend(of_key.iter().map(|(_, row)| rows.get(*row as usize)));
                self.apply(&mut own, state, key);
                if let Some(closing) = self.rank.closing {
                    state.set_timer(key, passed(time_at(key, closing.place), closing.delay));
                }
                if !self.rank.closing.is_some_and(|closing| closing.once) {
                    self.before
                        .not_among(&self.after, self.rank.with_place)
                        .for_each(|it| self.push(it, time, -1, out));
                    self.after.not_among(&self.before, self.rank.with_place).for_each(|it| self.push(it, time, 1, out));
                }
            }
        }
    }

    fn on_timer(&mut self, key: &[u8], _: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
        if let Some(closing) = self.rank.closing.filter(|closing| closing.once) {
            self.after.gather(self.set.rows(state, key), &self.rank);
            self.after.iter().for_each(|leader| self.push(leader, time_at(key, closing.place) - 1, 1, out));
        }
        state.clear(key);
    }
}

impl Ranker {
    /// Changes the state by a key's new rows, and leaves its old and new leaders in `before` and `after`.
    fn apply(&mut self, rows: &mut [Row<&[u8]>], state: &mut KeyedState, key: &[u8]) {
        let Self { rank, set, before, after, .. } = self;
        before.gather(set.rows(state, key), rank);
        if rank.retracts {
            rows.iter().for_each(|row| _ = row.apply(row.count, state, key));
            after.gather(set.rows(state, key), rank);
            return;
        }
        rows.sort_unstable_by_key(|row| row.name);
        after.gather(before.iter().map(|(row, _)| row).merge_by(rows.iter().cloned(), |a, b| a.name <= b.name), rank);
        before.not_among(after, false).for_each(|(row, _)| _ = row.apply(-1, state, key));
        after.not_among(before, false).for_each(|(row, _)| _ = row.apply(1, state, key));
    }

    fn push(&self, (row, place): Leader<'_>, time: Millis, weight: i64, out: &mut Collector<'_>) {
        let (place, length) = encoded_int(place as i64);
        out.push(&[row.cells(), &place[..if self.rank.with_place { length } else { 0 }]], time, weight);
    }
}

/// The rows of one key that have a place, in order. A row that is there twice stands twice.
#[derive(Default)]
struct Leaders {
    rows: RowList,
    places: Vec<u64>,
    is_full: bool,
}

/// A row with its place.
type Leader<'a> = (Row<&'a [u8]>, u64);

impl Leaders {
    /// Replaces the leaders with the first of these sorted rows.
    fn gather<'a>(&mut self, rows: impl Iterator<Item = Row<&'a [u8]>>, rank: &Rank) -> &Self {
        let mut places = Places::default();
        self.rows.clear();
        self.places.clear();
        let copies = |mut row: Row<&'a [u8]>| {
            let count = mem::replace(&mut row.count, 1);
            std::iter::repeat_n(row, count as usize)
        };
        for row in rows.flat_map(copies) {
            places.advance(self.last_order() == Some(row.order()));
            if places.of(rank.numbering) > rank.limit {
                break;
            }
            self.rows.push(&row);
            self.places.push(places.of(rank.numbering));
        }
        places.advance(false);
        self.is_full = places.of(rank.numbering) > rank.limit;
        self
    }

    fn last_order(&self) -> Option<&[u8]> {
        Some(self.rows.get(self.places.len().checked_sub(1)?).into_order())
    }

    /// The sort key after which no row has a place, if all places are taken.
    fn cutoff(&self) -> Option<&[u8]> {
        self.last_order().filter(|_| self.is_full)
    }

    fn iter(&self) -> impl Iterator<Item = Leader<'_>> {
        self.places.iter().enumerate().map(|(at, place)| (self.rows.get(at), *place))
    }

    /// The leaders that are not in `others`. With `by_place`, a leader whose place has changed counts as well.
    fn not_among<'a>(&'a self, others: &'a Self, by_place: bool) -> impl Iterator<Item = Leader<'a>> {
        let order = move |(a, own): &Leader<'_>, (b, other): &Leader<'_>| {
            a.name.cmp(b.name).then(if by_place { own.cmp(other) } else { Ordering::Equal })
        };
        not_among(self.iter(), others.iter(), order)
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
