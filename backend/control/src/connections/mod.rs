//! Connections. Only admins set them, since they decide which hosts Weir talks to.

mod probes;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
pub use weir_connectors::{AnyConnection, KindInfo, Use};
use weir_connectors::{KINDS, Kind, read_connection};
use weir_model::{
    connection::{Connection, ConnectionDocument},
    message::{Message, json, message},
};
use weir_store::{Store, connections::SealedConnection};

pub use self::probes::Greeting;
use crate::{
    Caller, Error, Result, Role,
    area::area,
    audit::AuditLog,
    check_name,
    delivery::{Delivery, Rewind},
    graph::{Dependencies, ThingKind},
    resolver::Resolver,
    revisions::{Saved, tag_of},
    secrets::Secrets,
};

/// A saved connection as users see it.
#[derive(Clone, Serialize, JsonSchema)]
pub struct ConnectionInfo {
    pub name: String,
    /// Without its secrets.
    #[serde(flatten)]
    #[schemars(with = "AnyConnection")]
    pub connection: ConnectionDocument,
    #[serde(skip)]
    pub kind: &'static Kind,
    #[serde(skip)]
    pub address: String,
    /// After a save that changes its address: what that does to those who use it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    #[serde(flatten, with = "json::warnings")]
    #[schemars(with = "Option<json::warnings::Members<Vec<Message>>>")]
    pub warnings: Vec<Message>,
}

impl ConnectionInfo {
    fn new(name: &str, connection: &Connection) -> Self {
        let (kind, address) = (Kind::of(connection), connection.address());
        Self { name: name.to_owned(), connection: connection.redacted(), kind, address, warnings: Vec::new() }
    }
}

impl Saved for ConnectionInfo {
    fn tag(&self) -> String {
        tag_of(&self.connection)
    }
}

/// The kinds of connection that this release has.
pub fn connection_types() -> Vec<KindInfo> {
    KINDS.iter().map(|kind| kind.info()).collect()
}

area! {
    /// Saves, shows and tries connections.
    pub struct Connections {
        store: Store,
        secrets: Arc<Secrets>,
        audit: Arc<AuditLog>,
        resolver: Arc<Resolver>,
        dependencies: Arc<Dependencies>,
        delivery: Arc<Delivery>,
    }
}

impl Connections {
    pub async fn list(&self, caller: &Caller) -> Result<Vec<ConnectionInfo>> {
        let sealed = self.store.connections().await?;
        let visible = sealed.iter().filter(|sealed| caller.may(Role::Viewer, &sealed.project));
        // A connection that this node's key cannot decrypt is left out, so that it does not hide the others. Reading or
        // using it gives the error.
        Ok(visible.filter_map(|sealed| self.redacted(sealed).ok()).collect())
    }

    pub async fn get(&self, caller: &Caller, name: &str) -> Result<ConnectionInfo> {
        let sealed = self.resolver.sealed_connection(name).await?;
        caller.require(Role::Viewer, &sealed.project)?;
        self.redacted(&sealed)
    }

    pub async fn save(&self, caller: &Caller, name: &str, document: Value) -> Result<ConnectionInfo> {
        caller.require_admin()?;
        check_name(message!("noun-connection"), name)?;
        let connection = read_connection(&document)?;
        self.resolver.locate(connection.clone())?;
        let saved = self.store.connection(name).await?.and_then(|sealed| self.resolver.unseal(&sealed).ok());
        let connection = match &saved {
            Some(saved) => connection.keeping_secrets_of(saved)?,
            None => connection,
        };
        if saved
            .as_ref()
            .is_some_and(|saved| (saved.kind(), saved.project()) != (connection.kind(), connection.project()))
        {
            self.dependencies
                .require_unused(ThingKind::Connection.named(name), message!("change-type-or-project"))
                .await?;
        }
        // The targets at the new address are inspected before the save. Afterwards a mapping could write there, and a
        // table that was empty would look used.
        let has_moved = saved.as_ref().is_some_and(|saved| saved.address() != connection.address());
        let mappings = if has_moved { self.delivery.mappings_to_move(name, &connection).await? } else { Vec::new() };
        if saved.as_ref() != Some(&connection) {
            let sealed = self.secrets.seal(&serde_json::to_vec(connection.revealed()).map_err(Error::internal)?);
            let project = connection.project().to_owned();
            self.store.save_connection(&SealedConnection { name: name.to_owned(), project, sealed }).await?;
            self.audit.record(caller, "connection.save", Some(connection.project()), name, &connection.address()).await;
        }
        let warnings = if has_moved { self.follow_move(caller, name, mappings).await? } else { Vec::new() };
        Ok(ConnectionInfo { warnings, ..ConnectionInfo::new(name, &connection) })
    }

    /// Rewinds the mappings whose targets are empty at a connection's new address, and says what else is affected.
    async fn follow_move(&self, caller: &Caller, name: &str, mappings: Vec<(String, bool)>) -> Result<Vec<Message>> {
        let (graph, mut warnings) = (self.dependencies.whole_graph().await?, Vec::new());
        for user in graph.users_of(&ThingKind::Connection.named(name)).into_iter().map(|user| &user.id) {
            let writes = mappings.iter().find(|(mapping, _)| *user == ThingKind::Mapping.named(mapping));
            warnings.push(match writes {
                Some((mapping, true)) => {
                    self.delivery.rewind_mapping(caller, mapping, Rewind { to: None, append_again: true }).await?;
                    message!("mapping-rewound", user)
                }
                Some(_) => {
                    message!("mapping-goes-on", user)
                }
                None => message!("uses-new-address", user),
            });
        }
        Ok(warnings)
    }

    pub async fn delete(&self, caller: &Caller, name: &str) -> Result<()> {
        caller.require_admin()?;
        let sealed = self.resolver.sealed_connection(name).await?;
        self.dependencies.require_unused(ThingKind::Connection.named(name), message!("change-delete")).await?;
        self.store.delete_connection(name).await?;
        self.audit.record(caller, "connection.delete", Some(&sealed.project), name, "").await;
        Ok(())
    }

    fn redacted(&self, sealed: &SealedConnection) -> Result<ConnectionInfo> {
        Ok(ConnectionInfo::new(&sealed.name, &self.resolver.unseal(sealed)?))
    }
}
