//! The one commit point. A checkpoint's row commits together with the results that it covers.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use weir_model::{engine::Checkpoint, time::Millis};

use crate::{Error, Result, Store, Tx, json_text};

/// How many of a topology's checkpoints are kept for listing. Only the newest still has its files.
const HISTORY: i64 = 20;

/// An engine's checkpoint with what its host needs to resume from it.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Committed {
    pub checkpoint: Checkpoint,
    pub version: i32,
    pub lineage: i64,
    /// The stored name of each of the checkpoint's files.
    pub files: BTreeMap<String, String>,
    /// Results that are bound for Kafka, and may not be there yet.
    pub outboxes: Vec<Outbox>,
    /// Published with them. It follows the clock, so it still grows after the database is restored from a backup.
    pub marker: u64,
}

/// The results of one checkpoint that wait in a file to be published on one Kafka connection.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Outbox {
    pub connection: String,
    /// The stored file that holds the messages.
    pub file: String,
}

/// A checkpoint as it was committed, with whether its outboxes have been published.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct StoredCheckpoint {
    /// Counts a topology's commits, across resets.
    pub sequence: i64,
    pub committed_at: Millis,
    #[sqlx(json)]
    pub body: Committed,
    pub published: bool,
}

/// Numbers a new run. From this commit on, no earlier run can commit.
pub async fn begin_run(tx: &mut Tx, name: &str) -> Result<i64> {
    let sql = "update topologies set run = run + 1 where name = $1 returning run";
    sqlx::query_scalar(sql).bind(name).fetch_optional(&mut **tx).await?.ok_or(Error::Fenced)
}

/// Adds a checkpoint for the newest run. It is false if this one is committed already, as it is when
/// the answer to an earlier attempt was lost.
pub async fn add_checkpoint(tx: &mut Tx, name: &str, run: i64, sequence: i64, body: &Committed) -> Result<bool> {
    sqlx::query(
        "update topologies set high_watermark = greatest(high_watermark, $3) where name = $1 and run = $2 returning 1",
    )
    .bind(name)
    .bind(run)
    .bind(body.checkpoint.watermark)
    .fetch_optional(&mut **tx)
    .await?
    .ok_or(Error::Fenced)?;
    let added = sqlx::query(
        "with trimmed as (delete from checkpoints where topology = $1 and sequence = $2 - $4)
         insert into checkpoints (topology, sequence, body) values ($1, $2, $3::text::json) on conflict do nothing",
    )
    .bind(name)
    .bind(sequence)
    .bind(json_text(body)?)
    .bind(HISTORY)
    .execute(&mut **tx)
    .await?;
    Ok(added.rows_affected() > 0)
}

impl Store {
    pub async fn mark_published(&self, name: &str, sequence: i64) -> Result<()> {
        let sql = "update checkpoints set published = true where topology = $1 and sequence = $2";
        sqlx::query(sql).bind(name).bind(sequence).execute(&self.pool).await?;
        Ok(())
    }

    /// Newest first.
    pub async fn checkpoints(&self, name: &str) -> Result<Vec<StoredCheckpoint>> {
        self.newest_checkpoints(name, HISTORY).await
    }

    pub async fn last_checkpoint(&self, name: &str) -> Result<Option<StoredCheckpoint>> {
        Ok(self.newest_checkpoints(name, 1).await?.pop())
    }

    async fn newest_checkpoints(&self, name: &str, limit: i64) -> Result<Vec<StoredCheckpoint>> {
        let sql = "select * from checkpoints where topology = $1 order by sequence desc limit $2";
        Ok(sqlx::query_as(sql).bind(name).bind(limit).fetch_all(&self.pool).await?)
    }
}
