//! An operator's view of its task: the time, its ports, its journal and its counters.

use std::{
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use arrow::array::ArrayRef;
use weir_columns::{Builder, Cell};
use weir_expr::Failures;
use weir_formats::JsonWriter;
use weir_model::{
    dead_letter::{DeadLetter, Reason},
    engine::{Ending, Stop},
    message::{Message, message},
    records::{Messages, Record},
    time::{Millis, rfc3339},
};

use weir_plan::{Edge, Plan, PortId, Vertex};

use super::{Count, meter::Meter, shared::Shared};
use crate::{
    batch::{Batch, ReadChunk},
    operators::{Item, Partial},
    state::{Disk, Journal, Size, decode},
};

/// Sees every batch that leaves a vertex.
pub type Tap = Arc<dyn Fn(PortId, &Batch) + Send + Sync>;

/// Whose columns a batch has: those that the node takes, or those of the rows that it makes.
#[derive(Clone, Copy)]
pub enum Side {
    Input,
    Output,
}

/// What a task hands its operator in every call: the time, the flags of this pass, and the ways to emit rows.
pub struct Context {
    pub now: Millis,
    /// The arrival time of the record that caused the present work, from which latency is measured.
    pub arrival: Millis,
    /// For a join: whether the present rows came by its left input, 0, or its right, 1.
    pub side: usize,
    /// A barrier follows, so nothing may stay held outside the operator's state.
    pub flushing: bool,
    /// For a source: whether to read now, and whether to close all windows instead.
    pub may_read: bool,
    pub draining: bool,
    /// A spill follows, so the operator must write its pending changes to its state.
    pub spilling: bool,
    pub journal: Journal,
    /// The task's share of memory for state or a cache. `buffer_bytes` is its room for results that await the
    /// checkpoint.
    pub memory_share: u64,
    pub buffer_bytes: usize,

    pub(super) disk: Disk,
    pub(super) plan: Arc<Plan>,
    pub(super) vertex: usize,
    /// The step's index among its vertex's own steps. `None` for a step that only gathers the vertex's input.
    pub(super) own: Option<usize>,
    pub(super) shared: Arc<Shared>,
    pub(super) meter: Arc<Meter>,
    pub(super) tap: Option<Tap>,
    /// For each port, how many steps read it.
    pub(super) readers: Vec<usize>,
    pub(super) pass: Pass,
    pub(super) has_finished: bool,
}

/// What an operator has done since its task last looked.
pub(super) struct Pass {
    pub emitted: Vec<(usize, Item)>,
    pub for_sink: Vec<Item>,
    pub letters: Vec<DeadLetter>,
    pub wake_at: Millis,
    pub holding: bool,
}

impl Default for Pass {
    fn default() -> Self {
        Self { emitted: Vec::new(), for_sink: Vec::new(), letters: Vec::new(), wake_at: Millis::MAX, holding: false }
    }
}

impl Context {
    pub(super) fn vertex(&self) -> &Vertex {
        &self.plan.vertices[self.vertex]
    }

    pub fn emit(&mut self, port: usize, mut batch: Batch) {
        if batch.rows() == 0 {
            return;
        }
        if self.own.is_some() {
            self.count_out(port, &batch, batch.rows());
            self.tap.iter().for_each(|tap| tap(PortId { vertex: self.vertex, port }, &batch));
            self.prune(port, &mut batch);
        }
        self.pass.emitted.push((port, Item::Rows(batch)));
    }

    /// Emits these rows of the batch. With `upserts`, the keys of the other rows are deleted, since an earlier version
    /// of such a row may have been emitted.
    pub fn emit_some(&mut self, port: usize, batch: &Batch, rows: Vec<u32>, upserts: bool) {
        if rows.len() == batch.rows() {
            return self.emit(port, batch.clone());
        }
        if self.readers[port] == 0 && self.tap.is_none() {
            return self.count_out(port, batch, rows.len());
        }
        if upserts && let Some(deletes) = batch.clone().into_deletes() {
            self.emit(
                port,
                deletes.take((0..batch.rows() as u32).filter(|row| rows.binary_search(row).is_err()).collect()),
            );
        }
        if !rows.is_empty() {
            let mut batch = batch.clone();
            self.prune(port, &mut batch);
            self.emit(port, batch.take(rows));
        }
    }

    /// Emits the rows that `set_errors_aside` has left.
    pub fn emit_sound(&mut self, batch: Batch, sound: Option<Vec<u32>>, upserts: bool) {
        match sound {
            Some(rows) => self.emit_some(0, &batch, rows, upserts),
            None => self.emit(0, batch),
        }
    }

    fn prune(&self, port: usize, batch: &mut Batch) {
        if self.tap.is_none() {
            batch.prune(&self.vertex().downstream.live[port]);
        }
    }

    fn count_out(&self, port: usize, batch: &Batch, rows: usize) {
        self.meter.ports[port].fetch_add(if batch.is_deletes() { 0 } else { rows as u64 }, Ordering::Relaxed);
    }

    /// Passes partial aggregates to the window's next step.
    pub fn emit_partial(&mut self, partial: Partial) {
        self.pass.emitted.push((0, Item::Partial(partial)));
    }

    pub fn write(&mut self, output: usize, messages: Messages) {
        self.pass.for_sink.extend((!messages.is_empty()).then_some(Item::Output(output, messages)));
    }

    pub fn set_record_aside(&mut self, reason: Reason, message: Message, read: &ReadChunk, record: &Record) {
        let text = read.chunk.value(record);
        let text = String::from_utf8_lossy(text.strip_suffix(b"\r").unwrap_or(text)).into_owned();
        self.set_aside(reason, message, Some((read.partition, record.offset)), text);
    }

    fn set_aside(&mut self, reason: Reason, message: Message, place: Option<(u32, i64)>, record: String) {
        self.meter.set_aside[reason as usize].fetch_add(1, Ordering::Relaxed);
        let (partition, offset) = place.unzip();
        self.pass.letters.push(DeadLetter {
            reason,
            node: self.vertex().node.clone(),
            message,
            partition,
            offset,
            record,
        });
    }

    /// Makes a dead letter of a row. A retraction gets none, since its row was set aside when it first came.
    fn set_row_aside(&mut self, reason: Reason, message: Message, batch: &Batch, row: usize, side: Side) {
        match batch.record(row) {
            Some((read, record)) => self.set_record_aside(reason, message, read, record),
            None if batch.weight(row) < 0 => {}
            None => self.set_aside(reason, message, None, json_of(self.edge(side), &batch.columns, row)),
        }
    }

    /// Sets a row aside that is given as encoded parts. Columns after those are null.
    pub fn set_encoded_aside(&mut self, reason: Reason, message: Message, parts: &[&[u8]], side: Side) {
        let (edge, mut cells) = (self.edge(side), parts.iter().flat_map(|part| decode(part)));
        let column = |field: &weir_plan::Field| {
            let mut builder = Builder::new(field.kind, edge.zone);
            builder.push(cells.next().unwrap_or(Cell::Null));
            builder.finish()
        };
        let record = json_of(edge, &Vec::from_iter(edge.fields.iter().map(column)), 0);
        self.set_aside(reason, message, None, record);
    }

    fn edge(&self, side: Side) -> &Edge {
        match side {
            Side::Input => self.vertex().input.as_ref().expect("a source's rows have records"),
            Side::Output => &self.vertex().ports[0].edge,
        }
    }

    /// Sets the failed rows aside, and gives the other rows. `None` if none failed.
    pub fn set_errors_aside(&mut self, batch: &Batch, side: Side, failures: Failures) -> Option<Vec<u32>> {
        failures.first_key_value()?;
        let sound = (0..batch.rows()).filter(|row| !failures.contains_key(row)).map(|row| row as u32).collect();
        failures.into_iter().for_each(|(row, cause)| self.set_row_aside(Reason::Error, cause, batch, row, side));
        Some(sound)
    }

    #[cold]
    pub fn set_late_aside(&mut self, batch: &Batch, row: usize, why: Message) {
        let (zone, time, cause) = (self.plan.zone(), batch.times[row], batch.watermark_cause(row));
        let how = cause
            .map_or_else(|| message!("its-time-is", time = rfc3339(zone, time)), |cause| cause.describe(time, zone));
        let mut message = message!("in-context", place = why, cause = how);
        if let Some((lag, (read, record))) = cause.and_then(|cause| cause.lag_for(time)).zip(batch.record(row)) {
            message = message.and(message!("lag-would-have-taken", lag));
            let mut latest = self.meter.latest_row.lock();
            if latest.as_ref().is_none_or(|(known, _)| *known < lag) {
                *latest =
                    Some((lag, message!("in-partition-at", how, partition = read.partition, offset = record.offset)));
            }
        }
        self.set_row_aside(Reason::Late, message, batch, row, Side::Input);
    }

    pub fn count(&self, count: Count, amount: usize) {
        self.meter.add(count, amount as u64);
    }

    /// Replaces this task's warnings. `None` means that the task cannot tell whether there are any.
    pub fn warn(&self, warnings: Option<Vec<Message>>) {
        *self.meter.warnings.lock() = warnings;
    }

    /// Frees expired state, and measures the pause. A `full` sweep is of a day's state or more.
    pub fn sweep<T>(&self, full: bool, bytes: u64, state: T) {
        let started = Instant::now();
        drop(state);
        let sweeps = &mut self.meter.sweeps.lock()[usize::from(full)];
        sweeps.count += 1;
        sweeps.pause_nanos += started.elapsed().as_nanos() as u64;
        sweeps.bytes_freed += bytes;
    }

    pub fn report_size(&self, size: Size) {
        self.meter.state_entries.store(size.entries, Ordering::Relaxed);
        let growth = size.bytes.wrapping_sub(self.meter.state_bytes.swap(size.bytes, Ordering::Relaxed));
        self.shared.state_bytes.fetch_add(growth, Ordering::Relaxed);
    }

    /// What all nodes hold in memory together.
    pub fn state_bytes(&self) -> u64 {
        self.shared.state_bytes.load(Ordering::Relaxed)
    }

    /// Whether the checkpoint that follows is one that a rebuild may take over at.
    pub fn is_taking_over(&self) -> bool {
        self.flushing && self.shared.is_rebuild
    }

    /// While dead letters are sent again: the rows whose records were once set aside on their way to this node.
    pub fn retried_rows(&self, batch: &Batch) -> Option<Vec<u32>> {
        let (retries, upstream) = (self.shared.retries.as_ref()?, self.plan.upstream(&self.vertex().node));
        let is_retried = |(read, record): (&ReadChunk, &Record)| {
            let nodes = retries.nodes_of(read.partition, record.offset, read.chunk.value(record));
            nodes.iter().any(|node| upstream.contains(node))
        };
        Some((0..batch.rows() as u32).filter(|row| batch.record(*row as usize).is_some_and(is_retried)).collect())
    }

    pub fn wake_at(&mut self, time: Millis) {
        self.pass.wake_at = self.pass.wake_at.min(time);
    }

    /// The operator has unfinished work, and goes on with it at `time`. Until then its task takes no input and no barrier.
    pub fn hold_until(&mut self, time: Millis) {
        self.pass.holding = true;
        self.wake_at(time);
    }

    /// Ends the run if a stop is under way. An operator calls this while it waits for an outside system, so that the
    /// stop does not wait too. The last checkpoint then stands.
    pub fn give_up_if_stopping(&self) {
        if matches!(*self.shared.stop.lock(), Some((Stop::Checkpoint, _))) {
            self.shared.end(Ok(Ending::CutOff));
        }
    }

    /// Notes that an output's buffer of changes is full, or has room again. While it is full,
    /// reading pauses and a barrier is due.
    pub fn set_output_full(&self, is_full: bool) {
        self.shared.full_outputs.fetch_add(if is_full { 1 } else { usize::MAX }, Ordering::SeqCst);
        self.shared.coordinator().raise();
    }

    pub fn note_progress(&self) {
        self.shared.note_progress();
    }

    /// Notes that a source task has reached the end of its input.
    pub fn finish_reading(&mut self) {
        if !std::mem::replace(&mut self.has_finished, true) {
            self.shared.sources_reading.fetch_sub(1, Ordering::SeqCst);
            self.shared.coordinator().raise();
        }
    }
}

/// A row's visible columns as JSON.
fn json_of(edge: &Edge, columns: &[ArrayRef], row: usize) -> String {
    let visible: Vec<ArrayRef> = edge.visible().into_iter().map(|column| columns[column].clone()).collect();
    JsonWriter::new(&edge.select(&edge.visible()), edge.zone).text(&visible, row)
}
