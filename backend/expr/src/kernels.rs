//! Makes DataFusion's kernels fail where they would give a wrong number, and only there.

use std::{
    fmt,
    hash::{Hash, Hasher},
    sync::Arc,
};

use arrow::{
    array::{Array, ArrayRef, AsArray, BooleanArray, RecordBatch},
    compute::{and_kleene, max, min, or_kleene},
    datatypes::{DataType, Date32Type, Float64Type, Schema, TimestampMillisecondType},
};
use datafusion_common::{
    Result, exec_err,
    tree_node::{Transformed, TransformedResult, TreeNode},
};
use datafusion_expr::{ColumnarValue, Operator};
use datafusion_physical_expr::{
    PhysicalExpr,
    expressions::{BinaryExpr, CastExpr, Literal},
};
use weir_model::time::{DAY, INSTANTS};

type Kernel = Arc<dyn PhysicalExpr>;

pub fn harden(kernel: Kernel, schema: &Schema) -> Result<Kernel> {
    let rule = |kernel: Kernel| {
        // A constant such as a misspelt date is refused now, and not once for every row.
        if let Some(cast) = kernel.downcast_ref::<CastExpr>()
            && cast.expr().is::<Literal>()
            && let ColumnarValue::Scalar(value) = kernel.evaluate(&RecordBatch::new_empty(Arc::new(schema.clone())))?
        {
            return Ok(Transformed::yes(Arc::new(Literal::new(value)) as Kernel));
        }
        let Some(binary) = kernel.downcast_ref::<BinaryExpr>() else { return Ok(Transformed::no(kernel)) };
        let checked =
            BinaryExpr::new(binary.left().clone(), *binary.op(), binary.right().clone()).with_fail_on_overflow(true);
        let strict =
            matches!(binary.op(), Operator::And | Operator::Or) || kernel.data_type(schema)? == DataType::Float64;
        Ok(Transformed::yes(if strict { Arc::new(Strict(checked)) as Kernel } else { Arc::new(checked) }))
    };
    kernel.transform_up(rule).data()
}

/// Fails on a value that no output could write.
pub fn check_writable(values: &ArrayRef) -> Result<()> {
    let (first, last) = match values.data_type() {
        DataType::Float64 if values.as_primitive::<Float64Type>().iter().flatten().any(|value| !value.is_finite()) => {
            return exec_err!("the result is not a finite number, as after a division by zero");
        }
        DataType::Timestamp(..) => {
            let times = values.as_primitive::<TimestampMillisecondType>();
            (min(times), max(times))
        }
        DataType::Date32 => {
            let days = values.as_primitive::<Date32Type>();
            (min(days).map(|day| i64::from(day) * DAY), max(days).map(|day| i64::from(day) * DAY + DAY - 1))
        }
        _ => return Ok(()),
    };
    if [first, last].iter().flatten().all(|time| INSTANTS.contains(time)) {
        Ok(())
    } else {
        exec_err!("the time is outside the years 1 to 9999")
    }
}

/// `AND` and `OR` that guard their right side, and float arithmetic that stays finite.
#[derive(Debug, Eq)]
struct Strict(BinaryExpr);

impl Strict {
    fn guarded(&self, batch: &RecordBatch) -> Result<ArrayRef> {
        let is_and = *self.0.op() == Operator::And;
        let left = self.0.left().evaluate(batch)?.into_array(batch.num_rows())?;
        let left = left.as_boolean();
        // All rows at once is faster, and nearly always works.
        let right = self.0.right().evaluate(batch).or_else(|_| {
            let undecided: BooleanArray = left.iter().map(|value| Some(value != Some(!is_and))).collect();
            self.0.right().evaluate_selection(batch, &undecided)
        })?;
        let right = right.into_array(batch.num_rows())?;
        Ok(Arc::new(if is_and { and_kleene(left, right.as_boolean()) } else { or_kleene(left, right.as_boolean()) }?))
    }
}

impl PhysicalExpr for Strict {
    fn data_type(&self, schema: &Schema) -> Result<DataType> {
        self.0.data_type(schema)
    }

    fn nullable(&self, _: &Schema) -> Result<bool> {
        Ok(true)
    }

    fn evaluate(&self, batch: &RecordBatch) -> Result<ColumnarValue> {
        if matches!(self.0.op(), Operator::And | Operator::Or) {
            return self.guarded(batch).map(ColumnarValue::Array);
        }
        let values = self.0.evaluate(batch)?;
        check_writable(&values.to_array(batch.num_rows())?)?;
        Ok(values)
    }

    fn children(&self) -> Vec<&Kernel> {
        self.0.children()
    }

    fn with_new_children(self: Arc<Self>, children: Vec<Kernel>) -> Result<Kernel> {
        Ok(Arc::new(Self(BinaryExpr::new(children[0].clone(), *self.0.op(), children[1].clone()))))
    }

    fn fmt_sql(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt_sql(f)
    }
}

impl PartialEq for Strict {
    fn eq(&self, other: &Self) -> bool {
        self.0 == other.0
    }
}

impl Hash for Strict {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.0.hash(state);
    }
}

impl fmt::Display for Strict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}
