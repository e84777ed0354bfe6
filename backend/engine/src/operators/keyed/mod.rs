//! Operators on weighted rows and keyed state: joins, aggregates, ranks and the like.
//!
//! Each is a [`KeyedOperator`], which says only what a row and a timer do to one key's state. [`Keyed`] does the
//! rest for all of them. It keeps the state, fires the timers, holds the watermark back while results are
//! pending, and pauses an operator that has made many rows, so that the queues after it stay short.

pub mod aggregate;
pub mod as_of;
pub mod join;
pub mod over;
mod pairs;
pub mod pattern;
pub mod rank;
pub mod recall;
mod row_set;
pub mod sessions;
pub mod table;
pub mod values;

use std::{
    cmp::Ordering,
    collections::VecDeque,
    mem,
    ops::Range,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use itertools::{EitherOrBoth, Itertools};
use weir_model::{fault::Fault, time::Millis};

use super::{Make, Operator, Step, make};
use crate::{
    batch::{Batch, RowBuffer},
    route::Route,
    runtime::{Context, Count},
    state::{KeyedState, Keys, State, WARM_KEYS, take_cell},
};

/// After making this many rows, or looking at this many keys that may be due, an operator pauses.
const ROWS_AT_A_TIME: usize = 32 << 10;
const KEYS_AT_A_TIME: usize = 8 << 10;

/// Changes are reported at a checkpoint, or sooner if too many are pending: more than `MAX_PENDING`, or more than one
/// for each `SHARE_PER_PENDING` bytes of the task's share of memory. Long ones count once for each `BYTES_PER_PENDING`.
const MAX_PENDING: u64 = 128 << 10;
const SHARE_PER_PENDING: u64 = 4 << 10;
const BYTES_PER_PENDING: usize = 512;

/// Timers that fall due within this time are fired together, which lets a key's work be done once.
const TIMER_TICK: Millis = 20;

/// The logic of a keyed operator: what a row and a timer do to one key's state.
pub trait KeyedOperator: Send + 'static {
    /// It gets at most this many rows in one call: about as many as have their state stay in the processor's cache.
    const MAX_ROWS: usize = 256;

    /// Processes one or more rows from the start of `input.rows`, and gives the index of the first row that is left.
    fn process(&mut self, input: Rows<'_>, state: &mut KeyedState, out: &mut Collector<'_>) -> usize;

    /// Called when the watermark has reached a key's timer, with nothing pending.
    fn on_timer(&mut self, key: &[u8], watermark: Millis, state: &mut KeyedState, out: &mut Collector<'_>);

    /// How many keys or rows it holds with changes that it has not yet stored or reported.
    fn pending(&self) -> usize {
        0
    }

    /// Stores and reports the pending changes.
    fn flush(&mut self, _state: &mut KeyedState, _out: &mut Collector<'_>) {}

    /// Called once in each run, before any row, for a result that needs no input.
    fn start(&mut self, _state: &mut KeyedState, _out: &mut Collector<'_>) {}
}

/// Some rows of one input.
pub struct Rows<'a> {
    /// Which of the vertex's inputs they came by.
    pub side: usize,
    pub batch: &'a Batch,
    /// The key of each of the batch's rows.
    pub keys: &'a Keys,
    pub rows: Range<usize>,
}

/// Where a keyed operator puts its results.
pub struct Collector<'a> {
    buffer: &'a mut RowBuffer,
    pub context: &'a mut Context,
    made: usize,
}

impl Collector<'_> {
    /// Adds a row, given as encoded parts. A weight above 1 or below -1 repeats it.
    #[inline]
    pub fn push(&mut self, parts: &[&[u8]], time: Millis, weight: i64) {
        for _ in 0..weight.abs() {
            self.buffer.push_encoded(parts, time, weight.signum());
            self.made += 1;
            if self.buffer.is_full() {
                self.context.emit(0, self.buffer.finish());
            }
        }
    }
}

