//! Runs one topology for as long as this node holds its lease. Each turn reads what is wanted, starts or stops the run
//! to match, reports the status, and sleeps until what is wanted changes or the run ends.

use std::{sync::Arc, time::Duration};

use tokio::{
    sync::oneshot,
    time::{Instant, sleep, sleep_until, timeout},
};
use tokio_util::sync::CancellationToken;
use weir_model::{
    engine::{Ending, Site, Stop},
    fault::Fault,
    message::{Message, Worded, message},
};
use weir_store::topologies::{Intent, Wanted};

use super::{Hosting, crashes::Probation, rebuild::Rebuild, remote::stop_deadline, start::RunSpec};
use crate::{
    Result, Status,
    backoff::Backoff,
    blocking,
    cluster::Lease,
    engines::{cluster_of, slots_of},
    local::LocalRun,
};

/// The wait before a restart: after a fault that may pass, and after one that will not.
const TRANSIENT_BACKOFF: Backoff = Backoff { first: Duration::from_millis(500), longest: Duration::from_secs(10) };
const PERMANENT_BACKOFF: Backoff = Backoff { first: Duration::from_secs(10), longest: Duration::from_secs(300) };
/// A run that lasted this long starts the backoff afresh.
const HEALTHY_AFTER: Duration = Duration::from_secs(60);
const DATABASE_RETRY: Duration = Duration::from_millis(500);
/// How long a run that was cut off may take to end its threads.
const GRACE: Duration = Duration::from_secs(1);

type RunResult = Result<Ending, Fault>;

pub(super) async fn host(hosting: Arc<Hosting>, lease: Lease) {
    let mut host = Host { hosting, lease, active: None, ended: None, reported: None, failures: 0, retry_at: None };
    while !host.lease.over.is_cancelled() {
        let revision = host.lease.revision();
        match host.turn(revision).await {
            Ok(()) => host.wait(revision).await,
            Err(error) => {
                tracing::debug!(topology = host.lease.name(), "{error}");
                sleep(DATABASE_RETRY).await;
            }
        }
    }
    // A job on Flink goes on, and the next holder finds it.
    host.active.take_if(|active| cluster_of(&active.spec.topology).is_some());
    host.stop(Stop::Checkpoint).await;
}

/// A run that has been started. Dropping it stops the run.
struct Active {
    hosting: Arc<Hosting>,
    local: LocalRun,
    spec: RunSpec,
    started: Instant,
    outcome: oneshot::Receiver<RunResult>,
    cut_off: CancellationToken,
}

impl Active {
    async fn outcome(&mut self) -> RunResult {
        (&mut self.outcome).await.unwrap_or_else(|_| Err(Fault::Permanent(message!("engine-panicked"))))
    }
}

impl Drop for Active {
    fn drop(&mut self) {
        self.local.run.stop(Stop::Checkpoint, Duration::ZERO);
        self.cut_off.cancel();
        self.hosting.local.runs.lock().retain(|_, listed| !Arc::ptr_eq(&listed.run, &self.local.run));
    }
}

/// Why a run was not brought to what is wanted.
enum Setback {
    /// The turn ends with nothing to report: the intent has changed, the lease has ended, or the database is down.
    Interrupted,
    Fault(Fault),
}

impl From<Fault> for Setback {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

struct Host {
    hosting: Arc<Hosting>,
    lease: Lease,
    active: Option<Active>,
    /// How the last run ended by itself, and under which action, until that has been reported.
    ended: Option<(i64, RunResult)>,
    reported: Option<(i64, Status)>,
    failures: u32,
    retry_at: Option<Instant>,
}

impl Host {
    async fn turn(&mut self, revision: i64) -> Result<()> {
        let Some(intent) = self.hosting.store.intent(self.lease.name()).await? else {
            self.hosting.store.finish(&self.lease.fence, revision).await?;
            return Ok(());
        };
        // How a run ended before the user's newest action says nothing about that action.
        let ended = self.ended.clone().filter(|(generation, _)| *generation == intent.generation);
        self.retry_at = None;
        let outcome = match (ended, intent.wanted) {
            (Some((_, outcome)), _) => outcome.map(|_| Status::Stopped),
            (None, Wanted::Stopped) => {
                self.stop(Stop::Checkpoint).await;
                Ok(Status::Stopped)
            }
            (None, _) => match self.converge(&intent).await {
                Ok(status) => Ok(status),
                Err(Setback::Fault(fault)) => Err(fault),
                Err(Setback::Interrupted) => return Ok(()),
            },
        };
        self.ended = (!matches!(outcome, Ok(Status::Running | Status::Inactive)))
            .then(|| (intent.generation, outcome.clone().map(|_| Ending::Finished)));
        match outcome {
            Ok(Status::Stopped) => self.retire(&intent, revision, None).await,
            Ok(status) => self.report(&intent, status, None).await,
            Err(fault) if intent.wanted == Wanted::Drained => {
                self.retire(&intent, revision, Some(&message!("stopped-undrained", fault))).await
            }
            Err(fault) => self.fail(&intent, &fault).await,
        }
    }

