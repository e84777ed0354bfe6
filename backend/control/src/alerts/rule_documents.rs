//! Saving and reading alert rules.

use serde_json::Value;
use weir_model::{
    alert::{AlertRule, Baseline, SubjectType},
    message::message,
    problem::{Problem, Refusals},
    sample::{MACHINE_METRICS, MAPPING_METRICS, Metric, NODE_METRICS, PARTITION_METRICS, TOPOLOGY_METRICS},
    time::{DAY, HOUR},
    topology::Topology,
};

use super::{Alerts, conditions::subject_of};
use crate::{Caller, Error, Result, Role, check_name, documents::read_named};

fn problems(rule: &AlertRule) -> Vec<Problem> {
    let mut problems = Vec::new();
    let subjects = [&rule.topology, &rule.mapping, &rule.machine].into_iter().flatten().count();
    problems.refuse_if(subjects != 1, "topology", message!("rule-one-subject"), message!("give-rule-subject"));
    problems.refuse_if(
        rule.metric.is_some() == rule.column.is_some(),
        "metric",
        message!("rule-one-figure"),
        message!("give-metric-or-column"),
    );
    problems.refuse_if(
        rule.column.is_some() && rule.topology.is_none(),
        "column",
        message!("only-topology-has-results"),
        message!("give-topology"),
    );
    let for_column = rule.output.is_some() || !rule.only.is_empty();
    problems.refuse_if(
        rule.column.is_none() && for_column,
        "metric",
        message!("options-of-column"),
        message!("leave-them-out"),
    );
    let unconditional = rule.above.is_none() && rule.below.is_none() && rule.change.is_none();
    problems.refuse_if(unconditional, "above", message!("rule-needs-condition"), message!("give-rule-condition"));
    problems.refuse_if(rule.hold.0 > DAY, "for", message!("longer-than-limit"), message!("give-at-most-1d"));
    if let Some(change) = rule.change {
        problems.refuse_if(change.by <= 0.0, "change.by", message!("change-share-invalid"), message!("give-share"));
        let (least, most, remedy) = match change.against {
            Baseline::Recent => (1000, DAY, message!("give-1s-to-1d")),
            Baseline::Yesterday => (60_000, 2 * HOUR, message!("give-1m-to-2h")),
        };
        problems.refuse_if(
            !(least..=most).contains(&change.over.0),
            "change.over",
            message!("mean-length-invalid"),
            remedy,
        );
    }
    problems
}

fn gauges<'a, T>(prefix: String, metrics: &'a [Metric<T>]) -> impl Iterator<Item = String> + use<'a, T> {
    metrics.iter().filter(|metric| !metric.is_total).map(move |metric| format!("{prefix}{}", metric.name))
}

/// The names of a topology's metrics. Those of partitions are listed only for the partition number in `metric`.
fn series_of(topology: &Topology, metric: &str) -> Vec<String> {
    let partition: u32 = metric.split('.').nth(2).and_then(|number| number.parse().ok()).unwrap_or(0);
    let nodes = topology.nodes.iter().flat_map(|node| gauges(format!("nodes.{}.", node.id()), NODE_METRICS));
    let partitions =
        topology.sources().flat_map(|(id, _)| gauges(format!("partitions.{id}.{partition}."), PARTITION_METRICS));
    gauges(String::new(), TOPOLOGY_METRICS).chain(nodes).chain(partitions).collect()
}

impl Alerts {
    pub async fn rules(&self, caller: &Caller) -> Result<Vec<AlertRule>> {
        let mut rules = self.store.alert_rules().await?;
        rules.retain(|rule| caller.may(Role::Viewer, &rule.project));
        Ok(rules)
    }

    pub async fn rule(&self, caller: &Caller, name: &str) -> Result<AlertRule> {
        self.rule_for(caller, Role::Viewer, name).await
    }

