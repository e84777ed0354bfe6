//! One task of a stage: takes an input through its fused operators, and passes on what comes out.

use std::{
    mem,
    sync::{Arc, atomic::Ordering},
    time::Instant,
};

use weir_model::{engine::Stop, fault::Fault, message::message, time::Millis};

use super::{
    Actor, Context, Count, Next,
    committer::Part,
    exchange::Exchange,
    memory::Memory,
    queue::{Envelope, Inbound, Queue},
    shared::{Barrier, Shared},
};
use crate::operators::{Item, Operator};

/// How often a blocked task adds to its blocked time.
const BLOCKED_TICK: Millis = 250;

/// How often a source measures its backlog, whether or not it may read.
const GAUGE_EVERY: Millis = 500;

/// The actor that runs one parallel copy of a stage.
pub struct Task {
    /// Its place among all tasks, and among those of its stage.
    pub id: usize,
    pub index: usize,
    pub shared: Arc<Shared>,
    /// Empty for a source.
    pub inbound: Inbound,
    /// Each step comes after the steps that it reads.
    pub steps: Vec<RunningStep>,
    pub to_coordinator: Arc<Queue>,
    pub state: TaskState,
}

/// Where a task stands between two passes.
#[derive(Default)]
pub struct TaskState {
    /// The barrier to pass on once no step holds work. `passed` is the id of the last barrier that was passed on.
    barrier: Option<Barrier>,
    passed: u64,
    holding: bool,
    /// While a step holds work: the arrival of the record that caused the work.
    held_arrival: Option<Millis>,
    next_gauge: Millis,
    blocked_since: Option<Instant>,
}

/// One operator within a task, with its links to other steps and stages.
pub struct RunningStep {
    pub operator: Box<dyn Operator>,
    pub context: Context,
    /// The steps of this task that it reads.
    pub inputs: Vec<usize>,
    pub inbox: Vec<Item>,
    /// The steps of this task, and the other stages, that read each port.
    pub readers: Vec<(usize, usize)>,
    pub exchanges: Vec<(usize, Exchange)>,
    pub watermark_in: Millis,
    pub watermark_out: Millis,
    /// For an operator with state.
    pub memory: Option<Memory>,
}

impl Actor for Task {
    fn step(&mut self, now: Millis) -> Result<Next, Fault> {
        self.answer_queries();
        if now >= self.state.next_gauge {
            self.state.next_gauge = now + GAUGE_EVERY;
            self.steps[0].operator.measure_backlog();
        }
        if self.is_blocked() {
            return Ok(Next::At(now + BLOCKED_TICK));
        }
        let (mut arrival, mut took_input) = (self.state.held_arrival.take().unwrap_or(now), false);
        if self.state.barrier.is_none() && !self.state.holding {
            let asked = || {
                Some(*self.shared.barrier.lock())
                    .filter(|barrier| barrier.id > self.state.passed)
                    .map(Envelope::Barrier)
            };
            let envelope = if self.inbound.is_empty() { asked() } else { self.inbound.next() };
            took_input = envelope.is_some();
            match envelope {
                Some(Envelope::Data { item, watermark, arrival: caused }) => {
                    self.steps[0].inbox.extend(item);
                    self.steps[0].context.side = self.inbound.side();
                    self.steps[0].watermark_in = self.steps[0].watermark_in.max(watermark);
                    arrival = caused;
                }
                Some(Envelope::Barrier(barrier)) => self.state.barrier = Some(barrier),
                None => {}
            }
        }
        let was_holding = self.state.holding;
        let wake_at = self.pass(now, arrival)?;
        if let Some(barrier) = self.state.barrier.take_if(|_| !self.state.holding) {
            self.checkpoint(barrier)?;
            return Ok(if barrier.last.is_some() { Next::Never } else { Next::NOW });
        }
        Ok(if !self.state.holding && (took_input || was_holding) { Next::NOW } else { Next::At(wake_at) })
    }
}

impl Task {
    fn queues(&self) -> impl Iterator<Item = &Arc<Queue>> {
        self.steps
            .iter()
            .flat_map(|step| &step.exchanges)
            .flat_map(|(_, exchange)| &exchange.queues)
            .chain([&self.to_coordinator])
    }

    fn is_blocked(&mut self) -> bool {
        let blocked = self.queues().any(|queue| queue.is_full());
        let waited = mem::replace(&mut self.state.blocked_since, blocked.then(Instant::now));
        if let Some(since) = waited {
            self.steps
                .iter()
                .for_each(|step| step.context.meter.add(Count::BlockedNanos, since.elapsed().as_nanos() as u64));
        }
        blocked
    }

