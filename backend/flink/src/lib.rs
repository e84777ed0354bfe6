//! Topologies on an existing Flink cluster.
//!
//! `sql` translates a topology's plan, and `rest` speaks to the SQL
//! Gateway and the job manager. A job outlives Weir, so the host's checkpoint is a `record` of it: `job`
//! submits, finds and stops the one job that the record names, and the `watcher` reads its `metrics` for a `run`.

mod job;
mod metrics;
mod record;
mod rest;
mod run;
mod sql;
mod watcher;

use std::sync::Arc;

use weir_model::{
    connection::Connection,
    engine::{
        Checkpoint, Engine, Job, NodeState, Remote, Run, Scope, Site, Start, StateCompatibility, Stop, Validation,
    },
    fault::Fault,
    message::message,
    problem::Problem,
    time::Millis,
    topology::{Draft, Topology},
};
use weir_plan::Plan;

use crate::{
    job::FlinkJob,
    record::Record,
    rest::JobManager,
    sql::{Beginning, Launch, Script},
    watcher::Watcher,
};

/// The [`Engine`] that runs a topology on a Flink cluster.
#[derive(Clone, Default)]
pub struct Flink {
    site: Site,
}

/// `whole_from` holds back the windows that begin before it.
fn plan_of(topology: &Topology, whole_from: Option<Millis>) -> Plan {
    weir_planner::plan(&topology.clone().into(), whole_from.map_or(Scope::Live, Scope::From))
}

impl Flink {
    fn compile(&self, topology: &Topology, whole_from: Option<Millis>) -> Result<Script, Vec<Problem>> {
        let plan = plan_of(topology, whole_from);
        if plan.problems.is_empty() { sql::compile(&plan) } else { Err(plan.problems) }
    }

    /// Equal for topologies that can share state: those that this release translates alike. It is compared only within
    /// one release, so the translation is free to change. A topology that can no longer be translated gets a hash of
    /// its plan, so that it still equals itself.
    fn fingerprint(&self, topology: &Topology) -> String {
        let statements = self.compile(topology, None).map(|script| script.digest()).unwrap_or_else(|_| {
            let vertices = plan_of(topology, None).vertices;
            weir_plan::fingerprint_of(Vec::from_iter(vertices.iter().map(|it| (&it.operator, &it.inputs)))).to_string()
        });
        format!("{} {:?} {statements}", topology.zone(), topology.settings.guarantee)
    }

    /// The statements with which `topology` goes on from `record`: the stored ones, if there are any.
    fn script_after(&self, topology: &Topology, record: &Record) -> Result<Script, Vec<Problem>> {
        if !record.has_no_state() && record.fingerprint != self.fingerprint(topology) {
            return Err(vec![Problem::new(message!("flink-state-of-other-sql"), message!("deploy-with-reset"))]);
        }
        match &record.script {
            _ if record.has_no_state() => self.compile(topology, record.whole_from),
            Some(stored) => Ok(stored.clone()),
            None => sql::released::compile(topology, &plan_of(topology, record.whole_from)).map_err(|it| vec![it]),
        }
    }
}

impl Remote for Flink {
    fn at(&self, site: Site) -> Arc<dyn Engine> {
        Arc::new(Self { site })
    }

    fn script(
        &self,
        topology: &Topology,
        site: &Site,
        start: Option<Start>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<String, Vec<Problem>> {
        let record = checkpoint.and_then(|checkpoint| Record::read(checkpoint).ok()).unwrap_or_default();
        let script = self.script_after(topology, &record).or_else(|_| self.compile(topology, None))?;
        let mut launch = Launch::new(&plan_of(topology, None), script);
        launch
            .starts
            .extend(record.given_offsets.into_iter().map(|(source, offsets)| (source, Beginning::Offsets(offsets))));
        start.into_iter().for_each(|start| launch.starts.values_mut().for_each(|own| *own = Beginning::At(start)));
        Ok(launch.text(site))
    }

    fn adopt(&self, checkpoint: &Checkpoint, origin: &Topology) -> Result<Checkpoint, Fault> {
        Record { fingerprint: self.fingerprint(origin), ..Record::read(checkpoint)? }.to_checkpoint()
    }

    fn holder(&self, checkpoint: &Checkpoint) -> Option<String> {
        Record::read(checkpoint).ok().filter(|record| record.job.is_some()).map(|record| record.connection)
    }

    fn recall(&self, cluster: &Connection, checkpoint: &Checkpoint) -> Result<Checkpoint, Fault> {
        let mut job = FlinkJob { manager: JobManager::open(cluster, Vec::new())?, record: Record::read(checkpoint)? };
        job.halt(if checkpoint.drained { Stop::Drain } else { Stop::Checkpoint }, &|| false)?;
        job.record.next_checkpoint()
    }
}

impl Engine for Flink {
    fn validate(&self, draft: &Draft) -> Validation {
        let plan = weir_planner::plan(draft, Scope::Live);
        let mut validation = plan.validation();
        let refusals = sql::compile(&plan).err();
        validation.problems.extend(refusals.into_iter().flatten());
        validation
    }

    fn state_plan(&self, topology: &Topology, checkpoint: &Checkpoint) -> Result<Vec<NodeState>, Fault> {
        // A topology that cannot run here is refused for its own problems, which say more.
        if self.compile(topology, None).is_err() {
            return Ok(Vec::new());
        }
        let record = Record::read(checkpoint)?;
        let compatibility = if record.has_no_state() {
            StateCompatibility::New
        } else if record.fingerprint == self.fingerprint(topology) {
            StateCompatibility::Kept
        } else {
            StateCompatibility::Changed
        };
        let plan = plan_of(topology, None);
        let has_state = |id: &str| plan.output(id).is_some() || plan.vertices_of(id).any(|it| it.facts.state.is_some());
        Ok(plan
            .nodes
            .iter()
            .filter(|node| has_state(&node.id))
            .map(|node| NodeState { node: node.id.clone(), compatibility })
            .collect())
    }

    fn start(&self, job: Job) -> Result<Arc<dyn Run>, Fault> {
        Watcher::new(self, job)?.start()
    }
}
