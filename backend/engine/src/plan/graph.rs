//! Puts nodes in the order of the flow, and finds what is wrong with their names and links.

use std::collections::HashSet;

use weir_model::{
    problem::Problem,
    topology::{Draft, Node, Operator},
};

pub fn is_label(name: &str) -> bool {
    (1..=100).contains(&name.chars().count()) && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

fn upstream(node: &Node) -> impl Iterator<Item = &str> {
    node.wiring.input.iter().map(|input| input.split_once('.').map_or(input.as_str(), |(id, _)| id))
}

/// Every node that can be planned, each after those that it reads.
pub fn in_order<'a>(draft: &'a Draft, problems: &mut Vec<Problem>) -> Vec<&'a Node> {
    let ids: Vec<&str> =
        draft.topology.nodes.iter().map(Node::id).chain(draft.unreadable.iter().map(String::as_str)).collect();
    let mut waiting: Vec<&Node> = Vec::new();
    for (at, node) in draft.topology.nodes.iter().enumerate() {
        let found = link_problems(node, &ids[..at], &ids);
        waiting.extend(found.is_empty().then_some(node));
        problems.extend(found.into_iter().map(|problem| problem.node(node.id())));
    }
    let mut ordered = Vec::new();
    let mut open: HashSet<&str> = waiting.iter().map(|node| node.id()).collect();
    while let Some(at) = waiting.iter().position(|node| upstream(node).all(|id| !open.contains(id))) {
        open.remove(waiting[at].id());
        ordered.push(waiting.remove(at));
    }
    // What is left lies on a circle, or after one.
    while let Some(at) =
        waiting.iter().position(|node| waiting.iter().all(|other| upstream(other).all(|id| id != node.id())))
    {
        waiting.remove(at);
    }
    if let Some(first) = waiting.first() {
        let names: Vec<String> = waiting.iter().map(|node| format!("`{}`", node.id())).collect();
        problems.push(
            Problem::new(
                format!("rows would go in a circle through {}", names.join(", ")),
                "remove one of these links",
            )
            .node(first.id())
            .option("input"),
        );
    }
    ordered
}

fn link_problems(node: &Node, earlier: &[&str], all: &[&str]) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !is_label(node.id()) {
        problems
            .push(Problem::new("this is not a valid id", "use up to 100 letters, digits, `_` and `-`").option("id"));
    }
    if earlier.contains(&node.id()) {
        problems.push(Problem::new("another node has this id", "rename one of them").option("id"));
    }
    let inputs = &node.wiring.input;
    match (&node.operator, inputs.is_empty()) {
        (Operator::Source(_), false) => {
            problems.push(Problem::new("a source has no input", "remove it").option("input"))
        }
        (Operator::Source(_), true) | (_, false) => {}
        (_, true) => {
            problems.push(Problem::new("the node has no input", "name the node that it reads").option("input"))
        }
    }
    if inputs.iter().collect::<HashSet<_>>().len() < inputs.len() {
        problems.push(
            Problem::new("an input is listed twice, so its rows would count twice", "list it once").option("input"),
        );
    }
    problems.extend(
        upstream(node)
            .filter(|id| !all.contains(id))
            .map(|id| Problem::unknown("node", id, all.iter().copied()).option("input")),
    );
    problems
}
