//! Drafts: what a user has in the editor. Only that user sees them, and nothing runs from them.

use weir_model::message::message;
pub use weir_store::drafts::{DraftInfo, EditorDraft};

use super::Editor;
use crate::{Caller, Error, Result, check_name};

const MAX_DRAFTS: i64 = 1000;
const MAX_DRAFT_MEBIBYTES: i64 = 64;

impl Editor {
    /// The caller's drafts that have unsaved text, newest first.
    pub async fn drafts(&self, caller: &Caller) -> Result<Vec<DraftInfo>> {
        Ok(self.store.drafts(&caller.user).await?)
    }

    pub async fn draft(&self, caller: &Caller, name: &str) -> Result<EditorDraft> {
        self.store.draft(&caller.user, name).await?.ok_or_else(|| Error::not_found(message!("noun-draft"), name))
    }

    /// Saves the caller's draft. `name` is the topology's name, or for a new topology `_` and any valid name.
    pub async fn save_draft(&self, caller: &Caller, name: &str, draft: EditorDraft) -> Result<EditorDraft> {
        caller.require_any_role()?;
        check_name(message!("noun-draft"), name.strip_prefix('_').unwrap_or(name))?;
        if !self.store.save_draft(&caller.user, name, &draft, (MAX_DRAFTS, MAX_DRAFT_MEBIBYTES << 20)).await? {
            return Err(Error::TooLarge(message!(
                "too-many-drafts",
                limit = MAX_DRAFTS,
                mebibytes = MAX_DRAFT_MEBIBYTES
            )));
        }
        Ok(draft)
    }

    pub async fn delete_draft(&self, caller: &Caller, name: &str) -> Result<()> {
        Ok(self.store.delete_draft(&caller.user, name).await?)
    }
}
