//! Times as outputs and messages write them.

use chrono::{Datelike, NaiveDate};

use super::{DAY, INSTANTS, LAST_READING, Millis, Tz, ZoneCache};

/// Writes RFC 3339. It remembers the last date, which the next row nearly always shares.
#[derive(Debug, Clone)]
pub struct TimeWriter {
    zone: ZoneCache,
    date: Option<(i64, [u8; 10])>,
}

#[inline(always)]
fn two_digits(value: i64) -> [u8; 2] {
    [b'0' + (value / 10 % 10) as u8, b'0' + (value % 10) as u8]
}

impl TimeWriter {
    pub fn new(zone: Tz) -> Self {
        Self { zone: ZoneCache::new(zone), date: None }
    }

    #[inline]
    pub fn write_date(&mut self, day: i64, out: &mut Vec<u8>) {
        let (_, text) = self.date.filter(|(known, _)| *known == day).unwrap_or_else(|| {
            let date = NaiveDate::from_epoch_days(day as i32).unwrap_or_default();
            let [[c1, c2], [y1, y2], [m1, m2], [d1, d2]] =
                [date.year() / 100, date.year(), date.month() as i32, date.day() as i32]
                    .map(|part| two_digits(part.into()));
            *self.date.insert((day, [c1, c2, y1, y2, b'-', m1, m2, b'-', d1, d2]))
        });
        out.extend_from_slice(&text);
    }

    #[inline]
    pub fn write_instant(&mut self, instant: Millis, out: &mut Vec<u8>) {
        // RFC 3339 has no seconds in an offset, which zones had before they were standardised.
        // Nor has it a year 10000, so the last hours before that take a smaller offset.
        let minutes = (self.zone.offset_at(instant) / 60_000).min((LAST_READING - instant).div_euclid(60_000));
        let local = instant + minutes * 60_000;
        let (seconds, millis) = (local.rem_euclid(DAY) / 1000, local.rem_euclid(1000));
        let [[h1, h2], [m1, m2], [s1, s2]] = [seconds / 3600, seconds / 60 % 60, seconds % 60].map(two_digits);
        self.write_date(local.div_euclid(DAY), out);
        out.extend_from_slice(&[b'T', h1, h2, b':', m1, m2, b':', s1, s2]);
        if millis != 0 {
            let [tens, ones] = two_digits(millis);
            out.extend_from_slice(&[b'.', b'0' + (millis / 100) as u8, tens, ones]);
        }
        if minutes == 0 {
            return out.push(b'Z');
        }
        let [[h1, h2], [m1, m2]] = [minutes.abs() / 60, minutes.abs() % 60].map(two_digits);
        out.extend_from_slice(&[if minutes < 0 { b'-' } else { b'+' }, h1, h2, b':', m1, m2]);
    }
}

/// One instant in RFC 3339, with the zone's offset.
pub fn rfc3339(zone: Tz, instant: Millis) -> String {
    let mut text = Vec::with_capacity(32);
    TimeWriter::new(zone).write_instant(instant.clamp(*INSTANTS.start(), *INSTANTS.end()), &mut text);
    String::from_utf8(text).expect("it is ASCII")
}
