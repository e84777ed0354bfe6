//! Deals one port's rows out to the tasks of the next stage.

use std::sync::Arc;

use weir_columns::Cells;
use weir_formats::Change;
use weir_model::time::Millis;

use super::queue::{Envelope, Queue};
use crate::{
    batch::Batch,
    operators::{Item, block_group, is_change, window_group},
    route::Route,
    state::{Keys, group_of, owner_of},
};

/// The sending side of the queues from one task's port to all tasks of another stage.
pub struct Exchange {
    route: Route,
    pub queues: Vec<Arc<Queue>>,
    watermark: Millis,
    turn: usize,
}

impl Exchange {
    pub fn new(route: Route, queues: Vec<Arc<Queue>>) -> Self {
        Self { route, queues, watermark: Millis::MIN, turn: 0 }
    }

    pub fn send(&mut self, item: Item, arrival: Millis) {
        let tasks = self.queues.len();
        let parts: Vec<Option<Item>> = match item {
            item if tasks == 1 => vec![Some(item)],
            Item::Partial(partial) => partial
                .split(tasks, |group| owner_of(group, tasks))
                .into_iter()
                .map(|part| (!part.is_empty()).then_some(Item::Partial(part)))
                .collect(),
            Item::Rows(batch) => {
                let part = |rows: Vec<u32>| if rows.len() == batch.rows() { batch.clone() } else { batch.take(rows) };
                self.deal(&batch).into_iter().map(|rows| (!rows.is_empty()).then(|| Item::Rows(part(rows)))).collect()
            }
            Item::Output(..) | Item::Letters(_) => unreachable!("these go to the coordinator"),
        };
        for (queue, item) in self.queues.iter().zip(parts).filter(|(_, item)| item.is_some()) {
            queue.push(Envelope::Data { item, watermark: self.watermark, arrival });
        }
    }

    pub fn advance(&mut self, watermark: Millis, arrival: Millis) {
        if watermark > self.watermark {
            self.watermark = watermark;
            self.queues.iter().for_each(|queue| queue.push(Envelope::Data { item: None, watermark, arrival }));
        }
    }

    /// For each task of the next stage, the indices of the rows that go to it.
    fn deal(&mut self, batch: &Batch) -> Vec<Vec<u32>> {
        let (tasks, rows) = (self.queues.len(), batch.rows());
        let by_key = |columns: Vec<Cells<'_>>| {
            let keys = Keys::of(&columns, rows);
            by_group(rows, tasks, |row| group_of(keys.get(row)))
        };
        let all_to = |task: usize| {
            (0..tasks).map(|at| if at == task % tasks { (0..rows as u32).collect() } else { Vec::new() }).collect()
        };
        match &self.route {
            Route::Key(columns) => by_key(batch.cells(columns)),
            Route::Changes(columns) => {
                let is_truncate = is_change(batch, Change::Truncate);
                let (truncates, mut dealt) = (
                    Vec::from_iter((0..rows as u32).filter(|row| is_truncate(*row as usize))),
                    by_key(batch.cells(columns)),
                );
                for own in dealt.iter_mut().filter(|_| !truncates.is_empty()) {
                    own.extend(&truncates);
                    own.sort_unstable();
                    own.dedup();
                }
                dealt
            }
            Route::ResultKey => by_key(batch.key_cells()),
            Route::Block(column) => {
                let ids = Cells::new(&batch.columns[*column]);
                by_group(rows, tasks, |row| block_group(ids.get(row)))
            }
            Route::Window => batch
                .bounds()
                .map_or_else(|| all_to(0), |bounds| by_group(rows, tasks, |row| window_group(bounds(row).1))),
            Route::Partition => all_to(batch.record(0).map_or(0, |(read, _)| read.partition as usize)),
            Route::Spread => {
                self.turn += 1;
                all_to(self.turn)
            }
        }
    }
}

fn by_group(rows: usize, tasks: usize, mut group: impl FnMut(usize) -> usize) -> Vec<Vec<u32>> {
    let mut dealt: Vec<Vec<u32>> = (0..tasks).map(|_| Vec::with_capacity(rows / tasks + 64)).collect();
    (0..rows).for_each(|row| dealt[owner_of(group(row), tasks)].push(row as u32));
    dealt
}