/// The step of a keyed operator, with the key columns of each of its inputs.
pub fn step<O: KeyedOperator>(
    keys: Vec<Vec<usize>>,
    build: impl Fn() -> Result<O, Fault> + Send + Sync + 'static,
) -> Step {
    let routes = keys.iter().cloned().map(Route::Key).collect();
    let overflows = Arc::<AtomicU64>::default();
    let make: Make = make(move |setup| {
        Ok(Keyed {
            operator: build()?,
            keys: keys.clone(),
            state: KeyedState::new(setup.vertex.keep_for),
            buffer: RowBuffer::new(&setup.vertex.ports[0].edge),
            waiting: VecDeque::new(),
            overflows: overflows.clone(),
            overflows_seen: 0,
            has_started: false,
            next_tick: Millis::MIN,
            arrival: Millis::MAX,
            watermark: Millis::MIN,
        })
    });
    Step { routes, make }
}

struct Keyed<O> {
    operator: O,
    keys: Vec<Vec<usize>>,
    state: KeyedState,
    buffer: RowBuffer,
    waiting: VecDeque<Waiting>,
    /// Counts how often a task of this vertex has had too much pending.
    /// `overflows_seen` is the count as last read here.
    overflows: Arc<AtomicU64>,
    overflows_seen: u64,
    has_started: bool,
    next_tick: Millis,
    /// When the oldest record arrived whose effects are not yet passed on.
    arrival: Millis,
    /// The watermark of the operator's results. It stays behind the input's while work is pending.
    watermark: Millis,
}

struct Waiting {
    side: usize,
    batch: Batch,
    keys: Keys,
    next_row: usize,
}

impl<O: KeyedOperator> Operator for Keyed<O> {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let keys = Keys::of(&batch.cells(&self.keys[context.side]), batch.rows());
        context.count(Count::Counted, batch.rows());
        self.arrival = self.arrival.min(context.arrival);
        self.waiting.push_back(Waiting { side: context.side, batch, keys, next_row: 0 });
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        // The state writes to the task's journal while the operator works.
        mem::swap(&mut self.state.journal, &mut context.journal);
        let mut buffer = mem::take(&mut self.buffer);
        let mut out = Collector { buffer: &mut buffer, context, made: 0 };
        let is_done = self.work(watermark, &mut out);
        if out.context.spilling {
            self.operator.flush(&mut self.state, &mut out);
        }
        if buffer.rows() > 0 {
            context.emit(0, buffer.finish());
        }
        self.buffer = buffer;
        mem::swap(&mut self.state.journal, &mut context.journal);
        context.arrival = context.arrival.min(self.arrival);
        if is_done && self.operator.pending() == 0 {
            (self.watermark, self.arrival) = (watermark, Millis::MAX);
        } else {
            context.note_progress();
        }
        Ok(self.watermark)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(&mut self.state)
    }
}

impl<O: KeyedOperator> Keyed<O> {
    /// Processes waiting rows and fires due timers. Gives whether all work up to the watermark is done.
    fn work(&mut self, watermark: Millis, out: &mut Collector<'_>) -> bool {
        if !mem::replace(&mut self.has_started, true) {
            self.state.fetch([&[][..]].into_iter());
            self.operator.start(&mut self.state, out);
        }
        while let Some(mut waiting) = self.waiting.pop_front() {
            self.take_some(&mut waiting, out);
            if waiting.next_row < waiting.batch.rows() {
                self.waiting.push_front(waiting);
            }
            if out.made >= ROWS_AT_A_TIME {
                out.context.hold_until(out.context.now);
                return false;
            }
        }
        let is_urgent = out.context.flushing || watermark == Millis::MAX;
        let may_tick = is_urgent || out.context.now >= self.next_tick;
        if is_urgent || (may_tick && self.state.has_due(watermark)) || self.has_too_much(out.context) {
            self.operator.flush(&mut self.state, out);
        }
        // A flush sets timers, which may be due already.
        if !self.state.has_due(watermark) {
            return true;
        }
        if may_tick {
            return self.fire_timers(watermark, out);
        }
        out.context.wake_at(self.next_tick);
        false
    }

