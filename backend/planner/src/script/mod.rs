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
mod settings;
mod sinks;
mod sources;
mod table;
mod tokens;
mod types;

use std::collections::{HashMap, HashSet};

use indexmap::IndexMap;
use serde_json::{Map, Value, json};
use weir_expr::Library;
use weir_model::{
    engine::{Conversion, NeededConnection, Scope, Surroundings},
    message::{Message, message},
    problem::Problem,
    topology::{Draft, MAX_DOCUMENT_BYTES},
    value::{Column, Type},
};
use weir_plan::{Operator, Plan, Tree};

use self::{
    table::Table,
    tokens::{Item, at_line, begins, find, names, quoted, skip, sql, take_name},
};
use crate::{
    relation::Columns,
    sql::{Binder, parse_query, tables_of},
};

/// Each level of views takes some of the stack.
const MAX_VIEW_DEPTH: usize = 64;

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

    fn statement(&mut self, mut items: &[Item]) -> Result<(), Problem> {
        let line = items[0].line;
        let unnamed = || at_line(line, message!("script-name-missing"), message!("add-it"));
        _ = (
            skip(&mut items, "execute"),
            skip(&mut items, "begin statement set") || skip(&mut items, "statement set begin"),
        );
        if skip(&mut items, "create") {
            ["or replace", "temporary", "system"].iter().for_each(|words| _ = skip(&mut items, words));
            let kind = items.split_off_first().ok_or_else(unnamed)?;
            skip(&mut items, "if not exists");
            let name = take_name(&mut items).ok_or_else(unnamed)?;
            if self.read.contains_key(&name) && kind.is("table view") {
                return Err(at_line(line, message!("script-name-read-already", name), message!("choose-another-name")));
            }
            if kind.is("table") {
                let table = Table::read(&name, line, &mut items, &self.tables)?;
                self.tables.insert(name.clone(), table);
                return if items.is_empty() { Ok(()) } else { self.insert(&name, None, items) };
            } else if kind.is("view") {
                let query = find(items, "as").map(|at| items[at + 1..].to_vec()).filter(|query| !query.is_empty());
                let query =
                    query.ok_or_else(|| at_line(line, message!("view-without-query"), message!("add-as-select")))?;
                self.views.insert(name, View { columns: names(&items[0]).unwrap_or_default(), query });
            } else if kind.is("function") {
                self.function(&name.to_lowercase(), items, line)?;
            } else {
                self.note(
                    line,
                    message!("script-create-passed-over", kind = sql(std::slice::from_ref(kind)).to_lowercase()),
                );
            }
        } else if skip(&mut items, "insert into") || skip(&mut items, "insert overwrite") {
            let target = items;
            let name = take_name(&mut items).ok_or_else(unnamed)?;
            let name = self.hinted(&name, &target[target.len() - items.len() - 1])?.unwrap_or(name);
            if begins(items, "partition") {
                return Err(at_line(line, message!("insert-with-partition"), message!("select-partition-values")));
            }
            let columns = items.first().and_then(names).filter(|_| items.len() > 1);
            return self.insert(&name, columns.clone(), &items[usize::from(columns.is_some())..]);
        } else if items.first().is_some_and(|first| first.is("select with values") || first.inside().is_some()) {
            let name = self.free_id("result");
            let node = self.query(&self.free_id(&format!("{name}_query")), &[], items)?;
            self.number_repeated_names(&node);
            self.sinks.insert(name, (Table { line, ..Table::default() }, vec![node]));
        } else if let Some(first) = items.first().filter(|first| !first.is("end")) {
            let word = sql(std::slice::from_ref(first)).to_lowercase();
            if !first.is("use drop show describe desc explain load unload add remove reset analyze") {
                return Err(at_line(line, message!("script-statement-unknown", word), message!("remove-statement")));
            }
            self.note(line, message!("script-statement-passed-over", word));
        }
        Ok(())
    }

    /// Adds the query that fills a table: its columns by their places, each cast to the table's type.
    fn insert(&mut self, name: &str, given: Option<Vec<String>>, query: &[Item]) -> Result<(), Problem> {
        let line = query.first().map_or(1, |first| first.line);
        let unknown =
            || in_line(line, Problem::unknown(message!("noun-table"), name, self.tables.keys().map(String::as_str)));
        let table = self.tables.get(name).ok_or_else(unknown)?.clone();
        let stored = table.stored()?;
        let given = given.unwrap_or_else(|| stored.iter().map(|(column, _)| column.clone()).collect());
        self.written = Some(name.to_owned());
        let id = self.query(&self.free_id(&format!("{name}_query")), &given, query)?;
        self.written = None;
        let columns = self.columns_of(&id)?;
        if !stored.is_empty()
            && (columns.len() != given.len() || given.iter().any(|it| stored.iter().all(|(own, _)| own != it)))
        {
            let message = message!("insert-column-count", name, count = columns.len(), wanted = given.len());
            return Err(at_line(line, message, message!("select-each-column")));
        }
        let value = |(column, kind): &(String, Type)| {
            let (name, own) = (quoted(column), columns.iter().find(|own| own.name == *column));
            let value = match own {
                Some(own) => converted(name.clone(), own.kind, *kind),
                None => format!("cast(null as {})", type_name(*kind)),
            };
            let value = sinks::written(&table, column, *kind, value);
            if value == name { name } else { format!("{value} as {name}") }
        };
        if !stored.is_empty() {
            let values: Vec<String> = stored.iter().map(value).collect();
            let text = &mut self.nodes[&id].0["query"];
            *text = json!(text.as_str().unwrap_or_default().replacen('*', &values.join(", "), 1));
        }
        self.sinks.entry(name.to_owned()).or_insert((table, Vec::new())).1.push(id);
        Ok(())
    }

    /// Adds a `sql` node, after those that it reads. If `columns` are given, they rename the query's.
    fn query(&mut self, id: &str, columns: &[String], items: &[Item]) -> Result<String, Problem> {
        let line = items.first().map_or(1, |first| first.line);
        if let Some(order) = find(items, "order by").filter(|_| !items.iter().any(|it| it.is("limit offset fetch"))) {
            self.note(items[order].line, message!("script-order-passed-over"));
        }
        let items = self.respell(items)?;
        let mut text = sql(&items);
        let mut renamed = Vec::new();
        for (table, at) in
            tables_of(&*parse_query(&text, &|word| self.is_column(word)).map_err(|problem| in_line(line, problem))?)
        {
            let node = self.node_of(&table, line + at.map_or(0, |at| at.line - 1))?;
            renamed.extend((node != table).then(|| format!("{} as (select * from {})", quoted(&table), quoted(&node))));
        }
        // What is added stays on the first and the last line, so that a problem's line is still the script's.
        if !renamed.is_empty() {
            let rest = if begins(&items, "with") { format!(",{}", &text["with".len()..]) } else { format!(" {text}") };
            text = format!("with {}{rest}", renamed.join(", "));
        }
        self.add(json!({"id": id, "type": "sql", "query": with_names(text, columns)}), line)
    }

    /// Flink calls a query's second `id` `id0`. A query that cannot be bound stays as it is, and shows its problem later.
    fn number_repeated_names(&mut self, node: &str) -> Option<()> {
        let (draft, text) = (Draft::read(&self.document()), self.nodes[node].0["query"].as_str()?.to_owned());
        let (plan, query) = (crate::plan(&draft, Scope::Live), parse_query(&text, &|word| self.is_column(word)).ok()?);
        let input = |(table, _): (String, _)| {
            let (_, port) = plan.nodes.iter().find(|node| node.id == table)?.ports.first()?;
            Some((table, *port, plan.edge(*port).clone()))
        };
        let inputs: Vec<_> = tables_of(&query).into_iter().map(input).collect::<Option<_>>()?;
        let table = Binder::new(Columns::new(plan.zone()), &Library::new(&draft.topology.settings.functions), &inputs)
            .query(&query)
            .ok()?;
        let (mut names, mut is_repeated) = (Vec::new(), false);
        for name in table.scope.0.iter().filter(|name| !name.is_implicit).map(|name| &name.column) {
            is_repeated |= names.contains(name);
            let mut numbered = [name.clone()].into_iter().chain((0..).map(|number| format!("{name}{number}")));
            names.push(numbered.find(|name| !names.contains(name))?);
        }
        is_repeated.then(|| self.nodes[node].0["query"] = json!(with_names(text, &names)))
    }

    fn is_column(&self, word: &str) -> bool {
        self.tables.values().any(|table| table.columns.contains_key(word))
    }

    /// The node that gives the rows of a table or a view, which is added if this is their first use.
    fn node_of(&mut self, name: &str, line: u32) -> Result<String, Problem> {
        let node = if let Some(node) = self.read.get(name) {
            node.clone()
        } else if let Some(View { columns, query }) = self.views.get(name).cloned() {
            if self.open_views.len() == MAX_VIEW_DEPTH || self.open_views.iter().any(|open| open == name) {
                let message = message!("view-too-deep", name, limit = MAX_VIEW_DEPTH);
                return Err(at_line(line, message, message!("let-it-read-table")));
            }
            self.open_views.push(name.to_owned());
            let node = self.query(name, &columns, &query)?;
            self.open_views.pop();
            node
        } else if self.nodes.contains_key(name) {
            name.to_owned()
        } else if let Some(table) = self.tables.get(name).cloned() {
            self.source(name, &table)?
        } else {
            return Err(in_line(
                line,
                Problem::unknown(
                    message!("noun-table"),
                    name,
                    self.tables.keys().chain(self.views.keys()).map(String::as_str),
                ),
            ));
        };
        self.read.insert(name.to_owned(), node.clone());
        Ok(node)
    }

    /// The table with the options of a hint, if the item has any. Other hints only tune Flink.
    fn hinted(&mut self, name: &str, item: &Item) -> Result<Option<String>, Problem> {
        if item.hint.is_empty() {
            return Ok(None);
        }
        let unreadable = |_| at_line(item.line, message!("hint-unreadable"), message!("write-hint"));
        let hints = tokens::statements(&item.hint).map_err(unreadable)?.concat();
        let options = find(&hints, "options").and_then(|at| hints.get(at + 1)?.inside());
        let Some((mut table, options)) = self.tables.get(name).cloned().zip(options) else {
            self.note(item.line, message!("hints-passed-over"));
            return Ok(None);
        };
        table.set_options(options).map_err(unreadable)?;
        Ok(Some(self.variant(Table { line: item.line, ..table })))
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

    /// `wanted`, with a number after it if a node, an output, a table or a view has that id.
    fn free_id(&self, wanted: &str) -> String {
        let is_free = |id: &String| {
            !(self.nodes.contains_key(id)
                || self.views.contains_key(id)
                || self.tables.contains_key(id)
                || self.sinks.contains_key(id))
        };
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        [wanted.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }

    fn add(&mut self, node: Value, line: u32) -> Result<String, Problem> {
        let id = node["id"].as_str().unwrap_or_default().to_owned();
        match self.nodes.insert(id.clone(), (node, line)) {
            None => Ok(id),
            Some(_) => Err(at_line(line, message!("script-name-used-twice", id), message!("rename-table-or-view"))),
        }
    }

    fn note(&mut self, line: u32, note: Message) {
        let note = message!("in-line", line, message = note);
        self.notes.extend((!self.notes.contains(&note)).then_some(note));
    }

    fn document(&self) -> Value {
        let mut document = self.settings.clone();
        document["nodes"] = self.nodes.values().map(|(node, _)| node.clone()).collect();
        document
    }

    /// The plan of the nodes so far, or the first problem that one of them has.
    fn plan(&self) -> Result<Plan, Problem> {
        let plan = crate::plan(&Draft::read(&self.document()), Scope::Live);
        match plan.problems.iter().find_map(|problem| Some((self.nodes.get(problem.node.as_ref()?)?.1, problem))) {
            Some((line, problem)) => Err(in_line(line, problem.clone())),
            None => Ok(plan),
        }
    }

    fn columns_of(&self, node: &str) -> Result<Vec<Column>, Problem> {
        Ok(self.plan()?.shape_of(node).unwrap_or_default().columns)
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

/// A query whose columns have these names, if any are given.
fn with_names(query: String, names: &[String]) -> String {
    let quoted = Vec::from_iter(names.iter().map(|name| quoted(name))).join(", ");
    if names.is_empty() { query } else { format!("select * from ({query}) as result ({quoted})") }
}

/// A value as another type. Flink matches the members of two rows by their places, and Weir's cast by their names.
fn converted(value: String, from: Type, to: Type) -> String {
    match (from, to) {
        _ if from == to => value,
        (Type::Row(from), Type::Row(to)) if from.len() == to.len() => {
            let member = |(from, to): (&Column, &Column)| {
                let member = converted(format!("{value}.{}", quoted(&from.name)), from.kind, to.kind);
                format!("'{}', {member}", to.name.replace('\'', "''"))
            };
            let members = Vec::from_iter(from.iter().zip(to).map(member)).join(", ");
            format!("case when {value} is not null then named_struct({members}) end")
        }
        _ => format!("cast({value} as {})", type_name(to)),
    }
}

fn type_name(kind: Type) -> String {
    if kind.is_nested() { quoted(&kind.to_string()) } else { kind.to_string() }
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
