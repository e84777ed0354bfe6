//! Cells as bytes: equal exactly when the cells are. This is part of the checkpoint format.
//!
//! A cell is a tag and a body. The tag is 0 for null, 1 to 8 for an integer of that many bytes, 9 for a
//! wide one, 10 for a float, 16 plus the length for a short text, and 255 for one with its length next.

use weir_columns::{Cell, Cells, append};
use weir_plan::SortKey;

const WIDE: u8 = 9;
const FLOAT: u8 = 10;
const SHORT_TEXT: u8 = 16;
const LONG_TEXT: u8 = 255;

#[inline(always)]
pub fn encode(cell: Cell<'_>, out: &mut Vec<u8>) {
    match cell {
        Cell::Null => out.push(0),
        Cell::Int(value) => {
            let (start, (block, length)) = (out.len(), encoded_int(value));
            out.extend_from_slice(&block);
            out.truncate(start + length);
        }
        Cell::Text(text) => {
            match u8::try_from(text.len() + usize::from(SHORT_TEXT)) {
                Ok(tag) if tag != LONG_TEXT => out.push(tag),
                _ => out.extend([LONG_TEXT].into_iter().chain((text.len() as u32).to_le_bytes())),
            }
            out.extend_from_slice(text);
        }
        Cell::Wide(value) => out.extend([WIDE].into_iter().chain(value.to_le_bytes())),
        // Adding zero makes -0.0 the same key as 0.0.
        Cell::Float(value) => out.extend([FLOAT].into_iter().chain((value + 0.0).to_le_bytes())),
    }
}

/// An integer's encoding, padded to 16 bytes, and the length of the encoding.
#[inline(always)]
pub fn encoded_int(value: i64) -> ([u8; 16], usize) {
    let length = (72 - (value ^ (value >> 63)).leading_zeros()) / 8;
    ((u128::from(value.cast_unsigned()) << 8 | u128::from(length)).to_le_bytes(), 1 + length as usize)
}

/// The same as `encode`, and quicker for a short text.
#[inline(always)]
pub fn encode_from(column: &Cells<'_>, row: usize, out: &mut Vec<u8>) {
    if let Some(values) = column.ints() {
        return encode(Cell::Int(values[row]), out);
    }
    match column.text(row) {
        Some((texts, span)) if span.len() < usize::from(LONG_TEXT - SHORT_TEXT) => {
            out.push(SHORT_TEXT + span.len() as u8);
            append(out, texts, span);
        }
        _ => encode(column.get(row), out),
    }
}

/// Replaces `out` with one row of `columns`. Gives whether none of its cells is null.
#[inline(always)]
pub fn encode_row(columns: &[Cells<'_>], row: usize, out: &mut Vec<u8>) -> bool {
    out.clear();
    let mut complete = true;
    for column in columns {
        let cell = column.get(row);
        complete &= !matches!(cell, Cell::Null);
        encode(cell, out);
    }
    complete
}

pub fn encoded<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<u8> {
    let mut bytes = Vec::new();
    cells.into_iter().for_each(|cell| encode(cell, &mut bytes));
    bytes
}

#[inline]
pub fn decode(mut bytes: &[u8]) -> impl Iterator<Item = Cell<'_>> {
    std::iter::from_fn(move || {
        let mut next = None;
        take_cell(&mut bytes, |cell| next = Some(cell));
        next
    })
}

/// Takes the first cell off `bytes`, if they have one. Each kind of cell has its own call of `visit`, so that inlining
/// leaves no cell to be built in memory and taken apart again.
#[inline(always)]
pub fn take_cell<'a>(bytes: &mut &'a [u8], visit: impl FnOnce(Cell<'a>)) -> Option<()> {
    match *bytes.split_off_first()? {
        0 => visit(Cell::Null),
        length @ 1..=8 => {
            // Read eight bytes at once if there are that many, and shift out those that belong to the next cell.
            let word = bytes.first_chunk().map(|word| i64::from_le_bytes(*word));
            let (body, spare) = (bytes.split_off(..usize::from(length))?, 64 - 8 * length);
            let word = word.unwrap_or_else(|| body.iter().rev().fold(0, |word, byte| word << 8 | i64::from(*byte)));
            visit(Cell::Int(word << spare >> spare));
        }
        WIDE => visit(Cell::Wide(i128::from_le_bytes(bytes.split_off(..16)?.try_into().ok()?))),
        FLOAT => visit(Cell::Float(f64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?))),
        tag => {
            let length = match tag {
                LONG_TEXT => u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?),
                _ => tag.checked_sub(SHORT_TEXT)?.into(),
            };
            visit(Cell::Text(bytes.split_off(..length as usize)?));
        }
    }
    Some(())
}

