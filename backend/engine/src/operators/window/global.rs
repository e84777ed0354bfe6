//! The second step of a time window: keeps the partial aggregates, and reports windows when they close,
//! when a late row corrects them, and early if that is asked for.

use std::{
    collections::{BTreeMap, VecDeque},
    mem,
    sync::Arc,
};

use weir_model::{
    fault::Fault,
    time::{DAY, Millis},
};

use weir_plan::{Span, TimeWindows};

use super::{
    Partial, Spec,
    pane::Pane,
    panes::Panes,
    reading::{Reader, Reading},
    results::Results,
};
use crate::{
    batch::Batch,
    operators::Operator,
    runtime::Context,
    state::{Disk, Entries, Groups, Journal, KeyTable, Keys, Restore, Size, State},
};

/// After this many rows reporting pauses, so that the queues after it stay short.
const ROWS_AT_A_TIME: usize = 32 << 10;

/// The windows of the keys that one task owns.
pub struct GlobalAggregate {
    spec: Arc<Spec>,
    windows: Arc<TimeWindows>,
    panes: Panes,
    results: Results,
    /// Whether keys are reported in order, for a node downstream that takes the first.
    sorted: bool,
    /// The windows that are being reported, and the partial aggregates that must wait until they have been.
    due: VecDeque<Reading>,
    deferred: Vec<Partial>,
    /// The watermark of its results.
    passed: Millis,
    /// Every window that ends by `closed` has been reported or is due.
    /// `next_end` is the first window end after `closed`.
    closed: Millis,
    next_end: Millis,
    /// The keys that have changed in closed windows. `changed` has those of open windows that were reported early.
    corrected: KeyTable<Span>,
    changed: KeyTable<Span>,
    /// Open windows up to `horizon` are to be reported early, and up to `shown` have been.
    horizon: Millis,
    shown: Millis,
    next_report: Millis,
}

impl GlobalAggregate {
    pub fn new(spec: Arc<Spec>, windows: Arc<TimeWindows>, sorted: bool) -> Self {
        let results = Results::new(spec.clone(), windows.changed_by().is_some());
        let (panes, corrected, changed, due, deferred) = Default::default();
        let [closed, next_end, horizon, shown, next_report] = [Millis::MIN; 5];
        let mut global = Self {
            spec,
            windows,
            panes,
            results,
            sorted,
            due,
            deferred,
            passed: closed,
            closed,
            next_end,
            corrected,
            changed,
            horizon,
            shown,
            next_report,
        };
        global.close_up_to(closed);
        global
    }

    fn close_up_to(&mut self, time: Millis) {
        self.closed = time;
        if time >= self.next_end {
            self.next_end = self.windows.ends.after(time);
        }
    }

    fn absorb(&mut self, partial: &Partial) {
        self.panes.absorb(partial);
        // A running total's rows also count in its later windows, but those are not reported before their own time.
        let newest =
            partial.spans.iter().map(|span| if self.windows.is_running_total() { span.first } else { span.last });
        self.horizon = newest.fold(self.horizon, Millis::max);
    }

    /// The windows with rows that end in `(after, up_to]`.
    fn ends(&self, after: Millis, up_to: Millis) -> impl Iterator<Item = Millis> {
        let next = |end: &Millis| self.panes.first_from(self.windows.ends.after(*end));
        std::iter::successors(next(&after), next).take_while(move |end| *end <= up_to)
    }

    fn take(&mut self, partial: &Partial) {
        self.absorb(partial);
        if self.windows.changed_by().is_none() {
            return;
        }
        for (key, &span) in partial.keys.iter().zip(&partial.spans) {
            if span.first <= self.closed {
                self.corrected.intern(span, key);
            }
            if span.first <= self.shown && span.last > self.closed {
                self.changed.intern(span, key);
            }
        }
    }

    /// Reports up to about `most` rows of the first window that is due, and gives how many.
    fn report(&mut self, most: usize, context: &mut Context) -> usize {
        let Some(reading) = self.due.front_mut() else { return 0 };
        let (bounds, mut rows) = ((self.windows.start_of(reading.end), reading.end), 0);
        let mut reader = Reader::new(&self.panes, reading.end, &self.spec.empty);
        while rows < most {
            let has_more = reading.read_some(&mut reader, |key, totals| {
                self.results.push(key, None, bounds, totals);
                rows += 1;
                if self.results.is_full() {
                    self.results.emit(context);
                }
            });
            if !has_more {
                self.due.pop_front();
                break;
            }
        }
        rows
    }

    /// Has these keys reported again, in their windows that end in `(after, up_to]`.
    fn report_again(&mut self, keys: KeyTable<Span>, (after, up_to): (Millis, Millis)) {
        let mut by_span: BTreeMap<Span, Keys> = BTreeMap::new();
        keys.iter().for_each(|(span, key)| by_span.entry(span).or_default().push(key));
        let mut by_end: BTreeMap<Millis, Vec<Arc<Keys>>> = BTreeMap::new();
        for (span, keys) in by_span.into_iter().map(|(span, keys)| (span, Arc::new(keys))) {
            self.ends(after.max(span.first - 1), up_to.min(span.last))
                .for_each(|end| by_end.entry(end).or_default().push(keys.clone()));
        }
        self.due.extend(by_end.into_iter().map(|(end, lists)| Reading::of_keys(end, lists)));
    }

