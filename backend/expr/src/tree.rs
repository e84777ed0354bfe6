//! An expression as a plain typed tree, for an engine that must translate it. Every conversion that the
//! embedded engine makes is a `CAST` in it, and what reads no column has been computed.

use std::sync::Arc;

use arrow::{
    array::{RecordBatch, RecordBatchOptions},
    datatypes::{DataType, Date32Type, Schema, TimeUnit},
};
use datafusion_common::{DFSchema, Result, ScalarValue};
use datafusion_expr::{BinaryExpr, Expr, ExprSchemable, execution_props::ExecutionProps};
use datafusion_physical_expr::create_physical_expr;
use weir_columns::data_type;
use weir_model::{
    problem::Problem,
    time::{Millis, Tz},
    value::{Column, Type, Value},
};

use crate::{Expression, catalog::Catalog, kernels, parse, plan};

#[derive(Debug, Clone, PartialEq)]
pub struct Tree {
    /// Absent where no column could have its type.
    pub kind: Option<Type>,
    pub form: Form,
}

#[derive(Debug, Clone, PartialEq)]
pub enum Form {
    Column(String),
    Constant(Value),
    /// An interval without days or months, whose length does not depend on a calendar.
    Length(Millis),
    /// A function by its name in lower case, or an operator in upper case. `IN` has the value and then the
    /// list; `CASE` has each condition with its result, and then the result for all else.
    Apply(String, Vec<Tree>),
    /// Anything else, as text for a message.
    Other(String),
}

impl Expression {
    /// `columns` and `zone` are those that it was compiled with.
    pub fn tree(&self, columns: &[Column], zone: Tz) -> Result<Tree, Problem> {
        parse::with_deep_stack(|| {
            let (syntax, catalog) = (parse::parse(&self.text, columns)?, Catalog::new(zone));
            let tree = DFSchema::try_from(self.schema.clone()).and_then(|names| {
                let builder = Builder { names: Arc::new(names), catalog, zone };
                builder.tree(&plan::typed(syntax, &builder.names, &builder.catalog, zone)?)
            });
            match tree.map_err(|cause| Problem::new(plan::plain_message(&cause), "write it another way"))? {
                Tree { kind: None, form: null @ Form::Constant(Value::Null) } => {
                    Ok(Tree { kind: Some(self.kind), form: null })
                }
                tree => Ok(tree),
            }
        })
    }
}

struct Builder {
    names: Arc<DFSchema>,
    catalog: Catalog,
    zone: Tz,
}

impl Builder {
    fn tree(&self, expr: &Expr) -> Result<Tree> {
        let kind = self.kind(&expr.get_type(&self.names)?);
        let constant = if expr.any_column_refs() { None } else { self.constant(expr, kind) };
        Ok(Tree { kind, form: constant.map_or_else(|| self.form(expr), Ok)? })
    }

    fn kind(&self, kind: &DataType) -> Option<Type> {
        match kind {
            DataType::Utf8 | DataType::LargeUtf8 | DataType::Utf8View => Some(Type::String),
            DataType::Boolean => Some(Type::Bool),
            DataType::Float64 => Some(Type::Float),
            DataType::Decimal128(precision, scale @ 0..) => {
                Some(Type::Decimal { precision: *precision, scale: *scale as u8 })
            }
            DataType::Date32 => Some(Type::Date),
            DataType::Timestamp(unit, Some(zone)) if *unit != TimeUnit::Second && **zone == *self.zone.name() => {
                Some(Type::Timestamp)
            }
            _ => kind.is_integer().then_some(Type::Int),
        }
    }