/// An integer that sorts as the float does. Applied to that integer's bits, it gives the float's back.
#[inline]
pub fn float_order(bits: i64) -> i64 {
    bits ^ ((bits >> 63) as u64 >> 1) as i64
}

/// Appends bytes that sort as cells of one type do: text by code point, and null last in both directions.
pub fn encode_sortable(cell: Cell<'_>, descending: bool, out: &mut Vec<u8>) {
    out.push(u8::from(cell == Cell::Null));
    let start = out.len();
    match cell {
        Cell::Null => {}
        // UTF-8 has no byte 255, which leaves 0 free to end the text.
        Cell::Text(text) => out.extend(text.iter().map(|byte| byte + 1).chain([0])),
        Cell::Float(value) => out.extend((float_order((value + 0.0).to_bits() as i64) ^ i64::MIN).to_be_bytes()),
        number => out.extend((number.as_number().unwrap_or_default() ^ i128::MIN).to_be_bytes()),
    }
    if descending {
        out[start..].iter_mut().for_each(|byte| *byte = !*byte);
    }
}

/// Like `encode_sortable`, for a sort key, which says where nulls go. A number takes only the bytes that it needs.
#[inline]
pub fn encode_in_order(cell: Cell<'_>, key: &SortKey, out: &mut Vec<u8>) {
    let Some(number) = cell.as_number() else {
        return match cell {
            Cell::Null => out.push(if key.nulls_first { 0 } else { u8::MAX - 1 }),
            _ => {
                out.push(1);
                encode_sortable(cell, key.descending, out)
            }
        };
    };
    let (start, (tag, block, length)) = (out.len(), number_in_order(if key.descending { !number } else { number }));
    out.push(tag);
    out.extend_from_slice(&block);
    out.truncate(start + 1 + length);
}

/// Encodes a number so that the bytes sort as numbers do. Gives a tag, the padded big-endian body,
/// and the body's length. The tag is 127 less that length for a negative number, and 128 plus it otherwise.
#[inline(always)]
pub fn number_in_order(number: i128) -> (u8, [u8; 16], usize) {
    let length = 16 - (number ^ (number >> 127)).leading_zeros() / 8;
    let tag = if number < 0 { 127 - length } else { 128 + length };
    (tag as u8, number.unbounded_shl(128 - 8 * length).to_be_bytes(), length as usize)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cells_come_back_as_they_went() {
        let long = [b'x'; 300];
        let mut cells = vec![Cell::Null, Cell::Wide(i128::MIN), Cell::Float(-1.5)];
        cells.extend([0, 1, -1, 127, 128, -128, -129, 1 << 55, i64::MAX, i64::MIN].map(Cell::Int));
        cells.extend([0, 1, 238, 239, 300].map(|length| Cell::Text(&long[..length])));
        let mut bytes = Vec::new();
        cells.iter().for_each(|cell| encode(*cell, &mut bytes));
        assert_eq!(decode(&bytes).collect::<Vec<_>>(), cells);
    }

    #[test]
    fn numbers_sort_by_their_bytes() {
        let numbers = [i128::MIN, -70_000, -257, -256, -255, -2, -1, 0, 1, 255, 256, 1 << 64, i128::MAX];
        for (descending, nulls_first) in [(false, false), (true, true)] {
            let key = SortKey { value: 0, descending, nulls_first };
            let bytes = |cell| {
                let mut bytes = Vec::new();
                encode_in_order(cell, &key, &mut bytes);
                bytes
            };
            let rising: Vec<Vec<u8>> = numbers.map(Cell::number).into_iter().chain([Cell::Null]).map(bytes).collect();
            assert!(rising.is_sorted_by(|a, b| if descending { a > b } else { a < b }));
        }
    }

    #[test]
    fn stored_keys_keep_their_bytes_and_their_group() {
        let mut bytes = Vec::new();
        [Cell::Int(300), Cell::Text(b"a"), Cell::Null].into_iter().for_each(|cell| encode(cell, &mut bytes));
        assert_eq!(bytes, [2, 44, 1, 17, 97, 0]);
        assert_eq!(crate::state::stable_hash(b""), 0x2d06_8005_38d3_94c2);
    }
}
