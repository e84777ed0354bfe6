//! `join`: each row of the first input with its partners in the second.

use sqlparser::ast::JoinConstraint;
use weir_model::{
    message::message,
    problem::Problem,
    topology::{Join, JoinType},
};
use weir_plan::{EVENT_TIME, JoinKind};

use super::finish;
use crate::{
    builder::{Builder, Ports, main_port},
    relation::{Columns, Id},
    sql::{Binder, Name, Scope, Table, parse_expression},
};

pub fn plan(options: &Join, builder: &mut Builder<'_>) -> Option<Ports> {
    let inputs = builder.inputs();
    inputs.iter().for_each(|(_, _, edge)| builder.show_input(edge));
    let [(left, ..), (right, ..)] = &inputs[..] else {
        let problem = Problem::new(message!("join-needs-two-inputs"), message!("list-left-and-right"));
        return builder.check_option("input", Err(problem));
    };
    let mut binder = Binder::new(Columns::new(builder.zone()), &builder.library, &inputs);
    let sides = [builder.check(binder.named_table(left))?, builder.check(binder.named_table(right))?];
    let times = [0, 1].map(|side| sides[side].scope.get(EVENT_TIME).ok());
    let kind = match options.kind {
        JoinType::Inner | JoinType::AsOf => JoinKind::Inner,
        JoinType::Left | JoinType::LeftAsOf => JoinKind::Left,
        JoinType::Right => JoinKind::Right,
        JoinType::Full => JoinKind::Full,
        JoinType::Semi => JoinKind::Semi,
        JoinType::Anti => JoinKind::Anti,
    };
    let is_as_of = matches!(options.kind, JoinType::AsOf | JoinType::LeftAsOf);
    builder.refuse_if(
        is_as_of && times[0].is_none(),
        "kind",
        message!("as-of-without-time"),
        message!("give-time-in-map"),
    );
    let both = Scope([&sides[0].scope.0[..], &sides[1].scope.0].concat());
    let table = parse_expression(&options.on.0, &both)
        .and_then(|on| binder.join_tables(sides, kind, &JoinConstraint::On(on), times[0].filter(|_| is_as_of)));
    let mut table = builder.check_option("on", table)?;
    name_columns(&mut table.scope);
    builder.check(add_time(&mut binder.columns, &mut table, kind, times))?;
    finish(builder, binder, table, options.keep_for).map(main_port)
}

/// Drops the implicit columns, and prefixes a right column with its table's name if the left side has the same name.
fn name_columns(scope: &mut Scope) {
    scope.0.retain(|name| !name.is_implicit);
    for at in 0..scope.0.len() {
        let (earlier, [name, ..]) = scope.0.split_at_mut(at) else { continue };
        if earlier.iter().any(|other| other.column == name.column) {
            name.column = format!("{}_{}", name.table.as_deref().unwrap_or_default(), name.column);
        }
    }
}

/// Adds the implicit `event_time`: that of the left row, or of the right row in a result without a left one.
fn add_time(columns: &mut Columns, table: &mut Table, kind: JoinKind, times: [Option<Id>; 2]) -> Result<(), Problem> {
    let time = match (kind.keeps_unmatched(1), times) {
        _ if table.scope.get(EVENT_TIME).is_ok() => return Ok(()),
        (false, [Some(left), _]) => columns.tree(left),
        (true, [Some(left), Some(right)]) => columns.call("coalesce", [columns.tree(left), columns.tree(right)])?,
        _ => return Ok(()),
    };
    let id = columns.compute(&mut table.relation, EVENT_TIME, time);
    table.scope.0.push(Name { is_implicit: true, ..Name::new(EVENT_TIME, id) });
    Ok(())
}
