//! Operators that take each key's rows in an order: window functions, ranks, sessions and patterns.

use weir_model::{message::message, problem::Problem, value::Type};
use weir_plan::{
    Changes, EVENT_TIME, Edge, Field, Form, Numbering, Operator, Progress, Rank, SortKey, Sorting, Tree,
    WindowFunction, fingerprint_of,
};

use super::{
    Demand, Lowering, Stream,
    aggregate::{closing, progress_after},
};
use crate::{
    builder::{Carry, Retention},
    relation::{Id, Ids, Over, Pattern, Relation, Sessions, reads_only},
};

impl Lowering<'_, '_> {
    pub(super) fn over(&mut self, input: Relation, mut over: Over, demand: &mut Demand) -> Result<Stream, Problem> {
        let added: Vec<Id> = over.functions.iter().map(|(id, _)| *id).collect();
        let limit = match over.functions[..] {
            [(place, WindowFunction::Place(numbering))] => {
                take_limit(&mut demand.filters, place).map(|it| (numbering, it))
            }
            _ => None,
        };
        let filters = demand.take_filters(|filter| reads_only(filter, |id| over.key.contains(id)));
        over.functions.retain(|(id, _)| demand.columns.contains(id));
        if over.functions.is_empty() && limit.is_none() {
            return self.lower(input, Demand { columns: demand.columns.clone(), filters, carry: demand.carry });
        }
        let mut reads: Vec<Id> = over.key.iter().chain(over.order.iter().map(|key| &key.value)).copied().collect();
        over.functions.iter().for_each(|(_, function)| _ = function.clone().map(|id| reads.push(id)));
        let columns = demand.of_input(&added, reads);
        let stream = self.lower(input, Demand { columns: columns.clone(), filters, carry: Carry::Sequence })?;
        match limit {
            Some((numbering, limit)) => self.rank(stream, &columns, over, numbering, limit),
            None => self.window_functions(stream, &columns, over),
        }
    }

    fn rank(
        &mut self,
        stream: Stream,
        columns: &Ids,
        over: Over,
        numbering: Numbering,
        limit: u64,
    ) -> Result<Stream, Problem> {
        let stream = self.narrow(stream, columns, Carry::Sequence)?;
        let (input, sorting) = (self.edge(&stream), self.sorting(&stream, &over.key, &over.order)?);
        let (key, closing) = (sorting.key.clone(), closing(input, &sorting.key, true));
        let place: Vec<Id> = over.functions.iter().map(|(id, _)| *id).collect();
        let mut edge = self.widened(input, progress_after(input, &key, closing), &place);
        edge.changes = if closing.is_some_and(|closing| closing.once) { Changes::Appended } else { Changes::Weighted };
        if numbering == Numbering::RowNumber && (limit == 1 || !place.is_empty()) {
            edge.set_key(Some(&key.iter().copied().chain(input.fields.len()..edge.fields.len()).collect::<Vec<_>>()));
        }
        let retention = match closing {
            Some(closing) => Retention::of_closing(closing),
            None if key.is_empty() => Retention::OneKey { grows: input.is_changing() },
            None => Retention::Unbounded,
        };
        let rank =
            Rank { sorting, numbering, limit, with_place: !place.is_empty(), retracts: input.is_changing(), closing };
        let port = self.builder.add_keyed(&[stream.port], Operator::Rank(rank), key, edge, retention, self.keep_for);
        Ok(stream.extended(port, &place))
    }

