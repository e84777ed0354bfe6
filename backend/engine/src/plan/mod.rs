//! From a document to checked nodes, each of which knows its columns and how to make its operators.

mod graph;
mod replay;
mod shape;
mod stages;

use std::collections::HashSet;

use weir_model::{
    engine::{NodeShape, Scope, Validation},
    fault::Fault,
    problem::Problem,
    time::Tz,
    topology::{Draft, Grouping, MAX_PARALLELISM, Node, Operator as Options, Settings, Topology},
    units::Interval,
};

pub use self::{graph::is_label, shape::*, stages::*};
use crate::operators::{self, Acceptance, Planned, Planning, union};

#[derive(Debug, Clone, Copy, Default)]
pub struct Purpose {
    pub scope: Scope,
    /// Every column is decoded, to be shown.
    pub preview: bool,
}

/// With problems, it holds the nodes that have none upstream.
pub struct Plan {
    pub settings: Settings,
    pub purpose: Purpose,
    /// Each after all its inputs.
    pub nodes: Vec<PlanNode>,
    pub problems: Vec<Problem>,
    /// The input columns of the nodes that have problems of their own.
    unplanned: Vec<(String, NodeShape)>,
}

pub struct PlanNode {
    pub id: String,
    pub document: Node,
    pub inputs: Vec<PortId>,
    pub input: Option<Shape>,
    pub planned: Planned,
    /// For each port, the columns that something downstream reads.
    pub live: Vec<Vec<bool>>,
    /// When the next windows downstream stop taking a row.
    pub accepted: Vec<Acceptance>,
    /// Whether a result downstream depends on the order of this node's rows.
    pub order_matters: bool,
    /// Whether that order is the order in which the rows come in.
    passes_order_on: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct PortId {
    pub node: usize,
    pub port: usize,
}

const MIN_CHECKPOINT_EVERY: Interval = Interval(10);

impl Plan {
    pub fn new(draft: &Draft, purpose: Purpose) -> Self {
        let mut plan = Self {
            settings: draft.topology.settings.clone(),
            purpose,
            nodes: Vec::new(),
            problems: draft.problems.clone(),
            unplanned: Vec::new(),
        };
        plan.check_settings(draft);
        for node in graph::in_order(draft, &mut plan.problems) {
            let mut problems = Vec::new();
            plan.add(&draft.topology, node, &mut problems);
            plan.problems.extend(
                problems
                    .into_iter()
                    .map(|problem| if problem.node.is_some() { problem } else { problem.node(node.id()) }),
            );
        }
        plan.look_downstream();
        plan
    }

    pub fn valid(topology: &Topology, purpose: Purpose) -> Result<Self, Fault> {
        let plan = Self::new(&topology.clone().into(), purpose);
        match plan.problems.iter().map(ToString::to_string).collect::<Vec<_>>() {
            problems if problems.is_empty() => Ok(plan),
            problems => Err(Fault::Permanent(problems.join("\n"))),
        }
    }

    pub fn zone(&self) -> Tz {
        self.settings.zone()
    }

    pub fn shape(&self, port: PortId) -> &Shape {
        &self.nodes[port.node].planned.ports[port.port].shape
    }

    fn check_settings(&mut self, draft: &Draft) {
        self.problems.extend(check_parallelism(self.settings.parallelism));
        if self.settings.checkpoint_every < MIN_CHECKPOINT_EVERY {
            self.problems.push(
                Problem::new(
                    format!("it is below the limit of {MIN_CHECKPOINT_EVERY}"),
                    "use 1s, or `guarantee: at_least_once` for results at once",
                )
                .option("checkpoint_every"),
            );
        }
        if draft.topology.outputs().next().is_none() && draft.unreadable.is_empty() && !draft.topology.nodes.is_empty()
        {
            self.problems
                .push(Problem::new("no result leaves the topology", "add a node of the type `output`").option("nodes"));
        }
    }

