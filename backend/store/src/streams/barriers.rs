//! Places in a result stream that a mapping passes in all partitions together. One too many does no harm.

use weir_model::engine::is_same_stream;

use crate::{Result, Store};

/// The most barriers kept for each stream. A rewind needs all those among the records that the stream still holds.
const KEPT: i64 = 10_000;

/// A built-in stream or a topic, told apart from an earlier one of its name.
#[derive(Debug, Clone, Copy)]
pub struct Log<'a> {
    pub connection: Option<&'a str>,
    pub stream: &'a str,
    pub identity: &'a str,
}

impl Store {
    /// Stores a barrier, given as one offset for each partition.
    pub async fn add_barrier(&self, log: Log<'_>, offsets: &[i64]) -> Result<()> {
        let sql = "with trimmed as (delete from stream_barriers where connection = $1 and stream = $2 and id <=
                (select id from stream_barriers where connection = $1 and stream = $2 order by id desc offset $5 limit 1))
            insert into stream_barriers (connection, stream, identity, offsets) values ($1, $2, $3, $4)";
        let query = sqlx::query(sql).bind(log.connection.unwrap_or_default()).bind(log.stream).bind(log.identity);
        query.bind(offsets).bind(KEPT).execute(&self.pool).await?;
        Ok(())
    }

    /// Oldest first.
    pub async fn barriers(&self, log: Log<'_>) -> Result<Vec<Vec<i64>>> {
        let sql = "select identity, offsets from stream_barriers where connection = $1 and stream = $2 order by id";
        let query = sqlx::query_as(sql).bind(log.connection.unwrap_or_default()).bind(log.stream);
        let all: Vec<(String, Vec<i64>)> = query.fetch_all(&self.pool).await?;
        Ok(all.into_iter().filter(|(then, _)| is_same_stream(then, log.identity)).map(|(_, offsets)| offsets).collect())
    }
}
