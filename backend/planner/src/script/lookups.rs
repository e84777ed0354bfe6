//! `join t for system_time as of`. A store is looked up, a table with versions is joined as of a time, and any other
//! table is joined as it is.

use serde_json::{Map, Value, json};
use weir_model::{message::message, problem::Problem, units::Interval};

use super::{
    Script,
    table::Table,
    tokens::{
        AFTER_TABLE, Item, Part, at_line, begins, find, from_clause, list, quoted, skip, sql, substitute, take_alias,
        take_name, take_version,
    },
};

/// The cache time for a table that declares none. Flink would ask the store for every row,
/// and a short time comes close to that.
const UNCACHED: Interval = Interval(1000);

/// Each column's name, with the SQL for its value.
type Columns = Vec<(String, String)>;

/// A table in a query.
struct Side {
    alias: String,
    columns: Columns,
}

impl Script<'_> {
    /// Rewrites each `for system_time as of` in one `select`.
    pub(super) fn temporal_joins(&mut self, mut items: Vec<Item>) -> Result<Vec<Item>, Problem> {
        let mut done = 1;
        while let Some(at) = find(items.get(done..).unwrap_or_default(), "for system_time as of").map(|at| done + at) {
            let (name, mut rest) = (items[at - 1].name().unwrap_or_default().to_owned(), &items[at..]);
            take_version(&mut rest);
            done = at + 1;
            match self.tables.get(&name).cloned() {
                Some(table) if table.is_store() && !self.is_replaced(&table) => {
                    (items, done) = (self.lookup(&items, at - 1, rest, &table)?, 1);
                }
                Some(table) if table.has_changes() => {}
                Some(table) if table.watermark.is_some() && !table.key.is_empty() => {
                    let versions = self.variant(Table { is_versioned: true, ..table });
                    substitute(&mut items, at - 1, &versions);
                }
                Some(_) => _ = items.drain(at..items.len() - rest.len()),
                None => {
                    let Some(mut view) = self.views.get(&name).cloned() else { continue };
                    if self.keep_versions(&mut view.query) {
                        let id = self.free_id(&format!("{name}_versions"));
                        self.views.insert(id.clone(), view);
                        substitute(&mut items, at - 1, &id);
                    }
                }
            }
        }
        Ok(items)
    }

    /// On Flink, a view of each key's latest row has versions. If `query` is such a view, this has it read its table as
    /// upserts and puts 1 for its `row_number`. Gives whether it is one.
    fn keep_versions(&mut self, query: &mut [Item]) -> bool {
        let takes_first = matches!(query, [.., sign, one] if sign.is("= <=") && one.is("1"));
        let Some(Item { part: Part::Brackets(_, items, _), .. }) =
            from_clause(query).and_then(|at| query.get_mut(at + 1))
        else {
            return false;
        };
        let mut read = || {
            let (call, from) = (find(items, "row_number").filter(|_| takes_first)?, from_clause(items)? + 1);
            let (mut rest, mut window) = (&items[from..], items.get(call + 3).filter(|_| call + 4 < from)?.inside()?);
            let table = self.tables.get(&take_name(&mut rest)?)?.clone();
            take_alias(&mut rest);
            let (key, mut order) =
                skip(&mut window, "partition by").then(|| Some(window.split_at(find(window, "order by")?)))??;
            let key = list(key).into_iter().map(|mut column| take_name(&mut column).filter(|_| column.is_empty()));
            skip(&mut order, "order by");
            let is_latest =
                take_name(&mut order)? == table.watermark.as_ref()?.0 && order.len() == 1 && begins(order, "desc");
            let table = Table { key: key.collect::<Option<_>>()?, is_versioned: true, ..table };
            (is_latest && rest.is_empty()).then(|| (call, from, self.variant(table)))
        };
        let Some((call, from, versions)) = read() else { return false };
        substitute(items, from, &versions);
        let first = items[call].replaced_by("1");
        items.splice(call..call + 4, [first]);
        true
    }

    /// Makes a `lookup` of the join to the table at `at`, and gives the query that reads that node in its place.
    /// `rest` begins with the table's alias.
    fn lookup(&mut self, items: &[Item], at: usize, mut rest: &[Item], table: &Table) -> Result<Vec<Item>, Problem> {
        let (name, line) = (&table.name, items[at].line);
        let refusal = || at_line(line, message!("script-lookup-form"), message!("write-lookup-join"));
        let from = from_clause(items).filter(|from| from + 1 < at).ok_or_else(refusal)? + 1;
        let mut before = &items[from + 1..at];
        let left_alias =
            take_alias(&mut before).or(items[from].name().map(str::to_owned)).unwrap_or("left_rows".to_owned());
        let alias = take_alias(&mut rest).unwrap_or(name.clone());
        if before.is_empty() || !before.iter().all(|word| word.is("left outer inner join")) || !skip(&mut rest, "on") {
            return Err(refusal());
        }
        let mut input = match items[from].inside() {
            Some(query) => self.query(&self.free_id(&format!("{name}_input")), &[], query)?,
            None => self.node_of(items[from].name().unwrap_or_default(), line)?,
        };
        let taken: Vec<String> = self.columns_of(&input)?.into_iter().map(|column| column.name).collect();
        let own_name = |column: &str| {
            if taken.iter().any(|it| it == column) { format!("{alias}_{column}") } else { column.to_owned() }
        };

        let end = rest.iter().position(|item| item.is(AFTER_TABLE)).unwrap_or(rest.len());
        let (condition, rest) = rest.split_at(end);
        let condition = if let [brackets] = condition { brackets.inside().unwrap_or(condition) } else { condition };
        let theirs = |side: &[Item]| match side {
            [first, dot, column] if first.name() == Some(&alias) && dot.is(".") => column.name().map(str::to_owned),
            [column] => {
                column.name().filter(|it| table.columns.contains_key(*it) && own_name(it) == *it).map(str::to_owned)
            }
            _ => None,
        };
        let (mut key, mut computed, mut others) = (Map::new(), Vec::new(), Vec::new());
        for part in condition.split(|item| item.is("and")) {
            let sides: Vec<&[Item]> = part.split(|item| item.is("=")).collect();
            let equality = [[0, 1], [1, 0]].into_iter().filter(|_| sides.len() == 2).find_map(|[there, here]| {
                theirs(sides[there])
                    .filter(|it| !mentions(sides[here], &alias) && !key.contains_key(it))
                    .zip(Some(sides[here]))
            });
            let Some((there, here)) = equality else {
                others.push(part.to_vec());
                continue;
            };
            let mut after = here;
            let column = take_name(&mut after).filter(|column| after.is_empty() && taken.contains(column));
            let column =
                match column.filter(|_| here.len() == 1 || (here.len() == 3 && here[0].name() == Some(&left_alias))) {
                    Some(column) => column,
                    None => {
                        let column = format!("{name}_key_{}", computed.len() + 1);
                        computed.push(format!("{} as {}", sql(&self.respell(here)?), quoted(&column)));
                        column
                    }
                };
            key.insert(there, json!(column));
        }
        if key.is_empty() || condition.iter().any(|item| item.is("or case")) {
            return Err(refusal());
        }
        let rows = |node: &str| format!("{} as {}", quoted(node), quoted(&left_alias));
        if !computed.is_empty() {
            let query = format!("select *, {} from {}", computed.join(", "), rows(&input));
            input =
                self.add(json!({"id": self.free_id(&format!("{name}_key")), "type": "sql", "query": query}), line)?;
        }
        let (lookup, values, found) = self.lookup_node(table, &input, key, &own_name)?;
        let mut node = self.add(lookup, line)?;

        let named = |column: &String| (column.clone(), quoted(column));
        let left = Side { alias: left_alias.clone(), columns: taken.iter().map(named).collect() };
        let right = Side { alias: alias.clone(), columns: values };
        let mut conditions = Vec::new();
        for mut other in others {
            requalify(&mut other, &right, false);
            conditions.push(sql(&self.respell(&other)?));
        }
        let (is_outer, holds) = (before[0].is("left"), conditions.join(" and "));
        if !is_outer || !holds.is_empty() || !computed.is_empty() || table.is_hbase() {
            let value = |(column, value): &(String, String)| match is_outer && !holds.is_empty() {
                true => format!("case when {holds} then {value} end as {}", quoted(&own_name(column))),
                false => format!("{value} as {}", quoted(&own_name(column))),
            };
            let values = left.columns.iter().map(|(_, sql)| sql.clone()).chain(right.columns.iter().map(value));
            let mut query = format!("select {} from {}", Vec::from_iter(values).join(", "), rows(&node));
            if !is_outer {
                query += &format!(" where {}", [vec![found], conditions].concat().join(" and "));
            }
            node =
                self.add(json!({"id": self.free_id(&format!("{name}_found")), "type": "sql", "query": query}), line)?;
        }
        let in_left = |(column, _): &(String, String)| {
            (column.clone(), format!("{}.{}", quoted(&left_alias), quoted(&own_name(column))))
        };
        let right = Side { columns: right.columns.iter().map(in_left).collect(), ..right };
        let mut joined = [node, left_alias.clone()].map(|name| items[from].renamed(&name));
        joined[1].lead = " ".to_owned();
        let (mut values, mut rest) = (items[..from].to_vec(), rest.to_vec());
        expand_star(&mut values, &left);
        expand_star(&mut values, &right);
        requalify(&mut values, &right, true);
        requalify(&mut rest, &right, false);
        Ok([&values[..], &joined, &rest].concat())
    }

    /// The node, the SQL for each of the table's columns after it, and the condition that it has found a row.
    fn lookup_node(
        &mut self,
        table: &Table,
        input: &str,
        key: Map<String, Value>,
        own_name: &dyn Fn(&str) -> String,
    ) -> Result<(Value, Columns, String), Problem> {
        let (mut fields, mut values) = (Map::new(), Vec::new());
        let found = if table.is_hbase() {
            let (row_key, cells) = table.cells()?;
            let Some(here) = key.get(&row_key).and_then(Value::as_str).filter(|_| key.len() == 1) else {
                return Err(at_line(
                    table.line,
                    message!("hbase-lookup-by-row-key"),
                    message!("join-on-row-key", row_key),
                ));
            };
            let field = |(family, member): &(String, String)| format!("{}_{family}_{member}", table.name);
            fields.extend(
                cells
                    .iter()
                    .map(|cell| (field(cell), json!({"type": "string", "path": format!("{}:{}", cell.0, cell.1)}))),
            );
            let found =
                format!("coalesce({}) is not null", Vec::from_iter(fields.keys().map(|it| quoted(it))).join(", "));
            for column in table.columns.keys() {
                let members = cells.iter().filter(|cell| cell.0 == *column);
                let members = Vec::from_iter(
                    members.map(|cell| format!("'{}', {}", cell.1.replace('\'', "''"), quoted(&field(cell)))),
                );
                let value =
                    if members.is_empty() { quoted(here) } else { format!("named_struct({})", members.join(", ")) };
                values.push((column.clone(), format!("case when {found} then {value} end")));
            }
            found
        } else {
            for (column, kind) in table.stored()? {
                fields.insert(own_name(&column), json!({"type": kind, "path": column}));
                values.push((column.clone(), quoted(&own_name(&column))));
            }
            if table.key.is_empty() || !table.key.iter().all(|column| key.contains_key(column)) {
                let note = message!("lookup-not-by-primary-key", name = table.name);
                self.note(table.line, note);
            }
            format!("{} is not null", quoted(&own_name(key.keys().next().map_or("", String::as_str))))
        };
        let ttl = table.duration(&["lookup.partial-cache.expire-after-write", "lookup.cache.ttl"])?.unwrap_or(UNCACHED);
        let mut node = json!({"id": self.free_id(&format!("{}_lookup", table.name)), "type": "lookup", "input": input});
        let store = self.store(table)?;
        (node["connection"], node["table"]) = (store["connection"].clone(), store["table"].clone());
        (node["key"], node["fields"], node["cache"]) =
            (json!(key), json!(fields), json!({"ttl": ttl, "miss_ttl": UNCACHED}));
        Ok((node, values, found))
    }
}

