//! Places each vertex's steps in stages. A step joins the stage of its input, and so its thread, unless
//! its rows have to move to another task.

use std::collections::HashMap;

use weir_plan::{Changes, Grouping, Operator, Plan, PortId, Vertex};

use crate::{
    operators::{self, Make, Step, map, union},
    route::Route,
};

/// One port of a placed step.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct StepPort {
    pub step: usize,
    pub port: usize,
}

/// A step, with its place in the dataflow.
pub struct Placed {
    pub vertex: usize,
    pub stage: usize,
    pub inputs: Vec<StepPort>,
    /// For the first step of a stage, how rows come from each input.
    pub routes: Vec<Route>,
    pub make: Make,
    /// The step's index among its vertex's own steps. `None` for a step that only gathers the vertex's input.
    pub own: Option<usize>,
}

/// A plan's steps, grouped into stages.
pub struct Stages {
    /// Each step comes after all its inputs.
    pub steps: Vec<Placed>,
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

impl Stages {
    /// `partitions` says how many each source has.
    pub fn new(plan: &Plan, parallelism: usize, partitions: impl Fn(&str) -> usize) -> Self {
        let placed = Self { steps: Vec::new(), widths: Vec::new() };
        let mut placer = Placer { plan, placed, ports: HashMap::new(), gathered: HashMap::new() };
        let steps: Vec<Vec<Step>> = plan.vertices.iter().map(operators::steps).collect();
        let is_routed: Vec<bool> = steps.iter().map(|steps| steps.iter().any(|step| !step.routes.is_empty())).collect();
        let single = confined_to_one_task(plan, &is_routed);
        for (at, (vertex, steps)) in plan.vertices.iter().zip(steps).enumerate() {
            let asked = if single[at] { Some(1) } else { vertex.parallelism.map(|tasks| tasks as usize) };
            let width = asked.unwrap_or(parallelism);
            let width = if vertex.inputs.is_empty() { width.min(partitions(&vertex.id)).max(1) } else { width };
            let (mut inputs, last) = (placer.inputs_of(at, single[at]), steps.len() - 1);
            for (own, Step { mut routes, make }) in steps.into_iter().enumerate() {
                let is_asked_to_move =
                    || vertex.grouping.is_some() || asked.is_some_and(|tasks| tasks != placer.width_of(inputs[0]));
                if routes.is_empty()
                    && (inputs.len() > 1 || (!is_routed[at] && !inputs.is_empty() && is_asked_to_move()))
                {
                    routes.push(stateless_route(vertex));
                }
                let step = placer.add(at, inputs, routes, width, make);
                placer.placed.steps[step].own = Some(own);
                // Results leave the last step, and late rows the first.
                for port in (0..vertex.ports.len()).filter(|port| own == if *port == 0 { last } else { 0 }) {
                    placer.ports.insert(PortId { vertex: at, port }, StepPort { step, port });
                }
                inputs = vec![StepPort { step, port: 0 }];
            }
        }
        placer.placed
    }
}

/// Which vertices must run as one task. `dedup`, `first_seen` and a keyed output need a partition's rows with one key
/// in the order of the log. Where such rows could go different ways and overtake each other, every vertex on the way
/// gets one task.
fn confined_to_one_task(plan: &Plan, is_routed: &[bool]) -> Vec<bool> {
    let mut single = vec![false; plan.vertices.len()];
    let fingerprints = |vertex: &Vertex, columns: &[usize]| {
        vertex.input.iter().flat_map(|input| input.fingerprints(columns)).collect::<Vec<_>>()
    };
    for (at, vertex) in plan.vertices.iter().enumerate().filter(|(_, vertex)| vertex.facts.takes_first) {
        let key = fingerprints(vertex, vertex.facts.keyed_by.as_deref().unwrap_or_default());
        let (ancestors, ways_rejoin) = ordering_ancestors(plan, at);
        let scatters = |&at: &usize| {
            let ancestor = &plan.vertices[at];
            let grouped = if let Some(Grouping::Fields(columns)) = &ancestor.grouping { &columns[..] } else { &[] };
            let by = fingerprints(ancestor, ancestor.facts.keyed_by.as_deref().unwrap_or(grouped));
            let moves = is_routed[at] || ancestor.grouping.is_some() || ancestor.parallelism.is_some();
            by.iter().any(|column| !key.contains(column))
                || (moves && ways_rejoin)
                || matches!(ancestor.operator, Operator::TopN(_))
        };
        if ancestors.iter().any(scatters) {
            ancestors.into_iter().for_each(|ancestor| single[ancestor] = true);
        }
    }
    single
}

/// The vertices that a row passes between being read or made and reaching `at`, and whether it could take two ways.
fn ordering_ancestors(plan: &Plan, at: usize) -> (Vec<usize>, bool) {
    let ports_of = |vertex: usize| plan.vertices[vertex].inputs.iter().map(|input| input.port);
    let (mut seen, mut ways_rejoin, mut ports) = (Vec::new(), false, Vec::from_iter(ports_of(at)));
    while let Some(port) = ports.pop() {
        if seen.contains(&port.vertex) {
            ways_rejoin = true;
            continue;
        }
        seen.push(port.vertex);
        if !plan.vertices[port.vertex].makes_rows_on(port.port) {
            ports.extend(ports_of(port.vertex));
        }
    }
    seen.retain(|&vertex| !plan.vertices[vertex].inputs.is_empty());
    (seen, ways_rejoin)
}

/// The route into a step that has none of its own. A change must not overtake the row that it replaces or takes back.
fn stateless_route(vertex: &Vertex) -> Route {
    let input = vertex.input.as_ref().expect("only a source has no input");
    match (input.changes, &vertex.grouping) {
        (Changes::Upserts, _) => Route::ResultKey,
        (_, Some(Grouping::Fields(columns))) => Route::Key(columns.clone()),
        (Changes::Weighted | Changes::Versions, _) => Route::Key(input.key().unwrap_or_else(|| input.all())),
        (Changes::Appended, _) if vertex.needs_ordered_input() => Route::Partition,
        (Changes::Appended, _) => Route::Spread,
    }
}

impl Placer<'_> {
    fn width_of(&self, port: StepPort) -> usize {
        self.placed.widths[self.placed.steps[port.step].stage]
    }

