//! Takes a join's condition apart: into filters of one side, equal keys, bounds in time, and the rest.

use std::collections::BTreeMap;

use weir_model::{
    message::message,
    problem::Problem,
    time::{DAY, HOUR, Millis},
    value::Type,
};
use weir_plan::{AsOfJoin, Changes, Edge, Field, Form, JoinKind, Matching, Operator, TimeBounds, Tree, Visibility};

use super::{Demand, Lowering, Stream};
use crate::{
    builder::{Carry, Retention},
    relation::{Aggregate, Id, Ids, Join, reads_only},
};

/// A join's condition, in parts.
#[derive(Default)]
struct Parts {
    filters: [Vec<Tree>; 2],
    /// Each side's expressions that must be equal, and whether two nulls are.
    keys: Vec<([Tree; 2], bool)>,
    rest: Vec<Tree>,
}

/// For a left and a right time column, the least and the most by which the right may exceed the left.
type Distances = BTreeMap<[Id; 2], (Option<Millis>, Option<Millis>)>;

impl Lowering<'_, '_> {
    pub(super) fn join(&mut self, join: Join, demand: &mut Demand) -> Result<Stream, Problem> {
        let Join { mut sides, kind, on, mark, as_of } = join;
        let ids = [sides[0].ids(), sides[1].ids()];
        let mut parts = Parts::default();
        let mut conditions = on.conjuncts();
        if kind == JoinKind::Inner {
            conditions.append(&mut demand.filters);
        }
        let distances = self.distances(&conditions, &ids);
        conditions.into_iter().for_each(|condition| parts.add(condition, kind, &ids));
        // A side that is never padded with nulls can be filtered before the join as well as after it.
        let whole = [0, 1].into_iter().find(|side| !kind.keeps_unmatched(1 - side));
        let moved =
            demand.take_filters(|filter| whole.is_some_and(|side| reads_only(filter, |id| ids[side].contains(id))));
        parts.filters[whole.unwrap_or(0)].extend(moved);
        let carry = demand.carry.min(if self.builder.needs_sequence() { Carry::Sequence } else { Carry::Key });
        let mut keys = [Vec::new(), Vec::new()];
        let mut wanted: Vec<Ids> = Vec::new();
        let mut streams = Vec::new();
        for (side, relation) in sides.iter_mut().enumerate() {
            keys[side] = parts
                .keys
                .iter()
                .map(|(trees, _)| self.columns.compute(relation, "key", trees[side].clone()))
                .collect();
            let is_output = side == 0 || kind.gives_pairs();
            let read = parts
                .rest
                .iter()
                .flat_map(Tree::columns)
                .chain(as_of)
                .chain(demand.columns.iter().copied().filter(|_| is_output));
            wanted.push(read.filter(|id| ids[side].contains(id)).chain(keys[side].iter().copied()).collect());
            let carry = if as_of.is_some() && side == 1 {
                Carry::Key
            } else if is_output {
                carry
            } else {
                Carry::Nothing
            };
            let demand =
                Demand { columns: wanted[side].clone(), filters: std::mem::take(&mut parts.filters[side]), carry };
            let stream = self.lower(std::mem::take(relation), demand)?;
            streams.push((self.relational(stream)?, carry));
        }
        let follows =
            |side: usize, id: Id| self.field(&streams[side].0, id).is_ok_and(|field| field.progress.is_some());
        let lateness = |side: usize, id: Id| self.field(&streams[side].0, id).ok().and_then(Field::delay).unwrap_or(0);
        let bounded = distances
            .into_iter()
            .filter_map(|(times, (lower, upper))| Some((times, lower?, upper?)))
            .filter(|(times, ..)| as_of.is_none() && follows(0, times[0]) && follows(1, times[1]))
            .min_by_key(|(times, lower, upper)| upper - lower + lateness(0, times[0]) + lateness(1, times[1]));
        let (mut narrowed, mut marker) = (Vec::new(), None);
        for (side, (mut stream, carry)) in streams.into_iter().enumerate() {
            let waits_for = bounded
                .map(|(times, ..)| times[side])
                .or(as_of.filter(|_| side == 0 && !self.edge(&stream).is_changing()));
            if let Some(time) = waits_for {
                self.punctual(&mut stream, time)?;
            }
            if side == 1 && !kind.gives_pairs() && parts.rest.is_empty() && bounded.is_none() {
                stream = self.distinct(stream, &keys[1], &mut wanted[1])?;
            }
            if side == 0 && kind == JoinKind::Full && carry >= Carry::Key {
                stream = self.with_constant(stream, &mut wanted[0])?;
                marker = wanted[0].last().copied();
            }
            narrowed.push(self.narrow(stream, &wanted[side], carry)?);
        }
        let [left, right] = &narrowed[..] else { unreachable!("a join has two sides") };
        let pair = Stream { port: left.port, ids: [&left.ids[..], &right.ids].concat() };
        let on = Matching {
            keys: [left.columns(&keys[0])?, right.columns(&keys[1])?],
            null_safe: parts.keys.iter().map(|(_, null_safe)| *null_safe).collect(),
            condition: (!parts.rest.is_empty()).then(|| pair.tree(Tree::all(parts.rest))).transpose()?,
            widths: [left.ids.len(), right.ids.len()],
        };
        let edges = [self.edge(left), self.edge(right)];
        let is_single = |side: usize| edges[side].key().is_some_and(|key| key.is_empty());
        let only_asks_for_any_row = !kind.gives_pairs() && on.condition.is_none();
        let is_crossed = on.keys[0].is_empty() && !(is_single(0) || is_single(1) || only_asks_for_any_row);
        let mut edge = joined(kind, &on, edges, marker.map(|id| left.column(id)).transpose()?);
        let key = on.keys[0].clone();
        let (operator, retention) = match (as_of, bounded) {
            (Some(time), _) => self.as_of(kind, on, (time, left.column(time)?), edges, &mut edge)?,
            (None, Some((times, lower, upper))) => {
                let columns = [left.column(times[0])?, right.column(times[1])?];
                let delays = [0, 1].map(|side| edges[side].fields[columns[side]].delay().unwrap_or(0));
                let bounds =
                    TimeBounds { columns, delays, lower, upper, once: !edges.iter().any(|edge| edge.is_changing()) };
                bound_in_time(kind, bounds, edges, &mut edge);
                let retention = Retention::Nearby { reach: lower.abs().max(upper.abs()), once: bounds.once };
                (Operator::Join(weir_plan::Join { kind, on, bounds: Some(bounds) }), retention)
            }
            (None, None) => (Operator::Join(weir_plan::Join { kind, on, bounds: None }), Retention::Unbounded),
        };
        if is_crossed {
            self.builder.warn(message!("join-without-equality"), message!("add-equality"));
        }
        let ids = if kind.gives_pairs() { pair.ids } else { left.ids.iter().copied().chain(mark.map(Some)).collect() };
        Ok(Stream {
            port: self.builder.add_keyed(&[left.port, right.port], operator, key, edge, retention, self.keep_for),
            ids,
        })
    }

