//! Totals, and the time windows that they are grouped by.
//!
//! Where appended rows are grouped by a time window, the same sliced windows do the work as for the `window` node.
//! Anything else is given its windows row by row, and goes to the general aggregate.

use weir_model::{message::message, problem::Problem, time::Millis, value::Type};
use weir_plan::{
    Call, Changes, Closing, Deadline, Edge, Extent, Facts, Field, LATE, Operator, Port, Progress, Scalar, SortKey,
    Tree, WindowCall, fingerprint_of,
};

use super::{Demand, Lowering, Stream};
use crate::{
    builder::{Carry, Planned, Retention},
    nodes::window::{self, Sliced},
    relation::{Aggregate, Id, Ids, Relation, Windows, reads_only},
};

impl Lowering<'_, '_> {
    pub(super) fn aggregate(
        &mut self,
        input: Relation,
        mut aggregate: Aggregate,
        demand: &mut Demand,
    ) -> Result<Stream, Problem> {
        let key = aggregate.key.clone();
        let window_bounds = windows_of(&input).map(|windows| windows.bounds);
        // Filters on the key may move below the aggregate. Without a key none may,
        // since it gives a row even for no input.
        let filters = demand.take_filters(|filter| {
            let is_grouped = |id: &Id| key.contains(id) && !window_bounds.is_some_and(|bounds| bounds.contains(id));
            !key.is_empty() && reads_only(filter, is_grouped)
        });
        aggregate.calls.retain(|(id, _)| demand.columns.contains(id));
        let values: Ids = aggregate.calls.iter().flat_map(|(_, call)| call.values().copied()).collect();
        let mut columns: Ids = values.iter().chain(&key).copied().collect();
        let carry = carry_for(&aggregate.calls);
        let is_sliceable = |windows: &Windows| {
            key.contains(&windows.bounds[1])
                && windows.bounds.iter().all(|bound| !values.contains(bound))
                && !aggregate.calls.is_empty()
                && aggregate.calls.iter().all(|(_, call)| call.merges())
        };
        let peeled = windows_of(&input).filter(|windows| is_sliceable(windows)).cloned();
        let peeled =
            peeled.and_then(|windows| Some((without_windows(input.clone(), &windows.bounds, &columns)?, windows)));
        let Some((input, windows)) = peeled else {
            let stream = self.lower(input, Demand { columns, filters, carry })?;
            return self.totals(stream, aggregate);
        };
        columns.retain(|id| !windows.bounds.contains(id));
        columns.insert(windows.time);
        let stream = self.lower(input, Demand { columns, filters, carry })?;
        if self.edge(&stream).is_changing() || self.field(&stream, windows.time)?.progress.is_none() {
            let stream = self.assign_windows(stream, &windows)?;
            return self.totals(stream, aggregate);
        }
        self.sliced(stream, aggregate, windows)
    }

    fn sliced(&mut self, mut stream: Stream, aggregate: Aggregate, windows: Windows) -> Result<Stream, Problem> {
        if self.field(&stream, windows.time)?.progress != Some(Progress::EventTime) {
            stream = self.relational(stream)?;
            stream.port = self.builder.retime(stream.port, stream.column(windows.time)?);
        }
        let key: Vec<Id> = aggregate.key.iter().copied().filter(|id| !windows.bounds.contains(id)).collect();
        let (edge, mut calls) = (self.edge(&stream), Vec::new());
        for (id, call) in aggregate.calls {
            let argument = window::argument_of(call.clone().map(|id| self.columns.tree(id)), self.columns.zone)?;
            let argument = argument.map(|tree| stream.tree(tree)).transpose()?;
            let fingerprint = argument.as_ref().map(|tree| edge.fingerprint(tree));
            let argument = argument.map(|tree| Scalar { tree, text: self.columns.name(id).to_owned() });
            calls.push((
                id,
                WindowCall { function: call.function, argument, result: call.result, was_float: false },
                fingerprint,
            ));
        }
        calls.sort_by_key(|(_, call, argument)| fingerprint_of((&call.function, argument)));
        let ids: Vec<Id> = key.iter().chain(&windows.bounds).chain(calls.iter().map(|(id, ..)| id)).copied().collect();
        let sliced = Sliced {
            key: stream.columns(&key)?,
            names: ids.iter().map(|id| self.columns.name(*id).to_owned()).collect(),
            calls: calls.into_iter().map(|(_, call, argument)| (call, argument)).collect(),
            extent: Extent::Time(windows.windows),
        };
        let planned = window::sliced(sliced, edge, self.builder);
        let port = self.builder.add_after(stream.port, planned);
        let mut ids: Vec<Option<Id>> = ids.into_iter().map(Some).collect();
        ids.resize(self.builder.edge(port).fields.len(), None);
        Ok(Stream { port, ids })
    }

