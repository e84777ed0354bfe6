//! Carrying replays out. Nothing is published until every window is whole, and publishing twice changes
//! nothing, so a replay that is interrupted simply runs again.

use std::{sync::Arc, time::Duration};

use backon::{BlockingRetryable, ConstantBuilder};
use parking_lot::Mutex;
use weir_connectors::offline::Members;
use weir_model::{
    engine::{Range, Start},
    fault::Fault,
    records::{Message, Messages},
    replay::{Progress, Replay, ReplayStatus},
    time::{Tz, parse_moment},
    topology::Topology,
};
use weir_store::topologies::Deployment;

use super::{
    range_of,
    recompute::{DELETED, DESTINATION_BYTES, PRODUCED, STANDING, destinations},
};
use crate::{
    Control, DirectPublisher, Error, Lease, Result,
    assurance::sorter::{Entry, Sorter},
    blocking,
};

const REPORT_EVERY: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_secs(2);
const BATCH_BYTES: usize = 1 << 20;

/// Works through one topology's replays.
pub(super) async fn work(control: Control, lease: Lease) {
    let work = async {
        let revision = lease.revision();
        while let Some(replay) = control.store.unfinished_replays(lease.name()).await?.pop() {
            Worker { control: &control, lease: &lease, replay, progress: Arc::default() }.carry_out().await?;
        }
        Ok::<_, Error>(control.store.finish(&lease.fence, revision).await?)
    };
    if let Some(Err(error)) = lease.over.run_until_cancelled(work).await {
        tracing::debug!(topology = lease.name(), "replaying: {error}");
    }
}

struct Worker<'a> {
    control: &'a Control,
    lease: &'a Lease,
    replay: Replay,
    progress: Arc<Mutex<Progress>>,
}

impl Worker<'_> {
    async fn carry_out(self) -> Result<()> {
        match self.run().await {
            Ok(()) => self.report(ReplayStatus::Done, None).await,
            Err(Error::Unavailable(cause)) => {
                let reported = self.report(ReplayStatus::Queued, Some(&cause)).await;
                tokio::time::sleep(RETRY_AFTER).await;
                reported
            }
            Err(error) => self.report(ReplayStatus::Failed, Some(&error.to_string())).await,
        }
        .map(drop)
    }

    /// Says whether the replay is still wanted.
    async fn report(&self, status: ReplayStatus, error: Option<&str>) -> Result<bool> {
        let progress = *self.progress.lock();
        let replay =
            self.control.store.report_replay(&self.lease.fence, self.replay.id, status, progress, error).await?;
        Ok(replay.inspect(|replay| self.control.publish("replay", Some(&replay.project), replay)).is_some())
    }

    /// Returns early if it is cancelled, after which no report counts.
    async fn run(&self) -> Result<()> {
        let Self { control, replay, .. } = self;
        if !self.report(ReplayStatus::Running, None).await? {
            return Ok(());
        }
        let deployment = Deployment { version: replay.version, ..Deployment::default() };
        let mut topology = control.topology_as_deployed(&replay.topology, &replay.project, &deployment).await?;
        if replay.output.is_some() {
            topology = control.narrowed(&topology, replay.output.as_deref()).await?;
        }
        let mut recomputation = control.recompute(&topology, range_of(replay), replay.rate).await?;
        let mut sorter = loop {
            let results = tokio::time::timeout(REPORT_EVERY, recomputation.results()).await;
            let (read, total) = recomputation.progress();
            *self.progress.lock() = Progress { read, total, ..Progress::default() };
            match results {
                Ok(results) => break results?,
                Err(_) if self.report(ReplayStatus::Running, None).await? => {}
                Err(_) => return Ok(()),
            }
        };
        if replay.delete_missing {
            sorter = self.with_standing_keys(&topology, sorter).await?;
        }
        // The live run may have been rebuilt from an earlier time since the replay was accepted.
        control.require_settled(&topology, control.replay_plan(&topology, range_of(replay)).await?).await?;
        let direct = control.direct_publisher(&topology, &self.lease.fence).await?;
        if !self.report(ReplayStatus::Publishing, None).await? {
            return Ok(());
        }
        let (progress, lease) = (self.progress.clone(), self.lease.clone());
        let mut publishing = std::pin::pin!(blocking(move || publish(sorter, &direct, &lease, &progress)));
        loop {
            match tokio::time::timeout(REPORT_EVERY, &mut publishing).await {
                Ok(published) => return Ok(published??),
                // Publishing goes on regardless, and must not be started a second time.
                Err(_) => drop(self.report(ReplayStatus::Publishing, None).await),
            }
        }
    }

    /// Adds what the output streams say now about each key in the range.
    async fn with_standing_keys(&self, topology: &Topology, mut sorter: Sorter) -> Result<Sorter> {
        let (range, destinations) = (range_of(&self.replay), destinations(topology));
        for (destination, (_, output)) in (0u16..).zip(topology.outputs()).filter(|(at, _)| destinations.contains(at)) {
            let mut results = self.control.results(&self.replay.project, output, Start::Earliest).await?;
            let note = |message: Message<'_>, _| match message.key.filter(|key| is_within(key, range)) {
                Some(key) => {
                    let mark = if message.value.is_some() { STANDING } else { DELETED };
                    sorter.push(&[&destination.to_be_bytes(), key], &[&[mark]])
                }
                None => Ok(()),
            };
            results.catch_up(note).await?;
        }
        Ok(sorter)
    }
}

fn is_within(key: &[u8], range: Range) -> bool {
    let mut members = Members::default();
    let readable = members.add(key).is_ok();
    let bound = |name| parse_moment(Tz::UTC, &members.cell(name)?);
    readable
        && bound("window_start")
            .zip(bound("window_end"))
            .is_some_and(|(start, end)| range.from <= start && end <= range.to)
}

/// Writes each key's result, and deletes each standing key that has none.
fn publish(sorter: Sorter, direct: &DirectPublisher, lease: &Lease, progress: &Mutex<Progress>) -> Result<(), Fault> {
    let flush = || {
        let patiently = ConstantBuilder::new().with_delay(RETRY_AFTER).without_max_times();
        (|| direct.flush()).retry(patiently).when(|fault| fault.is_transient() && !lease.over.is_cancelled()).call()
    };
    let (mut sorted, mut batch) = (sorter.finish()?, Messages::default());
    while let Some(Entry { key, mut value }) = sorted.take()? {
        while sorted.next_key() == Some(&key) {
            let later = sorted.take()?.unwrap_or_default().value;
            if later[0] == PRODUCED || value[0] != PRODUCED {
                value = later;
            }
        }
        let (destination, key) = key.split_at(DESTINATION_BYTES);
        if value[0] != DELETED {
            let result = Some(&value[1..]).filter(|result| !result.is_empty());
            batch.push(Message { key: Some(key), value: result });
            let mut progress = progress.lock();
            *if result.is_some() { &mut progress.written } else { &mut progress.deleted } += 1;
        }
        if batch.size() >= BATCH_BYTES || sorted.next_key().is_none_or(|next| !next.starts_with(destination)) {
            if lease.over.is_cancelled() {
                return Err(Fault::transient("this node is handing the replay over"));
            }
            direct.publish(u16::from_be_bytes([destination[0], destination[1]]).into(), std::mem::take(&mut batch))?;
            if direct.is_full() {
                flush()?;
            }
        }
    }
    flush()
}
