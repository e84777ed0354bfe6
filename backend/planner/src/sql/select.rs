//! One `select`, with its clauses in the order in which they take effect.

use std::ops::ControlFlow;

use sqlparser::ast::{
    self, BinaryOperator, Distinct, ExcludeSelectItem, Expr, OrderByExpr, Query, Select, SelectItem,
    SelectItemQualifiedWildcardKind, Visit, Visitor, WildcardAdditionalOptions,
};
use weir_model::{
    message::{Message, message},
    problem::Problem,
    value::Type,
};
use weir_plan::{Numbering, SortKey, Tree};

use super::{
    Binder, Scope, Table,
    aggregates::is_aggregate,
    expressions::{Level, sorted_by},
    located,
    query::distinct,
    refusal, refuse_clauses,
    scope::Name,
    syntax::table_name,
};
use crate::relation::{Id, Relation};

/// A column of the result: its name, and its expression.
pub type Item = (String, Expr);

impl Binder<'_> {
    /// Binds a `select`. Gives its table, and the sort keys of `order_by`.
    pub(super) fn select(
        &mut self,
        select: &Select,
        order_by: &[OrderByExpr],
    ) -> Result<(Table, Vec<SortKey<Id>>), Problem> {
        let clauses = [
            (Message::verbatim("`top`"), select.top.is_some()),
            (Message::verbatim("`into`"), select.into.is_some()),
            (message!("clause-lateral-view"), !select.lateral_views.is_empty()),
            (
                message!("clause-prewhere"),
                select.prewhere.is_some() || !select.connect_by.is_empty() || select.exclude.is_some(),
            ),
            (
                message!("clause-cluster-by"),
                !(select.cluster_by.is_empty() && select.distribute_by.is_empty() && select.sort_by.is_empty()),
            ),
            (message!("clause-empty-select"), select.projection.is_empty()),
        ];
        refuse_clauses(select, &clauses)?;
        let mut level = Level::new(self.from(&select.from)?);
        select.selection.iter().try_for_each(|condition| self.keep_where(condition, &mut level))?;
        let items = self.items(select, &mut level.table.scope)?;
        level.aliases = items.clone();

        let mut calls = Calls::default();
        _ = (select.projection.visit(&mut calls), select.having.visit(&mut calls), select.qualify.visit(&mut calls));
        _ = (
            select.named_window.visit(&mut calls),
            select.distinct.visit(&mut calls),
            order_by.to_vec().visit(&mut calls),
        );
        self.group(select, &items, &calls.aggregates, &mut level)?;
        select.having.iter().try_for_each(|condition| self.keep_where(condition, &mut level))?;
        self.window_functions(&calls.windows, &select.named_window, &mut level)?;
        select.qualify.iter().try_for_each(|condition| self.keep_where(condition, &mut level))?;

        let mut outputs = Scope::default();
        for (name, expr) in &items {
            let tree = self.expression(expr, &mut level)?;
            let mut id = self.columns.compute(&mut level.table.relation, name, tree);
            // Two equal columns are still two: a grouping set may have one without the other.
            if outputs.0.iter().any(|output| output.id == id) {
                let copy = (self.columns.copy(id), self.columns.tree(id));
                id = copy.0;
                level.table.relation.wrap(|input| Relation::Extend(input, vec![copy]));
            }
            self.columns.rename(id, name);
            outputs.0.push(Name::new(name, id));
        }
        let ids: Vec<Id> = outputs.0.iter().map(|name| name.id).collect();
        let order = self.order_of_outputs(order_by, &outputs, &mut level)?;
        match &select.distinct {
            None | Some(Distinct::All) => {}
            Some(Distinct::Distinct) => {
                if let Some((key, _)) = order_by.iter().zip(&order).find(|(_, key)| !ids.contains(&key.value)) {
                    return refusal(key, message!("distinct-sort-not-selected"), message!("select-it-too"));
                }
                distinct(&mut level.table.relation, &ids);
            }
            Some(Distinct::On(key)) => {
                let key: Vec<Id> = key.iter().map(|expr| self.column(expr, &mut level)).collect::<Result<_, _>>()?;
                let place = self.number(&mut level.table.relation, key, order.clone(), Numbering::RowNumber);
                level.table.relation.filter(self.columns.call("=", [self.columns.tree(place), Tree::int(1)])?);
            }
        }
        // Rows that are only filtered and computed keep their implicit columns, such as `event_time`.
        let is_kept = |name: &&Name| {
            name.is_implicit
                && level.table.scope.0.iter().filter(|other| other.column == name.column).count() == 1
                && outputs.0.iter().all(|output| output.column != name.column)
        };
        let is_plain = level.grouping.is_none() && select.distinct.is_none();
        let implicit: Vec<Name> = level.table.scope.0.iter().filter(is_kept).filter(|_| is_plain).cloned().collect();
        outputs.0.extend(implicit.into_iter().map(|name| Name { table: None, ..name }));
        Ok((Table { relation: level.table.relation, scope: outputs }, order))
    }

    /// Filters by each part of a condition. A part that asks for a subquery's rows becomes a semi or anti join.
    fn keep_where(&mut self, condition: &Expr, level: &mut Level) -> Result<(), Problem> {
        match condition {
            Expr::Nested(inner) => self.keep_where(inner, level),
            Expr::BinaryOp { left, op: BinaryOperator::And, right } => {
                self.keep_where(left, level)?;
                self.keep_where(right, level)
            }
            Expr::Exists { subquery, negated } => {
                let (subquery, _) = self.subquery(subquery, level)?;
                self.columns.keep_where_exists(&mut level.table.relation, subquery, Tree::bool(true), !negated)
            }
            Expr::InSubquery { expr, subquery, negated: false } if let Expr::Tuple(values) = &**expr => {
                let values: Vec<Tree> =
                    values.iter().map(|value| self.expression(value, level)).collect::<Result<_, _>>()?;
                let (subquery, scope) = self.subquery(subquery, level)?;
                let is_equal = self.all_equal(values, scope.starred().map(|name| self.columns.tree(name.id)).collect());
                self.columns.keep_where_exists(
                    &mut level.table.relation,
                    subquery,
                    is_equal.map_err(located(condition))?,
                    true,
                )
            }
            Expr::InSubquery { expr, subquery, negated: false } => {
                let value = self.expression(expr, level)?;
                let (subquery, column) = self.subquery_of_one_column(subquery, level)?;
                let is_equal =
                    self.columns.call("=", [value, self.columns.tree(column)]).map_err(located(condition))?;
                self.columns.keep_where_exists(&mut level.table.relation, subquery, is_equal, true)
            }
            _ => {
                let tree = self.typed(condition, Type::Bool, level)?;
                level.table.relation.filter(tree);
                Ok(())
            }
        }
    }

    /// The `select` list, with each `*` spelled out.
    fn items(&self, select: &Select, scope: &mut Scope) -> Result<Vec<Item>, Problem> {
        let mut items = Vec::new();
        for item in &select.projection {
            match item {
                SelectItem::ExprWithAlias { expr, alias } => items.push((alias.value.clone(), expr.clone())),
                SelectItem::UnnamedExpr(expr) => items.push((name_of(expr), expr.clone())),
                SelectItem::Wildcard(options) => items.extend(starred(None, options, scope).map_err(located(item))?),
                SelectItem::QualifiedWildcard(SelectItemQualifiedWildcardKind::ObjectName(table), options) => {
                    items.extend(starred(Some(table_name(table)), options, scope).map_err(located(item))?)
                }
                _ => {
                    return refusal(item, message!("select-item-unknown"), message!("write-expression-as-name"));
                }
            }
        }
        Ok(items)
    }

    /// Binds the keys of `order by`. Each is an output column's name or number, or else any expression.
    pub(super) fn order_of_outputs(
        &mut self,
        keys: &[OrderByExpr],
        outputs: &Scope,
        level: &mut Level,
    ) -> Result<Vec<SortKey<Id>>, Problem> {
        let mut order = Vec::new();
        for key in keys {
            let output = match &key.expr {
                Expr::Identifier(name) => outputs.find(None, &name.value).map_err(located(key))?,
                expr => numbered(expr, &outputs.starred().collect::<Vec<_>>())?.map(|name| name.id),
            };
            order.push(match output {
                Some(id) => sorted_by(key, id, self.columns.kind(id))?,
                None => self.sort_key(key, level)?,
            });
        }
        Ok(order)
    }
}

