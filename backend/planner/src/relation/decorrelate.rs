//! Turns subqueries into joins.
//!
//! A subquery may refer to the columns of the query around it. The conditions that do so are pulled up to its top,
//! where they become the condition of a join. Ids are handed out in order, so the outer columns are those below
//! `first`, the first id of the subquery. A reference that cannot be pulled up stays, and is refused when lowered.

use weir_model::{message::message, problem::Problem, value::Type};
use weir_plan::{Call, Function, JoinKind, Tree};

use super::{Aggregate, Columns, Id, Relation, reads_only};

/// Each copy of the outer query doubles the relation.
const MAX_OUTER_COPIES: usize = 6;

/// A bound subquery.
#[derive(Clone)]
pub struct Subquery {
    pub relation: Relation,
    pub first: Id,
}

impl Columns {
    /// Keeps the rows of `outer` for which the subquery has a row that meets `condition`, or those for which it has none.
    pub fn keep_where_exists(
        &mut self,
        outer: &mut Relation,
        subquery: Subquery,
        condition: Tree,
        wanted: bool,
    ) -> Result<(), Problem> {
        if is_single_row(&subquery.relation) {
            let exists = self.exists(outer, subquery, condition)?;
            outer.filter(if wanted { exists } else { self.call("not", [exists])? });
        } else {
            self.join_subquery(outer, if wanted { JoinKind::Semi } else { JoinKind::Anti }, subquery, condition, None);
        }
        Ok(())
    }

    /// Whether the subquery has a row that meets `condition`, for each row of `outer`. It is never null.
    pub fn exists(&mut self, outer: &mut Relation, subquery: Subquery, condition: Tree) -> Result<Tree, Problem> {
        if is_single_row(&subquery.relation) {
            let conditions = self.attach(outer, subquery)?;
            return self.call("is true", [Tree::all([conditions, vec![condition]].concat())]);
        }
        let mark = self.add("exists", Type::Bool);
        self.join_subquery(outer, JoinKind::Mark, subquery, condition, Some(mark));
        Ok(self.tree(mark))
    }

    /// Whether `comparison` of `value` with the subquery's `column` holds for any of its rows. As in SQL it is null
    /// if it holds for none, but is null for some.
    pub fn any(
        &mut self,
        outer: &mut Relation,
        subquery: Subquery,
        comparison: Tree,
        (value, column): (Tree, Id),
    ) -> Result<Tree, Problem> {
        if is_single_row(&subquery.relation) {
            let has_row = Tree::all(self.attach(outer, subquery)?);
            return self.call("case", [has_row, comparison, Tree::bool(false)]);
        }
        let holds = self.exists(outer, subquery.clone(), comparison)?;
        let has_null = self.exists(outer, subquery.clone(), self.call("is null", [self.tree(column)])?)?;
        let has_row = self.exists(outer, subquery, Tree::bool(true))?;
        let unknown = self.call("or", [has_null, Tree::all(vec![self.call("is null", [value])?, has_row])])?;
        self.call("case", [holds, Tree::bool(true), unknown, Tree::null(Type::Bool), Tree::bool(false)])
    }

    /// The value of the subquery's only row, for each row of `outer`. It is null without a row, and fails with several.
    pub fn scalar(&mut self, outer: &mut Relation, mut subquery: Subquery, column: Id) -> Result<Tree, Problem> {
        let kind = self.kind(column);
        if is_single_row(&subquery.relation) {
            let conditions = self.attach(outer, subquery)?;
            return match conditions.is_empty() {
                true => Ok(self.tree(column)),
                false => self.call("case", [Tree::all(conditions), self.tree(column), Tree::null(kind)]),
            };
        }
        let (value, rows) = (self.add("value", kind), self.add("rows", Type::Int));
        let calls = vec![
            (value, Call::plain(Function::Min, Some(column), kind, kind)),
            (rows, Call::plain(Function::Count, None, Type::Bool, Type::Int)),
        ];
        subquery.relation.wrap(|input| Relation::Aggregate(input, Aggregate { key: Vec::new(), calls, eager: false }));
        self.attach(outer, subquery)?;
        let failure = self.call("error", [Tree::text("a subquery that stands for one value gives several rows")])?;
        let fails =
            self.call("case", [self.call(">", [self.tree(rows), Tree::int(1)])?, failure, Tree::bool(false)])?;
        self.call("case", [fails, Tree::null(kind), self.tree(value)])
    }