    async fn rule_for(&self, caller: &Caller, role: Role, name: &str) -> Result<AlertRule> {
        let rule = self.store.alert_rules().await?.into_iter().find(|rule| rule.name == name);
        let rule = rule.ok_or_else(|| Error::not_found(message!("noun-alert-rule"), name))?;
        caller.require(role, &rule.project)?;
        Ok(rule)
    }

    pub async fn save_rule(&self, caller: &Caller, name: &str, document: Value) -> Result<AlertRule> {
        match self.rule_for(caller, Role::Editor, name).await {
            Ok(_) | Err(Error::NotFound(_)) => {}
            Err(refusal) => return Err(refusal),
        }
        let (mut rule, mut found): (AlertRule, _) = read_named(message!("noun-alert-rule"), name, document, &[])?;
        found.extend(problems(&rule));
        if !found.is_empty() {
            return Err(found.into());
        }
        let (subject_type, subject) = subject_of(&rule);
        let metric = rule.metric.as_deref().unwrap_or_default();
        let (project, series) = match subject_type {
            SubjectType::Topology => {
                let project = self.catalog.topology_for(caller, Role::Editor, subject).await?.project;
                let topology = self.catalog.deployed_topology(subject).await?.1;
                let series = series_of(&topology, metric);
                found.extend(self.column_problems(&rule, &topology).await?);
                (project, series)
            }
            SubjectType::Mapping => (
                self.catalog.mapping_for(caller, Role::Viewer, subject).await?.mapping.project,
                gauges(String::new(), MAPPING_METRICS).collect(),
            ),
            _ => (rule.project.clone(), gauges(String::new(), MACHINE_METRICS).collect()),
        };
        check_name(message!("noun-project"), &project)?;
        caller.require(Role::Editor, &project)?;
        if rule.metric.is_some() && !series.iter().any(|known| known == metric) {
            found.push(
                Problem::unknown(message!("noun-metric"), metric, series.iter().map(String::as_str)).option("metric"),
            );
        }
        let channels = self.resolver.unsealed_channels().await?.into_iter();
        let channels: Vec<String> =
            channels.filter(|it| it.project.as_ref().is_none_or(|own| *own == project)).map(|it| it.name).collect();
        let unknown = rule.channels.iter().filter(|name| !channels.contains(name));
        found.extend(unknown.map(|name| {
            Problem::unknown(message!("noun-channel"), name, channels.iter().map(String::as_str)).option("channels")
        }));
        if !found.is_empty() {
            return Err(found.into());
        }
        rule.project = project;
        self.store.save_alert_rule(&rule).await?;
        self.audit.record(caller, "alert_rule.save", Some(&rule.project), name, "").await;
        Ok(rule)
    }

    async fn column_problems(&self, rule: &AlertRule, topology: &Topology) -> Result<Vec<Problem>> {
        let Some(column) = &rule.column else { return Ok(Vec::new()) };
        let shape = self.catalog.output_shape(topology, rule.output.as_deref()).await?;
        let all = || shape.columns.iter().chain(&shape.key);
        let numbers = all().filter(|it| it.kind.is_number()).map(|it| it.name.as_str());
        let unknown = rule.only.keys().filter(|name| all().all(|it| it.name != **name));
        let mut problems: Vec<_> = unknown
            .map(|name| {
                Problem::unknown(message!("noun-column"), name, all().map(|it| it.name.as_str())).option("where")
            })
            .collect();
        if !numbers.clone().any(|name| name == column) {
            problems.push(Problem::unknown(message!("noun-numeric-column"), column, numbers).option("column"));
        }
        Ok(problems)
    }

    pub async fn delete_rule(&self, caller: &Caller, name: &str) -> Result<()> {
        let rule = self.rule_for(caller, Role::Editor, name).await?;
        self.store.delete_alert_rule(name).await?;
        self.audit.record(caller, "alert_rule.delete", Some(&rule.project), name, "").await;
        Ok(())
    }
}
