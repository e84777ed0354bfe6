//! Looking into a topology: its checkpoints, failures, dead letters and open windows.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use schemars::JsonSchema;
use serde::Serialize;
use weir_model::{message::message, time::Millis};
use weir_store::topologies::StoredCheckpoint;

use super::Topologies;
use crate::{
    Caller, DeadLetterFilter, Error, Result, Role, Status, TopologyFailure,
    dead_letters::DeadLetters,
    live::{self, OpenWindows, Relayed},
};

pub const MAX_WINDOW_ROWS: usize = 10_000;
const ANSWER_DEADLINE: Duration = Duration::from_secs(10);

/// A committed checkpoint as users see it.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct CheckpointInfo {
    pub id: u64,
    pub version: i32,
    pub committed_at: Millis,
    pub watermark: Option<Millis>,
    /// For each source, the next offset of each partition.
    pub offsets: BTreeMap<String, Vec<i64>>,
    pub written_bytes: u64,
    pub total_bytes: u64,
}

impl Topologies {
    /// Newest first.
    pub async fn checkpoints(&self, caller: &Caller, name: &str) -> Result<Vec<CheckpointInfo>> {
        self.catalog.topology_for(caller, Role::Viewer, name).await?;
        let info = |StoredCheckpoint { committed_at, body, .. }| CheckpointInfo {
            id: body.checkpoint.id,
            version: body.version,
            committed_at,
            watermark: body.checkpoint.watermark.filter(|_| !body.checkpoint.drained),
            offsets: body.checkpoint.offsets,
            written_bytes: body.checkpoint.written_bytes,
            total_bytes: body.checkpoint.total_bytes,
        };
        Ok(self.store.checkpoints(name).await?.into_iter().map(info).collect())
    }

    /// Newest first.
    pub async fn failures(&self, caller: &Caller, name: &str) -> Result<Vec<TopologyFailure>> {
        self.catalog.topology_for(caller, Role::Viewer, name).await?;
        Ok(self.store.failures(name).await?)
    }

    pub async fn dead_letters(&self, caller: &Caller, name: &str, filter: DeadLetterFilter) -> Result<DeadLetters> {
        self.catalog.topology_for(caller, Role::Viewer, name).await?;
        DeadLetters::read(&self.store, name, filter).await
    }

    /// What open windows hold now, wherever the topology runs. Empty while it does not.
    pub async fn open_windows(&self, caller: &Caller, name: &str, limit: usize) -> Result<OpenWindows> {
        let info = self.catalog.topology_for(caller, Role::Viewer, name).await?;
        let limit = limit.min(MAX_WINDOW_ROWS);
        if let Some(windows) = self.local.open_windows(name, limit).await {
            return Ok(windows);
        }
        if !matches!(info.status, Status::Running | Status::Inactive) || !self.cluster.has_peers() {
            return Ok(OpenWindows::new());
        }
        let (asked, mut incoming) = (rand::random(), self.live.incoming());
        self.live.relay(Relayed::WindowsAsked { question: asked, topology: name.to_owned(), limit });
        let answer = async {
            loop {
                match &*live::next(&mut incoming).await? {
                    Relayed::WindowsAnswered { question, windows } if *question == asked => {
                        return Some(windows.clone());
                    }
                    _ => {}
                }
            }
        };
        let answer = tokio::time::timeout(ANSWER_DEADLINE, answer).await.ok().flatten();
        answer.ok_or_else(|| Error::Unavailable(message!("node-silent", name)))
    }

    /// Answers other nodes' questions about the open windows of the topologies that run here.
    pub(crate) fn start(self: &Arc<Self>) {
        let (topologies, mut incoming) = (self.clone(), self.live.incoming());
        self.cluster.spawn(async move {
            while let Some(message) = live::next(&mut incoming).await {
                if let Relayed::WindowsAsked { question, topology, limit } = &*message {
                    tokio::spawn(topologies.clone().answer_windows(*question, topology.clone(), *limit));
                }
            }
        });
    }

    async fn answer_windows(self: Arc<Self>, question: u64, name: String, limit: usize) {
        if let Some(windows) = self.local.open_windows(&name, limit).await {
            self.live.relay(Relayed::WindowsAnswered { question, windows });
        }
    }
}
