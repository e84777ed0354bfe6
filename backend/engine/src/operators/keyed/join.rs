//! Joins. Each side's rows are kept by key, and a new row meets the other side's.
//!
//! A row that is taken back meets the same partners, with a negative weight, so inserts and deletes are one
//! piece of code. Each stored row counts its partners. When that count leaves or reaches zero, the row's
//! result *on its own* changes: its padding with nulls in an outer join, or whether it passes a semi or anti join.

use std::{mem, ops::Range};

use weir_columns::Cell;
use weir_model::time::Millis;
use weir_plan::{Edge, Join, JoinKind, TimeBounds};

use super::{
    Collector, KeyedOperator, Rows,
    pairs::{PAIRS_AT_A_TIME, Pairs},
    passed,
    row_set::{Row, RowList, RowSet},
    time_at,
};
use crate::{
    operators::Step,
    state::{KeyTable, KeyedState, encoded},
};

pub fn step(join: &Join, pair: &Edge) -> Step {
    let (join, pair) = (join.clone(), pair.clone());
    super::step(join.on.keys.to_vec(), move || {
        Ok(Joiner {
            sides: [0, 1].map(|side| RowSet::by_time(side as u8, join.bounds.map(|bounds| bounds.columns[side]))),
            nulls: join.on.widths.map(|width| encoded(std::iter::repeat_n(Cell::Null, width))),
            pairs: Pairs::new(&join.on, &pair)?,
            join: join.clone(),
            probes: Probes::default(),
        })
    })
}

struct Joiner {
    join: Join,
    sides: [RowSet; 2],
    /// A row of nulls for each side.
    nulls: [Vec<u8>; 2],
    pairs: Pairs,
    /// Kept from batch to batch for its buffers.
    probes: Probes,
}

/// Rows that have come in, and the stored rows of the other side that they may pair with.
#[derive(Default)]
struct Probes {
    rows: RowList,
    candidates: RowList,
    /// The pairs to check, as an index into `rows` and one into `candidates`, in the order of `rows`.
    pairs: Vec<(usize, usize)>,
}

impl KeyedOperator for Joiner {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, out: &mut Collector<'_>) -> usize {
        let Rows { side, batch, keys, .. } = input;
        let (first, mut probes) = (input.rows.start, mem::take(&mut self.probes));
        self.probe(&input, state, &mut probes);
        let Probes { rows, candidates, pairs } = &probes;
        let cells = pairs.iter().map(|&(own, other)| {
            (in_order(side, rows.get(own).into_cells(), candidates.get(other).into_cells()), batch.weight(first + own))
        });
        let (verdicts, mut end) = (self.pairs.check(cells, out.context), 0);
        for (at, row) in (first..first + rows.count()).enumerate() {
            let (mut entry, key, time, weight) = (rows.get(at), keys.get(row), batch.times[row], batch.weight(row));
            let start = end;
            end += pairs[start..].iter().take_while(|(own, _)| *own == at).count();
            let partners = (start..end).filter(|at| verdicts[*at]).map(|at| candidates.get(pairs[at].1));
            if !self.pairs.can_match(key) {
                self.emit_alone(side, entry.cells(), false, time, weight, out);
                continue;
            }
            entry.partners = partners.clone().map(|other| other.count).sum();
            if !entry.apply(weight, state, key) {
                continue;
            }
            if let Some(bounds) = self.join.bounds {
                state.set_timer(key, self.timer(side, time_at(entry.cells(), bounds.columns[side]), bounds));
            }
            self.emit_alone_now(side, entry.cells(), entry.partners > 0, time, weight, out);
            for other in partners {
                if self.join.kind.gives_pairs() {
                    out.push(&in_order(side, entry.cells(), other.cells()), time, weight * other.count);
                }
                self.count_partner(1 - side, &other, (key, time, weight), state, out);
            }
        }
        self.probes = probes;
        first + self.probes.rows.count()
    }

    fn on_timer(&mut self, key: &[u8], watermark: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
        let Some(bounds) = self.join.bounds else { return };
        for (side, rows) in self.sides.iter().enumerate() {
            let time_of = |cells: &[u8]| time_at(cells, bounds.columns[side]);
            let (mut next, mut expired) = (None, mem::take(&mut self.probes.rows));
            expired.clear();
            for row in rows.rows(state, key) {
                next = Some(time_of(row.cells())).filter(|time| passed(*time, bounds.retention(side)) > watermark);
                if next.is_some() {
                    break;
                }
                if bounds.once && row.partners == 0 {
                    self.emit_alone(side, row.cells(), false, time_of(row.cells()), row.count, out);
                }
                expired.push(&row);
            }
            (0..expired.count()).for_each(|at| state.remove(key, expired.get(at).name));
            self.probes.rows = expired;
            next.into_iter().for_each(|time| state.set_timer(key, self.timer(side, time, bounds)));
        }
    }
}

