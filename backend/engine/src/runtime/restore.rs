//! Loads each task's share of a checkpoint.

use std::{cell::Cell, collections::BTreeMap};

use parking_lot::Mutex;
use weir_model::{engine::Blobs, fault::Fault, message::message};

use super::{
    assembly::Assembly,
    task::{RunningStep, Task},
};
use crate::state::{Entries, Groups, Journal, Restore, StoredFile, StoredNode, owned_by, unframed};

/// A checkpoint below this size is loaded on one thread, since starting more would take longer.
const PARALLEL_BYTES: u64 = 1 << 20;

impl Assembly<'_> {
    /// The number of tasks that hold a vertex's state.
    fn width_of(&self, vertex: usize) -> usize {
        self.stages.steps.iter().rfind(|step| step.vertex == vertex).map_or(1, |step| self.stages.widths[step.stage])
    }

    /// Whether each task can go on adding to its stored chain. It cannot after a change of parallelism or aggregates,
    /// nor from release 0.1.0, whose converted keys may belong to another task.
    fn is_continued(&self, vertex: usize, stored: &StoredNode) -> bool {
        !stored.is_released
            && stored.places_of_aggregates(&self.plan.vertices[vertex]).is_none()
            && stored.chains.len() == self.width_of(vertex)
    }

    /// The stored chains that this run can add to.
    pub fn continued_chains(&self) -> BTreeMap<usize, Vec<Vec<StoredFile>>> {
        let stored = self.stored.iter().enumerate().filter_map(|(vertex, stored)| Some((vertex, (*stored)?)));
        stored
            .filter(|(vertex, stored)| self.is_continued(*vertex, stored))
            .map(|(vertex, stored)| (vertex, stored.chains.clone()))
            .collect()
    }

    /// Loads every task's state from the checkpoint, in parallel. If any file is damaged, the whole restore fails.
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
            .map(|file| file.bytes)
            .sum::<u64>()
            < PARALLEL_BYTES
        {
            return tasks.iter_mut().try_for_each(load);
        }
        // Use no more threads than cores, since each holds a whole file in memory.
        let (waiting, cores) =
            (Mutex::new(tasks.iter_mut()), std::thread::available_parallelism().map_or(1, usize::from));
        let load_some = || std::iter::from_fn(|| waiting.lock().next()).try_for_each(load);
        std::thread::scope(|scope| {
            let loading: Vec<_> = (0..cores).map(|_| scope.spawn(load_some)).collect();
            let loaded: Vec<_> = loading
                .into_iter()
                .map(|thread| {
                    thread.join().unwrap_or_else(|_| Err(Fault::Permanent(message!("checkpoint-not-loaded"))))
                })
                .collect();
            loaded.into_iter().collect()
        })
    }

    fn restore_step(&self, step: &mut RunningStep, task: usize, blobs: &dyn Blobs) -> Result<(), Fault> {
        if step.operator.state().is_none() {
            return Ok(());
        }
        let (tasks, disk) = (self.width_of(step.context.vertex), step.context.disk.clone());
        let Some(stored) = self.stored[step.context.vertex] else {
            step.context.journal = Journal::new(disk, owned_by(task, tasks), Some(0));
            return Ok(());
        };
        let vertex = &self.plan.vertices[step.context.vertex];
        let key = vertex.input.iter().zip(&vertex.facts.keyed_by).flat_map(|(input, key)| input.select(key));
        let key: Vec<_> = key.map(|column| column.kind).collect();
        let share = (!self.is_continued(step.context.vertex, stored)).then_some((task, tasks));
        let aggregates = stored.places_of_aggregates(vertex);
        let restore = Restore {
            watermark: stored.watermark,
            share,
            groups: share.map_or(Groups::ALL, |_| Groups::of(owned_by(task, tasks))),
            released_key: stored.is_released.then_some(&key),
            aggregates: aggregates.as_deref().map(|places| (stored.aggregates.len(), places)),
        };
        let chains = if restore.share.is_some() { &stored.chains[..] } else { &stored.chains[task..=task] };
        for file in chains.iter().flatten() {
            let restore = Restore { groups: restore.groups.within(file.groups), ..restore };
            let replayed = replay(step, &file.name, restore, blobs);
            replayed
                .map_err(|fault| fault.context(message!("node-checkpoint-file", id = stored.id, name = file.name)))?;
        }
        step.operator.state().into_iter().for_each(|state| state.resume(stored.watermark));
        step.watermark_in = stored.watermark;
        let stored_bytes = share.is_none().then(|| chains[0].iter().map(|file| file.bytes).sum());
        step.context.journal = Journal::new(disk, owned_by(task, tasks), stored_bytes);
        step.context.disk.check()
    }
}

fn replay(step: &mut RunningStep, file: &str, restore: Restore<'_>, blobs: &dyn Blobs) -> Result<(), Fault> {
    if restore.groups.is_empty() {
        return Ok(());
    }
    let (all, position) = (unframed(blobs.get(file)?)?, Cell::new(0));
    while let Some(state) = step.operator.state().filter(|_| position.get() < all.len()) {
        state.replay(Entries { all: &all, position: &position }, restore)?;
        step.measure()?;
        step.spill_if_asked()?;
    }
    Ok(())
}
