//! `aggregate`: totals by key, without a window.

use indexmap::IndexMap;
use sqlparser::ast::{self, Expr};
use weir_model::{
    message::message,
    problem::Problem,
    topology::{self, Sql},
};

use super::Query;
use crate::{
    builder::{Builder, Ports, main_port},
    relation::{Aggregate, Id, Relation},
    sql::{Name, Scope},
};

pub fn plan(options: &topology::Aggregate, builder: &mut Builder<'_>) -> Option<Ports> {
    let inflow = builder.inflow()?;
    let mut query = Query::of(builder, inflow);
    let key = query.key(builder, &options.key)?;
    let is_empty = key.is_empty() && options.aggregates.is_empty();
    builder.refuse_if(is_empty, "aggregates", message!("node-computes-nothing"), message!("add-aggregate"));
    query.group(builder, key, &options.aggregates, false)?;
    query.lower(builder, options.keep_for).map(main_port)
}

/// One entry of the option `aggregates`.
pub fn parse_call(parsed: Result<Expr, Problem>) -> Result<ast::Function, Problem> {
    match parsed? {
        Expr::Function(call) if call.over.is_none() => Ok(call),
        _ => Err(Problem::new(message!("not-one-aggregate"), message!("write-one-aggregate"))),
    }
}

impl Query<'_> {
    /// Groups the query's rows by `key`. Its columns are then the key and the aggregates.
    pub(super) fn group(
        &mut self,
        builder: &mut Builder<'_>,
        key: Vec<Id>,
        aggregates: &IndexMap<String, Sql>,
        eager: bool,
    ) -> Option<()> {
        let mut calls = Vec::new();
        for (name, sql) in aggregates {
            let call = parse_call(self.parse(sql)).and_then(|call| self.binder.aggregate(&call, &mut self.level));
            calls.extend(builder.check_option(&format!("aggregates.{name}"), call));
            calls.last().into_iter().for_each(|(id, _)| self.binder.columns.rename(*id, name));
        }
        let ids = key.iter().chain(calls.iter().map(|(id, _)| id));
        self.level.table.scope = Scope(ids.map(|id| Name::new(self.binder.columns.name(*id), *id)).collect());
        let is_whole = calls.len() == aggregates.len();
        self.level.table.relation.wrap(|input| Relation::Aggregate(input, Aggregate { key, calls, eager }));
        is_whole.then_some(())
    }
}
