//! Walks a record along the tree of wanted paths. A value that nothing reads only has to end.
//!
//! A stream's records mostly have the same keys in the same order, so the text before each value is
//! predicted from the last record and confirmed by one comparison. Plain strings and numbers end
//! at the next mark. A harder value that is read goes to `jiter`.

use std::ops::Range;

use jiter::Jiter;
use weir_model::path::Step;

use super::{
    extent::extent,
    tree::{Member, Target, Tree},
};
use crate::{
    marks::{Class, Marks},
    places::{Place, Row},
};

/// Objects with more members are read all the same, without prediction.
const MAX_PREDICTED: usize = 1000;

/// A chunk's bytes, with the marks at which its plain values end.
pub struct Text<'a> {
    bytes: &'a [u8],
    specials: Marks,
    not_digits: Marks,
}

impl<'a> Text<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, specials: Marks::of(bytes, Class::JsonSpecial), not_digits: Marks::of(bytes, Class::NotDigit) }
    }
}

/// A walk through one record. Each method takes the index at which a value starts, and gives the index after it, or
/// `None` if the syntax is wrong. A record that is cut off may lead the walk into the next one, which `record` notices
/// by where the walk ends.
pub struct Walk<'a, 'r> {
    pub text: &'a Text<'a>,
    pub row: &'a mut Row<'r>,
    /// Where the record ends.
    pub end: usize,
}

impl Walk<'_, '_> {
    /// Whether the record, which begins at `start`, is one object.
    #[inline(always)]
    pub fn record(&mut self, tree: &mut Tree, start: usize) -> bool {
        let start = self.skip_space(start);
        let end = if self.text.bytes.get(start) == Some(&b'{') { self.object(tree, start) } else { None };
        self.is_last(end)
    }

    #[inline(always)]
    fn is_last(&self, end: Option<usize>) -> bool {
        end.and_then(|end| self.text.bytes.get(end..self.end)).is_some_and(|rest| rest.trim_ascii().is_empty())
    }

    fn object(&mut self, tree: &mut Tree, mut at: usize) -> Option<usize> {
        tree.found = true;
        let (text, mut position) = (self.text, 0);
        loop {
            let mut predicted = None;
            for member in tree.members.get(position..).unwrap_or_default() {
                let Some(start) = member.prefix.after(text.bytes, at) else { break };
                at = match (member.target, plain(text, start)) {
                    (Target::Nothing, Some((end, _))) => end,
                    (Target::Nothing, None) => self.skip(start)?,
                    (Target::Field(field), Some((end, place))) => {
                        self.row.places[field] = place;
                        end
                    }
                    _ => {
                        predicted = Some((start, member.child));
                        break;
                    }
                };
                position += 1;
            }
            let (start, child) = match predicted {
                Some(member) => member,
                None => {
                    let next = self.skip_space(at + usize::from(position == 0));
                    if text.bytes.get(next) == Some(&b'}') {
                        return Some(next + 1);
                    }
                    self.learn_member(tree, position, at, next)?
                }
            };
            at = match child {
                Some(child) => self.wanted(&mut tree.children[child].1, start)?,
                None => self.skip(start)?,
            };
            position += 1;
        }
    }

    /// Reads a comma, key and colon that were not predicted. Gives where the value starts, and its child.
    #[inline(never)]
    fn learn_member(
        &self,
        tree: &mut Tree,
        position: usize,
        prefix_start: usize,
        at: usize,
    ) -> Option<(usize, Option<usize>)> {
        let (bytes, key_start) = (self.text.bytes, if position == 0 { at } else { self.expect(at, b',')? });
        (bytes.get(key_start) == Some(&b'"')).then_some(())?;
        let (key_end, child) = match plain(self.text, key_start) {
            Some((end, _)) => (end, tree.child_for_key(&bytes[key_start + 1..end - 1])),
            None => {
                let end = self.skip(key_start)?;
                (
                    end,
                    Jiter::new(&bytes[key_start..end])
                        .next_str()
                        .ok()
                        .and_then(|key| tree.child_for_key(key.as_bytes())),
                )
            }
        };
        let (start, target) = (self.expect(self.skip_space(key_end), b':')?, tree.target_of(child));
        if position == tree.members.len() && position < MAX_PREDICTED {
            tree.members.push(Member::default());
        }
        if let Some(member) = tree.members.get_mut(position) {
            member.prefix.set(&bytes[prefix_start..], start - prefix_start);
            (member.child, member.target) = (child, target);
        }
        Some((start, child))
    }

    #[inline(never)]
    fn wanted(&mut self, tree: &mut Tree, start: usize) -> Option<usize> {
        let (bytes, start) = (self.text.bytes, self.skip_space(start));
        let is_string = bytes.get(start) == Some(&b'"');
        let plain = plain(self.text, start).or_else(|| is_string.then(|| self.unescape_signs(start))?);
        let (end, is_valid) = match (plain, bytes.get(start)) {
            (Some((end, _)), _) => (end, true),
            (_, Some(open @ (b'{' | b'['))) if !tree.children.is_empty() => {
                let end = if *open == b'{' { self.object(tree, start)? } else { self.array(tree, start)? };
                (end, tree.fields.is_empty() || self.skip_valid(start).is_some())
            }
            _ => self.skip_valid(start).map(|end| (end, true)).or_else(|| Some((self.skip_sloppy(start)?, false)))?,
        };
        for &(field, verbatim) in &tree.fields {
            self.row.places[field] = match (&bytes[start..end], plain) {
                (_, Some((_, place))) if !verbatim => place,
                _ if !is_valid => Place::malformed(start..end),
                (b"null" | b"\"\"", _) => Place::NULL,
                (escaped @ [b'"', ..], _) if !verbatim => Jiter::new(escaped)
                    .next_str()
                    .map_or(Place::malformed(start..end), |text| self.row.copy([text.as_bytes()])),
                _ => Place::json(start..end),
            };
        }
        if !tree.children.is_empty() && is_string {
            self.held_in_string(tree, start..end);
        }
        Some(end)
    }