fn mentions(items: &[Item], alias: &str) -> bool {
    items.windows(2).any(|pair| pair[0].name() == Some(alias) && pair[1].is("."))
        || items.iter().filter_map(Item::inside).any(|inside| mentions(inside, alias))
}

/// Lists the columns of `alias.*`, which would otherwise be those of both sides.
fn expand_star(values: &mut Vec<Item>, Side { alias, columns }: &Side) {
    let is_star = |at: &usize| matches!(&values[*at..], [table, dot, star, ..] if table.name() == Some(alias) && dot.is(".") && star.is("*"));
    if let Some(at) = (0..values.len()).find(is_star) {
        let listed = Vec::from_iter(columns.iter().map(|(name, sql)| format!("{sql} as {}", quoted(name))));
        let listed = values[at].replaced_by(listed.join(", "));
        values.splice(at..at + 3, [listed]);
    }
}

/// Replaces each `alias.column` with that column's SQL. A bare one in the `select` list (`are_values`) keeps its name.
fn requalify(items: &mut Vec<Item>, side: &Side, are_values: bool) {
    for at in (0..items.len()).rev() {
        if let Part::Brackets(_, inside, _) = &mut items[at].part {
            requalify(inside, side, false);
        }
        let [table, dot, column, after @ ..] = &items[at..] else { continue };
        let side = Some(side).filter(|side| table.name() == Some(&side.alias) && dot.is("."));
        let Some((name, value)) =
            side.and_then(|side| side.columns.iter().find(|(name, _)| column.name() == Some(name)))
        else {
            continue;
        };
        let is_alone = are_values
            && at > 0
            && items[at - 1].is("select distinct ,")
            && after.first().is_some_and(|it| it.is(", from"));
        let text = if is_alone { format!("{value} as {}", quoted(name)) } else { value.clone() };
        // The text is split into items again, since a later lookup may go by this column.
        let spelled = table.reread_as(&text);
        items.splice(at..at + 3, spelled);
    }
}
