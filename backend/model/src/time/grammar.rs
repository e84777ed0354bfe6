//! The text of times as regular expressions. Rust and Java read these alike, so both engines match the same text.

use std::sync::LazyLock;

use chrono::format::{Item, Pad};

use super::{
    mistakes::{HOURS, MONTHS, WEEKS, YEARS},
    pattern::{Part, Piece, TimePattern},
};
use crate::{message::message, problem::Problem};

/// A regular expression for the whole of a time. Letter case does not count in it.
#[derive(Debug, Clone)]
pub struct Grammar {
    pub regex: String,
    /// What each group holds. A part has several groups where it can stand in several places.
    pub parts: Vec<Part>,
}

const MONTH_NAME: &str = "jan(?:uary)?|feb(?:ruary)?|mar(?:ch)?|apr(?:il)?|may|june?|july?|aug(?:ust)?\
                          |sep(?:t|tember)?|oct(?:ober)?|nov(?:ember)?|dec(?:ember)?";
const WEEKDAY_NAME: &str = "(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*";
const ZONE: &str = r"(?:utc|gmt)?[+-](?:\d{4}|\d\d?(?::\d\d)?)|(?-i:[A-Z][a-z]+/[A-Z][\w/+-]+)|[a-z]{1,5}";

/// Every spelling that has one meaning: the year comes first, or the month has a name.
const ANY_SPELLING: &str = concat!(
    r"(?:<weekday>[.,\s]+)?",
    r"(?:<year>\s*(?:[-/.]|年)\s*(?:<month>|<name>)\s*(?:[-/.]|月)\s*<day>",
    r"|<day>(?:st|nd|rd|th)?[-/.\s]*<name>[-/.,\s]*<year>",
    r"|<name>[-/.\s]*<day>(?:st|nd|rd|th)?(?:[-/,\s]+<year>)?",
    // Digits alone are a time only where they are no likely count of seconds or milliseconds.
    r"|<yyyy><MM><dd>(?:<HH><mm><ss>)?)",
    r"(?:(?:[t_:,\s]|at|日|号)+(?:<HH>|(?:<half>\s*)?",
    r"(?:<hour>(?::|时|点)<minute>(?:(?::|分)<second><fraction>)?(?:分|秒)?\s*<half>?",
    r"|<hour>\s*(?:<half>|时|点)|<HH><mm>(?:<ss><fraction>)?)",
    // JavaScript, Java and Go name the zone again after its offset. C and Java put the year last.
    r"(?:\s*<zone>(?:\s*[(\[][^)\]]*[)\]]|\s+[a-z]{3,5})?)?(?:\s+<year>)?)|\s*(?:日|号))?",
);

