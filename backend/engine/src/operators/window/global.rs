//! The second step of a time window: keeps the partial aggregates, and reports windows when they close,
//! when a late row corrects them, and early if that is asked for.

use std::{
    collections::{BTreeMap, BTreeSet},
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
    accumulator::Accumulator,
    pane::{Pane, Panes},
    results::Results,
};
use crate::{
    batch::Batch,
    operators::Operator,
    runtime::Context,
    state::{Entries, Journal, KeyTable, Restore, Size, State, WARM_KEYS, hash_of},
};

/// After this many rows a run of closing windows pauses, so that the queues after it stay short.
const ROWS_AT_A_TIME: usize = 32 << 10;

/// The windows of the keys that one task owns.
pub struct GlobalAggregate {
    spec: Arc<Spec>,
    windows: Arc<TimeWindows>,
    panes: Panes,
    results: Results,
    /// Whether keys are reported in order, for a node downstream that takes the first.
    sorted: bool,
    /// Every window that ends by this has been reported, and the next end after it.
    closed: Millis,
    next_end: Millis,
    /// The keys that changed in closed windows, and in open ones that have been reported early.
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
        let (panes, corrected, changed) = Default::default();
        let [closed, next_end, horizon, shown, next_report] = [Millis::MIN; 5];
        let mut global = Self {
            spec,
            windows,
            panes,
            results,
            sorted,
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
        // A running total's later steps say nothing new until their time comes.
        let newest =
            partial.spans.iter().map(|span| if self.windows.is_running_total() { span.first } else { span.last });
        self.horizon = newest.fold(self.horizon, Millis::max);
    }

    /// The windows with rows that end in `(after, up_to]`.
    fn ends(&self, after: Millis, up_to: Millis) -> impl Iterator<Item = Millis> {
        let next = |end: &Millis| self.panes.first_from(self.windows.ends.after(*end));
        std::iter::successors(next(&after), next).take_while(move |end| *end <= up_to)
    }

    /// Hands `report` each key of a window with its totals, while that returns true.
    fn read_window(
        &self,
        end: Millis,
        only: Option<&[&[u8]]>,
        mut report: impl FnMut(&[u8], (Millis, Millis), &[Accumulator]) -> bool,
    ) {
        let (panes, bounds) =
            (self.panes.overlapping(Span { first: end, last: end }), (self.windows.start_of(end), end));
        let (mut totals, mut found) = (Vec::new(), Vec::new());
        // The keys may be those of one pane from a number on, and are then left to an earlier pane that has them.
        let mut read_keys = |keys: &[&[u8]], own: Option<(usize, usize)>| {
            totals.clear();
            keys.iter().for_each(|_| totals.extend_from_slice(&self.spec.empty));
            found.clear();
            found.resize(keys.len(), false);
            let is_sought = own.is_none() || panes.len() > 1;
            let hashes: Vec<u32> = keys.iter().filter(|_| is_sought).map(|key| hash_of((), key)).collect();
            let mut places: Vec<usize> = (0..keys.len()).collect();
            for (at, pane) in panes.iter().enumerate() {
                pane.keys.warm(&hashes);
                let find = |place: &usize| pane.keys.find_hashed(hashes[*place], (), keys[*place]);
                match own {
                    Some((own, _)) if at < own => places.retain(|place| find(place).is_none()),
                    Some((own, first)) if at == own => {
                        pane.fold(places.iter().map(|place| (*place, first + place)), end, &mut totals, &mut found)
                    }
                    _ => pane.fold(
                        places.iter().filter_map(|place| Some((*place, find(place)?))),
                        end,
                        &mut totals,
                        &mut found,
                    ),
                }
            }
            keys.iter()
                .zip(totals.chunks(self.spec.empty.len()))
                .zip(&found)
                .all(|((key, totals), found)| !found || report(key, bounds, totals))
        };
        let in_order = || {
            Vec::from_iter(panes.iter().flat_map(|pane| pane.keys.iter().map(|((), key)| key)).collect::<BTreeSet<_>>())
        };
        let sorted = (self.sorted && only.is_none()).then(in_order);
        match only.or(sorted.as_deref()) {
            Some(keys) => keys.chunks(WARM_KEYS).all(|keys| read_keys(keys, None)),
            None => panes.iter().enumerate().all(|(at, pane)| {
                let keys_from = |first: usize| {
                    (first..pane.keys.count().min(first + WARM_KEYS)).map(|id| pane.keys.key(id)).collect::<Vec<_>>()
                };
                (0..pane.keys.count()).step_by(WARM_KEYS).all(|first| read_keys(&keys_from(first), Some((at, first))))
            }),
        };
    }

