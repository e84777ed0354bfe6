//! The faults of a running topology or mapping that show only over time, such as a backlog that grows.
//!
//! A trend begins again with each run and with each watcher, and at first it has seen too little to tell. So besides
//! the faults that it finds, it names those that it cannot rule out yet. Their alerts stay open.

use std::collections::VecDeque;

use weir_model::{
    alert::AlertKind,
    dead_letter::Reason,
    message::{Message, message},
    sample::{MappingSample, TopologySample},
    time::{Millis, Tz, rfc3339},
    units::{Bytes, Interval},
};

/// A backlog is growing if it is older than this, and larger than it was this long ago.
const BACKLOG: Millis = 30_000;
/// A watermark has stalled if it stands still this long while rows arrive,
const STALLED_BUSY: Millis = 60_000;
/// or this long while none do and windows wait for it.
const STALLED_QUIET: Millis = 600_000;
/// A checkpoint is failing if rows have waited for one this long, beyond three intervals.
const CHECKPOINT: Millis = 30_000;
/// A mapping that has just started may wait this long for a store before it has an error to tell.
const FIRST_ATTEMPT: Millis = 60_000;
const STATE_SHARE: f64 = 0.8;

/// What one look at a topology or mapping gives.
#[derive(Default)]
pub(super) struct Diagnosis {
    pub faults: Vec<(AlertKind, Message)>,
    /// The faults that may hold although they were not found.
    pub possible: Vec<AlertKind>,
}

impl Diagnosis {
    fn may_have(&mut self, kind: AlertKind, is_possible: bool) {
        self.possible.extend(is_possible.then_some(kind));
    }
}

#[derive(Default)]
struct Backlogs(VecDeque<(Millis, u64)>);

impl Backlogs {
    /// Records the backlog and says whether it is growing, or `None` if it has not been watched for long enough.
    fn note(&mut self, at: Millis, backlog: u64, seconds: f64) -> Option<bool> {
        self.0.push_back((at, backlog));
        while self.0.get(1).is_some_and(|(then, _)| *then <= at - BACKLOG) {
            self.0.pop_front();
        }
        let (then, before) = self.0[0];
        (backlog == 0 || then <= at - BACKLOG).then_some(backlog > before && seconds * 1000.0 >= BACKLOG as f64)
    }
}

fn growing(backlog: u64, seconds: f64) -> (AlertKind, Message) {
    (AlertKind::BacklogGrowing, message!("alert-backlog-growing", backlog, seconds = format!("{seconds:.0}")))
}

/// Rounds a size down to whole KiB or MiB, so that it is shown in a single unit.
pub(super) fn size(bytes: u64) -> Bytes {
    Bytes(if bytes < 10 << 20 { bytes >> 10 << 10 } else { bytes >> 20 << 20 })
}

#[derive(Default)]
pub(super) struct MappingTrend {
    backlogs: Backlogs,
    began: Option<Millis>,
    /// How many rows it had refused at the last look, if that is known.
    pub refused: Option<u64>,
    has_failed: bool,
}

impl MappingTrend {
    /// A fresh trend for a mapping that has `refused` this many rows so far.
    pub fn after(refused: Option<u64>) -> Self {
        Self { refused, ..Self::default() }
    }

    pub fn look(&mut self, at: Millis, sample: &MappingSample) -> Diagnosis {
        let mut found = Diagnosis::default();
        let is_growing = self.backlogs.note(at, sample.backlog, sample.backlog_seconds);
        if let Some(error) = &sample.error {
            self.has_failed = true;
            found.faults.push((AlertKind::MappingFailing, message!("alert-cannot-deliver", error)));
        } else if is_growing == Some(true) {
            found.faults.push(growing(sample.backlog, sample.backlog_seconds));
        }
        if self.refused.replace(sample.refused).is_some_and(|before| before < sample.refused)
            || sample.refused_rate > 0.0
        {
            let message = message!("alert-rows-refused", count = sample.dead_letters);
            found.faults.push((AlertKind::RowsSetAside, message));
        }
        found.may_have(AlertKind::BacklogGrowing, is_growing.is_none());
        let is_new = at - *self.began.get_or_insert(at) < FIRST_ATTEMPT;
        found.may_have(AlertKind::MappingFailing, is_new && !self.has_failed);
        found
    }
}

#[derive(Default)]
pub(super) struct TopologyTrend {
    backlogs: Backlogs,
    last: Option<TopologySample>,
    watermark_moved: Millis,
    /// Whether the watermark has been seen to rise. Where a run begins is no rise.
    has_risen: bool,
    /// The first and the last time that rows came without moving the watermark.
    unmoved: Option<(Millis, Millis)>,
    uncommitted_since: Option<Millis>,
    has_committed: bool,
}

