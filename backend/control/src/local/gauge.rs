//! How a running mapping is doing. Its partitions' tasks write here, and the metrics and its report read.

use std::collections::BTreeMap;

use weir_model::{
    engine::Stream,
    fault::Fault,
    mapping::{DeliveryProgress, MappingState, PartitionProgress},
    time::{Millis, now},
};
use weir_store::delivery::DeliveryReport;

use crate::logs::Feed;

/// The progress and the faults of a mapping that runs on this node.
#[derive(Default)]
pub struct Gauge {
    pub project: String,
    pub paused: bool,
    /// The stream, once it has been opened and each partition's position is known.
    pub feed: Option<Feed>,
    pub progress: DeliveryProgress,
    /// Where each partition ended when it was last asked.
    pub ends: Vec<i64>,
    /// What stops each partition, or under `None` all of them.
    pub troubles: BTreeMap<Option<u32>, Fault>,
    /// How long a record may wait for its batch before it is late.
    pub flush_every: Millis,
}

impl Gauge {
    pub fn partition(&mut self, partition: u32) -> &mut PartitionProgress {
        let partitions = &mut self.progress.partitions;
        let new = (partitions.len() as u32..=partition)
            .map(|partition| PartitionProgress { partition, ..Default::default() });
        partitions.extend(new);
        &mut partitions[partition as usize]
    }

    /// The next offset to deliver in each partition.
    pub fn positions(&self) -> Vec<i64> {
        self.progress.partitions.iter().map(|partition| partition.offset).collect()
    }

    pub fn advance(&mut self, partition: u32, offset: i64, delivered: u64) {
        self.partition(partition).offset = offset;
        self.progress.delivered += delivered;
    }

    /// Notes a record that has yet to be delivered.
    pub fn waits_since(&mut self, partition: u32, arrival: Millis) {
        let oldest = &mut self.partition(partition).arrival;
        *oldest = Some(oldest.map_or(arrival, |known| known.min(arrival)));
    }

    pub fn report(&mut self) -> DeliveryReport {
        for (partition, end) in self.progress.partitions.iter_mut().zip(&self.ends) {
            partition.backlog = (end - partition.offset).max(0).unsigned_abs();
            // Records that no task has seen yet are at least as old as the first sight of them here.
            partition.arrival = (partition.backlog > 0).then(|| partition.arrival.unwrap_or_else(now));
        }
        let unreachable = match &self.feed {
            Some(Feed::Kafka(topic)) => topic.trouble(),
            _ => None,
        };
        let trouble = self.troubles.values().chain(&unreachable).min_by_key(|fault| fault.is_transient());
        let (state, error) = match trouble {
            _ if self.paused => (MappingState::Paused, None),
            Some(Fault::Transient(cause)) => (MappingState::Retrying, Some(cause.clone())),
            Some(Fault::Permanent(cause)) => (MappingState::Failing, Some(cause.clone())),
            None => (MappingState::Running, None),
        };
        let partitions = &self.progress.partitions;
        let oldest = partitions.iter().filter_map(|partition| partition.arrival).min();
        let progress = DeliveryProgress {
            error,
            backlog: partitions.iter().map(|partition| partition.backlog).sum(),
            backlog_seconds: oldest.map_or(0.0, |arrival| (now() - arrival - self.flush_every).max(0) as f64 / 1000.0),
            ..self.progress.clone()
        };
        DeliveryReport { state, progress }
    }
}