    fn report_early(&mut self, every: Millis, context: &mut Context) {
        if self.changed.count() == 0 && self.horizon <= self.shown.max(self.closed) {
            return;
        }
        if context.now < self.next_report && !context.is_taking_over() {
            return context.wake_at(self.next_report);
        }
        self.next_report = context.now + every;
        let changed = mem::take(&mut self.changed);
        self.report_again(changed, (self.closed, self.shown));
        let unshown = self.ends(self.shown.max(self.closed), self.horizon);
        let unshown: Vec<Reading> = unshown.map(|end| Reading::of_all(end, self.sorted)).collect();
        self.due.extend(unshown);
        self.shown = self.horizon;
    }

    /// Finds the next windows to report, when none is due. Gives whether there are any.
    fn find_due(&mut self, watermark: Millis, context: &mut Context) -> bool {
        mem::take(&mut self.deferred).iter().for_each(|partial| self.take(partial));
        if self.corrected.count() > 0 {
            let corrected = mem::take(&mut self.corrected);
            self.report_again(corrected, (Millis::MIN, self.closed));
        }
        if !self.due.is_empty() {
            return true;
        }
        self.passed = self.closed;
        if self.closed < watermark {
            let end = self.panes.first_from(self.next_end).filter(|end| *end <= watermark);
            self.due.extend(end.map(|end| Reading::of_all(end, self.sorted)));
            self.close_up_to(end.unwrap_or(watermark));
        }
        if self.due.is_empty() {
            self.passed = self.closed;
            self.windows.emit_every.into_iter().for_each(|every| self.report_early(every, context));
        }
        !self.due.is_empty()
    }

    fn take_final(&mut self, watermark: Millis) -> Option<Pane> {
        self.panes.take_first_if(|reach| reach.last <= watermark && self.windows.final_at(reach.last) <= watermark)
    }
}

impl Operator for GlobalAggregate {
    fn process(&mut self, _: Batch, _: &mut Context) -> Result<(), Fault> {
        unreachable!("rows reach this step as partial aggregates")
    }

    fn merge(&mut self, partial: Partial, context: &mut Context) {
        context.journal.record(&partial);
        if self.due.is_empty() { self.take(&partial) } else { self.deferred.push(partial) }
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        let (watermark, mut rows) = (self.windows.shifted(watermark), 0);
        while (!self.due.is_empty() || self.find_due(watermark, context)) && rows < ROWS_AT_A_TIME {
            rows += self.report(ROWS_AT_A_TIME - rows, context);
        }
        self.results.emit(context);
        if !self.due.is_empty() {
            context.hold_until(context.now);
            return Ok(self.passed);
        }
        while let Some(pane) = self.take_final(self.closed) {
            context.sweep(self.windows.length.longest() >= DAY, pane.size().bytes, pane);
        }
        Ok(self.passed)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(self)
    }

    fn open_windows(&self, limit: usize) -> Option<Vec<String>> {
        let mut results = Results::new(self.spec.clone(), false);
        for end in self.ends(self.closed, self.horizon.max(self.next_end)) {
            let (bounds, mut reading) = ((self.windows.start_of(end), end), Reading::of_all(end, self.sorted));
            let mut reader = Reader::new(&self.panes, end, &self.spec.empty);
            while results.rows() < limit
                && reading.read_some(&mut reader, |key, totals| results.push(key, None, bounds, totals))
            {}
            if results.rows() >= limit {
                break;
            }
        }
        Some(results.into_json())
    }
}

impl State for GlobalAggregate {
    fn size(&self) -> Size {
        [self.panes.size(), Size::new(0, self.changed.bytes())].into_iter().sum()
    }

    fn spill(&mut self, disk: &Disk) {
        if self.due.is_empty() {
            self.panes.spill(disk);
        }
    }

    fn snapshot(&self, groups: Groups, journal: &mut Journal) {
        self.panes.snapshot(groups, &self.spec.empty, journal);
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        let watermark = self.windows.shifted(restore.watermark);
        entries.each(|mut partial: Partial| {
            if let Some((_, places)) = restore.aggregates {
                partial.rearrange(places);
            }
            if let Some(key) = restore.released_key {
                self.spec.convert(&mut partial, key);
            }
            if partial
                .spans
                .iter()
                .map(|span| span.last)
                .max()
                .is_some_and(|last| self.windows.final_at(last) > watermark)
            {
                let parts = if restore.groups.is_all() { 1 } else { 2 };
                self.absorb(&partial.split(parts, |group| usize::from(!restore.owns(|| group)))[0]);
            }
        })
    }

    fn resume(&mut self, watermark: Millis) {
        self.close_up_to(self.windows.shifted(watermark));
        self.passed = self.closed;
        while self.take_final(self.closed).is_some() {}
    }
}
