//! The types `array<T>`, `map<T>` and `row<name T, ...>`: how they are made, read and written.
//!
//! A [`Type`] is `Copy`, so the parts of a nested one are interned: each is stored once, for as long as the process runs.

use std::{
    collections::HashSet,
    fmt,
    sync::{LazyLock, Mutex, PoisonError},
};

use crate::{
    message::{Message, message},
    value::{Column, Type},
};

const MAX_LEVELS: usize = 16;
const MAX_MEMBERS: usize = 1000;
const MAX_NAME_BYTES: usize = 200;
const MAX_INTERNED_BYTES: usize = 64 << 20;

#[derive(Default)]
struct Interned {
    lists: HashSet<&'static [Column]>,
    bytes: usize,
}

impl Type {
    pub fn array(element: Self) -> Result<Self, Message> {
        Ok(Self::Array(&intern(vec![Column { name: String::new(), kind: element }])?[0].kind))
    }

    /// The type of a map from text keys to `value`.
    pub fn map(value: Self) -> Result<Self, Message> {
        Ok(Self::Map(&intern(vec![Column { name: String::new(), kind: value }])?[0].kind))
    }

    pub fn row(members: Vec<Column>) -> Result<Self, Message> {
        let mut names = HashSet::new();
        let is_sound = |name| names.insert(name) && (1..=MAX_NAME_BYTES).contains(&str::len(name));
        if members.is_empty() || !members.iter().map(|member| member.name.as_str()).all(is_sound) {
            return Err(message!("row-members-invalid", limit = MAX_NAME_BYTES));
        }
        Ok(Self::Row(intern(members)?))
    }

    pub fn is_nested(self) -> bool {
        matches!(self, Self::Array(_) | Self::Map(_) | Self::Row(_))
    }

    /// Whether its values are held as text.
    pub fn is_text(self) -> bool {
        matches!(self, Self::String | Self::Json) || self.is_nested()
    }

    /// The type of an array's or map's values, or of a row's member at `index`. The parts of JSON are JSON.
    pub fn part(self, index: usize) -> Option<Self> {
        match self {
            Self::Array(part) | Self::Map(part) => Some(*part),
            Self::Row(members) => members.get(index).map(|member| member.kind),
            Self::Json => Some(Self::Json),
            _ => None,
        }
    }

    /// The types one level in.
    pub fn parts(self) -> impl Iterator<Item = Self> {
        let count = if let Self::Row(members) = self { members.len() } else { usize::from(self.is_nested()) };
        (0..count).filter_map(move |index| self.part(index))
    }

    fn levels(self) -> usize {
        self.parts().map(|part| part.levels() + 1).max().unwrap_or(0)
    }

    fn members(self) -> usize {
        self.parts().map(|part| part.members() + 1).sum()
    }
}

fn too_large() -> Message {
    message!("type-too-large", max_levels = MAX_LEVELS, max_members = MAX_MEMBERS)
}

fn intern(parts: Vec<Column>) -> Result<&'static [Column], Message> {
    static INTERNED: LazyLock<Mutex<Interned>> = LazyLock::new(Mutex::default);
    let members: usize = parts.iter().map(|part| part.kind.members() + 1).sum();
    if members > MAX_MEMBERS || parts.iter().any(|part| part.kind.levels() >= MAX_LEVELS) {
        return Err(too_large());
    }
    let mut interned = INTERNED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(known) = interned.lists.get(parts.as_slice()) {
        return Ok(known);
    }
    interned.bytes += parts.iter().map(|part| size_of::<Column>() + part.name.len()).sum::<usize>();
    if interned.bytes > MAX_INTERNED_BYTES {
        return Err(message!("nested-types-exhausted", limit = MAX_INTERNED_BYTES >> 20));
    }
    let kept = &*parts.leak();
    interned.lists.insert(kept);
    Ok(kept)
}

