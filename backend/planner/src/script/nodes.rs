//! Builds the topology's nodes: one for each query, after those of the tables and views that it reads.

use serde_json::{Value, json};
use weir_expr::Library;
use weir_model::{engine::Scope, message::message, problem::Problem, topology::Draft, value::Column};
use weir_plan::Plan;

use super::{
    Script, View, in_line,
    tokens::{Item, at_line, begins, find, quoted, sql},
};
use crate::{
    relation::Columns,
    sql::{Binder, parse_query, tables_of},
};

/// Limits the nesting of views, since converting them recurses.
const MAX_VIEW_DEPTH: usize = 64;

impl Script<'_> {
    /// Adds a `sql` node, after those that it reads. If `columns` are given, they rename the query's.
    pub(super) fn query(&mut self, id: &str, columns: &[String], items: &[Item]) -> Result<String, Problem> {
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

    /// Renames a query's repeated columns as Flink does: the second `id` becomes `id0`.
    /// A query that cannot be bound stays as it is, and shows its problem later.
    pub(super) fn number_repeated_names(&mut self, node: &str) -> Option<()> {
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

    pub(super) fn is_column(&self, word: &str) -> bool {
        self.tables.values().any(|table| table.columns.contains_key(word))
    }

    /// The node that gives the rows of a table or a view, which is added if this is their first use.
    pub(super) fn node_of(&mut self, name: &str, line: u32) -> Result<String, Problem> {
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

    /// `wanted`, with a number after it if a node, an output, a table or a view has that id.
    pub(super) fn free_id(&self, wanted: &str) -> String {
        let is_free = |id: &String| {
            !(self.nodes.contains_key(id)
                || self.views.contains_key(id)
                || self.tables.contains_key(id)
                || self.sinks.contains_key(id))
        };
        let numbered = (2..).map(|number| format!("{wanted}_{number}"));
        [wanted.to_owned()].into_iter().chain(numbered).find(is_free).unwrap_or_default()
    }

    pub(super) fn add(&mut self, node: Value, line: u32) -> Result<String, Problem> {
        let id = node["id"].as_str().unwrap_or_default().to_owned();
        match self.nodes.insert(id.clone(), (node, line)) {
            None => Ok(id),
            Some(_) => Err(at_line(line, message!("script-name-used-twice", id), message!("rename-table-or-view"))),
        }
    }

    pub(super) fn document(&self) -> Value {
        let mut document = self.settings.clone();
        document["nodes"] = self.nodes.values().map(|(node, _)| node.clone()).collect();
        document
    }

    /// The plan of the nodes so far, or the first problem that one of them has.
    pub(super) fn plan(&self) -> Result<Plan, Problem> {
        let plan = crate::plan(&Draft::read(&self.document()), Scope::Live);
        match plan.problems.iter().find_map(|problem| Some((self.nodes.get(problem.node.as_ref()?)?.1, problem))) {
            Some((line, problem)) => Err(in_line(line, problem.clone())),
            None => Ok(plan),
        }
    }

    pub(super) fn columns_of(&self, node: &str) -> Result<Vec<Column>, Problem> {
        Ok(self.plan()?.shape_of(node).unwrap_or_default().columns)
    }
}

/// A query whose columns have these names, if any are given.
fn with_names(query: String, names: &[String]) -> String {
    let quoted = Vec::from_iter(names.iter().map(|name| quoted(name))).join(", ");
    if names.is_empty() { query } else { format!("select * from ({query}) as result ({quoted})") }
}