impl Grammar {
    pub fn of_any_spelling() -> &'static Self {
        static GRAMMAR: LazyLock<Grammar> = LazyLock::new(|| {
            let mut grammar = Grammar::begin();
            for (at, piece) in ANY_SPELLING.split(['<', '>']).enumerate() {
                match piece {
                    _ if at % 2 == 0 => grammar.regex += piece,
                    "weekday" => grammar.regex += WEEKDAY_NAME,
                    "year" => grammar.group(Part::Year, r"\d{4}"),
                    "yyyy" => grammar.group(Part::Year, r"19\d\d|20\d\d"),
                    "month" => grammar.group(Part::Month, r"\d\d?"),
                    "MM" => grammar.group(Part::Month, r"\d\d"),
                    "name" => grammar.group(Part::MonthName, MONTH_NAME),
                    "day" => grammar.group(Part::Day, r"\d\d?"),
                    "dd" => grammar.group(Part::Day, r"\d\d"),
                    "half" => grammar.group(Part::HalfOfDay, "am|pm|上午|下午"),
                    "hour" => grammar.group(Part::Hour, r"\d\d?"),
                    "HH" => grammar.group(Part::Hour, r"\d\d"),
                    "minute" => grammar.group(Part::Minute, r"\d\d?"),
                    "mm" => grammar.group(Part::Minute, r"\d\d"),
                    "second" => grammar.group(Part::Second, r"\d\d?"),
                    "ss" => grammar.group(Part::Second, r"\d\d"),
                    "fraction" => grammar.fraction_after_point(),
                    "zone" => grammar.group(Part::Zone, ZONE),
                    other => unreachable!("the grammar has no <{other}>"),
                }
            }
            grammar.end()
        });
        &GRAMMAR
    }

    pub(super) fn of_pattern(pattern: &TimePattern) -> Result<Self, Problem> {
        check_is_whole(pattern)?;
        let pieces = &pattern.pieces;
        let is_number = |at: Option<usize>| {
            let piece = at.and_then(|at| pieces.get(at));
            matches!(piece, Some(Piece::Field(_, Item::Numeric(..)) | Piece::Fraction { point: None, .. }))
        };
        // Beside an offset, a zone's name adds nothing.
        let zone = pieces.iter().position(|piece| matches!(piece, Piece::Offset { .. }));
        let zone = zone.or_else(|| pieces.iter().position(|piece| piece.part() == Some(Part::Zone)));
        let mut grammar = Self::begin();
        for (at, piece) in pieces.iter().enumerate() {
            let (after_number, before_number) = (is_number(at.checked_sub(1)), is_number(Some(at + 1)));
            match piece {
                Piece::Text(text) if zone.is_none() && grammar.has_hour() && states_zone(text) => {
                    grammar.regex += r"\s*";
                    grammar.group(Part::Zone, &regex::escape(text.trim()));
                    grammar.regex += r"\s*";
                }
                Piece::Text(text) if text.trim_ascii().is_empty() && after_number && before_number => {
                    grammar.regex += r"\s+";
                }
                Piece::Text(text) => {
                    let words: Vec<_> =
                        text.split(|sign: char| sign.is_ascii_whitespace()).map(regex::escape).collect();
                    grammar.regex += &words.join(r"\s*");
                }
                Piece::Field(Part::WeekdayName, _) => grammar.regex += WEEKDAY_NAME,
                Piece::Field(Part::MonthName, _) => grammar.group(Part::MonthName, MONTH_NAME),
                Piece::Field(Part::HalfOfDay, _) => grammar.group(Part::HalfOfDay, "am|pm|上午|下午"),
                Piece::Field(part, item) => {
                    let zero_padded = matches!(item, Item::Numeric(_, Pad::Zero));
                    grammar.regex += if matches!(item, Item::Numeric(_, Pad::Space)) { " ?" } else { "" };
                    // Where numbers touch, only their widths tell them apart.
                    grammar.group(*part, digits(*part, zero_padded && (after_number || before_number)));
                }
                Piece::Fraction { point: None, digits } => {
                    let digits = digits.unwrap_or(3);
                    grammar.group(Part::Fraction, &format!(r"\d{{{}}}", digits.min(3)));
                    grammar.regex += &r"\d".repeat(digits.saturating_sub(3));
                }
                Piece::Fraction { .. } => grammar.fraction_after_point(),
                _ if zone == Some(at) => {
                    grammar.regex += r"\s*";
                    grammar.group(Part::Zone, ZONE);
                }
                _ => grammar.regex += &format!("(?:{ZONE})"),
            }
        }
        Ok(grammar.end())
    }

    fn begin() -> Self {
        Self { regex: r"(?i)\A\s*".to_owned(), parts: Vec::new() }
    }

    fn end(self) -> Self {
        Self { regex: self.regex + r"\s*\z", ..self }
    }

    fn has_hour(&self) -> bool {
        self.parts.iter().any(|part| HOURS.contains(part))
    }

    fn group(&mut self, part: Part, regex: &str) {
        self.regex += &format!("({regex})");
        self.parts.push(part);
    }

    /// Adds an optional fraction of a second. Its group has the milliseconds; finer digits are cut off.
    fn fraction_after_point(&mut self) {
        self.regex += r"(?:[.,](\d(?:\d\d?)?)\d*)?";
        self.parts.push(Part::Fraction);
    }
}

fn digits(part: Part, full_width: bool) -> &'static str {
    match part {
        Part::Year | Part::WeekYear => r"\d{4}",
        Part::EpochSecond => r"-?\d{1,12}",
        Part::Quarter | Part::WeekdayFromMonday | Part::WeekdayFromSunday => r"\d",
        Part::DayOfYear if full_width => r"\d{3}",
        Part::DayOfYear => r"\d{1,3}",
        Part::YearOfCentury | Part::WeekYearOfCentury => r"\d\d",
        _ if full_width => r"\d\d",
        _ => r"\d\d?",
    }
}

/// Whether a pattern's plain text says which zone its times are in, as the `Z` of `%H:%M:%SZ` does.
fn states_zone(text: &str) -> bool {
    let text = text.trim();
    let offset = text.strip_prefix("GMT").or_else(|| text.strip_prefix("UTC"));
    let is_offset = |text: &str| text.starts_with(['+', '-']) && super::Zone::parse(text).is_ok();
    text == "Z" || offset.map_or(text.len() >= "+0800".len() && is_offset(text), |it| it.is_empty() || is_offset(it))
}

/// Refuses a pattern that skips a larger unit, such as one with minutes but no hour.
fn check_is_whole(pattern: &TimePattern) -> Result<(), Problem> {
    let has = |parts: &[Part]| pattern.has(parts);
    let weekdays = &[Part::WeekdayFromMonday, Part::WeekdayFromSunday];
    let has_day = has(&[Part::Day, Part::DayOfYear]) || has(WEEKS) && has(weekdays);
    let (missing, remedy) = match () {
        () if has(&[Part::EpochSecond]) => return Ok(()),
        () if !has(YEARS) => (message!("part-year"), message!("add-year")),
        () if has(&[Part::Day]) && !has(MONTHS) => (message!("part-month"), message!("add-month")),
        () if !has_day && (has(WEEKS) || has(HOURS)) => (message!("part-day"), message!("add-day")),
        () if has(&[Part::Minute]) && !has(HOURS) => (message!("part-hour"), message!("add-hour")),
        () if has(&[Part::Second]) && !has(&[Part::Minute]) => (message!("part-minute"), message!("add-minute")),
        () if has(&[Part::Hour12]) && !has(&[Part::HalfOfDay]) => (message!("part-am-pm"), message!("add-am-pm")),
        () => return Ok(()),
    };
    Err(Problem::new(message!("pattern-lacks-part", missing), remedy))
}
