//! Topologies: their versions, what is wanted of each, and what its holder reports.

mod checkpoints;
mod lifecycle;

use schemars::JsonSchema;
use serde::Serialize;
use serde_json::Value;
use sqlx::types::Json;
use weir_model::{
    message::{Message, json, message},
    time::Millis,
    topology::Topology,
    variables::Variables,
};

pub use self::{checkpoints::*, lifecycle::*};
use crate::{
    Result, Store, Tx, dead_letters, deletions, json_text, messages::ErrorColumns, nodes::LEASE_MS, storable, streams,
    teams, work,
};

/// The kind of work that a deployed topology is.
pub const WORK: &str = "topology";

/// A topology's status and versions, as a list shows them.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema, sqlx::FromRow)]
pub struct TopologyInfo {
    pub name: String,
    pub project: String,
    /// The newest version.
    pub version: i32,
    /// The version that runs, or ran last.
    pub deployed_version: Option<i32>,
    /// The version that an edit goes on from: the newest, or after a rollback the deployed one until another is saved.
    pub current_version: i32,
    pub status: Status,
    /// Why it is not running.
    #[serde(flatten, with = "json::error")]
    #[schemars(with = "json::error::Members<Option<Message>>")]
    #[sqlx(flatten, try_from = "WhyNotRunning")]
    pub error: Option<Message>,
    /// When it took on this status.
    pub since: Millis,
    /// Failures since it was made.
    pub restarts: i64,
    /// The node that holds it.
    pub node: Option<String>,
    pub updated_at: Millis,
    pub updated_by: String,
    /// Whether an action on it has yet to take effect.
    pub pending: bool,
}

#[derive(sqlx::FromRow)]
struct WhyNotRunning {
    waits: bool,
    #[sqlx(flatten)]
    reported: ErrorColumns,
}

impl From<WhyNotRunning> for Option<Message> {
    fn from(why: WhyNotRunning) -> Self {
        if why.waits { Some(message!("waits-for-node")) } else { why.reported.into() }
    }
}

/// One saved version of a topology.
#[derive(Debug, Clone, Serialize, JsonSchema, sqlx::FromRow)]
pub struct Version {
    pub version: i32,
    /// As it was written, comments included.
    pub text: String,
    /// As it was read, with its name, its time zone and the values of its variables filled in.
    #[sqlx(json)]
    pub document: Value,
    /// The values that it took.
    #[sqlx(json)]
    pub variables: Variables,
    /// Those of them that were given in place of the project's.
    #[sqlx(json)]
    pub overrides: Variables,
    pub author: String,
    pub created_at: Millis,
}

/// The query for topologies with their status, followed by `$rest`. A reported status counts only while its author
/// holds the lease, so no status outlives its node.
macro_rules! select_topologies {
    ($rest:literal) => {
        concat!(
            "select t.name, t.project, t.version, (deployment->>'version')::int as deployed_version,
               case when t.version = withdrawn_version then (deployment->>'version')::int else t.version end as current_version,
               case when n.id is null and wanted = 'stopped' then 'stopped'
                    when status in ('running', 'inactive') and (n.id is null or w.epoch <> reported_epoch) then 'restarting'
                    else status end as status,
               n.id is null and wanted <> 'stopped' and (status <> 'starting' or since < now_ms() - $1) as waits,
               error, error_coded, since, restarts, n.name as node, v.created_at as updated_at, v.author as updated_by,
               reported_generation < generation as pending
             from topologies t
             join topology_versions v on v.topology = t.name and v.version = t.version
             left join work w on w.kind = 'topology' and w.name = t.name
             left join nodes n on n.id = w.node and n.seen_at > (select now_ms()) - $1 ",
            $rest
        )
    };
}

/// The name under which a topology holds streams and owns dead letters.
pub fn owner(topology: &str) -> String {
    format!("{WORK}/{topology}")
}

