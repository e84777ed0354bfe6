//! The use cases, in areas. An area is a module with one type, which holds the areas that it calls and nothing else.
//! [`Control`] builds them. Pages and REST call the same methods, and each checks its caller once.
//!
//! A use case writes what is wanted into Postgres. The loop in [`Cluster`] then has some node make it
//! so, which is why a restart, a second node and a double click all take one path.

mod access;
mod alerts;
mod area;
mod audit;
mod backoff;
mod caller;
mod catalog;
mod cluster;
mod config;
mod connections;
mod control;
mod dead_letters;
mod delivery;
mod deployments;
mod documents;
mod editor;
mod engines;
mod error;
mod graph;
mod hosting;
mod jobs;
mod key_partitions;
mod live;
mod local;
mod logs;
mod metrics;
mod ranges;
mod rate_limit;
mod recompute;
mod reconciliation;
mod replay;
mod resolver;
mod revisions;
mod secrets;
mod sorter;
mod streams;
mod topologies;
mod variables;

pub use weir_connectors::blobs::Bucket;
pub use weir_store::{
    alerts::{AlertFilter, StatusFilter},
    audit::{AuditEntry, AuditFilter},
    dead_letters::{DeadLetterCount, DeadLetterFilter, StoredDeadLetter},
    nodes::NodeInfo,
    streams::{PartitionInfo, StreamInfo, StreamSettings},
    teams::{DEFAULT_PROJECT, Project, ProjectChange, Role, Token, User},
    topologies::{Rebalance, Status, TopologyFailure, TopologyInfo, Version},
};

pub use self::{
    access::*,
    alerts::Alerts,
    audit::AuditLog,
    caller::Caller,
    cluster::*,
    config::*,
    connections::*,
    control::Control,
    dead_letters::*,
    delivery::*,
    deployments::*,
    documents::read_document,
    editor::*,
    error::*,
    graph::*,
    live::*,
    metrics::{HistoryQuery, Metrics, Overview},
    reconciliation::Reconciliations,
    replay::Replays,
    revisions::*,
    streams::*,
    topologies::*,
    variables::*,
};

/// Runs work that blocks or computes away from the async threads.
pub(crate) async fn blocking<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(Error::internal)
}
