//! `source`: the rows of a stream or of files, each with its time. A change feed's rows then go through a table.

use weir_formats::Layout;
use weir_model::{
    engine::Scope,
    message::message,
    problem::Problem,
    time::Millis,
    topology::{Source, is_stream_name},
    value::Type,
};
use weir_plan::{
    Changes, EVENT_TIME, Edge, EmptyStart, Facts, Field, Fingerprint, Form, Operator, PortId, Progress, RECORD,
    RECORD_TYPE, SourceColumn, State, Table, Visibility, fingerprint_of,
};

use super::STREAM_REMEDY;
use crate::builder::{Builder, Planned, Ports, Retention, main_port};

pub fn plan(options: &Source, builder: &mut Builder<'_>) -> Option<Ports> {
    let zone = builder.zone();
    check_location(options, builder);
    let remedy = message!("write-start");
    let start = options.start_in(zone).map_err(|cause| Problem::new(cause, remedy));
    builder.check_option("start", start);
    let layout = Layout::new(options, zone).map_err(|problems| builder.problems.extend(problems)).ok()?;
    let place = place_of(options, builder);
    let complete_from = if let Scope::From(time) = builder.plan.scope { time } else { Millis::MIN };
    let mut edge = Edge { sources: vec![place], timed: true, ..Edge::new(zone, place, complete_from) };
    for (name, field) in layout.fields() {
        let path = field.path.as_ref().unwrap_or(name);
        let found_by =
            (&options.format, &options.pattern, &options.columns, &options.delimiter, &options.encoding, path);
        let added = edge.add(name, field.kind, fingerprint_of((place, found_by, field.kind, &field.format, zone)));
        if let Some(added) = builder.check_option("fields", added).filter(|_| layout.is_implicit(name)) {
            added.visibility = Visibility::Implicit;
        }
    }
    let event_time = match &options.event_time {
        Some(sql) => Some(builder.compile(&edge, "event_time", sql)?),
        None => None,
    };
    edge.rows = fingerprint_of((place, zone, event_time.as_ref().map(|(_, fingerprint)| fingerprint)));
    let event_time = event_time.map(|(time, _)| time);
    if let Some(time) = &event_time {
        let (kind, remedy) = (time.tree.kind, message!("give-field-timestamp"));
        builder.refuse_if(kind != Type::Timestamp, "event_time", message!("not-a-timestamp", kind), remedy);
        if let Form::Column(column) = time.tree.form {
            edge.fields[column].progress = Some(Progress::EventTime);
        }
    }
    let added = add_columns(&mut edge, place, options.change_format().is_some());
    builder.show_input(&edge);
    let source = weir_plan::Source { options: options.clone(), event_time, time_fingerprint: edge.rows, added };
    let facts =
        Facts { state: Some(State { fingerprint: place, start: EmptyStart::IfNew }), ..Facts::stateless(Vec::new()) };
    let port = builder.add(None, Planned::new(Operator::Source(Box::new(source)), edge, facts));
    Some(main_port(if options.change_format().is_some() { table(options, builder, port) } else { port }))
}

/// The fingerprint of what a source reads. Several that read the same are told apart by their order.
fn place_of(options: &Source, builder: &Builder<'_>) -> Fingerprint {
    let is_same = |other: &Source| {
        (&other.stream, &other.connection, &other.file) == (&options.stream, &options.connection, &options.file)
    };
    let earlier = builder.topology.sources().take_while(|(id, _)| *id != builder.node());
    let twins_before = earlier.filter(|(_, other)| is_same(other)).count();
    fingerprint_of(("source", &options.stream, &options.connection, &options.file, twins_before))
}

/// Adds the columns that come after the fields.
fn add_columns(edge: &mut Edge, place: Fingerprint, is_feed: bool) -> Vec<SourceColumn> {
    let mut added = Vec::new();
    if let Some(time) = edge.add_implicit(EVENT_TIME, Type::Timestamp) {
        time.progress = Some(Progress::EventTime);
        added.push(SourceColumn::EventTime);
    }
    if let Some(time) = edge.fields.iter_mut().find(|field| field.progress.is_some()) {
        time.sequence = Some(0);
    }
    added.extend(edge.add_implicit("event_date", Type::Date).map(|_| SourceColumn::EventDate));
    let internal = |name: &str, kind: Type| Field {
        visibility: Visibility::Internal,
        ..Field::new(name, kind, fingerprint_of((place, name)))
    };
    edge.fields.push(Field { in_key: true, sequence: Some(1), ..internal(RECORD, RECORD_TYPE) });
    edge.keyed = true;
    added.push(SourceColumn::Record((place >> 34) as u32));
    if is_feed {
        edge.fields.push(internal("$change", Type::Int));
        added.push(SourceColumn::Change);
    }
    added
}

fn table(options: &Source, builder: &mut Builder<'_>, feed: PortId) -> PortId {
    let input = builder.edge(feed).clone();
    let key = input.find_all("key", &options.key, &mut builder.problems);
    let keep_for = options.keep_for.map(|keep_for| keep_for.0);
    let mut edge = Edge { changes: Changes::Versions, keep_for, ..Edge::new(input.zone, 0, input.complete_from) };
    // No change is dropped for its time, so no column follows the watermark.
    edge.fields =
        input.fields[..input.fields.len() - 1].iter().map(|field| Field { progress: None, ..field.clone() }).collect();
    edge.set_key(Some(&key));
    let format = fingerprint_of((options.changes, &options.table));
    builder.add_keyed(
        &[feed],
        Operator::Table(Table::OfFeed { key: key.clone(), format }),
        key,
        edge,
        Retention::Unbounded,
        keep_for,
    )
}

fn check_location(options: &Source, builder: &mut Builder<'_>) {
    builder.problems.extend(options.problem_with_streams());
    builder.refuse_if(
        options.stream.is_some() == options.file.is_some(),
        "stream",
        message!("source-stream-or-file"),
        message!("set-one-of-two"),
    );
    builder.refuse_if(
        !options.streams().all(is_stream_name),
        "stream",
        message!("output-stream-name-invalid"),
        STREAM_REMEDY,
    );
    builder.refuse_if(
        options.file.is_some() && options.start != "earliest",
        "start",
        message!("file-read-from-beginning"),
        message!("remove-and-filter-by-time"),
    );
}
