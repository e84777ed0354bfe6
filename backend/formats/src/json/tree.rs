//! The paths that a source wants, merged into a tree, with what each level has learned of its records.

use std::collections::BTreeSet;

use weir_model::path::Step;

use super::prefix::PredictedPrefix;

const MAX_KEYS_REMEMBERED: usize = 500;

/// One place in a record, with the fields that read it and the wanted places below it.
#[derive(Default)]
pub struct Tree {
    /// The fields whose value stands here, and whether each keeps JSON as it came.
    pub fields: Vec<(usize, bool)>,
    pub children: Vec<(Step, Tree)>,
    /// The members of the last object seen here, in order.
    pub members: Vec<Member>,
    /// For warnings: the fields at or below this place, whether a record has had it, and its other keys.
    names: Vec<String>,
    pub found: bool,
    other_keys: BTreeSet<String>,
    keys_noted: usize,
}

/// A member that an object is predicted to have, and where its value goes.
#[derive(Default)]
pub struct Member {
    pub prefix: PredictedPrefix,
    pub child: Option<usize>,
    pub target: Target,
}

/// What becomes of a member's value if that is a plain one.
#[derive(Default, Clone, Copy)]
pub enum Target {
    #[default]
    Nothing,
    Field(usize),
    /// The value goes to the member's child tree, which has more to do than fill one field.
    Child,
}

impl Tree {
    pub fn insert(&mut self, path: &[Step], field: usize, name: &str, verbatim: bool) {
        self.names.push(name.to_owned());
        let Some((step, rest)) = path.split_first() else { return self.fields.push((field, verbatim)) };
        let child = self.children.iter().position(|(known, _)| known == step).unwrap_or_else(|| {
            self.children.push((step.clone(), Self::default()));
            self.children.len() - 1
        });
        self.children[child].1.insert(rest, field, name, verbatim);
    }

    pub fn child_for_key(&mut self, key: &[u8]) -> Option<usize> {
        let child =
            self.children.iter().position(|(step, _)| matches!(step, Step::Key(wanted) if wanted.as_bytes() == key));
        match child {
            Some(child) => self.children[child].1.found = true,
            None if self.keys_noted < MAX_KEYS_REMEMBERED && key.len() <= 200 => {
                self.keys_noted += 1;
                self.other_keys.insert(String::from_utf8_lossy(key).into_owned());
            }
            None => {}
        }
        child
    }

    pub fn target_of(&self, child: Option<usize>) -> Target {
        match child.map(|child| &self.children[child].1).map(|tree| (tree.fields.as_slice(), tree.children.is_empty()))
        {
            None => Target::Nothing,
            Some((&[(field, false)], true)) => Target::Field(field),
            Some(_) => Target::Child,
        }
    }

    /// Calls `visit` with each field further in.
    pub fn each_field_below(&self, visit: &mut impl FnMut(usize)) {
        for (_, child) in &self.children {
            child.fields.iter().for_each(|(field, _)| visit(*field));
            child.each_field_below(visit);
        }
    }

    /// Each field that no record has had, with the key that was lacking and those that stood beside it.
    pub fn never_found(&self) -> Vec<(&str, &str, Vec<&str>)> {
        let mut lacking = Vec::new();
        for (step, child) in &self.children {
            if child.found {
                lacking.extend(child.never_found());
            } else if self.found {
                let key = if let Step::Key(key) = step { key } else { "" };
                lacking.extend(
                    child
                        .names
                        .iter()
                        .map(|name| (name.as_str(), key, self.other_keys.iter().map(String::as_str).collect())),
                );
            }
        }
        lacking
    }
}
