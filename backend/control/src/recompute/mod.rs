//! Running a topology over input that was read before, into files of this node. A rebuild and a replay publish the
//! difference between what comes of it and what stands, and a reconciliation compares it.

mod difference;
mod reach;
mod retries;
mod standing;

use std::{sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::{runtime::Handle, task::JoinHandle};
use weir_model::{
    dead_letter::DeadLetter,
    engine::{Checkpoint, Commit, Ending, Job, Run, Sink, Stop},
    fault::Fault,
    message::message,
    records::Messages,
    time::HOUR,
    units::Interval,
};
use weir_plan::Plan;
use weir_store::{Store, dead_letters::PendingDeadLetters};

pub(crate) use self::{
    difference::{Difference, KeyValues, NewResults},
    reach::Reach,
};
use crate::{Config, Error, Result, area::area, blocking, catalog::Catalog, engines::Engines, jobs::Jobs, logs::Logs};

/// Which of an output's rows are published as they are, without comparing them with the results that stand.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Appending {
    /// Rows without a key are dropped, since they have been published before.
    Nothing,
    Keyless,
    /// Every row is published, whether it has a key or not.
    Everything,
}

/// What a recomputation has made so far.
pub(crate) struct Computed {
    pub difference: Difference,
    /// For each output.
    pub appending: Vec<Appending>,
    /// Picks the dead letters to store. The live run has stored most of them already.
    pub keeps_letter: Box<dyn Fn(&DeadLetter) -> bool + Send + Sync>,
    pub letters: PendingDeadLetters,
    pub checkpoint: Option<Checkpoint>,
}

/// The sink of a recomputation. It is empty once the results have been taken.
#[derive(Clone)]
struct CollectingSink(Arc<Mutex<Option<Computed>>>);

impl Sink for CollectingSink {
    fn write(&mut self, output: usize, messages: Messages) -> Result<(), Fault> {
        let mut spooled = self.0.lock();
        let Some(Computed { difference, appending, .. }) = &mut *spooled else { return Ok(()) };
        messages.iter().try_for_each(|message| match (appending[output], message.key) {
            (Appending::Everything, _) | (Appending::Keyless, None) => difference.add_appended(output, message),
            (Appending::Nothing, None) => Ok(()),
            (_, Some(_)) => difference.add_computed(output, message),
        })
    }

    fn set_aside(&mut self, letters: Vec<DeadLetter>) -> Result<(), Fault> {
        if let Some(computed) = &mut *self.0.lock() {
            computed.letters.extend(letters.into_iter().filter(&computed.keeps_letter));
        }
        Ok(())
    }

    fn is_full(&self) -> bool {
        false
    }

    fn seal(&mut self) -> Result<Box<dyn Commit>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

impl Commit for CollectingSink {
    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.0.lock().iter_mut().for_each(|computed| computed.checkpoint = Some(checkpoint.clone()));
        Ok(())
    }
}

/// A recomputation that is under way. Dropping it stops it.
pub(crate) struct Recomputation {
    run: Arc<dyn Run>,
    sources: Vec<String>,
    ending: Option<JoinHandle<Result<Ending, Fault>>>,
    spool: CollectingSink,
}

area! {
    /// Runs a topology over its earlier input, and works out how much of its results that can replace.
    pub(crate) struct Recomputer {
        config: Arc<Config>,
        store: Store,
        engines: Arc<Engines>,
        catalog: Arc<Catalog>,
        logs: Arc<Logs>,
        jobs: Arc<Jobs>,
    }
    with {
        runtime: Handle = Handle::current(),
    }
}

impl Recomputer {
    /// An empty [`Computed`] that keeps every row and no dead letter, since the live run has reported those.
    pub(crate) fn nothing_computed(&self, plan: &Plan) -> Computed {
        Computed {
            difference: Difference::new(plan, self.config.data_dir.clone()),
            appending: vec![Appending::Keyless; plan.outputs().len()],
            keeps_letter: Box::new(|_| false),
            letters: PendingDeadLetters::default(),
            checkpoint: None,
        }
    }

    /// Starts the job on the embedded engine, with a sink that adds to `computed`.
    pub(crate) async fn recompute(&self, mut job: Job, computed: Computed) -> Result<Recomputation> {
        let spool = CollectingSink(Arc::new(Mutex::new(Some(computed))));
        job.sink = Box::new(spool.clone());
        // Only the final checkpoint is used, so the others are made rare.
        job.topology.settings.checkpoint_every = Interval(HOUR);
        let (engine, runtime) = (self.engines.embedded(), self.runtime.clone());
        let sources = job.topology.sources().map(|(id, _)| id.to_owned()).collect();
        // The `Recomputation` is built on the blocking thread, so that dropping it stops the run even if the caller has
        // gone by then.
        blocking(move || {
            let run = engine.start(job)?;
            let waited = run.clone();
            Ok(Recomputation { ending: Some(runtime.spawn_blocking(move || waited.wait())), run, sources, spool })
        })
        .await?
    }
}

/// A placeholder sink for a job that [`Recomputer::recompute`] is going to run.
pub(crate) fn no_sink() -> Box<dyn Sink> {
    Box::new(CollectingSink(Arc::default()))
}

impl Recomputation {
    /// Records read, and records to read in all.
    pub fn progress(&self) -> (u64, u64) {
        let metrics = self.run.metrics();
        let read = metrics.nodes.iter().filter(|node| self.sources.contains(&node.id)).map(|node| node.rows_in).sum();
        (read, read + metrics.partitions.iter().filter_map(|partition| partition.backlog).sum::<u64>())
    }

    /// Every result, once all are whole. It may be called again after being dropped unfinished.
    pub async fn results(&mut self) -> Result<Computed> {
        let stopped = || Error::Unavailable(message!("recompute-stopped"));
        let ending = self.ending.as_mut().ok_or_else(stopped)?.await;
        self.ending = None;
        match ending.map_err(Error::internal)?? {
            Ending::Finished | Ending::Stopped => self.spool.0.lock().take().ok_or_else(stopped),
            Ending::CutOff => Err(stopped()),
        }
    }
}

impl Drop for Recomputation {
    fn drop(&mut self) {
        self.run.stop(Stop::Checkpoint, Duration::ZERO);
    }
}
