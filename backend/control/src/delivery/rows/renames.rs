//! A stream holds records from before a result column was renamed. Read as they are, they would write null over good
//! values. So a record that lacks a member gets the one that it has under another name.

use indexmap::IndexMap;
use serde_json::value::RawValue;
use weir_model::records::{Message, Messages};

/// The renamed members that a mapping reads.
#[derive(Default)]
pub(super) struct Renames(Vec<Renamed>);

struct Renamed {
    /// The name by which the mapping reads it.
    name: String,
    /// `"name":`, which a record that has the member contains.
    written: String,
    synonyms: Vec<String>,
}

impl Renames {
    /// `synonyms` are sets of names for one member.
    pub fn new(synonyms: &[Vec<String>], read: &[String]) -> Self {
        let of = |name: &String| {
            let synonyms = synonyms.iter().find(|names| names.contains(name))?.clone();
            Some(Renamed { name: name.clone(), written: format!("{}:", serde_json::json!(name)), synonyms })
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
        if self.0.iter().all(|it| memchr::memmem::find(object, it.written.as_bytes()).is_some()) {
            return None;
        }
        let mut members: IndexMap<String, &RawValue> = serde_json::from_slice(object).ok()?;
        for Renamed { name, synonyms, .. } in &self.0 {
            if let Some(value) = synonyms.iter().find_map(|other| members.get(other).copied()) {
                members.entry(name.clone()).or_insert(value);
            }
        }
        serde_json::to_vec(&members).ok()
    }
}
