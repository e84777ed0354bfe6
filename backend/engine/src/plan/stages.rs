//! Places each node's steps in stages. A step joins the stage of its input, and so its thread, unless
//! its rows have to move to another task.

use std::collections::HashMap;

use weir_model::topology::{Grouping, Operator as Options};

use super::{Plan, PlanNode, PortId, grouping_columns};
use crate::operators::{Make, map, union};

/// Which task gets a row.
#[derive(Debug, Clone, PartialEq)]
pub enum Route {
    /// The owner of the key in these columns.
    Key(Vec<usize>),
    /// The owner of the block of neighbouring integers that this column's value lies in.
    Block(usize),
    /// The owner of a result's key.
    ResultKey,
    /// The owner of a result's window.
    Window,
    /// One for each partition, which keeps the order of its rows.
    Partition,
    /// Each in turn, a batch at a time.
    Spread,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StepPort {
    pub step: usize,
    pub port: usize,
}

pub struct Step {
    pub node: usize,
    pub stage: usize,
    pub inputs: Vec<StepPort>,
    /// How rows come from the other stages, for the first step of a stage.
    pub route: Option<Route>,
    pub make: Make,
    /// Its place among its node's own steps. Steps that only gather a node's input have none.
    pub own: Option<usize>,
}

pub struct Stages {
    /// Each after all its inputs.
    pub steps: Vec<Step>,
    /// The number of tasks of each stage.
    pub widths: Vec<usize>,
}

struct Placer<'a> {
    plan: &'a Plan,
    placed: Stages,
    ports: HashMap<PortId, StepPort>,
    /// The step that brings a port's rows to one task, for all that need them there.
    gathered: HashMap<StepPort, StepPort>,
}

impl Plan {
    /// `partitions` says how many each source has.
    pub fn stages(&self, parallelism: usize, partitions: impl Fn(&str) -> usize) -> Stages {
        let mut placer = Placer {
            plan: self,
            placed: Stages { steps: Vec::new(), widths: Vec::new() },
            ports: HashMap::new(),
            gathered: HashMap::new(),
        };
        let single = self.confined_to_one_task();
        for (at, node) in self.nodes.iter().enumerate() {
            let wiring = &node.document.wiring;
            let asked = if single[at] || wiring.grouping == Some(Grouping::Global) {
                Some(1)
            } else {
                wiring.parallelism.map(|tasks| tasks as usize)
            };
            let width = asked.unwrap_or(parallelism);
            let mut inputs = placer.inputs_by_stage(at, single[at]);
            for (own, planned) in node.planned.steps.iter().enumerate() {
                let keyed = node.planned.steps.iter().any(|step| step.route.is_some());
                let wanted = match &planned.route {
                    Some(route) => Some(route.clone()),
                    None if inputs.len() > 1 => Some(stateless_route(node)),
                    None if keyed || node.inputs.is_empty() => None,
                    None => (wiring.grouping.is_some()
                        || asked.is_some_and(|tasks| tasks != placer.width_of(inputs[0])))
                    .then(|| stateless_route(node)),
                };
                let width = if node.inputs.is_empty() { width.min(partitions(&node.id)).max(1) } else { width };
                let step = placer.add(at, inputs, wanted, width, planned.make.clone());
                placer.placed.steps[step].own = Some(own);
                for (port, _) in node.planned.ports.iter().enumerate().filter(|(_, port)| port.step == own) {
                    placer.ports.insert(PortId { node: at, port }, StepPort { step, port });
                }
                inputs = vec![StepPort { step, port: 0 }];
            }
        }
        placer.placed
    }

