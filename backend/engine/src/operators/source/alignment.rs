//! Watermark alignment and idleness: what the partitions of connected sources know of each other.
//!
//! The *floor* is the lowest watermark among the partitions that are not idle, and never falls. An idle
//! partition promises the floor downstream, so it holds no window open. When it brings rows again they
//! are judged by the floor, so they cannot reach a window that has closed. While no partition is idle
//! the floor is below all their watermarks, and changes nothing.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    task::{Wake, Waker},
};

use parking_lot::Mutex;
use weir_model::{engine::Watch, metrics::PartitionMetrics, time::Millis};

/// The status of every partition of the sources that feed one part of a topology. Their tasks share it.
pub struct Alignment {
    /// Whether anything downstream holds state until the slowest partition has passed.
    pub holds_back: bool,
    inner: Mutex<Inner>,
}

struct Inner {
    partitions: Vec<Member>,
    view: View,
    /// Tasks that wait for the view to change.
    watchers: Vec<Waker>,
}

struct Member {
    status: Status,
    /// Whether the partition was idle when it passed the last barrier on, and has been since.
    idle_at_barrier: bool,
    wakeup: Arc<Wakeup>,
    metrics: PartitionMetrics,
}

/// What one partition tells the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub watermark: Millis,
    pub activity: Activity,
}

/// Whether a partition has records to read, has caught up, is idle or has ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    /// It has more to read, or cannot tell.
    Behind,
    /// It has been at its log's end since this time, which is less than `idle_after` ago.
    CaughtUp {
        since: Millis,
    },
    /// Its log was last seen to have nothing new at this time.
    Idle {
        as_of: Millis,
        /// If a topology writes the log and has results to come: the earliest time that those may have.
        awaits: Option<Millis>,
    },
    Finished,
}

/// The summary of all partitions' statuses.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct View {
    pub floor: Millis,
    /// The lowest watermark among the partitions that have more to read.
    pub slowest: Millis,
    /// The partition with the lowest watermark among those that are caught up and not yet idle.
    pub quiet: Option<Status>,
}

/// The waker of one partition's reader. A partition that may have records waiting is not idle, even
/// while backpressure or a pause keeps its task from looking.
pub struct Wakeup {
    pub pending: AtomicBool,
    pub task: Waker,
}

impl Wake for Wakeup {
    fn wake(self: Arc<Self>) {
        self.pending.store(true, Ordering::SeqCst);
        self.task.wake_by_ref();
    }
}

impl Alignment {
    pub fn new(holds_back: bool) -> Self {
        let view = View { floor: Millis::MIN, slowest: Millis::MIN, quiet: None };
        Self { holds_back, inner: Mutex::new(Inner { partitions: Vec::new(), view, watchers: Vec::new() }) }
    }

    /// Adds a partition, and gives its number. The partitions that a run begins with all join before any reports.
    pub fn join(&self, status: Status, wakeup: Arc<Wakeup>, metrics: PartitionMetrics) -> usize {
        let partitions = &mut self.inner.lock().partitions;
        partitions.push(Member { status, idle_at_barrier: false, wakeup, metrics });
        partitions.len() - 1
    }

    /// `watcher` is woken once, when the view next changes.
    pub fn view(&self, watcher: Option<&Waker>) -> View {
        let mut inner = self.inner.lock();
        if let Some(watcher) = watcher.filter(|watcher| !inner.watchers.iter().any(|known| known.will_wake(watcher))) {
            inner.watchers.push(watcher.clone());
        }
        inner.view
    }

