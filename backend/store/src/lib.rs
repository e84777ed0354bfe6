//! All SQL on Weir's own Postgres. What stands alone is a method of [`Store`]; what must commit
//! together with something else is a function that takes a [`Tx`].

pub mod alerts;
pub mod audit;
pub mod backup;
pub mod connections;
pub mod dead_letters;
mod deletions;
pub mod delivery;
pub mod drafts;
mod json;
mod key_partitions;
mod messages;
pub mod metrics;
pub mod nodes;
pub mod reconciliations;
pub mod replays;
pub mod signals;
pub mod streams;
pub mod teams;
pub mod topologies;
pub mod variables;
pub mod work;

use std::{borrow::Cow, time::Duration};

pub use sqlx::postgres::PgConnectOptions;
use sqlx::{AssertSqlSafe, ConnectOptions, Connection, PgConnection, PgPool, Postgres, postgres::PgPoolOptions};
use weir_model::{
    conceal::concealed,
    fault::Fault,
    message::{Message, Worded, message},
};

/// Weir's tables have a schema of their own, so the database may hold other tables too.
const SCHEMA: &str = "weir";
const MAX_CONNECTIONS: u32 = 16;
const RESERVED_CONNECTIONS: u32 = 2;
const CONNECT_TIMEOUT: Duration = Duration::from_secs(5);

/// A transaction on Weir's database.
pub type Tx = sqlx::Transaction<'static, Postgres>;
/// The result of a query.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why a query failed or was refused.
#[derive(Debug, thiserror::Error)]
#[error("{}", self.message())]
pub enum Error {
    Database {
        kind: ErrorKind,
        message: Message,
    },
    Fenced,
    /// The stream of this name is at its ceiling.
    Full(String),
    Damaged(Message),
}

impl Worded for Error {
    fn message(&self) -> Message {
        match self {
            Self::Database { message, .. } | Self::Damaged(message) => message.clone(),
            Self::Fenced => message!("lease-lost"),
            Self::Full(name) => message!("stream-at-ceiling", name),
        }
    }
}

/// What kind of thing went wrong in the database.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ErrorKind {
    /// A value that Postgres cannot hold.
    Unstorable,
    Constraint,
    /// A statement that does not fit the tables.
    Statement,
    /// Postgres is starting or stopping.
    NotReady,
    Unavailable,
}

impl From<sqlx::Error> for Error {
    fn from(cause: sqlx::Error) -> Self {
        let refusal = cause.as_database_error();
        let code = refusal.and_then(|refusal| refusal.code()).unwrap_or_default();
        let (kind, what) = match code.get(..2) {
            Some("22" | "54") => (ErrorKind::Unstorable, message!("database-cannot-hold")),
            Some("23") => (ErrorKind::Constraint, message!("changed-at-same-time")),
            Some("42") => (ErrorKind::Statement, message!("database-refused-statement")),
            _ if code == "57P03" => (ErrorKind::NotReady, message!("database-not-ready")),
            _ => (ErrorKind::Unavailable, message!("database-unavailable")),
        };
        let cause = refusal.map_or_else(|| cause.to_string(), |refusal| refusal.message().to_owned());
        Self::Database { kind, message: concealed(what, cause) }
    }
}

impl From<Error> for Fault {
    fn from(error: Error) -> Self {
        match error {
            Error::Database { .. } | Error::Full(_) => Self::Transient(error.message()),
            Error::Fenced | Error::Damaged(_) => Self::Permanent(error.message()),
        }
    }
}

/// A pool of connections to Weir's database. It is cheap to clone.
#[derive(Clone)]
pub struct Store {
    pool: PgPool,
}

impl Store {
    /// Connects as the node `node_id`, and brings the tables up to date.
    pub async fn open(options: PgConnectOptions, node_id: &str) -> Result<Self> {
        let mut connection = connect(options.clone()).await?;
        migrate(&mut connection, None).await?;
        connection.close().await?;
        let options = in_schema(options);
        Ok(Self::pooled(options.application_name(&format!("{}{node_id}", nodes::APPLICATION)), MAX_CONNECTIONS))
    }

    /// A handle with connections of its own, for what must go on while all the others wait for a lock.
    pub fn reserved(&self) -> Self {
        Self::pooled((*self.pool.connect_options()).clone(), RESERVED_CONNECTIONS)
    }

