//! One file or folder for each type of node. Each has a `plan`, which checks the options against the
//! input's shape, and an [`Operator`], which does the work.

mod dedup;
mod filter;
mod first_seen;
mod lookup;
pub mod map;
mod output;
mod pace;
mod reorder;
pub mod source;
mod top_n;
pub mod union;
mod window;

use std::sync::Arc;

use weir_model::{
    dead_letter::DeadLetter,
    engine::LookupStore,
    fault::Fault,
    problem::{Problem, Refusals},
    records::Messages,
    time::Millis,
    topology::{Operator as Options, Topology},
};

pub use self::{
    first_seen::block_group,
    top_n::window_group,
    window::{Partial, TimeWindows},
};
use crate::{
    batch::Batch,
    plan::{PlanNode, Purpose, Route, Shape},
    runtime::Context,
    state::{Progress, State},
};

/// How many rows an operator that makes rows puts in one batch.
const RESULT_BATCH_ROWS: usize = 4096;

/// What travels between operators, and from them to the sink.
#[derive(Clone)]
pub enum Item {
    Rows(Batch),
    Partial(Partial),
    Output(usize, Messages),
    Letters(Vec<DeadLetter>),
}

pub trait Operator: Send {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault>;

    /// Takes what the step before it, in the same window node, has aggregated.
    fn merge(&mut self, _partial: Partial, _context: &mut Context) {}

    /// Does what the watermark and the clock have made due, and gives the watermark of its own output.
    /// It is called after every input and whenever the task wakes.
    fn advance(&mut self, watermark: Millis, _context: &mut Context) -> Result<Millis, Fault> {
        Ok(watermark)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        None
    }

    /// For a source: how far this task has read.
    fn progress(&self) -> Option<Progress> {
        None
    }

    /// For a window: up to `limit` rows that it holds, as JSON.
    fn open_windows(&self, _limit: usize) -> Option<Vec<String>> {
        None
    }
}

pub struct Planning<'a> {
    pub topology: &'a Topology,
    pub id: &'a str,
    pub purpose: Purpose,
    pub problems: Vec<Problem>,
}

impl Planning<'_> {
    fn check<T>(&mut self, result: Result<T, Problem>) -> Option<T> {
        result.map_err(|problem| self.problems.push(problem)).ok()
    }

    fn refuse_if(&mut self, wrong: bool, option: &str, message: &str, remedy: &str) {
        self.problems.refuse_if(wrong, option, message, remedy);
    }

    /// The columns of a `key` that may not be empty.
    fn key<'a>(&mut self, input: &Shape, names: impl ExactSizeIterator<Item = &'a String>) -> Vec<usize> {
        self.refuse_if(names.len() == 0, "key", "the key has no column", "name at least one");
        input.find_all("key", names, &mut self.problems)
    }
}

#[derive(Default)]
pub struct Planned {
    pub ports: Vec<Port>,
    /// Each step after the first takes port 0 of the one before.
    pub steps: Vec<PlannedStep>,
    /// The input columns that it reads itself.
    pub reads: Vec<usize>,
    /// The meaning of its state, which its last step holds.
    pub state: Option<u64>,
    /// Whether its state is only passing through, so that an edit which finds it empty costs nothing.
    pub state_is_transient: bool,
    /// Rows that agree in these input columns must meet.
    pub keyed_by: Option<Vec<usize>>,
    /// Whether its result depends on which of those rows comes first.
    pub takes_first: bool,
    pub acceptance: Option<Acceptance>,
}

impl Planned {
    /// A node of one step and one port.
    fn simple(shape: Shape, route: Option<Route>, make: Make) -> Self {
        Self { ports: vec![Port::new("", shape, 0)], steps: vec![PlannedStep { route, make }], ..Self::default() }
    }
}

pub struct Port {
    /// Empty for the main one.
    pub name: String,
    pub shape: Shape,
    pub step: usize,
}

impl Port {
    fn new(name: &str, shape: Shape, step: usize) -> Self {
        Self { name: name.to_owned(), shape, step }
    }

    /// How an `input` names it.
    pub fn address(&self, node: &str) -> String {
        if self.name.is_empty() { node.to_owned() } else { format!("{node}.{}", self.name) }
    }
}

pub struct PlannedStep {
    /// Without one, any task will do.
    pub route: Option<Route>,
    pub make: Make,
}

/// Makes one task's operator.
pub type Make = Arc<dyn Fn(Setup<'_>) -> Result<Box<dyn Operator>, Fault> + Send + Sync>;

fn make<O: Operator + 'static>(build: impl Fn(Setup<'_>) -> O + Send + Sync + 'static) -> Make {
    Arc::new(move |setup| Ok(Box::new(build(setup))))
}

pub struct Setup<'a> {
    pub node: &'a PlanNode,
    pub feed: Option<source::Feed>,
    pub store: Option<Arc<dyn LookupStore>>,
    /// That of the sources upstream.
    pub alignment: &'a Arc<source::Alignment>,
}

/// For a row's time, the watermark from which a window no longer takes it. It never falls as the time rises.
#[derive(Clone)]
pub struct Acceptance(Arc<dyn Fn(Millis) -> Millis + Send + Sync>);

impl Acceptance {
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The watermark from which none of the windows takes a row of this time.
    fn deadline(windows: &[Self], time: Millis) -> Millis {
        windows.iter().map(|window| window.0(time)).max().unwrap_or(Millis::MIN)
    }
}

/// Gives nothing, or something to be thrown away, if it adds to the problems.
pub fn plan(options: &Options, input: Option<&Shape>, planning: &mut Planning<'_>) -> Option<Planned> {
    if matches!(options, Options::Window(_) | Options::Dedup(_) | Options::FirstSeen(_)) {
        planning.problems.extend(input?.refuse_changing());
    }
    match options {
        Options::Source(options) => source::plan(options, planning),
        Options::Filter(options) => filter::plan_filter(options, input?, planning),
        Options::Split(options) => filter::plan_split(options, input?, planning),
        Options::Map(options) => map::plan(options, input?, planning),
        Options::Throttle(options) => pace::plan_throttle(options, input?, planning),
        Options::Window(options) => window::plan(options, input?, planning),
        Options::TopN(options) => top_n::plan(options, input?, planning),
        Options::Dedup(options) => dedup::plan(options, input?, planning),
        Options::FirstSeen(options) => first_seen::plan(options, input?, planning),
        Options::Lookup(options) => lookup::plan(options, input?, planning),
        Options::Output(options) => output::plan(options, input?, planning),
    }
}
