//! Turns subqueries into joins.
//!
//! A subquery may refer to the columns of the query around it. The conditions that do so are pulled up to its top,
//! where they become the condition of a join. Ids are handed out in order, so the outer columns are those below
//! `first`, the first id of the subquery. A reference that cannot be pulled up stays, and is refused when lowered.

use weir_model::{problem::Problem, value::Type};
use weir_plan::{Call, Function, JoinKind, Tree};

use super::{Aggregate, Columns, Id, Relation, reads_only};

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
            let message = "a lateral total cannot be outer-joined on a condition";
            return Err(Problem::new(message, "join it `on true`, and put the condition in a `case`"));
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
                // What the conditions guard, such as a division, is computed only where they hold.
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
                let correlation = self.pull_up_equalities(&mut input, &mut total.key, first);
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
        let is_outer = |tree: &Tree| reads_only(tree, |id| *id < first);
        let is_inner = |tree: &Tree| reads_only(tree, |id| *id >= first);
        let mut pulled = Vec::new();
        for condition in self.pull_up(input, first) {
            let sides = match condition.as_call() {
                Some((name @ ("=" | "is not distinct from"), [a, b])) => {
                    [(a, b), (b, a)].into_iter().find(|(a, b)| is_inner(a) && is_outer(b)).map(|sides| (name, sides))
                }
                _ => None,
            };
            match sides {
                _ if is_outer(&condition) => pulled.push(condition),
                Some((name, (inner, outer))) => {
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

/// Whether it is a total without a key, or a `select` without `from`, with only filters and expressions on top.
fn is_single_row(relation: &Relation) -> bool {
    match relation {
        Relation::Filter(input, _) | Relation::Extend(input, _) => is_single_row(input),
        Relation::Aggregate(_, aggregate) => aggregate.key.is_empty(),
        Relation::Values(columns, rows) => columns.is_empty() && rows.len() == 1,
        _ => false,
    }
}