    /// The two sides of a join, or else one port in each stage that the vertex reads from, with the columns in its order.
    fn inputs_of(&mut self, at: usize, single: bool) -> Vec<StepPort> {
        let plan = self.plan;
        let vertex = &plan.vertices[at];
        if vertex.operator.has_sides() {
            return vertex.inputs.iter().map(|input| self.ports[&input.port]).collect();
        }
        let mut by_stage: Vec<Vec<StepPort>> = Vec::new();
        for input in &vertex.inputs {
            let mut port = self.ports[&input.port];
            if single && self.width_of(port) > 1 {
                port = self.gathered.get(&port).copied().unwrap_or_else(|| {
                    let step = self.add(at, vec![port], vec![Route::Partition], 1, union::make(None));
                    *self.gathered.entry(port).or_insert(StepPort { step, port: 0 })
                });
            }
            if input.columns != plan.edge(input.port).all() {
                port = StepPort {
                    step: self.add(at, vec![port], Vec::new(), 1, map::select(input.columns.clone())),
                    port: 0,
                };
            }
            let stage_of = |port: &StepPort| self.placed.steps[port.step].stage;
            match by_stage.iter_mut().find(|ports| stage_of(&ports[0]) == stage_of(&port)) {
                Some(ports) => ports.push(port),
                None => by_stage.push(vec![port]),
            }
        }
        let ordered = vertex.input.as_ref().filter(|_| vertex.needs_ordered_input());
        let joined = |ports: Vec<StepPort>| match ports[..] {
            [only] => only,
            _ => StepPort { step: self.add(at, ports, Vec::new(), 1, union::make(ordered)), port: 0 },
        };
        by_stage.into_iter().map(joined).collect()
    }

    /// Adds a step, and gives its index. Without routes it runs in the tasks of its input.
    /// A single route is used for all inputs.
    fn add(&mut self, vertex: usize, inputs: Vec<StepPort>, routes: Vec<Route>, width: usize, make: Make) -> usize {
        let needless = matches!(inputs[..], [only] if width == 1 && self.width_of(only) == 1);
        let routes: Vec<Route> = routes.into_iter().cycle().take(if needless { 0 } else { inputs.len() }).collect();
        let stage = match inputs.first() {
            Some(input) if routes.is_empty() => self.placed.steps[input.step].stage,
            _ => {
                self.placed.widths.push(width);
                self.placed.widths.len() - 1
            }
        };
        self.placed.steps.push(Placed { vertex, stage, inputs, routes, make, own: None });
        self.placed.steps.len() - 1
    }
}
