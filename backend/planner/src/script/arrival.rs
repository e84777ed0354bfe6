//! `proctime()`, and the functions that read the clock. All mean the arrival of a row's record, so that the same log
//! gives the same result.
//!
//! A query that asks for it reads a second form of its first table, which has the arrival as one more column.

use serde_json::json;
use weir_model::{message::message, problem::Problem};
use weir_plan::AGGREGATES;

use super::{
    Script, View,
    tokens::{Item, Part, at_line, begins, find, first_alias, from_clause, is_query, selects, substitute},
};

pub const ARRIVAL: &str = "_arrival";

/// If the items begin with a reading of the clock: how many belong to it, and its SQL with `{}` for the arrival.
fn clock(items: &[Item]) -> Option<(usize, &'static str)> {
    let is_called = items.get(1).and_then(Item::inside).is_some_and(|inside| inside.is_empty());
    let length = 1 + usize::from(items.get(1).and_then(Item::inside).is_some());
    match items.first()? {
        name if is_called && name.is("proctime now current_row_timestamp") => Some((2, "{}")),
        name if is_called && name.is("unix_timestamp") => Some((2, "unix_timestamp({})")),
        name if name.is("current_timestamp localtimestamp") => Some((length, "{}")),
        name if name.is("current_date") => Some((length, "cast({} as date)")),
        name if name.is("current_time localtime") => Some((length, "time({})")),
        _ => None,
    }
}

pub fn is_only_arrival(items: &[Item]) -> bool {
    clock(items) == Some((items.len(), "{}"))
}

/// Whether the items read the clock anywhere, subqueries included.
pub fn mentions_arrival(items: &[Item]) -> bool {
    (0..items.len()).any(|at| match &items[at].part {
        Part::Brackets(_, inside, _) => mentions_arrival(inside),
        Part::Token(..) => clock(&items[at..]).is_some(),
    })
}

/// Replaces each reading of the clock outside subqueries, and says whether there was one. `arrival` is told whether the
/// place is within an aggregate.
pub fn read_arrival(items: &mut Vec<Item>, arrival: &dyn Fn(bool) -> String) -> bool {
    let mut found = false;
    for at in (0..items.len()).rev() {
        let is_total = at > 0 && is_aggregate(&items[at - 1]);
        if let Some((length, form)) = clock(&items[at..]) {
            let reading = items[at].replaced_by(form.replace("{}", &arrival(false)));
            items.splice(at..at + length, [reading]);
            found = true;
        } else if let Part::Brackets(_, inside, _) = &mut items[at].part
            && !is_query(inside)
        {
            found |= read_arrival(inside, &|is_within| arrival(is_within || is_total));
        }
    }
    found
}

fn is_aggregate(name: &Item) -> bool {
    name.name().is_some_and(|name| AGGREGATES.contains(&name.to_lowercase().as_str()))
}

/// Whether the items call an aggregate that is no window function.
fn has_total(items: &[Item]) -> bool {
    (0..items.len()).any(|at| match &items[at..] {
        [name, brackets, after @ ..] if is_aggregate(name) && brackets.inside().is_some() => {
            !begins(after, "over") && !after.get(2).is_some_and(|it| it.is("over") && after[0].is("filter"))
        }
        [item, ..] => item.inside().is_some_and(|inside| !is_query(inside) && has_total(inside)),
        [] => false,
    })
}

fn refusal(line: u32) -> Problem {
    let remedy = message!("declare-proctime");
    at_line(line, message!("clock-without-arrival"), remedy)
}

/// A query that also gives the arrival.
fn giving_arrival(mut query: Vec<Item>, line: u32) -> Result<Vec<Item>, Problem> {
    for select in selects(&query).into_iter().rev() {
        let items = &query[select.clone()];
        let is_set = select.start > 0 && !begins(items, "union all");
        let from = from_clause(items).filter(|_| !is_set && find(items, "select distinct").is_none());
        let at = select.start + from.ok_or_else(|| refusal(line))?;
        let added = Item { lead: String::new(), ..query[at].clone() }.reread_as(&format!(", proctime() as {ARRIVAL}"));
        query.splice(at..at, added);
    }
    Ok(query)
}

