//! From two readings of a run's totals to the rates of the time between them.

use std::collections::{HashMap, VecDeque};

use weir_model::{
    metrics::{NodeMetrics, PartitionMetrics, RunMetrics, Sweeps},
    sample::{NodeSample, PartitionSample, Sweeping, TopologySample},
    time::Millis,
    topology::{Operator, Topology},
};

use super::bottleneck::bottleneck;
use crate::engines::cluster_of;

/// Flink's totals move in uneven steps, so its rates are taken over this many readings.
const FLINK_READINGS: usize = 5;

/// The time between two readings, in seconds.
#[derive(Clone, Copy)]
pub(super) struct Elapsed(pub f64);

impl Elapsed {
    pub fn rate(self, before: u64, now: u64) -> f64 {
        rounded(now.saturating_sub(before) as f64 / self.0)
    }

    fn share(self, nanos_before: u64, nanos_now: u64) -> f64 {
        rounded(self.rate(nanos_before, nanos_now) / 1e9).min(1.0)
    }
}

/// Rounds to three decimals. More would only be noise, which neither compresses nor reads well.
pub(super) fn rounded(value: f64) -> f64 {
    (value * 1000.0).round() / 1000.0
}

fn age(at: Millis, instant: Millis) -> f64 {
    at.saturating_sub(instant).max(0) as f64 / 1000.0
}

fn node_sample(before: &NodeMetrics, now: &NodeMetrics, at: Millis, elapsed: Elapsed) -> NodeSample {
    let busy_before = before.busy_nanos.iter().copied().chain(std::iter::repeat(0));
    let shares: Vec<f64> = busy_before.zip(&now.busy_nanos).map(|(before, now)| elapsed.share(before, *now)).collect();
    // A window also pre-aggregates in the tasks before its own.
    // The two groups are not comparable, so only the busier one is used.
    let (before_own, own) = shares.split_at(shares.len().saturating_sub(now.tasks as usize));
    let busiest = |shares: &[f64]| shares.iter().copied().fold(0.0, f64::max);
    let shares = if busiest(before_own) > busiest(own) { before_own } else { own };
    let port_rate = |(port, rows): (&String, &u64)| {
        (port.clone(), elapsed.rate(before.ports.get(port).copied().unwrap_or_default(), *rows))
    };
    let hit_rate = |counts: fn(&NodeMetrics) -> [u64; 2]| {
        let [hits, misses] = [0, 1].map(|at| elapsed.rate(counts(before)[at], counts(now)[at]));
        (hits + misses > 0.0).then(|| rounded(hits / (hits + misses)))
    };
    NodeSample {
        rows_in_rate: elapsed.rate(before.rows_in, now.rows_in),
        rows_out_rate: elapsed.rate(before.rows_out, now.rows_out),
        port_rates: now.ports.iter().map(port_rate).collect(),
        set_aside_rate: elapsed.rate(before.set_aside.values().sum(), now.set_aside.values().sum()),
        error_rate: elapsed.rate(before.errors, now.errors),
        capacity: busiest(shares),
        mean_capacity: rounded(shares.iter().sum::<f64>() / shares.len().max(1) as f64),
        blocked: elapsed.share(before.blocked_nanos, now.blocked_nanos),
        cache_hit_rate: hit_rate(|it| [it.cache_hits, it.cache_misses]),
        state_hit_rate: hit_rate(|it| [it.state_hits, it.state_misses]),
        watermark_age_seconds: now.watermark.map(|watermark| age(at, watermark)),
        totals: now.clone(),
    }
}

fn partition_sample(now: &PartitionMetrics, at: Millis, waiting_since: Millis) -> PartitionSample {
    // The backlog is no older than `waiting_since`, even if the last record read came before a long quiet time.
    let oldest = now.arrival.unwrap_or(waiting_since).max(waiting_since);
    let backlog_seconds = if now.backlog.unwrap_or(0) > 0 { age(at, oldest) } else { 0.0 };
    PartitionSample { totals: now.clone(), backlog_seconds }
}

fn sweeping(before: &RunMetrics, now: &RunMetrics, elapsed: Elapsed) -> Sweeping {
    let rates = |kind: fn(&NodeMetrics) -> Sweeps| {
        let rate = |figure: fn(Sweeps) -> u64| {
            let total = |run: &RunMetrics| run.nodes.iter().map(kind).map(figure).sum();
            elapsed.rate(total(before), total(now))
        };
        (
            rate(|sweeps| sweeps.count),
            rounded(rate(|sweeps| sweeps.pause_nanos) / 1e6),
            rate(|sweeps| sweeps.bytes_freed),
        )
    };
    let (sweep_rate, sweep_pause_ms, sweep_freed_bytes) = rates(|node| node.sweeps);
    let (full_sweep_rate, full_sweep_pause_ms, full_sweep_freed_bytes) = rates(|node| node.full_sweeps);
    Sweeping {
        sweep_rate,
        sweep_pause_ms,
        sweep_freed_bytes,
        full_sweep_rate,
        full_sweep_pause_ms,
        full_sweep_freed_bytes,
    }
}

