//! A rule's condition: what it is about, and whether a value breaks it.

use std::time::Duration;

use weir_model::{
    alert::{AlertRule, Baseline, Change, Direction, SubjectType},
    message::{Message, message},
    time::{DAY, Millis},
};

pub(super) const LOOK_EVERY: Duration = Duration::from_secs(1);

/// What a rule's task has found, for the watcher to pick up.
#[derive(Default)]
pub(super) struct RuleState {
    /// Whether the rule has seen enough values to say if it is broken.
    pub decided: bool,
    /// How the value breaks the rule now.
    pub breach: Option<Message>,
    /// A breach since the watcher last looked, which may be over already.
    pub passing: Option<Message>,
}

impl RuleState {
    pub fn note(&mut self, breach: Option<Message>, passing: Option<Message>) {
        *self = Self { decided: true, breach, passing: passing.or(self.passing.take()) };
    }
}

pub(super) fn subject_of(rule: &AlertRule) -> (SubjectType, &str) {
    match (&rule.topology, &rule.mapping) {
        (Some(topology), _) => (SubjectType::Topology, topology),
        (_, Some(mapping)) => (SubjectType::Mapping, mapping),
        _ => (SubjectType::Machine, rule.machine.as_deref().unwrap_or_default()),
    }
}

/// The time range whose mean is the baseline for a value at `time`.
pub(super) fn baseline_range(change: Change, time: Millis) -> (Millis, Millis) {
    match change.against {
        Baseline::Recent => (time - change.over.0, time),
        Baseline::Yesterday => (time - DAY - change.over.0 / 2, time - DAY + change.over.0 / 2),
    }
}

pub(super) fn mean(values: impl Iterator<Item = f64>) -> Option<f64> {
    let (sum, count) = values.fold((0.0, 0u32), |(sum, count), value| (sum + value, count + 1));
    (count > 0).then(|| sum / f64::from(count))
}

/// How `value` breaks the rule, if it does. A change is measured against `earlier`, and is not judged if that is absent
/// or zero.
pub(super) fn breach(rule: &AlertRule, value: f64, earlier: Option<f64>) -> Option<Message> {
    let above = rule.above.filter(|limit| value > *limit).map(|limit| message!("is-above", value, limit));
    let below = rule.below.filter(|limit| value < *limit).map(|limit| message!("is-below", value, limit));
    let changed = rule.change.zip(earlier.filter(|earlier| *earlier != 0.0)).and_then(|(change, earlier)| {
        let share = (value - earlier) / earlier.abs();
        let (way, ignored) =
            if share > 0.0 { (message!("went-up"), Direction::Down) } else { (message!("went-down"), Direction::Up) };
        let when =
            if change.against == Baseline::Recent { message!("just-before") } else { message!("noun-yesterday") };
        (share.abs() >= change.by && change.direction != ignored).then(|| {
            message!(
                "has-changed",
                value,
                way,
                earlier = format!("{earlier:.2}"),
                when,
                percent = format!("{:.0}", share.abs() * 100.0)
            )
        })
    });
    above.or(below).or(changed)
}
