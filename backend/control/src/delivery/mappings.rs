//! Saving, reading and steering sink mappings.

use std::time::Duration;

use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::Value;
use weir_connectors::targets;
use weir_model::{
    connection::Connection,
    engine::Start,
    mapping::{Mapping, MappingView},
    message::{Worded, message},
    problem::Problem,
    time::now,
    topology::Zone,
};
use weir_store::delivery::Forget;

use super::Delivery;
use crate::{Caller, Error, Result, Role, backoff::Backoff, catalog::mapping_view, check_name, graph::ThingKind};

/// How long an action waits for the mapping's holder to follow it.
const SETTLE_TIMEOUT: Duration = Duration::from_secs(8);
const SETTLE_BACKOFF: Backoff = Backoff { first: Duration::from_millis(5), longest: Duration::from_millis(100) };

/// A request to move a mapping to another place in its stream.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Rewind {
    /// `earliest` (the default), `latest`, or a time at which records arrived.
    pub to: Option<String>,
    /// Appends again the rows that a table has had already. One that is empty gets them anyway.
    #[serde(default)]
    pub append_again: bool,
}

/// What a mapping has to forget when it is changed from `old` to `new`.
fn outdated(old: &Mapping, new: &Mapping, target: &Connection) -> Forget {
    if old.from != new.from || !targets::same_place(target, &old.to, &new.to) {
        Forget::Everything
    } else if old.key != new.key || old.latest_by != new.latest_by {
        Forget::Versions
    } else {
        Forget::Nothing
    }
}

/// Asks until the answer is yes. After [`SETTLE_TIMEOUT`] it gives up, which is no error.
pub(super) async fn wait_until<F: Future<Output = Result<bool>>>(done: impl Fn() -> F) -> Result<()> {
    let (deadline, mut asked) = (tokio::time::Instant::now() + SETTLE_TIMEOUT, 0);
    while !done().await? && tokio::time::Instant::now() < deadline {
        tokio::time::sleep(SETTLE_BACKOFF.pause(asked)).await;
        asked += 1;
    }
    Ok(())
}

impl Delivery {
    pub async fn mappings(&self, caller: &Caller) -> Result<Vec<MappingView>> {
        let mut mappings = self.catalog.all_mappings().await?;
        mappings.retain(|view| caller.may(Role::Viewer, &view.mapping.project));
        Ok(mappings)
    }

    pub async fn mapping(&self, caller: &Caller, name: &str) -> Result<MappingView> {
        self.catalog.mapping_for(caller, Role::Viewer, name).await.map(mapping_view)
    }

    /// Checks what can be checked now. A store that is out of reach is no reason to refuse, and is checked
    /// when it is back. A mapping that is new, or has another `from` or `to`, starts from the earliest record.
    pub async fn save_mapping(&self, caller: &Caller, name: &str, document: &Value) -> Result<MappingView> {
        check_name(message!("noun-mapping"), name)?;
        let saved = self.store.mapping(name).await?.map(|saved| saved.mapping);
        saved.iter().try_for_each(|saved| caller.require(Role::Editor, &saved.project))?;
        let mut mapping = self.read_mapping(caller, document).await?;
        if let Some(saved) = saved.as_ref().filter(|_| document["timezone"].is_null()) {
            mapping.timezone = saved.timezone;
        }
        if saved.as_ref().is_some_and(|saved| saved.project != mapping.project) {
            self.dependencies
                .require_movable(ThingKind::Mapping.named(name), |theirs| theirs == mapping.project)
                .await?;
        }
        let (schema, _) = self.survey_stream(caller, &mapping, false).await?;
        let mut examination = self.examine(caller, &mapping, schema.as_ref()).await?.passed()?;
        match examination.create_table().await {
            Ok(_) | Err(Error::Unavailable(_)) => {}
            Err(refusal) => {
                return Err(Problem::new(refusal.message(), message!("check-connection")).option("to").into());
            }
        }
        if saved.as_ref() != Some(&mapping) {
            let stream = match mapping.from.connection {
                None => Some(self.resolver.stream_for(caller, &mapping.project, &mapping.from.stream).await?.id),
                Some(_) => None,
            };
            let target = self.resolver.mapping_connection(caller, &mapping, "to", &mapping.to.connection).await?;
            let forget = saved.map_or(Forget::Everything, |saved| outdated(&saved, &mapping, &target));
            self.store.save_mapping(name, &mapping, stream, forget).await?;
            self.audit.record(caller, "mapping.save", Some(&mapping.project), name, "").await;
        }
        self.settled_mapping(caller, name).await
    }

