//! Reconciliations: whether the real-time figures equal the offline ones, and mending them where not.

mod cells;
mod chart;
mod check;
mod compare;
mod cron;
mod document;
mod provenance;
mod recomputed;
mod schedule;
mod sides;
mod verdict;

use std::sync::Arc;

use chrono::Utc;
use serde_json::Value;
use tokio::sync::Semaphore;
use weir_model::{
    alert::AlertKind,
    engine::{Range, Toolkit},
    message::message,
    period::Period,
    problem::Problem,
    reconciliation::{Check, CheckRequest, Reconciliation, SavedReconciliation, Trigger},
    replay::{Moment, Replay, ReplayRequest},
    time::{Tz, parse_date},
    topology::Zone,
};
use weir_store::{Store, Tx, alerts, reconciliations, replays};

use crate::{
    Caller, Config, Error, Result, Role, alerts::Alerts, area::area, audit::AuditLog, catalog::Catalog, check_name,
    cluster::Cluster, documents::read_named, jobs::Jobs, live::Live, logs::Logs, metrics::Metrics, ranges,
    recompute::Recomputer, replay::Replays, resolver::Resolver,
};

/// How many of a run's differences a read gives. The export has all that are kept.
const SHOWN_DIFFERENCES: usize = 1000;
const MAX_CHECKS_AT_ONCE: usize = 4;

area! {
    /// Saves reconciliations, runs them, and starts their repairs.
    pub struct Reconciliations {
        config: Arc<Config>,
        store: Store,
        toolkit: Arc<dyn Toolkit>,
        audit: Arc<AuditLog>,
        live: Arc<Live>,
        resolver: Arc<Resolver>,
        catalog: Arc<Catalog>,
        logs: Arc<Logs>,
        metrics: Arc<Metrics>,
        jobs: Arc<Jobs>,
        recomputer: Arc<Recomputer>,
        alerts: Arc<Alerts>,
        replays: Arc<Replays>,
    }
    with {
        /// Only a few checks run at once on a node, which bounds the memory that they take together.
        turns: Semaphore = Semaphore::new(MAX_CHECKS_AT_ONCE),
    }
}

fn zone_of(document: &Reconciliation) -> Tz {
    document.timezone.map_or(Tz::UTC, |zone| zone.0)
}

fn range_of(request: &CheckRequest, zone: Tz, window: Period) -> Result<Range, Problem> {
    match request {
        CheckRequest { from, to, date: None } => ranges::requested(from.as_ref(), to.as_ref(), zone, window),
        CheckRequest { from: None, to: None, date: Some(date) } => {
            let unread = || {
                Problem::new(message!("date-invalid", date = format!("{date:.100}")), message!("write-date"))
                    .option("date")
            };
            Ok(ranges::day_range(zone, parse_date(zone, date).ok_or_else(unread)?))
        }
        _ => Err(Problem::new(message!("range-given-twice"), message!("give-date-or-range")).option("date")),
    }
}

fn shortened(mut check: Check) -> Check {
    check.outcome.rows.truncate(SHOWN_DIFFERENCES);
    check
}

/// Queues the replay, and has a new run follow it.
async fn queue_repair(tx: &mut Tx, check: i64, replay: &Replay) -> Result<Replay> {
    let replay = replays::add(tx, replay).await?;
    reconciliations::await_replay(tx, check, replay.id).await?;
    Ok(replay)
}

impl Reconciliations {
    /// Has one node at a time run the schedules.
    pub(crate) fn start(self: &Arc<Self>, cluster: &Cluster) {
        cluster.singleton("schedules", self, schedule::run);
    }

    pub async fn list(&self, caller: &Caller) -> Result<Vec<SavedReconciliation>> {
        let mut saved = self.store.reconciliations(None).await?;
        saved.retain(|saved| caller.may(Role::Viewer, &saved.document.project));
        Ok(saved)
    }

    pub async fn get(&self, caller: &Caller, name: &str) -> Result<SavedReconciliation> {
        self.reconciliation_for(caller, Role::Viewer, name).await
    }

    async fn reconciliation_for(&self, caller: &Caller, role: Role, name: &str) -> Result<SavedReconciliation> {
        let saved = self
            .store
            .reconciliations(Some(name))
            .await?
            .pop()
            .ok_or_else(|| Error::not_found(message!("noun-reconciliation"), name))?;
        caller.require(role, &saved.document.project)?;
        Ok(saved)
    }

    pub async fn save(&self, caller: &Caller, name: &str, document: Value) -> Result<SavedReconciliation> {
        let before = self.store.reconciliations(Some(name)).await?.pop();
        if let Some(before) = &before {
            caller.require(Role::Editor, &before.document.project)?;
        }
        let names_project = document.get("project").is_some();
        let (mut document, mut problems): (Reconciliation, _) =
            read_named(message!("noun-reconciliation"), name, document, &["next_run_at", "last_run"])?;
        let topology = document.topology.as_ref().or(document.offline.recompute.as_ref().map(|it| &it.topology));
        if let Some(topology) = topology.filter(|_| !names_project)
            && let Some(info) = self.store.topology(topology).await?
        {
            document.project = info.project;
        }
        check_name(message!("noun-project"), &document.project)?;
        caller.require(Role::Editor, &document.project)?;
        // The zone defaults to that of the mapping which fills the table, since it writes local times in that zone.
        let filling = self.mappings_into(&document).await?.into_iter().find_map(|it| it.mapping.timezone);
        document.timezone.get_or_insert(filling.unwrap_or(Zone(self.config.timezone)));
        let next_run_at =
            schedule::next_run(&document, Utc::now()).map_err(|problem| problems.push(problem)).unwrap_or_default();
        self.check_document(caller, &document, problems).await?;
        if before.as_ref().is_none_or(|before| before.document != document) {
            let mut tx = self.store.begin().await?;
            reconciliations::save(&mut tx, &document, next_run_at).await?;
            weir_store::commit(tx).await?;
            self.audit.record(caller, "reconciliation.save", Some(&document.project), name, "").await;
        }
        if let Some(moved) = before.filter(|before| before.document.project != document.project) {
            self.resolve_alerts_of(&moved.document).await?;
        }
        self.get(caller, name).await
    }

