//! Users write what they want of a topology, and the node that holds it writes its status.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use weir_model::{
    engine::{Gap, Start},
    message::{Message, json},
    time::Millis,
};

use crate::{
    Result, Store, Tx, json_text,
    messages::{self, MessageColumns},
    signals::{self, Signal},
    work::Fence,
};

const FAILURES_KEPT: i64 = 100;

/// What a topology is doing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema, sqlx::Type)]
#[serde(rename_all = "snake_case")]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Status {
    Stopped,
    Starting,
    Running,
    /// Loaded, but not reading.
    Inactive,
    /// It lost a peer or its node, and starts again by itself.
    Restarting,
    /// Somebody has to change something. It is still tried again from time to time.
    Failed,
}

impl Status {
    pub fn name(self) -> &'static str {
        match self {
            Self::Stopped => "stopped",
            Self::Starting => "starting",
            Self::Running => "running",
            Self::Inactive => "inactive",
            Self::Restarting => "restarting",
            Self::Failed => "failed",
        }
    }
}

/// What users have last asked a topology to do.
#[derive(Debug, Clone, Copy, PartialEq, Eq, sqlx::Type)]
#[sqlx(type_name = "text", rename_all = "snake_case")]
pub enum Wanted {
    Stopped,
    Running,
    Inactive,
    /// Stopped, once every open window is closed.
    Drained,
}

/// Everything that decides what a run is. When it changes, the run starts again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Deployment {
    pub version: i32,
    /// Counts resets. A checkpoint from before the last one is not restored.
    pub lineage: i64,
    /// Overrides where sources begin that no checkpoint knows.
    pub start: Option<Start>,
    /// Whether the rebuild after a reset gives appended rows and dead letters again.
    #[serde(default)]
    pub republish: bool,
    pub rebalance: Rebalance,
    /// The last gaps in its input that a user chose to skip.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub skipped: Vec<Gap>,
    #[serde(default)]
    pub purpose: Purpose,
    /// The result columns that deploys have renamed, oldest first. Their streams hold records under both names.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub renames: Vec<Rename>,
}

/// Why the state was last rebuilt.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Purpose {
    #[default]
    Reset,
    /// A table is wrong, so every result with a key is published again.
    Repair,
    /// Dead letters are sent through the topology again.
    Retry,
}

/// Two names of one member of a stream's messages.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Rename {
    pub connection: Option<String>,
    pub stream: String,
    pub names: [String; 2],
}

/// Parallelism that overrides the document's.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Rebalance {
    /// For the whole topology.
    pub parallelism: Option<u32>,
    /// By node id.
    #[serde(default)]
    pub nodes: BTreeMap<String, u32>,
}

/// What is wanted of a topology, and what its holder needs to know of its past runs.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct Intent {
    /// Names its checkpoint folder. A later topology of the same name has another.
    pub uid: String,
    pub project: String,
    pub wanted: Wanted,
    #[sqlx(json(nullable))]
    pub deployment: Option<Deployment>,
    /// Counts the actions on it, such as deploys and kills.
    pub generation: i64,
    pub restarts: i64,
    /// How often in a row its node has died before it got any further.
    pub crashes: i32,
    pub high_watermark: Option<Millis>,
}

/// An error that a topology has met, and when.
#[derive(Debug, Clone, Serialize, JsonSchema, sqlx::FromRow)]
pub struct TopologyFailure {
    pub at: Millis,
    #[serde(flatten, with = "json::message")]
    #[schemars(with = "json::message::Members<Message>")]
    #[sqlx(flatten, try_from = "MessageColumns")]
    pub message: Message,
}

/// Records what a user wants, unless another action has come since `generation`.
pub async fn intend(tx: &mut Tx, name: &str, generation: i64, wanted: Wanted, deployment: &Deployment) -> Result<bool> {
    let changed = sqlx::query(
        "update topologies set wanted = $3, deployment = $4::text::json, generation = $2 + 1, crashes = 0,
           withdrawn_version = case when ($4::text::json->>'version')::int < (deployment->>'version')::int
                               then version else withdrawn_version end,
           status = case when wanted = 'stopped' and $3 <> 'stopped' then 'starting' else status end,
           since = case when wanted = 'stopped' and $3 <> 'stopped' then now_ms() else since end,
           error = case when wanted = 'stopped' then null else error end,
           error_coded = case when wanted = 'stopped' then null else error_coded end
         where name = $1 and generation = $2",
    )
    .bind(name)
    .bind(generation)
    .bind(wanted)
    .bind(json_text(deployment)?)
    .execute(&mut **tx)
    .await?;
    signals::send(tx, &Signal::Status(name.to_owned())).await?;
    Ok(changed.rows_affected() > 0)
}

/// Adds to a topology's history of failures.
pub async fn record_failure(tx: &mut Tx, name: &str, message: &Message) -> Result<()> {
    let sql = "insert into topology_failures (topology, message, message_coded) values ($1, $2, $3)";
    let (text, coded) = messages::columns(message);
    sqlx::query(sql).bind(name).bind(text).bind(coded).execute(&mut **tx).await?;
    Ok(())
}

impl Store {
    pub async fn clear_crashes(&self, name: &str) -> Result<()> {
        sqlx::query("update topologies set crashes = 0 where name = $1").bind(name).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn intent(&self, name: &str) -> Result<Option<Intent>> {
        let sql = "select uid, project, wanted, deployment, generation, restarts, crashes, high_watermark from topologies where name = $1";
        Ok(sqlx::query_as(sql).bind(name).fetch_optional(&self.pool).await?)
    }

    /// Stores the topology's status, in answer to the action `generation`. An error is logged as a failure. A topology
    /// that has stopped is from then on wanted stopped, unless a newer action says otherwise.
    pub async fn report(&self, lease: &Fence, generation: i64, status: Status, error: Option<&Message>) -> Result<()> {
        let (text, coded) = error.map(messages::columns).unzip();
        let mut tx = self.fenced(lease).await?;
        sqlx::query(
            "with logged as (
               insert into topology_failures (topology, message, message_coded) select $1, $5, $7 where $5 is not null),
             trimmed as (delete from topology_failures where topology = $1 and $5 is not null and id <=
               (select id from topology_failures where topology = $1 order by id desc offset $6 - 1 limit 1))
             update topologies set status = $4, error = $5, error_coded = $7, reported_epoch = $2, reported_generation = $3,
               since = case when status = $4 and reported_epoch = $2 then since else now_ms() end,
               restarts = restarts + ($5 is not null)::int,
               wanted = case when $4 = 'stopped' and generation = $3 then 'stopped' else wanted end
             where name = $1",
        )
        .bind(&lease.name)
        .bind(lease.epoch)
        .bind(generation)
        .bind(status)
        .bind(text).bind(FAILURES_KEPT).bind(coded.flatten())
        .execute(&mut *tx)
        .await?;
        signals::send(&mut tx, &Signal::Status(lease.name.clone())).await?;
        Ok(tx.commit().await?)
    }

    /// Newest first.
    pub async fn failures(&self, name: &str) -> Result<Vec<TopologyFailure>> {
        let sql = "select at, message, message_coded from topology_failures where topology = $1 order by id desc";
        Ok(sqlx::query_as(sql).bind(name).fetch_all(&self.pool).await?)
    }
}