/// What the sampler remembers of one run.
#[derive(Default)]
pub(super) struct Meter {
    before: RunMetrics,
    /// The last readings of a job on Flink, each with its time.
    recent: VecDeque<(Millis, RunMetrics)>,
    /// For each partition, when it last had no backlog.
    caught_up: HashMap<(String, u32), Millis>,
    started_at: Option<Millis>,
}

impl Meter {
    /// Sets `before` to a reading up to [`FLINK_READINGS`] back, and gives the time since. Empty readings are skipped,
    /// since a job that Weir reattaches to has been counting all along.
    fn look_back(&mut self, now: &RunMetrics, at: Millis) -> Elapsed {
        self.recent.retain(|(_, reading)| !reading.nodes.is_empty());
        self.recent.drain(..self.recent.len().saturating_sub(FLINK_READINGS));
        self.recent.push_back((at, now.clone()));
        let (then, before) = self.recent[0].clone();
        self.before = before;
        Elapsed(age(at, then).max(1.0))
    }

    /// Fills in all that the run's own totals say.
    pub fn sample(&mut self, topology: &Topology, now: RunMetrics, at: Millis, elapsed: Elapsed) -> TopologySample {
        let on_flink = cluster_of(topology).is_some();
        let elapsed = if on_flink { self.look_back(&now, at) } else { elapsed };
        let unstarted = NodeMetrics::default();
        let node = |(index, now)| node_sample(self.before.nodes.get(index).unwrap_or(&unstarted), now, at, elapsed);
        let nodes: Vec<NodeSample> = now.nodes.iter().enumerate().map(node).collect();
        let started_at = *self.started_at.get_or_insert(at);
        let partition = |now: &PartitionMetrics| {
            let key = (now.node.clone(), now.partition);
            if now.backlog == Some(0) {
                self.caught_up.insert(key.clone(), at);
            }
            let unknown = now.arrival.unwrap_or(started_at);
            partition_sample(now, at, self.caught_up.get(&key).copied().unwrap_or(unknown))
        };
        let partitions: Vec<PartitionSample> = now.partitions.iter().map(partition).collect();
        let of_type = |wanted: fn(&Operator) -> bool| {
            let ids = topology.nodes.iter().filter(move |node| wanted(&node.operator)).map(|node| node.id());
            ids.filter_map(|id| nodes.iter().find(|node| node.totals.id == id))
        };
        let sources = of_type(|operator| matches!(operator, Operator::Source(_)));
        let outputs = of_type(|operator| matches!(operator, Operator::Output(_)));
        let awake = now.partitions.iter().filter(|partition| !partition.idle);
        let watermark = awake.map(|partition| partition.watermark).min();
        let mut sample = TopologySample {
            name: topology.settings.name.clone(),
            project: topology.settings.project.clone(),
            at,
            started_at,
            rows_in: sources.clone().map(|node| node.totals.rows_in).sum(),
            rows_out: outputs.clone().map(|node| node.totals.rows_in).sum(),
            set_aside: now.nodes.iter().flat_map(|node| node.set_aside.values()).sum(),
            rows_in_rate: total(sources.map(|node| node.rows_in_rate)),
            rows_out_rate: total(outputs.map(|node| node.rows_in_rate)),
            set_aside_rate: total(nodes.iter().map(|node| node.set_aside_rate)),
            error_rate: total(nodes.iter().map(|node| node.error_rate)),
            capacity: nodes.iter().map(|node| node.capacity).fold(0.0, f64::max),
            queue_depth: now.nodes.iter().map(|node| node.queue_depth).sum(),
            backlog: Some(now.partitions.iter().filter_map(|partition| partition.backlog).sum()),
            backlog_seconds: partitions.iter().map(|partition| partition.backlog_seconds).fold(0.0, f64::max),
            latency_p50_ms: now.latency.map(|latency| latency.p50_ms),
            latency_p99_ms: now.latency.map(|latency| latency.p99_ms),
            latency_max_ms: now.latency.map(|latency| latency.max_ms),
            event_delay_seconds: now.partitions.iter().filter_map(|p| p.event_time).max().map(|time| age(at, time)),
            watermark: watermark.unwrap_or_else(|| now.partitions.iter().filter_map(|p| p.watermark).max()),
            checkpoints: now.checkpoints,
            checkpoint_pending: now.checkpoint_pending,
            checkpoint_every_ms: topology.settings.checkpoint_every.0,
            checkpoint_bytes: now.last_checkpoint.map(|last| last.total_bytes),
            checkpoint_duration_ms: now.last_checkpoint.map(|last| last.duration_ms),
            checkpoint_age_seconds: now.last_checkpoint.map(|last| age(at, last.committed_at)),
            state_bytes: now.state_bytes,
            waits_on_flink: on_flink
                && of_type(|it| matches!(it, Operator::Window(_) | Operator::Dedup(_))).count() > 0,
            memory_limit_bytes: topology.settings.memory_limit.0,
            disk_bytes: now.disk_bytes,
            disk_limit_bytes: now.disk_limit_bytes,
            sweeping: sweeping(&self.before, &now, elapsed),
            ..TopologySample::default()
        };
        (sample.nodes, sample.partitions) = (nodes, partitions);
        sample.bottleneck = bottleneck(topology, &sample);
        self.before = now;
        sample
    }
}

