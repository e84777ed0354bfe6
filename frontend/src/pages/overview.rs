//! The overview, the list of topologies, and a machine's charts.

use std::collections::{BTreeMap, HashMap};

use askama::Template;
use axum::extract::{Path, Query};
use serde::Deserialize;
use serde_json::{Value, json};
use weir_control::{NodeInfo, Overview, Project, Status, TopologyInfo};
use weir_model::{
    alert::Alert,
    message::message,
    sample::{MachineSample, TopologySample},
};

use super::alerts;
use crate::{
    page::{Page, Shown, show},
    session::Visit,
    widgets,
};

/// The overview shows this many topologies, those in trouble first.
const TOPOLOGIES_SHOWN: usize = 12;
const ALERTS_SHOWN: usize = 5;
const LINES_SHOWN: usize = 6;

struct Row {
    info: TopologyInfo,
    sample: Option<TopologySample>,
    sparkline: String,
    /// The worst of its open alerts.
    alert: Option<Alert>,
}

impl Row {
    /// The worst thing that is true of it.
    fn status(&self, p: &Page) -> widgets::Status {
        match (self.info.status, &self.alert) {
            (Status::Running, Some(alert)) => p.alert(alert),
            (Status::Running, None) if self.sample.as_ref().is_some_and(|it| it.bottleneck.is_some()) => {
                p.status("bottleneck")
            }
            (status, _) => p.status(status),
        }
    }
}

fn rows(topologies: Vec<TopologyInfo>, now: &mut Overview, open: &[Alert]) -> Vec<Row> {
    let mut samples: HashMap<_, _> = now.topologies.drain(..).map(|sample| (sample.name.clone(), sample)).collect();
    let row = |info: TopologyInfo| {
        let sample = samples.remove(&info.name).filter(|_| matches!(info.status, Status::Running | Status::Inactive));
        let rates = now.sparklines.get(&info.name).filter(|_| sample.is_some()).into_iter().flatten();
        let sparkline = rates.map(|rate| format!("{rate:.0}")).collect::<Vec<_>>().join(",");
        Row { sparkline, alert: alerts::topology_alerts(open, &info).into_iter().next(), sample, info }
    };
    topologies.into_iter().map(row).collect()
}

fn machine_status(node: &NodeInfo) -> &'static str {
    match (node.alive, node.draining) {
        (false, _) => "lost",
        (true, true) => "draining",
        (true, false) => "running",
    }
}

#[derive(Template)]
#[template(path = "overview.html")]
struct OverviewPage {
    p: Page,
    rows: Vec<Row>,
    /// The last minute of the busiest topologies.
    traffic: BTreeMap<String, Vec<f64>>,
    total: usize,
    running: usize,
    rate: f64,
    backlog: Option<u64>,
    slots_used: i32,
    /// Absent unless every machine has a cap.
    slots: Option<i32>,
    alerts: Vec<Alert>,
    /// Each with its number of topologies.
    projects: Vec<(Project, usize)>,
    machines: Vec<(NodeInfo, Option<MachineSample>)>,
}

pub async fn overview(Visit { control, caller, p }: Visit) -> Shown {
    let (topologies, mut now, projects, nodes, alerts) = tokio::try_join!(
        control.topologies.list(&caller),
        control.metrics.overview(&caller),
        control.access.projects(&caller),
        control.cluster.nodes(&caller),
        control.alerts.list(&caller, alerts::all_open()),
    )?;
    let mut rows = rows(topologies, &mut now, &alerts);
    rows.sort_by_key(|row| {
        let is_failing = matches!(row.info.status, Status::Failed | Status::Restarting);
        std::cmp::Reverse((is_failing, row.alert.as_ref().map(|alert| alert.severity), row.sample.is_some()))
    });
    let samples = || rows.iter().filter_map(|row| row.sample.as_ref());
    let alive = || nodes.iter().filter(|node| node.alive);
    let size = |project: &Project| rows.iter().filter(|row| row.info.project == project.name).count();
    let sample = |node: &NodeInfo| now.machines.iter().find(|machine| machine.name == node.name).cloned();
    let mut busiest: Vec<_> = now.sparklines.into_iter().collect();
    busiest.sort_by_cached_key(|(_, rates)| std::cmp::Reverse(rates.iter().sum::<f64>() as u64));
    show(OverviewPage {
        p,
        traffic: busiest.into_iter().take(LINES_SHOWN).collect(),
        total: rows.len(),
        running: rows.iter().filter(|row| row.info.status == Status::Running).count(),
        rate: samples().fold(0.0, |sum, sample| sum + sample.rows_in_rate),
        backlog: samples().map(|sample| sample.backlog).sum(),
        slots_used: alive().map(|node| node.slots_used).sum(),
        slots: alive().map(|node| node.slots).sum(),
        alerts,
        projects: projects.iter().map(|project| (project.clone(), size(project))).collect(),
        machines: nodes.iter().map(|node| (node.clone(), sample(node))).collect(),
        rows: rows.into_iter().take(TOPOLOGIES_SHOWN).collect(),
    })
}

/// The query string that narrows the list of topologies.
#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    search: String,
    project: String,
}

#[derive(Template)]
#[template(path = "topologies.html")]
struct TopologiesPage {
    p: Page,
    rows: Vec<Row>,
    has_any: bool,
    filter: Filter,
    projects: Vec<Project>,
}

pub async fn topologies(Visit { control, caller, p }: Visit, Query(filter): Query<Filter>) -> Shown {
    let (mut topologies, mut now, projects, open) = tokio::try_join!(
        control.topologies.list(&caller),
        control.metrics.overview(&caller),
        control.access.projects(&caller),
        control.alerts.list(&caller, alerts::all_open())
    )?;
    let (has_any, search) = (!topologies.is_empty(), filter.search.trim().to_lowercase());
    topologies.retain(|one| one.name.contains(&search) && (filter.project.is_empty() || one.project == filter.project));
    show(TopologiesPage { p, rows: rows(topologies, &mut now, &open), has_any, filter, projects })
}

#[derive(Template)]
#[template(path = "machine.html")]
struct MachinePage {
    p: Page,
    node: NodeInfo,
    subjects: Value,
}

pub async fn machine(Visit { control, caller, p }: Visit, Path(name): Path<String>) -> Shown {
    let node = control.cluster.nodes(&caller).await?.into_iter().find(|node| node.name == name);
    let node = node.ok_or_else(|| weir_control::Error::not_found(message!("noun-machine"), &name))?;
    show(MachinePage { p, node, subjects: json!([{"kind": "machine", "name": name}]) })
}
