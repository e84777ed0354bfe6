//! Kafka: topics as streams, and publishing to them at least once or in transactions.

mod admin;
mod batching;
mod beginnings;
mod client;
mod decoding;
mod encoding;
mod fetching;
mod given;
mod greeting;
mod inflation;
mod key_partitions;
mod kind;
mod markers;
mod native;
mod offsets;
mod options;
mod produce_batches;
mod publisher;
mod reader;
mod registry;
mod rules;
mod target;
mod topic;
mod topics;
mod transactions;
mod watcher;

pub use self::{
    batching::BatchingPublisher,
    encoding::Encoder,
    key_partitions::{KeyPartitions, TopicAddress},
    kind::KIND,
    native::Fetched,
    options::Options,
    publisher::Publisher,
    reader::{Flow, PartitionReader},
    registry::Registry,
    rules::TopicRules,
    topic::{Reading, Topic},
    topics::Topics,
    transactions::Transactions,
};
