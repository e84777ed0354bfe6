//! Parts of the SQL that only make it quicker. They are no part of its meaning, so a job keeps its state
//! when one is added. In the text they stand between two signs that users' text cannot bring.

use super::text;

const OPEN: char = '\u{1}';
const CLOSE: char = '\u{2}';

fn mark(sql: &str) -> String {
    format!("{OPEN}{}{CLOSE}", taken(sql))
}

/// The SQL to run.
pub fn taken(sql: &str) -> String {
    sql.replace([OPEN, CLOSE], "")
}

/// The SQL that says what is meant.
pub fn left_out(sql: &str) -> String {
    sql.split([OPEN, CLOSE]).step_by(2).collect()
}

/// `quick` has the value of `general` where `condition` holds.
pub fn when(condition: &str, quick: &str, general: &str) -> String {
    format!("{}{general}{}", mark(&format!("(CASE WHEN {condition} THEN {quick} ELSE ")), mark(" END)"))
}

/// A mended way of reading a field, in place of the `released` one. Such a fix costs a job no state, as on the
/// embedded engine. `mended` puts other SQL around the text that it is given.
pub fn mended(released: &str, mended: impl FnOnce(&str) -> String) -> String {
    let sql = mended("\0");
    let (before, after) = sql.split_once('\0').expect("the released SQL is used");
    format!("{}{released}{}", mark(before), mark(after))
}

/// A group of a pattern that can match only once. `REGEXP_EXTRACT` would compile the pattern for each row.
pub fn extract(text: &str, pattern: &str, group: usize) -> String {
    format!("REGEXP_EXTRACT{}({text}, {}, {group}){}", mark("_ALL"), text::string(pattern), mark("[1]"))
}
