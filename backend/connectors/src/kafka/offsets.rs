//! Asking the brokers for the offsets of a topic's partitions.

use std::time::Duration;

use rdkafka::{
    Offset, TopicPartitionList,
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode as Code,
};

use super::client::{Listener, code};

pub(super) fn partition_list(topic: &str, offsets: impl IntoIterator<Item = (u32, Offset)>) -> TopicPartitionList {
    let mut list = TopicPartitionList::new();
    for (partition, offset) in offsets {
        // `set_offset` fails only for a negative offset, and the partition is then listed without one.
        list.add_partition(topic, partition as i32).set_offset(offset).ok();
    }
    list
}

/// Each partition's offset at its beginning, its end, or a time. `None` if no record is that late.
pub(super) fn offsets(
    consumer: &BaseConsumer<Listener>,
    topic: &str,
    partitions: u32,
    at: Offset,
    timeout: Duration,
) -> Result<Vec<Option<i64>>, Code> {
    let asked = partition_list(topic, (0..partitions).map(|partition| (partition, at)));
    offsets_in(&consumer.offsets_for_times(asked, timeout).map_err(|error| code(&error))?)
}

/// The offset that a broker's answer has for each partition, if it has one.
pub(super) fn offsets_in(answer: &TopicPartitionList) -> Result<Vec<Option<i64>>, Code> {
    let offsets = answer.elements().into_iter().map(|element| {
        element.error().map_err(|error| code(&error))?;
        Ok(element.offset().to_raw().filter(|offset| *offset >= 0))
    });
    offsets.collect()
}
