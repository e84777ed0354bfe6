//! Functions that find and cut out parts of text. Places count characters, from 1.

use weir_model::{message::message, problem::Problem, time::Tz, value::Type};

use super::{Scalar, function};
use crate::{
    Tree,
    eval::{Out, Outcome, Row},
};

pub fn all() -> Vec<Scalar> {
    vec![
        function("substr(s: string, from: int, length?: int) -> string", "Also `substring(s from 2 for 3)`.")
            .alias(&["substring", "mid"])
            .example("substr('abcde', 2, 3)", "bcd")
            .mysql("A negative `from` counts from the end, and 0 gives no text. Here a negative constant is refused: use `right`.")
            .rule(refuse_place_from_the_end)
            .rows(substr),
        function("left(s: string, count: int) -> string", "The first characters; for a negative count, all but the last.")
            .example("left('abcde', 2)", "ab")
            .mysql("A negative count gives no text.")
            .rows(|row, out| out.put(prefix(row.text(0), from_either_end(row.text(0), row.int(1))))),
        function("right(s: string, count: int) -> string", "The last characters; for a negative count, all but the first.")
            .example("right('abcde', 2)", "de")
            .mysql("A negative count gives no text.")
            .rows(|row, out| {
                let text = row.text(0);
                out.put(after(text, text.chars().count().saturating_sub(from_either_end(text, row.int(1)))))
            }),
        function("overlay(s: string, new: string, from: int, length?: int) -> string", "Written `overlay(s placing new from 2 for 3)`.")
            .example("overlay('13812345678' placing '****' from 4)", "138****5678")
            .rows(overlay),
        function("trim(s: string, characters?: string) -> string", "Without spaces, or any of the characters, at its ends. Also `trim(leading '0' from s)`.")
            .alias(&["btrim"])
            .example("trim('-+a-', '+-')", "a")
            .mysql("`trim('ab' from s)` removes the whole text `ab`, not each of its characters.")
            .rows(|row, out| trim(row, out, |text, set| text.trim_matches(|sign| set.contains(sign)))),
        function("ltrim(s: string, characters?: string) -> string", "`trim`, at the start only.")
            .example("ltrim('007', '0')", "7")
            .rows(|row, out| trim(row, out, |text, set| text.trim_start_matches(|sign| set.contains(sign)))),
        function("rtrim(s: string, characters?: string) -> string", "`trim`, at the end only.")
            .example("rtrim('/a/', '/')", "/a")
            .rows(|row, out| trim(row, out, |text, set| text.trim_end_matches(|sign| set.contains(sign)))),
        function("split_part(s: string, separator: string, n: int) -> string", "The `n`th part, from 1 or from -1 for the last; else empty text.")
            .example("split_part('/a?b', '?', 1)", "/a")
            .rows(split_part),
        function("split_index(s: string, separator: string, n: int) -> string", "The `n`th part, from 0; else null.")
            .example("split_index('a/b/c', '/', 1)", "b")
            .rows(|row, out| {
                let at = usize::try_from(row.int(2)).ok().filter(|_| !row.text(0).is_empty());
                out.put(at.and_then(|at| parts(row.text(0), row.text(1)).nth(at)))
            }),
        function("substring_index(s: string, separator: string, n: int) -> string", "The first `n` parts, or the last for a negative `n`.")
            .alias(&["substr_index"])
            .example("substring_index('www.example.com', '.', -2)", "example.com")
            .rows(substring_index),
        function("strpos(s: string, part: string) -> int", "Where `part` first is, or 0. Also `position(part in s)`.")
            .alias(&["instr", "position"])
            .example("strpos('杭州市', '市')", "3")
            .rows(|row, out| out.put(place(row.text(0), row.text(1)))),
        function("locate(part: string, s: string, from?: int) -> int", "Where `part` first is at or after `from`, or 0.")
            .example("locate('a', 'banana', 3)", "4")
            .rows(|row, out| {
                let skipped = usize::try_from(row.int_or(2, 1).saturating_sub(1)).ok();
                let skipped = skipped.filter(|skipped| *skipped <= row.text(1).chars().count());
                let found = skipped.map(|skipped| (skipped, place(after(row.text(1), skipped), row.text(0))));
                out.put(found.filter(|(_, place)| *place > 0).map_or(0, |(skipped, place)| skipped + place))
            }),
        function("find_in_set(s: string, list: string) -> int", "Its place in a list with commas, or 0.")
            .example("find_in_set('b', 'a,b')", "2")
            .rows(|row, out| {
                let found = row.text(1).split(',').position(|item| item == row.text(0));
                out.put(found.filter(|_| !row.text(1).is_empty()).map_or(0, |at| at + 1))
            }),
        function("contains(s: string, part: string) -> bool", "Whether `part` is in it.")
            .example("contains('abc', 'b')", "true")
            .rows(|row, out| out.put(row.text(0).contains(row.text(1)))),
        function("starts_with(s: string, part: string) -> bool", "Whether it begins so.")
            .alias(&["startswith"])
            .example("starts_with('/api/a', '/api')", "true")
            .rows(|row, out| out.put(row.text(0).starts_with(row.text(1)))),
        function("ends_with(s: string, part: string) -> bool", "Whether it ends so.")
            .alias(&["endswith"])
            .example("ends_with('a.png', '.jpg')", "false")
            .rows(|row, out| out.put(row.text(0).ends_with(row.text(1)))),
    ]
}

