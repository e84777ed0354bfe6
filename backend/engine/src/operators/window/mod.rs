//! `window`: aggregates by key over time, or over a number of rows.
//!
//! A time window is two steps. `intake` runs where the rows are: it judges lateness, and aggregates by
//! key and slice. Only those partial aggregates cross to `merge`, which keeps them in `pane`s and reports
//! windows as they close. A window with a count (`count`) needs the rows themselves, in order.

mod accumulator;
mod backlog;
mod count;
mod distinct;
mod geometry;
mod grid;
mod intake;
mod merge;
mod pane;
mod partial;
mod recent;
mod released;
mod results;

use std::sync::Arc;

use arrow::array::ArrayRef;
use weir_expr::{Aggregate, Expression, Failures, Function};
use weir_model::{
    period::Period,
    time::{DAY, Millis, Tz},
    topology::{LateWhen, Window},
    units::{Interval, Size},
    value::{Column, Type},
};

use self::{accumulator::Accumulator, count::Counter, intake::Intake, merge::Merge};
pub use self::{geometry::TimeWindows, partial::Partial};
use super::{Acceptance, Planned, PlannedStep, Planning, Port, make};
use crate::{
    batch::{Batch, KeyLayout},
    plan::{Producer, Route, Shape, meaning_of},
};

const MAX_WINDOWS_PER_ROW: i64 = 100_000;
const MAX_ROWS_IN_WINDOW: u64 = 10_000_000;
const MIN_EMIT_EVERY: Interval = Interval(10);

/// The port of late rows.
const LATE: usize = 1;

/// What a window of either kind computes.
struct Spec {
    zone: Tz,
    key: Vec<usize>,
    aggregates: Vec<Aggregate>,
    /// For each aggregate, whether release 0.1.0 computed its argument as a float.
    were_floats: Vec<bool>,
    /// The aggregates of no rows.
    empty: Vec<Accumulator>,
    /// The key, `window_seq` if it counts rows, the bounds, the aggregates, and then the implicit ones.
    columns: Vec<Column>,
    implicit: Vec<&'static str>,
    layout: Arc<KeyLayout>,
}

impl Spec {
    fn arguments(&self, batch: &Batch, failures: &mut Failures) -> Vec<Option<ArrayRef>> {
        let arguments = || self.aggregates.iter().map(|aggregate| aggregate.argument.as_ref());
        let mut values =
            Expression::evaluate_all(arguments().flatten(), &batch.columns, batch.rows(), failures).into_iter();
        arguments().map(|argument| argument.and_then(|_| values.next())).collect()
    }
}

