//! Rows as JSON for a table with typed columns. Weir checks each value itself, since ClickHouse would wrap a number
//! around, and put a default in the place of a null.

use serde::{Serialize, Serializer};
use serde_json::value::RawValue;
use weir_model::{
    fault::Fault,
    mapping::TableColumn,
    message::message,
    time::Tz,
    value::{Type, Value},
};

use super::Shape;
use crate::stores::{StoreFailure, cell::TableCell, sql::SqlTable};

/// The table's column for each of the shape's.
pub fn columns_for(shape: &Shape, table: &SqlTable) -> Result<Vec<TableColumn>, Fault> {
    let found = shape.columns.iter().map(|column| table.column(&column.name).map(|found| found.about.clone()));
    found.collect::<Result<_, _>>().map_err(Fault::from)
}

pub fn cell<'a>(value: &'a Value, column: &TableColumn, zone: Tz) -> Result<TableCell<'a>, StoreFailure> {
    match TableCell::new(value, column, zone).map_err(StoreFailure::Refused)? {
        TableCell::Null if !column.nullable => {
            Err(StoreFailure::Refused(message!("column-takes-no-null", name = column.name)))
        }
        cell => Ok(cell),
    }
}

/// A cell as JSON for its column. Decimals go as text, which keeps their digits.
pub struct JsonCell<'a>(pub TableCell<'a>, pub &'a TableColumn);

impl Serialize for JsonCell<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let is_json = matches!(self.1.kind, Type::Json | Type::Bool);
        match &self.0 {
            TableCell::Null => serializer.serialize_unit(),
            TableCell::Int(number) => number.serialize(serializer),
            TableCell::Text(text) if is_json && let Ok(json) = serde_json::from_str::<&RawValue>(text) => {
                json.serialize(serializer)
            }
            other => serializer.collect_str(other),
        }
    }
}

/// Whether the table's own key has just the columns of the mapping's.
pub fn has_key(shape: &Shape, table: &SqlTable, key: &[String]) -> bool {
    let is_in = |place: &usize| table.column(&shape.columns[*place].name).is_ok_and(|it| key.contains(&it.about.name));
    shape.key.len() == key.len() && shape.key.iter().all(is_in)
}
