//! A plan as Flink SQL: a table for each source and output, and views for the vertices between them.
//!
//! Only what is known to mean the same on both engines is translated; the rest is a problem of its node.
//! In every view a timestamp is a `BIGINT` of milliseconds, so that Flink's own notion of time touches one column
//! alone, `row_time`. [`Rows`] says which of a view's columns hold the plan's, and how they lie to `row_time`.

mod aggregate;
mod as_of;
mod clock;
mod dedup;
mod expression;
mod functions;
mod join;
mod json;
mod kafka;
mod launch;
mod order;
mod output;
mod over;
mod pattern;
mod rank;
pub mod released;
mod rows;
mod script;
mod sort;
mod source;
mod stateless;
mod table;
mod tasks;
mod text;
mod union;
mod window;

use std::collections::HashMap;

use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::Millis,
    topology::Guarantee,
};
use weir_plan::{Edge, Input, Operator, Plan, PortId, Table, Tree, Vertex};

use self::{clock::Clock, expression::Writer, rows::Rows};
pub use self::{
    kafka::secrets_of,
    launch::{Beginning, Launch},
    script::{Probe, Script, Setting},
};

const USE_EMBEDDED: Message = message!("run-on-embedded");

/// Translates the vertices that the plan has, which are not all if it has problems.
pub fn compile(plan: &Plan) -> Result<Script, Vec<Problem>> {
    let (clock, mut script, mut problems) = (Clock::new(plan.zone()), Script::new(), Vec::new());
    if plan.guarantee() == Guarantee::ExactlyOnce && plan.settings.checkpoint_every > kafka::MAX_CHECKPOINT_EVERY {
        let message = message!("flink-transaction-timeout");
        let remedy = message!("use-at-most", limit = kafka::MAX_CHECKPOINT_EVERY);
        problems.push(Problem::new(message, remedy).option("checkpoint_every"));
    }
    let (mut ports, mut tables) = (HashMap::new(), HashMap::new());
    let early = window::early_results(plan).is_some();
    // Flink ends a session when the watermark reaches its last millisecond, but a row at its very end still joins it.
    let slack = Millis::from(plan.vertices.iter().any(|vertex| matches!(vertex.operator, Operator::Sessions(_))));
    for (number, vertex) in plan.vertices.iter().enumerate() {
        // What follows a refused vertex is left out, without a problem of its own.
        if !vertex.inputs.iter().all(|input| ports.contains_key(&input.port)) {
            continue;
        }
        let (script, tables) = (&mut script, &mut tables);
        let mut step =
            Step { plan, vertex, number, clock: &clock, early, slack, ports: &ports, tables, script, views: 0 };
        match step.translate() {
            Ok(given) => {
                let pruned = given.into_iter().zip(&vertex.downstream.live).map(|(rows, live)| rows.only(live));
                ports.extend(pruned.enumerate().map(|(port, rows)| (PortId { vertex: number, port }, rows)));
            }
            // A vertex that is only a part of its node, as in a query, would blame an option that the node lacks.
            Err(problem) if vertex.id != vertex.node && vertex.keep_for.is_none() => {
                problems.push(Problem { option: None, ..problem }.node(&vertex.node))
            }
            Err(problem) => problems.push(problem.node(&vertex.node)),
        }
    }
    problems.dedup();
    if problems.is_empty() { Ok(script) } else { Err(problems) }
}

/// Refuses what Flink cannot do at all, or not with the same answer.
fn refusal<T>(message: Message) -> Result<T, Problem> {
    Err(Problem::new(message, USE_EMBEDDED))
}

/// The translation of one vertex.
struct Step<'a> {
    plan: &'a Plan,
    vertex: &'a Vertex,
    number: usize,
    clock: &'a Clock,
    /// Whether windows report while they are open.
    early: bool,
    /// An extra delay of every watermark: 1 ms if the plan has a session window, else 0.
    slack: Millis,
    ports: &'a HashMap<PortId, Rows>,
    /// The current rows of each change feed that has been asked for them.
    tables: &'a mut HashMap<PortId, Rows>,
    script: &'a mut Script,
    views: usize,
}

