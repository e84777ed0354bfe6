//! Cells as JSON.

use std::ops::Range;

use weir_model::{time::TimeWriter, value::Type};

use crate::{Cell, SHORT_BYTES, append};

/// The text before a member's value, such as `,"ts":`. It is made once, and copied into each record.
#[derive(Clone)]
pub struct KeyPrefix {
    /// The padding lets `append` take its fast path.
    padded: Vec<u8>,
    length: usize,
}

impl KeyPrefix {
    /// `position` is the member's index in its object. Only the first has no comma.
    pub fn new(name: &str, position: usize) -> Self {
        let mut text = Vec::from_iter((position > 0).then_some(b','));
        write_string(name.as_bytes(), &mut text);
        text.push(b':');
        Self { length: text.len(), padded: [&text[..], &[0; SHORT_BYTES]].concat() }
    }

    #[inline(always)]
    pub fn write(&self, out: &mut Vec<u8>) {
        append(out, &self.padded, 0..self.length);
    }
}

/// Appends a value as an output writes it.
#[inline(always)]
pub fn write_cell(kind: Type, cell: Cell<'_>, times: &mut TimeWriter, out: &mut Vec<u8>) {
    match (kind, cell) {
        (_, Cell::Null) => out.extend_from_slice(b"null"),
        // A line break in JSON is only ever spacing, and would end the record.
        (Type::Json, Cell::Text(json)) => {
            out.extend(json.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }))
        }
        (Type::Array(_) | Type::Map(_) | Type::Row(_), Cell::Text(json)) => out.extend_from_slice(json),
        (_, Cell::Text(text)) => write_string(text, out),
        (_, Cell::Float(value)) => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
        (Type::Bool, Cell::Int(value)) => out.extend_from_slice(if value == 0 { b"false" } else { b"true" }),
        (Type::Timestamp, Cell::Int(instant)) => {
            out.push(b'"');
            times.write_instant(instant, out);
            out.push(b'"');
        }
        (Type::Date, Cell::Int(day)) => {
            out.push(b'"');
            times.write_date(day, out);
            out.push(b'"');
        }
        (Type::Decimal { .. }, cell) => write_decimal(cell.as_number().unwrap_or_default(), kind, out),
        (_, Cell::Int(value)) => write_int(value, out),
        (_, Cell::Wide(value)) => write_decimal(value, Type::Int, out),
    }
}

/// Whether a byte has to be escaped in a string. It has no branch, so that loops over it are compiled to vector code.
#[inline(always)]
pub fn is_special(byte: u8) -> bool {
    (byte == b'"') | (byte == b'\\') | (byte < b' ')
}

#[inline(always)]
fn has_specials(text: &[u8]) -> bool {
    // A fold has no early exit, and so is compiled to vector code.
    text.iter().fold(0, |any, byte| any | u8::from(is_special(*byte))) != 0
}

/// Scans 16 bytes at a time. The last block overlaps the one before it, so no bytes are left to scan one by one.
#[inline(always)]
fn needs_escapes(text: &[u8]) -> bool {
    match text.last_chunk::<16>() {
        Some(last) => text.as_chunks::<16>().0.iter().fold(has_specials(last), |any, block| any | has_specials(block)),
        None => has_specials(text),
    }
}

/// Like `write_string`, for a text that lies among others. It works on whole blocks, and then cuts off what belongs to
/// the next text.
#[inline(always)]
pub fn write_string_at(texts: &[u8], span: Range<usize>, out: &mut Vec<u8>) {
    let (start, padded) = (out.len(), texts[span.start..].get(..span.len().next_multiple_of(SHORT_BYTES)));
    if let Some(padded) = padded {
        let mut is_plain = true;
        out.push(b'"');
        for block in padded.as_chunks::<SHORT_BYTES>().0 {
            out.extend_from_slice(block);
            is_plain &= !has_specials(block);
        }
        if is_plain {
            out.truncate(start + 1 + span.len());
            return out.push(b'"');
        }
    }
    out.truncate(start);
    write_string(&texts[span], out);
}

pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    if needs_escapes(text) {
        for &byte in text {
            match byte {
                b'"' | b'\\' => out.extend_from_slice(&[b'\\', byte]),
                b'\n' => out.extend_from_slice(b"\\n"),
                b'\t' => out.extend_from_slice(b"\\t"),
                ..b' ' => out.extend_from_slice(format!("\\u{byte:04x}").as_bytes()),
                _ => out.push(byte),
            }
        }
    } else {
        out.extend_from_slice(text);
    }
    out.push(b'"');
}

