//! Rows as members of sets and sorted sets. The key columns that the template names say which set, and the others
//! are the member.

use redis::Pipeline;
use weir_model::{
    mapping::{Mapping, Mode, Template},
    message::message,
    problem::Problem,
    time::Tz,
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

/// Adds rows to their sets, or takes them out. Neighbours that do the same to one set share a command.
#[derive(Default)]
pub struct SetWriter {
    /// The name and the key of the last command.
    last: (&'static str, String),
}

impl SetWriter {
    /// `score` is `None` for a plain set. A row without a score has no place in a sorted one.
    pub fn write(
        &mut self,
        commands: &mut Pipeline,
        (key, member): (&str, &str),
        row: &Row,
        score: Option<&Value>,
        mode: Mode,
    ) -> Result<(), StoreFailure> {
        let text = match score.filter(|_| !row.delete) {
            Some(Value::Float(number)) if number.is_nan() => {
                return Err(StoreFailure::Refused(message!("score-not-number")));
            }
            Some(Value::Timestamp(instant)) => Some(instant.to_string()),
            number => number.and_then(|number| number.text(Tz::UTC)),
        };
        let name = match (score, &text) {
            (None, _) if row.delete => "SREM",
            (None, _) => "SADD",
            (_, Some(_)) => "ZADD",
            (_, None) if mode == Mode::KeepFirst => return Ok(()),
            (_, None) => "ZREM",
        };
        if self.last.0 != name || self.last.1 != key {
            commands.cmd(name).arg(key).arg((name == "ZADD" && mode == Mode::KeepFirst).then_some("NX"));
            self.last = (name, key.to_owned());
        }
        commands.arg(text).arg(member);
        Ok(())
    }
}
