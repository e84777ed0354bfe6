//! `window`: aggregates by key over time, or over a number of rows.
//!
//! A time window is two steps. `local` runs where the rows are: it judges lateness, and aggregates by
//! key and slice. Only those partial aggregates cross to `global`, which keeps them in `pane`s and reports
//! windows as they close. A window with a count (`count`) needs the rows themselves, in order.

mod accumulator;
mod backlog;
mod count;
mod distinct;
mod global;
mod local;
mod pane;
mod panes;
mod partial;
mod reading;
mod recent;
mod released;
mod results;
mod slices;
mod spilled;

use std::sync::Arc;

use arrow::array::ArrayRef;
use weir_expr::{Expression, Failures};
use weir_model::{
    fault::Fault,
    time::{Millis, Tz},
    value::Column,
};
use weir_plan::{Edge, Extent, Window, WindowCall};

pub use self::{accumulator::Accumulator, partial::Partial, slices::Slices};
use self::{count::Counter, global::GlobalAggregate, local::LocalAggregate};
use super::{LATE, Step, compile, make};
use crate::{
    batch::{Batch, KeyLayout},
    route::Route,
};

/// What a window of either kind computes.
struct Spec {
    zone: Tz,
    key: Vec<usize>,
    aggregates: Vec<WindowCall>,
    arguments: Vec<Option<Expression>>,
    /// The aggregates of no rows.
    empty: Vec<Accumulator>,
    /// The result's columns: the key, `window_seq` for a count window, the bounds, the aggregates, the implicit
    /// columns.
    columns: Vec<Column>,
    implicit: Vec<&'static str>,
    layout: Arc<KeyLayout>,
}

impl Spec {
    fn new(window: &Window, results: &Edge) -> Result<Arc<Self>, Fault> {
        let argument =
            |call: &WindowCall| call.argument.as_ref().map(|argument| compile(argument, results.zone)).transpose();
        Ok(Arc::new(Self {
            zone: results.zone,
            key: window.key.clone(),
            aggregates: window.calls.clone(),
            arguments: window.calls.iter().map(argument).collect::<Result<_, _>>()?,
            empty: window.calls.iter().map(|call| Accumulator::new(&call.function, call.argument_type())).collect(),
            columns: results.select(&results.all()),
            implicit: window.implicit.clone(),
            layout: KeyLayout::of(&results.producers[0]),
        }))
    }

    fn arguments(&self, batch: &Batch, failures: &mut Failures) -> Vec<Option<ArrayRef>> {
        let arguments = || self.arguments.iter().map(Option::as_ref);
        let mut values =
            Expression::evaluate_all(arguments().flatten(), &batch.columns, batch.rows(), failures).into_iter();
        arguments().map(|argument| argument.and_then(|_| values.next())).collect()
    }
}

pub fn steps(window: &Window, results: &Edge) -> Vec<Step> {
    let (spec, route) = (Spec::new(window, results), Route::Key(window.key.clone()));
    match window.extent.clone() {
        Extent::Time(windows) => {
            let (windows, local_spec) = (Arc::new(windows), spec.clone());
            let local_windows = windows.clone();
            let local = make(move |_| Ok(LocalAggregate::new(local_spec.clone()?, local_windows.clone())));
            let global = make(move |setup| {
                Ok(GlobalAggregate::new(spec.clone()?, windows.clone(), setup.vertex.downstream.order_matters))
            });
            vec![Step::anywhere(local), Step::routed(route, global)]
        }
        Extent::Count { length, slide, forget_after, keep_for } => {
            vec![Step::routed(
                route,
                make(move |_| Ok(Counter::new(spec.clone()?, length, slide, forget_after, keep_for))),
            )]
        }
    }
}

/// The watermark of a window's results. It is 1 ms behind the input's, since a result's time is 1 ms before its end.
fn just_before(watermark: Millis) -> Millis {
    if watermark == Millis::MAX { watermark } else { watermark.saturating_sub(1) }
}
