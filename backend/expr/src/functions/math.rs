//! Rounding, and the functions of mathematics. Ints and decimals are rounded exactly, never by way of a float.

use std::f64::consts;

use weir_model::{message::message, value::Type};

use super::{Scalar, function};
use crate::{
    Tree,
    decimal::{self, power_of_ten, whole_digits},
    eval::{Out, Outcome, Row, by_row},
};

#[derive(Clone, Copy)]
enum Rounding {
    Nearest,
    Down,
    Up,
    TowardZero,
}

pub fn all() -> Vec<Scalar> {
    let real = |signature, about, sql, value, compute: fn(f64) -> f64| {
        function(signature, about).example(sql, value).fixed(by_row(move |row, out| out.put(compute(row.float(0)))))
    };
    vec![
        rounding(function("round(x: number, places?: int) -> number", "Halves go away from zero."), Rounding::Nearest)
            .example("round(2.01 / 2, 2)", "1.01")
            .mysql("A float's halves go to the even number."),
        rounding(function("trunc(x: number, places?: int) -> number", "Drops digits."), Rounding::TowardZero)
            .alias(&["truncate"])
            .example("trunc(-1.99, 1)", "-1.90"),
        rounding(
            function("floor(x: number) -> number", "Rounds down. `floor(t to hour)` is `date_trunc`."),
            Rounding::Down,
        )
        .example("floor(-1.5)", "-2"),
        rounding(function("ceil(x: number) -> number", "Rounds up. `ceil(t to hour)` is `date_ceil`."), Rounding::Up)
            .alias(&["ceiling"])
            .example("ceil(1.1)", "2"),
        function("abs(x: number) -> number", "Without its sign.").example("abs(-1.50)", "1.50").rows(|row, out| {
            if out.kind == Type::Float { out.put(row.float(0).abs()) } else { out.put(row.number(0).abs()) }
        }),
        function("sign(x: number) -> int", "-1, 0 or 1.").alias(&["signum"]).example("sign(-0.5)", "-1").rows(
            |row, out| {
                let float = i128::from(row.float(0) > 0.0) - i128::from(row.float(0) < 0.0);
                out.put(float + row.number(0).signum())
            },
        ),
        function("gcd(a: int, b: int) -> int", "The greatest common divisor.")
            .example("gcd(12, 18)", "6")
            .rows(|row, out| out.put(gcd(row.number(0), row.number(1)))),
        function("lcm(a: int, b: int) -> int", "The least common multiple.")
            .example("lcm(4, 6)", "12")
            .rows(|row, out| out.put((row.number(0) * row.number(1)).abs() / gcd(row.number(0), row.number(1)).max(1))),
        function("factorial(n: int) -> int", "Of 0 to 20.").example("factorial(5)", "120").rows(|row, out| {
            match row.int(0) {
                count @ 0..=20 => out.put((1..=count).product::<i64>()),
                count => Err(message!("factorial-out-of-range", count)),
            }
        }),
        function("power(x: float, exponent: float) -> float", "`x` to a power.")
            .alias(&["pow"])
            .example("power(2, 10)", "1024")
            .rows(|row, out| out.put(row.float(0).powf(row.float(1)))),
        real("sqrt(x: float) -> float", "The square root.", "sqrt(2.25)", "1.5", f64::sqrt),
        real("cbrt(x: float) -> float", "The cube root.", "cbrt(8)", "2", f64::cbrt),
        real("exp(x: float) -> float", "e to a power.", "exp(0)", "1", f64::exp),
        real("ln(x: float) -> float", "The natural logarithm.", "ln(1)", "0", f64::ln),
        real("log2(x: float) -> float", "The logarithm to base 2.", "log2(8)", "3", f64::log2),
        real("log10(x: float) -> float", "The logarithm to base 10.", "log10(1000)", "3", f64::log10),
        function("log(base?: float, x: float) -> float", "The logarithm, to base 10 unless one is given.")
            .example("log(2, 8)", "3")
            .mysql("`log(x)` is the natural logarithm, as it is on Flink.")
            .rows(|row, out| match (row.count(), row.float(0)) {
                (1, value) => out.put(value.log10()),
                (_, ..=0.0) => Err(message!("logarithm-base-invalid")),
                (_, 2.0) => out.put(row.float(1).log2()),
                (_, base) => out.put(row.float(1).log10() / base.log10()),
            }),
        function("pi() -> float", "π.").example("pi()", "3.141592653589793").rows(|_, out| out.put(consts::PI)),
        function("e() -> float", "Euler's number.")
            .example("e()", "2.718281828459045")
            .rows(|_, out| out.put(consts::E)),
        real("degrees(x: float) -> float", "Radians as degrees.", "degrees(pi())", "180", f64::to_degrees),
        real("radians(x: float) -> float", "Degrees as radians.", "radians(180) = pi()", "true", f64::to_radians),
        real("sin(x: float) -> float", "The sine.", "sin(0)", "0", f64::sin),
        real("cos(x: float) -> float", "The cosine.", "cos(0)", "1", f64::cos),
        real("tan(x: float) -> float", "The tangent.", "tan(0)", "0", f64::tan),
        real("cot(x: float) -> float", "The cotangent.", "round(cot(1), 3)", "0.642", |x| 1.0 / x.tan()),
        real("asin(x: float) -> float", "The inverse sine.", "asin(0)", "0", f64::asin),
        real("acos(x: float) -> float", "The inverse cosine.", "acos(1)", "0", f64::acos),
        real("atan(x: float) -> float", "The inverse tangent.", "atan(0)", "0", f64::atan),
        function("atan2(y: float, x: float) -> float", "The angle of a point.")
            .example("atan2(0, -1) = pi()", "true")
            .rows(|row, out| out.put(row.float(0).atan2(row.float(1)))),
        real("sinh(x: float) -> float", "The hyperbolic sine.", "sinh(0)", "0", f64::sinh),
        real("cosh(x: float) -> float", "The hyperbolic cosine.", "cosh(0)", "1", f64::cosh),
        real("tanh(x: float) -> float", "The hyperbolic tangent.", "tanh(0)", "0", f64::tanh),
        real("asinh(x: float) -> float", "The inverse of `sinh`.", "asinh(0)", "0", f64::asinh),
        real("acosh(x: float) -> float", "The inverse of `cosh`.", "acosh(1)", "0", f64::acosh),
        real("atanh(x: float) -> float", "The inverse of `tanh`.", "atanh(0)", "0", f64::atanh),
    ]
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a.abs() } else { gcd(b, a % b) }
}

