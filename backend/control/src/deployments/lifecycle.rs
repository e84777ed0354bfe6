//! Deploy, kill, deactivate, activate and rebalance. Each checks what it can, writes what is wanted, and
//! waits a while for the holder's answer, so that the status which it returns is usually the final one.

use std::time::Duration;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    engine::{Start, StateCompatibility},
    message::{Message, message},
    problem::Problem,
    replay::ReplayStatus,
    topology::Topology,
    variables::Variables,
};
use weir_store::{
    signals::Signal,
    topologies::{self, Deployment, Intent, Purpose, WORK, Wanted, owner},
    work::{self, Work},
};

use super::{
    Deployments,
    edits::{StateChoice, read_start, renames},
    impact::changed_encodings,
};
use crate::{
    Caller, Error, Rebalance, Result, Role, Status, TopologyInfo, Version,
    catalog::as_deployed,
    cluster::{STOP_DEADLINE, placement},
    dead_letters::Retried,
    engines::{cluster_of, slots_of},
    live,
};

const SETTLE_DEADLINE: Duration = STOP_DEADLINE.saturating_add(Duration::from_secs(5));
/// In case a signal is lost.
const SETTLE_POLL: Duration = Duration::from_millis(250);

/// The remedy to offer when a total or a join cannot be computed again, because some of its input has expired.
pub(crate) const LOST_HISTORY: Message = message!("only-partial-reset-starts");

/// A request to run a version of a topology.
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Deploy {
    /// Default: the newest.
    pub version: Option<i32>,
    /// Refuses unless this is the version that was deployed last; 0 stands for none.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub replaces: Option<i32>,
    #[serde(default)]
    pub state: StateChoice,
    /// Where sources without a stored offset begin: `earliest`, `latest` or a timestamp. Default: as each source says.
    pub start: Option<String>,
    /// With `state: reset`: input that the old version had read gives its appended rows and dead letters again.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub republish: bool,
    /// With `state: reset`: state that needs the whole history may be rebuilt from a part of it.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub accept_partial: bool,
    /// Goes on from the oldest records that are left, where some expired before they were read. The state is kept.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub skip_gap: bool,
    /// For the newest version: values in place of the project's variables.
    #[serde(default, skip_serializing_if = "Variables::is_empty")]
    pub variables: Variables,
}

/// A request to stop a topology.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Kill {
    /// First closes every open window. The next deploy then needs `state: reset`.
    #[serde(default)]
    pub drain: bool,
}

#[derive(Serialize)]
#[serde(untagged)]
enum Action {
    Deploy(Deploy),
    Kill(Kill),
    Deactivate,
    Activate,
    Rebalance {
        #[serde(flatten)]
        wanted: Rebalance,
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        reset: bool,
    },
    /// The running version, from all its input.
    Rebuild(Purpose),
}

/// What is wanted after an action.
struct Decision {
    wanted: Wanted,
    deployment: Deployment,
    /// For a deploy: the version that it starts.
    version: Option<Version>,
}

impl Deployments {
    pub async fn deploy(&self, caller: &Caller, name: &str, deploy: Deploy) -> Result<TopologyInfo> {
        self.act(caller, name, "topology.deploy", Action::Deploy(deploy)).await
    }

    pub async fn kill(&self, caller: &Caller, name: &str, kill: Kill) -> Result<TopologyInfo> {
        self.act(caller, name, "topology.kill", Action::Kill(kill)).await
    }

    pub async fn deactivate(&self, caller: &Caller, name: &str) -> Result<TopologyInfo> {
        self.act(caller, name, "topology.deactivate", Action::Deactivate).await
    }

    pub async fn activate(&self, caller: &Caller, name: &str) -> Result<TopologyInfo> {
        self.act(caller, name, "topology.activate", Action::Activate).await
    }

    /// Overrides the parallelism until another version is deployed.
    /// It adds to earlier overrides, or with `reset` replaces them.
    pub async fn rebalance(&self, caller: &Caller, name: &str, wanted: Rebalance, reset: bool) -> Result<TopologyInfo> {
        self.act(caller, name, "topology.rebalance", Action::Rebalance { wanted, reset }).await
    }

