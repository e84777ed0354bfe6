//! Held rows in a checkpoint. Most rows come and go between two checkpoints, so a run is only written
//! if it is still there at one. A restore drops the rows that the watermark has passed since.

use std::sync::Arc;

use arrow::array::{Array, ArrayRef};
use serde::{Deserialize, Serialize};
use weir_columns::{Builder, Cell, Cells};
use weir_model::{
    fault::Fault,
    message::message,
    records::{Chunk, Record},
    time::Millis,
    value::Column,
};
use weir_plan::Edge;

use super::{Reorder, Run, place_of};
use crate::{
    batch::{Batch, KeyLayout, Origin, ReadChunk, unread},
    lateness::WatermarkCause,
    state::{Keys, Restore, decode, stable_hash},
};

/// A run of held rows, in the form that a checkpoint stores.
#[derive(Serialize, Deserialize)]
pub struct StoredRun {
    pub id: u64,
    times: Vec<Millis>,
    /// The columns that are read downstream. An edit may have changed the columns by the time of a restore.
    columns: Vec<StoredColumn>,
    origin: StoredOrigin,
}

#[derive(Serialize, Deserialize)]
struct StoredColumn {
    fingerprint: u64,
    name_and_type: (String, String),
    cells: Keys,
}

#[derive(Serialize, Deserialize)]
enum StoredOrigin {
    Records { partition: u32, offsets: Vec<i64>, values: Keys, watermarks: Vec<Millis>, causes: Vec<WatermarkCause> },
    Results { key: Vec<((String, String), Keys)> },
    Computed,
}

fn name_and_type(column: &Column) -> (String, String) {
    (column.name.clone(), column.kind.to_string())
}

impl StoredRun {
    fn of(run: &Run, edge: &Edge) -> Self {
        let (batch, rows) = (&*run.batch, run.next..run.batch.rows());
        let encoded = |column: &ArrayRef| {
            let (cells, mut encoded) = (Cells::new(column), Keys::default());
            rows.clone().for_each(|row| encoded.push_cell(&cells, row));
            encoded
        };
        let origin = match &batch.origin {
            Origin::Records { read, watermarks, .. } => {
                let (records, mut values) = (&read.chunk.records[rows.clone()], Keys::default());
                records.iter().for_each(|record| values.push(read.chunk.value(record)));
                StoredOrigin::Records {
                    partition: read.partition,
                    offsets: records.iter().map(|record| record.offset).collect(),
                    values,
                    watermarks: watermarks[rows.clone()].to_vec(),
                    causes: rows.clone().filter_map(|row| batch.watermark_cause(row)).collect(),
                }
            }
            Origin::Results { layout, key, .. } => StoredOrigin::Results {
                key: layout.columns.iter().map(name_and_type).zip(key.iter().map(encoded)).collect(),
            },
            Origin::Computed { .. } => StoredOrigin::Computed,
        };
        let read = (0..edge.fields.len()).filter(|&at| !batch.columns[at].data_type().is_null());
        let column = |at: usize| StoredColumn {
            fingerprint: edge.fields[at].fingerprint,
            name_and_type: name_and_type(&edge.fields[at].column()),
            cells: encoded(&batch.columns[at]),
        };
        Self { id: run.id, times: batch.times[rows.clone()].to_vec(), columns: read.map(column).collect(), origin }
    }

    /// A column is found by its fingerprint, as after a renaming, or else by its name and type.
    fn find(&self, edge: &Edge, at: usize) -> Option<&Keys> {
        let by_fingerprint = self.columns.iter().find(|stored| stored.fingerprint == edge.fields[at].fingerprint);
        let by_name =
            || self.columns.iter().find(|stored| stored.name_and_type == name_and_type(&edge.fields[at].column()));
        by_fingerprint.or_else(by_name).map(|stored| &stored.cells)
    }

