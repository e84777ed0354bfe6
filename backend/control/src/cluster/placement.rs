//! Which node takes which work. Every node works this out from the same tables and claims only its own
//! share, so there is no leader to lose.

use crate::NodeInfo;

/// Whether the node is alive, has all of `labels`, and has room for `slots` more slots.
pub(crate) fn fits(node: &NodeInfo, labels: &[String], slots: i32) -> bool {
    node.alive
        && labels.iter().all(|label| node.labels.contains(label))
        && (slots == 0 || node.slots.is_none_or(|cap| node.slots_used + slots <= cap))
}

/// 0 while a node's state takes less than half of its memory for state, and one more for each quarter after that.
fn crowding(node: &NodeInfo) -> i64 {
    (4 * node.state_bytes / node.state_room.max(1) - 1).max(0)
}

/// The least loaded node that fits, by memory and then by slots. A node with labels is kept for the work that asks for
/// them, as long as some node has none.
pub(crate) fn choose(nodes: &[NodeInfo], labels: &[String], slots: i32) -> Option<usize> {
    let open = |node: &NodeInfo| node.alive && !node.draining;
    let unlabelled_only = labels.is_empty() && nodes.iter().any(|node| open(node) && node.labels.is_empty());
    let candidates = nodes
        .iter()
        .enumerate()
        .filter(|(_, node)| open(node) && fits(node, labels, slots) && (node.labels.is_empty() || !unlabelled_only));
    candidates
        .min_by_key(|(_, node)| (crowding(node), node.slots_used, node.work.len(), &node.id))
        .map(|(index, _)| index)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn node(id: &str, labels: &[&str], slots: Option<i32>, slots_used: i32) -> NodeInfo {
        let labels = labels.iter().map(|label| (*label).to_owned()).collect();
        let (id, name) = (id.to_owned(), id.to_owned());
        NodeInfo {
            id,
            name,
            labels,
            slots,
            slots_used,
            state_room: 1000,
            state_bytes: 0,
            draining: false,
            alive: true,
            started_at: 0,
            seen_at: 0,
            work: vec![],
        }
    }

    #[test]
    fn work_goes_to_the_least_loaded_node_with_room() {
        let nodes = [node("a", &[], None, 6), node("b", &[], Some(4), 2)];
        assert_eq!(choose(&nodes, &[], 2), Some(1));
        assert_eq!(choose(&nodes, &[], 3), Some(0));
        assert_eq!(choose(&nodes[1..], &[], 3), None);
    }

    #[test]
    fn work_avoids_a_node_whose_memory_is_filling() {
        let mut nodes = [node("a", &[], None, 6), node("b", &[], None, 2)];
        nodes[1].state_bytes = 499;
        assert_eq!(choose(&nodes, &[], 2), Some(1));
        nodes[1].state_bytes = 500;
        assert_eq!((choose(&nodes, &[], 2), choose(&nodes[1..], &[], 2)), (Some(0), Some(0)));
    }

    #[test]
    fn labelled_nodes_are_kept_for_their_own_work() {
        let mut nodes = [node("a", &[], None, 6), node("b", &["risk"], None, 0)];
        assert_eq!(choose(&nodes, &[], 1), Some(0));
        assert_eq!(choose(&nodes, &["risk".to_owned()], 1), Some(1));
        assert_eq!(choose(&nodes, &["ads".to_owned()], 1), None);
        nodes[0].draining = true;
        assert_eq!(choose(&nodes, &[], 1), Some(1));
    }
}
