//! Sink mappings and how far each has delivered.

mod batches;
mod dead_letters;
mod positions;

use serde_json::Value;
use weir_model::{engine::Start, mapping::Mapping};

pub use self::{dead_letters::*, positions::*};
use crate::{
    Result, Store, Tx, deletions, json_text,
    nodes::LEASE_MS,
    streams, teams,
    work::{self, Work},
};

/// The kind of work that a mapping is.
pub const WORK: &str = "mapping";

/// A mapping as it is stored, with where it is in its stream and its holder's last report.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct SavedMapping {
    pub name: String,
    /// Names the mapping to its store. It changes when the mapping gets another stream or target.
    pub uid: String,
    #[sqlx(json, rename = "document")]
    pub mapping: Mapping,
    pub paused: bool,
    /// Grows with each change that the holder has to follow.
    pub revision: i64,
    /// Grows each time that the mapping begins again at `start`, as after a rewind.
    pub round: i64,
    #[sqlx(json)]
    pub start: Start,
    /// The last round in which records were to be written anew.
    pub generation: i64,
    pub stream_identity: String,
    pub inferred: Option<Value>,
    /// The revision that its holder has last reported on.
    pub applied: i64,
    #[sqlx(json(nullable))]
    pub report: Option<DeliveryReport>,
    /// Whether a living node holds it. If none does, its report is stale.
    pub held: bool,
}

/// What a change makes the mapping forget.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Forget {
    Nothing,
    /// Which version of each key it has written.
    Versions,
    /// All that it knows of its stream and its store. It starts from the earliest record.
    Everything,
}

macro_rules! select_mappings {
    ($rest:literal) => {
        concat!(
            "select *, exists (select from work w join nodes n on n.id = w.node
                               where w.kind = 'mapping' and w.name = m.name and n.seen_at > (select now_ms()) - $1) as held
             from mappings m ",
            $rest
        )
    };
}

/// The name under which a mapping holds a stream.
pub fn owner(mapping: &str) -> String {
    format!("{WORK}/{mapping}")
}

/// Tells the holder that the mapping has changed, and gives its new revision.
async fn revise(tx: &mut Tx, name: &str) -> Result<i64> {
    let sql = "update mappings set revision = nextval('delivery_clock') where name = $1 returning revision, project";
    let (revision, project): (i64, String) = sqlx::query_as(sql).bind(name).fetch_one(&mut **tx).await?;
    work::want(tx, &Work::new(WORK, name).project(&project)).await?;
    Ok(revision)
}

pub(crate) async fn begin_round(tx: &mut Tx, name: &str, start: Start, anew: bool) -> Result<()> {
    let sql = "update mappings set round = next, start = $2::text::json, generation = case when $3 then next else generation end
               from nextval('delivery_clock') next where name = $1";
    sqlx::query(sql).bind(name).bind(json_text(&start)?).bind(anew).execute(&mut **tx).await?;
    // A separate statement, so that its snapshot has all that the last round committed while the update above waited.
    let sql = "with held as (update stream_readers set offsets = '{}' where reader = $2)
               update mapping_partitions set next_offset = null where mapping = $1";
    sqlx::query(sql).bind(name).bind(owner(name)).execute(&mut **tx).await?;
    Ok(())
}

pub(crate) async fn forget(tx: &mut Tx, name: &str, what: Forget) -> Result<()> {
    if what == Forget::Everything {
        begin_round(tx, name, Start::Earliest, true).await?;
        // Stores know a record by the mapping's `uid` and its offset, and another stream uses the same offsets again.
        let sql = "with letters as (delete from mapping_dead_letters where mapping = $1),
                   positions as (delete from mapping_partitions where mapping = $1)
                   update mappings set uid = default, stream_identity = '', inferred = null, report = null where name = $1";
        sqlx::query(sql).bind(name).execute(&mut **tx).await?;
    }
    if what >= Forget::Versions {
        sqlx::query("delete from mapping_versions where mapping = $1").bind(name).execute(&mut **tx).await?;
    }
    Ok(())
}

impl Store {
    pub async fn mappings(&self) -> Result<Vec<SavedMapping>> {
        Ok(sqlx::query_as(select_mappings!("order by name")).bind(LEASE_MS).fetch_all(&self.pool).await?)
    }

    pub async fn mapping(&self, name: &str) -> Result<Option<SavedMapping>> {
        Ok(sqlx::query_as(select_mappings!("where name = $2"))
            .bind(LEASE_MS)
            .bind(name)
            .fetch_optional(&self.pool)
            .await?)
    }

