//! Who is calling, and what they may do.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Serialize;
use weir_model::{
    message::{Message, message},
    time::Millis,
};
use weir_store::{Store, teams::CredentialHolder};

use crate::{DEFAULT_PROJECT, Error, Result, Role};

/// Who is asking for something, with the roles that they hold.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct Caller {
    pub user: String,
    /// An admin of the installation may do anything.
    pub admin: bool,
    /// By project.
    pub roles: BTreeMap<String, Role>,
    #[serde(skip)]
    pub(crate) credential: Option<Credential>,
}

/// The session or API token with which a user calls.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Credential {
    pub id: i64,
    pub is_session: bool,
    pub expires_at: Option<Millis>,
}

impl Caller {
    /// Weir itself, in its background work. No user can have this name.
    pub fn system() -> Self {
        Self { user: "(weir)".to_owned(), admin: true, roles: BTreeMap::new(), credential: None }
    }

    pub fn may(&self, role: Role, project: &str) -> bool {
        self.admin || self.roles.get(project).is_some_and(|held| *held >= role)
    }

    pub fn require(&self, role: Role, project: &str) -> Result<()> {
        if self.may(role, project) {
            return Ok(());
        }
        Err(Error::Forbidden(message!("needs-role", project, role = role.name())))
    }

    /// Requires a role in at least one project. It guards work that belongs to no project but costs the server time.
    pub(crate) fn require_any_role(&self) -> Result<()> {
        if self.admin || !self.roles.is_empty() {
            return Ok(());
        }
        Err(Error::Forbidden(message!("needs-any-role")))
    }

    pub fn require_admin(&self) -> Result<()> {
        if self.admin { Ok(()) } else { Err(Error::Forbidden(message!("needs-admin"))) }
    }

    /// Refuses work in `project` the use of a connection or stream that `owner` owns. A project may use only its own.
    /// An admin may also lend it those of the default project, where things land when nobody names a project.
    pub(crate) fn require_use(&self, kind: Message, name: &str, owner: &str, project: &str) -> Result<()> {
        if owner == project || (self.admin && owner == DEFAULT_PROJECT) {
            return Ok(());
        }
        Err(Error::Forbidden(message!("not-in-project", kind, name, project)))
    }

    /// The holder of a session or an API token, with the roles that they have now.
    pub(crate) async fn with_credential(store: &Store, id: i64) -> Result<Self> {
        let CredentialHolder { user, is_session, expires_at } = store.holder(id).await?.ok_or_else(logged_out)?;
        let credential = Some(Credential { id, is_session, expires_at });
        Ok(Self { user: user.name, admin: user.admin, roles: user.roles, credential })
    }
}

pub(crate) fn logged_out() -> Error {
    Error::Unauthenticated(message!("token-invalid"))
}
