//! The aggregates of a window: a function over an expression.

use sqlparser::ast::{
    CaseWhen, DuplicateTreatment, Expr, FunctionArg, FunctionArgExpr, FunctionArguments, Value,
    helpers::attached_token::AttachedToken,
};
use weir_model::{
    problem::Problem,
    time::Tz,
    value::{Column, Type},
};

use crate::{Expression, sql};

const NAMES: [&str; 7] = ["count", "sum", "min", "max", "avg", "approx_count_distinct", "approx_percentile"];

pub(crate) fn is_aggregate(name: &str) -> bool {
    NAMES.contains(&name)
}

#[derive(Debug, Clone, Copy, PartialEq, serde::Serialize)]
pub enum Function {
    Count,
    CountDistinct,
    ApproxCountDistinct,
    Sum,
    Min,
    Max,
    Avg,
    ApproxPercentile(f64),
}

#[derive(Debug, Clone)]
pub struct Aggregate {
    pub function: Function,
    /// Null for the rows that `filter (where ...)` leaves out. Absent for a plain `count(*)`.
    pub argument: Option<Expression>,
    pub result: Type,
}

impl Aggregate {
    pub fn argument_type(&self) -> Type {
        self.argument.as_ref().map_or(Type::Bool, Expression::kind)
    }

    pub fn compile(text: &str, columns: &[Column], zone: Tz) -> Result<Self, Problem> {
        sql::with_deep_stack(|| {
            let (function, argument, filter) = split_call(sql::parse_expression(text, columns)?)?;
            if let Some(filter) = &filter
                && Expression::of_syntax(filter, columns, zone)?.kind() != Type::Bool
            {
                return Err(Problem::new("its filter is not a condition", "write a comparison, such as `amount > 0`"));
            }
            let argument = match filter {
                Some(condition) => Some(only_when(condition, argument.unwrap_or(Expr::value(Value::Boolean(true))))),
                None => argument,
            };
            let argument = argument.map(|argument| Expression::of_syntax(&argument, columns, zone)).transpose()?;
            let result = result_type(function, argument.as_ref().map_or(Type::Bool, Expression::kind))?;
            Ok(Self { function, argument, result })
        })
    }
}

/// A call's function, argument and filter.
fn split_call(tree: Expr) -> Result<(Function, Option<Expr>, Option<Expr>), Problem> {
    let malformed = || {
        Problem::new(
            "this is not one aggregate",
            "write count(*), count(x), count(distinct x), sum(x), min(x), max(x), avg(x), approx_count_distinct(x) or \
             approx_percentile(x, 0.99), with an optional `filter (where ...)`; compute with the results in a `map`",
        )
    };
    let Expr::Function(call) = tree else { return Err(malformed()) };
    let FunctionArguments::List(list) = call.args else { return Err(malformed()) };
    if call.over.is_some() || !call.within_group.is_empty() || !list.clauses.is_empty() {
        return Err(malformed());
    }
    let arguments = list.args.into_iter().map(|argument| match argument {
        FunctionArg::Unnamed(FunctionArgExpr::Expr(expr)) => Ok(Some(expr)),
        FunctionArg::Unnamed(FunctionArgExpr::Wildcard) => Ok(None),
        _ => Err(malformed()),
    });
    let mut arguments: Vec<Option<Expr>> = arguments.collect::<Result<_, _>>()?;
    let name = call.name.to_string().to_lowercase();
    let function =
        match (name.as_str(), list.duplicate_treatment == Some(DuplicateTreatment::Distinct), arguments.as_slice()) {
            ("count", false, [_]) => Function::Count,
            ("count", true, [Some(_)]) => Function::CountDistinct,
            ("approx_count_distinct", _, [Some(_)]) => Function::ApproxCountDistinct,
            ("sum", false, [Some(_)]) => Function::Sum,
            ("min", _, [Some(_)]) => Function::Min,
            ("max", _, [Some(_)]) => Function::Max,
            ("avg", false, [Some(_)]) => Function::Avg,
            ("approx_percentile", false, [Some(_), Some(share)]) => match share.to_string().parse() {
                Ok(share @ 0.0..=1.0) => Function::ApproxPercentile(share),
                _ => {
                    return Err(Problem::new(
                        format!("`{share}` is not a number from 0 to 1"),
                        "write 0.99 for the 99th percentile",
                    ));
                }
            },
            _ if is_aggregate(&name) => return Err(malformed()),
            _ => return Err(Problem::unknown("aggregate", &name, NAMES)),
        };
    Ok((function, arguments.swap_remove(0), call.filter.map(|filter| *filter)))
}

fn only_when(condition: Expr, result: Expr) -> Expr {
    Expr::Case {
        case_token: AttachedToken::empty(),
        end_token: AttachedToken::empty(),
        operand: None,
        conditions: vec![CaseWhen { condition, result }],
        else_result: None,
    }
}

fn result_type(function: Function, argument: Type) -> Result<Type, Problem> {
    Ok(match (function, argument) {
        (Function::Count | Function::CountDistinct | Function::ApproxCountDistinct, _) => Type::Int,
        (Function::Min | Function::Max, _) | (Function::Sum, Type::Int | Type::Float) => argument,
        (Function::Sum, Type::Decimal { scale, .. }) => Type::Decimal { precision: Type::MAX_PRECISION, scale },
        (Function::Avg | Function::ApproxPercentile(_), Type::Int | Type::Float | Type::Decimal { .. }) => Type::Float,
        _ => {
            return Err(Problem::new(
                format!("it needs a number, not a {argument}"),
                "give the field a numeric type, or cast it",
            ));
        }
    })
}
