//! Counters that tasks write and anyone may read, without waiting for each other.

use std::collections::HashSet;
use std::sync::{
    Arc,
    atomic::{AtomicI64, AtomicU64, Ordering::Relaxed},
};

use parking_lot::Mutex;
use weir_model::{
    budget::Budget,
    dead_letter::Reason,
    message::{Message, message},
    metrics::{NodeMetrics, OperatorMetrics, RunMetrics, Sweeps},
    time::Millis,
    units::Interval,
};

use weir_plan::{Input, Node, Plan, PortId, Vertex};

use super::{queue::Queue, shared::Shared};
use crate::{
    operators::source::Alignment,
    state::{DiskCounts, free_bytes},
};

/// The counters of a [`Meter`].
#[derive(Debug, Clone, Copy)]
pub enum Count {
    In,
    Written,
    Counted,
    Filtered,
    Duplicates,
    Errors,
    CacheHits,
    CacheMisses,
    BusyNanos,
    BlockedNanos,
}

/// The counters and gauges of one step in one task.
#[derive(Default)]
pub struct Meter {
    counts: [AtomicU64; Count::BlockedNanos as usize + 1],
    pub set_aside: [AtomicU64; Reason::ALL.len()],
    pub ports: Vec<AtomicU64>,
    pub watermark: AtomicI64,
    pub state_entries: AtomicU64,
    pub state_bytes: AtomicU64,
    pub disk: Arc<DiskCounts>,
    /// Sweeps, then full sweeps.
    pub sweeps: Mutex<[Sweeps; 2]>,
    /// `None` while this task cannot tell, as when a source has had no records yet.
    pub warnings: Mutex<Option<Vec<Message>>>,
    /// The late row that needed the longest `lag`: that lag, and where and why it was late.
    pub latest_row: Mutex<Option<(Interval, Message)>>,
}

impl Meter {
    pub fn new(ports: usize) -> Self {
        Self {
            ports: (0..ports).map(|_| AtomicU64::new(0)).collect(),
            watermark: AtomicI64::new(Millis::MIN),
            ..Self::default()
        }
    }

    #[inline]
    pub fn add(&self, count: Count, amount: u64) {
        self.counts[count as usize].fetch_add(amount, Relaxed);
    }

    fn get(&self, count: Count) -> u64 {
        self.counts[count as usize].load(Relaxed)
    }
}

/// What measures one vertex.
#[derive(Default)]
pub struct VertexMeters {
    /// The meters of the vertex, indexed by step and then by task.
    pub steps: Vec<Vec<Arc<Meter>>>,
    pub queues: Vec<Arc<Queue>>,
}

impl VertexMeters {
    fn sum(&self, read: impl Fn(&Meter) -> u64) -> u64 {
        self.steps.iter().flatten().map(|meter| read(meter)).sum()
    }

    fn total(&self, count: Count) -> u64 {
        self.sum(|meter| meter.get(count))
    }

    fn port(&self, port: usize) -> u64 {
        self.sum(|meter| meter.ports[port].load(Relaxed))
    }

    /// The rows that the vertex has passed on or written. Those on a port for late rows do not count.
    fn rows_out(&self, vertex: &Vertex) -> u64 {
        let ports = vertex.ports.iter().enumerate().filter(|(at, _)| *at == 0 || !vertex.ports[0].name.is_empty());
        self.total(Count::Written) + ports.map(|(at, _)| self.port(at)).sum::<u64>()
    }
}

/// Everything that measures one run.
pub struct Meters {
    pub plan: Arc<Plan>,
    /// One for each vertex of the plan.
    pub vertices: Vec<VertexMeters>,
    pub alignments: Vec<Arc<Alignment>>,
    pub shared: Arc<Shared>,
    pub budget: Arc<Budget>,
}

impl Meters {
    fn operator(&self, (vertex, meters): (&Vertex, &VertexMeters)) -> OperatorMetrics {
        let input = |input: &Input| match &self.plan.vertices[input.port.vertex] {
            own if own.node == vertex.node => own.id.clone(),
            other => other.node.clone(),
        };
        OperatorMetrics {
            id: vertex.id.clone(),
            kind: vertex.operator.name().to_owned(),
            inputs: vertex.inputs.iter().map(input).collect(),
            rows_in: meters.total(Count::In),
            rows_out: meters.rows_out(vertex),
            state_entries: meters.sum(|meter| meter.state_entries.load(Relaxed)),
            state_bytes: meters.sum(|meter| meter.state_bytes.load(Relaxed)),
            busy_nanos: meters.total(Count::BusyNanos),
        }
    }

