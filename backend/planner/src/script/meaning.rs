//! Spells out in Weir's SQL what a query means on Flink, wherever the same words would mean something else.

use weir_model::{message::message, problem::Problem, topology::MAX_DOCUMENT_BYTES};

use super::{
    Script,
    functions::with_ascii_classes,
    tokens::{
        Item, Part, at_line, begins, find, first_alias, from_clause, list, quoted, selects, sql, substitute,
        take_alias, take_name,
    },
};

impl Script<'_> {
    /// Rewrites a query or an expression from Flink's SQL to Weir's, from its innermost brackets outwards.
    pub(super) fn respell(&mut self, items: &[Item]) -> Result<Vec<Item>, Problem> {
        let mut items = self.without_catalogs(items);
        for at in (0..items.len()).rev() {
            if let Some(hinted) = self.hinted(items[at].name().unwrap_or_default(), &items[at])? {
                substitute(&mut items, at, &hinted);
            }
        }
        for select in selects(&items).into_iter().rev() {
            let joined = self.temporal_joins(items[select.clone()].to_vec())?;
            items.splice(select, self.arrivals(joined)?);
        }
        let mut takes_pattern = false;
        for item in &mut items {
            if let Part::Brackets(_, inside, _) = &mut item.part {
                *inside = self.respell(inside)?;
                if takes_pattern {
                    with_ascii_classes(inside);
                }
            }
            takes_pattern = item.name().is_some_and(|name| name.to_lowercase().starts_with("regexp"));
        }
        for at in (0..items.len()).rev() {
            let spelled =
                self.call(&items[at..])?.or_else(|| shifted_windows(&items[at..])).or_else(|| self.word(&items, at));
            if let Some((length, spelled)) = spelled {
                // Some forms repeat an operand, so nesting could double the text at every level.
                if spelled.len() > MAX_DOCUMENT_BYTES {
                    return Err(at_line(
                        items[at].line,
                        message!("script-expression-too-deep"),
                        message!("compute-part-in-view"),
                    ));
                }
                let call = items[at].replaced_by(spelled);
                items.splice(at..at + length, [call]);
            }
        }
        let mut items = pattern(listed_cases(items));
        for select in selects(&items).into_iter().rev() {
            let grouped = group_window(nulls_first(items[select.clone()].to_vec()))?;
            items.splice(select, grouped);
        }
        Ok(items)
    }

    /// Shortens each `catalog.database.table` to the name of the script's table or view.
    fn without_catalogs(&self, mut rest: &[Item]) -> Vec<Item> {
        let mut items: Vec<Item> = Vec::new();
        while let Some(item) = rest.first() {
            let mut after = rest;
            let name = take_name(&mut after).filter(|name| {
                self.tables.contains_key(name) || self.views.contains_key(name) || self.read.contains_key(name)
            });
            let name = name.filter(|_| {
                rest.len() - after.len() > 1 && items.last().is_some_and(|word| word.is("from join table"))
            });
            let hint = rest[(rest.len() - after.len()).saturating_sub(1)].hint.clone();
            rest = if name.is_some() { after } else { &rest[1..] };
            items.push(name.map_or_else(|| item.clone(), |name| Item { hint, ..item.renamed(&name) }));
        }
        items
    }

    /// The same as [`Self::call`], for the single item at `at`.
    fn word(&self, items: &[Item], at: usize) -> Option<(usize, String)> {
        let (before, after) = (items[..at].last(), &items[at + 1..]);
        let spelled = match items[at].string() {
            // Flink's `like` has no escape unless it is given one.
            Some(pattern) if pattern.contains('\\') && before?.is("like") && !begins(after, "escape") => {
                sql(&items[at..=at]).replace('\\', r"\\")
            }
            None if items[at].is("pi") && after.first().is_none_or(|next| next.inside().is_none() && !next.is(".")) => {
                let name = items[at].name()?;
                let is_name =
                    self.is_column(name) || self.aliases.contains(name) || before.is_some_and(|it| it.is("."));
                (!is_name).then(|| "pi()".to_owned())?
            }
            _ => return None,
        };
        Some((1, spelled))
    }
}