    /// Joins a subquery in `from` that refers to the tables before it.
    pub fn join_lateral(
        &mut self,
        outer: &mut Relation,
        kind: JoinKind,
        subquery: Subquery,
        on: Tree,
    ) -> Result<(), Problem> {
        if !is_single_row(&subquery.relation) {
            self.join_subquery(outer, kind, subquery, on, None);
            return Ok(());
        }
        let condition = Tree::all([self.attach(outer, subquery)?, vec![on]].concat());
        if kind != JoinKind::Inner && condition != Tree::bool(true) {
            let message = message!("lateral-total-outer-join");
            return Err(Problem::new(message, message!("join-on-true-with-case")));
        }
        outer.filter(condition);
        Ok(())
    }

    fn join_subquery(&mut self, outer: &mut Relation, kind: JoinKind, subquery: Subquery, on: Tree, mark: Option<Id>) {
        let Subquery { mut relation, first } = subquery;
        let correlation = self.pull_up(&mut relation, first);
        outer.join(kind, relation, Tree::all([correlation, vec![on]].concat()), mark);
    }

    /// Puts the columns of a subquery that `is_single_row` beside each row of `outer`. Gives the conditions under
    /// which it has that row.
    fn attach(&mut self, outer: &mut Relation, Subquery { relation, first }: Subquery) -> Result<Vec<Tree>, Problem> {
        match relation {
            Relation::Filter(input, condition) => {
                Ok([self.attach(outer, Subquery { relation: *input, first })?, vec![condition]].concat())
            }
            Relation::Extend(input, computed) => {
                let conditions = self.attach(outer, Subquery { relation: *input, first })?;
                // Compute a column only where the filters below it hold, since they may guard it,
                // as against a division by zero.
                let guarded = |(id, tree): (Id, Tree)| match conditions.is_empty() {
                    true => Ok((id, tree)),
                    false => {
                        Ok((id, self.call("case", [Tree::all(conditions.clone()), tree, Tree::null(self.kind(id))])?))
                    }
                };
                let computed = computed.into_iter().map(guarded).collect::<Result<_, Problem>>()?;
                outer.wrap(|input| Relation::Extend(input, computed));
                Ok(conditions)
            }
            Relation::Aggregate(mut input, mut total) => {
                let correlation = match self.total_for_each_value(outer, &mut input, &mut total.key, first)? {
                    Some(correlation) => correlation,
                    None => self.pull_up_equalities(&mut input, &mut total.key, first),
                };
                // A row that the join finds no group for has a count of 0, not of null.
                let mut counts = Vec::new();
                for (id, _) in total.calls.iter_mut().filter(|(_, call)| call.function.counts()) {
                    let count = std::mem::replace(id, self.add("count", Type::Int));
                    counts.push((count, self.call("coalesce", [self.tree(*id), Tree::int(0)])?));
                }
                let kind = if correlation.is_empty() { JoinKind::Inner } else { JoinKind::Left };
                outer.join(kind, Relation::Aggregate(input, total), Tree::all(correlation), None);
                outer.wrap(|input| Relation::Extend(input, counts));
                Ok(Vec::new())
            }
            _ => Ok(Vec::new()),
        }
    }

