//! Keeps what Weir stores within its bounds, on one node at a time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use weir_model::time::Millis;
use weir_plan::ResultKeys;
use weir_store::topologies::Current;

use super::Streams;
use crate::{Result, cluster::Lease};

const STREAMS_EVERY: Duration = Duration::from_secs(2);
const TABLES_EVERY: Duration = Duration::from_secs(3600);
const AUDIT_ENTRIES: i64 = 1_000_000;
/// The most keys whose versions are kept for each mapping with `latest_by`.
const VERSIONED_KEYS: i64 = 10_000_000;

pub(super) async fn upkeep(streams: Arc<Streams>, lease: Lease) {
    let sweeping = async {
        let (store, mut tables_due) = (&streams.store, Instant::now());
        loop {
            let round = async {
                streams.trim_streams().await?;
                store.trim_relayed().await?;
                if Instant::now() >= tables_due {
                    store.trim_audit_log(AUDIT_ENTRIES).await?;
                    store.trim_versions(VERSIONED_KEYS).await?;
                    tables_due = Instant::now() + TABLES_EVERY;
                }
                Ok::<_, crate::Error>(())
            };
            round.await.unwrap_or_else(|error| tracing::debug!("upkeep: {error}"));
            tokio::time::sleep(STREAMS_EVERY).await;
        }
    };
    lease.over.run_until_cancelled(sweeping).await;
}

impl Streams {
    async fn trim_streams(&self) -> Result<()> {
        let due = self.store.streams_to_trim().await?;
        let mut topologies = if due.is_empty() { Vec::new() } else { self.store.current_topologies().await? };
        topologies.retain(|it| it.was_deployed);
        for name in due {
            // One stream's trouble must not stop the others' retention.
            self.trim_stream(&name, &topologies)
                .await
                .unwrap_or_else(|error| tracing::warn!("trimming `{name}`: {error}"));
        }
        Ok(())
    }

    async fn trim_stream(&self, name: &str, topologies: &[Current]) -> Result<()> {
        let Some(stream) = self.store.stream(name).await? else { return Ok(()) };
        let (mut is_written, mut changing) = (false, Vec::<(ResultKeys, Millis)>::new());
        for Current { topology, .. } in topologies {
            for (id, _) in topology.outputs().filter(|(_, output)| output.place() == (None, name)) {
                is_written = true;
                if let Some(keys) =
                    self.catalog.plan_of(topology).await?.result_keys(id).filter(|keys| keys.is_changing)
                {
                    let last = self.store.last_checkpoint(&topology.settings.name).await?;
                    changing.push((keys, last.and_then(|it| it.body.checkpoint.watermark).unwrap_or(Millis::MIN)));
                }
            }
        }
        let can_change = |key: &[u8]| changing.iter().any(|(keys, watermark)| keys.can_change(key, *watermark));
        match changing.is_empty() {
            true => Ok(self.store.trim(&stream, is_written).await?),
            false => Ok(self.store.compact(&stream, &can_change).await?),
        }
    }
}
