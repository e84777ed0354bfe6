//! Aggregate functions, and totals by key.

use weir_model::{message::message, problem::Problem, value::Type};
use weir_plan::{Aggregate, Call, Function};

use super::{
    Step, USE_EMBEDDED,
    expression::{Translated, unchecked},
    refusal,
    rows::{Rows, Value},
    sort, text,
};

/// What a call takes from each row: null where the row does not count. `position` orders what the call leaves equal.
pub fn argument(call: &Call, column: &dyn Fn(usize) -> Value, position: Option<Value>) -> Translated {
    let value = call.argument.map_or(Value::new("", Type::Int, "1"), column);
    let mut conditions = Vec::from_iter(call.filter.map(|filter| column(filter).sql));
    let mut taken = value.sql.clone();
    if call.function.depends_on_order() {
        let order = call.order.iter().map(|key| key.clone().map(column));
        let place = sort::place(&order.chain(position.map(weir_plan::SortKey::ascending)).collect::<Vec<_>>())?;
        conditions.extend((!call.keeps_nulls).then(|| format!("{taken} IS NOT NULL")));
        taken = match call.function {
            Function::StringAgg(_) => format!("({place} || ':' || HEX({taken}))"),
            _ => sort::packed(&place, &value)?,
        };
    }
    Ok(if conditions.is_empty() { taken } else { format!("(CASE WHEN {} THEN {taken} END)", conditions.join(" AND ")) })
}

/// The SQL for a call's result. `total` takes each aggregate that Flink must compute, and gives the SQL that reads it.
pub fn result(call: &Call, argument: &str, total: &mut dyn FnMut(String) -> String) -> Translated {
    let (kind, distinct) = (call.argument_type, if call.distinct { "DISTINCT " } else { "" });
    let scale = kind.scale();
    // A sum of `BIGINT` would wrap.
    let sum = format!("SUM({distinct}CAST({argument} AS DECIMAL(38, {scale})))");
    let count = format!("COUNT({distinct}{argument})");
    Ok(match &call.function {
        _ if call.distinct && kind.is_nested() => return Err(unchecked(message!("unchecked-distinct", kind))),
        Function::Count | Function::CountDistinct => total(count),
        Function::Sum | Function::Avg | Function::Variance { .. }
            if call.result == Type::Float && kind == Type::Float =>
        {
            let message = message!("flink-float-sum");
            return Err(Problem::new(message, message!("give-decimal-type")));
        }
        Function::Sum => total(sum),
        Function::Avg => {
            let unscaled = format!("{} * 1{}", total(sum), "0".repeat(scale.into()));
            format!("CAST({unscaled} AS DOUBLE) / (CAST(NULLIF({}, 0) AS DOUBLE) * 1E{scale})", total(count))
        }
        Function::Min | Function::Max => {
            let function = if call.function == Function::Min { "MIN" } else { "MAX" };
            let extreme = total(format!("{function}({})", text::sortable(argument, kind)));
            if kind == Type::String { format!("DECODE(UNHEX({extreme}), 'UTF-8')") } else { extreme }
        }
        Function::First => sort::unpacked(&total(format!("MIN({argument})")), kind),
        Function::Last => sort::unpacked(&total(format!("MAX({argument})")), kind),
        Function::StringAgg(between) if !call.distinct && !call.keeps_nulls => {
            let parts = total(format!("ARRAY_AGG({argument})"));
            let joined = format!("ARRAY_JOIN(ARRAY_SORT({parts}), '{}')", hex::encode(between));
            let text = format!("DECODE(UNHEX(REGEXP_REPLACE({joined}, '#[^:]*:', '')), 'UTF-8')");
            format!("(CASE WHEN {} > 0 THEN {text} END)", total(count))
        }
        Function::Variance { .. } | Function::ArrayAgg(_) | Function::StringAgg(_) => {
            return Err(unchecked(message!("unchecked-aggregate")));
        }
        Function::ApproxCountDistinct => {
            return Err(Problem::new(message!("flink-without-sketch"), message!("use-count-distinct")));
        }
        Function::ApproxPercentile(_) => {
            return Err(Problem::new(message!("flink-without-sketch"), USE_EMBEDDED));
        }
    })
}

/// Refuses a key of a nested type. Flink compares maps by the order in which their entries came.
pub fn check_key(values: &[Value], key: &[usize]) -> Result<(), Problem> {
    let nested = key.iter().map(|column| values[*column].kind).find(|kind| kind.is_nested());
    nested.map_or(Ok(()), |kind| Err(unchecked(message!("unchecked-key", kind))))
}

