//! The calls of aggregate functions.

use sqlparser::ast::{
    self, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    NullTreatment, OrderByExpr,
};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::Tz,
    value::Type,
};
use weir_plan::{AGGREGATES, Call, Function, SortKey, Tree};

use super::{
    Binder,
    expressions::{Level, sorted_by},
    located, place, refusal,
};
use crate::relation::{Id, Relation, is_not_null};

pub fn name_of(call: &ast::Function) -> String {
    call.name.to_string().to_lowercase()
}

pub fn is_aggregate(call: &ast::Function) -> bool {
    let name = name_of(call);
    name == "grouping" || AGGREGATES.contains(&name.as_str())
}

/// What a call has between its brackets, and after them.
pub struct Arguments<'a> {
    /// `None` is `*`.
    pub values: Vec<Option<&'a Expr>>,
    distinct: bool,
    order: Vec<&'a OrderByExpr>,
    pub nulls: Option<NullTreatment>,
}

impl<'a> Arguments<'a> {
    pub fn of(call: &'a ast::Function) -> Result<Self, Problem> {
        let malformed =
            || refusal(call, message!("argument-form-wrong", call = name_of(call)), message!("list-arguments"));
        let (FunctionArguments::List(list), FunctionArguments::None) = (&call.args, &call.parameters) else {
            return malformed();
        };
        let distinct = list.duplicate_treatment == Some(DuplicateTreatment::Distinct);
        let mut arguments = Self {
            values: Vec::new(),
            distinct,
            order: call.within_group.iter().collect(),
            nulls: call.null_treatment,
        };
        for argument in &list.args {
            arguments.values.push(match argument {
                FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Some(expr),
                FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => None,
                _ => return malformed(),
            });
        }
        for clause in &list.clauses {
            match clause {
                FunctionArgumentClause::OrderBy(keys) => arguments.order.extend(keys),
                FunctionArgumentClause::IgnoreOrRespectNulls(nulls) => arguments.nulls = Some(*nulls),
                _ => return malformed(),
            }
        }
        Ok(arguments)
    }
}

/// Types the call of an aggregate function. `bind` types an expression over the rows.
pub fn aggregate_call(
    call: &ast::Function,
    zone: Tz,
    bind: &mut dyn FnMut(&Expr) -> Result<Tree, Problem>,
) -> Result<Call<Tree>, Problem> {
    typed_call(call, zone, bind).map_err(located(call))
}

fn typed_call(
    call: &ast::Function,
    zone: Tz,
    bind: &mut dyn FnMut(&Expr) -> Result<Tree, Problem>,
) -> Result<Call<Tree>, Problem> {
    let (name, arguments) = (name_of(call), Arguments::of(call)?);
    let mut filters: Vec<Tree> = call.filter.iter().map(|filter| bind(filter)).collect::<Result<_, _>>()?;
    if filters.iter().any(|filter| filter.kind != Type::Bool) {
        return Err(Problem::new(message!("filter-not-condition"), message!("write-condition")));
    }
    let mut order = Vec::new();
    for key in &arguments.order {
        let tree = bind(&key.expr)?;
        order.push(sorted_by(key, tree.clone(), tree.kind)?);
    }
    let mut values: Vec<Option<Tree>> =
        arguments.values.iter().map(|value| value.map(&mut *bind).transpose()).collect::<Result<_, _>>()?;
    // Several values are counted as one row of them, unless one is null.
    if name == "count"
        && values.len() > 1
        && let Some(parts) = values.iter().cloned().collect::<Option<Vec<Tree>>>()
    {
        for part in &parts {
            filters.push(is_not_null(part.clone(), zone)?);
        }
        values = vec![Some(weir_expr::call("row", parts, zone)?)];
    }
    let variance = |sample: bool| Function::Variance { sample, root: name.starts_with("stddev") };
    let function = match (name.as_str(), &values[..]) {
        ("count", [Some(_)]) if arguments.distinct => Function::CountDistinct,
        ("count", [_]) if !arguments.distinct => Function::Count,
        ("count_if", [Some(condition @ Tree { kind: Type::Bool, .. })]) if !arguments.distinct => {
            filters.push(condition.clone());
            Function::Count
        }
        ("approx_count_distinct", [Some(_)]) => Function::ApproxCountDistinct,
        ("sum", [Some(_)]) => Function::Sum,
        ("avg", [Some(_)]) => Function::Avg,
        ("min" | "any_value", [Some(_)]) | ("bool_and", [Some(Tree { kind: Type::Bool, .. })]) => Function::Min,
        ("max", [Some(_)]) | ("bool_or", [Some(Tree { kind: Type::Bool, .. })]) => Function::Max,
        ("stddev" | "stddev_samp" | "variance" | "var_samp", [Some(_)]) => variance(true),
        ("stddev_pop" | "var_pop", [Some(_)]) => variance(false),
        ("first_value", [Some(_)]) => Function::First,
        ("last_value", [Some(_)]) => Function::Last,
        ("array_agg", [Some(_)]) => Function::ArrayAgg(zone),
        ("string_agg" | "listagg", [Some(_)]) => Function::StringAgg(",".to_owned()),
        ("string_agg" | "listagg", [Some(_), Some(between)]) if between.as_text().is_some() => {
            Function::StringAgg(between.as_text().unwrap_or_default().to_owned())
        }
        ("arg_min" | "min_by" | "arg_max" | "max_by", [Some(_), Some(by)]) if !by.kind.is_nested() => {
            order.insert(0, SortKey { value: by.clone(), descending: name.contains("max"), nulls_first: false });
            filters.push(is_not_null(by.clone(), zone)?);
            Function::First
        }
        ("approx_percentile", [Some(_), Some(_)]) => {
            let share = arguments.values[1].map(ToString::to_string).unwrap_or_default();
            match share.parse() {
                Ok(share @ 0.0..=1.0) => Function::ApproxPercentile(share),
                _ => {
                    return Err(Problem::new(message!("percentile-out-of-range", share), message!("write-percentile")));
                }
            }
        }
        _ if AGGREGATES.contains(&name.as_str()) => {
            return Err(Problem::new(message!("arguments-wrong", name), usage(&name)));
        }
        _ => return Err(Problem::unknown(message!("noun-aggregate"), &name, AGGREGATES.iter().copied())),
    };
    let mut argument = values.into_iter().next().flatten();
    if matches!(function, Function::StringAgg(_)) {
        argument = argument.map(|tree| weir_expr::cast(tree, Type::String, zone)).transpose()?;
    }
    let ignores_repeats = matches!(function, Function::Min | Function::Max | Function::ApproxCountDistinct);
    if arguments.distinct && order.iter().any(|key| Some(&key.value) != argument.as_ref()) {
        return Err(Problem::new(message!("distinct-order-wrong"), message!("remove-one-of-two")));
    }
    // In a frame, the first value is that of the first row. In a group, it is the first that is not null, as in Flink.
    let keeps_nulls = match arguments.nulls {
        Some(nulls) => nulls == NullTreatment::RespectNulls && function.depends_on_order(),
        None => name == "array_agg" || (call.over.is_some() && name.ends_with("_value")),
    };
    let argument_type = argument.as_ref().map_or(Type::Bool, |tree| tree.kind);
    order.retain(|_| function.depends_on_order());
    Ok(Call {
        result: result_type(&function, argument_type)?,
        filter: (!filters.is_empty()).then(|| Tree::all(filters)),
        distinct: arguments.distinct && !ignores_repeats,
        function,
        argument,
        argument_type,
        keeps_nulls,
        order,
    })
}

