//! Comparing two sides in bounded memory. Each is sorted on disk by time and key, and one pass over
//! both finds every difference, the earliest first.

use std::{
    cmp::{Ordering, max_by_key},
    path::Path,
    time::Instant,
};

use weir_connectors::offline::{ColumnKind, Figures};
use weir_model::{
    engine::Range,
    fault::Fault,
    message::{Message, message},
    period::Period,
    reconciliation::{Cells, Difference, DifferenceKind, Outcome, Reconciliation},
    time::{Millis, Tz},
    units::Interval,
};

use super::{
    cells::{Speller, agree, shown},
    chart::Chart,
};
use crate::{
    ranges::{earlier, later},
    sorter::{Entry, Sorted, Sorter},
};

/// How many differences a run keeps. The counts are always whole.
pub const MAX_DIFFERENCES: usize = 10_000;
pub(super) const SIDES: [&str; 2] = ["realtime", "offline"];

pub(super) fn side_name(side: usize) -> Message {
    if side == 0 { message!("realtime-side") } else { message!("offline-side") }
}
const TIME_BYTES: usize = size_of::<Millis>();

/// The key's columns and then the compared ones, as both sides are read.
pub(super) struct Layout<'a> {
    pub document: &'a Reconciliation,
    pub columns: Vec<String>,
    pub kinds: Vec<ColumnKind>,
    pub zone: Tz,
    pub range: Range,
    /// The length of the windows behind the figures, where that is known.
    pub window: Period,
    /// Windows that end after this are still open.
    pub settled_until: Millis,
}

pub(super) struct Comparison {
    pub outcome: Outcome,
    pub rows: [u64; 2],
    /// The event time that the differences cover, where the key has a time.
    pub differing: Option<Range>,
    /// A side that agrees as far as it goes, but stops at least two times short of the other.
    pub stops_short: Option<usize>,
    /// How many of the unsettled keys have changed during the run.
    pub moved: u64,
}

