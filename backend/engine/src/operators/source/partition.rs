//! One partition being read: its watermark, whether it is idle, and whether it is too far ahead.

use std::{
    mem::discriminant,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use weir_formats::Decoder;
use weir_model::{
    engine::{Read, Reader, Start, Watch},
    fault::Fault,
    message::{Message, message},
    metrics::PartitionMetrics,
    records::{Chunk, Record},
    time::Millis,
};

use super::{
    Feed,
    alignment::{Activity, Status, View, Wakeup},
    read_ahead::ReadAhead,
    rebuild::Rebuild,
    rows::Rules,
    timeline::Timeline,
};
use crate::{runtime::Context, state::Position};

/// One partition of a source, with its reader, its decoder and its watermark.
pub struct Partition {
    reader: Box<dyn Reader>,
    decoder: Decoder,
    /// Its number in the alignment.
    member: usize,
    wakeup: Arc<Wakeup>,
    timeline: Timeline,
    /// The status that the other partitions and the nodes downstream know.
    status: Status,
    has_had_records: bool,
    /// Since when every read has found the partition at its log's end.
    silent_since: Option<Millis>,
    read_ahead: ReadAhead,
    held_back: bool,
    rebuild: Option<Rebuild>,
}

impl Partition {
    /// Opens a partition. `stored` gives its watermarks, and `start` the place in its log to read from.
    pub fn open(stored: &Position, start: Start, feed: &Feed, rules: &Rules) -> Result<Self, Fault> {
        let (stream, number) = (&feed.input.stream, stored.partition);
        let wakeup = Arc::new(Wakeup { pending: AtomicBool::new(false), task: feed.waker.clone() });
        let mut reader = stream.open(number, start, wakeup.clone().into())?;
        let decoder = Decoder::new(&rules.layout, &rules.demands, reader.file_header())
            .map_err(|cause| Fault::Permanent(cause).context(message!("partition-number", number)))?;
        if decoder.needs_metadata() {
            reader.give_metadata();
        }
        let activity = if stored.finished { Activity::Finished } else { Activity::Behind };
        let watermark = if feed.replaced.is_some() { Millis::MIN } else { stored.watermark };
        let status = Status { watermark, activity };
        let metrics = PartitionMetrics {
            node: feed.node.clone(),
            partition: number,
            offset: reader.position(),
            ..PartitionMetrics::default()
        };
        Ok(Self {
            rebuild: feed.replaced.as_ref().map(|old| Rebuild::new(old, number, reader.position())),
            reader,
            decoder,
            member: feed.alignment.join(status, wakeup.clone(), metrics),
            wakeup,
            timeline: Timeline::new(stored, rules.lag, stream.senders_set_arrival()),
            status,
            has_had_records: false,
            silent_since: None,
            read_ahead: ReadAhead::new(rules.memory_limit, feed.partitions),
            held_back: false,
        })
    }

    /// Reads one chunk, and says whether there was one. `watch` is the stream's, from before this call.
    pub fn poll(
        &mut self,
        view: View,
        watch: Watch,
        feed: &Feed,
        rules: &Rules,
        context: &mut Context,
    ) -> Result<bool, Fault> {
        if self.status.activity == Activity::Finished || self.is_rebuilt() {
            return Ok(false);
        }
        if let Some(Rebuild { until, .. }) = self.rebuild {
            return self.read_again(until, view, feed, rules, context);
        }
        let state = |own: &Self| (discriminant(&own.status.activity), own.held_back, own.reader.position());
        let (before, mut has_read) = (state(self), false);
        self.held_back = self.read_ahead.is_too_far(view, context.state_bytes());
        if !self.held_back {
            self.wakeup.pending.store(false, Ordering::SeqCst);
            self.status.activity = match self.reader.read(feed.batch_size)? {
                Read::Records(chunk) => {
                    self.take(chunk, view, feed, rules, context);
                    has_read = true;
                    Activity::Behind
                }
                Read::CaughtUp if Watch::is_recent(watch.until, context.now) => {
                    self.at_end(watch, feed, rules, context)
                }
                Read::CaughtUp | Read::Pending => {
                    self.silent_since = None;
                    Activity::Behind
                }
                Read::End => Activity::Finished,
            };
        }
        // Publish the watermark only if the stream was checked recently. Otherwise it may have gained a partition,
        // whose rows must find their windows open.
        if Watch::is_recent(watch.until, context.now) {
            self.status.watermark = self.status.watermark.max(self.timeline.settled());
        }
        self.report(feed, context.now, None);
        self.follow_clock(feed, rules, context);
        if before.2 != self.reader.position() {
            context.note_progress();
        }
        // Wake again at once: after a change, the task may have to start watching the other partitions.
        if has_read || before != state(self) {
            context.wake_at(context.now);
        }
        Ok(has_read)
    }

    /// What `poll` does in a rebuild.
    fn read_again(
        &mut self,
        until: i64,
        view: View,
        feed: &Feed,
        rules: &Rules,
        context: &mut Context,
    ) -> Result<bool, Fault> {
        let read = if self.reader.position() < until { self.reader.read(feed.batch_size)? } else { Read::End };
        match read {
            Read::Records(mut chunk) => {
                chunk.records.retain(|record| record.offset < until);
                self.take(chunk, view, feed, rules, context);
            }
            Read::Pending if self.reader.position() < until => return Ok(false),
            Read::Pending | Read::CaughtUp | Read::End => {
                let Some(rebuild) = &mut self.rebuild else { return Ok(false) };
                rebuild.is_done = true;
                if !rebuild.takes_over {
                    context.wake_at(context.now);
                    return Ok(true);
                }
                if rebuild.promised == Millis::MIN {
                    self.timeline.reach_end(context.now, Millis::MAX);
                }
                self.timeline.promised = rebuild.promised;
                let watermark = self.timeline.settled().max(rebuild.promised);
                // A partition that has had no rows must not keep the others' windows from being published.
                let activity = if watermark == Millis::MIN { Activity::Finished } else { Activity::Behind };
                self.status = Status { watermark, activity };
                self.report(feed, context.now, None);
            }
        }
        context.wake_at(context.now);
        Ok(true)
    }

    pub fn is_rebuilt(&self) -> bool {
        self.rebuild.as_ref().is_some_and(|rebuild| rebuild.is_done)
    }

    /// Whether it will bring no more rows, in this run or a later one.
    fn is_finished(&self) -> bool {
        self.status.activity == Activity::Finished && self.rebuild.is_none()
    }

    fn take(&mut self, mut chunk: Chunk, view: View, feed: &Feed, rules: &Rules, context: &mut Context) {
        // Report first that the partition is not idle. The floor then cannot rise past it while the chunk is judged.
        self.status.activity = Activity::Behind;
        let floor = self.report(feed, context.now, chunk.records.last().and_then(Record::known_arrival)).floor;
        self.timeline.promised = self.timeline.promised.max(floor);
        let decoded = self.decoder.decode(&mut chunk);
        let records = chunk.records.len();
        self.has_had_records |= !decoded.records.is_empty();
        rules.emit(chunk, decoded, &mut self.timeline, context);
        self.silent_since = Some(context.now);
        if feed.alignment.holds_back && rules.replayed.is_none() {
            self.read_ahead.add(self.timeline.settled(), records, view, context.now);
        }
    }

    /// The activity of a partition at its log's end: caught up, or idle. Silence counts only while the stream is
    /// watched, since after an outage senders bring the records that they have saved up.
    fn at_end(&mut self, watch: Watch, feed: &Feed, rules: &Rules, context: &mut Context) -> Activity {
        let since = watch.since.max(*self.silent_since.get_or_insert(context.now));
        let as_of = watch.until.min(context.now);
        self.timeline.reach_end(as_of, as_of - since);
        if as_of - since >= rules.idle_after {
            let awaited = feed.input.writers.as_ref().and_then(|writers| writers.awaited(as_of));
            return Activity::Idle { as_of, awaits: awaited.map(|it| it.from.unwrap_or(Millis::MIN)) };
        }
        if since + rules.idle_after > context.now {
            context.wake_at(since + rules.idle_after);
        }
        Activity::CaughtUp { since }
    }

    fn follow_clock(&mut self, feed: &Feed, rules: &Rules, context: &Context) {
        if rules.follows_clock
            && let Activity::Idle { awaits, .. } = self.status.activity
            && (awaits.is_none() || rules.event_time.is_none())
            && let Some(as_of) = feed.alignment.idle_as_of(&feed.node)
        {
            self.timeline.promised = self.timeline.promised.max(as_of - rules.lag);
            self.status.watermark = self.status.watermark.max(as_of - rules.lag);
            self.report(feed, context.now, None);
        }
    }

    fn report(&self, feed: &Feed, now: Millis, arrival: Option<Millis>) -> View {
        feed.alignment.report(self.member, self.status, now, |metrics| {
            (metrics.offset, metrics.backlog, metrics.held_back) =
                (self.reader.position(), self.reader.backlog(), self.held_back);
            (metrics.arrival, metrics.event_time) = (arrival.or(metrics.arrival), self.timeline.highest);
        })
    }

    pub fn measure_backlog(&self, feed: &Feed) {
        feed.alignment.set_backlog(self.member, self.reader.backlog());
    }

    pub fn pass_barrier(&self, feed: &Feed) {
        feed.alignment.pass_barrier(self.member);
    }

    /// Whether the task must be woken when other partitions move.
    pub fn follows_others(&self) -> bool {
        self.held_back || matches!(self.status.activity, Activity::Idle { .. })
    }

    /// The lowest watermark by which a later row can be judged. `None` if the partition has finished.
    pub fn promise(&self, floor: Millis) -> Option<Millis> {
        (!self.is_finished()).then(|| self.status.watermark.max(self.timeline.promised).max(floor))
    }

    pub fn position(&self, floor: Millis) -> Position {
        // In a rebuild the reader may be past `until`, but the records from there on were dropped.
        let offset = self.reader.position().min(self.rebuild.as_ref().map_or(i64::MAX, |rebuild| rebuild.until));
        self.timeline.position(offset, self.is_finished(), floor)
    }

    pub fn warnings(&self) -> Option<Vec<Message>> {
        Some(self.decoder.warnings()).filter(|warnings| self.has_had_records || !warnings.is_empty())
    }
}
