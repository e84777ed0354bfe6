//! The records that a mapping has set aside. Unlike a topology's dead letters they are kept as they
//! were, key and all, to be delivered again. Adding one twice counts it once.

use weir_model::{message::Message, time::Millis};

use super::Round;
use crate::{
    Result, Store,
    dead_letters::{DeadLetterFilter, MAX_BODIES},
    messages::{self, MessageColumns},
};

/// A longer key or value is cut, and comes again only by a rewind.
pub const MAX_LETTER_BYTES: usize = 1 << 20;
const MAX_MESSAGE_BYTES: usize = 2000;

/// A record that a mapping cannot deliver, on its way to being stored as a dead letter.
#[derive(Debug, Clone)]
pub struct Refusal<'a> {
    pub offset: i64,
    pub message: Message,
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
    /// A hash of its key, which a later record that replaces it shares.
    pub identity: Option<i64>,
    pub superseded: bool,
}

/// A mapping's dead letter as it is stored.
#[derive(Debug, Clone, sqlx::FromRow)]
pub struct RefusedRecord {
    pub id: i64,
    pub at: Millis,
    pub partition: i32,
    pub offset: i64,
    #[sqlx(flatten, try_from = "MessageColumns")]
    pub message: Message,
    pub key: Option<Vec<u8>>,
    pub value: Option<Vec<u8>>,
    pub superseded: bool,
    /// Numbers the retry that it waits for, if it waits for one.
    pub ticket: Option<i64>,
}