pub fn plan(options: &Window, input: &Shape, planning: &mut Planning<'_>) -> Option<Planned> {
    let key = input.find_all("key", &options.key, &mut planning.problems);
    planning.refuse_if(
        options.aggregates.is_empty(),
        "aggregates",
        "the window computes nothing",
        "add one, as in {n: count(*)}",
    );
    let mut aggregates = Vec::new();
    for (name, sql) in &options.aggregates {
        let compiled = Aggregate::compile(&sql.0, &input.columns, input.zone);
        aggregates.extend(planning.check(compiled.map_err(|problem| problem.option(format!("aggregates.{name}")))));
    }
    let were_floats = aggregates.iter_mut().map(|aggregate| released::adapt(aggregate, input));
    let were_floats: Vec<bool> = planning.check(were_floats.collect())?;
    let slide = options.slide.or(options.step.map(Size::Time)).unwrap_or(options.length);
    check_sizes(options, slide, planning);
    if !planning.problems.is_empty() {
        return None;
    }
    let windows = match (options.length, slide) {
        (Size::Time(length), Size::Time(slide)) => Some(Arc::new(TimeWindows::new(options, length, slide, input.zone))),
        _ => None,
    };
    let forget_after = options.forget_after.map_or(DAY, |gap| gap.0);
    let computed: Vec<_> = aggregates
        .iter()
        .map(|aggregate| (aggregate.function, aggregate.argument.as_ref().map(|argument| input.meaning(argument))))
        .collect();
    let rules = (options.length, slide, options.step, windows.as_ref().map(|windows| windows.rules()), forget_after);
    let state = meaning_of(("window", input.rows, input.meanings_of(&key), computed, rules));

    let complete_from =
        windows.as_ref().map_or(input.complete_from, |windows| windows.complete_from(input.complete_from));
    let mut shape = Shape { whole_from: input.complete_from, ..Shape::new(input.zone, state, complete_from) };
    shape.were_floats.clone_from(&input.were_floats);
    key.iter().for_each(|&column| {
        shape.push(&input.columns[column].name, input.columns[column].kind, input.meanings[column], false)
    });
    let own = [("window_seq", Type::Int), ("window_start", Type::Timestamp), ("window_end", Type::Timestamp)];
    for (name, kind) in &own[usize::from(windows.is_some())..] {
        planning.check(shape.add(name, *kind, meaning_of((state, name))).map_err(|problem| problem.option("key")))?;
    }
    let identifying = shape.columns[..key.len() + if windows.is_some() { 2 } else { 1 }].to_vec();
    let layout = Arc::new(KeyLayout { columns: identifying, bounds: windows.as_ref().map(|_| key.len()) });
    for (at, (name, aggregate)) in options.aggregates.keys().zip(&aggregates).enumerate() {
        let has_its_type = matches!(aggregate.function, Function::Sum | Function::Min | Function::Max);
        shape.were_floats.extend((were_floats[at] && has_its_type).then(|| meaning_of((state, at))));
        planning.check(
            shape
                .add(name, aggregate.result, meaning_of((state, at)))
                .map_err(|problem| problem.option(format!("aggregates.{name}"))),
        );
    }
    let implicit =
        shape.add_implicit(&[("window_date", Type::Date), ("event_time", Type::Timestamp), ("event_date", Type::Date)]);
    shape.producers = vec![Producer {
        node: planning.id.to_owned(),
        state,
        layout: layout.clone(),
        windows: windows.clone(),
        routes: Vec::new(),
    }];

    let reads = aggregates
        .iter()
        .flat_map(|aggregate| &aggregate.argument)
        .flat_map(|argument| argument.reads())
        .chain(&key)
        .copied()
        .collect();
    let empty = aggregates.iter().map(Accumulator::new).collect();
    let spec = Arc::new(Spec {
        zone: input.zone,
        key: key.clone(),
        aggregates,
        were_floats,
        empty,
        columns: shape.columns.clone(),
        implicit,
        layout,
    });
    let (route, length) = (Some(Route::Key(key.clone())), options.length);
    let (steps, acceptance) = match windows {
        Some(windows) => {
            let (intake_spec, intake_windows, accepting) = (spec.clone(), windows.clone(), windows.clone());
            let intake = PlannedStep {
                route: None,
                make: make(move |_| Intake::new(intake_spec.clone(), intake_windows.clone())),
            };
            let merge = PlannedStep {
                route,
                make: make(move |setup| Merge::new(spec.clone(), windows.clone(), setup.node.order_matters)),
            };
            (vec![intake, merge], Acceptance(Arc::new(move |time| accepting.late_from(time))))
        }
        None => {
            let counter =
                PlannedStep { route, make: make(move |_| Counter::new(spec.clone(), length, slide, forget_after)) };
            (vec![counter], Acceptance(Arc::new(|time| time + 1)))
        }
    };
    let ports = vec![Port::new("", shape, steps.len() - 1), Port::new("late", input.narrowed(("late", rules)), 0)];
    Some(Planned {
        ports,
        steps,
        reads,
        state: Some(state),
        keyed_by: Some(key),
        acceptance: Some(acceptance),
        ..Planned::default()
    })
}

