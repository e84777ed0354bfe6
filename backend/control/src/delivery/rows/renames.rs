//! A stream holds records from before a result column was renamed. Read as they are, they would write null over good
//! values. So a record that lacks a member gets the one that it has under another name.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use weir_model::records::{Message, Messages};

/// For each renamed member that a mapping reads: the text `"name":` to search for, the name, and all its synonyms.
#[derive(Default)]
pub(super) struct Renames(Vec<(String, String, Vec<String>)>);

impl Renames {
    /// `synonyms` are sets of names for one member.
    pub fn new(synonyms: &[Vec<String>], read: &[String]) -> Self {
        let of = |name: &String| {
            let others = synonyms.iter().find(|names| names.contains(name))?;
            Some((format!("{}:", serde_json::json!(name)), name.clone(), others.clone()))
        };
        Self(read.iter().filter_map(of).collect())
    }

    /// Copies the messages with missing members filled in from their synonyms.
    /// `None` if the mapping reads no member that has been renamed.
    pub fn apply(&self, messages: &Messages) -> Option<Messages> {
        self.0.first()?;
        let mut completed = Messages::default();
        for Message { key, value } in messages.iter() {
            let [new_key, new_value] = [key, value].map(|object| self.completed(object?));
            completed.push(Message { key: new_key.as_deref().or(key), value: new_value.as_deref().or(value) });
        }
        Some(completed)
    }

    fn completed(&self, object: &[u8]) -> Option<Vec<u8>> {
        if self.0.iter().all(|(written, ..)| memchr::memmem::find(object, written.as_bytes()).is_some()) {
            return None;
        }
        let mut members: IndexMap<String, &RawValue> = serde_json::from_slice(object).ok()?;
        for (_, name, others) in &self.0 {
            if let Some(value) = others.iter().find_map(|other| members.get(other).copied()) {
                members.entry(name.clone()).or_insert(value);
            }
        }
        serde_json::to_vec(&members).ok()
    }
}
