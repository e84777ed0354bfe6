//! The thread that brings a job up and watches it. When it ends with a fault or is cut off the job goes on, and
//! the next run finds it.

use std::{
    sync::Arc,
    task::Waker,
    thread::sleep,
    time::{Duration, Instant},
};

use weir_model::{
    engine::{Ending, Job, Run, Scope, Sink, Site, Start, Stop},
    fault::Fault,
    message::{Message, message},
    problem::Problem,
    time::{Millis, now},
    topology::EngineChoice,
};
use weir_plan::{Operator, Plan};

use crate::{
    Flink,
    job::{FlinkJob, POLL},
    metrics,
    record::{Record, Submission},
    rest::{Gateway, JobManager, State},
    run::{FlinkRun, Wish},
    sql::{Beginning, Launch, secrets_of},
};

const WATCH_EVERY: Duration = Duration::from_secs(1);
/// How long a job may wait for its tasks before that is reported.
const START_PATIENCE: Duration = Duration::from_secs(30);
/// How long Flink may take to begin a savepoint that it was asked for.
const STOP_MARGIN: Millis = 15_000;
const EARLIER_SQL: Message = message!("flink-runs-older-sql");
const FOLDER_SETTINGS: [[&str; 2]; 2] = [
    ["execution.checkpointing.dir", "state.checkpoints.dir"],
    ["execution.checkpointing.savepoint-dir", "state.savepoints.dir"],
];

/// The oldest Flink that works. Older ones lack some of the SQL, and 1.x ignores the setting for a savepoint's path.
const VERSION: (u32, u32) = (2, 2);

fn check_version(part: Message, version: &str) -> Result<(), Fault> {
    let mut numbers = version.split(['.', '-']).map(|number| number.parse::<u32>().ok());
    let (major, minor) = VERSION;
    if numbers.next().flatten() == Some(major) && numbers.next().flatten() >= Some(minor) {
        return Ok(());
    }
    Err(Fault::Permanent(message!("flink-version-unsupported", part, version = format!("{version:.20}"), major, minor)))
}

/// Submits, observes and stops one topology's job, as the host wishes.
pub struct Watcher {
    run: Arc<FlinkRun>,
    job: FlinkJob,
    gateway: Gateway,
    plan: Plan,
    launch: Launch,
    site: Site,
    /// The fewest partitions that any source has.
    partitions: u32,
    sink: Box<dyn Sink>,
    /// The job's watermarks that no checkpoint is known to cover yet, each with when it was read.
    watermarks: Vec<(Millis, Millis)>,
}

impl Watcher {
    pub fn new(flink: &Flink, Job { topology, inputs, sink, restore, scope, paused, .. }: Job) -> Result<Self, Fault> {
        let (site, unnamed) = (flink.site.clone(), || Fault::Permanent(message!("flink-connection-missing")));
        let EngineChoice::Flink(name) = &topology.settings.engine else { return Err(unnamed()) };
        let cluster = site.connections.get(name).ok_or_else(unnamed)?;
        let mut record = restore.as_ref().map(Record::read).transpose()?.unwrap_or_default();
        if let Scope::From(time) = scope {
            record.whole_from = Some(time);
        }
        record.connection.clone_from(name);
        record.checkpoint.offsets = inputs.keys().map(|source| (source.clone(), Vec::new())).collect();
        let mut script =
            flink.script_after(&topology, &record).map_err(|problems| Fault::Permanent(Problem::lines(&problems)))?;
        (record.script, record.fingerprint) = (Some(script.clone()), flink.fingerprint(&topology));
        match flink.compile(&topology, record.whole_from) {
            // A stored script has its warnings only in English.
            Ok(today) if today.digest() == script.digest() => script.warnings = today.warnings,
            _ => script.warnings.extend(inputs.keys().map(|id| (id.clone(), EARLIER_SQL))),
        }
        let plan = crate::plan_of(&topology, record.whole_from);
        let mut launch = Launch::new(&plan, script);
        for (source, input) in &inputs {
            // Given offsets are looked up only for a fresh start. A job with state resumes from its own.
            if input.start == Start::Given && record.has_no_state() {
                let offset = |partition| {
                    Ok((partition, input.stream.open(partition, Start::Given, Waker::noop().clone())?.position()))
                };
                let offsets = (0..input.stream.partitions()).map(offset).collect::<Result<_, Fault>>()?;
                record.given_offsets.insert(source.clone(), offsets);
            }
            let given =
                record.given_offsets.get(source).filter(|offsets| input.start == Start::Given && !offsets.is_empty());
            launch.starts.insert(source.clone(), given.cloned().map_or(Beginning::At(input.start), Beginning::Offsets));
        }
        let secrets: Vec<String> = site.connections.values().flat_map(secrets_of).collect();
        let (gateway, manager) = (Gateway::open(cluster, secrets.clone())?, JobManager::open(cluster, secrets)?);
        let run = Arc::new(FlinkRun::default());
        run.set_paused(paused);
        let job = FlinkJob { manager, record };
        let partitions = inputs.values().map(|input| input.stream.partitions()).min().unwrap_or(1);
        Ok(Self { run, job, gateway, plan, launch, site, partitions, sink, watermarks: Vec::new() })
    }

