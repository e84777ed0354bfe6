//! Rows on their way from one operator to the next.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, NullArray, UInt32Array},
    buffer::ScalarBuffer,
    compute::take,
};
use weir_columns::{Builder, Cells};
use weir_model::{
    records::{Chunk, Record},
    time::Millis,
    value::Column,
};

use weir_plan::{Edge, Producer};

use crate::{lateness::WatermarkCause, state::take_cell};

/// How many rows an operator that makes rows puts in one batch.
pub const RESULT_BATCH_ROWS: usize = 4096;

/// Some rows as Arrow columns, with the event time of each row.
#[derive(Clone)]
pub struct Batch {
    /// A column that nothing downstream reads may have Arrow's null type.
    pub columns: Vec<ArrayRef>,
    pub times: ScalarBuffer<Millis>,
    pub origin: Origin,
}

/// Where a batch's rows come from, and what they carry besides their columns.
#[derive(Clone)]
pub enum Origin {
    /// Rows that were read. Each knows its record, and its own partition's watermark when it was read,
    /// so that whether it is late cannot depend on timing.
    Records { read: Arc<ReadChunk>, indices: ScalarBuffer<u32>, watermarks: ScalarBuffer<Millis> },
    /// Rows that a window made. They are never late, and keep their key whatever becomes of the columns.
    /// Of deletes only the key and the time count.
    Results { layout: Arc<KeyLayout>, key: Vec<ArrayRef>, deletes: bool },
    /// Rows that another operator made. A weight of -1 takes a row back. Without weights, all are +1.
    Computed { weights: Option<ScalarBuffer<i8>> },
}

/// The records that one read of a partition gave. Rows keep them, so that a dead letter can show its record.
pub struct ReadChunk {
    pub chunk: Chunk,
    pub partition: u32,
    /// The cause of each watermark that some row of the chunk is behind, sorted by watermark.
    causes: Vec<WatermarkCause>,
}

impl ReadChunk {
    pub fn new(chunk: Chunk, partition: u32, mut causes: Vec<WatermarkCause>) -> Self {
        causes.sort_by_key(|cause| cause.watermark);
        Self { chunk, partition, causes }
    }
}

/// The columns that identify a result.
#[derive(Debug, PartialEq)]
pub struct KeyLayout {
    pub columns: Vec<Column>,
    /// Where `window_start` is, with `window_end` after it. Absent for windows with a count.
    pub bounds: Option<usize>,
}

impl KeyLayout {
    pub fn of(producer: &Producer) -> Arc<Self> {
        let bounds = producer.windows.as_ref().map(|_| producer.bounds);
        Arc::new(Self { columns: producer.key_columns(), bounds })
    }
}

impl Batch {
    pub fn rows(&self) -> usize {
        self.times.len()
    }

