//! Stores that want few and large batches, and have no transaction in which to note an offset. They know a batch that
//! they have had by its name, which stands for a range of offsets.

use std::time::Duration;

use async_trait::async_trait;
use weir_model::{fault::Fault, mapping::SentBatch, message::message, problem::Problem, units::Interval};

use super::WriteContext;

const MAX_FLUSH: Interval = Interval::seconds(3600);

/// Weir notes each batch in its own database before it sends it. The store keeps a copy of the last note, for the day
/// on which that database is restored from a backup and has forgotten what was sent since.
#[async_trait]
pub trait Bulk: Sync {
    /// The least time between two batches of a partition, unless the first was full.
    fn flush_every(&self) -> Duration;

    /// The store's copy of the last note.
    /// A permanent fault here or in `note_batch` means that the store keeps no notes for this user.
    async fn last_batch(&self, context: WriteContext<'_>) -> Result<Option<SentBatch>, Fault>;

    async fn note_batch(&self, context: WriteContext<'_>, batch: SentBatch) -> Result<(), Fault>;
}

/// Reads the option `flush_every`.
pub(crate) fn flush_interval(given: Option<Interval>, default: Duration) -> Result<Duration, Problem> {
    match given {
        Some(given) if given.0 > MAX_FLUSH.0 => {
            Err(Problem::new(message!("too-long"), message!("give-at-most", limit = MAX_FLUSH))
                .option("to.flush_every"))
        }
        _ => Ok(given.map_or(default, |given| given.duration())),
    }
}
