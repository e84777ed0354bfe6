//! SQL text to an evaluator over columns. This is the only crate that names DataFusion.
//!
//! Text becomes a syntax tree (`parse`), then a typed tree (`plan`), then kernels (`kernels`). Only
//! scalar expressions are planned, so SQL can reach no table, file or setting.

mod aggregate;
mod catalog;
mod kernels;
mod parse;
mod plan;
mod tree;

use std::{collections::BTreeMap, sync::Arc};

use arrow::{
    array::{Array, ArrayRef, RecordBatch, RecordBatchOptions, new_null_array},
    compute::{CastOptions, cast_with_options, concat},
    datatypes::{DataType, SchemaRef},
};
use datafusion_common::DataFusionError;
use datafusion_physical_expr::PhysicalExpr;
use weir_model::{
    problem::Problem,
    time::Tz,
    value::{Column, Type},
};

pub use crate::{
    aggregate::{Aggregate, Function},
    catalog::function_names,
    tree::{Form, Tree},
};

/// Why each failed row of a batch failed first.
pub type Failures = BTreeMap<usize, String>;

#[derive(Debug, Clone)]
pub struct Expression {
    kernel: Arc<dyn PhysicalExpr>,
    /// The columns that it reads, by their place in the row and as the kernel knows them.
    reads: Vec<usize>,
    schema: SchemaRef,
    kind: Type,
    result: DataType,
    text: String,
}

impl Expression {
    pub fn compile(text: &str, columns: &[Column], zone: Tz) -> Result<Self, Problem> {
        parse::with_deep_stack(|| plan::compile(parse::parse(text, columns)?, columns, zone))
    }

    pub fn kind(&self) -> Type {
        self.kind
    }

    pub fn reads(&self) -> &[usize] {
        &self.reads
    }

    /// The same for expressions that differ only in spacing, quoting or the case of keywords.
    pub fn canonical(&self) -> &str {
        &self.text
    }

    /// A row that fails is null in the result and listed in `failures`. The rows beside it are computed.
    pub fn evaluate(&self, columns: &[ArrayRef], rows: usize, failures: &mut Failures) -> ArrayRef {
        let mut parts = Vec::new();
        self.bisect(columns, 0, rows, &mut parts, failures);
        match parts.as_slice() {
            [whole] => whole.clone(),
            _ => concat(&parts.iter().map(AsRef::as_ref).collect::<Vec<_>>()).expect("the parts have one type"),
        }
    }

    /// Kernels fail a whole batch for one row, so halves are tried until the row stands alone.
    fn bisect(
        &self,
        columns: &[ArrayRef],
        from: usize,
        rows: usize,
        parts: &mut Vec<ArrayRef>,
        failures: &mut Failures,
    ) {
        match self.attempt(columns, from, rows) {
            Ok(values) => parts.push(values),
            Err(cause) if rows <= 1 => {
                if rows == 1 {
                    failures.entry(from).or_insert_with(|| format!("{}: {}", self.text, plan::plain_message(&cause)));
                }
                parts.push(new_null_array(&self.result, rows));
            }
            Err(_) => {
                self.bisect(columns, from, rows / 2, parts, failures);
                self.bisect(columns, from + rows / 2, rows - rows / 2, parts, failures);
            }
        }
    }

    fn attempt(&self, columns: &[ArrayRef], from: usize, rows: usize) -> Result<ArrayRef, DataFusionError> {
        let inputs = self
            .reads
            .iter()
            .zip(self.schema.fields())
            .map(|(&index, field)| conform(columns[index].slice(from, rows), field.data_type()));
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch =
            RecordBatch::try_new_with_options(self.schema.clone(), inputs.collect::<Result<_, _>>()?, &options)?;
        let values = conform(self.kernel.evaluate(&batch)?.into_array(rows)?, &self.result)?;
        kernels::check_writable(&values)?;
        Ok(values)
    }
}

fn conform(array: ArrayRef, kind: &DataType) -> Result<ArrayRef, DataFusionError> {
    if array.data_type() == kind {
        return Ok(array);
    }
    Ok(cast_with_options(&array, kind, &CastOptions { safe: false, ..CastOptions::default() })?)
}
