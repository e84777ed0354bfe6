//! Alerts: one for each fault, from when it is seen until it is gone.

mod channels;
mod columns;
mod conditions;
mod dispatch;
mod faults;
mod findings;
mod rule_documents;
mod rules;
mod trends;
mod watcher;

use std::sync::Arc;

use tokio::sync::Notify;
use weir_model::{
    alert::{Alert, Silence, SilenceRequest},
    message::message,
    problem::Problem,
    time::DAY,
    units::Interval,
};
use weir_store::{Store, alerts::AlertFilter};

use crate::{
    Caller, Config, Error, Result, Role, area::area, audit::AuditLog, catalog::Catalog, cluster::Cluster,
    graph::Dependencies, live::Live, logs::Logs, metrics::Metrics, resolver::Resolver, secrets::Secrets,
};

const MAX_SILENCE: Interval = Interval(90 * DAY);

/// Requires the editor role in `project`, or an admin of the installation if there is no project.
fn require_editor(caller: &Caller, project: Option<&str>) -> Result<()> {
    project.map_or_else(|| caller.require_admin(), |project| caller.require(Role::Editor, project))
}

area! {
    /// Raises and resolves alerts, tells the channels, and keeps rules, silences and channels.
    pub struct Alerts {
        config: Arc<Config>,
        store: Store,
        secrets: Arc<Secrets>,
        audit: Arc<AuditLog>,
        live: Arc<Live>,
        resolver: Arc<Resolver>,
        catalog: Arc<Catalog>,
        logs: Arc<Logs>,
        metrics: Arc<Metrics>,
        dependencies: Arc<Dependencies>,
    }
    with {
        /// Wakes the task that tells the channels.
        changed: Notify = Notify::new(),
    }
}

impl Alerts {
    /// Has one node at a time watch for faults and tell the channels.
    pub(crate) fn start(self: &Arc<Self>, cluster: &Cluster) {
        cluster.singleton("alerts", self, watcher::run);
    }

    /// Shows alerts that have just changed on the open pages, and has the channels told.
    pub(crate) fn announce(&self, alerts: &[Alert]) {
        for alert in alerts {
            self.live.publish("alert", alert.project.as_deref(), alert);
            self.changed.notify_one();
        }
    }

    /// Newest first.
    pub async fn list(&self, caller: &Caller, filter: AlertFilter) -> Result<Vec<Alert>> {
        let projects: Vec<String> = caller.roles.keys().cloned().collect();
        Ok(self.store.alerts(&filter, (!caller.admin).then_some(&projects)).await?)
    }

    pub async fn acknowledge(&self, caller: &Caller, id: i64) -> Result<Alert> {
        self.take_on_alert(caller, id, false).await
    }

    /// Closes an alert by hand, as for a mismatch that will not be mended. A fault that is seen again opens a new one.
    pub async fn resolve(&self, caller: &Caller, id: i64) -> Result<Alert> {
        self.take_on_alert(caller, id, true).await
    }

    async fn take_on_alert(&self, caller: &Caller, id: i64, resolve: bool) -> Result<Alert> {
        let alert = self.store.alert(id).await?.ok_or_else(|| Error::not_found(message!("noun-alert"), id))?;
        require_editor(caller, alert.project.as_deref())?;
        let Some(alert) = self.store.acknowledge_alert(id, &caller.user, resolve).await? else { return Ok(alert) };
        self.announce(std::slice::from_ref(&alert));
        let action = if resolve { "alert.resolve" } else { "alert.acknowledge" };
        self.audit.record(caller, action, alert.project.as_deref(), &alert.subject, &format!("alert {id}")).await;
        Ok(alert)
    }

    /// The silences that are in force.
    pub async fn silences(&self, caller: &Caller) -> Result<Vec<Silence>> {
        let mut silences = self.store.silences().await?;
        silences.retain(|silence| {
            silence.project.as_ref().map_or(caller.admin, |project| caller.may(Role::Viewer, project))
        });
        Ok(silences)
    }

    pub async fn add_silence(&self, caller: &Caller, request: SilenceRequest) -> Result<Silence> {
        require_editor(caller, request.project.as_deref())?;
        if !(1..=MAX_SILENCE.0).contains(&request.length.0) {
            return Err(Problem::new(message!("silence-length-invalid"), message!("give-1ms-to", limit = MAX_SILENCE))
                .option("for")
                .into());
        }
        let silence = self.store.add_silence(&request, &caller.user).await?;
        let silence =
            silence.ok_or_else(|| Error::not_found(message!("noun-project"), request.project.unwrap_or_default()))?;
        self.audit
            .record(caller, "silence.add", silence.project.as_deref(), &silence.id.to_string(), &silence.comment)
            .await;
        Ok(silence)
    }

    pub async fn delete_silence(&self, caller: &Caller, id: i64) -> Result<()> {
        let silence = self.store.silences().await?.into_iter().find(|silence| silence.id == id);
        let silence = silence.ok_or_else(|| Error::not_found(message!("noun-silence"), id))?;
        require_editor(caller, silence.project.as_deref())?;
        self.store.delete_silence(id).await?;
        self.audit.record(caller, "silence.delete", silence.project.as_deref(), &id.to_string(), "").await;
        Ok(())
    }
}
