//! A host in memory: logs, checkpoint files and a commit point, all of which outlive a crashed run.

mod disk;
mod log;
mod store;

use std::{
    collections::{BTreeMap, HashMap},
    sync::Arc,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;
use weir_engine::{Embedded, Simulation};
use weir_model::{
    budget::Budget,
    dead_letter::DeadLetter,
    engine::*,
    fault::Fault,
    metrics::{NodeMetrics, RunMetrics},
    time::Millis,
    topology::{Guarantee, Source, Topology, parse_document},
};

pub use self::{
    disk::{Disk, SINK_CAPACITY},
    log::Log,
    store::Store,
};

/// 2030-01-01: later than every row that a test does not mean to be from the future.
pub const NOW: Millis = 1_893_456_000_000;

/// The share of runs after a crash that have next to no memory.
const SPILLING_RUNS: f64 = 0.3;

pub fn budget(memory: u64) -> Arc<Budget> {
    Budget::new(memory, std::env::temp_dir(), || 0)
}

pub fn topology(yaml: &str) -> Topology {
    let mut document = parse_document(yaml).unwrap();
    document.as_object_mut().unwrap().entry("name").or_insert("test".into());
    Topology::read(&document).unwrap()
}

pub fn seeds(default: u64) -> std::ops::Range<u64> {
    let number = |name| std::env::var(name).ok().map(|text| text.parse::<u64>().unwrap());
    let first = number("WEIR_SEED");
    first.unwrap_or(0)..first.unwrap_or(0) + number("WEIR_SCHEDULES").unwrap_or(first.map_or(default, |_| 1))
}

/// Each text as one file, which lasts as long as the folder.
pub fn files(source: &Source, texts: &[impl AsRef<[u8]>]) -> (Arc<dyn Stream>, tempfile::TempDir) {
    let folder = tempfile::tempdir().unwrap();
    let paths: Vec<_> = (0..texts.len()).map(|number| folder.path().join(format!("part-{number}"))).collect();
    paths.iter().zip(texts).for_each(|(path, text)| std::fs::write(path, text).unwrap());
    (Embedded.files(source, Vec::into_iter(paths).map(weir_model::engine::InputFile::Local).collect()).unwrap(), folder)
}

pub struct Host {
    pub topology: Topology,
    pub streams: HashMap<String, Arc<dyn Stream>>,
    pub lookups: Lookups,
    pub disk: Disk,
    pub budget: Arc<Budget>,
    pub batch_size: usize,
    pub scope: Scope,
    pub start: Start,
    pub random: StdRng,
    pub now: Millis,
}

impl Host {
    /// Every source reads `stream`.
    pub fn new(topology: Topology, stream: Arc<dyn Stream>) -> Self {
        let streams = topology.sources().map(|(id, _)| (id.to_owned(), stream.clone())).collect();
        let (lookups, disk, scope) = Default::default();
        Self {
            topology,
            streams,
            lookups,
            disk,
            budget: Budget::unlimited(),
            batch_size: 4096,
            scope,
            start: Start::Earliest,
            random: StdRng::seed_from_u64(0),
            now: NOW,
        }
    }

    pub fn reading(yaml: &str, log: &Log) -> Self {
        let mut topology = topology(yaml);
        topology.settings.parallelism.get_or_insert(2);
        Self::new(topology, Arc::new(log.clone()))
    }

    /// Reads each text as one file, which lasts as long as the folder that this gives.
    pub fn with_files(topology: Topology, texts: &[impl AsRef<[u8]>]) -> (Self, tempfile::TempDir) {
        let (files, folder) = files(topology.sources().next().unwrap().1, texts);
        (Self { now: weir_model::time::now(), ..Self::new(topology, files) }, folder)
    }

    pub fn job(&self) -> Job {
        let at_once =
            weir_planner::plan(&self.topology.clone().into(), self.scope).guarantee() == Guarantee::AtLeastOnce;
        Job {
            topology: self.topology.clone(),
            inputs: self
                .streams
                .iter()
                .map(|(id, stream)| (id.clone(), Input::new(stream.clone(), self.start)))
                .collect(),
            lookups: self.lookups.clone(),
            sink: self.disk.sink(at_once),
            blobs: Some(Arc::new(self.disk.clone())),
            resumes_after_end: true,
            budget: self.budget.clone(),
            restore: self.disk.0.lock().checkpoint.clone(),
            scope: self.scope,
            replaces: None,
            paused: false,
            batch_size: self.batch_size,
        }
    }

    pub fn try_start(&self) -> Result<Simulation, Fault> {
        Simulation::new(self.job(), self.now)
    }

    pub fn start(&self) -> Simulation {
        self.try_start().unwrap()
    }

    /// Lets `millis` pass, with all the work that falls in them.
    pub fn pass(&mut self, run: &mut Simulation, millis: Millis) {
        self.now += millis;
        while run.step(self.random.random_range(0..1000), self.now) {}
    }

    /// The process stands still for `millis`, in which `meanwhile` happens. It wakes with old news of the log,
    /// and a second later has new.
    pub fn freeze(&mut self, run: &mut Simulation, log: &Log, millis: Millis, meanwhile: impl FnOnce()) {
        log.lose_sight(self.now);
        meanwhile();
        self.now += millis;
        run.now = self.now;
        self.pass(run, 1000);
        log.regain_sight(self.now);
    }

    pub fn stop(&mut self, mut run: Simulation) {
        run.stop(Stop::Checkpoint, Millis::MAX);
        self.pass(&mut run, 100);
        assert_eq!(run.outcome(), Some(Ok(Ending::Stopped)));
    }

    pub fn try_finish(&mut self) -> Result<RunMetrics, Fault> {
        let mut run = self.try_start()?;
        self.pass(&mut run, 3_600_000);
        assert_eq!(run.outcome().expect("the run hangs")?, Ending::Finished);
        Ok(run.metrics())
    }

    pub fn finish(&mut self) -> RunMetrics {
        self.try_finish().unwrap()
    }

    /// Runs to the end through crashes and stops at random points, each followed by another parallelism,
    /// memory and batch size. Gives how many runs began from a checkpoint.
    pub fn finish_through_crashes(&mut self, crashes: usize, most_steps: usize) -> usize {
        self.topology.settings.checkpoint_every = "10ms".parse().unwrap();
        let mut restores = 0;
        for crash in 0..=crashes {
            if self.random.random_bool(0.6) || crash == 0 {
                self.topology.settings.parallelism = Some(self.random.random_range(1..=4));
            }
            // So little memory sends nearly all state to disk, and has checkpoints rewrite it group by group.
            self.budget = if self.random.random_bool(SPILLING_RUNS) { budget(4096) } else { Budget::unlimited() };
            self.batch_size = [1, 1, 2, 3, 7][self.random.random_range(0..5)];
            let checkpoint = self.disk.0.lock().checkpoint.clone();
            if checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.drained) {
                break;
            }
            restores += usize::from(checkpoint.is_some());
            if crash == crashes {
                self.finish();
                break;
            }
            let (mut run, steps) = (self.start(), self.random.random_range(1..most_steps));
            let stop_at = self.random.random_bool(0.3).then(|| self.random.random_range(0..steps));
            // A favourite actor runs far ahead of the others, and fills queues.
            let favourite = self.random.random_range(0..20);
            for step in 0..steps {
                run.now += self.random.random_range(0..4);
                self.disk.0.lock().down = self.random.random_bool(0.05);
                if stop_at == Some(step) {
                    run.stop(Stop::Checkpoint, Millis::MAX);
                }
                run.step(
                    if self.random.random_bool(0.4) { favourite } else { self.random.random_range(0..1000) },
                    Millis::MAX,
                );
            }
            run.outcome().transpose().unwrap();
            self.disk.0.lock().down = false;
            self.now = run.now;
        }
        restores
    }

    pub fn messages(&self, output: &str) -> Vec<(Option<String>, Option<String>)> {
        let index = self.topology.outputs().position(|(id, _)| id == output).unwrap();
        self.disk
            .0
            .lock()
            .published
            .iter()
            .filter(|(own, ..)| *own == index)
            .map(|(_, key, value)| (key.clone(), value.clone()))
            .collect()
    }

    pub fn texts(&self, output: &str) -> Vec<String> {
        standing(self.messages(output))
    }

    pub fn rows(&self, output: &str) -> Vec<Value> {
        self.texts(output).iter().map(|text| serde_json::from_str(text).unwrap()).collect()
    }

    /// Some columns of what stands in an output, a row as `a b c`, sorted.
    pub fn table(&self, output: &str, columns: &[&str]) -> Vec<String> {
        let cell = |value: &Value| value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        let mut rows: Vec<String> = self
            .rows(output)
            .iter()
            .map(|row| columns.iter().map(|column| cell(&row[column])).collect::<Vec<_>>().join(" "))
            .collect();
        rows.sort();
        rows
    }

    pub fn letters(&self) -> Vec<DeadLetter> {
        self.disk.0.lock().letters.clone()
    }

    pub fn reasons(&self) -> BTreeMap<String, u64> {
        let mut counts = BTreeMap::new();
        self.letters().iter().for_each(|letter| *counts.entry(letter.reason.name().to_owned()).or_default() += 1);
        counts
    }
}

/// What stands after these messages, as text: appended rows in their order, then keyed ones in their keys'.
pub fn standing(messages: Vec<(Option<String>, Option<String>)>) -> Vec<String> {
    let (mut appended, mut keyed) = (Vec::new(), BTreeMap::new());
    for (key, value) in messages {
        match key {
            Some(key) => _ = keyed.insert(key, value),
            None => appended.push(value),
        }
    }
    appended.into_iter().chain(keyed.into_values()).flatten().collect()
}

pub fn node<'a>(metrics: &'a RunMetrics, id: &str) -> &'a NodeMetrics {
    metrics.nodes.iter().find(|node| node.id == id).unwrap()
}
