//! `output`: rows as JSON messages for the sink.

use std::{collections::BTreeMap, sync::Arc};

use serde_bytes::Bytes;
use weir_formats::JsonWriter;
use weir_model::{
    engine::Scope,
    fault::Fault,
    records::Messages,
    time::{Millis, Tz},
    topology::{Guarantee, Output, is_stream_name},
    value::Type,
};

use super::{Operator, Planned, PlannedStep, Planning, TimeWindows, make};
use crate::{
    batch::{Batch, KeyLayout},
    plan::{Route, Shape, meaning_of},
    runtime::{Context, Count},
    state::{Entries, Journal, KeyTable, Restore, Size, State, converted_row, encode_row, group_of, stable_hash},
};

pub const STREAM_REMEDY: &str = "use up to 249 ASCII letters, digits, `.`, `_` and `-`";

pub fn plan(options: &Output, input: &Shape, planning: &mut Planning<'_>) -> Option<Planned> {
    planning.refuse_if(!is_stream_name(&options.stream), "stream", "this cannot name a stream", STREAM_REMEDY);
    let feeds_itself = planning
        .topology
        .sources()
        .any(|(_, source)| source.stream.as_ref() == Some(&options.stream) && source.connection == options.connection);
    planning.refuse_if(
        feeds_itself,
        "stream",
        "the topology reads this stream, so its results would come back as input",
        "write to another stream",
    );
    let named = input.find_all("key", &options.key, &mut planning.problems);
    let changing = input.is_changing();
    let restates = |producer: &crate::plan::Producer| {
        producer.layout.columns.len() == named.len()
            && producer.layout.columns.iter().all(|column| options.key.contains(&column.name))
    };
    let named = if changing && input.producers.iter().all(restates) { Vec::new() } else { named };
    planning.refuse_if(
        changing && !named.is_empty(),
        "key",
        "results that can still change keep their own key, so that a correction finds them",
        "remove it; a sink mapping's `latest_by` keeps a table of current values",
    );
    planning.problems.extend(input.collision.clone().filter(|_| named.is_empty()));
    let range = match planning.purpose.scope {
        Scope::Replay(range) => (range.from, range.to),
        _ => (input.whole_from, Millis::MAX),
    };
    let (visible, windows) = (input.visible(), input.time_windows().cloned().collect::<Vec<_>>());
    let trusted = planning.topology.settings.guarantee == Guarantee::ExactlyOnce;
    let writer = Writer {
        index: planning.topology.outputs().position(|(id, _)| id == planning.id)?,
        zone: input.zone,
        values: JsonWriter::new(&input.select(&visible), input.zone),
        keys: JsonWriter::new(&input.select(&named), input.zone),
        visible: visible.clone(),
        named: named.clone(),
        layout: None,
        range,
    };
    let key_types = input.key_types();
    let make = make(move |_| Emitter {
        writer: writer.clone(),
        standing: changing.then(|| Standing {
            windows: windows.clone(),
            trusted,
            key_types: key_types.clone(),
            by_end: BTreeMap::new(),
        }),
    });
    let producers: Vec<u64> = input.producers.iter().map(|producer| producer.state).collect();
    Some(Planned {
        steps: vec![PlannedStep { route: changing.then_some(Route::ResultKey), make }],
        reads: [visible, named.clone()].concat(),
        state: changing.then(|| meaning_of(("output", producers, &options.stream, &options.connection))),
        state_is_transient: true,
        takes_first: !named.is_empty(),
        keyed_by: (!named.is_empty()).then_some(named),
        ..Planned::default()
    })
}

#[derive(Clone)]
struct Writer {
    index: usize,
    zone: Tz,
    visible: Vec<usize>,
    values: JsonWriter,
    /// The columns of the option `key`. Without them `keys` is for results of the layout `layout`.
    named: Vec<usize>,
    keys: JsonWriter,
    layout: Option<Arc<KeyLayout>>,
    /// Only windows within this are whole.
    range: (Millis, Millis),
}

struct Emitter {
    writer: Writer,
    standing: Option<Standing>,
}

