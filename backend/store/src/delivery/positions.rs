//! What the holder of a mapping writes as it delivers.

use serde::{Deserialize, Serialize};
use weir_model::mapping::{DeliveryProgress, MappingState};

use super::owner;
use crate::{Error, Result, Store, Tx, json_text, streams, work::Fence};

/// The right to commit: a lease on the mapping, and the round in which it was read.
#[derive(Debug, Clone)]
pub struct Round {
    pub fence: Fence,
    pub number: i64,
}

impl Round {
    pub fn name(&self) -> &str {
        &self.fence.name
    }
}

/// How a mapping is doing, as its holder last said.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct DeliveryReport {
    pub state: MappingState,
    pub progress: DeliveryProgress,
}

/// How far a mapping has come in one partition.
#[derive(Debug, Clone, Copy, sqlx::FromRow)]
pub struct PartitionPosition {
    pub next_offset: Option<i64>,
    pub delivered: i64,
    pub refused: i64,
}

impl Store {
    pub(super) async fn in_round(&self, round: &Round) -> Result<Tx> {
        let mut tx = self.fenced(&round.fence).await?;
        let current = sqlx::query("select from mappings where name = $1 and round = $2 for key share");
        current.bind(round.name()).bind(round.number).fetch_optional(&mut *tx).await?.ok_or(Error::Fenced)?;
        Ok(tx)
    }

    /// By partition.
    pub async fn positions(&self, name: &str) -> Result<Vec<PartitionPosition>> {
        let sql = "select * from mapping_partitions where mapping = $1 order by partition";
        Ok(sqlx::query_as(sql).bind(name).fetch_all(&self.pool).await?)
    }

    /// Gives a partition of the stream `identity` its first position in this round. If records are
    /// written `anew`, those that were refused from there on come again too, and their letters go.
    pub async fn place(&self, round: &Round, identity: &str, partition: u32, offset: i64, anew: bool) -> Result<()> {
        let mut tx = self.in_round(round).await?;
        sqlx::query(
            r#"with known as (update mappings set stream_identity = $4 where name = $1),
               gone as (delete from mapping_dead_letters where $5 and mapping = $1 and partition = $2 and "offset" >= $3
                        returning id),
               stay as (select from mapping_dead_letters where mapping = $1 and partition = $2 and "offset" < $3)
               insert into mapping_partitions as p values ($1, $2, $3) on conflict (mapping, partition) do update
               set next_offset = $3, refused = case when exists (select from gone) and not exists (select from stay) then 0
                                                    else greatest(p.refused - (select count(*) from gone), 0) end"#,
        )
        .bind(round.name())
        .bind(partition.cast_signed())
        .bind(offset)
        .bind(identity)
        .bind(anew)
        .execute(&mut *tx)
        .await?;
        Ok(tx.commit().await?)
    }

    pub async fn advance(&self, round: &Round, partition: u32, next_offset: i64, delivered: u64) -> Result<()> {
        let mut tx = self.in_round(round).await?;
        sqlx::query(
            "update mapping_partitions set next_offset = $3, delivered = delivered + $4
             where mapping = $1 and partition = $2 and next_offset < $3",
        )
        .bind(round.name())
        .bind(partition.cast_signed())
        .bind(next_offset)
        .bind(delivered.cast_signed())
        .execute(&mut *tx)
        .await?;
        Ok(tx.commit().await?)
    }

    /// Says how the mapping is doing at `revision`, and lets a built-in `stream` forget what it has delivered.
    pub async fn report_mapping(
        &self,
        round: &Round,
        revision: i64,
        report: &DeliveryReport,
        stream: Option<i64>,
    ) -> Result<()> {
        let mut tx = self.in_round(round).await?;
        let update = sqlx::query("update mappings set applied = $2, report = $3::text::json where name = $1");
        update.bind(round.name()).bind(revision).bind(json_text(report)?).execute(&mut *tx).await?;
        if let Some(stream) = stream {
            let offsets: Vec<i64> = report.progress.partitions.iter().map(|partition| partition.offset).collect();
            streams::hold(&mut tx, &owner(round.name()), stream, &offsets).await?;
        }
        Ok(tx.commit().await?)
    }

    /// Keeps the stream's identity up to date. That of a topic without an id changes as its records come and expire.
    pub async fn note_identity(&self, round: &Round, identity: &str) -> Result<()> {
        let mut tx = self.in_round(round).await?;
        let sql = "update mappings set stream_identity = $2 where name = $1 and $2 not in ('', stream_identity)";
        sqlx::query(sql).bind(round.name()).bind(identity).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    pub async fn save_inferred(&self, round: &Round, columns: &impl Serialize) -> Result<()> {
        let mut tx = self.in_round(round).await?;
        let update = sqlx::query("update mappings set inferred = $2::text::json where name = $1");
        update.bind(round.name()).bind(json_text(columns)?).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Forgets the versions of keys whose rows have been deleted, so that any result may stand there next.
    pub async fn forget_versions(&self, round: &Round, keys: &[&[u8]]) -> Result<()> {
        let mut tx = self.in_round(round).await?;
        let sql = "delete from mapping_versions
            where mapping = $1 and key in (select substr(sha256(key), 1, 16) from unnest($2::bytea[]) key)";
        sqlx::query(sql).bind(round.name()).bind(keys).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }

    /// Keeps for each mapping the versions of the `most` keys that were raised last.
    pub async fn trim_versions(&self, most: i64) -> Result<()> {
        let sql = "delete from mapping_versions where (mapping, key) in (
            select mapping, key
            from (select mapping from mapping_versions group by mapping having count(*) > $1) crowded,
                lateral (select key from mapping_versions where mapping = crowded.mapping order by raised_at desc offset $1) old)";
        sqlx::query(sql).bind(most).execute(&self.pool).await?;
        Ok(())
    }

    /// Raises the version of each of these keys, which differ, and gives what each had before.
    pub async fn raise_versions(&self, round: &Round, keys: &[&[u8]], versions: &[i64]) -> Result<Vec<Option<i64>>> {
        let mut tx = self.in_round(round).await?;
        let before = sqlx::query_scalar(
            "with given as (select substr(sha256(key), 1, 16) as key, version, n from unnest($2, $3) with ordinality u(key, version, n)),
             raised as (insert into mapping_versions as v select $1, key, version, (select now_ms()) from given
                        on conflict (mapping, key) do update set version = excluded.version, raised_at = excluded.raised_at
                where v.version < excluded.version)
             select v.version from given left join mapping_versions v on v.mapping = $1 and v.key = given.key order by n",
        );
        let before = before.bind(round.name()).bind(keys).bind(versions).fetch_all(&mut *tx).await?;
        tx.commit().await?;
        Ok(before)
    }
}
