//! Patterns that are valid, but almost surely mean something else than their author thinks: Java's letters in
//! the wrong case, and the directives of MySQL that strftime reads differently.

use super::{
    directives::{Directive, EXAMPLES},
    pattern::{Part, Piece},
};
use crate::problem::Problem;

pub(super) const YEARS: &[Part] = &[Part::Year, Part::YearOfCentury, Part::WeekYear, Part::WeekYearOfCentury];
pub(super) const MONTHS: &[Part] = &[Part::Month, Part::MonthName];
pub(super) const WEEKS: &[Part] = &[Part::IsoWeek, Part::WeekFromSunday, Part::WeekFromMonday];
pub(super) const HOURS: &[Part] = &[Part::Hour, Part::Hour12];

pub(super) fn check(pattern: &str, directives: &[Directive<'_>]) -> Result<(), Problem> {
    if directives.iter().all(|directive| directive.piece.part().is_none()) {
        return Err(Problem::new(format!("`{pattern}` names no part of a time"), EXAMPLES));
    }
    (0..directives.len()).find_map(|at| mistake(directives, at)).map_or(Ok(()), Err)
}

fn mistake(directives: &[Directive<'_>], at: usize) -> Option<Problem> {
    let Directive { written, piece } = &directives[at];
    let is = |other: &Directive<'_>, parts: &[Part]| other.piece.part().is_some_and(|part| parts.contains(&part));
    // In another directive: the parts of a shorthand such as `%D` belong together.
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
            ("the year of the week, which is another around New Year", "write the date as yyyy-MM-dd")
        }
        (Part::DayOfYear, _) if java && beside(MONTHS) => ("the day of the year", "write dd for the day of the month"),
        (Part::Hour12, _) if java && !beside(&[Part::HalfOfDay]) => {
            ("the hour from 1 to 12", "write HH for 0 to 23, or add `a` for AM and PM")
        }
        (Part::Hour, "HH") if after.starts_with("24") || after.starts_with("12") => {
            ("the hour from 0 to 23, and takes no number", "write the time as HH:mm:ss")
        }
        (Part::Minute, _) if in_a_date && !beside(MONTHS) && !follows(HOURS) => match java {
            true => ("the minute", "write MM for the month"),
            false => ("the minute", "write %m for the month, or %B for its name"),
        },
        (Part::Month, _) if follows(HOURS) && matches!(before, "" | ":") && !beside(&[Part::Minute]) => {
            ("the month", if java { "write mm for the minute" } else { "write %M for the minute" })
        }
        (Part::Fraction, _) if java && follows(&[Part::Minute]) => {
            ("a fraction of a second", "write ss for the second")
        }
        (Part::EpochSecond, _) if follows(&[Part::Minute]) => ("the seconds since 1970", "write %S for the second"),
        (_, "%h") if after.starts_with(':') || beside(MONTHS) => ("the month's name", "write %H or %I for the hour"),
        (_, "%c") if in_a_date => ("a whole date and time", "write %-m for the month"),
        (_, "%D") if in_a_date || beside(MONTHS) => ("a whole date", "write %-d for the day"),
        (_, "%x" | "%v") if in_a_date => ("a whole date", "write %G for the year of the week, and %V for the week"),
        (_, "%X") if beside(WEEKS) && !beside(YEARS) => ("a time of day", "write %G for the year of the week"),
        (_, "%u") if beside(YEARS) && !beside(WEEKS) && !beside(&[Part::Day]) => {
            ("the day of the week", "write %G-%V for the year and its week")
        }
        (_, "%W") if after.starts_with(',') && beside(&[Part::Day]) => ("the week", "write %A for the day's name"),
        _ => return None,
    };
    Some(Problem::new(format!("`{written}` is {meaning}"), remedy))
}
