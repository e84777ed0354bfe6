//! Replays: recomputing whole windows beside the live run, and writing them to the same keys.

mod recompute;
mod throttled;
mod worker;

use std::{sync::Arc, time::Duration};

use chrono::{DateTime, Utc};
use weir_model::{
    engine::{Range, ReplayPlan, Start},
    message::message,
    problem::Problem,
    replay::{Replay, ReplayProgress, ReplayRequest, ReplayStatus},
    time::{Millis, rfc3339},
    topology::Topology,
};
use weir_store::{Store, replays};

use crate::{
    Caller, Error, Result, Role,
    area::area,
    audit::AuditLog,
    catalog::Catalog,
    cluster::Cluster,
    deployments::{Deployments, LOST_HISTORY},
    jobs::Jobs,
    live::Live,
    logs::Logs,
    ranges::{self, utc},
    recompute::Recomputer,
    resolver::Resolver,
};

/// How many of a topology's replays may be unfinished.
const MAX_QUEUED: usize = 20;
/// How often to look for the checkpoint that closes a range. Results may be visible a moment before their checkpoint.
const SETTLE_ATTEMPTS: u32 = 8;
const SETTLE_PAUSE: Duration = Duration::from_millis(200);

fn range_of(replay: &Replay) -> Range {
    ranges::between(replay.from, replay.to)
}

area! {
    /// Accepts replays, and carries out those whose leases this node holds.
    pub struct Replays {
        store: Store,
        audit: Arc<AuditLog>,
        live: Arc<Live>,
        resolver: Arc<Resolver>,
        catalog: Arc<Catalog>,
        logs: Arc<Logs>,
        jobs: Arc<Jobs>,
        recomputer: Arc<Recomputer>,
        deployments: Arc<Deployments>,
    }
}

impl Replays {
    /// Has this node carry out the replays that it claims.
    pub(crate) fn start(self: &Arc<Self>, cluster: &Cluster) {
        cluster.supervise(replays::WORK, self, worker::work);
    }

    /// The newest, of one topology or of all that the caller may see.
    pub async fn list(&self, caller: &Caller, topology: Option<&str>) -> Result<Vec<Replay>> {
        if let Some(name) = topology {
            self.catalog.topology_for(caller, Role::Viewer, name).await?;
        }
        let mut replays = self.store.replays(topology).await?;
        replays.retain(|replay| caller.may(Role::Viewer, &replay.project));
        Ok(replays)
    }

    pub async fn get(&self, caller: &Caller, topology: &str, id: i64) -> Result<Replay> {
        self.catalog.topology_for(caller, Role::Viewer, topology).await?;
        self.store.replay(topology, id).await?.ok_or_else(|| Error::not_found(message!("noun-replay"), id))
    }

    pub async fn queue(&self, caller: &Caller, topology: &str, request: ReplayRequest) -> Result<Replay> {
        let replay = self.accept(caller, topology, request, false).await?;
        let mut tx = self.store.begin().await?;
        let replay = replays::add(&mut tx, &replay).await?;
        weir_store::commit(tx).await?;
        self.announce(caller, "replay.start", &replay).await;
        Ok(replay)
    }

    pub async fn cancel(&self, caller: &Caller, topology: &str, id: i64) -> Result<Replay> {
        self.catalog.topology_for(caller, Role::Editor, topology).await?;
        let replay = self.get(caller, topology, id).await?;
        match self.store.cancel_replay(id).await? {
            Some(cancelled) => {
                self.announce(caller, "replay.cancel", &cancelled).await;
                Ok(cancelled)
            }
            None if replay.status == ReplayStatus::Cancelled => Ok(replay),
            None => Err(Error::Conflict(message!("replay-past-cancelling"))),
        }
    }

    pub(crate) async fn announce(&self, caller: &Caller, action: &str, replay: &Replay) {
        self.live.publish("replay", Some(&replay.project), replay);
        let detail = format!("replay {} from {} to {}", replay.id, replay.from.to_rfc3339(), replay.to.to_rfc3339());
        self.audit.record(caller, action, Some(&replay.project), &replay.topology, &detail).await;
    }

