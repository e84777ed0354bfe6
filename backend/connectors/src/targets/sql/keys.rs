//! A key as its table stores it. Two keys that differ in the stream may be one there: `"1"` and `"01"` in an integer,
//! or two times within a second in a `datetime`. Weir rounds them itself, so that it knows which rows meet, the newer
//! one stands, and a delete finds its row.

use std::collections::HashMap;

use bigdecimal::{BigDecimal, RoundingMode};
use weir_model::{
    mapping::{Mode, TableColumn},
    message::{Message, message},
    time::{Millis, Tz, from_local, offset_at, rfc3339},
    value::{Type, Value},
};

use crate::{
    stores::cell::{TableCell, has_zone, instant},
    targets::Row,
};

/// The numbers in a column's type, such as 10 and 2 in `decimal(10,2)`.
fn sizes(column: &TableColumn) -> Vec<u32> {
    let inner = column.declared.split(['(', ')']).nth(1).unwrap_or_default();
    inner.split(',').filter_map(|size| size.trim().parse().ok()).collect()
}

/// The smallest step of a column of times. Without a number, MySQL keeps seconds and Postgres microseconds.
fn time_step(column: &TableColumn) -> Millis {
    let places = sizes(column).first().copied().unwrap_or(if column.declared.contains("zone") { 6 } else { 0 });
    10_i64.pow(3_u32.saturating_sub(places))
}

/// Whether values of this type that differ always differ in the column too.
pub fn keeps_apart(kind: Type, column: &TableColumn) -> bool {
    match (kind, column.kind) {
        (Type::Timestamp, Type::Timestamp) => time_step(column) == 1,
        (Type::String, Type::String) => column.declared != "uuid",
        (Type::Int, Type::Int | Type::String) | (Type::Date, Type::Date) | (Type::Bool, _) => true,
        _ => false,
    }
}

pub fn key_cell<'a>(value: &'a Value, column: &TableColumn, zone: Tz) -> Result<TableCell<'a>, Message> {
    let name = &column.name;
    let is_padded = column.declared.starts_with("char(") || column.declared.starts_with("character(");
    if let Value::String(text) = value
        && is_padded
        && text.ends_with(' ')
    {
        return Err(message!("column-drops-key-space", name, text));
    }
    if column.kind == Type::Timestamp
        && let Some(time) = instant(value, zone)
    {
        let step = time_step(column);
        let time = (time + step / 2).div_euclid(step) * step;
        if !has_zone(column) && from_local(zone, time + offset_at(zone, time)) != time {
            return Err(message!("column-without-zone", name, time = rfc3339(zone, time)));
        }
        return TableCell::new(&Value::Timestamp(time), column, zone).map(TableCell::into_owned);
    }
    let cell = TableCell::new(value, column, zone)?;
    let TableCell::Text(text) = &cell else { return Ok(cell) };
    let stored = match (column.kind, &sizes(column)[..]) {
        // An exponent could ask for a number with billions of digits.
        (Type::Decimal { .. }, sizes) if text.len() < 100 && !text.contains(['e', 'E']) => {
            let scale = sizes.first().map(|_| sizes.get(1).copied().unwrap_or(0));
            let rounded = |number: BigDecimal| {
                scale.map_or(number.normalized(), |it| number.with_scale_round(it.into(), RoundingMode::HalfUp))
            };
            text.parse().ok().map(|number| rounded(number).to_plain_string())
        }
        (Type::Float, _) if column.declared.starts_with("double") => text.parse::<f64>().ok().map(|it| it.to_string()),
        (Type::Float, _) => text.parse::<f32>().ok().map(|it| f64::from(it).to_string()),
        (Type::String, _) if column.declared == "uuid" => Some(text.to_lowercase()),
        _ => None,
    };
    Ok(stored.map_or(cell, |text| TableCell::Text(text.into())))
}

/// Of the rows whose keys are `stored` alike, keeps the last, or under `keep_first` the first.
pub fn merge_alike<E>(
    rows: &mut Vec<&Row>,
    mode: Mode,
    stored: impl Fn(&Row) -> Result<Vec<Option<String>>, E>,
) -> Result<(), E> {
    let mut deciding: HashMap<Vec<Option<String>>, i64> = HashMap::with_capacity(rows.len());
    let better = if mode == Mode::Upsert { i64::max } else { i64::min };
    for row in rows.iter() {
        deciding.entry(stored(row)?).and_modify(|offset| *offset = better(*offset, row.offset)).or_insert(row.offset);
    }
    if deciding.len() < rows.len() {
        let offsets = std::collections::HashSet::<i64>::from_iter(deciding.into_values());
        rows.retain(|row| offsets.contains(&row.offset));
    }
    Ok(())
}