/// The first `count` characters.
#[inline]
pub fn prefix(text: &str, count: usize) -> &str {
    match text.get(..count) {
        Some(ascii) if ascii.is_ascii() => ascii,
        _ => text.char_indices().nth(count).map_or(text, |(end, _)| &text[..end]),
    }
}

/// All but the first `count` characters.
#[inline]
pub fn after(text: &str, count: usize) -> &str {
    &text[prefix(text, count).len()..]
}

/// How many characters `left` or `right` keeps. A negative `count` is the number to leave out.
fn from_either_end(text: &str, count: i64) -> usize {
    usize::try_from(count).unwrap_or_else(|_| text.chars().count().saturating_sub(count.unsigned_abs() as usize))
}

fn place(text: &str, part: &str) -> usize {
    text.find(part).map_or(0, |at| text[..at].chars().count() + 1)
}

/// An empty separator does not split.
pub fn parts<'a>(text: &'a str, separator: &'a str) -> impl Iterator<Item = &'a str> {
    let mut rest = Some(text);
    std::iter::from_fn(move || {
        let text = rest?;
        let end = match separator.as_bytes() {
            [] => None,
            // Most separators are one byte, for which `memchr` needs none of the setup of a substring search.
            [byte] => memchr::memchr(*byte, text.as_bytes()),
            _ => text.find(separator),
        };
        rest = end.map(|end| &text[end + separator.len()..]);
        Some(&text[..end.unwrap_or(text.len())])
    })
}

fn refuse_place_from_the_end(operands: Vec<Tree>, _: Tz) -> Result<Tree, Problem> {
    if let Some(from @ ..0) = operands[1].as_int() {
        let last = format!("right(s, {})", from.unsigned_abs());
        let remedy =
            if operands.len() > 2 { message!("write-left", last) } else { message!("write-this", text = last) };
        return Err(Problem::new(message!("substr-from-end", from), remedy));
    }
    Ok(Tree::typed_call("substr", operands, Type::String))
}

fn substr(row: &Row<'_>, out: &mut Out) -> Outcome {
    let from = row.int(1).saturating_sub(1);
    let rest = after(row.text(0), from.max(0) as usize);
    match (row.count(), row.int_or(2, 0)) {
        (2, _) => out.put(rest),
        (_, ..0) => Err(message!("length-negative")),
        (_, length) => out.put(prefix(rest, (length + from.min(0)).max(0) as usize)),
    }
}

fn overlay(row: &Row<'_>, out: &mut Out) -> Outcome {
    let (text, new) = (row.text(0), row.text(1));
    let kept = row.int(2).checked_sub(1).filter(|kept| *kept >= 0).ok_or(message!("places-count-from-one"))?;
    let resumed = kept.saturating_add(row.int_or(3, new.chars().count() as i64)).max(0);
    [prefix(text, kept as usize), new, after(text, resumed as usize)].into_iter().try_for_each(|part| out.put(part))
}

fn trim<'a>(row: &Row<'a>, out: &mut Out, cut: fn(&'a str, &str) -> &'a str) -> Outcome {
    let (text, characters) = (row.text(0), row.text_or(1, " "));
    out.spend(text.len().saturating_mul(characters.len() / 32))?;
    out.put(cut(text, characters))
}

fn split_part(row: &Row<'_>, out: &mut Out) -> Outcome {
    let parts = || parts(row.text(0), row.text(1));
    let at = match row.int(2) {
        0 => return Err(message!("parts-count-from-one")),
        count @ 1.. => Some(count as usize - 1),
        count => parts().count().checked_sub(count.unsigned_abs() as usize),
    };
    out.put(at.and_then(|at| parts().nth(at)).unwrap_or(""))
}

fn substring_index(row: &Row<'_>, out: &mut Out) -> Outcome {
    let (text, separator, count) = (row.text(0), row.text(1), row.int(2));
    let skipped = (count.unsigned_abs() as usize).saturating_sub(1);
    out.put(match count {
        _ if separator.is_empty() => "",
        0 => "",
        1.. => text.match_indices(separator).nth(skipped).map_or(text, |(at, _)| &text[..at]),
        _ => text.rmatch_indices(separator).nth(skipped).map_or(text, |(at, _)| &text[at + separator.len()..]),
    })
}
