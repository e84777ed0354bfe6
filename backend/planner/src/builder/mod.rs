//! Adds nodes to a plan, and vertices for them.

mod keyed;
mod merge;
mod project;

use std::collections::{HashMap, HashSet};

use weir_expr::{Expression, Library};
use weir_model::{
    message::{Message, message},
    problem::{Problem, Refusals},
    time::Tz,
    topology::{self, MAX_PARALLELISM, Sql, Topology},
};
use weir_plan::{
    Downstream, Edge, Facts, Fingerprint, Grouping, Input, Node, Operator, Plan, Port, PortId, Scalar, Vertex, address,
    fingerprint_of,
};

pub use self::{
    keyed::Retention,
    project::{Carry, Selected, computed_field, projection},
};
use crate::{nodes, released::Spelling};

/// Builds a plan, one node at a time.
pub struct Builder<'a> {
    pub topology: &'a Topology,
    pub library: Library,
    pub plan: Plan,
    pub spelling: Spelling,
    /// The exact columns that checkpoints of format 1 hold as floats.
    pub were_floats: HashSet<Fingerprint>,
    /// The problems of the node that is being planned.
    pub problems: Vec<Problem>,
    /// The present node's vertices by what they compute, so that rows which a query asks for twice are computed once.
    known: HashMap<Fingerprint, usize>,
    /// The ports that the present node reads, by their addresses.
    inputs: Vec<(String, PortId)>,
}

/// The rows that a vertex is to take, from one port or several.
#[derive(Clone)]
pub struct Inflow {
    inputs: Vec<Input>,
    pub edge: Edge,
}

/// The description of a vertex that is yet to be connected to its inputs.
pub struct Planned {
    pub operator: Operator,
    pub ports: Vec<Port>,
    pub facts: Facts,
}

impl Planned {
    /// A vertex of one port.
    pub fn new(operator: Operator, edge: Edge, facts: Facts) -> Self {
        Self { operator, ports: vec![Port { name: String::new(), edge }], facts }
    }
}

/// The ports of a node, by their names.
pub type Ports = Vec<(String, PortId)>;

pub fn main_port(port: PortId) -> Ports {
    vec![(String::new(), port)]
}

impl<'a> Builder<'a> {
    pub fn new(topology: &'a Topology, plan: Plan, spelling: Spelling) -> Self {
        Self {
            topology,
            library: Library::new(&topology.settings.functions),
            plan,
            spelling,
            were_floats: HashSet::new(),
            problems: Vec::new(),
            known: HashMap::new(),
            inputs: Vec::new(),
        }
    }

    /// Plans a node. If one of its inputs has a problem, the node is left out, and gets no problem of its own.
    pub fn add_node(&mut self, node: &topology::Node, inputs: Vec<String>) {
        let first = self.plan.vertices.len();
        self.problems.extend(check_parallelism(node.wiring.parallelism));
        let ports: Vec<Option<PortId>> = inputs.iter().map(|input| self.resolve(input)).collect();
        if let Some(ports) = ports.into_iter().collect::<Option<Vec<PortId>>>() {
            self.inputs = inputs.iter().cloned().zip(ports).collect();
            self.plan.nodes.push(Node { id: node.id().to_owned(), inputs, input: Vec::new(), ports: Vec::new() });
            let ports = nodes::plan(&node.operator, self)
                .map(|ports| self.own(ports))
                .inspect(|_| self.place(&node.wiring, first));
            match ports.filter(|_| self.problems.is_empty()) {
                Some(ports) => self.plan.nodes.last_mut().into_iter().for_each(|node| node.ports.clone_from(&ports)),
                None => self.plan.vertices.truncate(first),
            }
        }
        self.known.clear();
        let named = |problem: Problem| if problem.node.is_some() { problem } else { problem.node(node.id()) };
        self.plan.problems.extend(self.problems.drain(..).map(named));
    }

