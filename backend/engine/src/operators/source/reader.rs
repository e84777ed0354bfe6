//! One task of a source: reads its partitions in turn, and takes on those that the stream gains.

use std::task::Waker;

use weir_model::{
    engine::{Input, Start, Watch, is_same_stream},
    fault::Fault,
    message::{Message, message},
    time::Millis,
};

use super::{Feed, partition::Partition, rebuild::Rebuild, rows::Rules};
use crate::{
    batch::Batch,
    operators::Operator,
    runtime::Context,
    state::{Position, Progress},
};

/// How often a source looks at its stream when nothing wakes it.
const LOOK_AROUND_EVERY: Millis = 1000;

/// The operator of one source task.
pub struct Reader {
    feed: Feed,
    rules: Rules,
    identity: String,
    time_fingerprint: u64,
    partitions: Vec<Partition>,
    /// The partition to ask first.
    turn: usize,
    next_look: Millis,
    /// The highest watermark that has gone downstream. A new partition's rows are judged by it.
    promised: Millis,
}

impl Reader {
    pub fn open(mut feed: Feed, rules: Rules, time_fingerprint: u64) -> Result<Self, Fault> {
        let (restored, identity) = (feed.restored.take(), feed.input.stream.identity());
        feed.replaced.iter_mut().for_each(|old| Rebuild::fit(&mut old.progress, &identity, time_fingerprint));
        let mut reader = Self {
            feed,
            rules,
            identity,
            time_fingerprint,
            partitions: Vec::new(),
            turn: 0,
            next_look: Millis::MIN,
            promised: Millis::MIN,
        };
        match restored {
            Some(restored) => reader.resume(&restored)?,
            None => reader.add_partitions(reader.feed.partitions, reader.feed.input.start)?,
        }
        Ok(reader)
    }

    fn resume(&mut self, restored: &Progress) -> Result<(), Fault> {
        self.identity.clone_from(&restored.identity);
        self.keep_identity()?;
        // Stored watermarks are valid only if `event_time` has not been edited.
        let times_hold = restored.time_fingerprint == self.time_fingerprint;
        let is_promised = times_hold && self.feed.replaced.is_none();
        let open = restored.partitions.iter().filter(|position| is_promised && !position.finished);
        self.promised = open.map(|position| position.watermark.max(position.promised)).min().unwrap_or(Millis::MIN);
        let known = restored.partitions.last().map_or(0, |last| last.partition + 1);
        for number in (self.feed.task..known.max(self.feed.partitions)).step_by(self.feed.tasks as usize) {
            let stored = restored.partitions.iter().find(|position| position.partition == number);
            let start = stored.map_or(Start::Earliest, |position| Start::Offset(self.past_gaps(position)));
            let position = stored.copied().filter(|_| times_hold).unwrap_or(Position::unread(number, self.promised));
            self.partitions.push(Partition::open(&position, start, &self.feed, &self.rules)?);
        }
        Ok(())
    }

    fn past_gaps(&self, stored: &Position) -> i64 {
        let own = self.feed.input.skipped.iter().filter(|gap| gap.partition == stored.partition);
        own.filter(|gap| gap.from <= stored.offset).map(|gap| gap.to).fold(stored.offset, i64::max)
    }

    /// Opens those of the stream's `count` partitions that are this task's, and that it does not have yet.
    fn add_partitions(&mut self, count: u32, start: Start) -> Result<(), Fault> {
        let next = self.feed.task + self.feed.tasks * self.partitions.len() as u32;
        for number in (next..count).step_by(self.feed.tasks as usize) {
            let (position, start) = (Position::unread(number, self.promised), self.with_lead_in(number, start)?);
            self.partitions.push(Partition::open(&position, start, &self.feed, &self.rules)?);
        }
        Ok(())
    }

    fn with_lead_in(&self, partition: u32, start: Start) -> Result<Start, Fault> {
        let Input { stream, lead_in: lead_in @ 1.., .. } = &*self.feed.input else { return Ok(start) };
        let position = |start| stream.open(partition, start, Waker::noop().clone()).map(|reader| reader.position());
        Ok(Start::Offset(position(Start::Earliest)?.max(position(start)? - lead_in)))
    }

