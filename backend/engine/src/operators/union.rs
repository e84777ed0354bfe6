//! Several inputs as one.

use std::mem;

use arrow::array::Array;
use weir_columns::{Builder, Cells};
use weir_model::{fault::Fault, time::Millis};
use weir_plan::{Edge, Field};

use super::{Make, Operator};
use crate::{
    batch::{Batch, Origin, unread},
    runtime::Context,
};

/// If `ordered` gives the rows' edge, rows that parted at a split are put back in the order of their log.
pub fn make(ordered: Option<&Edge>) -> Make {
    let ordered = ordered.cloned();
    super::make(move |_| Ok(Union { ordered: ordered.clone(), held: Vec::new() }))
}

struct Union {
    ordered: Option<Edge>,
    held: Vec<Batch>,
}

impl Operator for Union {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        match (&self.ordered, &batch.origin) {
            (Some(_), Origin::Records { .. }) => self.held.push(batch),
            _ => context.emit(0, batch),
        }
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        // Bring the parts of each chunk together: a `first_seen` upstream releases rows of several partitions at once.
        let mut held = mem::take(&mut self.held);
        held.sort_by_key(|batch| batch.record(0).map(|(read, _)| read.partition));
        let same_chunk =
            |a: &Batch, b: &Batch| a.record(0).zip(b.record(0)).is_some_and(|(a, b)| std::ptr::eq(a.0, b.0));
        for parts in held.chunk_by(same_chunk) {
            context.emit(
                0,
                self.ordered.as_ref().and_then(|edge| interleave(parts, edge)).unwrap_or_else(|| parts[0].clone()),
            );
        }
        Ok(watermark)
    }
}

fn interleave(parts: &[Batch], edge: &Edge) -> Option<Batch> {
    let Origin::Records { read, .. } = &parts.get(1)?.origin else { return None };
    let mut rows: Vec<(u32, usize, usize)> = Vec::new();
    for (at, part) in parts.iter().enumerate() {
        let Origin::Records { indices, .. } = &part.origin else { return None };
        rows.extend(indices.iter().enumerate().map(|(row, index)| (*index, at, row)));
    }
    rows.sort();
    let column = |(at, column): (usize, &Field)| {
        if parts.iter().all(|part| part.columns[at].data_type().is_null()) {
            return unread(rows.len());
        }
        let (cells, mut merged) = (
            parts.iter().map(|part| Cells::new(&part.columns[at])).collect::<Vec<_>>(),
            Builder::new(column.kind, edge.zone),
        );
        rows.iter().for_each(|&(_, part, row)| merged.push(cells[part].get(row)));
        merged.finish()
    };
    Some(Batch {
        columns: edge.fields.iter().enumerate().map(column).collect(),
        times: rows.iter().map(|&(_, part, row)| parts[part].times[row]).collect(),
        origin: Origin::Records {
            read: read.clone(),
            indices: rows.iter().map(|(index, ..)| *index).collect(),
            watermarks: rows.iter().map(|&(_, part, row)| parts[part].watermark(row)).collect(),
        },
    })
}
