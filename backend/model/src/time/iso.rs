//! ISO 8601 read by position. Nearly all times are written so, and this is far quicker than the grammar.

use chrono::{NaiveDate, NaiveTime};

use super::{Millis, reader::Reading};

/// The number that a few digits spell.
#[inline(always)]
fn plain_int(digits: &[u8]) -> Option<i64> {
    digits.first()?;
    digits.iter().try_fold(0, |sum, byte| byte.is_ascii_digit().then(|| sum * 10 + i64::from(byte - b'0')))
}

#[inline(always)]
fn two(tens: u8, ones: u8) -> Option<i64> {
    plain_int(&[tens, ones])
}

#[inline(always)]
fn clock(hour: i64, minute: i64) -> Option<Millis> {
    (hour < 24 && minute < 60).then_some((hour * 60 + minute) * 60_000)
}

fn midnight(text: &[u8]) -> Option<Millis> {
    let &[y1, y2, y3, y4, b'-', m1, m2, b'-', d1, d2] = text else { return None };
    let date = NaiveDate::from_ymd_opt(plain_int(&[y1, y2, y3, y4])? as i32, two(m1, m2)? as u32, two(d1, d2)? as u32)?;
    Some(date.and_time(NaiveTime::MIN).and_utc().timestamp_millis())
}

fn minute(text: &[u8; 16]) -> Option<Millis> {
    let &[ref date @ .., b'T' | b't' | b' ', h1, h2, b':', m1, m2] = text else { return None };
    Some(midnight(date)? + clock(two(h1, h2)?, two(m1, m2)?)?)
}

/// The text and the value of the last time up to its minute, which the next row nearly always shares.
pub(super) type LastMinute = Option<([u8; 16], Millis)>;

/// `2024-02-03`, then optionally `T` or a space, `08:00`, `:00`, `.250` and an offset.
#[inline(always)]
pub(super) fn read(text: &[u8], last: &mut LastMinute) -> Option<Reading> {
    let Some((head, rest)) = text.split_first_chunk() else {
        return Some(Reading { local: midnight(text)?, offset: None });
    };
    let minute = match last {
        Some((known, minute)) if known == head => *minute,
        _ => last.insert((*head, minute(head)?)).1,
    };
    let (second, rest) = match *rest {
        [b':', s1, s2, ref rest @ ..] => (Some(two(s1, s2)?), rest),
        _ => (None, rest),
    };
    let (millis, rest) = match rest {
        [b'.' | b',', rest @ ..] if second.is_some() => {
            let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
            let digit = |at: usize| digits.get(at).map_or(0, |byte| i64::from(byte - b'0'));
            (digits.first().map(|_| digit(0) * 100 + digit(1) * 10 + digit(2))?, rest)
        }
        _ => (0, rest),
    };
    let offset = match rest.trim_ascii_start() {
        [] => None,
        b"Z" | b"z" | b"UTC" => Some(0),
        &[sign @ (b'+' | b'-'), h1, h2, ref minutes @ ..] => {
            let minutes = match *minutes {
                [] => 0,
                [b':', m1, m2] | [m1, m2] => two(m1, m2)?,
                _ => return None,
            };
            Some(clock(two(h1, h2)?, minutes)? * if sign == b'-' { -1 } else { 1 })
        }
        _ => return None,
    };
    // A leap second stays in its minute.
    let within_minute = Some(second.unwrap_or(0)).filter(|second| *second <= 60)? * 1000 + millis;
    Some(Reading { local: minute + within_minute.min(59_999), offset })
}
