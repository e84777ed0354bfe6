//! Text to an instant or a date.

use std::{hash::BuildHasher, sync::LazyLock};

use chrono::{NaiveDate, NaiveTime, Weekday, format::Parsed};
use regex::bytes::{CaptureLocations, Regex, RegexBuilder};

use super::{DAY, Grammar, INSTANTS, Millis, Part, TimePattern, Tz, Zone, ZoneCache, directives::EXAMPLES, iso};
use crate::{
    message::{Message, message},
    number::scaled,
    problem::Problem,
};

const EPOCH_UNITS: [(&str, i32); 4] = [("epoch_s", 3), ("epoch_ms", 0), ("epoch_us", -3), ("epoch_ns", -6)];
const MAX_TIME_BYTES: usize = 256;
const RECENT_ANSWERS: usize = 256;

/// How times are written: what a field's `format` says.
#[derive(Debug, Clone)]
pub enum TimeFormat {
    /// Every spelling that has one meaning.
    Any,
    /// A count since 1970, with the power of ten that turns its unit into milliseconds.
    Epoch(i32),
    Pattern(Grammar),
}

impl TimeFormat {
    pub fn new(format: Option<&str>) -> Result<Self, Problem> {
        let Some(format) = format else { return Ok(Self::Any) };
        if let Some((_, scale)) = EPOCH_UNITS.iter().find(|(name, _)| *name == format) {
            return Ok(Self::Epoch(*scale));
        }
        // A single word, such as `unix` or `iso8601`, was not meant as a pattern.
        let is_word = format.chars().all(|sign| sign.is_ascii_alphanumeric() || sign == '_');
        if is_word && !format.to_lowercase().contains("yy") && !format.contains("uu") {
            let remedy = message!("use-time-format", examples = EXAMPLES);
            return Err(Problem::new(message!("time-format-invalid", format), remedy));
        }
        Grammar::of_pattern(&TimePattern::new(format)?).map(Self::Pattern)
    }
}

/// What a clock read, and how far it was ahead of UTC if the text says so.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Reading {
    pub local: Millis,
    pub offset: Option<Millis>,
}

/// Reads the times of one column. Those that state no zone are in the reader's.
#[derive(Debug, Clone)]
pub struct TimeReader {
    format: TimeFormat,
    /// The format as the user wrote it.
    written: Option<String>,
    zone: ZoneCache,
    pattern: Option<Regex>,
    groups: Option<CaptureLocations>,
    /// A grammar is slow to apply, and a log repeats each second many times.
    recent: Vec<(Vec<u8>, Option<Reading>)>,
    last_minute: iso::LastMinute,
}

impl TimeReader {
    pub fn new(format: Option<&str>, zone: Tz) -> Result<Self, Problem> {
        let (written, format) = (format.map(str::to_owned), TimeFormat::new(format)?);
        let pattern = if let TimeFormat::Pattern(grammar) = &format { Some(compile(grammar)) } else { None };
        Ok(Self { format, written, pattern, ..Self::of_text(zone) })
    }

    /// A reader for times without a `format`, which takes every unambiguous spelling.
    pub fn of_text(zone: Tz) -> Self {
        let (written, pattern, groups, recent, last_minute) = Default::default();
        Self { format: TimeFormat::Any, written, zone: ZoneCache::new(zone), pattern, groups, recent, last_minute }
    }

    /// The milliseconds in one unit, if the format is an epoch in seconds or milliseconds. For a caller that reads
    /// plain digits itself.
    #[inline(always)]
    pub fn millis_per_unit(&self) -> Option<Millis> {
        let TimeFormat::Epoch(scale @ 0..) = self.format else { return None };
        Some(if scale == 0 { 1 } else { 1000 })
    }

    #[inline]
    pub fn instant(&mut self, text: &[u8]) -> Option<Millis> {
        let Reading { local, offset } = self.read(text)?;
        Some(offset.map_or_else(|| self.zone.instant_of(local), |offset| local - offset))
    }

