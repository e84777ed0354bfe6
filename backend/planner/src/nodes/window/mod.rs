//! `window`: aggregates by key over time, over sessions, or over a number of rows.
//!
//! Most windows are *sliced*: they take appended rows, and merge partial aggregates. The others are planned as a query,
//! which gives each row its windows and then groups by them: sessions, windows over changing rows, and those with an
//! aggregate that cannot be merged.

mod sizes;

use weir_model::{
    message::{Message, message},
    problem::Problem,
    time::{DAY, Millis, Tz},
    topology::Window,
    units::Size,
    value::Type,
};
use weir_plan::{
    Call, Changes, Deadline, EVENT_TIME, Edge, EmptyStart, Extent, Facts, Field, Fingerprint, Function, History, LATE,
    Operator, Port, PortId, Producer, Progress, Scalar, State, TimeWindows, Tree, WindowCall, fingerprint_of,
};

use super::{Query, timed_inflow};
use crate::{
    builder::{Builder, Inflow, Planned, Ports},
    relation::{Relation, Sessions, Windows},
    released::{Spelling, written_argument},
    sql::{Name, aggregate_call},
};

/// A window that merges partial aggregates.
pub struct Sliced {
    pub key: Vec<usize>,
    /// The names of the key's columns, the bounds and the calls' results.
    pub names: Vec<String>,
    /// Each with the fingerprint of its argument.
    pub calls: Vec<(WindowCall, Option<Fingerprint>)>,
    pub extent: Extent,
}

pub fn plan(options: &Window, builder: &mut Builder<'_>) -> Option<Ports> {
    let inflow = builder.inflow()?;
    builder.refuse_if(
        options.aggregates.is_empty(),
        "aggregates",
        message!("window-computes-nothing"),
        message!("add-aggregate"),
    );
    if let Some(gap) = options.gap {
        sizes::check_sessions(options, &mut builder.problems);
        return as_query(options, builder, inflow, |time, key, bounds| {
            move |input| Relation::Sessions(input, Sessions { key, time, gap: gap.0, bounds })
        });
    }
    let key = inflow.edge.find_all("key", &options.key, &mut builder.problems);
    let calls = calls(options, builder, &inflow.edge);
    let extent = extent(options, builder.zone()).map_err(|problems| builder.problems.extend(problems)).ok()?;
    let calls = builder.problems.is_empty().then_some(calls)?;
    let input = &inflow.edge;
    let follows_watermark =
        input.timed || input.position(EVENT_TIME).is_some_and(|time| input.fields[time].delay().is_some());
    let alternative = message!("use-rows-frame");
    let (calls, inflow) = match (calls.into_iter().collect::<Option<Vec<_>>>(), &extent) {
        (Some(calls), Extent::Count { .. }) => (calls, timed_inflow(builder, inflow, alternative)?),
        (Some(calls), Extent::Time(_)) if follows_watermark && !input.is_changing() => {
            (calls, timed_inflow(builder, inflow, Message::default())?)
        }
        (None, Extent::Count { .. }) => {
            let problem = Problem::new(message!("count-window-aggregate"), alternative);
            return builder.check_option("aggregates", Err(problem));
        }
        (_, Extent::Time(windows)) => {
            let windows = windows.clone();
            return as_query(options, builder, inflow, |time, _, bounds| {
                move |input| Relation::Windows(input, Windows { time, windows, bounds })
            });
        }
    };
    let own =
        ["window_seq", "window_start", "window_end"].into_iter().skip(usize::from(matches!(extent, Extent::Time(_))));
    let names: Vec<String> =
        options.key.iter().cloned().chain(own.map(str::to_owned)).chain(options.aggregates.keys().cloned()).collect();
    for (at, name) in names.iter().enumerate().filter(|(at, name)| name.is_empty() || names[..*at].contains(name)) {
        let option = if at + calls.len() < names.len() { "key".to_owned() } else { format!("aggregates.{name}") };
        builder.refuse_if(true, &option, message!("column-name-unusable", name), message!("choose-another-name"));
    }
    if matches!(extent, Extent::Count { keep_for: None, .. }) && !key.is_empty() {
        builder.warn(message!("state-grows-with-window-seq"), message!("use-keep-for"));
    }
    let were_floats: Vec<bool> =
        calls.iter().map(|(call, _)| call.was_float && call.result != Type::Float && !call.function.counts()).collect();
    let planned = sliced(Sliced { key, names: names.clone(), calls, extent }, &inflow.edge, builder);
    let results = &planned.ports[0].edge.fields[names.len() - were_floats.len()..];
    builder
        .were_floats
        .extend(results.iter().zip(were_floats).filter(|(_, was)| *was).map(|(field, _)| field.fingerprint));
    Some(builder.add_whole(inflow, planned))
}

