//! Several inputs as one.

use std::mem;

use weir_columns::{Builder, Cells};
use weir_model::{fault::Fault, problem::Problem, time::Millis};

use super::{Make, Operator};
use crate::{
    batch::{Batch, Origin},
    plan::{Producer, Shape, meaning_of},
    runtime::Context,
};

/// The shape of the named inputs together.
pub fn merge(node: &str, inputs: &[(&str, &Shape)]) -> Result<Option<Shape>, Problem> {
    let [(first_name, first), rest @ ..] = inputs else { return Ok(None) };
    if rest.is_empty() {
        return Ok(Some((*first).clone()));
    }
    let described = |shape: &Shape| {
        let mut columns: Vec<String> =
            shape.select(&shape.visible()).iter().map(|column| format!("{}: {}", column.name, column.kind)).collect();
        columns.sort();
        columns.join(", ")
    };
    if let Some((name, other)) = rest.iter().find(|(_, other)| described(other) != described(first)) {
        let message = format!(
            "`{first_name}` has the columns {{{}}}, but `{name}` has {{{}}}",
            described(first),
            described(other)
        );
        return Err(Problem::new(message, "make them equal with a `map`"));
    }
    let mut shapes: Vec<&Shape> = inputs.iter().map(|(_, shape)| *shape).collect();
    // The order of the list means nothing.
    shapes.sort_by_key(|shape| shape.rows);
    let latest = |time: fn(&Shape) -> Millis| shapes.iter().copied().map(time).max().unwrap_or(Millis::MIN);
    let mut merged = Shape::new(
        first.zone,
        meaning_of(shapes.iter().map(|shape| shape.rows).collect::<Vec<_>>()),
        latest(|shape| shape.complete_from),
    );
    merged.whole_from = latest(|shape| shape.whole_from);
    for (column, implicit) in first.columns.iter().zip(&first.implicit) {
        let meanings: Option<Vec<u64>> = shapes
            .iter()
            .map(|shape| Some(shape.meanings[shape.columns.iter().position(|other| other == column)?]))
            .collect();
        let Some(meanings) = meanings else { continue };
        let was_float = shapes[0].were_floats.contains(&meanings[0]);
        let meaning =
            if meanings.iter().all(|meaning| *meaning == meanings[0]) { meanings[0] } else { meaning_of(meanings) };
        merged.were_floats.extend(was_float.then_some(meaning));
        merged.push(&column.name, column.kind, meaning, *implicit);
    }
    for (_, shape) in inputs {
        let pairs = merged.producers.iter().flat_map(|known| shape.producers.iter().map(move |new| (known, new)));
        let collision = pairs.into_iter().find(|(a, b)| could_collide(a, b)).map(|(a, b)| {
            let message = format!(
                "results of `{}` and `{}` could have the same key, and one would replace the other",
                a.node, b.node
            );
            Problem::new(
                message,
                "give each an output of its own, or tell them apart by a column that the output's `key` names",
            )
            .node(node)
            .option("input")
        });
        merged.collision = merged.collision.or(shape.collision.clone()).or(collision);
        if merged.collision.is_none() || merged.producers.len() < MAX_PRODUCERS {
            merged.producers.extend(shape.producers.iter().cloned());
        }
        merged.has_read_rows |= shape.has_read_rows;
    }
    Ok(Some(merged))
}

/// Unions of unions could double the list at every node.
const MAX_PRODUCERS: usize = 1000;

fn could_collide(a: &Producer, b: &Producer) -> bool {
    let names = |producer: &Producer| {
        producer.layout.columns.iter().map(|column| column.name.clone()).collect::<std::collections::BTreeSet<_>>()
    };
    let lengths_differ = a.windows.as_ref().zip(b.windows.as_ref()).is_some_and(|(a, b)| a.differs_in_length(b));
    // A changing result may move from one port to the other, and then is on both.
    let settled = a.windows.as_ref().is_none_or(|windows| windows.changed_by().is_none());
    let parted = a
        .routes
        .iter()
        .any(|(split, port)| b.routes.iter().any(|(other, its_port)| other == split && its_port != port));
    !(names(a) != names(b) || lengths_differ || (settled && parted))
}

/// With a shape, rows that parted at a split are put back in the order of their log.
pub fn make(ordered: Option<&Shape>) -> Make {
    let ordered = ordered.cloned();
    super::make(move |_| Union { ordered: ordered.clone(), held: Vec::new() })
}

struct Union {
    ordered: Option<Shape>,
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
        let held = mem::take(&mut self.held);
        let same_chunk =
            |a: &Batch, b: &Batch| a.record(0).zip(b.record(0)).is_some_and(|(a, b)| std::ptr::eq(a.0, b.0));
        for parts in held.chunk_by(same_chunk) {
            context.emit(
                0,
                self.ordered.as_ref().and_then(|shape| interleave(parts, shape)).unwrap_or_else(|| parts[0].clone()),
            );
        }
        Ok(watermark)
    }
}

fn interleave(parts: &[Batch], shape: &Shape) -> Option<Batch> {
    let Origin::Records { read, .. } = &parts.get(1)?.origin else { return None };
    let mut rows: Vec<(u32, usize, usize)> = Vec::new();
    for (at, part) in parts.iter().enumerate() {
        let Origin::Records { indices, .. } = &part.origin else { return None };
        rows.extend(indices.iter().enumerate().map(|(row, index)| (*index, at, row)));
    }
    rows.sort();
    let column = |(at, column): (usize, &weir_model::value::Column)| {
        let (cells, mut merged) = (
            parts.iter().map(|part| Cells::new(&part.columns[at])).collect::<Vec<_>>(),
            Builder::new(column.kind, shape.zone),
        );
        rows.iter().for_each(|&(_, part, row)| merged.push(cells[part].get(row)));
        merged.finish()
    };
    Some(Batch {
        columns: shape.columns.iter().enumerate().map(column).collect(),
        times: rows.iter().map(|&(_, part, row)| parts[part].times[row]).collect(),
        origin: Origin::Records {
            read: read.clone(),
            indices: rows.iter().map(|(index, ..)| *index).collect(),
            watermarks: rows.iter().map(|&(_, part, row)| parts[part].watermark(row)).collect(),
        },
    })
}
