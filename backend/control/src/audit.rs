//! The audit log: who did what, and when.

use weir_store::Store;

use crate::{AuditEntry, AuditFilter, Caller, Result, Role, area::area};

area! {
    /// Takes an entry for each action that changes something, and shows the entries to admins.
    pub struct AuditLog {
        store: Store,
    }
}

impl AuditLog {
    /// Notes an action that has happened, so a failure to note it is logged and not returned.
    pub(crate) async fn record(
        &self,
        caller: &Caller,
        action: &str,
        project: Option<&str>,
        target: &str,
        detail: &str,
    ) {
        if let Err(error) = self.store.audit(&caller.user, action, project, target, detail).await {
            tracing::error!(user = caller.user, action, target, "the audit log lacks an entry: {error}");
        }
    }

    /// Lists audit entries: all for an admin of the installation, else those of the projects where the caller is admin.
    pub async fn entries(&self, caller: &Caller, filter: AuditFilter) -> Result<Vec<AuditEntry>> {
        let own: Vec<String> =
            caller.roles.keys().filter(|project| caller.may(Role::Admin, project)).cloned().collect();
        if own.is_empty() {
            caller.require_admin()?;
        }
        Ok(self.store.audit_log(&filter, (!caller.admin).then_some(&own)).await?)
    }
}
