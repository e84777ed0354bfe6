//! Flink's metrics as those of nodes.
//!
//! Flink fuses filters and maps into operators of its own. So sources, windows, rankings, `dedup` and outputs
//! are measured, and the nodes between them have the counts that follow from those.

use std::collections::{BTreeMap, HashMap};

use weir_model::{
    dead_letter::Reason,
    fault::Fault,
    message::{Message, message},
    metrics::{CheckpointMetrics, NodeMetrics, PartitionMetrics, RunMetrics},
    time::{INSTANTS, Millis},
};
use weir_plan::{Node, Operator, Plan};

use crate::{
    rest::{Checkpoints, Figure, JobManager, Vertex},
    sql::{Launch, Probe, Script},
};

const OF_OPERATORS: [&str; 8] = [
    "numRecordsIn",
    "numRecordsOut",
    "numLateRecordsDropped",
    "currentWatermark",
    "currentInputWatermark",
    "currentOutputWatermark",
    "pendingRecords",
    "numRecordsOutErrors",
];
const NEVER_IDLE: Message = message!("flink-waits-for-idle");
const BUSY: &str = "accumulateBusyTimeMs";
const BLOCKED: &str = "accumulateBackPressuredTimeMs";

/// What Flink says of the operator that does a node's work, or a part of it.
struct Measured<'a> {
    tasks: u32,
    probe: &'a Probe,
    figures: HashMap<String, Figure>,
}

impl Measured<'_> {
    fn sum(&self, name: &str) -> u64 {
        self.figures.get(name).map_or(0, |figure| figure.sum as u64)
    }

    /// The lowest watermark among the metrics whose names end in `name`. `None` while Flink reports its "none yet".
    fn watermark(&self, name: &str) -> Option<Millis> {
        let figures = self.figures.iter().filter(|(known, _)| known.ends_with(name));
        let lowest = figures.map(|(_, figure)| (figure.min as i64).saturating_sub(self.probe.ahead)).min();
        lowest.filter(|watermark| INSTANTS.contains(watermark))
    }

    fn longest_nanos(&self, name: &str) -> u64 {
        self.figures.get(name).map_or(0, |figure| (figure.max * 1e6) as u64)
    }
}

/// The totals, and the time up to which the job has passed its results on.
pub fn read(
    manager: &JobManager,
    id: &str,
    plan: &Plan,
    launch: &Launch,
    checkpoints: &Checkpoints,
) -> Result<(RunMetrics, Option<Millis>), Fault> {
    let script = &launch.script;
    let measured = measure(manager, id, script)?;
    let parts = |node: &'_ Node| Vec::from_iter(measured.iter().filter(|measured| measured.probe.node == node.id));
    let own = |node: &Node| {
        parts(node).into_iter().find(|it| it.probe.counts.is_none()).filter(|_| is_one_operator(plan, node))
    };
    let rows = rows(plan, &|node, figure| own(node).map(|measured| measured.sum(figure)));
    let waits = |node: &Node| plan.vertices_of(&node.id).any(|vertex| vertex.facts.waits);
    // The outputs' lowest watermark stands in for that of a node without a measured operator of its own.
    let written = plan.nodes.iter().filter(|node| plan.output(&node.id).is_some());
    let written = written.map(|node| own(node)?.watermark("currentInputWatermark")).min().flatten();
    let of_operator = |node: &Node| own(node).map_or(written, |measured| measured.watermark("currentOutputWatermark"));
    let lowest = plan.nodes.iter().filter(|node| waits(node)).map(of_operator).min();
    let mut metrics = RunMetrics { checkpoints: checkpoints.counts.completed, ..RunMetrics::default() };
    for node in &plan.nodes {
        let [rows_in, rows_out] = rows[node.id.as_str()].map(Option::unwrap_or_default);
        let warnings = script.warnings.iter().filter(|(id, _)| *id == node.id).map(|(_, warning)| warning.clone());
        let mut of_node = NodeMetrics {
            id: node.id.clone(),
            tasks: measured.iter().map(|measured| measured.tasks).max().unwrap_or(1),
            rows_in,
            rows_out,
            ports: BTreeMap::from([(String::new(), rows_out)]),
            warnings: warnings.collect(),
            ..NodeMetrics::default()
        };
        for part in parts(node) {
            let (reason, figure) =
                part.probe.counts.map_or((Reason::Late, "numLateRecordsDropped"), |it| (it, "numRecordsIn"));
            if let dropped @ 1.. = part.sum(figure) {
                *of_node.set_aside.entry(reason).or_default() += dropped;
            }
        }
        of_node.watermark = of_operator(node).filter(|_| waits(node));
        if let Some(measured) = own(node) {
            // Where Flink fuses operators, they share their task's time.
            of_node.busy_nanos = vec![measured.longest_nanos(BUSY)];
            (of_node.tasks, of_node.blocked_nanos) = (measured.tasks, measured.longest_nanos(BLOCKED));
            of_node.errors = measured.sum("numRecordsOutErrors");
            if let Some(Operator::Source(source)) = operator_of(plan, node) {
                of_node.warnings.extend((!launch.tasks.may_idle()).then_some(NEVER_IDLE));
                // An idle partition's watermark stands still while windows go on without it, so theirs counts if it is
                // higher.
                of_node.watermark = measured.watermark(".currentWatermark").max(lowest.flatten());
                // Flink gives the backlog of a source, not of each partition.
                metrics.partitions.push(PartitionMetrics {
                    node: of_node.id.clone(),
                    offset: rows_in as i64,
                    backlog: Some(measured.sum("pendingRecords")),
                    event_time: of_node.watermark.map(|watermark| watermark + source.options.lag.0),
                    watermark: of_node.watermark,
                    ..PartitionMetrics::default()
                });
            }
        }
        metrics.nodes.push(of_node);
    }
    metrics.last_checkpoint = checkpoints.newest().map(|snapshot| CheckpointMetrics {
        id: snapshot.id,
        written_bytes: snapshot.checkpointed_size,
        total_bytes: snapshot.state_size,
        duration_ms: snapshot.end_to_end_duration,
        committed_at: snapshot.latest_ack_timestamp,
    });
    let settled = lowest.or_else(|| metrics.partitions.iter().map(|partition| partition.watermark).min());
    Ok((metrics, settled.flatten()))
}

