//! Copying all of Weir's tables at one moment, and filling a database from such a copy.

use futures::{TryStreamExt, stream::BoxStream};
use serde::{Deserialize, Serialize};
use sqlx::{AssertSqlSafe, Connection, PgConnection, postgres::PgConnectOptions};
use tokio::io::{AsyncRead, AsyncWrite, AsyncWriteExt};
use weir_model::engine::Start;

use crate::{Result, SCHEMA, Store, Tx, connect, delivery, migrate, topologies::StoredCheckpoint};

/// The advisory lock that a backup holds. While it does, no checkpoint file is deleted.
const BACKUP_LOCK: i64 = 0x5745_4952_4241_434b;

/// What a copy of the tables consists of.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Contents {
    /// The last migration that the tables have had.
    pub migration: i64,
    /// Each after those that it refers to.
    pub tables: Vec<String>,
    /// Each sequence's last value.
    pub sequences: Vec<(String, i64)>,
}

/// The database at one moment, for as long as this is held.
pub struct Snapshot(PgConnection);

impl Snapshot {
    /// Migrates nothing, so that a newer binary can back up an older server.
    pub async fn take(options: PgConnectOptions) -> Result<Self> {
        let mut connection = connect(options).await?;
        // The lock comes first: a checkpoint that the snapshot sees is then replaced only while it is held.
        sqlx::query("select pg_advisory_lock_shared($1)").bind(BACKUP_LOCK).execute(&mut connection).await?;
        sqlx::raw_sql("begin isolation level repeatable read read only").execute(&mut connection).await?;
        Ok(Self(connection))
    }

    pub async fn contents(&mut self) -> Result<Contents> {
        let migration = sqlx::query_scalar("select max(version) from _sqlx_migrations").fetch_one(&mut self.0).await?;
        // Unlogged tables are left out, since their rows are of no use after a restart.
        let sql = "select relname::text from pg_class where relnamespace = current_schema()::regnamespace
            and relkind = 'r' and relpersistence = 'p' and relname <> '_sqlx_migrations'";
        let mut rest: Vec<String> = sqlx::query_scalar(sql).fetch_all(&mut self.0).await?;
        let sql = "select conrelid::regclass::text, confrelid::regclass::text from pg_constraint
            where connamespace = current_schema()::regnamespace and contype = 'f' and conrelid <> confrelid";
        let references: Vec<(String, String)> = sqlx::query_as(sql).fetch_all(&mut self.0).await?;
        let mut tables = Vec::new();
        let waits =
            |table: &String, rest: &[String]| references.iter().any(|(from, to)| from == table && rest.contains(to));
        while let Some(ready) = rest.iter().position(|table| !waits(table, &rest)) {
            tables.push(rest.remove(ready));
        }
        tables.append(&mut rest);
        let sql = "select sequencename::text, last_value from pg_sequences where schemaname = current_schema() and last_value is not null";
        Ok(Contents { migration, tables, sequences: sqlx::query_as(sql).fetch_all(&mut self.0).await? })
    }

    /// The last checkpoint of each topology, with the `uid` that names its folder.
    pub async fn checkpoints(&mut self) -> Result<Vec<(String, StoredCheckpoint)>> {
        #[derive(sqlx::FromRow)]
        struct Row {
            uid: String,
            #[sqlx(flatten)]
            checkpoint: StoredCheckpoint,
        }
        let sql = "select uid, c.* from topologies t,
            lateral (select * from checkpoints where topology = t.name order by sequence desc limit 1) c";
        let rows: Vec<Row> = sqlx::query_as(sql).fetch_all(&mut self.0).await?;
        Ok(rows.into_iter().map(|row| (row.uid, row.checkpoint)).collect())
    }

    pub async fn copy_table(&mut self, table: &str, to: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
        let mut rows: BoxStream<'_, _> =
            self.0.copy_out_raw(&format!("copy {} to stdout (format binary)", quoted(table))).await?;
        while let Some(bytes) = rows.try_next().await? {
            to.write_all(&bytes).await.map_err(sqlx::Error::Io)?;
        }
        Ok(to.flush().await.map_err(sqlx::Error::Io)?)
    }
}

fn quoted(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// A database that is being filled from a copy. Nothing in it changes until [`Self::finish`].
pub struct Restoration(PgConnection);

/// What a database holds that a restore would replace.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Occupant {
    Nothing,
    Stopped,
    /// An installation with a node that runs.
    Running,
}

