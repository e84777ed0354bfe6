//! What all the actors of a run can see.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering},
        mpsc::Sender,
    },
    task::Wake,
    time::Duration,
};

use hdrhistogram::Histogram;
use parking_lot::{Condvar, Mutex};
use weir_model::{
    dead_letter::Retries,
    engine::{Ending, Stop},
    fault::Fault,
    metrics::{CheckpointMetrics, Latency},
    time::Millis,
};

use super::committer::{Part, Sealed};

/// Tells an actor that it may have work.
#[derive(Default)]
pub struct Signal {
    raised: Mutex<bool>,
    changed: Condvar,
}

impl Signal {
    pub fn raise(&self) {
        *self.raised.lock() = true;
        self.changed.notify_one();
    }

    /// Waits up to `patience` for the signal, and lowers it. Gives whether it was raised.
    pub fn take(&self, patience: Duration) -> bool {
        let mut raised = self.raised.lock();
        if !*raised && !patience.is_zero() {
            self.changed.wait_for(&mut raised, patience);
        }
        std::mem::take(&mut *raised)
    }
}

impl Wake for Signal {
    fn wake(self: Arc<Self>) {
        self.raise();
    }
}

/// A mark in the flow of data. All that comes before it belongs to its checkpoint, and nothing after it does.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Barrier {
    pub id: u64,
    /// How the run ends, if it does with this checkpoint.
    pub last: Option<Stop>,
    /// Without a commit there is no checkpoint. The barrier then only lets the outputs pass their changes to the sink.
    pub commits: bool,
    pub stores_state: bool,
}

/// Asks for up to so many rows of each open window node.
pub type WindowQuery = (usize, Sender<(usize, Vec<String>)>);

/// The signals, flags and mailboxes by which a run's actors work together.
#[derive(Default)]
pub struct Shared {
    /// One for each task, then the coordinator's and the committer's.
    pub signals: Vec<Arc<Signal>>,
    pub source_tasks: Vec<usize>,
    pub sources_reading: AtomicUsize,
    /// Whether the end of reading is a stop at a checkpoint, and not the end of the input.
    pub is_rebuild: bool,
    pub resumes_after_end: bool,
    pub retries: Option<Arc<Retries>>,
    pub paused: AtomicBool,
    pub sink_is_full: AtomicBool,
    /// How many outputs hold as many changes as they may, until the next barrier.
    pub full_outputs: AtomicUsize,
    /// Whether a checkpoint would differ from the last.
    pub has_progress: AtomicBool,
    /// The last barrier that the sources were asked to send.
    pub barrier: Mutex<Barrier>,
    pub parts: Mutex<Vec<Part>>,
    /// The checkpoint that the committer is to store next.
    pub sealed: Mutex<Option<Sealed>>,
    /// The id of the last barrier whose work is done.
    pub completed: AtomicU64,
    /// How to stop, and by when.
    pub stop: Mutex<Option<(Stop, Millis)>>,
    pub outcome: Mutex<Option<Result<Ending, Fault>>>,
    /// For each task, the queries that it has yet to answer.
    pub queries: Vec<Mutex<Vec<WindowQuery>>>,
    /// What all vertices hold in memory.
    pub state_bytes: AtomicU64,
    /// The fault of the last attempt to store a checkpoint's file, until an attempt succeeds.
    pub storage_trouble: Mutex<Option<Fault>>,
    pub checkpoints: Mutex<(u64, Option<CheckpointMetrics>)>,
    pub latency: Mutex<Option<Histogram<u64>>>,
}

impl Shared {
    pub fn coordinator(&self) -> &Arc<Signal> {
        &self.signals[self.signals.len() - 2]
    }

    pub fn committer(&self) -> &Arc<Signal> {
        &self.signals[self.signals.len() - 1]
    }

    pub fn signal_sources(&self) {
        self.source_tasks.iter().for_each(|&task| self.signals[task].raise());
    }

    pub fn note_progress(&self) {
        if !self.has_progress.swap(true, Ordering::SeqCst) {
            self.coordinator().raise();
        }
    }

    pub fn ask_to_stop(&self, how: Stop, deadline: Millis) {
        let mut stop = self.stop.lock();
        *stop = Some(stop.map_or((how, deadline), |(first, earlier)| (first, earlier.min(deadline))));
        drop(stop);
        self.signals.iter().for_each(|signal| signal.raise());
    }

    /// Ends the run at once. The first reason stands.
    pub fn end(&self, outcome: Result<Ending, Fault>) {
        self.outcome.lock().get_or_insert(outcome);
        self.signals.iter().for_each(|signal| signal.raise());
    }

    pub fn is_over(&self) -> bool {
        self.outcome.lock().is_some()
    }

    /// Takes results that were committed at `now`, each batch with its arrival and number of rows.
    pub fn record_latency(&self, batches: &[(Millis, usize)], now: Millis) {
        let mut latency = self.latency.lock();
        for &(arrival, rows) in batches {
            let histogram =
                latency.get_or_insert_with(|| Histogram::new_with_max(1 << 40, 2).expect("these bounds are valid"));
            histogram.saturating_record_n(now.saturating_sub(arrival).max(0) as u64, rows as u64);
        }
    }

    pub fn take_latency(&self) -> Option<Latency> {
        let histogram = self.latency.lock().take()?;
        let at = |share: f64| histogram.value_at_quantile(share) as f64;
        Some(Latency { p50_ms: at(0.5), p99_ms: at(0.99), max_ms: at(1.0) })
    }
}
