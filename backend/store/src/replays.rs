//! Replays. Those of one topology are one piece of work, so they run one at a time, in order.

use sqlx::types::Json;
use weir_model::{
    message::Message,
    replay::{Replay, ReplayProgress, ReplayStatus},
};

use crate::{
    Result, Store, Tx,
    json::{unwrapped, word},
    messages,
    work::{self, Fence, Work},
};

pub const WORK: &str = "replay";
const LISTED: i64 = 200;

/// Reads as JSON the rows that `$changed`, a query or a statement that returns rows of `replays`, gives.
macro_rules! replays {
    ($changed:literal) => {
        concat!(
            "with r as (",
            $changed,
            ") select to_jsonb(r) || jsonb_build_object('project', project)
             from r join topologies t on t.name = r.topology order by id desc"
        )
    };
}

/// Queues a replay. Its id, status, progress and times are the store's to give.
pub async fn add(tx: &mut Tx, replay: &Replay) -> Result<Replay> {
    let Json(added) = sqlx::query_scalar(replays!(
        r#"insert into replays (topology, version, "from", "to", delete_missing, rate, output, created_by, rebuilds)
           values ($1, $2, $3, $4, $5, $6, $7, $8, $9) returning *"#
    ))
    .bind(&replay.topology)
    .bind(replay.version)
    .bind(replay.from)
    .bind(replay.to)
    .bind(replay.delete_missing)
    .bind(replay.rate.map(i64::from))
    .bind(&replay.output)
    .bind(&replay.created_by)
    .bind(replay.rebuilds)
    .fetch_one(&mut **tx)
    .await?;
    work::want(tx, &Work::new(WORK, &replay.topology).project(&replay.project)).await?;
    Ok(added)
}

impl Store {
    /// The newest, of one topology or of all.
    pub async fn replays(&self, topology: Option<&str>) -> Result<Vec<Replay>> {
        let sql = replays!("select * from replays where $1::text is null or topology = $1 order by id desc limit $2");
        Ok(unwrapped(sqlx::query_scalar(sql).bind(topology).bind(LISTED).fetch_all(&self.pool).await?))
    }

    /// Newest first.
    pub async fn unfinished_replays(&self, topology: &str) -> Result<Vec<Replay>> {
        let sql = replays!("select * from replays where topology = $1 and finished_at is null");
        Ok(unwrapped(sqlx::query_scalar(sql).bind(topology).fetch_all(&self.pool).await?))
    }

    pub async fn replay(&self, topology: &str, id: i64) -> Result<Option<Replay>> {
        let sql = replays!("select * from replays where topology = $1 and id = $2");
        Ok(unwrapped(sqlx::query_scalar(sql).bind(topology).bind(id).fetch_all(&self.pool).await?).pop())
    }

    /// Cancels a replay that is queued or running. Gives `None` if it has begun to publish, or has ended.
    pub async fn cancel_replay(&self, id: i64) -> Result<Option<Replay>> {
        let sql = replays!(
            "update replays set status = 'cancelled', finished_at = now()
             where id = $1 and status in ('queued', 'running') returning *"
        );
        Ok(unwrapped(sqlx::query_scalar(sql).bind(id).fetch_all(&self.pool).await?).pop())
    }

    /// Notes how far a replay has come, and gives nothing if it has been cancelled. One that has begun to
    /// publish keeps that status when it runs again, since a cancel would leave it half published.
    pub async fn report_replay(
        &self,
        fence: &Fence,
        id: i64,
        status: ReplayStatus,
        progress: ReplayProgress,
        error: Option<&Message>,
    ) -> Result<Option<Replay>> {
        let mut tx = self.fenced(fence).await?;
        let mut query = sqlx::query_scalar(replays!(
            "update replays set status = case when status = 'publishing' and not $3 then status else $2 end,
               finished_at = case when $3 then now() end, error = $4, read = $5, total = $6, written = $7, deleted = $8,
               error_coded = $9
             where id = $1 and finished_at is null returning *"
        ));
        let (text, coded) = error.map(messages::columns).unzip();
        query = query.bind(id).bind(word(status)).bind(status.is_over()).bind(text);
        for count in [progress.read, progress.total, progress.written, progress.deleted] {
            query = query.bind(count.cast_signed());
        }
        let replay = unwrapped(query.bind(coded.flatten()).fetch_all(&mut *tx).await?).pop();
        tx.commit().await?;
        Ok(replay)
    }
}
