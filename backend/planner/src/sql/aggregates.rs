//! `group by`, and the calls of aggregate functions.

use sqlparser::ast::{
    self, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArgumentClause, FunctionArguments,
    GroupByExpr, GroupByWithModifier, NullTreatment, OrderByExpr, Select, Visit,
};
use weir_model::{problem::Problem, time::Tz, value::Type};
use weir_plan::{AGGREGATES, Call, Function, SortKey, Tree};

use super::{
    Binder,
    expressions::{Grouping, Level, sorted_by},
    located, place, refusal,
    select::{Calls, Item, numbered},
};
use crate::relation::{Aggregate, Id, Relation, Union};

/// Each grouping set is an aggregate of its own.
const MAX_GROUPING_SETS: usize = 64;
const MAX_AGGREGATES: usize = 1000;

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
        let malformed = || {
            refusal(
                call,
                format!("`{}` does not take its arguments so", name_of(call)),
                "list them in brackets, with commas",
            )
        };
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
        return Err(Problem::new("its filter is not a condition", "write a comparison, such as `amount > 0`"));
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
            filters.push(weir_expr::call("not", vec![weir_expr::call("is null", vec![part.clone()], zone)?], zone)?);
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
            filters.push(weir_expr::call("not", vec![weir_expr::call("is null", vec![by.clone()], zone)?], zone)?);
            Function::First
        }
        ("approx_percentile", [Some(_), Some(_)]) => {
            let share = arguments.values[1].map(ToString::to_string).unwrap_or_default();
            match share.parse() {
                Ok(share @ 0.0..=1.0) => Function::ApproxPercentile(share),
                _ => {
                    return Err(Problem::new(
                        format!("`{share}` is not a number from 0 to 1"),
                        "write 0.99 for the 99th percentile",
                    ));
                }
            }
        }
        _ if AGGREGATES.contains(&name.as_str()) => {
            return Err(Problem::new(format!("`{name}` does not take these arguments"), usage(&name)));
        }
        _ => return Err(Problem::unknown("aggregate", &name, AGGREGATES.iter().copied())),
    };
    let mut argument = values.into_iter().next().flatten();
    if matches!(function, Function::StringAgg(_)) {
        argument = argument.map(|tree| weir_expr::cast(tree, Type::String, zone)).transpose()?;
    }
    let ignores_repeats = matches!(function, Function::Min | Function::Max | Function::ApproxCountDistinct);
    if arguments.distinct && order.iter().any(|key| Some(&key.value) != argument.as_ref()) {
        return Err(Problem::new("with `distinct`, values can only be sorted by themselves", "remove one of the two"));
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

fn usage(name: &str) -> String {
    match name {
        "count" => "write count(*), count(x) or count(distinct x)".to_owned(),
        "approx_percentile" => "write approx_percentile(x, 0.99)".to_owned(),
        "arg_min" | "arg_max" | "min_by" | "max_by" => format!("write {name}(value, what_to_compare)"),
        "string_agg" | "listagg" => format!("write {name}(x, ',' order by y), with a constant between the values"),
        "bool_and" | "bool_or" | "count_if" => format!("write {name}(condition)"),
        _ => format!("write {name}(x)"),
    }
}

fn result_type(function: &Function, argument: Type) -> Result<Type, Problem> {
    let is_number = matches!(argument, Type::Int | Type::Float | Type::Decimal { .. });
    Ok(match (function, argument) {
        (Function::Count | Function::CountDistinct | Function::ApproxCountDistinct, _) => Type::Int,
        (Function::Min | Function::Max, _) if argument.is_nested() => {
            return Err(Problem::new(format!("values of the type {argument} have no order"), "use one of their parts"));
        }
        (Function::Min | Function::Max | Function::First | Function::Last | Function::StringAgg(_), _) => argument,
        (Function::ArrayAgg(_), _) => {
            Type::array(argument).map_err(|cause| Problem::new(cause, "collect a simpler value"))?
        }
        (Function::Sum, Type::Decimal { scale, .. }) => Type::Decimal { precision: Type::MAX_PRECISION, scale },
        (Function::Sum, _) if is_number => argument,
        _ if is_number => Type::Float,
        _ => {
            return Err(Problem::new(
                format!("it needs a number, not a {argument}"),
                "give the field a numeric type, or cast it",
            ));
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

    /// Groups the level's rows, if the `select` asks for that.
    pub(super) fn group(
        &mut self,
        select: &Select,
        items: &[Item],
        aggregates: &[ast::Function],
        level: &mut Level,
    ) -> Result<(), Problem> {
        let sets = grouping_sets(select, items).map_err(located(&select.group_by))?;
        if sets.iter().all(Vec::is_empty) && aggregates.is_empty() && select.having.is_none() {
            return Ok(());
        }
        if aggregates.len() > MAX_AGGREGATES {
            return refusal(
                select,
                format!("it has more than {MAX_AGGREGATES} aggregates"),
                "spread them over several nodes",
            );
        }
        let (mut keys, mut set_ids) = (Vec::<(Tree, Id)>::new(), Vec::new());
        for set in &sets {
            let mut ids = Vec::new();
            for expr in set {
                let expr = numbered(expr, items)?.map_or(*expr, |(_, item)| item);
                let tree = self.expression(expr, level)?;
                let known = keys.iter().find(|(known, _)| *known == tree).map(|(_, id)| *id);
                let id = known.unwrap_or_else(|| {
                    self.columns.compute(&mut level.table.relation, &expr.to_string(), tree.clone())
                });
                keys.extend(known.is_none().then_some((tree, id)));
                ids.extend((!ids.contains(&id)).then_some(id));
            }
            set_ids.push(ids);
        }
        let (groupings, aggregates): (Vec<_>, Vec<_>) = aggregates.iter().partition(|call| name_of(call) == "grouping");
        let mut calls: Vec<(Id, Call<Id>)> =
            aggregates.iter().map(|call| self.aggregate(call, level)).collect::<Result<_, _>>()?;
        // `grouping(a, b)` has a bit for each argument that a set lacks.
        let mut flags: Vec<Vec<i64>> = vec![(0..sets.len() as i64).collect()];
        for call in &groupings {
            let mut bits = vec![0; sets.len()];
            for expr in Arguments::of(call)?.values.into_iter().flatten().take(62) {
                let tree = self.expression(expr, level)?;
                let Some((_, id)) = keys.iter().find(|(key, _)| *key == tree) else {
                    return refusal(expr, "this is not grouped by", "name a part of `group by`");
                };
                bits.iter_mut().zip(&set_ids).for_each(|(bits, set)| *bits = *bits << 1 | i64::from(!set.contains(id)));
            }
            flags.push(bits);
        }
        let gone = level.table.relation.ids();
        let flags: Vec<Tree> = match &set_ids[..] {
            [only] => {
                let aggregate = Aggregate { key: only.clone(), calls: calls.clone(), eager: false };
                level.table.relation.wrap(|input| Relation::Aggregate(input, aggregate));
                vec![Tree::int(0); flags.len()]
            }
            _ => self.union_of_sets(&set_ids, &mut keys, &mut calls, &flags, &mut level.table.relation),
        };
        level.computed.extend(aggregates.into_iter().cloned().zip(calls.iter().map(|(id, _)| self.columns.tree(*id))));
        level.computed.extend(groupings.into_iter().cloned().zip(flags.into_iter().skip(1)));
        level.grouping = Some(Grouping {
            gone: gone.into_iter().filter(|id| keys.iter().all(|(_, key)| key != id)).collect(),
            keys,
        });
        Ok(())
    }

    /// One aggregate for each set, with nulls for the keys that it lacks. Moves `keys` and `calls` to the union's columns.
    /// Each of the `flags` has a number for each set, and becomes a column. The first tells the sets apart.
    fn union_of_sets(
        &mut self,
        sets: &[Vec<Id>],
        keys: &mut [(Tree, Id)],
        calls: &mut [(Id, Call<Id>)],
        flags: &[Vec<i64>],
        relation: &mut Relation,
    ) -> Vec<Tree> {
        let read =
            keys.iter().map(|(_, id)| id).chain(calls.iter().flat_map(|(_, call)| call.values())).copied().collect();
        let shared = Relation::Shared(Box::new(std::mem::take(relation)), read);
        let mut branches = Vec::new();
        for (at, set) in sets.iter().enumerate() {
            let mut branch = Relation::Aggregate(
                Box::new(shared.clone()),
                Aggregate { key: set.clone(), calls: calls.to_vec(), eager: false },
            );
            let key =
                |(tree, id): &(Tree, Id)| if set.contains(id) { self.columns.tree(*id) } else { Tree::null(tree.kind) };
            let numbers = flags.iter().map(|numbers| Tree::int(numbers[at]));
            let values: Vec<Tree> =
                keys.iter().map(key).chain(numbers).chain(calls.iter().map(|(id, _)| self.columns.tree(*id))).collect();
            let ids = values.into_iter().map(|value| self.columns.compute(&mut branch, "grouping_id", value)).collect();
            branches.push((branch, ids));
        }
        let flag_ids: Vec<Id> = flags.iter().map(|_| self.columns.add("grouping_id", Type::Int)).collect();
        for id in keys.iter_mut().map(|(_, id)| id).chain(calls.iter_mut().map(|(id, _)| id)) {
            *id = self.columns.copy(*id);
        }
        let columns: Vec<Id> =
            keys.iter().map(|(_, id)| id).chain(&flag_ids).chain(calls.iter().map(|(id, _)| id)).copied().collect();
        *relation = Relation::Union(Union { key: Some(columns[..=keys.len()].to_vec()), columns, branches });
        flag_ids.into_iter().map(|id| self.columns.tree(id)).collect()
    }
}

type Sets<'a> = Vec<Vec<&'a Expr>>;

/// The sets of expressions to group by. A plain `group by` is one set, and none is the empty set.
fn grouping_sets<'a>(select: &'a Select, items: &'a [Item]) -> Result<Sets<'a>, Problem> {
    let too_many =
        || Problem::new(format!("it makes more than {MAX_GROUPING_SETS} grouping sets"), "list the ones that you need");
    let rollup = |units: Sets<'a>| (0..=units.len()).rev().map(|length| units[..length].concat()).collect::<Sets<'a>>();
    let cube = |units: Sets<'a>| {
        let count =
            1usize.checked_shl(units.len() as u32).filter(|count| *count <= MAX_GROUPING_SETS).ok_or_else(too_many)?;
        let chosen = |bits: usize| {
            units.iter().enumerate().filter(move |(at, _)| bits >> at & 1 == 0).flat_map(|(_, unit)| unit.clone())
        };
        Ok::<Sets<'a>, Problem>((0..count).map(|bits| chosen(bits).collect()).collect())
    };
    let units = |lists: &'a [Vec<Expr>]| lists.iter().map(|list| list.iter().collect()).collect::<Sets<'a>>();
    let (parts, modifiers): (Vec<&Expr>, _) = match &select.group_by {
        GroupByExpr::Expressions(parts, modifiers) => (parts.iter().collect(), modifiers),
        GroupByExpr::All(modifiers) => {
            (items.iter().map(|(_, expr)| expr).filter(|expr| !has_aggregate(expr)).collect(), modifiers)
        }
    };
    let singly = || parts.iter().map(|part| vec![*part]).collect::<Sets<'a>>();
    let factors: Vec<Sets<'a>> = match &modifiers[..] {
        [] => parts
            .iter()
            .map(|part| match part {
                Expr::Rollup(lists) => Ok(rollup(units(lists))),
                Expr::Cube(lists) => cube(units(lists)),
                Expr::GroupingSets(lists) => Ok(units(lists)),
                Expr::Tuple(list) => Ok(vec![list.iter().collect()]),
                part => Ok(vec![vec![*part]]),
            })
            .collect::<Result<_, _>>()?,
        [GroupByWithModifier::Rollup] => vec![rollup(singly())],
        [GroupByWithModifier::Cube] => vec![cube(singly())?],
        [GroupByWithModifier::GroupingSets(Expr::GroupingSets(lists))] if parts.is_empty() => vec![units(lists)],
        _ => {
            return Err(Problem::new(
                "Weir's SQL has no such `group by`",
                "write rollup (a, b), cube (a, b) or grouping sets ((a), (b))",
            ));
        }
    };
    factors.into_iter().try_fold(vec![Vec::new()], |sets: Sets<'a>, factor| match sets.len() * factor.len() {
        ..=MAX_GROUPING_SETS => {
            Ok(sets.iter().flat_map(|set| factor.iter().map(|more| [&set[..], more].concat())).collect())
        }
        _ => Err(too_many()),
    })
}

fn has_aggregate(expr: &Expr) -> bool {
    let mut calls = Calls::default();
    _ = expr.visit(&mut calls);
    !calls.aggregates.is_empty()
}
