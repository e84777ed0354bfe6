//! Loads each task's share of a checkpoint.

use std::collections::BTreeMap;

use weir_model::{engine::Blobs, fault::Fault};

use super::{
    assembly::Assembly,
    task::{Step, Task},
};
use crate::state::{Entries, Journal, Restore, StoredFile, StoredNode};

/// Less than this loads faster than threads start.
const PARALLEL_BYTES: u64 = 1 << 20;

impl Assembly<'_> {
    /// The number of tasks that hold a vertex's state.
    fn width_of(&self, vertex: usize) -> usize {
        self.stages.steps.iter().rfind(|step| step.vertex == vertex).map_or(1, |step| self.stages.widths[step.stage])
    }

    /// Whether each task's chain is still its own. A converted key may belong to another task.
    fn is_continued(&self, vertex: usize, stored: &StoredNode) -> bool {
        !stored.is_released && stored.chains.len() == self.width_of(vertex)
    }

    /// The stored chains that this run can add to.
    pub fn continued_chains(&self) -> BTreeMap<usize, Vec<Vec<StoredFile>>> {
        let stored = self.stored.iter().enumerate().filter_map(|(vertex, stored)| Some((vertex, (*stored)?)));
        stored
            .filter(|(vertex, stored)| self.is_continued(*vertex, stored))
            .map(|(vertex, stored)| (vertex, stored.chains.clone()))
            .collect()
    }

    /// Tasks load side by side. If any file is damaged, none of them runs.
    pub fn restore(&self, tasks: &mut [Task], blobs: &dyn Blobs) -> Result<(), Fault> {
        let load = |task: &mut Task| {
            let index = task.index;
            task.steps.iter_mut().try_for_each(|step| self.restore_step(step, index, blobs))
        };
        if self
            .stored
            .iter()
            .flatten()
            .flat_map(|stored| stored.chains.iter().flatten())
            .map(|file| file.1)
            .sum::<u64>()
            < PARALLEL_BYTES
        {
            return tasks.iter_mut().try_for_each(load);
        }
        std::thread::scope(|scope| {
            let loading: Vec<_> = tasks.iter_mut().map(|task| scope.spawn(|| load(task))).collect();
            let loaded: Vec<_> = loading
                .into_iter()
                .map(|thread| {
                    thread.join().unwrap_or_else(|_| Err(Fault::permanent("the checkpoint could not be loaded")))
                })
                .collect();
            loaded.into_iter().collect()
        })
    }

    fn restore_step(&self, step: &mut Step, task: usize, blobs: &dyn Blobs) -> Result<(), Fault> {
        let Some(state) = step.operator.state() else { return Ok(()) };
        let Some(stored) = self.stored[step.context.vertex] else {
            step.context.journal = Journal::continuing(0, 0);
            return Ok(());
        };
        let tasks = self.width_of(step.context.vertex);
        let vertex = &self.plan.vertices[step.context.vertex];
        let key = vertex.input.iter().zip(&vertex.facts.keyed_by).flat_map(|(input, key)| input.select(key));
        let key: Vec<_> = key.map(|column| column.kind).collect();
        let restore = Restore {
            watermark: stored.watermark,
            share: (!self.is_continued(step.context.vertex, stored)).then_some((task, tasks)),
            released_key: stored.is_released.then_some(&key),
        };
        let chains = if restore.share.is_some() { &stored.chains[..] } else { &stored.chains[task..=task] };
        for file in chains.iter().flatten() {
            let replayed = blobs.get(&file.0).and_then(|bytes| state.replay(Entries::open(&bytes)?, restore));
            replayed.map_err(|fault| fault.context(format!("node `{}`: checkpoint file {}", stored.id, file.0)))?;
        }
        state.resume(stored.watermark);
        step.watermark_in = stored.watermark;
        step.context.journal = match restore.share {
            Some(_) => Journal::starting_over(),
            None => Journal::continuing(chains[0].len(), chains[0].iter().map(|file| file.1).sum()),
        };
        Ok(())
    }
}
