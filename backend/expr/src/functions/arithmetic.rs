//! The operators on numbers. None wraps or gives infinity: a result that its type cannot hold fails the row.

use arrow::{
    array::{ArrayRef, AsArray, Datum},
    compute::kernels::numeric,
    datatypes::{DataType, Decimal128Type, Float64Type},
    error::ArrowError,
};
use weir_columns::data_type;
use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::Tz,
    value::Type,
};

use super::{Scalar, exactly, function, operator};
use crate::{
    Tree, call, cast,
    decimal::{self, whole_digits},
    eval::{Out, Outcome, Row, vectorized},
    typing::{cast_all, is_time},
};

type Whole = fn(&dyn Datum, &dyn Datum) -> Result<ArrayRef, ArrowError>;

pub fn all() -> Vec<Scalar> {
    vec![
        arithmetic(
            operator(
                "a + b",
                "+(a: any, b: any) -> number",
                "The sum. Also a date plus days, and a time plus an interval.",
            ),
            numeric::add,
        )
        .example("timestamp '2024-01-31 08:00' + interval '1' month", "2024-02-29T08:00:00+08:00"),
        arithmetic(
            operator(
                "a - b",
                "-(a: any, b: any) -> number",
                "The difference. That of dates is in days. That of timestamps can be compared with an interval.",
            ),
            numeric::sub,
        )
        .example("date '2024-03-01' - date '2024-02-01'", "29")
        .mysql("Dates are subtracted as numbers such as 20240301."),
        arithmetic(
            operator("a * b", "*(a: any, b: any) -> number", "The product. That of decimals is exact."),
            numeric::mul,
        )
        .example("19.99 * 3", "59.97"),
        arithmetic(
            operator(
                "a / b",
                "/(a: any, b: any) -> number",
                "Two ints give an int, without the fraction. With a decimal and no float it is a decimal of 18 places.",
            ),
            numeric::div,
        )
        .example("2 / 3.0", "0.666666666666666667")
        .mysql("Two ints give a decimal, and a division by zero gives null."),
        arithmetic(
            operator("a % b", "%(a: any, b: any) -> number", "The remainder, with the sign of `a`."),
            numeric::rem,
        )
        .example("-7 % 2", "-1"),
        operator("a div b", "div(a: number, b: number) -> int", "The quotient without its fraction.")
            .example("7.5 div 2", "3")
            .rule(|operands, zone| cast(call("/", operands, zone)?, Type::Int, zone)),
        function("mod(a: number, b: number) -> number", "`a % b`.")
            .example("mod(7, 2)", "1")
            .rule(|operands, zone| call("%", operands, zone)),
        function("pmod(a: int, b: int) -> int", "The remainder that is not negative.")
            .example("pmod(-7, 3)", "2")
            .rows(|row, out| out.put(row.number(0).checked_rem_euclid(row.number(1)).ok_or(DIVISION_BY_ZERO)?)),
        function("negative(x: number) -> number", "`-x`.").example("-(1 + 1)", "-2").rows(|row, out| match out.kind {
            Type::Float => out.put(-row.float(0)),
            _ => out.put(-row.number(0)),
        }),
        operator("a & b", "&(a: int, b: int) -> int", "The bits of both.")
            .example("6 & 3", "2")
            .rows(|row, out| out.put(row.int(0) & row.int(1))),
        operator("a | b", "|(a: int, b: int) -> int", "The bits of either.")
            .example("6 | 3", "7")
            .rows(|row, out| out.put(row.int(0) | row.int(1))),
        operator("a ^ b", "^(a: int, b: int) -> int", "The bits of just one. For a power, use `power`.")
            .example("6 ^ 3", "5")
            .rows(|row, out| out.put(row.int(0) ^ row.int(1))),
        operator("~a", "bit_not(a: int) -> int", "The other bits.")
            .example("~0", "-1")
            .mysql("Bits are those of an unsigned number.")
            .rows(|row, out| out.put(!row.int(0))),
        operator("a << n", "<<(a: int, n: int) -> int", "The bits, moved left by 0 to 63 places.")
            .example("1 << 4", "16")
            .rows(|row, out| out.put(row.int(0) << places(row)?)),
        operator("a >> n", ">>(a: int, n: int) -> int", "The bits, moved right. The sign stays.")
            .example("-16 >> 2", "-4")
            .rows(|row, out| out.put(row.int(0) >> places(row)?)),
    ]
}

const DIVISION_BY_ZERO: Message = message!("division-by-zero");

fn places(row: &Row<'_>) -> Result<i64, Message> {
    Some(row.int(1)).filter(|places| (0..64).contains(places)).ok_or_else(|| message!("shift-out-of-range"))
}

