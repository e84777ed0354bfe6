//! Totals by key, over rows that may be taken back.
//!
//! A key's totals are read from the state at its first row after a flush, and written back at the next flush.
//! Its result is reported then, so a key that changes a thousand times between two checkpoints is reported once.

mod distinct;
mod exact;
mod total;

use std::{borrow::Cow, mem};

use weir_columns::{Cell, Cells};
use weir_model::{dead_letter::Reason, message::Message, time::Millis};
use weir_plan::Aggregate;

use self::distinct::WaitingValues;
pub use self::total::{Bags, Total};
use super::{BYTES_PER_PENDING, Collector, KeyedOperator, Rows, passed, time_at};
use crate::{
    operators::Step,
    runtime::Side,
    state::{KeyTable, KeyedState, serialize},
};

/// The name of a key's totals in the state. It sorts before all bags.
const TOTALS: &[u8] = &[];

/// A waiting value takes this many times less memory than a pending key.
const VALUES_PER_PENDING: usize = 4;

pub fn step(aggregate: &Aggregate) -> Step {
    let aggregate = aggregate.clone();
    super::step(vec![aggregate.key.clone()], move || {
        let (keys, pending, totals) = Default::default();
        Ok(Aggregator {
            values: WaitingValues::for_calls(&aggregate),
            aggregate: aggregate.clone(),
            keys,
            pending,
            totals,
        })
    })
}

struct Aggregator {
    aggregate: Aggregate,
    /// Numbers the keys that have had rows since the last flush. The number is the key's index in `pending`.
    keys: KeyTable,
    pending: Vec<Pending>,
    /// The totals of the pending keys, key after key, with one for each call.
    totals: Vec<Total>,
    values: Vec<WaitingValues>,
}

struct Pending {
    rows: i64,
    /// The key's encoded results as they were last reported, if it had any.
    reported: Option<Vec<u8>>,
    time: Millis,
}

impl KeyedOperator for Aggregator {
    /// No limit, since this operator works column by column and most rows do not reach the state.
    const MAX_ROWS: usize = usize::MAX;

    /// A total without a key has a result even for no rows.
    fn start(&mut self, state: &mut KeyedState, _: &mut Collector<'_>) {
        if self.aggregate.key.is_empty() && state.get(&[], TOTALS).is_none() {
            self.keys.intern((), &[]);
            self.begin(&[], state);
        }
    }

    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, _: &mut Collector<'_>) -> usize {
        let (batch, columns, counted) = (input.batch, input.batch.all_cells(), self.count(&input, state));
        for number in 0..self.aggregate.calls.len() {
            let call = &self.aggregate.calls[number];
            if WaitingValues::serve(call, &self.aggregate) {
                continue;
            }
            let rows = filtered(&counted, call.filter.map(|filter| &columns[filter]));
            let work = (&input, columns.as_slice(), &*rows);
            // Integers have loops of their own, which the compiler strips of all other cases.
            match call.argument.map(|column| &columns[column]) {
                None => self.add(number, work, |_| Cell::Int(1), state),
                Some(column) if let Some(ints) = column.ints() => {
                    self.add(number, work, |row| Cell::Int(ints[row]), state)
                }
                Some(column) => self.add(number, work, |row| column.get(row), state),
            }
        }
        self.values.iter_mut().for_each(|values| values.add(&counted, &columns, batch.rows()));
        input.rows.end
    }

    fn pending(&self) -> usize {
        let (count, bytes) = self.values.iter().fold((0, 0), |sum, it| (sum.0 + it.count(), sum.1 + it.bytes()));
        self.pending.len().max(count / VALUES_PER_PENDING).max(bytes / BYTES_PER_PENDING)
    }

    fn flush(&mut self, state: &mut KeyedState, out: &mut Collector<'_>) {
        let mut bytes = Vec::new();
        self.add_values(state);
        let (keys, totals, width) =
            (mem::take(&mut self.keys), mem::take(&mut self.totals), self.aggregate.calls.len());
        for (at, Pending { rows, reported, time }) in mem::take(&mut self.pending).into_iter().enumerate() {
            let (key, totals) = (keys.key(at), &totals[at * width..][..width]);
            let exists = rows > 0 || key.is_empty();
            if exists {
                bytes.clear();
                serialize(&(rows, totals), &mut bytes);
                state.put(key, TOTALS, &bytes);
            } else {
                state.clear(key);
            }
            if let Some(closing) = self.aggregate.closing {
                state.set_timer(key, passed(time_at(key, closing.place), closing.delay));
            }
            let results = (exists && !self.waits()).then(|| self.checked_results(key, totals, state, out)).flatten();
            if results != reported {
                reported.iter().for_each(|results| out.push(&[key, results], time, -1));
                results.iter().for_each(|results| out.push(&[key, results], time, 1));
            }
        }
    }

    fn on_timer(&mut self, key: &[u8], _: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
        if let Some(closing) = self.aggregate.closing.filter(|closing| closing.once)
            && let Some((_, totals)) = load(key, state)
            && let Some(results) = self.checked_results(key, &totals, state, out)
        {
            out.push(&[key, &results], time_at(key, closing.place) - 1, 1);
        }
        state.clear(key);
    }
}

