//! Remembers what a lookup added to each row, so that the row is taken back with the same values even if the
//! store answers differently by then.

use weir_model::time::Millis;

use super::{Collector, KeyedOperator, Rows};
use crate::{
    operators::Step,
    state::{KeyedState, encode_row},
};

/// The first `width` columns are the row as it came to the lookup.
pub fn step(width: usize) -> Step {
    super::step(vec![(0..width).collect()], move || Ok(Recall { width }))
}

struct Recall {
    width: usize,
}

impl KeyedOperator for Recall {
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, out: &mut Collector<'_>) -> usize {
        let (batch, columns, mut added) = (input.batch, input.batch.all_cells(), Vec::new());
        for row in input.rows.clone() {
            let (key, weight) = (input.keys.get(row), batch.weight(row));
            let stored = state.starting_at(key, &[]).next();
            let count = stored.map_or(0, |(_, count)| postcard::from_bytes(count).unwrap_or(0)) + weight;
            match stored {
                Some((before, _)) => before.clone_into(&mut added),
                // The lookup set this row aside, so there is nothing to take back.
                None if weight < 0 => continue,
                None => _ = encode_row(&columns[self.width..], row, &mut added),
            }
            match count {
                0 => state.remove(key, &added),
                _ => state.put(key, &added, &postcard::to_stdvec(&count).expect("a number is plain data")),
            }
            out.push(&[key, &added], batch.times[row], weight);
        }
        input.rows.end
    }

    fn on_timer(&mut self, _: &[u8], _: Millis, _: &mut KeyedState, _: &mut Collector<'_>) {}
}
