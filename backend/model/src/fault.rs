//! An error that says whether trying again can help.

use std::fmt::Display;

#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
pub enum Fault {
    /// A peer is down or slow. The same call may succeed later.
    #[error("{0}")]
    Transient(String),
    /// Somebody has to change something first.
    #[error("{0}")]
    Permanent(String),
}

impl Fault {
    pub fn transient(cause: impl Display) -> Self {
        Self::Transient(cause.to_string())
    }

    pub fn permanent(cause: impl Display) -> Self {
        Self::Permanent(cause.to_string())
    }

    pub fn is_transient(&self) -> bool {
        matches!(self, Self::Transient(_))
    }

    /// Says where the fault happened.
    pub fn context(self, place: impl Display) -> Self {
        match self {
            Self::Transient(cause) => Self::Transient(format!("{place}: {cause}")),
            Self::Permanent(cause) => Self::Permanent(format!("{place}: {cause}")),
        }
    }
}
