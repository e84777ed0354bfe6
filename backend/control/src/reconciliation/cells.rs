//! One spelling for each value, whichever type and zone it came in, and when two values agree.

use std::{borrow::Cow, str::FromStr};

use bigdecimal::BigDecimal;
use weir_connectors::offline::ColumnKind;
use weir_model::{
    message::{Message, message},
    reconciliation::Tolerance,
    time::{Millis, TimeReader, Tz, rfc3339},
};

/// Longer numbers are compared as text, since arithmetic on them has no bound.
const MAX_NUMBER_BYTES: usize = 400;

/// Converts the cells of one column of one side to a canonical text, their spelling, so that both sides compare.
pub(super) struct Speller {
    kind: ColumnKind,
    /// Times without an offset are in the side's zone.
    times: TimeReader,
    /// Dates are in the reconciliation's zone.
    days: TimeReader,
    zone: Tz,
    /// The last time read and its spelling, cached because neighbouring rows mostly share their time.
    last_time: (String, String),
}

impl Speller {
    pub fn new(kind: ColumnKind, side_zone: Tz, zone: Tz) -> Self {
        let (times, days) = (TimeReader::of_text(side_zone), TimeReader::of_text(zone));
        Self { kind, times, days, zone, last_time: Default::default() }
    }

    /// A time is spelled as its milliseconds.
    pub fn spell<'a>(&'a mut self, text: &'a str) -> Result<Cow<'a, str>, Message> {
        Ok(match self.kind {
            ColumnKind::Exact | ColumnKind::Float => {
                let spelled = exact(text);
                let number: f64 = spelled.parse().map_err(|_| unreadable(text, message!("expected-number")))?;
                if self.kind == ColumnKind::Exact { spelled } else { (number + 0.0).to_string().into() }
            }
            ColumnKind::Date | ColumnKind::Timestamp => {
                if self.last_time.0 != text || text.is_empty() {
                    let instant = self.instant(text).ok_or_else(|| unreadable(text, message!("expected-time")))?;
                    self.last_time = (text.to_owned(), instant.to_string());
                }
                self.last_time.1.as_str().into()
            }
            // Neither side has types, but a time with a time of day cannot be anything else.
            ColumnKind::Text if text.contains(':') => {
                self.instant(text).map_or(text.into(), |instant| rfc3339(self.zone, instant).into())
            }
            ColumnKind::Text => text.into(),
        })
    }

    fn instant(&mut self, text: &str) -> Option<Millis> {
        let is_a_day = !text.contains(':') && self.days.is_bare_date(text.as_bytes());
        if is_a_day { &mut self.days } else { &mut self.times }.instant(text.as_bytes())
    }
}

fn unreadable(text: &str, wanted: Message) -> Message {
    let start = &text[..text.floor_char_boundary(100)];
    message!("cell-unreadable", text = start, wanted)
}

fn decimal(text: &str) -> Option<BigDecimal> {
    let tame =
        text.len() <= MAX_NUMBER_BYTES && text.split_once(['e', 'E']).is_none_or(|(_, exponent)| exponent.len() <= 4);
    BigDecimal::from_str(text).ok().filter(|_| tame)
}

/// A number without needless digits. Text that is no number stays as it is.
fn exact(text: &str) -> Cow<'_, str> {
    let text = text.trim();
    let digits = text.strip_prefix('-').unwrap_or(text);
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let plain = whole.starts_with(|c| matches!(c, '1'..='9'))
        && whole.bytes().chain(fraction.bytes()).all(|c| c.is_ascii_digit());
    match text {
        _ if plain && digits.contains('.') => text.trim_end_matches('0').trim_end_matches('.').into(),
        _ if plain => text.into(),
        "t" | "true" | "True" | "TRUE" => "1".into(),
        "f" | "false" | "False" | "FALSE" => "0".into(),
        _ => decimal(text).map_or(text.into(), |number| number.normalized().to_plain_string().into()),
    }
}

/// Whether a cell of a `ready_when` query says yes.
pub(super) fn is_true(cell: Option<&str>) -> bool {
    cell.is_some_and(|text| !matches!(&*exact(text), "0" | ""))
}