impl Store {
    /// Stores refused records as dead letters, and gives how many of them were not stored already.
    pub async fn refuse(&self, round: &Round, partition: u32, refusals: &[Refusal<'_>]) -> Result<u64> {
        fn kept(part: Option<&[u8]>) -> Option<&[u8]> {
            part.map(|bytes| &bytes[..bytes.len().min(MAX_LETTER_BYTES)])
        }
        let cut = |it: &Refusal<'_>| [it.key, it.value].iter().flatten().any(|part| part.len() > MAX_LETTER_BYTES);
        let columns = |it: &Refusal<'_>| messages::columns(&messages::cut(it.message.clone(), MAX_MESSAGE_BYTES));
        let (worded, coded): (Vec<_>, Vec<_>) = refusals.iter().map(columns).unzip();
        let mut tx = self.in_round(round).await?;
        let added: i64 = sqlx::query_scalar(
            r#"with added as (
                 insert into mapping_dead_letters as l
                   (mapping, partition, "offset", message, key, value, cut, identity, superseded, message_coded)
                 select $1, $2, * from unnest($3, $4, $5, $6, $7, $8, $9, $10)
                 on conflict (mapping, partition, "offset") do update
                   set message = excluded.message, message_coded = excluded.message_coded,
                     superseded = l.superseded or excluded.superseded, ticket = null
                 returning xmax = 0 as new),
               counted as (select count(*) from added where new)
               update mapping_partitions set refused = refused + count from counted
               where mapping = $1 and partition = $2 returning count"#,
        )
        .bind(round.name())
        .bind(partition.cast_signed())
        .bind(refusals.iter().map(|it| it.offset).collect::<Vec<_>>())
        .bind(worded)
        .bind(refusals.iter().map(|it| kept(it.key)).collect::<Vec<_>>())
        .bind(refusals.iter().map(|it| kept(it.value)).collect::<Vec<_>>())
        .bind(refusals.iter().map(cut).collect::<Vec<_>>())
        .bind(refusals.iter().map(|it| it.identity).collect::<Vec<_>>())
        .bind(refusals.iter().map(|it| it.superseded).collect::<Vec<_>>())
        .bind(coded)
        .fetch_one(&mut *tx)
        .await?;
        sqlx::query(
            "delete from mapping_dead_letters where id in (
               select id from mapping_dead_letters where mapping = $1 and id <=
                 (select id from mapping_dead_letters where mapping = $1 order by id desc offset $2 limit 1)
               for update skip locked)",
        )
        .bind(round.name())
        .bind(MAX_BODIES as i64)
        .execute(&mut *tx)
        .await?;
        tx.commit().await?;
        Ok(added.unsigned_abs())
    }

    /// Marks the letters that come before one of these records with the same identity. Says whether any
    /// letter is left that a later record could supersede.
    pub async fn supersede(&self, round: &Round, partition: u32, records: &[(i64, i64)]) -> Result<bool> {
        let (identities, offsets): (Vec<i64>, Vec<i64>) = records.iter().copied().unzip();
        let mut tx = self.in_round(round).await?;
        let open = sqlx::query_scalar(
            r#"with open as (select * from mapping_dead_letters
                             where mapping = $1 and partition = $2 and identity is not null and not superseded),
               marked as (update mapping_dead_letters set superseded = true where id in (
                 select id from open join unnest($3, $4) later(identity, at) using (identity) where "offset" < later.at))
               select exists (select from open)"#,
        );
        let open = open.bind(round.name()).bind(partition.cast_signed()).bind(identities).bind(offsets);
        let open = open.fetch_one(&mut *tx).await?;
        tx.commit().await?;
        Ok(open)
    }

    /// Newest first, each cut to `bytes`.
    pub async fn refused_records(
        &self,
        name: &str,
        filter: &DeadLetterFilter,
        limit: u32,
        bytes: usize,
    ) -> Result<Vec<RefusedRecord>> {
        let sql = r#"select id, at, partition, "offset", message, substr(key, 1, $4) as key, substr(value, 1, $4) as value,
                       message_coded, superseded, ticket
                     from mapping_dead_letters where mapping = $1 and ($2::bigint is null or id < $2)
                       and ($5::text is null or message ~* $5 or encode(coalesce(value, key), 'escape') ~* $5)
                     order by id desc limit $3"#;
        let query = sqlx::query_as(sql).bind(name).bind(filter.before).bind(i64::from(limit)).bind(bytes as i32);
        let query = query.bind(filter.pattern());
        Ok(query.fetch_all(&self.pool).await?)
    }

    /// How many letters a mapping has, and how many of them wait for a retry.
    pub async fn count_refused(&self, name: &str) -> Result<(i64, i64)> {
        let sql = "select count(*), count(ticket) from mapping_dead_letters where mapping = $1";
        Ok(sqlx::query_as(sql).bind(name).fetch_one(&self.pool).await?)
    }

    /// The next letters to retry, which all have one ticket, in order.
    pub async fn next_retries(&self, name: &str, partition: u32, limit: usize) -> Result<Vec<RefusedRecord>> {
        let sql = r#"with waiting as not materialized (select * from mapping_dead_letters where mapping = $1 and partition = $2)
                     select * from waiting where ticket = (select min(ticket) from waiting) order by "offset" limit $3"#;
        Ok(sqlx::query_as(sql)
            .bind(name)
            .bind(partition.cast_signed())
            .bind(limit as i64)
            .fetch_all(&self.pool)
            .await?)
    }

    /// Removes those of the letters that were not refused again, and gives their number.
    pub async fn finish_retries(
        &self,
        round: &Round,
        partition: u32,
        ticket: i64,
        ids: &[i64],
        delivered: u64,
    ) -> Result<u64> {
        let mut tx = self.in_round(round).await?;
        let removed: i64 = sqlx::query_scalar(
            "with gone as (delete from mapping_dead_letters where id = any($3) and ticket = $4 returning id),
             counted as (select count(*) from gone)
             update mapping_partitions set delivered = delivered + $5, refused = greatest(refused - count, 0)
             from counted where mapping = $1 and partition = $2 returning count",
        )
        .bind(round.name())
        .bind(partition.cast_signed())
        .bind(ids)
        .bind(ticket)
        .bind(delivered.cast_signed())
        .fetch_one(&mut *tx)
        .await?;
        tx.commit().await?;
        Ok(removed.unsigned_abs())
    }

    /// Asks for a retry of every letter that is whole and behind its partition's position, and gives their number.
    pub async fn request_retries(&self, name: &str) -> Result<u64> {
        let mut tx = self.begin().await?;
        let revision = super::revise(&mut tx, name).await?;
        let asked = sqlx::query(
            r#"update mapping_dead_letters l set ticket = $2 from mapping_partitions p
               where l.mapping = $1 and (p.mapping, p.partition) = (l.mapping, l.partition)
                 and "offset" < next_offset and ticket is null and not cut"#,
        );
        let asked = asked.bind(name).bind(revision).execute(&mut *tx).await?;
        tx.commit().await?;
        Ok(asked.rows_affected())
    }
}