    /// Makes sure that the node's main port is on a vertex of its own, to count its rows.
    /// A query such as `select *` adds none.
    fn own(&mut self, mut ports: Ports) -> Ports {
        if let Some((_, port)) =
            ports.first_mut().filter(|(_, port)| self.plan.vertices[port.vertex].node != self.node())
        {
            *port = self.pass_on(self.inflow_of(*port));
        }
        ports
    }

    fn resolve(&mut self, input: &str) -> Option<PortId> {
        let (id, name) = input.split_once('.').unwrap_or((input, ""));
        let ports = &self.plan.node(id).filter(|_| self.plan.vertices_of(id).next().is_some())?.ports;
        let port = ports.iter().find(|(own, _)| own == name).map(|(_, port)| *port);
        if port.is_none() {
            let names: Vec<String> = ports.iter().map(|(name, _)| address(id, name)).collect();
            let problem = match names.is_empty() {
                true => Problem::new(message!("output-passes-nothing", id), message!("read-its-input")),
                false => {
                    Problem::new(message!("port-unknown", input), message!("use-one-of", known = names.join(", ")))
                }
            };
            self.problems.push(problem.option("input"));
        }
        port
    }

    /// Names a node's vertices, and gives them its parallelism and grouping.
    fn place(&mut self, wiring: &topology::Wiring, first: usize) {
        let vertices = &mut self.plan.vertices[first..];
        let (is_alone, mut counts) = (vertices.len() == 1, HashMap::new());
        for vertex in vertices {
            // A job knows a source, a lookup and an output by the id of its node.
            if !(is_alone || matches!(vertex.operator, Operator::Source(_) | Operator::Lookup(_) | Operator::Output(_)))
            {
                let count: &mut usize = counts.entry(vertex.operator.name()).or_default();
                *count += 1;
                vertex.id = format!("{}/{}-{count}", vertex.node, vertex.operator.name());
            }
            vertex.parallelism = vertex.parallelism.or(wiring.parallelism);
            let refusal = |message: Message| Problem::new(message, message!("remove-it")).option("grouping");
            match (&wiring.grouping, &vertex.input) {
                (None, _) => {}
                (Some(_), None) => return self.problems.push(refusal(message!("source-without-grouping"))),
                (Some(topology::Grouping::Global), _) => vertex.parallelism = Some(1),
                (Some(_), _) if !is_alone => {
                    return self.problems.push(refusal(message!("grouping-of-several-steps")));
                }
                (Some(topology::Grouping::Shuffle), _) => vertex.grouping = Some(Grouping::Shuffle),
                (Some(topology::Grouping::Fields(names)), Some(input)) => {
                    vertex.grouping = Some(Grouping::Fields(input.find_all("grouping", names, &mut self.problems)))
                }
            }
        }
    }

    /// The id of the node that is being planned.
    pub fn node(&self) -> &str {
        self.plan.nodes.last().map_or("", |node| &node.id)
    }

    pub fn zone(&self) -> Tz {
        self.plan.zone()
    }

    pub fn edge(&self, port: PortId) -> &Edge {
        self.plan.edge(port)
    }

    /// The ports that the node reads, each with its address and its rows.
    pub fn inputs(&self) -> Vec<(String, PortId, Edge)> {
        self.inputs.iter().map(|(name, port)| (name.clone(), *port, self.edge(*port).clone())).collect()
    }

    /// All that the node reads, as one.
    pub fn inflow(&mut self) -> Option<Inflow> {
        let ports: Vec<PortId> = self.inputs.iter().map(|(_, port)| *port).collect();
        let inflow = self.merged(&ports).map_err(|problem| problem.option("input"));
        self.check(inflow).inspect(|inflow| self.show_input(&inflow.edge))
    }

    /// Tells the editor what the node's expressions may name.
    pub fn show_input(&mut self, edge: &Edge) {
        self.plan.nodes.last_mut().into_iter().for_each(|node| node.input.extend(edge.select(&edge.named())));
    }

