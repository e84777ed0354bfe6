//! Carrying replays out. Nothing is published until every window is whole, and publishing twice changes
//! nothing, so a replay that is interrupted simply runs again.

use std::{sync::Arc, time::Duration};

use backon::{BlockingRetryable, ConstantBuilder};
use parking_lot::Mutex;
use weir_model::{
    engine::Range,
    fault::Fault,
    message::{Message, Worded, message},
    records::Messages,
    replay::{Replay, ReplayProgress, ReplayStatus},
};
use weir_plan::{Key, Plan};
use weir_store::topologies::Purpose;

use super::{Replays, range_of};
use crate::{
    Caller, Error, Result, Role, Status, blocking,
    cluster::Lease,
    jobs::DirectPublisher,
    recompute::{Difference, NewResults},
};

const REPORT_EVERY: Duration = Duration::from_millis(500);
const RETRY_AFTER: Duration = Duration::from_secs(2);

/// Works through one topology's replays.
pub(super) async fn work(replays: Arc<Replays>, lease: Lease) {
    let work = async {
        let revision = lease.revision();
        while let Some(replay) = replays.store.unfinished_replays(lease.name()).await?.pop() {
            Worker { replays: &replays, lease: &lease, replay, progress: Arc::default() }.carry_out().await?;
        }
        Ok::<_, Error>(replays.store.finish(&lease.fence, revision).await?)
    };
    if let Some(Err(error)) = lease.over.run_until_cancelled(work).await {
        tracing::debug!(topology = lease.name(), "replaying: {error}");
    }
}

struct Worker<'a> {
    replays: &'a Replays,
    lease: &'a Lease,
    replay: Replay,
    progress: Arc<Mutex<ReplayProgress>>,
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
            Err(error) => self.report(ReplayStatus::Failed, Some(&error.message())).await,
        }
        .map(drop)
    }

    /// Stores and publishes the replay's status and progress. Gives false if the replay has been cancelled.
    async fn report(&self, status: ReplayStatus, error: Option<&Message>) -> Result<bool> {
        let progress = *self.progress.lock();
        let replay =
            self.replays.store.report_replay(&self.lease.fence, self.replay.id, status, progress, error).await?;
        Ok(replay.inspect(|replay| self.replays.live.publish("replay", Some(&replay.project), replay)).is_some())
    }

    /// Recomputes the range and publishes the results. If the replay is cancelled, it returns `Ok` early.
    async fn run(&self) -> Result<()> {
        let Self { replays, replay, .. } = self;
        if !self.report(ReplayStatus::Running, None).await? {
            return Ok(());
        }
        if replay.rebuilds {
            return self.rebuild().await;
        }
        let whole = replays.catalog.topology_of_version(&replay.topology, &replay.project, replay.version).await?;
        let topology = match replay.output {
            Some(_) => replays.catalog.narrowed(&whole, replay.output.as_deref()).await?,
            None => whole.clone(),
        };
        let mut recomputation = replays.recompute_range(&topology, range_of(replay), replay.rate).await?;
        let mut difference = loop {
            let results = tokio::time::timeout(REPORT_EVERY, recomputation.results()).await;
            let (read, total) = recomputation.progress();
            *self.progress.lock() = ReplayProgress { read, total, ..ReplayProgress::default() };
            match results {
                Ok(results) => break results?.difference,
                Err(_) if self.report(ReplayStatus::Running, None).await? => {}
                Err(_) => return Ok(()),
            }
        };
        let (plan, intent) = (replays.catalog.plan_of(&topology).await?, replays.store.intent(&replay.topology).await?);
        let deployment = intent.and_then(|intent| intent.deployment).unwrap_or_default();
        if deployment.version != replay.version {
            let version = deployment.version;
            return Err(Error::Conflict(message!("replay-overtaken", version)));
        }
        // A reset may have kept windows of another size in the range, which would overlap the new ones.
        let deletes = replay.delete_missing
            || (deployment.lineage > 0 && replays.require_sole_writer(&topology, &whole).await.is_ok());
        let streams = if deletes { difference.streams() } else { Vec::new() };
        let outdated = replays.recomputer.add_standing(&mut difference, &plan, streams).await?;
        // The live run may have been rebuilt from an earlier time since the replay was accepted.
        replays.require_settled(&topology, replays.replay_plan(&topology, range_of(replay)).await?).await?;
        let direct = replays.jobs.direct_publisher(&topology, &self.lease.fence).await?;
        if !self.report(ReplayStatus::Publishing, None).await? {
            return Ok(());
        }
        let publisher =
            Arc::new(ReplayPublisher { direct, lease: self.lease.clone(), progress: self.progress.clone() });
        let mut publishing = std::pin::pin!(async {
            let (first, deleted, keys) = (publisher.clone(), (range_of(replay), replay.delete_missing), plan.clone());
            let news = blocking(move || first.delete(difference, &keys, deleted)).await??;
            replays.recomputer.add_barriers(&plan, outdated).await?;
            Ok(blocking(move || {
                news.write(&mut |output, messages| publisher.write(output, messages)).and_then(|()| publisher.flush())
            })
            .await??)
        });
        loop {
            match tokio::time::timeout(REPORT_EVERY, &mut publishing).await {
                Ok(published) => return published,
                // A failed report is ignored: publishing is still under way, and must not be started a second time.
                Err(_) => drop(self.report(ReplayStatus::Publishing, None).await),
            }
        }
    }

    /// Has the topology's holder rebuild it and publish every result again, and waits until that is in its streams.
    async fn rebuild(&self) -> Result<()> {
        let (replays, name) = (self.replays, &self.replay.topology);
        if !self.report(ReplayStatus::Publishing, None).await? {
            return Ok(());
        }
        let lineage = replays.deployments.rebuild_for(&Caller::system(), name, Purpose::Repair).await?;
        loop {
            let last = replays.store.last_checkpoint(name).await?;
            if last.is_some_and(|it| it.body.lineage >= lineage && (it.published || it.body.outboxes.is_empty())) {
                return Ok(());
            }
            let info = replays.catalog.topology_for(&Caller::system(), Role::Viewer, name).await?;
            if matches!(info.status, Status::Stopped | Status::Failed) && !info.pending {
                return Err(Error::Conflict(info.error.unwrap_or_else(|| message!("topology-was-stopped", name))));
            }
            tokio::time::sleep(REPORT_EVERY).await;
        }
    }
}

