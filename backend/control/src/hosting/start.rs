//! Prepares a job that resumes exactly where the last commit left off.

use std::{collections::BTreeMap, sync::Arc};

use parking_lot::Mutex;
use tokio_util::sync::CancellationToken;
use weir_connectors::kafka::Transactions;
use weir_model::{
    connection::Connection,
    engine::Job,
    message::message,
    problem::Problem,
    topology::{Guarantee, Output, Topology},
};
use weir_store::{
    streams,
    topologies::{self, Deployment, Intent, Wanted},
    work::Fence,
};

use super::{
    Hosting,
    commit_log::{CommitLog, LastCommit, hold_streams},
    files::RunFiles,
    outbox,
    rebuild::Rebuild,
    sink::{HostSink, Publishing, TopicOutput},
};
use crate::{
    Error, Result, blocking,
    engines::cluster_of,
    jobs::{JobOptions, open_writers},
    recompute::no_sink,
};

/// All that a run depends on. When any of it changes, the run starts again.
#[derive(PartialEq)]
pub(super) struct RunSpec {
    pub deployment: Deployment,
    pub topology: Arc<Topology>,
    pub connections: BTreeMap<String, Connection>,
}

impl Hosting {
    pub(super) async fn run_spec(&self, name: &str, intent: &Intent) -> Result<RunSpec> {
        let deployment = intent.deployment.clone().unwrap_or_default();
        let topology = self.catalog.topology_as_deployed(name, &intent.project, &deployment).await?;
        Ok(RunSpec {
            deployment,
            connections: self.resolver.connections_of(&topology).await?,
            topology: Arc::new(topology),
        })
    }

    /// Fences off every earlier run and prepares the next. Gives `None` if the last run drained the topology. After a
    /// reset it first rebuilds the state, going on from `begun_rebuild` if given. It is safe to drop at any point.
    pub(super) async fn prepare(
        &self,
        fence: &Fence,
        intent: &Intent,
        spec: &RunSpec,
        begun_rebuild: Option<Rebuild>,
        cut_off: CancellationToken,
    ) -> Result<Option<Job>> {
        let (name, topology) = (&fence.name, &*spec.topology);
        self.recall(fence, intent, Some(spec)).await?;
        let mut tx = self.store.fenced(fence).await?;
        let run = topologies::begin_run(&mut tx, name).await?;
        weir_store::commit(tx).await?;
        let stored = self.store.last_checkpoint(name).await?;
        let mut last = LastCommit::default();
        if let Some(stored) = &stored {
            match self.publish_leftovers(name, intent, stored).await {
                // After a reset, results that can never be published are dropped, so that they do not block the
                // topology for ever.
                Err(error)
                    if stored.body.lineage != spec.deployment.lineage && !matches!(error, Error::Unavailable(_)) =>
                {
                    tracing::warn!(topology = name, "the reset drops results that were never published: {error}");
                    self.store.mark_published(name, stored.sequence).await?;
                }
                outcome => outcome?,
            }
            (last.sequence, last.marker) = (stored.sequence, stored.body.marker);
        }
        let mut restore = None;
        let mut stored = stored.map(|stored| stored.body);
        let replaced = stored.take_if(|body| body.lineage != spec.deployment.lineage);
        if let Some(body) = stored {
            last.files = body.files.clone();
            restore = Some(self.catalog.adopted(name, &intent.project, body).await?);
        }
        if restore.as_ref().is_some_and(|checkpoint| checkpoint.drained) {
            return Ok(None);
        }

        let mut inputs =
            self.jobs.inputs(topology, JobOptions { start: spec.deployment.start, bounded: false }, true).await?;
        for (id, input) in &mut inputs.by_source {
            input.writers = topology.sources().find(|(own, _)| own == id).map(|(_, source)| self.writers_of(source));
            input.skipped.extend(spec.deployment.skipped.iter().filter(|gap| gap.source == *id).cloned());
        }
        let mut tx = self.store.fenced(fence).await?;
        streams::release(&mut tx, &topologies::owner(name)).await?;
        hold_streams(&mut tx, name, &inputs.source_streams, restore.as_ref()).await?;
        weir_store::commit(tx).await?;

        let (folder, kept) = (self.config.checkpoints.folder(&intent.uid)?, last.files.clone());
        let files = Arc::new(blocking(move || RunFiles::open(folder, run, kept)).await??);
        let Outputs { publishing, transactions, rules } = self.outputs(fence, &intent.uid, spec).await?;
        let commit_log = CommitLog {
            store: self.store.clone(),
            runtime: self.runtime.clone(),
            budget: self.config.budget.clone(),
            fence: fence.clone(),
            run,
            deployment: spec.deployment.clone(),
            files: files.clone(),
            source_streams: inputs.source_streams,
            transactions,
            last: Mutex::new(last),
            flooded: super::floods::writer(self.store.clone(), topologies::owner(name)),
            cut_off: cut_off.clone(),
        };
        let commit_log = blocking(move || commit_log.delete_retired_files().map(|()| commit_log)).await??;
        let (job, sink) = (
            self.jobs.job_with(topology, inputs.by_source, no_sink()).await?,
            HostSink::new(commit_log, publishing, rules),
        );
        let job = Job { blobs: Some(files), restore, paused: intent.wanted != Wanted::Running, ..job };
        let Some(replaced) = replaced else { return Ok(Some(Job { sink: Box::new(sink), ..job })) };
        let rebuild = match begun_rebuild {
            Some(begun) => begun,
            None => self.rebuild(topology, &replaced, intent).await?,
        };
        match rebuild.take_over(self, job, sink, &replaced.checkpoint, fence).await? {
            Some(job) => Ok(Some(job)),
            None => Box::pin(self.prepare(fence, intent, spec, None, cut_off)).await,
        }
    }

