//! The interface of an engine. The server, the pages and the command line know engines by these traits alone, and an
//! engine knows the outside only by the ports in its [`Job`].
//!
//! Every call here is synchronous and may block: async callers use `spawn_blocking`.

mod analysis;
mod files;
mod identity;
mod ports;
mod remote;
mod script;
mod testing;

use std::{borrow::Cow, collections::HashMap, sync::Arc, time::Duration};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub use self::{analysis::*, files::*, identity::*, ports::*, remote::*, script::*, testing::*};
use crate::{
    budget::Budget,
    dead_letter::Retries,
    fault::Fault,
    message::{Message, Worded, message},
    metrics::RunMetrics,
    problem::Problem,
    reconciliation::Side,
    time::{Millis, Tz},
    topology::{Draft, Source, Topology},
    value::{Column, Type, Value},
};

/// Checks and runs topologies. The embedded engine and Flink each implement it.
pub trait Engine: Send + Sync {
    /// Every problem of the draft, its own included, and the columns of each node that has none.
    fn validate(&self, draft: &Draft) -> Validation;

    /// What would become of each node's stored state if `topology` started from `checkpoint`.
    fn state_plan(&self, topology: &Topology, checkpoint: &Checkpoint) -> Result<Vec<NodeState>, Fault>;

    /// Restores the job's checkpoint, if it has one, and starts it.
    fn start(&self, job: Job) -> Result<Arc<dyn Run>, Fault>;
}

/// What only the embedded engine does, for topologies of any engine.
pub trait Toolkit: Send + Sync {
    /// Runs each source's sample text to its end, writing nothing. A lookup without a store finds nothing.
    fn preview(&self, draft: &Draft, samples: &HashMap<String, String>, lookups: Lookups) -> Preview;

    /// Proposes a source's format, fields and time field for sample text.
    fn propose(&self, sample: &str, zone: Tz, answers: &Answers) -> Result<Proposal, Problem>;

    /// The topology that a script in Flink SQL stands for. A problem begins with its line.
    fn convert(&self, script: &str, surroundings: &Surroundings) -> Result<Conversion, Problem>;

    /// The names of the functions that expressions may call.
    fn functions(&self) -> Vec<String>;

    /// Compiles expressions over JSON objects with the columns `input`. A problem's `option` is the
    /// name that its expression has here.
    fn projection(
        &self,
        input: &[Column],
        expressions: &[(String, String)],
        zone: Tz,
    ) -> Result<Box<dyn Projection>, Vec<Problem>>;

    /// Files as a stream, one partition each, framed as `source` says.
    fn files(&self, source: &Source, files: Vec<InputFile>) -> Result<Arc<dyn Stream>, Fault>;

    /// Gives `each` the `columns` of every row of a file in Parquet, CSV or JSON, read as a source would read it with the
    /// options of `side`. It stops at the first row that is bad, or that `each` refuses.
    fn read_table(
        &self,
        file: &InputFile,
        columns: &[String],
        side: &Side,
        each: &mut EachRow<'_>,
    ) -> Result<(), Fault>;

    /// The types of those columns. Only Parquet has others than `string`.
    fn column_types(&self, file: &InputFile, columns: &[String]) -> Result<Vec<Type>, Fault>;
}

/// Takes one row of text, in which `None` is null.
pub type EachRow<'a> = dyn FnMut(&[Option<Cow<'_, str>>]) -> Result<(), Fault> + 'a;

/// Compiled expressions, for computing values from JSON objects outside a run.
pub trait Projection: Send {
    /// Each expression's type.
    fn types(&self) -> Vec<Type>;

    /// The input columns that each expression reads.
    fn reads(&self) -> Vec<Vec<String>>;

    /// For each JSON object, the expressions' values or why it has none.
    fn apply(&mut self, objects: &[&[u8]]) -> Vec<Result<Vec<Value>, Message>>;
}

/// The store of each lookup node, by the node's id.
pub type Lookups = HashMap<String, Arc<dyn LookupStore>>;

/// One run of a topology, with everything that it touches.
pub struct Job {
    pub topology: Topology,
    /// By source id.
    pub inputs: HashMap<String, Input>,
    /// By lookup id.
    pub lookups: Lookups,
    pub sink: Box<dyn Sink>,
    /// Where state goes. Without it, checkpoints commit results but cannot be restored.
    pub blobs: Option<Arc<dyn Blobs>>,
    /// Whether another run may go on from where the input has ended or was drained. If not, that state is not stored.
    pub resumes_after_end: bool,
    /// The memory that it shares with all else in the process.
    pub budget: Arc<Budget>,
    pub restore: Option<Checkpoint>,
    pub replaces: Option<Replaced>,
    pub scope: Scope,
    /// Whether it begins without reading, as after `deactivate`.
    pub paused: bool,
    /// The most records in a batch. Results do not depend on it.
    pub batch_size: usize,
}

