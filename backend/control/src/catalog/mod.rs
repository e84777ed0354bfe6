//! What the saved topologies and mappings say: a version's plan, its stored state, and the columns of its results.
//! Every area reads them through here, and nothing here writes.

mod mappings;
mod outputs;
mod schema;

use std::sync::Arc;

use weir_model::{
    engine::Checkpoint,
    message::message,
    time::Millis,
    topology::{Draft, Topology},
};
use weir_plan::{Plan, Planner};
use weir_store::{
    Store,
    topologies::{Committed, Deployment, Intent},
};

pub(crate) use self::{mappings::mapping_view, outputs::output_of, schema::StreamSchema};
use crate::{
    Caller, Error, Rebalance, Result, Role, TopologyInfo, Version,
    area::area,
    blocking,
    engines::{Engines, cluster_of},
    resolver::Resolver,
};

area! {
    /// Looks up saved topologies and mappings, and plans them.
    pub(crate) struct Catalog {
        store: Store,
        planner: Arc<dyn Planner>,
        engines: Arc<Engines>,
        resolver: Arc<Resolver>,
    }
}

/// A version as it runs: with its rebalance, and in the project that the topology is in now.
pub(crate) fn as_deployed(
    version: &Version,
    project: &str,
    Rebalance { parallelism, nodes }: &Rebalance,
) -> Result<Topology> {
    let mut topology = Topology::read(&version.document)?;
    project.clone_into(&mut topology.settings.project);
    topology.settings.parallelism = parallelism.or(topology.settings.parallelism);
    for node in &mut topology.nodes {
        node.wiring.parallelism = nodes.get(node.id()).copied().or(node.wiring.parallelism);
    }
    Ok(topology)
}

impl Catalog {
    /// The topology, for a caller who has `role` in its project.
    pub(crate) async fn topology_for(&self, caller: &Caller, role: Role, name: &str) -> Result<TopologyInfo> {
        let info = self.store.topology(name).await?.ok_or_else(|| Error::not_found(message!("noun-topology"), name))?;
        caller.require(role, &info.project)?;
        Ok(info)
    }

    /// The version that runs or ran last, or else the newest.
    pub(crate) async fn deployed_topology(&self, name: &str) -> Result<(i32, Topology)> {
        let info = self.topology_for(&Caller::system(), Role::Viewer, name).await?;
        let newest = Deployment { version: info.version, ..Deployment::default() };
        let deployed = self.intent(name).await?.deployment;
        let deployment = deployed.as_ref().unwrap_or(&newest);
        let topology = self.topology_as_deployed(name, &info.project, deployment).await?;
        // A deploy checks who owns the connections and streams that a topology names. Without a deploy it is checked
        // here, since another project may have created them after the save.
        if deployed.is_none() {
            self.resolver.require_own_references(&topology).await?;
        }
        Ok((deployment.version, topology))
    }

    pub(crate) async fn topology_as_deployed(
        &self,
        name: &str,
        project: &str,
        deployment: &Deployment,
    ) -> Result<Topology> {
        as_deployed(&self.stored_version(name, deployment.version).await?, project, &deployment.rebalance)
    }

    pub(crate) async fn topology_of_version(&self, name: &str, project: &str, version: i32) -> Result<Topology> {
        self.topology_as_deployed(name, project, &Deployment { version, ..Deployment::default() }).await
    }

    pub(crate) async fn plan_of(&self, topology: &Topology) -> Result<Plan> {
        let (planner, draft) = (self.planner.clone(), topology.clone().into());
        blocking(move || planner.plan(&draft)).await
    }

    /// Plans as much of a version as it can. One that this release refuses must not block the deploy that mends it.
    pub(crate) async fn plan_of_version(&self, name: &str, project: &str, version: i32) -> Result<Plan> {
        let mut draft = Draft::read(&self.stored_version(name, version).await?.document);
        project.clone_into(&mut draft.topology.settings.project);
        self.plan_of(&draft.topology).await
    }

    pub(crate) async fn intent(&self, name: &str) -> Result<Intent> {
        self.store.intent(name).await?.ok_or_else(|| Error::not_found(message!("noun-topology"), name))
    }

    pub(crate) async fn stored_version(&self, name: &str, version: i32) -> Result<Version> {
        let missing = || Error::NotFound(message!("version-unknown", name, version));
        self.store.version(name, version).await?.ok_or_else(missing)
    }

    /// The checkpoint that the next run would resume from.
    pub(crate) async fn stored_state(&self, name: &str, intent: &Intent) -> Result<Option<Checkpoint>> {
        let lineage = intent.deployment.as_ref().map(|deployment| deployment.lineage);
        let stored = self.store.last_checkpoint(name).await?.map(|stored| stored.body);
        match stored.filter(|body| Some(body.lineage) == lineage) {
            Some(stored) => self.adopted(name, &intent.project, stored).await.map(Some),
            None => Ok(None),
        }
    }

    /// Converts a stored checkpoint to the form that its engine resumes from today. Only those of Flink need it.
    pub(crate) async fn adopted(&self, name: &str, project: &str, stored: Committed) -> Result<Checkpoint> {
        match self.topology_of_version(name, project, stored.version).await {
            Ok(origin) if cluster_of(&origin).is_some() => {
                let remote = self.engines.remote();
                Ok(blocking(move || remote.adopt(&stored.checkpoint, &origin)).await??)
            }
            // A version that this release refuses must not stand in the way of the one that mends it.
            Ok(_) | Err(Error::Invalid(_)) => Ok(stored.checkpoint),
            Err(error) => Err(error),
        }
    }

    /// The event time up to which the live run's results are published. It is unknown before its first checkpoint.
    pub(crate) async fn settled_until(&self, topology: &str) -> Result<Option<Millis>> {
        let lineage = self
            .store
            .intent(topology)
            .await?
            .and_then(|intent| intent.deployment)
            .map(|deployment| deployment.lineage);
        let checkpoints = self.store.checkpoints(topology).await?;
        let published = checkpoints.iter().find(|it| it.published || it.body.outboxes.is_empty());
        Ok(published.map(|it| match &it.body.checkpoint {
            // After a reset every window is computed again.
            _ if Some(it.body.lineage) != lineage => Millis::MIN,
            checkpoint if checkpoint.drained => Millis::MAX,
            checkpoint => checkpoint.watermark.unwrap_or(Millis::MIN),
        }))
    }
}
