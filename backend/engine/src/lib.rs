//! The embedded engine.
//!
//! `plan` turns a document into steps, and fuses the steps into stages. Each stage runs as several tasks
//! (`runtime`), which pass batches through their `operators` and on to bounded queues. A barrier that
//! flows with the batches cuts a checkpoint of every operator's `state`.
//!
//! Every task is a synchronous state machine that is handed the time. Threads drive them in production,
//! and a [`Simulation`] drives the same code in any order that a test likes.

mod batch;
mod lateness;
mod operators;
mod plan;
mod runtime;
mod sender_clock;
mod state;
mod toolkit;

use std::sync::Arc;

use weir_model::{
    engine::{Checkpoint, Engine, Job, NodeState, Range, ReplayPlan, Run, Validation},
    fault::Fault,
    problem::Problem,
    topology::{Draft, Topology},
};

pub use crate::runtime::Simulation;
use crate::{
    plan::{Plan, Purpose},
    runtime::{Dataflow, Threads},
    state::{Inheritance, Manifest},
};

#[derive(Debug, Default, Clone, Copy)]
pub struct Embedded;

impl Embedded {
    pub fn new() -> Self {
        Self
    }
}

impl Engine for Embedded {
    fn validate(&self, draft: &Draft) -> Validation {
        Plan::new(draft, Purpose::default()).validation()
    }

    fn state_plan(&self, topology: &Topology, checkpoint: &Checkpoint) -> Result<Vec<NodeState>, Fault> {
        let plan = Plan::valid(topology, Purpose::default())?;
        Ok(Inheritance::new(&plan, &Manifest::read(&checkpoint.manifest)?).fates)
    }

    fn replay_plan(&self, topology: &Topology, range: Range) -> Result<ReplayPlan, Vec<Problem>> {
        Plan::new(&topology.clone().into(), Purpose::default()).replay(range)
    }

    fn start(&self, job: Job) -> Result<Arc<dyn Run>, Fault> {
        Ok(Arc::new(Threads::start(Dataflow::new(job)?)))
    }
}
