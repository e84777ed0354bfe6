//! What a topology computes, as plain data.
//!
//! The planner turns a document into a [`Plan`]: a graph of [`Vertex`]es, each an [`Operator`] with the
//! [`Facts`] that others need to know of it, joined by [`Edge`]s that describe the rows between them.
//! A node that the user draws is one vertex or several. Engines, replays, mappings and pages read the
//! plan, so none of them works out for itself what a node means.

mod aggregate;
mod edge;
mod facts;
mod join;
mod keys;
mod lineage;
mod operator;
mod over;
mod pattern;
mod replay;
mod summary;
mod tree;
mod windows;

use serde::Serialize;
use weir_model::{
    engine::Scope,
    fault::Fault,
    problem::Problem,
    time::{Millis, Tz},
    topology::{Draft, Guarantee, Settings},
    value::Column,
};

pub use crate::{
    aggregate::*, edge::*, facts::*, join::*, keys::*, lineage::*, operator::*, over::*, pattern::*, replay::*,
    tree::*, windows::*,
};

/// Makes plans. The server knows the planner by this alone, and so compiles without SQL and Arrow.
pub trait Planner: Send + Sync {
    fn plan(&self, draft: &Draft) -> Plan;
}

/// A checked topology. If it has problems, it holds the nodes that have none upstream.
#[derive(Debug, Clone, Serialize)]
pub struct Plan {
    pub settings: Settings,
    pub scope: Scope,
    /// The document's nodes, each after those that it reads.
    pub nodes: Vec<Node>,
    /// Each vertex comes after all its inputs.
    pub vertices: Vec<Vertex>,
    pub problems: Vec<Problem>,
    /// What will work, at a cost that the user should know of.
    pub warnings: Vec<Problem>,
}

/// A node as the user drew it.
#[derive(Debug, Clone, Serialize)]
pub struct Node {
    pub id: String,
    /// The ports that it reads, as `node` or `node.port`.
    pub inputs: Vec<String>,
    /// What its expressions may name.
    pub input: Vec<Column>,
    /// Its ports by name. The main port's name is empty. An output node has no ports, nor has a node with a problem.
    pub ports: Vec<(String, PortId)>,
}

/// One operator, with its place in the graph.
#[derive(Debug, Clone, Serialize)]
pub struct Vertex {
    /// Its node's id, or `node/part` for one of several vertices of a node.
    pub id: String,
    /// The id of its node.
    pub node: String,
    pub operator: Operator,
    pub inputs: Vec<Input>,
    /// The rows that it takes: all inputs as one, or for a join a left row beside a right one.
    pub input: Option<Edge>,
    pub ports: Vec<Port>,
    pub facts: Facts,
    pub parallelism: Option<u32>,
    pub grouping: Option<Grouping>,
    /// A key's state is dropped when it has not changed for this long in event time.
    pub keep_for: Option<Millis>,
    pub downstream: Downstream,
}

/// A port that a vertex reads.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub struct Input {
    pub port: PortId,
    /// The port's columns in the order in which the vertex takes them.
    pub columns: Vec<usize>,
}

/// Where rows leave a vertex.
#[derive(Debug, Clone, Serialize)]
pub struct Port {
    /// Empty for the main one.
    pub name: String,
    pub edge: Edge,
}

/// Names a port by the index of its vertex and its own index there.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize)]
pub struct PortId {
    pub vertex: usize,
    pub port: usize,
}

/// How the user wants rows dealt out to a vertex's tasks.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
pub enum Grouping {
    Shuffle,
    Fields(Vec<usize>),
}

impl Plan {
    /// The plan, if it can run.
    pub fn checked(self) -> Result<Self, Fault> {
        if self.problems.is_empty() { Ok(self) } else { Err(Fault::Permanent(Problem::lines(&self.problems))) }
    }

    pub fn zone(&self) -> Tz {
        self.settings.zone()
    }

