//! Text to an instant or a date. Flink's own parsers follow the JVM's locale and pass over offsets, so the
//! text is taken apart by the same regular expression as on the embedded engine.

use indexmap::IndexMap;
use weir_model::{
    message::message,
    problem::Problem,
    time::{Grammar, Part, TimeFormat, Tz, abbreviations},
};

use crate::sql::{clock, expression::unchecked, text};

const KNOWN_PARTS: [Part; 12] = [
    Part::Year,
    Part::YearOfCentury,
    Part::Month,
    Part::MonthName,
    Part::Day,
    Part::Hour,
    Part::Hour12,
    Part::HalfOfDay,
    Part::Minute,
    Part::Second,
    Part::Fraction,
    Part::Zone,
];

pub fn instant(text: &str, format: Option<&str>, zone: Tz) -> Result<String, Problem> {
    Ok(match &TimeFormat::new(format)? {
        TimeFormat::Epoch(scale) => epoch(text, *scale),
        TimeFormat::Any => Spelling::new(text, Grammar::of_any_spelling())?.instant(zone),
        TimeFormat::Pattern(grammar) => Spelling::new(text, grammar)?.instant(zone),
    })
}

/// A date is written as a midnight, either of the topology's zone or of the text's own.
pub fn date(text: &str, format: Option<&str>, zone: Tz) -> Result<String, Problem> {
    Ok(match &TimeFormat::new(format)? {
        TimeFormat::Epoch(scale) => {
            let instant = epoch(text, *scale);
            let (utc, local) = (clock::reading(&instant), clock::local(&instant));
            format!("CAST(CASE WHEN MOD(EXTRACT(EPOCH FROM {utc}), 86400) = 0 THEN {utc} ELSE {local} END AS DATE)")
        }
        TimeFormat::Any => Spelling::new(text, Grammar::of_any_spelling())?.date(zone),
        TimeFormat::Pattern(grammar) => Spelling::new(text, grammar)?.date(zone),
    })
}

fn epoch(text: &str, scale: i32) -> String {
    let factor = match scale {
        0 => String::new(),
        1.. => format!(" * 1{}", "0".repeat(scale as usize)),
        _ => format!(" * 0.{}1", "0".repeat(-scale as usize - 1)),
    };
    format!("CAST(TRY_CAST({text} AS DECIMAL(28, 9)){factor} AS BIGINT)")
}

/// The parts of a text. Flink matches anew wherever a part is named, so each is named as seldom as can be.
struct Spelling<'a> {
    text: &'a str,
    grammar: &'a Grammar,
}

impl<'a> Spelling<'a> {
    fn new(text: &'a str, grammar: &'a Grammar) -> Result<Self, Problem> {
        match grammar.parts.iter().all(|part| KNOWN_PARTS.contains(part)) {
            true => Ok(Self { text, grammar }),
            false => Err(unchecked(message!("unchecked-time-pattern"))),
        }
    }

    /// The SQL for a part's text, which is null where a time leaves it out. `None` if every time does.
    fn part(&self, wanted: &[Part]) -> Option<String> {
        let Grammar { regex, parts } = self.grammar;
        let groups: Vec<usize> = (1..).zip(parts).filter(|(_, part)| wanted.contains(part)).map(|it| it.0).collect();
        Some(match groups[..] {
            [] => return None,
            [group] => text::extract(self.text, regex, group),
            // Flink extracts only one group, so an added group repeats, by backreferences, whichever of these matched.
            _ => {
                let again: Vec<_> = groups.iter().map(|group| format!(r"\{group}")).collect();
                text::extract(self.text, &format!(r"(?={regex})(?s:.*?)({})", again.join("|")), parts.len() + 1)
            }
        })
    }

    fn number(&self, wanted: &[Part], default: u8) -> String {
        self.part(wanted).map_or(default.to_string(), |digits| format!("COALESCE(CAST({digits} AS INT), {default})"))
    }

    /// The SQL for the year, as text. It is null for a text that is no time.
    fn year(&self) -> String {
        self.part(&[Part::Year]).unwrap_or_else(|| {
            let digits = self.part(&[Part::YearOfCentury]).unwrap_or_default();
            format!("CAST(MOD(CAST({digits} AS INT) + 30, 100) + 1970 AS STRING)")
        })
    }