    fn add(&mut self, topology: &Topology, node: &Node, problems: &mut Vec<Problem>) -> Option<()> {
        problems.extend(check_parallelism(node.wiring.parallelism));
        let inputs: Vec<Option<PortId>> = node.wiring.input.iter().map(|input| self.resolve(input, problems)).collect();
        let inputs: Vec<PortId> = inputs.into_iter().collect::<Option<_>>()?;
        let shapes: Vec<(&str, &Shape)> =
            node.wiring.input.iter().zip(&inputs).map(|(name, port)| (name.as_str(), self.shape(*port))).collect();
        let input = union::merge(node.id(), &shapes).map_err(|problem| problems.push(problem.option("input"))).ok()?;
        let mut planning = Planning { topology, id: node.id(), purpose: self.purpose, problems: Vec::new() };
        let planned = operators::plan(&node.operator, input.as_ref(), &mut planning);
        let planned = planned.filter(|_| planning.problems.is_empty());
        problems.append(&mut planning.problems);
        let Some(planned) = planned else {
            self.unplanned.push((
                node.id().to_owned(),
                NodeShape { input: input.map(|shape| shape.columns).unwrap_or_default(), ..NodeShape::default() },
            ));
            return None;
        };
        let node = PlanNode {
            id: node.id().to_owned(),
            document: node.clone(),
            inputs,
            input,
            planned,
            live: Vec::new(),
            accepted: Vec::new(),
            order_matters: false,
            passes_order_on: false,
        };
        self.nodes.push(node);
        Some(())
    }

    /// Says nothing of a node that is not planned: it has been reported where it went wrong.
    fn resolve(&self, input: &str, problems: &mut Vec<Problem>) -> Option<PortId> {
        let (id, name) = input.split_once('.').unwrap_or((input, ""));
        let node = self.nodes.iter().position(|node| node.id == id)?;
        let ports = &self.nodes[node].planned.ports;
        let port = ports.iter().position(|port| port.name == name);
        if port.is_none() {
            let names: Vec<String> = ports.iter().map(|port| port.address(id)).collect();
            let problem = match names.is_empty() {
                true => Problem::new(format!("`{id}` is an output, and passes nothing on"), "read from its input"),
                false => {
                    Problem::new(format!("there is no port `{input}`"), format!("use one of: {}", names.join(", ")))
                }
            };
            problems.push(problem.option("input"));
        }
        Some(PortId { node, port: port? })
    }

    /// Tells each node what the nodes after it need.
    fn look_downstream(&mut self) {
        let mut needs: Vec<Vec<HashSet<u64>>> =
            self.nodes.iter().map(|node| vec![HashSet::new(); node.planned.ports.len()]).collect();
        for at in (0..self.nodes.len()).rev() {
            let node = &mut self.nodes[at];
            let live = |(port, needs): (&operators::Port, &HashSet<u64>)| {
                port.shape.meanings.iter().map(|meaning| needs.contains(meaning)).collect()
            };
            node.live = node.planned.ports.iter().zip(&needs[at]).map(live).collect();
            let node = &self.nodes[at];
            self.problems.extend(check_grouping(node).map(|problem| problem.node(&node.id).option("grouping")));
            let Some(input) = &node.input else { continue };
            let grouped = grouping_columns(node).unwrap_or_default();
            let needed = |&column: &usize| {
                node.planned.reads.contains(&column)
                    || grouped.contains(&column)
                    || needs[at].iter().any(|needs| needs.contains(&input.meanings[column]))
            };
            let names: Vec<String> =
                (0..input.columns.len()).filter(needed).map(|column| input.columns[column].name.clone()).collect();
            let accepted: Vec<Acceptance> = node.planned.acceptance.iter().chain(&node.accepted).cloned().collect();
            let (inputs, order_matters) = (node.inputs.clone(), node.needs_ordered_input());
            for port in inputs {
                let shape = self.shape(port);
                needs[port.node][port.port]
                    .extend(names.iter().filter_map(|name| Some(shape.meanings[shape.position(name)?])));
                let upstream = &mut self.nodes[port.node];
                upstream.order_matters |= order_matters;
                if !upstream.makes_rows_on(port.port) {
                    upstream.passes_order_on |= order_matters;
                    upstream.accepted.extend(
                        accepted
                            .iter()
                            .filter(|rule| !upstream.accepted.iter().any(|known| known.is(rule)))
                            .cloned()
                            .collect::<Vec<_>>(),
                    );
                }
            }
        }
    }

