//! A deploy with `state: reset`. The new version first reads again what the old one has read, late rows included, and
//! publishes nothing. The old one runs on meanwhile. It is then stopped, the new one reads the little that is left, and
//! one commit stores its state together with the difference between its results and those that stand. A live run goes
//! on from that commit as from any other.
//!
//! Until then the old results stand untouched, and a rebuild that is interrupted starts again.

mod deletes;
mod scope;

use std::sync::Arc;

use tempfile::TempDir;
use weir_connectors::blobs::Folder;
use weir_model::{
    dead_letter::{DeadLetter, Retries},
    engine::{Blobs, Checkpoint, Job, Replaced, Scope, Sink},
    fault::Fault,
    message::message,
    topology::Topology,
};
use weir_plan::Plan;
use weir_store::{
    topologies::{Committed, Deployment, Intent, Purpose},
    work::Fence,
};

use self::deletes::Deletes;
use super::{Hosting, sink::HostSink};
use crate::{
    Error, Result, blocking,
    engines::cluster_of,
    jobs::JobOptions,
    recompute::{Appending, Computed, Reach, no_sink},
};

/// A rebuild that has not yet taken over.
pub(super) struct Rebuild {
    old_topology: Topology,
    old: Plan,
    new: Plan,
    deployment: Deployment,
    /// Absent if all the input is read.
    reach: Option<Reach>,
    new_sources: Vec<String>,
    retries: Option<Arc<Retries>>,
    /// The dead letters that its commit takes off the list.
    retried: Vec<i64>,
    computed: Option<Computed>,
    /// Holds the files of the checkpoint that it has come to while the old version ran.
    checkpoint_folder: Option<TempDir>,
}

impl Hosting {
    /// The rebuild that replaces `old`, with nothing read yet.
    pub(super) async fn rebuild(&self, topology: &Topology, old: &Committed, intent: &Intent) -> Result<Rebuild> {
        let (settings, deployment) = (&topology.settings, intent.deployment.clone().unwrap_or_default());
        let old_topology = self.catalog.topology_of_version(&settings.name, &settings.project, old.version).await?;
        let (old_plan, new) = (self.catalog.plan_of(&old_topology).await?, self.catalog.plan_of(topology).await?);
        let reach = self.recomputer.reach(topology, deployment.start, (&old_plan, &old.checkpoint), intent).await?;
        let (mut computed, republish) = (self.recomputer.nothing_computed(&new), deployment.republish);
        let new_sources = scope::new_sources(&old_plan, &new);
        let after_new_sources = |node: &str| new.upstream(node).iter().any(|id| new_sources.iter().any(|it| it == id));
        for ((vertex, output), appending) in new.outputs().into_iter().zip(&mut computed.appending) {
            let was_written = old_plan.outputs().iter().any(|(_, old)| old.place() == output.place());
            *appending = match new.result_keys(&vertex.node) {
                None if deployment.purpose == Purpose::Retry => Appending::Everything,
                _ if republish || !was_written || after_new_sources(&vertex.node) => Appending::Keyless,
                _ => Appending::Nothing,
            };
        }
        let (mut retries, mut retried) = (None, Vec::new());
        if deployment.purpose == Purpose::Retry {
            let (letters, ids) = self.recomputer.retriable_letters(topology, &new, reach).await?;
            let letters = retries.insert(Arc::new(letters)).clone();
            let is_retried = move |letter: &DeadLetter| {
                let again =
                    |(partition, offset)| !letters.nodes_of(partition, offset, letter.record.as_bytes()).is_empty();
                letter.partition.zip(letter.offset).is_none_or(again)
            };
            (computed.keeps_letter, retried) = (Box::new(is_retried), ids);
        } else {
            let reporting = Vec::from_iter(new.nodes.iter().map(|it| it.id.clone()).filter(|id| after_new_sources(id)));
            computed.keeps_letter = Box::new(move |letter| republish || reporting.contains(&letter.node));
        }
        let (old, computed, checkpoint_folder) = (old_plan, Some(computed), None);
        Ok(Rebuild {
            old_topology,
            old,
            new,
            deployment,
            reach,
            new_sources,
            retries,
            retried,
            computed,
            checkpoint_folder,
        })
    }

    /// Reads as far as the old version has come, while that keeps running. Gives `None` if beginning early would
    /// be of no use.
    pub(super) async fn begin_rebuild(&self, topology: &Topology, intent: &Intent) -> Result<Option<Rebuild>> {
        let Some(old) = self.store.last_checkpoint(&topology.settings.name).await? else { return Ok(None) };
        let mut rebuild = self.rebuild(topology, &old.body, intent).await?;
        if rebuild.is_on_flink(topology) || rebuild.reach.is_some_and(|reach| reach.follows_old_version) {
            return Ok(None);
        }
        let folder = rebuild.checkpoint_folder.insert(TempDir::new_in(&self.config.data_dir).map_err(Error::internal)?);
        let blobs: Arc<dyn Blobs> = Arc::new(Folder::open(folder.path())?);
        let job =
            self.jobs.job(topology, no_sink(), JobOptions { start: rebuild.deployment.start, bounded: true }).await?;
        rebuild.read(self, Job { blobs: Some(blobs), ..job }, &old.body.checkpoint, false).await?;
        Ok(Some(rebuild))
    }
}

