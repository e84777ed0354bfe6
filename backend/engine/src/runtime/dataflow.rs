//! Builds a job's actors, links them, and restores their state.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use weir_model::{
    engine::{Blobs, Fate, Input, Job, Lookups, Scope},
    fault::Fault,
    time::Millis,
    topology::{MAX_PARALLELISM, Operator as Options},
};

use super::{
    Actor, Context, Tap,
    committer::Committer,
    coordinator::Coordinator,
    meter::{Meter, Meters, NodeMeters},
    outlet::Outlet,
    queue::{Inbound, Queue},
    shared::Shared,
    task::{Step, Task, TaskState},
};
use crate::{
    operators::{
        Setup,
        source::{Clock, Feed},
    },
    plan::{Plan, Purpose, Stages},
    state::{Entries, Inheritance, Journal, Manifest, Restore, StoredNode},
};

/// Each task is a thread.
const MAX_TASKS: usize = 2048;
const MAX_BATCH_SIZE: usize = 1 << 16;

pub struct Dataflow {
    /// In the order of the signals.
    pub(super) actors: Vec<Box<dyn Actor>>,
    pub(super) meters: Meters,
}

struct Assembly<'a> {
    plan: Arc<Plan>,
    stages: Stages,
    /// The id of each stage's first task.
    first_task: Vec<usize>,
    stored: Vec<Option<&'a StoredNode>>,
    shared: Arc<Shared>,
    /// By source id, with the number of partitions.
    inputs: HashMap<String, (u32, Arc<Input>)>,
    lookups: Lookups,
    /// For each node, that of the sources it is connected with.
    clocks: Vec<Arc<Clock>>,
    batch_size: usize,
    tap: Option<Tap>,
}

impl Dataflow {
    pub fn new(job: Job) -> Result<Self, Fault> {
        let manifest = job
            .restore
            .as_ref()
            .map(|checkpoint| Manifest::read(&checkpoint.manifest))
            .transpose()?
            .unwrap_or_default();
        let scope = manifest.whole_from.filter(|_| job.scope == Scope::Live).map_or(job.scope, Scope::From);
        let plan = Plan::valid(&job.topology, Purpose { scope, preview: false })?;
        Self::assemble(Arc::new(plan), job, &manifest, None)
    }

    pub(crate) fn assemble(plan: Arc<Plan>, job: Job, manifest: &Manifest, tap: Option<Tap>) -> Result<Self, Fault> {
        let inheritance = Inheritance::new(&plan, manifest);
        let changed: Vec<String> = inheritance
            .fates
            .iter()
            .filter(|state| state.fate == Fate::Changed)
            .map(|state| format!("`{}`", state.node))
            .collect();
        if !changed.is_empty() {
            return Err(Fault::Permanent(format!(
                "the stored state of {} would mean something else now; reset the state, or undo the edit",
                changed.join(", ")
            )));
        }
        let inputs: HashMap<_, _> =
            job.inputs.into_iter().map(|(id, input)| (id, (input.stream.partitions(), Arc::new(input)))).collect();
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_PARALLELISM as usize);
        let parallelism = plan.settings.parallelism.map_or_else(cores, |tasks| tasks as usize);
        let stages =
            plan.stages(parallelism, |source| inputs.get(source).map_or(0, |(partitions, _)| *partitions as usize));
        let first_task: Vec<usize> =
            (0..=stages.widths.len()).map(|stage| stages.widths[..stage].iter().sum()).collect();
        let task_count = first_task[stages.widths.len()];
        if task_count > MAX_TASKS {
            return Err(Fault::Permanent(format!(
                "it would take {task_count} tasks, and the limit is {MAX_TASKS}; lower its `parallelism`"
            )));
        }
        let sources = stages.steps.iter().filter(|step| step.inputs.is_empty());
        let source_tasks: Vec<usize> =
            sources.flat_map(|step| first_task[step.stage]..first_task[step.stage + 1]).collect();
        let shared = Arc::new(Shared {
            signals: (0..task_count + 2).map(|_| Arc::default()).collect(),
            queries: (0..task_count).map(|_| Default::default()).collect(),
            state_bytes: plan.nodes.iter().map(|_| Default::default()).collect(),
            sources_reading: source_tasks.len().into(),
            source_tasks,
            paused: job.paused.into(),
            ..Shared::default()
        });
        let restored_id = job.restore.as_ref().map_or(0, |checkpoint| checkpoint.id);
        shared.barrier.lock().id = restored_id;
        shared.committed.store(restored_id, Ordering::SeqCst);