/// Whether two values from a [`Speller`] are equal or within the tolerance, which for times is in milliseconds.
pub(super) fn agree(realtime: Option<&str>, offline: Option<&str>, tolerance: Tolerance) -> bool {
    let within = || {
        let (realtime, offline) = (decimal(realtime?)?, decimal(offline?)?);
        let bound = |bound: Option<f64>| decimal(&bound?.to_string());
        let relative = bound(tolerance.relative).map(|share| share * offline.abs());
        Some((realtime - offline).abs() <= bound(tolerance.absolute).max(relative)?)
    };
    realtime == offline || within().unwrap_or(false)
}

/// A spelled value as people read it.
pub(super) fn shown(kind: ColumnKind, spelled: &str, zone: Tz) -> String {
    const MAX_SHOWN_BYTES: usize = 256;
    match (kind, spelled.parse().map(|instant| rfc3339(zone, instant))) {
        (ColumnKind::Timestamp, Ok(time)) => time,
        (ColumnKind::Date, Ok(time)) => time.split_once("T00:00:00").map_or(time.clone(), |(date, _)| date.to_owned()),
        _ => spelled[..spelled.floor_char_boundary(MAX_SHOWN_BYTES)].to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn spelled(kind: ColumnKind, text: &str) -> String {
        Speller::new(kind, Tz::Asia__Shanghai, Tz::Asia__Shanghai).spell(text).unwrap().into_owned()
    }

    #[test]
    fn equal_values_are_spelled_alike() {
        let midnight =
            ["2026-03-01", "20260301", "2026/3/1", "1 Mar 2026", "2026-03-01 00:00", "2026-03-01 00:00:00+08"];
        let elsewhere = ["2026-02-28T16:00:00Z", "2026-02-28 11:00:00.000-0500", "2026-03-01 00:00:00.0004"];
        for (kind, texts, expected) in [
            (ColumnKind::Exact, &["100", "100.00", "1e2", "+100", "0100", " 100 "][..], "100"),
            (ColumnKind::Exact, &["0", "-0.0", "0.000", "f", "false"], "0"),
            (ColumnKind::Exact, &["-0.50", "-.5", "-5e-1"], "-0.5"),
            (ColumnKind::Exact, &["9007199254740993", "9007199254740993.0"], "9007199254740993"),
            (ColumnKind::Exact, &["1e999999999"], "1e999999999"),
            (ColumnKind::Float, &["3.3333333333333333333", "3.3333333333333335"], "3.3333333333333335"),
            (ColumnKind::Timestamp, &midnight, "1772294400000"),
            (ColumnKind::Timestamp, &elsewhere, "1772294400000"),
            (ColumnKind::Text, &["2026-03-01 00:00:00", "2026-02-28T16:00:00Z"], "2026-03-01T00:00:00+08:00"),
            (ColumnKind::Text, &["1.10"], "1.10"),
        ] {
            texts.iter().for_each(|text| assert_eq!(spelled(kind, text), expected, "{text}"));
        }
    }

    #[test]
    fn a_spelling_that_could_be_misread_is_an_error() {
        for (kind, texts) in [
            (ColumnKind::Timestamp, ["1772294400", "01/03/26", "26/3/1 08:00", "01/03/2026"]),
            (ColumnKind::Exact, ["1,234.5", "(3.25)", "#N/A", "１２"]),
            (ColumnKind::Float, ["1,5", "3.25-", "12%", "¥20"]),
        ] {
            texts.iter().for_each(|text| assert!(Speller::new(kind, Tz::UTC, Tz::UTC).spell(text).is_err(), "{text}"));
        }
    }

    #[test]
    fn a_tolerance_includes_its_bound_and_never_forgives_a_null() {
        let (relative, absolute) =
            (Tolerance { relative: Some(0.001), absolute: None }, Tolerance { relative: None, absolute: Some(0.1) });
        assert!(agree(Some("100.1"), Some("100"), relative) && !agree(Some("100.11"), Some("100"), relative));
        assert!(agree(Some("1.1"), Some("1"), absolute) && !agree(Some("0.89"), Some("1"), absolute));
        assert!(!agree(None, Some("0"), absolute) && agree(None, None, absolute));
        assert!(!agree(Some("9007199254740993"), Some("9007199254740992"), Tolerance::default()));
    }
}
