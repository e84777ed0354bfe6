//! A script that was written for Flink, as a topology.
//!
//! Statements are taken in order. A `table` or a view becomes nodes only when a query first reads it, since a script may
//! declare much that one job does not use. Queries stay text, in which `meaning` and `functions` spell out
//! whatever Flink means otherwise.

mod addresses;
mod arrival;
mod functions;
mod json_forms;
mod lookups;
mod meaning;
mod nodes;
mod settings;
mod sinks;
mod sources;
mod statements;
mod table;
mod tokens;
mod types;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use weir_model::{
    engine::{Conversion, NeededConnection, Surroundings},
    message::{Message, message},
    problem::Problem,
    topology::MAX_DOCUMENT_BYTES,
    value::Type,
};
use weir_plan::{Operator, Tree};

use self::{
    table::Table,
    tokens::{Item, at_line, find},
};

/// Converts a script into a valid topology. A problem's message begins with its line in the script.
pub fn convert(script: &str, surroundings: &Surroundings) -> Result<Conversion, Problem> {
    if script.len() > MAX_DOCUMENT_BYTES {
        return Err(Problem::new(message!("script-too-large"), message!("split-document")));
    }
    weir_expr::sql::with_deep_stack(|| {
        let statements = tokens::statements(script.trim_start_matches('\u{feff}'))?;
        statements.iter().try_for_each(|items| tokens::require_one_statement(items))?;
        let mut script = Script::new(surroundings);
        let is_table = |items: &[Item]| {
            items[0].is("create") && items.iter().take(4).any(|word| word.is("table")) && find(items, "as").is_none()
        };
        script.reads_arrival = statements.iter().any(|items| !is_table(items) && arrival::mentions_arrival(items));
        let queries = statements.iter().filter(|items| !is_table(items));
        queries.for_each(|items| collect_aliases(items, &mut script.aliases));
        // A setting holds for the whole job, wherever it stands.
        let (settings, others): (Vec<_>, Vec<_>) = statements.iter().partition(|items| items[0].is("set"));
        settings.into_iter().try_for_each(|items| script.set(items))?;
        others.into_iter().try_for_each(|items| script.statement(items))?;
        script.finish()
    })
}

struct Script<'a> {
    surroundings: &'a Surroundings,
    settings: Value,
    /// The options that the settings give to every source.
    of_sources: Map<String, Value>,
    tables: IndexMap<String, Table>,
    views: IndexMap<String, View>,
    /// The views whose queries are being converted, outermost first.
    open_views: Vec<String>,
    /// Whether any query reads the clock.
    reads_arrival: bool,
    /// If a query reads the clock: for each table that is read, the node that adds the arrival. It lacks only an id.
    with_arrival: HashMap<String, Value>,
    /// For a table or a view, the name of its form with the arrival.
    timed: HashMap<String, String>,
    /// The names that queries give to values, whose types are not those of columns of the same name.
    aliases: HashSet<String>,
    /// The line of each `create function` that is not in JavaScript.
    functions: HashMap<String, u32>,
    /// By id, each with its line.
    nodes: IndexMap<String, (Value, u32)>,
    /// The node that gives the rows of a table or a view.
    read: HashMap<String, String>,
    /// The table that the present statement writes.
    written: Option<String>,
    /// Each table that is written, with the nodes that fill it.
    sinks: IndexMap<String, (Table, Vec<String>)>,
    sources: Vec<(String, String)>,
    mappings: Vec<Value>,
    connections: Vec<NeededConnection>,
    notes: Vec<Message>,
}

#[derive(Clone)]
struct View {
    /// The names of the view's columns, if it gives any.
    columns: Vec<String>,
    query: Vec<Item>,
}

fn in_line(line: u32, problem: Problem) -> Problem {
    at_line(line + problem.at.map_or(0, |at| at.line - 1), problem.message, problem.remedy)
}

impl<'a> Script<'a> {
    fn new(surroundings: &'a Surroundings) -> Self {
        let (of_sources, tables, views, functions, nodes, read) = Default::default();
        let (written, sinks, sources, mappings, connections, notes) = Default::default();
        let (open_views, reads_arrival, with_arrival, timed, aliases) = Default::default();
        let mut settings = json!({"name": surroundings.name.clone().unwrap_or(settings::job_name(&surroundings.file))});
        surroundings.project.iter().for_each(|project| settings["project"] = json!(project));
        Self {
            surroundings,
            settings,
            of_sources,
            tables,
            views,
            open_views,
            reads_arrival,
            with_arrival,
            timed,
            aliases,
            sources,
            functions,
            nodes,
            read,
            written,
            sinks,
            mappings,
            connections,
            notes,
        }
    }

    /// Declares another way to read or write a table, and gives its name.
    fn variant(&mut self, table: Table) -> String {
        let name = self.free_id(&table.name);
        self.tables.insert(name.clone(), table);
        name
    }

    fn is_replaced(&self, table: &Table) -> bool {
        self.surroundings.replaced.contains(&table.name)
    }

    fn in_project(&self, mut document: Value) -> Value {
        self.surroundings.project.iter().for_each(|project| document["project"] = json!(project));
        document
    }

    fn note(&mut self, line: u32, note: Message) {
        let note = message!("in-line", line, message = note);
        self.notes.extend((!self.notes.contains(&note)).then_some(note));
    }

    fn finish(mut self) -> Result<Conversion, Problem> {
        if self.sinks.is_empty() {
            return Err(Problem::new(message!("script-without-query"), message!("add-select-or-insert")));
        }
        for (name, (table, inputs)) in std::mem::take(&mut self.sinks) {
            self.output(&name, &table, &inputs)?;
        }
        let plan = self.plan()?;
        if let Some(vertex) = plan.vertices.iter().find(|vertex| writes_time_as_text(&vertex.operator)) {
            let message = message!("script-timestamp-as-text");
            return Err(at_line(self.nodes[&vertex.node].1, message, message!("write-cast-to-string")));
        }
        plan.problems.into_iter().next().map_or(Ok(()), Err)?;
        Ok(Conversion {
            topology: self.document(),
            mappings: self.mappings,
            connections: self.connections,
            notes: self.notes,
            sources: self.sources,
        })
    }
}

/// Adds each name after `as`, unless it only repeats that of its column.
fn collect_aliases(items: &[Item], aliases: &mut HashSet<String>) {
    let renames = items.windows(3).filter(|three| three[1].is("as") && three[0].name() != three[2].name());
    aliases.extend(renames.filter_map(|three| three[2].name().map(str::to_owned)));
    items.iter().filter_map(Item::inside).for_each(|inside| collect_aliases(inside, aliases));
}

/// Whether an operator casts a timestamp to text implicitly, as `||` does. Flink would spell that text differently, and
/// `functions` rewrites only the casts that are written out.
fn writes_time_as_text(operator: &Operator) -> bool {
    let expressions = match operator {
        Operator::Filter(conditions) => conditions,
        Operator::Project(project) => &project.expressions,
        _ => return false,
    };
    let mut found = false;
    let mut visit = |tree: &Tree| {
        found |= tree.kind == Type::String
            && matches!(tree.as_call(), Some(("cast" | "try_cast", [time])) if time.kind == Type::Timestamp);
    };
    expressions.iter().for_each(|expression| expression.tree.visit(&mut visit));
    found
}
