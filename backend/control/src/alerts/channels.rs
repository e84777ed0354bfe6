//! Channels. Only admins set them, since they decide which hosts Weir talks to.

use chrono::Utc;
use serde_json::Value;
use url::{Position, Url};
use weir_connectors::notify;
use weir_model::{
    alert::{Alert, AlertKind, AlertStatus, Channel, SavedChannel, Severity, SubjectType},
    connection::REDACTED,
    message::message,
    problem::Problem,
};
use weir_store::alerts::channels::StoredChannel;

use super::Alerts;
use crate::{Caller, Error, Result, documents::read_named, graph::ThingKind};

/// Chat services put their token in the path or the query, so only the server is shown.
fn redacted(channel: &Channel) -> Channel {
    let server =
        |url: Url| format!("{}://{}/{REDACTED}", url.scheme(), &url[Position::BeforeHost..Position::AfterPort]);
    let url = Url::parse(&channel.url).map_or(REDACTED.to_owned(), server);
    Channel { url, secret: channel.secret.as_ref().map(|_| REDACTED.to_owned()), ..channel.clone() }
}

impl Alerts {
    async fn stored_channel(&self, caller: &Caller, name: &str) -> Result<StoredChannel> {
        caller.require_admin()?;
        let stored = self.store.channels().await?.into_iter().find(|channel| channel.name == name);
        stored.ok_or_else(|| Error::not_found(message!("noun-channel"), name))
    }

    fn shown_channel(&self, stored: StoredChannel) -> Result<SavedChannel> {
        let document = redacted(&self.resolver.unseal_channel(&stored.sealed)?);
        Ok(SavedChannel { document, pending: stored.pending.unsigned_abs(), error: stored.error })
    }

    pub async fn channels(&self, caller: &Caller) -> Result<Vec<SavedChannel>> {
        caller.require_admin()?;
        Ok(self.store.channels().await?.into_iter().filter_map(|stored| self.shown_channel(stored).ok()).collect())
    }

    pub async fn channel(&self, caller: &Caller, name: &str) -> Result<SavedChannel> {
        self.shown_channel(self.stored_channel(caller, name).await?)
    }

    pub async fn save_channel(&self, caller: &Caller, name: &str, document: Value) -> Result<SavedChannel> {
        caller.require_admin()?;
        let (mut channel, mut problems): (Channel, _) =
            read_named(message!("noun-channel"), name, document, &["pending", "error", "error_coded"])?;
        let saved = self
            .stored_channel(caller, name)
            .await
            .and_then(|stored| self.resolver.unseal_channel(&stored.sealed))
            .ok();
        // A redacted URL or secret that is sent back means the stored one. A stored secret is kept only while the
        // address stays the same.
        if let Some(saved) = saved.filter(|saved| channel.url == redacted(saved).url || channel.url == saved.url) {
            channel.url = saved.url;
            channel.secret = if channel.secret.as_deref() == Some(REDACTED) { saved.secret } else { channel.secret };
        }
        for (option, text) in [("url", Some(&channel.url)), ("secret", channel.secret.as_ref())] {
            if text.is_some_and(|text| text.ends_with(REDACTED)) {
                problems
                    .push(Problem::new(message!("secret-needs-same-address"), message!("type-again")).option(option));
            }
        }
        problems.extend(notify::problems(&channel));
        if !problems.is_empty() {
            return Err(problems.into());
        }
        if let Some(project) = &channel.project {
            self.dependencies.require_movable(ThingKind::Channel.named(name), |theirs| theirs == project).await?;
        }
        self.store
            .save_channel(name, &self.secrets.seal(&serde_json::to_vec(&channel).map_err(Error::internal)?))
            .await?;
        self.audit.record(caller, "channel.save", None, name, &redacted(&channel).url).await;
        self.channel(caller, name).await
    }

    pub async fn delete_channel(&self, caller: &Caller, name: &str) -> Result<()> {
        self.stored_channel(caller, name).await?;
        self.dependencies.require_unused(ThingKind::Channel.named(name), message!("change-delete")).await?;
        self.store.delete_channel(name).await?;
        self.audit.record(caller, "channel.delete", None, name, "").await;
        Ok(())
    }

    /// Sends a made-up alert, once.
    pub async fn test_channel(&self, caller: &Caller, name: &str) -> Result<()> {
        let channel = self.resolver.unseal_channel(&self.stored_channel(caller, name).await?.sealed)?;
        let alert = Alert {
            id: 0,
            project: channel.project.clone(),
            kind: AlertKind::Rule,
            subject_type: SubjectType::Machine,
            subject: self.config.node_name.clone(),
            rule: Some("test".to_owned()),
            severity: Severity::Warning,
            status: AlertStatus::Firing,
            message: message!("channel-test", name),
            silenced: false,
            fired_at: Utc::now(),
            acknowledged_by: None,
            acknowledged_at: None,
            resolved_at: None,
        };
        let sent = notify::send(&channel, &[alert]).await;
        sent.map_err(|unsent| Error::Conflict(message!("in-channel", name, fault = unsent.fault)))
    }
}
