//! Holds rows, and gives them back in order of time, then partition, then offset.
//!
//! A row's *turn* is its time, or its watermark if it is behind that. No later row has a turn below the
//! operator's watermark, so the order is the same however the partitions were read. Each batch is sorted
//! as it comes, and the sorted runs are merged.

mod stored;

use std::{
    cmp::Ordering,
    collections::{BinaryHeap, binary_heap::PeekMut},
    sync::Arc,
};

use arrow::array::{Array, ArrayRef};
use weir_columns::{Builder, Cells};
use weir_model::{
    records::Chunk,
    time::{Millis, Tz},
    value::Column,
};
use weir_plan::Edge;

pub use self::stored::StoredRun;
use crate::{
    batch::{Batch, Origin, ReadChunk, unread},
    state::{Keys, Size},
};

/// The most rows that are given back at a time, so that the queues after them stay short.
const PORTION_ROWS: usize = 8192;

/// A buffer that gives rows back in an order which does not depend on how their partitions were read.
pub struct Reorder {
    edge: Arc<Edge>,
    runs: BinaryHeap<Run>,
    /// How many runs there have been, and how many of them are in the journal.
    made: u64,
    stored: u64,
    size: Size,
}

/// Rows whose turn has come. A batch holds one partition's, so `order` says how they interleave.
#[derive(Default)]
pub struct Portion {
    pub batches: Vec<Batch>,
    /// For each row in turn, the batch whose next row it is.
    pub order: Vec<u32>,
}

/// What is left of one sorted batch.
struct Run {
    /// Identifies the run in the journal. `number` is the order in which runs were added.
    id: u64,
    number: u64,
    batch: Arc<Batch>,
    /// For a window's results, which have no offset: their keys.
    keys: Keys,
    bytes: u64,
    next: usize,
    place: Place,
}

/// A row's turn, partition and offset.
type Place = (Millis, u32, i64);

#[inline]
fn place_of(batch: &Batch, row: usize) -> Place {
    let (partition, offset) = batch.record(row).map_or((0, 0), |(read, record)| (read.partition, record.offset));
    (batch.times[row].max(batch.watermark(row)), partition, offset)
}

impl Run {
    /// Orders rows that have the same [`Place`], such as rows of two sources or a window's results.
    fn tiebreak(&self) -> &[u8] {
        self.batch.record(self.next).map_or_else(|| self.keys.get(self.next), |(read, record)| read.chunk.value(record))
    }
}

/// The run whose next row is first is the greatest, and so on top of the heap.
impl Ord for Run {
    fn cmp(&self, other: &Self) -> Ordering {
        let tie = || (other.tiebreak(), other.number).cmp(&(self.tiebreak(), self.number));
        other.place.cmp(&self.place).then_with(tie)
    }
}

impl PartialOrd for Run {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for Run {
    fn eq(&self, other: &Self) -> bool {
        self.number == other.number
    }
}

impl Eq for Run {}

impl Reorder {
    pub fn new(edge: Arc<Edge>) -> Self {
        Self { edge, runs: BinaryHeap::new(), made: 0, stored: 0, size: Size::default() }
    }

    /// Holds a copy of these rows, so that the rest of what was read with them can be freed.
    pub fn push(&mut self, batch: &Batch, rows: Vec<u32>) {
        self.push_run(rand::random(), batch, rows);
    }

    fn push_run(&mut self, id: u64, batch: &Batch, rows: Vec<u32>) {
        if rows.is_empty() {
            return;
        }
        let keys = tiebreaks(batch);
        let mut picks: Vec<(u32, u32)> = rows.into_iter().map(|row| (0, row)).collect();
        picks.sort_by_cached_key(|&(_, row)| (place_of(batch, row as usize), keys.get(row as usize)));
        let batch = gather(&[batch], &picks, &self.edge);
        let keys = if batch.record(0).is_none() { tiebreaks(&batch) } else { Keys::default() };
        let (bytes, place) = ((bytes_of(&batch) + keys.bytes()) as u64, place_of(&batch, 0));
        (self.size.entries, self.size.bytes) = (self.size.entries + batch.rows() as u64, self.size.bytes + bytes);
        self.runs.push(Run { id, number: self.made, batch: Arc::new(batch), keys, bytes, next: 0, place });
        self.made += 1;
    }

    pub fn next_turn(&self) -> Option<Millis> {
        self.runs.peek().map(|run| run.place.0)
    }

