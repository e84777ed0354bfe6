//! A lookup's fields out of a JSON document. Numbers keep their digits.

use std::collections::HashMap;

use serde_json::value::RawValue;
use weir_model::{engine::Found, topology::Lookup, value::Type};

/// `None` if the text is not a JSON object or array.
pub fn fields(lookup: &Lookup, text: &[u8]) -> Option<Found> {
    let document: &RawValue = serde_json::from_slice(text).ok()?;
    let fields = lookup.fields.iter().map(|(name, field)| {
        let value = field.path.as_ref().map_or_else(|| member(document, name), |path| reach(document, path))?.get();
        match value {
            "null" => None,
            _ if field.kind != Type::Json && value.starts_with('"') => serde_json::from_str(value).ok(),
            _ => Some(value.to_owned()),
        }
    });
    document.get().starts_with(['{', '[']).then(|| fields.collect())
}

fn member<'a>(object: &'a RawValue, name: &str) -> Option<&'a RawValue> {
    serde_json::from_str::<HashMap<String, &RawValue>>(object.get()).ok()?.remove(name)
}

/// Follows a path such as `a.b[0].c`.
fn reach<'a>(document: &'a RawValue, path: &str) -> Option<&'a RawValue> {
    path.split(['.', '[']).filter(|step| !step.is_empty()).try_fold(document, |value, step| {
        match step.strip_suffix(']') {
            Some(index) => {
                serde_json::from_str::<Vec<&RawValue>>(value.get()).ok()?.get(index.parse::<usize>().ok()?).copied()
            }
            None => member(value, step),
        }
    })
}
