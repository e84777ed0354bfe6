//! From a document's text to its values.

use std::{cell::Cell, fmt};

use serde::de::{self, DeserializeSeed, Deserializer, EnumAccess, MapAccess, SeqAccess, Visitor};
use serde_json::Value;

use crate::{
    message::{Message, message},
    problem::Problem,
};

pub const MAX_DOCUMENT_BYTES: usize = 1 << 20;

/// Reads YAML or JSON. A key given twice is a problem, since one of the two would be lost.
pub fn parse_document(text: &str) -> Result<Value, Problem> {
    if text.len() > MAX_DOCUMENT_BYTES {
        return Err(Problem::new(message!("document-too-large"), message!("split-document")));
    }
    let text = text.trim_start_matches('\u{feff}');
    let unreadable = |cause: &dyn fmt::Display, remedy| {
        Problem::new(message!("document-unreadable", cause = Message::caught(cause)), remedy)
    };
    // JSON is tried first, since YAML takes neither surrogate pairs nor tabs as indentation.
    let mut document = serde_json::from_str(text)
        .or_else(|_| read_yaml(text))
        .map_err(|cause| unreadable(&cause, advice(text, cause.location().map_or(1, |location| location.line()))))?;
    document.apply_merge().map_err(|cause| unreadable(&cause, message!("give-merge-alias")))?;
    serde_json::to_value(document).map_err(|cause| unreadable(&cause, message!("use-names-as-keys")))
}

fn read_yaml(text: &str) -> Result<serde_norway::Value, serde_norway::Error> {
    Vetting { room: &Cell::new(2 * MAX_DOCUMENT_BYTES) }.deserialize(serde_norway::Deserializer::from_str(text))?;
    serde_norway::from_str(text)
}

/// Guesses the slip behind a YAML error. YAML often reports a slip a line late, so the line before is checked too.
fn advice(text: &str, line: usize) -> Message {
    let slip = |line: &str| match line.trim_start_matches(' ') {
        line if line.starts_with('\t') => Some(message!("indent-with-spaces")),
        line if line.starts_with("```") => Some(message!("leave-out-fences")),
        line if has_unquoted_reference(line) => Some(message!("quote-reference")),
        line if line.starts_with("//") => Some(message!("begin-comment-with-hash")),
        line if line.contains(['\u{a0}', '\u{3000}']) => Some(message!("replace-wide-spaces")),
        line if line.contains(['：', '，']) => Some(message!("replace-wide-signs")),
        _ => None,
    };
    let usual = message!("write-yaml-or-json");
    let near = [line, line.saturating_sub(1)].map(|line| text.lines().nth(line.checked_sub(1)?));
    near.into_iter().flatten().find_map(slip).unwrap_or(usual)
}

/// Whether a line has an unquoted `${var.name}` inside `{...}` or `[...]`, where YAML takes its brace for syntax.
fn has_unquoted_reference(line: &str) -> bool {
    let before = line.split_once("${var.").map(|(before, _)| before);
    before.is_some_and(|before| before.contains(['{', '[']) && before.matches(['"', '\'']).count() % 2 == 0)
}

/// Walks YAML before anything is built from it. An alias copies what it names, so a small text can stand for
/// gigabytes; and some slips are valid YAML of another meaning.
///
/// `serde_norway` limits how often aliases are followed, but not their bytes. `serde-saphyr` limits both, but reads
/// `where: ! paid` as `paid`, and refuses `{missing: -}`.
#[derive(Clone, Copy)]
struct Vetting<'a> {
    /// How many more values and bytes of text there may be.
    room: &'a Cell<usize>,
}

enum Seen {
    Null,
    /// Text such as `total:a+b`.
    Unspaced(String),
    Other,
}

impl Vetting<'_> {
    fn spend<E: de::Error>(self, amount: usize) -> Result<Seen, E> {
        let left = self.room.get().checked_sub(amount);
        self.room.set(left.ok_or_else(|| message!("aliases-too-large").raise::<E>())?);
        Ok(Seen::Other)
    }
}

impl<'de> DeserializeSeed<'de> for Vetting<'_> {
    type Value = Seen;

    fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<Seen, D::Error> {
        self.spend(1)?;
        deserializer.deserialize_any(self)
    }
}

macro_rules! pass {
    ($($visit:ident: $scalar:ty),+) => {$(
        fn $visit<E>(self, _: $scalar) -> Result<Seen, E> {
            Ok(Seen::Other)
        }
    )+};
}

impl<'de> Visitor<'de> for Vetting<'_> {
    type Value = Seen;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a value; put a number of this size in quotes")
    }

    pass!(visit_bool: bool, visit_i64: i64, visit_u64: u64, visit_f64: f64);

    fn visit_unit<E>(self) -> Result<Seen, E> {
        Ok(Seen::Null)
    }

    fn visit_none<E>(self) -> Result<Seen, E> {
        Ok(Seen::Null)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Seen, E> {
        self.spend(text.len())?;
        Ok(if text.contains([':', '：']) { Seen::Unspaced(text.to_owned()) } else { Seen::Other })
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Seen, A::Error> {
        while items.next_element_seed(self)?.is_some() {}
        Ok(Seen::Other)
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Seen, A::Error> {
        while let Some(entry) = entries.next_entry_seed(self, self)? {
            if let (Seen::Unspaced(text), Seen::Null) = entry {
                return Err(message!("colon-needs-space", text).raise());
            }
        }
        Ok(Seen::Other)
    }

    fn visit_enum<A: EnumAccess<'de>>(self, _: A) -> Result<Seen, A::Error> {
        Err(message!("yaml-tag").raise())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn slips_of_the_hand_are_named() {
        let copies = format!("a: &a {}\nb: [{}]", "x".repeat(10_000), "*a, ".repeat(300));
        for (text, words) in [
            ("a:\n\tb: 1", "not tabs"),
            ("```yaml\na: 1\n```", "leave out the lines of ```"),
            ("{\n  // note\n  \"a\": 1\n}", "begin a comment with #"),
            ("a:\u{a0}1\nb: 2", "no-break"),
            ("a: 1\nb：2\nc: 3", "full-width colons"),
            ("where: \"a\" > 1", "quotes around a whole value"),
            ("set: {total:a+b}", "`total:a+b` needs a plain colon and a space"),
            ("a: {stream: ${var.input}}", "put quotes around a value with a variable"),
            ("where: !paid", "write `not`"),
            ("where: ! paid", "write `not`"),
            (&copies, "aliases make it larger"),
        ] {
            let problem = parse_document(text).unwrap_err().to_string();
            assert!(problem.contains(words), "{problem}");
        }
    }

    #[test]
    fn aliases_merge_and_a_name_may_hold_a_colon() {
        let read = parse_document("a: &a {d:n: 1.5, e: }\nb: {<<: *a, f: [true, -1], g: -}").unwrap();
        assert_eq!(read["b"], json!({"d:n": 1.5, "e": null, "f": [true, -1], "g": "-"}));
        assert_eq!(parse_document("# nothing\n"), Ok(Value::Null));
    }
}