/// Rewrites a window table function with an offset: the time is shifted back by the offset,
/// and the bounds forward again.
fn shifted_windows(items: &[Item]) -> Option<(usize, String)> {
    let (function, inside) = (items.first()?, items.get(1)?.inside()?);
    if let ([windows], true) = (inside, function.is("table")) {
        return windows.was("tumble hop cumulate").then(|| (2, sql(inside)));
    }
    let unnamed =
        |argument: &[Item]| sql(if argument.get(1).is_some_and(|it| it.is("=>")) { &argument[2..] } else { argument });
    let arguments = list(inside);
    let count = if function.is("tumble") { 4 } else { function.is("hop cumulate").then_some(5)? };
    let [table, descriptor, sizes @ .., offset] = Some(&arguments[..]).filter(|it| it.len() == count)? else {
        return None;
    };
    let (table, time, offset) = (&table[find(table, "table")? + 1..], descriptor.last()?.inside()?, unnamed(offset));
    let rows = format!("(select *, {} - {offset} as _shifted from {})", sql(time), sql(table));
    let sizes = Vec::from_iter(sizes.iter().map(|size| unnamed(size))).join(", ");
    let bounds = ["window_start", "window_end", "window_time"];
    let moved = bounds.map(|bound| format!("{bound} + {offset} as {bound}")).join(", ");
    let windows = format!("table({}(table {rows}, descriptor(_shifted), {sizes}))", sql(&items[..1]));
    Some((2, format!("(select * except (_shifted, {}), {moved} from {windows})", bounds.join(", "))))
}

/// Rewrites Flink's `case x when a, b then ...`, so that each `when` has a single value: `x` if it is in the list.
fn listed_cases(mut items: Vec<Item>) -> Vec<Item> {
    // The subject of each `case` that is open.
    let (mut subjects, mut at) = (Vec::new(), 0);
    while at < items.len() {
        let until = |word: &str| items[at + 1..].split(|item| item.is(word)).next().unwrap_or_default();
        if items[at].is("case") {
            subjects.push(sql(until("when")));
        } else if items[at].is("end") {
            subjects.pop();
        } else if items[at].is("when")
            && let (Some(subject), values) = (subjects.last(), until("then"))
            && list(values).len() > 1
        {
            let value = values[0].replaced_by(format!("case when ({subject}) in ({}) then {subject} end", sql(values)));
            items.splice(at + 1..=at + values.len(), [value]);
        }
        at += 1;
    }
    items
}

/// Rewrites `match_recognize` to Flink's defaults: greedy repetitions become possessive,
/// and the search resumes at the next row.
fn pattern(mut items: Vec<Item>) -> Vec<Item> {
    let at = (0..items.len())
        .find(|at| items[*at].is("pattern") && items.get(at + 1).is_some_and(|it| it.inside().is_some()));
    let Some(at) = at.filter(|_| find(&items, "define").is_some()) else { return items };
    if let Part::Brackets(_, steps, _) = &mut items[at + 1].part {
        for at in (0..steps.len()).rev() {
            let is_exact = steps[at].is("}") && at > 1 && steps[at - 2].is("{");
            if steps[at].is("* + }") && !is_exact && !steps.get(at + 1).is_some_and(|next| next.is("?")) {
                steps[at] = steps[at].replaced_by(sql(&steps[at..=at]) + "+");
            }
        }
    }
    if find(&items, "after match").is_none() {
        items[at] = items[at].replaced_by("after match skip to next row pattern");
    }
    items
}

