//! Window functions. Flink has them in the order of time, over frames that end with the present row.

use indexmap::IndexMap;
use weir_model::{message::message, problem::Problem, value::Type};
use weir_plan::{Call, Frame, Function, Numbering, Over, SortKey, WindowFunction};

use super::{
    Step,
    aggregate::{self, check_key},
    expression::{Translated, unchecked},
    order::Order,
    rank::{ALL_PLACES, Ranking},
    refusal,
    rows::{Rows, Value},
    sort, text,
};

/// The unseen column that numbers each key's rows.
const POSITION: &str = "row_position";
const ALL_SO_FAR: Frame = Frame { counts_rows: true, start: None, end: Some(0) };

impl Step<'_> {
    pub(super) fn over(&mut self, over: &Over, input: Rows) -> Result<Rows, Problem> {
        let Over { sorting, functions, .. } = over;
        check_key(&input.columns, &sorting.key)?;
        if sorting.key.len() == input.columns.len() && functions[..] == [WindowFunction::Place(Numbering::RowNumber)] {
            return Ok(self.number_copies(&input));
        }
        if over.delay.is_none() {
            return refusal(message!("flink-window-function-limits"));
        }
        input.time_of(sorting.order[0].value)?;
        let mut frames: IndexMap<String, Vec<usize>> = IndexMap::new();
        for (at, function) in functions.iter().enumerate() {
            frames.entry(frame_text(frame_of(function, sorting.order.len())?)?).or_default().push(at);
        }
        let (width, mut rows) = (input.columns.len(), Rows { order: Order::Unknown, ..input });
        if functions.iter().any(needs_position) {
            // Flink takes the rows of one instant as they come, so they are sorted first.
            let order = sort::keys_of(sorting, &rows).split_off(1);
            if !order.is_empty() {
                let ranking = Ranking { key: rows.sql(&sorting.key), order, limit: ALL_PLACES, per_instant: true };
                let (sorted, _) = self.first_rows(&rows, ranking)?;
                rows = self.select(&sorted);
            }
            let window = window(&rows, &sorting.key, &frame_text(ALL_SO_FAR)?);
            rows.hide(POSITION, Type::Int, format!("COUNT(*) {window}"));
            rows = self.end_frame(rows, &window);
        }
        rows.columns.extend(self.edge().fields[width..].iter().map(|field| Value::of(field, text::null(field.kind))));
        for (frame, members) in frames {
            let window = window(&rows, &sorting.key, &frame);
            for at in members {
                rows.columns[width + at].sql = function(&functions[at], &rows, &window)?;
            }
            rows = self.end_frame(rows, &window);
        }
        rows.unseen.shift_remove(POSITION);
        Ok(rows)
    }

    /// Ends the query of one frame with a filter that every row passes. Flink takes only one frame in a query, and
    /// without the filter would merge this query with the next.
    fn end_frame(&mut self, mut rows: Rows, window: &str) -> Rows {
        rows.hide("in_frame", Type::Int, format!("COUNT(*) {window}"));
        let mut rows = self.select(&rows);
        rows.unseen.shift_remove("in_frame");
        let rows = self.keep(&rows, "in_frame > 0");
        self.release(rows)
    }

    /// Numbers equal rows, which may change: each distinct row is given as often as it is there.
    fn number_copies(&mut self, input: &Rows) -> Rows {
        let names = input.names().join(", ");
        let counted = self.view(&format!("SELECT {names}, COUNT(*) AS copies\nFROM {}\nGROUP BY {names}", input.view));
        let columns = input.columns.iter().cloned().chain([Value::new("copy", Type::Int, "place")]).collect();
        self.select(&Rows {
            changing: true,
            ..Rows::made_of(&[input], text::repeated(&counted, "copies", false), columns)
        })
    }
}

fn needs_position(function: &WindowFunction) -> bool {
    !matches!(function, WindowFunction::Aggregate(call, frame) if !frame.counts_rows && !call.function.depends_on_order())
}

fn frame_of(function: &WindowFunction, sort_keys: usize) -> Result<Frame, Problem> {
    match *function {
        WindowFunction::Place(Numbering::RowNumber) => Ok(ALL_SO_FAR),
        WindowFunction::Neighbour { distance, .. } => Ok(Frame { start: Some(distance), ..ALL_SO_FAR }),
        WindowFunction::Aggregate(Call { function: Function::StringAgg(_), .. }, _) => {
            Err(unchecked(message!("unchecked-string-agg-frame")))
        }
        WindowFunction::Aggregate(_, frame) if frame.counts_rows || sort_keys == 1 => Ok(frame),
        WindowFunction::Aggregate(..) => {
            Err(Problem::new(message!("flink-frame-peers"), message!("give-frame-in-rows")))
        }
        _ => Err(Problem::new(message!("flink-numbers-without-ties"), message!("use-row-number"))),
    }
}

fn frame_text(Frame { counts_rows, start, end }: Frame) -> Translated {
    let reach = match start {
        _ if end != Some(0) || start > Some(0) => return refusal(message!("flink-frame-end")),
        None => "UNBOUNDED".to_owned(),
        Some(start) if counts_rows => (-start).to_string(),
        Some(start) => text::checked_interval(-start)?,
    };
    Ok(format!("{} BETWEEN {reach} PRECEDING AND CURRENT ROW", if counts_rows { "ROWS" } else { "RANGE" }))
}

pub fn window(rows: &Rows, key: &[usize], frame: &str) -> String {
    let key = if key.is_empty() { String::new() } else { format!("PARTITION BY {} ", rows.sql(key).join(", ")) };
    format!("OVER ({key}ORDER BY row_time {frame})")
}

fn function(function: &WindowFunction, rows: &Rows, window: &str) -> Translated {
    let (column, position) = (|column: usize| rows.columns[column].clone(), rows.unseen.get(POSITION).cloned());
    Ok(match function {
        WindowFunction::Aggregate(call, _) => {
            aggregate::result(call, &aggregate::argument(call, &column, position)?, &mut |total| {
                format!("{total} {window}")
            })?
        }
        // Flink's own `LAG` gives all rows of one time the same value.
        WindowFunction::Neighbour { value, distance, default, result } => {
            let place = sort::place(&Vec::from_iter(position.map(SortKey::ascending)))?;
            let first = sort::unpacked(&format!("MIN({}) {window}", sort::packed(&place, &column(*value))?), *result);
            let default = default.map_or(text::null(*result), |default| column(default).sql);
            format!("CASE WHEN {POSITION} > {} THEN {first} ELSE {default} END", -distance)
        }
        _ => POSITION.to_owned(),
    })
}
