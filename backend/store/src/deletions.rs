//! What a deleted project, topology or mapping leaves behind, so that a later one of its name inherits none of it.

use weir_model::time::Millis;

use crate::{Result, Store, Tx};

/// Records move to the name with this after it. Nothing can be named so, and only admins see such a project.
const DELETED: &str = " (deleted)";

/// Records the deletion of a topology or a mapping, renames the subject of its alerts, and drops the silences that
/// covered it. `kind` is its `subject_type` in alerts.
pub(crate) async fn note(tx: &mut Tx, kind: &str, name: &str, project: &str) -> Result<()> {
    let sql = "with alerts as (update alerts set subject = subject || $3 where subject_type = $1 and subject = $2),
            silences as (delete from silences where subject = $2 and coalesce(project, $4) = $4)
        insert into deletions values ($1, $2) on conflict (kind, name) do update set at = excluded.at";
    sqlx::query(sql).bind(kind).bind(name).bind(DELETED).bind(project).execute(&mut **tx).await?;
    Ok(())
}

impl Store {
    /// Takes the alerts and audit entries of a deleted project away from its name.
    pub async fn note_deleted_project(&self, name: &str) -> Result<()> {
        let sql = "with alerts as (update alerts set project = project || $2 where project = $1)
                   update audit_log set project = project || $2 where project = $1";
        sqlx::query(sql).bind(name).bind(DELETED).execute(&self.pool).await?;
        Ok(())
    }

    /// When a topology or mapping of this name was last deleted.
    pub async fn deleted_at(&self, kind: &str, name: &str) -> Result<Option<Millis>> {
        let sql = "select at from deletions where kind = $1 and name = $2";
        Ok(sqlx::query_scalar(sql).bind(kind).bind(name).fetch_optional(&self.pool).await?)
    }
}