    fn as_of(
        &self,
        kind: JoinKind,
        on: Matching,
        (id, time): (Id, usize),
        [left, right]: [&Edge; 2],
        edge: &mut Edge,
    ) -> Result<(Operator, Retention), Problem> {
        let Some(identity) = right.key().filter(|_| right.changes == Changes::Versions) else {
            let remedy = message!("give-source-versions");
            return Err(self.columns.problem(id, message!("as-of-without-versions"), remedy));
        };
        if !matches!(kind, JoinKind::Inner | JoinKind::Left) {
            return Err(self.columns.problem(id, message!("as-of-join-kind"), message!("use-one-of-two")));
        }
        let delay = left.fields[time].delay().filter(|_| !left.is_changing());
        if let Some(delay) = delay {
            edge.changes = Changes::Appended;
            edge.fields
                .iter_mut()
                .zip(left.progress_when_held(time, delay))
                .for_each(|(field, it)| field.progress = it);
        }
        let retention = if delay.is_some() { Retention::LatestPerKey } else { Retention::Unbounded };
        Ok((Operator::AsOfJoin(AsOfJoin { outer: kind == JoinKind::Left, on, time, identity, delay }), retention))
    }

    /// Reduces the right side of a semi, anti or mark join to one row for each key,
    /// since only a partner's existence counts.
    fn distinct(&mut self, mut stream: Stream, key: &[Id], wanted: &mut Ids) -> Result<Stream, Problem> {
        if key.is_empty() {
            stream = self.with_constant(stream, wanted)?;
        }
        self.totals(stream, Aggregate { key: wanted.iter().copied().collect(), calls: Vec::new(), eager: true })
    }

    fn with_constant(&mut self, stream: Stream, wanted: &mut Ids) -> Result<Stream, Problem> {
        let id = self.columns.add("present", Type::Bool);
        wanted.insert(id);
        self.with_computed(stream, vec![(id, Tree::bool(true))])
    }

    /// What the comparisons among these conditions say of the distance between the two sides' times.
    fn distances(&self, conditions: &[Tree], ids: &[Ids; 2]) -> Distances {
        let mut distances = Distances::new();
        let mut note = |low: &Tree, high: &Tree| {
            let Some(((low, least, _), (high, _, most))) = shifted_time(low).zip(shifted_time(high)) else { return };
            // low + least <= high + most
            if ids[0].contains(&low) && ids[1].contains(&high) {
                let lower = &mut distances.entry([low, high]).or_default().0;
                *lower = (*lower).max(Some(least - most));
            } else if ids[1].contains(&low) && ids[0].contains(&high) {
                let upper = &mut distances.entry([high, low]).or_default().1;
                *upper = Some(upper.map_or(most - least, |upper| upper.min(most - least)));
            }
        };
        for (name, operands) in conditions.iter().filter_map(Tree::as_call) {
            match (name, operands) {
                ("<" | "<=", [low, high]) | (">" | ">=", [high, low]) => note(low, high),
                ("=", [a, b]) => [(a, b), (b, a)].into_iter().for_each(|(low, high)| note(low, high)),
                ("between", [value, low, high]) => {
                    [(low, value), (value, high)].into_iter().for_each(|(low, high)| note(low, high))
                }
                _ => {}
            }
        }
        distances
    }
}