/// Writes a replay's messages, and counts them. Its methods block.
struct ReplayPublisher {
    direct: DirectPublisher,
    lease: Lease,
    progress: Arc<Mutex<ReplayProgress>>,
}

impl ReplayPublisher {
    /// Deletes standing windows in the range that have no result: `all` of them, or those that the plan cannot have.
    fn delete(&self, difference: Difference, plan: &Plan, (range, all): (Range, bool)) -> Result<NewResults, Fault> {
        let shapes = Vec::from_iter(plan.outputs().iter().filter_map(|(vertex, _)| plan.result_keys(&vertex.node)));
        let may_delete = |_, key: &[u8]| {
            let key = Key::read(key);
            let is_outdated =
                shapes.iter().any(|it| it.names == key.names()) && !shapes.iter().any(|it| it.could_write(&key));
            key.bounds().is_some_and(|(start, end)| range.from <= start && end <= range.to) && (all || is_outdated)
        };
        let news = difference.write_deletes(true, may_delete, &mut |output, messages| self.write(output, messages))?;
        self.flush().map(|()| news)
    }

    fn write(&self, output: usize, messages: Messages) -> Result<(), Fault> {
        if self.lease.over.is_cancelled() {
            return Err(Fault::Transient(message!("replay-handed-over")));
        }
        let deleted = messages.iter().filter(|message| message.value.is_none()).count() as u64;
        let written = messages.len() as u64 - deleted;
        self.direct.publish(output, messages)?;
        let mut progress = self.progress.lock();
        (progress.written, progress.deleted) = (progress.written + written, progress.deleted + deleted);
        drop(progress);
        if self.direct.is_full() { self.flush() } else { Ok(()) }
    }

    fn flush(&self) -> Result<(), Fault> {
        let without_end = ConstantBuilder::new().with_delay(RETRY_AFTER).without_max_times();
        let may_pass = |fault: &Fault| fault.is_transient() && !self.lease.over.is_cancelled();
        (|| self.direct.flush()).retry(without_end).when(may_pass).call()
    }
}
