//! Stores a checkpoint's segments and has the host commit it, while the tasks go on.

use std::{
    collections::BTreeMap,
    sync::{Arc, atomic::Ordering},
};

use weir_model::{
    engine::{Blobs, Checkpoint, Commit, Ending, Stop},
    fault::Fault,
    message::message,
    metrics::CheckpointMetrics,
    time::Millis,
};

use weir_plan::{EmptyStart, Plan};

use super::{
    Actor, Next, backoff,
    chain::{self, Upload},
    shared::{Barrier, Shared},
};
use crate::state::{Manifest, Progress, Segment, StoredFile, StoredNode};

const MAX_BACKOFF: Millis = 2000;

/// One task's share of one vertex's state.
pub struct Part {
    pub vertex: usize,
    pub task: usize,
    pub watermark: Millis,
    pub is_empty: bool,
    pub segments: Vec<Segment>,
    pub progress: Option<Progress>,
}

/// A checkpoint that is complete, and not yet stored.
pub struct Sealed {
    pub barrier: Barrier,
    pub parts: Vec<Part>,
    pub commit: Box<dyn Commit>,
    /// Each batch of results, with its arrival and number of rows.
    pub results: Vec<(Millis, usize)>,
    pub began: Millis,
}

/// The actor that stores and commits checkpoints, one at a time.
pub struct Committer {
    pub shared: Arc<Shared>,
    pub plan: Arc<Plan>,
    pub blobs: Option<Arc<dyn Blobs>>,
    pub whole_from: Option<Millis>,
    /// The id of the latest checkpoint.
    pub last_id: u64,
    /// By vertex: each task's segments so far.
    pub chains: BTreeMap<usize, Vec<Vec<StoredFile>>>,
    /// A random number in file names. It keeps this run's files apart from those of a run that has lost the topology
    /// and does not know yet.
    pub token: u64,
    pub attempt: Option<Attempt>,
}

/// A checkpoint that is being stored and committed, with the state of its retries.
pub struct Attempt {
    sealed: Sealed,
    checkpoint: Checkpoint,
    /// The files that are not yet stored.
    uploads: Vec<Upload>,
    is_committed: bool,
    failures: u32,
    retry_at: Millis,
}

impl Actor for Committer {
    fn step(&mut self, now: Millis) -> Result<Next, Fault> {
        let Some(mut attempt) = self.attempt.take() else {
            let Some(sealed) = self.shared.sealed.lock().take() else { return Ok(Next::WHEN_SIGNALLED) };
            self.attempt = Some(self.prepare(sealed));
            return Ok(Next::NOW);
        };
        if attempt.is_committed {
            return Ok(self.conclude(attempt, now));
        }
        if now >= attempt.retry_at {
            match self.store(&mut attempt).and_then(|()| attempt.sealed.commit.commit(&attempt.checkpoint)) {
                Ok(()) => attempt.is_committed = true,
                Err(fault) if fault.is_transient() => {
                    attempt.retry_at = now + backoff(attempt.failures, MAX_BACKOFF);
                    attempt.failures += 1;
                }
                Err(fault) => return Err(fault),
            }
        }
        Ok(Next::At(self.attempt.insert(attempt).retry_at))
    }
}

impl Committer {
    fn store(&self, attempt: &mut Attempt) -> Result<(), Fault> {
        while let Some((upload, blobs)) = attempt.uploads.last().zip(self.blobs.as_deref()) {
            let stored = upload.store(blobs).map_err(|fault| fault.context(message!("checkpoint-not-stored")));
            *self.shared.storage_trouble.lock() = stored.clone().err();
            stored?;
            attempt.uploads.pop();
        }
        Ok(())
    }

