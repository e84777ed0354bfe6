//! `group by`, with its grouping sets.

use sqlparser::ast::{self, Expr, GroupByExpr, GroupByWithModifier, Select, Visit};
use weir_model::{message::message, problem::Problem, value::Type};
use weir_plan::{Call, Tree};

use super::{
    Binder,
    aggregates::{Arguments, name_of},
    expressions::{Grouping, Level},
    located, refusal,
    select::{Calls, Item, numbered},
};
use crate::relation::{Aggregate, Id, Relation, Union};

/// Limits the grouping sets, since each becomes an aggregate of its own.
const MAX_GROUPING_SETS: usize = 64;
const MAX_AGGREGATES: usize = 1000;

impl Binder<'_> {
    /// Groups the level's rows, if the `select` asks for that.
    pub(super) fn group(
        &mut self,
        select: &Select,
        items: &[Item],
        aggregates: &[ast::Function],
        level: &mut Level,
    ) -> Result<(), Problem> {
        let sets = grouping_sets(select, items).map_err(located(&select.group_by))?;
        if sets.iter().all(Vec::is_empty) && aggregates.is_empty() && select.having.is_none() {
            return Ok(());
        }
        if aggregates.len() > MAX_AGGREGATES {
            return refusal(
                select,
                message!("too-many-aggregates", limit = MAX_AGGREGATES),
                message!("spread-them-over-nodes"),
            );
        }
        let (mut keys, mut set_ids) = (Vec::<(Tree, Id)>::new(), Vec::new());
        for set in &sets {
            let mut ids = Vec::new();
            for expr in set {
                let expr = numbered(expr, items)?.map_or(*expr, |(_, item)| item);
                let tree = self.expression(expr, level)?;
                let known = keys.iter().find(|(known, _)| *known == tree).map(|(_, id)| *id);
                let id = known.unwrap_or_else(|| {
                    self.columns.compute(&mut level.table.relation, &expr.to_string(), tree.clone())
                });
                keys.extend(known.is_none().then_some((tree, id)));
                ids.extend((!ids.contains(&id)).then_some(id));
            }
            set_ids.push(ids);
        }
        let (groupings, aggregates): (Vec<_>, Vec<_>) = aggregates.iter().partition(|call| name_of(call) == "grouping");
        let mut calls: Vec<(Id, Call<Id>)> =
            aggregates.iter().map(|call| self.aggregate(call, level)).collect::<Result<_, _>>()?;
        // `grouping(a, b)` has a bit for each argument that a set lacks.
        let mut flags: Vec<Vec<i64>> = vec![(0..sets.len() as i64).collect()];
        for call in &groupings {
            let mut bits = vec![0; sets.len()];
            for expr in Arguments::of(call)?.values.into_iter().flatten().take(62) {
                let tree = self.expression(expr, level)?;
                let Some((_, id)) = keys.iter().find(|(key, _)| *key == tree) else {
                    return refusal(expr, message!("not-grouped-by"), message!("name-group-part"));
                };
                bits.iter_mut().zip(&set_ids).for_each(|(bits, set)| *bits = *bits << 1 | i64::from(!set.contains(id)));
            }
            flags.push(bits);
        }
        let gone = level.table.relation.ids();
        let flags: Vec<Tree> = match &set_ids[..] {
            [only] => {
                let aggregate = Aggregate { key: only.clone(), calls: calls.clone(), eager: false };
                level.table.relation.wrap(|input| Relation::Aggregate(input, aggregate));
                vec![Tree::int(0); flags.len()]
            }
            _ => self.union_of_sets(&set_ids, &mut keys, &mut calls, &flags, &mut level.table.relation),
        };
        level.computed.extend(aggregates.into_iter().cloned().zip(calls.iter().map(|(id, _)| self.columns.tree(*id))));
        level.computed.extend(groupings.into_iter().cloned().zip(flags.into_iter().skip(1)));
        level.grouping = Some(Grouping {
            gone: gone.into_iter().filter(|id| keys.iter().all(|(_, key)| key != id)).collect(),
            keys,
        });
        Ok(())
    }

    /// One aggregate for each set, with nulls for the keys that it lacks. Moves `keys` and `calls` to the union's columns.
    /// Each of the `flags` has a number for each set, and becomes a column. The first tells the sets apart.
    fn union_of_sets(
        &mut self,
        sets: &[Vec<Id>],
        keys: &mut [(Tree, Id)],
        calls: &mut [(Id, Call<Id>)],
        flags: &[Vec<i64>],
        relation: &mut Relation,
    ) -> Vec<Tree> {
        let read =
            keys.iter().map(|(_, id)| id).chain(calls.iter().flat_map(|(_, call)| call.values())).copied().collect();
        let shared = Relation::Shared(Box::new(std::mem::take(relation)), read);
        let mut branches = Vec::new();
        for (at, set) in sets.iter().enumerate() {
            let mut branch = Relation::Aggregate(
                Box::new(shared.clone()),
                Aggregate { key: set.clone(), calls: calls.to_vec(), eager: false },
            );
            let key =
                |(tree, id): &(Tree, Id)| if set.contains(id) { self.columns.tree(*id) } else { Tree::null(tree.kind) };
            let numbers = flags.iter().map(|numbers| Tree::int(numbers[at]));
            let values: Vec<Tree> =
                keys.iter().map(key).chain(numbers).chain(calls.iter().map(|(id, _)| self.columns.tree(*id))).collect();
            let ids = values.into_iter().map(|value| self.columns.compute(&mut branch, "grouping_id", value)).collect();
            branches.push((branch, ids));
        }
        let flag_ids: Vec<Id> = flags.iter().map(|_| self.columns.add("grouping_id", Type::Int)).collect();
        for id in keys.iter_mut().map(|(_, id)| id).chain(calls.iter_mut().map(|(id, _)| id)) {
            *id = self.columns.copy(*id);
        }
        let columns: Vec<Id> =
            keys.iter().map(|(_, id)| id).chain(&flag_ids).chain(calls.iter().map(|(id, _)| id)).copied().collect();
        *relation = Relation::Union(Union { key: Some(columns[..=keys.len()].to_vec()), columns, branches });
        flag_ids.into_iter().map(|id| self.columns.tree(id)).collect()
    }
}