    /// The date of that time in the reader's zone, in days since 1970.
    #[inline]
    pub fn day(&mut self, text: &[u8]) -> Option<i32> {
        let Reading { local, offset } = self.read(text)?;
        Some(offset.map_or(local.div_euclid(DAY) as i32, |offset| self.zone.day_of(local - offset)))
    }

    /// The date in days since 1970, but only if the time is a midnight: in the reader's zone, or else in the text's.
    #[inline]
    pub fn exact_day(&mut self, text: &[u8]) -> Option<i32> {
        let Reading { local, offset } = self.read(text)?;
        let in_zone = offset.map(|offset| local - offset).map(|instant| instant + self.zone.offset_at(instant));
        Some((in_zone.into_iter().chain([local]).find(|local| local % DAY == 0)? / DAY) as i32)
    }

    /// Whether `text` is a date alone, with no time of day.
    pub fn is_bare_date(&mut self, text: &[u8]) -> bool {
        self.matched(text).is_some_and(|mut parts| !parts.any(|(part, _)| matches!(part, Part::Hour | Part::Hour12)))
    }

    /// Why `text` could not be read, worded to follow a quotation of it.
    #[cold]
    pub fn complaint(&self, text: &str) -> Message {
        let (mut reader, text) = (self.clone(), text.trim_ascii().as_bytes());
        if reader.read(text).is_some() {
            return message!("date-would-lose-time");
        }
        let zone = reader.matched(text).and_then(|mut parts| parts.find(|(part, _)| *part == Part::Zone));
        if let Some((_, name)) = zone.filter(|(_, name)| Zone::in_a_time(name, self.zone.zone).is_none()) {
            return message!("zone-in-time-unclear", name);
        }
        let day_or_month_first = text.iter().position(|sign| b"-/.".contains(sign)).is_some_and(|at| at <= 2);
        match &self.written {
            Some(format) => message!("time-not-in-format", format),
            None if scaled(text, 0).is_some() => {
                message!("time-unit-not-guessed")
            }
            None if day_or_month_first && text[0].is_ascii_digit() => {
                message!("time-day-unclear")
            }
            None => message!("time-not-usual"),
        }
    }

    #[inline(always)]
    fn read(&mut self, text: &[u8]) -> Option<Reading> {
        let text = text.trim_ascii();
        let reading = match self.format {
            TimeFormat::Any => iso::read(text, &mut self.last_minute).or_else(|| self.remembered(text))?,
            TimeFormat::Epoch(scale) => Reading { local: scaled(text, scale)?.value.try_into().ok()?, offset: Some(0) },
            TimeFormat::Pattern(_) => self.remembered(text)?,
        };
        INSTANTS.contains(&reading.local).then_some(reading)
    }

    fn remembered(&mut self, text: &[u8]) -> Option<Reading> {
        self.recent.resize_with(RECENT_ANSWERS, Default::default);
        let slot = foldhash::fast::FixedState::default().hash_one(text) as usize % RECENT_ANSWERS;
        if self.recent[slot].0 != text {
            (text.len() <= MAX_TIME_BYTES).then(|| text.clone_into(&mut self.recent[slot].0))?;
            let zone = self.zone.zone;
            self.recent[slot].1 = self.matched(text).and_then(|parts| assemble(parts, zone));
        }
        self.recent[slot].1
    }

    /// The parts that the grammar finds in `text`.
    fn matched<'a>(&mut self, text: &'a [u8]) -> Option<impl Iterator<Item = (Part, &'a str)>> {
        static ANY_SPELLING: LazyLock<Regex> = LazyLock::new(|| compile(Grammar::of_any_spelling()));
        let regex = self.pattern.get_or_insert_with(|| ANY_SPELLING.clone());
        let groups = self.groups.get_or_insert_with(|| regex.capture_locations());
        regex.captures_read(groups, text)?;
        let grammar =
            if let TimeFormat::Pattern(grammar) = &self.format { grammar } else { Grammar::of_any_spelling() };
        let text = str::from_utf8(text).ok()?;
        let found = move |(group, part): (usize, &Part)| groups.get(group).map(|(from, to)| (*part, &text[from..to]));
        Some((1..).zip(&grammar.parts).filter_map(found))
    }
}

