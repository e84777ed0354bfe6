//! Searches over a few bytes. They are inlined vector code, since a call to `memchr` costs more than a
//! short value does; and they use only what every x86-64 and Arm processor has.

use wide::u8x16;

/// The index of the first byte from `at` on that `marks` picks, or the length of `bytes`.
#[inline(always)]
fn first(bytes: &[u8], mut at: usize, marks: impl Fn(u8x16) -> u32) -> usize {
    while let Some(block) = bytes.get(at..).and_then(<[u8]>::first_chunk::<16>) {
        match marks(u8x16::from(*block)) {
            0 => at += 16,
            found => return at + found.trailing_zeros() as usize,
        }
    }
    let rest = bytes.get(at..).unwrap_or_default();
    if let Some(block) = bytes.last_chunk::<16>() {
        return bytes.len().min(at + (marks(u8x16::from(*block)) >> (16 - rest.len())).trailing_zeros() as usize);
    }
    let mut block = [0; 16];
    block[..rest.len()].copy_from_slice(rest);
    bytes.len().min(at + marks(u8x16::from(block)).trailing_zeros() as usize)
}

#[inline(always)]
fn equal(block: u8x16, byte: u8) -> u8x16 {
    block.simd_eq(u8x16::splat(byte))
}

#[inline(always)]
fn at_most(block: u8x16, byte: u8) -> u8x16 {
    block.min(u8x16::splat(byte)).simd_eq(block)
}

#[inline(always)]
pub fn find(bytes: &[u8], at: usize, byte: u8) -> usize {
    first(bytes, at, |block| equal(block, byte).to_bitmask())
}

#[inline(always)]
pub fn find_either(bytes: &[u8], at: usize, a: u8, b: u8) -> usize {
    first(bytes, at, |block| (equal(block, a) | equal(block, b)).to_bitmask())
}

/// The first byte that cannot stand for itself in a JSON string.
#[inline(always)]
pub fn find_json_special(bytes: &[u8], at: usize) -> usize {
    first(bytes, at, |block| (equal(block, b'"') | equal(block, b'\\') | at_most(block, 0x1f)).to_bitmask())
}

#[inline(always)]
pub fn skip_digits(bytes: &[u8], at: usize) -> usize {
    first(bytes, at, |block| !at_most(block - u8x16::splat(b'0'), 9).to_bitmask() & 0xffff)
}

/// Text that is expected again and again.
#[derive(Debug, Clone, Default)]
pub struct Literal {
    text: Vec<u8>,
    head: u8x16,
    /// One bit for each byte of `head` that counts.
    mask: u32,
}

impl Literal {
    pub fn set(&mut self, text: &[u8]) {
        let mut head = [0; 16];
        let length = text.len().min(16);
        head[..length].copy_from_slice(&text[..length]);
        (self.head, self.mask) = (u8x16::from(head), (1 << length) - 1);
        self.text.clear();
        self.text.extend_from_slice(text);
    }

    /// Where it ends, if it stands at `at`.
    #[inline(always)]
    pub fn after(&self, bytes: &[u8], at: usize) -> Option<usize> {
        let rest = bytes.get(at..)?;
        let found = match rest.first_chunk::<16>() {
            Some(block) if self.text.len() <= 16 => {
                u8x16::from(*block).simd_eq(self.head).to_bitmask() & self.mask == self.mask
            }
            _ => rest.starts_with(&self.text),
        };
        found.then_some(at + self.text.len())
    }
}