    fn prepare(&mut self, mut sealed: Sealed) -> Attempt {
        self.last_id += 1;
        let mut checkpoint =
            Checkpoint { id: self.last_id, drained: sealed.barrier.last == Some(Stop::Drain), ..Checkpoint::default() };
        let mut nodes: BTreeMap<usize, StoredNode> = BTreeMap::new();
        let mut uploads = Vec::new();
        for part in sealed.parts.drain(..) {
            let vertex = &self.plan.vertices[part.vertex];
            let chains = self.chains.entry(part.vertex).or_default();
            chains.resize_with(chains.len().max(part.task + 1), Vec::new);
            let prefix = format!("state-{:010}-{:016x}-{}-{}", checkpoint.id, self.token, part.vertex, part.task);
            uploads.extend(chain::extend(&mut chains[part.task], part.segments, &prefix));
            let state = vertex.facts.state.expect("it has handed some in");
            let stored = nodes.entry(part.vertex).or_insert(StoredNode {
                id: vertex.id.clone(),
                fingerprint: state.fingerprint,
                disposable: state.start == EmptyStart::IfNothingIsLost,
                is_released: false,
                aggregates: vertex.aggregates().iter().map(|field| (field.name.clone(), field.fingerprint)).collect(),
                watermark: part.watermark,
                chains: Vec::new(),
                progress: None,
            });
            stored.disposable &= part.is_empty;
            if let Some(own) = part.progress {
                let progress = stored.progress.get_or_insert(Progress { partitions: Vec::new(), ..own.clone() });
                progress.partitions.extend(own.partitions);
                progress.partitions.sort_by_key(|position| position.partition);
            }
        }
        let nodes = nodes.into_iter().map(|(node, stored)| StoredNode { chains: self.chains[&node].clone(), ..stored });
        let manifest = Manifest { whole_from: self.whole_from, nodes: nodes.collect() };
        describe(&manifest, &mut checkpoint);
        checkpoint.written_bytes = uploads.iter().map(|upload| upload.bytes).sum();
        Attempt { sealed, checkpoint, uploads, is_committed: false, failures: 0, retry_at: Millis::MIN }
    }

    fn conclude(&self, Attempt { sealed, checkpoint, .. }: Attempt, now: Millis) -> Next {
        self.shared.record_latency(&sealed.results, now);
        let (Checkpoint { id, written_bytes, total_bytes, .. }, duration_ms) =
            (checkpoint, (now - sealed.began).max(0) as u64);
        let mut checkpoints = self.shared.checkpoints.lock();
        *checkpoints = (
            checkpoints.0 + 1,
            Some(CheckpointMetrics { id, written_bytes, total_bytes, duration_ms, committed_at: now }),
        );
        self.shared.completed.store(sealed.barrier.id, Ordering::SeqCst);
        self.shared.coordinator().raise();
        let Some(last) = sealed.barrier.last else { return Next::NOW };
        self.shared.end(Ok(if last == Stop::Drain { Ending::Finished } else { Ending::Stopped }));
        Next::Never
    }
}

/// Fills in what the host is to know of the manifest.
fn describe(manifest: &Manifest, checkpoint: &mut Checkpoint) {
    let sources = || manifest.nodes.iter().filter_map(|node| Some((&node.id, &node.progress.as_ref()?.partitions)));
    for (id, positions) in sources() {
        // Offsets are listed by partition number, so they stop at a gap. One task may find a new partition before
        // another task finds a lower one.
        let unbroken = positions.iter().zip(0..).take_while(|(position, number)| position.partition == *number);
        checkpoint.offsets.insert(id.clone(), unbroken.map(|(position, _)| position.offset).collect());
    }
    let open = sources().flat_map(|(_, positions)| positions).filter(|position| !position.finished);
    checkpoint.watermark = open
        .map(|position| position.watermark.max(position.promised))
        .min()
        .filter(|watermark| *watermark > Millis::MIN);
    let own = sources().flat_map(|(_, positions)| positions).map(|it| it.unsettled.unwrap_or(it.watermark));
    checkpoint.highest_watermark = own.max().filter(|watermark| *watermark > Millis::MIN);
    checkpoint.files = manifest.files().map(|file| file.name.clone()).collect();
    checkpoint.total_bytes = manifest.files().map(|file| file.bytes).sum();
    checkpoint.manifest = manifest.write();
}