    /// Opens the outputs as the guarantee asks.
    async fn outputs(&self, fence: &Fence, uid: &str, spec: &RunSpec) -> Result<Outputs> {
        let (topology, connections, uid) = (spec.topology.clone(), spec.connections.clone(), uid.to_owned());
        let plan = self.catalog.plan_of(&topology).await?;
        let publishing = match plan.guarantee() {
            Guarantee::AtLeastOnce => Publishing::AtOnce(Arc::new(self.jobs.direct_publisher(&topology, fence).await?)),
            Guarantee::ExactlyOnce => Publishing::OnCommit(self.jobs.destinations(&topology).await?),
        };
        let (key_partitions, encoders) = (self.key_partitions.clone(), self.jobs.encoders(&topology).await?);
        blocking(move || {
            let open = |name: &str| outbox::transactions(key_partitions.clone(), &uid, name, &connections[name]);
            let transactions = match &publishing {
                Publishing::OnCommit(destinations) => open_writers(destinations, open, Transactions::prepare)?,
                Publishing::AtOnce(_) => BTreeMap::new(),
            };
            let rules_of = |((id, output), encoder): ((&str, &Output), _)| {
                let rules = match (&output.connection, &publishing) {
                    (None, _) => return Ok(None),
                    (Some(name), Publishing::AtOnce(direct)) => direct.kafka[name].publisher().rules(&output.stream)?,
                    (Some(name), Publishing::OnCommit(_)) => transactions[name].rules(&output.stream)?,
                };
                let keyless = || plan.shape_of(id).is_some_and(|shape| shape.key.is_empty());
                if rules.needs_keys && keyless() {
                    let message = message!("compacted-topic-without-key", stream = output.stream);
                    return Err(Error::from(Problem::new(message, message!("give-output-key")).node(id)));
                }
                if let Some(name) = output.connection.as_ref().filter(|_| cluster_of(&topology).is_some() && !keyless())
                {
                    key_partitions.require_same_partitions(&connections[name], &output.stream)?;
                }
                Ok(Some(TopicOutput { node: id.to_owned(), rules, encoder }))
            };
            Ok(Outputs {
                rules: topology.outputs().zip(encoders).map(rules_of).collect::<Result<_>>()?,
                publishing,
                transactions,
            })
        })
        .await?
    }
}

struct Outputs {
    publishing: Publishing,
    transactions: BTreeMap<String, Transactions>,
    rules: Vec<Option<TopicOutput>>,
}