/// Adds a version. Gives false if somebody else has just saved one with that number.
pub async fn add_version(tx: &mut Tx, name: &str, project: &str, version: &Version) -> Result<bool> {
    teams::ensure_project(tx, project).await?;
    let added = sqlx::query(
        "with head as (
           insert into topologies as t (name, project, version) values ($1, $2, $3)
           on conflict (name) do update set project = $2, version = $3 where t.version = $3 - 1 returning name)
         insert into topology_versions (topology, version, text, document, author, variables, overrides)
         select name, $3, $4, $5::text::json, $6, $7, $8 from head",
    )
    .bind(name)
    .bind(project)
    .bind(version.version)
    .bind(storable(&version.text))
    .bind(json_text(&version.document)?)
    .bind(&version.author)
    .bind(Json(&version.variables))
    .bind(Json(&version.overrides))
    .execute(&mut **tx)
    .await?;
    Ok(added.rows_affected() > 0)
}

pub async fn delete(tx: &mut Tx, name: &str) -> Result<()> {
    work::unwant(tx, WORK, name).await?;
    streams::release(tx, &owner(name)).await?;
    dead_letters::forget(tx, &owner(name)).await?;
    crate::drafts::detach(tx, name).await?;
    let delete = sqlx::query_scalar::<_, String>("delete from topologies where name = $1 returning project");
    if let Some(project) = delete.bind(name).fetch_optional(&mut **tx).await? {
        deletions::note(tx, WORK, name, &project).await?;
    }
    Ok(())
}

impl Store {
    pub async fn topologies(&self) -> Result<Vec<TopologyInfo>> {
        Ok(sqlx::query_as(select_topologies!("order by t.name")).bind(LEASE_MS).fetch_all(&self.pool).await?)
    }

    pub async fn topology(&self, name: &str) -> Result<Option<TopologyInfo>> {
        let query = sqlx::query_as(select_topologies!("where t.name = $2")).bind(LEASE_MS).bind(name);
        Ok(query.fetch_optional(&self.pool).await?)
    }

    /// Newest first.
    pub async fn versions(&self, name: &str) -> Result<Vec<Version>> {
        let sql = "select * from topology_versions where topology = $1 order by version desc";
        Ok(sqlx::query_as(sql).bind(name).fetch_all(&self.pool).await?)
    }

    pub async fn version(&self, name: &str, version: i32) -> Result<Option<Version>> {
        let sql = "select * from topology_versions where topology = $1 and version = $2";
        Ok(sqlx::query_as(sql).bind(name).bind(version).fetch_optional(&self.pool).await?)
    }

    /// Every topology as it runs or ran last, or else its newest version. An old version runs in the project that
    /// the topology is in now.
    pub async fn current_topologies(&self) -> Result<Vec<Current>> {
        let sql = "select project, document, deployment is not null, wanted <> 'stopped'
            from topologies t join topology_versions v
                on v.topology = name and v.version = coalesce((deployment->>'version')::int, t.version)
            order by name";
        let rows: Vec<(String, Value, bool, bool)> = sqlx::query_as(sql).fetch_all(&self.pool).await?;
        let read = |(project, document, was_deployed, is_deployed)| {
            let mut topology = Topology::read(&document).ok()?;
            topology.settings.project = project;
            Some(Current { topology, was_deployed, is_deployed })
        };
        Ok(rows.into_iter().filter_map(read).collect())
    }

    /// What each topology that is not stopped runs.
    pub async fn deployed_topologies(&self) -> Result<Vec<Topology>> {
        Ok(self.current_topologies().await?.into_iter().filter(|it| it.is_deployed).map(|it| it.topology).collect())
    }
}

/// The version of a topology that others depend on.
#[derive(Debug, Clone)]
pub struct Current {
    pub topology: Topology,
    /// Whether it has ever been deployed, and whether it still is.
    pub was_deployed: bool,
    pub is_deployed: bool,
}
