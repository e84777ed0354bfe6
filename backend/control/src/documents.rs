//! Reading the documents that users send.

use schemars::JsonSchema;
use serde::de::DeserializeOwned;
use serde_json::Value;
use weir_model::{
    message::{Message, message},
    problem::Problem,
    topology::{parse_document, read_options},
};

use crate::{Result, check_name};

/// Reads YAML or JSON. It runs in `block_in_place`, since a large document would hold up this thread's other tasks.
pub fn read_document(text: &str) -> Result<Value, Problem> {
    tokio::task::block_in_place(|| parse_document(text))
}

/// Reads a document that is to be saved under `name`, and also gives its non-fatal problems. The members in `added` are
/// ignored: Weir adds them when it shows a document, and a client may send them back.
pub(crate) fn read_named<T: DeserializeOwned + JsonSchema>(
    kind: Message,
    name: &str,
    document: Value,
    added: &[&str],
) -> Result<(T, Vec<Problem>)> {
    check_name(kind.clone(), name)?;
    let (mut options, mut problems) = (document.as_object().cloned().unwrap_or_default(), Vec::new());
    options.retain(|option, _| !added.contains(&option.as_str()));
    if options.insert("name".to_owned(), name.into()).is_some_and(|written| written != name) {
        problems.push(
            Problem::new(message!("saved-under-other-name", kind, name), message!("use-that-name")).option("name"),
        );
    }
    match read_options(options, &mut problems) {
        Some(document) => Ok((document, problems)),
        None => Err(problems.into()),
    }
}
