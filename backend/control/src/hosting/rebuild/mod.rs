//! A deploy with `state: reset`. The new version first reads again what the old one had read, late rows
//! included, and publishes nothing. Then one commit stores its state together with the difference between its
//! results and those that stand. A live run goes on from that commit as from any other.
//!
//! Until then the old results stand untouched, and a rebuild that is interrupted starts again.

mod difference;
mod scope;

use std::{mem, sync::Arc, time::Duration};

use parking_lot::Mutex;
use weir_model::{
    dead_letter::DeadLetter,
    engine::{Checkpoint, Commit, Ending, Job, Run, Scope, Sink, Stop},
    fault::Fault,
    records::Messages,
    time::HOUR,
    units::Interval,
};
use weir_store::topologies::{Committed, Deployment, Intent};

use self::difference::Difference;
pub(crate) use self::scope::{outputs_of, place_of};
use super::cluster_of;
use crate::{Control, Error, Result, blocking};

impl Control {
    /// Runs `job` over the input that `old` covers, and commits it through the job's own sink. If either version
    /// is for Flink, it gives the job back instead, to be run from nothing.
    pub(super) async fn rebuild(&self, mut job: Job, old: &Committed, intent: &Intent) -> Result<Option<Job>> {
        let (settings, deployment) = (&job.topology.settings, intent.deployment.clone().unwrap_or_default());
        let version = Deployment { version: old.version, ..Deployment::default() };
        let old_topology = self.topology_as_deployed(&settings.name, &settings.project, &version).await?;
        let skipped = self.skipped_before(&job.topology, deployment.start).await?;
        if cluster_of(&job.topology).or(cluster_of(&old_topology)).is_some() {
            let scope = skipped.filter(|time| intent.high_watermark >= Some(*time)).map_or(Scope::Live, Scope::From);
            return Ok(Some(Job { scope, ..job }));
        }
        let (old_plan, plan) = (self.plan_of(&old_topology).await?, self.plan_of(&job.topology).await?);
        let reached = old.checkpoint.highest_watermark.max(intent.high_watermark);
        let whole_from = skipped.and_then(|skipped| scope::whole_from(skipped, reached, &old_plan, &plan));
        let difference = self.difference(&old_plan, &plan, whole_from, deployment.republish).await?;

        let spool = Spool(Arc::new(Mutex::new(Spooled { difference: Some(difference), checkpoint: None })));
        let (mut sink, topology) = (mem::replace(&mut job.sink, Box::new(spool.clone())), job.topology.clone());
        job.topology.settings.checkpoint_every = Interval(HOUR);
        let scope = whole_from.map_or(Scope::Live, Scope::From);
        let job = Job { scope, replaces: Some(old.checkpoint.clone()), paused: false, ..job };
        let engine = self.engine.clone();
        let run = blocking(move || engine.start(job).map(StopOnDrop)).await??;
        let waited = run.0.clone();
        let ending = blocking(move || waited.wait()).await?.map_err(|fault| fault.context("the rebuild has failed"))?;

        let Spooled { difference, checkpoint } = mem::take(&mut *spool.0.lock());
        let (Ending::Stopped, Some(mut difference), Some(checkpoint)) = (ending, difference, checkpoint) else {
            return Err(Error::Unavailable("the rebuild was stopped".into()));
        };
        if !scope::has_read_again((&old_topology, &old.checkpoint), (&topology, &checkpoint)) {
            difference.delete_nothing();
        }
        self.add_standing(&mut difference, &topology).await?;
        blocking(move || {
            difference.write_to(sink.as_mut())?;
            sink.seal()?.commit(&checkpoint)
        })
        .await??;
        Ok(None)
    }
}

/// A rebuild is given up by dropping its future, as when another version is deployed meanwhile.
struct StopOnDrop(Arc<dyn Run>);

impl Drop for StopOnDrop {
    fn drop(&mut self) {
        self.0.stop(Stop::Checkpoint, Duration::ZERO);
    }
}

/// The sink of a rebuild, which keeps its results and its last checkpoint.
#[derive(Clone)]
struct Spool(Arc<Mutex<Spooled>>);

#[derive(Default)]
struct Spooled {
    difference: Option<Difference>,
    checkpoint: Option<Checkpoint>,
}

impl Sink for Spool {
    fn write(&mut self, output: usize, messages: Messages) -> Result<(), Fault> {
        self.0.lock().difference.iter_mut().try_for_each(|difference| difference.add_results(output, &messages))
    }

    fn set_aside(&mut self, letters: Vec<DeadLetter>) -> Result<(), Fault> {
        self.0.lock().difference.iter_mut().try_for_each(|difference| difference.add_dead_letters(&letters))
    }

    fn is_full(&self) -> bool {
        false
    }

    fn seal(&mut self) -> Result<Box<dyn Commit>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

impl Commit for Spool {
    fn commit(&mut self, checkpoint: &Checkpoint) -> Result<(), Fault> {
        self.0.lock().checkpoint = Some(checkpoint.clone());
        Ok(())
    }
}
