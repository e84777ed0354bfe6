//! A lookup's fields out of a JSON document. Numbers keep their digits.

use std::{borrow::Cow, collections::HashMap};

use serde_json::value::RawValue;
use weir_model::{
    engine::Found,
    path::{Step, steps_to},
    topology::Lookup,
    value::Type,
};

/// `None` if the text is not a JSON object or array.
pub fn fields(lookup: &Lookup, text: &[u8]) -> Option<Found> {
    let document: &RawValue = serde_json::from_slice(text).ok()?;
    let fields = lookup.fields.iter().map(|(name, field)| {
        let value = reach(document.get(), &steps_to(name, field.path.as_deref()).ok()?)?;
        let value = &*value;
        match value {
            "null" => None,
            _ if field.kind != Type::Json && value.starts_with('"') => serde_json::from_str(value).ok(),
            _ => Some(value.to_owned()),
        }
    });
    document.get().starts_with(['{', '[']).then(|| fields.collect())
}

/// The JSON at the end of a path, which also leads into JSON that is held in a string.
fn reach<'a>(json: &'a str, path: &[Step]) -> Option<Cow<'a, str>> {
    let (inner, rest) = match path {
        [] => return Some(json.into()),
        _ if json.starts_with('"') => {
            return Some(reach(serde_json::from_str::<String>(json).ok()?.trim(), path)?.into_owned().into());
        }
        [Step::Key(key), rest @ ..] => {
            (serde_json::from_str::<HashMap<String, &RawValue>>(json).ok()?.remove(key)?, rest)
        }
        [Step::Index(at), rest @ ..] => (*serde_json::from_str::<Vec<&RawValue>>(json).ok()?.get(*at)?, rest),
    };
    reach(inner.get(), rest)
}