    /// Whether to flush early, because this task or another has too much pending. While one task flushes,
    /// its queues fill and stop the input of the others, so they all flush at the same time.
    fn has_too_much(&mut self, context: &Context) -> bool {
        let (pending, most) =
            (self.operator.pending() as u64, MAX_PENDING.min(context.memory_share / SHARE_PER_PENDING));
        if pending > most {
            self.overflows.fetch_max(self.overflows_seen + 1, Relaxed);
        }
        let overflows = self.overflows.load(Relaxed);
        mem::replace(&mut self.overflows_seen, overflows) != overflows && pending > most / 4
    }

    fn take_some(&mut self, waiting: &mut Waiting, out: &mut Collector<'_>) {
        let Waiting { side, batch, keys, next_row } = waiting;
        // Once state has spilled, take the whole batch: disk reads are cheaper for many keys at once.
        let most = if self.state.has_spilled() { usize::MAX } else { O::MAX_ROWS };
        let mut rows = *next_row..batch.rows().min(next_row.saturating_add(most));
        self.state.fetch(rows.clone().map(|row| keys.get(row)));
        // A row's own time can expire its key, as the watermark can. A backlog then gives the same results as a live
        // run.
        let expires = self.state.expires();
        let has_expired = |row: &usize| !self.state.touch(keys.get(*row), batch.times[*row]);
        let end = if expires { rows.find(has_expired) } else { None }.unwrap_or(rows.end);
        if end == *next_row {
            self.operator.flush(&mut self.state, out);
            return self.state.clear(keys.get(end));
        }
        *next_row =
            self.operator.process(Rows { side: *side, batch, keys, rows: *next_row..end }, &mut self.state, out);
    }

    fn fire_timers(&mut self, watermark: Millis, out: &mut Collector<'_>) -> bool {
        // Limit the number of keys as well as of rows: each key may be loaded from disk,
        // and stays in memory until the next spill.
        for step in 0..KEYS_AT_A_TIME {
            if out.made >= ROWS_AT_A_TIME || !self.state.has_due(watermark) {
                break;
            }
            if step % WARM_KEYS == 0 {
                self.state.warm_due(WARM_KEYS);
            }
            if let Some(key) = self.state.next_due(watermark) {
                self.operator.on_timer(&key, watermark, &mut self.state, out);
            }
        }
        self.operator.flush(&mut self.state, out);
        if self.state.has_due(watermark) {
            out.context.hold_until(out.context.now);
            return false;
        }
        self.next_tick = out.context.now + TIMER_TICK;
        true
    }
}

/// The multiset difference of two sorted lists: the items of `own` that are not matched by one of `others`.
fn not_among<T>(
    own: impl IntoIterator<Item = T>,
    others: impl IntoIterator<Item = T>,
    order: impl FnMut(&T, &T) -> Ordering,
) -> impl Iterator<Item = T> {
    own.into_iter().merge_join_by(others, order).filter_map(EitherOrBoth::just_left)
}

/// The lowest watermark that is more than `delay` past `time`.
fn passed(time: Millis, delay: Millis) -> Millis {
    time.saturating_add(delay + 1)
}

/// The time in an encoded row's column. A column that follows the watermark has no nulls.
#[inline]
fn time_at(mut row: &[u8], column: usize) -> Millis {
    let mut time = Millis::MIN;
    (0..column).for_each(|_| _ = take_cell(&mut row, drop));
    take_cell(&mut row, |cell| time = time_of(cell));
    time
}

#[inline]
fn time_of(cell: weir_columns::Cell<'_>) -> Millis {
    cell.as_number().map_or(Millis::MIN, |time| time as Millis)
}