    pub(super) fn assign_windows(&mut self, stream: Stream, assigned: &Windows) -> Result<Stream, Problem> {
        let stream = self.relational(stream)?;
        let (time, input, windows) = (stream.column(assigned.time)?, self.edge(&stream), assigned.windows.clone());
        let has_late_rows = input.fields[time].progress == Some(Progress::EventTime);
        let mut edge = input.narrowed(("windows", input.fields[time].fingerprint, &windows));
        let behind = if has_late_rows { Some(windows.lateness()) } else { input.fields[time].delay() };
        for (id, progress) in assigned.bounds.iter().zip(windows.progress(behind, edge.rows)) {
            let is_end = self.columns.is_window_end(*id);
            let field = Field::new(self.columns.name(*id), Type::Timestamp, fingerprint_of((edge.rows, is_end)));
            edge.fields.push(Field { progress, in_key: edge.keyed && is_end, ..field });
        }
        let deadline = has_late_rows.then(|| Deadline::Windows(windows.clone()));
        let late = Port { name: LATE.to_owned(), edge: input.narrowed(("late", edge.rows)) };
        let operator = Operator::AssignWindows(weir_plan::AssignWindows {
            time,
            windows,
            has_late_rows,
            from: input.complete_from,
        });
        let mut planned = Planned::new(operator, edge, Facts { deadline, ..Facts::stateless(vec![time]) });
        planned.ports.extend(has_late_rows.then_some(late));
        let port = self.builder.add_after(stream.port, planned);
        Ok(stream.extended(port, &assigned.bounds))
    }

    /// The general aggregate.
    pub(super) fn totals(&mut self, stream: Stream, aggregate: Aggregate) -> Result<Stream, Problem> {
        let Aggregate { key, calls, eager } = aggregate;
        let columns = calls.iter().flat_map(|(_, call)| call.values()).chain(&key).copied().collect();
        let stream = self.narrow(stream, &columns, carry_for(&calls))?;
        let input = self.edge(&stream);
        let retracts = input.is_changing();
        let mut key_columns = stream.columns(&key)?;
        key_columns.sort_unstable();
        key_columns.dedup();
        let mut lowered = Vec::new();
        for (id, call) in calls {
            if retracts && call.function.is_sketch() {
                return Err(self.sketch_refused(id));
            }
            let mut call = call.map(|id| stream.column(id).unwrap_or_default());
            if call.function.depends_on_order() && !call.distinct {
                call.order.extend(input.sequence().into_iter().map(SortKey::ascending));
            }
            lowered.push((id, call));
        }
        lowered.sort_by_key(|(_, call)| fingerprint_of(call));
        let (ids, calls): (Vec<Id>, Vec<Call>) = lowered.into_iter().unzip();
        let closing = closing(input, &key_columns, !eager);
        let is_once = closing.is_some_and(|closing| closing.once);
        let only_finds_keys = calls.is_empty() && !key.is_empty() && !retracts;
        let has_bags = calls.iter().any(|call| retracts || call.distinct || call.function.depends_on_order());
        let retention = match closing {
            Some(closing) => Retention::of_closing(closing),
            None if key.is_empty() => Retention::OneKey { grows: has_bags },
            None => Retention::Unbounded,
        };
        // A window over a change feed is kept for as long as its rows can change.
        let is_window = key.iter().any(|id| self.columns.is_window_end(*id));
        let keep_for = self.keep_for.or(input.keep_for.filter(|_| is_window));

        let progress = progress_after(input, &key_columns, closing);
        let key_field = |&column: &usize| Field {
            in_key: true,
            sequence: None,
            progress: progress[column],
            ..input.fields[column].clone()
        };
        let result_field = |id: &Id| Field::new(self.columns.name(*id), self.columns.kind(*id), 0);
        let fields = key_columns.iter().map(key_field).chain(ids.iter().map(result_field)).collect();
        let changes = if is_once || only_finds_keys { Changes::Appended } else { Changes::Weighted };
        let edge = Edge { fields, changes, keyed: true, ..Edge::new(input.zone, 0, input.complete_from) };
        let ids = key_columns.iter().map(|column| stream.ids[*column]).chain(ids.into_iter().map(Some)).collect();
        let operator = Operator::Aggregate(weir_plan::Aggregate { key: key_columns.clone(), calls, retracts, closing });
        Ok(Stream {
            port: self.builder.add_keyed(&[stream.port], operator, key_columns, edge, retention, keep_for),
            ids,
        })
    }