    /// `dedup`, `first_seen` and a keyed output take one partition's rows with one key in the order of the
    /// log. Where those rows could go different ways and overtake each other, all ways become one task.
    fn confined_to_one_task(&self) -> Vec<bool> {
        let mut single = vec![false; self.nodes.len()];
        for (at, node) in self.nodes.iter().enumerate().filter(|(_, node)| node.planned.takes_first) {
            let key = node
                .input
                .iter()
                .zip(&node.planned.keyed_by)
                .flat_map(|(input, key)| input.meanings_of(key))
                .collect::<Vec<_>>();
            let (ancestors, ways_rejoin) = self.ordering_ancestors(at);
            let scatters = |&ancestor: &usize| {
                let ancestor = &self.nodes[ancestor];
                let by = ancestor.planned.keyed_by.clone().or_else(|| grouping_columns(ancestor));
                let moves = ancestor.planned.steps.iter().any(|step| step.route.is_some())
                    || ancestor.document.wiring.grouping.is_some()
                    || ancestor.document.wiring.parallelism.is_some();
                let foreign = ancestor
                    .input
                    .iter()
                    .zip(&by)
                    .any(|(input, by)| input.meanings_of(by).iter().any(|column| !key.contains(column)));
                foreign || (moves && ways_rejoin) || matches!(ancestor.document.operator, Options::TopN(_))
            };
            if ancestors.iter().any(scatters) {
                ancestors.into_iter().for_each(|ancestor| single[ancestor] = true);
            }
        }
        single
    }

    /// The nodes that a row passes between being read or made and reaching `at`, and whether it could take two ways.
    fn ordering_ancestors(&self, at: usize) -> (Vec<usize>, bool) {
        let (mut seen, mut ways_rejoin, mut ports) = (Vec::new(), false, self.nodes[at].inputs.clone());
        while let Some(port) = ports.pop() {
            if seen.contains(&port.node) {
                ways_rejoin = true;
                continue;
            }
            seen.push(port.node);
            if !self.nodes[port.node].makes_rows_on(port.port) {
                ports.extend(&self.nodes[port.node].inputs);
            }
        }
        seen.retain(|&node| !self.nodes[node].inputs.is_empty());
        (seen, ways_rejoin)
    }
}

fn stateless_route(node: &PlanNode) -> Route {
    match grouping_columns(node) {
        _ if node.input.as_ref().is_some_and(|input| input.is_changing()) => Route::ResultKey,
        Some(fields) => Route::Key(fields),
        None if node.needs_ordered_input() => Route::Partition,
        None => Route::Spread,
    }
}

impl Placer<'_> {
    fn width_of(&self, port: StepPort) -> usize {
        self.placed.widths[self.placed.steps[port.step].stage]
    }

    /// One port in each stage that the node reads from, with the columns in the node's order.
    fn inputs_by_stage(&mut self, at: usize, single: bool) -> Vec<StepPort> {
        let plan = self.plan;
        let node = &plan.nodes[at];
        let Some(merged) = &node.input else { return Vec::new() };
        let mut by_stage: Vec<Vec<StepPort>> = Vec::new();
        for input in &node.inputs {
            let mut port = self.ports[input];
            if single && self.width_of(port) > 1 {
                port = self.gathered.get(&port).copied().unwrap_or_else(|| {
                    let gathered = StepPort {
                        step: self.add(at, vec![port], Some(Route::Partition), 1, union::make(None)),
                        port: 0,
                    };
                    *self.gathered.entry(port).or_insert(gathered)
                });
            }
            if plan.shape(*input).columns != merged.columns {
                let order =
                    merged.columns.iter().filter_map(|column| plan.shape(*input).position(&column.name)).collect();
                port = StepPort { step: self.add(at, vec![port], None, 1, map::select(order)), port: 0 };
            }
            let stage_of = |port: &StepPort| self.placed.steps[port.step].stage;
            match by_stage.iter_mut().find(|ports| stage_of(&ports[0]) == stage_of(&port)) {
                Some(ports) => ports.push(port),
                None => by_stage.push(vec![port]),
            }
        }
        let joined = |ports: Vec<StepPort>| match ports[..] {
            [only] => only,
            _ => StepPort {
                step: self.add(at, ports, None, 1, union::make(node.needs_ordered_input().then_some(merged))),
                port: 0,
            },
        };
        by_stage.into_iter().map(joined).collect()
    }

    /// Without a route, the step runs in the tasks of its input.
    fn add(&mut self, node: usize, inputs: Vec<StepPort>, route: Option<Route>, width: usize, make: Make) -> usize {
        let needless = matches!(inputs[..], [only] if width == 1 && self.width_of(only) == 1);
        let route = route.filter(|_| !needless);
        let stage = match inputs.first() {
            Some(input) if route.is_none() => self.placed.steps[input.step].stage,
            _ => {
                self.placed.widths.push(width);
                self.placed.widths.len() - 1
            }
        };
        self.placed.steps.push(Step { node, stage, inputs, route, make, own: None });
        self.placed.steps.len() - 1
    }
}