    fn pooled(options: PgConnectOptions, connections: u32) -> Self {
        let pool = PgPoolOptions::new().max_connections(connections).acquire_timeout(CONNECT_TIMEOUT);
        Self { pool: pool.connect_lazy_with(options) }
    }

    pub async fn begin(&self) -> Result<Tx> {
        Ok(self.pool.begin().await?)
    }

    /// Waits for the lock of this name, which all nodes share. It is held until the transaction is dropped.
    pub async fn lock(&self, name: &str) -> Result<Tx> {
        let mut tx = self.begin().await?;
        sqlx::query("select pg_advisory_xact_lock(hashtextextended($1, 0))").bind(name).execute(&mut *tx).await?;
        Ok(tx)
    }

    pub async fn ping(&self) -> Result<()> {
        sqlx::query("select").execute(&self.pool).await?;
        Ok(())
    }

    /// Makes a database on the server, owned by a plain user of the same name, unless it is there.
    pub async fn ensure_database(server: &PgConnectOptions, name: &'static str) -> Result<()> {
        let mut connection = server.clone().database("postgres").connect().await?;
        ensure_owned_database(&mut connection, name).await?;
        Ok(connection.close().await?)
    }

    /// Makes a database beside Weir's own, with a user of the same name who has no rights on Weir's tables.
    /// Gives that name and a new password, once the server has been seen to take them.
    pub async fn demo_database(&self) -> Result<(String, String)> {
        let mut connection = self.pool.acquire().await?;
        let sql =
            "select 'weir_demo_' || oid, gen_random_uuid()::text from pg_database where datname = current_database()";
        let (name, password): (String, String) = sqlx::query_as(sql).fetch_one(&mut *connection).await?;
        ensure_owned_database(&mut connection, &name).await?;
        sqlx::raw_sql(AssertSqlSafe(format!("alter user {name} password '{password}'")))
            .execute(&mut *connection)
            .await?;
        let login = (*self.pool.connect_options()).clone().username(&name).password(&password).database(&name);
        login.connect().await?.close().await?;
        Ok((name, password))
    }
}

fn in_schema(options: PgConnectOptions) -> PgConnectOptions {
    options.options([("search_path", SCHEMA), ("client_min_messages", "warning")]).disable_statement_logging()
}

/// Opens one connection without the pool, which would retry until its timeout and then hide the cause.
async fn connect(options: PgConnectOptions) -> Result<PgConnection> {
    let silent = |_| sqlx::Error::Io(std::io::ErrorKind::TimedOut.into());
    Ok(tokio::time::timeout(CONNECT_TIMEOUT * 4, in_schema(options).connect()).await.map_err(silent)??)
}

/// Brings the tables up to the migration `target`, or else up to date.
async fn migrate(connection: &mut PgConnection, target: Option<i64>) -> Result<()> {
    let mut migrator = sqlx::migrate!("../../migrations");
    if target.is_some_and(|target| !migrator.version_exists(target)) {
        return Err(Error::Damaged(message!("tables-from-later-release")));
    }
    migrator.create_schema(SCHEMA);
    Ok(migrator.run_direct(target, connection, false).await.map_err(sqlx::Error::from)?)
}

async fn ensure_owned_database(connection: &mut PgConnection, name: &str) -> Result<()> {
    let (user, database): (bool, bool) = sqlx::query_as(
        "select exists (select from pg_roles where rolname = $1), exists (select from pg_database where datname = $1)",
    )
    .bind(name)
    .fetch_one(&mut *connection)
    .await?;
    // Only a member of a role may give it a database.
    let statements = [
        (user, format!("create user {name} role current_user")),
        (database, format!("create database {name} owner {name}")),
    ];
    for (_, statement) in statements.into_iter().filter(|(done, _)| !done) {
        sqlx::raw_sql(AssertSqlSafe(statement)).execute(&mut *connection).await?;
    }
    Ok(())
}

/// Commits a transaction, for callers that do not know sqlx.
pub async fn commit(tx: Tx) -> Result<()> {
    Ok(tx.commit().await?)
}

/// Postgres's text cannot hold NUL.
pub fn storable(text: &str) -> Cow<'_, str> {
    if text.contains('\0') { text.replace('\0', "\u{fffd}").into() } else { text.into() }
}

/// For a `json` column, as `$1::text::json`. Bound as `jsonb`, a value would lose the order of its keys.
fn json_text(value: &impl serde::Serialize) -> Result<String> {
    serde_json::to_string(value).map_err(|cause| sqlx::Error::Encode(cause.into()).into())
}