fn compile(grammar: &Grammar) -> Regex {
    RegexBuilder::new(&grammar.regex).unicode(false).build().expect("a grammar is made of valid pieces")
}

/// Puts the matched parts of a time together. Chrono checks that they agree, and that the day exists. The smallest
/// parts may be left out.
fn assemble<'a>(parts: impl Iterator<Item = (Part, &'a str)>, own_zone: Tz) -> Option<Reading> {
    let mut date = Parsed::new();
    let (mut hour, mut afternoon, mut minute, mut second, mut millis) = (0, None, 0, 0, 0);
    let (mut zone, mut epoch) = (None, None);
    for (part, text) in parts {
        let number = text.parse::<i64>().unwrap_or_default();
        match part {
            Part::Year => date.set_year(number).ok()?,
            Part::Century => date.set_year_div_100(number).ok()?,
            Part::YearOfCentury => date.set_year_mod_100(number).ok()?,
            Part::WeekYear => date.set_isoyear(number).ok()?,
            Part::WeekYearOfCentury => date.set_isoyear_mod_100(number).ok()?,
            Part::Quarter => date.set_quarter(number).ok()?,
            Part::Month => date.set_month(number).ok()?,
            Part::MonthName => {
                date.set_month(text[..3].parse::<chrono::Month>().ok()?.number_from_month().into()).ok()?
            }
            Part::IsoWeek => date.set_isoweek(number).ok()?,
            Part::WeekFromSunday => date.set_week_from_sun(number).ok()?,
            Part::WeekFromMonday => date.set_week_from_mon(number).ok()?,
            Part::Day => date.set_day(number).ok()?,
            Part::DayOfYear => date.set_ordinal(number).ok()?,
            Part::WeekdayName => {}
            Part::WeekdayFromMonday => date.set_weekday(Weekday::try_from((number - 1) as u8).ok()?).ok()?,
            Part::WeekdayFromSunday => date.set_weekday(Weekday::try_from(number as u8).ok()?.pred()).ok()?,
            Part::Hour | Part::Hour12 => hour = number,
            Part::HalfOfDay => afternoon = Some(text.starts_with(['p', 'P', '下'])),
            Part::Minute => minute = number,
            Part::Second => second = number,
            Part::Fraction => millis = number * 10i64.pow(3 - text.len() as u32),
            Part::Zone => zone = Some(Zone::in_a_time(text, own_zone)?),
            Part::EpochSecond => epoch = Some(number),
        }
    }
    if let Some(seconds) = epoch {
        return Some(Reading { local: seconds * 1000 + millis, offset: Some(0) });
    }
    if (date.day(), date.ordinal(), date.weekday()) == (None, None, None) {
        let first_month = date.quarter().map_or(1, |quarter| quarter * 3 - 2);
        date.set_month(date.month().unwrap_or(first_month).into()).and(date.set_day(1)).ok()?;
    }
    let hour = match afternoon {
        Some(false) if hour > 12 => return None,
        Some(afternoon) if hour <= 12 => hour % 12 + if afternoon { 12 } else { 0 },
        _ => hour,
    };
    let midnight = date.to_naive_date().ok()?.and_time(NaiveTime::MIN).and_utc().timestamp_millis();
    // A leap second stays in its minute.
    let within_minute = (second * 1000 + millis).min(59_999);
    let since_midnight = (hour * 60 + minute) * 60_000 + within_minute;
    // ISO 8601 lets a day end at 24:00.
    let local = (since_midnight <= DAY && minute < 60 && second <= 60).then_some(midnight + since_midnight)?;
    Some(Reading { local, offset: zone.map(|zone| local - zone.instant_of(local)) })
}

/// Reads one moment in any spelling that has one meaning.
pub fn parse_moment(zone: Tz, text: &str) -> Option<Millis> {
    TimeReader::of_text(zone).instant(text.as_bytes())
}

/// Reads one date in any spelling that has one meaning. A time other than midnight is no date.
pub fn parse_date(zone: Tz, text: &str) -> Option<NaiveDate> {
    NaiveDate::from_epoch_days(TimeReader::of_text(zone).exact_day(text.as_bytes())?)
}
