//! Digits to an integer, eight at a time.

const EACH_BYTE: u64 = u64::MAX / 255;

/// The number that the first `length` bytes spell, if they are up to 24 digits and it fits.
#[inline(always)]
pub fn leading_int(block: &[u8; 32], length: usize) -> Option<i64> {
    let word = |at: usize| Some(u64::from_le_bytes(*block[at..].first_chunk()?) ^ (EACH_BYTE * u64::from(b'0')));
    // The shift pads the first word with leading zeros, so that the remaining digits fill whole words.
    let first = eight_digits(word(0)? << (length.wrapping_neg() % 8 * 8))?;
    let append = |sum: i64, at: usize| sum.checked_mul(100_000_000)?.checked_add(eight_digits(word(at)?)?);
    match length {
        1..=8 => Some(first),
        9..=16 => append(first, length - 8),
        17..=24 => append(append(first, length - 16)?, length - 8),
        _ => None,
    }
}

/// Joins neighbouring digits within one word: into pairs, fours, and all eight.
#[inline(always)]
fn eight_digits(digits: u64) -> Option<i64> {
    if (digits | digits.wrapping_add(EACH_BYTE * 6)) & (EACH_BYTE * 0xf0) != 0 {
        return None;
    }
    let pairs = (digits * 10 + (digits >> 8)) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs * 100 + (pairs >> 16)) & 0x0000_ffff_0000_ffff;
    Some((fours as u32 as u64 * 10_000 + (fours >> 32)) as i64)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn digits_of_any_length_read_as_the_standard_library_reads_them() {
        let samples = [
            b"92233720368547758079999999999999",
            b"00000922337203685477580800000000",
            b"1234567:9012345/7890123456789012",
        ];
        for (block, length) in samples.into_iter().flat_map(|block| (0..=24).map(move |length| (block, length))) {
            assert_eq!(leading_int(block, length), str::from_utf8(&block[..length]).unwrap().parse().ok(), "{length}");
        }
    }
}
