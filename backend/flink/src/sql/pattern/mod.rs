//! Patterns, as `MATCH_RECOGNIZE`.
//!
//! Flink's takes a plain sequence of variables, each once, and never gives a row back that a repetition has taken.
//! So the plan's program is read back into such a sequence, and a repetition passes only if no row can be both its own
//! and the next variable's.

mod exclusion;
mod sequence;

use indexmap::IndexSet;
use weir_model::{message::message, problem::Problem};
use weir_plan::{Condition, Function, Pattern, Pick, Reference, Resume, Search};

use self::sequence::Element;
use super::{
    Step, USE_EMBEDDED,
    aggregate::{self, check_key},
    expression::{Translated, unchecked},
    refusal,
    rows::{Rows, Value},
    sort, text,
};

impl Step<'_> {
    pub(super) fn pattern(&mut self, Pattern { sorting, search, .. }: &Pattern, input: Rows) -> Result<Rows, Problem> {
        check_key(&input.columns, &sorting.key)?;
        let (time, at) = (sorting.order[0].value, input.time_of(sorting.order[0].value)?);
        let elements = sequence::of(&search.program)?;
        self.check_repetitions(&elements, search)?;
        let (rows, order) = self.sortable(&input, &sort::keys_of(sorting, &input)[1..]);

        let (mut sequence, mut definitions) = (Vec::new(), Vec::new());
        for element @ Element { variable, skips, .. } in &elements {
            let name = format!("v{variable}");
            if !skips.is_empty() {
                let gap = format!("gap{variable}");
                let misses = skips
                    .iter()
                    .map(|other| Ok(format!("{} IS NOT TRUE", self.condition(search, *other, &gap, &rows)?)));
                definitions.push(format!("{gap} AS {}", misses.collect::<Result<Vec<_>, Problem>>()?.join(" AND ")));
                sequence.push(format!("{gap}*?"));
            }
            definitions.push(format!("{name} AS {} IS TRUE", self.condition(search, *variable, &name, &rows)?));
            sequence.push(name + &element.quantifier());
        }
        let last = Reference { variable: elements.last().map(|element| element.variable), pick: Pick::Last(time, 0) };
        let measures = search.measures.iter().chain([&last]).map(|measure| reference(measure, &elements, &rows));
        let measures: Vec<String> = measures.collect::<Result<_, _>>()?;
        let names: Vec<String> = (0..measures.len()).map(|at| self.name(&format!("measure{at}"))).collect();
        let mut selected: Vec<String> =
            measures.iter().zip(&names).map(|(sql, name)| format!("{sql} AS {name}")).collect();
        // A match of no fixed length may wait for an earlier one, and then lie behind the watermark.
        let is_timely = elements.iter().all(|element| element.is_fixed() && element.skips.is_empty());
        selected.extend(is_timely.then(|| "MATCH_ROWTIME() AS match_time".to_owned()));
        let key = Vec::from_iter(IndexSet::<String>::from_iter(rows.sql(&sorting.key))).join(", ");
        let key = if key.is_empty() { key } else { format!("PARTITION BY {key} ") };
        let within = search.within.map(text::checked_interval).transpose()?.map(|it| format!(" WITHIN {it}"));
        let view = format!(
            "{} MATCH_RECOGNIZE (\n  {key}ORDER BY {}\n  MEASURES {}\n  AFTER MATCH SKIP {}\n  PATTERN ({}){}\n  DEFINE {})",
            rows.view,
            [vec!["row_time".to_owned()], order].concat().join(", "),
            selected.join(",\n    "),
            resumption(search.resume, &elements)?,
            sequence.join(" "),
            within.unwrap_or_default(),
            definitions.join(",\n    ")
        );
        self.probe("Match", self.name("measure"));
        let values = rows.sql(&sorting.key).into_iter().chain(names);
        let columns = self.edge().fields.iter().zip(values).map(|(field, sql)| Value::of(field, sql)).collect();
        let mut matches = self.release(Rows::made_of(&[&rows], view, columns));
        if let Some(time) = matches.columns.last_mut().filter(|_| is_timely) {
            (time.at, matches.row_time) = (Some(at), Some("match_time".to_owned()));
        }
        Ok(self.select(&matches))
    }

    fn check_repetitions(&self, elements: &[Element], search: &Search) -> Result<(), Problem> {
        let is_only = elements.iter().filter(|element| !element.is_fixed() || !element.skips.is_empty()).count() == 1;
        for (at, element) in elements.iter().enumerate().filter(|(_, element)| !element.is_fixed()) {
            let Some(required) = elements[at + 1..].iter().position(|next| next.least > 0) else {
                return Err(Problem::new(message!("flink-pattern-ends-repeating"), message!("add-variable-after")));
            };
            let mut next = elements[at + 1..=at + 1 + required].iter();
            let is_decided = next.all(|next| {
                next.skips.is_empty() && (element.possessive || self.excludes(search, element.variable, next.variable))
            });
            if !is_decided && (element.greedy || !is_only || element.most == Some(1)) {
                let message = message!("flink-pattern-ambiguous");
                let remedy = message!("exclude-repetition-condition", otherwise = USE_EMBEDDED);
                return Err(Problem::new(message, remedy));
            }
        }
        Ok(())
    }

    /// A variable's condition, for a row that is being taken as `name`.
    fn condition(&self, search: &Search, variable: usize, name: &str, rows: &Rows) -> Translated {
        match &search.variables[variable] {
            Condition::OfRow(column) => Ok(format!("{name}.{}", rows.columns[*column].sql)),
            Condition::OfMatch(tree, references) => {
                let read = |it: &Reference| match it.pick {
                    Pick::Last(column, 0) if it.variable.is_none_or(|own| own == variable) => {
                        Ok(format!("{name}.{}", rows.columns[column].sql))
                    }
                    _ if it.variable.is_none_or(|own| own == variable && name.starts_with("gap")) => {
                        Err(unchecked(message!("unchecked-match-condition")))
                    }
                    _ => reference(it, &[], rows),
                };
                let values: Vec<String> = references.iter().map(read).collect::<Result<_, _>>()?;
                self.expression(tree, &|place| values[place].clone())
            }
        }
    }
}