    /// The names of the `live` columns for which the run has no stored values.
    pub fn lacking<'a>(&self, edge: &'a Edge, live: &[bool]) -> Vec<&'a str> {
        let lacking = (0..edge.fields.len()).filter(|&at| live[at] && self.find(edge, at).is_none());
        lacking.map(|at| edge.fields[at].name.as_str()).collect()
    }

    /// The rows as a batch of `edge`'s columns. A `live` column that was not stored is null.
    pub fn batch(&self, edge: &Edge, live: &[bool]) -> Result<Batch, Fault> {
        let rows = self.times.len();
        let decoded = |column: &Column, cells: Option<&Keys>| {
            let mut builder = Builder::new(column.kind, edge.zone);
            let cell = |row| cells.and_then(|cells| decode(cells.get(row)).next()).unwrap_or(Cell::Null);
            (0..rows).for_each(|row| builder.push(cell(row)));
            builder.finish()
        };
        let origin = match &self.origin {
            StoredOrigin::Records { partition, offsets, values, watermarks, causes } => {
                let mut chunk = Chunk::default();
                values.iter().zip(offsets).for_each(|(value, offset)| chunk.push(value, *offset, Record::NO_ARRIVAL));
                Origin::Records {
                    read: Arc::new(ReadChunk::new(chunk, *partition, causes.clone())),
                    indices: (0..rows as u32).collect(),
                    watermarks: watermarks.clone().into(),
                }
            }
            StoredOrigin::Computed => Origin::Computed { weights: None },
            StoredOrigin::Results { key } => {
                let mut layouts = edge.producers.iter().map(KeyLayout::of);
                let layout = layouts
                    .find(|layout| {
                        layout.columns.iter().map(name_and_type).eq(key.iter().map(|(named, _)| named.clone()))
                    })
                    .ok_or_else(|| Fault::Permanent(message!("held-key-renamed")))?;
                let key = layout.columns.iter().zip(key).map(|(column, (_, cells))| decoded(column, Some(cells)));
                Origin::Results { layout: layout.clone(), key: key.collect(), deletes: false }
            }
        };
        let column = |(at, column)| match self.find(edge, at) {
            None if !live[at] => unread(rows),
            cells => decoded(column, cells),
        };
        Ok(Batch {
            columns: edge.select(&edge.all()).iter().enumerate().map(column).collect(),
            times: self.times.clone().into(),
            origin,
        })
    }
}

impl Reorder {
    /// The runs that have come since this was last called.
    pub fn store_new(&mut self) -> impl Iterator<Item = StoredRun> {
        let first = std::mem::replace(&mut self.stored, self.made);
        self.stored_runs(first)
    }

    pub fn snapshot(&self) -> impl Iterator<Item = StoredRun> {
        self.stored_runs(0)
    }

    fn stored_runs(&self, first: u64) -> impl Iterator<Item = StoredRun> {
        let mut runs: Vec<&Run> = self.runs.iter().filter(|run| run.number >= first).collect();
        runs.sort_by_key(|run| run.number);
        runs.into_iter().map(|run| StoredRun::of(run, &self.edge))
    }

    /// The ids of the runs that the journal has.
    pub fn stored_ids(&self) -> Vec<u64> {
        self.runs.iter().filter(|run| run.number < self.stored).map(|run| run.id).collect()
    }

    /// Restores those rows of a stored run that belong to this task and still wait for their turn.
    pub fn restore(&mut self, id: u64, batch: &Batch, restore: Restore, group: impl Fn(usize) -> usize) {
        let waits = |row: &usize| place_of(batch, *row).0 >= restore.watermark && restore.owns(|| group(*row));
        self.push_run(own_id(id, restore), batch, (0..batch.rows()).filter(waits).map(|row| row as u32).collect());
        self.stored = self.made;
    }

    /// Drops stored runs that were given back before the watermark had passed them.
    pub fn forget(&mut self, ids: &[u64], restore: Restore) {
        let ids = foldhash::HashSet::from_iter(ids.iter().map(|id| own_id(*id, restore)));
        self.runs.retain(|run| {
            let is_gone = ids.contains(&run.id);
            if is_gone {
                self.size.entries -= run.batch.rows() as u64;
                self.size.bytes -= run.bytes;
            }
            !is_gone
        });
    }
}

/// The id of this task's part of a stored run. A new parallelism splits a run among tasks,
/// and the parts need different ids.
fn own_id(id: u64, restore: Restore) -> u64 {
    restore.share.map_or(id, |(task, _)| stable_hash(&[id.to_le_bytes(), (task as u64).to_le_bytes()].concat()))
}