    /// Goes on into a string that holds an object or an array. If that is broken, so are the fields in it.
    #[inline(never)]
    fn held_in_string(&mut self, tree: &mut Tree, string: Range<usize>) {
        let is_sound = Jiter::new(&self.text.bytes[string.clone()]).next_str().is_ok_and(|inner| {
            let inner = inner.as_bytes().trim_ascii();
            !matches!(inner, [b'{' | b'[', ..])
                || self.row.within(inner, |row| {
                    let mut walk = Walk { text: &Text::new(inner), row, end: inner.len() };
                    let end = if inner[0] == b'{' { walk.object(tree, 0) } else { walk.array(tree, 0) };
                    walk.is_last(end)
                })
        });
        if !is_sound {
            tree.each_field_below(&mut |field| self.row.places[field] = Place::malformed(string.clone()));
        }
    }

    fn array(&mut self, tree: &mut Tree, start: usize) -> Option<usize> {
        let mut at = self.skip_space(start + 1);
        for index in 0.. {
            if self.text.bytes.get(at) == Some(&b']') {
                break;
            }
            if index > 0 {
                at = self.expect(at, b',')?;
            }
            let end = match tree.children.iter_mut().find(|(step, _)| *step == Step::Index(index)) {
                Some((_, child)) => {
                    child.found = true;
                    self.wanted(child, at)?
                }
                None => self.skip(at)?,
            };
            at = self.skip_space(end);
        }
        Some(at + 1)
    }

    fn expect(&self, at: usize, sign: u8) -> Option<usize> {
        (self.text.bytes.get(at) == Some(&sign)).then(|| self.skip_space(at + 1))
    }

    #[inline(always)]
    fn skip_space(&self, mut at: usize) -> usize {
        while let Some(b' ' | b'\t' | b'\n' | b'\r') = self.text.bytes.get(at) {
            at += 1;
        }
        at
    }

    #[inline(never)]
    fn skip(&self, start: usize) -> Option<usize> {
        let start = self.skip_space(start);
        match self.text.bytes.get(start)? {
            b'"' | b'{' | b'[' => self.skip_sloppy(start),
            _ => (plain(self.text, start).map(|(end, _)| end))
                .or_else(|| self.skip_valid(start))
                .or_else(|| self.skip_sloppy(start)),
        }
    }

    fn skip_valid(&self, start: usize) -> Option<usize> {
        let mut json = Jiter::new(self.text.bytes.get(start..self.end)?);
        json.next_skip().ok()?;
        Some(start + json.current_index())
    }

    fn skip_sloppy(&self, start: usize) -> Option<usize> {
        // Including 64 bytes past the record lets `extent` read its last block in place, without a copy.
        let text = self.text.bytes.get(start..self.text.bytes.len().min(self.end + 64))?;
        Some(start + extent(text).ok()?).filter(|end| *end <= self.end)
    }

    /// Copies a string whose only escapes are `\/`, `\"` and `\\`. Gives where it ends, and the copy's place.
    fn unescape_signs(&mut self, start: usize) -> Option<(usize, Place)> {
        let (Text { bytes, specials, .. }, limit) = (self.text, self.end);
        let (mut from, mut at, mut end) = (start + 1, start + 1, None);
        let pieces = std::iter::from_fn(|| {
            let piece = from..specials.next(at, limit);
            match bytes.get(piece.end..limit).filter(|_| end.is_none())? {
                [b'\\', b'/' | b'"' | b'\\', ..] => (from, at) = (piece.end + 1, piece.end + 2),
                [b'"', ..] => end = Some(piece.end + 1),
                _ => return None,
            }
            Some(&bytes[piece])
        });
        let place = self.row.copy(pieces);
        end.map(|end| (end, place))
    }
}

/// Where a value without escapes, exponent or parts ends, and its place.
#[inline(always)]
fn plain(text: &Text<'_>, start: usize) -> Option<(usize, Place)> {
    let word = |word: &[u8]| text.bytes[start..].starts_with(word).then_some(start + word.len());
    let end = match *text.bytes.get(start)? {
        b'"' => {
            let end = text.specials.next(start + 1, usize::MAX);
            return (*text.bytes.get(end)? == b'"').then(|| (end + 1, Place::text(start + 1..end)));
        }
        b'0'..=b'9' => unsigned(text, start)?,
        b'-' => unsigned(text, start + 1)?,
        b't' => word(b"true")?,
        b'f' => word(b"false")?,
        _ => return Some((word(b"null")?, Place::NULL)),
    };
    Some((end, Place::json(start..end)))
}

#[inline(always)]
fn unsigned(Text { bytes, not_digits, .. }: &Text<'_>, start: usize) -> Option<usize> {
    let digits = |from: usize| Some(not_digits.next(from, usize::MAX)).filter(|end| *end > from);
    let mut end = digits(start)?;
    if *bytes.get(end)? == b'.' {
        end = digits(end + 1)?;
    }
    let has_spare_zero = bytes[start] == b'0' && bytes[start + 1].is_ascii_digit();
    (!has_spare_zero && !matches!(bytes.get(end)?, b'e' | b'E')).then_some(end)
}
