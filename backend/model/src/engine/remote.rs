//! An engine whose jobs run on a cluster of their own, and so outlive the host that started them.

use std::{collections::BTreeMap, sync::Arc};

use super::{Checkpoint, Engine, Start};
use crate::{connection::Connection, fault::Fault, problem::Problem, topology::Topology};

/// What a cluster needs to reach a topology's streams by itself.
#[derive(Debug, Clone, Default)]
pub struct Site {
    /// Tells the topology from every other that shares its brokers.
    pub identity: String,
    /// Every connection that the topology names, the cluster's own included.
    pub connections: BTreeMap<String, Connection>,
}

/// Makes engines that run topologies on a cluster outside this process.
pub trait Remote: Send + Sync {
    /// The engine for one topology. Only `start` needs more than the default site. A run of it that is cut off
    /// or ends with a fault leaves its job running, and `start` finds that job by the last checkpoint.
    fn at(&self, site: Site) -> Arc<dyn Engine>;

    /// The statements that the cluster is given, without secrets. `start` overrides each source's own start. If the
    /// topology resumes from `checkpoint`, they are the statements stored there.
    fn script(
        &self,
        topology: &Topology,
        site: &Site,
        start: Option<Start>,
        checkpoint: Option<&Checkpoint>,
    ) -> Result<String, Vec<Problem>>;

    /// Upgrades a checkpoint of any release for `state_plan`, `start` and `script`. `origin` is the topology that
    /// committed it, which is needed to tell whether another topology can use its state.
    fn adopt(&self, checkpoint: &Checkpoint, origin: &Topology) -> Result<Checkpoint, Fault>;

    /// The connection on whose cluster the job of this checkpoint may still be running.
    fn holder(&self, checkpoint: &Checkpoint) -> Option<String>;

    /// Stops that job, and gives the checkpoint that takes this one's place.
    fn recall(&self, cluster: &Connection, checkpoint: &Checkpoint) -> Result<Checkpoint, Fault>;
}
