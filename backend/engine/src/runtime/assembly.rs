//! Makes each task's operators, and links the tasks by queues.

use std::{collections::HashMap, sync::Arc, time::Instant};

use weir_model::{
    engine::{Input, Lookups, Scope},
    fault::Fault,
    time::Millis,
};

use super::{
    Context, Tap,
    meter::{Meter, NodeMeters},
    outlet::Outlet,
    queue::{Inbound, Queue},
    shared::Shared,
    task::{Step, Task, TaskState},
};
use crate::{
    operators::{
        Setup,
        source::{Alignment, Feed},
    },
    plan::{Plan, PlanNode, Stages},
    state::{Journal, StoredNode},
};

pub struct Assembly<'a> {
    pub plan: Arc<Plan>,
    pub stages: Stages,
    /// The id of each stage's first task.
    pub first_task: Vec<usize>,
    pub stored: Vec<Option<&'a StoredNode>>,
    pub shared: Arc<Shared>,
    /// By source id, with the number of partitions.
    pub inputs: HashMap<String, (u32, Arc<Input>)>,
    pub lookups: Lookups,
    /// For each node, that of the sources it is connected with.
    pub clocks: Vec<Arc<Alignment>>,
    pub batch_size: usize,
    pub tap: Option<Tap>,
}

impl Assembly<'_> {
    pub fn tasks(&self, to_coordinator: &mut Inbound, passed: u64) -> Result<(Vec<Task>, Vec<NodeMeters>), Fault> {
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
        let meters = |node: &PlanNode| NodeMeters {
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
            alignment: self.clocks[step.node].clone(),
            waker: self.shared.signals[id].clone().into(),
            batch_size: self.batch_size,
            replayed: if let Scope::Replay(range) = self.plan.purpose.scope {
                Some(self.plan.rows_needed(range))
            } else {
                None
            },
            preview: self.plan.purpose.preview,
        });
        let (store, alignment) = (self.lookups.get(&node.id).cloned(), &self.clocks[step.node]);
        let operator = (step.make)(Setup { node, feed, store, alignment })?;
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
}