    fn constant(&self, expr: &Expr, kind: Option<Type>) -> Option<Form> {
        let (empty, mut settings) = (Arc::new(Schema::empty()), ExecutionProps::new());
        settings.mark_start_execution(self.catalog.options.clone());
        let kernel = create_physical_expr(expr, &DFSchema::empty(), &settings, &Default::default()).ok()?;
        let one_row = RecordBatchOptions::new().with_row_count(Some(1));
        let row = RecordBatch::try_new_with_options(empty.clone(), Vec::new(), &one_row).ok()?;
        let values = kernels::harden(kernel, &empty).ok()?.evaluate(&row).ok()?.into_array(1).ok()?;
        let exact = ScalarValue::try_from_array(&values, 0).ok()?;
        if let ScalarValue::IntervalMonthDayNano(Some(length)) = exact {
            let is_fixed = (length.months, length.days, length.nanoseconds % 1_000_000) == (0, 0, 0);
            return is_fixed.then_some(Form::Length(length.nanoseconds / 1_000_000));
        }
        if exact.is_null() {
            return Some(Form::Constant(Value::Null));
        }
        let value = exact.cast_to(&data_type(kind?, self.zone)).ok()?;
        value.cast_to(&exact.data_type()).ok().filter(|again| *again == exact)?;
        Some(Form::Constant(match value {
            ScalarValue::Boolean(Some(value)) => Value::Bool(value),
            ScalarValue::Int64(Some(value)) => Value::Int(value),
            ScalarValue::Float64(Some(value)) => Value::Float(value),
            ScalarValue::Utf8(Some(text)) => Value::String(text),
            ScalarValue::Date32(Some(day)) => Value::Date(Date32Type::to_naive_date_opt(day)?),
            ScalarValue::TimestampMillisecond(Some(instant), _) => Value::Timestamp(instant),
            decimal => Value::Decimal(decimal.cast_to(&DataType::Utf8).ok()?.to_string()),
        }))
    }

    fn form(&self, expr: &Expr) -> Result<Form> {
        let apply = |name: &str, operands: &[&Expr]| {
            Ok(Form::Apply(name.to_owned(), operands.iter().map(|operand| self.tree(operand)).collect::<Result<_>>()?))
        };
        let negated = |negated: bool, form: Result<Form>| match negated {
            true => Ok(Form::Apply("NOT".to_owned(), vec![Tree { kind: Some(Type::Bool), form: form? }])),
            false => form,
        };
        match expr {
            Expr::Column(column) => Ok(Form::Column(column.name.clone())),
            Expr::Alias(alias) => self.form(&alias.expr),
            Expr::BinaryExpr(BinaryExpr { left, op, right }) => apply(&op.to_string(), &[left, right]),
            Expr::Not(operand) => apply("NOT", &[operand]),
            Expr::Negative(operand) => apply("-", &[operand]),
            Expr::Cast(cast) => apply("CAST", &[&cast.expr]),
            Expr::IsNull(operand) => apply("IS NULL", &[operand]),
            Expr::IsTrue(operand) => apply("IS TRUE", &[operand]),
            Expr::IsFalse(operand) => apply("IS FALSE", &[operand]),
            Expr::IsNotNull(operand) => negated(true, apply("IS NULL", &[operand])),
            Expr::IsNotTrue(operand) => negated(true, apply("IS TRUE", &[operand])),
            Expr::IsNotFalse(operand) => negated(true, apply("IS FALSE", &[operand])),
            Expr::ScalarFunction(call) => apply(call.name(), &call.args.iter().collect::<Vec<_>>()),
            Expr::InList(list) => {
                negated(list.negated, apply("IN", &[&*list.expr].into_iter().chain(&list.list).collect::<Vec<_>>()))
            }
            Expr::Like(like) if !like.case_insensitive && like.escape_char.is_none() => {
                negated(like.negated, apply("LIKE", &[&like.expr, &like.pattern]))
            }
            Expr::Between(range) => {
                let [value, low, high] = [&range.expr, &range.low, &range.high].map(|part| (**part).clone());
                negated(range.negated, apply("AND", &[&value.clone().gt_eq(low), &value.lt_eq(high)]))
            }
            Expr::Case(case) => {
                let condition =
                    |when: &Expr| case.expr.iter().fold(when.clone(), |when, value| (**value).clone().eq(when));
                let branches = case.when_then_expr.iter().flat_map(|(when, then)| [condition(when), (**then).clone()]);
                let null = Expr::Literal(ScalarValue::try_from(&expr.get_type(&self.names)?)?, None);
                let operands: Vec<Expr> =
                    branches.chain([case.else_expr.as_deref().cloned().unwrap_or(null)]).collect();
                apply("CASE", &operands.iter().collect::<Vec<_>>())
            }
            other => Ok(Form::Other(other.human_display().to_string())),
        }
    }
}
