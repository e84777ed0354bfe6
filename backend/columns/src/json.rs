//! Cells as JSON.

use weir_model::{time::TimeWriter, value::Type};

use crate::Cell;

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
        (_, Cell::Int(value)) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
        (_, Cell::Wide(value)) => write_decimal(value, Type::Int, out),
    }
}

#[inline]
pub fn write_string(text: &[u8], out: &mut Vec<u8>) {
    let is_special = |byte: &u8| (*byte == b'"') | (*byte == b'\\') | (*byte < b' ');
    out.push(b'"');
    // A fold has no early exit, and so is compiled to vector code.
    if text.iter().fold(false, |any, byte| any | is_special(byte)) {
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

pub fn write_decimal(unscaled: i128, kind: Type, out: &mut Vec<u8>) {
    let scale = if let Type::Decimal { scale, .. } = kind { scale } else { 0 };
    let mut buffer = itoa::Buffer::new();
    let digits = buffer.format(unscaled.unsigned_abs()).as_bytes();
    let (whole, fraction) = digits.split_at(digits.len().saturating_sub(scale.into()));
    if unscaled < 0 {
        out.push(b'-');
    }
    out.extend_from_slice(if whole.is_empty() { b"0" } else { whole });
    if scale > 0 {
        out.push(b'.');
        out.resize(out.len() + usize::from(scale) - fraction.len(), b'0');
        out.extend_from_slice(fraction);
        if kind.is_quotient() {
            while out.pop_if(|digit| *digit == b'0').is_some() {}
            out.pop_if(|sign| *sign == b'.');
        }
    }
}
