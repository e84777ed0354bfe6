//! A user's query on a server that speaks MySQL's protocol.
//!
//! MySQL and MariaDB run it in a read-only transaction, and prepare it first, which refuses a second statement.
//! TiDB, Doris and StarRocks have no such transactions. There it runs as a subquery, which can only read.

use sqlx::{AssertSqlSafe, Executor, MySql, MySqlConnection, Row, SqlSafeStr, Statement};
use weir_model::{fault::Fault, message::message};

use super::Mysql;
use crate::{
    offline::{
        Figures, NoFigures, Query,
        sql::{LOGIN_TIMEOUT, Mend, Prepared, described, fault},
    },
    stores::within,
};

pub async fn open(query: Query, columns: Option<&[String]>) -> Result<Box<dyn Figures>, Fault> {
    let mut link = within(LOGIN_TIMEOUT, connect(&query)).await?;
    let read_only = async {
        Ok::<_, Fault>(
            attempt(&mut link, "set session transaction read only").await?
                && attempt(&mut link, "start transaction read only").await?,
        )
    };
    if !within(LOGIN_TIMEOUT, read_only).await? {
        return as_subquery(link, query, columns).await;
    }
    let statements = statements(&query);
    let prepare = async { link.prepare(AssertSqlSafe(&*statements[0]).into_sql_str()).await.map_err(fault) };
    let present = described(within(query.timeout, prepare).await?.columns());
    prepared(link, statements, &present, columns, &query)
}

/// Opens the query as a subquery, for a server that may accept `read only` without enforcing it.
pub async fn open_as_subquery(query: Query, columns: Option<&[String]>) -> Result<Box<dyn Figures>, Fault> {
    as_subquery(within(LOGIN_TIMEOUT, connect(&query)).await?, query, columns).await
}

async fn as_subquery(
    mut link: MySqlConnection,
    query: Query,
    columns: Option<&[String]>,
) -> Result<Box<dyn Figures>, Fault> {
    let statements = statements(&query).iter().map(|sql| subquery(sql)).collect::<Result<Vec<_>, _>>()?;
    // These servers prepare few statements or none, so only a row tells the columns.
    for sql in &statements {
        let first = async { link.fetch_all(AssertSqlSafe(format!("{sql} limit 1"))).await.map_err(fault) };
        if let Some(row) = within(query.timeout, first).await?.first() {
            return prepared(link, statements.clone(), &described(row.columns()), columns, &query);
        }
    }
    Ok(Box::new(NoFigures(columns.map_or(1, <[_]>::len))))
}

/// Wraps the query in a `select`.
/// It refuses `;` and `outfile` even inside quotes or comments, since servers parse those differently.
fn subquery(sql: &str) -> Result<String, Fault> {
    let sql = sql.trim_end_matches(|c: char| c == ';' || c.is_whitespace());
    if sql.contains(';') || sql.to_lowercase().contains("outfile") {
        let reason = message!("mysql-query-restricted");
        return Err(Fault::Permanent(reason));
    }
    Ok(format!("select * from (\n{sql}\n) weir_side"))
}

fn statements(query: &Query) -> Vec<String> {
    query.statements(true, "'%F %T%.f'", "'%F'")
}

fn prepared(
    link: MySqlConnection,
    statements: Vec<String>,
    present: &[(String, String)],
    columns: Option<&[String]>,
    query: &Query,
) -> Result<Box<dyn Figures>, Fault> {
    let mend = |declared: &str| if declared == "TIMESTAMP" { Mend::Append(offset(query)) } else { Mend::Nothing };
    Ok(Box::new(Prepared::<MySql>::new(link, statements, present, columns, mend, query.timeout)?))
}

/// The zone's UTC offset at the start of the range. Most servers lack the tables for named zones.
fn offset(query: &Query) -> String {
    query.written(query.range.from, "%:z")
}

async fn connect(query: &Query) -> Result<MySqlConnection, Fault> {
    let mut link = Mysql::connect(&query.connection).await?;
    link.execute(AssertSqlSafe(format!("set time_zone = '{}'", offset(query)))).await.map_err(fault)?;
    // The time limit is called one thing in MySQL and TiDB, another in MariaDB, and a third in Doris and StarRocks.
    let (millis, seconds) = (query.timeout.as_millis(), query.timeout.as_secs_f64());
    attempt(&mut link, &format!("set max_execution_time = {millis}")).await?;
    attempt(&mut link, &format!("set max_statement_time = {seconds}")).await?;
    attempt(&mut link, &format!("set query_timeout = {}", seconds.ceil())).await?;
    Ok(link)
}

/// Says whether the server has taken the statement.
async fn attempt(link: &mut MySqlConnection, statement: &str) -> Result<bool, Fault> {
    match link.execute(AssertSqlSafe(statement)).await {
        Err(sqlx::Error::Database(_)) => Ok(false),
        other => other.map(|_| true).map_err(fault),
    }
}