/// The item that a number stands for, as in `group by 1`.
pub fn numbered<'a, T>(expr: &Expr, items: &'a [T]) -> Result<Option<&'a T>, Problem> {
    let Expr::Value(ast::ValueWithSpan { value: ast::Value::Number(number, _), .. }) = expr else { return Ok(None) };
    match number.parse::<usize>().ok().and_then(|number| items.get(number.checked_sub(1)?)) {
        Some(item) => Ok(Some(item)),
        None => refusal(expr, message!("column-number-unknown", number), message!("use-one-to", count = items.len())),
    }
}

/// A column without an alias is called as it is written.
fn name_of(expr: &Expr) -> String {
    match expr {
        Expr::Identifier(name) => name.value.clone(),
        Expr::CompoundIdentifier(parts) => parts[parts.len() - 1].value.clone(),
        Expr::Nested(inner) => name_of(inner),
        other => other.to_string(),
    }
}

/// Expands `*` or `table.*`. Two columns may share a name, so each is referred to through a made-up table name, `$id`.
fn starred(
    table: Option<String>,
    options: &WildcardAdditionalOptions,
    scope: &mut Scope,
) -> Result<Vec<Item>, Problem> {
    if options.opt_ilike.is_some()
        || options.opt_replace.is_some()
        || options.opt_rename.is_some()
        || options.opt_alias.is_some()
    {
        return Err(Problem::new(message!("wildcard-option-unknown"), message!("list-columns")));
    }
    let mut left_out: Vec<String> = match &options.opt_exclude {
        Some(ExcludeSelectItem::Single(name)) => vec![table_name(name)],
        Some(ExcludeSelectItem::Multiple(names)) => names.iter().map(table_name).collect(),
        None => Vec::new(),
    };
    let excepted =
        options.opt_except.iter().flat_map(|it| [&it.first_element].into_iter().chain(&it.additional_elements));
    left_out.extend(excepted.map(|name| name.value.clone()));
    let is_meant =
        |name: &&Name| !name.is_implicit && table.as_ref().map_or(!name.is_shadowed, |_| name.table == table);
    let mut names: Vec<Name> = scope.0.iter().filter(is_meant).cloned().collect();
    if names.is_empty() {
        let tables = scope.0.iter().filter_map(|name| name.table.as_deref());
        return Err(Problem::unknown(
            message!("noun-table"),
            table.as_deref().unwrap_or("for *"),
            tables.collect::<std::collections::BTreeSet<_>>(),
        ));
    }
    if let Some(unknown) = left_out.iter().find(|column| names.iter().all(|name| name.column != **column)) {
        return Err(scope.unknown(None, unknown));
    }
    names.retain(|name| !left_out.contains(&name.column));
    let item = |name: Name| {
        let (table, column) = (format!("${}", name.id), name.column.clone());
        let parts = [&table, &column].map(|part| ast::Ident::with_span(options.wildcard_token.0.span, part.clone()));
        scope.0.push(Name { table: Some(table), is_implicit: true, is_shadowed: true, ..name });
        (column, Expr::CompoundIdentifier(parts.to_vec()))
    };
    Ok(names.into_iter().map(item).collect())
}

/// The calls of aggregates and window functions in some clauses, without those of their subqueries.
#[derive(Default)]
pub struct Calls {
    pub aggregates: Vec<ast::Function>,
    windows: Vec<ast::Function>,
    depth: usize,
}

impl Visitor for Calls {
    type Break = ();

    fn pre_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth += 1;
        ControlFlow::Continue(())
    }

    fn post_visit_query(&mut self, _: &Query) -> ControlFlow<()> {
        self.depth -= 1;
        ControlFlow::Continue(())
    }

    fn pre_visit_expr(&mut self, expr: &Expr) -> ControlFlow<()> {
        if let (Expr::Function(call), 0) = (expr, self.depth) {
            let list = if call.over.is_some() { &mut self.windows } else { &mut self.aggregates };
            list.extend(((call.over.is_some() || is_aggregate(call)) && !list.contains(call)).then(|| call.clone()));
        }
        ControlFlow::Continue(())
    }
}
