//! What is wrong with a document, where, and how to mend it.

use std::fmt;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::message::{Message, Worded, json, message};

/// One mistake in a document, with its place and its remedy.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Problem {
    pub node: Option<String>,
    /// A path such as `length` or `aggregates.total`.
    pub option: Option<String>,
    #[serde(flatten, with = "json::message")]
    #[schemars(with = "json::message::Members<Message>")]
    pub message: Message,
    #[serde(flatten, with = "json::remedy")]
    #[schemars(with = "json::remedy::Members<Message>")]
    pub remedy: Message,
    /// Where in the option's SQL.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub at: Option<Position>,
}

/// A place in a text. Lines and columns count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Position {
    pub line: u32,
    pub column: u32,
}

impl Problem {
    pub fn new(message: Message, remedy: Message) -> Self {
        Self { message, remedy, ..Self::default() }
    }

    pub fn node(self, node: impl Into<String>) -> Self {
        Self { node: Some(node.into()), ..self }
    }

    pub fn option(self, option: impl Into<String>) -> Self {
        Self { option: Some(option.into()), ..self }
    }

    /// Sets the position, unless the problem already has one, which is more exact. Line 0 means no position.
    pub fn at(self, line: u32, column: u32) -> Self {
        Self { at: self.at.or((line > 0).then_some(Position { line, column })), ..self }
    }

    /// The problems as one message, with a line for each.
    pub fn lines(problems: &[Self]) -> Message {
        Message::join(&Vec::from_iter(problems.iter().map(Self::message)), |first, rest| message!("lines", first, rest))
    }

    /// The problem that `name` is not among the `known` names of its `kind`. The remedy suggests a near one.
    pub fn unknown<'a>(kind: Message, name: &str, known: impl IntoIterator<Item = &'a str>) -> Self {
        let known: Vec<&str> = known.into_iter().collect();
        let remedy = match nearest(name, known.iter().copied()) {
            Some(near) => message!("did-you-mean", near),
            None if known.is_empty() || known.len() > 40 => message!("check-spelling"),
            None => message!("use-one-of", known = known.join(", ")),
        };
        Self::new(message!("not-found", kind, name), remedy)
    }
}

/// Collects what is wrong with a document's options.
pub trait Refusals {
    fn refuse_if(&mut self, wrong: bool, option: &str, message: Message, remedy: Message);
}

impl Refusals for Vec<Problem> {
    fn refuse_if(&mut self, wrong: bool, option: &str, message: Message, remedy: Message) {
        self.extend(wrong.then(|| Problem::new(message, remedy).option(option)));
    }
}

/// The known name that `name` is most likely a misspelling of.
pub fn nearest<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    let name = name.to_lowercase();
    known
        .into_iter()
        .map(|candidate| (strsim::jaro_winkler(&name, &candidate.to_lowercase()), candidate))
        .filter(|(likeness, _)| *likeness > 0.8)
        .max_by(|a, b| a.0.total_cmp(&b.0))
        .map(|(_, candidate)| candidate)
}

impl Worded for Problem {
    fn message(&self) -> Message {
        let mut message = message!("with-remedy", message = self.message, remedy = self.remedy);
        // A position on line 1 is left out, except in a query: a one-line expression is easily seen whole.
        if let Some(Position { line, column }) =
            self.at.filter(|at| at.line > 1 || self.option.as_deref() == Some("query"))
        {
            message = message!("at-position", line, column, message);
        }
        match (&self.node, &self.option) {
            (Some(node), Some(option)) => message!("in-node-option", node, option, message),
            (Some(node), None) => message!("in-node", node, message),
            (None, Some(option)) => message!("in-option", option, message),
            (None, None) => message,
        }
    }
}

impl fmt::Display for Problem {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.message().fmt(f)
    }
}