    /// Gives the number of rows.
    fn report(&mut self, end: Millis, only: Option<&[&[u8]]>, context: &mut Context) -> usize {
        let (mut results, mut rows) = (mem::replace(&mut self.results, Results::new(self.spec.clone(), false)), 0);
        self.read_window(end, only, |key, bounds, totals| {
            results.push(key, None, bounds, totals);
            rows += 1;
            if results.is_full() {
                results.emit(context);
            }
            true
        });
        self.results = results;
        rows
    }

    /// Reports these keys again, in their windows that end in `(after, up_to]`.
    fn report_again(&mut self, keys: &KeyTable<Span>, (after, up_to): (Millis, Millis), context: &mut Context) {
        let mut by_span: BTreeMap<Span, Vec<&[u8]>> = BTreeMap::new();
        keys.iter().for_each(|(span, key)| by_span.entry(span).or_default().push(key));
        let mut by_end: BTreeMap<Millis, Vec<&[&[u8]]>> = BTreeMap::new();
        for (span, keys) in &by_span {
            self.ends(after.max(span.first - 1), up_to.min(span.last))
                .for_each(|end| by_end.entry(end).or_default().push(keys));
        }
        for (end, lists) in by_end {
            let mut keys = lists.concat();
            if lists.len() > 1 {
                let mut listed = KeyTable::default();
                keys.retain(|key| listed.intern((), key).1);
            }
            self.report(end, Some(&keys), context);
        }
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
        self.report_again(&changed, (self.closed, self.shown), context);
        for end in self.ends(self.shown.max(self.closed), self.horizon).collect::<Vec<_>>() {
            self.report(end, None, context);
        }
        self.shown = self.horizon;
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
        self.absorb(&partial);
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

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        let watermark = self.windows.shifted(watermark);
        if self.corrected.count() > 0 {
            let corrected = mem::take(&mut self.corrected);
            self.report_again(&corrected, (Millis::MIN, self.closed), context);
        }
        let mut rows = 0;
        while self.closed < watermark && rows < ROWS_AT_A_TIME {
            match self.panes.first_from(self.next_end).filter(|end| *end <= watermark) {
                Some(end) => {
                    rows += self.report(end, None, context);
                    self.close_up_to(end);
                }
                None => self.close_up_to(watermark),
            }
        }
        if self.closed < watermark {
            context.hold_until(context.now);
        } else if let Some(every) = self.windows.emit_every {
            self.report_early(every, context);
        }
        self.results.emit(context);
        while let Some(pane) = self.take_final(self.closed) {
            context.sweep(self.windows.length.longest() >= DAY, pane.size().bytes, pane);
        }
        Ok(self.closed)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(self)
    }

    fn open_windows(&self, limit: usize) -> Option<Vec<String>> {
        let mut results = Results::new(self.spec.clone(), false);
        for end in self.ends(self.closed, self.horizon.max(self.next_end)) {
            if results.rows() >= limit {
                break;
            }
            self.read_window(end, None, |key, bounds, totals| {
                results.push(key, None, bounds, totals);
                results.rows() < limit
            });
        }
        Some(results.into_json())
    }
}

impl State for GlobalAggregate {
    fn size(&self) -> Size {
        [self.panes.size(), Size::new(0, self.changed.bytes())].into_iter().sum()
    }

    fn snapshot(&self, journal: &mut Journal) {
        self.panes.snapshot(&self.spec.empty, journal);
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        let watermark = self.windows.shifted(restore.watermark);
        entries.each(|mut partial: Partial| {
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
                let parts = if restore.share.is_some() { 2 } else { 1 };
                self.absorb(&partial.split(parts, |group| usize::from(!restore.owns(|| group)))[0]);
            }
        })
    }

    fn resume(&mut self, watermark: Millis) {
        self.close_up_to(self.windows.shifted(watermark));
        while self.take_final(self.closed).is_some() {}
    }
}
