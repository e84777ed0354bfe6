//! The history of metrics, and the exchange of the newest samples between nodes. Bodies are opaque here.

use weir_model::time::Millis;

use crate::{Result, Store};

/// A sample older than this is of a node that has stopped.
const FRESH_MS: Millis = 3000;

/// The points of all series of one subject, over a short span of time.
#[derive(Debug, Clone)]
pub struct MetricBlock {
    pub subject: String,
    pub step: Millis,
    pub start: Millis,
    pub body: Vec<u8>,
}

impl Store {
    pub async fn leave_sample(&self, node: &str, body: &[u8]) -> Result<()> {
        let sql = "insert into latest_samples values ($1, now_ms(), $2)
                   on conflict (node) do update set seen_at = excluded.seen_at, body = excluded.body";
        sqlx::query(sql).bind(node).bind(body).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn other_samples(&self, node: &str) -> Result<Vec<Vec<u8>>> {
        let sql = "select body from latest_samples where node <> $1 and seen_at > now_ms() - $2";
        Ok(sqlx::query_scalar(sql).bind(node).bind(FRESH_MS).fetch_all(&self.pool).await?)
    }

    /// A block replaces an earlier state of itself.
    pub async fn save_metric_blocks(&self, blocks: &[MetricBlock]) -> Result<()> {
        sqlx::query(
            "insert into metric_blocks select * from unnest($1::text[], $2::bigint[], $3::bigint[], $4::bytea[])
             on conflict (subject, step, start) do update set body = excluded.body",
        )
        .bind(blocks.iter().map(|block| block.subject.as_str()).collect::<Vec<_>>())
        .bind(blocks.iter().map(|block| block.step).collect::<Vec<_>>())
        .bind(blocks.iter().map(|block| block.start).collect::<Vec<_>>())
        .bind(blocks.iter().map(|block| block.body.as_slice()).collect::<Vec<_>>())
        .execute(&self.pool)
        .await?;
        Ok(())
    }

    /// The blocks that start from `from` to `to`, oldest first.
    pub async fn metric_blocks(&self, subject: &str, step: Millis, from: Millis, to: Millis) -> Result<Vec<Vec<u8>>> {
        let sql = "select body from metric_blocks where subject = $1 and step = $2 and start between $3 and $4
                   order by start";
        Ok(sqlx::query_scalar(sql).bind(subject).bind(step).bind(from).bind(to).fetch_all(&self.pool).await?)
    }

    pub async fn trim_metric_blocks(&self, step: Millis, before: Millis) -> Result<()> {
        let sql = "delete from metric_blocks where step = $1 and start < $2";
        sqlx::query(sql).bind(step).bind(before).execute(&self.pool).await?;
        Ok(())
    }
}
