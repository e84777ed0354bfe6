//! The first step of a time window: sets late rows aside, and aggregates the rest before they move.

use std::{mem, sync::Arc};

use weir_columns::{Cell, Cells};
use weir_expr::Failures;
use weir_model::{fault::Fault, message::message, time::Millis};
use weir_plan::{Function, Span, TimeWindows};

use super::{LATE, Partial, Slices, Spec};
use crate::{
    batch::Batch,
    operators::Operator,
    runtime::{Context, Count, Side},
    state::{KeyTable, Keys, hash_of},
};

/// Limits on what is held here: enough to merge most repeated keys, and few enough to stay in the processor's cache.
const MAX_CELLS: usize = 16 << 10;
const MAX_VALUES: usize = 32 << 10;

/// Extra capacity for the table of cells, which makes hash collisions rare while it is small.
const SPARE_CELLS: usize = 4 << 10;

/// The longest that aggregates are held here. It bounds how stale a window is when read, corrected or reported early.
const MAX_HOLD: Millis = 50;

/// The aggregates of the rows that one task has seen since it last passed some on.
pub struct LocalAggregate {
    spec: Arc<Spec>,
    windows: Arc<TimeWindows>,
    slices: Slices,
    cells: KeyTable<Span>,
    partial: Partial,
    held_since: Option<Millis>,
    /// The watermark that was passed on. It stands still while aggregates are held, and they are held at most until the
    /// input's watermark reaches `next_end`.
    watermark: Millis,
    next_end: Millis,
}

impl LocalAggregate {
    pub fn new(spec: Arc<Spec>, windows: Arc<TimeWindows>) -> Self {
        let partial = Partial::new(spec.aggregates.len());
        Self {
            spec,
            windows,
            slices: Slices::default(),
            cells: KeyTable::default(),
            partial,
            held_since: None,
            watermark: Millis::MIN,
            next_end: Millis::MIN,
        }
    }

    /// Adds rows to one aggregate. `placed` has each row's index with that of its cell.
    fn accumulate(&mut self, aggregate: usize, argument: Option<Cells<'_>>, placed: &[(u32, u32)]) {
        let width = self.spec.aggregates.len();
        let Some(argument) = argument else {
            return placed
                .iter()
                .for_each(|&(_, cell)| self.partial.accumulators[cell as usize * width + aggregate].add(Cell::Int(1)));
        };
        let present = placed.iter().map(|&(row, cell)| (row as usize, cell)).filter(|(row, _)| !argument.is_null(*row));
        let (values, totals) = (&mut self.partial.values[aggregate], &mut self.partial.accumulators);
        if self.spec.aggregates[aggregate].function == Function::CountDistinct {
            for (row, cell) in present {
                values.cells.push(cell);
                values.encoded.push_cell(&argument, row);
            }
        } else if let Some(ints) = argument.ints() {
            for &(row, cell) in placed {
                totals[cell as usize * width + aggregate].add(Cell::Int(ints[row as usize]));
            }
        } else {
            present.for_each(|(row, cell)| totals[cell as usize * width + aggregate].add(argument.get(row)));
        }
    }
}

impl Operator for LocalAggregate {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let mut failures = Failures::new();
        let arguments = self.spec.arguments(&batch, &mut failures);
        let keys = Keys::of(&batch.cells(&self.spec.key), batch.rows());
        let (mut admitted, mut late) = (Vec::with_capacity(batch.rows()), Vec::new());
        for (row, &time) in batch.times.iter().enumerate() {
            let time = self.windows.shifted(time);
            let span = self.slices.span_at(time, &self.windows);
            let Some(span) = self.windows.admit(time, span, self.windows.shifted(batch.watermark(row))) else {
                failures.remove(&row);
                context.set_late_aside(&batch, row, message!("late-for-window"));
                late.push(row as u32);
                continue;
            };
            if failures.is_empty() || !failures.contains_key(&row) {
                admitted.push((row as u32, hash_of(span.first, keys.get(row)), span));
            }
        }
        // Searching in a loop of its own lets the processor wait for several cache misses at once.
        let place = |&(row, hash, span): &(u32, u32, Span)| {
            (row, self.cells.intern_hashed(hash, span, keys.get(row as usize)).0 as u32)
        };
        let placed: Vec<(u32, u32)> = admitted.iter().map(place).collect();
        while self.partial.accumulators.len() < self.cells.count() * self.spec.empty.len() {
            self.partial.accumulators.extend_from_slice(&self.spec.empty);
        }
        for (aggregate, argument) in arguments.iter().enumerate() {
            self.accumulate(aggregate, argument.as_ref().map(|argument| Cells::new(argument)), &placed);
        }
        context.count(Count::Counted, placed.len());
        context.set_errors_aside(&batch, Side::Input, failures);
        context.emit_some(LATE, &batch, late, false);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        let closes_a_window = self.windows.shifted(watermark) >= self.next_end;
        if self.cells.count() > 0 {
            let due = *self.held_since.get_or_insert(context.now) + MAX_HOLD;
            let full = self.cells.count() >= MAX_CELLS
                || self.partial.values.iter().any(|values| values.cells.len() >= MAX_VALUES);
            if !(closes_a_window || full || context.flushing || context.now >= due) {
                context.wake_at(due);
                return Ok(self.watermark);
            }
            let cells = KeyTable::with_capacity(self.cells.count() + SPARE_CELLS.min(8 * self.cells.count()));
            let mut partial = mem::replace(&mut self.partial, Partial::new(self.spec.aggregates.len()));
            (partial.spans, partial.keys) = mem::replace(&mut self.cells, cells).into_parts();
            self.held_since = None;
            context.emit_partial(partial);
        }
        if closes_a_window {
            self.next_end = self.windows.ends.after(self.windows.shifted(watermark));
        }
        self.watermark = watermark;
        Ok(watermark)
    }
}
