//! A script as it is submitted: with the settings, the parallelism and the way to Kafka that hold now.
//! None of these is part of a job's state.

use std::collections::BTreeMap;

use indexmap::IndexMap;
use weir_model::{
    engine::{Site, Start},
    topology::{GivenOffsets, Guarantee},
};
use weir_plan::{Operator, Plan};

use super::{
    kafka,
    script::{Script, Setting, digest},
    table::{COUNTER, Table},
    tasks::{IDLE_TIMEOUT, Tasks},
    text, window,
};

/// Where a source begins.
pub enum Beginning {
    At(Start),
    /// An offset for each partition. A group's are looked up as the job is first submitted.
    Offsets(BTreeMap<u32, i64>),
}

/// All that one submission sends to the gateway.
pub struct Launch {
    pub script: Script,
    pub tasks: Tasks,
    /// Turns idleness off for the last job of a drain, since an idle task would not hear that its windows are to close.
    pub stays_awake: bool,
    /// By source: where it begins if there is no checkpoint.
    pub starts: BTreeMap<String, Beginning>,
    settings: Vec<Setting>,
    group: String,
    guarantee: Guarantee,
}

const FIXED_SETTINGS: [(&str, &str); 11] = [
    ("execution.runtime-mode", "streaming"),
    ("table.dml-sync", "false"),
    // The same for every parallelism, so that a rebalance finds its state.
    ("pipeline.max-parallelism", "720"),
    ("execution.checkpointing.externalized-checkpoint-retention", "RETAIN_ON_CANCELLATION"),
    // Flink then deletes a savepoint that later checkpoints have replaced.
    ("execution.state-recovery.claim-mode", "CLAIM"),
    // A job that keeps failing ends, and Weir submits it again with its connections as they are by then.
    ("restart-strategy.type", "exponential-delay"),
    ("restart-strategy.exponential-delay.attempts-before-reset-backoff", "10"),
    ("restart-strategy.exponential-delay.reset-backoff-threshold", "5min"),
    // After a local phase Flink would count late groups, not late rows.
    ("table.optimizer.agg-phase-strategy", "ONE_PHASE"),
    // A key's corrections stay in one task, in order, so nothing needs to be remembered for them.
    ("table.exec.sink.upsert-materialize", "NONE"),
    ("table.exec.state.ttl", "0"),
];

impl Launch {
    pub fn new(plan: &Plan, script: Script) -> Self {
        let wanted = &plan.settings;
        let mut settings = vec![
            ("pipeline.name", format!("weir-{}", wanted.name)),
            ("table.local-time-zone", plan.zone().name().to_owned()),
            ("execution.checkpointing.interval", format!("{}ms", wanted.checkpoint_every.0)),
        ];
        if let Some(every) = window::early_results(plan) {
            settings.push(("table.exec.emit.early-fire.enabled", "true".to_owned()));
            settings.push(("table.exec.emit.early-fire.delay", format!("{every}ms")));
        }
        settings.extend(FIXED_SETTINGS.map(|(name, value)| (name, value.to_owned())));
        let start = |vertex: &weir_plan::Vertex| {
            let Operator::Source(source) = &vertex.operator else { return None };
            let beginning = match source.options.given_offsets() {
                Some(GivenOffsets::Listed(offsets)) => Beginning::Offsets(offsets),
                Some(GivenOffsets::OfGroup { .. }) => Beginning::Offsets(BTreeMap::new()),
                None => Beginning::At(source.options.start_in(plan.zone()).ok()?),
            };
            Some((vertex.node.clone(), beginning))
        };
        let settings =
            settings.into_iter().map(|(name, value)| (name.to_owned(), value)).chain(script.settings.clone());
        Self {
            settings: IndexMap::<_, _>::from_iter(settings).into_iter().collect(),
            tasks: Tasks::new(plan, script.idleness),
            stays_awake: false,
            starts: plan.vertices.iter().filter_map(start).collect(),
            group: format!("weir-{}", wanted.name),
            guarantee: plan.guarantee(),
            script,
        }
    }

    pub fn settings(&self) -> Vec<Setting> {
        self.settings.iter().cloned().chain(self.tasks.settings()).collect()
    }

    /// To be sent one at a time. The last starts the job. Without `reveal` they hold no secret.
    pub fn statements(&self, site: &Site, reveal: bool) -> Vec<String> {
        let may_idle = self.tasks.may_idle() && !self.stays_awake;
        self.script.statements(|table| {
            let own = table.options.iter().filter(|(name, _)| may_idle || name != IDLE_TIMEOUT);
            own.cloned().chain(self.access(table, site, reveal)).collect()
        })
    }

    /// As a person would type it into Flink's SQL client, without secrets.
    pub fn text(&self, site: &Site) -> String {
        let set = |setting| format!("SET {};\n", text::setting(setting));
        let statements = self.statements(site, false).into_iter().map(|statement| format!("\n{statement};\n"));
        self.settings().iter().map(set).chain(statements).collect()
    }

    /// A hash of the statements without secrets. When it changes, the job must be submitted again.
    pub fn digest(&self, site: &Site) -> String {
        digest(&self.text(site))
    }

    /// The options of a table that say how Kafka is reached, and nothing of what the rows mean.
    fn access(&self, table: &Table, site: &Site, reveal: bool) -> Vec<Setting> {
        if table.connector == COUNTER {
            return Vec::new();
        }
        let mut properties =
            site.connections.get(&table.connection).map(|kafka| kafka::properties(kafka, reveal)).unwrap_or_default();
        let mut options = Vec::new();
        if !table.is_sink {
            properties.extend([("group.id", self.group.clone()), ("isolation.level", "read_committed".to_owned())]);
            options.push(("scan.topic-partition-discovery.interval", "10s".to_owned()));
            let mode = match self.starts.get(&table.node) {
                Some(Beginning::At(Start::Latest)) => "latest-offset",
                Some(Beginning::Offsets(offsets)) => {
                    let listed =
                        offsets.iter().map(|(partition, offset)| format!("partition:{partition},offset:{offset}"));
                    options.push(("scan.startup.specific-offsets", listed.collect::<Vec<_>>().join(";")));
                    "specific-offsets"
                }
                Some(Beginning::At(Start::Time(time))) => {
                    options.push(("scan.startup.timestamp-millis", time.to_string()));
                    "timestamp"
                }
                _ => "earliest-offset",
            };
            options.push(("scan.startup.mode", mode.to_owned()));
        } else if self.guarantee == Guarantee::ExactlyOnce {
            properties.insert("transaction.timeout.ms", kafka::TRANSACTION_TIMEOUT.0.to_string());
            options.extend([
                ("sink.delivery-guarantee", "exactly-once".to_owned()),
                ("sink.transactional-id-prefix", format!("weir-{}-{}", site.identity, &digest(&table.node)[..8])),
                // Otherwise the brokers must remember a new id for every checkpoint.
                ("sink.transaction-naming-strategy", "POOLING".to_owned()),
            ]);
        } else {
            options.push(("sink.delivery-guarantee", "at-least-once".to_owned()));
        }
        let options = options.into_iter().map(|(name, value)| (name.to_owned(), value));
        options.chain(properties.into_iter().map(|(name, value)| (format!("properties.{name}"), value))).collect()
    }
}