impl TopologyTrend {
    pub fn look(&mut self, at: Millis, sample: &TopologySample) -> Diagnosis {
        // Another run counts from zero, so its totals cannot be compared with those of the last.
        if self.last.as_ref().is_some_and(|last| last.started_at != sample.started_at) {
            *self = Self::default();
        }
        let last = self.last.replace(sample.clone());
        let changed = |figure: fn(&TopologySample) -> u64| last.as_ref().map_or(0, figure) != figure(sample);
        let has_read = changed(|it| it.rows_in);
        if last.as_ref().is_none_or(|last| last.watermark != sample.watermark) {
            (self.watermark_moved, self.unmoved) = (at, None);
            self.has_risen |= last.as_ref().is_some_and(|last| last.checkpoints > 0);
        } else if has_read {
            self.unmoved = Some((self.unmoved.map_or(at, |(first, _)| first), at));
        }
        let has_committed = changed(|it| it.checkpoints);
        if has_committed {
            self.uncommitted_since = None;
            self.has_committed |= last.is_some() || !sample.checkpoint_pending;
        }
        // Flink tells of no pending checkpoint, so there only the rows that it reads show that one is due.
        if sample.checkpoint_pending || (has_read && !has_committed) {
            self.uncommitted_since.get_or_insert(at);
        }

        let uncommitted = self.uncommitted_since.map_or(0, |since| at - since);
        let waits = sample.waits_on_flink || sample.nodes.iter().any(|node| node.totals.state_entries > 0);
        let stands_still = at - self.watermark_moved >= STALLED_QUIET
            || self.unmoved.is_some_and(|(first, last)| last - first >= STALLED_BUSY);
        let backlog = sample.backlog.unwrap_or(0);
        let is_growing = self.backlogs.note(at, backlog, sample.backlog_seconds);
        let mut found = Diagnosis::default();
        if let Some(error) = &sample.error {
            found.faults.push((AlertKind::TopologyFailing, message!("alert-cannot-read", error)));
        } else if uncommitted >= CHECKPOINT + 3 * sample.checkpoint_every_ms {
            let length = Interval::seconds(uncommitted / 1000);
            let message = message!("alert-checkpoint-failing", length);
            found.faults.push((AlertKind::CheckpointFailing, message));
        } else if is_growing == Some(true) {
            found.faults.push(growing(backlog, sample.backlog_seconds));
        } else if waits && stands_still {
            found.faults.push((AlertKind::WatermarkStalled, stall(sample)));
        }
        if sample.set_aside > 0 && changed(|it| it.set_aside) {
            found.faults.push((AlertKind::RowsSetAside, set_aside(sample)));
        }
        if sample.disk_bytes as f64 > sample.disk_limit_bytes as f64 * STATE_SHARE {
            let largest =
                sample.nodes.iter().max_by_key(|node| node.totals.disk_bytes).map_or("", |node| &node.totals.id);
            let (state, limit) = (size(sample.disk_bytes), size(sample.disk_limit_bytes));
            let message = message!("alert-disk-near-limit", state, largest, limit);
            found.faults.push((AlertKind::DiskNearLimit, message));
        }

        // Restored state is first measured at a checkpoint.
        let is_unmeasured = sample.checkpoints == 0;
        found.may_have(AlertKind::CheckpointFailing, !self.has_committed);
        found.may_have(AlertKind::BacklogGrowing, is_growing.is_none());
        found.may_have(AlertKind::WatermarkStalled, is_unmeasured || (waits && !self.has_risen));
        found.may_have(AlertKind::DiskNearLimit, is_unmeasured);
        found
    }
}

fn stall(sample: &TopologySample) -> Message {
    let holder = sample.partitions.iter().map(|it| &it.totals).find(|it| it.holds_windows);
    let holder = holder
        .map(|it| message!("windows-wait-for-partition", partition = it.partition, node = it.node))
        .unwrap_or_default();
    let watermark =
        sample.watermark.map_or(message!("its-start"), |watermark| Message::verbatim(rfc3339(Tz::UTC, watermark)));
    message!("alert-watermark-stalled", watermark, holder)
}

fn set_aside(sample: &TopologySample) -> Message {
    let count = |reason: Reason| sample.nodes.iter().filter_map(|node| node.totals.set_aside.get(&reason)).sum::<u64>();
    let reasons = Reason::ALL.map(|reason| (reason, count(reason))).into_iter().filter(|(_, count)| *count > 0);
    let reasons = reasons.map(|(reason, count)| match reason {
        Reason::BadRecord => message!("count-bad-records", count),
        Reason::Late => message!("count-late", count),
        Reason::Future => message!("count-future", count),
        Reason::Error => message!("count-errors", count),
        Reason::Refused => message!("count-refused", count),
    });
    let remedy = if sample.waits_on_flink { message!("flink-keeps-no-letters") } else { message!("see-dead-letters") };
    message!("alert-rows-set-aside", remedy, reasons = Message::list(reasons))
}

#[cfg(test)]
mod tests {
    use weir_model::{metrics::NodeMetrics, sample::NodeSample};

    use super::*;

