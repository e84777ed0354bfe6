//! Orders, in the two forms in which Flink can take one: as columns after `ORDER BY`, and as text.
//!
//! Flink's aggregates know no order but that of arrival. Text that begins with a row's place in the order and goes on
//! with its value gets round that: `MIN` and `MAX` of it pick the first and the last row's value.

use weir_model::{message::message, problem::Problem, value::Type};
use weir_plan::{SortKey, Sorting};

use super::{
    Step,
    expression::{Translated, unchecked},
    rows::{Rows, Value},
    text,
};

/// A number's digits, with room for its point.
const NUMBER_WIDTH: u8 = Type::MAX_PRECISION + 2;

/// The sort keys, followed by tie-breakers. If the plan names none, all other flat columns break ties, so that the
/// order does not depend on timing.
pub fn keys_of(sorting: &Sorting, rows: &Rows) -> Vec<SortKey<Value>> {
    let mut keys: Vec<SortKey> = sorting.order.clone();
    let others =
        (0..rows.columns.len()).filter(|column| sorting.ties.is_empty() && !rows.columns[*column].kind.is_nested());
    for tie in
        sorting.ties.iter().cloned().chain(others.map(|value| SortKey { value, descending: false, nulls_first: true }))
    {
        let is_new = !sorting.key.contains(&tie.value) && keys.iter().all(|key| key.value != tie.value);
        keys.extend(is_new.then_some(tie));
    }
    keys.into_iter().map(|key| key.map(|column| rows.columns[column].clone())).collect()
}

impl Step<'_> {
    /// Adds unseen columns by which the rows sort as by these keys, and gives what follows `ORDER BY`.
    pub(super) fn sortable(&mut self, rows: &Rows, keys: &[SortKey<Value>]) -> (Rows, Vec<String>) {
        let (mut rows, mut order) = (rows.clone(), Vec::new());
        for SortKey { value, descending, nulls_first } in keys {
            let nulls = (Type::Bool, format!("{} IS NULL", value.sql), nulls_first);
            for (kind, sql, descending) in [nulls, (value.kind, text::sortable(&value.sql, value.kind), descending)] {
                let name = self.name(&format!("order{}", order.len()));
                rows.hide(&name, kind, sql);
                order.push(format!("{name} {}", if *descending { "DESC" } else { "ASC" }));
            }
        }
        (self.select(&rows), order)
    }
}

/// Text that sorts as rows do by these keys. It is never null, and has no `:`.
pub fn place(keys: &[SortKey<Value>]) -> Translated {
    let part = |SortKey { value: Value { sql, kind, .. }, descending, nulls_first }: &SortKey<Value>| {
        let signed =
            |size: String| format!("(CASE WHEN {sql} < 0 THEN '0' || {} ELSE '1' || {size} END)", reversed(&size));
        let digits = match kind {
            Type::String => format!("HEX({sql})"),
            Type::Date => format!("CAST({sql} AS STRING)"),
            Type::Bool => format!("CAST(CAST({sql} AS INT) AS STRING)"),
            Type::Int | Type::Timestamp | Type::Decimal { .. } => signed(format!(
                "LPAD(CAST(ABS(CAST({sql} AS DECIMAL(38, {}))) AS STRING), {NUMBER_WIDTH}, '0')",
                kind.scale()
            )),
            // The exponent, made positive, and then the digits.
            Type::Float => {
                let text = format!("PRINTF('%.16e', ABS({sql}))");
                let exponent = format!("CAST(TRY_CAST(SUBSTRING({text}, 20) AS INT) + 500 AS STRING)");
                signed(format!("(CASE WHEN {sql} = 0 THEN '000' ELSE {exponent} END || SUBSTRING({text}, 1, 18))"))
            }
            _ => return Err(unchecked(message!("unchecked-order", kind))),
        };
        // The last sign puts a shorter text before or after those that begin with it.
        let text = if *descending { format!("{} || 'z'", reversed(&digits)) } else { format!("{digits} || '!'") };
        Ok(format!("COALESCE({text}, '{}')", if *nulls_first { ' ' } else { '~' }))
    };
    Ok(format!(
        "CONCAT('#', {})",
        keys.iter().map(part).chain([Ok("''".to_owned())]).collect::<Result<Vec<_>, Problem>>()?.join(", ")
    ))
}

fn reversed(digits: &str) -> String {
    format!("TRANSLATE({digits}, '0123456789ABCDEF', 'FEDCBA9876543210')")
}

/// A value after its row's [`place`].
pub fn packed(place: &str, Value { sql, kind, .. }: &Value) -> Translated {
    if kind.is_nested() {
        return Err(unchecked(message!("unchecked-picked-value", kind)));
    }
    Ok(format!("({place} || COALESCE(':' || CAST({sql} AS STRING), ''))"))
}

/// The value in [`packed`] text.
pub fn unpacked(packed: &str, kind: Type) -> String {
    format!("TRY_CAST(SUBSTRING({packed}, NULLIF(POSITION(':' IN {packed}), 0) + 1) AS {})", text::kind(kind))
}
