//! `source`: reads its task's partitions in turn, and gives each row its time and its watermark.

mod alignment;
mod lead;
mod partition;
mod reader;
mod rows;
mod timeline;

use std::{sync::Arc, task::Waker};

use weir_formats::{Demand, Layout};
use weir_model::{
    engine::{Input, Range, Scope, Start},
    fault::Fault,
    problem::Problem,
    time::Millis,
    topology::{Source, WhenIdle, is_stream_name},
    value::Type,
};

pub use self::alignment::Alignment;
use self::{reader::Reader, rows::Rules};
use super::{Operator, Planned, Planning, Setup, output::STREAM_REMEDY};
use crate::{
    plan::{Shape, meaning_of},
    state::Progress,
};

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
    pub alignment: Arc<Alignment>,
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
    let memory_limit = planning.topology.settings.memory_limit;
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
            follows_clock: options.event_time.is_none() || options.when_idle == Some(WhenIdle::FollowClock),
            memory_limit,
            replayed: feed.replayed,
        };
        Ok(Box::new(Reader::open(feed, rules, time_meaning)?))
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