    /// Sends the stored letters through the version that runs, by a rebuild. One that fails again stays.
    pub async fn retry_dead_letters(&self, caller: &Caller, name: &str) -> Result<Retried> {
        self.catalog.topology_for(caller, Role::Editor, name).await?;
        let ((_, topology), intent) = (self.catalog.deployed_topology(name).await?, self.catalog.intent(name).await?);
        let (plan, checkpoint) = (
            self.catalog.plan_of(&topology).await?,
            self.catalog.stored_state(name, &intent).await?.unwrap_or_default(),
        );
        let reach = self.recomputer.reach(&topology, Some(Start::Earliest), (&plan, &checkpoint), &intent).await?;
        let ids = self.recomputer.retriable_letters(&topology, &plan, reach).await?.1;
        // Nothing is retried on Flink, where a job cannot tell the letters' rows from those it has already published.
        let retried = if cluster_of(&topology).is_none() { ids.len() as u64 } else { 0 };
        if retried > 0 {
            self.rebuild_for(caller, name, Purpose::Retry).await?;
        }
        let remaining = self.store.dead_letter_counts(&owner(name)).await?.iter().map(|it| it.count).sum();
        Ok(Retried { retried, remaining })
    }

    /// Rebuilds the state of the version that runs, and gives the lineage of the checkpoint that will end that.
    pub(crate) async fn rebuild_for(&self, caller: &Caller, name: &str, purpose: Purpose) -> Result<i64> {
        let label = if purpose == Purpose::Retry { "topology.retry" } else { "topology.repair" };
        self.act(caller, name, label, Action::Rebuild(purpose)).await?;
        Ok(self.catalog.intent(name).await?.deployment.unwrap_or_default().lineage)
    }

    /// Refuses a rebuild that would leave wrong figures, in the topology's own results or after them.
    pub(crate) async fn require_rebuildable(
        &self,
        topology: &Topology,
        start: Option<Start>,
        if_partial: Option<Message>,
    ) -> Result<()> {
        let replays = self.store.unfinished_replays(&topology.settings.name).await?;
        if replays.iter().any(|replay| replay.status == ReplayStatus::Publishing && !replay.rebuilds) {
            return Err(Error::Conflict(message!("replay-publishing")));
        }
        if let Some(remedy) = if_partial {
            self.recomputer.require_whole_history(topology, start, remedy).await?;
        }
        let problems = self.double_counts(&self.catalog.plan_of(topology).await?).await?;
        if problems.is_empty() { Ok(()) } else { Err(problems.into()) }
    }

    async fn act(&self, caller: &Caller, name: &str, label: &str, action: Action) -> Result<TopologyInfo> {
        // If another action is stored first, this one is decided again from the new state.
        loop {
            let info = self.catalog.topology_for(caller, Role::Editor, name).await?;
            let intent = self.catalog.intent(name).await?;
            let Some(Decision { wanted, deployment, version }) = self.decide(caller, &info, &intent, &action).await?
            else {
                return Ok(info);
            };
            let topology = match &version {
                _ if wanted == Wanted::Stopped => None,
                Some(version) => Some(as_deployed(version, &info.project, &deployment.rebalance)?),
                None => Some(self.catalog.topology_as_deployed(name, &info.project, &deployment).await?),
            };
            let slots = match topology {
                Some(topology) => self.admit(caller, &info, &intent, (topology, &deployment), &action).await?,
                None => 0,
            };
            if let Some(version) = &version {
                self.editor.require_passing_tests(version).await?;
            }
            let mut tx = self.store.begin().await?;
            // Only a deploy that is accepted saves the version that new values make.
            if let Some(unsaved) = version.filter(|it| it.version > info.version)
                && !topologies::add_version(&mut tx, name, &info.project, &unsaved).await?
            {
                continue;
            }
            if topologies::intend(&mut tx, name, intent.generation, wanted, &deployment).await? {
                work::want(&mut tx, &Work { slots, ..Work::new(WORK, name).project(&info.project) }).await?;
                let known = intent.deployment.as_ref().map_or(&[][..], |before| &before.skipped);
                let gaps = deployment.skipped.iter().filter(|gap| !known.contains(gap));
                let gaps = gaps.map(|gap| message!("and-gap", gap)).collect::<Vec<_>>();
                let (has_gaps, gaps) = (!gaps.is_empty(), Message::join(&gaps, Message::and));
                if has_gaps {
                    topologies::record_failure(&mut tx, name, &message!("results-lack-expired", gaps)).await?;
                }
                weir_store::commit(tx).await?;
                let options =
                    serde_json::to_string(&action).ok().filter(|options| options != "null").unwrap_or_default();
                self.audit
                    .record(
                        caller,
                        label,
                        Some(&info.project),
                        name,
                        format!("version {} {options}{gaps}", deployment.version).trim(),
                    )
                    .await;
                return self.settled(caller, name).await;
            }
        }
    }

