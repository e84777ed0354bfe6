//! `like` and its kin. A pattern that is plain text between `%` signs is searched for; any other becomes a regular
//! expression.

use std::sync::Arc;

use arrow::array::{ArrayRef, AsArray, BooleanArray};
use memchr::memmem::Finder;
use weir_model::{
    message::{Message, message},
    problem::Problem,
};

use super::{Scalar, operator, regex::Pattern, word};
use crate::{
    eval::{Compiled, Kernel, Setup, vectorized},
    quoted,
};

pub fn all() -> Vec<Scalar> {
    let entry = |syntax, signature, about, compile: fn(&str, Option<char>, &mut Setup) -> Result<Matcher, Problem>| {
        operator(syntax, signature, about).kernel(move |operands, _, setup| {
            let escape = if operands.len() > 2 { word(operands, 2) } else { "\\" };
            if escape.chars().count() > 1 {
                return Err(Problem::new(
                    message!("escape-not-one-character", escape = quoted(escape)),
                    message!("write-escape"),
                ));
            }
            let escape = escape.chars().next();
            Compiled::new(operands, 1, setup, move |pattern, setup| compile(pattern, escape, setup)).map(matching)
        })
    };
    vec![
        entry(
            "s [not] like pattern [escape c]",
            "like(s: string, pattern: string, escape?: word) -> bool",
            "`%` is any text and `_` any character, unless a backslash is before it.",
            |pattern, escape, setup| {
                plain(pattern, escape).map_or_else(|| translated(pattern, escape, "s", "", setup), Ok)
            },
        )
        .example("'/api/a' like '/api/%'", "true")
        .mysql("Letter case is ignored by default."),
        entry(
            "s [not] ilike pattern",
            "ilike(s: string, pattern: string, escape?: word) -> bool",
            "`like`, in any letter case.",
            |pattern, escape, setup| translated(pattern, escape, "si", "", setup),
        )
        .example("'Googlebot' ilike '%BOT'", "true"),
        entry(
            "s [not] similar to pattern",
            "similar to(s: string, pattern: string, escape?: word) -> bool",
            "`like`, with the alternatives, repetitions and classes of a regular expression.",
            |pattern, escape, setup| translated(pattern, escape, "s", "|*+?{}()[]", setup),
        )
        .example("'a.png' similar to '%.(png|jpg)'", "true"),
    ]
}

/// A test of text.
#[derive(Clone)]
pub enum Matcher {
    Equals(String),
    StartsWith(String),
    EndsWith(String),
    Contains(Arc<Finder<'static>>),
    Regex(Pattern),
}

impl Matcher {
    fn test_all(&self, texts: &ArrayRef) -> Option<BooleanArray> {
        let texts = texts.as_string::<i32>();
        Some(match self {
            Self::Equals(part) => BooleanArray::from_unary(texts, |text| text == part),
            Self::StartsWith(part) => BooleanArray::from_unary(texts, |text| text.starts_with(part.as_str())),
            Self::EndsWith(part) => BooleanArray::from_unary(texts, |text| text.ends_with(part.as_str())),
            Self::Contains(part) => BooleanArray::from_unary(texts, |text| part.find(text.as_bytes()).is_some()),
            // A regular expression is slow enough to go row by row, which skips the rows that are not selected.
            Self::Regex(_) => return None,
        })
    }

    fn test(&self, text: &str) -> Result<bool, Message> {
        Ok(match self {
            Self::Equals(part) => text == part,
            Self::StartsWith(part) => text.starts_with(part.as_str()),
            Self::EndsWith(part) => text.ends_with(part.as_str()),
            Self::Contains(part) => part.find(text.as_bytes()).is_some(),
            Self::Regex(pattern) => pattern.regex()?.is_match(text),
        })
    }
}

/// Tests the first operand.
pub fn matching(mut matcher: Compiled<Matcher>) -> Kernel {
    let constant = if let Compiled::Constant(matcher) = &matcher { Some(matcher.clone()) } else { None };
    vectorized(
        move |_, operands| Some(Arc::new(constant.as_ref()?.test_all(&operands[0].array)?)),
        move |row, out| {
            let holds = matcher.get(row, out)?.test(row.text(0))?;
            out.put(holds)
        },
    )
}

fn plain(pattern: &str, escape: Option<char>) -> Option<Matcher> {
    let part = pattern.trim_matches('%').to_owned();
    if part.contains(['%', '_']) || escape.is_some_and(|escape| pattern.contains(escape)) {
        return None;
    }
    Some(match (pattern.starts_with('%'), pattern.ends_with('%')) {
        (false, false) => Matcher::Equals(part),
        (false, true) => Matcher::StartsWith(part),
        (true, false) => Matcher::EndsWith(part),
        (true, true) => Matcher::Contains(Arc::new(Finder::new(&part).into_owned())),
    })
}

/// Translates a `like` pattern to a regular expression. The characters in `kept` keep their meaning as regex operators.
fn translated(
    pattern: &str,
    escape: Option<char>,
    flags: &str,
    kept: &str,
    setup: &mut Setup,
) -> Result<Matcher, Problem> {
    let (mut parts, mut signs, mut closer) = (Vec::new(), pattern.chars(), None);
    let verbatim = |sign: char| regex::escape(sign.encode_utf8(&mut [0; 4]));
    while let Some(sign) = signs.next() {
        parts.push(match sign {
            _ if Some(sign) == escape => verbatim(signs.next().unwrap_or(sign)),
            _ if closer.is_some() || kept.contains(sign) => {
                closer = if sign == '[' { Some(']') } else { closer.filter(|closer| *closer != sign) };
                sign.to_string()
            }
            '%' => ".*".to_owned(),
            '_' => ".".to_owned(),
            _ => verbatim(sign),
        });
    }
    // Drop a leading or trailing `.*` with its anchor, since an unanchored search is faster.
    let is_open = |part: Option<&String>| kept.is_empty() && part.is_some_and(|part| part == ".*");
    let end = if is_open(parts.last()) { parts.pop().map_or("", |_| "") } else { r"\z" };
    let (start, skipped) = if is_open(parts.first()) { ("", 1) } else { (r"\A", 0) };
    Pattern::new(&format!("{start}(?:{}){end}", parts[skipped..].concat()), flags, setup).map(Matcher::Regex)
}