impl Joiner {
    /// Finds the stored rows that each new one may pair with. The other side cannot change meanwhile.
    fn probe(&self, input: &Rows<'_>, state: &KeyedState, Probes { rows, candidates, pairs }: &mut Probes) {
        let (side, columns, mut entry) = (input.side, input.batch.all_cells(), Row::default());
        // Without bounds in time, all rows of a key have the same candidates.
        let (mut known_keys, mut known) = (KeyTable::with_capacity(input.rows.len()), Vec::<Range<usize>>::new());
        rows.clear();
        candidates.clear();
        pairs.clear();
        for row in input.rows.clone() {
            let (key, others, first) = (input.keys.get(row), &self.sides[1 - side], candidates.count());
            self.sides[side].name(&columns, row, &mut entry);
            let own = if let Some(bounds) = self.join.bounds {
                let (time, (back, ahead)) = (time_at(entry.cells(), bounds.columns[side]), bounds.reach(side));
                let times = (time.saturating_add(back), time.saturating_add(ahead));
                others.between(times, state, key).for_each(|other| candidates.push(&other));
                first..candidates.count()
            } else {
                let (number, is_new) = known_keys.intern((), key);
                if is_new {
                    others.rows(state, key).for_each(|other| candidates.push(&other));
                    known.push(first..candidates.count());
                }
                known[number].clone()
            };
            pairs.extend(own.map(|other| (rows.count(), other)));
            rows.push(&entry);
            if pairs.len() >= PAIRS_AT_A_TIME {
                break;
            }
        }
    }

    /// When the timer for a row of this time is due. A timer that only frees rows is rounded up, so that it frees
    /// several at once.
    fn timer(&self, side: usize, time: Millis, bounds: TimeBounds) -> Millis {
        let due = passed(time, bounds.retention(side));
        let step = if self.join.kind.keeps_unmatched(side) { 1 } else { (bounds.retention(side) / 8).max(1) };
        due.saturating_add(due.saturating_neg().rem_euclid(step))
    }

    /// Notes that a stored row has gained or lost a partner.
    fn count_partner(
        &self,
        side: usize,
        row: &Row<&[u8]>,
        (key, time, weight): (&[u8], Millis, i64),
        state: &mut KeyedState,
        out: &mut Collector<'_>,
    ) {
        let kind = self.join.kind;
        if !(kind.keeps_unmatched(side) || (kind == JoinKind::Semi && side == 0)) {
            return;
        }
        let mut before = 0;
        row.update(state, key, |stored| (before, stored.partners) = (stored.partners, stored.partners + weight));
        let had_some = before > 0;
        if had_some != (before + weight > 0) {
            self.emit_alone_now(side, row.cells(), had_some, time, -row.count, out);
            self.emit_alone_now(side, row.cells(), !had_some, time, row.count, out);
        }
    }

    /// Like `emit_alone`, but if the join reports each row only once, a row without a partner is left to its timer: a
    /// partner may still come.
    fn emit_alone_now(
        &self,
        side: usize,
        row: &[u8],
        matched: bool,
        time: Millis,
        weight: i64,
        out: &mut Collector<'_>,
    ) {
        if matched || !self.join.bounds.is_some_and(|bounds| bounds.once) {
            self.emit_alone(side, row, matched, time, weight, out);
        }
    }

    /// Gives a row's result on its own, if this kind of join has one.
    fn emit_alone(&self, side: usize, row: &[u8], matched: bool, time: Millis, weight: i64, out: &mut Collector<'_>) {
        match (self.join.kind, side, matched) {
            (JoinKind::Mark, 0, _) => out.push(&[row, &encoded([Cell::Int(matched.into())])], time, weight),
            (JoinKind::Semi, 0, true) | (JoinKind::Anti, 0, false) => out.push(&[row], time, weight),
            (kind, _, false) if kind.keeps_unmatched(side) => {
                out.push(&in_order(side, row, &self.nulls[1 - side]), time, weight)
            }
            _ => {}
        }
    }
}

/// A row of `side` and one of the other, as left and right.
fn in_order<'a>(side: usize, own: &'a [u8], other: &'a [u8]) -> [&'a [u8]; 2] {
    if side == 0 { [own, other] } else { [other, own] }
}