    /// The `DATE` as it is written.
    fn own_date(&self) -> String {
        let named = self.part(&[Part::MonthName]).map(|name| month_number(&format!("LEFT({name}, 3)")));
        let month = first_of([self.part(&[Part::Month]), named], "'1'");
        let day = first_of([self.part(&[Part::Day])], "'1'");
        format!("TRY_CAST({} || '-' || {month} || '-' || {day} AS DATE)", self.year())
    }

    fn hour(&self) -> String {
        let hour = self.number(&[Part::Hour, Part::Hour12], 0);
        let Some(half) = self.part(&[Part::HalfOfDay]) else { return hour };
        let afternoon = format!("CASE WHEN REGEXP({half}, '[pP下]') THEN 12 ELSE 0 END");
        format!("(MOD({hour}, CASE WHEN {half} IS NULL THEN 100 ELSE 12 END) + {afternoon})")
    }

    /// The SQL for the zone that the text states, in Java's spelling, or else for `own`.
    fn zone(&self, own: Tz) -> String {
        let stated = self.part(&[Part::Zone]);
        let abbreviated = stated.as_ref().map(|name| {
            let mut known = IndexMap::new();
            for (name, offset) in abbreviations(own) {
                let (sign, minutes) = (if offset < 0 { '-' } else { '+' }, offset.abs() / 60_000);
                known.entry(name.clone()).or_insert(format!("{name}={sign}{:02}{:02}", minutes / 60, minutes % 60));
            }
            format!("STR_TO_MAP('{}')[UPPER({name})]", Vec::from_iter(known.into_values()).join(","))
        });
        // `gmt+8:00` becomes `+08:00`.
        let spelt_out = stated.map(|name| {
            format!(r"REGEXP_REPLACE(REGEXP_REPLACE({name}, '(?i)\A(utc|gmt)', ''), '(?<=\A[+-])(?=\d:)', '0')")
        });
        first_of([abbreviated, spelt_out], &text::string(own.name()))
    }

    /// The SQL for the instant. Like Weir, Java takes the earlier of a repeated hour, and moves a skipped one forward.
    /// Flink counts seconds between instants in 32 bits, so they are counted from the year's start.
    fn instant(&self, zone: Tz) -> String {
        let (date, hour, minute) = (self.own_date(), self.hour(), self.number(&[Part::Minute], 0));
        let reading =
            format!("CAST({date} AS STRING) || ' ' || CAST({hour} AS STRING) || ':' || CAST({minute} AS STRING)");
        let to_the_minute = format!("TO_TIMESTAMP_LTZ({reading}, 'u-M-d H:m', {})", self.zone(zone));
        let new_year = format!("{} || '-01-01 00:00:00'", self.year());
        let seconds = format!(
            "EXTRACT(EPOCH FROM TRY_CAST({new_year} AS TIMESTAMP(3))) \
             + TIMESTAMPDIFF(SECOND, TO_TIMESTAMP_LTZ({new_year}, 'u-M-d H:m:s', 'Z'), {to_the_minute})"
        );
        let millis = self.part(&[Part::Fraction]).map(|digits| format!("CAST(RPAD({digits}, 3, '0') AS INT)"));
        let (second, millis) = (self.number(&[Part::Second], 0), first_of([millis], "0"));
        format!("(({seconds}) * 1000 + LEAST({second} * 1000 + {millis}, 59999))")
    }

    fn date(&self, zone: Tz) -> String {
        if !self.grammar.parts.contains(&Part::Zone) {
            return self.own_date();
        }
        let (hour, minute, in_zone) = (self.hour(), self.number(&[Part::Minute], 0), clock::date(&self.instant(zone)));
        format!("CASE WHEN {hour} + {minute} = 0 THEN {} ELSE {in_zone} END", self.own_date())
    }
}

/// The first of the values that is not null.
fn first_of<const N: usize>(values: [Option<String>; N], otherwise: &str) -> String {
    match Vec::from_iter(values.into_iter().flatten()).join(", ") {
        values if values.is_empty() => otherwise.to_owned(),
        values => format!("COALESCE({values}, {otherwise})"),
    }
}

/// As text, from the first three letters of its English name.
pub fn month_number(name: &str) -> String {
    format!("CAST(POSITION(LOWER({name}) IN '..janfebmaraprmayjunjulaugsepoctnovdec') / 3 AS STRING)")
}
