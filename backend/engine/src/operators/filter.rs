//! `filter` and `split`: each row goes to the port of the first condition that is true for it.

use arrow::array::{Array, AsArray};
use weir_expr::{Expression, Failures};
use weir_model::fault::Fault;
use weir_plan::{Changes, Edge, Scalar};

use super::{Operator, Step, compile_all, make};
use crate::{
    batch::Batch,
    runtime::{Context, Count, Side},
};

pub fn step(conditions: &[Scalar], input: &Edge) -> Step {
    let (conditions, zone, upserts) = (conditions.to_vec(), input.zone, input.changes == Changes::Upserts);
    Step::anywhere(make(move |setup| {
        Ok(Router { conditions: compile_all(&conditions, zone)?, ports: setup.vertex.ports.len(), upserts })
    }))
}

struct Router {
    conditions: Vec<Expression>,
    /// The number of ports: one for each condition, and one more if rows that meet none have a port.
    ports: usize,
    upserts: bool,
}

impl Operator for Router {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        if batch.is_deletes() {
            (0..self.ports).for_each(|port| context.emit(port, batch.clone()));
            return Ok(());
        }
        let mut open: Vec<u32> = (0..batch.rows() as u32).collect();
        let mut errors = Failures::new();
        let mut routed = Vec::new();
        for condition in &self.conditions {
            let mut failures = Failures::new();
            let verdicts = condition.evaluate(&batch.columns, batch.rows(), &mut failures);
            let verdicts = verdicts.as_boolean();
            let matches =
                verdicts.nulls().map_or_else(|| verdicts.values().clone(), |known| verdicts.values() & known.inner());
            // Keep only the failures of rows that are still open:
            // this condition does not apply to rows that an earlier one took.
            if !failures.is_empty() {
                open.retain(|&row| {
                    failures.remove(&(row as usize)).map(|cause| errors.insert(row as usize, cause)).is_none()
                });
            }
            let taken: Vec<u32> = match open.len() == batch.rows() {
                true => matches.set_indices_u32().collect(),
                false => open.iter().copied().filter(|&row| matches.value(row as usize)).collect(),
            };
            if self.ports > 1 {
                open.retain(|&row| !matches.value(row as usize));
            } else {
                context.count(Count::Filtered, open.len() - taken.len());
            }
            routed.push(taken);
        }
        routed.extend((self.ports > 1).then_some(open));
        context.set_errors_aside(&batch, Side::Input, errors);
        for (port, rows) in routed.into_iter().enumerate() {
            context.emit_some(port, &batch, rows, self.upserts);
        }
        Ok(())
    }
}
