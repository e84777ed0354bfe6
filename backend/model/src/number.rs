//! Decimal text to integers, never by way of a float.

/// A number as a count of some decimal unit.
pub struct Scaled {
    /// Rounded down.
    pub value: i128,
    pub exact: bool,
}

/// A number such as `-12.5e3`, times ten to the power of `scale`. `None` if it is no number, or too large.
#[inline]
pub fn scaled(text: &[u8], scale: i32) -> Option<Scaled> {
    let (negative, text) = match text {
        [b'-', rest @ ..] => (true, rest),
        [b'+', rest @ ..] => (false, rest),
        _ => (false, text),
    };
    let (mantissa, exponent) = match text.iter().position(|byte| matches!(byte, b'e' | b'E')) {
        Some(at) => (&text[..at], str::from_utf8(&text[at + 1..]).ok()?.parse::<i32>().ok()?),
        None => (text, 0),
    };
    let (whole, fraction) = match mantissa.iter().position(|byte| *byte == b'.') {
        Some(at) => (&mantissa[..at], &mantissa[at + 1..]),
        None => (mantissa, &[][..]),
    };
    if whole.is_empty() && fraction.is_empty() {
        return None;
    }
    let mut places_left = whole.len() as i64 + i64::from(exponent) + i64::from(scale);
    let (mut value, mut exact) = (0i128, true);
    for byte in whole.iter().chain(fraction) {
        let digit = char::from(*byte).to_digit(10)?;
        if places_left > 0 {
            value = (value <= i128::MAX / 10).then(|| value * 10)?.checked_add(digit.into())?;
        } else {
            exact &= digit == 0;
        }
        places_left -= 1;
    }
    if places_left > 0 && value != 0 {
        value = value.checked_mul(10i128.checked_pow(places_left.try_into().ok()?)?)?;
    }
    Some(Scaled { value: if negative { -value - i128::from(!exact) } else { value }, exact })
}
