//! Sessions of appended rows. A key's rows wait until the watermark is past the end of their session,
//! since until then another row could extend the session, or merge two sessions.

use weir_columns::Cell;
use weir_model::time::Millis;
use weir_plan::Sessions;

use super::{
    Collector, KeyedOperator, Rows, passed,
    row_set::{Row, RowSet},
    time_at,
};
use crate::{
    operators::Step,
    state::{KeyedState, encoded},
};

pub fn step(sessions: &Sessions) -> Step {
    let (time, gap, delay) = (sessions.sorting.order[0].value, sessions.gap, sessions.delay);
    let rows = move || RowSet::by_time(0, Some(time));
    super::step(vec![sessions.sorting.key.clone()], move || Ok(Sessionizer { rows: rows(), time, gap, delay }))
}

struct Sessionizer {
    rows: RowSet,
    /// The column with the time.
    time: usize,
    gap: Millis,
    delay: Millis,
}

impl KeyedOperator for Sessionizer {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, _: &mut Collector<'_>) -> usize {
        let (columns, mut entry) = (input.batch.all_cells(), Row::default());
        for row in input.rows.clone() {
            let key = input.keys.get(row);
            self.rows.name(&columns, row, &mut entry);
            entry.apply(1, state, key);
            state.set_timer(key, passed(time_at(entry.cells(), self.time) + self.gap, self.delay));
        }
        input.rows.end
    }

    fn on_timer(&mut self, key: &[u8], watermark: Millis, state: &mut KeyedState, out: &mut Collector<'_>) {
        let rows: Vec<_> = self.rows.rows(state, key).map(|row| (time_at(row.cells(), self.time), row)).collect();
        let (mut ended, mut next) = (Vec::new(), None);
        for session in rows.chunk_by(|(before, _), (time, _)| *time <= before + self.gap) {
            let (start, end) = (session[0].0, session[session.len() - 1].0 + self.gap);
            if passed(end, self.delay) > watermark {
                next = Some(passed(end, self.delay));
                break;
            }
            let bounds = encoded([Cell::Int(start), Cell::Int(end)]);
            session.iter().for_each(|(_, row)| out.push(&[row.cells(), &bounds], end - 1, row.count));
            ended.extend(session.iter().map(|(_, row)| row.name));
        }
        let Some(next) = next else { return state.clear(key) };
        let ended: Vec<Vec<u8>> = ended.into_iter().map(<[u8]>::to_vec).collect();
        ended.iter().for_each(|name| state.remove(key, name));
        state.set_timer(key, next);
    }
}
