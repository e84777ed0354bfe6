//! What an edit or a reset must not do to the results that stand.

use weir_model::{
    engine::{Fate, NodeState, Start},
    problem::Problem,
    topology::Topology,
};
use weir_plan::History;
use weir_store::topologies::Deployment;

use crate::{
    Control, Result,
    hosting::{outputs_of, place_of},
};

impl Control {
    /// A new node that feeds a stream in place of a dropped one is the same node, renamed and changed.
    pub(super) async fn with_replaced_nodes(
        &self,
        topology: &Topology,
        mut fates: Vec<NodeState>,
    ) -> Result<Vec<NodeState>> {
        let dropped: Vec<String> =
            fates.iter().filter(|it| it.fate == Fate::Dropped).map(|it| it.node.clone()).collect();
        let settings = &topology.settings;
        let Some(last) = self.store.last_checkpoint(&settings.name).await?.filter(|_| !dropped.is_empty()) else {
            return Ok(fates);
        };
        let version = Deployment { version: last.body.version, ..Deployment::default() };
        let old = self.topology_as_deployed(&settings.name, &settings.project, &version).await?;
        let (old, new) = (self.plan_of(&old).await?, self.plan_of(topology).await?);
        // An output has no figures of its own.
        let has_figures = |id: &str| dropped.iter().any(|node| node == id) && old.output(id).is_none();
        let mut orphaned = outputs_of(&old);
        orphaned.retain(|(vertex, _)| old.upstream(&vertex.node).into_iter().any(has_figures));
        for (vertex, output) in outputs_of(&new) {
            if orphaned.iter().any(|(_, old)| place_of(old) == place_of(output)) {
                let feeding = new.upstream(&vertex.node);
                let holds_rows = |id: &str| new.vertices_of(id).any(|vertex| vertex.facts.history != History::None);
                let starts_empty = |it: &&mut NodeState| {
                    it.fate == Fate::New && feeding.contains(&it.node.as_str()) && holds_rows(&it.node)
                };
                fates.iter_mut().filter(starts_empty).for_each(|it| it.fate = Fate::Changed);
            }
        }
        Ok(fates)
    }

    /// Refuses a reset that would rebuild a total, a join or the like from only a part of its input.
    pub(super) async fn require_whole_history(&self, topology: &Topology, start: Option<Start>) -> Result<()> {
        let plan = self.plan_of(topology).await?;
        let Some(vertex) = plan.vertices.iter().find(|vertex| vertex.facts.history == History::Whole) else {
            return Ok(());
        };
        if self.skipped_before(topology, start).await?.is_none() {
            return Ok(());
        }
        let message = "its state needs the whole history, and some of the input has expired or lies before `start`";
        let remedy = "start from `earliest`, or say `accept_partial: true` to let its figures start again";
        Err(Problem::new(message, remedy).node(&vertex.node).into())
    }
}
