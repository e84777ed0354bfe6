//! The installation's one watcher. Each second it lists the faults that hold, opens an alert for one
//! that has held long enough, and resolves an alert whose fault has been seen to be gone long enough.

use std::{collections::HashMap, sync::Arc, time::Duration};

use chrono::{TimeDelta, Utc};
use weir_model::{
    alert::{AlertKind, SubjectType},
    time::{Millis, now},
};
use weir_store::alerts::{self, Identity};

use super::{
    Alerts,
    faults::{Faults, linger},
    findings::{Finding, Watched},
    rules::Rules,
};
use crate::{Caller, Result, cluster::Lease};

/// An open alert's message follows its fault at most this often.
const REWORD_EVERY: Millis = 10_000;
const STREAMS_EVERY: u64 = 5;
const TRIM_EVERY: u64 = 3600;
const KEPT: TimeDelta = TimeDelta::days(90);

#[derive(Default)]
struct Watcher {
    faults: Faults,
    rules: Rules,
    streams: Vec<crate::StreamInfo>,
    held_since: HashMap<Identity, Millis>,
    /// For each open alert, when its fault was last seen and when its message was last written.
    open: HashMap<Identity, (Millis, Millis)>,
}

pub(super) async fn run(alerts: Arc<Alerts>, lease: Lease) {
    let watch = async {
        let mut watcher = Watcher::default();
        for round in 0u64.. {
            if let Err(error) = watcher.look(&alerts, &lease, round).await {
                tracing::debug!("watching for faults: {error}");
            }
            tokio::time::sleep(Duration::from_secs(1)).await;
        }
    };
    lease.over.run_until_cancelled(async { tokio::join!(watch, super::dispatch::run(&alerts, &lease)) }).await;
}

impl Watcher {
    async fn look(&mut self, alerts: &Arc<Alerts>, lease: &Lease, round: u64) -> Result<()> {
        let store = &alerts.store;
        if round.is_multiple_of(TRIM_EVERY) {
            store.trim_alerts_and_replays(Utc::now() - KEPT).await?;
        }
        if round.is_multiple_of(STREAMS_EVERY) || self.streams.is_empty() {
            self.streams = store.streams().await?;
        }
        let watched = Watched { topologies: store.topologies().await?, mappings: store.mappings().await? };
        let (rules, mut open) = (store.alert_rules().await?, store.open_alerts().await?);
        // A reconciliation's runs raise and resolve its alerts, so the watcher leaves them alone.
        open.retain(|alert| alert.subject_type != SubjectType::Reconciliation);
        let (at, overview) = (now(), alerts.metrics.overview(&Caller::system()).await?);
        let mut findings = self.faults.find(at, &overview, &watched, &self.streams);
        findings.extend(self.rules.find(alerts, rules, &watched));

        let identities = open.iter().map(Identity::from);
        self.open = identities
            .map(|identity| (identity.clone(), self.open.get(&identity).copied().unwrap_or((at, at))))
            .collect();
        let held_since = std::mem::take(&mut self.held_since);
        let mut raised = Vec::new();
        for Finding { sighting, hold } in findings {
            let identity = sighting.identity.clone();
            let since = held_since.get(&identity).copied().unwrap_or(at);
            match self.open.get_mut(&identity) {
                Some((seen, worded)) => {
                    *seen = at;
                    let same =
                        open.iter().any(|alert| alert.message == sighting.message && Identity::from(alert) == identity);
                    if !same && at - *worded >= REWORD_EVERY {
                        *worded = at;
                        raised.push(sighting);
                    }
                }
                None if at - since >= hold => raised.push(sighting),
                None => {}
            }
            self.held_since.insert(identity, since);
        }
        // An alert stays open while its fault cannot be ruled out. After a restart it takes a while to see a fault
        // again.
        for (identity, (seen, _)) in &mut self.open {
            let is_undecided = match identity.kind {
                AlertKind::Rule => self.rules.is_undecided(identity),
                _ => self.faults.is_undecided(identity, &watched),
            };
            if is_undecided {
                *seen = at;
            }
        }
        let gone = self.open.iter().filter(|(identity, (seen, _))| at - seen >= linger(identity.kind));
        let gone: Vec<&Identity> = gone.map(|(identity, _)| identity).collect();
        if raised.is_empty() && gone.is_empty() {
            return Ok(());
        }

        let (mut tx, mut changed) = (store.fenced(&lease.fence).await?, Vec::new());
        for sighting in &raised {
            changed.push(alerts::raise(&mut tx, sighting, None).await?);
        }
        for identity in gone {
            changed.extend(alerts::resolve(&mut tx, identity, None).await?);
        }
        weir_store::commit(tx).await?;
        alerts.announce(&changed);
        Ok(())
    }
}
