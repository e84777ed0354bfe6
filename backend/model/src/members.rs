//! A JSON object taken apart one level deep.

use std::{borrow::Cow, fmt};

use indexmap::IndexMap;
use serde::{
    Deserialize, Deserializer,
    de::{MapAccess, Visitor},
};
use serde_json::value::RawValue;

/// An object's names and values in the order written. Unlike a map, it neither copies nor hashes a name.
#[derive(Default)]
pub struct Members<'a>(pub Vec<(Cow<'a, str>, &'a RawValue)>);

/// A message's value with the members of its key added, where it lacks them. If either is no JSON object, it gives the
/// value unchanged.
pub fn with_key(key: &[u8], value: &[u8]) -> Vec<u8> {
    let members = |object| serde_json::from_slice::<IndexMap<String, &RawValue>>(object).ok();
    let both =
        members(key).zip(members(value)).map(|(key, value)| key.into_iter().chain(value).collect::<IndexMap<_, _>>());
    both.and_then(|both| serde_json::to_vec(&both).ok()).unwrap_or_else(|| value.to_vec())
}

/// A `Cow` borrows from the input only as a field.
#[derive(Deserialize)]
struct Name<'a>(#[serde(borrow)] Cow<'a, str>);

impl<'a> Deserialize<'a> for Members<'a> {
    fn deserialize<D: Deserializer<'a>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(Self(Vec::with_capacity(16)))
    }
}

impl<'a> Visitor<'a> for Members<'a> {
    type Value = Self;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'a>>(mut self, mut object: A) -> Result<Self, A::Error> {
        while let Some((Name(name), value)) = object.next_entry()? {
            self.0.push((name, value));
        }
        Ok(self)
    }
}