/// A value from the rows of a match. Without a variable, Flink would also read the rows that were passed over.
fn reference(Reference { variable, pick }: &Reference, elements: &[Element], rows: &Rows) -> Translated {
    let variable = match (variable, pick, elements.first(), elements.last()) {
        (Some(variable), ..) => Some(*variable),
        (_, Pick::Last(_, 0), _, Some(last)) => Some(last.variable),
        (_, Pick::First(_, 0), Some(first), _) if first.least > 0 => Some(first.variable),
        (_, Pick::Aggregate(_), ..) if elements.iter().all(|element| element.skips.is_empty()) => None,
        _ => return Err(unchecked(message!("unchecked-match-value"))),
    };
    let prefix = variable.map(|variable| format!("v{variable}.")).unwrap_or_default();
    let column = |column: usize| rows.columns[column].with(format!("{prefix}{}", rows.columns[column].sql));
    match pick {
        Pick::First(value, offset) => Ok(format!("FIRST({}, {offset})", column(*value).sql)),
        Pick::Last(value, offset) => Ok(format!("LAST({}, {offset})", column(*value).sql)),
        Pick::Aggregate(call) if call.distinct || call.function.depends_on_order() => {
            Err(unchecked(message!("unchecked-pattern-aggregate")))
        }
        Pick::Aggregate(call) if call.function == Function::Count && call.values().next().is_none() => {
            Ok("COUNT(*)".to_owned())
        }
        Pick::Aggregate(call) => {
            aggregate::result(call, &aggregate::argument(call, &column, None)?, &mut |total| total)
        }
    }
}

/// What follows `AFTER MATCH SKIP`. A target that a match may lack, or that may be its first row, is refused, since
/// Flink would fail the job there.
fn resumption(resume: Resume, elements: &[Element]) -> Translated {
    let is_safe = |variable: usize| {
        let mut required = elements.iter().filter(|element| element.least > 0);
        required.next().is_some() && required.any(|element| element.variable == variable)
    };
    Ok(match resume {
        Resume::PastLastRow => "PAST LAST ROW".to_owned(),
        Resume::NextRow => "TO NEXT ROW".to_owned(),
        Resume::First(variable) if is_safe(variable) => format!("TO FIRST v{variable}"),
        Resume::Last(variable) if is_safe(variable) => format!("TO LAST v{variable}"),
        _ => return refusal(message!("flink-skip-target")),
    })
}
