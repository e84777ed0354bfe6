//! What the partitions of connected sources know of each other: which are idle, and which is slowest.
//!
//! The *floor* is the lowest watermark among the partitions that are not idle, and never falls. An idle
//! partition promises the floor downstream, so it holds no window open. When it speaks again its rows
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
use weir_model::{metrics::PartitionMetrics, time::Millis};

pub struct Clock {
    /// Whether anything downstream holds state until the slowest partition has passed.
    pub holds_back: bool,
    board: Mutex<Board>,
}

struct Board {
    seats: Vec<Seat>,
    view: View,
    /// Tasks that wait for the view to change.
    watchers: Vec<Waker>,
}

struct Seat {
    status: Status,
    stirred: Arc<Stirred>,
    metrics: PartitionMetrics,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Status {
    pub watermark: Millis,
    pub activity: Activity,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activity {
    Behind,
    CaughtUp,
    Idle,
    Finished,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct View {
    pub floor: Millis,
    /// The lowest watermark among the partitions that have more to read.
    pub slowest: Millis,
}

/// The waker of one partition's reader. A partition that has records waiting is not idle, even while
/// backpressure or a pause keeps its task from looking.
pub struct Stirred {
    pub flag: AtomicBool,
    pub task: Waker,
}

impl Wake for Stirred {
    fn wake(self: Arc<Self>) {
        self.flag.store(true, Ordering::SeqCst);
        self.task.wake_by_ref();
    }
}

impl Clock {
    pub fn new(holds_back: bool) -> Self {
        Self {
            holds_back,
            board: Mutex::new(Board {
                seats: Vec::new(),
                view: View { floor: Millis::MIN, slowest: Millis::MIN },
                watchers: Vec::new(),
            }),
        }
    }

    /// Gives the partition its seat. All that a run begins with join before any of them reports.
    pub fn join(&self, status: Status, stirred: Arc<Stirred>, metrics: PartitionMetrics) -> usize {
        let seats = &mut self.board.lock().seats;
        seats.push(Seat { status, stirred, metrics });
        seats.len() - 1
    }

    /// `watcher` is woken once, when the view next changes.
    pub fn view(&self, watcher: Option<&Waker>) -> View {
        let mut board = self.board.lock();
        if let Some(watcher) = watcher.filter(|watcher| !board.watchers.iter().any(|known| known.will_wake(watcher))) {
            board.watchers.push(watcher.clone());
        }
        board.view
    }

    pub fn report(&self, seat: usize, status: Status, measure: impl FnOnce(&mut PartitionMetrics)) -> View {
        let mut board = self.board.lock();
        measure(&mut board.seats[seat].metrics);
        board.seats[seat].status = status;
        let watermarks = |picked: fn(&Seat) -> bool| {
            board.seats.iter().filter(move |seat| picked(seat)).map(|seat| seat.status.watermark)
        };
        let floor = watermarks(Seat::is_active).min().or_else(|| watermarks(|_| true).max()).unwrap_or(Millis::MIN);
        let slowest = watermarks(|seat| seat.status.activity == Activity::Behind).min().unwrap_or(Millis::MAX);
        let view = View { floor: floor.max(board.view.floor), slowest };
        if view != board.view {
            board.view = view;
            board.watchers.drain(..).for_each(Waker::wake);
        }
        view
    }

    pub fn metrics(&self) -> Vec<PartitionMetrics> {
        let board = self.board.lock();
        let lowest = board
            .seats
            .iter()
            .enumerate()
            .filter(|(_, seat)| seat.is_active())
            .min_by_key(|(_, seat)| seat.status.watermark);
        let highest = || board.seats.iter().enumerate().max_by_key(|(_, seat)| seat.status.watermark);
        let holder = lowest.or_else(highest).filter(|_| self.holds_back).map(|(at, _)| at);
        let describe = |(at, seat): (usize, &Seat)| PartitionMetrics {
            watermark: Some(seat.status.watermark).filter(|watermark| *watermark > Millis::MIN),
            idle: seat.status.activity == Activity::Idle,
            holds_windows: holder == Some(at),
            ..seat.metrics.clone()
        };
        board.seats.iter().enumerate().map(describe).collect()
    }
}

impl Seat {
    fn is_active(&self) -> bool {
        match self.status.activity {
            Activity::Behind | Activity::CaughtUp => true,
            Activity::Idle => self.stirred.flag.load(Ordering::SeqCst),
            Activity::Finished => false,
        }
    }
}