    /// The delivery guarantee in effect. A weighted row that was published ahead of its checkpoint could not be taken
    /// back after a crash, so a topology that writes such rows runs exactly once, whatever its settings ask for.
    pub fn guarantee(&self) -> Guarantee {
        let writes_weighted = |vertex: &Vertex| {
            matches!(vertex.operator, Operator::Output(_)) && vertex.input.as_ref().is_some_and(Edge::is_weighted)
        };
        if self.vertices.iter().any(writes_weighted) { Guarantee::ExactlyOnce } else { self.settings.guarantee }
    }

    pub fn edge(&self, port: PortId) -> &Edge {
        &self.vertices[port.vertex].ports[port.port].edge
    }

    pub fn node(&self, id: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.id == id)
    }

    pub fn vertices_of<'a>(&'a self, node: &'a str) -> impl Iterator<Item = &'a Vertex> {
        self.vertices.iter().filter(move |vertex| vertex.node == node)
    }

    /// The vertex of the output node `id`, with what it writes.
    pub fn output(&self, id: &str) -> Option<(&Vertex, &Output)> {
        self.vertices.iter().find_map(|vertex| match &vertex.operator {
            Operator::Output(output) if vertex.node == id => Some((vertex, output)),
            _ => None,
        })
    }

    /// The vertex and options of every output node, in the document's order.
    pub fn outputs(&self) -> Vec<(&Vertex, &Output)> {
        let mut outputs: Vec<_> = self.nodes.iter().filter_map(|node| self.output(&node.id)).collect();
        outputs.sort_by_key(|(_, output)| output.index);
        outputs
    }

    /// The first vertex on the way to a node that needs the whole history of its input.
    pub fn whole_history_before(&self, id: &str) -> Option<&Vertex> {
        let upstream = self.upstream(id);
        self.vertices.iter().find(|it| it.facts.history == History::Whole && upstream.contains(&it.node.as_str()))
    }

    /// The ids of this node and of all that feed it.
    pub fn upstream<'a>(&'a self, id: &'a str) -> Vec<&'a str> {
        let mut found = vec![id];
        for node in self.nodes.iter().rev() {
            if found.contains(&node.id.as_str()) {
                found.extend(node.inputs.iter().map(|input| node_of(input)));
            }
        }
        found.sort_unstable();
        found.dedup();
        found
    }

    /// The time windows that rows go through on their way to a node, last one first.
    pub fn windows_before<'a>(&'a self, id: &'a str) -> impl Iterator<Item = &'a TimeWindows> {
        let upstream = self.upstream(id);
        let vertices = self.vertices.iter().rev().filter(move |vertex| upstream.contains(&vertex.node.as_str()));
        vertices.filter_map(|vertex| match &vertex.operator {
            Operator::Window(Window { extent: Extent::Time(windows), .. })
            | Operator::AssignWindows(AssignWindows { windows, .. }) => Some(windows),
            _ => None,
        })
    }
}

impl Vertex {
    /// Whether the rows of this port are new ones, whose times and order owe nothing to how the input came.
    pub fn makes_rows_on(&self, port: usize) -> bool {
        port == 0 && self.facts.makes_rows
    }

    pub fn needs_ordered_input(&self) -> bool {
        self.facts.takes_first || self.downstream.passes_order_on
    }
}

/// The port by which late rows leave a node.
pub const LATE: &str = "late";

/// How an `input` names a node's port.
pub fn address(node: &str, port: &str) -> String {
    if port.is_empty() { node.to_owned() } else { format!("{node}.{port}") }
}

/// The node of an [`address`].
pub fn node_of(address: &str) -> &str {
    address.split_once('.').map_or(address, |(node, _)| node)
}

impl Vertex {
    /// The columns of a window's aggregates. Any other vertex has none.
    pub fn aggregates(&self) -> &[Field] {
        let Operator::Window(window) = &self.operator else { return &[] };
        let fields = &self.ports[0].edge.fields;
        &fields[..fields.len() - window.implicit.len()][fields.len() - window.implicit.len() - window.calls.len()..]
    }
}