impl<'a> Step<'a> {
    /// Gives the rows of each port.
    fn translate(&mut self) -> Result<Vec<Rows>, Problem> {
        let vertex = self.vertex;
        if vertex.keep_for.is_some() {
            let message = message!("flink-expires-by-clock");
            return Err(Problem::new(message, message!("remove-keep-for", otherwise = USE_EMBEDDED)).option("keep_for"));
        }
        let inputs = vertex.inputs.iter().enumerate().map(|(side, input)| self.input(side, input));
        let mut inputs: Vec<Rows> = inputs.collect::<Result<_, _>>()?;
        let right = inputs.pop_if(|_| vertex.operator.has_sides()).unwrap_or_default();
        let input = self.union(inputs);
        let rows = match &vertex.operator {
            Operator::Filter(conditions) => return self.filter(conditions, &input),
            Operator::Output(output) => return self.output(output, &input).map(|()| Vec::new()),
            Operator::Source(source) => self.source(source),
            Operator::Table(Table::OfFeed { .. }) => Ok(input),
            Operator::Table(Table::OfResults { exposed, .. }) | Operator::ExposeKey(exposed) => {
                Ok(input.exposing(exposed))
            }
            Operator::Project(project) => self.project(project, &input),
            Operator::DropLate => self.drop_late(input),
            Operator::Retime { time, .. } => Ok(Rows { on_clock: input.columns[*time].at == Some(0), ..input }),
            Operator::Unnest(unnest) => self.unnest(unnest, input),
            Operator::Values(rows) => self.values(rows),
            Operator::Window(window) => self.window(window, &input),
            Operator::AssignWindows(assign) => self.assign_windows(assign, input),
            Operator::Sessions(sessions) => self.sessions(sessions, input),
            Operator::Aggregate(aggregate) => self.aggregate(aggregate, &input),
            Operator::TopN(top) => self.top_n(top, input),
            Operator::Rank(rank) => self.rank(rank, input),
            Operator::Over(over) => self.over(over, input),
            Operator::Dedup(dedup) => self.dedup(dedup, input),
            Operator::Join(join) => self.join(join, input, right),
            Operator::AsOfJoin(join) => self.as_of(join, &input, &right),
            Operator::Pattern(pattern) => self.pattern(pattern, input),
            Operator::Throttle(_) => refusal(message!("flink-without-throttle")),
            Operator::FirstSeen(_) => refusal(message!("flink-without-first-seen")),
            Operator::Lookup(_) | Operator::Recall(_) => refusal(message!("flink-without-lookup")),
        }?;
        if rows.changing && !self.edge().is_changing() {
            return refusal(message!("flink-only-as-changes"));
        }
        Ok(vec![rows, Rows { late: true, ..Rows::default() }])
    }

    /// One input, with its columns in this vertex's order. A change feed stays a log for as long as it can.
    fn input(&mut self, side: usize, input: &Input) -> Result<Rows, Problem> {
        let mut rows = self.ports[&input.port].clone();
        if rows.late {
            return refusal(message!("flink-drops-late-rows")).map_err(|it| it.option("input"));
        }
        let takes_log = match self.vertex.operator {
            Operator::Filter(_) | Operator::Project(_) | Operator::Table(_) => self.vertex.inputs.len() == 1,
            Operator::AsOfJoin(_) => side == 1,
            _ => false,
        };
        if rows.deletes.is_some() && !takes_log {
            rows = self.tables.get(&input.port).cloned().map_or_else(|| self.current_rows(&rows), Ok)?;
            self.tables.insert(input.port, rows.clone());
        }
        // A feed's last column says what kind of change a row is, which a log tells in another way.
        rows.columns = input.columns.iter().filter_map(|column| rows.columns.get(*column).cloned()).collect();
        Ok(rows)
    }

    /// What the plan knows of the main port's rows.
    fn edge(&self) -> &'a Edge {
        &self.vertex.ports[0].edge
    }

    /// The same for an input.
    fn input_edge(&self, side: usize) -> &'a Edge {
        self.plan.edge(self.vertex.inputs[side].port)
    }

    /// An expression whose columns have this SQL.
    fn expression(&self, tree: &Tree, column: &dyn Fn(usize) -> String) -> Result<String, Problem> {
        Writer { column, clock: self.clock }.sql(tree)
    }

    fn over_rows(&self, tree: &Tree, rows: &Rows) -> Result<String, Problem> {
        self.expression(tree, &|column| rows.columns[column].sql.clone())
    }

    /// A name of this vertex's. It is plain ASCII, since Flink's metrics repeat it.
    fn name(&self, part: &str) -> String {
        let parts = [format!("n{}", self.number), text::plain(&self.vertex.node), part.to_owned()];
        parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("_")
    }

    /// Adds a view, and gives its name.
    fn view(&mut self, query: &str) -> String {
        self.views += 1;
        let name = self.name(&format!("v{}", self.views));
        self.script.add_view(&self.vertex.node, &name, query);
        name
    }

    /// Says that Flink's `operator` with `marker` in its description does this vertex's work.
    fn probe(&mut self, operator: &str, marker: String) -> &mut Probe {
        let (node, ahead) = (self.vertex.node.clone(), self.clock.shift() - 1 - self.slack);
        self.script.probes.push_mut(Probe { node, operator: operator.to_owned(), marker, ahead, counts: None })
    }

    fn warn(&mut self, warning: Message) {
        let warning = (self.vertex.node.clone(), warning);
        self.script.warnings.extend((!self.script.warnings.contains(&warning)).then_some(warning));
    }
}