    /// The first second at which each kind is found, over twenty minutes of a run that is healthy but for `spoil`.
    fn found(spoil: impl Fn(u64, &mut TopologySample)) -> Vec<(AlertKind, u64)> {
        let (mut trend, mut found) = (TopologyTrend::default(), Vec::new());
        for second in 0..1200 {
            let mut sample = TopologySample {
                rows_in: second * 100,
                checkpoints: second,
                checkpoint_every_ms: 1000,
                watermark: Some(second as Millis * 1000),
                memory_limit_bytes: 1000,
                disk_limit_bytes: 1000,
                nodes: vec![NodeSample {
                    totals: NodeMetrics { state_entries: 1, ..Default::default() },
                    ..Default::default()
                }],
                ..Default::default()
            };
            spoil(second, &mut sample);
            for (kind, _) in trend.look(second as Millis * 1000, &sample).faults {
                if found.iter().all(|(known, _)| *known != kind) {
                    found.push((kind, second));
                }
            }
        }
        found
    }

    #[test]
    fn each_fault_raises_its_own_kind_and_no_other() {
        assert_eq!(found(|_, _| {}), []);
        let cut_off =
            |_, it: &mut TopologySample| (it.error, it.watermark) = (Some(Message::verbatim("no broker")), Some(0));
        assert_eq!(found(cut_off), [(AlertKind::TopologyFailing, 0)]);
        assert_eq!(
            found(|second, it| (it.backlog, it.backlog_seconds) = (Some(second), second as f64)),
            [(AlertKind::BacklogGrowing, 30)]
        );
        assert_eq!(found(|_, it| it.watermark = Some(0)), [(AlertKind::WatermarkStalled, 61)]);
        let on_flink = |_, it: &mut TopologySample| (it.watermark, it.nodes, it.waits_on_flink) = (None, vec![], true);
        assert_eq!(found(on_flink), [(AlertKind::WatermarkStalled, 61)]);
        assert_eq!(found(|_, it| (it.watermark, it.rows_in) = (Some(0), 1)), [(AlertKind::WatermarkStalled, 600)]);
        assert_eq!(found(|second, it| it.set_aside = second / 100), [(AlertKind::RowsSetAside, 100)]);
        assert_eq!(found(|second, it| it.disk_bytes = second), [(AlertKind::DiskNearLimit, 801)]);
        assert_eq!(found(|second, it| it.state_bytes = second), []);
    }

    #[test]
    fn rows_that_were_read_in_the_second_of_the_last_checkpoint_fail_the_next() {
        let waiting = |_, it: &mut TopologySample| (it.rows_in, it.checkpoints, it.checkpoint_pending) = (5, 1, true);
        assert_eq!(found(waiting), [(AlertKind::CheckpointFailing, 33)]);
        assert_eq!(found(|_, it| it.checkpoint_pending = true), []);
    }

    #[test]
    fn catching_up_and_resting_are_no_faults() {
        assert_eq!(found(|second, it| (it.backlog, it.backlog_seconds) = (Some(5000 - second), 3600.0)), []);
        assert_eq!(found(|_, it| (it.rows_in, it.checkpoints) = (5, 1)), []);
    }

    #[test]
    fn a_failing_checkpoint_stands_for_the_backlog_and_the_stall_that_it_causes() {
        let stuck = |second: u64, it: &mut TopologySample| {
            (it.checkpoints, it.watermark) = (0, Some(0));
            (it.backlog, it.backlog_seconds) = (Some(second.saturating_sub(5)), second.saturating_sub(5) as f64);
        };
        assert_eq!(found(stuck), [(AlertKind::CheckpointFailing, 34)]);
    }

    #[test]
    fn a_new_run_on_a_quiet_stream_is_no_fault() {
        let redeployed = |second, it: &mut TopologySample| {
            it.checkpoints = 1;
            (it.started_at, it.rows_in) = if second < 10 { (0, 5) } else { (10_000, 0) };
        };
        assert_eq!(found(redeployed), []);
    }

    #[test]
    fn a_new_trend_rules_a_fault_out_only_once_it_has_seen_the_contrary() {
        use AlertKind::{BacklogGrowing, CheckpointFailing, DiskNearLimit, WatermarkStalled};
        let mut trend = TopologyTrend::default();
        let mut possible = |second: Millis, checkpoints, watermark| {
            let totals = NodeMetrics { state_entries: 1, ..Default::default() };
            let nodes = vec![NodeSample { totals, ..Default::default() }];
            let sample = TopologySample { checkpoints, watermark, nodes, backlog: Some(5), ..Default::default() };
            trend.look(second * 1000, &sample).possible
        };
        assert_eq!(possible(0, 0, None), [CheckpointFailing, BacklogGrowing, WatermarkStalled, DiskNearLimit]);
        assert_eq!(possible(1, 1, Some(7)), [BacklogGrowing, WatermarkStalled]);
        assert_eq!(possible(30, 1, Some(7)), [WatermarkStalled]);
        assert_eq!(possible(31, 1, Some(8)), []);
    }
}
