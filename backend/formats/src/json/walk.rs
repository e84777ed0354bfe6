//! Walks a record along the tree of wanted paths, checking the syntax of all of it.
//!
//! A stream's records mostly have the same keys in the same order, so the text before each value is
//! predicted from the last record and confirmed by one comparison. Plain strings and whole numbers are
//! passed by one scan. Everything harder goes to `jiter`.

use jiter::Jiter;

use super::tree::{Member, Step, Tree};
use crate::{Raw, decoder::Row, scan};

/// Objects with more members are read all the same, without prediction.
const MAX_PREDICTED: usize = 1000;

pub enum Stop {
    Malformed,
    /// A value does not convert to its field's type.
    Unfit(String),
}

impl From<jiter::JiterError> for Stop {
    fn from(_: jiter::JiterError) -> Self {
        Self::Malformed
    }
}

/// Each method takes the index at which a value starts, and gives the index after it. A record that is
/// cut off may lead the walk into the next one, which the caller sees from where it ends.
pub struct Walk<'a> {
    pub bytes: &'a [u8],
    pub row: &'a mut Row,
}

#[inline(always)]
pub fn skip_space(bytes: &[u8], mut at: usize) -> usize {
    while let Some(b' ' | b'\t' | b'\n' | b'\r') = bytes.get(at) {
        at += 1;
    }
    at
}

impl Walk<'_> {
    pub fn object(&mut self, tree: &mut Tree, mut at: usize) -> Result<usize, Stop> {
        tree.found = true;
        for position in 0.. {
            let predicted =
                tree.members.get(position).and_then(|member| Some((member.lead.after(self.bytes, at)?, member.child)));
            let (start, child) = match predicted {
                Some(member) => member,
                None => {
                    let next = skip_space(self.bytes, at + usize::from(position == 0));
                    if self.bytes.get(next) == Some(&b'}') {
                        return Ok(next + 1);
                    }
                    self.learn_member(tree, position, at, next)?
                }
            };
            at = match child {
                Some(child) => self.wanted(&mut tree.children[child].1, start)?,
                None => self.skip(start)?.0,
            };
        }
        Err(Stop::Malformed)
    }

    /// Reads a comma, key and colon that were not predicted. Gives where the value starts, and its child.
    #[inline(never)]
    fn learn_member(
        &self,
        tree: &mut Tree,
        position: usize,
        lead_start: usize,
        at: usize,
    ) -> Result<(usize, Option<usize>), Stop> {
        let key_start = if position == 0 { at } else { self.expect(at, b',')? };
        if self.bytes.get(key_start) != Some(&b'"') {
            return Err(Stop::Malformed);
        }
        let (key_end, plain) = self.skip(key_start)?;
        let child = match plain {
            true => tree.child_for_key(&self.bytes[key_start + 1..key_end - 1]),
            false => tree.child_for_key(Jiter::new(&self.bytes[key_start..key_end]).next_str()?.as_bytes()),
        };
        let start = self.expect(skip_space(self.bytes, key_end), b':')?;
        if position == tree.members.len() && position < MAX_PREDICTED {
            tree.members.push(Member::default());
        }
        if let Some(member) = tree.members.get_mut(position) {
            member.lead.set(&self.bytes[lead_start..start]);
            member.child = child;
        }
        Ok((start, child))
    }

    fn expect(&self, at: usize, sign: u8) -> Result<usize, Stop> {
        if self.bytes.get(at) == Some(&sign) { Ok(skip_space(self.bytes, at + 1)) } else { Err(Stop::Malformed) }
    }

    #[inline(always)]
    fn wanted(&mut self, tree: &mut Tree, start: usize) -> Result<usize, Stop> {
        let start = skip_space(self.bytes, start);
        let (end, plain) =
            if tree.children.is_empty() { self.skip(start)? } else { (self.descend(tree, start)?, false) };
        let json = &self.bytes[start..end];
        for &(field, verbatim) in &tree.fields {
            match json {
                [b'"', text @ .., b'"'] if plain && !verbatim => self.row.set(field, Raw::Text(text)),
                [b'0'..=b'9', ..] => self.row.set(field, Raw::Json(json)),
                _ => self.set_other(field, json, verbatim),
            }
            .map_err(Stop::Unfit)?;
        }
        Ok(end)
    }

    #[inline(never)]
    fn set_other(&mut self, field: usize, json: &[u8], verbatim: bool) -> Result<(), String> {
        let mut escaped = Jiter::new(json);
        let raw = match json {
            b"null" | b"\"\"" if verbatim => Raw::Null,
            b"null" => Raw::Null,
            [b'"', ..] if !verbatim => match escaped.next_str() {
                Ok(text) => Raw::Text(text.as_bytes()),
                // Not UTF-8: the converter words the complaint.
                Err(_) => Raw::Text(&[0xff]),
            },
            _ => Raw::Json(json),
        };
        self.row.set(field, raw)
    }

    #[inline(never)]
    fn descend(&mut self, tree: &mut Tree, start: usize) -> Result<usize, Stop> {
        match self.bytes.get(start) {
            Some(b'{') => self.object(tree, start),
            Some(b'[') => self.array(tree, start),
            _ => Ok(self.skip(start)?.0),
        }
    }

    fn array(&mut self, tree: &mut Tree, start: usize) -> Result<usize, Stop> {
        let mut at = skip_space(self.bytes, start + 1);
        for index in 0.. {
            if self.bytes.get(at) == Some(&b']') {
                return Ok(at + 1);
            }
            if index > 0 {
                at = self.expect(at, b',')?;
            }
            let end = match tree.children.iter_mut().find(|(step, _)| *step == Step::Index(index)) {
                Some((_, child)) => {
                    child.found = true;
                    self.wanted(child, at)?
                }
                None => self.skip(at)?.0,
            };
            at = skip_space(self.bytes, end);
        }
        Err(Stop::Malformed)
    }

    /// Also says whether the value is a string without escapes.
    #[inline(always)]
    fn skip(&self, start: usize) -> Result<(usize, bool), Stop> {
        match self.bytes.get(start) {
            Some(b'"') => {
                let end = scan::find_json_special(self.bytes, start + 1);
                if self.bytes.get(end) == Some(&b'"') {
                    return Ok((end + 1, true));
                }
            }
            Some(&first @ b'0'..=b'9') => {
                let end = scan::skip_digits(self.bytes, start);
                if (first != b'0' || end == start + 1) && !matches!(self.bytes.get(end), Some(b'.' | b'e' | b'E')) {
                    return Ok((end, false));
                }
            }
            _ => {}
        }
        self.skip_other(start).map(|end| (end, false))
    }

    #[inline(never)]
    fn skip_other(&self, start: usize) -> Result<usize, Stop> {
        let mut json = Jiter::new(self.bytes.get(start..).unwrap_or_default());
        json.next_skip()?;
        Ok(start + json.current_index())
    }
}
