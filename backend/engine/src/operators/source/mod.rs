//! `source`: reads its task's partitions in turn, and gives each row its time and its watermark.

mod clock;
mod partition;
mod rows;

use std::{sync::Arc, task::Waker};

use weir_formats::{Demand, Layout};
use weir_model::{
    engine::{Input, Range, Scope, Start},
    fault::Fault,
    problem::Problem,
    time::Millis,
    topology::{Source, is_stream_name},
    value::Type,
};

pub use self::clock::Clock;
use self::{partition::Partition, rows::Rules};
use super::{Operator, Planned, Planning, Setup, output::STREAM_REMEDY};
use crate::{
    batch::Batch,
    plan::{Shape, meaning_of},
    runtime::Context,
    state::Progress,
};

/// How often a source looks for new partitions, and moves an idle watermark that follows the clock.
const LOOK_AROUND_EVERY: Millis = 1000;

/// What one task of a source reads.
pub struct Feed {
    pub node: String,
    pub input: Arc<Input>,
    /// It has the partitions that leave `task` when divided by `tasks`.
    pub task: u32,
    pub tasks: u32,
    /// How many there were when the run began. Later ones are read from their first record.
    pub partitions: u32,
    pub restored: Option<Progress>,
    pub clock: Arc<Clock>,
    pub waker: Waker,
    pub batch_size: usize,
    /// For a replay: the times of the rows that matter. None of them is late.
    pub replayed: Option<Range>,
    pub preview: bool,
}

pub fn plan(options: &Source, planning: &mut Planning<'_>) -> Option<Planned> {
    let zone = planning.topology.zone();
    check_location(options, planning);
    planning.check(
        Start::parse(&options.start, zone)
            .map_err(|cause| Problem::new(cause, "write one such as 2024-05-01 00:00").option("start")),
    );
    let layout = Layout::new(options, zone).map_err(|problems| planning.problems.extend(problems)).ok()?;
    let same_place = |other: &Source| {
        (&other.stream, &other.connection, &other.file) == (&options.stream, &options.connection, &options.file)
    };
    let twins_before = planning
        .topology
        .sources()
        .take_while(|(id, _)| *id != planning.id)
        .filter(|(_, other)| same_place(other))
        .count();
    let place = meaning_of(("source", &options.stream, &options.connection, &options.file, twins_before));
    let complete_from = if let Scope::From(time) = planning.purpose.scope { time } else { Millis::MIN };
    let mut shape = Shape { has_read_rows: true, ..Shape::new(zone, place, complete_from) };
    for (name, field) in layout.fields() {
        let found_by = (
            &options.format,
            &options.pattern,
            &options.columns,
            &options.delimiter,
            &options.encoding,
            field.path.as_ref().unwrap_or(name),
        );
        let meaning = meaning_of((place, found_by, field.kind, &field.format, zone));
        match layout.is_implicit(name) {
            true => shape.push(name, field.kind, meaning, true),
            false => _ = planning.check(shape.add(name, field.kind, meaning).map_err(|it| it.option("fields"))),
        }
    }
    let event_time =
        planning.check(options.event_time.as_ref().map(|sql| shape.compile("event_time", sql)).transpose())?;
    if let Some(kind) = event_time.as_ref().map(|time| time.kind()).filter(|kind| *kind != Type::Timestamp) {
        let remedy = "give the field the type timestamp, with a `format` such as epoch_ms if it is a number";
        planning.refuse_if(true, "event_time", &format!("it is a {kind}, not a timestamp"), remedy);
    }
    let time_meaning = meaning_of((place, zone, event_time.as_ref().map(|time| shape.meaning(time))));
    shape.rows = time_meaning;
    let implicit = shape.add_implicit(&[("event_time", Type::Timestamp), ("event_date", Type::Date)]);
    let (layout, options) = (Arc::new(layout), options.clone());
    let make = move |setup: Setup<'_>| -> Result<Box<dyn Operator>, Fault> {
        let feed = setup.feed.ok_or_else(|| Fault::permanent("its input is not given"))?;
        let (fields, live) = (layout.fields().len(), &setup.node.live[0]);
        let timed = |field: usize| event_time.iter().any(|time| time.reads().contains(&field));
        let unread = if feed.preview { Demand::Shown } else { Demand::Unread };
        let rules = Rules {
            layout: layout.clone(),
            demands: (0..fields)
                .map(|field| if live[field] || timed(field) { Demand::Checked } else { unread })
                .collect(),
            implicit: implicit.iter().zip(&live[fields..]).map(|(name, live)| live.then_some(*name)).collect(),
            event_time: event_time.clone(),
            zone,
            lag: options.lag.0,
            max_future: options.max_future.0,
            idle_after: options.idle_after.0,
            replayed: feed.replayed,
        };
        let mut reader = Reader {
            identity: feed.input.stream.identity(),
            feed,
            rules,
            time_meaning,
            partitions: Vec::new(),
            turn: 0,
            next_look: Millis::MIN,
        };
        reader.begin()?;
        Ok(Box::new(reader))
    };
    Some(Planned { state: Some(place), ..Planned::simple(shape, None, Arc::new(make)) })
}