    /// A total under a condition such as `inner < outer` is computed for each distinct value of the outer columns.
    /// Gives the conditions by which an outer row finds its total, or nothing if equalities are all that there is.
    fn total_for_each_value(
        &mut self,
        outer: &Relation,
        input: &mut Relation,
        key: &mut Vec<Id>,
        first: Id,
    ) -> Result<Option<Vec<Tree>>, Problem> {
        let conditions = self.pull_up(input, first);
        let is_plain = conditions.iter().all(|it| reads_only(it, |id| *id < first) || equality(it, first).is_some());
        let (condition, own) = (Tree::all(conditions), outer.ids());
        let read: Vec<Id> = condition.columns().into_iter().filter(|id| *id < first).collect();
        if is_plain || !read.iter().all(|id| own.contains(id)) {
            input.filter(condition);
            return Ok(None);
        }
        self.outer_copies += 1;
        if self.outer_copies > MAX_OUTER_COPIES {
            let message = message!("too-many-unequal-subqueries", limit = MAX_OUTER_COPIES);
            return Err(Problem::new(message, message!("spread-them-over-nodes")));
        }
        let copies: Vec<(Id, Tree)> = read.iter().map(|id| (self.copy(*id), self.tree(*id))).collect();
        key.extend(copies.iter().map(|(copy, _)| copy));
        let found = |(copy, value): &(Id, Tree)| self.call("is not distinct from", [self.tree(*copy), value.clone()]);
        let found = copies.iter().map(found).collect::<Result<_, _>>()?;
        let distinct = Aggregate { key: key.clone(), calls: Vec::new(), eager: false };
        let values = Relation::Aggregate(Box::new(Relation::Extend(Box::new(outer.clone()), copies)), distinct);
        let copy_of = |id: Id| read.iter().position(|outer| *outer == id).map_or(id, |at| key[at]);
        input.join(JoinKind::Inner, values, condition.renumber(&copy_of), None);
        Ok(Some(found))
    }

    /// Takes the conditions on outer columns out of a relation.
    fn pull_up(&mut self, relation: &mut Relation, first: Id) -> Vec<Tree> {
        let take_correlated = |condition: &mut Tree| {
            let (own, correlated) =
                condition.clone().conjuncts().into_iter().partition(|part| reads_only(part, |id| *id >= first));
            *condition = Tree::all(own);
            correlated
        };
        match relation {
            Relation::Filter(input, condition) => [self.pull_up(input, first), take_correlated(condition)].concat(),
            Relation::Extend(input, _) | Relation::Windows(input, _) | Relation::Unnest(input, _) => {
                self.pull_up(input, first)
            }
            Relation::Aggregate(input, it) if !it.key.is_empty() => self.pull_up_equalities(input, &mut it.key, first),
            Relation::Over(input, over) => self.pull_up_equalities(input, &mut over.key, first),
            Relation::Join(join) => {
                let mut pulled = Vec::new();
                for side in [0, 1] {
                    if !join.kind.keeps_unmatched(1 - side) && (side == 0 || join.kind.gives_pairs()) {
                        pulled.extend(self.pull_up(&mut join.sides[side], first));
                    }
                }
                if join.kind == JoinKind::Inner {
                    pulled.extend(take_correlated(&mut join.on));
                }
                pulled
            }
            _ => Vec::new(),
        }
    }

    /// Pulls up through an operator that works on groups. `inner = outer` picks whole groups once `inner` is in the key.
    fn pull_up_equalities(&mut self, input: &mut Relation, key: &mut Vec<Id>, first: Id) -> Vec<Tree> {
        let mut pulled = Vec::new();
        for condition in self.pull_up(input, first) {
            match equality(&condition, first) {
                _ if reads_only(&condition, |id| *id < first) => pulled.push(condition),
                Some((name, inner, outer)) => {
                    let id = self.compute(input, "key", inner.clone());
                    key.extend((!key.contains(&id)).then_some(id));
                    pulled.extend(self.call(name, [self.tree(id), outer.clone()]));
                }
                None => input.filter(condition),
            }
        }
        pulled
    }
}

/// The name of an equality between the subquery and the query around it, with its inner and its outer side.
fn equality(condition: &Tree, first: Id) -> Option<(&str, &Tree, &Tree)> {
    let (name @ ("=" | "is not distinct from"), [a, b]) = condition.as_call()? else { return None };
    let is_split = |(_, inner, outer): &(_, &Tree, &Tree)| {
        reads_only(inner, |id| *id >= first) && reads_only(outer, |id| *id < first)
    };
    [(name, a, b), (name, b, a)].into_iter().find(is_split)
}

/// Whether it is a total without a key, or a `select` without `from`, with only filters and expressions on top.
fn is_single_row(relation: &Relation) -> bool {
    match relation {
        Relation::Filter(input, _) | Relation::Extend(input, _) => is_single_row(input),
        Relation::Aggregate(_, aggregate) => aggregate.key.is_empty(),
        Relation::Values(columns, rows) => columns.is_empty() && rows.len() == 1,
        _ => false,
    }
}
