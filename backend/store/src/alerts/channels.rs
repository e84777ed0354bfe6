//! Channels, whose documents are sealed, and the messages that wait for them.

use std::time::Duration;

use weir_model::{alert::Alert, message::Message};

use crate::{
    Result, Store, Tx, json_text,
    messages::{self, ErrorColumns},
};

/// Past this a channel's oldest messages give way.
const MAX_PENDING: i64 = 1000;
/// The most alerts that go in one message.
const MAX_MERGED: i64 = 100;

/// A channel's encrypted document, with how its messages are faring.
#[derive(sqlx::FromRow)]
pub struct StoredChannel {
    pub name: String,
    pub sealed: Vec<u8>,
    #[sqlx(flatten, try_from = "ErrorColumns")]
    pub error: Option<Message>,
    pub pending: i64,
}

/// The oldest alerts that wait for one channel.
#[derive(sqlx::FromRow)]
pub struct Notifications {
    pub channel: String,
    pub sealed: Vec<u8>,
    pub ids: Vec<i64>,
    #[sqlx(json)]
    pub alerts: Vec<Alert>,
    /// How often the first has been tried.
    pub attempts: i32,
}

pub async fn enqueue(tx: &mut Tx, channel: &str, alert: &Alert) -> Result<()> {
    let sql = "with dropped as (delete from notifications where channel = $1 and id <=
                 (select id from notifications where channel = $1 order by id desc offset $3 - 1 limit 1))
               insert into notifications (channel, alert) select name, $2::text::json from channels where name = $1";
    sqlx::query(sql).bind(channel).bind(json_text(alert)?).bind(MAX_PENDING).execute(&mut **tx).await?;
    Ok(())
}

impl Store {
    pub async fn channels(&self) -> Result<Vec<StoredChannel>> {
        let sql = "select *, (select count(*) from notifications where channel = name) as pending
                   from channels order by name";
        Ok(sqlx::query_as(sql).fetch_all(&self.pool).await?)
    }

    /// Saves a channel, clears its error, and makes its waiting notifications due at once.
    pub async fn save_channel(&self, name: &str, sealed: &[u8]) -> Result<()> {
        let sql = "with hurried as (update notifications set due_at = now(), attempts = 0 where channel = $1)
                   insert into channels values ($1, $2)
                   on conflict (name) do update set sealed = $2, error = null, error_coded = null";
        sqlx::query(sql).bind(name).bind(sealed).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn delete_channel(&self, name: &str) -> Result<()> {
        sqlx::query("delete from channels where name = $1").bind(name).execute(&self.pool).await?;
        Ok(())
    }

    /// For each channel whose oldest alert is due.
    pub async fn due_notifications(&self) -> Result<Vec<Notifications>> {
        let sql = "select name as channel, sealed, ids, alerts, attempts from channels,
                     lateral (select attempts, due_at from notifications where channel = name order by id limit 1) oldest,
                     lateral (select array_agg(id order by id) as ids, json_agg(alert order by id) as alerts
                       from (select * from notifications where channel = name order by id limit $1) first) waiting
                   where due_at <= now()";
        Ok(sqlx::query_as(sql).bind(MAX_MERGED).fetch_all(&self.pool).await?)
    }

    /// Notes an attempt. Without `retry_after` these notifications are done with.
    pub async fn attempted(
        &self,
        channel: &str,
        ids: &[i64],
        error: Option<&Message>,
        retry_after: Option<Duration>,
    ) -> Result<()> {
        let sql = "with noted as (update channels set error = $3, error_coded = $5 where name = $2),
                     done as (delete from notifications where id = any($1) and $4::float8 is null)
                   update notifications set attempts = attempts + 1, due_at = now() + $4 * interval '1 s'
                   where id = any($1) and $4 is not null";
        let (text, coded) = error.map(messages::columns).unzip();
        let query = sqlx::query(sql).bind(ids).bind(channel).bind(text);
        query.bind(retry_after.map(|wait| wait.as_secs_f64())).bind(coded.flatten()).execute(&self.pool).await?;
        Ok(())
    }
}
