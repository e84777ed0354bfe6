//! Rows as JSON objects.

use std::ops::Range;

use arrow::array::ArrayRef;
use chrono::NaiveDate;
use weir_columns::{Cell, Cells, SHORT_BYTES, append};
use weir_model::{
    time::{TimeWriter, Tz},
    value::{Column, Type, Value},
};

#[derive(Clone)]
pub struct JsonWriter {
    /// Each column's type, and where the text before its value, such as `,"ts":`, lies among the leads.
    members: Vec<(Type, Range<usize>)>,
    leads: Vec<u8>,
    times: TimeWriter,
}

impl JsonWriter {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Column>, zone: Tz) -> Self {
        let mut leads = Vec::new();
        let member = |column: &Column| {
            let start = leads.len();
            leads.extend((start > 0).then_some(b','));
            write_string(column.name.as_bytes(), &mut leads);
            leads.push(b':');
            (column.kind, start..leads.len())
        };
        let members = columns.into_iter().map(member).collect();
        // With room after them, the last ones too are appended the quick way.
        leads.extend([0; SHORT_BYTES]);
        Self { members, leads, times: TimeWriter::new(zone) }
    }

    /// `columns` are in the order in which the writer was given them.
    #[inline]
    pub fn write(&mut self, columns: &[Cells<'_>], row: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for ((kind, lead), column) in self.members.iter().zip(columns) {
            append(out, &self.leads, lead.clone());
            match (*kind, column.get(row)) {
                (_, Cell::Null) => out.extend_from_slice(b"null"),
                // A line break in JSON is only ever spacing, and would end the record.
                (Type::Json, Cell::Text(json)) => {
                    out.extend(json.iter().map(|&byte| if matches!(byte, b'\n' | b'\r') { b' ' } else { byte }))
                }
                (_, Cell::Text(text)) => write_string(text, out),
                (_, Cell::Float(value)) => out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes()),
                (Type::Bool, Cell::Int(value)) => out.extend_from_slice(if value == 0 { b"false" } else { b"true" }),
                (Type::Timestamp, Cell::Int(instant)) => {
                    out.push(b'"');
                    self.times.write_instant(instant, out);
                    out.push(b'"');
                }
                (Type::Date, Cell::Int(day)) => {
                    out.push(b'"');
                    self.times.write_date(day, out);
                    out.push(b'"');
                }
                (Type::Decimal { scale, .. }, cell) => write_decimal(cell.as_number().unwrap_or_default(), scale, out),
                (_, Cell::Int(value)) => out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes()),
                (_, Cell::Wide(value)) => write_decimal(value, 0, out),
            }
        }
        out.push(b'}');
    }

    /// One row, where speed does not matter.
    pub fn text(&mut self, columns: &[ArrayRef], row: usize) -> String {
        let mut out = Vec::new();
        self.write(&columns.iter().map(|column| Cells::new(column)).collect::<Vec<_>>(), row, &mut out);
        String::from_utf8_lossy(&out).into_owned()
    }
}

#[inline]
fn write_string(text: &[u8], out: &mut Vec<u8>) {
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

fn write_decimal(unscaled: i128, scale: u8, out: &mut Vec<u8>) {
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
    }
}

fn date_of(day: i64) -> NaiveDate {
    NaiveDate::from_epoch_days(day as i32).unwrap_or_default()
}

/// A cell as the stores take it.
pub fn value_of(cell: Cell<'_>, kind: Type) -> Value {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let decimal = |scale: u8| {
        let mut digits = Vec::new();
        write_decimal(cell.as_number().unwrap_or_default(), scale, &mut digits);
        Value::Decimal(text(&digits))
    };
    match (kind, cell) {
        (_, Cell::Null) => Value::Null,
        (Type::Json, Cell::Text(json)) => Value::Json(text(json)),
        (_, Cell::Text(bytes)) => Value::String(text(bytes)),
        (_, Cell::Float(value)) => Value::Float(value),
        (Type::Bool, Cell::Int(value)) => Value::Bool(value != 0),
        (Type::Timestamp, Cell::Int(instant)) => Value::Timestamp(instant),
        (Type::Date, Cell::Int(day)) => Value::Date(date_of(day)),
        (Type::Decimal { scale, .. }, _) => decimal(scale),
        (_, Cell::Int(value)) => Value::Int(value),
        (_, Cell::Wide(_)) => decimal(0),
    }
}
