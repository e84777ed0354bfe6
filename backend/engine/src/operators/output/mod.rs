//! `output`: rows as JSON messages for the sink.
//!
//! Appended rows are written as they come. Changes wait for the checkpoint, which then publishes only each key's net
//! change. All tasks cut a checkpoint at the same records, so what stands after it is the answer for exactly those.

mod digests;
mod net_changes;

use std::sync::Arc;

use arrow::array::{ArrayRef, StringArray};
use weir_columns::Cells;
use weir_formats::JsonWriter;
use weir_model::{
    fault::Fault,
    message::message,
    records::Messages,
    time::{Millis, Tz, rfc3339},
    topology::Guarantee,
};
use weir_plan::{Changes, Edge, KeptWindows, MessageKey, Output, Vertex};

use self::{digests::Digests, net_changes::NetChanges};
use super::{Operator, Step, make};
use crate::{
    batch::{Batch, KeyLayout},
    route::Route,
    runtime::{Context, Count},
    state::{Keys, State, encode_row},
};

/// Changes go to the sink in portions of this size.
const PORTION_BYTES: usize = 1 << 20;

pub fn step(output: &Output, vertex: &Vertex, input: &Edge) -> Step {
    let routes = match input.changes {
        Changes::Appended => Vec::new(),
        Changes::Upserts => vec![Route::ResultKey],
        Changes::Weighted | Changes::Versions => vec![Route::Key(vertex.facts.keyed_by.clone().unwrap_or_default())],
    };
    let (output, input) = (output.clone(), input.clone());
    let make = make(move |setup| {
        let is_exact = setup.plan.guarantee() == Guarantee::ExactlyOnce;
        Ok(Emitter {
            values: JsonWriter::new(&input.select(&output.value), input.zone),
            keys: JsonWriter::new(&output.key_columns(&input), input.zone),
            layout: None,
            message_bytes: 0,
            zone: input.zone,
            changes: input.changes,
            is_exact,
            held: NetChanges::default(),
            windows: Vec::new(),
            digests: Digests::new(&input, is_exact),
            is_full: false,
            is_log: setup.plan.result_keys(&setup.vertex.node).is_none(),
            kept: setup.plan.kept_windows(&setup.vertex.node),
            output: output.clone(),
        })
    });
    Step { routes, make }
}

struct Emitter {
    output: Output,
    values: JsonWriter,
    /// Writes message keys. For a window's results it is made anew whenever `layout` changes.
    keys: JsonWriter,
    layout: Option<Arc<KeyLayout>>,
    /// The mean size of the last batch's messages, which the next are likely to have too.
    message_bytes: usize,
    zone: Tz,
    changes: Changes,
    /// Whether the topology runs exactly once, so that results are published only with their checkpoint.
    is_exact: bool,
    held: NetChanges,
    /// For each held key of a window's results: the window's end, and the encoded key.
    windows: Vec<(Millis, Vec<u8>)>,
    digests: Digests,
    is_full: bool,
    /// Whether its rows are neither a window's results nor changing.
    is_log: bool,
    /// The windows that a rebuild could not compute in full, and so left as they were. Set until the last of them
    /// closes.
    kept: Option<KeptWindows>,
}

