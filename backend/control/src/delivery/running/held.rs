//! A mapping on the node that holds it: what all its tasks share, and the reports of how it is doing.

use std::{sync::Arc, time::Duration};

use futures::future::BoxFuture;
use parking_lot::Mutex;
use tokio::sync::Notify;
use weir_connectors::targets;
use weir_model::{engine::Stream, fault::Fault};
use weir_store::delivery::{DeliveryReport, Round, SavedMapping};

use crate::{Result, backoff::Backoff, delivery::Delivery, local::Gauge, logs::Feed};

pub(super) const TICK: Duration = Duration::from_millis(500);
/// Between attempts to reach a stream or a store.
pub(super) const BACKOFF: Backoff = Backoff { first: Duration::from_millis(50), longest: Duration::from_secs(2) };

/// One revision of a mapping, on the node that holds its lease.
pub(super) struct HeldMapping {
    pub delivery: Arc<Delivery>,
    pub saved: SavedMapping,
    pub round: Round,
    pub gauge: Arc<Mutex<Gauge>>,
    /// Asks for a report before the next tick.
    pub news: Notify,
}

impl targets::Lease for HeldMapping {
    fn confirm(&self) -> BoxFuture<'_, Result<(), Fault>> {
        Box::pin(async { Ok(self.delivery.store.confirm(&self.round.fence).await?) })
    }
}

impl HeldMapping {
    /// Notes what stops a partition or the whole mapping, or that nothing does.
    pub fn trouble(&self, partition: Option<u32>, fault: Option<Fault>) {
        let troubles = &mut self.gauge.lock().troubles;
        let was_troubled = !troubles.is_empty();
        match fault {
            Some(fault) => drop(troubles.insert(partition, fault)),
            None => drop(troubles.remove(&partition)),
        }
        match troubles.values().next() {
            Some(fault) if !was_troubled => tracing::warn!("the mapping `{}` waits: {fault}", self.saved.name),
            None if was_troubled => tracing::info!("the mapping `{}` goes on", self.saved.name),
            _ => return,
        }
        self.news.notify_one();
    }

    pub async fn keep_reporting(&self) {
        let (mut last, mut watched) = (None, None);
        loop {
            // Waiting first lets the first report include the backlog.
            tokio::time::timeout(TICK, self.news.notified()).await.ok();
            if let Err(error) = self.report(&mut last, &mut watched).await {
                watched = None;
                tracing::debug!("the mapping `{}` cannot report: {error}", self.saved.name);
            }
            tokio::time::sleep(TICK / 10).await;
        }
    }

    /// Stores how the mapping is doing, if that has changed. It makes no query while nothing happens.
    async fn report(
        &self,
        last: &mut Option<DeliveryReport>,
        watched: &mut Option<tokio::sync::watch::Receiver<()>>,
    ) -> Result<()> {
        let feed = self.gauge.lock().feed.clone();
        let stream = if let Some(Feed::BuiltIn { id, .. }) = feed { Some(id) } else { None };
        if let Some(feed) = &feed
            && watched.as_ref().is_none_or(|appended| appended.has_changed().unwrap_or(true))
        {
            *watched = stream.map(|id| self.delivery.live.appended(id));
            let ends = feed.ends().await?;
            self.gauge.lock().ends = ends;
        }
        let report = self.gauge.lock().report();
        if last.as_ref() != Some(&report) {
            self.delivery.store.report_mapping(&self.round, self.saved.revision, &report, stream).await?;
            if let Some(Feed::Kafka(topic)) = &feed {
                self.delivery.store.note_identity(&self.round, &topic.identity()).await?;
                topic.commit_offsets(&report.progress.partitions.iter().map(|it| it.offset).collect::<Vec<_>>());
            }
            *last = Some(report);
        }
        Ok(())
    }
}
