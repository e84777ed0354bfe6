//! What an edit or a reset does to a topology's state and to the results that stand, said beforehand.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    engine::{Checkpoint, NodeState, Site, Start, StateCompatibility},
    message::message,
    problem::Problem,
    time::{Tz, now, rfc3339},
    topology::Topology,
    variables::Variables,
};
use weir_plan::{History, KeptWindows, Plan, Vertex};
use weir_store::topologies::Rename;

use super::Deployments;
use crate::{Caller, Error, Rebalance, Result, Role, blocking, catalog::as_deployed, recompute::Reach};

/// How many of a topology's renames are remembered.
const MAX_RENAMES: usize = 1000;

/// What a deploy does with the state that is stored.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum StateChoice {
    /// Resumes from the last checkpoint.
    #[default]
    Keep,
    /// Rebuilds all state from the input, and publishes the difference to the results that stand.
    Reset,
}

/// The deploy that a state plan is for.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
pub struct StatePlanQuery {
    /// Default: the newest.
    pub version: Option<i32>,
    #[serde(default)]
    pub state: StateChoice,
    pub start: Option<String>,
}

/// What a deploy would do at one node.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct NodePlan {
    #[serde(flatten)]
    pub state: NodeState,
    /// A window's new aggregates. They are null where it already has rows, until a rebuild.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub null_columns: Vec<String>,
    /// An output's windows that a reset cannot make whole, and that keep their old values.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kept_windows: Option<Kept>,
    /// What the mappings of an output would wait for, such as a new column in their table.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub warnings: Vec<Problem>,
}

/// The windows that a reset cannot compute again, with times in RFC 3339.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Kept {
    /// Windows that begin before this time are kept.
    pub before: String,
    /// The last of them ends here, and does not change until then.
    pub until: String,
}

impl From<NodeState> for NodePlan {
    fn from(state: NodeState) -> Self {
        Self { state, null_columns: Vec::new(), kept_windows: None, warnings: Vec::new() }
    }
}

impl Deployments {
    /// What a deploy would do to each node's stored state, and to the results. Empty if no state is stored.
    pub async fn state_plan(&self, caller: &Caller, name: &str, query: StatePlanQuery) -> Result<Vec<NodePlan>> {
        let (info, intent) =
            (self.catalog.topology_for(caller, Role::Viewer, name).await?, self.catalog.intent(name).await?);
        let version = self.topologies.version_to_deploy(caller, &info, query.version, &Variables::new()).await?;
        let topology = as_deployed(&version, &info.project, &Rebalance::default())?;
        let Some(last) = self.store.last_checkpoint(name).await?.map(|it| it.body) else { return Ok(Vec::new()) };
        let (old, new) = (
            self.catalog.plan_of_version(name, &info.project, last.version).await?,
            self.catalog.plan_of(&topology).await?,
        );
        let stored = self.catalog.stored_state(name, &intent).await?.filter(|_| query.state == StateChoice::Keep);
        let (mut nodes, mut reach) = (Vec::<NodePlan>::new(), None);
        if let Some(checkpoint) = stored {
            nodes.extend(self.node_states(&topology, checkpoint).await?.into_iter().map(NodePlan::from));
            for node in nodes.iter_mut().filter(|it| it.state.compatibility == StateCompatibility::Kept) {
                node.null_columns = added_aggregates(&old, &new, &node.state.node);
            }
        } else {
            let start = read_start(query.start.as_deref(), topology.zone())?;
            reach = self.recomputer.reach(&topology, start, (&old, &last.checkpoint), &intent).await?;
            let with_state = |plan: &Plan, compatibility| {
                let has_state = |node: &&weir_plan::Node| plan.vertices_of(&node.id).any(|it| it.facts.state.is_some());
                Vec::from_iter(
                    plan.nodes.iter().filter(has_state).map(|node| NodeState { node: node.id.clone(), compatibility }),
                )
            };
            let dropped =
                with_state(&old, StateCompatibility::Dropped).into_iter().filter(|it| new.node(&it.node).is_none());
            nodes.extend(with_state(&new, StateCompatibility::Rebuilt).into_iter().chain(dropped).map(NodePlan::from));
        }
        let renames = renames(intent.deployment.map(|it| it.renames).unwrap_or_default(), &old, &new);
        for (vertex, _) in new.outputs() {
            let kept = |reach: Reach| {
                let KeptWindows { until, .. } = new.windows_lacking(&vertex.node, reach.whole_from)?;
                let before = new.windows_lacking(&vertex.node, reach.kept_before)?.before;
                let [before, until] = [before, until].map(|time| rfc3339(new.zone(), time));
                Some(Kept { before, until })
            };
            let (kept_windows, warnings) =
                (reach.and_then(kept), self.delivery.mapping_warnings(&new, &vertex.node, &renames).await?);
            if kept_windows.is_none() && warnings.is_empty() {
                continue;
            }
            let compatibility =
                if query.state == StateChoice::Reset { StateCompatibility::Rebuilt } else { StateCompatibility::Kept };
            let known = nodes.iter().position(|it| it.state.node == vertex.node).map(|at| nodes.remove(at));
            let known = known.unwrap_or_else(|| NodeState { node: vertex.node.clone(), compatibility }.into());
            nodes.push(NodePlan { kept_windows, warnings, ..known });
        }
        Ok(nodes)
    }