    fn window_functions(&mut self, mut stream: Stream, columns: &Ids, over: Over) -> Result<Stream, Problem> {
        let goes_forward = over.functions.iter().all(|(_, function)| !function.looks_ahead());
        let time =
            over.order.first().filter(|key| goes_forward && !key.descending && !self.edge(&stream).is_changing());
        let delay = time.map(|time| self.punctual(&mut stream, time.value)).transpose()?.flatten();
        let stream = self.narrow(stream, columns, Carry::Sequence)?;
        let (input, sorting) = (self.edge(&stream), self.sorting(&stream, &over.key, &over.order)?);
        let mut functions = Vec::new();
        for (id, function) in over.functions {
            if matches!(&function, WindowFunction::Aggregate(call, frame) if call.function.is_sketch() && frame.start.is_some())
            {
                return Err(self.sketch_refused(id));
            }
            functions.push((id, function.map(|id| stream.column(id).unwrap_or_default())));
        }
        functions.sort_by_key(|(_, function)| fingerprint_of(function));
        let (added, functions): (Vec<Id>, Vec<WindowFunction>) = functions.into_iter().unzip();
        let (key, closing) = (sorting.key.clone(), closing(input, &sorting.key, true).filter(|_| delay.is_none()));
        let progress = match delay {
            Some(delay) => input.progress_when_held(sorting.order[0].value, delay),
            None => progress_after(input, &key, closing),
        };
        let mut edge = self.widened(input, progress, &added);
        let is_once = delay.is_some() || closing.is_some_and(|closing| closing.once);
        edge.changes = if is_once { Changes::Appended } else { Changes::Weighted };
        let over = weir_plan::Over { sorting, functions, delay, closing };
        let retention = match (delay, over.reach(), closing) {
            (Some(_), Some(reach), _) => Retention::Nearby { reach, once: true },
            (Some(_), None, _) => Retention::LatestPerKey,
            (None, _, Some(closing)) => Retention::of_closing(closing),
            (None, _, None) => Retention::Unbounded,
        };
        let port = self.builder.add_keyed(&[stream.port], Operator::Over(over), key, edge, retention, self.keep_for);
        Ok(stream.extended(port, &added))
    }

    pub(super) fn sessions(
        &mut self,
        input: Relation,
        sessions: Sessions,
        demand: &mut Demand,
    ) -> Result<Stream, Problem> {
        let Sessions { key, time, gap, bounds } = sessions;
        let mut filters = demand.take_filters(|filter| reads_only(filter, |id| key.contains(id)));
        filters.push(self.columns.is_not_null(self.columns.tree(time))?);
        let columns = demand.of_input(&bounds, key.iter().copied().chain([time]));
        let mut stream = self.lower(input, Demand { columns: columns.clone(), filters, carry: demand.carry })?;
        let order = vec![SortKey::ascending(time)];
        let delay = if self.edge(&stream).is_changing() { None } else { self.punctual(&mut stream, time)? };
        let Some(delay) = delay else {
            let functions =
                vec![(bounds[0], WindowFunction::SessionStart(gap)), (bounds[1], WindowFunction::SessionEnd(gap))];
            return self.window_functions(stream, &columns, Over { key, order, functions });
        };
        let stream = self.narrow(stream, &columns, demand.carry)?;
        let (input, sorting) = (self.edge(&stream), self.sorting(&stream, &key, &order)?);
        let mut edge = self.widened(input, vec![None; input.fields.len()], &bounds);
        if let Some(end) = edge.fields.last_mut() {
            end.progress = Some(Progress::Bounded { delay, clock: fingerprint_of((input.rows, gap)) });
        }
        let (key, operator) = (sorting.key.clone(), Operator::Sessions(weir_plan::Sessions { sorting, gap, delay }));
        let port =
            self.builder.add_keyed(&[stream.port], operator, key, edge, Retention::UntilClosed { once: true }, None);
        Ok(stream.extended(port, &bounds))
    }

