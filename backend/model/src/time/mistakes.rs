//! Patterns that are valid, but almost surely mean something else than their author thinks: Java's letters in
//! the wrong case, and the directives of MySQL that strftime reads differently.

use super::{
    directives::{Directive, EXAMPLES},
    pattern::{Part, Piece},
};
use crate::{message::message, problem::Problem};

pub(super) const YEARS: &[Part] = &[Part::Year, Part::YearOfCentury, Part::WeekYear, Part::WeekYearOfCentury];
pub(super) const MONTHS: &[Part] = &[Part::Month, Part::MonthName];
pub(super) const WEEKS: &[Part] = &[Part::IsoWeek, Part::WeekFromSunday, Part::WeekFromMonday];
pub(super) const HOURS: &[Part] = &[Part::Hour, Part::Hour12];

pub(super) fn check(pattern: &str, directives: &[Directive<'_>]) -> Result<(), Problem> {
    if directives.iter().all(|directive| directive.piece.part().is_none()) {
        return Err(Problem::new(message!("pattern-without-parts", pattern), EXAMPLES));
    }
    (0..directives.len()).find_map(|at| mistake(directives, at)).map_or(Ok(()), Err)
}

fn mistake(directives: &[Directive<'_>], at: usize) -> Option<Problem> {
    let Directive { written, piece } = &directives[at];
    let is = |other: &Directive<'_>, parts: &[Part]| other.piece.part().is_some_and(|part| parts.contains(&part));
    // Whether another directive has one of these parts. Those from the same shorthand, such as `%D`, do not count.
    let beside = |parts: &[Part]| directives.iter().any(|other| other.written != *written && is(other, parts));
    let previous = directives[..at].iter().rev().find(|other| other.piece.part().is_some());
    let follows = |parts: &[Part]| previous.is_some_and(|previous| is(previous, parts));
    let text = |at: Option<usize>| match at.and_then(|at| directives.get(at)) {
        Some(Directive { piece: Piece::Text(text), .. }) => text.as_str(),
        _ => "",
    };
    let (before, after) = (text(at.checked_sub(1)), text(Some(at + 1)));
    let in_a_date = beside(YEARS) || beside(&[Part::Day]);
    let java = !written.starts_with('%');

    let (meaning, remedy) = match (piece.part()?, *written) {
        (Part::WeekYear | Part::WeekYearOfCentury, _) if java && !beside(WEEKS) => {
            (message!("meaning-week-year"), message!("write-date-pattern"))
        }
        (Part::DayOfYear, _) if java && beside(MONTHS) => {
            (message!("meaning-day-of-year"), message!("write-day-of-month"))
        }
        (Part::Hour12, _) if java && !beside(&[Part::HalfOfDay]) => {
            (message!("meaning-hour-of-12"), message!("write-hour-of-24"))
        }
        (Part::Hour, "HH") if after.starts_with("24") || after.starts_with("12") => {
            (message!("meaning-hour-of-24"), message!("write-clock-pattern"))
        }
        (Part::Minute, _) if in_a_date && !beside(MONTHS) && !follows(HOURS) => match java {
            true => (message!("meaning-minute"), message!("write-month-letters")),
            false => (message!("meaning-minute"), message!("write-percent-month")),
        },
        (Part::Month, _) if follows(HOURS) && matches!(before, "" | ":") && !beside(&[Part::Minute]) => (
            message!("meaning-month"),
            if java { message!("write-minute-letters") } else { message!("write-percent-minute") },
        ),
        (Part::Fraction, _) if java && follows(&[Part::Minute]) => {
            (message!("meaning-fraction"), message!("write-second-letters"))
        }
        (Part::EpochSecond, _) if follows(&[Part::Minute]) => {
            (message!("meaning-epoch-seconds"), message!("write-percent-second"))
        }
        (_, "%h") if after.starts_with(':') || beside(MONTHS) => {
            (message!("meaning-month-name"), message!("write-percent-hour"))
        }
        (_, "%c") if in_a_date => (message!("meaning-date-and-time"), message!("write-unpadded-month")),
        (_, "%D") if in_a_date || beside(MONTHS) => (message!("meaning-date"), message!("write-unpadded-day")),
        (_, "%x" | "%v") if in_a_date => (message!("meaning-date"), message!("write-week-year-and-week")),
        (_, "%X") if beside(WEEKS) && !beside(YEARS) => (message!("meaning-time-of-day"), message!("write-week-year")),
        (_, "%u") if beside(YEARS) && !beside(WEEKS) && !beside(&[Part::Day]) => {
            (message!("meaning-weekday"), message!("write-year-week"))
        }
        (_, "%W") if after.starts_with(',') && beside(&[Part::Day]) => {
            (message!("meaning-week"), message!("write-weekday-name"))
        }
        _ => return None,
    };
    Some(Problem::new(message!("pattern-sign-means", written, meaning), remedy))
}
