//! Exact arithmetic on decimals, which are integers with an implied point, and the types of its results.
//! Wherever digits are dropped, halves round away from zero.

use arrow::datatypes::i256;
use weir_columns::json::write_decimal;
use weir_model::number::scaled;
use weir_model::value::Type;

use crate::{Constant, Form, Tree};

const MAX: u8 = Type::MAX_PRECISION;
/// The places of a quotient, where its whole part leaves room for them.
pub const QUOTIENT_SCALE: u8 = 18;
const MAX_PRODUCT_SCALE: u8 = 24;
/// What an int is where it meets a decimal.
pub const INT: Type = Type::Decimal { precision: 20, scale: 0 };

#[inline]
pub fn power_of_ten(exponent: u8) -> i128 {
    const POWERS: [i128; MAX as usize + 1] = {
        let (mut powers, mut at) = ([1; MAX as usize + 1], 1);
        while at < powers.len() {
            powers[at] = powers[at - 1] * 10;
            at += 1;
        }
        powers
    };
    POWERS[usize::from(exponent)]
}

/// The digits before the point.
pub fn whole_digits(kind: Type) -> u8 {
    if let Type::Decimal { precision, scale } = kind { precision - scale } else { whole_digits(INT) }
}

/// The type with so many digits before and after the point, or as many before it as there is room for.
pub fn kind(whole: u8, scale: u8) -> Type {
    Type::Decimal { precision: (whole + scale).clamp(1, MAX), scale }
}

pub fn product_type(a: Type, b: Type) -> Type {
    let (whole, exact) = (whole_digits(a) + whole_digits(b) + 1, a.scale() + b.scale());
    // A quotient is rounded already. Keeping every place of its products would leave no room before the point.
    if exact > MAX || exact > MAX_PRODUCT_SCALE && (a.is_quotient() || b.is_quotient()) {
        return kind(whole, exact.min(a.scale().max(b.scale()).max(QUOTIENT_SCALE)));
    }
    kind(whole, exact)
}

pub fn quotient_type(dividend: &Tree, divisor: &Tree) -> Type {
    // Only a divisor below 1 makes a number larger.
    let is_at_least_one = magnitude(divisor).is_some_and(|digits| digits > 0);
    let growth = if is_at_least_one { 0 } else { divisor.kind.scale() };
    let room = MAX.saturating_sub(most_whole_digits(dividend) + growth);
    Type::Decimal { precision: MAX, scale: room.clamp(Type::MIN_QUOTIENT_SCALE, QUOTIENT_SCALE) }
}

/// The digits before the point of a constant.
fn magnitude(tree: &Tree) -> Option<u8> {
    let digits = match &tree.form {
        Form::Constant(Constant::Int(value)) => value.to_string(),
        Form::Constant(Constant::Decimal(digits)) => digits.clone(),
        _ => return None,
    };
    Some(digits.trim_start_matches(['-', '0']).split('.').next()?.len() as u8)
}

/// Like [`whole_digits`], but it knows that `price * 100` needs only three more than `price`.
pub fn most_whole_digits(tree: &Tree) -> u8 {
    fn bound(tree: &Tree, depth: u8) -> u8 {
        let digits = match tree.as_call().filter(|_| depth > 0) {
            Some(("cast", [int])) if int.kind == Type::Int => 19,
            Some(("*", [a, b])) => bound(a, depth - 1) + bound(b, depth - 1),
            Some(("+" | "-", [a, b])) => bound(a, depth - 1).max(bound(b, depth - 1)) + 1,
            _ => magnitude(tree).unwrap_or(MAX),
        };
        digits.min(whole_digits(tree.kind))
    }
    bound(tree, 5)
}

fn wide_power(exponent: u8) -> Option<i256> {
    i256::from_i128(10).checked_pow(exponent.into())
}

