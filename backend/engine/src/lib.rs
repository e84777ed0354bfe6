//! The embedded engine.
//!
//! It runs a plan. The `stages` fuse the steps of its `operators`, and each stage runs as several tasks
//! (`runtime`), which pass batches through those steps and on to bounded queues. A barrier that
//! flows with the batches cuts a checkpoint of every operator's `state`.
//!
//! Every task is a synchronous state machine that is handed the time. Threads drive them in production,
//! and a [`Simulation`] drives the same code in any order that a test likes.

mod batch;
mod lateness;
mod operators;
mod route;
mod runtime;
mod sender_clock;
mod stages;
mod state;
mod toolkit;

use std::sync::Arc;

use weir_model::{
    engine::{Checkpoint, Engine, Job, NodeState, Run, Scope, Validation},
    fault::Fault,
    topology::{Draft, Topology},
};
use weir_planner::plan;

pub use crate::runtime::Simulation;
use crate::{
    runtime::{Dataflow, Threads},
    state::{Compatibility, Manifest},
};

/// The [`Engine`] that runs a topology on threads of this process.
#[derive(Debug, Default, Clone, Copy)]
pub struct Embedded;

impl Embedded {
    pub fn new() -> Self {
        Self
    }
}

impl Engine for Embedded {
    fn validate(&self, draft: &Draft) -> Validation {
        plan(draft, Scope::Live).validation()
    }

    fn state_plan(&self, topology: &Topology, checkpoint: &Checkpoint) -> Result<Vec<NodeState>, Fault> {
        let plan = plan(&topology.clone().into(), Scope::Live).checked()?;
        Ok(Compatibility::new(&plan, &Manifest::read(&checkpoint.manifest, topology)?).nodes)
    }

    fn start(&self, job: Job) -> Result<Arc<dyn Run>, Fault> {
        Ok(Arc::new(Threads::start(Dataflow::new(job)?)))
    }
}
