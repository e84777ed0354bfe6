//! The parts of an expression that are more than scalar: columns, subqueries, and the results of aggregates.

use sqlparser::ast::{self, BinaryOperator, Expr, Ident, OrderByExpr, OrderBySort, Query};
use weir_expr::Expression;
use weir_model::{message::message, problem::Problem, value::Type};
use weir_plan::{Form, SortKey, Tree};

use super::{Binder, MAX_EXPRESSION_STEPS, Scope, Table, aggregates::is_aggregate, located, refusal};
use crate::relation::{Id, Ids, Subquery};

/// What the expressions of one clause are computed over. A subquery in them is joined to its table.
pub struct Level {
    pub table: Table,
    /// The names that the `select` list gives, for the clauses that may use them.
    pub aliases: Vec<(String, Expr)>,
    /// The aggregates and window functions that have been computed.
    pub computed: Vec<(ast::Function, Tree)>,
    pub grouping: Option<Grouping>,
}

/// What is left of the columns after `group by`.
pub struct Grouping {
    /// Each grouping expression, with the column that now holds it.
    pub keys: Vec<(Tree, Id)>,
    /// The columns that are gone.
    pub gone: Ids,
}

impl Level {
    pub fn new(table: Table) -> Self {
        Self { table, aliases: Vec::new(), computed: Vec::new(), grouping: None }
    }
}