impl Parts {
    fn add(&mut self, condition: Tree, kind: JoinKind, ids: &[Ids; 2]) {
        let is_of = |side: usize, tree: &Tree| reads_only(tree, |id| ids[side].contains(id));
        // A side whose unmatched rows are dropped anyway can drop those that cannot match beforehand.
        if let Some(side) = [0, 1].into_iter().find(|side| is_of(*side, &condition) && !kind.keeps_unmatched(*side)) {
            return self.filters[side].push(condition);
        }
        if let Some((name @ ("=" | "is not distinct from"), [a, b])) = condition.as_call()
            && let Some(sides) = [[a, b], [b, a]].into_iter().find(|[left, right]| is_of(0, left) && is_of(1, right))
            && sides.iter().all(|side| !side.columns().is_empty())
        {
            return self.keys.push((sides.map(Tree::clone), name != "="));
        }
        self.rest.extend((condition != Tree::bool(true)).then_some(condition));
    }
}

/// The column of a time plus or minus constant intervals, with the least and the most that they add.
fn shifted_time(tree: &Tree) -> Option<(Id, Millis, Millis)> {
    if let (Form::Column(id), Type::Timestamp) = (&tree.form, tree.kind) {
        return Some((*id, 0, 0));
    }
    let (name, [time, count]) = tree.as_call()? else { return None };
    let ((id, least, most), count) = (shifted_time(time)?, count.as_int().filter(|count| count.abs() < 1 << 40)?);
    // Days and months vary in length. The bounds may be wider than the condition, which is checked as well.
    let (unit, slack) = match name {
        "add_millis" => (1, 0),
        "add_days" if count.abs() < 1 << 24 => (DAY, 2 * HOUR),
        "add_months" if count.abs() < 1 << 20 => (30 * DAY, (count.abs() + 3) * DAY),
        _ => return None,
    };
    Some((id, least + count * unit - slack, most + count * unit + slack))
}

/// The rows of a join without bounds in time. `marker` is a left column that is never null.
fn joined(kind: JoinKind, on: &Matching, [left, right]: [&Edge; 2], marker: Option<usize>) -> Edge {
    let is_appended = !left.is_changing() && !right.is_changing() && matches!(kind, JoinKind::Inner | JoinKind::Semi);
    let changes = if is_appended { Changes::Appended } else { Changes::Weighted };
    let mut edge = Edge { changes, ..Edge::new(left.zone, 0, left.complete_from.max(right.complete_from)) };
    edge.fields.clone_from(&left.fields);
    if kind.gives_pairs() {
        let after_left = left.fields.iter().filter_map(|field| field.sequence).max().map_or(0, |last| last + 1);
        let moved = |field: &Field| Field { sequence: field.sequence.map(|own| own + after_left), ..field.clone() };
        edge.fields.extend(right.fields.iter().map(moved));
    }
    edge.fields.extend((kind == JoinKind::Mark).then(|| Field::new("exists", Type::Bool, 0)));
    edge.fields.iter_mut().for_each(|field| field.progress = None);

    // Where a row has one partner at most, its own key is enough.
    let keys = [left.key(), right.key()];
    let is_unique =
        |side: usize| keys[side].as_ref().is_some_and(|key| key.iter().all(|column| on.keys[side].contains(column)));
    let right_key = || Some(keys[1].as_ref()?.iter().map(|column| column + on.widths[0]).collect::<Vec<_>>());
    let key = match kind {
        JoinKind::Semi | JoinKind::Anti | JoinKind::Mark => keys[0].clone(),
        JoinKind::Inner | JoinKind::Left if is_unique(1) => keys[0].clone(),
        JoinKind::Inner | JoinKind::Right if is_unique(0) => right_key(),
        // Without the marker, an unmatched left row with a null key would look like an unmatched right one.
        _ => keys[0].clone().zip(right_key()).map(|(left, right)| [left, right, Vec::from_iter(marker)].concat()),
    };
    edge.set_key(key.as_deref());
    if let Some(marker) = marker.filter(|_| key.is_some()) {
        edge.fields[marker].visibility = Visibility::Internal;
    }
    edge
}

/// Adjusts a join's edge for its time bounds: results may be appended, and time columns may still follow the watermark.
fn bound_in_time(kind: JoinKind, bounds: TimeBounds, sides: [&Edge; 2], edge: &mut Edge) {
    if bounds.once {
        edge.changes = Changes::Appended;
    }
    let progress = |side: usize| match kind.keeps_unmatched(1 - side) {
        true => vec![None; sides[side].fields.len()],
        false => sides[side].progress_when_held(bounds.columns[side], bounds.retention(side)),
    };
    let progress = progress(0).into_iter().chain(if kind.gives_pairs() { progress(1) } else { Vec::new() });
    edge.fields.iter_mut().zip(progress).for_each(|(field, progress)| field.progress = progress);
}
