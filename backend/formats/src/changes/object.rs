//! An envelope's JSON, taken apart one level at a time. The rows inside are left to the parser of `json`.

use std::borrow::Cow;

use crate::json::extent;

/// An object's keys and values by turns, each as it is written.
pub struct Object<'a>(Vec<&'a [u8]>);

impl<'a> Object<'a> {
    pub fn read(json: &'a [u8]) -> Option<Self> {
        Self::read_knowing(json, |_| None)
    }

    /// `known` may give the length of the value at the start of some text, which saves looking for its end.
    pub fn read_knowing(json: &'a [u8], known: impl Fn(&[u8]) -> Option<usize>) -> Option<Self> {
        pieces(json, *b"{}", known).filter(|pieces| pieces.len() % 2 == 0).map(Self)
    }

    pub fn keys(&self) -> impl Iterator<Item = &'a [u8]> {
        self.0.iter().step_by(2).map(|key| key.get(1..key.len().saturating_sub(1)).unwrap_or_default())
    }

    pub fn has(&self, key: &str) -> bool {
        self.keys().any(|known| known == key.as_bytes())
    }

    /// A member, unless it is null.
    pub fn get(&self, key: &str) -> Option<&'a [u8]> {
        let at = self.keys().position(|known| known == key.as_bytes())?;
        Some(self.0[2 * at + 1]).filter(|value| *value != b"null")
    }

    pub fn text(&self, key: &str) -> Option<Cow<'a, str>> {
        let json = self.get(key)?;
        serde_json::from_slice(json).map(Cow::Borrowed).or_else(|_| serde_json::from_slice(json).map(Cow::Owned)).ok()
    }

    pub fn int(&self, key: &str) -> Option<i64> {
        str::from_utf8(self.get(key)?).ok()?.parse().ok()
    }
}

/// An array's elements.
pub fn elements(json: &[u8]) -> Option<Vec<&[u8]>> {
    pieces(json, *b"[]", |_| None)
}

/// What stands between the commas and colons inside `brackets`.
fn pieces(json: &[u8], brackets: [u8; 2], known: impl Fn(&[u8]) -> Option<usize>) -> Option<Vec<&[u8]>> {
    let (mut rest, mut pieces) =
        (json.trim_ascii().strip_prefix(&brackets[..1])?.trim_ascii_start(), Vec::with_capacity(32));
    while rest != &brackets[1..] {
        if !pieces.is_empty() {
            rest = rest.strip_prefix(b",").or(rest.strip_prefix(b":"))?.trim_ascii_start();
        }
        let (piece, after) = rest.split_at(known(rest).or_else(|| extent(rest).ok())?);
        pieces.push(piece);
        rest = after.trim_ascii_start();
    }
    Some(pieces)
}
