//! What release 0.1.0 computed as a float and is exact now: quotients of decimals, `floor`, `ceil` and `trunc` of
//! an int, `sign`, and whatever is computed from those. Its stored state is converted with this knowledge.

use sqlparser::ast::{BinaryOperator, Expr};
use weir_model::{
    problem::Problem,
    time::Tz,
    value::{Column, Type},
};

use crate::{Expression, Library, Tree, cast, decimal, sql};

impl Expression {
    /// Whether the result is exact now and was a float in 0.1.0. `columns` have the types that 0.1.0 gave them.
    pub fn was_float(&self, columns: &[Column]) -> bool {
        let released = || released_tree(&sql::parse_expression(&self.text, columns)?, columns, self.zone);
        is_exact(self.kind()) && sql::with_deep_stack(released).is_ok_and(|tree| tree.kind == Type::Float)
    }
}

fn is_exact(kind: Type) -> bool {
    kind.is_number() && kind != Type::Float
}

fn released_tree(syntax: &Expr, columns: &[Column], zone: Tz) -> Result<Tree, Problem> {
    let mut resolve = |part: &Expr| {
        let tree = match part {
            Expr::Identifier(name) => {
                let index = columns.iter().position(|column| column.name == name.value);
                return Ok(index.map(|index| Tree::column(index, columns[index].kind)));
            }
            // The parts below are bound by a recursive call. Its root is left to the binder, or the recursion would not
            // end.
            _ if std::ptr::eq(part, syntax) => return Ok(None),
            Expr::BinaryOp { op: BinaryOperator::Divide, .. }
            | Expr::Floor { .. }
            | Expr::Ceil { .. }
            | Expr::Function(_) => released_tree(part, columns, zone)?,
            _ => return Ok(None),
        };
        Ok(Some(tree))
    };
    let tree = sql::bind(syntax, &mut resolve, zone, &Library::default())?;
    let was_float = match syntax {
        Expr::BinaryOp { op: BinaryOperator::Divide, .. } => matches!(tree.kind, Type::Decimal { .. }),
        Expr::Floor { .. } | Expr::Ceil { .. } => tree.kind == Type::Int,
        Expr::Function(function) => match function.name.to_string().to_lowercase().as_str() {
            "trunc" | "signum" => tree.kind == Type::Int,
            _ => false,
        },
        _ => false,
    };
    if was_float { cast(tree, Type::Float, zone) } else { Ok(tree) }
}

/// The number of `kind`, without its point, that a stored float stood for.
///
/// A float is only near a quotient such as 19.99 / 3. The simplest fraction that is as near is that quotient
/// itself, so the stored value still equals the one that the same row gives now.
pub fn exact_value(float: f64, kind: Type) -> i128 {
    let scale = kind.scale();
    let (mut last, mut best, mut rest) = ((0.0, 1.0), (1.0, 0.0), float.abs());
    // The steps of a continued fraction, for as long as floats hold its integers exactly.
    while best.0 * best.1 < 1e15 && rest.is_finite() {
        let whole = rest.floor();
        (last, best, rest) = (best, (whole * best.0 + last.0, whole * best.1 + last.1), 1.0 / (rest - whole));
        if (best.0 / best.1 - float.abs()).abs() <= float.abs() * 2.0 * f64::EPSILON {
            return decimal::divide(best.0.copysign(float) as i128, scale.into(), best.1 as i128).unwrap_or(i128::MAX);
        }
    }
    decimal::from_float(float, scale).unwrap_or(i128::MAX)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_stored_quotient_becomes_the_one_that_its_row_gives_now() {
        let kind = Type::Decimal { precision: 38, scale: 18 };
        for cents in (-2_000_000..2_000_000).step_by(997).chain([0]) {
            for count in [1, 2, 3, 7, 12, 100, 365] {
                let stored = cents as f64 / 100.0 / count as f64;
                assert_eq!(Some(exact_value(stored, kind)), decimal::divide(cents, 16, count), "{cents} / {count}");
            }
        }
    }
}
