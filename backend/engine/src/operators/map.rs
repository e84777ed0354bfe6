//! `map`: columns computed from the input row, and a choice among them.

use weir_expr::{Expression, Failures};
use weir_model::{fault::Fault, topology::Map};

use super::{Make, Operator, Planned, Planning, make};
use crate::{
    batch::Batch,
    plan::Shape,
    runtime::{Context, Side},
};

pub fn plan(options: &Map, input: &Shape, planning: &mut Planning<'_>) -> Option<Planned> {
    let (mut all, mut sources, mut expressions) =
        (input.clone(), (0..input.columns.len()).collect::<Vec<_>>(), Vec::new());
    for (name, sql) in &options.set {
        let Some(expression) = planning.check(input.compile(&format!("set.{name}"), sql)) else { continue };
        let at = all.position(name).unwrap_or_else(|| {
            all.push(name, expression.kind(), 0, false);
            sources.push(0);
            sources.len() - 1
        });
        (all.columns[at].kind, all.meanings[at], all.implicit[at]) =
            (expression.kind(), input.meaning(&expression), false);
        all.were_floats.extend(input.was_float(&expression).then_some(all.meanings[at]));
        sources[at] = input.columns.len() + expressions.len();
        expressions.push(expression);
    }
    if expressions.len() < options.set.len() {
        return None;
    }
    let kept = options
        .keep
        .as_ref()
        .map_or_else(|| all.visible(), |names| all.find_all("keep", names, &mut planning.problems));
    planning.refuse_if(
        options.keep.as_ref().is_some_and(Vec::is_empty),
        "keep",
        "it keeps no column",
        "name some, or leave it out to keep all",
    );
    let still_implicit = (0..all.columns.len()).filter(|column| all.implicit[*column] && !kept.contains(column));
    let mut shape = Shape { columns: Vec::new(), meanings: Vec::new(), implicit: Vec::new(), ..all.clone() };
    let mut order = Vec::new();
    for column in kept.iter().copied().chain(still_implicit) {
        shape.push(&all.columns[column].name, all.columns[column].kind, all.meanings[column], !kept.contains(&column));
        order.push(sources[column]);
    }
    let reads = expressions.iter().flat_map(Expression::reads).copied().collect();
    let mapper = Mapper { expressions, order, changing: input.is_changing() };
    Some(Planned { reads, ..Planned::simple(shape, None, make(move |_| mapper.clone())) })
}

/// Only puts the columns in another order.
pub fn select(order: Vec<usize>) -> Make {
    make(move |_| Mapper { expressions: Vec::new(), order: order.clone(), changing: false })
}

#[derive(Clone)]
struct Mapper {
    expressions: Vec<Expression>,
    /// Each output column's place among the input's columns and then the expressions.
    order: Vec<usize>,
    changing: bool,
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
        context.emit_sound(batch, sound, self.changing);
        Ok(())
    }
}
