//! `:from`, `:to` and `:date` in a query.

use std::ops::Range;

pub const NAMES: [&str; 3] = ["from", "to", "date"];

/// Where each parameter stands, and its place in [`NAMES`]. Quoted text, comments and `::` casts hold none.
fn find(query: &str, backslash_escapes: bool) -> Vec<(Range<usize>, usize)> {
    let bytes = query.as_bytes();
    let after = |from: usize, end: &str| query[from..].find(end).map_or(bytes.len(), |at| from + at + end.len());
    let (mut found, mut at) = (Vec::new(), 0);
    while at < bytes.len() {
        at = match bytes[at..] {
            [quote @ (b'\'' | b'"' | b'`'), ..] => {
                let mut end = at + 1;
                while end < bytes.len() && bytes[end] != quote {
                    end += if backslash_escapes && bytes[end] == b'\\' { 2 } else { 1 };
                }
                end + 1
            }
            [b'-', b'-', ..] => after(at, "\n"),
            [b'/', b'*', ..] => after(at + 2, "*/"),
            [b':', b':', ..] => at + 2,
            [b':', ..] => {
                let word = query[at + 1..].split(|c: char| !c.is_alphanumeric() && c != '_').next().unwrap_or("");
                let end = at + 1 + word.len();
                found.extend(NAMES.iter().position(|name| *name == word).map(|name| (at..end, name)));
                end
            }
            _ => at + 1,
        };
    }
    found
}

/// Which of [`NAMES`] the query uses.
pub fn used(query: &str) -> [bool; 3] {
    let found = [find(query, false), find(query, true)].concat();
    [0, 1, 2].map(|name| found.iter().any(|(_, other)| *other == name))
}

/// The query with `literals` in place of [`NAMES`]. They are made from dates, never from a user's text.
pub(super) fn fill(query: &str, backslash_escapes: bool, literals: &[String; 3]) -> String {
    let mut filled = query.to_owned();
    for (span, name) in find(query, backslash_escapes).into_iter().rev() {
        filled.replace_range(span, &literals[name]);
    }
    filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_bare_parameters_are_filled() {
        let literals = ["F", "T", "D"].map(String::from);
        let query =
            "select '城:to', a::date, :from::date /* :to */ -- :date\n, :today, \":to\" where x<:to and d=:date";
        let filled = "select '城:to', a::date, F::date /* :to */ -- :date\n, :today, \":to\" where x<T and d=D";
        assert_eq!(fill(query, false, &literals), filled);
        assert_eq!(fill(r"'it\'s :to' :to", true, &literals), r"'it\'s :to' T");
        assert_eq!(fill(r"'c:\' :to 'open", false, &literals), r"'c:\' T 'open");
    }
}
