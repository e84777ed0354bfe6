//! Builds the rows that a window reports.

use std::{mem, sync::Arc};

use arrow::array::ArrayRef;
use weir_columns::{Builder, Cell};
use weir_expr::Failures;
use weir_formats::JsonWriter;
use weir_model::time::{Millis, ZoneCache};

use super::{Spec, accumulator::Accumulator};
use crate::{
    batch::{Batch, Origin, RESULT_BATCH_ROWS},
    runtime::{Context, Side},
    state::decode,
};

/// Long keys fill a batch before it has all its rows.
const MAX_TEXT_BYTES: usize = 16 << 20;

/// Gathers a window's results into batches.
pub struct Results {
    spec: Arc<Spec>,
    columns: Vec<Builder>,
    times: Vec<Millis>,
    failures: Failures,
    days: ZoneCache,
    changing: bool,
}

impl Results {
    pub fn new(spec: Arc<Spec>, changing: bool) -> Self {
        let columns = spec.columns.iter().map(|column| Builder::new(column.kind, spec.zone)).collect();
        Self { columns, times: Vec::new(), failures: Failures::new(), days: ZoneCache::new(spec.zone), changing, spec }
    }

    #[inline]
    pub fn push(&mut self, key: &[u8], sequence: Option<i64>, (start, end): (Millis, Millis), totals: &[Accumulator]) {
        let mut columns = self.columns.iter_mut();
        let mut put = |cell: Cell<'_>| columns.next().into_iter().for_each(|column| column.push(cell));
        decode(key).for_each(&mut put);
        sequence.into_iter().chain([start, end]).map(Cell::Int).for_each(&mut put);
        for (total, aggregate) in totals.iter().zip(&self.spec.aggregates) {
            put(total.result(&aggregate.function, aggregate.argument_type()).unwrap_or_else(|cause| {
                self.failures.insert(self.times.len(), cause);
                Cell::Null
            }));
        }
        for name in &self.spec.implicit {
            put(Cell::Int(match *name {
                "window_date" => self.days.day_of(start).into(),
                "event_date" => self.days.day_of(end - 1).into(),
                _ => end - 1,
            }));
        }
        self.times.push(end - 1);
    }

    pub fn rows(&self) -> usize {
        self.times.len()
    }

    #[inline]
    pub fn is_full(&self) -> bool {
        self.rows() >= RESULT_BATCH_ROWS || self.columns.iter().any(|column| column.text_bytes() > MAX_TEXT_BYTES)
    }

    pub fn emit(&mut self, context: &mut Context) {
        if self.times.is_empty() {
            return;
        }
        let columns: Vec<ArrayRef> = self.columns.iter_mut().map(Builder::finish).collect();
        let layout = self.spec.layout.clone();
        let origin = Origin::Results { key: columns[..layout.columns.len()].to_vec(), layout, deletes: false };
        let batch = Batch { columns, times: mem::take(&mut self.times).into(), origin };
        let sound = context.set_errors_aside(&batch, Side::Output, mem::take(&mut self.failures));
        context.emit_sound(batch, sound, self.changing);
    }

    pub fn into_json(mut self) -> Vec<String> {
        let columns: Vec<ArrayRef> = self.columns.iter_mut().map(Builder::finish).collect();
        let mut writer =
            JsonWriter::new(&self.spec.columns[..columns.len() - self.spec.implicit.len()], self.spec.zone);
        (0..self.rows()).map(|row| writer.text(&columns, row)).collect()
    }
}
