//! A syntax tree to a typed one, with Weir's rules where DataFusion's differ.

use std::{ops::ControlFlow, sync::Arc};

use arrow::datatypes::{DataType, Field, Schema};
use datafusion_common::{
    DFSchema, DataFusionError, Result, ScalarValue, plan_err,
    tree_node::{Transformed, TransformedResult, TreeNode, TreeNodeRecursion},
};
use datafusion_expr::{
    BinaryExpr, Expr, ExprSchemable, Operator, cast,
    execution_props::ExecutionProps,
    lit,
    simplify::{ExprSimplifyResult, SimplifyContext},
};
use datafusion_optimizer::simplify_expressions::ExprSimplifier;
use datafusion_physical_expr::create_physical_expr;
use datafusion_sql::{
    planner::{PlannerContext, SqlToRel},
    sqlparser::ast::{self, visit_expressions},
};
use weir_columns::data_type;
use weir_model::{
    problem::Problem,
    time::Tz,
    value::{Column, Type},
};

use crate::{
    Expression,
    aggregate::is_aggregate,
    catalog::{Catalog, function_names},
    kernels,
};

const MAX_PADDING: i64 = 10_000;

pub fn compile(tree: ast::Expr, columns: &[Column], zone: Tz) -> Result<Expression, Problem> {
    let reads = resolve_names(&tree, columns)?;
    let fields =
        reads.iter().map(|&index| Field::new(&columns[index].name, data_type(columns[index].kind, zone), true));
    let schema = Arc::new(Schema::new(fields.collect::<Vec<_>>()));
    let text = tree.to_string();
    let bare_column = matches!(tree, ast::Expr::Identifier(_)).then(|| columns[reads[0]].kind);
    let planned = DFSchema::try_from(schema.clone()).and_then(|names| {
        let (names, catalog) = (Arc::new(names), Catalog::new(zone));
        let typed = typed(tree, &names, &catalog, zone)?;
        let mut settings = ExecutionProps::new();
        settings.mark_start_execution(catalog.options);
        let kernel = kernels::harden(create_physical_expr(&typed, &names, &settings, &Default::default())?, &schema)?;
        Ok((kernel.data_type(&schema)?, kernel))
    });
    let (result, kernel) = planned.map_err(|cause| {
        Problem::new(plain_message(&cause), "check the types, and use cast(x as type) where they differ")
    })?;
    let kind = bare_column.map_or_else(|| kind_of(&result), Ok)?;
    Ok(Expression { kernel, reads, schema, kind, result: data_type(kind, zone), text })
}

/// The columns that `tree` reads, or the first name in it that means nothing.
fn resolve_names(tree: &ast::Expr, columns: &[Column]) -> Result<Vec<usize>, Problem> {
    let mut reads = Vec::new();
    let unknown = |name: &str| Problem::unknown("column", name, columns.iter().map(|column| column.name.as_str()));
    let walked = visit_expressions(tree, |expr| {
        match expr {
            ast::Expr::Identifier(name) => match columns.iter().position(|column| column.name == name.value) {
                Some(index) if reads.contains(&index) => {}
                Some(index) => reads.push(index),
                None => return ControlFlow::Break(unknown(&name.value)),
            },
            ast::Expr::CompoundIdentifier(parts) => {
                let name = parts.iter().map(|part| part.value.as_str()).collect::<Vec<_>>().join(".");
                return ControlFlow::Break(Problem {
                    remedy: format!("if a column has this name, write \"{name}\" in double quotes"),
                    ..unknown(&name)
                });
            }
            ast::Expr::Function(call) => check_function(&call.name.to_string().to_lowercase())?,
            _ => {}
        }
        ControlFlow::Continue(())
    });
    walked.break_value().map_or(Ok(reads), Err)
}

fn check_function(name: &str) -> ControlFlow<Problem> {
    let known = function_names();
    ControlFlow::Break(if known.iter().any(|known| known == name) {
        return ControlFlow::Continue(());
    } else if is_aggregate(name) {
        Problem::new(
            format!("`{name}` is an aggregate"),
            "give it a line of its own in a window's `aggregates`, and compute with it in a `map` after the window",
        )
    } else if ["now", "random", "rand", "uuid", "today"].contains(&name) || name.starts_with("current_") {
        Problem::new(format!("`{name}` would let the same log give another result"), "use `event_time` or `event_date`")
    } else {
        Problem::unknown("function", name, known.iter().map(String::as_str))
    })
}