    /// Works out what is wanted of the topology after `action`, or `None` if the action changes nothing.
    async fn decide(
        &self,
        caller: &Caller,
        info: &TopologyInfo,
        intent: &Intent,
        action: &Action,
    ) -> Result<Option<Decision>> {
        let mut deployment = intent.deployment.clone().unwrap_or_default();
        let loaded = matches!(intent.wanted, Wanted::Running | Wanted::Inactive);
        let wanted = match action {
            Action::Deploy(deploy) => {
                let version =
                    self.topologies.version_to_deploy(caller, info, deploy.version, &deploy.variables).await?;
                let deployment = self.deployment(info, intent, deploy, &version).await?;
                return Ok(Some(Decision { wanted: Wanted::Running, deployment, version: Some(version) }));
            }
            Action::Kill(Kill { drain: true }) if intent.deployment.is_some() => Wanted::Drained,
            Action::Kill(_) if intent.wanted == Wanted::Stopped && !info.pending => return Ok(None),
            Action::Kill(_) => Wanted::Stopped,
            _ if !loaded => return Err(Error::Conflict(message!("topology-stopped", name = info.name))),
            Action::Rebuild(purpose) => {
                if self.catalog.stored_state(&info.name, intent).await?.is_none() {
                    return Err(Error::Conflict(message!("topology-starting", name = info.name)));
                }
                let topology = self.catalog.topology_as_deployed(&info.name, &info.project, &deployment).await?;
                self.require_rebuildable(&topology, Some(Start::Earliest), Some(LOST_HISTORY)).await?;
                let (lineage, start) = (deployment.lineage + 1, Some(Start::Earliest));
                deployment = Deployment { lineage, start, republish: false, purpose: *purpose, ..deployment };
                intent.wanted
            }
            Action::Deactivate => Wanted::Inactive,
            Action::Activate => Wanted::Running,
            Action::Rebalance { wanted: Rebalance { parallelism, nodes }, reset } => {
                if *reset {
                    deployment.rebalance = Rebalance::default();
                }
                deployment.rebalance.parallelism = parallelism.or(deployment.rebalance.parallelism);
                deployment.rebalance.nodes.extend(nodes.clone());
                intent.wanted
            }
        };
        Ok(Some(Decision { wanted, deployment, version: None }))
    }

    async fn deployment(
        &self,
        info: &TopologyInfo,
        intent: &Intent,
        deploy: &Deploy,
        next: &Version,
    ) -> Result<Deployment> {
        let (before, version) = (intent.deployment.clone().unwrap_or_default(), next.version);
        if deploy.replaces.is_some_and(|expected| expected != before.version) {
            let (name, deployed) = (&info.name, before.version);
            return Err(Error::Conflict(message!("deployed-meanwhile", version = deployed, name)));
        }
        let same = before.version == version;
        let rebalance = if same { before.rebalance.clone() } else { Rebalance::default() };
        let mut deployment = Deployment { version, rebalance, skipped: Vec::new(), ..before.clone() };
        let topology = as_deployed(next, &info.project, &deployment.rebalance)?;
        deployment.start = read_start(deploy.start.as_deref(), topology.zone())?;
        let plan = self.catalog.plan_of(&topology).await?;
        let mut problems = self.key_collisions(&plan).await?;
        if intent.deployment.is_some() && !same && plan.problems.is_empty() {
            let old = self.catalog.plan_of_version(&info.name, &info.project, before.version).await?;
            deployment.renames = renames(deployment.renames, &old, &plan);
            problems.extend(self.breakages(&old, (&topology, &plan), &deployment.renames).await?);
        }
        if !problems.is_empty() {
            return Err(problems.into());
        }
        if deploy.state == StateChoice::Reset {
            if deploy.skip_gap {
                return Err(Problem::new(message!("reset-skips-gaps"), message!("remove-it"))
                    .option("skip_gap")
                    .into());
            }
            if self.store.last_checkpoint(&info.name).await?.is_some() {
                let remedy = message!("start-earliest-or-accept");
                self.require_rebuildable(&topology, deployment.start, (!deploy.accept_partial).then_some(remedy))
                    .await?;
            }
            let (lineage, republish) = (before.lineage + 1, deploy.republish);
            return Ok(Deployment { lineage, republish, purpose: Purpose::Reset, ..deployment });
        }
        if deploy.republish {
            return Err(Problem::new(message!("only-rebuild-rereads"), message!("add-reset"))
                .option("republish")
                .into());
        }
        let stored = self.catalog.stored_state(&info.name, intent).await?;
        deployment.skipped =
            if deploy.skip_gap { self.gaps(&topology, stored.as_ref()).await? } else { before.skipped };
        // An earlier deploy's `start` still applies until a checkpoint has recorded offsets.
        deployment.start = deployment.start.or(before.start.filter(|_| same || stored.is_none()));
        if let Some(checkpoint) = stored {
            let all_known = topology.sources().all(|(id, _)| checkpoint.offsets.contains_key(id));
            let node_states = self.node_states(&topology, checkpoint).await?;
            if node_states.iter().any(|state| state.compatibility == StateCompatibility::Changed) {
                return Err(Error::NeedsReset(node_states));
            }
            if deploy.start.is_some() && all_known && deployment.start != before.start {
                let message = message!("start-without-effect");
                return Err(Problem::new(message, message!("add-reset-to-rebuild")).option("start").into());
            }
        }
        Ok(deployment)
    }