    /// Its runs go with it, and its alerts resolve.
    pub async fn delete(&self, caller: &Caller, name: &str) -> Result<()> {
        let document = self.reconciliation_for(caller, Role::Editor, name).await?.document;
        self.store.delete_reconciliation(name).await?;
        self.resolve_alerts_of(&document).await?;
        self.audit.record(caller, "reconciliation.delete", Some(&document.project), name, "").await;
        Ok(())
    }

    async fn resolve_alerts_of(&self, document: &Reconciliation) -> Result<()> {
        let (mut tx, mut resolved) = (self.store.begin().await?, Vec::new());
        for kind in [AlertKind::Mismatch, AlertKind::CheckFailing] {
            resolved.extend(alerts::resolve(&mut tx, &check::identity(kind, document), None).await?);
        }
        weir_store::commit(tx).await?;
        self.alerts.announce(&resolved);
        Ok(())
    }

    pub async fn run(self: &Arc<Self>, caller: &Caller, name: &str, request: CheckRequest) -> Result<Check> {
        let document = self.reconciliation_for(caller, Role::Editor, name).await?.document;
        let range = range_of(&request, zone_of(&document), self.window_of(&document).await)?;
        self.audit.record(caller, "reconciliation.run", Some(&document.project), name, "").await;
        // A long run is finished and recorded even if its caller stops waiting.
        let reconciliations = self.clone();
        let run = tokio::spawn(async move { reconciliations.check_now(&document, range, Trigger::Manual).await });
        run.await.map_err(Error::internal)?.map(shortened)
    }

    /// Newest first, without their rows and series.
    pub async fn checks(&self, caller: &Caller, name: &str) -> Result<Vec<Check>> {
        self.get(caller, name).await?;
        Ok(self.store.checks(name).await?)
    }

    pub async fn read_check(&self, caller: &Caller, name: &str, id: i64) -> Result<Check> {
        self.whole_check(caller, Role::Viewer, name, Some(id)).await.map(shortened)
    }

    async fn whole_check(&self, caller: &Caller, role: Role, name: &str, id: Option<i64>) -> Result<Check> {
        self.reconciliation_for(caller, role, name).await?;
        self.store.check(name, id).await?.ok_or_else(|| Error::NotFound(message!("run-unknown", name)))
    }

    /// A run's differences as a table with a header.
    pub async fn differences(&self, caller: &Caller, name: &str, id: i64) -> Result<Vec<Vec<String>>> {
        let rows = self.whole_check(caller, Role::Viewer, name, Some(id)).await?.outcome.rows;
        let first = rows.first();
        let keys = first.into_iter().flat_map(|row| row.key.keys().cloned());
        let columns: Vec<&String> = first
            .and_then(|row| row.realtime.as_ref().or(row.offline.as_ref()))
            .into_iter()
            .flat_map(|it| it.keys())
            .collect();
        let sides = columns.iter().flat_map(|column| compare::SIDES.map(|side| format!("{column} ({side})")));
        let header = ["difference".to_owned()].into_iter().chain(keys).chain(sides).collect();
        let lines = rows.iter().map(|row| {
            let kind = serde_json::json!(row.kind).as_str().map(str::to_owned);
            let values = columns
                .iter()
                .flat_map(|column| [&row.realtime, &row.offline].map(|side| side.as_ref()?.get(*column)?.clone()));
            [kind].into_iter().chain(row.key.values().cloned()).chain(values).map(Option::unwrap_or_default).collect()
        });
        Ok([header].into_iter().chain(lines).collect())
    }

    /// Replays the range in which a run, by default the newest, found differences. A new run follows.
    pub async fn repair(&self, caller: &Caller, name: &str, id: Option<i64>) -> Result<Replay> {
        let check = self.whole_check(caller, Role::Editor, name, id).await?;
        if let Some((repair, id)) = check.outcome.repair.as_ref().zip(check.replay)
            && let Some(unfinished) = self.store.replay(&repair.topology, id).await?.filter(|it| !it.status.is_over())
        {
            return Ok(unfinished);
        }
        let replay = self.accept_repair(caller, &check).await?;
        let mut tx = self.store.begin().await?;
        let replay = queue_repair(&mut tx, check.id, &replay).await?;
        weir_store::commit(tx).await?;
        self.replays.announce(caller, "replay.start", &replay).await;
        Ok(replay)
    }

    async fn accept_repair(&self, caller: &Caller, check: &Check) -> Result<Replay> {
        let Some(repair) = &check.outcome.repair else {
            return Err(Error::Conflict(match check.outcome.rows.is_empty() {
                true => message!("nothing-to-repair"),
                false => message!("repair-topology-unknown"),
            }));
        };
        let [from, to] = [repair.from, repair.to].map(|time| Some(Moment::Millis(time.timestamp_millis())));
        let request = ReplayRequest {
            from,
            to,
            delete_missing: check.outcome.extra > 0,
            rate: None,
            output: repair.output.clone(),
        };
        self.replays.accept(caller, &repair.topology, request, true).await
    }
}
