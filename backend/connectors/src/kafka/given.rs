//! Where a topic's partitions begin for a source whose `start` names a consumer group, or lists offsets.

use rdkafka::{
    Offset,
    consumer::{BaseConsumer, Consumer},
};
use weir_model::{connection::Connection, engine::Start, fault::Fault, message::message, topology::GivenOffsets};

use super::{
    client::{Listener, code, connect, dispose, listen},
    offsets::{offsets_in, partition_list},
};

/// Resolves `given` to a start for each of the topic's `partitions`.
pub fn starts(
    connection: &Connection,
    topic: &str,
    partitions: u32,
    given: &GivenOffsets,
) -> Result<Vec<Start>, Fault> {
    let (offsets, otherwise) = match given {
        GivenOffsets::Listed(listed) => {
            if let Some(unknown) = listed.keys().find(|partition| **partition >= partitions) {
                return Err(Fault::Permanent(message!("start-partition-unknown", partition = unknown, topic)));
            }
            ((0..partitions).map(|partition| listed.get(&partition).copied()).collect(), None)
        }
        GivenOffsets::OfGroup { name, otherwise } => {
            let offsets = committed(connection, name, topic, partitions)?;
            // A misspelt group name must not silently make the job read the whole topic again.
            if otherwise.is_none() && offsets.iter().all(Option::is_none) {
                return Err(Fault::Permanent(message!("group-without-offsets", name, topic)));
            }
            (offsets, *otherwise)
        }
    };
    Ok(offsets.into_iter().map(|offset| offset.map(Start::Offset).or(otherwise).unwrap_or(Start::Earliest)).collect())
}

/// The consumer only asks. It neither joins the group nor commits, so the group's members notice nothing.
fn committed(connection: &Connection, group: &str, topic: &str, partitions: u32) -> Result<Vec<Option<i64>>, Fault> {
    let consumer: BaseConsumer<Listener> =
        connect(connection, &[("group.id", group), ("enable.auto.commit", "false")])?;
    let question = |timeout| {
        let asked = partition_list(topic, (0..partitions).map(|partition| (partition, Offset::Invalid)));
        offsets_in(&consumer.committed_offsets(asked, timeout).map_err(|error| code(&error))?)
    };
    let offsets = consumer.context().ask(|| listen(&consumer), question);
    dispose(consumer);
    offsets
}
