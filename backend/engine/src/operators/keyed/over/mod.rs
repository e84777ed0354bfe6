//! Window functions: values that each row takes from its neighbours in some order.
//!
//! Appended rows in order of time are computed once each, when the watermark has passed them, and only the rows
//! that later ones look back at are kept. Any other order can change anywhere, so all of a key's rows are computed
//! before and after its changes, and the difference is reported.

mod functions;

use std::mem;

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use weir_model::{dead_letter::Reason, message::Message, time::Millis};
use weir_plan::Over;

use self::functions::Cursor;
use super::{
    Collector, KeyedOperator, Rows, not_among, passed,
    row_set::{Row, RowSet},
    time_at,
};
use crate::{operators::Step, runtime::Side, state::KeyedState};

/// The name of a key's cursor in the state.
const CURSOR: &[u8] = &[];

pub fn step(over: &Over) -> Step {
    let (over, keys) = (over.clone(), vec![over.sorting.key.clone()]);
    let rows = |over: &Over| RowSet::sorted(0, &over.sorting);
    match over.delay {
        Some(delay) => super::step(keys, move || Ok(InTime { rows: rows(&over), over: over.clone(), delay })),
        None => super::step(keys, move || {
            Ok(Changing { rows: rows(&over), over: over.clone(), pending: IndexMap::default() })
        }),
    }
}

struct InTime {
    over: Over,
    rows: RowSet,
    delay: Millis,
}

impl InTime {
    fn time_of(&self, row: &[u8]) -> Millis {
        time_at(row, self.over.sorting.order[0].value)
    }
}

impl KeyedOperator for InTime {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, _: &mut Collector<'_>) -> usize {
        let (columns, mut entry) = (input.batch.all_cells(), Row::default());
        for row in input.rows.clone() {
            self.rows.name(&columns, row, &mut entry);
            entry.apply(1, state, input.keys.get(row));
            state.set_timer(input.keys.get(row), passed(self.time_of(entry.cells()), self.delay));
        }
        input.rows.end
    }

    fn on_timer(&mut self, key: &[u8], watermark: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
        let stored = state.get(key, CURSOR).map(|bytes| postcard::from_bytes(bytes).expect("this operator wrote it"));
        let mut cursor = stored.unwrap_or_else(|| Cursor::new(&self.over));
        let rows = self.rows.passed(watermark, self.delay, state, key);
        let next = self.rows.rows(state, key).nth(rows.len()).map(|row| self.time_of(row.cells()));
        for (row, results) in cursor.advance(&self.over, &rows, state, key) {
            match results {
                Ok(results) => out.push(&[row, &results], self.time_of(row), 1),
                Err(cause) => out.context.set_encoded_aside(Reason::Error, cause, &[row], Side::Input),
            }
        }
        // If all frames are bounded in time, a key's state can be cleared once its last row has left the longest frame.
        let silent = self.over.reach().zip(rows.last()).map(|(reach, last)| self.time_of(last.cells()) + reach);
        if next.is_none() && silent.is_some_and(|time| passed(time, self.delay) <= watermark) {
            return state.clear(key);
        }
        let forgotten = cursor.forget(&rows);
        state.put(key, CURSOR, &postcard::to_stdvec(&cursor).expect("a cursor is plain data"));
        forgotten.iter().for_each(|row| state.remove(key, &row.name));
        next.or(silent).into_iter().for_each(|time| state.set_timer(key, passed(time, self.delay)));
    }
}

struct Changing {
    over: Over,
    rows: RowSet,
    /// The keys that have changed, each with the results that stand for it and the time of its latest change.
    pending: IndexMap<Box<[u8]>, (Results, Millis), RandomState>,
}

#[derive(Default)]
struct Results {
    rows: Vec<Vec<u8>>,
    /// The rows whose functions failed, and why.
    failures: Vec<(Vec<u8>, Message)>,
}

impl Changing {
    fn waits(&self) -> bool {
        self.over.closing.is_some_and(|closing| closing.once)
    }

    fn results(&self, state: &KeyedState, key: &[u8]) -> Results {
        let rows: Vec<Row> = self.rows.rows(state, key).map(|row| row.to_owned()).collect();
        let mut results = Results::default();
        for (row, values) in Cursor::new(&self.over).advance(&self.over, &rows, &mut KeyedState::new(None), &[]) {
            match values {
                Ok(values) => results.rows.push([row, &values].concat()),
                Err(cause) => results.failures.push((row.to_vec(), cause)),
            }
        }
        results
    }

    fn report(&self, before: Results, (key, time): (&[u8], Millis), state: &KeyedState, out: &mut Collector<'_>) {
        let after = self.results(state, key);
        push_difference(before.rows, after.rows, time, out);
        for (row, cause) in after.failures.into_iter().filter(|failure| !before.failures.contains(failure)) {
            out.context.set_encoded_aside(Reason::Error, cause, &[&row], Side::Input);
        }
    }
}

impl KeyedOperator for Changing {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, _: &mut Collector<'_>) -> usize {
        let (batch, columns, mut entry) = (input.batch, input.batch.all_cells(), Row::default());
        for row in input.rows.clone() {
            let key = input.keys.get(row);
            if !self.waits() {
                let at = self.pending.get_index_of(key).unwrap_or_else(|| {
                    let before = self.results(state, key);
                    self.pending.insert_full(key.into(), (before, Millis::MIN)).0
                });
                self.pending[at].1 = self.pending[at].1.max(batch.times[row]);
            }
            self.rows.name(&columns, row, &mut entry);
            entry.apply(batch.weight(row), state, key);
            if let Some(closing) = self.over.closing {
                state.set_timer(key, passed(time_at(key, closing.place), closing.delay));
            }
        }
        input.rows.end
    }

    fn pending(&self) -> usize {
        self.pending.len()
    }

    fn flush(&mut self, state: &mut KeyedState, out: &mut Collector<'_>) {
        for (key, (before, time)) in mem::take(&mut self.pending) {
            self.report(before, (&key, time), state, out);
        }
    }

    fn on_timer(&mut self, key: &[u8], _: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
        if let Some(closing) = self.over.closing.filter(|closing| closing.once) {
            self.report(Results::default(), (key, time_at(key, closing.place) - 1), state, out);
        }
        state.clear(key);
    }
}

/// Takes back the encoded rows that are only in `before`, and then adds those that are only in `after`.
fn push_difference(mut before: Vec<Vec<u8>>, mut after: Vec<Vec<u8>>, time: Millis, out: &mut Collector<'_>) {
    before.sort_unstable();
    after.sort_unstable();
    not_among(&before, &after, Ord::cmp).for_each(|row| out.push(&[row], time, -1));
    not_among(&after, &before, Ord::cmp).for_each(|row| out.push(&[row], time, 1));
}
