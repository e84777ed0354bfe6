//! Users and projects.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::Deserialize;
use weir_model::{
    message::{Message, message},
    problem::Problem,
};
use weir_store::{Tx, teams};

use super::Access;
use crate::{Caller, DEFAULT_PROJECT, Error, Project, ProjectChange, Result, Role, User, check_name};

pub const FIRST_USER: &str = "admin";
const PASSWORD_CHARS: std::ops::RangeInclusive<usize> = 8..=1000;

/// A new user, or changes to one. What is left out stays as it is.
#[derive(Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UserChange {
    /// At least 8 characters. Setting it ends the user's sessions.
    pub password: Option<String>,
    /// An admin of the installation may do anything.
    pub admin: Option<bool>,
    /// The user's role in each project.
    pub roles: Option<BTreeMap<String, Role>>,
}

pub(super) fn is_user_name(name: &str) -> bool {
    name.starts_with(char::is_alphanumeric)
        && name.len() <= 100
        && name.chars().all(|c| c.is_alphanumeric() || "._@-".contains(c))
}

pub(super) fn check_new_password(password: &str, option: &str) -> Result<()> {
    if PASSWORD_CHARS.contains(&password.chars().count()) {
        return Ok(());
    }
    let message = message!("password-length", least = PASSWORD_CHARS.start(), most = PASSWORD_CHARS.end());
    Err(Problem::new(message, message!("choose-another")).option(option).into())
}

async fn commit_if_an_admin_is_left(mut tx: Tx) -> Result<()> {
    if !teams::has_admin(&mut tx).await? {
        return Err(Error::Conflict(message!("last-admin")));
    }
    Ok(weir_store::commit(tx).await?)
}

impl Access {
    /// Makes the user `admin` with this password, unless there is an admin and `reset` is false.
    /// Says whether it did.
    pub async fn ensure_admin(&self, password: &str, reset: bool) -> Result<bool> {
        let mut tx = self.store.begin_joining().await?;
        if teams::has_admin(&mut tx).await? && !reset {
            return Ok(false);
        }
        teams::set_password(&mut tx, FIRST_USER, &self.hash_password(password).await?).await?;
        teams::set_admin(&mut tx, FIRST_USER, true).await?;
        weir_store::commit(tx).await?;
        self.audit.record(&Caller::system(), "user.password", None, FIRST_USER, "").await;
        Ok(true)
    }

    pub async fn users(&self, caller: &Caller) -> Result<Vec<User>> {
        caller.require_admin()?;
        Ok(self.store.users().await?)
    }

    pub async fn user(&self, caller: &Caller, name: &str) -> Result<User> {
        if caller.user != name {
            caller.require_admin()?;
        }
        self.store.user(name).await?.ok_or_else(|| Error::not_found(message!("noun-user"), name))
    }

    pub async fn save_user(&self, caller: &Caller, name: &str, change: UserChange) -> Result<User> {
        self.logged_in(caller).await?.require_admin()?;
        if !is_user_name(name) {
            let remedy = message!("use-user-name-signs");
            return Err(Problem::new(message!("user-name-invalid", name), remedy).option("name").into());
        }
        change
            .roles
            .iter()
            .flat_map(BTreeMap::keys)
            .try_for_each(|project| check_name(message!("noun-project"), project))?;
        let hash = match &change.password {
            None if self.store.user(name).await?.is_some() => None,
            password => {
                let password = password.as_deref().unwrap_or_default();
                check_new_password(password, "password")?;
                Some(self.hash_password(password).await?)
            }
        };
        let mut tx = self.store.begin().await?;
        if let Some(hash) = &hash {
            teams::set_password(&mut tx, name, hash).await?;
        }
        if let Some(admin) = change.admin {
            teams::set_admin(&mut tx, name, admin).await?;
        }
        if let Some(roles) = &change.roles {
            teams::set_roles(&mut tx, name, roles).await?;
        }
        self.changing_roles(caller, commit_if_an_admin_is_left(tx)).await?;
        let user = self.user(caller, name).await?;
        let detail = serde_json::json!({"admin": user.admin, "roles": user.roles, "new_password": hash.is_some()});
        self.audit.record(caller, "user.save", None, name, &detail.to_string()).await;
        Ok(user)
    }