    /// Adds up a node's vertices. What comes in is what the ports that it reads have sent.
    fn node(&self, node: &Node) -> Option<NodeMetrics> {
        let own: Vec<_> =
            self.plan.vertices.iter().zip(&self.vertices).filter(|(vertex, _)| vertex.node == node.id).collect();
        let (first, end) = (
            *own.first()?,
            node.ports
                .first()
                .map_or(*own.last()?, |(_, port)| (&self.plan.vertices[port.vertex], &self.vertices[port.vertex])),
        );
        let (all, last) = (|| own.iter().flat_map(|(_, meters)| &meters.steps).flatten(), end.1.steps.last()?);
        let sum = |read: &dyn Fn(&Meter) -> u64| all().map(|meter| read(meter)).sum::<u64>();
        let total = |count: Count| sum(&|meter| meter.get(count));
        let sent = |port: &PortId| self.vertices[port.vertex].port(port.port);
        let inputs = own.iter().flat_map(|(vertex, _)| &vertex.inputs).map(|input| input.port);
        let inputs: HashSet<PortId> = inputs.filter(|port| self.plan.vertices[port.vertex].node != node.id).collect();
        let is_source = inputs.is_empty();
        let swept = |kind: usize| {
            let sweeps = all().map(|meter| meter.sweeps.lock()[kind]);
            sweeps.fold(Sweeps::default(), |a, b| Sweeps {
                count: a.count + b.count,
                pause_nanos: a.pause_nanos + b.pause_nanos,
                bytes_freed: a.bytes_freed + b.bytes_freed,
            })
        };
        let set_aside =
            Reason::ALL.map(|reason| (reason, sum(&|meter| meter.set_aside[reason as usize].load(Relaxed))));
        let opinions: Vec<Vec<Message>> = all().filter_map(|meter| meter.warnings.lock().clone()).collect();
        let mut warnings = opinions.concat();
        // A source's warning, such as of a missing field, is shown only if all its tasks give it.
        warnings.retain(|warning| !is_source || opinions.iter().all(|opinion| opinion.contains(warning)));
        let storage_trouble = self.shared.storage_trouble.lock().clone().filter(|_| is_source);
        warnings.extend(storage_trouble.map(|fault| message!("results-wait", fault)));
        warnings.sort_by_cached_key(ToString::to_string);
        warnings.dedup();
        if let Some((lag, row)) = all().filter_map(|meter| meter.latest_row.lock().clone()).max() {
            warnings.push(message!("rows-were-late", lag, row));
        }
        Some(NodeMetrics {
            id: node.id.clone(),
            tasks: last.len() as u32,
            rows_in: if own.len() == 1 || is_source { first.1.total(Count::In) } else { inputs.iter().map(sent).sum() },
            rows_out: end.1.rows_out(end.0),
            ports: node.ports.iter().map(|(name, port)| (name.clone(), sent(port))).collect(),
            counted: total(Count::Counted),
            filtered: total(Count::Filtered),
            duplicates: total(Count::Duplicates),
            set_aside: set_aside.into_iter().filter(|(_, rows)| *rows > 0).collect(),
            errors: total(Count::Errors),
            busy_nanos: all().map(|meter| meter.get(Count::BusyNanos)).collect(),
            blocked_nanos: all().map(|meter| meter.get(Count::BlockedNanos)).max().unwrap_or(0),
            queue_depth: own.iter().flat_map(|(_, meters)| &meters.queues).map(|queue| queue.depth() as u64).sum(),
            watermark: last
                .iter()
                .map(|meter| meter.watermark.load(Relaxed))
                .min()
                .filter(|time| ![Millis::MIN, Millis::MAX].contains(time)),
            state_entries: sum(&|meter| meter.state_entries.load(Relaxed)),
            state_bytes: sum(&|meter| meter.state_bytes.load(Relaxed)),
            disk_bytes: sum(&|meter| meter.disk.bytes.load(Relaxed)),
            state_hits: sum(&|meter| meter.disk.hits.load(Relaxed)),
            state_misses: sum(&|meter| meter.disk.misses.load(Relaxed)),
            cache_hits: total(Count::CacheHits),
            cache_misses: total(Count::CacheMisses),
            sweeps: swept(0),
            full_sweeps: swept(1),
            warnings,
            operators: own.iter().filter(|_| own.len() > 1).map(|vertex| self.operator(*vertex)).collect(),
        })
    }

    pub fn read(&self) -> RunMetrics {
        let mut partitions: Vec<_> = self.alignments.iter().flat_map(|alignment| alignment.metrics()).collect();
        partitions.sort_by(|a, b| (&a.node, a.partition).cmp(&(&b.node, b.partition)));
        let (checkpoints, last_checkpoint) = *self.shared.checkpoints.lock();
        let checkpoint_pending = self.shared.barrier.lock().id > self.shared.completed.load(Relaxed);
        let nodes: Vec<NodeMetrics> = self.plan.nodes.iter().filter_map(|node| self.node(node)).collect();
        let disk_bytes = nodes.iter().map(|node| node.disk_bytes).sum();
        RunMetrics {
            nodes,
            partitions,
            latency: self.shared.take_latency(),
            checkpoints,
            checkpoint_pending,
            last_checkpoint,
            state_bytes: self.shared.state_bytes.load(Relaxed),
            disk_bytes,
            disk_limit_bytes: self.plan.settings.disk_limit.0.min(disk_bytes + free_bytes(&self.budget.folder)),
        }
    }
}
