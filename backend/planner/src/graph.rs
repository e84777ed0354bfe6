//! Puts nodes in the order of the flow, and finds what is wrong with their names and links.

use std::collections::HashSet;

use weir_model::{
    message::message,
    problem::Problem,
    topology::{Draft, Node, Operator},
};
use weir_plan::node_of;

use crate::nodes::sql;

/// A node, with the ports that it reads.
type Linked<'a> = (&'a Node, Vec<String>);

pub fn is_label(name: &str) -> bool {
    (1..=100).contains(&name.chars().count()) && name.chars().all(|c| c.is_alphanumeric() || c == '_' || c == '-')
}

fn upstream<'a>((_, inputs): &'a Linked<'_>) -> impl Iterator<Item = &'a str> {
    inputs.iter().map(|input| node_of(input))
}

/// Every node that can be planned, each after those that it reads.
pub fn in_order<'a>(draft: &'a Draft, problems: &mut Vec<Problem>) -> Vec<Linked<'a>> {
    let ids: Vec<&str> =
        draft.topology.nodes.iter().map(Node::id).chain(draft.unreadable.iter().map(String::as_str)).collect();
    let mut waiting: Vec<Linked<'a>> = Vec::new();
    for (at, node) in draft.topology.nodes.iter().enumerate() {
        let mut found = id_problems(node, &ids[..at]);
        let inputs = match &node.operator {
            Operator::Query(query) => {
                sql::inputs(node, query, draft, &ids).map_err(|problem| found.push(problem)).unwrap_or_default()
            }
            _ => {
                found.extend(link_problems(node, &ids));
                node.wiring.input.clone()
            }
        };
        waiting.extend(found.is_empty().then_some((node, inputs)));
        problems.extend(found.into_iter().map(|problem| problem.node(node.id())));
    }
    let mut ordered = Vec::new();
    let mut open: HashSet<&str> = waiting.iter().map(|(node, _)| node.id()).collect();
    while let Some(at) = waiting.iter().position(|linked| upstream(linked).all(|id| !open.contains(id))) {
        open.remove(waiting[at].0.id());
        ordered.push(waiting.remove(at));
    }
    // The remaining nodes are on a cycle or downstream of one. Drop the latter,
    // so that the problem names only the cycle.
    while let Some(at) =
        waiting.iter().position(|(node, _)| waiting.iter().all(|other| upstream(other).all(|id| id != node.id())))
    {
        waiting.remove(at);
    }
    if let Some((first, _)) = waiting.first() {
        let names: Vec<String> = waiting.iter().map(|(node, _)| format!("`{}`", node.id())).collect();
        let message = message!("nodes-in-circle", names = names.join(", "));
        problems.push(Problem::new(message, message!("remove-a-link")).node(first.id()).option("input"));
    }
    ordered
}

fn id_problems(node: &Node, earlier: &[&str]) -> Vec<Problem> {
    let mut problems = Vec::new();
    if !is_label(node.id()) {
        problems.push(Problem::new(message!("id-invalid"), message!("use-id-signs")).option("id"));
    }
    if earlier.contains(&node.id()) {
        problems.push(Problem::new(message!("id-taken"), message!("rename-one-of-them")).option("id"));
    }
    problems
}

fn link_problems(node: &Node, all: &[&str]) -> Vec<Problem> {
    let (mut problems, inputs) = (Vec::new(), &node.wiring.input);
    match (&node.operator, inputs.is_empty()) {
        (Operator::Source(_), false) => {
            problems.push(Problem::new(message!("source-with-input"), message!("remove-it")))
        }
        (Operator::Source(_), true) | (_, false) => {}
        (_, true) => problems.push(Problem::new(message!("node-without-input"), message!("name-its-input"))),
    }
    if inputs.iter().collect::<HashSet<_>>().len() < inputs.len() {
        problems.push(match node.operator {
            Operator::Join(_) => Problem::new(message!("join-inputs-same"), message!("self-join-in-sql")),
            _ => Problem::new(message!("input-listed-twice"), message!("list-once")),
        });
    }
    let unknown = inputs.iter().map(|input| node_of(input)).filter(|id| !all.contains(id));
    problems.extend(unknown.map(|id| Problem::unknown(message!("noun-node"), id, all.iter().copied())));
    problems.into_iter().map(|problem| problem.option("input")).collect()
}