#[inline(always)]
pub fn write_int(value: i64, out: &mut Vec<u8>) {
    if value < 0 {
        out.push(b'-');
    }
    write_digits(value.unsigned_abs().into(), out);
}

pub fn write_decimal(unscaled: i128, kind: Type, out: &mut Vec<u8>) {
    let (size, unit) = (unscaled.unsigned_abs(), 10u128.pow(kind.scale().into()));
    out.extend((unscaled < 0).then_some(b'-'));
    write_digits(size / unit, out);
    if unit > 1 {
        // A leading 1 keeps the fraction's zeros, and then gives way to the point.
        let point = out.len();
        write_digits(unit + size % unit, out);
        out[point] = b'.';
        if kind.is_quotient() {
            while out.pop_if(|digit| *digit == b'0').is_some() {}
            out.pop_if(|sign| *sign == b'.');
        }
    }
}

/// Appends a number in decimal. Most have up to 16 digits, which take no call and no branch on their length.
#[inline(always)]
fn write_digits(number: u128, out: &mut Vec<u8>) {
    const EIGHT_DIGITS: u64 = 100_000_000;
    let mut append = |digits: u64, skipped: u32| {
        out.extend_from_slice(&(digits >> (8 * skipped) | u64::from_le_bytes([b'0'; 8])).to_le_bytes());
        out.truncate(out.len() - skipped as usize);
    };
    let mut append_first = |digits: u64| append(digits, (digits | 1 << 56).trailing_zeros() / 8);
    match u64::try_from(number) {
        Ok(small @ ..EIGHT_DIGITS) => append_first(eight_digits(small)),
        Ok(large) if large < EIGHT_DIGITS * EIGHT_DIGITS => {
            append_first(eight_digits(large / EIGHT_DIGITS));
            append(eight_digits(large % EIGHT_DIGITS), 0);
        }
        _ => out.extend_from_slice(itoa::Buffer::new().format(number).as_bytes()),
    }
}

/// One digit in each byte, the first in the lowest. Each step halves all parts of the word at once: into fours, pairs
/// and single digits. The multiplications and shifts divide by 100 and by 10.
#[inline(always)]
fn eight_digits(number: u64) -> u64 {
    let fours = (number / 10_000) | (number % 10_000) << 32;
    let hundreds = (fours * 10_486) >> 20 & 0x0000_007f_0000_007f;
    let pairs = hundreds | (fours - hundreds * 100) << 16;
    let tens = (pairs * 103) >> 10 & 0x000f_000f_000f_000f;
    tens | (pairs - tens * 10) << 8
}

#[cfg(test)]
mod tests {
    use weir_model::time::Tz;

    use super::*;

    fn written(kind: Type, number: i128) -> String {
        let mut out = Vec::new();
        write_cell(kind, Cell::number(number), &mut TimeWriter::new(Tz::UTC), &mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn integers_are_written_as_the_standard_library_writes_them() {
        let around_powers = (0..38).flat_map(|power| [-1, 0, 1].map(|step| 10i128.pow(power) + step));
        for number in (0..10_000).map(|part| part * 10_001).chain(around_powers).chain([1 << 63]) {
            assert_eq!([number, -number].map(|it| written(Type::Int, it)), [number, -number].map(|it| it.to_string()));
        }
    }

    #[test]
    fn decimals_keep_their_zeros() {
        let cases = [(5, 2), (-1200, 2), (7, 0), (10i128.pow(38) - 1, 38)];
        assert_eq!(
            cases.map(|(number, scale)| written(Type::Decimal { precision: 38, scale }, number)),
            ["0.05", "-12.00", "7", &format!("0.{}", "9".repeat(38))]
        );
    }

    #[test]
    fn a_text_is_written_alike_whatever_follows_it() {
        let texts = [&[b'a'; 40][..], b"\"", &[b'b'; 70]].concat();
        for span in (0..texts.len()).flat_map(|start| (start..=texts.len()).map(move |end| start..end)) {
            let (mut among, mut alone) = (Vec::new(), Vec::new());
            write_string_at(&texts, span.clone(), &mut among);
            write_string(&texts[span], &mut alone);
            assert_eq!(among, alone);
        }
    }
}
