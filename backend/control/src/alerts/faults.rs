//! The faults that are watched by default. A fault that explains others is reported in their place.

use std::collections::HashMap;

use weir_model::{
    alert::{AlertKind, Severity, SubjectType},
    message::{Message, message},
    time::Millis,
};
use weir_store::alerts::{Identity, Sighting};

use super::{
    findings::{Finding, Watched},
    trends::{Diagnosis, MappingTrend, TopologyTrend, size},
};
use crate::{Status, StreamInfo, metrics::Overview};

/// A mapping that retries, or a topology without a node or an input, is failing after this long.
const OUTAGE: Millis = 5000;
const MACHINE_SHARE: f64 = 0.9;

/// How long a fault must be gone before its alert resolves, so that one that comes and goes is one alert.
pub(super) fn linger(kind: AlertKind) -> Millis {
    match kind {
        AlertKind::RowsSetAside => 300_000,
        AlertKind::BacklogGrowing
        | AlertKind::MemoryNearLimit
        | AlertKind::DiskNearLimit
        | AlertKind::TopologyFailing => 15_000,
        _ => 5000,
    }
}

#[derive(Default)]
pub(super) struct Faults {
    topologies: HashMap<String, TopologyTrend>,
    mappings: HashMap<String, MappingTrend>,
    restarts: HashMap<String, i64>,
    has_looked: bool,
    /// For each subject that was measured at the last look, the faults that could not be ruled out.
    possible: HashMap<(SubjectType, String), Vec<AlertKind>>,
}

fn finding(
    subject_type: SubjectType,
    subject: &str,
    project: Option<&str>,
    (kind, message): (AlertKind, Message),
) -> Finding {
    use AlertKind::{CheckpointFailing, MappingFailing, StreamFull, TopologyFailing};
    let critical = matches!(kind, TopologyFailing | MappingFailing | CheckpointFailing | StreamFull);
    Finding {
        sighting: Sighting {
            identity: Identity {
                project: project.map(str::to_owned),
                kind,
                subject_type,
                subject: subject.to_owned(),
                rule: None,
            },
            severity: if critical { Severity::Critical } else { Severity::Warning },
            message,
        },
        hold: if matches!(kind, MappingFailing | TopologyFailing) { OUTAGE } else { 0 },
    }
}

impl Faults {
    /// Whether a fault that the last look did not find may hold all the same.
    pub fn is_undecided(&self, identity: &Identity, watched: &Watched) -> bool {
        let Identity { subject_type, subject, project, kind, .. } = identity;
        let possible = self.possible.get(&(*subject_type, subject.clone()));
        matches!(subject_type, SubjectType::Topology | SubjectType::Mapping)
            && watched.is_active(*subject_type, subject, project.as_deref().unwrap_or_default())
            && possible.is_none_or(|possible| possible.contains(kind))
    }

    fn report(&mut self, subject_type: SubjectType, name: &str, project: &str, found: Diagnosis) -> Vec<Finding> {
        self.possible.insert((subject_type, name.to_owned()), found.possible);
        found.faults.into_iter().map(|fault| finding(subject_type, name, Some(project), fault)).collect()
    }

    pub fn find(&mut self, at: Millis, overview: &Overview, watched: &Watched, streams: &[StreamInfo]) -> Vec<Finding> {
        let (mut found, mut before) = (Vec::new(), std::mem::take(self));
        for info in &watched.topologies {
            self.restarts.insert(info.name.clone(), info.restarts);
            // A restart may be over between two looks.
            let restarted = before.restarts.get(&info.name).is_some_and(|before| *before < info.restarts);
            if restarted || matches!(info.status, Status::Failed | Status::Restarting) {
                let status =
                    if info.status == Status::Failed { message!("has-failed") } else { message!("is-restarting") };
                let message = message!(
                    "alert-topology-failing",
                    status,
                    error = info.error.clone().unwrap_or(message!("see-its-errors"))
                );
                let mut failing = finding(
                    SubjectType::Topology,
                    &info.name,
                    Some(&info.project),
                    (AlertKind::TopologyFailing, message),
                );
                // Passing from one node to another is no fault, unless it takes long.
                failing.hold = if restarted || info.status == Status::Failed { 0 } else { OUTAGE };
                found.push(failing);
            } else if let Some(sample) =
                overview.topologies.iter().find(|it| it.name == info.name && info.status == Status::Running)
            {
                let mut trend = before.topologies.remove(&info.name).unwrap_or_default();
                found.extend(self.report(SubjectType::Topology, &info.name, &info.project, trend.look(at, sample)));
                self.topologies.insert(info.name.clone(), trend);
            }
        }
        for name in watched.mappings.iter().map(|saved| &saved.name) {
            // A mapping that was saved since the last look may have refused rows before its first sample.
            let refused = before.has_looked.then_some(0);
            let mut trend = before.mappings.remove(name).unwrap_or_else(|| MappingTrend::after(refused));
            match overview.mappings.iter().find(|sample| sample.name == *name && !sample.paused) {
                Some(sample) => {
                    found.extend(self.report(SubjectType::Mapping, name, &sample.project, trend.look(at, sample)));
                }
                None => trend = MappingTrend::after(trend.refused),
            }
            self.mappings.insert(name.clone(), trend);
        }
        self.has_looked = true;
        for machine in overview
            .machines
            .iter()
            .filter(|it| it.memory_used_bytes as f64 > it.memory_total_bytes as f64 * MACHINE_SHARE)
        {
            let message = message!(
                "alert-memory-near-limit",
                used = size(machine.memory_used_bytes),
                total = size(machine.memory_total_bytes)
            );
            found.push(finding(SubjectType::Machine, &machine.name, None, (AlertKind::MemoryNearLimit, message)));
        }
        for stream in streams.iter().filter(|stream| stream.is_full()) {
            let message = message!("alert-stream-full", limit = stream.max_bytes);
            found.push(finding(
                SubjectType::Stream,
                &stream.name,
                Some(&stream.project),
                (AlertKind::StreamFull, message),
            ));
        }
        found
    }
}
