//! Rows as members of sets and sorted sets. The key columns that the template names say which set, and the others
//! are the member.

use redis::Pipeline;
use weir_model::{
    mapping::{Mapping, Mode, Template},
    message::message,
    problem::Problem,
    value::{Type, Value},
};

use crate::{
    stores::{KeyPattern, StoreFailure},
    targets::{Row, Shape},
};

/// The patterns of a row's set and of its member.
pub fn patterns(mapping: &Mapping, template: &str) -> Result<(KeyPattern, KeyPattern), Problem> {
    let named = Template::parse(template)?.names();
    let (of_set, of_member): (Vec<_>, Vec<_>) =
        mapping.key.iter().map(String::as_str).zip(0..).partition(|(name, _)| named.iter().any(|it| it == name));
    if of_member.is_empty() {
        let remedy = message!("add-member-column");
        return Err(Problem::new(message!("no-column-for-members"), remedy).option("key"));
    }
    let member = KeyPattern::joined(None, ":", of_member.iter().map(|(_, index)| *index));
    Ok((KeyPattern::new(template, &of_set).map_err(|problem| problem.option("to.key"))?, member))
}

/// The place of a sorted set's score: the column `name`, or else the only one that is not in the key.
pub fn score_place(shape: &Shape, name: Option<&str>) -> Result<usize, Problem> {
    let names = || shape.columns.iter().map(|column| column.name.as_str());
    let others = Vec::from_iter((0..shape.listed).filter(|place| !shape.key.contains(place)));
    let place = match (name, &others[..]) {
        (Some(name), _) => names()
            .position(|known| known == name)
            .ok_or_else(|| Problem::unknown(message!("noun-column"), name, names()))?,
        (None, [only]) => *only,
        (None, _) => return Err(Problem::new(message!("score-unclear"), message!("name-it"))),
    };
    match shape.columns[place].kind {
        Type::Int | Type::Float | Type::Decimal { .. } | Type::Timestamp => Ok(place),
        other => Err(Problem::new(message!("score-type-wrong", kind = other), message!("name-number-or-timestamp"))),
    }
}

/// `score` is `None` for a plain set. A row without a score has no place in a sorted one.
pub fn write(
    commands: &mut Pipeline,
    key: &str,
    member: &str,
    row: &Row,
    score: Option<&Value>,
    mode: Mode,
) -> Result<(), StoreFailure> {
    let score = match score {
        None => {
            commands.cmd(if row.delete { "SREM" } else { "SADD" }).arg(key).arg(member);
            return Ok(());
        }
        Some(_) if row.delete => None,
        Some(Value::Float(number)) if number.is_nan() => {
            return Err(StoreFailure::Refused(message!("score-not-number")));
        }
        Some(Value::Timestamp(instant)) => Some(instant.to_string()),
        Some(number) => number.text(weir_model::time::Tz::UTC),
    };
    match score {
        Some(score) => {
            commands.cmd("ZADD").arg(key).arg((mode == Mode::KeepFirst).then_some("NX")).arg(score).arg(member);
        }
        None if mode == Mode::KeepFirst => {}
        None => {
            commands.cmd("ZREM").arg(key).arg(member);
        }
    }
    Ok(())
}