    /// Returns once the job runs, so that the status which the host reports is true.
    pub fn start(mut self) -> Result<Arc<dyn Run>, Fault> {
        let run = self.run.clone();
        if run.wish() == Wish::Run {
            self.bring_up()?;
        }
        let watch = move || {
            let (run, watching) = (self.run.clone(), std::panic::AssertUnwindSafe(move || self.watch()));
            run.end(
                std::panic::catch_unwind(watching)
                    .unwrap_or_else(|_| Err(Fault::Permanent(message!("engine-panicked")))),
            );
        };
        std::thread::Builder::new().name("flink-watcher".to_owned()).spawn(watch).map_err(Fault::transient)?;
        Ok(run)
    }

    fn watch(&mut self) -> Result<Ending, Fault> {
        let mut is_up = self.job.record.job.is_some() && self.run.wish() == Wish::Run;
        loop {
            let wish = self.run.wish();
            match wish {
                _ if self.run.is_cut_off() => return Ok(Ending::CutOff),
                Wish::Stop(Stop::Checkpoint) => return self.halt(Stop::Checkpoint).map(|()| Ending::Stopped),
                Wish::Stop(Stop::Drain) => return self.drain().map(|()| Ending::Finished),
                Wish::Pause => self.halt(Stop::Checkpoint)?,
                Wish::Run if is_up => self.observe()?,
                Wish::Run => self.bring_up()?,
            }
            is_up = wish == Wish::Run;
            self.run.await_change(wish, WATCH_EVERY);
        }
    }

    /// Finds the job or submits it, and waits until all its tasks run.
    fn bring_up(&mut self) -> Result<(), Fault> {
        let default_tasks = self.job.manager.configuration()?.get("parallelism.default").and_then(|it| it.parse().ok());
        self.launch.tasks.fit(default_tasks.unwrap_or(1), self.partitions);
        let (digest, state) = (self.launch.digest(&self.site), self.job.state()?);
        match (self.job.record.job.clone(), state) {
            (Some(job), Some(state)) if job.digest == digest && !state.has_ended() => {}
            (Some(job), None) if job.pending_since.is_none() => return self.lose(),
            // The first submission may still reach Flink. Repeating it under the same job id is safe, since only one
            // can start.
            (Some(job), None) if job.digest == digest => self.submit(job.id, digest, false)?,
            _ => {
                self.halt(Stop::Checkpoint)?;
                self.submit(hex::encode(rand::random::<[u8; 16]>()), digest, true)?;
            }
        }
        let started = Instant::now();
        while self.require(|state| state == State::Running || state.is_starting())? != State::Running
            || !self.job.manager.details(self.id())?.all_tasks_run()
        {
            if started.elapsed() > START_PATIENCE || self.run.is_cut_off() {
                return Err(Fault::Transient(message!("flink-tasks-not-started")));
            }
            sleep(POLL);
        }
        self.commit()
    }

    fn submit(&mut self, id: String, digest: String, is_new: bool) -> Result<(), Fault> {
        check_version(message!("noun-job-manager"), &self.job.manager.version()?)?;
        check_version(message!("noun-sql-gateway"), &self.gateway.version()?)?;
        let configuration = self.job.manager.configuration()?;
        if let Some([name, _]) =
            FOLDER_SETTINGS.iter().find(|names| names.iter().all(|name| !configuration.contains_key(*name)))
        {
            return Err(Fault::Permanent(message!("flink-without-state-storage", name)));
        }
        let mut settings = self.launch.settings();
        settings.push(("$internal.pipeline.job-id".to_owned(), id.clone()));
        let resume_from = self.job.record.resume_from.clone();
        settings.extend(resume_from.map(|path| ("execution.state-recovery.path".to_owned(), path)));
        let (gateway, statements) = (self.gateway.clone(), self.launch.statements(&self.site, true));
        let Some((job, definitions)) = statements.split_last() else { return Ok(()) };
        let session = gateway.session(&settings)?;
        definitions.iter().try_for_each(|statement| session.execute(statement))?;

        self.job.record.job = Some(Submission { id, digest, pending_since: Some(now()) });
        self.commit()?;
        let outcome = session.execute(job);
        if self.job.state()?.is_some() {
            return Ok(());
        }
        if is_new && outcome.as_ref().is_err_and(|fault| !fault.is_transient()) {
            self.job.record.job = None;
            self.commit()?;
        }
        outcome.and(Err(Fault::Permanent(message!("flink-other-cluster"))))
    }