fn rounding(scalar: Scalar, how: Rounding) -> Scalar {
    let name = scalar.name();
    let rule = move |operands: Vec<Tree>, _| {
        let kind = match (operands[0].kind, operands.get(1).map_or(Some(0), Tree::as_int)) {
            (kind, _) if matches!(how, Rounding::TowardZero) => kind,
            // The carry may add a digit.
            (kind @ Type::Decimal { scale, .. }, places) => decimal::kind(
                whole_digits(kind) + 1,
                places.map_or(scale, |places| places.clamp(0, scale.into()) as u8),
            ),
            (kind, _) => kind,
        };
        Ok(Tree::typed_call(name, operands, kind))
    };
    scalar.rule(rule).fixed(by_row(move |row, out| round(how, row, out)))
}

fn round(how: Rounding, row: &Row<'_>, out: &mut Out) -> Outcome {
    let places = row.int_or(1, 0).clamp(-400, 400);
    if out.kind == Type::Float {
        return out.put(round_float(how, row.float(0), places as i32));
    }
    let scale = i64::from(row.kind(0).scale());
    let places = places.min(scale);
    let kept = drop_digits(how, row.number(0), scale - places);
    let zeros = (i64::from(out.kind.scale()) - places).min(Type::MAX_PRECISION.into());
    out.put_checked(kept.checked_mul(power_of_ten(zeros as u8)))
}

fn drop_digits(how: Rounding, value: i128, digits: i64) -> i128 {
    if digits > Type::MAX_PRECISION.into() {
        return 0;
    }
    let unit = power_of_ten(digits as u8);
    let (kept, rest) = (value / unit, value % unit);
    kept + match how {
        Rounding::Nearest if rest.abs() >= unit - rest.abs() => rest.signum(),
        Rounding::Down if rest < 0 => -1,
        Rounding::Up if rest > 0 => 1,
        _ => 0,
    }
}

/// Goes by the digits that the float is written with, so that 2.675 rounds to 2.68.
fn round_float(how: Rounding, value: f64, places: i32) -> f64 {
    match (how, places) {
        (Rounding::Down, _) => value.floor(),
        (Rounding::Up, _) => value.ceil(),
        (Rounding::Nearest, 0) => value.round(),
        (Rounding::TowardZero, 0) => value.trunc(),
        _ => {
            let tenths =
                weir_model::number::scaled(zmij::Buffer::new().format_finite(value.abs()).as_bytes(), places + 1);
            // The scaled digits overflow only if the float has no digits left to round at that place.
            let Some(tenths) = tenths else { return value };
            match (drop_digits(how, tenths.value, 1), u8::try_from(places)) {
                (kept, Ok(scale)) => decimal::to_float(kept, scale),
                (kept, Err(_)) => format!("{kept}e{}", -places).parse().unwrap_or(f64::INFINITY),
            }
            .copysign(value)
        }
    }
}
