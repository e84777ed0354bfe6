//! Over how many of a Kafka topic's partitions its keys are spread.

use crate::{Result, Store};

impl Store {
    pub async fn key_partitions(&self, cluster: &str, topic: &str) -> Result<Option<u32>> {
        let sql = "select partitions from key_partitions where cluster = $1 and topic = $2";
        let query = sqlx::query_scalar::<_, i32>(sql).bind(cluster).bind(topic);
        Ok(query.fetch_optional(&self.pool).await?.map(i32::unsigned_abs))
    }

    /// Claims `partitions` for the topic, and gives the lowest number that has been claimed for it.
    pub async fn claim_key_partitions(&self, cluster: &str, topic: &str, partitions: u32) -> Result<u32> {
        let sql = "insert into key_partitions as known values ($1, $2, $3)
                   on conflict (cluster, topic) do update set partitions = least(known.partitions, $3)
                   returning partitions";
        let query = sqlx::query_scalar::<_, i32>(sql).bind(cluster).bind(topic).bind(partitions.cast_signed());
        Ok(query.fetch_one(&self.pool).await?.unsigned_abs())
    }

    pub async fn forget_key_partitions(&self, cluster: &str, topic: &str) -> Result<()> {
        let sql = "delete from key_partitions where cluster = $1 and topic = $2";
        sqlx::query(sql).bind(cluster).bind(topic).execute(&self.pool).await?;
        Ok(())
    }
}