pub fn typed(tree: ast::Expr, names: &Arc<DFSchema>, catalog: &Catalog, zone: Tz) -> Result<Expr> {
    let context =
        SimplifyContext::builder().with_schema(names.clone()).with_config_options(catalog.options.clone()).build();
    let coercer = ExprSimplifier::new(context.clone());
    let expr = SqlToRel::new(catalog).sql_to_expr(tree, names, &mut PlannerContext::new())?;
    let expr = expr.transform_up(|expr| weir_rules(expr, names).map(Transformed::yes)).data()?;
    // The full simplifier is not run: it wraps overflow in constants, and may drop a guard.
    let expand = |expr: Expr| {
        Ok(Transformed::yes(match expr {
            Expr::ScalarFunction(call) => match call.func.simplify(call.args.clone(), &context)? {
                ExprSimplifyResult::Simplified(simpler) => coercer.coerce(simpler, names)?,
                ExprSimplifyResult::Original(_) => Expr::ScalarFunction(call),
            },
            other => other,
        }))
    };
    let in_zone = |expr: Expr| {
        Ok(Transformed::yes(match expr {
            Expr::Cast(to) if matches!(to.field.data_type(), DataType::Timestamp(_, None)) => {
                let DataType::Timestamp(unit, _) = to.field.data_type() else { unreachable!() };
                cast(*to.expr, DataType::Timestamp(*unit, Some(zone.name().into())))
            }
            other => other,
        }))
    };
    let expr = coercer.coerce(expr, names)?.transform_up(expand).data()?.transform_up(in_zone).data()?;
    coercer.coerce(expr, names)
}

/// A decimal that meets a float becomes one, where DataFusion would cut the float down to a decimal. So
/// does one that is divided, since its quotient would be cut after a few digits.
fn floats_where_inexact(expr: Expr, names: &DFSchema) -> Result<Expr> {
    let mut inexact = matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::Divide, .. }));
    expr.apply_children(|operand| {
        inexact |= operand.get_type(names)?.is_floating();
        Ok(TreeNodeRecursion::Continue)
    })?;
    if !inexact || matches!(expr, Expr::BinaryExpr(BinaryExpr { op: Operator::StringConcat, .. })) {
        return Ok(expr);
    }
    let to_float = |operand: Expr| {
        let is_decimal = matches!(operand.get_type(names)?, DataType::Decimal128(..) | DataType::Decimal256(..));
        Ok(Transformed::yes(if is_decimal { cast(operand, DataType::Float64) } else { operand }))
    };
    expr.map_children(to_float).data()
}

fn weir_rules(expr: Expr, names: &DFSchema) -> Result<Expr> {
    Ok(match floats_where_inexact(expr, names)? {
        // Negation wraps; subtraction is checked.
        Expr::Negative(operand) if operand.get_type(names)?.is_integer() => lit(0i64) - *operand,
        Expr::ScalarFunction(mut call) => {
            match (call.func.name(), call.args.as_mut_slice()) {
                ("shard", [value, _]) => *value = cast(value.clone(), DataType::Utf8),
                ("lpad" | "rpad", [_, width, ..])
                    if !matches!(width, Expr::Literal(ScalarValue::Int64(Some(..=MAX_PADDING)), _)) =>
                {
                    return plan_err!("the width to pad to must be a number up to {MAX_PADDING}");
                }
                _ => {}
            }
            Expr::ScalarFunction(call)
        }
        other => other,
    })
}

fn kind_of(result: &DataType) -> Result<Type, Problem> {
    Ok(match *result {
        DataType::Utf8
        | DataType::LargeUtf8
        | DataType::Utf8View
        | DataType::Null
        | DataType::Time32(_)
        | DataType::Time64(_) => Type::String,
        DataType::Boolean => Type::Bool,
        DataType::Date32 | DataType::Date64 => Type::Date,
        DataType::Timestamp(..) => Type::Timestamp,
        DataType::Decimal128(precision, scale @ 0..) => Type::Decimal { precision, scale: scale as u8 },
        _ if result.is_integer() => Type::Int,
        _ if result.is_numeric() => Type::Float,
        DataType::Duration(_) | DataType::Interval(_) => {
            return Err(Problem::new(
                "a column cannot hold a length of time",
                "use extract(epoch from ...) for its seconds",
            ));
        }
        _ => {
            return Err(Problem::new(
                format!("a column cannot hold a value of the type {result}"),
                "cast it, or use encode(x, 'hex') for bytes",
            ));
        }
    })
}

/// An error's first line, without the name of the stage that raised it.
pub fn plain_message(cause: &DataFusionError) -> String {
    let message = cause.find_root().message();
    message.lines().next().unwrap_or_default().trim_end_matches('.').to_owned()
}
