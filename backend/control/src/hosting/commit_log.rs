//! The one commit point. A single Postgres transaction, fenced by the lease's epoch and the run's
//! number, holds the checkpoint, the results for built-in streams, the dead letters, and the names of
//! the files in which results wait for Kafka. What follows it can be repeated by any later run.

use std::{collections::BTreeMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio_util::sync::CancellationToken;
use weir_connectors::kafka::Transactions;
use weir_model::{
    budget::Budget,
    engine::{Blobs, Checkpoint},
    fault::Fault,
    message::message,
    time::now,
};
use weir_store::{
    Store, Tx,
    dead_letters::{self, PendingDeadLetters},
    streams,
    topologies::{self, Committed, Deployment, Outbox},
    work::Fence,
};

use super::{files::RunFiles, held::HeldResults, outbox::PendingTransaction};
use crate::logs::SourceStream;

/// After this a silent connection is given up, and the commit is tried on another.
const DATABASE_TIMEOUT: Duration = Duration::from_secs(60);

/// Commits one run's checkpoints, one after the other.
pub(super) struct CommitLog {
    pub store: Store,
    pub runtime: Handle,
    pub budget: Arc<Budget>,
    pub fence: Fence,
    pub run: i64,
    pub deployment: Deployment,
    pub files: Arc<RunFiles>,
    pub source_streams: Vec<(String, SourceStream)>,
    /// By connection.
    pub transactions: BTreeMap<String, Transactions>,
    pub last: Mutex<LastCommit>,
    /// Takes the bodies of dead letters that came in a flood.
    pub flooded: tokio::sync::mpsc::UnboundedSender<PendingDeadLetters>,
    /// The run has passed its deadline, and waits for nothing more.
    pub cut_off: CancellationToken,
}

/// The newest commit.
#[derive(Default)]
pub(super) struct LastCommit {
    pub sequence: i64,
    pub marker: u64,
    pub files: BTreeMap<String, String>,
}

/// What one checkpoint covers, and how far its commit has come.
pub(super) struct PendingCommit {
    results: HeldResults,
    letters: PendingDeadLetters,
    flooded: PendingDeadLetters,
    retried: Vec<i64>,
    /// Built once and reused by every attempt, since an attempt whose answer was lost may have committed.
    body: Option<Committed>,
    recorded: bool,
}

impl PendingCommit {
    pub fn new(
        results: HeldResults,
        letters: PendingDeadLetters,
        flooded: PendingDeadLetters,
        retried: Vec<i64>,
    ) -> Self {
        Self { results, letters, flooded, retried, body: None, recorded: false }
    }
}

impl CommitLog {
    pub fn commit(&self, entry: &mut PendingCommit, checkpoint: &Checkpoint) -> Result<(), Fault> {
        let mut last = self.last.lock();
        let sequence = last.sequence + 1;
        let body = match entry.body.clone() {
            Some(body) => body,
            None => entry.body.insert(self.prepare(&entry.results.kafka, checkpoint, &last)?).clone(),
        };
        if !entry.recorded {
            self.database(self.record(entry, sequence, &body))?;
            entry.recorded = true;
            if entry.flooded.size() > 0 {
                self.flooded.send(std::mem::take(&mut entry.flooded)).ok();
            }
        }
        for (connection, transaction) in &entry.results.kafka {
            transaction.publish(&self.transactions[connection], body.marker)?;
        }
        if !entry.results.kafka.is_empty() {
            self.database(self.store.mark_published(&self.fence.name, sequence))?;
        }
        if let Err(fault) = self.tidy(&last, &body) {
            tracing::warn!(topology = self.fence.name, "old checkpoint files stay for now: {fault}");
        }
        *last = LastCommit { sequence, marker: body.marker, files: body.files };
        Ok(())
    }

    /// Puts the results for Kafka into files.
    fn prepare(
        &self,
        pending: &BTreeMap<String, PendingTransaction>,
        checkpoint: &Checkpoint,
        last: &LastCommit,
    ) -> Result<Committed, Fault> {
        let mut outboxes = Vec::new();
        for (connection, transaction) in pending {
            let file = self.files.own_name(&format!("outbox-{}-{connection}", last.sequence + 1));
            self.files.folder.put(&file, transaction.encode())?;
            outboxes.push(Outbox { connection: connection.clone(), file });
        }
        Ok(Committed {
            checkpoint: checkpoint.clone(),
            version: self.deployment.version,
            lineage: self.deployment.lineage,
            files: self.files.stored_names(&checkpoint.files)?,
            outboxes,
            marker: now().unsigned_abs().max(last.marker + 1),
        })
    }

    async fn record(&self, entry: &PendingCommit, sequence: i64, body: &Committed) -> Result<(), Fault> {
        let name = &self.fence.name;
        let mut tx = self.store.fenced(&self.fence).await?;
        if topologies::add_checkpoint(&mut tx, name, self.run, sequence, body).await? {
            if !entry.retried.is_empty() {
                dead_letters::remove(&mut tx, &topologies::owner(name), &entry.retried).await?;
            }
            dead_letters::add(&mut tx, &topologies::owner(name), &entry.letters).await?;
            hold_streams(&mut tx, name, &self.source_streams, Some(&body.checkpoint)).await?;
            entry.results.append(&mut tx).await?;
        }
        Ok(weir_store::commit(tx).await?)
    }

    fn tidy(&self, last: &LastCommit, body: &Committed) -> Result<(), Fault> {
        for (source, source_stream) in &self.source_streams {
            if let (SourceStream::Kafka(topic), Some(offsets)) = (source_stream, body.checkpoint.offsets.get(source)) {
                topic.commit_offsets(offsets);
            }
        }
        body.outboxes.iter().try_for_each(|outbox| self.files.folder.delete(&outbox.file))?;
        self.files.retire(&last.files, &body.files);
        self.delete_retired_files()
    }

    pub fn delete_retired_files(&self) -> Result<(), Fault> {
        self.files.delete_retired(|| Ok(!self.database(self.store.is_being_backed_up())?))
    }

    fn database<T, E: Into<Fault>>(&self, work: impl Future<Output = Result<T, E>>) -> Result<T, Fault> {
        let limited = async { self.cut_off.run_until_cancelled(tokio::time::timeout(DATABASE_TIMEOUT, work)).await };
        match self.runtime.block_on(limited) {
            Some(Ok(outcome)) => outcome.map_err(Into::into),
            _ => Err(Fault::Transient(message!("database-silent"))),
        }
    }
}

/// Keeps retention from dropping the records of built-in streams that the topology has not read at `checkpoint`.
pub(super) async fn hold_streams(
    tx: &mut Tx,
    name: &str,
    source_streams: &[(String, SourceStream)],
    checkpoint: Option<&Checkpoint>,
) -> weir_store::Result<()> {
    let mut holds: BTreeMap<i64, Vec<i64>> = BTreeMap::new();
    for (source, source_stream) in source_streams {
        let SourceStream::BuiltIn(stream) = source_stream else { continue };
        let offsets = checkpoint.and_then(|checkpoint| checkpoint.offsets.get(source)).cloned().unwrap_or_default();
        let lowest = |held: &mut Vec<i64>| *held = held.iter().zip(&offsets).map(|(a, b)| *a.min(b)).collect();
        holds.entry(*stream).and_modify(lowest).or_insert(offsets);
    }
    for (stream, offsets) in holds {
        streams::hold(tx, &topologies::owner(name), stream, &offsets).await?;
    }
    Ok(())
}
