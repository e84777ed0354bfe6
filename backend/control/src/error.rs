//! Why a use case refused or failed. Each kind has one HTTP status, for pages and REST alike.

use std::fmt::Display;

use weir_model::{
    conceal::concealed,
    engine::{NodeState, StateCompatibility},
    fault::Fault,
    message::{Message, Worded, message},
    problem::Problem,
    topology::is_name,
};

/// The result of a use case.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a use case refused or failed.
#[derive(Debug, Clone, thiserror::Error)]
#[error("{}", self.message())]
pub enum Error {
    Unauthenticated(Message),
    Forbidden(Message),
    NotFound(Message),
    BadRequest(Message),
    Invalid(Vec<Problem>),
    Conflict(Message),
    NeedsReset(Vec<NodeState>),
    TooLarge(Message),
    TooMany(Message),
    Unavailable(Message),
    Internal(Message),
}

impl Worded for Error {
    fn message(&self) -> Message {
        match self {
            Self::Unauthenticated(message)
            | Self::Forbidden(message)
            | Self::NotFound(message)
            | Self::BadRequest(message)
            | Self::Conflict(message)
            | Self::TooLarge(message)
            | Self::TooMany(message)
            | Self::Unavailable(message)
            | Self::Internal(message) => message.clone(),
            Self::Invalid(problems) => Problem::lines(problems),
            Self::NeedsReset(nodes) => message!("needs-reset", nodes = changed_nodes(nodes)),
        }
    }
}

fn changed_nodes(nodes: &[NodeState]) -> String {
    let changed = nodes.iter().filter(|state| state.compatibility == StateCompatibility::Changed);
    changed.map(|state| format!("`{}`", state.node)).collect::<Vec<_>>().join(", ")
}

impl Error {
    pub fn not_found(kind: Message, name: impl Display) -> Self {
        Self::NotFound(message!("not-found", kind, name))
    }

    /// A fault of Weir's own. Only the log gets its cause.
    pub fn internal(cause: impl Display) -> Self {
        Self::Internal(concealed(message!("weir-failed"), cause))
    }

    pub fn status(&self) -> u16 {
        match self {
            Self::BadRequest(_) => 400,
            Self::Unauthenticated(_) => 401,
            Self::Forbidden(_) => 403,
            Self::NotFound(_) => 404,
            Self::Conflict(_) | Self::NeedsReset(_) => 409,
            Self::TooLarge(_) => 413,
            Self::Invalid(_) => 422,
            Self::TooMany(_) => 429,
            Self::Internal(_) => 500,
            Self::Unavailable(_) => 503,
        }
    }
}

impl From<weir_store::Error> for Error {
    fn from(error: weir_store::Error) -> Self {
        use weir_store::{
            Error::{Damaged, Database, Fenced, Full},
            ErrorKind,
        };
        let message = error.message();
        match error {
            Database { kind: ErrorKind::Unstorable, .. } => Self::BadRequest(message),
            Database { kind: ErrorKind::Constraint, .. } | Full(_) | Fenced => Self::Conflict(message),
            Database { kind: ErrorKind::Statement, .. } | Damaged(_) => Self::Internal(message),
            Database { kind: ErrorKind::NotReady | ErrorKind::Unavailable, .. } => Self::Unavailable(message),
        }
    }
}

impl From<Fault> for Error {
    fn from(fault: Fault) -> Self {
        match fault {
            Fault::Transient(cause) => Self::Unavailable(cause),
            Fault::Permanent(cause) => Self::Conflict(cause),
        }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Unavailable(_) | Error::TooMany(_) => Self::Transient(error.message()),
            _ => Self::Permanent(error.message()),
        }
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Self::Invalid(vec![problem])
    }
}

impl From<Vec<Problem>> for Error {
    fn from(problems: Vec<Problem>) -> Self {
        Self::Invalid(problems)
    }
}

/// Refuses a name that a saved thing of this `kind` may not have.
pub fn check_name(kind: Message, name: &str) -> Result<()> {
    let remedy = message!("use-name-signs");
    if is_name(name) {
        Ok(())
    } else {
        Err(Problem::new(message!("cannot-name", name, kind), remedy).option("name").into())
    }
}
