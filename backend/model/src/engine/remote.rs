//! An engine whose jobs run on a cluster of their own, and so outlive the host that started them.

use std::{collections::BTreeMap, sync::Arc};

use super::{Checkpoint, Engine, Start};
use crate::{connection::Connection, fault::Fault, problem::Problem, topology::Topology};

/// What a cluster needs to reach a topology's streams by itself.
#[derive(Debug, Clone, Default)]
pub struct Site {
    /// Tells the topology from every other that shares its brokers.
    pub identity: String,
    /// All that the topology names, the cluster's own included.
    pub connections: BTreeMap<String, Connection>,
}

pub trait Remote: Send + Sync {
    /// The engine for one topology. Only `start` needs more than the default site. A run of it that is cut off
    /// or ends with a fault leaves its job running, and `start` finds that job by the last checkpoint.
    fn at(&self, site: Site) -> Arc<dyn Engine>;

    /// What the cluster is given, without secrets. `start` stands in for each source's own.
    fn script(&self, topology: &Topology, site: &Site, start: Option<Start>) -> Result<String, Vec<Problem>>;

    /// The connection on whose cluster the job of this checkpoint may still be running.
    fn holder(&self, checkpoint: &Checkpoint) -> Option<String>;

    /// Stops that job, and gives the checkpoint that takes this one's place.
    fn recall(&self, cluster: &Connection, checkpoint: &Checkpoint) -> Result<Checkpoint, Fault>;
}