    fn observe(&mut self) -> Result<(), Fault> {
        self.require(|state| state == State::Running)?;
        let (manager, id) = (&self.job.manager, self.id());
        let checkpoints = manager.checkpoints(id)?;
        let (metrics, watermark) = metrics::read(manager, id, &self.plan, &self.launch, &checkpoints)?;
        self.run.report(metrics);
        self.watermarks.extend(watermark.map(|watermark| (now(), watermark)));
        if let Some(snapshot) = checkpoints.newest().filter(|snapshot| self.job.note(snapshot)) {
            self.settle(snapshot.trigger_timestamp);
            self.commit()?;
        }
        Ok(())
    }

    /// Gives the checkpoint the last watermark that was read before its snapshot began. With a later watermark, a
    /// reconciliation would miss results that are only waiting for the next snapshot.
    fn settle(&mut self, began: Millis) {
        let covered = self.watermarks.partition_point(|(read_at, _)| *read_at < began);
        if let Some((_, watermark)) = self.watermarks.drain(..covered).next_back() {
            self.job.record.checkpoint.watermark = Some(watermark);
        }
    }

    /// The job's state if that is as wanted, or else why it is not.
    fn require(&mut self, wanted: impl Fn(State) -> bool) -> Result<State, Fault> {
        let Some(state) = self.job.state()? else { return self.lose() };
        if wanted(state) {
            return Ok(state);
        }
        let cause = self.job.manager.last_failure(self.id())?.map(|cause| format!(": {cause}")).unwrap_or_default();
        Err(match state {
            State::Failed => Fault::Permanent(message!("flink-job-failed", cause)),
            State::Finished | State::Canceled | State::Cancelling => Fault::Transient(message!("flink-job-stopped")),
            _ => Fault::Transient(message!("flink-job-restarting", cause)),
        })
    }

    /// Forgets a job that Flink no longer knows, and gives a transient fault. The cluster has started afresh, or the
    /// job ended long ago.
    fn lose<T>(&mut self) -> Result<T, Fault> {
        self.job.record.job = None;
        self.commit()?;
        Err(Fault::Transient(message!("flink-job-lost")))
    }

    fn drain(&mut self) -> Result<(), Fault> {
        self.bring_up()?;
        let age = self.job.manager.details(self.id())?.duration;
        let may_be_idle = |operator: &Operator| matches!(operator, Operator::Source(it) if it.options.idle_after.0 < age + STOP_MARGIN);
        if self.plan.vertices.iter().any(|vertex| may_be_idle(&vertex.operator)) {
            self.launch.stays_awake = true;
            self.bring_up()?;
        }
        // `drained` is committed before the stop, since windows may close even if Flink's answer never comes.
        self.job.record.checkpoint.drained = true;
        self.commit()?;
        let id = self.id().to_owned();
        self.halt(Stop::Drain)?;
        match self.job.manager.state(&id)? {
            Some(State::Finished) => Ok(()),
            _ => Err(Fault::Transient(message!("flink-savepoint-failed"))),
        }
    }

    fn halt(&mut self, how: Stop) -> Result<(), Fault> {
        if self.job.record.job.is_none() {
            return Ok(());
        }
        if self.job.halt(how, &|| self.run.is_cut_off())? {
            self.settle(Millis::MAX);
        }
        self.watermarks.clear();
        self.commit()
    }

    fn id(&self) -> &str {
        self.job.record.job.as_ref().map_or("", |job| &job.id)
    }

    fn commit(&mut self) -> Result<(), Fault> {
        let (checkpoint, mut commit, started) = (self.job.record.next_checkpoint()?, self.sink.seal()?, Instant::now());
        loop {
            match commit.commit(&checkpoint) {
                Err(fault) if fault.is_transient() && !self.run.is_cut_off() && started.elapsed() < START_PATIENCE => {
                    sleep(WATCH_EVERY)
                }
                outcome => return outcome,
            }
        }
    }
}
