//! Questions about a connection as a whole. They change nothing in the store.

use std::time::Duration;

use reqwest::Method;
use sqlx::ConnectOptions;
use weir_model::{
    connection::{Connection, Kind},
    fault::Fault,
};

use crate::{
    kafka,
    stores::{
        hbase,
        http::{Answer, Http, send},
        mysql::{self, Mysql},
        postgres::{self, Postgres},
        redis::Redis,
        within,
    },
};

const TIMEOUT: Duration = Duration::from_secs(15);
/// The most tables that are listed.
const MAX_TABLES: usize = 1000;

/// Logs in, and says what answered.
pub async fn test(connection: &Connection) -> Result<String, Fault> {
    within(TIMEOUT, greet(connection)).await
}

async fn greet(connection: &Connection) -> Result<String, Fault> {
    Ok(match connection.kind() {
        Kind::Kafka => {
            let connection = connection.clone();
            tokio::task::spawn_blocking(move || kafka::greet(&connection)).await.map_err(Fault::permanent)??
        }
        Kind::Postgres => {
            let mut session = Postgres::options(connection)?.connect().await.map_err(postgres::failure)?;
            let version = sqlx::query_scalar("select 'Postgres ' || current_setting('server_version')");
            version.fetch_one(&mut session).await.map_err(postgres::failure)?
        }
        Kind::Mysql => {
            let mut session = Mysql::options(connection)?.connect().await.map_err(mysql::failure)?;
            let row = sqlx::query("select version()").fetch_one(&mut session).await.map_err(mysql::failure)?;
            format!("MySQL {}", mysql::text(&row, 0).unwrap_or_default())
        }
        Kind::Redis => {
            let (keys,): (u64,) = Redis::open(connection)?.run(redis::pipe().cmd("DBSIZE")).await?;
            format!("Redis; keys: {keys}")
        }
        Kind::Hbase => format!("HBase; tables: {}", tables(connection).await?.len()),
        Kind::Flink => {
            let part = async |name: &str, connection: &Connection, path: &str| {
                let body =
                    get(connection, path).await.and_then(Answer::success).map_err(|fault| fault.context(name))?;
                Ok::<serde_json::Value, Fault>(serde_json::from_slice(&body).unwrap_or_default())
            };
            let gateway = part("the SQL Gateway", connection, "v1/info").await?;
            let cluster = part("the job manager", &connection.job_manager(), "overview").await?;
            let (version, managers) = (gateway["version"].as_str().unwrap_or_default(), &cluster["taskmanagers"]);
            format!("Flink {version}; task managers: {managers}; free slots: {}", cluster["slots-available"])
        }
        // The base URL need not be a resource of its own.
        Kind::Http => match get(connection, "").await? {
            answer if matches!(answer.status.as_u16(), 401 | 403 | 500..) => {
                return Err(Fault::permanent(answer.summary()));
            }
            answer => format!("HTTP {}", answer.status),
        },
    })
}

async fn get(connection: &Connection, path: &str) -> Result<Answer, Fault> {
    send(Http::open(connection)?.request(Method::GET, path)?).await
}

/// The names of a store's tables, if it has such things.
pub async fn tables(connection: &Connection) -> Result<Vec<String>, Fault> {
    let mut tables = within(TIMEOUT, list_tables(connection)).await?;
    tables.sort();
    tables.truncate(MAX_TABLES);
    Ok(tables)
}

async fn list_tables(connection: &Connection) -> Result<Vec<String>, Fault> {
    Ok(match connection.kind() {
        Kind::Postgres => {
            let names = sqlx::query_scalar(
                "select concat_ws('.', nullif(table_schema, current_schema), table_name) from information_schema.tables
                 where table_schema not in ('pg_catalog', 'information_schema')",
            );
            names.fetch_all(&Postgres::open(connection)?.pool).await.map_err(postgres::failure)?
        }
        Kind::Mysql => {
            let rows = sqlx::query("show tables").fetch_all(&Mysql::open(connection)?.pool).await;
            rows.map_err(mysql::failure)?.iter().filter_map(|row| mysql::text(row, 0)).collect()
        }
        Kind::Hbase => {
            let listed = hbase::parse(&get(connection, "/").await?.success()?)?;
            hbase::members(&listed, "table").filter_map(|table| Some(table["name"].as_str()?.to_owned())).collect()
        }
        _ => Vec::new(),
    })
}
