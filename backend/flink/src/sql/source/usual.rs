//! Shortcuts for times of the usual width, which are cut up by position. Flink works an expression out
//! anew wherever it is named, so the general way costs it many matches for a row.

use super::times::month_number;
use crate::sql::{clock::Clock, text};

const TIME_OF_DAY: &str = r"([01]\d|2[0-3]):[0-5]\d:[0-5]\d";

/// The time in an access log's line.
pub fn logged(line: &str, general: &str) -> String {
    let shape = format!(r"\A[^ \[]+ [^ \[]* [^\[]* \[\d\d/[A-Za-z]{{3}}/\d{{4}}:{TIME_OF_DAY} [+-]\d{{4}}\]");
    let cut = |at: usize, length: usize| format!("SUBSTRING({line}, POSITION('[' IN {line}) + {at}, {length})");
    let date = format!("{} || '-' || {} || '-' || {}", cut(8, 4), month_number(&cut(4, 3)), cut(1, 2));
    let quick = format!("{} - {}", reading(&date, [13, 16, 19].map(|at| cut(at, 2))), offset_of(&cut(22, 5)));
    where_shaped(line, &shape, &quick, general)
}

/// A time in ISO 8601. It may lack an offset only where and while the zone has a steady one.
pub fn iso(time: &str, clock: &Clock, general: &str) -> String {
    let zone = if clock.is_steady() { r"(Z|[+-]\d\d:\d\d)?" } else { r"(Z|[+-]\d\d:\d\d)" };
    let shape = format!(r"\A20[0-3]\d-\d\d-\d\d[T ]{TIME_OF_DAY}(\.\d{{3,}})?{zone}\z");
    let cut = |at: usize, length: usize| format!("SUBSTRING({time}, {at}, {length})");
    let millis = format!("CASE WHEN {} = '.' THEN TRY_CAST({} AS INT) ELSE 0 END", cut(20, 1), cut(21, 3));
    let offset = format!(
        "CASE WHEN RIGHT({time}, 1) = 'Z' THEN 0 WHEN SUBSTRING({time}, CHAR_LENGTH({time}) - 5, 1) IN ('+', '-') \
         THEN {} ELSE {} END",
        offset_of(&format!("REPLACE(RIGHT({time}, 6), ':', '')")),
        clock.shift()
    );
    let quick = format!("{} + {millis} - {offset}", reading(&cut(1, 10), [12, 15, 18].map(|at| cut(at, 2))));
    where_shaped(time, &shape, &quick, general)
}

/// A date in ISO 8601.
pub fn iso_date(date: &str, general: &str) -> String {
    where_shaped(date, r"\A\d{4}-\d\d-\d\d\z", &format!("TRY_CAST({date} AS DATE)"), general)
}

/// The milliseconds of an offset such as `+0530`.
fn offset_of(digits: &str) -> String {
    let number = format!("TRY_CAST({digits} AS INT)");
    format!("(({number} / 100 * 60 + MOD({number}, 100)) * 60000)")
}

/// SQL that computes `quick` where `value` matches the pattern `shape`, and `general` elsewhere.
fn where_shaped(value: &str, shape: &str, quick: &str, general: &str) -> String {
    format!("(CASE WHEN REGEXP({value}, {}) THEN {quick} ELSE {general} END)", text::string(shape))
}

/// In milliseconds, from a date's text and those of the hour, minute and second.
fn reading(date: &str, time: [String; 3]) -> String {
    let [hour, minute, second] = time.map(|digits| format!("TRY_CAST({digits} AS INT)"));
    let midnight = format!("EXTRACT(EPOCH FROM CAST(TRY_CAST({date} AS DATE) AS TIMESTAMP(3)))");
    format!("({midnight} + {hour} * 3600 + {minute} * 60 + {second}) * 1000")
}
