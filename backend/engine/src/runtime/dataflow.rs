//! A job as actors that are ready to run.

use std::{
    collections::HashMap,
    sync::{Arc, atomic::Ordering},
};

use weir_model::{
    engine::{Fate, Job, Scope},
    fault::Fault,
    topology::{MAX_PARALLELISM, Operator as Options},
};

use super::{
    Actor, Tap, assembly::Assembly, committer::Committer, coordinator::Coordinator, meter::Meters, queue::Inbound,
    shared::Shared,
};
use crate::{
    operators::source::Alignment,
    plan::{Plan, Purpose},
    state::{Inheritance, Manifest},
};

/// Each task is a thread.
const MAX_TASKS: usize = 2048;
const MAX_BATCH_SIZE: usize = 1 << 16;

pub struct Dataflow {
    /// In the order of the signals.
    pub(super) actors: Vec<Box<dyn Actor>>,
    pub(super) meters: Meters,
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

/// For each node, the clock that it shares with all the nodes that it is linked to.
fn clocks_of(plan: &Plan) -> Vec<Arc<Alignment>> {
    let mut component: Vec<usize> = (0..plan.nodes.len()).collect();
    for (at, input) in
        plan.nodes.iter().enumerate().flat_map(|(at, node)| node.inputs.iter().map(move |input| (at, input.node)))
    {
        let (from, to) = (component[at], component[input]);
        component.iter_mut().filter(|label| **label == from).for_each(|label| *label = to);
    }
    let waits = |label: usize| {
        plan.nodes.iter().zip(&component).any(|(node, own)| {
            *own == label
                && matches!(node.document.operator, Options::Window(_) | Options::Dedup(_) | Options::FirstSeen(_))
        })
    };
    let mut clocks = HashMap::new();
    component
        .iter()
        .map(|&label| clocks.entry(label).or_insert_with(|| Arc::new(Alignment::new(waits(label)))).clone())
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
