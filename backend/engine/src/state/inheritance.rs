//! Which stored state each node of an edited topology takes over. State goes by meaning and not by
//! name, so a renamed node keeps it, and a node whose meaning has changed never gets it.

use weir_model::engine::{Fate, NodeState};

use super::{Manifest, StoredNode};
use crate::plan::Plan;

pub struct Inheritance<'a> {
    /// For each node of the plan.
    pub stored: Vec<Option<&'a StoredNode>>,
    pub fates: Vec<NodeState>,
}

impl<'a> Inheritance<'a> {
    pub fn new(plan: &Plan, manifest: &'a Manifest) -> Self {
        let mut unclaimed: Vec<&StoredNode> = manifest.nodes.iter().collect();
        let mut stored = vec![None; plan.nodes.len()];
        for same_id in [true, false] {
            for (node, stored) in plan.nodes.iter().zip(&mut stored).filter(|(_, stored)| stored.is_none()) {
                let fits =
                    |old: &&StoredNode| Some(old.meaning) == node.planned.state && (!same_id || old.id == node.id);
                *stored = unclaimed.iter().position(fits).map(|at| unclaimed.remove(at));
            }
        }
        let mut fates = Vec::new();
        for (node, stored) in plan.nodes.iter().zip(&stored) {
            let namesake =
                unclaimed.iter().position(|old| old.id == node.id && stored.is_none()).map(|at| unclaimed.remove(at));
            let fate = match (stored, namesake) {
                (Some(_), _) => Fate::Kept,
                (None, Some(old)) if !old.disposable => Fate::Changed,
                _ if node.planned.state.is_some() => Fate::New,
                _ => continue,
            };
            fates.push(NodeState { node: node.id.clone(), fate });
        }
        fates.extend(unclaimed.iter().map(|old| NodeState { node: old.id.clone(), fate: Fate::Dropped }));
        Self { stored, fates }
    }
}