    /// Fails if the stream has been replaced by another. A stream that does not exist yet has no identity.
    fn keep_identity(&mut self) -> Result<(), Fault> {
        let (before, now) = (&self.identity, self.feed.input.stream.identity());
        if is_same_stream(before, &now) {
            if !now.is_empty() {
                self.identity = now;
            }
            return Ok(());
        }
        Err(Fault::Permanent(message!("input-replaced", before, now)))
    }

    /// The task's warnings. A partition's warning, such as of a missing field,
    /// is shown only if all partitions that have had records give it.
    fn warnings(&self, watch: Watch, now: Millis) -> Option<Vec<Message>> {
        if let Some(trouble) = self.feed.input.stream.trouble() {
            return Some(vec![message!("waiting-for-stream", trouble)]);
        }
        if !Watch::is_recent(watch.until, now) {
            return Some(vec![message!("stream-slow")]);
        }
        if self.feed.input.stream.partitions() == 0 {
            return Some(vec![message!("stream-not-there-yet")]);
        }
        let awaited = self.feed.input.writers.as_ref().and_then(|writers| writers.awaited(now));
        if let Some(awaited) = awaited.filter(|it| it.from.is_none() && self.feed.alignment.holds_back)
            && self.feed.alignment.idle_as_of(&self.feed.node).is_some()
        {
            let name = awaited.topology;
            return Some(vec![message!("windows-wait-for-writer", name)]);
        }
        let warnings = self.partitions.iter().filter_map(Partition::warnings);
        warnings.reduce(|all, own| all.into_iter().filter(|warning| own.contains(warning)).collect())
    }
}

impl Operator for Reader {
    fn process(&mut self, _: Batch, _: &mut Context) -> Result<(), Fault> {
        unreachable!("a source has no input")
    }

    fn advance(&mut self, _: Millis, context: &mut Context) -> Result<Millis, Fault> {
        // Read the watch time first, so that the partitions and their ends, which are read below,
        // are at least that recent.
        let watch = self.feed.input.stream.watch();
        self.add_partitions(self.feed.input.stream.partitions(), Start::Earliest)?;
        if context.now >= self.next_look || context.flushing {
            self.next_look = context.now + LOOK_AROUND_EVERY;
            self.keep_identity()?;
            context.warn(self.warnings(watch, context.now));
        }
        context.wake_at(self.next_look);
        let follows_others = self.partitions.is_empty() || self.partitions.iter().any(Partition::follows_others);
        let view = self.feed.alignment.view(follows_others.then_some(&self.feed.waker));
        for _ in 0..if context.may_read { self.partitions.len() } else { 0 } {
            self.turn = (self.turn + 1) % self.partitions.len();
            if self.partitions[self.turn].poll(view, watch, &self.feed, &self.rules, context)? {
                break;
            }
        }
        if context.flushing {
            self.partitions.iter().for_each(|partition| partition.pass_barrier(&self.feed));
        }
        let open = self.partitions.iter().filter_map(|partition| partition.promise(view.floor)).min();
        if context.draining || (open.is_none() && (!self.partitions.is_empty() || self.feed.replayed.is_some())) {
            context.finish_reading();
            return Ok(Millis::MAX);
        }
        if self.feed.replaced.is_some() && self.partitions.iter().all(Partition::is_rebuilt) {
            context.finish_reading();
        }
        self.promised = self.promised.max(open.unwrap_or(view.floor));
        Ok(self.promised)
    }

    fn measure_backlog(&self) {
        self.partitions.iter().for_each(|partition| partition.measure_backlog(&self.feed));
    }

    fn progress(&self) -> Option<Progress> {
        let floor = self.feed.alignment.view(None).floor;
        Some(Progress {
            identity: self.identity.clone(),
            time_fingerprint: self.time_fingerprint,
            partitions: self.partitions.iter().map(|partition| partition.position(floor)).collect(),
        })
    }
}
