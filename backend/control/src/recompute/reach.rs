//! Which windows a rebuild can make whole. If its `start` or the input's retention skips some records, the
//! windows that those may be in keep the values that they have, and are never overwritten with a part.

use std::{
    task::Waker,
    time::{Duration, Instant},
};

use weir_model::{
    engine::{Checkpoint, Read, Start, Stream},
    fault::Fault,
    message::{Message, message},
    problem::Problem,
    time::Millis,
    topology::{Changes, Operator as NodeKind, Topology},
};
use weir_plan::{History, Operator, Plan, TimeWindows};
use weir_store::topologies::Intent;

use super::{Recomputer, no_sink};
use crate::{Error, Result, blocking, jobs::JobOptions};

const READ_DEADLINE: Duration = Duration::from_secs(10);
const READ_POLL: Duration = Duration::from_millis(5);

/// How many bounds of one kind of window are tried in search of one that another kind has too.
const MAX_BOUNDS_TRIED: usize = 1000;

/// How many of a partition's last records tell how far its event time has come.
const PROBED_RECORDS: i64 = 1000;

/// How far back a rebuild makes results whole, if it skips some input. Both times are event times.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Reach {
    /// Old windows that begin before this keep their values.
    pub kept_before: Millis,
    /// New windows begin from here, where they overlap no kept one of another size.
    pub whole_from: Millis,
    /// Whether these times move on while the old version runs.
    pub follows_old_version: bool,
}

impl Recomputer {
    /// How far back a rebuild from `start` makes results whole, or `None` if it reads all input. `old` is the version
    /// that it replaces, with its last checkpoint.
    pub(crate) async fn reach(
        &self,
        topology: &Topology,
        start: Option<Start>,
        (old, checkpoint): (&Plan, &Checkpoint),
        intent: &Intent,
    ) -> Result<Option<Reach>> {
        let Some(skipped) = self.skipped_before(topology, start).await? else { return Ok(None) };
        let reached = checkpoint.highest_watermark.max(intent.high_watermark);
        let Some(reached) = reached.max(self.watermark_of_unread(topology, start, checkpoint).await?) else {
            return Ok(None);
        };
        let new = self.catalog.plan_of(topology).await?;
        let lags = old.vertices.iter().chain(&new.vertices).filter_map(|vertex| match &vertex.operator {
            Operator::Source(source) => Some(source.options.lag.0),
            _ => None,
        });
        // No skipped row has an event time this late: it would have raised the watermark above `reached`.
        let untouched = reached.saturating_add(lags.max().unwrap_or(0) + 1);
        let (kept_before, whole_from) = without_overlap(skipped.min(untouched), old, &new);
        Ok(Some(Reach { kept_before, whole_from, follows_old_version: untouched < skipped }))
    }

    /// If `start` skips records that the old version had not read: a watermark that is as high as theirs.
    async fn watermark_of_unread(
        &self,
        topology: &Topology,
        start: Option<Start>,
        old: &Checkpoint,
    ) -> Result<Option<Millis>> {
        let mut job = self.jobs.job(&only_sources(topology)?, no_sink(), JobOptions { start, bounded: true }).await?;
        let (mut inputs, offsets) = (std::mem::take(&mut job.inputs), old.offsets.clone());
        let (skips_unread, inputs) = blocking(move || {
            let mut skips = false;
            for (id, input) in &mut inputs {
                for partition in (0..input.stream.partitions()).filter(|_| input.start != Start::Earliest) {
                    let read = offsets.get(id).and_then(|offsets| offsets.get(partition as usize));
                    skips |= input.stream.open(partition, input.start, Waker::noop().clone())?.position()
                        > *read.unwrap_or(&0);
                }
                (input.start, input.lead_in) = (Start::Latest, PROBED_RECORDS);
            }
            Ok::<_, Fault>((skips, inputs))
        })
        .await??;
        if !skips_unread {
            return Ok(None);
        }
        let computed = self.nothing_computed(&self.catalog.plan_of(&job.topology).await?);
        let computed = self.recompute(weir_model::engine::Job { inputs, ..job }, computed).await?.results().await?;
        Ok(computed.checkpoint.and_then(|checkpoint| checkpoint.highest_watermark))
    }

