//! Which stored state each vertex of an edited topology takes over. State goes by fingerprint and not by
//! name, so a renamed node keeps it, and a node whose meaning has changed never gets it.

use indexmap::IndexMap;
use weir_model::engine::{NodeState, StateCompatibility};
use weir_plan::{EmptyStart, Operator, Plan, Vertex};

use super::{Manifest, StoredNode};

/// How a checkpoint fits a plan.
pub struct Compatibility<'a> {
    /// For each vertex of the plan, the stored state that it takes over.
    pub stored: Vec<Option<&'a StoredNode>>,
    /// For each node of the document that has state, or had.
    pub nodes: Vec<NodeState>,
}

impl<'a> Compatibility<'a> {
    pub fn new(plan: &Plan, manifest: &'a Manifest) -> Self {
        let mut unclaimed: Vec<&StoredNode> = manifest.nodes.iter().collect();
        let mut stored = vec![None; plan.vertices.len()];
        for same_id in [true, false] {
            for (vertex, stored) in plan.vertices.iter().zip(&mut stored).filter(|(_, stored)| stored.is_none()) {
                let fingerprint = vertex.facts.state.map(|state| state.fingerprint);
                let fits =
                    |old: &&StoredNode| Some(old.fingerprint) == fingerprint && (!same_id || old.id == vertex.id);
                *stored = unclaimed.iter().position(fits).map(|at| unclaimed.remove(at));
            }
        }
        for (vertex, stored) in plan.vertices.iter().zip(&mut stored).filter(|(_, stored)| stored.is_none()) {
            let fits = |old: &&StoredNode| node_of(old) == vertex.node && old.places_of_aggregates(vertex).is_some();
            *stored = unclaimed.iter().position(fits).map(|at| unclaimed.remove(at));
        }
        // Whether a vertex's rows have a new aggregate, which is null in the windows that have begun.
        let mut has_unknowns: Vec<bool> = Vec::new();
        // Whether a vertex has missed rows, because a source before it goes on from where it was.
        let mut has_missed: Vec<bool> = Vec::new();
        let mut nodes: IndexMap<&str, StateCompatibility> = IndexMap::new();
        for (vertex, stored) in plan.vertices.iter().zip(&stored) {
            let goes_on = matches!(vertex.operator, Operator::Source(_)) && stored.is_some();
            let missed = goes_on || vertex.inputs.iter().any(|input| has_missed[input.port.vertex]);
            has_missed.push(missed);
            let loses_state = unclaimed.iter().any(|old| node_of(old) == vertex.node && !old.disposable);
            let places = stored.and_then(|stored| stored.places_of_aggregates(vertex));
            let adds_one = places.is_some_and(|places| places.contains(&None));
            let takes_unknowns = vertex.inputs.iter().any(|input| has_unknowns[input.port.vertex]);
            has_unknowns.push(adds_one || takes_unknowns);
            let Some(mut compatibility) = compatibility_of(vertex, stored.is_some(), missed, loses_state) else {
                continue;
            };
            // New state might count or rank those nulls, and give a figure that looks whole.
            if takes_unknowns && (adds_one || stored.is_none()) && !matches!(vertex.operator, Operator::Output(_)) {
                compatibility = StateCompatibility::Changed;
            }
            let known = nodes.entry(&vertex.node).or_insert(compatibility);
            *known = if *known == StateCompatibility::Changed || compatibility == StateCompatibility::Kept {
                *known
            } else {
                compatibility
            };
        }
        for old in unclaimed {
            let is_replaced = plan.node(node_of(old)).is_some() && !old.disposable;
            nodes.entry(node_of(old)).or_insert(if is_replaced {
                StateCompatibility::Changed
            } else {
                StateCompatibility::Dropped
            });
        }
        Self {
            stored,
            nodes: nodes
                .into_iter()
                .map(|(node, compatibility)| NodeState { node: node.to_owned(), compatibility })
                .collect(),
        }
    }
}

/// How a vertex's state fares in a deploy, or `None` if it has no state.
/// `loses_state` says whether its node had state that no vertex takes over.
fn compatibility_of(
    vertex: &Vertex,
    is_stored: bool,
    has_missed: bool,
    loses_state: bool,
) -> Option<StateCompatibility> {
    let start = vertex.facts.state?.start;
    Some(match is_stored {
        true => StateCompatibility::Kept,
        false if loses_state || (has_missed && start == EmptyStart::Never) => StateCompatibility::Changed,
        false => StateCompatibility::New,
    })
}

fn node_of(stored: &StoredNode) -> &str {
    stored.id.split_once('/').map_or(&stored.id, |(node, _)| node)
}
