//! Converts the state of release 0.1.0, which held some exact numbers as floats: see `Expression::was_float`.

use std::borrow::Cow;

use weir_columns::Cell;
use weir_expr::exact_value;
use weir_model::value::Type;

use super::{decode, encode};

/// A stored cell, as one of the type that its column has now.
pub fn converted(cell: Cell<'_>, kind: Type) -> Cell<'_> {
    match (cell, kind) {
        (Cell::Float(value), Type::Int | Type::Decimal { .. }) => Cell::number(exact_value(value, kind)),
        _ => cell,
    }
}

/// The same for a row of encoded cells.
pub fn converted_row<'a>(cells: &'a [u8], kinds: &[Type]) -> Cow<'a, [u8]> {
    if kinds.is_empty() || !decode(cells).any(|cell| matches!(cell, Cell::Float(_))) {
        return cells.into();
    }
    let mut bytes = Vec::new();
    decode(cells).zip(kinds).for_each(|(cell, kind)| encode(converted(cell, *kind), &mut bytes));
    bytes.into()
}
