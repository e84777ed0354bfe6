//! How far a JSON value reaches, going by its quotes and brackets alone.
//!
//! That is enough to pass over a value that nothing reads, whatever a sloppy writer has put in it: `NaN`, half an
//! emoji, nginx's `\x22`. A record that was cut off is still noticed, since its quotes or brackets never close.

use std::{mem, ops::Range};

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

const MAX_DEPTH: usize = 200;
const SHORT_STRING: usize = 16;

/// Why a value has no end.
#[derive(Debug, PartialEq, Eq)]
pub enum Endless {
    /// The text ends first.
    Open,
    /// A line ends inside a string, or it nests too deep.
    Broken,
}

/// The length of the value at the start of `text`. It is 0 where a writer has left the value out.
#[inline]
pub fn extent(text: &[u8]) -> Result<usize, Endless> {
    let is_special = |byte: &u8| matches!(byte, b'"' | b'\\' | b'\n');
    // Most strings are short and plain, and end before a search by blocks would have begun.
    if let [b'"', inside @ ..] = text
        && let Some(end) = inside.iter().take(SHORT_STRING).position(is_special).filter(|end| inside[*end] == b'"')
    {
        return Ok(end + 2);
    }
    match text.first() {
        Some(b'"' | b'{' | b'[') => dispatch!(Level::new(), simd => closing_sign(simd, text)).map(|at| at + 1),
        _ => text.iter().position(ends_word).ok_or(Endless::Open),
    }
}

#[inline(always)]
fn ends_word(byte: &u8) -> bool {
    matches!(byte, b',' | b':' | b'{' | b'}' | b'[' | b']' | b'"' | b' ' | b'\t' | b'\r' | b'\n')
}

/// Finds the quote or bracket that closes the first one. It looks at 64 bytes at a time, with one bit for each.
#[inline(always)]
fn closing_sign<S: Simd>(simd: S, text: &[u8]) -> Result<usize, Endless> {
    let (mut strings, mut depth, mut padded) = (Strings::default(), 0, None);
    for (start, bytes) in (0..).step_by(64).zip(text.chunks(64)) {
        let block = bytes.first_chunk().unwrap_or_else(|| {
            let padded = padded.insert([0; 64]);
            padded[..bytes.len()].copy_from_slice(bytes);
            padded
        });
        let block = u8x64::load_array_ref(simd, block);
        let quotes = strings.unescaped(block.simd_eq(b'"').to_bitmask(), block.simd_eq(b'\\').to_bitmask());
        let line_ends = block.simd_eq(b'\n').to_bitmask();
        let mut stops = if text[0] == b'"' {
            (quotes & !u64::from(start == 0)) | line_ends
        } else {
            // A square bracket differs from a curly one only in this bit.
            let brackets = ((block | 0x20).simd_eq(b'{') | (block | 0x20).simd_eq(b'}')).to_bitmask();
            let inside = strings.inside(quotes);
            (brackets & !inside) | (line_ends & inside)
        };
        while stops != 0 {
            let at = start + stops.trailing_zeros() as usize;
            match text[at] {
                b'\n' => return Err(Endless::Broken),
                b'{' | b'[' if depth == MAX_DEPTH => return Err(Endless::Broken),
                b'{' | b'[' => depth += 1,
                _ if depth <= 1 => return Ok(at),
                _ => depth -= 1,
            }
            stops &= stops - 1;
        }
    }
    Err(Endless::Open)
}

/// Follows the strings of a text from block to block.
#[derive(Default)]
struct Strings {
    /// Whether the next block begins with an escaped byte, and whether it begins inside a string.
    is_escaped: bool,
    is_inside: bool,
}

impl Strings {
    /// Those of the next block's quotes that are not escaped.
    #[inline(always)]
    fn unescaped(&mut self, quotes: u64, backslashes: u64) -> u64 {
        let mut escapes = backslashes & !u64::from(self.is_escaped);
        // An escaped backslash escapes nothing. Pairs are resolved from the lowest bit, where the first always escapes.
        while let pairs @ 1.. = escapes & escapes << 1 {
            escapes ^= 1 << pairs.trailing_zeros();
        }
        quotes & !(escapes << 1 | u64::from(mem::replace(&mut self.is_escaped, escapes >> 63 == 1)))
    }