impl Operator for Emitter {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let retried = self.is_log.then(|| context.retried_rows(&batch)).flatten();
        let batch = if let Some(rows) = retried { batch.take(rows) } else { batch };
        let key_columns = self.key_columns(&batch);
        let keys: Vec<Cells<'_>> = key_columns.iter().map(|column| Cells::new(column)).collect();
        let values = (!batch.is_deletes()).then(|| batch.cells(&self.output.value));
        let (bounds, mut outside) = (batch.bounds(), 0);
        let expected = if self.changes == Changes::Appended { batch.rows() } else { 0 };
        let mut messages = Messages::with_capacity(expected, PORTION_BYTES.min(expected * self.message_bytes));
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for row in 0..batch.rows() {
            let window = bounds.as_ref().map(|bounds| bounds(row));
            if window.is_some_and(|(start, end)| start < self.output.range.0 || end > self.output.range.1) {
                outside += 1;
                continue;
            }
            let mut write_value =
                |out: &mut Vec<u8>| values.iter().for_each(|values| self.values.write(values, row, out));
            let mut write_key = |out: &mut Vec<u8>| {
                if !keys.is_empty() {
                    self.keys.write(&keys, row, out)
                }
            };
            if self.changes == Changes::Appended || (self.changes == Changes::Upserts && window.is_none()) {
                messages.push_with(write_key, write_value);
                continue;
            }
            key.clear();
            value.clear();
            write_key(&mut key);
            write_value(&mut value);
            let Some((_, end)) = window else {
                self.held.add(&key, &value, batch.weight(row));
                continue;
            };
            if self.held.replace(&key, &value) {
                encode_row(&keys, row, &mut key);
                self.windows.push((end, key.clone()));
            }
        }
        self.message_bytes = messages.size() / messages.len().max(1);
        if !batch.is_deletes() {
            context.count(Count::Filtered, outside);
            context.count(Count::Counted, if self.changes == Changes::Appended { 0 } else { batch.rows() - outside });
        }
        self.write(messages, context);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        if context.flushing || !self.is_exact {
            self.publish(context);
            while let Some(window) = self.digests.take_final(watermark) {
                context.sweep(false, window.size().bytes, window);
            }
        } else if !self.held.is_empty() {
            // Upserts may go to the sink early to save memory, since a later one in the same commit replaces them.
            if self.changes == Changes::Upserts && self.held.bytes() > context.buffer_bytes {
                self.publish(context);
            }
            context.note_progress();
        }
        self.warn_of_kept_windows(watermark, context);
        // With so much waiting, reading pauses until a barrier has let it go to the sink.
        if self.is_full != (self.held.bytes() > context.buffer_bytes) {
            self.is_full = !self.is_full;
            context.set_output_full(self.is_full);
        }
        Ok(watermark)
    }

    fn buffered_bytes(&self) -> usize {
        self.held.bytes()
    }

    /// Only upserts use the digests. Weighted rows have this empty state too,
    /// so that the checkpoint stores the output's fingerprint, which identifies the rows that it has published.
    fn state(&mut self) -> Option<&mut dyn State> {
        (self.changes != Changes::Appended).then_some(&mut self.digests as _)
    }
}

impl Emitter {
    fn key_columns(&mut self, batch: &Batch) -> Vec<ArrayRef> {
        let MessageKey::Columns { named, hashed } = &self.output.key else {
            if let Some(layout) = batch.layout().filter(|layout| self.layout.as_ref() != Some(layout)) {
                (self.keys, self.layout) = (JsonWriter::new(&layout.columns, self.zone), Some(layout.clone()));
            }
            return batch.key().to_vec();
        };
        let row_ids = hashed.as_ref().map(|columns| {
            let hashed = Keys::of(&batch.cells(columns), batch.rows());
            let ids = hashed.iter().map(|cells| format!("{:032x}", xxhash_rust::xxh3::xxh3_128(cells)));
            Arc::new(StringArray::from_iter_values(ids)) as ArrayRef
        });
        named.iter().map(|(_, column)| batch.columns[*column].clone()).chain(row_ids).collect()
    }

    fn warn_of_kept_windows(&mut self, watermark: Millis, context: &Context) {
        let Some(KeptWindows { before, until }) = self.kept else { return };
        self.kept.take_if(|_| until <= watermark);
        let warning = self.kept.map(|_| {
            let [from, until] = [before, until].map(|time| rfc3339(self.zone, time));
            message!("windows-kept-after-reset", from, until)
        });
        context.warn(Some(Vec::from_iter(warning)));
    }

    fn publish(&mut self, context: &mut Context) {
        if self.held.is_empty() {
            return;
        }
        let (held, windows) = (std::mem::take(&mut self.held), std::mem::take(&mut self.windows));
        let mut messages = Messages::default();
        context.arrival = context.arrival.min(held.arrival);
        for (number, message) in held.messages() {
            let is_news =
                |(end, key): &(Millis, Vec<u8>)| self.digests.replace(*end, key, message.value, &mut context.journal);
            if windows.get(number).is_none_or(is_news) {
                messages.push(message);
            }
            if messages.size() > PORTION_BYTES {
                self.write(std::mem::take(&mut messages), context);
            }
        }
        self.write(messages, context);
    }

    fn write(&mut self, messages: Messages, context: &mut Context) {
        if !self.held.is_empty() {
            self.held.arrival = self.held.arrival.min(context.arrival);
        }
        let rows = if self.changes == Changes::Appended {
            messages.len()
        } else {
            messages.iter().filter(|it| it.value.is_some()).count()
        };
        context.count(Count::Written, rows);
        context.write(self.output.index, messages);
    }
}