    /// Saves a mapping and has it forget `what`. If it reads the built-in `stream`, that keeps the records which the
    /// mapping has yet to deliver.
    pub async fn save_mapping(&self, name: &str, mapping: &Mapping, stream: Option<i64>, what: Forget) -> Result<()> {
        let mut tx = self.begin().await?;
        teams::ensure_project(&mut tx, &mapping.project).await?;
        let sql = "insert into mappings (name, project, document) values ($1, $2, $3::text::json)
                   on conflict (name) do update set project = $2, document = excluded.document";
        sqlx::query(sql).bind(name).bind(&mapping.project).bind(json_text(mapping)?).execute(&mut *tx).await?;
        forget(&mut tx, name, what).await?;
        if what == Forget::Everything {
            streams::release(&mut tx, &owner(name)).await?;
            if let Some(stream) = stream {
                streams::hold(&mut tx, &owner(name), stream, &[]).await?;
            }
        }
        revise(&mut tx, name).await?;
        Ok(tx.commit().await?)
    }

    pub async fn delete_mapping(&self, name: &str) -> Result<()> {
        let mut tx = self.begin().await?;
        work::unwant(&mut tx, WORK, name).await?;
        let delete = sqlx::query_scalar::<_, String>("delete from mappings where name = $1 returning project");
        if let Some(project) = delete.bind(name).fetch_optional(&mut *tx).await? {
            deletions::note(&mut tx, WORK, name, &project).await?;
        }
        streams::release(&mut tx, &owner(name)).await?;
        Ok(tx.commit().await?)
    }

    pub async fn set_mapping_paused(&self, name: &str, paused: bool) -> Result<()> {
        let mut tx = self.begin().await?;
        sqlx::query("update mappings set paused = $2 where name = $1")
            .bind(name)
            .bind(paused)
            .execute(&mut *tx)
            .await?;
        revise(&mut tx, name).await?;
        Ok(tx.commit().await?)
    }

    /// Goes on from `start`. Unless records are to be written `anew`, a store may pass over those that it has.
    pub async fn rewind_mapping(&self, name: &str, start: Start, anew: bool) -> Result<()> {
        let mut tx = self.begin().await?;
        begin_round(&mut tx, name, start, anew).await?;
        revise(&mut tx, name).await?;
        Ok(tx.commit().await?)
    }

    /// Has whoever holds the mapping go back to `offset`, unless it has been started anew since it was `saved`.
    pub async fn deliver_again(&self, saved: &SavedMapping, partition: u32, offset: i64) -> Result<()> {
        let mut tx = self.begin().await?;
        let sql = "update mappings set round = nextval('delivery_clock') where uid = $1 and generation = $2";
        if sqlx::query(sql).bind(&saved.uid).bind(saved.generation).execute(&mut *tx).await?.rows_affected() > 0 {
            let sql = "with held as (update stream_readers set offsets = '{}' where reader = $2)
                update mapping_partitions set next_offset = $4 where mapping = $1 and partition = $3 and next_offset > $4";
            let query = sqlx::query(sql).bind(&saved.name).bind(owner(&saved.name));
            query.bind(partition.cast_signed()).bind(offset).execute(&mut *tx).await?;
            revise(&mut tx, &saved.name).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Starts a mapping again from the earliest record, after its stream was replaced by another of the same name.
    pub async fn restart_mapping(&self, round: &Round) -> Result<()> {
        let mut tx = self.in_round(round).await?;
        forget(&mut tx, round.name(), Forget::Everything).await?;
        revise(&mut tx, round.name()).await?;
        Ok(tx.commit().await?)
    }

    /// The documents of the topologies with an output to a stream: the deployed version of one that
    /// is not stopped, else the newest. Those that are not stopped come first. One that is neither in the reader's
    /// `project` nor in the stream's counts only once a deploy has allowed it the stream.
    pub async fn writers_of(&self, stream: &str, connection: Option<&str>, project: &str) -> Result<Vec<Value>> {
        let sql = "with owner as (select project from streams where name = $1 and $2::text is null
                union select project from connections where name = $2)
            select document from topologies t join topology_versions v on v.topology = name and v.version =
                case when wanted = 'stopped' then t.version else (deployment->>'version')::int end
            where strpos(document::text, $1) > 0
                and (project = $3 or exists (select from owner where owner.project = t.project or deployment is not null))
            order by wanted = 'stopped', name";
        let query = sqlx::query_scalar(sql).bind(stream).bind(connection).bind(project);
        let mut documents: Vec<Value> = query.fetch_all(&self.pool).await?;
        let writes = |node: &Value| {
            node["type"] == "output" && node["stream"] == stream && node["connection"].as_str() == connection
        };
        documents.retain(|document| document["nodes"].as_array().is_some_and(|nodes| nodes.iter().any(writes)));
        Ok(documents)
    }

    /// Changes whenever a topology is saved, deployed, stopped or deleted, and when a stream gets a barrier.
    pub async fn topologies_stamp(&self) -> Result<i64> {
        let sql = "select coalesce(sum(hashtext(uid || ' ' || version || ' ' || generation)), 0)
            + (select coalesce(max(id), 0) from stream_barriers) from topologies";
        Ok(sqlx::query_scalar(sql).fetch_one(&self.pool).await?)
    }
}