        let (clocks, batch_size) = (clocks_of(&plan), batch_size(&plan, job.batch_size));
        let assembly = Assembly {
            plan,
            stages,
            first_task,
            stored: inheritance.stored,
            shared,
            inputs,
            lookups: job.lookups,
            clocks,
            batch_size,
            tap,
        };
        let mut to_coordinator = Inbound::default();
        let (mut tasks, nodes) = assembly.tasks(&mut to_coordinator, restored_id)?;
        if let Some(blobs) = &job.blobs {
            assembly.restore(&mut tasks, blobs.as_ref())?;
        }
        let chains = assembly.continued_chains();
        let Assembly { plan, shared, mut clocks, .. } = assembly;
        clocks.sort_by_key(Arc::as_ptr);
        clocks.dedup_by_key(|clock| Arc::as_ptr(clock));
        let whole_from = if let Scope::From(time) = plan.purpose.scope { Some(time) } else { None };
        let mut actors: Vec<Box<dyn Actor>> = tasks.into_iter().map(|task| Box::new(task) as _).collect();
        actors.push(Box::new(Coordinator::new(shared.clone(), to_coordinator, job.sink, &plan.settings)));
        actors.push(Box::new(Committer {
            shared: shared.clone(),
            plan,
            blobs: job.blobs,
            whole_from,
            chains,
            token: rand::random(),
            attempt: None,
        }));
        Ok(Self { actors, meters: Meters { nodes, clocks, shared } })
    }
}

