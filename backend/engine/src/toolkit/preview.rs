//! Runs sample text through the real operators, and keeps the rows at every node.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use weir_formats::{Files, Layout};
use weir_model::{
    dead_letter::DeadLetter,
    engine::{
        Checkpoint, Commit, DEFAULT_BATCH_SIZE, Input, Job, LookupStore, Lookups, Preview, PreviewRows, Reply, Scope,
        Sink, Start,
    },
    fault::Fault,
    message::{Message, Worded, message},
    problem::Problem,
    records::Messages,
    time::{self, Millis},
    topology::{Draft, Operator},
    units::Bytes,
    value::Value,
};

use weir_plan::{Edge, PortId, address};

use super::materializer::{MAX_ROWS_SHOWN, Materializer};
use crate::{
    batch::Batch,
    runtime::{Dataflow, Simulation},
    state::Manifest,
};

/// The most bytes of rows that a preview shows, for all nodes together.
const MAX_BYTES_SHOWN: usize = 32 << 20;
const MAX_TIME: Duration = Duration::from_secs(5);
const MAX_MEMORY: Bytes = Bytes(256 << 20);

pub fn preview(draft: &Draft, samples: &HashMap<String, String>, mut lookups: Lookups) -> Preview {
    let draft = tamed(draft);
    let plan = Arc::new(weir_planner::plan(&draft, Scope::Live));
    let mut preview = Preview { problems: plan.problems.clone(), ..Preview::default() };
    let mut addresses = HashMap::new();
    for node in &plan.nodes {
        let shown = |edge: &Edge| PreviewRows { columns: edge.select(&edge.visible()), ..PreviewRows::default() };
        for (name, port) in &node.ports {
            preview.nodes.insert(address(&node.id, name), shown(plan.edge(*port)));
            addresses.insert(*port, address(&node.id, name));
        }
        preview.nodes.extend(
            plan.output(&node.id).and_then(|(output, _)| Some((node.id.clone(), shown(output.input.as_ref()?)))),
        );
    }
    let input = |(id, source): (&str, _)| {
        let sample =
            Files::sample(Layout::new(source, plan.zone()).ok()?, samples.get(id).cloned().unwrap_or_default());
        Some((id.to_owned(), Input::new(Arc::new(sample), Start::Earliest)))
    };
    let inputs = draft.topology.sources().filter_map(input).collect();
    draft
        .topology
        .lookups()
        .for_each(|(id, _)| _ = lookups.entry(id.to_owned()).or_insert_with(|| Arc::new(EmptyStore)));
    let collector = Collector {
        outputs: draft.topology.outputs().map(|(id, _)| id.to_owned()).collect(),
        preview: Arc::new(Mutex::new(preview)),
        standing: Arc::default(),
    };
    let (tapped, tapped_plan) = (collector.clone(), plan.clone());
    let tap = Arc::new(move |port: PortId, batch: &Batch| {
        addresses.get(&port).into_iter().for_each(|address| tapped.tap(address, tapped_plan.edge(port), batch))
    });
    let sink = Box::new(collector.clone());
    let job = Job {
        topology: draft.topology,
        inputs,
        lookups,
        sink,
        blobs: None,
        resumes_after_end: false,
        budget: weir_model::budget::Budget::unlimited(),
        restore: None,
        scope: Scope::Live,
        replaces: None,
        paused: false,
        batch_size: DEFAULT_BATCH_SIZE,
    };
    let ran = Dataflow::assemble(plan, job, &Manifest::default(), Some(tap)).and_then(run);
    let mut preview = std::mem::take(&mut *collector.preview.lock());
    let (mut standing, mut room) = (collector.standing.lock(), MAX_BYTES_SHOWN);
    for (address, shown) in &mut preview.nodes {
        standing.remove(address).unwrap_or_default().show(shown, &mut room);
    }
    match ran {
        Ok(warnings) => preview.warnings = warnings,
        Err(fault) => preview.problems.push(Problem::new(fault.message(), message!("preview-shows-earlier"))),
    }
    preview
}

/// The same topology, on one task, with nothing in it that waits.
fn tamed(draft: &Draft) -> Draft {
    let mut draft = draft.clone();
    let settings = &mut draft.topology.settings;
    settings.parallelism = settings.parallelism.filter(|tasks| *tasks == 0).or(Some(1));
    settings.memory_limit = settings.memory_limit.min(MAX_MEMORY);
    for node in &mut draft.topology.nodes {
        node.wiring.parallelism = node.wiring.parallelism.map(|tasks| tasks.min(1));
        match &mut node.operator {
            Operator::Lookup(lookup) => {
                (lookup.retries, lookup.rate) = (Some(0), lookup.rate.filter(|rate| *rate == 0))
            }
            Operator::Throttle(throttle) if throttle.rate > 0.0 => throttle.rate = 1e12,
            _ => {}
        }
    }
    draft
}

/// Runs the dataflow to its end on this thread, and gives its nodes' warnings.
fn run(dataflow: Dataflow) -> Result<Vec<Message>, Fault> {
    let (started, mut simulation) = (Instant::now(), Simulation::of(dataflow, time::now()));
    while simulation.step(0, Millis::MAX) {
        if started.elapsed() > MAX_TIME {
            return Err(Fault::Permanent(message!("preview-too-slow", seconds = MAX_TIME.as_secs())));
        }
    }
    simulation.outcome().transpose()?;
    Ok(simulation
        .metrics()
        .nodes
        .iter()
        .flat_map(|node| node.warnings.iter().map(|warning| message!("in-node", message = warning, node = node.id)))
        .collect())
}

#[derive(Clone)]
struct Collector {
    outputs: Vec<String>,
    preview: Arc<Mutex<Preview>>,
    /// By the address of a port, or the id of an output.
    standing: Arc<Mutex<HashMap<String, Materializer>>>,
}

impl Collector {
    fn tap(&self, address: &str, edge: &Edge, batch: &Batch) {
        self.standing.lock().entry(address.to_owned()).or_default().apply(edge, batch);
    }
}

impl Sink for Collector {
    fn write(&mut self, output: usize, messages: Messages) -> Result<(), Fault> {
        let mut standing = self.standing.lock();
        let rows = standing.entry(self.outputs[output].clone()).or_default();
        messages.iter().for_each(|message| rows.publish(message));
        Ok(())
    }

    fn set_aside(&mut self, letters: Vec<DeadLetter>) -> Result<(), Fault> {
        let shown = &mut self.preview.lock().dead_letters;
        shown.extend(letters.into_iter().take(MAX_ROWS_SHOWN - shown.len()));
        Ok(())
    }

    fn is_full(&self) -> bool {
        false
    }

    fn seal(&mut self) -> Result<Box<dyn Commit>, Fault> {
        Ok(Box::new(self.clone()))
    }
}

/// A preview keeps nothing.
impl Commit for Collector {
    fn commit(&mut self, _: &Checkpoint) -> Result<(), Fault> {
        Ok(())
    }
}

struct EmptyStore;

impl LookupStore for EmptyStore {
    fn fetch(&self, keys: &[Vec<Value>]) -> Result<Vec<Reply>, Fault> {
        Ok(vec![Reply::Missing; keys.len()])
    }
}
