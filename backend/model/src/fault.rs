//! An error that says whether trying again can help.

use std::fmt::Display;

use crate::{
    message::{Message, NotWorded, Worded, message},
    problem::Problem,
};

/// A failure at run time. Its variant tells the caller whether to try again.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// A peer is down or slow. The same call may succeed later.
    #[error("{0}")]
    Transient(Message),
    /// Somebody has to change something first.
    #[error("{0}")]
    Permanent(Message),
}

impl Fault {
    /// A transient fault whose text, from a foreign server or library, is not translated.
    pub fn transient<M>(cause: impl Display + NotWorded<M>) -> Self {
        Self::Transient(Message::verbatim(cause))
    }

    /// A permanent fault whose text, from a foreign server or library, is not translated.
    pub fn permanent<M>(cause: impl Display + NotWorded<M>) -> Self {
        Self::Permanent(Message::verbatim(cause))
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_))
    }

    /// Says where the fault happened.
    pub fn context(self, place: Message) -> Self {
        match self {
            Self::Transient(cause) => Self::Transient(message!("in-context", place, cause)),
            Self::Permanent(cause) => Self::Permanent(message!("in-context", place, cause)),
        }
    }
}

impl Worded for Fault {
    fn message(&self) -> Message {
        let (Self::Transient(message) | Self::Permanent(message)) = self;
        message.clone()
    }
}

impl From<Problem> for Fault {
    fn from(problem: Problem) -> Self {
        Self::Permanent(problem.message())
    }
}
