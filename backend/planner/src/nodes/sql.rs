//! `sql`: one query, whose tables are other nodes.

use weir_model::{
    message::message,
    problem::Problem,
    topology::{Draft, Node, Query},
};
use weir_plan::node_of;

use super::finish;
use crate::{
    builder::{Builder, Ports, main_port},
    relation::Columns,
    sql::{Binder, parse_query, tables_of},
};

/// The ports that a query reads. `ids` are those of all nodes.
pub fn inputs(node: &Node, options: &Query, draft: &Draft, ids: &[&str]) -> Result<Vec<String>, Problem> {
    let tables = tables_of(&*parse_query(&options.query, &|_| false).map_err(|problem| problem.option("query"))?);
    let others = || ids.iter().copied().filter(|id| *id != node.id());
    if let Some((name, at)) = tables.iter().find(|(name, _)| others().all(|id| id != node_of(name))) {
        return Err(Problem { at: *at, ..Problem::unknown(message!("noun-table"), name, others()) }.option("query"));
    }
    let mut tables: Vec<String> = tables.into_iter().map(|(name, _)| name).collect();
    if let Some(unused) = node.wiring.input.iter().find(|input| !tables.contains(input)) {
        let remedy = message!("leave-input-out");
        return Err(Problem::new(message!("query-input-unused", name = unused), remedy).option("input"));
    }
    // Constant rows need a source too, whose checkpoints publish them.
    if tables.is_empty() {
        let (source, _) = draft
            .topology
            .sources()
            .next()
            .ok_or_else(|| Problem::new(message!("topology-without-source"), message!("add-one")))?;
        tables.push(source.to_owned());
    }
    Ok(tables)
}

pub fn plan(options: &Query, builder: &mut Builder<'_>) -> Option<Ports> {
    let inputs = builder.inputs();
    inputs.iter().for_each(|(_, _, edge)| builder.show_input(edge));
    let is_column = |name: &str| inputs.iter().any(|(_, _, edge)| edge.position(name).is_some());
    let mut binder = Binder::new(Columns::new(builder.zone()), &builder.library, &inputs);
    let table = parse_query(&options.query, &is_column).and_then(|query| binder.query(&query));
    let mut table = builder.check_option("query", table)?;
    // Leave the implicit columns out, so that no operator stores them. A query without state passes them on anyway.
    table.scope.0.retain(|name| !name.is_implicit);
    let port = finish(builder, binder, table, options.keep_for);
    builder.problems.iter_mut().for_each(|problem| _ = problem.option.get_or_insert("query".to_owned()));
    port.map(main_port)
}
