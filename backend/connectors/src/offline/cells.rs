//! Finding the wanted columns among those that a side has.

use std::{borrow::Cow, collections::HashMap};

use serde_json::value::RawValue;
use weir_model::{fault::Fault, message::message, value::position_of};

use super::TextCell;

/// Where each wanted column is.
pub fn positions(wanted: &[String], present: &[&str]) -> Result<Vec<usize>, Fault> {
    wanted.iter().map(|name| position_of(name, present).map_err(Fault::from)).collect()
}

/// Where each wanted column is among a query's, which come with their types. Without `wanted`, the first.
pub fn wanted_positions(wanted: Option<&[String]>, present: &[(String, String)]) -> Result<Vec<usize>, Fault> {
    if present.is_empty() {
        return Err(Fault::Permanent(message!("statement-without-rows")));
    }
    let names = Vec::from_iter(present.iter().map(|(name, _)| name.as_str()));
    wanted.map_or(Ok(vec![0]), |wanted| positions(wanted, &names))
}

#[derive(serde::Deserialize, PartialEq, Eq, Hash)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

impl std::borrow::Borrow<str> for Text<'_> {
    fn borrow(&self) -> &str {
        &self.0
    }
}

/// The members of JSON objects. Numbers keep their digits.
#[derive(Default)]
pub struct Members<'a>(HashMap<Text<'a>, &'a RawValue>);

impl<'a> Members<'a> {
    /// Adds an object's members, which replace those of the same name.
    pub fn add(&mut self, object: &'a [u8]) -> Result<(), Fault> {
        let members: HashMap<_, _> =
            serde_json::from_slice(object).map_err(|cause| Fault::Permanent(message!("line-not-object", cause)))?;
        if self.0.is_empty() {
            self.0 = members;
        } else {
            self.0.extend(members);
        }
        Ok(())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(|name| &*name.0)
    }

    pub fn cell(&self, name: &str) -> TextCell<'a> {
        json_cell(self.0.get(name)?)
    }
}

pub fn json_cell(value: &RawValue) -> TextCell<'_> {
    let raw = value.get();
    match raw.as_bytes().first() {
        Some(b'n') => None,
        Some(b'"') => Some(serde_json::from_str::<Text>(raw).map_or(raw.into(), |text| text.0)),
        _ => Some(raw.into()),
    }
}
