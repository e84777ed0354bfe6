//! A user's query on Postgres or MySQL, on a read-only connection of its own.
//!
//! It is prepared first, which refuses a second statement and one that gives no rows. It then runs
//! through the text protocol, in which every type of either database arrives as text.

use std::time::Duration;

use chrono::NaiveDate;
use futures::TryStreamExt;
use sqlx::{
    AssertSqlSafe, Column, ColumnIndex, Connection as _, Database, Decode, Executor, MySql, MySqlConnection,
    PgConnection, Postgres, Row, SqlSafeStr, Statement, TypeInfo,
};
use tokio::runtime::Handle;
use weir_model::{
    connection::{self, Connection},
    engine::Range,
    fault::Fault,
    time::{Millis, TimePattern, Tz},
};

use super::{Cell, EachRow, Figures, Kind, parameters, positions};
use crate::stores::{self, within};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Query {
    pub connection: Connection,
    pub sql: String,
    pub range: Range,
    /// It runs once for each of these, as `:date`.
    pub dates: Vec<NaiveDate>,
    /// The zone of the database's times without an offset.
    pub zone: Tz,
    pub timeout: Duration,
}

enum Link {
    Postgres(PgConnection),
    MySql(MySqlConnection),
}

/// What a column's text needs before it means the same as in the other database.
#[derive(Clone)]
enum Mend {
    Nothing,
    TrimPadding,
    Append(String),
}

struct Prepared {
    runtime: Handle,
    link: Link,
    statements: Vec<String>,
    columns: Vec<(usize, Kind, Mend)>,
    timeout: Duration,
}

fn fault(cause: sqlx::Error) -> Fault {
    match cause.as_database_error() {
        Some(refusal) => Fault::permanent(refusal.message()),
        None => Fault::transient(cause),
    }
}

impl Query {
    /// Connects and prepares. `columns` are the ones to read; without them, the first.
    pub async fn open(self, columns: Option<&[String]>) -> Result<Box<dyn Figures>, Fault> {
        let mut link = within(CONNECT_TIMEOUT, self.connect()).await?;
        // Postgres compares a typed date with dates and adds days to it, but compares only a bare literal with text.
        let mut statements = self.statements("::date");
        let mut described = within(self.timeout, link.describe(&statements[0])).await;
        if described.as_ref().is_err_and(|fault| !fault.is_transient()) && self.statements("") != statements {
            statements = self.statements("");
            described = within(self.timeout, link.describe(&statements[0])).await;
        }
        let described = described?;
        if described.is_empty() {
            return Err(Fault::permanent("the statement gives no rows; write a query"));
        }
        let names: Vec<&str> = described.iter().map(|(name, _)| name.as_str()).collect();
        let wanted = columns.map_or(Ok(vec![0]), |columns| positions(columns, &names))?;
        let column = |at: usize| {
            let mend = match (&link, described[at].1.as_str()) {
                (Link::Postgres(_), "CHAR") => Mend::TrimPadding,
                (Link::MySql(_), "TIMESTAMP") => Mend::Append(self.written(self.range.from, "%:z")),
                _ => Mend::Nothing,
            };
            (at, kind_of(&described[at].1), mend)
        };
        let columns = wanted.into_iter().map(column).collect();
        Ok(Box::new(Prepared { runtime: Handle::current(), link, statements, columns, timeout: self.timeout }))
    }

    fn written(&self, instant: Millis, format: &str) -> String {
        let mut text = String::new();
        TimePattern::new(format).expect("the patterns here are valid").write(self.zone, instant, &mut text);
        text
    }

    fn statements(&self, date_cast: &str) -> Vec<String> {
        let mysql = self.connection.kind() == connection::Kind::Mysql;
        let (format, date_cast) = if mysql { ("'%F %T%.f'", "") } else { ("('%F %T%.f%:z'::timestamptz)", date_cast) };
        let [from, to] = [self.range.from, self.range.to].map(|instant| self.written(instant, format));
        let fill =
            |date| parameters::fill(&self.sql, mysql, &[from.clone(), to.clone(), format!("'{date}'{date_cast}")]);
        self.dates.iter().map(fill).collect()
    }

