//! Projects and users, the audit log, and one's own account.

use askama::Template;
use axum::extract::Query;
use serde::Deserialize;
use weir_control::{AuditEntry, AuditFilter, Project, Token, User};

use super::{PAGE_ROWS, older, unless_empty};
use crate::{
    page::{Page, Shown, show},
    session::Visit,
};

#[derive(Template)]
#[template(path = "team.html")]
struct TeamPage {
    p: Page,
    projects: Vec<Project>,
    users: Vec<User>,
}

pub async fn team(Visit { control, caller, p }: Visit) -> Shown {
    let users = if caller.admin { control.access.users(&caller).await? } else { Vec::new() };
    show(TeamPage { p, projects: control.access.projects(&caller).await?, users })
}

/// The query string that narrows and pages the audit log.
#[derive(Clone, Default, Deserialize)]
#[serde(default)]
pub struct Filter {
    #[serde(deserialize_with = "unless_empty")]
    user: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    project: Option<String>,
    #[serde(deserialize_with = "unless_empty")]
    target: Option<String>,
    before: Option<i64>,
}

#[derive(Template)]
#[template(path = "audit.html")]
struct AuditPage {
    p: Page,
    filter: Filter,
    entries: Vec<AuditEntry>,
    older: Option<i64>,
}

pub async fn audit(Visit { control, caller, p }: Visit, Query(filter): Query<Filter>) -> Shown {
    let Filter { user, project, target, before } = filter.clone();
    let entries =
        control.audit.entries(&caller, AuditFilter { user, project, target, before, limit: Some(PAGE_ROWS) }).await?;
    show(AuditPage { p, filter, older: older(&entries, |entry| entry.id), entries })
}

#[derive(Template)]
#[template(path = "account.html")]
struct AccountPage {
    p: Page,
    tokens: Vec<Token>,
}

pub async fn account(Visit { control, caller, p }: Visit) -> Shown {
    show(AccountPage { p, tokens: control.access.tokens(&caller).await? })
}