    pub fn report(
        &self,
        member: usize,
        status: Status,
        now: Millis,
        measure: impl FnOnce(&mut PartitionMetrics),
    ) -> View {
        let mut inner = self.inner.lock();
        let own = &mut inner.partitions[member];
        measure(&mut own.metrics);
        own.status = status;
        own.idle_at_barrier &= status.activity.is_at_rest();

        let statuses = || inner.partitions.iter().map(|member| member.status);
        let active = inner.partitions.iter().filter(|member| member.is_active(now));
        let lowest = active.map(|member| member.status.watermark).min();
        let floor = lowest.or_else(|| statuses().map(|status| status.watermark).max()).unwrap_or(Millis::MIN);
        let behind = statuses().filter(|status| status.activity == Activity::Behind);
        let caught_up = statuses().filter(|status| matches!(status.activity, Activity::CaughtUp { .. }));
        let view = View {
            floor: floor.min(inner.ceiling()).max(inner.view.floor),
            slowest: behind.map(|status| status.watermark).min().unwrap_or(Millis::MAX),
            quiet: caught_up.min_by_key(|status| status.watermark),
        };
        if view != inner.view {
            inner.view = view;
            inner.watchers.drain(..).for_each(Waker::wake);
        }
        view
    }

    /// The time up to which all partitions of one source are known to be idle, if they are.
    pub fn idle_as_of(&self, source: &str) -> Option<Millis> {
        let inner = self.inner.lock();
        let mut own = inner.partitions.iter().filter(|member| member.metrics.node == source);
        own.try_fold(Millis::MAX, |earliest, member| match member.status.activity {
            Activity::Idle { as_of, .. } => Some(earliest.min(as_of)),
            _ => None,
        })
    }

    pub fn all_are_idle(&self) -> bool {
        self.inner.lock().partitions.iter().all(|member| member.status.activity.is_at_rest())
    }

    pub fn set_backlog(&self, member: usize, backlog: Option<u64>) {
        self.inner.lock().partitions[member].metrics.backlog = backlog;
    }

    pub fn pass_barrier(&self, member: usize) {
        let member = &mut self.inner.lock().partitions[member];
        member.idle_at_barrier = member.status.activity.is_at_rest();
    }

    /// For an operator that the barrier has reached: whether all are idle, and no row is still on its way to it.
    pub fn all_were_idle_at_barrier(&self) -> bool {
        self.inner.lock().partitions.iter().all(|member| member.idle_at_barrier)
    }

    pub fn metrics(&self) -> Vec<PartitionMetrics> {
        let inner = self.inner.lock();
        let all = || inner.partitions.iter().enumerate();
        let watermark = |(_, member): &(usize, &Member)| member.status.watermark;
        let lowest = all().filter(|(_, member)| !member.status.activity.is_at_rest()).min_by_key(watermark);
        let holder = lowest.or_else(|| all().max_by_key(watermark)).filter(|_| self.holds_back).map(|(at, _)| at);
        let describe = |(at, member): (usize, &Member)| PartitionMetrics {
            watermark: Some(member.status.watermark).filter(|watermark| *watermark > Millis::MIN),
            idle: matches!(member.status.activity, Activity::Idle { awaits: None, .. }),
            holds_windows: holder == Some(at),
            ..member.metrics.clone()
        };
        all().map(describe).collect()
    }
}

impl Inner {
    /// How far the floor may rise while sources wait for another topology's results. One commit writes all partitions
    /// of a result stream, so a result yet to come is no older than the highest watermark among those partitions.
    fn ceiling(&self) -> Millis {
        let ceilings = self.partitions.iter().filter_map(|member| {
            let Activity::Idle { awaits: Some(from), .. } = member.status.activity else { return None };
            let siblings = self.partitions.iter().filter(|other| other.metrics.node == member.metrics.node);
            Some(siblings.map(|other| other.status.watermark).fold(from, Millis::max))
        });
        ceilings.min().unwrap_or(Millis::MAX)
    }
}

impl Activity {
    fn is_at_rest(self) -> bool {
        matches!(self, Self::Idle { awaits: None, .. } | Self::Finished)
    }
}

impl Member {
    /// Whether the partition holds the floor back. An idle one does too if it may have new records,
    /// or if its status is stale, as after the process was frozen.
    fn is_active(&self, now: Millis) -> bool {
        match self.status.activity {
            Activity::Behind | Activity::CaughtUp { .. } => true,
            Activity::Idle { as_of, .. } => self.wakeup.pending.load(Ordering::SeqCst) || !Watch::is_recent(as_of, now),
            Activity::Finished => false,
        }
    }
}
