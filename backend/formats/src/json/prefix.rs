//! A key prefix is all the text between one value and the next, such as `,"ts":`. Records mostly repeat those of the
//! record before, so one comparison can take the place of parsing a key.

/// The text that is predicted to stand before a member's value.
#[derive(Default)]
pub struct PredictedPrefix {
    text: Vec<u8>,
    /// The prefix's first 16 bytes. `mask` covers as many of them as the prefix has.
    head: u128,
    mask: u128,
}

impl PredictedPrefix {
    /// `text` begins with the prefix, which is `length` long.
    pub fn set(&mut self, text: &[u8], length: usize) {
        let mask = u128::MAX >> (128 - 8 * length.min(16));
        // With fewer than 16 bytes left there is no head to take. A head of 1 with a mask of 0 never matches.
        (self.head, self.mask) = text.first_chunk().map_or((1, 0), |head| (u128::from_le_bytes(*head) & mask, mask));
        text[..length].clone_into(&mut self.text);
    }

    /// Where the prefix ends, if `bytes` have it at `at`.
    #[inline(always)]
    pub fn after(&self, bytes: &[u8], at: usize) -> Option<usize> {
        let rest = bytes.get(at..)?;
        let found = u128::from_le_bytes(*rest.first_chunk()?) & self.mask == self.head
            && (self.text.len() <= 16 || rest.starts_with(&self.text));
        found.then_some(at + self.text.len())
    }
}
