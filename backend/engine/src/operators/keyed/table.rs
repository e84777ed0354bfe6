//! Holds the current row under each key, so that an upsert or a delete can take the old row back.
//!
//! A change feed or a window gives only a key's new row, but the operators after this one need the old row too.
//! Keeping it also makes a repeated change, or a delete of an unknown key, harmless.

use weir_columns::{Cell, Cells};
use weir_formats::Change;
use weir_model::{message::message, time::Millis};
use weir_plan::{Table, Vertex};

use super::{Collector, KeyedOperator, Rows, passed};
use crate::{
    batch::Batch,
    operators::Step,
    route::Route,
    state::{KeyedState, encode_from, encode_row},
};

/// The name of a key's one entry.
const ROW: &[u8] = &[];

pub fn step(table: &Table, vertex: &Vertex) -> Step {
    match table.clone() {
        Table::OfFeed { key, .. } => {
            let feed = Feed { reports_late: vertex.downstream.change_times_matter };
            Step { routes: vec![Route::Changes(key.clone())], ..super::step(vec![key], move || Ok(feed)) }
        }
        Table::OfResults { exposed, delay } => {
            let step = super::step(vec![Vec::new()], move || Ok(Results { exposed: exposed.clone(), delay }));
            Step { routes: vec![Route::ResultKey], ..step }
        }
    }
}

/// For each row of a change feed, whether it is this kind of change.
pub fn is_change(batch: &Batch, change: Change) -> impl Fn(usize) -> bool {
    let kinds = Cells::new(&batch.columns[batch.columns.len() - 1]);
    move |row| kinds.get(row) == Cell::Int(change as i64)
}

/// The table of a change feed. A key's entry holds the partition and arrival of its record, and then the encoded row.
#[derive(Clone, Copy)]
struct Feed {
    /// Whether a change behind its watermark makes a dead letter. An as-of join may already have passed on rows that
    /// should have met it.
    reports_late: bool,
}

fn read(entry: &[u8]) -> ((u32, Millis), &[u8]) {
    postcard::take_from_bytes(entry).expect("this operator wrote it")
}

impl KeyedOperator for Feed {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, out: &mut Collector<'_>) -> usize {
        let (batch, columns) = (input.batch, input.batch.all_cells());
        let (is_upsert, is_truncate) = (is_change(batch, Change::Upsert), is_change(batch, Change::Truncate));
        let mut entry = Vec::new();
        for row in input.rows.clone() {
            let (key, Some((read_from, record))) = (input.keys.get(row), batch.record(row)) else { continue };
            // A change is never dropped. It takes effect as early as the watermark still allows.
            let (partition, time) = (read_from.partition, batch.times[row].max(batch.watermark(row)));
            if is_truncate(row) {
                truncate(partition, time, state, out);
                continue;
            }
            match state.get(key, ROW).map(read) {
                // A key moves when its topic gets more partitions. Its older changes may then be read after newer ones.
                Some(((other, arrival), _)) if other != partition && arrival > record.arrival => continue,
                Some((_, old)) => out.push(&[old], time, -1),
                None => {}
            }
            if !is_upsert(row) {
                state.remove(key, ROW);
                continue;
            }
            entry.clear();
            entry = postcard::to_extend(&(partition, record.arrival), entry).expect("numbers are plain data");
            columns[..columns.len() - 1].iter().for_each(|column| encode_from(column, row, &mut entry));
            if self.reports_late && batch.times[row] < time {
                out.context.set_late_aside(batch, row, message!("late-for-as-of"));
            }
            state.put(key, ROW, &entry);
            out.push(&[read(&entry).1], time, 1);
        }
        input.rows.end
    }

    fn on_timer(&mut self, _: &[u8], _: Millis, _: &mut KeyedState, _: &mut Collector<'_>) {}
}

/// Deletes the rows whose latest change came from this partition.
fn truncate(partition: u32, time: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
    let mut gone = Vec::new();
    state.visit(|key, entry| {
        let ((own, _), row) = read(entry);
        if own == partition {
            out.push(&[row], time, -1);
            gone.push(key.to_vec());
        }
    });
    gone.iter().for_each(|key| state.clear(key));
}

struct Results {
    exposed: Vec<usize>,
    delay: Millis,
}

impl KeyedOperator for Results {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, out: &mut Collector<'_>) -> usize {
        let (batch, columns, keys) = (input.batch, input.batch.all_cells(), input.batch.key_cells());
        let (mut key, mut new) = (Vec::new(), Vec::new());
        for row in input.rows.clone() {
            let time = batch.times[row];
            encode_row(&keys, row, &mut key);
            encode_row(&columns, row, &mut new);
            self.exposed.iter().for_each(|place| encode_from(&keys[*place], row, &mut new));
            state.fetch([key.as_slice()].into_iter());
            let (old, new) = (state.get(&key, ROW), (!batch.is_deletes()).then_some(new.as_slice()));
            if old == new {
                continue;
            }
            old.into_iter().for_each(|old| out.push(&[old], time, -1));
            let Some(new) = new else {
                state.remove(&key, ROW);
                continue;
            };
            out.push(&[new], time, 1);
            state.put(&key, ROW, new);
            state.set_timer(&key, passed(time + 1, self.delay));
        }
        input.rows.end
    }

    fn on_timer(&mut self, key: &[u8], _: Millis, state: &mut KeyedState, _: &mut Collector<'_>) {
        state.clear(key);
    }
}