    pub(super) fn pattern(
        &mut self,
        input: Relation,
        pattern: Pattern,
        demand: &mut Demand,
    ) -> Result<Stream, Problem> {
        let Pattern { key, order, search, columns: added } = pattern;
        let filters = demand.take_filters(|filter| reads_only(filter, |id| key.contains(id)));
        let mut columns: Ids = key.iter().chain(order.iter().map(|key| &key.value)).copied().collect();
        search.clone().map(|id| columns.insert(id));
        let mut stream = self.lower(input, Demand { columns: columns.clone(), filters, carry: Carry::Sequence })?;
        let match_time = added[added.len() - 1];
        if self.edge(&stream).is_changing() {
            let message = message!("pattern-over-changes");
            return Err(self.columns.problem(match_time, message, message!("read-feed-as-log")));
        }
        let Some(delay) = self.punctual(&mut stream, order[0].value)? else {
            let message = message!("pattern-order-not-time", name = self.columns.name(order[0].value));
            return Err(self.columns.problem(
                match_time,
                message,
                message!("order-by-event-time", event_time = EVENT_TIME),
            ));
        };
        let stream = self.narrow(stream, &columns, Carry::Sequence)?;
        let (input, sorting) = (self.edge(&stream), self.sorting(&stream, &key, &order)?);
        let key_field = |&column: &usize| Field::new(&input.fields[column].name, input.fields[column].kind, 0);
        let fields = sorting.key.iter().map(key_field).chain(added.iter().map(|id| self.added(*id))).collect();
        let mut edge = Edge { fields, ..Edge::new(input.zone, 0, input.complete_from) };
        if let Some((time, within)) = edge.fields.last_mut().zip(search.within) {
            time.progress =
                Some(Progress::Bounded { delay: delay + within, clock: fingerprint_of((input.rows, within)) });
        }
        let retention =
            if search.within.is_some() { Retention::UntilClosed { once: true } } else { Retention::LatestPerKey };
        let ids = sorting.key.iter().map(|column| stream.ids[*column]).chain(added.into_iter().map(Some)).collect();
        let (key, search) = (sorting.key.clone(), search.map(|id| stream.column(id).unwrap_or_default()));
        let operator = Operator::Pattern(weir_plan::Pattern { sorting, delay, search });
        Ok(Stream { port: self.builder.add_keyed(&[stream.port], operator, key, edge, retention, self.keep_for), ids })
    }

    /// The sort order of each key's rows. Ties go by the order in which rows happened,
    /// in the direction of the first sort key.
    fn sorting(&self, stream: &Stream, key: &[Id], order: &[SortKey<Id>]) -> Result<Sorting, Problem> {
        let mut key = stream.columns(key)?;
        key.sort_unstable();
        key.dedup();
        let descending = order.first().is_some_and(|key| key.descending);
        let ties =
            self.edge(stream).sequence().into_iter().map(|value| SortKey { value, descending, nulls_first: false });
        let order = order.iter().map(|key| key.clone().map(|id| stream.column(id).unwrap_or_default())).collect();
        Ok(Sorting { key, order, ties: ties.collect() })
    }

    fn added(&self, id: Id) -> Field {
        Field::new(self.columns.name(id), self.columns.kind(id), 0)
    }

    /// The appended rows of an operator that keeps all columns of its input, and adds some.
    fn widened(&self, input: &Edge, progress: Vec<Option<Progress>>, added: &[Id]) -> Edge {
        let kept = input.fields.iter().zip(progress).map(|(field, progress)| Field { progress, ..field.clone() });
        let fields = kept.chain(added.iter().map(|id| self.added(*id))).collect();
        Edge { fields, keyed: input.keyed, ..Edge::new(input.zone, 0, input.complete_from) }
    }
}

/// The highest place that the filters let pass. Filters that say nothing but such a limit are removed.
fn take_limit(filters: &mut Vec<Tree>, place: Id) -> Option<u64> {
    let is_place = |tree: &Tree| tree.form == Form::Column(place) && tree.kind == Type::Int;
    let mut limit: Option<i64> = None;
    filters.retain(|filter| {
        let (highest, says_more) = match filter.as_call() {
            Some(("<=", [a, b]) | (">=", [b, a])) if is_place(a) => (b.as_int(), false),
            Some(("<", [a, b]) | (">", [b, a])) if is_place(a) => (b.as_int().map(|end| end.saturating_sub(1)), false),
            Some(("=", [a, b])) if is_place(a) => (b.as_int(), b.as_int() != Some(1)),
            Some(("=", [b, a])) if is_place(a) => (b.as_int(), b.as_int() != Some(1)),
            Some(("between", [a, _, b])) if is_place(a) => (b.as_int(), true),
            _ => (None, true),
        };
        limit = limit.into_iter().chain(highest).min();
        highest.is_none() || says_more
    });
    limit.map(|limit| limit.max(0) as u64)
}