    /// Checks that the deployment is sound and that some node has room for it, and gives its slots.
    async fn admit(
        &self,
        caller: &Caller,
        info: &TopologyInfo,
        intent: &Intent,
        (topology, deployment): (Topology, &Deployment),
        action: &Action,
    ) -> Result<i32> {
        let slots = slots_of(&topology);
        let checker = match action {
            Action::Deploy(_) => caller.clone(),
            // The caller's access is not checked again: the deploy has allowed the connections and streams.
            Action::Rebalance { .. } => Caller::system(),
            _ => return Ok(slots),
        };
        let ids = || topology.nodes.iter().map(|node| node.id());
        let strangers = deployment.rebalance.nodes.keys().filter(|id| !ids().any(|known| known == *id));
        let mut problems: Vec<Problem> =
            strangers.map(|id| Problem::unknown(message!("noun-node"), id, ids())).collect();
        problems.extend(self.topologies.check(&checker, topology.clone().into(), true).await?.problems);
        if let Action::Deploy(_) = action {
            problems.extend(self.topologies.outdated_sources(caller, &topology).await?);
            // Only a version that has come to a checkpoint has written anything.
            if let Some(last) = self.store.last_checkpoint(&info.name).await?
                && let before = (Deployment { version: last.body.version, ..Deployment::default() })
                && let Ok(before) = self.catalog.topology_as_deployed(&info.name, &info.project, &before).await
            {
                problems.extend(changed_encodings(&before, &topology));
            }
        }
        if !problems.is_empty() {
            return Err(problems.into());
        }
        let mut held = 0;
        if let Some(deployed) = intent.deployment.as_ref().filter(|_| intent.wanted != Wanted::Stopped) {
            held = slots_of(&self.catalog.topology_as_deployed(&info.name, &info.project, deployed).await?);
        }
        let (labels, work) = (self.access.project(caller, &info.project).await?.labels, topologies::owner(&info.name));
        let nodes = self.store.nodes().await?;
        let stays =
            nodes.iter().any(|node| node.work.contains(&work) && placement::fits(node, &labels, (slots - held).max(0)));
        let has_room = stays || placement::choose(&nodes, &labels, slots).is_some();
        if !has_room {
            let slots = if slots == 1 { message!("one-free-slot") } else { message!("free-slots", count = slots) };
            let labelled =
                if labels.is_empty() { Message::default() } else { message!("and-labels", labels = labels.join(", ")) };
            return Err(Error::Conflict(message!("no-node-has-room", slots, labels = labelled)));
        }
        Ok(slots)
    }

    /// Waits until the holder has acted on the last action, or a deadline has passed, and gives the status.
    async fn settled(&self, caller: &Caller, name: &str) -> Result<TopologyInfo> {
        let (mut signals, deadline) = (self.live.signals(), tokio::time::Instant::now() + SETTLE_DEADLINE);
        let awaited = Signal::Status(name.to_owned());
        loop {
            let info = self.catalog.topology_for(caller, Role::Viewer, name).await?;
            if (!info.pending && info.status != Status::Starting) || tokio::time::Instant::now() >= deadline {
                return Ok(info);
            }
            let signalled = async { while live::next(&mut signals).await.is_some_and(|signal| signal != awaited) {} };
            let _ = tokio::time::timeout(SETTLE_POLL, signalled).await;
        }
    }
}
