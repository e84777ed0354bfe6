//! Feeds the sink, and calls for checkpoints, one at a time.
//!
//! Every task sends its results and its barrier here. Once all have sent the barrier, the sink has
//! exactly the results that the checkpoint covers, and every part of the state has been handed in.

use std::{
    mem,
    sync::{Arc, atomic::Ordering::SeqCst},
};

use weir_model::{
    engine::{Ending, Sink, Stop},
    fault::Fault,
    time::Millis,
    topology::Guarantee,
};
use weir_plan::Plan;

use super::{
    Actor, Next,
    committer::Sealed,
    queue::{Envelope, Inbound},
    shared::{Barrier, Shared},
};
use crate::operators::Item;

/// The first checkpoint pins where a source that starts at `latest` began. It waits a moment, to cover the first results.
const FIRST_CHECKPOINT_AFTER: Millis = 60;

/// A full sink does not say when it has room again.
const FULL_SINK_POLL: Millis = 5;

/// The actor that passes results to the sink, and decides when a checkpoint begins.
pub struct Coordinator {
    shared: Arc<Shared>,
    inbound: Inbound,
    sink: Box<dyn Sink>,
    every: Millis,
    publishes_at_once: bool,
    /// When the next checkpoint is due, and when the last began.
    due: Option<Millis>,
    began: Millis,
    /// The results that wait for their commit: each batch's arrival and number of rows.
    uncommitted: Vec<(Millis, usize)>,
}

impl Coordinator {
    pub fn new(shared: Arc<Shared>, inbound: Inbound, sink: Box<dyn Sink>, plan: &Plan) -> Self {
        let (every, publishes_at_once) = (plan.settings.checkpoint_every.0, plan.guarantee() == Guarantee::AtLeastOnce);
        shared.note_progress();
        Self { shared, inbound, sink, every, publishes_at_once, due: None, began: 0, uncommitted: Vec::new() }
    }

    fn deliver(&mut self, envelope: Envelope, now: Millis) -> Result<(), Fault> {
        match envelope {
            Envelope::Data { item: Some(Item::Output(output, messages)), arrival, .. } => {
                self.uncommitted.push((arrival, messages.len()));
                self.sink.write(output, messages)?;
                if self.publishes_at_once {
                    self.shared.record_latency(&mem::take(&mut self.uncommitted), now);
                }
            }
            Envelope::Data { item: Some(Item::Letters(letters)), .. } => self.sink.set_aside(letters)?,
            Envelope::Data { .. } => unreachable!("rows go to tasks"),
            Envelope::Barrier(barrier) if !barrier.commits => self.shared.completed.store(barrier.id, SeqCst),
            Envelope::Barrier(barrier) => {
                let (parts, results) = (mem::take(&mut *self.shared.parts.lock()), mem::take(&mut self.uncommitted));
                *self.shared.sealed.lock() =
                    Some(Sealed { barrier, parts, commit: self.sink.seal()?, results, began: self.began });
                self.shared.committer().raise();
                return Ok(());
            }
        }
        self.shared.note_progress();
        Ok(())
    }

    /// Sends a barrier if a checkpoint is due, or if the sink or an output `is_full`. Otherwise gives the time at which
    /// one will be due, or `Millis::MAX`.
    fn call_for_checkpoint(&mut self, stop: Option<Stop>, is_full: bool, now: Millis) -> Millis {
        let mut barrier = self.shared.barrier.lock();
        if barrier.id > self.shared.completed.load(SeqCst) || barrier.last.is_some() {
            return Millis::MAX;
        }
        let at_end = if self.shared.is_rebuild { Stop::Checkpoint } else { Stop::Drain };
        let last = if self.shared.sources_reading.load(SeqCst) == 0 { Some(at_end) } else { stop };
        let due = *self.due.get_or_insert(now + FIRST_CHECKPOINT_AFTER.min(self.every));
        let commits = match (last, self.shared.has_progress.load(SeqCst)) {
            (None, false) => return Millis::MAX,
            (None, true) if now < due && !is_full => return due,
            _ => last.is_some() || now >= due || self.sink.is_full(),
        };
        let stores_state = commits && (last != Some(Stop::Drain) || self.shared.resumes_after_end);
        *barrier = Barrier { id: barrier.id + 1, last, commits, stores_state };
        if commits {
            self.shared.has_progress.store(false, SeqCst);
            (self.due, self.began) = (Some(now + self.every), now);
        }
        self.shared.signal_sources();
        Millis::MAX
    }
}

impl Actor for Coordinator {
    fn step(&mut self, now: Millis) -> Result<Next, Fault> {
        let stop = *self.shared.stop.lock();
        let deadline = stop.map_or(Millis::MAX, |(_, deadline)| deadline);
        if now >= deadline {
            self.shared.end(Ok(Ending::CutOff));
            return Ok(Next::Never);
        }
        let delivered = self.inbound.next().map(|envelope| self.deliver(envelope, now)).transpose()?.is_some();
        let sink_is_full = self.sink.is_full() || self.shared.full_outputs.load(SeqCst) > 0;
        if self.shared.sink_is_full.swap(sink_is_full, SeqCst) && !sink_is_full {
            self.shared.signal_sources();
        }
        let due = self.call_for_checkpoint(stop.map(|(how, _)| how), sink_is_full, now);
        Ok(if delivered {
            Next::NOW
        } else {
            Next::At(due.min(deadline).min(if sink_is_full { now + FULL_SINK_POLL } else { Millis::MAX }))
        })
    }
}