    pub(super) fn sketch_refused(&self, id: Id) -> Problem {
        self.columns.problem(
            id,
            message!("estimate-cannot-retract", name = self.columns.name(id)),
            message!("use-exact-aggregates"),
        )
    }
}

/// An aggregate that depends on the order of its rows needs to know it.
fn carry_for(calls: &[(Id, Call<Id>)]) -> Carry {
    if calls.iter().any(|(_, call)| call.function.depends_on_order()) { Carry::Sequence } else { Carry::Nothing }
}

/// Picks the time column of the key that closes it first, if any follows the watermark.
/// Results wait for that moment if `may_wait` is set and the input is appended.
pub fn closing(input: &Edge, key: &[usize], may_wait: bool) -> Option<Closing> {
    let times = key.iter().enumerate().filter_map(|(place, column)| Some((input.fields[*column].delay()?, place)));
    times.min().map(|(delay, place): (Millis, usize)| Closing { place, delay, once: may_wait && !input.is_changing() })
}

/// How each input column follows the watermark in the results of an operator that works on whole keys.
pub fn progress_after(input: &Edge, key: &[usize], closing: Option<Closing>) -> Vec<Option<Progress>> {
    match closing.filter(|closing| closing.once) {
        Some(closing) => input.progress_when_held(key[closing.place], closing.delay),
        // A change can alter the results of older rows with its key,
        // so only the key's own columns still follow the watermark.
        None => {
            let of = |(column, field): (usize, &Field)| {
                field.progress.filter(|_| key.contains(&column) && field.delay().is_some())
            };
            input.fields.iter().enumerate().map(of).collect()
        }
    }
}

/// The windows that a relation assigns, beneath only filters and expressions.
fn windows_of(relation: &Relation) -> Option<&Windows> {
    match relation {
        Relation::Filter(input, _) | Relation::Extend(input, _) => windows_of(input),
        Relation::Windows(_, windows) => Some(windows),
        _ => None,
    }
}

/// The same relation without those windows, unless a filter or a wanted column depends on their bounds.
fn without_windows(relation: Relation, bounds: &[Id; 2], wanted: &Ids) -> Option<Relation> {
    let is_free = |tree: &Tree| reads_only(tree, |id| !bounds.contains(id));
    match relation {
        Relation::Filter(input, condition) if is_free(&condition) => {
            let wanted = wanted.iter().copied().chain(condition.columns()).collect();
            Some(Relation::Filter(Box::new(without_windows(*input, bounds, &wanted)?), condition))
        }
        Relation::Extend(input, mut computed) => {
            computed.retain(|(id, _)| wanted.contains(id));
            let wanted = wanted.iter().copied().chain(computed.iter().flat_map(|(_, tree)| tree.columns())).collect();
            let input =
                computed.iter().all(|(_, tree)| is_free(tree)).then(|| without_windows(*input, bounds, &wanted))??;
            Some(Relation::Extend(Box::new(input), computed))
        }
        Relation::Windows(input, _) => Some(*input),
        _ => None,
    }
}