fn check_sizes(options: &Window, slide: Size, planning: &mut Planning<'_>) {
    let slide_option = if options.step.is_some() { "step" } else { "slide" };
    planning.refuse_if(
        options.step.is_some() && options.slide.is_some(),
        "step",
        "a window has a `slide` or a `step`, not both",
        "remove one",
    );
    for (option, size) in [("length", options.length), (slide_option, slide)]
        .into_iter()
        .take(if slide == options.length { 1 } else { 2 })
    {
        planning.refuse_if(
            size == Size::Rows(0) || matches!(size, Size::Time(period) if period.longest() == 0),
            option,
            "it is zero",
            "make it longer",
        );
        let too_many = matches!(size, Size::Rows(rows) if rows > MAX_ROWS_IN_WINDOW);
        planning.refuse_if(
            too_many,
            option,
            &format!("it is above the limit of {MAX_ROWS_IN_WINDOW} rows"),
            "use a duration",
        );
    }
    let skips_rows = match (options.length, slide) {
        (Size::Time(Period::Months(length)), Size::Time(Period::Months(slide))) => slide > length,
        (Size::Time(length), Size::Time(slide)) => slide.longest() > length.shortest(),
        (Size::Rows(length), Size::Rows(slide)) => slide > length,
        _ => false,
    };
    planning.refuse_if(
        skips_rows,
        slide_option,
        "it is longer than the length, so some rows would be in no window",
        "make it as long as the length at most",
    );
    let (Size::Time(length), Size::Time(slide)) = (options.length, slide) else {
        let of_time_windows = [
            ("step", options.step.is_some()),
            ("closed", options.closed.is_some()),
            ("late_when", options.late_when.is_some()),
            ("allowed_lateness", options.allowed_lateness.is_some()),
            ("emit_every", options.emit_every.is_some()),
        ];
        of_time_windows.into_iter().for_each(|(option, given)| {
            planning.refuse_if(given, option, "it is an option of time windows, and this one counts rows", "remove it")
        });
        planning.refuse_if(
            matches!(options.length, Size::Time(length) if length.is_calendar()),
            "length",
            "a window that slides by rows begins at any time, and not with a week or a month",
            "give a number of days, such as 7d",
        );
        return planning.refuse_if(
            options.forget_after == Some(Interval(0)),
            "forget_after",
            "it is zero",
            "make it longer",
        );
    };
    planning.refuse_if(
        options.forget_after.is_some(),
        "forget_after",
        "it is an option of windows that count rows",
        "remove it",
    );
    planning.refuse_if(
        options.step.is_some() && !skips_rows && slide.longest() > 0 && !slide.divides(length),
        "step",
        "it does not divide the length",
        if length.is_calendar() {
            "choose 1d, a part of a day, or the length's own unit"
        } else {
            "choose one that does"
        },
    );
    planning.refuse_if(
        options.slide.is_some() && matches!(length, Period::Months(_)) && !slide.is_whole_days(),
        "slide",
        "months differ in length, so a window of months slides by whole days",
        "use 1d with `emit_every`, or a length in days",
    );
    let too_many = length.longest().checked_div(slide.longest()) > Some(MAX_WINDOWS_PER_ROW);
    planning.refuse_if(
        too_many,
        slide_option,
        &format!("each row would be in more windows than the limit of {MAX_WINDOWS_PER_ROW}"),
        "make it longer; `emit_every` refreshes results without more windows",
    );
    let strict = options.late_when == Some(LateWhen::BehindWatermark) && options.allowed_lateness.is_some();
    planning.refuse_if(
        strict,
        "allowed_lateness",
        "`late_when: behind_watermark` allows no lateness",
        "remove one of the two",
    );
    planning.refuse_if(
        options.emit_every.is_some_and(|every| every < MIN_EMIT_EVERY),
        "emit_every",
        &format!("it is below the limit of {MIN_EMIT_EVERY}"),
        "use 1s",
    );
}

/// The watermark of results that may be reported at `watermark` or later, whose time is 1 ms before their end.
fn just_before(watermark: Millis) -> Millis {
    if watermark == Millis::MAX { watermark } else { watermark.saturating_sub(1) }
}