    /// Takes the first rows of those whose turn is below `watermark`.
    pub fn pop(&mut self, watermark: Millis) -> Portion {
        let (mut groups, mut order) = (Vec::<Group>::new(), Vec::new());
        // For each run that has given rows: its group, and its place among that group's sources.
        let mut known = foldhash::HashMap::default();
        while order.len() < PORTION_ROWS
            && let Some(mut run) = self.runs.peek_mut().filter(|run| run.place.0 < watermark)
        {
            let (group, source) = *known.entry(run.number).or_insert_with(|| Group::join(&mut groups, &run.batch));
            groups[group as usize].picks.push((source, run.next as u32));
            order.push(group);
            if run.next + 1 == run.batch.rows() {
                self.size.bytes -= PeekMut::pop(run).bytes;
            } else {
                run.next += 1;
                run.place = place_of(&run.batch, run.next);
            }
        }
        self.size.entries -= order.len() as u64;
        let batch = |group: &Group| {
            gather(&Vec::from_iter(group.sources.iter().map(|batch| &**batch)), &group.picks, &self.edge)
        };
        Portion { batches: groups.iter().map(batch).collect(), order }
    }

    pub fn size(&self) -> Size {
        self.size
    }
}

/// What orders the rows of one time that have no offset: a result's key, or else all values.
fn tiebreaks(batch: &Batch) -> Keys {
    let is_computed = matches!(batch.origin, Origin::Computed { .. });
    Keys::of(&if is_computed { batch.all_cells() } else { batch.key_cells() }, batch.rows())
}

/// Rows that can share a batch: those of one partition, or one kind of result.
struct Group {
    sources: Vec<Arc<Batch>>,
    picks: Vec<(u32, u32)>,
}

impl Group {
    fn join(groups: &mut Vec<Self>, batch: &Arc<Batch>) -> (u32, u32) {
        let kind = |batch: &Batch| (batch.record(0).map(|(read, _)| read.partition), batch.layout().cloned());
        let at = groups.iter().position(|group| kind(&group.sources[0]) == kind(batch)).unwrap_or_else(|| {
            groups.push(Self { sources: Vec::new(), picks: Vec::new() });
            groups.len() - 1
        });
        groups[at].sources.push(batch.clone());
        (at as u32, groups[at].sources.len() as u32 - 1)
    }
}

/// One batch of rows from several of a group. A pick is a source and a row in it.
fn gather(sources: &[&Batch], picks: &[(u32, u32)], edge: &Edge) -> Batch {
    let rows = || picks.iter().map(|&(source, row)| (sources[source as usize], row as usize));
    let origin = match &sources[0].origin {
        Origin::Records { read, .. } => {
            let (mut chunk, mut causes) = (Chunk::default(), Vec::new());
            for (batch, row) in rows() {
                if let Some((read, record)) = batch.record(row) {
                    chunk.push(read.chunk.value(record), record.offset, record.arrival);
                    causes.extend(batch.watermark_cause(row));
                }
            }
            chunk.bytes.shrink_to_fit();
            Origin::Records {
                read: Arc::new(ReadChunk::new(chunk, read.partition, causes)),
                indices: (0..picks.len() as u32).collect(),
                watermarks: rows().map(|(batch, row)| batch.watermark(row)).collect(),
            }
        }
        Origin::Results { layout, .. } => {
            let keys: Vec<_> = sources.iter().map(|batch| batch.key_cells()).collect();
            let column = |(at, column)| gather_column(keys.iter().map(|key| &key[at]), picks, column, edge.zone);
            let key = layout.columns.iter().enumerate().map(column).collect();
            Origin::Results { layout: layout.clone(), key, deletes: false }
        }
        Origin::Computed { .. } => Origin::Computed { weights: None },
    };
    let column = |(at, column): (usize, &Column)| {
        if sources.iter().all(|batch| batch.columns[at].data_type().is_null()) {
            return unread(picks.len());
        }
        let cells: Vec<_> = sources.iter().map(|batch| Cells::new(&batch.columns[at])).collect();
        gather_column(cells.iter(), picks, column, edge.zone)
    };
    let columns = edge.select(&edge.all()).iter().enumerate().map(column).collect();
    Batch { columns, times: rows().map(|(batch, row)| batch.times[row]).collect(), origin }
}

fn gather_column<'a>(
    sources: impl Iterator<Item = &'a Cells<'a>>,
    picks: &[(u32, u32)],
    column: &Column,
    zone: Tz,
) -> ArrayRef {
    let (sources, mut builder) = (Vec::from_iter(sources), Builder::new(column.kind, zone));
    picks.iter().for_each(|&(source, row)| builder.push(sources[source as usize].get(row as usize)));
    builder.finish()
}

fn bytes_of(batch: &Batch) -> usize {
    let records = batch.record(0).map_or(0, |(read, _)| read.chunk.bytes.len() + size_of_val(&read.chunk.records[..]));
    let columns: usize = batch.columns.iter().map(|column| column.get_array_memory_size()).sum();
    records + columns + batch.rows() * (2 * size_of::<Millis>() + size_of::<u32>())
}