impl Aggregator {
    fn waits(&self) -> bool {
        self.aggregate.closing.is_some_and(|closing| closing.once)
    }

    /// Counts each row under its key, and gives the rows with their keys' numbers. It leaves out a retraction whose key
    /// has no rows left, as after it has expired.
    fn count(&mut self, input: &Rows<'_>, state: &mut KeyedState) -> Vec<(usize, usize)> {
        let (mut counted, mut keys) = (Vec::with_capacity(input.rows.len()), mem::take(&mut self.keys));
        keys.number_each(input.keys, input.rows.clone(), |row, at, is_new| {
            if is_new {
                self.begin(input.keys.get(row), state);
            }
            let (pending, weight) = (&mut self.pending[at], input.batch.weight(row));
            if pending.rows + weight >= 0 {
                (pending.rows, pending.time) = (pending.rows + weight, pending.time.max(input.batch.times[row]));
                counted.push((row, at));
            }
        });
        self.keys = keys;
        counted
    }

    /// Adds some rows of the input, each with its key's number, to the totals of one call.
    fn add<'a>(
        &mut self,
        number: usize,
        (input, columns, rows): (&Rows<'_>, &[Cells<'a>], &[(usize, usize)]),
        argument: impl Fn(usize) -> Cell<'a>,
        state: &mut KeyedState,
    ) {
        let (call, width) = (&self.aggregate.calls[number], self.aggregate.calls.len());
        for &(row, at) in rows {
            let (cell, bags) =
                (|column: usize| columns[column].get(row), &mut Bags { state, key: input.keys.get(row), number });
            self.totals[at * width + number].add(call, argument(row), cell, 0, input.batch.weight(row), bags);
        }
    }

    /// Loads a key's totals.
    fn begin(&mut self, key: &[u8], state: &mut KeyedState) {
        let mut pending = Pending { rows: 0, reported: None, time: Millis::MIN };
        if let Some((rows, totals)) = load(key, state) {
            pending.rows = rows;
            pending.reported = (!self.waits()).then(|| self.results(key, &totals, state).ok()).flatten();
            self.totals.extend(totals);
        } else {
            self.totals.extend(self.aggregate.calls.iter().map(|call| Total::new(call, self.aggregate.retracts)));
        }
        self.pending.push(pending);
    }

    /// Adds the waiting values to their totals.
    fn add_values(&mut self, state: &mut KeyedState) {
        let calls = &self.aggregate.calls;
        for values in &mut self.values {
            values.drain(|at, number, value| {
                let bags = &mut Bags { state, key: self.keys.key(at), number };
                self.totals[at * calls.len() + number].add(&calls[number], value, |_| Cell::Null, 0, 1, bags);
            });
        }
    }

    fn results(&self, key: &[u8], totals: &[Total], state: &mut KeyedState) -> Result<Vec<u8>, Message> {
        let mut results = Vec::with_capacity(16 + 8 * totals.len());
        for (number, (total, call)) in totals.iter().zip(&self.aggregate.calls).enumerate() {
            total.result(call, &Bags { state, key, number }, &mut results)?;
        }
        Ok(results)
    }

    /// The key's encoded results. If they cannot be computed, this makes a dead letter and gives `None`.
    fn checked_results(
        &self,
        key: &[u8],
        totals: &[Total],
        state: &mut KeyedState,
        out: &mut Collector<'_>,
    ) -> Option<Vec<u8>> {
        let results = self.results(key, totals, state);
        results.map_err(|cause| out.context.set_encoded_aside(Reason::Error, cause, &[key], Side::Output)).ok()
    }
}

/// The rows that pass a call's filter. Each comes with its key's number.
fn filtered<'a>(rows: &'a [(usize, usize)], filter: Option<&Cells<'_>>) -> Cow<'a, [(usize, usize)]> {
    let Some(filter) = filter else { return rows.into() };
    // The processor cannot predict whether a row passes, so this loop has no branch.
    let (mut passed, mut count) = (rows.to_vec(), 0);
    for row in rows {
        passed[count] = *row;
        count += usize::from(matches!(filter.get(row.0), Cell::Int(1)));
    }
    passed.truncate(count);
    passed.into()
}

/// How many rows a key has, and its totals. This pair is part of the checkpoint format.
fn load(key: &[u8], state: &KeyedState) -> Option<(i64, Vec<Total>)> {
    state.get(key, TOTALS).map(|bytes| postcard::from_bytes(bytes).expect("this operator wrote them"))
}