impl Assembly<'_> {
    fn tasks(&self, to_coordinator: &mut Inbound, passed: u64) -> Result<(Vec<Task>, Vec<NodeMeters>), Fault> {
        let (shared, steps) = (&self.shared, &self.stages.steps);
        let mut tasks: Vec<Task> = Vec::new();
        for index in self.stages.widths.iter().flat_map(|width| 0..*width) {
            let (id, mut state) = (tasks.len(), TaskState::default());
            let queue = Queue::new(&shared.signals[id], shared.coordinator());
            to_coordinator.add(queue.clone());
            state.passed = passed;
            tasks.push(Task {
                id,
                index,
                shared: shared.clone(),
                inbound: Inbound::default(),
                steps: Vec::new(),
                to_coordinator: queue,
                state,
            });
        }
        let meters = |node: &crate::plan::PlanNode| NodeMeters {
            id: node.id.clone(),
            ports: node.planned.ports.iter().map(|port| port.name.clone()).collect(),
            is_source: node.inputs.is_empty(),
            steps: Vec::new(),
            queues: Vec::new(),
        };
        let mut nodes: Vec<NodeMeters> = self.plan.nodes.iter().map(meters).collect();
        let tasks_of = |stage: usize| self.first_task[stage]..self.first_task[stage + 1];
        // Each step's place in its tasks.
        let mut places = Vec::new();
        for (at, step) in steps.iter().enumerate() {
            places.push(tasks[self.first_task[step.stage]].steps.len());
            for id in tasks_of(step.stage) {
                let made = self
                    .step(at, id)
                    .map_err(|fault| fault.context(format!("node `{}`", self.plan.nodes[step.node].id)))?;
                tasks[id].steps.push(made);
            }
            if step.own.is_some() {
                nodes[step.node]
                    .steps
                    .push(tasks_of(step.stage).map(|id| tasks[id].steps[places[at]].context.meter.clone()).collect());
            }
            for (input, id) in
                step.inputs.iter().flat_map(|input| tasks_of(steps[input.step].stage).map(move |id| (input, id)))
            {
                tasks[id].steps[places[input.step]].context.readers[input.port] += 1;
                let Some(route) = &step.route else {
                    tasks[id].steps[places[input.step]].readers.push((input.port, places[at]));
                    tasks[id].steps[places[at]].inputs.push(places[input.step]);
                    continue;
                };
                let queues: Vec<Arc<Queue>> =
                    tasks_of(step.stage).map(|to| Queue::new(&shared.signals[id], &shared.signals[to])).collect();
                tasks_of(step.stage).zip(&queues).for_each(|(to, queue)| tasks[to].inbound.add(queue.clone()));
                nodes[step.node].queues.extend(queues.iter().cloned());
                tasks[id].steps[places[input.step]].outlets.push((input.port, Outlet::new(route.clone(), queues)));
            }
        }
        for (node, meters) in self.plan.nodes.iter().zip(&mut nodes).filter(|(node, _)| node.planned.ports.is_empty()) {
            let writers =
                tasks.iter().filter(|task| task.steps.iter().any(|step| step.context.planned().id == node.id));
            meters.queues.extend(writers.map(|task| task.to_coordinator.clone()));
        }
        Ok((tasks, nodes))
    }

    fn step(&self, at: usize, id: usize) -> Result<Step, Fault> {
        let step = &self.stages.steps[at];
        let node = &self.plan.nodes[step.node];
        let feed = self.inputs.get(&node.id).map(|(partitions, input)| Feed {
            node: node.id.clone(),
            input: input.clone(),
            task: (id - self.first_task[step.stage]) as u32,
            tasks: self.stages.widths[step.stage] as u32,
            partitions: *partitions,
            restored: self.stored[step.node].and_then(|stored| stored.progress.clone()),
            clock: self.clocks[step.node].clone(),
            waker: self.shared.signals[id].clone().into(),
            batch_size: self.batch_size,
            replayed: if let Scope::Replay(range) = self.plan.purpose.scope {
                Some(self.plan.rows_needed(range))
            } else {
                None
            },
            preview: self.plan.purpose.preview,
        });
        let operator = (step.make)(Setup { node, feed, store: self.lookups.get(&node.id).cloned() })?;
        let ports = node.planned.ports.len().max(1);
        let context = Context {
            now: 0,
            arrival: 0,
            flushing: false,
            may_read: false,
            draining: false,
            journal: Journal::disabled(),
            plan: self.plan.clone(),
            node: step.node,
            own: step.own,
            shared: self.shared.clone(),
            meter: Arc::new(Meter::new(ports)),
            tap: self.tap.clone(),
            readers: vec![0; ports],
            pass: Default::default(),
            has_finished: false,
        };
        let (inputs, inbox, readers, outlets) = Default::default();
        Ok(Step {
            operator,
            context,
            inputs,
            inbox,
            readers,
            outlets,
            watermark_in: Millis::MIN,
            watermark_out: Millis::MIN,
            next_measure: Instant::now(),
        })
    }

    /// The number of tasks that hold a node's state.
    fn width_of(&self, node: usize) -> usize {
        self.stages.steps.iter().rfind(|step| step.node == node).map_or(1, |step| self.stages.widths[step.stage])
    }

    /// The stored chains that this run can add to: those of nodes with as many tasks as before.
    fn continued_chains(&self) -> BTreeMap<usize, Vec<Vec<crate::state::StoredFile>>> {
        let stored = self.stored.iter().enumerate().filter_map(|(node, stored)| Some((node, (*stored)?)));
        stored
            .filter(|(node, stored)| stored.chains.len() == self.width_of(*node))
            .map(|(node, stored)| (node, stored.chains.clone()))
            .collect()
    }

    /// Tasks load side by side. If any file is damaged, none of them runs.
    fn restore(&self, tasks: &mut [Task], blobs: &dyn Blobs) -> Result<(), Fault> {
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
            < 1 << 20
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
        let Some(stored) = self.stored[step.context.node] else {
            step.context.journal = Journal::continuing(0, 0);
            return Ok(());
        };
        let tasks = self.width_of(step.context.node);
        let restore =
            Restore { watermark: stored.watermark, share: (stored.chains.len() != tasks).then_some((task, tasks)) };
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

/// For each node, the clock that it shares with all the nodes that it is linked to.
fn clocks_of(plan: &Plan) -> Vec<Arc<Clock>> {
    let mut component: Vec<usize> = (0..plan.nodes.len()).collect();
    for (at, input) in
        plan.nodes.iter().enumerate().flat_map(|(at, node)| node.inputs.iter().map(move |input| (at, input.node)))
    {
        let (from, to) = (component[at], component[input]);
        component.iter_mut().filter(|label| **label == from).for_each(|label| *label = to);
    }
    let waits = |label: usize| {
        plan.nodes.iter().zip(&component).any(|(node, own)| {
            *own == label && matches!(node.document.operator, Options::Window(_) | Options::Dedup(_))
        })
    };
    let mut clocks = HashMap::new();
    component
        .iter()
        .map(|&label| clocks.entry(label).or_insert_with(|| Arc::new(Clock::new(waits(label)))).clone())
        .collect()
}

/// A barrier waits behind the batches before it, so a slow throttle gets small ones.
fn batch_size(plan: &Plan, asked: usize) -> usize {
    let rates = plan.nodes.iter().filter(|node| node.input.as_ref().is_some_and(|input| input.has_read_rows));
    let portions = rates.filter_map(|node| {
        if let Options::Throttle(throttle) = &node.document.operator {
            Some((throttle.rate / 20.0) as usize)
        } else {
            None
        }
    });
    portions.fold(asked, usize::min).clamp(1, MAX_BATCH_SIZE)
}