type Sets<'a> = Vec<Vec<&'a Expr>>;

/// The sets of expressions to group by. A plain `group by` is one set, and none is the empty set.
fn grouping_sets<'a>(select: &'a Select, items: &'a [Item]) -> Result<Sets<'a>, Problem> {
    let too_many =
        || Problem::new(message!("too-many-grouping-sets", limit = MAX_GROUPING_SETS), message!("list-needed-sets"));
    let rollup = |units: Sets<'a>| (0..=units.len()).rev().map(|length| units[..length].concat()).collect::<Sets<'a>>();
    let cube = |units: Sets<'a>| {
        let count =
            1usize.checked_shl(units.len() as u32).filter(|count| *count <= MAX_GROUPING_SETS).ok_or_else(too_many)?;
        let chosen = |bits: usize| {
            units.iter().enumerate().filter(move |(at, _)| bits >> at & 1 == 0).flat_map(|(_, unit)| unit.clone())
        };
        Ok::<Sets<'a>, Problem>((0..count).map(|bits| chosen(bits).collect()).collect())
    };
    let units = |lists: &'a [Vec<Expr>]| lists.iter().map(|list| list.iter().collect()).collect::<Sets<'a>>();
    let (parts, modifiers): (Vec<&Expr>, _) = match &select.group_by {
        GroupByExpr::Expressions(parts, modifiers) => (parts.iter().collect(), modifiers),
        GroupByExpr::All(modifiers) => {
            (items.iter().map(|(_, expr)| expr).filter(|expr| !has_aggregate(expr)).collect(), modifiers)
        }
    };
    let singly = || parts.iter().map(|part| vec![*part]).collect::<Sets<'a>>();
    let factors: Vec<Sets<'a>> = match &modifiers[..] {
        [] => parts
            .iter()
            .map(|part| match part {
                Expr::Rollup(lists) => Ok(rollup(units(lists))),
                Expr::Cube(lists) => cube(units(lists)),
                Expr::GroupingSets(lists) => Ok(units(lists)),
                Expr::Tuple(list) => Ok(vec![list.iter().collect()]),
                part => Ok(vec![vec![*part]]),
            })
            .collect::<Result<_, _>>()?,
        [GroupByWithModifier::Rollup] => vec![rollup(singly())],
        [GroupByWithModifier::Cube] => vec![cube(singly())?],
        [GroupByWithModifier::GroupingSets(Expr::GroupingSets(lists))] if parts.is_empty() => vec![units(lists)],
        _ => {
            return Err(Problem::new(message!("group-by-unknown"), message!("write-grouping-sets")));
        }
    };
    factors.into_iter().try_fold(vec![Vec::new()], |sets: Sets<'a>, factor| match sets.len() * factor.len() {
        ..=MAX_GROUPING_SETS => {
            Ok(sets.iter().flat_map(|set| factor.iter().map(|more| [&set[..], more].concat())).collect())
        }
        _ => Err(too_many()),
    })
}

fn has_aggregate(expr: &Expr) -> bool {
    let mut calls = Calls::default();
    _ = expr.visit(&mut calls);
    !calls.aggregates.is_empty()
}
