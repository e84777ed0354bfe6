//! The vertices that look at one row at a time.

use weir_model::{dead_letter::Reason, message::message, problem::Problem, time::Millis, value::Type};
use weir_plan::{Field, Form, Port, Project, Scalar, Tree, Unnest};

use super::{
    Step,
    order::Order,
    refusal,
    rows::{Rows, Value},
    source::GONE,
    text,
};

impl Step<'_> {
    /// Gives the rows of each port.
    pub(super) fn filter(&mut self, conditions: &[Scalar], input: &Rows) -> Result<Vec<Rows>, Problem> {
        let option =
            |port: &Port| if port.name.is_empty() { "where".to_owned() } else { format!("routes.{}", port.name) };
        let conditions = conditions.iter().zip(&self.vertex.ports);
        let conditions =
            conditions.map(|(it, port)| self.over_rows(&it.tree, input).map_err(|it| it.option(option(port))));
        let conditions: Vec<String> = conditions.collect::<Result<_, _>>()?;
        let ports = self.vertex.ports.len();
        let port = |port: usize| {
            let earlier = conditions[..port].iter().map(|condition| format!("{condition} IS NOT TRUE"));
            let condition = earlier.chain(conditions.get(port).cloned()).collect::<Vec<_>>().join("\n  AND ");
            let mut rows = Rows { order: input.order.clone().after_split(self.number, port), ..input.clone() };
            if input.deletes.is_none() {
                return self.keep(&rows, &condition);
            }
            // A version that fails the filter still replaces the one before it, so it stays, marked as gone.
            rows.hide(GONE, Type::Bool, format!("{GONE} OR ({condition}) IS NOT TRUE"));
            self.select(&rows)
        };
        Ok((0..ports).map(port).collect())
    }

    pub(super) fn project(&mut self, project: &Project, input: &Rows) -> Result<Rows, Problem> {
        let (width, live) = (self.vertex.inputs[0].columns.len(), &self.vertex.downstream.live[0]);
        let column = |((place, field), live): ((&usize, &Field), &bool)| match place.checked_sub(width) {
            None => Ok(Value::of(field, &input.columns[*place].sql).at(input.columns[*place].at)),
            Some(_) if !live => Ok(Value::of(field, text::null(field.kind))),
            Some(at) => {
                let (tree, named) = (&project.expressions[at].tree, |problem: Problem| Problem {
                    message: message!("in-named", name = field.name, message = problem.message),
                    ..problem.option(format!("set.{}", field.name))
                });
                Ok(Value::of(field, self.over_rows(tree, input).map_err(named)?).at(distance(tree, input)))
            }
        };
        let columns = project.order.iter().zip(&self.edge().fields).zip(live).map(column);
        let rows = Rows { columns: columns.collect::<Result<_, Problem>>()?, ..input.clone() };
        let computes = project.order.iter().zip(live).any(|(place, live)| *live && *place >= width);
        Ok(if computes { self.select(&rows) } else { rows })
    }

    /// Flink's joins would take a late row or drop it unseen, so it is counted and dropped before them.
    pub(super) fn drop_late(&mut self, input: Rows) -> Result<Rows, Problem> {
        if input.row_time.is_none() {
            return refusal(message!("flink-rows-without-time"));
        }
        self.script.idleness.wait_for(&input);
        let is_late = "row_time <= CURRENT_WATERMARK(row_time)";
        self.count_dropped(Reason::Late, &input.view, is_late);
        Ok(self.keep(&input, &format!("({is_late}) IS NOT TRUE")))
    }

    /// Goes through the places of the elements, since Flink's own `UNNEST` takes a row apart, and a map in any order.
    pub(super) fn unnest(&mut self, unnest: &Unnest, input: Rows) -> Result<Rows, Problem> {
        let Value { sql: value, kind, .. } = &input.columns[unnest.value];
        let mut added = match kind {
            Type::Array(Type::Row(members)) if unnest.spread => {
                members.iter().map(|member| format!("{value}[place].{}", text::identifier(&member.name))).collect()
            }
            Type::Array(_) => vec![format!("{value}[place]")],
            Type::Map(_) => {
                let key = format!("ARRAY_SORT(MAP_KEYS({value}))[place]");
                vec![key.clone(), format!("{value}[{key}]")]
            }
            _ => return refusal(message!("flink-cannot-keep-elements")),
        };
        added.push("place".to_owned());
        let view = text::repeated(&input.view, &format!("CARDINALITY({value})"), unnest.outer);
        let mut rows = Rows { view, order: Order::Unknown, ..input.clone() };
        let fields = &self.edge().fields[input.columns.len()..];
        rows.columns.extend(fields.iter().zip(added).map(|(field, sql)| Value::of(field, sql)));
        Ok(self.select(&rows))
    }

    /// Constant rows. Flink may read them again after a failure, so each has a number under which it passes once.
    pub(super) fn values(&mut self, rows: &[Vec<Tree>]) -> Result<Rows, Problem> {
        let fields = &self.edge().fields;
        let row = |(number, row): (usize, &Vec<Tree>)| {
            let typed = |(tree, field): (&Tree, &Field)| {
                Ok(format!("CAST({} AS {})", self.expression(tree, &|_| String::new())?, text::kind(field.kind)))
            };
            let values = [Ok(number.to_string())].into_iter().chain(row.iter().zip(fields).map(typed));
            Ok(format!("({})", values.collect::<Result<Vec<_>, Problem>>()?.join(", ")))
        };
        let listed: Vec<String> = rows.iter().enumerate().map(row).collect::<Result<_, Problem>>()?;
        let columns: Vec<Value> =
            fields.iter().enumerate().map(|(at, field)| Value::of(field, format!("v{at}"))).collect();
        let names: String = columns.iter().map(|value| format!(", {}", value.sql)).collect();
        let view = format!("(VALUES {}) AS listed(entry{names})", listed.join(",\n  "));
        Ok(self.first_to_come(&Rows { view, columns, ..Rows::default() }, &["entry".to_owned()]))
    }

    /// Each key's first row by processing time, given at once. Only with that order does Flink give appended rows.
    pub(super) fn first_to_come(&mut self, input: &Rows, key: &[String]) -> Rows {
        let (place, key, from) = (self.name("place"), key.join(", "), &input.view);
        let view = format!(
            "(SELECT *, ROW_NUMBER() OVER (PARTITION BY {key} ORDER BY PROCTIME()) AS {place} FROM {from})\nWHERE {place} = 1"
        );
        self.select(&Rows { view, in_log_order: false, ..input.clone().retimed(None) })
    }
}

/// How far a time plus a constant is after `row_time`.
fn distance(tree: &Tree, input: &Rows) -> Option<Millis> {
    match (&tree.form, tree.as_call()) {
        (Form::Column(column), _) => input.columns[*column].at,
        (_, Some(("add_millis", [time, by]))) => distance(time, input)?.checked_add(by.as_int()?),
        _ => None,
    }
}
