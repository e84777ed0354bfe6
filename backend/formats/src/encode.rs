//! Rows as JSON objects.

use arrow::array::ArrayRef;
use chrono::NaiveDate;
use weir_columns::{
    Cell, Cells,
    json::{KeyPrefix, write_cell, write_decimal, write_int, write_string_at},
};
use weir_model::{
    time::{TimeWriter, Tz},
    value::{Column, Type, Value},
};

/// Writes rows of some columns as JSON objects.
#[derive(Clone)]
pub struct JsonWriter {
    members: Vec<(Type, KeyPrefix)>,
    times: TimeWriter,
}

impl JsonWriter {
    pub fn new<'a>(columns: impl IntoIterator<Item = &'a Column>, zone: Tz) -> Self {
        let member = |(position, column): (usize, &Column)| (column.kind, KeyPrefix::new(&column.name, position));
        Self { members: columns.into_iter().enumerate().map(member).collect(), times: TimeWriter::new(zone) }
    }

    /// `columns` are in the order in which the writer was given them.
    #[inline]
    pub fn write(&mut self, columns: &[Cells<'_>], row: usize, out: &mut Vec<u8>) {
        out.push(b'{');
        for ((kind, prefix), column) in self.members.iter().zip(columns) {
            prefix.write(out);
            match column.text(row) {
                Some((texts, span)) if matches!(kind, Type::String) => write_string_at(texts, span, out),
                _ if let (Type::Int, Some(ints)) = (kind, column.ints()) => write_int(ints[row], out),
                _ => write_cell(*kind, column.get(row), &mut self.times, out),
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

fn date_of(day: i64) -> NaiveDate {
    NaiveDate::from_epoch_days(day as i32).unwrap_or_default()
}

/// A cell as the stores take it.
pub fn value_of(cell: Cell<'_>, kind: Type) -> Value {
    let text = |bytes: &[u8]| String::from_utf8_lossy(bytes).into_owned();
    let decimal = || {
        let mut digits = Vec::new();
        write_decimal(cell.as_number().unwrap_or_default(), kind, &mut digits);
        Value::Decimal(text(&digits))
    };
    match (kind, cell) {
        (_, Cell::Null) => Value::Null,
        (Type::String, Cell::Text(bytes)) => Value::String(text(bytes)),
        (_, Cell::Text(json)) => Value::Json(text(json)),
        (_, Cell::Float(value)) => Value::Float(value),
        (Type::Bool, Cell::Int(value)) => Value::Bool(value != 0),
        (Type::Timestamp, Cell::Int(instant)) => Value::Timestamp(instant),
        (Type::Date, Cell::Int(day)) => Value::Date(date_of(day)),
        (Type::Decimal { .. }, _) => decimal(),
        (_, Cell::Int(value)) => Value::Int(value),
        (_, Cell::Wide(_)) => decimal(),
    }
}