    /// Runs every step once, and gives the time at which one wants to run again.
    fn pass(&mut self, now: Millis, mut arrival: Millis) -> Result<Millis, Fault> {
        let barrier = self.state.barrier;
        let stopped = self.shared.paused.load(Ordering::SeqCst) || self.shared.sink_is_full.load(Ordering::SeqCst);
        let may_read = !(mem::take(&mut self.state.holding) || barrier.is_some() || stopped);
        let mut wake_at = Millis::MAX;
        for at in 0..self.steps.len() {
            let (earlier, [step, later @ ..]) = self.steps.split_at_mut(at) else { continue };
            let inputs = step.inputs.iter().map(|&input| earlier[input].watermark_out).min();
            step.watermark_in = step.watermark_in.max(inputs.unwrap_or(Millis::MIN));
            let context = &mut step.context;
            (context.now, context.arrival, context.may_read, context.flushing) =
                (now, arrival, may_read, barrier.is_some());
            context.draining = barrier.is_some_and(|barrier| barrier.last == Some(Stop::Drain));
            step.run().map_err(|fault| fault.context(message!("node-named", node = step.context.vertex().node)))?;

            let pass = mem::take(&mut step.context.pass);
            (arrival, wake_at) = (step.context.arrival, wake_at.min(pass.wake_at));
            if pass.holding {
                self.state.holding = true;
                self.state.held_arrival.get_or_insert(arrival);
            }
            for (port, item) in pass.emitted {
                let readers = step.readers.iter().filter(|(from, _)| *from == port);
                let mut copies = std::iter::repeat_n(item, step.context.readers[port]);
                let exchanges = step.exchanges.iter_mut().filter(|(from, _)| *from == port);
                exchanges.zip(&mut copies).for_each(|((_, exchange), item)| exchange.send(item, arrival));
                readers.zip(copies).for_each(|((_, reader), item)| later[reader - at - 1].inbox.push(item));
            }
            step.exchanges.iter_mut().for_each(|(_, exchange)| exchange.advance(step.watermark_out, arrival));
            for item in
                pass.for_sink.into_iter().chain((!pass.letters.is_empty()).then_some(Item::Letters(pass.letters)))
            {
                self.to_coordinator.push(Envelope::Data { item: Some(item), watermark: Millis::MIN, arrival });
            }
        }
        Ok(wake_at)
    }

    fn checkpoint(&mut self, barrier: Barrier) -> Result<(), Fault> {
        // Send the barrier first, so that later stages need not wait while the state is copied. The coordinator gets it
        // afterwards.
        self.steps
            .iter()
            .flat_map(|step| &step.exchanges)
            .flat_map(|(_, exchange)| &exchange.queues)
            .for_each(|queue| queue.push(Envelope::Barrier(barrier)));
        for step in self.steps.iter_mut().filter(|_| barrier.commits) {
            let progress = step.operator.progress();
            let (segments, is_empty) = match step.operator.state() {
                Some(_) if !barrier.stores_state => continue,
                Some(state) => (step.context.journal.cut(state), state.size().entries == 0),
                None if progress.is_some() => (Vec::new(), false),
                None => continue,
            };
            step.context.disk.check()?;
            self.shared.parts.lock().push(Part {
                vertex: step.context.vertex,
                task: self.index,
                watermark: step.watermark_in,
                is_empty,
                segments,
                progress,
            });
        }
        self.to_coordinator.push(Envelope::Barrier(barrier));
        self.state.passed = barrier.id;
        Ok(())
    }

    fn answer_queries(&self) {
        for (limit, answers) in mem::take(&mut *self.shared.queries[self.id].lock()) {
            for step in &self.steps {
                // A failed send is ignored, since the caller may have timed out.
                step.operator.open_windows(limit).map(|rows| answers.send((step.context.vertex, rows)));
            }
        }
    }
}

impl RunningStep {
    fn run(&mut self) -> Result<(), Fault> {
        let started = Instant::now();
        for item in self.inbox.drain(..) {
            match item {
                Item::Rows(batch) => {
                    if self.context.own == Some(0) && !batch.is_deletes() {
                        self.context.count(Count::In, batch.rows());
                    }
                    self.operator.process(batch, &mut self.context)?;
                }
                Item::Partial(partial) => self.operator.merge(partial, &mut self.context),
                Item::Output(..) | Item::Letters(_) => unreachable!("these go to the coordinator"),
            }
        }
        if self.memory.as_ref().is_some_and(|memory| started >= memory.next_measure) {
            self.measure()?;
        }
        self.watermark_out = self.watermark_out.max(self.operator.advance(self.watermark_in, &mut self.context)?);
        self.spill_if_asked()?;
        if self.context.flushing {
            self.measure()?;
        }
        self.memory.iter().for_each(|memory| memory.keep_awake(&mut self.context));
        self.context.meter.watermark.store(self.watermark_in.max(self.watermark_out), Ordering::Relaxed);
        self.context.meter.add(Count::BusyNanos, started.elapsed().as_nanos() as u64);
        self.context.disk.check()
    }

    pub fn measure(&mut self) -> Result<(), Fault> {
        let (started, buffered) = (Instant::now(), self.operator.buffered_bytes() as u64);
        let Some((memory, state)) = self.memory.as_mut().zip(self.operator.state()) else { return Ok(()) };
        memory.report(state.size(), buffered, started, &mut self.context)
    }

    pub fn spill_if_asked(&mut self) -> Result<(), Fault> {
        let Some(state) = self.operator.state().filter(|_| self.context.spilling) else { return Ok(()) };
        state.record_deferred(&mut self.context.journal);
        state.spill(&self.context.disk);
        self.context.disk.check()?;
        self.measure()?;
        self.context.spilling = false;
        Ok(())
    }
}
