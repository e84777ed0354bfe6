//! The runs that nobody asks for: those on a schedule, and those that follow a repair.

use std::{collections::HashSet, sync::Arc, time::Duration};

use chrono::{DateTime, TimeDelta, Utc};
use futures::{StreamExt, future::BoxFuture, stream::FuturesUnordered};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    reconciliation::{Reconciliation, Trigger, Verdict},
};
use weir_store::reconciliations::Repaired;

use super::{Reconciliations, cron, zone_of};
use crate::{
    Result,
    cluster::Lease,
    ranges::{between, day_of, day_range, usual, utc},
};

const TICK: Duration = Duration::from_secs(1);
/// A scheduled run without a verdict is tried again this often, until the day ends.
const RETRY_AFTER: TimeDelta = TimeDelta::minutes(5);
/// How long the check after a repair waits for the mappings to deliver it.
const DELIVERY_TIMEOUT: Duration = Duration::from_secs(3600);

pub(super) fn next_run(document: &Reconciliation, after: DateTime<Utc>) -> Result<Option<DateTime<Utc>>, Problem> {
    let next = |schedule: &String| {
        cron::parse(schedule)?
            .find_next_occurrence(&after.with_timezone(&zone_of(document)), false)
            .map(|next| next.to_utc())
    };
    document.schedule.as_ref().map(next).transpose().map_err(|cause: croner::errors::CronError| {
        Problem::new(Message::verbatim(cause), message!("write-cron")).option("schedule")
    })
}

/// A piece of work stays due in the database until it is done, so another node takes it up after a crash.
pub(super) async fn run(reconciliations: Arc<Reconciliations>, lease: Lease) {
    let mut busy = HashSet::new();
    let mut running: FuturesUnordered<BoxFuture<(String, Result<()>)>> = FuturesUnordered::new();
    let mut tick = tokio::time::interval(TICK);
    tick.set_missed_tick_behavior(tokio::time::MissedTickBehavior::Delay);
    loop {
        tokio::select! {
            () = lease.over.cancelled() => return,
            Some((name, outcome)) = running.next() => {
                outcome.unwrap_or_else(|error| tracing::warn!("reconciling `{name}`: {error}"));
                busy.remove(&name);
            }
            _ = tick.tick() => {
                let reconciliations = &reconciliations;
                for repaired in reconciliations.store.repaired_checks().await.unwrap_or_default() {
                    let name = repaired.check.name.clone();
                    if busy.insert(name.clone()) {
                        running.push(Box::pin(async move { (name, check_again(reconciliations, repaired).await) }));
                    }
                }
                for (document, due) in reconciliations.store.due_reconciliations().await.unwrap_or_default() {
                    if busy.insert(document.name.clone()) {
                        let name = document.name.clone();
                        running.push(Box::pin(async move { (name, on_schedule(reconciliations, &document, due).await) }));
                    }
                }
            }
        }
    }
}

async fn on_schedule(reconciliations: &Reconciliations, document: &Reconciliation, due: DateTime<Utc>) -> Result<()> {
    let zone = zone_of(document);
    let day = day_of(zone, due.timestamp_millis());
    let range = usual(zone, due.timestamp_millis(), reconciliations.window_of(document).await);
    let check = reconciliations.check_now(document, range, Trigger::Schedule).await?;
    let undecided = matches!(check.outcome.status, Verdict::Inconclusive | Verdict::Error);
    let retry =
        Some(Utc::now() + RETRY_AFTER).filter(|retry| undecided && day_of(zone, retry.timestamp_millis()) == day);
    // After an outage every day that was missed gets one run, but no more.
    let next = next_run(document, Utc::now().min(utc(day_range(zone, day).to - 1))).unwrap_or_default();
    Ok(reconciliations.store.reschedule(&document.name, due, next.into_iter().chain(retry).min()).await?)
}

async fn check_again(reconciliations: &Reconciliations, Repaired { check, is_done }: Repaired) -> Result<()> {
    if let Some(saved) = reconciliations.store.reconciliations(Some(&check.name)).await?.pop().filter(|_| is_done) {
        // Whatever goes wrong here, the run meets it too and reports it.
        if let Ok(provenance) = reconciliations.provenance(&saved.document).await {
            let _ = reconciliations.undelivered(&provenance.mappings, DELIVERY_TIMEOUT).await;
        }
        reconciliations.check_now(&saved.document, between(check.from, check.to), Trigger::Repair).await?;
    }
    Ok(reconciliations.store.end_repair(&check).await?)
}
