//! Alerts, with their rules, silences and channels.

use std::cmp::Reverse;

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use weir_control::{AlertFilter, StatusFilter, TopologyInfo};
use weir_model::alert::{Alert, AlertKind, AlertRule, SavedChannel, Silence, SubjectType};

use super::{PAGE_ROWS, older};
use crate::{
    page::{Page, Shown, show},
    session::Visit,
};

/// The first segment of the path to the page of an alert's subject.
pub fn section(alert: &Alert) -> &'static str {
    match alert.subject_type {
        SubjectType::Topology => "topologies",
        SubjectType::Mapping => "mappings",
        SubjectType::Reconciliation => "reconciliations",
        SubjectType::Stream => "streams",
        SubjectType::Machine => "machines",
    }
}

/// The filter for all open alerts. It asks for as many as a list may have, since they have no second page.
pub fn all_open() -> AlertFilter {
    AlertFilter { status: Some(StatusFilter::Open), limit: Some(i64::MAX), ..AlertFilter::default() }
}

/// One topology's alerts, the worst first. At equal severity, a stalled watermark or a growing backlog leads.
pub fn topology_alerts(alerts: &[Alert], topology: &TopologyInfo) -> Vec<Alert> {
    let is_its = |alert: &&Alert| {
        (alert.subject_type, &alert.subject, alert.project.as_ref())
            == (SubjectType::Topology, &topology.name, Some(&topology.project))
    };
    let mut own: Vec<Alert> = alerts.iter().filter(is_its).cloned().collect();
    own.sort_by_key(|alert| {
        let holds_all_up = matches!(alert.kind, AlertKind::WatermarkStalled | AlertKind::BacklogGrowing);
        Reverse((alert.severity, holds_all_up))
    });
    own
}

/// The query string of the alerts page: where the list of resolved alerts goes on.
#[derive(Deserialize)]
pub struct Paging {
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "alerts/list.html")]
struct AlertsPage {
    p: Page,
    open: Vec<Alert>,
    resolved: Vec<Alert>,
    older: Option<i64>,
}

pub async fn list(Visit { control, caller, p }: Visit, Query(Paging { before }): Query<Paging>) -> Shown {
    let past = AlertFilter {
        status: Some(StatusFilter::Resolved),
        before,
        limit: Some(PAGE_ROWS.into()),
        ..AlertFilter::default()
    };
    let (open, resolved) =
        tokio::try_join!(control.alerts.list(&caller, all_open()), control.alerts.list(&caller, past))?;
    show(AlertsPage { p, open, older: older(&resolved, |alert| alert.id), resolved })
}

#[derive(Template)]
#[template(path = "alerts/rules.html")]
struct RulesPage {
    p: Page,
    rules: Vec<AlertRule>,
}

pub async fn rules(Visit { control, caller, p }: Visit) -> Shown {
    show(RulesPage { p, rules: control.alerts.rules(&caller).await? })
}

#[derive(Template)]
#[template(path = "alerts/silences.html")]
struct SilencesPage {
    p: Page,
    silences: Vec<Silence>,
}

pub async fn silences(Visit { control, caller, p }: Visit) -> Shown {
    show(SilencesPage { p, silences: control.alerts.silences(&caller).await? })
}

#[derive(Template)]
#[template(path = "alerts/channels.html")]
struct ChannelsPage {
    p: Page,
    channels: Vec<SavedChannel>,
}

pub async fn channels(Visit { control, caller, p }: Visit) -> Shown {
    show(ChannelsPage { p, channels: control.alerts.channels(&caller).await? })
}
