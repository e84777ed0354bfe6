//! Converts a ranking of release 0.1.0; see `state::released`.

use weir_columns::Cell;
use weir_model::value::Type;

use super::{
    Rules,
    ranking::{Change, Row},
};
use crate::state::{converted, converted_row, decode, encode_sortable, float_order};

impl Rules {
    pub(super) fn convert(&self, change: &Change<'_>, apply: impl FnOnce(&Change<'_>)) {
        let key = &converted_row(change.key, &self.input_key);
        let Some(row) = change.row else { return apply(&Change { key, ..*change }) };
        let kinds: Vec<_> = self.columns.iter().map(|column| column.kind).collect();
        let group: Vec<_> = self.group.iter().map(|&column| kinds[column]).collect();
        let sortable = |key: &[u8]| {
            let mut bytes = Vec::new();
            decode(key).for_each(|cell| encode_sortable(cell, false, &mut bytes));
            bytes
        };
        // The order is the score and then the key. A float's score has eight bytes after its tag.
        let mut order = row.order[..row.order.len() - sortable(change.key).len()].to_vec();
        if let Ok(bytes) = order[1..].try_into()
            && !matches!(self.by.kind(), Type::String | Type::Json)
        {
            let sorting = if self.descending { !i64::from_be_bytes(bytes) } else { i64::from_be_bytes(bytes) };
            let score = Cell::Float(f64::from_bits(float_order(sorting ^ i64::MIN) as u64));
            order.clear();
            encode_sortable(converted(score, self.by.kind()), self.descending, &mut order);
        }
        order.extend(sortable(key));
        let (group, cells) = (&converted_row(row.group, &group), &converted_row(row.cells, &kinds));
        apply(&Change { key, row: Some(Row { group, order: &order, cells }), ..*change });
    }
}