impl Rebuild {
    fn is_on_flink(&self, topology: &Topology) -> bool {
        cluster_of(topology).or(cluster_of(&self.old_topology)).is_some()
    }

    fn scope(&self) -> Scope {
        self.reach.map_or(Scope::Live, |reach| Scope::From(reach.whole_from))
    }

    async fn read(&mut self, hosting: &Hosting, job: Job, until: &Checkpoint, takes_over: bool) -> Result<()> {
        let mut computed = self.computed.take().ok_or_else(|| Error::internal("a rebuild is used twice"))?;
        let (new_sources, retries) = (self.new_sources.clone(), self.retries.clone());
        let replaces = Some(Replaced { checkpoint: until.clone(), new_sources, takes_over, retries });
        let job = Job { scope: self.scope(), replaces, restore: computed.checkpoint.take(), paused: false, ..job };
        let results = async { hosting.recomputer.recompute(job, computed).await?.results().await };
        self.computed = Some(results.await.map_err(|error| Fault::from(error).context(message!("rebuild-failed")))?);
        Ok(())
    }

    /// Reads up to `old`, the old version's last checkpoint, and commits through `sink`. If either version runs on
    /// Flink, it gives the job back instead, to be run without state.
    pub async fn take_over(
        mut self,
        hosting: &Hosting,
        job: Job,
        mut sink: HostSink,
        old: &Checkpoint,
        fence: &Fence,
    ) -> Result<Option<Job>> {
        let topology = job.topology.clone();
        if self.is_on_flink(&topology) {
            self.clear_changed_outputs(hosting, &topology, fence).await?;
            return Ok(Some(Job { scope: self.scope(), sink: Box::new(sink), ..job }));
        }
        if let Some((folder, blobs)) = self.checkpoint_folder.take().zip(job.blobs.clone()) {
            let checkpoint = self.computed.as_ref().and_then(|computed| computed.checkpoint.clone());
            let files = checkpoint.unwrap_or_default().files;
            let copy = move || {
                let from = Folder::open(folder.path())?;
                files.iter().try_for_each(|name| blobs.put(name, vec![from.get(name)?.into()]))
            };
            blocking(copy).await??;
        }
        self.read(hosting, job, old, true).await?;
        let Some(Computed { mut difference, letters, checkpoint: Some(checkpoint), .. }) = self.computed.take() else {
            return Err(Error::Unavailable(message!("rebuild-stopped")));
        };
        let mut deletes = Deletes::new(&hosting.store, &self.old, &self.new, self.reach).await?;
        if !scope::has_read_again((&self.old_topology, old), (&topology, &checkpoint)) {
            deletes.forbid_all();
        }
        if self.deployment.purpose == Purpose::Retry {
            deletes.retain(|output| self.new.result_keys(&self.new.outputs()[output].0.node).is_some());
        }
        let written =
            difference.streams().into_iter().filter(|output| deletes.was_written(*output)).collect::<Vec<_>>();
        hosting
            .recomputer
            .add_barriers(&self.new, hosting.recomputer.add_standing(&mut difference, &self.new, written).await?)
            .await?;
        sink.replace_letters(self.retried, letters);
        let republish = self.deployment.republish || self.deployment.purpose == Purpose::Repair;
        blocking(move || {
            let mut write = |output, messages| sink.write(output, messages);
            difference
                .write_deletes(republish, |output, key| deletes.allows(output, key), &mut write)?
                .write(&mut write)?;
            sink.seal()?.commit(&checkpoint)
        })
        .await??;
        Ok(None)
    }

    /// A job on Flink publishes its results itself, and so cannot publish a difference. Where they are going to be other
    /// results, the old ones are deleted before it starts.
    async fn clear_changed_outputs(&self, hosting: &Hosting, topology: &Topology, fence: &Fence) -> Result<()> {
        let mut deletes = Deletes::new(&hosting.store, &self.old, &self.new, self.reach).await?;
        if !scope::reads_all_inputs_of(&self.old_topology, topology) {
            deletes.forbid_all();
        }
        let outputs = self.new.outputs();
        let is_changed = |output: &usize| {
            self.deployment.purpose == Purpose::Repair || !scope::has_same_keys(&self.old, &self.new, outputs[*output])
        };
        let mut difference = hosting.recomputer.nothing_computed(&self.new).difference;
        let changed =
            Vec::from_iter(difference.streams().into_iter().filter(|it| deletes.was_written(*it)).filter(is_changed));
        if changed.is_empty() {
            return Ok(());
        }
        let outdated = hosting.recomputer.add_standing(&mut difference, &self.new, changed).await?;
        let direct = hosting.jobs.direct_publisher(topology, fence).await?;
        blocking(move || {
            let mut write = |output, messages| direct.publish(output, messages).and_then(|()| direct.flush());
            difference.write_deletes(false, |output, key| deletes.allows(output, key), &mut write).map(drop)
        })
        .await??;
        hosting.recomputer.add_barriers(&self.new, outdated).await
    }
}
