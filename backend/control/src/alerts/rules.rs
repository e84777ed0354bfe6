//! Following alert rules. Each has a task of its own, so that a stream that is down holds up no other.

use std::{collections::HashMap, sync::Arc, time::Duration};

use parking_lot::Mutex;
use tokio_util::task::AbortOnDropHandle;
use weir_model::{
    alert::{AlertKind, AlertRule, Baseline, SubjectType},
    message::message,
    sample::Measured,
    time::now,
};
use weir_store::alerts::{Identity, Sighting};

use super::{
    Alerts,
    conditions::{LOOK_EVERY, RuleState, baseline_range, breach, mean, subject_of},
    findings::{Finding, Watched},
};
use crate::{Result, metrics::subject};

/// How often a rule reads the newest sample. It must miss none, since only some samples have a latency.
const SAMPLE_EVERY: Duration = Duration::from_millis(400);
const BASELINE_EVERY: u64 = 12;

struct Followed {
    rule: AlertRule,
    /// The topology's deployed version. The task restarts when it changes, since the output may have changed too.
    version: Option<i32>,
    state: Arc<Mutex<RuleState>>,
    _task: AbortOnDropHandle<()>,
}

#[derive(Default)]
pub(super) struct Rules(HashMap<String, Followed>);

impl Rules {
    pub fn find(&mut self, alerts: &Arc<Alerts>, rules: Vec<AlertRule>, watched: &Watched) -> Vec<Finding> {
        let (mut before, mut found) = (std::mem::take(&mut self.0), Vec::new());
        for rule in rules {
            let (subject_type, subject) = subject_of(&rule);
            if !watched.is_active(subject_type, subject, &rule.project) {
                continue;
            }
            let version = rule.topology.as_ref().and_then(|name| watched.topology(name)?.deployed_version);
            let followed =
                before.remove(&rule.name).filter(|it| it.rule == rule && it.version == version).unwrap_or_else(|| {
                    let state = Arc::default();
                    let _task =
                        AbortOnDropHandle::new(tokio::spawn(follow(alerts.clone(), rule.clone(), Arc::clone(&state))));
                    Followed { rule: rule.clone(), version, state, _task }
                });
            let mut state = followed.state.lock();
            if let Some(message) = state.breach.clone().or(state.passing.take().filter(|_| rule.hold.0 == 0)) {
                let identity = Identity {
                    project: Some(rule.project.clone()),
                    kind: AlertKind::Rule,
                    subject_type,
                    subject: subject.to_owned(),
                    rule: Some(rule.name.clone()),
                };
                let sighting = Sighting { identity, severity: rule.severity, message };
                found.push(Finding { sighting, hold: rule.hold.0 });
            }
            drop(state);
            self.0.insert(rule.name, followed);
        }
        found
    }

    pub fn is_undecided(&self, identity: &Identity) -> bool {
        let followed = identity.rule.as_ref().and_then(|name| self.0.get(name));
        followed.is_some_and(|it| subject_of(&it.rule).1 == identity.subject && !it.state.lock().decided)
    }
}

async fn follow(alerts: Arc<Alerts>, rule: AlertRule, state: Arc<Mutex<RuleState>>) {
    loop {
        let followed = match &rule.metric {
            Some(metric) => follow_metric(&alerts, &rule, metric, &state).await,
            None => super::columns::follow(&alerts, &rule, &state).await,
        };
        followed.unwrap_or_else(|error| tracing::warn!("the alert rule `{}` cannot be followed: {error}", rule.name));
        *state.lock() = RuleState::default();
        tokio::time::sleep(10 * LOOK_EVERY).await;
    }
}

async fn follow_metric(alerts: &Alerts, rule: &AlertRule, metric: &str, state: &Mutex<RuleState>) -> Result<()> {
    let (subject_type, name) = subject_of(rule);
    let (mut earlier, mut standing) = (None, None);
    for round in 0u64.. {
        if let Some(change) = rule.change.filter(|_| round.is_multiple_of(BASELINE_EVERY)) {
            // A recent baseline ends before the rule's hold time, so that it does not include the change being judged.
            let before = if change.against == Baseline::Recent { rule.hold.0 + 1000 } else { 0 };
            let ((from, to), wanted) = (baseline_range(change, now() - before), metric.to_owned());
            let history = alerts
                .metrics
                .history(&subject(subject_type, &rule.project, name), from, to, move |name| name == wanted)
                .await?;
            earlier = mean(history.series.values().flatten().flatten().copied());
        }
        let mut value = None;
        let mut find = |prefix: &str, name, figure| {
            value = value.or((metric.strip_prefix(prefix) == Some(name)).then_some(figure))
        };
        match subject_type {
            SubjectType::Topology => alerts.metrics.topology_sample(name).iter().for_each(|it| it.gauges(&mut find)),
            SubjectType::Mapping => alerts
                .metrics
                .mapping_sample(name)
                .iter()
                .filter(|it| it.project == rule.project)
                .for_each(|it| it.gauges(&mut find)),
            _ => alerts.metrics.machine_sample(name).iter().for_each(|it| it.gauges(&mut find)),
        }
        // Some metrics, such as latency, have a value only now and then. In between, the last one stands.
        standing = value.or(standing);
        if let Some(value) = standing {
            let breach = breach(rule, value, earlier).map(|breach| message!("alert-metric-rule", metric, breach));
            state.lock().note(breach.clone(), breach);
        }
        tokio::time::sleep(SAMPLE_EVERY).await;
    }
    Ok(())
}