    pub fn validation(self) -> Validation {
        let shapes = self.nodes.iter().map(|node| {
            let shown = node.planned.ports.first().map(|port| &port.shape).or(node.input.as_ref());
            let carried = || {
                shown
                    .and_then(|shape| shape.producers.first())
                    .map(|producer| producer.layout.columns.clone())
                    .unwrap_or_default()
            };
            let key = match (&node.document.operator, &node.planned.keyed_by, shown) {
                (Options::Output(_), Some(named), Some(shape)) => shape.select(named),
                _ => carried(),
            };
            let shape = NodeShape {
                input: node.input.as_ref().or(shown).map(|shape| shape.columns.clone()).unwrap_or_default(),
                columns: shown.map(|shape| shape.select(&shape.visible())).unwrap_or_default(),
                key,
                changing: shown.is_some_and(Shape::is_changing),
                ports: node.planned.ports.iter().map(|port| port.name.clone()).collect(),
            };
            (node.id.clone(), shape)
        });
        Validation { nodes: shapes.chain(self.unplanned).collect(), problems: self.problems }
    }
}

impl PlanNode {
    /// A window's results are new rows: their times and order owe nothing to how its input came.
    pub fn makes_rows_on(&self, port: usize) -> bool {
        port == 0 && matches!(self.document.operator, Options::Window(_) | Options::TopN(_))
    }

    pub fn needs_ordered_input(&self) -> bool {
        self.planned.takes_first || self.passes_order_on
    }
}

fn check_parallelism(parallelism: Option<u32>) -> Option<Problem> {
    let wrong = parallelism.is_some_and(|tasks| !(1..=MAX_PARALLELISM).contains(&tasks));
    wrong.then(|| {
        Problem::new(format!("it must be from 1 to {MAX_PARALLELISM}"), "leave it out to use every core")
            .option("parallelism")
    })
}

/// The columns of a grouping by fields.
fn grouping_columns(node: &PlanNode) -> Option<Vec<usize>> {
    let Some(Grouping::Fields(names)) = &node.document.wiring.grouping else { return None };
    Some(node.input.as_ref()?.find_all("grouping", names, &mut Vec::new()))
}

fn check_grouping(node: &PlanNode) -> Option<Problem> {
    let grouping = node.document.wiring.grouping.as_ref()?;
    let Some(input) = &node.input else { return Some(Problem::new("a source has no input to group", "remove it")) };
    let refusal = |why: &str| {
        Some(Problem::new(
            format!("this grouping would change the result: {why}"),
            "leave it out, and the planner chooses",
        ))
    };
    let mut problems = Vec::new();
    let fields = match grouping {
        Grouping::Global => return None,
        Grouping::Shuffle => None,
        Grouping::Fields(names) => Some(input.find_all("grouping", names, &mut problems)),
    };
    let within = |key: &[usize]| fields.as_ref().is_some_and(|fields| fields.iter().all(|field| key.contains(field)));
    let result_key = |producer: &Producer| {
        producer.layout.columns.iter().filter_map(|column| input.position(&column.name)).collect::<Vec<_>>()
    };
    match &node.planned.keyed_by {
        _ if !problems.is_empty() => problems.pop(),
        Some(key) if !within(key) => {
            refusal("rows with one key must meet in one task, so it may name only columns of the key")
        }
        _ if input.is_changing() && !input.producers.iter().all(|producer| within(&result_key(producer))) => {
            refusal("a correction could overtake the result that it replaces")
        }
        _ if fields.is_none() && node.passes_order_on => refusal("a node downstream depends on the order of the rows"),
        _ => None,
    }
}