/// The operator of the vertex that has the node's own id. The parts of a query have other ids.
fn operator_of<'a>(plan: &'a Plan, node: &Node) -> Option<&'a Operator> {
    plan.vertices.iter().find(|vertex| vertex.id == node.id).map(|vertex| &vertex.operator)
}

fn is_one_operator(plan: &Plan, node: &Node) -> bool {
    operator_of(plan, node).is_some()
}

fn measure<'a>(manager: &JobManager, id: &str, script: &'a Script) -> Result<Vec<Measured<'a>>, Fault> {
    let (mut measured, mut probes) = (Vec::new(), script.probes.iter().collect::<Vec<_>>());
    for Vertex { id: vertex, parallelism, description } in manager.details(id)?.plan.nodes {
        // An operator's number is in its line of the description, `[7]:WindowAggregate(...)`, and in the names of
        // its metrics, `WindowAggregate[7].numRecordsIn`.
        let mut found = Vec::new();
        for line in description.split("<br/>") {
            let Some((number, _)) = line.split_once("]:") else { continue };
            let operator = line.split('(').next().unwrap_or_default();
            let probe =
                probes.iter().position(|probe| operator.contains(&probe.operator) && line.contains(&probe.marker));
            let number = format!("[{}]", number.rsplit('[').next().unwrap_or_default());
            found.extend(probe.map(|probe| (probes.remove(probe), number)));
        }
        if found.is_empty() {
            continue;
        }
        let is_wanted = |name: &String| {
            let of_operator = name.rsplit_once('.').is_some_and(|(_, figure)| OF_OPERATORS.contains(&figure));
            (of_operator && !name.contains("Committer")) || name == BUSY || name == BLOCKED
        };
        let names: Vec<String> = manager.metric_names(id, &vertex)?.into_iter().filter(is_wanted).collect();
        let figures = manager.metrics(id, &vertex, &names)?;
        for (probe, number) in found {
            let own = figures.iter().filter_map(|figure| match figure.id.split_once('.') {
                Some((operator, name)) => operator.contains(&number).then(|| (name.to_owned(), figure.clone())),
                None => Some((figure.id.clone(), figure.clone())),
            });
            measured.push(Measured { tasks: parallelism, probe, figures: own.collect() });
        }
    }
    Ok(measured)
}

/// For each node, its rows in and out as far as they are known.
fn rows<'a>(plan: &'a Plan, count: &dyn Fn(&Node, &str) -> Option<u64>) -> HashMap<&'a str, [Option<u64>; 2]> {
    let counted = |node: &'a Node| {
        let (rows_in, rows_out) = (count(node, "numRecordsIn"), count(node, "numRecordsOut"));
        let counts = match operator_of(plan, node) {
            Some(Operator::Source(_)) => [rows_out; 2],
            Some(Operator::Output(_)) => [rows_in; 2],
            // Only the first of a `dedup`'s steps is measured, which says nothing of the whole.
            Some(Operator::Dedup(_)) => [None; 2],
            _ => [rows_in, rows_out],
        };
        (node.id.as_str(), counts)
    };
    let mut rows: HashMap<_, _> = plan.nodes.iter().map(counted).collect();
    loop {
        let before = rows.clone();
        for node in &plan.nodes {
            let from_inputs = node.inputs.iter().map(|input| before.get(input.as_str())?[1]).sum::<Option<u64>>();
            let mut readers = plan.nodes.iter().filter(|reader| reader.inputs == [node.id.as_str()]);
            let [rows_in, rows_out] = before[node.id.as_str()];
            let rows_in = rows_in.or(from_inputs);
            let rows_out = rows_out.or_else(|| readers.find_map(|reader| before[reader.id.as_str()][0]));
            let passes_all = match operator_of(plan, node) {
                Some(Operator::Filter(_)) => node.ports.len() > 1,
                operator => matches!(operator, Some(Operator::Project(_))),
            };
            rows.insert(node.id.as_str(), if passes_all { [rows_in.or(rows_out); 2] } else { [rows_in, rows_out] });
        }
        if rows == before {
            return rows;
        }
    }
}
