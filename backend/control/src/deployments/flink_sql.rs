//! Showing the statements with which a topology runs on Flink.

use schemars::JsonSchema;
use serde::Serialize;
use weir_model::engine::Site;
use weir_store::topologies::Deployment;

use super::Deployments;
use crate::{Caller, Result, Role, blocking, resolver::connection_names};

/// The Flink SQL of one version of a topology.
#[derive(Debug, Clone, Serialize, JsonSchema)]
pub struct FlinkSql {
    pub version: i32,
    /// The settings and statements, with `***` for each secret.
    pub sql: String,
}

impl Deployments {
    /// The Flink SQL of a version, or of the newest, or why it cannot run on Flink.
    pub async fn flink_sql(&self, caller: &Caller, name: &str, version: Option<i32>) -> Result<FlinkSql> {
        let info = self.catalog.topology_for(caller, Role::Viewer, name).await?;
        let intent = self.catalog.intent(name).await?;
        let version = version.unwrap_or(info.version);
        let stored = self.catalog.stored_state(name, &intent).await?;
        let deployed = intent.deployment.filter(|deployment| deployment.version == version);
        let deployment = deployed.unwrap_or(Deployment { version, ..Deployment::default() });
        let topology = self.catalog.topology_as_deployed(name, &info.project, &deployment).await?;
        let mut site = Site { identity: intent.uid, ..Site::default() };
        for name in connection_names(&topology) {
            // If a connection is missing or the caller may not use it, the SQL is shown without its options.
            let connection = self.resolver.connection_for(caller, &info.project, name).await.ok();
            site.connections.extend(connection.map(|connection| (name.to_owned(), connection)));
        }
        let remote = self.engines.remote();
        Ok(FlinkSql {
            version,
            sql: blocking(move || remote.script(&topology, &site, deployment.start, stored.as_ref())).await??,
        })
    }
}