    /// Starts, replaces, pauses or drains the run so that it matches `intent`.
    async fn converge(&mut self, intent: &Intent) -> Result<Status, Setback> {
        match self.hosting.run_spec(self.lease.name(), intent).await.map_err(Fault::from) {
            Ok(spec) if self.active.as_ref().is_some_and(|active| active.spec == spec) => {}
            Ok(spec) => {
                let begun_rebuild = self.begin_rebuild(intent, &spec).await?;
                self.stop(Stop::Checkpoint).await;
                self.start(intent, spec, begun_rebuild).await?;
            }
            Err(fault) if fault.is_transient() => {
                self.retry_at = Some(Instant::now() + DATABASE_RETRY);
                return Err(Setback::Interrupted);
            }
            Err(fault) => {
                self.stop(Stop::Checkpoint).await;
                return Err(fault.into());
            }
        }
        let Some(active) = &self.active else { return Ok(Status::Stopped) };
        if intent.wanted == Wanted::Drained {
            return match self.stop(Stop::Drain).await.transpose()? {
                Some(Ending::CutOff) => Err(Fault::Transient(message!("deadline-passed")).into()),
                _ => Ok(Status::Stopped),
            };
        }
        let inactive = intent.wanted == Wanted::Inactive;
        active.local.run.set_paused(inactive);
        self.hosting.local.runs.lock().entry(active.local.name.clone()).and_modify(|listed| listed.paused = inactive);
        Ok(if inactive { Status::Inactive } else { Status::Running })
    }

    /// After a reset, the run that is active goes on while most of the new state is built.
    async fn begin_rebuild(&mut self, intent: &Intent, spec: &RunSpec) -> Result<Option<Rebuild>, Setback> {
        if self.active.as_ref().is_none_or(|active| active.spec.deployment.lineage == spec.deployment.lineage) {
            return Ok(None);
        }
        let hosting = self.hosting.clone();
        self.while_starting(intent, hosting.begin_rebuild(&spec.topology, intent)).await
    }

    /// Reports `starting` and does `work`, unless the intent changes or the lease ends first.
    async fn while_starting<T>(
        &mut self,
        intent: &Intent,
        work: impl Future<Output = Result<T>>,
    ) -> Result<T, Setback> {
        let lease = self.lease.clone();
        let working = async {
            // A retry goes on showing the fault that it is trying to get past.
            if self
                .reported
                .is_none_or(|(generation, status)| generation != intent.generation || status == Status::Running)
            {
                self.report(intent, Status::Starting, None).await?;
            }
            work.await
        };
        tokio::select! {
            outcome = working => Ok(outcome.map_err(Fault::from)?),
            () = lease.changed() => Err(Setback::Interrupted),
            () = lease.over.cancelled() => Err(Setback::Interrupted),
        }
    }

    async fn start(&mut self, intent: &Intent, spec: RunSpec, begun_rebuild: Option<Rebuild>) -> Result<(), Setback> {
        let (hosting, lease, cut_off) = (self.hosting.clone(), self.lease.clone(), CancellationToken::new());
        let mut probation = None;
        let preparing = async {
            // A job on Flink cannot crash this process, so its crashes count as 0.
            probation =
                Probation::begin(&hosting.probation, cluster_of(&spec.topology).map_or(intent.crashes, |_| 0)).await?;
            hosting.prepare(&lease.fence, intent, &spec, begun_rebuild, cut_off.clone()).await
        };
        let Some(job) = self.while_starting(intent, preparing).await? else { return Ok(()) };
        let site = Site { identity: intent.uid.clone(), connections: spec.connections.clone() };
        let engine = hosting.engines.engine_for(&spec.topology, site);
        let inputs = job.inputs.iter().map(|(id, input)| (id.clone(), input.stream.clone())).collect();
        let run = blocking(move || engine.start(job)).await.map_err(Fault::from)??;
        let (sender, outcome) = oneshot::channel();
        let local = LocalRun {
            name: lease.name().to_owned(),
            restarts: intent.restarts,
            paused: intent.wanted != Wanted::Running,
            slots: slots_of(&spec.topology).unsigned_abs(),
            topology: spec.topology.clone(),
            run: run.clone(),
            inputs,
        };
        if let Some(probation) = probation {
            let watching = probation.watch(hosting.store.clone(), local.name.clone(), run.clone());
            tokio::spawn(cut_off.clone().run_until_cancelled_owned(watching));
        }
        hosting.local.runs.lock().insert(local.name.clone(), local.clone());
        self.active = Some(Active { hosting, local, spec, started: Instant::now(), outcome, cut_off });
        // A thread of its own, since the pool for blocking work is too small for all runs to wait in.
        let waiter = std::thread::Builder::new().name("run-waiter".to_owned());
        let waiting = waiter.spawn(move || sender.send(run.wait()));
        waiting.map_err(|cause| Fault::Transient(crate::Error::internal(cause).message()))?;
        Ok(())
    }

