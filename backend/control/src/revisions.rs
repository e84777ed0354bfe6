//! Keeps one person's save from undoing another's.
//!
//! Every saved thing has a tag, which changes with its settings and not with its status. A save may say which tag it
//! has read, and is refused if the thing has another by now. The tag is a hash, so it also notices a change that came
//! another way, as a user's roles do through a project's members.

use serde::Serialize;
use serde_json::json;
use sha2::{Digest, Sha256};
use tokio::sync::Semaphore;
use weir_model::{
    alert::{AlertRule, SavedChannel},
    mapping::MappingView,
    message::message,
    reconciliation::SavedReconciliation,
};
use weir_store::{Store, drafts::EditorDraft};

use crate::{Error, Project, Result, StreamInfo, User, area::area};

/// A save holds one connection for its lock and needs others for its work, so saves must never hold all connections of
/// the pool.
const SAVES_AT_ONCE: usize = 6;
/// Users and projects share their roles, so they also share one lock.
pub(crate) const TEAM_LOCK: &str = "team";

/// Something that is read, edited and saved whole.
pub trait Saved {
    /// The lock that its saves take, if that is not one for each thing.
    const SHARED_LOCK: Option<&str> = None;

    fn tag(&self) -> String;
}

/// What a save expects to find under its name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Expected {
    /// It replaces whatever it finds.
    Anything,
    /// It makes something new.
    Nothing,
    Tag(String),
}

area! {
    /// Has saves of the same thing take turns, across all nodes.
    pub struct Saves {
        store: Store,
    }
    with {
        turns: Semaphore = Semaphore::new(SAVES_AT_ONCE),
    }
}

impl Saves {
    /// Does `save` if `read` finds what is expected. No node saves the thing at `path` between the two.
    pub async fn save_if<T: Saved>(
        &self,
        path: &str,
        expected: &Expected,
        read: impl Future<Output = Result<T>>,
        save: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        let checked_save = async {
            if *expected == Expected::Anything {
                return save.await;
            }
            let what_happened = match (expected, unless_missing(read.await)?) {
                (Expected::Nothing, None) => return save.await,
                (Expected::Tag(tag), Some(found)) if *tag == found.tag() => return save.await,
                (Expected::Nothing, Some(_)) => message!("was-made"),
                (_, Some(_)) => message!("was-changed"),
                (_, None) => message!("was-deleted"),
            };
            Err(Error::Conflict(message!("overtaken", what_happened)))
        };
        self.exclusively(T::SHARED_LOCK.unwrap_or(path), checked_save).await
    }

    /// Does `work` while nobody else, on any node, holds the lock of this name.
    pub(crate) async fn exclusively<T>(&self, lock: &str, work: impl Future<Output = Result<T>>) -> Result<T> {
        let _turn = self.turns.acquire().await;
        let _held = self.store.lock(lock).await?;
        work.await
    }
}

/// Turns a `NotFound` error into `None`.
pub fn unless_missing<T>(read: Result<T>) -> Result<Option<T>> {
    match read {
        Err(Error::NotFound(_)) => Ok(None),
        read => read.map(Some),
    }
}

pub(crate) fn tag_of(settings: impl Serialize) -> String {
    hex::encode(&Sha256::digest(json!(settings).to_string())[..12])
}

impl Saved for User {
    const SHARED_LOCK: Option<&str> = Some(TEAM_LOCK);

    fn tag(&self) -> String {
        tag_of(self)
    }
}

impl Saved for Project {
    const SHARED_LOCK: Option<&str> = Some(TEAM_LOCK);

    fn tag(&self) -> String {
        tag_of(self)
    }
}

/// Each type with the part of it that a save sets.
macro_rules! settings {
    ($($kind:ty => |$it:ident| $settings:expr,)+) => {$(
        impl Saved for $kind {
            fn tag(&self) -> String {
                let $it = self;
                tag_of($settings)
            }
        }
    )+};
}

settings! {
    AlertRule => |rule| rule,
    EditorDraft => |draft| draft,
    MappingView => |view| &view.mapping,
    SavedChannel => |channel| &channel.document,
    SavedReconciliation => |reconciliation| &reconciliation.document,
    StreamInfo => |stream| (stream.id, &stream.project, stream.retention, stream.max_bytes, stream.partitions.len()),
}