/// The node's aggregates. One that cannot be merged is `None`.
fn calls(options: &Window, builder: &mut Builder<'_>, input: &Edge) -> Vec<Option<(WindowCall, Option<Fingerprint>)>> {
    let (named, mut calls) = (input.named(), Vec::new());
    let columns = input.select(&named);
    for (name, sql) in &options.aggregates {
        let typed =
            super::aggregate::parse_call(weir_expr::sql::parse_expression(&sql.0, &columns)).and_then(|syntax| {
                let bind = &mut |expr: &_| {
                    Ok(weir_expr::Expression::of_syntax(expr, &columns, input.zone, &builder.library)?.tree().clone())
                };
                let call =
                    aggregate_call(&syntax, input.zone, bind)?.map(|tree| tree.renumber(&|column| named[column]));
                Ok((argument_of(call.clone(), input.zone)?, call, written_argument(&syntax)))
            });
        let Some((argument, call, text)) = builder.check_option(&format!("aggregates.{name}"), typed) else { continue };
        let fingerprint = argument.as_ref().map(|tree| builder.spelling.fingerprint(input, tree, &text));
        let was_float = argument.is_some() && builder.was_float(input, &text);
        // A stored sketch of floats cannot be converted, so it goes on taking floats.
        let as_stored = |tree: Tree| {
            if was_float && call.function.is_sketch() {
                Tree::typed_call("cast", vec![tree], Type::Float)
            } else {
                tree
            }
        };
        let argument = argument.map(|tree| Scalar { tree: as_stored(tree), text });
        calls.push(call.merges().then(|| {
            (WindowCall { function: call.function.clone(), argument, result: call.result, was_float }, fingerprint)
        }));
    }
    calls
}

/// What a sliced window takes from each row for this call: its argument, or null where its filter fails.
pub fn argument_of(call: Call<Tree>, zone: Tz) -> Result<Option<Tree>, Problem> {
    let Some(filter) = call.filter else { return Ok(call.argument) };
    let (argument, null) = (call.argument.unwrap_or(Tree::bool(true)), Tree::null(call.argument_type));
    weir_expr::call("case", vec![filter, argument, null], zone).map(Some)
}

/// The rows that a window without a `gap` holds.
pub fn extent(options: &Window, zone: Tz) -> Result<Extent, Vec<Problem>> {
    let Some(length) = options.length else {
        return Err(vec![Problem::new(message!("option-required"), message!("give-window-length")).option("length")]);
    };
    let (slide, mut problems) = (options.slide.or(options.step.map(Size::Time)).unwrap_or(length), Vec::new());
    sizes::check(options, length, slide, &mut problems);
    match (length, slide) {
        _ if !problems.is_empty() => Err(problems),
        (Size::Time(length), Size::Time(slide)) => Ok(Extent::Time(TimeWindows::new(options, length, slide, zone))),
        _ => {
            let (forget_after, keep_for) =
                (options.forget_after.map_or(DAY, |gap| gap.0), options.keep_for.map(|it| it.0));
            Ok(Extent::Count {
                length,
                slide,
                forget_after: forget_after.min(keep_for.unwrap_or(Millis::MAX)),
                keep_for,
            })
        }
    }
}

pub fn sliced(Sliced { key, names, calls, extent }: Sliced, input: &Edge, builder: &Builder<'_>) -> Planned {
    let (windows, rules) = match &extent {
        Extent::Time(windows) => (
            Some(windows),
            (Size::Time(windows.length), Size::Time(windows.ends.every), windows.step, Some(windows.rules()), DAY),
        ),
        Extent::Count { length, slide, forget_after, .. } => (None, (*length, *slide, None, None, *forget_after)),
    };
    let keep_for = if let Extent::Count { keep_for, .. } = extent { keep_for } else { None };
    let computed: Vec<(&Function, _)> = calls.iter().map(|(call, argument)| (&call.function, argument)).collect();
    let state = fingerprint_of(("window", input.rows, input.fingerprints(&key), &computed, rules));
    // Which results there are does not depend on the aggregates, so what follows keeps its state when one is added.
    let (rows, aggregates): (Fingerprint, Vec<Fingerprint>) = match builder.spelling {
        Spelling::Normalized => {
            let rows = fingerprint_of(("window", input.rows, input.fingerprints(&key), rules, keep_for));
            (rows, computed.iter().map(|call| fingerprint_of((rows, call))).collect())
        }
        _ => (state, (0..computed.len()).map(|at| fingerprint_of((state, at))).collect()),
    };
    let state = keep_for.map_or(state, |keep_for| fingerprint_of((state, keep_for)));
    let complete_from = windows.map_or(input.complete_from, |windows| windows.complete_from(input.complete_from));
    let mut edge = Edge { timed: true, whole_from: input.complete_from, ..Edge::new(input.zone, rows, complete_from) };

    let [start, end] = windows.map_or([None; 2], |windows| windows.progress(Some(windows.lateness()), rows));
    let own = [
        ("window_seq", Type::Int, None),
        ("window_start", Type::Timestamp, start),
        ("window_end", Type::Timestamp, end),
    ];
    let own = own
        .into_iter()
        .skip(usize::from(windows.is_some()))
        .map(|(name, kind, progress)| (kind, fingerprint_of((rows, name)), progress));
    let keys = key.iter().map(|column| (input.fields[*column].kind, input.fields[*column].fingerprint, None));
    let results = calls.iter().zip(aggregates).map(|((call, _), fingerprint)| (call.result, fingerprint, None));
    let field =
        |((kind, fingerprint, progress), name): (_, &String)| Field { progress, ..Field::new(name, kind, fingerprint) };
    edge.fields = keys.chain(own).chain(results).zip(&names).map(field).collect();
    // Where `window_seq` may begin again, it takes `window_start` too to tell a key's results apart.
    let identifying = edge.fields[..key.len() + if windows.is_some() || keep_for.is_some() { 2 } else { 1 }].to_vec();
    edge.producers = vec![Producer {
        node: builder.node().to_owned(),
        state: rows,
        key: identifying,
        bounds: key.len(),
        windows: windows.cloned(),
        routes: Vec::new(),
    }];
    edge.changes = if windows.is_some_and(|windows| windows.changed_by().is_some()) {
        Changes::Upserts
    } else {
        Changes::Appended
    };
    let implicit = add_implicit(&mut edge, windows.map_or(0, |windows| windows.lateness() + windows.shift));

    let (calls, late) = (calls.into_iter().map(|(call, _)| call).collect::<Vec<_>>(), input.narrowed(("late", rules)));
    let facts = Facts {
        reads: calls
            .iter()
            .flat_map(|call| &call.argument)
            .flat_map(|argument| argument.tree.columns())
            .chain(key.iter().copied())
            .collect(),
        state: Some(State { fingerprint: state, start: EmptyStart::IfNew }),
        history: windows.map_or(History::Whole, |windows| History::Window(windows.length.longest())),
        waits: true,
        deadline: Some(windows.cloned().map_or(Deadline::Watermark, Deadline::Windows)),
        keyed_by: Some(key.clone()),
        takes_first: false,
        makes_rows: true,
    };
    let mut planned = Planned::new(Operator::Window(weir_plan::Window { key, calls, extent, implicit }), edge, facts);
    planned.ports.push(Port { name: LATE.to_owned(), edge: late });
    planned
}