pub const DEFAULT_BATCH_SIZE: usize = 4096;

/// The stream that a source reads, and where to begin in it.
pub struct Input {
    pub stream: Arc<dyn Stream>,
    /// Where partitions begin if the checkpoint does not know this source.
    pub start: Start,
    /// A partition whose stored offset lies in one of these gaps goes on from the gap's end.
    pub skipped: Vec<Gap>,
    /// Partitions begin this many records before `start`, as far as the stream still has them.
    pub lead_in: i64,
    /// The topologies that write the stream, if the host knows of them.
    pub writers: Option<Arc<dyn Writers>>,
}

impl Input {
    pub fn new(stream: Arc<dyn Stream>, start: Start) -> Self {
        Self { stream, start, lead_in: 0, writers: None, skipped: Vec::new() }
    }
}

/// The old version's progress, which makes a job a rebuild. The job reads as far as the old version had, takes late
/// rows too, and stops there at a checkpoint of its own.
#[derive(Debug, Clone)]
pub struct Replaced {
    pub checkpoint: Checkpoint,
    /// The sources that the old version did not have, and that are read to their present end.
    pub new_sources: Vec<String>,
    /// Whether it then closes the windows that the old version had closed. If not, another rebuild is to go on from it.
    pub takes_over: bool,
    /// If given, an output without a key writes only the rows of these records.
    pub retries: Option<Arc<Retries>>,
}

/// The offsets `[from, to)` of a source's partition, which expired before they were read.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Gap {
    pub source: String,
    pub partition: u32,
    pub from: i64,
    pub to: i64,
}

impl Worded for Gap {
    fn message(&self) -> Message {
        message!("gap-skipped", source = self.source, from = self.from, to = self.to - 1, partition = self.partition)
    }
}

/// Which windows a run reports.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Scope {
    /// All, or what the restored checkpoint's run reported.
    #[default]
    Live,
    /// Only those that begin at or after this time: a rebuild has not read all the rows of earlier ones.
    From(Millis),
    /// Only those wholly in the range, late rows included, once the input ends.
    Replay(Range),
}

/// `[from, to)` in event time.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
pub struct Range {
    pub from: Millis,
    pub to: Millis,
}

/// A started job. Dropping it does not stop it.
pub trait Run: Send + Sync {
    /// Stops or resumes reading.
    fn set_paused(&self, paused: bool);

    /// Asks it to stop, and returns at once. A run that is not over by the deadline is cut off, and its
    /// last committed checkpoint stands.
    fn stop(&self, how: Stop, deadline: Duration);

    /// Blocks until the run is over and its threads are gone. A panic comes back as a fault.
    fn wait(&self) -> Result<Ending, Fault>;

    /// Never waits for a task. Each call starts a new latency period, so have one caller.
    fn metrics(&self) -> RunMetrics;

    /// Up to `limit` rows for each window node: what its open windows hold now.
    fn open_windows(&self, limit: usize) -> Vec<(String, Vec<Box<RawValue>>)>;
}

/// How a run is asked to stop.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    /// At a last checkpoint, keeping open windows.
    Checkpoint,
    /// After closing every open window.
    Drain,
}

/// How a run ended, if not by a fault.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The input ended or was drained, and every result is committed.
    Finished,
    /// It stopped at a last checkpoint.
    Stopped,
    /// The deadline passed first.
    CutOff,
}

/// A point from which a run can resume. The host stores it whole, as JSON, at its one commit point.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Checkpoint {
    /// Counts up, across restores.
    pub id: u64,
    /// The engine's own description of the state: text with a format version and a checksum.
    pub manifest: String,
    /// The blobs that a restore reads. Once this checkpoint is committed, the host deletes the engine's others.
    pub files: Vec<String>,
    /// For each source id, the next offset of each partition.
    pub offsets: std::collections::BTreeMap<String, Vec<i64>>,
    /// The lowest watermark among the partitions.
    pub watermark: Option<Millis>,
    /// The highest watermark that the rows of any partition have set.
    pub highest_watermark: Option<Millis>,
    /// Every window has been closed, so only a run from fresh state can follow.
    pub drained: bool,
    pub written_bytes: u64,
    pub total_bytes: u64,
}
