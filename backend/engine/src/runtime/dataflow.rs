//! Turns a job into the actors that run it, with their state restored.

use std::{collections::HashMap, sync::Arc};

use weir_model::{
    budget::Account,
    engine::{Job, Scope, StateCompatibility},
    fault::Fault,
    message::message,
    topology::MAX_PARALLELISM,
};
use weir_plan::{Operator, Plan};

use super::{
    Actor, Tap, assembly::Assembly, committer::Committer, coordinator::Coordinator, meter::Meters, queue::Inbound,
    shared::Shared,
};
use crate::{
    operators::source::Alignment,
    stages::Stages,
    state::{Compatibility, Manifest},
};

/// Limits a run's tasks, since each one is a thread.
const MAX_TASKS: usize = 2048;
const MAX_BATCH_SIZE: usize = 1 << 16;

/// The actors of one run, restored and linked, with their meters.
pub struct Dataflow {
    /// In the same order as `Shared::signals`.
    pub(super) actors: Vec<Box<dyn Actor>>,
    pub(super) meters: Meters,
}

impl Dataflow {
    pub fn new(job: Job) -> Result<Self, Fault> {
        let manifest = job
            .restore
            .as_ref()
            .map(|checkpoint| Manifest::read(&checkpoint.manifest, &job.topology))
            .transpose()?
            .unwrap_or_default();
        let scope = manifest.whole_from.filter(|_| job.scope == Scope::Live).map_or(job.scope, Scope::From);
        let plan = weir_planner::plan(&job.topology.clone().into(), scope).checked()?;
        Self::assemble(Arc::new(plan), job, &manifest, None)
    }

    pub(crate) fn assemble(plan: Arc<Plan>, job: Job, manifest: &Manifest, tap: Option<Tap>) -> Result<Self, Fault> {
        let compatibility = Compatibility::new(&plan, manifest);
        let changed: Vec<String> = compatibility
            .nodes
            .iter()
            .filter(|state| state.compatibility == StateCompatibility::Changed)
            .map(|state| format!("`{}`", state.node))
            .collect();
        if !changed.is_empty() {
            return Err(Fault::Permanent(message!("state-changed", changed = changed.join(", "))));
        }
        let inputs: HashMap<_, _> =
            job.inputs.into_iter().map(|(id, input)| (id, (input.stream.partitions(), Arc::new(input)))).collect();
        let cores = || std::thread::available_parallelism().map_or(1, usize::from).min(MAX_PARALLELISM as usize);
        let parallelism = plan.settings.parallelism.map_or_else(cores, |tasks| tasks as usize);
        let stages = Stages::new(&plan, parallelism, |source| {
            inputs.get(source).map_or(0, |(partitions, _)| *partitions as usize)
        });
        let first_task: Vec<usize> =
            (0..=stages.widths.len()).map(|stage| stages.widths[..stage].iter().sum()).collect();
        let task_count = first_task[stages.widths.len()];
        if task_count > MAX_TASKS {
            return Err(Fault::Permanent(message!("too-many-tasks", count = task_count, limit = MAX_TASKS)));
        }
        let sources = stages.steps.iter().filter(|step| step.inputs.is_empty());
        let source_tasks: Vec<usize> =
            sources.flat_map(|step| first_task[step.stage]..first_task[step.stage + 1]).collect();
        let shared = Arc::new(Shared {
            signals: (0..task_count + 2).map(|_| Arc::default()).collect(),
            queries: (0..task_count).map(|_| Default::default()).collect(),
            sources_reading: source_tasks.len().into(),
            source_tasks,
            is_rebuild: job.replaces.is_some(),
            retries: job.replaces.as_ref().and_then(|old| old.retries.clone()),
            resumes_after_end: job.resumes_after_end,
            paused: job.paused.into(),
            ..Shared::default()
        });

        let (alignments, batch_size) = (alignments_of(&plan), batch_size(&plan, job.batch_size));
        let assembly = Assembly {
            account: Account::open(&job.budget, plan.settings.memory_limit.0),
            plan,
            stages,
            first_task,
            stored: compatibility.stored,
            // An unreadable manifest counts as empty, since a reset must also work after a checkpoint is damaged.
            replaced: job
                .replaces
                .map(|old| (Manifest::read(&old.checkpoint.manifest, &job.topology).unwrap_or_default(), old)),
            shared,
            inputs,
            lookups: job.lookups,
            alignments,
            batch_size,
            tap,
        };
        let mut to_coordinator = Inbound::default();
        let (mut tasks, vertices) = assembly.tasks(&mut to_coordinator)?;
        if let Some(blobs) = &job.blobs {
            assembly.restore(&mut tasks, blobs.as_ref())?;
        }
        let chains = assembly.continued_chains();
        let Assembly { plan, shared, mut alignments, .. } = assembly;
        alignments.sort_by_key(Arc::as_ptr);
        alignments.dedup_by_key(|alignment| Arc::as_ptr(alignment));
        let whole_from = if let Scope::From(time) = plan.scope { Some(time) } else { None };
        let mut actors: Vec<Box<dyn Actor>> = tasks.into_iter().map(|task| Box::new(task) as _).collect();
        actors.push(Box::new(Coordinator::new(shared.clone(), to_coordinator, job.sink, &plan)));
        actors.push(Box::new(Committer {
            shared: shared.clone(),
            plan: plan.clone(),
            blobs: job.blobs,
            whole_from,
            last_id: job.restore.as_ref().map_or(0, |checkpoint| checkpoint.id),
            chains,
            token: rand::random(),
            attempt: None,
        }));
        Ok(Self { actors, meters: Meters { plan, vertices, alignments, shared, budget: job.budget } })
    }
}

/// Each vertex's watermark alignment. Vertices that are connected, however indirectly, share one.
fn alignments_of(plan: &Plan) -> Vec<Arc<Alignment>> {
    let mut component: Vec<usize> = (0..plan.vertices.len()).collect();
    for (at, input) in plan
        .vertices
        .iter()
        .enumerate()
        .flat_map(|(at, vertex)| vertex.inputs.iter().map(move |input| (at, input.port.vertex)))
    {
        let (from, to) = (component[at], component[input]);
        component.iter_mut().filter(|label| **label == from).for_each(|label| *label = to);
    }
    let waits =
        |label: usize| plan.vertices.iter().zip(&component).any(|(vertex, own)| *own == label && vertex.facts.waits);
    let mut alignments = HashMap::new();
    component
        .iter()
        .map(|&label| alignments.entry(label).or_insert_with(|| Arc::new(Alignment::new(waits(label)))).clone())
        .collect()
}

/// The size of a source's batches. A slow throttle makes them smaller,
/// since a barrier waits behind the batches before it.
fn batch_size(plan: &Plan, asked: usize) -> usize {
    let rates = plan
        .vertices
        .iter()
        .filter(|vertex| vertex.input.as_ref().is_some_and(|input| input.has_read_rows() || input.is_weighted()));
    let portions = rates.filter_map(|vertex| {
        if let Operator::Throttle(rate) = vertex.operator { Some((rate / 20.0) as usize) } else { None }
    });
    portions.fold(asked, usize::min).clamp(1, MAX_BATCH_SIZE)
}
