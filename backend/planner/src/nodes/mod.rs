//! One file for each type of node. Each checks the node's options against its input, and adds its vertices.

mod aggregate;
mod dedup;
mod filter;
mod first_seen;
mod join;
mod lookup;
mod map;
mod output;
mod pattern;
mod rank;
mod source;
pub mod sql;
mod top_n;
mod unnest;
pub mod window;

use sqlparser::ast::Expr;
use weir_model::{
    message::{Message, message},
    problem::Problem,
    topology::{Operator as Options, Sql},
    units::Interval,
};
use weir_plan::{EVENT_TIME, PortId};

use crate::{
    builder::{Builder, Inflow, Ports},
    relation::{Columns, Id, lower::lower},
    sql::{Binder, Level, Scope, Table, parse_expression},
};

const STREAM_REMEDY: Message = message!("use-ascii-stream-name");

/// Plans a node by its type. If that adds to the builder's problems, the result is to be thrown away.
pub fn plan(options: &Options, builder: &mut Builder<'_>) -> Option<Ports> {
    match options {
        Options::Source(options) => source::plan(options, builder),
        Options::Filter(options) => filter::plan_filter(options, builder),
        Options::Split(options) => filter::plan_split(options, builder),
        Options::Throttle(options) => filter::plan_throttle(options, builder),
        Options::Map(options) => map::plan(options, builder),
        Options::Unnest(options) => unnest::plan(options, builder),
        Options::Window(options) => window::plan(options, builder),
        Options::TopN(options) => top_n::plan(options, builder),
        Options::Aggregate(options) => aggregate::plan(options, builder),
        Options::Rank(options) => rank::plan(options, builder),
        Options::Join(options) => join::plan(options, builder),
        Options::Pattern(options) => pattern::plan(options, builder),
        Options::Query(options) => sql::plan(options, builder),
        Options::Dedup(options) => dedup::plan(options, builder),
        Options::FirstSeen(options) => first_seen::plan(options, builder),
        Options::Lookup(options) => lookup::plan(options, builder),
        Options::Output(options) => output::plan(options, builder),
    }
}

/// The node's input as appended rows whose watermark follows their times. Changing rows are refused,
/// with `alternative` as the remedy.
fn timed_inflow(builder: &mut Builder<'_>, inflow: Inflow, alternative: Message) -> Option<Inflow> {
    builder.refuse_if(inflow.edge.is_changing(), "input", message!("rows-can-change"), alternative.clone());
    if inflow.edge.timed || inflow.edge.is_changing() {
        return Some(inflow).filter(|inflow| !inflow.edge.is_changing());
    }
    let time = inflow.edge.position(EVENT_TIME).filter(|time| inflow.edge.fields[*time].delay().is_some());
    let message = message!("rows-without-watermark");
    builder.refuse_if(time.is_none(), "input", message, alternative);
    let port = builder.single(inflow);
    let port = builder.retime(port, time?);
    Some(builder.inflow_of(port))
}

/// A node that is planned as a query over its one input.
struct Query<'a> {
    binder: Binder<'a>,
    level: Level,
}

impl Query<'_> {
    fn of(builder: &mut Builder<'_>, inflow: Inflow) -> Self {
        let (port, mut columns) = (builder.single(inflow), Columns::new(builder.zone()));
        let table = Table::of_port(&mut columns, builder.node(), port, builder.edge(port));
        Self { binder: Binder::new(columns, &builder.library, &[]), level: Level::new(table) }
    }

    fn scope(&self) -> &Scope {
        &self.level.table.scope
    }

    fn parse(&self, sql: &Sql) -> Result<Expr, Problem> {
        parse_expression(&sql.0, self.scope())
    }

    /// The columns that `key` lists.
    fn key(&self, builder: &mut Builder<'_>, names: &[String]) -> Option<Vec<Id>> {
        builder.check_option("key", names.iter().map(|name| self.scope().get(name)).collect())
    }

    fn lower(self, builder: &mut Builder<'_>, keep_for: Option<Interval>) -> Option<PortId> {
        finish(builder, self.binder, self.level.table, keep_for)
    }
}

/// Adds the vertices that compute a table, whose columns need different names.
fn finish(builder: &mut Builder<'_>, binder: Binder<'_>, table: Table, keep_for: Option<Interval>) -> Option<PortId> {
    let outputs = table.scope.outputs();
    if let Some((_, (name, ..))) = outputs
        .iter()
        .enumerate()
        .find(|(at, (name, ..))| name.is_empty() || outputs[..*at].iter().any(|other| other.0 == *name))
    {
        return builder
            .check(Err(Problem::new(message!("column-name-unusable", name), message!("choose-another-name"))));
    }
    builder.refuse_if(
        keep_for == Some(Interval(0)),
        "keep_for",
        message!("is-zero"),
        message!("make-longer-or-keep-all"),
    );
    let port = builder
        .problems
        .is_empty()
        .then(|| lower(builder, binder.columns, table.relation, outputs, keep_for.map(|it| it.0)))?;
    builder.check(port)
}
