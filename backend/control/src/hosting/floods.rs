//! Writes a flood of dead letters only as far as it will be kept.
//!
//! Only the newest bodies of each reason are kept, so in a flood each commit would write thousands that the next
//! deletes. Past that many, commits carry only the counts. The newest bodies wait in memory, and are written when the
//! flood pauses, and now and then while it lasts.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use tokio::{sync::mpsc, time::timeout};
use weir_model::dead_letter::Reason;
use weir_store::{
    Store,
    dead_letters::{self, MAX_BODIES, PendingDeadLetters},
};

/// A flood is more than `MAX_BODIES` bodies in this time. While it lasts, its bodies are written this often.
const WRITE_EVERY: Duration = Duration::from_secs(60);
const PAUSE: Duration = Duration::from_secs(2);
/// Waiting bodies are written early once they reach this size.
const MAX_WAITING_BYTES: usize = 32 << 20;

/// Notices when one run sets rows aside faster than their bodies can be kept.
#[derive(Default)]
pub(super) struct Floods {
    /// For each reason: how many bodies have come of late, and when that was counted.
    recent: BTreeMap<Reason, (f64, Instant)>,
}

impl Floods {
    /// Takes the bodies of the reasons that are in flood.
    pub fn take(&mut self, letters: &mut PendingDeadLetters) -> PendingDeadLetters {
        let (kept, now) = (MAX_BODIES as f64, Instant::now());
        letters.take_bodies(|reason, bodies| {
            let (recent, since) = self.recent.entry(reason).or_insert((0.0, now));
            let faded = kept * (now - *since).div_duration_f64(WRITE_EVERY);
            // The ceiling keeps a reason in flood for longer than a pause, so later bodies are not written before those
            // that still wait.
            let ceiling = kept + kept * (2 * PAUSE).div_duration_f64(WRITE_EVERY);
            (*recent, *since) = (((*recent - faded).max(0.0) + bodies as f64).min(ceiling), now);
            *recent > kept
        })
    }
}

/// Starts the task that stores the bodies of a flood. They are sent to it once their counts are committed.
pub(super) fn writer(store: Store, owner: String) -> mpsc::UnboundedSender<PendingDeadLetters> {
    let (sender, mut committed) = mpsc::unbounded_channel::<PendingDeadLetters>();
    tokio::spawn(async move {
        while let Some(mut waiting) = committed.recv().await {
            let began = Instant::now();
            while began.elapsed() < WRITE_EVERY
                && waiting.size() < MAX_WAITING_BYTES
                && let Ok(Some(more)) = timeout(PAUSE, committed.recv()).await
            {
                waiting.append(more);
            }
            let write = async {
                let mut tx = store.begin().await?;
                dead_letters::add(&mut tx, &owner, &waiting).await?;
                weir_store::commit(tx).await
            };
            if let Err(error) = write.await {
                tracing::warn!("some dead letters of {owner} are counted, but not kept: {error}");
            }
        }
    });
    sender
}
