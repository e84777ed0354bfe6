//! One task's changes to one operator's state, and the choice of what each checkpoint stores.
//!
//! Usually that is the changes alone. Stored entries go out of date, as keys change or expire, so once the chain
//! of them is twice the size of the state it is *rewritten*: each checkpoint adds a snapshot of the next few
//! groups, until all have had their turn. A chain that only gains new keys is never rewritten.

use std::{mem, ops::Range};

use serde::Serialize;
use weir_model::budget::Spool;

use super::{Disk, GROUPS, Groups, PIECE_BYTES, Piece, Segment, State};

/// A checkpoint rewrites at least this much, and a chain of an eighth of it is always left alone.
const REWRITE_BYTES: u64 = 8 << 20;

/// The most checkpoints that a rewrite is spread over. Each one scans all keys in memory to find those of its groups.
const MAX_REWRITE_STEPS: u64 = 32;

/// Records the changes to one task's state, and cuts them into segments at each checkpoint.
#[derive(Default)]
pub struct Journal {
    /// Absent for a run that cannot be restored.
    chain: Option<Chain>,
    /// The entries since the last checkpoint. `None` without a `chain`, or if the next checkpoint stores a whole
    /// snapshot.
    log: Option<Log>,
}

/// What the task knows of its stored entries.
struct Chain {
    disk: Disk,
    own_groups: Range<usize>,
    /// The task's share of memory.
    share: u64,
    bytes: u64,
    /// How many times larger than the state its last snapshots were, if they were larger.
    inflation: u64,
    rewrite: Option<Rewrite>,
}

#[derive(Default)]
struct Rewrite {
    next_group: usize,
    snapshot_bytes: u64,
    /// The chain's bytes when the rewrite began. All of them are replaced by the time that it ends.
    replaced_bytes: u64,
}

struct Log {
    open: Vec<u8>,
    closed: Vec<Piece>,
    closed_bytes: u64,
    /// Pieces after this many bytes wait on disk.
    memory: u64,
    spool: Spool,
    disk: Disk,
}

impl Log {
    fn new(chain: &Chain) -> Self {
        let (open, closed, spool) = Default::default();
        Self { open, closed, closed_bytes: 0, memory: chain.share / 4, spool, disk: chain.disk.clone() }
    }

    fn bytes(&self) -> u64 {
        self.closed_bytes + self.open.len() as u64
    }

    #[cold]
    fn close_piece(&mut self) {
        self.closed_bytes += self.open.len() as u64;
        if self.closed_bytes > self.memory {
            let spooled = self.spool.append(&self.open, self.disk.folder());
            self.closed.extend(self.disk.noting(spooled).map(Piece::Spooled));
            return self.open.clear();
        }
        // The next piece is likely as long, and growing it step by step would copy it again and again.
        let next = Vec::with_capacity(self.open.len() + self.open.len() / 16);
        self.closed.push(Piece::Held(mem::replace(&mut self.open, next).into()));
    }

    fn into_segment(mut self, replaces: Option<Groups>) -> Segment {
        self.closed.extend((!self.open.is_empty()).then(|| Piece::Held(self.open.into())));
        Segment { pieces: self.closed, replaces }
    }
}

impl Journal {
    /// A journal that adds to a stored chain of `stored_bytes`. With `None`, its first checkpoint stores a whole
    /// snapshot.
    pub fn new(disk: Disk, own_groups: Range<usize>, stored_bytes: Option<u64>) -> Self {
        let bytes = stored_bytes.unwrap_or(0);
        let chain = Chain { disk, own_groups, share: u64::MAX, bytes, inflation: 1, rewrite: None };
        Self { log: stored_bytes.map(|_| Log::new(&chain)), chain: Some(chain) }
    }

    pub fn is_recording(&self) -> bool {
        self.log.is_some()
    }