/// A query with `GROUP BY`.
pub struct Groups {
    pub from: String,
    /// Columns of `from`.
    pub key: Vec<String>,
    /// What else is grouped by, with what is selected of it.
    pub window: Option<(String, Vec<String>)>,
}

impl Step<'_> {
    pub(super) fn aggregate(&mut self, aggregate: &Aggregate, input: &Rows) -> Result<Rows, Problem> {
        check_key(&input.columns, &aggregate.key)?;
        let (fields, key) = (&self.edge().fields, input.sql(&aggregate.key));
        let mut columns: Vec<Value> = aggregate.key.iter().map(|column| input.columns[*column].clone()).collect();
        let is_once = aggregate.closing.is_some_and(|closing| closing.once) && !input.changing;
        if aggregate.calls.is_empty() && !key.is_empty() && !input.changing && !is_once {
            return Ok(self.first_to_come(&Rows::made_of(&[input], input.view.clone(), columns), &key));
        }
        let arguments =
            aggregate.calls.iter().map(|call| argument(call, &|column| input.columns[column].clone(), None));
        let mut arguments: Vec<String> = arguments.collect::<Result<_, _>>()?;
        let mut groups = Groups { from: input.view.clone(), key, window: None };
        // If a key column is at a fixed distance from `row_time`, all rows of a key have the same `row_time`.
        let is_timed = !input.changing && aggregate.key.iter().any(|column| input.time_of(*column).is_ok());
        let is_windowed = is_timed && aggregate.closing.is_some();
        if is_windowed {
            let bounds = "window_start, window_end, window_time".to_owned();
            (groups.from, groups.window) =
                (text::by_instant(&input.view), Some((bounds, vec!["window_time".to_owned()])));
        } else if groups.key.is_empty() {
            groups.from = self.with_empty_row(&aggregate.calls, &mut arguments, &input.view);
        }
        let (view, results) = self.totals(groups, aggregate.calls.iter().zip(arguments))?;
        columns.extend(fields[columns.len()..].iter().zip(results).map(|(field, sql)| Value::of(field, sql)));
        let rows = match is_windowed {
            true => {
                let rows = Rows::made_of(&[input], view, Vec::new());
                self.release(Rows { columns, row_time: Some("window_time".to_owned()), ..rows })
            }
            false => Rows { changing: true, ..Rows::made_of(&[input], view, columns) },
        };
        Ok(self.select(&rows))
    }

    /// Adds a dummy row that no call counts, so that there is a total even without rows. Flink would give none.
    fn with_empty_row(&mut self, calls: &[Call], arguments: &mut [String], view: &str) -> String {
        let (mut values, mut nulls) = (vec!["1 AS counted".to_owned()], vec!["0".to_owned()]);
        for (at, (call, argument)) in calls.iter().zip(arguments).enumerate() {
            let kind = if call.argument.is_some() { call.argument_type } else { Type::Int };
            nulls.push(text::null(if call.function.depends_on_order() { Type::String } else { kind }));
            values.push(format!("{} AS taken{at}", std::mem::replace(argument, format!("taken{at}"))));
        }
        self.view(&format!("{}\nUNION ALL\nSELECT {}", text::select(values, view), nulls.join(", ")))
    }

    /// Adds the view of the groups, and gives it with each call's result over it.
    pub(super) fn totals<'c>(
        &mut self,
        Groups { from, mut key, window }: Groups,
        calls: impl Iterator<Item = (&'c Call, String)>,
    ) -> Result<(String, Vec<String>), Problem> {
        key.sort_unstable();
        key.dedup();
        let (mut selected, prefix) = (key.clone(), self.name("total"));
        let mut total = |call: String| {
            let name = format!("{prefix}{}", selected.len());
            selected.push(format!("{call} AS {name}"));
            name
        };
        let results = calls.map(|(call, argument)| result(call, &argument, &mut total)).collect::<Result<_, _>>()?;
        if let Some((grouped, bounds)) = window {
            key.push(grouped);
            selected.extend(bounds);
            self.probe("WindowAggregate", format!("AS {prefix}"));
        }
        if selected.is_empty() {
            return refusal(message!("flink-empty-total"));
        }
        let grouping = if key.is_empty() { String::new() } else { format!("\nGROUP BY {}", key.join(", ")) };
        Ok((self.view(&(text::select(selected, &from) + &grouping)), results))
    }
}