    /// The next block's bytes from each opening quote to just before the closing one.
    #[inline(always)]
    fn inside(&mut self, quotes: u64) -> u64 {
        // Each bit becomes the parity of the quotes up to it.
        let inside = [1, 2, 4, 8, 16, 32].iter().fold(quotes ^ u64::from(self.is_inside), |bits, by| bits ^ bits << by);
        self.is_inside = inside >> 63 == 1;
        inside
    }
}

/// Whether an array of objects, or an empty one, begins here.
#[inline]
pub fn begins_array(text: &[u8]) -> bool {
    matches!(text.trim_ascii_start(), [b'[', rest @ ..] if matches!(rest.trim_ascii_start(), [b'{' | b']', ..]))
}

/// Whether a file that begins with `top` lays its objects out in some other way than one on each line.
pub fn is_laid_out(top: &[u8]) -> bool {
    let top = top.trim_ascii_start();
    let first_line = top[..memchr::memchr(b'\n', top).unwrap_or(top.len())].trim_ascii_end();
    match extent(top) {
        _ if begins_array(top) || first_line == b"{" => true,
        Ok(end) if top[0] == b'{' => {
            first_line.get(end..).is_none_or(|rest| matches!(rest.trim_ascii_start(), [b'{' | b',', ..]))
        }
        _ => false,
    }
}

/// The first object of `text`, or the first stretch that is none and so makes a bad record. The brackets and commas
/// of an array around them are passed over. If the text is not `complete`, `None` asks for more of it.
pub fn first_object(text: &[u8], complete: bool) -> Option<Range<usize>> {
    let is_between = |at: usize| b" \t\r\n,]".contains(&text[at]) || (text[at] == b'[' && begins_array(&text[at..]));
    let start = (0..text.len()).find(|at| !is_between(*at))?;
    let line_end = |from: usize| memchr::memchr(b'\n', &text[from..]).map(|found| from + found);
    let end = match extent(&text[start..]) {
        Err(Endless::Open) if !complete => None,
        Ok(length) if length > 0 => match text[start + length..].iter().find(|byte| !b" \t\r".contains(byte)) {
            Some(b'\n' | b',' | b']') => Some(start + length),
            Some(b'{') if text[start] == b'{' => Some(start + length),
            _ => line_end(start + length),
        },
        _ if text[start] != b'{' => line_end(start),
        // An object that is indented further is a part of the broken one, and must not pass for a record.
        _ => {
            let indent = start - memchr::memrchr(b'\n', &text[..start]).map_or(0, |found| found + 1);
            let begins_object =
                |line: &[u8]| line.iter().take(indent + 1).find(|byte| !b" \t".contains(byte)) == Some(&b'{');
            memchr::memchr_iter(b'\n', &text[start..]).map(|at| start + at).find(|at| begins_object(&text[at + 1..]))
        }
    };
    Some(start..end.or(complete.then_some(text.len()))?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_value_ends_at_its_own_sign_wherever_a_block_ends() {
        let strings = [r#""""#, r#""\"""#, r#""\\""#, r#""\\\"]}""#, r#""\\\\\/[{""#, r#""城\u5e02""#];
        for (padding, string) in (0..140).flat_map(|padding| strings.map(|string| ("x".repeat(padding), string))) {
            let string = format!("\"{padding}{}", &string[1..]);
            for value in [format!("{{{string}:[1,\n{{}},{string}]}}"), format!("[{string}]"), string] {
                assert_eq!(extent(format!("{value},\"\n]}}").as_bytes()), Ok(value.len()), "{value}");
                assert_eq!(extent(&value.as_bytes()[..value.len() - 1]), Err(Endless::Open), "{value}");
            }
            assert_eq!(extent(format!("[\"{padding}\n\"]").as_bytes()), Err(Endless::Broken));
        }
        let nested = |depth| extent(("[".repeat(depth) + &"]".repeat(depth)).as_bytes());
        assert_eq!([200, 201].map(nested), [Ok(400), Err(Endless::Broken)]);
    }
}
