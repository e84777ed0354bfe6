//! Joins. Each side's rows are kept by key, and a new row meets the other side's.
//!
//! A row that is taken back meets the same partners, with a negative weight, so inserts and deletes are one
//! piece of code. Each stored row counts its partners. When that count leaves or reaches zero, the row's
//! result *on its own* changes: its padding with nulls in an outer join, or whether it passes a semi or anti join.

use weir_columns::Cell;
use weir_model::time::Millis;
use weir_plan::{Edge, Join, JoinKind};

use super::{
    Collector, KeyedOperator, Rows,
    pairs::{PAIRS_AT_A_TIME, Pairs},
    passed,
    row_set::{Row, RowSet},
    time_at,
};
use crate::{
    operators::Step,
    state::{KeyedState, encoded},
};

pub fn step(join: &Join, pair: &Edge) -> Step {
    let (join, pair) = (join.clone(), pair.clone());
    super::step(join.on.keys.to_vec(), move || {
        Ok(Joiner {
            sides: [0, 1].map(|side| RowSet::by_time(side as u8, join.bounds.map(|bounds| bounds.columns[side]))),
            nulls: join.on.widths.map(|width| encoded(std::iter::repeat_n(Cell::Null, width))),
            pairs: Pairs::new(&join.on, &pair)?,
            join: join.clone(),
        })
    })
}

struct Joiner {
    join: Join,
    sides: [RowSet; 2],
    /// A row of nulls for each side.
    nulls: [Vec<u8>; 2],
    pairs: Pairs,
}

/// A row that has come in, and how many rows of the other side it may pair with.
struct Probe {
    row: usize,
    entry: Row,
    candidates: usize,
}

impl KeyedOperator for Joiner {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, out: &mut Collector<'_>) -> usize {
        let Rows { side, batch, keys, .. } = input;
        let (probes, mut candidates) = self.probe(&input, state);
        let probe_of = probes.iter().flat_map(|probe| std::iter::repeat_n(probe, probe.candidates));
        let pairs: Vec<_> = probe_of
            .zip(&candidates)
            .map(|(probe, other)| (in_order(side, probe.entry.cells(), other.cells()), batch.weight(probe.row)))
            .collect();
        let mut verdicts = self.pairs.check(pairs.iter().copied(), out.context).into_iter();
        let (mut candidates, end) = (candidates.iter_mut(), probes.last().map_or(0, |probe| probe.row + 1));
        for Probe { row, mut entry, candidates: count } in probes {
            let (key, time, weight) = (keys.get(row), batch.times[row], batch.weight(row));
            let partners = candidates.by_ref().zip(verdicts.by_ref()).take(count);
            let partners: Vec<&mut Row> = partners.filter_map(|(other, meets)| meets.then_some(other)).collect();
            if !self.pairs.can_match(key) {
                self.emit_alone(side, entry.cells(), false, time, weight, out);
                continue;
            }
            entry.load(state, key);
            if entry.count + weight < 0 {
                continue;
            }
            (entry.count, entry.partners) = (entry.count + weight, partners.iter().map(|other| other.count).sum());
            entry.store(state, key);
            if let Some(bounds) = self.join.bounds {
                state.set_timer(key, passed(time_at(entry.cells(), bounds.columns[side]), bounds.retention(side)));
            }
            self.emit_alone_now(side, entry.cells(), entry.partners > 0, time, weight, out);
            for other in partners {
                if self.join.kind.gives_pairs() {
                    out.push(&in_order(side, entry.cells(), other.cells()), time, weight * other.count);
                }
                self.count_partner(1 - side, other, (key, time, weight), state, out);
            }
        }
        end
    }

    fn on_timer(&mut self, key: &[u8], watermark: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
        let Some(bounds) = self.join.bounds else { return };
        for (side, rows) in self.sides.iter().enumerate() {
            let time_of = |cells: &[u8]| time_at(cells, bounds.columns[side]);
            for row in rows.passed(watermark, bounds.retention(side), state, key) {
                if bounds.once && row.partners == 0 {
                    self.emit_alone(side, row.cells(), false, time_of(row.cells()), row.count, out);
                }
                state.remove(key, &row.name);
            }
            let next = rows.rows(state, key).next().map(|row| time_of(row.cells()));
            next.into_iter().for_each(|time| state.set_timer(key, passed(time, bounds.retention(side))));
        }
    }
}

impl Joiner {
    /// Finds the stored rows that each new one may pair with. The other side cannot change meanwhile.
    fn probe(&self, input: &Rows<'_>, state: &KeyedState) -> (Vec<Probe>, Vec<Row>) {
        let (side, columns) = (input.side, input.batch.all_cells());
        let (mut probes, mut candidates, mut entry) = (Vec::new(), Vec::new(), Row::default());
        for row in input.rows.clone() {
            let (key, before, others) = (input.keys.get(row), candidates.len(), &self.sides[1 - side]);
            self.sides[side].name(&columns, row, &mut entry);
            match self.join.bounds {
                Some(bounds) => {
                    let (time, (back, ahead)) = (time_at(entry.cells(), bounds.columns[side]), bounds.reach(side));
                    let times = (time.saturating_add(back), time.saturating_add(ahead));
                    candidates.extend(others.between(times, state, key).map(|other| other.to_owned()));
                }
                None => candidates.extend(others.rows(state, key).map(|other| other.to_owned())),
            }
            probes.push(Probe { row, entry: entry.clone(), candidates: candidates.len() - before });
            if candidates.len() >= PAIRS_AT_A_TIME {
                break;
            }
        }
        (probes, candidates)
    }

    /// Notes that a stored row has gained or lost a partner.
    fn count_partner(
        &self,
        side: usize,
        row: &mut Row,
        (key, time, weight): (&[u8], Millis, i64),
        state: &mut KeyedState,
        out: &mut Collector<'_>,
    ) {
        let kind = self.join.kind;
        if !(kind.keeps_unmatched(side) || (kind == JoinKind::Semi && side == 0)) {
            return;
        }
        row.load(state, key);
        let had_some = row.partners > 0;
        row.partners += weight;
        row.store(state, key);
        if had_some != (row.partners > 0) {
            self.emit_alone_now(side, row.cells(), had_some, time, -row.count, out);
            self.emit_alone_now(side, row.cells(), !had_some, time, row.count, out);
        }
    }

    /// Leaves a row without a partner to its timer, if the join waits to be sure of that.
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
