//! The last batch that a mapping has sent to a store which knows a batch by its name.

use weir_model::mapping::SentBatch;

use super::Round;
use crate::{Result, Store};

impl Store {
    /// The last batch noted for this lane under this `uid`, or an empty one if there is none.
    pub async fn sent_batch(&self, name: &str, uid: &str, lane: i32) -> Result<SentBatch> {
        let sql = "select generation, first_offset, end_offset from mapping_batches
            where mapping = $1 and uid = $2 and lane = $3";
        let found = sqlx::query_as(sql).bind(name).bind(uid).bind(lane).fetch_optional(&self.pool).await?;
        let (generation, first_offset, end_offset) = found.unwrap_or_default();
        Ok(SentBatch { generation, first_offset, end_offset })
    }

    pub async fn note_batch(&self, round: &Round, uid: &str, lane: i32, batch: SentBatch) -> Result<()> {
        let mut tx = self.in_round(round).await?;
        let sql = "insert into mapping_batches values ($1, $2, $3, $4, $5, $6) on conflict (mapping, lane)
            do update set uid = $3, generation = $4, first_offset = $5, end_offset = $6";
        let note = sqlx::query(sql).bind(round.name()).bind(lane).bind(uid).bind(batch.generation);
        note.bind(batch.first_offset).bind(batch.end_offset).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }
}
