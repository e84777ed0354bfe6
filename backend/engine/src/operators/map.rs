//! `map`: columns computed from the input row, and a choice among them.

use weir_expr::{Expression, Failures};
use weir_model::fault::Fault;
use weir_plan::{Changes, Edge, Project};

use super::{Make, Operator, Step, compile_all, make};
use crate::{
    batch::Batch,
    runtime::{Context, Side},
};

pub fn step(project: &Project, input: &Edge) -> Step {
    let (Project { expressions, order }, zone, upserts) =
        (project.clone(), input.zone, input.changes == Changes::Upserts);
    Step::anywhere(make(move |_| {
        Ok(Mapper { expressions: compile_all(&expressions, zone)?, order: order.clone(), upserts })
    }))
}

/// Only puts the columns in another order.
pub fn select(order: Vec<usize>) -> Make {
    make(move |_| Ok(Mapper { expressions: Vec::new(), order: order.clone(), upserts: false }))
}

struct Mapper {
    expressions: Vec<Expression>,
    /// Each output column's place among the input's columns and then the expressions.
    order: Vec<usize>,
    upserts: bool,
}

impl Operator for Mapper {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<(), Fault> {
        if batch.is_deletes() {
            context.emit(0, batch);
            return Ok(());
        }
        let mut failures = Failures::new();
        let computed = Expression::evaluate_all(&self.expressions, &batch.columns, batch.rows(), &mut failures);
        let sound = context.set_errors_aside(&batch, Side::Input, failures);
        batch.columns.extend(computed);
        batch.columns = self.order.iter().map(|&column| batch.columns[column].clone()).collect();
        context.emit_sound(batch, sound, self.upserts);
        Ok(())
    }
}
