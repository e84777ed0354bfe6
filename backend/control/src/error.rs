//! Why a use case refused or failed. Each kind has one HTTP status, for pages and REST alike.

use std::fmt::Display;

use weir_model::{
    conceal::concealed,
    engine::{Fate, NodeState},
    fault::Fault,
    problem::Problem,
    topology::is_name,
};

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    #[error("{0}")]
    Unauthenticated(String),
    #[error("{0}")]
    Forbidden(String),
    #[error("{0}")]
    NotFound(String),
    #[error("{0}")]
    BadRequest(String),
    #[error("{}", .0.iter().map(Problem::to_string).collect::<Vec<_>>().join("\n"))]
    Invalid(Vec<Problem>),
    #[error("{0}")]
    Conflict(String),
    #[error(
        "an edit or a drain has made the stored state of {} unusable; say `state: reset`, with a `start` to rebuild from",
        changed_nodes(.0)
    )]
    NeedsReset(Vec<NodeState>),
    #[error("{0}")]
    TooLarge(String),
    #[error("{0}")]
    TooMany(String),
    #[error("{0}")]
    Unavailable(String),
    #[error("{0}")]
    Internal(String),
}

fn changed_nodes(nodes: &[NodeState]) -> String {
    let changed = nodes.iter().filter(|state| state.fate == Fate::Changed);
    changed.map(|state| format!("`{}`", state.node)).collect::<Vec<_>>().join(", ")
}

impl Error {
    pub fn not_found(kind: &str, name: impl Display) -> Self {
        Self::NotFound(format!("there is no {kind} `{name}`"))
    }

    /// A fault of Weir's own. Only the log gets its cause.
    pub fn internal(cause: impl Display) -> Self {
        Self::Internal(concealed("Weir has failed", cause))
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
            Failure,
        };
        let message = error.to_string();
        match error {
            Database { kind: Failure::Unstorable, .. } => Self::BadRequest(message),
            Database { kind: Failure::Constraint, .. } | Full(_) | Fenced => Self::Conflict(message),
            Database { kind: Failure::Statement, .. } | Damaged(_) => Self::Internal(message),
            Database { kind: Failure::NotReady | Failure::Unavailable, .. } => Self::Unavailable(message),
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
            Error::Unavailable(_) | Error::TooMany(_) => Self::transient(error),
            _ => Self::permanent(error),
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

/// Refuses what may not name a `kind` of saved thing.
pub fn check_name(kind: &str, name: &str) -> Result<()> {
    let remedy = "use up to 100 lower-case letters, digits, `_` and `-`, beginning with a letter or digit";
    if is_name(name) {
        Ok(())
    } else {
        Err(Problem::new(format!("`{name}` cannot name a {kind}"), remedy).option("name").into())
    }
}