fn check_location(options: &Source, planning: &mut Planning<'_>) {
    planning.refuse_if(
        options.stream.is_some() == options.file.is_some(),
        "stream",
        "a source reads either a `stream` or a `file`",
        "set one of the two",
    );
    planning.refuse_if(
        options.stream.as_ref().is_some_and(|name| !is_stream_name(name)),
        "stream",
        "this cannot name a stream",
        STREAM_REMEDY,
    );
    planning.refuse_if(
        options.file.is_some() && options.connection.is_some(),
        "connection",
        "a file is not read through a connection",
        "remove it",
    );
    planning.refuse_if(
        options.file.is_some() && options.start != "earliest",
        "start",
        "a file is read from its beginning",
        "remove it, and filter by time",
    );
}

struct Reader {
    feed: Feed,
    rules: Rules,
    identity: String,
    time_meaning: u64,
    partitions: Vec<Partition>,
    /// The partition to ask first.
    turn: usize,
    next_look: Millis,
}

impl Reader {
    fn begin(&mut self) -> Result<(), Fault> {
        let restored = self.feed.restored.take();
        if let Some(restored) = &restored {
            self.check_identity(&restored.identity)?;
        }
        let positions = restored.as_ref().map(|restored| restored.partitions.as_slice());
        let known = self.feed.partitions.max(positions.and_then(<[_]>::last).map_or(0, |last| last.partition + 1));
        for number in (self.feed.task..known).step_by(self.feed.tasks as usize) {
            let position =
                positions.and_then(|positions| positions.iter().find(|position| position.partition == number));
            let start = position
                .map_or(if restored.is_some() { Start::Earliest } else { self.feed.input.start }, |position| {
                    Start::Offset(position.offset)
                });
            let same_times = restored.as_ref().is_some_and(|restored| restored.time_meaning == self.time_meaning);
            self.partitions.push(Partition::open(
                number,
                start,
                position.filter(|_| same_times),
                &self.feed,
                &self.rules,
            )?);
        }
        Ok(())
    }

    /// A stream that does not exist yet has no identity.
    fn check_identity(&self, before: &str) -> Result<(), Fault> {
        let now = self.feed.input.stream.identity();
        if before.is_empty() || now.is_empty() || before == now {
            return Ok(());
        }
        Err(Fault::Permanent(format!(
            "its input is no longer the one that its offsets belong to, as when a topic is deleted and made again (it was {before}, and is {now}); reset the state to read the new one"
        )))
    }

    /// A field is lacking only if every partition that has had records lacks it.
    fn warnings(&self) -> Option<Vec<String>> {
        if let Some(trouble) = self.feed.input.stream.trouble() {
            return Some(vec![format!("it is waiting for its stream: {trouble}")]);
        }
        if self.feed.input.stream.partitions() == 0 {
            return Some(vec![
                "its stream does not exist yet, and will be read once it does; check the name".to_owned(),
            ]);
        }
        let warnings = self.partitions.iter().filter_map(Partition::warnings);
        warnings.reduce(|all, own| all.into_iter().filter(|warning| own.contains(warning)).collect())
    }

    fn look_around(&mut self) -> Result<(), Fault> {
        self.check_identity(&self.identity)?;
        if self.identity.is_empty() {
            self.identity = self.feed.input.stream.identity();
        }
        let next = self.feed.task + self.feed.tasks * self.partitions.len() as u32;
        for number in (next..self.feed.input.stream.partitions()).step_by(self.feed.tasks as usize) {
            self.partitions.push(Partition::open(number, Start::Earliest, None, &self.feed, &self.rules)?);
        }
        Ok(())
    }
}

impl Operator for Reader {
    fn process(&mut self, _: Batch, _: &mut Context) -> Result<(), Fault> {
        unreachable!("a source has no input")
    }

    fn advance(&mut self, _: Millis, context: &mut Context) -> Result<Millis, Fault> {
        if context.now >= self.next_look || context.flushing {
            self.next_look = context.now + LOOK_AROUND_EVERY;
            self.look_around()?;
            context.warn(self.warnings());
        }
        context.wake_at(self.next_look);
        let follows_others = self.partitions.is_empty() || self.partitions.iter().any(Partition::follows_others);
        let view = self.feed.clock.view(follows_others.then_some(&self.feed.waker));
        for _ in 0..if context.may_read { self.partitions.len() } else { 0 } {
            self.turn = (self.turn + 1) % self.partitions.len();
            if self.partitions[self.turn].poll(view, &self.feed, &self.rules, context)? {
                break;
            }
        }
        let open = self.partitions.iter().filter_map(|partition| partition.promise(view.floor)).min();
        if context.draining || (open.is_none() && (!self.partitions.is_empty() || self.feed.replayed.is_some())) {
            context.finish_reading();
            return Ok(Millis::MAX);
        }
        Ok(open.unwrap_or(view.floor))
    }

    fn progress(&self) -> Option<Progress> {
        let floor = self.feed.clock.view(None).floor;
        Some(Progress {
            identity: self.identity.clone(),
            time_meaning: self.time_meaning,
            partitions: self.partitions.iter().map(|partition| partition.position(floor)).collect(),
        })
    }
}