impl Script<'_> {
    /// Replaces the clock functions in one `select` with the arrival column. For a group, that is its latest arrival.
    pub(super) fn arrivals(&mut self, mut items: Vec<Item>) -> Result<Vec<Item>, Problem> {
        let Some(select) = items.iter().position(|item| item.is("select")) else { return Ok(items) };
        let line = items[select].line;
        let Some(from) = from_clause(&items) else {
            return if read_arrival(&mut items, &|_| String::new()) { Err(refusal(line)) } else { Ok(items) };
        };
        let is_grouped = find(&items, "group by").is_some() || has_total(&items[select..from]);
        let having = items.iter().position(|item| item.is("having")).unwrap_or(items.len());
        let (mut having, mut rows, mut values) =
            (items.split_off(having), items.split_off(from), items.split_off(select));
        let of_group =
            |is_within: bool| if is_grouped && !is_within { format!("max({ARRIVAL})") } else { ARRIVAL.to_owned() };
        if read_arrival(&mut values, &of_group)
            | read_arrival(&mut having, &of_group)
            | read_arrival(&mut rows, &|_| ARRIVAL.to_owned())
        {
            self.note(line, message!("clock-is-arrival"));
            let first = rows.get(1..).map(first_alias).unwrap_or_default();
            self.add_arrival(&mut rows, 1, line)?;
            for at in (1..values.len()).filter(|_| find(&rows, "match_recognize").is_none()) {
                let is_of_first = at > 1 && values[at - 1].is(".") && values[at - 2].name() == first.as_deref();
                if values[at].is("*") && (values[at - 1].is("select distinct all ,") || is_of_first) {
                    values[at] = values[at].replaced_by(format!("* except ({ARRIVAL})"));
                }
            }
        }
        Ok([items, values, rows, having].concat())
    }

    /// Makes the table at `at` one that has the arrival.
    fn add_arrival(&mut self, items: &mut Vec<Item>, at: usize, line: u32) -> Result<(), Problem> {
        let is_function = items.get(at + 1).and_then(Item::inside).is_some();
        let name = items.get(at).and_then(Item::name).filter(|_| !is_function).map(str::to_owned);
        if let Some(name) = name {
            let timed = self.timed(&name, line)?;
            substitute(items, at, &timed);
            return Ok(());
        }
        let Some(Item { part: Part::Brackets(_, inside, _), .. }) = items.get_mut(at + usize::from(is_function)) else {
            return Err(refusal(line));
        };
        if is_query(inside) {
            *inside = giving_arrival(std::mem::take(inside), line)?;
            return Ok(());
        }
        // This is `table(tumble(table t, ...))`.
        self.add_arrival(inside, find(inside, "table").map_or(0, |at| at + 1), line)
    }

    /// The name of a table's or a view's form that has the arrival as a column. It is made at its first use.
    fn timed(&mut self, name: &str, line: u32) -> Result<String, Problem> {
        if let Some(id) = self.timed.get(name) {
            return Ok(id.clone());
        }
        let id = self.free_id(&format!("{name}{ARRIVAL}"));
        self.timed.insert(name.to_owned(), id.clone());
        if let Some(View { mut columns, query }) = self.views.get(name).cloned() {
            columns.extend((!columns.is_empty()).then(|| ARRIVAL.to_owned()));
            self.views.insert(id.clone(), View { columns, query: giving_arrival(query, line)? });
            return Ok(id);
        }
        self.tables.get(name).ok_or_else(|| refusal(line))?;
        self.node_of(name, line)?;
        let mut node = self.with_arrival.get(name).cloned().ok_or_else(|| refusal(line))?;
        node["id"] = json!(id);
        self.add(node, line)
    }
}