fn arithmetic(scalar: Scalar, whole: Whole) -> Scalar {
    let name = scalar.name();
    let sign = name.as_bytes()[0];
    scalar.rule(move |operands, zone| typed(name, exactly(operands), zone)).kernel(move |operands, kind, setup| {
        // Arrow's kernels are not used where they would truncate a decimal quotient, overflow in a remainder,
        // or give a product another scale.
        let is_arrows = !matches!((kind, sign), (Type::Decimal { .. }, b'/' | b'%'))
            && (sign != b'*' || kind.scale() == operands[0].kind.scale() + operands[1].kind.scale());
        let expected = data_type(kind, setup.zone);
        Ok(vectorized(
            move |_, operands| {
                is_arrows.then(|| whole(operands[0], operands[1]).ok())?.filter(|result| is_sound(result, &expected))
            },
            move |row, out| compute(sign, row, out),
        ))
    })
}

fn is_sound(result: &ArrayRef, expected: &DataType) -> bool {
    result.data_type() == expected
        && match *expected {
            // A fold has no early exit, and so is compiled to vector code.
            DataType::Float64 => {
                let is_plain = |value: &f64| value.is_finite() & (value.to_bits() != (-0.0f64).to_bits());
                result.as_primitive::<Float64Type>().values().iter().fold(true, |all, value| all & is_plain(value))
            }
            DataType::Decimal128(precision @ Type::MAX_PRECISION, _) => {
                result.as_primitive::<Decimal128Type>().validate_decimal_precision(precision).is_ok()
            }
            _ => true,
        }
}

fn typed(name: &str, [a, b]: [Tree; 2], zone: Tz) -> Result<Tree, Problem> {
    let kind_of = |tree: &Tree| if tree.is_bare_null() { Type::Int } else { tree.kind };
    let (left, right) = (kind_of(&a), kind_of(&b));
    let kind = match (left, name, right) {
        (Type::Date, "-", Type::Date) => return call("datediff", vec![a, b], zone),
        (Type::Date, "-", Type::Int) => return call("date_sub", vec![a, b], zone),
        (Type::Date, "+", Type::Int) => return call("date_add", vec![a, b], zone),
        (Type::Int, "+", Type::Date) => return call("date_add", vec![b, a], zone),
        _ if !left.is_number() || !right.is_number() => {
            let remedy = match is_time(left) || is_time(right) {
                true => message!("add-an-interval"),
                false => message!("cast-to-numbers"),
            };
            return Err(Problem::new(message!("operator-types-wrong", name, left, right), remedy));
        }
        (Type::Int, _, Type::Int) => Type::Int,
        (Type::Float, ..) | (.., Type::Float) => Type::Float,
        _ => {
            let exact =
                |tree: Tree| if kind_of(&tree) == Type::Int { cast(tree, decimal::INT, zone) } else { Ok(tree) };
            let (a, b) = (exact(a)?, exact(b)?);
            let (digits, scale) = ([a.kind, b.kind].map(whole_digits), a.kind.scale().max(b.kind.scale()));
            let kind = match name {
                "*" => decimal::product_type(a.kind, b.kind),
                "/" => decimal::quotient_type(&a, &b),
                "%" => decimal::kind(digits[0].min(digits[1]), scale),
                _ => decimal::kind(digits[0].max(digits[1]) + 1, scale),
            };
            return Ok(Tree::typed_call(name, vec![a, b], kind));
        }
    };
    Ok(Tree::typed_call(name, cast_all(vec![a, b], kind, zone)?, kind))
}

fn compute(sign: u8, row: &Row<'_>, out: &mut Out) -> Outcome {
    if matches!(sign, b'/' | b'%') && row.float(1) == 0.0 && row.number(1) == 0 {
        return Err(DIVISION_BY_ZERO);
    }
    if out.kind == Type::Float {
        let (a, b) = (row.float(0), row.float(1));
        return out.put(match sign {
            b'+' => a + b,
            b'-' => a - b,
            b'*' => a * b,
            b'/' => a / b,
            _ => a % b,
        });
    }
    let (a, b) = (row.number(0), row.number(1));
    let [left, right, scale] = [row.kind(0), row.kind(1), out.kind].map(Type::scale);
    let aligned = || (decimal::widened(a, left, scale), decimal::widened(b, right, scale));
    out.put_checked(match (sign, out.kind) {
        (b'+', Type::Int) => Some(a + b),
        (b'-', Type::Int) => Some(a - b),
        (b'*', Type::Int) => Some(a * b),
        (b'/', Type::Int) => Some(a / b),
        (_, Type::Int) => Some(a % b),
        (b'*', _) => decimal::multiply(a, b, left + right - scale),
        (b'/', _) => decimal::divide(a, i32::from(scale) + i32::from(right) - i32::from(left), b),
        _ => match (sign, aligned()) {
            (b'+', (a, b)) => (a + b).to_i128(),
            (b'-', (a, b)) => (a - b).to_i128(),
            (_, (a, b)) => (a % b).to_i128(),
        },
    })
}
