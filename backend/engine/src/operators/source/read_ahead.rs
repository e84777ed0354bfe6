//! How far a partition may read ahead of the others. The windows of its rows cannot close until the other partitions
//! have caught up, so all that it reads meanwhile stays in memory.

use std::collections::VecDeque;

use weir_model::{time::Millis, units::Bytes};

use super::alignment::{Status, View};

/// All partitions together may be `MAX_RECORDS` ahead, but no more than one record for each `LIMIT_BYTES_PER_RECORD` of
/// the `memory_limit`.
const MAX_RECORDS: u64 = 512 << 10;
const LIMIT_BYTES_PER_RECORD: u64 = 1 << 10;

/// A partition is taken to be reading a backlog once its event time has run twice as fast as the clock, and this much
/// more.
const BURST: Millis = 5000;

/// While the state is smaller than `SMALL_STATE`, a backlog does not wait for a silent partition. That holds only as
/// far as the `memory_limit` also leaves `ROOM_FOR_QUEUED` for the rows in the queues.
const SMALL_STATE: u64 = 8 << 20;
const ROOM_FOR_QUEUED: u64 = 64 << 20;

/// What one partition has read that the others have yet to pass.
pub struct ReadAhead {
    allowed: usize,
    small_state: u64,
    /// The chunks that the slowest partition has yet to pass: the watermark after each, and its records.
    chunks: VecDeque<(Millis, usize)>,
    records: usize,
    over_quiet: Option<OverQuiet>,
}

/// What has been read since passing a partition that is silent, and not yet idle.
struct OverQuiet {
    quiet: Status,
    began: Millis,
    from_watermark: Millis,
    records: usize,
    /// Live traffic is never held up by a silent partition. A backlog waits for it to go idle.
    is_backlog: bool,
}

impl ReadAhead {
    pub fn new(memory_limit: Bytes, partitions: u32) -> Self {
        let allowed = MAX_RECORDS.min(memory_limit.0 / LIMIT_BYTES_PER_RECORD) / u64::from(partitions.max(1));
        let small_state = SMALL_STATE.min(memory_limit.0.saturating_sub(ROOM_FOR_QUEUED));
        Self { allowed: allowed as usize, small_state, chunks: VecDeque::new(), records: 0, over_quiet: None }
    }

    /// Counts a chunk of `records`, after which the partition's watermark was `watermark`.
    pub fn add(&mut self, watermark: Millis, records: usize, view: View, now: Millis) {
        self.chunks.push_back((watermark, records));
        self.records += records;
        if let Some(quiet) = view.quiet.filter(|quiet| quiet.watermark < watermark) {
            let first = OverQuiet { quiet, began: now, from_watermark: watermark, records: 0, is_backlog: false };
            let passed = self.over_quiet.get_or_insert(first);
            passed.records += records;
            passed.is_backlog |= watermark - passed.from_watermark > 2 * (now - passed.began) + BURST;
        }
    }

    pub fn is_too_far(&mut self, view: View, state_bytes: u64) -> bool {
        while let Some((_, records)) = self.chunks.pop_front_if(|(watermark, _)| *watermark <= view.slowest) {
            self.records -= records;
        }
        self.over_quiet.take_if(|passed| view.quiet != Some(passed.quiet));
        // Reading on gains little while no window can close, so less is allowed then.
        let waits_for_quiet = |passed: &OverQuiet| passed.is_backlog && passed.records > self.allowed / 4;
        self.records > self.allowed
            || (state_bytes >= self.small_state && self.over_quiet.as_ref().is_some_and(waits_for_quiet))
    }
}
