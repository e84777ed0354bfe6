//! Whole queries: `with`, `union` and the like, `values`, and `limit`.

use sqlparser::ast::{self, LimitClause, OrderByExpr, OrderByKind, Query, SetExpr, SetOperator, SetQuantifier};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    value::Type,
};
use weir_plan::{JoinKind, Numbering, SortKey, Tree, WindowFunction};

use super::{Binder, Scope, Table, expressions::Level, located, refusal, refuse_clauses, scope::Name};
use crate::relation::{Aggregate, Id, Over, Relation, Union};

impl Binder<'_> {
    pub fn query(&mut self, query: &Query) -> Result<Table, Problem> {
        let clauses = [
            (message!("clause-with-recursive"), query.with.as_ref().is_some_and(|with| with.recursive)),
            (message!("clause-for"), !query.locks.is_empty() || query.for_clause.is_some()),
            (message!("clause-settings"), query.settings.is_some() || query.format_clause.is_some()),
            (Message::verbatim("`|>`"), !query.pipe_operators.is_empty()),
            (Message::verbatim("`percent`"), query.fetch.as_ref().is_some_and(|fetch| fetch.percent)),
        ];
        refuse_clauses(query, &clauses)?;
        let in_sight = self.named_queries.len();
        let named = query.with.iter().flat_map(|with| &with.cte_tables);
        self.named_queries.extend(named.map(|it| (it.clone(), self.outer.len())));
        let order_by: &[OrderByExpr] = match query.order_by.as_ref().map(|order| &order.kind) {
            Some(OrderByKind::Expressions(keys)) => keys,
            Some(OrderByKind::All(_)) => return refusal(query, message!("order-by-all"), message!("list-columns")),
            None => &[],
        };
        let (mut table, order) = match &*query.body {
            SetExpr::Select(select) => self.select(select, order_by)?,
            body => {
                let mut level = Level::new(self.body(body)?);
                let outputs = level.table.scope.clone();
                let order = self.order_of_outputs(order_by, &outputs, &mut level)?;
                (level.table, order)
            }
        };
        self.named_queries.truncate(in_sight);
        self.limit(query, order, &mut table.relation)?;
        Ok(table)
    }

    /// Applies `limit`, `offset` and `fetch` as a filter on row numbers. A table has no order,
    /// so `order` only picks the rows.
    fn limit(&mut self, query: &Query, order: Vec<SortKey<Id>>, relation: &mut Relation) -> Result<(), Problem> {
        let (limit, offset) = match &query.limit_clause {
            Some(LimitClause::LimitOffset { limit, offset, limit_by }) => {
                refuse_clauses(query, &[(message!("clause-limit-by"), !limit_by.is_empty())])?;
                (limit.as_ref(), offset.as_ref().map(|offset| &offset.value))
            }
            Some(LimitClause::OffsetCommaLimit { offset, limit }) => (Some(limit), Some(offset)),
            None => (None, None),
        };
        let count = |expr: &ast::Expr| match expr.to_string().parse::<u32>() {
            Ok(count) => Ok(i64::from(count)),
            Err(_) => refusal(expr, message!("row-count-invalid", text = expr), message!("write-whole-number")),
        };
        let fetched = query.fetch.as_ref().map(|fetch| fetch.quantity.as_ref().map_or(Ok(1), count));
        let (limit, offset) = (limit.map(count).or(fetched).transpose()?, offset.map_or(Ok(0), count)?);
        if limit.is_none() && offset == 0 {
            return Ok(());
        }
        let with_ties = query.fetch.as_ref().is_some_and(|fetch| fetch.with_ties);
        refuse_clauses(query, &[(message!("clause-offset-with-ties"), with_ties && offset > 0)])?;
        let place =
            self.number(relation, Vec::new(), order, if with_ties { Numbering::Rank } else { Numbering::RowNumber });
        let bounds = [(">", (offset > 0).then_some(offset)), ("<=", limit.map(|limit| offset + limit))];
        for (comparison, bound) in bounds.into_iter().filter_map(|(comparison, bound)| Some((comparison, bound?))) {
            relation.filter(self.columns.call(comparison, [self.columns.tree(place), Tree::int(bound)])?);
        }
        Ok(())
    }

    /// Adds each row's place within its key.
    pub fn number(
        &mut self,
        relation: &mut Relation,
        key: Vec<Id>,
        order: Vec<SortKey<Id>>,
        numbering: Numbering,
    ) -> Id {
        let place = self.columns.add("place", Type::Int);
        relation.wrap(|input| {
            Relation::Over(input, Over { key, order, functions: vec![(place, WindowFunction::Place(numbering))] })
        });
        place
    }

    fn body(&mut self, body: &SetExpr) -> Result<Table, Problem> {
        match body {
            SetExpr::Select(select) => Ok(self.select(select, &[])?.0),
            SetExpr::Query(query) => self.query(query),
            SetExpr::Values(values) => self.values(values).map_err(located(body)),
            SetExpr::SetOperation { left, op, set_quantifier, right } => {
                let keeps_repeats = match set_quantifier {
                    SetQuantifier::All => true,
                    SetQuantifier::Distinct | SetQuantifier::None => false,
                    _ => return refusal(&**right, message!("union-by-name"), message!("list-columns-in-order")),
                };
                let sides = [self.body(left)?, self.body(right)?];
                self.set_operation(op, keeps_repeats, sides).map_err(located(&**right))
            }
            _ => refusal(body, message!("sql-node-one-select"), message!("write-with-output")),
        }
    }

    fn values(&mut self, values: &ast::Values) -> Result<Table, Problem> {
        let mut rows = Vec::new();
        for row in &values.rows {
            let mut level = Level::new(Table::default());
            let row: Vec<Tree> =
                row.content.iter().map(|value| self.expression(value, &mut level)).collect::<Result<_, _>>()?;
            if row.iter().any(|value| !value.columns().is_empty()) {
                return Err(Problem::new(message!("values-not-constant"), message!("use-select-union")));
            }
            rows.push(row);
        }
        let rows = self.of_common_types(rows)?;
        let column = |(at, value): (usize, &Tree)| {
            let name = format!("column{}", at + 1);
            Name::new(&name, self.columns.add(&name, value.kind))
        };
        let scope = Scope(rows.first().into_iter().flatten().enumerate().map(column).collect());
        Ok(Table { relation: Relation::Values(scope.0.iter().map(|name| name.id).collect(), rows), scope })
    }

    /// Casts the values in each column to one type.
    fn of_common_types(&self, mut rows: Vec<Vec<Tree>>) -> Result<Vec<Vec<Tree>>, Problem> {
        let width = rows.first().map_or(0, Vec::len);
        if let Some(other) = rows.iter().find(|row| row.len() != width) {
            return Err(Problem::new(
                message!("column-counts-differ", width, count = other.len()),
                message!("give-same-columns"),
            ));
        }
        for column in 0..width {
            let mut kinds =
                rows.iter().map(|row| &row[column]).filter(|value| !value.is_bare_null()).map(|value| value.kind);
            let first = kinds.next().unwrap_or(Type::String);
            let common = kinds.try_fold(first, |known, kind| {
                weir_expr::common_type(known, kind).ok_or_else(|| {
                    Problem::new(
                        message!("column-types-differ", known, kind, column = column + 1),
                        message!("cast-to-other-type"),
                    )
                })
            })?;
            for row in &mut rows {
                row[column] = weir_expr::cast(row[column].clone(), common, self.columns.zone)?;
            }
        }
        Ok(rows)
    }

    fn set_operation(
        &mut self,
        operation: &SetOperator,
        keeps_repeats: bool,
        sides: [Table; 2],
    ) -> Result<Table, Problem> {
        let names: Vec<String> = sides[0].scope.starred().map(|name| name.column.clone()).collect();
        let values =
            sides.iter().map(|side| side.scope.starred().map(|name| self.value_of(&side.relation, name.id)).collect());
        let mut branches = Vec::new();
        for (side, values) in sides.iter().zip(self.of_common_types(values.collect())?) {
            let mut relation = side.relation.clone();
            let ids: Vec<Id> = names
                .iter()
                .zip(values)
                .map(|(name, value)| self.columns.compute(&mut relation, name, value))
                .collect();
            branches.push((relation, ids));
        }
        let (mut relation, ids) = if *operation == SetOperator::Union {
            let columns: Vec<Id> = names
                .iter()
                .zip(&branches[0].1)
                .map(|(name, id)| self.columns.add(name, self.columns.kind(*id)))
                .collect();
            (Relation::Union(Union { columns: columns.clone(), branches, key: None }), columns)
        } else {
            let ids = branches[0].1.clone();
            // With `all`, the second copy of a row is matched only by a second copy on the other side.
            for (relation, ids) in branches.iter_mut().filter(|_| keeps_repeats) {
                let copy = self.number(relation, ids.clone(), Vec::new(), Numbering::RowNumber);
                ids.push(copy);
            }
            let [(mut left, own), (right, others)]: [_; 2] = branches.try_into().expect("an operation has two sides");
            let same = |(a, b): (&Id, &Id)| {
                self.columns.call("is not distinct from", [self.columns.tree(*a), self.columns.tree(*b)])
            };
            let on = Tree::all(own.iter().zip(&others).map(same).collect::<Result<_, _>>()?);
            if !keeps_repeats {
                distinct(&mut left, &own);
            }
            left.join(
                if *operation == SetOperator::Intersect { JoinKind::Semi } else { JoinKind::Anti },
                right,
                on,
                None,
            );
            (left, ids)
        };
        if *operation == SetOperator::Union && !keeps_repeats {
            distinct(&mut relation, &ids);
        }
        Ok(Table { relation, scope: Scope(names.iter().zip(ids).map(|(name, id)| Name::new(name, id)).collect()) })
    }

    /// A column as an expression. One that was just written as `null` still takes any type.
    fn value_of(&self, relation: &Relation, id: Id) -> Tree {
        let Relation::Extend(_, computed) = relation else { return self.columns.tree(id) };
        let null = computed.iter().find(|(own, tree)| *own == id && tree.is_bare_null());
        null.map_or_else(|| self.columns.tree(id), |(_, tree)| tree.clone())
    }
}

pub fn distinct(relation: &mut Relation, columns: &[Id]) {
    relation
        .wrap(|input| Relation::Aggregate(input, Aggregate { key: columns.to_vec(), calls: Vec::new(), eager: false }));
}
