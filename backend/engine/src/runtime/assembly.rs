//! Makes each task's operators, and links the tasks by queues.

use std::{collections::HashMap, sync::Arc};

use weir_model::{
    budget::Account,
    engine::{Input, Lookups, Replaced, Scope},
    fault::Fault,
    message::message,
    time::Millis,
};

use weir_plan::Plan;

use super::{
    Context, Tap,
    exchange::Exchange,
    memory::Memory,
    meter::{Meter, VertexMeters},
    queue::{Inbound, Queue},
    shared::Shared,
    task::{RunningStep, Task, TaskState},
};
use crate::{
    operators::{
        Setup,
        source::{Alignment, Feed, OldProgress},
    },
    stages::Stages,
    state::{Disk, Journal, Manifest, StoredNode},
};

/// Everything that is needed to make a run's tasks.
pub struct Assembly<'a> {
    pub plan: Arc<Plan>,
    pub stages: Stages,
    /// The id of each stage's first task.
    pub first_task: Vec<usize>,
    pub stored: Vec<Option<&'a StoredNode>>,
    /// For a rebuild: what the old version had read.
    pub replaced: Option<(Manifest, Replaced)>,
    pub shared: Arc<Shared>,
    pub account: Arc<Account>,
    /// By source id, with the number of partitions.
    pub inputs: HashMap<String, (u32, Arc<Input>)>,
    pub lookups: Lookups,
    /// For each vertex, the watermark alignment of the sources that it is connected with.
    pub alignments: Vec<Arc<Alignment>>,
    pub batch_size: usize,
    /// For a preview, which decodes every column to show it.
    pub tap: Option<Tap>,
}

impl Assembly<'_> {
    pub fn tasks(&self, to_coordinator: &mut Inbound) -> Result<(Vec<Task>, Vec<VertexMeters>), Fault> {
        let (shared, steps) = (&self.shared, &self.stages.steps);
        let mut tasks: Vec<Task> = Vec::new();
        for index in self.stages.widths.iter().flat_map(|width| 0..*width) {
            let id = tasks.len();
            let queue = Queue::new(&shared.signals[id], shared.coordinator());
            to_coordinator.add(queue.clone(), 0);
            tasks.push(Task {
                id,
                index,
                shared: shared.clone(),
                inbound: Inbound::default(),
                steps: Vec::new(),
                to_coordinator: queue,
                state: TaskState::default(),
            });
        }
        let mut vertices: Vec<VertexMeters> = self.plan.vertices.iter().map(|_| VertexMeters::default()).collect();
        let tasks_of = |stage: usize| self.first_task[stage]..self.first_task[stage + 1];
        // Each step's place in its tasks.
        let mut places = Vec::new();
        for (at, step) in steps.iter().enumerate() {
            places.push(tasks[self.first_task[step.stage]].steps.len());
            for id in tasks_of(step.stage) {
                let made = self.step(at, id).map_err(|fault| {
                    fault.context(message!("node-named", node = self.plan.vertices[step.vertex].node))
                })?;
                tasks[id].steps.push(made);
            }
            if step.own.is_some() {
                vertices[step.vertex]
                    .steps
                    .push(tasks_of(step.stage).map(|id| tasks[id].steps[places[at]].context.meter.clone()).collect());
            }
            let has_sides = self.plan.vertices[step.vertex].operator.has_sides();
            let inputs = step.inputs.iter().enumerate();
            for (number, input, id) in
                inputs.flat_map(|(number, input)| tasks_of(steps[input.step].stage).map(move |id| (number, input, id)))
            {
                tasks[id].steps[places[input.step]].context.readers[input.port] += 1;
                let Some(route) = step.routes.get(number) else {
                    tasks[id].steps[places[input.step]].readers.push((input.port, places[at]));
                    tasks[id].steps[places[at]].inputs.push(places[input.step]);
                    continue;
                };
                let queues: Vec<Arc<Queue>> =
                    tasks_of(step.stage).map(|to| Queue::new(&shared.signals[id], &shared.signals[to])).collect();
                tasks_of(step.stage)
                    .zip(&queues)
                    .for_each(|(to, queue)| tasks[to].inbound.add(queue.clone(), if has_sides { number } else { 0 }));
                vertices[step.vertex].queues.extend(queues.iter().cloned());
                tasks[id].steps[places[input.step]].exchanges.push((input.port, Exchange::new(route.clone(), queues)));
            }
        }
        for (vertex, meters) in
            self.plan.vertices.iter().zip(&mut vertices).filter(|(vertex, _)| vertex.ports.is_empty())
        {
            let writers =
                tasks.iter().filter(|task| task.steps.iter().any(|step| step.context.vertex().id == vertex.id));
            meters.queues.extend(writers.map(|task| task.to_coordinator.clone()));
        }
        Ok((tasks, vertices))
    }

    fn step(&self, at: usize, id: usize) -> Result<RunningStep, Fault> {
        let step = &self.stages.steps[at];
        let vertex = &self.plan.vertices[step.vertex];
        let feed = self.inputs.get(&vertex.id).map(|(partitions, input)| Feed {
            node: vertex.id.clone(),
            input: input.clone(),
            task: (id - self.first_task[step.stage]) as u32,
            tasks: self.stages.widths[step.stage] as u32,
            partitions: *partitions,
            restored: self.stored[step.vertex].and_then(|stored| stored.progress.clone()),
            replaced: self.replaced.as_ref().map(|(old, Replaced { new_sources, takes_over, .. })| {
                let fingerprint = vertex.facts.state.map(|state| state.fingerprint);
                let same = old.nodes.iter().find(|node| Some(node.fingerprint) == fingerprint);
                let progress = same.and_then(|node| node.progress.clone()).unwrap_or_default();
                OldProgress { progress, is_new: new_sources.contains(&vertex.id), takes_over: *takes_over }
            }),
            alignment: self.alignments[step.vertex].clone(),
            waker: self.shared.signals[id].clone().into(),
            batch_size: self.batch_size,
            replayed: if let Scope::Replay(range) = self.plan.scope {
                Some(self.plan.rows_needed(range))
            } else {
                None
            },
            preview: self.tap.is_some(),
        });
        let (store, alignment) = (self.lookups.get(&vertex.id).cloned(), &self.alignments[step.vertex]);
        let mut operator = (step.make)(Setup { plan: &self.plan, vertex, feed, store, alignment })?;
        let ports = vertex.ports.len().max(1);
        let (meter, budget) = (Arc::new(Meter::new(ports)), &self.account.budget);
        let context = Context {
            now: 0,
            arrival: 0,
            side: 0,
            flushing: false,
            may_read: false,
            draining: false,
            spilling: false,
            journal: Journal::default(),
            memory_share: self.plan.settings.memory_limit.0.min(budget.for_state() / 4)
                / self.stages.widths[step.stage] as u64,
            buffer_bytes: budget.for_buffer(),
            disk: Disk::new(budget.clone(), meter.disk.clone()),
            plan: self.plan.clone(),
            vertex: step.vertex,
            own: step.own,
            shared: self.shared.clone(),
            meter,
            tap: self.tap.clone(),
            readers: vec![0; ports],
            pass: Default::default(),
            has_finished: false,
        };
        let (inputs, inbox, readers, exchanges) = Default::default();
        Ok(RunningStep {
            memory: operator.state().map(|_| Memory::new(self.account.holder())),
            operator,
            context,
            inputs,
            inbox,
            readers,
            exchanges,
            watermark_in: Millis::MIN,
            watermark_out: Millis::MIN,
        })
    }
}