/// Adds `nulls first` to ascending sort keys, since Flink sorts nulls below all values.
fn nulls_first(mut items: Vec<Item>) -> Vec<Item> {
    let Some(start) = find(&items, "order by").filter(|_| find(&items, "define").is_none()).map(|at| at + 2) else {
        return items;
    };
    let end = (start..items.len()).find(|at| items[*at].is("limit offset fetch rows range")).unwrap_or(items.len());
    let key = |key: &[Item]| match key.iter().any(|item| item.is("desc nulls")) {
        true => sql(key),
        false => format!("{} nulls first", sql(key)),
    };
    let keys: Vec<String> = list(&items[start..end]).into_iter().map(key).collect();
    let keys = items[start..end].first().map(|first| first.replaced_by(keys.join(", ")));
    items.splice(start..end, keys);
    items
}

/// `from t group by k, tumble(ts, length)` becomes a group over the table function's bounds.
fn group_window(mut items: Vec<Item>) -> Result<Vec<Item>, Problem> {
    let is_window = |pair: &[Item]| matches!(pair, [name, brackets, ..] if name.is("tumble hop session") && brackets.inside().is_some());
    let Some(group) = find(&items, "group by") else { return Ok(items) };
    let Some(call) = (group..items.len()).find(|at| is_window(&items[*at..])) else { return Ok(items) };
    let refusal = || at_line(items[call].line, message!("script-group-window-form"), message!("put-join-in-subquery"));
    let from = from_clause(&items[..group]).ok_or_else(refusal)? + 1;
    let filter = (from..group).find(|at| items[*at].is("where")).unwrap_or(group);
    let arguments = list(items[call + 1].inside().unwrap_or_default());
    let (time, sizes) = arguments.split_first().ok_or_else(refusal)?;
    // Of several tables, the one that has the time gets the windows.
    let owner = time[0].name().filter(|_| time.len() == 3).map(str::to_owned);
    let is_owner =
        |at: &usize| items[at - 1].is("from join ,") && (owner.is_none() || first_alias(&items[*at..filter]) == owner);
    let start = (from..filter).find(is_owner).ok_or_else(refusal)?;
    let (table, mut rest) = (&items[start], &items[start + 1..filter]);
    let alias = take_alias(&mut rest).or(table.name().map(str::to_owned)).map(|alias| quoted(&alias));
    let end = filter - rest.len();
    if rest.first().is_some_and(|next| next.inside().is_some())
        || (items[call].is("session") && (start, end) != (from, filter))
    {
        return Err(refusal());
    }
    let unqualified = |value: &[Item]| {
        sql(
            if let [_, dot, column @ ..] = value
                && dot.is(".")
            {
                column
            } else {
                value
            },
        )
    };
    let sizes: Vec<String> = sizes.iter().copied().map(sql).collect();
    let (mut rows, mut replaced) = (sql(std::slice::from_ref(table)), start..end);
    if items[call].is("session") {
        // Rows that the filter drops must not hold a session open.
        let end = (group..items.len()).find(|at| items[*at].is("having order limit")).unwrap_or(items.len());
        let key: Vec<String> =
            list(&items[group + 2..end]).into_iter().filter(|key| !is_window(key)).map(unqualified).collect();
        let key = if key.is_empty() { String::new() } else { format!(" partition by ({})", key.join(", ")) };
        (rows, replaced) = (format!("(select * from {}){key}", sql(&items[from..group])), from..group);
    }
    let (function, alias) = (sql(&items[call..=call]), alias.unwrap_or_default());
    let windows =
        format!("table({function}(table {rows}, descriptor({}), {})) {alias}", unqualified(time), sizes.join(", "));
    let bounds = if sql(&items).contains("window_time") {
        "window_start, window_end, window_time"
    } else {
        "window_start, window_end"
    };
    let (windows, bounds) = (table.replaced_by(windows.trim_end()), items[call].replaced_by(bounds));
    items.splice(call..call + 2, [bounds]);
    items.splice(replaced, [windows]);
    Ok(items)
}