/// An empty `sum` of floats would be minus zero.
fn total(rates: impl Iterator<Item = f64>) -> f64 {
    rounded(rates.fold(0.0, |sum, rate| sum + rate))
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use weir_model::sample::Cause;

    use super::*;

    const SECOND: u64 = 1_000_000_000;

    fn topology() -> Topology {
        let nodes = json!([
            {"id": "in", "type": "source", "stream": "s"},
            {"id": "work", "type": "filter", "input": "in", "where": "true"},
            {"id": "out", "type": "output", "input": "work", "stream": "r"},
        ]);
        Topology::read(&json!({"name": "t", "nodes": nodes})).unwrap()
    }

    fn reading(rows: u64, work_busy: [u64; 2], backlog: u64) -> RunMetrics {
        let node = |id: &str, rows_in, busy: &[u64]| NodeMetrics {
            id: id.into(),
            tasks: busy.len() as u32,
            rows_in,
            busy_nanos: busy.to_vec(),
            ..Default::default()
        };
        let partition =
            PartitionMetrics { node: "in".into(), backlog: Some(backlog), arrival: Some(0), ..Default::default() };
        let nodes = vec![node("in", rows, &[0]), node("work", rows, &work_busy), node("out", rows / 10, &[0])];
        RunMetrics { nodes, partitions: vec![partition], ..Default::default() }
    }

    #[test]
    fn the_rate_of_a_job_on_flink_is_even_and_leaves_out_what_it_counted_before() {
        let (mut meter, mut topology) = (Meter::default(), topology());
        topology.settings.engine = weir_model::topology::EngineChoice::Flink("f".into());
        meter.sample(&topology, RunMetrics::default(), 0, Elapsed(1.0));
        let rates = (1..).zip([9000, 9000, 9200, 9300, 9300, 9500, 9500]).map(|(second, rows)| {
            meter.sample(&topology, reading(rows, [0, 0], 0), second * 1000, Elapsed(1.0)).rows_in_rate
        });
        assert_eq!(Vec::from_iter(rates), [0.0, 0.0, 100.0, 100.0, 75.0, 100.0, 100.0]);
    }

    #[test]
    fn rates_are_differences_over_the_period_and_capacity_is_the_busiest_task() {
        let mut meter = Meter::default();
        meter.sample(&topology(), reading(1000, [SECOND, 0], 0), 1000, Elapsed(1.0));
        let sample = meter.sample(&topology(), reading(5000, [SECOND, SECOND / 2], 0), 3000, Elapsed(2.0));
        assert_eq!((sample.rows_in, sample.rows_in_rate, sample.rows_out_rate), (5000, 2000.0, 200.0));
        assert_eq!((sample.capacity, sample.nodes[1].mean_capacity, sample.bottleneck), (0.25, 0.125, None));
    }

    #[test]
    fn a_backlog_is_no_older_than_the_last_time_that_there_was_none() {
        let mut meter = Meter::default();
        assert_eq!(meter.sample(&topology(), reading(1, [0, 0], 5), 60_000, Elapsed(1.0)).backlog_seconds, 60.0);
        assert_eq!(meter.sample(&topology(), reading(6, [0, 0], 0), 3_600_000, Elapsed(1.0)).backlog_seconds, 0.0);
        assert_eq!(meter.sample(&topology(), reading(6, [0, 0], 9), 3_601_000, Elapsed(1.0)).backlog_seconds, 1.0);
    }

    #[test]
    fn the_bottleneck_tells_a_busy_node_from_a_hot_key() {
        for (busy, cause) in [([SECOND, SECOND], Cause::Busy), ([SECOND, SECOND / 20], Cause::Skew)] {
            let found =
                Meter::default().sample(&topology(), reading(10, busy, 100), 5000, Elapsed(1.0)).bottleneck.unwrap();
            assert_eq!((found.node.as_str(), found.cause), ("work", cause));
        }
    }
}