impl Layout<'_> {
    /// The key's column that says when a figure is for.
    pub fn time_column(&self) -> Option<usize> {
        let times = (0..self.document.key.len()).filter(|at| self.kinds[*at] >= ColumnKind::Date);
        times.min_by_key(|at| match self.columns[*at].to_lowercase().as_str() {
            "window_start" => 0,
            "window_end" => 1,
            _ if self.kinds[*at] == ColumnKind::Timestamp => 2,
            _ => 3,
        })
    }

    /// The event time behind a figure whose time `column` holds `time`.
    fn span(&self, column: usize, time: Millis) -> Range {
        let least = if self.kinds[column] == ColumnKind::Date { Period::DAY } else { Period::Fixed(Interval(1)) };
        let length = max_by_key(self.window, least, |length| length.longest());
        if self.columns[column].eq_ignore_ascii_case("window_end") {
            Range { from: earlier(self.zone, time, length), to: time }
        } else {
            Range { from: time, to: later(self.zone, time, length) }
        }
    }

    /// Reads a side. With `cut`, rows whose time is outside the run's range are left out.
    pub fn sort(&self, side: Box<dyn Figures>, side_zone: Tz, cut: bool, folder: &Path) -> Result<Sorted, Fault> {
        let mut spellers: Vec<Speller> =
            self.kinds.iter().map(|kind| Speller::new(*kind, side_zone, self.zone)).collect();
        let (mut sorter, mut buffers) = (Sorter::new(folder.to_owned()), [Vec::new(), Vec::new()]);
        let (time_column, began, mut count) = (self.time_column(), Instant::now(), 0u32);
        side.read(&mut |cells| {
            count = count.wrapping_add(1);
            if count.is_multiple_of(1024) && began.elapsed() > self.document.timeout.duration() {
                return Err(Fault::Permanent(message!("reading-timed-out", timeout = self.document.timeout)));
            }
            let mut row = Vec::with_capacity(cells.len());
            for ((speller, cell), column) in spellers.iter_mut().zip(cells).zip(&self.columns) {
                let spelled = cell.as_deref().map(|text| speller.spell(text)).transpose();
                row.push(spelled.map_err(|cause| Fault::Permanent(message!("in-column", column, cause)))?);
            }
            let time: Option<Millis> = time_column.and_then(|at| row[at].as_deref()?.parse().ok());
            if cut && time_column.zip(time).is_some_and(|(column, time)| !self.covers(column, time)) {
                return Ok(());
            }
            let (key, values) = row.split_at(self.document.key.len());
            for (buffer, part) in buffers.iter_mut().zip([key, values]) {
                buffer.clear();
                postcard::to_io(part, buffer).map_err(Fault::permanent)?;
            }
            // With its sign flipped, a time sorts as its bytes do.
            let order = (time.unwrap_or(Millis::MIN) ^ Millis::MIN).to_be_bytes();
            sorter.push(&[&order, &buffers[0]], &[&buffers[1]])
        })?;
        sorter.finish()
    }

    fn covers(&self, column: usize, time: Millis) -> bool {
        let Range { from, to } = self.range;
        match self.kinds[column] {
            ColumnKind::Date => later(self.zone, time, Period::DAY) > from && time < to,
            _ if self.columns[column].eq_ignore_ascii_case("window_end") => from < time && time <= to,
            _ => (from..to).contains(&time),
        }
    }

    fn cells(&self, first: usize, cells: &[Option<&str>]) -> Cells {
        let cell = |(at, cell): (usize, &Option<&str>)| {
            (self.columns[at].clone(), cell.map(|cell| shown(self.kinds[at], cell, self.zone)))
        };
        (first..).zip(cells).map(cell).collect()
    }

    /// Merges both sorted sides and finds their differences. Keys in `moving` changed during the run, and may differ.
    pub fn compare(&self, mut sides: [Sorted; 2], mut moving: Option<Sorted>) -> Result<Comparison, Fault> {
        let mut found =
            Comparison { outcome: Outcome::default(), rows: [0; 2], differing: None, stops_short: None, moved: 0 };
        let (mut chart, mut tail, time_column) = (Chart::default(), Tail::default(), self.time_column());
        let width = self.document.key.len();
        loop {
            let order = match [0, 1].map(|side| sides[side].next_key()) {
                [None, None] => break,
                [Some(realtime), Some(offline)] => realtime.cmp(offline),
                [realtime, _] => realtime.map_or(Ordering::Greater, |_| Ordering::Less),
            };
            let mut pair: [Option<Entry>; 2] = [None, None];
            for (side, _) in [order.is_le(), order.is_ge()].into_iter().enumerate().filter(|(_, has_key)| *has_key) {
                let entry = sides[side].take()?.unwrap_or_default();
                if sides[side].next_key() == Some(&entry.key) {
                    let key = serde_json::json!(self.cells(0, &decoded(&entry.key[TIME_BYTES..])?));
                    let message = message!("key-has-several-rows", key, side = side_name(side));
                    return Err(Fault::Permanent(message));
                }
                found.rows[side] += 1;
                pair[side] = Some(entry);
            }
            let key = pair.iter().flatten().next().map(|entry| entry.key.as_slice()).unwrap_or_default();
            let time = key
                .first_chunk()
                .map(|order| Millis::from_be_bytes(*order) ^ Millis::MIN)
                .filter(|time| *time > Millis::MIN);
            let [realtime, offline] =
                pair.each_ref().map(|entry| entry.as_ref().map(|entry| decoded(&entry.value)).transpose());
            let (realtime, offline) = (realtime?, offline?);
            if let Some(time) = time.or(time_column.is_none().then_some(self.range.from)) {
                [&realtime, &offline]
                    .into_iter()
                    .enumerate()
                    .for_each(|(side, cells)| cells.iter().for_each(|cells| chart.add(time, side, cells)));
            }

            let outcome = &mut found.outcome;
            outcome.compared += 1;
            let (kind, columns) = match (&realtime, &offline) {
                (Some(realtime), Some(offline)) => {
                    (DifferenceKind::Different, self.differing_columns(realtime, offline))
                }
                (Some(_), None) => (DifferenceKind::Extra, Vec::new()),
                (None, _) => (DifferenceKind::Missing, Vec::new()),
            };
            let span = time_column.zip(time).map(|(column, time)| move || self.span(column, time));
            if kind == DifferenceKind::Different && columns.is_empty() {
                tail.agreement(time);
                continue;
            }
            let span = span.map(|span| span());
            let has_moved = moving.as_mut().map(|moving| moving.skip_to(key)).transpose()? == Some(true);
            found.moved += u64::from(has_moved);
            if has_moved || span.is_some_and(|span| span.to > self.settled_until) {
                outcome.unsettled += 1;
                continue;
            }
            tail.difference(kind, time);
            *match kind {
                DifferenceKind::Missing => &mut outcome.missing,
                DifferenceKind::Extra => &mut outcome.extra,
                DifferenceKind::Different => &mut outcome.different,
            } += 1;
            found.differing =
                span.map(|span| Range { from: found.differing.unwrap_or(span).from, to: span.to }).or(found.differing);
            if outcome.rows.len() < MAX_DIFFERENCES {
                let [realtime, offline] = [realtime, offline].map(|cells| cells.map(|cells| self.cells(width, &cells)));
                outcome.rows.push(Difference {
                    kind,
                    key: self.cells(0, &decoded(&key[TIME_BYTES..])?),
                    realtime,
                    offline,
                    columns,
                });
            }
        }
        let numeric = (width..self.columns.len()).filter(|at| self.kinds[*at] < ColumnKind::Date);
        found.outcome.series = numeric.filter_map(|at| chart.series(at - width, &self.columns[at])).collect();
        found.stops_short = tail.short_side();
        Ok(found)
    }

    fn differing_columns(&self, realtime: &[Option<&str>], offline: &[Option<&str>]) -> Vec<String> {
        let columns = self.document.compare.iter().zip(realtime.iter().zip(offline));
        let differing = columns.filter(|((_, tolerance), (realtime, offline))| {
            !agree(**realtime, **offline, tolerance.unwrap_or_default())
        });
        differing.map(|((column, _), _)| column.clone()).collect()
    }
}

fn decoded(bytes: &[u8]) -> Result<Vec<Option<&str>>, Fault> {
    postcard::from_bytes(bytes).map_err(Fault::permanent)
}

/// Watches whether all differences are one side's missing tail.
#[derive(Default)]
struct Tail {
    last_agreement: Option<Millis>,
    /// The kind of the differences, and the first and last time with one.
    differences: Option<(DifferenceKind, Option<Millis>, Option<Millis>)>,
    mixed: bool,
}

impl Tail {
    fn agreement(&mut self, time: Option<Millis>) {
        self.last_agreement = time;
    }

    fn difference(&mut self, kind: DifferenceKind, time: Option<Millis>) {
        let (first_kind, _, last) = self.differences.get_or_insert((kind, time, time));
        *last = time;
        self.mixed |= *first_kind != kind;
    }

    fn short_side(&self) -> Option<usize> {
        let (kind, first, last) = self.differences.filter(|_| !self.mixed)?;
        let side = [DifferenceKind::Missing, DifferenceKind::Extra].iter().position(|one_sided| *one_sided == kind)?;
        (self.last_agreement? < first? && first < last).then_some(side)
    }
}
