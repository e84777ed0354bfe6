//! `source`: reads its task's partitions in turn, and gives each row its time and its watermark.

mod alignment;
mod partition;
mod read_ahead;
mod reader;
mod rebuild;
mod rows;
mod timeline;

use std::{sync::Arc, task::Waker};

use weir_formats::{Demand, Layout};
use weir_model::{
    engine::{Input, Range},
    fault::Fault,
    message::{Worded, message},
    topology::WhenIdle,
};
use weir_plan::Source;

pub use self::{alignment::Alignment, rebuild::OldProgress};
use self::{reader::Reader, rows::Rules};
use super::{Step, compile, make};
use crate::state::Progress;

/// What one task of a source reads.
pub struct Feed {
    pub node: String,
    pub input: Arc<Input>,
    /// The task reads the partitions whose number modulo `tasks` is `task`.
    pub task: u32,
    pub tasks: u32,
    /// How many partitions the stream had when the run began. Later ones are read from their first record.
    pub partitions: u32,
    pub restored: Option<Progress>,
    /// For a rebuild: how far the old version had read this input.
    pub replaced: Option<OldProgress>,
    pub alignment: Arc<Alignment>,
    pub waker: Waker,
    pub batch_size: usize,
    /// For a replay: the times of the rows that matter. None of them is late.
    pub replayed: Option<Range>,
    pub preview: bool,
}

pub fn step(source: &Source) -> Step {
    let Source { options, event_time, time_fingerprint, added } = source.clone();
    Step::anywhere(make(move |setup| {
        let (feed, zone) =
            (setup.feed.ok_or_else(|| Fault::Permanent(message!("input-not-given")))?, setup.plan.zone());
        let layout = Arc::new(Layout::new(&options, zone).map_err(|problems| Fault::Permanent(problems[0].message()))?);
        let (fields, live) = (layout.fields().len(), &setup.vertex.downstream.live[0]);
        let timed: Vec<usize> = event_time.iter().flat_map(|time| time.tree.columns()).collect();
        let unread = if feed.preview { Demand::Shown } else { Demand::Unread };
        let rules = Rules {
            layout,
            demands: (0..fields)
                .map(|field| if live[field] || timed.contains(&field) { Demand::Checked } else { unread })
                .collect(),
            added: added.iter().zip(&live[fields..]).map(|(column, live)| live.then_some(*column)).collect(),
            event_time: event_time.as_ref().map(|time| compile(time, zone)).transpose()?,
            zone,
            lag: options.lag.0,
            max_future: options.max_future.0,
            idle_after: options.idle_after.0,
            follows_clock: options.event_time.is_none() || options.when_idle == Some(WhenIdle::FollowClock),
            memory_limit: setup.plan.settings.memory_limit,
            replayed: feed.replayed,
            takes_late_rows: feed.replaced.is_some(),
        };
        Reader::open(feed, rules, time_fingerprint)
    }))
}