    /// What would become of each node's state if `topology` went on from the last checkpoint.
    pub(super) async fn node_states(&self, topology: &Topology, checkpoint: Checkpoint) -> Result<Vec<NodeState>> {
        if checkpoint.drained {
            return Ok(topology
                .nodes
                .iter()
                .map(|it| NodeState { node: it.id().to_owned(), compatibility: StateCompatibility::Changed })
                .collect());
        }
        let (engine, planned, settings) =
            (self.engines.engine_for(topology, Site::default()), topology.clone(), &topology.settings);
        let node_states = blocking(move || engine.state_plan(&planned, &checkpoint)).await?;
        let mut node_states =
            node_states.map_err(|fault| Error::Conflict(message!("reset-to-start-without", fault)))?;
        let Some(last) = self.store.last_checkpoint(&settings.name).await? else { return Ok(node_states) };
        let old = self.catalog.plan_of_version(&settings.name, &settings.project, last.body.version).await?;
        let new = self.catalog.plan_of(topology).await?;
        mark_replaced_nodes(&old, &new, &mut node_states);
        mark_changed_keys(&old, &new, &mut node_states);
        Ok(node_states)
    }
}

pub(super) fn read_start(text: Option<&str>, zone: Tz) -> Result<Option<Start>, Problem> {
    match text.map(|text| Start::parse(text, zone)).transpose() {
        Ok(Some(Start::Time(time))) if time > now() => {
            Err(Problem::new(message!("in-future"), message!("give-past-time")))
        }
        start => start.map_err(|cause| Problem::new(cause, message!("write-start-time"))),
    }
    .map_err(|problem| problem.option("start"))
}

/// Marks a new stateful node as changed if it feeds a stream that a dropped node fed. It takes that node's place with
/// empty state, so going on would publish wrong figures.
fn mark_replaced_nodes(old: &Plan, new: &Plan, node_states: &mut [NodeState]) {
    let dropped = Vec::from_iter(
        node_states.iter().filter(|it| it.compatibility == StateCompatibility::Dropped).map(|it| it.node.clone()),
    );
    // Only nodes before an output compute anything, so a dropped output does not count.
    let has_figures = |id: &str| dropped.iter().any(|node| node == id) && old.output(id).is_none();
    let mut orphaned = old.outputs();
    orphaned.retain(|(vertex, _)| old.upstream(&vertex.node).into_iter().any(has_figures));
    for (vertex, output) in new.outputs() {
        if orphaned.iter().any(|(_, old)| old.place() == output.place()) {
            let feeding = new.upstream(&vertex.node);
            let holds_rows = |id: &str| new.vertices_of(id).any(|vertex| vertex.facts.history != History::None);
            let starts_empty = |it: &&mut NodeState| {
                it.compatibility == StateCompatibility::New
                    && feeding.contains(&it.node.as_str())
                    && holds_rows(&it.node)
            };
            node_states.iter_mut().filter(starts_empty).for_each(|it| it.compatibility = StateCompatibility::Changed);
        }
    }
}

/// Marks an output as changed if its rows can change and its key is now another. Each row would otherwise be in the
/// stream twice, under the old key and the new.
fn mark_changed_keys(old: &Plan, new: &Plan, node_states: &mut [NodeState]) {
    for (vertex, output) in new.outputs() {
        let earlier = old.outputs().into_iter().filter(|(_, it)| it.place() == output.place());
        let earlier =
            Vec::from_iter(earlier.filter_map(|(it, _)| old.result_keys(&it.node)).filter(|it| it.is_changing));
        let names = new.result_keys(&vertex.node).map(|keys| keys.names);
        if !earlier.is_empty() && earlier.iter().all(|keys| Some(&keys.names) != names.as_ref()) {
            node_states
                .iter_mut()
                .filter(|it| it.node == vertex.node && it.compatibility == StateCompatibility::Kept)
                .for_each(|it| it.compatibility = StateCompatibility::Changed);
        }
    }
}

/// The result columns of a node's windows that no window of the old version computed.
fn added_aggregates(old: &Plan, new: &Plan, node: &str) -> Vec<String> {
    let known = Vec::from_iter(old.vertices.iter().flat_map(Vertex::aggregates).map(|field| field.fingerprint));
    let added = new.vertices_of(node).flat_map(Vertex::aggregates).filter(|it| !known.contains(&it.fingerprint));
    added.map(|field| field.name.clone()).collect()
}

/// Adds to `known` the members of results that `new` computes as `old` did, under another name.
pub(super) fn renames(mut known: Vec<Rename>, old: &Plan, new: &Plan) -> Vec<Rename> {
    let members = |plan: &Plan, id: &str| {
        let members = plan.members_of(id);
        [members.key, members.value].concat()
    };
    for (vertex, output) in new.outputs() {
        for (before, _) in old.outputs().into_iter().filter(|(_, it)| it.place() == output.place()) {
            let (was, is) = (members(old, &before.node), members(new, &vertex.node));
            for (former, lineage) in was.iter().filter(|(name, _)| is.iter().all(|(other, _)| other != name)) {
                let is_new_name = |name: &String| was.iter().all(|(other, _)| other != name);
                if let Some((present, _)) =
                    is.iter().find(|(name, it)| it.formula == lineage.formula && is_new_name(name))
                {
                    let mut names = [former.clone(), present.clone()];
                    names.sort();
                    let rename = Rename { connection: output.connection.clone(), stream: output.stream.clone(), names };
                    known.extend((!known.contains(&rename)).then_some(rename));
                }
            }
        }
    }
    known.split_off(known.len().saturating_sub(MAX_RENAMES))
}