    async fn connect(&self) -> Result<Link, Fault> {
        let millis = self.timeout.as_millis();
        match self.connection.kind() {
            connection::Kind::Postgres => {
                let mut link = PgConnection::connect_with(&stores::postgres::Postgres::options(&self.connection)?)
                    .await
                    .map_err(fault)?;
                let settings = format!(
                    "begin isolation level repeatable read read only; \
                     set local time zone '{}'; set local statement_timeout = {millis}",
                    self.zone.name()
                );
                link.execute(AssertSqlSafe(settings)).await.map_err(fault)?;
                Ok(Link::Postgres(link))
            }
            connection::Kind::Mysql => {
                let mut link = MySqlConnection::connect_with(&stores::mysql::Mysql::options(&self.connection)?)
                    .await
                    .map_err(fault)?;
                // Most servers have no table of zones, so the session takes an offset. MariaDB and
                // MySQL each read only their own comment.
                let settings = format!(
                    "set time_zone = '{}' /*M! , max_statement_time = {} */ /*!50708 , max_execution_time = {millis} */; \
                     set session transaction read only; start transaction",
                    self.written(self.range.from, "%:z"),
                    self.timeout.as_secs_f64(),
                );
                link.execute(AssertSqlSafe(settings)).await.map_err(fault)?;
                Ok(Link::MySql(link))
            }
            other => Err(Fault::Permanent(format!("a query needs a Postgres or MySQL connection, not {other}"))),
        }
    }
}

fn kind_of(declared: &str) -> Kind {
    match declared.trim_end_matches(" UNSIGNED") {
        "INT2" | "INT4" | "INT8" | "NUMERIC" | "TINYINT" | "SMALLINT" | "MEDIUMINT" | "INT" | "BIGINT" | "DECIMAL"
        | "YEAR" | "BOOL" | "BOOLEAN" => Kind::Exact,
        "FLOAT4" | "FLOAT8" | "FLOAT" | "DOUBLE" => Kind::Float,
        "DATE" => Kind::Date,
        "TIMESTAMP" | "TIMESTAMPTZ" | "DATETIME" => Kind::Timestamp,
        _ => Kind::Text,
    }
}

impl Link {
    /// Each column's name and type.
    async fn describe(&mut self, sql: &str) -> Result<Vec<(String, String)>, Fault> {
        fn listed(statement: impl Statement) -> Vec<(String, String)> {
            let named = statement.columns().iter();
            named.map(|column| (column.name().to_owned(), column.type_info().name().to_owned())).collect()
        }
        let sql = AssertSqlSafe(sql).into_sql_str();
        match self {
            Self::Postgres(link) => {
                // A refusal would otherwise end the transaction.
                link.execute("savepoint describing").await.map_err(fault)?;
                let described = link.prepare(sql).await.map(listed);
                link.execute("rollback to describing").await.map_err(fault)?;
                described.map_err(fault)
            }
            Self::MySql(link) => link.prepare(sql).await.map(listed).map_err(fault),
        }
    }
}

async fn fetch<D: Database>(
    link: &mut D::Connection,
    sql: String,
    columns: &[(usize, Kind, Mend)],
    each: &mut EachRow<'_>,
) -> Result<(), Fault>
where
    for<'c> &'c mut D::Connection: Executor<'c, Database = D>,
    for<'r> Option<&'r str>: Decode<'r, D>,
    usize: ColumnIndex<D::Row>,
{
    let mut rows = sqlx::raw_sql(AssertSqlSafe(sql)).fetch(link);
    while let Some(row) = rows.try_next().await.map_err(fault)? {
        let cell = |(at, _, mend): &(usize, Kind, Mend)| -> Result<Cell, Fault> {
            let text: Option<&str> = row.try_get_unchecked(*at).map_err(Fault::permanent)?;
            Ok(text.map(|text| match mend {
                Mend::Nothing => text.into(),
                Mend::TrimPadding => text.trim_end_matches(' ').into(),
                Mend::Append(offset) => format!("{text}{offset}").into(),
            }))
        };
        each(&columns.iter().map(cell).collect::<Result<Vec<_>, _>>()?)?;
    }
    Ok(())
}

impl Figures for Prepared {
    fn kinds(&self) -> Vec<Kind> {
        self.columns.iter().map(|(_, kind, _)| *kind).collect()
    }

    fn read(self: Box<Self>, each: &mut EachRow<'_>) -> Result<(), Fault> {
        let Self { runtime, mut link, statements, columns, timeout } = *self;
        runtime.block_on(within(timeout, async move {
            for sql in statements {
                match &mut link {
                    Link::Postgres(link) => fetch::<Postgres>(link, sql, &columns, each).await?,
                    Link::MySql(link) => fetch::<MySql>(link, sql, &columns, each).await?,
                }
            }
            // All is read; a goodbye only keeps the server's log quiet.
            let _ = match link {
                Link::Postgres(link) => link.close().await,
                Link::MySql(link) => link.close().await,
            };
            Ok(())
        }))
    }
}