/// Adds the implicit columns whose names are free, and gives those names. A result's time may be `delay` behind the watermark.
fn add_implicit(edge: &mut Edge, delay: Millis) -> Vec<&'static str> {
    let (clock, columns) =
        (edge.rows, [("window_date", Type::Date), (EVENT_TIME, Type::Timestamp), ("event_date", Type::Date)]);
    let added = |(name, kind): (&'static str, Type)| {
        edge.add_implicit(name, kind)?.progress = (name == EVENT_TIME).then_some(Progress::Bounded { delay, clock });
        Some(name)
    };
    columns.into_iter().filter_map(added).collect()
}

/// Plans the window as a query. `windows` makes the relation that adds the bounds, from the ids of the time, the key
/// and the bounds.
fn as_query<F: FnOnce(Box<Relation>) -> Relation>(
    options: &Window,
    builder: &mut Builder<'_>,
    inflow: Inflow,
    windows: impl FnOnce(usize, Vec<usize>, [usize; 2]) -> F,
) -> Option<Ports> {
    let input = builder.single(inflow);
    let mut query = Query::of(builder, builder.inflow_of(input));
    let no_time = |_| Problem::new(message!("rows-without-time"), message!("give-time-in-map"));
    let (key, time) = (
        query.key(builder, &options.key)?,
        builder.check_option("input", query.scope().get(EVENT_TIME).map_err(no_time))?,
    );
    let bounds = query.binder.columns.add_bounds();
    query.level.table.relation.wrap(windows(time, key.clone(), bounds));
    let eager = options.emit_every.is_some() || options.allowed_lateness.is_some();
    query.group(builder, [&key[..], &bounds].concat(), &options.aggregates, eager)?;

    let (columns, table) = (&mut query.binder.columns, &mut query.level.table);
    let last_instant = builder.check(columns.call("add_millis", [columns.tree(bounds[1]), Tree::int(-1)]))?;
    let date_of = |time: Tree| Tree::typed_call("cast", vec![time], Type::Date);
    for (name, tree) in [
        ("window_date", date_of(columns.tree(bounds[0]))),
        (EVENT_TIME, last_instant.clone()),
        ("event_date", date_of(last_instant)),
    ] {
        if table.scope.get(name).is_err() {
            let id = columns.compute(&mut table.relation, name, tree);
            table.scope.0.push(Name { is_implicit: true, ..Name::new(name, id) });
        }
    }
    let results = query.lower(builder, None)?;
    Some(vec![(String::new(), results), (LATE.to_owned(), late_rows(builder, input))])
}

/// The port by which the node's late rows leave. Changing rows are never late, so theirs stays empty.
fn late_rows(builder: &mut Builder<'_>, input: PortId) -> PortId {
    let is_late_port = |vertex: &usize| {
        let vertex = &builder.plan.vertices[*vertex];
        vertex.node == builder.node() && vertex.ports.get(1).is_some_and(|port| port.name == LATE)
    };
    let Some(vertex) = (0..builder.plan.vertices.len()).find(is_late_port) else {
        return builder.filter(input, Scalar { tree: Tree::bool(false), text: String::new() });
    };
    PortId { vertex, port: 1 }
}
