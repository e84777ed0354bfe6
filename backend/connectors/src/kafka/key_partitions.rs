//! Keeps each key in its partition when a topic gets more.
//!
//! Kafka orders records only within a partition. If a key moved, whoever reads the topic with a backlog, or again from
//! its beginning, could get the key's old value after its new one. So keys stay spread over as many partitions as the
//! topic had when the first of them was written.

use rdkafka::client::Client;
use weir_model::fault::Fault;

use super::client::{Listener, REQUEST_TIMEOUT};

/// A topic, whichever connection leads to it.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub struct TopicAddress {
    /// The cluster's id.
    pub cluster: String,
    pub topic: String,
}

impl TopicAddress {
    /// `client` must already have metadata from the brokers, so that the cluster's id comes without a wait.
    pub(super) fn of(client: &Client<Listener>, topic: &str) -> Self {
        Self { cluster: client.fetch_cluster_id(REQUEST_TIMEOUT / 10).unwrap_or_default(), topic: topic.to_owned() }
    }
}

/// Remembers over how many partitions each topic's keys are spread, for all who write to it. Its methods block.
pub trait KeyPartitions: Send + Sync {
    /// Gives the number of partitions to spread the topic's keys over: the lowest `partitions` claimed so far.
    fn claim(&self, topic: &TopicAddress, partitions: u32) -> Result<u32, Fault>;

    /// Forgets the number. It is called for a topic that has never held a record, such as one that was made again.
    fn forget(&self, topic: &TopicAddress) -> Result<(), Fault>;
}