    pub async fn delete_user(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require_admin()?;
        self.user(caller, name).await?;
        let mut tx = self.store.begin().await?;
        teams::delete_user(&mut tx, name).await?;
        self.changing_roles(caller, commit_if_an_admin_is_left(tx)).await?;
        self.audit.record(caller, "user.delete", None, name, "").await;
        Ok(())
    }

    pub async fn projects(&self, caller: &Caller) -> Result<Vec<Project>> {
        let mut projects = self.store.projects().await?;
        projects.retain(|project| caller.may(Role::Viewer, &project.name));
        Ok(projects)
    }

    pub async fn project(&self, caller: &Caller, name: &str) -> Result<Project> {
        caller.require(Role::Viewer, name)?;
        let projects = self.store.projects().await?;
        projects
            .into_iter()
            .find(|project| project.name == name)
            .ok_or_else(|| Error::not_found(message!("noun-project"), name))
    }

    /// An admin of the project chooses its members and its variables; only an admin of the installation, its machines.
    pub async fn save_project(&self, caller: &Caller, name: &str, change: ProjectChange) -> Result<Project> {
        caller.require(Role::Admin, name)?;
        check_name(message!("noun-project"), name)?;
        change.variables.iter().try_for_each(weir_model::variables::check)?;
        if !caller.admin && change.labels.is_some() && change.labels != Some(self.project(caller, name).await?.labels) {
            caller.require_admin()?;
        }
        if let Some(members) = &change.members
            && !self.project(caller, name).await.map_or(members.is_empty(), |project| project.members == *members)
        {
            self.logged_in(caller).await?.require(Role::Admin, name)?;
        }
        for member in change.members.iter().flat_map(BTreeMap::keys) {
            if self.store.user(member).await?.is_none() {
                return Err(Problem::unknown(message!("noun-user"), member, []).option("members").into());
            }
        }
        self.changing_roles(caller, async { Ok(self.store.save_project(name, &change).await?) }).await?;
        let project = self.project(caller, name).await?;
        let detail =
            serde_json::json!({"members": project.members, "labels": project.labels, "variables": project.variables});
        self.audit.record(caller, "project.save", Some(name), name, &detail.to_string()).await;
        Ok(project)
    }

    pub async fn delete_project(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require_admin()?;
        self.project(caller, name).await?;
        if name == DEFAULT_PROJECT {
            return Err(Error::Conflict(message!("default-project-stays")));
        }
        let mut holdings = self.store.project_holdings(name).await?;
        // A channel's project is inside its encrypted document, so the query above cannot see it.
        if self.resolver.unsealed_channels().await?.iter().any(|it| it.project.as_deref() == Some(name)) {
            holdings.push("channels".to_owned());
        }
        if !holdings.is_empty() {
            let holdings = Message::list(holdings.iter().map(|table| things_in(table)));
            return Err(Error::Conflict(message!("project-not-empty", name, holdings)));
        }
        self.changing_roles(caller, async { Ok(self.store.delete_project(name).await?) }).await?;
        // This renames the project's audit entries, so it must follow the entries for the roles that just ended.
        self.store.note_deleted_project(name).await?;
        self.audit.record(caller, "project.delete", None, name, "").await;
        Ok(())
    }
}

/// What the rows of one of Weir's tables are called.
fn things_in(table: &str) -> Message {
    match table {
        "alert_rules" => message!("nouns-alert-rules"),
        "channels" => message!("nouns-channels"),
        "connections" => message!("nouns-connections"),
        "mappings" => message!("nouns-mappings"),
        "reconciliations" => message!("nouns-reconciliations"),
        "streams" => message!("nouns-streams"),
        "topologies" => message!("nouns-topologies"),
        other => Message::verbatim(other),
    }
}