    pub fn cells(&self, columns: &[usize]) -> Vec<Cells<'_>> {
        columns.iter().map(|&column| Cells::new(&self.columns[column])).collect()
    }

    pub fn all_cells(&self) -> Vec<Cells<'_>> {
        self.columns.iter().map(|column| Cells::new(column)).collect()
    }

    /// The key that a window's results carry.
    pub fn key(&self) -> &[ArrayRef] {
        if let Origin::Results { key, .. } = &self.origin { key } else { &[] }
    }

    pub fn key_cells(&self) -> Vec<Cells<'_>> {
        self.key().iter().map(|column| Cells::new(column)).collect()
    }

    #[inline]
    pub fn weight(&self, row: usize) -> i64 {
        if let Origin::Computed { weights: Some(weights) } = &self.origin { weights[row].into() } else { 1 }
    }

    pub fn layout(&self) -> Option<&Arc<KeyLayout>> {
        if let Origin::Results { layout, .. } = &self.origin { Some(layout) } else { None }
    }

    /// The start and end of each row's time window.
    pub fn bounds(&self) -> Option<impl Fn(usize) -> (Millis, Millis)> {
        let Origin::Results { layout, key, .. } = &self.origin else { return None };
        let [start, end] = [layout.bounds?, layout.bounds? + 1].map(|at| Cells::new(&key[at]));
        Some(move |row| {
            (
                start.get(row).as_number().unwrap_or_default() as Millis,
                end.get(row).as_number().unwrap_or_default() as Millis,
            )
        })
    }

    #[inline]
    pub fn watermark(&self, row: usize) -> Millis {
        if let Origin::Records { watermarks, .. } = &self.origin { watermarks[row] } else { Millis::MIN }
    }

    /// How the row's watermark came about. `None` unless the row is behind that watermark.
    pub fn watermark_cause(&self, row: usize) -> Option<WatermarkCause> {
        let (read, watermark) = (self.record(row)?.0, self.watermark(row));
        let at = read.causes.binary_search_by_key(&watermark, |cause| cause.watermark).ok()?;
        (self.times[row] < watermark).then(|| read.causes[at])
    }

    pub fn record(&self, row: usize) -> Option<(&ReadChunk, &Record)> {
        let Origin::Records { read, indices, .. } = &self.origin else { return None };
        Some((read, &read.chunk.records[indices[row] as usize]))
    }

    pub fn is_deletes(&self) -> bool {
        matches!(self.origin, Origin::Results { deletes: true, .. })
    }

    /// Turns a window's results into deletes of their keys. `None` for other rows, which have no key.
    pub fn into_deletes(self) -> Option<Self> {
        let Origin::Results { layout, key, .. } = self.origin else { return None };
        Some(Self { columns: Vec::new(), times: self.times, origin: Origin::Results { layout, key, deletes: true } })
    }

    pub fn take(&self, rows: Vec<u32>) -> Self {
        fn pick<T: arrow::datatypes::ArrowNativeType>(values: &[T], rows: &[u32]) -> ScalarBuffer<T> {
            rows.iter().map(|&row| values[row as usize]).collect()
        }
        let (unread, rows) = (unread(rows.len()), UInt32Array::from(rows));
        let take_one = |column: &ArrayRef| match column.data_type().is_null() {
            true => unread.clone(),
            false => take(column, &rows, None).expect("the rows are the batch's own"),
        };
        let origin = match &self.origin {
            Origin::Records { read, indices, watermarks } => Origin::Records {
                read: read.clone(),
                indices: pick(indices, rows.values()),
                watermarks: pick(watermarks, rows.values()),
            },
            Origin::Results { layout, key, deletes } => {
                Origin::Results { layout: layout.clone(), key: key.iter().map(take_one).collect(), deletes: *deletes }
            }
            Origin::Computed { weights } => {
                Origin::Computed { weights: weights.as_ref().map(|it| pick(it, rows.values())) }
            }
        };
        Self { columns: self.columns.iter().map(take_one).collect(), times: pick(&self.times, rows.values()), origin }
    }

    /// Frees the columns that are not `live`. Only rows from a source are pruned: a dead letter can show their record,
    /// but has to show the columns of any other row.
    pub fn prune(&mut self, live: &[bool]) {
        if let Origin::Records { .. } = self.origin {
            let rows = self.rows();
            for (column, _) in
                self.columns.iter_mut().zip(live).filter(|(column, live)| !**live && !column.data_type().is_null())
            {
                *column = unread(rows);
            }
        }
    }
}

pub fn unread(rows: usize) -> ArrayRef {
    Arc::new(NullArray::new(rows))
}

/// Builds a batch of computed rows from their encoded cells.
#[derive(Default)]
pub struct RowBuffer {
    columns: Vec<Builder>,
    times: Vec<Millis>,
    weights: Vec<i8>,
    bytes: usize,
}

impl RowBuffer {
    /// Long texts fill a batch before it has all its rows.
    const MAX_BYTES: usize = 16 << 20;

    pub fn new(edge: &Edge) -> Self {
        Self {
            columns: edge.fields.iter().map(|field| Builder::new(field.kind, edge.zone)).collect(),
            ..Self::default()
        }
    }

    /// The `parts` together hold a cell for each column.
    #[inline]
    pub fn push_encoded(&mut self, parts: &[&[u8]], time: Millis, weight: i64) {
        let mut columns = self.columns.iter_mut();
        for &(mut part) in parts {
            self.bytes += part.len();
            while !part.is_empty()
                && let Some(column) = columns.next()
            {
                take_cell(
                    &mut part,
                    #[inline(always)]
                    |cell| column.push(cell),
                );
            }
        }
        self.times.push(time);
        self.weights.push(weight as i8);
    }

    pub fn rows(&self) -> usize {
        self.times.len()
    }

    pub fn is_full(&self) -> bool {
        self.rows() >= RESULT_BATCH_ROWS || self.bytes > Self::MAX_BYTES
    }

    pub fn finish(&mut self) -> Batch {
        let (times, weights) = (std::mem::take(&mut self.times), std::mem::take(&mut self.weights));
        let origin = Origin::Computed { weights: weights.contains(&-1).then(|| weights.into()) };
        self.bytes = 0;
        Batch { columns: self.columns.iter_mut().map(Builder::finish).collect(), times: times.into(), origin }
    }
}