    /// Deletes a mapping. The rows that it has written stay in the store.
    pub async fn delete_mapping(&self, caller: &Caller, name: &str) -> Result<()> {
        let saved = self.catalog.mapping_for(caller, Role::Editor, name).await?;
        self.dependencies.require_unused(ThingKind::Mapping.named(name), message!("change-delete")).await?;
        self.store.delete_mapping(name).await?;
        self.audit.record(caller, "mapping.delete", Some(&saved.mapping.project), name, "").await;
        wait_until(|| async { Ok(!self.local.gauges.lock().contains_key(name)) }).await
    }

    pub async fn pause_mapping(&self, caller: &Caller, name: &str) -> Result<MappingView> {
        self.set_paused(caller, name, true).await
    }

    pub async fn resume_mapping(&self, caller: &Caller, name: &str) -> Result<MappingView> {
        self.set_paused(caller, name, false).await
    }

    pub async fn rewind_mapping(&self, caller: &Caller, name: &str, rewind: Rewind) -> Result<MappingView> {
        let mapping = self.catalog.mapping_for(caller, Role::Editor, name).await?.mapping;
        let to = rewind.to.as_deref().unwrap_or("earliest");
        let start = match Start::parse(to, mapping.zone()) {
            Ok(Start::Latest) => Start::Time(now() + 1),
            other => other.map_err(|cause| Problem::new(cause, message!("write-rewind-time")).option("to"))?,
        };
        let anew = rewind.append_again
            || !mapping.key.is_empty()
            || self.resolver.mapping_target(&Caller::system(), &mapping).await?.is_empty().await?;
        self.store.rewind_mapping(name, start, anew).await?;
        self.audit.record(caller, "mapping.rewind", Some(&mapping.project), name, to).await;
        self.settled_mapping(caller, name).await
    }

    /// The mappings that have delivered through the connection `name`, each with whether its target is empty in `moved`,
    /// which is that connection at another address.
    pub(crate) async fn mappings_to_move(&self, name: &str, moved: &Connection) -> Result<Vec<(String, bool)>> {
        let mut found = Vec::new();
        for saved in self.store.mappings().await?.into_iter().filter(|it| it.mapping.to.connection == name) {
            if self.store.positions(&saved.name).await?.iter().any(|position| position.delivered > 0) {
                let is_empty = async {
                    targets::open(&self.resolver.locate(moved.clone()).ok()?, &saved.mapping)
                        .ok()?
                        .is_empty()
                        .await
                        .ok()
                };
                found.push((saved.name.clone(), is_empty.await == Some(true)));
            }
        }
        Ok(found)
    }

    async fn set_paused(&self, caller: &Caller, name: &str, paused: bool) -> Result<MappingView> {
        let saved = self.catalog.mapping_for(caller, Role::Editor, name).await?;
        if saved.paused != paused {
            self.store.set_mapping_paused(name, paused).await?;
            let action = if paused { "mapping.pause" } else { "mapping.resume" };
            self.audit.record(caller, action, Some(&saved.mapping.project), name, "").await;
        }
        self.settled_mapping(caller, name).await
    }

    async fn settled_mapping(&self, caller: &Caller, name: &str) -> Result<MappingView> {
        wait_until(|| async { Ok(self.store.mapping(name).await?.is_none_or(|it| it.applied >= it.revision)) }).await?;
        self.mapping(caller, name).await
    }

    /// Reads a document that the caller may save. Left out, its zone is that of the stream's topology, or else
    /// the server's, and its project that of its built-in stream, or else of its target.
    pub(super) async fn read_mapping(&self, caller: &Caller, document: &Value) -> Result<Mapping> {
        let mut mapping = Mapping::read(document)?;
        if document["project"].is_null() {
            let stream = self.store.stream(&mapping.from.stream).await?.filter(|_| mapping.from.connection.is_none());
            let target = self.store.connection(&mapping.to.connection).await?.map(|connection| connection.project);
            let mut owners = stream.map(|stream| stream.project).into_iter().chain(target);
            mapping.project = owners.find(|owner| *owner != mapping.project).unwrap_or(mapping.project);
        }
        caller.require(Role::Editor, &mapping.project)?;
        let target = self.resolver.mapping_connection(caller, &mapping, "to", &mapping.to.connection).await?;
        mapping.to = targets::normalized(&target, &mapping.to)?;
        if mapping.timezone.is_none() {
            let writers = self
                .store
                .writers_of(&mapping.from.stream, mapping.from.connection.as_deref(), &mapping.project)
                .await?;
            let theirs = writers.first().and_then(|topology| topology["timezone"].as_str()?.parse().ok());
            mapping.timezone = theirs.or(Some(Zone(self.config.timezone)));
        }
        Ok(mapping)
    }
}
