//! The first rows of each key. Where all rows of a key have one time, as a window's results have, they are ranked
//! within that instant: Flink then gives each once, and frees its state.

use weir_model::{message::message, problem::Problem, value::Type};
use weir_plan::{Numbering, Rank, SortKey, TopN};

use super::{
    Step,
    aggregate::check_key,
    order::Order,
    refusal,
    rows::{Results, Rows, Value},
    sort, text,
};

/// Which rows to keep.
pub struct Ranking {
    pub key: Vec<String>,
    pub order: Vec<SortKey<Value>>,
    pub limit: u64,
    pub per_instant: bool,
}

/// Flink counts places in 32 bits.
pub const ALL_PLACES: u64 = i32::MAX as u64;

impl Step<'_> {
    pub(super) fn top_n(&mut self, top: &TopN, input: Rows) -> Result<Rows, Problem> {
        let Some(Results::Keyed { bounds, .. }) = input.results else {
            return Err(Problem::new(message!("flink-rank-mixed-keys"), message!("rank-each-window")));
        };
        check_key(&input.columns, &top.group)?;
        let by = Value::new("", top.by.tree.kind, self.over_rows(&top.by.tree, &input).map_err(|it| it.option("by"))?);
        let window = [bounds, bounds + 1].map(|at| format!("key_{at}"));
        let ties = input.unseen.values().filter(|value| !window.contains(&value.sql)).cloned().map(SortKey::ascending);
        let order =
            [SortKey { value: by, descending: top.descending, nulls_first: false }].into_iter().chain(ties).collect();
        let key = [window.to_vec(), input.sql(&top.group)].concat();
        let (mut rows, place) =
            self.first_rows(&input, Ranking { key, order, limit: top.n as u64, per_instant: true })?;
        let key = [window.to_vec(), rows.sql(&top.group), vec![place.clone()]].concat();
        rows.columns.push(Value::new("rank", Type::Int, place));
        Ok(self.select(&rows.keyed(&self.edge().producers[0].key, 0, key)))
    }

    pub(super) fn rank(&mut self, rank: &Rank, input: Rows) -> Result<Rows, Problem> {
        let (key, order) = (&rank.sorting.key, sort::keys_of(&rank.sorting, &input));
        check_key(&input.columns, key)?;
        if rank.numbering != Numbering::RowNumber {
            return Err(Problem::new(message!("flink-ranks-without-ties"), message!("use-row-number-or-no-ties")));
        }
        if order.is_empty() || !(1..=ALL_PLACES).contains(&rank.limit) {
            return refusal(message!("flink-rank-needs-order", limit = ALL_PLACES));
        }
        let per_instant = rank.closing.is_some() && key.iter().any(|column| input.time_of(*column).is_ok());
        let (mut rows, place) =
            self.first_rows(&input, Ranking { key: input.sql(key), order, limit: rank.limit, per_instant })?;
        rows.columns.extend(rank.with_place.then(|| Value::new("place", Type::Int, place)));
        Ok(self.select(&Rows { order: Order::Unknown, ..rows }))
    }

    /// Gives rows that are yet to be selected, and the name of their place. The key's columns keep their names.
    pub(super) fn first_rows(
        &mut self,
        input: &Rows,
        Ranking { key, order, limit, per_instant }: Ranking,
    ) -> Result<(Rows, String), Problem> {
        let mut keyed = input.clone();
        let mut within = Vec::from_iter(per_instant.then(|| "window_start, window_end".to_owned()));
        for (at, sql) in key.into_iter().enumerate() {
            within.push(format!("within{at}"));
            keyed.hide(&format!("within{at}"), Type::String, sql);
        }
        let (mut rows, order) = if limit == 1 && !per_instant {
            // Flink 2.2 retracts a former first row only if the order is one descending column, so it is made into one.
            let opposite =
                |key: SortKey<Value>| SortKey { descending: !key.descending, nulls_first: !key.nulls_first, ..key };
            keyed.hide("merit", Type::String, sort::place(&Vec::from_iter(order.into_iter().map(opposite)))?);
            (self.select(&keyed), vec!["merit DESC".to_owned()])
        } else {
            self.sortable(&keyed, &order)
        };
        rows.unseen.retain(|name, _| input.unseen.contains_key(name));
        let within = if within.is_empty() { String::new() } else { format!("PARTITION BY {} ", within.join(", ")) };
        let from = if per_instant { text::by_instant(&rows.view) } else { rows.view.clone() };
        // The numbering gets a name of its own. Otherwise Flink would share it with another rank, and lose its limit.
        let (place, order) = (self.name(&format!("place{}", self.views)), order.join(", "));
        rows.view = format!(
            "(SELECT *, ROW_NUMBER() OVER (\n  {within}ORDER BY {order}) AS {place}\n  FROM {from})\nWHERE {place} <= {limit}"
        );
        if !per_instant {
            return Ok((Rows { changing: true, in_log_order: false, ..rows.retimed(None) }, place));
        }
        self.probe("WindowRank", self.name("order"));
        Ok((self.release(Rows { row_time: Some("window_time".to_owned()), ..rows }), place))
    }
}