impl Binder<'_> {
    pub fn expression(&mut self, expr: &Expr, level: &mut Level) -> Result<Tree, Problem> {
        let tree = self.bind(expr, level)?;
        Expression::new(tree.clone(), self.columns.zone).map_err(located(expr))?;
        let Some(grouping) = &level.grouping else { return Ok(tree) };
        let tree = self.grouped(tree, grouping);
        match tree.columns().into_iter().find(|id| grouping.gone.contains(id)) {
            Some(id) => {
                let name = self.columns.name(id);
                refusal(expr, message!("column-not-grouped", name), message!("group-or-aggregate-it", name))
            }
            None => Ok(tree),
        }
    }

    /// An expression that must have this type.
    pub fn typed(&mut self, expr: &Expr, kind: Type, level: &mut Level) -> Result<Tree, Problem> {
        match self.expression(expr, level)? {
            tree if tree.kind == kind => Ok(tree),
            tree if tree.is_bare_null() => Ok(Tree::null(kind)),
            tree if kind == Type::Bool => {
                refusal(expr, message!("condition-not-bool", kind = tree.kind), message!("write-condition"))
            }
            tree => refusal(expr, message!("result-type-wrong", wanted = kind, found = tree.kind), message!("cast-it")),
        }
    }

    /// An expression, as a column of the level's table.
    pub fn column(&mut self, expr: &Expr, level: &mut Level) -> Result<Id, Problem> {
        let tree = self.expression(expr, level)?;
        Ok(self.columns.compute(&mut level.table.relation, &expr.to_string(), tree))
    }

    pub fn sort_key(&mut self, key: &OrderByExpr, level: &mut Level) -> Result<SortKey<Id>, Problem> {
        let id = self.column(&key.expr, level)?;
        sorted_by(key, id, self.columns.kind(id))
    }

    fn bind(&mut self, expr: &Expr, level: &mut Level) -> Result<Tree, Problem> {
        let (zone, library) = (self.columns.zone, self.library.clone());
        weir_expr::sql::bind(expr, &mut |part| self.resolve(part, level), zone, &library)
    }

    /// The same tree, with each grouping expression in it read from its column.
    fn grouped(&self, tree: Tree, grouping: &Grouping) -> Tree {
        match (grouping.keys.iter().find(|(key, _)| *key == tree), tree.form) {
            (Some((_, id)), form) if !matches!(form, Form::Constant(_)) => self.columns.tree(*id),
            (_, form) => Tree { kind: tree.kind, form }.map_operands(|operand| self.grouped(operand, grouping)),
        }
    }

    fn resolve(&mut self, expr: &Expr, level: &mut Level) -> Result<Option<Tree>, Problem> {
        self.steps += 1;
        if self.steps > MAX_EXPRESSION_STEPS {
            return Err(Problem::new(message!("query-too-large"), message!("spread-it-over-nodes")));
        }
        Ok(Some(match expr {
            Expr::Identifier(name) => self.identifier(std::slice::from_ref(name), level)?,
            Expr::CompoundIdentifier(parts) => self.identifier(parts, level)?,
            Expr::Function(call) => match level.computed.iter().find(|(known, _)| known == call) {
                Some((_, tree)) => tree.clone(),
                None if call.over.is_some() => {
                    return refusal(call, message!("window-function-misplaced"), message!("use-qualify"));
                }
                None if is_aggregate(call) => {
                    return refusal(call, message!("aggregate-misplaced"), message!("use-having"));
                }
                None => return Ok(None),
            },
            Expr::Subquery(query) => {
                let (subquery, column) = self.subquery_of_one_column(query, level)?;
                self.columns.scalar(&mut level.table.relation, subquery, column)?
            }
            Expr::Exists { subquery, negated } => {
                let (subquery, _) = self.subquery(subquery, level)?;
                let exists = self.columns.exists(&mut level.table.relation, subquery, Tree::bool(true))?;
                self.negated_if(*negated, exists)?
            }
            Expr::BinaryOp { left, op: op @ (BinaryOperator::Eq | BinaryOperator::NotEq), right }
                if let Expr::Tuple(values) = &**left =>
            {
                let is_equal = self.is_among(values, std::slice::from_ref(right), level)?;
                self.negated_if(*op == BinaryOperator::NotEq, is_equal)?
            }
            Expr::InList { expr, list, negated } if let Expr::Tuple(values) = &**expr => {
                let is_among = self.is_among(values, list, level)?;
                self.negated_if(*negated, is_among)?
            }
            Expr::InSubquery { expr, subquery, negated } => {
                let any = self.any(expr, "=", false, subquery, level)?;
                self.negated_if(*negated, any)?
            }
            Expr::AnyOp { left, compare_op, right, .. } | Expr::AllOp { left, compare_op, right } => {
                let Expr::Subquery(query) = &**right else { return Ok(None) };
                // `all` is bound as `not any` of the opposite comparison.
                let (is_all, comparison) = (matches!(expr, Expr::AllOp { .. }), comparison_name(compare_op));
                let any = self.any(left, &comparison, is_all, query, level)?;
                self.negated_if(is_all, any)?
            }
            _ => return Ok(None),
        }))
    }

    /// `column`, `table.column`, or either with members of a row after it.
    fn identifier(&mut self, parts: &[Ident], level: &mut Level) -> Result<Tree, Problem> {
        let [first, rest @ ..] = parts else { unreachable!("a name has a part") };
        for scope in std::iter::once(&level.table.scope).chain(self.outer.iter().rev()) {
            let found = match rest {
                [column, members @ ..] if scope.has_table(&first.value) => {
                    let id = scope.find(Some(&first.value), &column.value)?;
                    Some((id.ok_or_else(|| scope.unknown(Some(first), &column.value))?, members))
                }
                members => scope.find(None, &first.value)?.map(|id| (id, members)),
            };
            if let Some((id, members)) = found {
                return members.iter().try_fold(self.columns.tree(id), |row, member| {
                    self.columns.call("member", [row, Tree::text(&member.value)])
                });
            }
            if let ([], Some(at)) = (rest, level.aliases.iter().position(|(alias, _)| *alias == first.value)) {
                // An alias cannot refer to itself.
                let aliases = std::mem::take(&mut level.aliases);
                let tree = self.bind(&aliases[at].1, level);
                level.aliases = aliases;
                return tree;
            }
        }
        let tables =
            level.table.scope.0.iter().filter(|name| !name.is_shadowed).filter_map(|name| name.table.as_deref());
        Err(match rest {
            [] => level.table.scope.unknown(None, &first.value),
            _ => Problem::unknown(
                message!("noun-table"),
                &first.value,
                tables.collect::<std::collections::BTreeSet<_>>(),
            ),
        })
    }

    /// Binds a query that may refer to the level's columns. Gives its own columns too.
    pub(super) fn subquery(&mut self, query: &Query, level: &Level) -> Result<(Subquery, Scope), Problem> {
        let first = self.columns.next();
        let mut visible = level.table.scope.clone();
        for name in &mut visible.0 {
            let key = level.grouping.iter().flat_map(|it| &it.keys).find(|(key, _)| key.form == Form::Column(name.id));
            name.id = key.map_or(name.id, |(_, id)| *id);
        }
        self.outer.push(visible);
        let Table { relation, scope } = self.query(query)?;
        self.outer.pop();
        Ok((Subquery { relation, first }, scope))
    }

    pub(super) fn subquery_of_one_column(&mut self, query: &Query, level: &Level) -> Result<(Subquery, Id), Problem> {
        let (subquery, scope) = self.subquery(query, level)?;
        match scope.starred().collect::<Vec<_>>()[..] {
            [only] => Ok((subquery, only.id)),
            _ => refusal(query, message!("subquery-needs-one-column"), message!("use-exists")),
        }
    }

    fn any(
        &mut self,
        value: &Expr,
        comparison: &str,
        opposite: bool,
        query: &Query,
        level: &mut Level,
    ) -> Result<Tree, Problem> {
        let value = self.expression(value, level)?;
        let (subquery, column) = self.subquery_of_one_column(query, level)?;
        let compared =
            self.negated_if(opposite, self.columns.call(comparison, [value.clone(), self.columns.tree(column)])?)?;
        self.columns.any(&mut level.table.relation, subquery, compared, (value, column))
    }

    /// Binds a comparison of tuples, such as `(a, b) in ((1, 2), ...)`.
    fn is_among(&mut self, values: &[Expr], list: &[Expr], level: &mut Level) -> Result<Tree, Problem> {
        let mut alternatives = Vec::new();
        for item in list {
            let others = if let Expr::Tuple(others) = item { others } else { std::slice::from_ref(item) };
            let mut bound =
                |values: &[Expr]| values.iter().map(|value| self.bind(value, level)).collect::<Result<Vec<_>, _>>();
            let (values, others) = (bound(values)?, bound(others)?);
            alternatives.push(self.all_equal(values, others)?);
        }
        weir_expr::call("or", alternatives, self.columns.zone)
    }

    pub(super) fn all_equal(&self, values: Vec<Tree>, others: Vec<Tree>) -> Result<Tree, Problem> {
        if values.len() != others.len() {
            return Err(Problem::new(
                message!("compared-counts-differ", count = values.len(), other_count = others.len()),
                message!("give-as-many-each-side"),
            ));
        }
        Ok(Tree::all(
            values.into_iter().zip(others).map(|(a, b)| self.columns.call("=", [a, b])).collect::<Result<_, _>>()?,
        ))
    }

    fn negated_if(&self, negated: bool, tree: Tree) -> Result<Tree, Problem> {
        if negated { self.columns.call("not", [tree]) } else { Ok(tree) }
    }
}

fn comparison_name(operator: &BinaryOperator) -> String {
    if *operator == BinaryOperator::NotEq { "<>".to_owned() } else { operator.to_string() }
}

/// Nulls come last, unless the key says otherwise.
pub fn sorted_by<V>(key: &OrderByExpr, value: V, kind: Type) -> Result<SortKey<V>, Problem> {
    if kind.is_nested() || key.with_fill.is_some() || matches!(key.options.sort, Some(OrderBySort::Using(_))) {
        return refusal(key, message!("sort-key-invalid", key), message!("sort-by-plain-value"));
    }
    Ok(SortKey {
        value,
        descending: key.options.sort == Some(OrderBySort::Desc),
        nulls_first: key.options.nulls_first == Some(true),
    })
}
