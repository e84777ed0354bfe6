//! One budget of memory for the process.
//!
//! State may take a little over half of it, and less while queues, fetches and everything else take more than
//! usual. Each task that holds state reports what it has, and is told when to move some to disk. Work that cannot
//! go to disk, such as the answer to a read, reserves its memory first, and is refused if there is none.

mod spool;
mod state;

use std::{
    path::PathBuf,
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use parking_lot::Mutex;

pub use self::{spool::*, state::*};

const MIB: u64 = 1 << 20;

/// The memory that a process may use, and where it puts what does not fit.
pub struct Budget {
    pub memory: u64,
    /// The folder for what is spilled. Nothing in it outlives the process.
    pub folder: PathBuf,
    /// How much the whole process has allocated.
    allocated: fn() -> u64,
    reserved: AtomicU64,
    runs: AtomicU64,
    holdings: Mutex<Holdings>,
}

impl Budget {
    pub fn new(memory: u64, folder: PathBuf, allocated: fn() -> u64) -> Arc<Self> {
        let (reserved, runs, holdings) = Default::default();
        Arc::new(Self { memory, folder, allocated, reserved, runs, holdings })
    }

    /// For work whose input is so small that it needs no budget.
    pub fn unlimited() -> Arc<Self> {
        Self::new(1 << 50, std::env::temp_dir(), || 0)
    }

    /// The most that the state of all runs may take. A small process needs more of its memory for other things.
    pub fn for_state(&self) -> u64 {
        (self.memory / 5 * 3).saturating_sub(256 * MIB).max(self.memory / 10)
    }

    /// The size of the cache for blocks of state that were read from disk.
    pub fn for_cache(&self) -> u64 {
        (self.memory / 16).clamp(8 * MIB, 1024 * MIB)
    }

    /// The size of each buffer in which a run's results wait for their commit.
    pub fn for_buffer(&self) -> usize {
        (self.memory / 32 / self.runs.load(Relaxed).max(1)).clamp(MIB, 32 * MIB) as usize
    }

    /// What all reservations may take together.
    pub fn for_reservations(&self) -> u64 {
        self.memory / 4
    }

    /// The state of all runs now, in memory and on disk.
    pub fn state_bytes(&self) -> u64 {
        self.holdings.lock().total()
    }

    /// An empty reservation, to be enlarged by [`Reservation::grow`].
    pub fn reservation(self: &Arc<Self>) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }
}

/// Memory that is set aside until this is dropped.
pub struct Reservation {
    budget: Arc<Budget>,
    bytes: u64,
}

impl Reservation {
    /// Reserves `bytes` more. Gives false, and reserves nothing, if the process has no room for them.
    #[must_use]
    pub fn grow(&mut self, bytes: usize) -> bool {
        let (bytes, limit) = (bytes as u64, self.budget.for_reservations());
        let with_more = |reserved: u64| Some(reserved + bytes).filter(|all| *all <= limit);
        let has_room = self.budget.reserved.fetch_update(Relaxed, Relaxed, with_more).is_ok();
        self.bytes += if has_room { bytes } else { 0 };
        has_room
    }

    /// Like `grow`, until the reservation has `bytes` in all.
    #[must_use]
    pub fn grow_to(&mut self, bytes: usize) -> bool {
        bytes as u64 <= self.bytes || self.grow(bytes - self.bytes as usize)
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.reserved.fetch_sub(self.bytes, Relaxed);
    }
}
