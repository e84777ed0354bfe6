//! What each user has in the editor, beside the saved versions of a topology.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use sqlx::types::Json;
use weir_model::time::Millis;

use crate::{Result, Store, Tx, json_text, storable};

/// One user's work on one topology. Nothing in it is checked, so it may have any problem.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub struct EditorDraft {
    /// Absent while the document is a saved version.
    pub unsaved: Option<UnsavedText>,
    /// Pasted lines, by source id.
    pub samples: BTreeMap<String, String>,
    /// Where the user has put nodes on the canvas, by id.
    pub positions: BTreeMap<String, CanvasPosition>,
}

/// A document that is no version yet.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct UnsavedText {
    /// The name that the document gives its topology.
    pub title: String,
    pub text: String,
    /// The topology's `version` as its author last saw it; 0 if it did not exist.
    pub newest: i32,
    /// Its `current_version` at that time.
    pub current: i32,
}

/// A node's place on the editor's canvas.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct CanvasPosition {
    pub x: f64,
    pub y: f64,
}

/// A draft with unsaved text, as a list shows it.
#[derive(Debug, Clone, Serialize, JsonSchema, sqlx::FromRow)]
pub struct DraftInfo {
    pub name: String,
    pub title: String,
    pub saved_at: Millis,
}

/// Detaches the drafts of a deleted topology. Unsaved text stays with its author, as the draft of a new topology.
pub(crate) async fn detach(tx: &mut Tx, name: &str) -> Result<()> {
    let sql = "with emptied as (delete from drafts where name = $1 and title is null)
        update drafts set name = '_' || gen_random_uuid() where name = $1 and title is not null";
    sqlx::query(sql).bind(name).execute(&mut **tx).await?;
    Ok(())
}

impl Store {
    /// Newest first.
    pub async fn drafts(&self, user: &str) -> Result<Vec<DraftInfo>> {
        let sql = "select name, title, saved_at from drafts where user_name = $1 and title is not null
            order by saved_at desc";
        Ok(sqlx::query_as(sql).bind(user).fetch_all(&self.pool).await?)
    }

    pub async fn draft(&self, user: &str, name: &str) -> Result<Option<EditorDraft>> {
        let query = sqlx::query_scalar("select document::json from drafts where user_name = $1 and name = $2");
        let draft: Option<Json<EditorDraft>> = query.bind(user).bind(name).fetch_optional(&self.pool).await?;
        Ok(draft.map(|draft| draft.0))
    }

    /// Says whether it was saved, which it is not if the user would then have more drafts or bytes than the limits.
    pub async fn save_draft(&self, user: &str, name: &str, draft: &EditorDraft, limits: (i64, i64)) -> Result<bool> {
        let sql = "insert into drafts (user_name, name, title, document)
            select $1, $2, $3, $4 from drafts where user_name = $1 and name <> $2
            having count(*) < $5 and coalesce(sum(octet_length(document)), 0) + octet_length($4) <= $6
            on conflict (user_name, name) do update set title = $3, document = $4, saved_at = now_ms()";
        let title = draft.unsaved.as_ref().map(|unsaved| storable(&unsaved.title));
        let query = sqlx::query(sql).bind(user).bind(name).bind(title).bind(json_text(draft)?);
        Ok(query.bind(limits.0).bind(limits.1).execute(&self.pool).await?.rows_affected() > 0)
    }

    pub async fn delete_draft(&self, user: &str, name: &str) -> Result<()> {
        let sql = "delete from drafts where user_name = $1 and name = $2";
        sqlx::query(sql).bind(user).bind(name).execute(&self.pool).await?;
        Ok(())
    }
}
