//! The columns of a stream that no topology writes, learnt from its records. A member keeps the first
//! type that it shows, but for numbers, which widen: a stray record must not change what expressions mean.

use bigdecimal::BigDecimal;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use weir_model::{
    mapping::{MAX_COLUMNS, Mapping},
    members::Members,
    records::Messages,
    value::{Column, Type},
};

use crate::catalog::StreamSchema;

/// For numbers with more digits than a float holds.
const LONG_NUMBER: Type = Type::Decimal { precision: Type::MAX_PRECISION, scale: 18 };
const WIDENING: [Type; 3] = [Type::Int, Type::Float, LONG_NUMBER];

/// Each member with its type, if it has been anything but null.
type Kinds = IndexMap<String, Option<Type>, RandomState>;

/// The members that a stream's keys and values have had so far, with their types.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Inferred {
    key: Kinds,
    value: Kinds,
}

impl Inferred {
    pub fn learn(&mut self, messages: &Messages) {
        for message in messages.iter() {
            learn(&mut self.key, message.key);
            learn(&mut self.value, message.value);
        }
    }

    /// The columns inferred so far, or `None` until a record has had a member. A mapping's expression that is just a
    /// name adds that column, even if no record has had it yet.
    pub fn schema(&self, mapping: &Mapping) -> Option<StreamSchema> {
        let columns = |members: &Kinds| -> Vec<Column> {
            members
                .iter()
                .map(|(name, kind)| Column { name: name.clone(), kind: kind.unwrap_or(Type::String) })
                .collect()
        };
        let plain = |sql: &&String| {
            sql.starts_with(char::is_alphabetic) && sql.chars().all(|c| c.is_alphanumeric() || c == '_')
        };
        let mut value = self.value.clone();
        for name in
            mapping.columns.values().map(|sql| &sql.0).filter(plain).filter(|name| !self.key.contains_key(*name))
        {
            value.entry(name.clone()).or_default();
        }
        (*self != Self::default()).then(|| StreamSchema {
            value: columns(&value),
            key: columns(&self.key),
            ..StreamSchema::default()
        })
    }
}

fn learn(members: &mut Kinds, object: Option<&[u8]>) {
    let object: Members<'_> =
        object.and_then(|it| serde_json::from_str(str::from_utf8(it).ok()?).ok()).unwrap_or_default();
    for (position, (name, value)) in object.0.into_iter().enumerate() {
        let (shown, room) = (kind(value.get()), members.len() < MAX_COLUMNS);
        let width = |kind: Option<Type>| WIDENING.iter().position(|number| Some(*number) == kind);
        // Most records have their members in the order in which they were first seen.
        let place = members.get_index(position).filter(|(known, _)| **known == name).map(|_| position);
        match place.or_else(|| members.get_index_of(&*name)).map(|place| &mut members[place]) {
            Some(known) if *known == shown => {}
            Some(known) if known.is_none() || (width(*known).is_some() && width(*known) < width(shown)) => {
                *known = shown
            }
            None if room => drop(members.insert(name.into_owned(), shown)),
            _ => {}
        }
    }
}

fn kind(json: &str) -> Option<Type> {
    let begins = |form: &str| {
        json.len() >= form.len()
            && json.bytes().zip(form.bytes()).all(|(c, like)| c == like || (like == b'0' && c.is_ascii_digit()))
    };
    let zoned = || json.ends_with("Z\"") || matches!(json.as_bytes()[json.len() - 7], b'+' | b'-');
    let float_holds = || {
        let digits = |text: &str| text.parse::<BigDecimal>().ok();
        json.len() <= 15
            || json.contains(['e', 'E'])
            || json.parse::<f64>().is_ok_and(|float| digits(&float.to_string()) == digits(json))
    };
    Some(match json.as_bytes().first()? {
        b'n' => return None,
        b't' | b'f' => Type::Bool,
        b'{' | b'[' => Type::Json,
        b'"' if begins("\"0000-00-00\"") => Type::Date,
        b'"' if begins("\"0000-00-00T00:00:00") && zoned() => Type::Timestamp,
        b'"' => Type::String,
        _ if json.parse::<i64>().is_ok() => Type::Int,
        _ if json.len() <= 100 && float_holds() => Type::Float,
        _ => LONG_NUMBER,
    })
}

#[cfg(test)]
mod tests {
    use weir_model::records::Message;

    use super::*;

    #[test]
    fn numbers_widen_and_nothing_else_does() {
        let mut messages = Messages::default();
        for value in [
            r#"{"id": 1, "price": 2, "exact": 1, "late": null, "at": "2024-01-01T00:00:00+08:00", "day": "2024-01-01"}"#,
            r#"{"id": "stray", "price": 2.5, "exact": 12345678901234567.89, "late": true, "local": "2024-01-01T00:00:00"}"#,
            "not JSON",
        ] {
            messages.push(Message { key: None, value: Some(value.as_bytes()) });
        }
        let mut inferred = Inferred::default();
        inferred.learn(&messages);
        let kinds: Vec<_> = inferred.value.values().flatten().copied().collect();
        assert_eq!(kinds, [Type::Int, Type::Float, LONG_NUMBER, Type::Bool, Type::Timestamp, Type::Date, Type::String]);
    }
}
