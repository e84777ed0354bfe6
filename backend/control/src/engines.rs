//! Which engine runs a topology: the embedded one, or a Flink cluster.

use std::sync::Arc;

use weir_model::{
    engine::{Engine, Remote, Site},
    topology::{EngineChoice, Topology},
};

use crate::area::area;

area! {
    /// The engines that this node can run a topology on.
    pub(crate) struct Engines {
        embedded: Arc<dyn Engine>,
        remote: Arc<dyn Remote>,
    }
}

impl Engines {
    /// The engine that runs this topology. Only starting a job needs a real `site`; for checks the default one will do.
    pub(crate) fn engine_for(&self, topology: &Topology, site: Site) -> Arc<dyn Engine> {
        cluster_of(topology).map_or_else(|| self.embedded.clone(), |_| self.remote.at(site))
    }

    pub(crate) fn embedded(&self) -> Arc<dyn Engine> {
        self.embedded.clone()
    }

    pub(crate) fn remote(&self) -> Arc<dyn Remote> {
        self.remote.clone()
    }
}

/// The connection of the Flink cluster that the topology runs on, or `None` for the embedded engine.
pub(crate) fn cluster_of(topology: &Topology) -> Option<&str> {
    match &topology.settings.engine {
        EngineChoice::Embedded => None,
        EngineChoice::Flink(connection) => Some(connection),
    }
}

/// The slots that a topology takes on a node: its parallelism, or none if it runs on Flink.
pub(crate) fn slots_of(topology: &Topology) -> i32 {
    if cluster_of(topology).is_some() {
        return 0;
    }
    let cores = || std::thread::available_parallelism().map_or(1, |cores| cores.get() as u32);
    i32::try_from(topology.settings.parallelism.unwrap_or_else(cores)).unwrap_or(i32::MAX)
}
