//! One file or folder for each operator of a plan. Each gives its [`Step`]s, whose [`Operator`]s do the work.

mod dedup;
mod expand;
mod filter;
mod first_seen;
mod keyed;
mod lookup;
pub mod map;
mod output;
mod reorder;
pub mod source;
mod throttle;
mod timing;
mod top_n;
pub mod union;
mod window;

use std::sync::Arc;

use weir_expr::Expression;
use weir_model::{
    dead_letter::DeadLetter,
    engine::LookupStore,
    fault::Fault,
    records::Messages,
    time::{Millis, Tz},
};
use weir_plan::{Operator as Planned, Plan, Scalar, Vertex};

pub use self::{first_seen::block_group, keyed::table::is_change, top_n::window_group, window::Partial};
use crate::{
    batch::Batch,
    route::Route,
    runtime::Context,
    state::{Progress, State},
};

/// The port of late rows.
const LATE: usize = 1;

/// What travels between operators, and from them to the sink.
#[derive(Clone)]
pub enum Item {
    Rows(Batch),
    Partial(Partial),
    Output(usize, Messages),
    Letters(Vec<DeadLetter>),
}

/// One task's instance of a [`Step`]. It takes batches, and passes its results to the [`Context`].
pub trait Operator: Send {
    /// For a join, `context.side` says which input the rows came by.
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault>;

    /// Takes the partial aggregates of a time window's first step.
    fn merge(&mut self, _partial: Partial, _context: &mut Context) {}

    /// Does what the watermark and the clock have made due, and gives the watermark of its own output.
    /// It is called after every input and whenever the task wakes.
    fn advance(&mut self, watermark: Millis, _context: &mut Context) -> Result<Millis, Fault> {
        Ok(watermark)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        None
    }

    /// The bytes of the results that it holds until the next checkpoint.
    fn buffered_bytes(&self) -> usize {
        0
    }

    /// For a source: how far this task has read.
    fn progress(&self) -> Option<Progress> {
        None
    }

    /// For a source: updates the backlog metric. It is called even while the source is paused or held up.
    fn measure_backlog(&self) {}

    /// For a window: up to `limit` rows that it holds, as JSON.
    fn open_windows(&self, _limit: usize) -> Option<Vec<String>> {
        None
    }
}

/// A part of a vertex's work. Each step after the first takes port 0 of the one before, and the last holds the state.
pub struct Step {
    /// Which task must get each input's rows. Without any, any task will do.
    pub routes: Vec<Route>,
    pub make: Make,
}

impl Step {
    fn anywhere(make: Make) -> Self {
        Self { routes: Vec::new(), make }
    }

    fn routed(route: Route, make: Make) -> Self {
        Self { routes: vec![route], make }
    }
}

/// Makes one task's operator.
pub type Make = Arc<dyn Fn(Setup<'_>) -> Result<Box<dyn Operator>, Fault> + Send + Sync>;

fn make<O: Operator + 'static>(build: impl Fn(Setup<'_>) -> Result<O, Fault> + Send + Sync + 'static) -> Make {
    Arc::new(move |setup| Ok(Box::new(build(setup)?)))
}

/// What an operator is made with.
pub struct Setup<'a> {
    pub plan: &'a Plan,
    pub vertex: &'a Vertex,
    pub feed: Option<source::Feed>,
    pub store: Option<Arc<dyn LookupStore>>,
    /// The watermark alignment of the sources upstream.
    pub alignment: &'a Arc<source::Alignment>,
}

pub fn steps(vertex: &Vertex) -> Vec<Step> {
    let input = || vertex.input.as_ref().expect("only a source has no input");
    vec![match &vertex.operator {
        Planned::Source(source) => source::step(source),
        Planned::Filter(conditions) => filter::step(conditions, input()),
        Planned::Project(project) => map::step(project, input()),
        Planned::Throttle(rate) => throttle::throttle(*rate),
        Planned::Window(window) => return window::steps(window, &vertex.ports[0].edge),
        Planned::TopN(top) => top_n::step(top, input(), &vertex.ports[0].edge),
        Planned::Dedup(dedup) => dedup::step(dedup),
        Planned::FirstSeen(first) => first_seen::step(first, input()),
        Planned::Lookup(lookup) => lookup::step(lookup, vertex, input()),
        Planned::Output(output) => output::step(output, vertex, input()),
        Planned::ExposeKey(places) => timing::expose_key(places),
        Planned::DropLate => timing::drop_late(),
        Planned::Retime { time, delay } => timing::retime(*time, *delay),
        Planned::AssignWindows(windows) => expand::assign_windows(windows),
        Planned::Unnest(unnest) => expand::unnest(unnest, input()),
        Planned::Table(table) => keyed::table::step(table, vertex),
        Planned::Recall(width) => keyed::recall::step(*width),
        Planned::Values(rows) => keyed::values::step(rows, input().zone),
        Planned::Aggregate(aggregate) => keyed::aggregate::step(aggregate),
        Planned::Join(join) => keyed::join::step(join, input()),
        Planned::AsOfJoin(join) => keyed::as_of::step(join, input()),
        Planned::Rank(rank) => keyed::rank::step(rank),
        Planned::Over(over) => keyed::over::step(over),
        Planned::Sessions(sessions) => keyed::sessions::step(sessions),
        Planned::Pattern(pattern) => keyed::pattern::step(pattern, input()),
    }]
}

fn compile(scalar: &Scalar, zone: Tz) -> Result<Expression, Fault> {
    Ok(Expression::new(scalar.tree.clone(), zone).map_err(Fault::from)?.named(&scalar.text))
}

fn compile_all(scalars: &[Scalar], zone: Tz) -> Result<Vec<Expression>, Fault> {
    scalars.iter().map(|scalar| compile(scalar, zone)).collect()
}
