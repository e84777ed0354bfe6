//! Which of two rows the embedded engine would take first, as far as Flink can know. Only `dedup` asks.

use std::collections::{BTreeMap, BTreeSet};

use weir_model::time::Millis;
use weir_plan::{Operator, Plan};

/// What is known of the order of some rows.
#[derive(Clone, Default)]
pub enum Order {
    /// Rows that were read. They carry their partition as `read_from`, and their offset as `read_at`.
    Log(Log),
    /// Results, which come in order of time.
    Time,
    #[default]
    Unknown,
}

/// What is known of rows that are still in the order of their log.
#[derive(Clone)]
pub struct Log {
    /// How far a punctual row may be behind one before it.
    pub lag: Millis,
    /// For each `split` that every row has passed, the ports by which rows may have left it.
    ports: BTreeMap<usize, BTreeSet<usize>>,
}

impl Order {
    pub fn of_source(lag: Millis) -> Self {
        Self::Log(Log { lag, ports: BTreeMap::new() })
    }

    pub fn after_split(mut self, split: usize, port: usize) -> Self {
        if let Self::Log(log) = &mut self {
            log.ports.insert(split, [port].into());
        }
        self
    }

    /// The order of a union. It is unknown if one record could come through both inputs, as its copies share an offset.
    pub fn union(self, other: Self, share_a_source: bool) -> Self {
        let (Self::Log(a), Self::Log(b)) = (self, other) else { return Self::Unknown };
        let shared = || a.ports.iter().filter_map(|(split, ports)| Some((*split, ports, b.ports.get(split)?)));
        if share_a_source && !shared().any(|(_, ours, theirs)| ours.is_disjoint(theirs)) {
            return Self::Unknown;
        }
        let ports = shared().map(|(split, ours, theirs)| (split, ours | theirs)).collect();
        Self::Log(Log { lag: a.lag.max(b.lag), ports })
    }
}

/// The operators that are the first to go by the watermark of the source at this vertex.
pub fn first_readers(plan: &Plan, source: usize) -> Vec<&Operator> {
    let (mut found, mut passing) = (Vec::new(), BTreeSet::from([source]));
    for (number, vertex) in plan.vertices.iter().enumerate() {
        if !vertex.inputs.iter().any(|input| passing.contains(&input.port.vertex)) {
            continue;
        }
        match vertex.facts.waits || vertex.facts.deadline.is_some() {
            true => found.push(&vertex.operator),
            false => _ = passing.insert(number),
        }
    }
    found
}
