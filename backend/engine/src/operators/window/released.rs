//! Converts a window's state of release 0.1.0; see `state::released`.

use weir_expr::exact_value;
use weir_model::value::Type;
use weir_plan::WindowCall;

use super::{Spec, accumulator::Accumulator, partial::Partial};
use crate::state::{Keys, converted_row, float_order};

impl Spec {
    pub(super) fn argument_types(&self) -> Vec<Type> {
        self.aggregates.iter().map(WindowCall::argument_type).collect()
    }

    pub(super) fn convert(&self, partial: &mut Partial, key: &[Type]) {
        let convert_all = |rows: &mut Keys, kinds: &[Type]| {
            let stored = std::mem::take(rows);
            stored.iter().for_each(|row| rows.push(&converted_row(row, kinds)));
        };
        let kinds = self.argument_types();
        convert_all(&mut partial.keys, key);
        partial.values.iter_mut().zip(&kinds).for_each(|(values, kind)| convert_all(&mut values.encoded, &[*kind]));
        let columns = kinds.iter().zip(&self.aggregates).cycle();
        for (accumulator, (kind, _)) in
            partial.accumulators.iter_mut().zip(columns).filter(|(_, (_, call))| call.was_float)
        {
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
