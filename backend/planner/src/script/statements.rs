//! What each statement does: `create` declares something, and `insert` or a bare query adds nodes.

use serde_json::json;
use weir_model::{
    message::message,
    problem::Problem,
    value::{Column, Type},
};

use super::{
    Script, View, in_line, sinks,
    table::Table,
    tokens::{self, Item, at_line, begins, find, names, quoted, skip, sql, take_name},
};

impl Script<'_> {
    pub(super) fn statement(&mut self, mut items: &[Item]) -> Result<(), Problem> {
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

    /// The table with the options of a hint, if the item has any. Other hints only tune Flink.
    pub(super) fn hinted(&mut self, name: &str, item: &Item) -> Result<Option<String>, Problem> {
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
