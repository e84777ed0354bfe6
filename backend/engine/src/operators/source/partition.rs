//! One partition being read: its watermark, whether it is idle, and whether it is too far ahead.

use std::{
    collections::VecDeque,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
};

use weir_formats::Decoder;
use weir_model::{
    engine::{Read, Reader, Start},
    fault::Fault,
    metrics::PartitionMetrics,
    records::Chunk,
    time::Millis,
};

use super::{
    Feed,
    clock::{Activity, Status, Stirred, View},
    rows::{Rules, Timeline},
};
use crate::{runtime::Context, state::Position};

/// How many records all partitions together may be ahead of the slowest. Their windows cannot close yet.
const MAX_RECORDS_AHEAD: usize = 512 << 10;

pub struct Partition {
    reader: Box<dyn Reader>,
    decoder: Decoder,
    seat: usize,
    stirred: Arc<Stirred>,
    timeline: Timeline,
    activity: Activity,
    has_spoken: bool,
    silent_since: Option<Millis>,
    /// The chunks that the slowest partition has yet to pass: the watermark after each, and its records.
    ahead: VecDeque<(Millis, usize)>,
    records_ahead: usize,
    held_back: bool,
}

impl Partition {
    pub fn open(
        number: u32,
        start: Start,
        restored: Option<&Position>,
        feed: &Feed,
        rules: &Rules,
    ) -> Result<Self, Fault> {
        let stirred = Arc::new(Stirred { flag: AtomicBool::new(false), task: feed.waker.clone() });
        let reader = feed.input.stream.open(number, start, stirred.clone().into())?;
        let decoder = Decoder::new(&rules.layout, &rules.demands, reader.file_header())
            .map_err(|cause| Fault::Permanent(cause).context(format!("partition {number}")))?;
        let (watermark, promised) =
            restored.map_or((Millis::MIN, Millis::MIN), |position| (position.watermark, position.promised));
        let activity =
            if restored.is_some_and(|position| position.finished) { Activity::Finished } else { Activity::Behind };
        let metrics = PartitionMetrics {
            node: feed.node.clone(),
            partition: number,
            offset: reader.position(),
            ..PartitionMetrics::default()
        };
        let seat = feed.clock.join(Status { watermark, activity }, stirred.clone(), metrics);
        let timeline = Timeline { partition: number, watermark, promised, highest: None };
        Ok(Self {
            reader,
            decoder,
            seat,
            stirred,
            timeline,
            activity,
            has_spoken: false,
            silent_since: None,
            ahead: VecDeque::new(),
            records_ahead: 0,
            held_back: false,
        })
    }

    /// Reads one chunk, and says whether there was one.
    pub fn poll(&mut self, view: View, feed: &Feed, rules: &Rules, context: &mut Context) -> Result<bool, Fault> {
        if self.activity == Activity::Finished {
            return Ok(false);
        }
        let before = (self.activity, self.held_back, self.reader.position());
        self.held_back = self.is_too_far_ahead(view.slowest, feed);
        let mut arrival = None;
        if !self.held_back {
            self.stirred.flag.store(false, Ordering::SeqCst);
            self.activity = match self.reader.read(feed.batch_size)? {
                Read::Records(chunk) => {
                    arrival = chunk.records.last().map(|record| record.arrival);
                    self.take(chunk, feed, rules, context);
                    Activity::Behind
                }
                Read::Pending => Activity::Behind,
                Read::CaughtUp => self.keep_silent(rules, context),
                Read::End => Activity::Finished,
            };
        }
        self.report(feed, arrival);
        if before.2 != self.reader.position() {
            context.note_progress();
        }
        // Looking again lets the task start to watch the others.
        if arrival.is_some() || before != (self.activity, self.held_back, self.reader.position()) {
            context.wake_at(context.now);
        }
        Ok(arrival.is_some())
    }

    fn take(&mut self, mut chunk: Chunk, feed: &Feed, rules: &Rules, context: &mut Context) {
        // Once the clock knows that it is not idle, the floor stays put until it reports again.
        self.activity = Activity::Behind;
        self.timeline.promised = self.timeline.promised.max(self.report(feed, None).floor);
        let decoded = self.decoder.decode(&mut chunk);
        let records = chunk.records.len();
        self.has_spoken |= !decoded.records.is_empty();
        rules.emit(chunk, decoded, &mut self.timeline, context);
        self.silent_since = Some(context.now);
        if feed.clock.holds_back && rules.replayed.is_none() {
            self.ahead.push_back((self.timeline.watermark, records));
            self.records_ahead += records;
        }
    }

    fn keep_silent(&mut self, rules: &Rules, context: &mut Context) -> Activity {
        let idle_at = *self.silent_since.get_or_insert(context.now) + rules.idle_after;
        if context.now < idle_at {
            context.wake_at(idle_at);
            return Activity::CaughtUp;
        }
        if rules.event_time.is_none() && rules.replayed.is_none() {
            self.timeline.watermark = self.timeline.watermark.max(context.now - rules.lag);
        }
        Activity::Idle
    }

    fn is_too_far_ahead(&mut self, slowest: Millis, feed: &Feed) -> bool {
        while let Some((_, records)) = self.ahead.pop_front_if(|(watermark, _)| *watermark <= slowest) {
            self.records_ahead -= records;
        }
        self.records_ahead > MAX_RECORDS_AHEAD / feed.partitions.max(1) as usize
    }

    fn report(&self, feed: &Feed, arrival: Option<Millis>) -> View {
        feed.clock.report(
            self.seat,
            Status { watermark: self.timeline.watermark, activity: self.activity },
            |metrics| {
                (metrics.offset, metrics.backlog, metrics.held_back) =
                    (self.reader.position(), self.reader.backlog(), self.held_back);
                (metrics.arrival, metrics.event_time) = (arrival.or(metrics.arrival), self.timeline.highest);
            },
        )
    }

    /// Whether it has to hear when other partitions move.
    pub fn follows_others(&self) -> bool {
        self.held_back || self.activity == Activity::Idle
    }

    /// The watermark that no later row will be judged below. Nothing, if there is no later row.
    pub fn promise(&self, floor: Millis) -> Option<Millis> {
        (self.activity != Activity::Finished).then(|| self.timeline.watermark.max(self.timeline.promised).max(floor))
    }

    pub fn position(&self, floor: Millis) -> Position {
        let (timeline, finished) = (&self.timeline, self.activity == Activity::Finished);
        Position {
            partition: timeline.partition,
            offset: self.reader.position(),
            watermark: timeline.watermark,
            promised: timeline.promised.max(floor),
            finished,
        }
    }

    pub fn warnings(&self) -> Option<Vec<String>> {
        self.has_spoken.then(|| self.decoder.warnings())
    }
}