/// Reads the type at the start of `text`, which is `level` deep in another, and moves past it.
pub(crate) fn read(text: &mut &str, level: usize) -> Result<Type, Message> {
    if level > MAX_LEVELS {
        return Err(too_large());
    }
    let (start, name) = (text.trim_start(), word(text));
    if !matches!(name, "array" | "map" | "row") {
        if text.starts_with('(') {
            *text = text.split_once(')').map_or("", |(_, rest)| rest);
        }
        return Type::flat(&start[..start.len() - text.len()]);
    }
    let misspelt = || message!("write-nested-type");
    pass(text, '<').ok_or_else(misspelt)?;
    let mut members = Vec::new();
    while members.is_empty() || (name == "row" && pass(text, ',').is_some()) {
        let member = if name == "row" { member_name(text).ok_or_else(misspelt)? } else { String::new() };
        members.push(Column { name: member, kind: read(text, level + 1)? });
    }
    pass(text, '>').ok_or_else(misspelt)?;
    match name {
        "array" => Type::array(members[0].kind),
        "map" => Type::map(members[0].kind),
        _ => Type::row(members),
    }
}

fn is_letter(c: char) -> bool {
    c.is_alphanumeric() || c == '_'
}

fn word<'a>(text: &mut &'a str) -> &'a str {
    let start = text.trim_start();
    *text = start.trim_start_matches(is_letter);
    &start[..start.len() - text.len()]
}

fn pass(text: &mut &str, sign: char) -> Option<()> {
    *text = text.trim_start().strip_prefix(sign)?;
    Some(())
}

/// A word, or any text in double quotes, which are doubled inside it as in SQL.
fn member_name(text: &mut &str) -> Option<String> {
    if pass(text, '"').is_none() {
        return Some(word(text).to_owned()).filter(|name| !name.is_empty());
    }
    let mut pieces = Vec::new();
    loop {
        let (piece, rest) = text.split_once('"')?;
        pieces.push(piece);
        *text = rest.strip_prefix('"').unwrap_or(rest);
        if !rest.starts_with('"') {
            return Some(pieces.join("\""));
        }
    }
}

pub(crate) fn write_row(members: &[Column], f: &mut fmt::Formatter<'_>) -> fmt::Result {
    let member = |Column { name, kind }: &Column| match name.chars().all(is_letter) {
        true => format!("{name} {kind}"),
        false => format!("\"{}\" {kind}", name.replace('"', "\"\"")),
    };
    write!(f, "row<{}>", members.iter().map(member).collect::<Vec<_>>().join(", "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_type_is_read_as_it_is_written() {
        let written = r#"array<row<名 decimal(10,2), "a.""b" map<array<json>>>>"#;
        for text in [written, r#"array< row <名  decimal(10, 2),"a.""b"map<array<json>> > >"#] {
            assert_eq!(text.parse::<Type>().unwrap().to_string(), written);
        }
        assert_eq!("map<int>".parse(), Type::map(Type::Int));
        assert_ne!(Type::array(Type::Int), Type::map(Type::Int));
    }

    #[test]
    fn what_is_no_type_is_refused_with_the_reason() {
        let nested = |levels: usize| format!("{}int{}", "array<".repeat(levels), ">".repeat(levels));
        let wide = format!("row<{}>", Vec::from_iter((0..501).map(|at| format!("m{at} array<int>"))).join(","));
        assert!(nested(16).parse::<Type>().is_ok());
        for (text, words) in [
            ("array", "write a nested type"),
            ("map<string, int>", "write a nested type"),
            ("row<a int", "write a nested type"),
            ("array<int> x", "none of the types"),
            ("array<text>", "`text` is none of the types"),
            ("row<a int, a int>", "different names"),
            (&nested(17), "16 levels"),
            (&nested(100_000), "16 levels"),
            (&wide, "1000 members"),
        ] {
            let refusal = text.parse::<Type>().unwrap_err();
            assert!(refusal.to_string().contains(words), "{refusal}");
        }
    }
}