impl Operator for Emitter {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let writer = &mut self.writer;
        if writer.named.is_empty()
            && let Some(layout) = batch.layout().filter(|layout| writer.layout.as_ref() != Some(layout))
        {
            (writer.keys, writer.layout) = (JsonWriter::new(&layout.columns, writer.zone), Some(layout.clone()));
        }
        let keys = if writer.named.is_empty() { batch.key_cells() } else { batch.cells(&writer.named) };
        let values = (!batch.is_deletes()).then(|| batch.cells(&writer.visible));
        let (mut messages, bounds, mut key, mut value) = (Messages::default(), batch.bounds(), Vec::new(), Vec::new());
        for row in 0..batch.rows() {
            let window = bounds.as_ref().map(|bounds| bounds(row));
            if window.is_some_and(|(start, end)| start < writer.range.0 || end > writer.range.1) {
                continue;
            }
            let mut write_value =
                |out: &mut Vec<u8>| values.iter().for_each(|values| writer.values.write(values, row, out));
            let write_key = |out: &mut Vec<u8>| {
                if !keys.is_empty() {
                    writer.keys.write(&keys, row, out)
                }
            };
            match self.standing.as_mut().zip(window) {
                None => messages.push_with(write_key, write_value),
                Some((standing, (_, end))) => {
                    value.clear();
                    write_value(&mut value);
                    encode_row(&keys, row, &mut key);
                    let digest = if value.is_empty() { DELETED } else { stable_hash(&value) };
                    if standing.replace(end, &key, digest) {
                        context.journal.record(&(end, Bytes::new(&key), digest));
                        messages.push_with(write_key, |out| out.extend_from_slice(&value));
                    }
                }
            }
        }
        if !batch.is_deletes() {
            context.count(Count::Written, messages.len());
            context.count(Count::Filtered, batch.rows() - messages.len());
        }
        context.write(writer.index, messages);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        if let Some(standing) = &mut self.standing {
            while let Some(window) = standing.take_final(watermark) {
                context.sweep(false, window.size().bytes, window);
            }
        }
        Ok(watermark)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        self.standing.as_mut().map(|standing| standing as _)
    }
}

const DELETED: u64 = 0;
const UNKNOWN: u64 = 1;

/// A digest of what stands under each key that can still change, so that only real changes are sent.
struct Standing {
    windows: Vec<Arc<TimeWindows>>,
    /// Under `at_least_once`, a run that crashed may have published more than its checkpoint knows of.
    trusted: bool,
    key_types: Vec<Type>,
    by_end: BTreeMap<Millis, Digests>,
}

#[derive(Default)]
struct Digests {
    keys: KeyTable,
    digests: Vec<u64>,
}

impl Digests {
    fn size(&self) -> Size {
        Size::new(self.digests.len(), self.keys.bytes() + size_of_val(self.digests.as_slice()))
    }
}

impl Standing {
    /// Whether that is news to the reader.
    fn replace(&mut self, end: Millis, key: &[u8], digest: u64) -> bool {
        let window = self.by_end.entry(end).or_default();
        if digest == DELETED && self.trusted && window.keys.find((), key).is_none() {
            return false;
        }
        let (id, _) = window.keys.intern((), key);
        window.digests.resize(window.keys.count(), UNKNOWN);
        std::mem::replace(&mut window.digests[id], digest) != digest
    }

    fn take_final(&mut self, watermark: Millis) -> Option<Digests> {
        let first = self.by_end.first_entry()?;
        self.windows.iter().all(|windows| windows.final_at(*first.key()) <= watermark).then(|| first.remove())
    }
}

impl State for Standing {
    fn size(&self) -> Size {
        self.by_end.values().map(Digests::size).sum()
    }

    fn snapshot(&self, journal: &mut Journal) {
        for (end, window) in &self.by_end {
            window
                .keys
                .iter()
                .zip(&window.digests)
                .for_each(|(((), key), digest)| journal.record(&(end, Bytes::new(key), digest)));
        }
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        entries.each(|(end, key, digest): (Millis, &Bytes, u64)| {
            let key = &converted_row(key, &self.key_types);
            if restore.owns(|| group_of(key)) {
                self.replace(end, key, if self.trusted { digest } else { UNKNOWN });
            }
        })
    }

    fn resume(&mut self, watermark: Millis) {
        while self.take_final(watermark).is_some() {}
    }
}