    /// Stops the run, and cuts it off if it misses its deadline. Gives how it ended, or `None` if none was active.
    async fn stop(&mut self, how: Stop) -> Option<RunResult> {
        let mut active = self.active.take()?;
        let deadline = stop_deadline(&active.spec.topology);
        active.local.run.stop(how, deadline);
        if let Ok(outcome) = timeout(deadline, active.outcome()).await {
            return Some(outcome);
        }
        active.cut_off.cancel();
        Some(timeout(GRACE, active.outcome()).await.unwrap_or(Ok(Ending::CutOff)))
    }

    /// Reports that the topology has stopped. It keeps the lease until Kafka has all results that were committed.
    async fn retire(&mut self, intent: &Intent, revision: i64, error: Option<&Message>) -> Result<()> {
        if let Err(error) = self.hosting.recall(&self.lease.fence, intent, None).await {
            return self.fail(intent, &Fault::from(error).context(message!("not-stopped-yet"))).await;
        }
        self.report(intent, Status::Stopped, error).await?;
        let (hosting, lease) = (&self.hosting, &self.lease);
        let finishing = async {
            if let Some(last) = hosting.store.last_checkpoint(lease.name()).await? {
                hosting.publish_leftovers(lease.name(), intent, &last).await?;
            }
            hosting.store.finish(&lease.fence, revision).await?;
            Ok(())
        };
        tokio::select! {
            Err::<(), crate::Error>(error) = finishing => {
                tracing::warn!(topology = lease.name(), "committed results wait to be published: {error}");
                self.retry_at = Some(Instant::now() + TRANSIENT_BACKOFF.longest);
            }
            () = lease.changed() => {}
            () = lease.over.cancelled() => {}
        }
        Ok(())
    }

    async fn fail(&mut self, intent: &Intent, fault: &Fault) -> Result<()> {
        if self.reported.is_some_and(|(generation, _)| generation != intent.generation) {
            self.failures = 0;
        }
        let (status, backoff) = if fault.is_transient() {
            (Status::Restarting, TRANSIENT_BACKOFF)
        } else {
            (Status::Failed, PERMANENT_BACKOFF)
        };
        self.reported = None;
        self.report(intent, status, Some(&fault.message())).await?;
        let wait = backoff.pause(self.failures);
        tracing::warn!(topology = self.lease.name(), "{fault}; starting again in {wait:?}");
        (self.ended, self.failures, self.retry_at) = (None, self.failures + 1, Some(Instant::now() + wait));
        Ok(())
    }

    async fn report(&mut self, intent: &Intent, status: Status, error: Option<&Message>) -> Result<()> {
        if self.reported != Some((intent.generation, status)) {
            self.hosting.store.report(&self.lease.fence, intent.generation, status, error).await?;
            tracing::info!(topology = self.lease.name(), "{}", status.name());
            self.reported = Some((intent.generation, status));
        }
        Ok(())
    }

    /// Sleeps until there is something to do about what was wanted at `revision`.
    async fn wait(&mut self, revision: i64) {
        if self.lease.revision() != revision {
            return;
        }
        let ended = async {
            match &mut self.active {
                Some(active) => (active.outcome().await, active.started.elapsed()),
                None => std::future::pending().await,
            }
        };
        tokio::select! {
            () = self.lease.changed() => {}
            () = self.lease.over.cancelled() => {}
            () = sleep_until(self.retry_at.unwrap_or_else(Instant::now)), if self.retry_at.is_some() => {}
            (outcome, lasted) = ended => {
                self.active = None;
                self.ended = self.reported.map(|(generation, _)| (generation, outcome));
                if lasted > HEALTHY_AFTER {
                    self.failures = 0;
                }
            }
        }
    }
}
