//! A partition in a rebuild. It is read up to the offset that the old version had reached.
//! Its watermark is not published until then, so that no window closes and no row is late.

use weir_model::{engine::is_same_stream, time::Millis};

use crate::state::Progress;

/// What a rebuild knows of one source.
pub struct OldProgress {
    /// How far the old version had read the source.
    pub progress: Progress,
    /// Whether the old version did not have the source, which is then read to its present end.
    pub is_new: bool,
    pub takes_over: bool,
}

/// How far a rebuild reads one partition, and whether it has got there.
pub struct Rebuild {
    /// The first offset that the old version had not read.
    pub until: i64,
    /// The old version's watermark. The new one takes it on, so that the windows which were closed are closed again.
    pub promised: Millis,
    pub takes_over: bool,
    pub is_done: bool,
}

impl Rebuild {
    /// `position` is the offset at which the partition's reader begins.
    pub fn new(old: &OldProgress, partition: u32, position: i64) -> Self {
        let own = old.progress.partitions.iter().find(|old| old.partition == partition);
        Self {
            until: own.map_or(if old.is_new { i64::MAX } else { position }, |old| old.offset.max(position)),
            promised: own.map_or(Millis::MIN, |old| old.watermark.max(old.promised)),
            takes_over: old.takes_over,
            is_done: false,
        }
    }

    /// Clears what does not apply to the new source from `old`: all partitions if the stream is another one, and the
    /// watermarks if `event_time` has changed.
    pub fn fit(old: &mut Progress, identity: &str, time_fingerprint: u64) {
        if identity.is_empty() || !is_same_stream(&old.identity, identity) {
            old.partitions.clear();
        }
        for position in old.partitions.iter_mut().filter(|_| old.time_fingerprint != time_fingerprint) {
            (position.watermark, position.promised) = (Millis::MIN, Millis::MIN);
        }
    }
}