impl Restoration {
    pub async fn begin(options: PgConnectOptions) -> Result<(Self, Occupant)> {
        let mut connection = connect(options).await?;
        let sql = "select to_regclass('nodes') is not null";
        let mut occupant = Occupant::Nothing;
        if sqlx::query_scalar(sql).fetch_one(&mut connection).await? {
            let sql = "select exists (select from pg_stat_activity
                where datname = current_database() and starts_with(application_name, $1))";
            let is_running = sqlx::query_scalar(sql).bind(crate::nodes::APPLICATION).fetch_one(&mut connection).await?;
            occupant = if is_running { Occupant::Running } else { Occupant::Stopped };
        }
        Ok((Self(connection), occupant))
    }

    /// Replaces the tables with those of the copy, which `open` gives by name, and brings them up to date.
    pub async fn finish<R: AsyncRead + Unpin>(
        mut self,
        contents: &Contents,
        open: impl AsyncFn(&str) -> std::io::Result<R>,
    ) -> Result<()> {
        let mut tx = self.0.begin().await?;
        sqlx::raw_sql(AssertSqlSafe(format!("drop schema if exists {SCHEMA} cascade"))).execute(&mut *tx).await?;
        migrate(&mut tx, Some(contents.migration)).await?;
        sqlx::raw_sql("delete from projects").execute(&mut *tx).await?;
        for table in &contents.tables {
            let mut copy = tx.copy_in_raw(&format!("copy {} from stdin (format binary)", quoted(table))).await?;
            copy.read_from(open(table).await.map_err(sqlx::Error::Io)?).await?;
            copy.finish().await?;
        }
        for (sequence, value) in &contents.sequences {
            sqlx::query("select setval($1::regclass, $2)").bind(quoted(sequence)).bind(value).execute(&mut *tx).await?;
        }
        migrate(&mut tx, None).await?;
        // An empty `place` matches no real one, so `notice_restore` sees the restore when the first node starts.
        let sql = "delete from installation; insert into installation values (''); delete from nodes; update work set node = null";
        sqlx::raw_sql(sql).execute(&mut *tx).await?;
        Ok(tx.commit().await?)
    }
}

impl Store {
    /// Whether checkpoint files have to stay for now.
    pub async fn is_being_backed_up(&self) -> Result<bool> {
        let sql = "select exists (select from pg_locks where locktype = 'advisory' and objsubid = 1
            and database = (select oid from pg_database where datname = current_database())
            and (classid::bigint << 32 | objid::bigint) = $1)";
        Ok(sqlx::query_scalar(sql).bind(BACKUP_LOCK).fetch_one(&self.pool).await?)
    }

    /// Says whether the database is a restored copy that no node has run on yet, and if so restarts its mappings. A
    /// copy shows by another OID of the table `mappings`, or by other `files`: a text that identifies the database's
    /// files, where Weir can see them.
    pub async fn notice_restore(&self, files: &str) -> Result<bool> {
        let mut tx = self.begin_joining().await?;
        // Stores remember a mapping's generation. The sequence is moved up to the clock, so that no generation from
        // before a restore is used again.
        let sql = "select setval('delivery_clock', greatest(nextval('delivery_clock'), now_ms()))";
        sqlx::query(sql).execute(&mut *tx).await?;
        let sql = "with old as (delete from installation returning place)
            insert into installation values ('mappings'::regclass::oid || ' ' || $1)
            returning coalesce(place <> (select place from old), false)";
        let is_restored = sqlx::query_scalar(sql).bind(files).fetch_one(&mut *tx).await?;
        if is_restored {
            restart_mappings(&mut tx).await?;
        }
        tx.commit().await?;
        Ok(is_restored)
    }
}

/// After a restore, the stores hold rows that the database has forgotten delivering. A built-in stream will use offsets
/// again that the stores have seen, so its mappings get new ids. Keyed rows are written again, to match what Weir now
/// holds.
async fn restart_mappings(tx: &mut Tx) -> Result<()> {
    let sql = "update mappings set uid = default where document->'from'->>'connection' is null";
    sqlx::query(sql).execute(&mut **tx).await?;
    let sql = "select name from mappings where json_array_length(document->'key') > 0";
    for name in sqlx::query_scalar::<_, String>(sql).fetch_all(&mut **tx).await? {
        delivery::forget(tx, &name, delivery::Forget::Versions).await?;
        delivery::begin_round(tx, &name, Start::Earliest, true).await?;
    }
    Ok(())
}