    /// The arrival before which a run from `start` would lack records, if it would lack any.
    async fn skipped_before(&self, topology: &Topology, start: Option<Start>) -> Result<Option<Millis>> {
        let mut before = None;
        for (_, source) in topology.sources() {
            let Some(name) = &source.stream else { continue };
            let start = start.map_or_else(|| source.start_in(topology.zone()), Ok).map_err(Error::BadRequest)?;
            if source.connection.is_none() && source.changes == Some(Changes::Upsert) && start == Start::Earliest {
                let partitions = self.store.stream(name).await?.map(|stream| stream.partitions).unwrap_or_default();
                if partitions.iter().all(|partition| partition.holds_all_keys) {
                    continue;
                }
            }
            let stream =
                self.logs.input_stream(&topology.settings.project, source.connection.as_deref(), name, None).await?;
            before = before.max(blocking(move || skipped_in(&*stream, start)).await??);
        }
        Ok(before)
    }

    /// Refuses to rebuild a total, a join or the like from only a part of its input.
    pub(crate) async fn require_whole_history(
        &self,
        topology: &Topology,
        start: Option<Start>,
        remedy: Message,
    ) -> Result<()> {
        let plan = self.catalog.plan_of(topology).await?;
        let Some(vertex) = plan.vertices.iter().find(|vertex| vertex.facts.history == History::Whole) else {
            return Ok(());
        };
        if self.skipped_before(topology, start).await?.is_none() {
            return Ok(());
        }
        let message = message!("history-incomplete");
        Err(Problem::new(message, remedy).node(&vertex.node).into())
    }
}

fn skipped_in(stream: &dyn Stream, start: Start) -> Result<Option<Millis>, Fault> {
    let mut skips = start == Start::Given;
    for partition in 0..stream.partitions() {
        skips |= stream.open(partition, start, Waker::noop().clone())?.position() > 0;
    }
    Ok(match start {
        _ if !skips => None,
        Start::Time(time) => Some(time),
        Start::Earliest => Some(retained_from(stream)?.unwrap_or(Millis::MAX)),
        Start::Latest | Start::Offset(_) | Start::Given => Some(Millis::MAX),
    })
}

/// The topology's streams, each straight into an output.
fn only_sources(topology: &Topology) -> Result<Topology> {
    let is_stream =
        |node: &&weir_model::topology::Node| matches!(&node.operator, NodeKind::Source(it) if it.stream.is_some());
    let sources = topology.nodes.iter().filter(is_stream).zip(0..).flat_map(|(node, number)| {
        let id = format!("weir-probe-{number}");
        [serde_json::json!(node), serde_json::json!({"id": id, "type": "output", "input": node.id(), "stream": id})]
    });
    let mut document = serde_json::json!(topology.settings);
    document["nodes"] = sources.collect();
    Ok(Topology::read(&document)?)
}

/// For a rebuild that has all rows from `from` on: the time before which old windows are kept, and that from which new
/// ones begin. They differ only after sliding windows, which have no bound that none of them crosses.
fn without_overlap(from: Millis, old: &Plan, new: &Plan) -> (Millis, Millis) {
    let mut changed: Vec<[&TimeWindows; 2]> = Vec::new();
    for (vertex, output) in new.outputs() {
        for (before, _) in old.outputs().into_iter().filter(|(_, old)| old.place() == output.place()) {
            let pair = old.windows_before(&before.node).next().zip(new.windows_before(&vertex.node).next());
            changed
                .extend(pair.filter(|(old, new)| (old.length, old.ends) != (new.length, new.ends)).map(<[_; 2]>::from));
        }
    }
    let is_tiling = |windows: &&&TimeWindows| windows.is_running_total() || windows.length == windows.ends.every;
    let next_bound =
        |time: Millis| changed.iter().flatten().filter(is_tiling).fold(time, |time, it| it.complete_from(time));
    let bounds = std::iter::successors(Some(from), |time| Some(next_bound(*time)));
    let kept_before = bounds.take(MAX_BOUNDS_TRIED).find(|time| next_bound(*time) == *time).unwrap_or(from);
    (kept_before, changed.iter().map(|[old, _]| old.complete_from(kept_before)).fold(kept_before, Millis::max))
}

/// The arrival from which no partition has lost a record to retention, if any has lost one.
fn retained_from(stream: &dyn Stream) -> Result<Option<Millis>, Fault> {
    let mut from = None;
    for partition in 0..stream.partitions() {
        let (mut reader, began) = (stream.open(partition, Start::Earliest, Waker::noop().clone())?, Instant::now());
        while reader.position() > 0 {
            match reader.read(1)? {
                Read::Pending if began.elapsed() > READ_DEADLINE => {
                    return Err(Fault::Transient(message!("input-silent")));
                }
                Read::Pending => std::thread::sleep(READ_POLL),
                Read::Records(chunk) => {
                    from = from.max(chunk.records.first().map(|record| record.arrival));
                    break;
                }
                Read::CaughtUp | Read::End => break,
            }
        }
    }
    Ok(from)
}