    #[inline]
    pub fn record(&mut self, entry: &impl Serialize) {
        if let Some(log) = &mut self.log {
            serialize(entry, &mut log.open);
            if log.open.len() >= PIECE_BYTES {
                log.close_piece();
            }
        }
    }

    /// Updates the task's share of memory, and drops the log if a whole snapshot would be smaller.
    pub fn adjust(&mut self, state_bytes: u64, share: u64) {
        let Some(chain) = &mut self.chain else { return };
        chain.share = share;
        self.log.take_if(|log| log.bytes() > chain.room_for(state_bytes));
        self.log.iter_mut().for_each(|log| log.memory = share / 4);
    }

    pub fn spooled_bytes(&self) -> u64 {
        self.log.as_ref().map_or(0, |log| log.spool.bytes())
    }

    /// What this checkpoint has to store, in order.
    pub fn cut(&mut self, state: &mut dyn State) -> Vec<Segment> {
        state.record_deferred(self);
        let Some(mut chain) = self.chain.take() else { return Vec::new() };
        let (log, state_bytes) = (self.log.take(), state.size().total());
        let groups = chain.next_groups(log.as_ref().map(Log::bytes), state_bytes);
        let mut segments = Vec::from_iter(log.map(|log| log.into_segment(None)));
        if let Some(groups) = groups {
            let mut snapshot = Self { chain: None, log: Some(Log::new(&chain)) };
            state.snapshot(groups, &mut snapshot);
            chain.add_snapshot(snapshot.log.as_ref().map_or(0, Log::bytes), state_bytes);
            segments.extend(snapshot.log.map(|log| log.into_segment(Some(groups))));
        }
        *self = Self { log: Some(Log::new(&chain)), chain: Some(chain) };
        segments
    }
}

impl Chain {
    fn least_step(&self) -> u64 {
        REWRITE_BYTES.min(self.share)
    }

    /// The estimated size of a snapshot, plus a margin that keeps a small state from being rewritten often.
    fn room_for(&self, state_bytes: u64) -> u64 {
        state_bytes * self.inflation + self.least_step() / 8
    }

    /// The groups that this checkpoint rewrites, if any. Without a log, that is all.
    fn next_groups(&mut self, logged: Option<u64>, state_bytes: u64) -> Option<Groups> {
        self.bytes += logged.unwrap_or(0);
        if logged.is_none() || (self.rewrite.is_none() && self.bytes > 2 * self.room_for(state_bytes)) {
            self.rewrite = Some(Rewrite { replaced_bytes: self.bytes, ..Rewrite::default() });
        }
        // At twice the pace of the changes, a rewrite ends before the chain has grown by half the state.
        let least = self.least_step().max(state_bytes / MAX_REWRITE_STEPS);
        let step = logged.map_or(state_bytes, |logged| least.max(2 * logged));
        let (own, rewrite) = (&self.own_groups, self.rewrite.as_mut()?);
        let count = (own.len() as u64 * (step + 1)).div_ceil(state_bytes + 1) as usize;
        let end = Some(rewrite.next_group.max(own.start) + count).filter(|end| *end < own.end).unwrap_or(GROUPS);
        Some(Groups::of(mem::replace(&mut rewrite.next_group, end)..end))
    }

    fn add_snapshot(&mut self, bytes: u64, state_bytes: u64) {
        self.bytes += bytes;
        self.rewrite.iter_mut().for_each(|rewrite| rewrite.snapshot_bytes += bytes);
        if let Some(done) = self.rewrite.take_if(|rewrite| rewrite.next_group == GROUPS) {
            self.bytes -= done.replaced_bytes;
            self.inflation = (done.snapshot_bytes / (state_bytes + self.least_step() / 8 + 1)) + 1;
        }
    }
}

/// Appends a value in postcard's encoding.
#[inline]
pub fn serialize(value: &impl Serialize, out: &mut Vec<u8>) {
    postcard::serialize_with_flavor(value, Append(out)).expect("a vector takes any value");
}

struct Append<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}
