//! Operators that give a row several times, each time with some columns added: for each of its windows, or for each
//! element of a value. One row may become very many, so they work in portions and let the queues drain in between.

use std::{collections::VecDeque, iter::successors};

use weir_columns::{Builder, Cell, Cells, nested::parts};
use weir_model::{fault::Fault, message::message, time::Millis, value::Type};
use weir_plan::{AssignWindows, Edge, Span, Unnest, Vertex};

use super::{LATE, Operator, Step, make, window::Slices};
use crate::{
    batch::{Batch, RESULT_BATCH_ROWS},
    runtime::{Context, Count},
};

/// A row's columns are copied for each of its results, so wide rows make for smaller portions.
const PORTION_BYTES: usize = 16 << 20;

trait Expansion: Clone + Send + Sync + 'static {
    /// Pushes the added columns of each of a row's results.
    fn expand(&mut self, batch: &Batch, row: usize, added: &mut [Builder], context: &mut Context);
}

pub fn assign_windows(windows: &AssignWindows) -> Step {
    step(Windows { assign: windows.clone(), slices: Slices::default(), last: None })
}

pub fn unnest(unnest: &Unnest, input: &Edge) -> Step {
    step(Elements { unnest: unnest.clone(), kind: input.fields[unnest.value].kind })
}

fn step(expansion: impl Expansion) -> Step {
    Step::anywhere(make(move |setup| Ok(Expander::new(expansion.clone(), setup.vertex))))
}

struct Expander<E> {
    expansion: E,
    added: Vec<Builder>,
    waiting: VecDeque<Batch>,
    /// The first batch's next row to expand.
    next_row: usize,
    /// Results that are not yet passed on: the row of each, its added columns, and how many have gone.
    expanded: (Vec<u32>, Vec<arrow::array::ArrayRef>, usize),
    watermark: Millis,
}

impl<E: Expansion> Expander<E> {
    fn new(expansion: E, vertex: &Vertex) -> Self {
        let (edge, width) = (&vertex.ports[0].edge, vertex.input.as_ref().map_or(0, |input| input.fields.len()));
        let added = edge.fields[width..].iter().map(|field| Builder::new(field.kind, edge.zone)).collect();
        Self {
            expansion,
            added,
            waiting: VecDeque::new(),
            next_row: 0,
            expanded: Default::default(),
            watermark: Millis::MIN,
        }
    }

    fn expand_some(&mut self, batch: &Batch, context: &mut Context) {
        let mut rows = Vec::new();
        while self.next_row < batch.rows() && rows.len() < RESULT_BATCH_ROWS {
            self.expansion.expand(batch, self.next_row, &mut self.added, context);
            rows.resize(self.added[0].rows(), self.next_row as u32);
            self.next_row += 1;
        }
        self.expanded = (rows, self.added.iter_mut().map(Builder::finish).collect(), 0);
    }

    fn emit_some(&mut self, batch: &Batch, context: &mut Context) {
        let ((rows, added, sent), columns, mut bytes) = (&mut self.expanded, batch.all_cells(), 0);
        let fits = |row: &&u32| {
            let has_room = bytes < PORTION_BYTES;
            bytes += columns
                .iter()
                .filter_map(|column| column.text(**row as usize))
                .map(|(_, span)| span.len())
                .sum::<usize>();
            has_room
        };
        let portion: Vec<u32> = rows[*sent..].iter().take(2 * RESULT_BATCH_ROWS).take_while(fits).copied().collect();
        let (count, mut results) = (portion.len(), batch.take(portion));
        results.columns.extend(added.iter().map(|column| column.slice(*sent, count)));
        *sent += count;
        context.emit(0, results);
    }
}

impl<E: Expansion> Operator for Expander<E> {
    fn process(&mut self, batch: Batch, _: &mut Context) -> Result<(), Fault> {
        self.waiting.push_back(batch);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        if let Some(batch) = self.waiting.front().cloned() {
            let is_sent = |(rows, _, sent): &(Vec<u32>, _, usize)| *sent == rows.len();
            if is_sent(&self.expanded) {
                self.expand_some(&batch, context);
            }
            self.emit_some(&batch, context);
            if is_sent(&self.expanded) && self.next_row == batch.rows() {
                self.waiting.pop_front();
                self.next_row = 0;
            }
        }
        match self.waiting.is_empty() {
            true => self.watermark = watermark,
            false => context.hold_until(context.now),
        }
        Ok(self.watermark)
    }
}

#[derive(Clone)]
struct Windows {
    assign: AssignWindows,
    slices: Slices,
    /// The last row's span, with the start and end of each of its windows.
    last: Option<(Span, Vec<(Millis, Millis)>)>,
}

impl Expansion for Windows {
    fn expand(&mut self, batch: &Batch, row: usize, added: &mut [Builder], context: &mut Context) {
        let AssignWindows { time, ref windows, has_late_rows, from } = self.assign;
        let Cell::Int(time) = Cells::new(&batch.columns[time]).get(row) else {
            return context.count(Count::Filtered, 1);
        };
        let (time, watermark) = (windows.shifted(time), if has_late_rows { batch.watermark(row) } else { Millis::MIN });
        let Some(span) = windows.admit(time, self.slices.span_at(time, windows), windows.shifted(watermark)) else {
            context.set_late_aside(batch, row, message!("late-for-window"));
            return context.emit_some(LATE, batch, vec![row as u32], false);
        };
        self.last.take_if(|(known, _)| *known != span);
        let (_, bounds) = self.last.get_or_insert_with(|| {
            let ends = successors(Some(span.first), |end| (*end < span.last).then(|| windows.ends.after(*end)));
            (span, ends.map(|end| (windows.start_of(end), end)).filter(|(start, _)| *start >= from).collect())
        });
        for &mut (start, end) in bounds {
            added[0].push(Cell::Int(start));
            added[1].push(Cell::Int(end));
        }
    }
}

#[derive(Clone)]
struct Elements {
    unnest: Unnest,
    /// The type of the value that is unnested.
    kind: Type,
}

impl Expansion for Elements {
    fn expand(&mut self, batch: &Batch, row: usize, added: &mut [Builder], context: &mut Context) {
        let value = match Cells::new(&batch.columns[self.unnest.value]).get(row) {
            // Of JSON, only an array has elements.
            Cell::Text(text) if self.kind != Type::Json || text.trim_ascii_start().starts_with(b"[") => Some(text),
            _ => None,
        };
        let ([columns @ .., positions], mut position) = (added, 0) else { return };
        for part in value.into_iter().flat_map(|text| parts(self.kind, text)) {
            position += 1;
            positions.push(Cell::Int(position));
            match (self.kind, part.cell(), &mut *columns) {
                (Type::Array(members), Cell::Text(text), columns) if self.unnest.spread => columns
                    .iter_mut()
                    .zip(parts(*members, text))
                    .for_each(|(column, member)| column.push(member.cell())),
                (Type::Map(_), element, [keys, elements]) => {
                    keys.push(Cell::Text(part.key()));
                    elements.push(element);
                }
                (_, element, columns) => columns.iter_mut().for_each(|column| column.push(element)),
            }
        }
        match (position, self.unnest.outer) {
            (0, true) => columns.iter_mut().chain([positions]).for_each(|column| column.push(Cell::Null)),
            (0, false) => context.count(Count::Filtered, 1),
            _ => {}
        }
    }
}
