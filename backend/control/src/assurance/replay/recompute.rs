//! Running a topology again over a range of its input, into files of this node. A replay publishes
//! what comes of it, and a reconciliation compares it.

use std::{sync::Arc, task::Waker, time::Duration};

use parking_lot::Mutex;
use tokio::task::JoinHandle;
use tokio_util::task::AbortOnDropHandle;
use weir_model::{
    dead_letter::DeadLetter,
    engine::{Checkpoint, Commit, Ending, Range, ReplayPlan, Run, Scope, Sink, Start, Stop, Stream},
    fault::Fault,
    records::Messages,
    time::{Millis, rfc3339},
    topology::{Operator, Topology},
};

use super::rate_limit::RateLimiter;
use crate::{Caller, Control, Error, JobOptions, Result, assurance::sorter::Sorter, blocking};

/// An entry's key is its destination, in two bytes, and the message's key. Its value is one of these
/// marks and then the message's value.
pub(in crate::assurance) const PRODUCED: u8 = b'p';
pub(super) const STANDING: u8 = b's';
pub(super) const DELETED: u8 = b'd';
pub(in crate::assurance) const DESTINATION_BYTES: usize = 2;

/// For each output, the first output that writes to the same stream.
pub(super) fn destinations(topology: &Topology) -> Vec<u16> {
    let streams: Vec<_> = topology.outputs().map(|(_, output)| (&output.connection, &output.stream)).collect();
    streams.iter().map(|stream| streams.iter().position(|other| other == stream).unwrap_or(0) as u16).collect()
}

struct Spool {
    destinations: Vec<u16>,
    sorter: Arc<Mutex<Option<Sorter>>>,
}

impl Sink for Spool {
    fn write(&mut self, output: usize, messages: Messages) -> Result<(), Fault> {
        let (destination, mut sorter) = (self.destinations[output].to_be_bytes(), self.sorter.lock());
        let Some(sorter) = sorter.as_mut() else { return Ok(()) };
        messages.iter().try_for_each(|message| {
            sorter.push(
                &[&destination, message.key.unwrap_or_default()],
                &[&[PRODUCED], message.value.unwrap_or_default()],
            )
        })
    }

    /// The live run has reported the same rows already.
    fn set_aside(&mut self, _: Vec<DeadLetter>) -> Result<(), Fault> {
        Ok(())
    }

    fn is_full(&self) -> bool {
        false
    }

    fn seal(&mut self) -> Result<Box<dyn Commit>, Fault> {
        Ok(Box::new(NothingToCommit))
    }
}

struct NothingToCommit;

impl Commit for NothingToCommit {
    fn commit(&mut self, _: &Checkpoint) -> Result<(), Fault> {
        Ok(())
    }
}

/// Dropping it stops it.
pub(in crate::assurance) struct Recomputation {
    run: Arc<dyn Run>,
    sources: Vec<String>,
    ending: Option<JoinHandle<Result<Ending, Fault>>>,
    sorter: Arc<Mutex<Option<Sorter>>>,
    _pace: Option<AbortOnDropHandle<()>>,
}

impl Recomputation {
    /// Records read, and records to read in all.
    pub fn progress(&self) -> (u64, u64) {
        let metrics = self.run.metrics();
        let read = metrics.nodes.iter().filter(|node| self.sources.contains(&node.id)).map(|node| node.rows_in).sum();
        (read, read + metrics.partitions.iter().filter_map(|partition| partition.backlog).sum::<u64>())
    }

    /// Every result, once all are whole. It may be called again after being dropped unfinished.
    pub async fn results(&mut self) -> Result<Sorter> {
        let stopped = || Error::Unavailable("the recomputation was stopped".into());
        let ending = self.ending.as_mut().ok_or_else(stopped)?.await;
        self.ending = None;
        match ending.map_err(Error::internal)?? {
            Ending::Finished => self.sorter.lock().take().ok_or_else(stopped),
            Ending::Stopped | Ending::CutOff => Err(stopped()),
        }
    }
}

impl Drop for Recomputation {
    fn drop(&mut self) {
        self.run.stop(Stop::Checkpoint, Duration::ZERO);
    }
}

impl Control {
    /// Refuses a range whose windows cannot be computed from what the streams still hold.
    pub(super) async fn replay_plan(&self, topology: &Topology, range: Range) -> Result<ReplayPlan> {
        let plan = self.plan_of(topology).await?.replay(range)?;
        let project = &topology.settings.project;
        for node in &topology.nodes {
            let Operator::Source(source) = &node.operator else { continue };
            let Some(name) = source.stream.as_deref() else { continue };
            let expired = match source.connection.as_deref() {
                None => {
                    let partitions = self.stream_for(&Caller::system(), project, name).await?.partitions;
                    partitions.iter().any(|partition| partition.lost_until.is_some_and(|lost| lost >= plan.read_from))
                }
                connection => {
                    let topic = self.input_stream(project, connection, name).await?;
                    blocking(move || may_have_lost(&*topic, plan.read_from)).await??
                }
            };
            if expired {
                return Err(Error::Conflict(format!(
                    "the range needs the records of `{name}` from {} on, and some have expired; take a later range",
                    rfc3339(topology.zone(), plan.read_from)
                )));
            }
        }
        Ok(plan)
    }

    pub(in crate::assurance) async fn recompute(
        &self,
        topology: &Topology,
        range: Range,
        rate: Option<u32>,
    ) -> Result<Recomputation> {
        let start = Some(Start::Time(self.replay_plan(topology, range).await?.read_from));
        let sorter = Arc::new(Mutex::new(Some(Sorter::new(self.config.data_dir.clone()))));
        let spool = Box::new(Spool { destinations: destinations(topology), sorter: sorter.clone() });
        let mut job = self.job(topology, spool, JobOptions { start, bounded: true }).await?;
        job.scope = Scope::Replay(range);
        let _pace = rate.map(|rate| {
            let limiter = Arc::new(RateLimiter::default());
            job.inputs.values_mut().for_each(|input| input.stream = limiter.of(input.stream.clone()));
            AbortOnDropHandle::new(tokio::spawn(limiter.keep(rate)))
        });
        let (engine, runtime) = (self.engine.clone(), self.runtime.clone());
        let sources = topology.sources().map(|(id, _)| id.to_owned()).collect();
        // It is whole before it leaves this thread, so that a caller who has gone meanwhile still stops it.
        blocking(move || {
            let run = engine.start(job)?;
            let waited = run.clone();
            Ok(Recomputation {
                ending: Some(runtime.spawn_blocking(move || waited.wait())),
                run,
                sources,
                sorter,
                _pace,
            })
        })
        .await?
    }
}

/// Kafka does not say when a deleted record had arrived. Only a kept one from before `time` proves that
/// nothing since then is gone.
fn may_have_lost(topic: &dyn Stream, time: Millis) -> Result<bool, Fault> {
    for partition in 0..topic.partitions() {
        let position = |start| topic.open(partition, start, Waker::noop().clone()).map(|reader| reader.position());
        let first = position(Start::Earliest)?;
        if first > 0 && position(Start::Time(time))? <= first {
            return Ok(true);
        }
    }
    Ok(false)
}