fn usage(name: &str) -> Message {
    match name {
        "count" => message!("write-count"),
        "approx_percentile" => message!("write-approx-percentile"),
        "arg_min" | "arg_max" | "min_by" | "max_by" => message!("write-call-with-comparand", name),
        "string_agg" | "listagg" => message!("write-call-with-separator", name),
        "bool_and" | "bool_or" | "count_if" => message!("write-call-with-condition", name),
        _ => message!("write-call", name),
    }
}

fn result_type(function: &Function, argument: Type) -> Result<Type, Problem> {
    Ok(match (function, argument) {
        (Function::Count | Function::CountDistinct | Function::ApproxCountDistinct, _) => Type::Int,
        (Function::Min | Function::Max, _) if argument.is_nested() => {
            return Err(Problem::new(message!("type-without-order", kind = argument), message!("use-a-part")));
        }
        (Function::Min | Function::Max | Function::First | Function::Last | Function::StringAgg(_), _) => argument,
        (Function::ArrayAgg(_), _) => {
            Type::array(argument).map_err(|cause| Problem::new(cause, message!("collect-simpler-value")))?
        }
        (Function::Sum, Type::Decimal { scale, .. }) => Type::Decimal { precision: Type::MAX_PRECISION, scale },
        (Function::Sum, _) if argument.is_number() => argument,
        _ if argument.is_number() => Type::Float,
        _ => {
            return Err(Problem::new(message!("needs-number", kind = argument), message!("give-numeric-type")));
        }
    })
}

impl Binder<'_> {
    /// Computes the values that a call reads as columns. Its filter guards its argument.
    pub fn call_on_columns(
        &mut self,
        mut call: Call<Tree>,
        name: &str,
        relation: &mut Relation,
    ) -> Result<Call<Id>, Problem> {
        if let Some((filter, argument)) =
            call.filter.clone().zip(call.argument.clone()).filter(|(_, it)| it.as_call().is_some())
        {
            call.argument = Some(self.columns.call("case", [filter, argument, Tree::null(call.argument_type)])?);
        }
        Ok(call.map(|tree| self.columns.compute(relation, name, tree)))
    }

    /// Binds an aggregate over the level's rows, and gives it a column.
    pub fn aggregate(&mut self, call: &ast::Function, level: &mut Level) -> Result<(Id, Call<Id>), Problem> {
        let (name, zone) = (call.to_string(), self.columns.zone);
        let typed = aggregate_call(call, zone, &mut |expr| self.expression(expr, level))?;
        let id = self.columns.add(&name, typed.result);
        self.columns.set_place(id, place(call));
        Ok((id, self.call_on_columns(typed, &name, &mut level.table.relation)?))
    }
}