/// `a / b`, rounded. `b` is not zero.
fn divide_wide(a: i256, b: i256) -> Option<i128> {
    let (quotient, rest) = (a.checked_div(b)?, a.checked_rem(b)?.wrapping_abs());
    let away = if a.is_negative() == b.is_negative() { i256::ONE } else { i256::MINUS_ONE };
    (if rest >= b.wrapping_abs() - rest { quotient + away } else { quotient }).to_i128()
}

/// `a * 10^shift / b`, rounded. `None` if that is too large.
#[inline]
pub fn divide(a: i128, shift: i32, b: i128) -> Option<i128> {
    if let Some(a) =
        u8::try_from(shift).ok().filter(|shift| *shift <= MAX).and_then(|it| a.checked_mul(power_of_ten(it)))
    {
        let (quotient, rest) = (a.checked_div(b)?, (a % b).unsigned_abs());
        return Some(quotient + if rest >= b.unsigned_abs() - rest { a.signum() * b.signum() } else { 0 });
    }
    let (a, b, power) = (i256::from_i128(a), i256::from_i128(b), wide_power(shift.unsigned_abs().try_into().ok()?)?);
    if shift < 0 { divide_wide(a, b.checked_mul(power)?) } else { divide_wide(a.checked_mul(power)?, b) }
}

/// `a * b`, without its last `dropped` digits.
pub fn multiply(a: i128, b: i128, dropped: u8) -> Option<i128> {
    divide_wide(i256::from_i128(a).checked_mul(i256::from_i128(b))?, wide_power(dropped)?)
}

/// A number of `from` places as one of `to` places, which are at least as many.
pub fn widened(value: i128, from: u8, to: u8) -> i256 {
    i256::from_i128(value) * i256::from_i128(power_of_ten(to - from))
}

/// Text as a number of `scale` places. `None` if it is no number, or too large.
pub fn read(text: &str, scale: u8) -> Option<i128> {
    let number = scaled(text.as_bytes(), scale.into())?;
    if number.exact {
        return Some(number.value);
    }
    let tenths = scaled(text.trim_start_matches('-').as_bytes(), i32::from(scale) + 1)?.value;
    Some((tenths + 5) / 10 * if text.starts_with('-') { -1 } else { 1 })
}

/// The digits, as an output writes them.
pub fn write(value: i128, kind: Type) -> String {
    let mut digits = Vec::new();
    write_decimal(value, kind, &mut digits);
    digits.into_iter().map(char::from).collect()
}

/// The nearest float.
pub fn to_float(value: i128, scale: u8) -> f64 {
    // A division rounds only once if both of its numbers are exact.
    if value.unsigned_abs() < 1 << f64::MANTISSA_DIGITS && scale <= 22 {
        return value as f64 / power_of_ten(scale) as f64;
    }
    format!("{value}e-{scale}").parse().unwrap_or_default()
}

/// A float as a decimal of `scale` places. It goes by the float's printed digits, so that 2.675 rounds to 2.68.
pub fn from_float(value: f64, scale: u8) -> Option<i128> {
    read(zmij::Buffer::new().format_finite(value), scale)
}

/// The constant that a number's digits stand for: an int, else a decimal, else a float.
pub fn literal(text: &str) -> Option<Tree> {
    if let Ok(value) = text.parse() {
        return Some(Tree::int(value));
    }
    let (mantissa, exponent) = text.split_once(['e', 'E']).unwrap_or((text, "0"));
    let places = mantissa.split_once('.').map_or(0, |(_, fraction)| fraction.len()) as i64;
    let exact = || {
        let scale = u8::try_from(places.checked_sub(exponent.parse().ok()?)?).ok().filter(|scale| *scale <= MAX)?;
        let value = read(text, scale)?;
        let precision = (value.unsigned_abs().checked_ilog10().unwrap_or(0) as u8 + 1).max(scale);
        let kind = Type::Decimal { precision, scale };
        (precision <= MAX).then(|| Tree::constant(Constant::Decimal(write(value, kind)), kind))
    };
    let float = || text.parse().ok().filter(|value: &f64| value.is_finite());
    exact().or_else(|| Some(Tree::constant(Constant::Float(float()?.to_bits()), Type::Float)))
}
