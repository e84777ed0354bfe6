//! Converts a window's state of release 0.1.0; see `state::released`.

use weir_expr::{Aggregate, Function, exact_value};
use weir_model::{problem::Problem, value::Type};

use super::{Spec, accumulator::Accumulator, partial::Partial};
use crate::{
    plan::Shape,
    state::{Keys, converted_row, float_order},
};

/// Whether 0.1.0 computed the aggregate's argument as a float. A sketch cannot be converted, so it still takes one.
pub fn adapt(aggregate: &mut Aggregate, input: &Shape) -> Result<bool, Problem> {
    let Some(argument) = aggregate.argument.as_mut().filter(|argument| input.was_float(argument)) else {
        return Ok(false);
    };
    if matches!(aggregate.function, Function::ApproxCountDistinct | Function::ApproxPercentile(_)) {
        *argument = argument.to_float()?;
    }
    Ok(true)
}

impl Spec {
    pub(super) fn argument_types(&self) -> Vec<Type> {
        self.aggregates.iter().map(Aggregate::argument_type).collect()
    }

    pub(super) fn convert(&self, partial: &mut Partial, key: &[Type]) {
        let convert_all = |rows: &mut Keys, kinds: &[Type]| {
            let stored = std::mem::take(rows);
            stored.iter().for_each(|row| rows.push(&converted_row(row, kinds)));
        };
        let kinds = self.argument_types();
        convert_all(&mut partial.keys, key);
        partial.values.iter_mut().zip(&kinds).for_each(|(values, kind)| convert_all(&mut values.encoded, &[*kind]));
        let columns = kinds.iter().zip(&self.were_floats).cycle();
        for (accumulator, (kind, _)) in partial.accumulators.iter_mut().zip(columns).filter(|(_, (_, was))| **was) {
            match accumulator {
                Accumulator::FloatSum { rows, total, error } => {
                    *accumulator =
                        Accumulator::Sum { overflowed: false, rows: *rows, total: exact_value(*total + *error, *kind) };
                }
                Accumulator::Extreme { value, .. } => {
                    *value = exact_value(f64::from_bits(float_order(*value as i64) as u64), *kind);
                }
                _ => {}
            }
        }
    }
}