    /// Adds a vertex, unless the node has an equal one already. Gives the vertex's first port.
    pub fn add(&mut self, inflow: Option<Inflow>, planned: Planned) -> PortId {
        let (inputs, input) = inflow.map_or((Vec::new(), None), |inflow| (inflow.inputs, Some(inflow.edge)));
        let Planned { operator, ports, facts } = planned;
        let vertex =
            *self.known.entry(fingerprint_of((&operator, &inputs, &ports))).or_insert(self.plan.vertices.len());
        if vertex == self.plan.vertices.len() {
            let (id, downstream) = (self.node().to_owned(), Downstream::default());
            let (parallelism, grouping, keep_for) = (None, None, None);
            self.plan.vertices.push(Vertex {
                node: id.clone(),
                id,
                operator,
                inputs,
                input,
                ports,
                facts,
                parallelism,
                grouping,
                keep_for,
                downstream,
            });
        }
        PortId { vertex, port: 0 }
    }

    pub fn add_after(&mut self, port: PortId, planned: Planned) -> PortId {
        self.add(Some(self.inflow_of(port)), planned)
    }

    /// Adds a vertex whose ports are the node's.
    pub fn add_whole(&mut self, inflow: Inflow, planned: Planned) -> Ports {
        let names: Vec<String> = planned.ports.iter().map(|port| port.name.clone()).collect();
        let PortId { vertex, .. } = self.add(Some(inflow), planned);
        names.into_iter().enumerate().map(|(port, name)| (name, PortId { vertex, port })).collect()
    }

    pub fn inflow_of(&self, port: PortId) -> Inflow {
        let edge = self.edge(port).clone();
        Inflow { inputs: vec![Input { port, columns: edge.all() }], edge }
    }

    pub fn check<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }

    /// Like `check`, and names `option` as the problem's place.
    pub fn check_option<T>(&mut self, option: &str, result: Result<T, Problem>) -> Option<T> {
        self.check(result.map_err(|problem| problem.option(option)))
    }

    pub fn refuse_if(&mut self, wrong: bool, option: &str, message: Message, remedy: Message) {
        self.problems.refuse_if(wrong, option, message, remedy);
    }

    pub fn warn(&mut self, message: Message, remedy: Message) {
        let warning = Problem::new(message, remedy).node(self.node());
        self.plan.warnings.extend((!self.plan.warnings.contains(&warning)).then_some(warning));
    }

    /// The columns of a `key` that may not be empty.
    pub fn key<'n>(&mut self, input: &Edge, names: impl ExactSizeIterator<Item = &'n String>) -> Vec<usize> {
        self.refuse_if(names.len() == 0, "key", message!("key-without-column"), message!("name-at-least-one"));
        input.find_all("key", names, &mut self.problems)
    }

    /// An option's expression over these rows, with its fingerprint.
    pub fn compile(&mut self, input: &Edge, option: &str, sql: &Sql) -> Option<(Scalar, Fingerprint)> {
        let named = input.named();
        let compiled = Expression::compile_with(&sql.0, &input.select(&named), input.zone, &self.library);
        let expression = self.check_option(option, compiled)?;
        let tree = expression.tree().clone().renumber(&|column| named[column]);
        let fingerprint = self.spelling.fingerprint(input, &tree, &sql.0);
        Some((Scalar { tree, text: expression.canonical().to_owned() }, fingerprint))
    }

    /// Whether any output has a `key` option. The later of two rows with one key wins there,
    /// so rows must keep their sequence columns.
    pub fn needs_sequence(&self) -> bool {
        self.topology.outputs().any(|(_, output)| !output.key.is_empty())
    }
}

pub fn check_parallelism(parallelism: Option<u32>) -> Option<Problem> {
    let wrong = parallelism.is_some_and(|tasks| !(1..=MAX_PARALLELISM).contains(&tasks));
    wrong.then(|| {
        Problem::new(message!("must-be-from-one-to", limit = MAX_PARALLELISM), message!("leave-out-for-all-cores"))
            .option("parallelism")
    })
}
