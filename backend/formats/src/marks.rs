//! Where certain bytes stand in a whole chunk, as one bit for each byte.
//!
//! Finding them takes one pass with the widest vectors that the processor has. After that, a parser gets
//! from one to the next in a few instructions, where a search of its own would wait for each vector.

use fearless_simd::{Level, dispatch, prelude::*, u8x64};

/// The bytes to mark.
#[derive(Clone, Copy)]
pub enum Class {
    Either(u8, u8),
    AnyOf([u8; 3]),
    /// Those that cannot stand for themselves in a JSON string.
    JsonSpecial,
    NotDigit,
}

impl Class {
    pub fn only(byte: u8) -> Self {
        Self::Either(byte, byte)
    }

    #[inline(always)]
    fn bits<S: Simd>(self, block: u8x64<S>) -> u64 {
        match self {
            Self::Either(a, b) => (block.simd_eq(a) | block.simd_eq(b)).to_bitmask(),
            Self::AnyOf([a, b, c]) => (block.simd_eq(a) | block.simd_eq(b) | block.simd_eq(c)).to_bitmask(),
            Self::JsonSpecial => (block.simd_eq(b'"') | block.simd_eq(b'\\') | block.simd_lt(b' ')).to_bitmask(),
            Self::NotDigit => (block - b'0').simd_gt(9).to_bitmask(),
        }
    }
}

/// A bitmap of the bytes in a chunk that belong to one [`Class`].
pub struct Marks(Vec<[u8; 8]>);

impl Marks {
    pub fn of(bytes: &[u8], class: Class) -> Self {
        Self::with(Level::new(), bytes, class)
    }

    fn with(level: Level, bytes: &[u8], class: Class) -> Self {
        let ((blocks, rest), mut last) = (bytes.as_chunks(), [0; 64]);
        last[..rest.len()].copy_from_slice(rest);
        // The spare words let a search load 16 bytes from anywhere.
        let mut words = vec![[0; 8]; blocks.len() + 3];
        dispatch!(level, simd => {
            for (word, block) in words.iter_mut().zip(blocks) {
                *word = class.bits(u8x64::load_array_ref(simd, block)).to_le_bytes();
            }
            words[blocks.len()] = class.bits(u8x64::load_array_ref(simd, &last)).to_le_bytes();
        });
        Self(words)
    }

    /// The first marked byte in `at..end`, or else `end`.
    #[inline(always)]
    pub fn next(&self, mut at: usize, end: usize) -> usize {
        while at < end
            && let Some(word) = self.0.as_flattened().get(at / 8..at / 8 + 8).and_then(<[u8]>::first_chunk)
        {
            match u64::from_le_bytes(*word) >> (at % 8) {
                0 => at = at / 8 * 8 + 64,
                found => return end.min(at + found.trailing_zeros() as usize),
            }
        }
        end
    }

    /// The marks from `at` on.
    #[inline(always)]
    pub fn from(&self, at: usize) -> Run<'_> {
        let word = self.0.as_flattened().get(at / 8..).and_then(<[u8]>::first_chunk);
        Run { marks: self, start: at, bits: word.map_or(0, |word| u128::from_le_bytes(*word) >> (at % 8)) }
    }
}

/// A cursor over successive marks. It keeps the nearest in registers, so a step need not wait for a load.
pub struct Run<'a> {
    marks: &'a Marks,
    start: usize,
    bits: u128,
}

impl Run<'_> {
    /// The next marked byte before `end`, or else `end`.
    #[inline(always)]
    pub fn take(&mut self, end: usize) -> usize {
        while self.bits == 0 {
            let further = self.start / 8 * 8 + 128;
            if further >= end {
                return end;
            }
            *self = self.marks.from(further);
        }
        let found = self.start + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        found.min(end)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn marks_agree_with_a_plain_search_on_this_processor_and_on_the_oldest() {
        type IsMarked = fn(&u8) -> bool;
        let classes: [(Class, IsMarked); 4] = [
            (Class::AnyOf(*b"[,:"), |byte| matches!(byte, b'[' | b',' | b':')),
            (Class::Either(b',', 0xe6), |byte| matches!(byte, b',' | 0xe6)),
            (Class::JsonSpecial, |byte| matches!(byte, b'"' | b'\\' | ..b' ')),
            (Class::NotDigit, |byte| !byte.is_ascii_digit()),
        ];
        let bytes: Vec<u8> = (0..=255).chain([b'7'; 150]).chain(*b"\",").collect();
        for (level, length) in [Level::new(), Level::baseline()].into_iter().flat_map(|it| [(it, 384), (it, 408)]) {
            for (class, is_marked) in classes {
                let marks = Marks::with(level, &bytes[..length], class);
                for at in 0..=length {
                    let (mut run, mut marked) = (marks.from(at), (at..length).filter(|at| is_marked(&bytes[*at])));
                    assert!(marked.all(|at| run.take(length) == at) && run.take(length) == length);
                }
                for (at, end) in (0..=length).flat_map(|at| [(at, length), (at, length.min(at + 5))]) {
                    assert_eq!(
                        marks.next(at, end),
                        bytes[at..end].iter().position(is_marked).map_or(end, |to| at + to)
                    );
                }
            }
        }
    }
}