    /// Checks a request and gives the replay to queue. With `repairs`, keyed results that have no time range, such as
    /// totals, are repaired by a rebuild.
    pub(crate) async fn accept(
        &self,
        caller: &Caller,
        name: &str,
        request: ReplayRequest,
        repairs: bool,
    ) -> Result<Replay> {
        let project = self.catalog.topology_for(caller, Role::Editor, name).await?.project;
        let (version, whole) = self.catalog.deployed_topology(name).await?;
        if request.rate == Some(0) {
            return Err(Problem::new(message!("replay-rate-zero"), message!("give-one-or-leave-out"))
                .option("rate")
                .into());
        }
        if self.store.unfinished_replays(name).await?.len() >= MAX_QUEUED {
            return Err(Error::TooMany(message!("too-many-replays", name, limit = MAX_QUEUED)));
        }
        let topology = if request.output.is_some() {
            self.catalog.narrowed(&whole, request.output.as_deref()).await?
        } else {
            whole.clone()
        };
        let window = self.catalog.longest_window(&topology, None).await?;
        let range = ranges::requested(request.from.as_ref(), request.to.as_ref(), whole.zone(), window)?;
        let plan = self.catalog.plan_of(&topology).await?;
        let has_keys = plan
            .outputs()
            .iter()
            .all(|(it, output)| it.input.iter().any(|input| !output.key_columns(input).is_empty()));
        let rebuilds = repairs && has_keys && !plan.has_ranges();
        if rebuilds {
            self.deployments.require_rebuildable(&whole, Some(Start::Earliest), Some(LOST_HISTORY)).await?;
        } else {
            self.require_settled(&topology, self.replay_plan(&topology, range).await?).await?;
            let double_counts = self.deployments.double_counts(&plan).await?;
            if !double_counts.is_empty() {
                return Err(double_counts.into());
            }
            if request.delete_missing {
                self.require_sole_writer(&topology, &whole).await?;
            }
        }
        Ok(Replay {
            id: 0,
            topology: name.to_owned(),
            project,
            version,
            from: utc(range.from),
            to: utc(range.to),
            delete_missing: request.delete_missing,
            rate: request.rate,
            output: request.output,
            rebuilds,
            status: ReplayStatus::Queued,
            progress: ReplayProgress::default(),
            error: None,
            created_by: caller.user.clone(),
            created_at: DateTime::<Utc>::default(),
            finished_at: None,
        })
    }

    /// Refuses a range with windows that are still open in the live run, which would later overwrite the replay's
    /// results.
    async fn require_settled(&self, topology: &Topology, plan: ReplayPlan) -> Result<()> {
        let mut watermark = None;
        for _ in 0..SETTLE_ATTEMPTS {
            watermark = self.catalog.settled_until(&topology.settings.name).await?.filter(|until| *until > Millis::MIN);
            if watermark.is_some_and(|until| until >= plan.settled_at) {
                return Ok(());
            }
            tokio::time::sleep(SETTLE_PAUSE).await;
        }
        let written = |instant| rfc3339(topology.zone(), instant);
        Err(Error::Conflict(message!(
            "range-still-open",
            settled_at = written(plan.settled_at),
            now = watermark.map_or(message!("no-watermark-yet"), |watermark| message!(
                "watermark-is",
                watermark = written(watermark)
            )),
        )))
    }

    /// Refuses if another output writes to a replayed stream, since `delete_missing` would delete that output's keys.
    async fn require_sole_writer(&self, replayed: &Topology, whole: &Topology) -> Result<()> {
        let others = self.store.deployed_topologies().await?;
        for writer in others.iter().filter(|other| other.settings.name != replayed.settings.name).chain([whole]) {
            let is_replayed =
                |id| writer.settings.name == replayed.settings.name && replayed.outputs().any(|it| it.0 == id);
            let shared = writer
                .outputs()
                .filter(|(id, _)| !is_replayed(*id))
                .find(|(_, theirs)| replayed.outputs().any(|(_, ours)| ours.place() == theirs.place()));
            if let Some((id, output)) = shared {
                let message =
                    message!("stream-has-other-writer", id, name = writer.settings.name, stream = output.stream);
                return Err(Problem::new(message, message!("leave-out-or-keys-deleted"))
                    .option("delete_missing")
                    .into());
            }
        }
        Ok(())
    }
}
