//! MySQL and MariaDB. Sessions are strict and in UTC, whatever the server's defaults, and keys are
//! compared byte by byte, whatever their column's collation.

use std::{
    str::FromStr,
    sync::{Arc, OnceLock},
};

use async_trait::async_trait;
use sqlx::{
    AssertSqlSafe, ConnectOptions, Executor, MySqlConnection, MySqlPool, Row,
    mysql::{MySqlArguments, MySqlConnectOptions, MySqlDatabaseError, MySqlRow},
    query::Query,
};
use weir_model::{connection::Connection, fault::Fault, mapping::TableColumn, message::Message, value::Type};

use crate::stores::{
    StoreFailure,
    cell::{TableCell, clock, has_zone, is_unsigned},
    sql::{Database, SILENCE_SECONDS, SqlColumn, SqlTable, driver_fault, indexes, list, pool_options},
};

const MAX_PARAMETERS: usize = 65_535;
const STATEMENT_ROWS: usize = 1024;

/// A pool of connections to a MySQL server.
pub struct Mysql {
    pub pool: MySqlPool,
    /// Why the server has refused a strict session, if it has. It can then be read, but not written.
    pub lax: Arc<OnceLock<String>>,
}

const COLUMNS: &str = "
    select column_name, column_type, data_type, character_set_name, collation_name, is_nullable,
           case when coalesce(column_default, 'NULL') <> 'NULL' or extra <> '' then 'YES' end
    from information_schema.columns where table_schema = coalesce(?, database()) and table_name = ?
    order by ordinal_position";

/// Lists the columns of each unique index. A prefix or an expression gets a name that no column has, so that such an
/// index never matches a key.
const UNIQUE_INDEXES: &str = "
    select index_name, concat(coalesce(column_name, '(expression)'), coalesce(concat('(', sub_part, ')'), ''))
    from information_schema.statistics
    where table_schema = coalesce(?, database()) and table_name = ? and non_unique = 0
    order by index_name <> 'PRIMARY', index_name, seq_in_index";

impl Mysql {
    fn options(connection: &Connection) -> Result<MySqlConnectOptions, Fault> {
        /// What every kind of connection that speaks this protocol has.
        #[derive(serde::Deserialize)]
        struct Address {
            url: String,
        }
        let options = MySqlConnectOptions::from_str(&connection.options::<Address>()?.url).map_err(driver_fault)?;
        // The driver would add both to `sql_mode`. The first changes what `||` means in a user's query, and
        // Doris and StarRocks refuse the statement that adds them.
        let options = options.pipes_as_concat(false).no_engine_substitution(false);
        Ok(options.charset("utf8mb4").timezone("+00:00".to_owned()).disable_statement_logging())
    }

    /// One session, with the server's own `sql_mode`.
    pub async fn connect(connection: &Connection) -> Result<MySqlConnection, StoreFailure> {
        Self::options(connection)?.connect().await.map_err(failure)
    }

    /// Connects when it is first used.
    pub fn open(connection: &Connection) -> Result<Self, Fault> {
        let lax = Arc::<OnceLock<String>>::default();
        let noted = lax.clone();
        let pool = pool_options::<sqlx::MySql>().after_connect(move |session, _| {
            let noted = noted.clone();
            // A pool hides this error, and tries again until its time is up.
            Box::pin(async move {
                match set_up(session).await {
                    Err(sqlx::Error::Database(refusal)) => {
                        noted.get_or_init(|| refusal.message().to_owned());
                        Ok(())
                    }
                    other => other,
                }
            })
        });
        Ok(Self { pool: pool.connect_lazy_with(Self::options(connection)?), lax })
    }
}

async fn set_up(session: &mut MySqlConnection) -> sqlx::Result<()> {
    let strict = "STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION,NO_AUTO_VALUE_ON_ZERO";
    session.execute(AssertSqlSafe(format!("set sql_mode = '{strict}', wait_timeout = {SILENCE_SECONDS}"))).await?;
    // Without locks on gaps, writers of different keys do not deadlock. But a server that logs statements, and
    // not rows, refuses every write at that level.
    let log = session.fetch_all("show variables like 'binlog_format'").await?;
    let logs_statements = log.iter().any(|row| text(row, 1).as_deref() == Some("STATEMENT"));
    let level = if logs_statements { "repeatable read" } else { "read committed" };
    session.execute(AssertSqlSafe(format!("set session transaction isolation level {level}"))).await.map(drop)
}

/// The first cell of each row. The statement is not prepared, since Doris and StarRocks prepare few.
pub async fn first_cells(session: &mut MySqlConnection, statement: &str) -> Result<Vec<String>, StoreFailure> {
    let rows = session.fetch_all(AssertSqlSafe(statement)).await.map_err(failure)?;
    Ok(rows.iter().filter_map(|row| text(row, 0)).collect())
}

pub fn failure(error: sqlx::Error) -> StoreFailure {
    let sqlx::Error::Database(error) = error else { return driver_fault(error).into() };
    let number = error.try_downcast_ref::<MySqlDatabaseError>().map_or(0, MySqlDatabaseError::number);
    let (state, message) = (error.code().unwrap_or_default(), Message::verbatim(error.message()));
    match (state.get(..2).unwrap_or_default(), number) {
        // Bad data, a constraint, a trigger's veto; and such errors that have no state of their own.
        ("22" | "23" | "45", _) | (_, 1153 | 1265 | 1300 | 1366 | 1526 | 1977 | 3819 | 3854 | 3988) => {
            StoreFailure::Refused(message)
        }
        // Too many connections, for this user.
        (_, 1203 | 1226) => Fault::Transient(message).into(),
        // A missing login, database, table, privilege or default value.
        ("28" | "3D" | "42", _) | (_, 1364 | 3105) => Fault::Permanent(message).into(),
        _ => Fault::Transient(message).into(),
    }
}

/// Splits rows for statements within the limit on parameters. Their sizes are powers of two, so that a
/// few prepared statements serve every batch.
pub fn statements<T>(mut rows: &[Vec<T>]) -> impl Iterator<Item = &[Vec<T>]> {
    std::iter::from_fn(move || {
        let most = (MAX_PARAMETERS / rows.first()?.len().max(1)).min(STATEMENT_ROWS).min(rows.len());
        rows.split_off(..1 << most.ilog2())
    })
}

pub fn bind(sql: String, rows: &[Vec<TableCell<'_>>]) -> Query<'static, sqlx::MySql, MySqlArguments> {
    rows.iter().flatten().fold(sqlx::query(AssertSqlSafe(sql)), |query, cell| match cell {
        TableCell::Null => query.bind(None::<&str>),
        TableCell::Int(number) => query.bind(number),
        TableCell::Instant(instant) => query.bind(clock(*instant)),
        TableCell::Text(text) => query.bind(text.as_ref()),
    })
}

/// `count` rows of parameters as the table `u`, with the columns `n`, `c0`, `c1` ...
pub fn parameters(columns: &[SqlColumn], count: usize) -> String {
    let cells = columns.iter().enumerate().map(|(index, column)| match column.about.kind {
        Type::Int if is_unsigned(&column.about) => format!(", cast(? as decimal(20)) c{index}"),
        Type::Int => format!(", cast(? as signed) c{index}"),
        _ => format!(", cast(? as char) c{index}"),
    });
    let cells = list(cells, "");
    format!("({}) u", list((0..count).map(|row| format!("select {row} n{cells}")), " union all "))
}

/// Whether the column of the table `t` holds the value at `index` of [`parameters`].
pub fn equal(index: usize, column: &SqlColumn) -> String {
    let (name, value) = (&column.name, column.cast.replace('?', &format!("u.c{index}")));
    let exactly = format!(" and cast(convert(t.{name} using utf8mb4) as binary) = cast(u.c{index} as binary)");
    format!("t.{name} = {value}{}", if column.collated { &exactly } else { "" })
}

/// A cell as text. It is read as bytes, because the server reports some text columns as binary.
pub fn text(row: &MySqlRow, place: usize) -> Option<String> {
    let bytes: Option<&[u8]> = row.try_get_unchecked(place).ok()?;
    bytes.map(|bytes| String::from_utf8_lossy(bytes).into_owned())
}

/// A query of the catalog, for `name` or `schema.name`.
fn about<'q>(sql: &'static str, table: &'q str) -> Query<'q, sqlx::MySql, MySqlArguments> {
    let (schema, name) = table.split_once('.').map_or((None, table), |(schema, name)| (Some(schema), name));
    sqlx::query(sql).bind(schema).bind(name)
}

pub async fn unique_indexes(
    session: impl sqlx::MySqlExecutor<'_>,
    table: &str,
) -> Result<Vec<Vec<String>>, StoreFailure> {
    let rows = about(UNIQUE_INDEXES, table).fetch_all(session).await.map_err(failure)?;
    Ok(indexes(rows.iter().filter_map(|row| text(row, 0).zip(text(row, 1))).collect()))
}

fn column(row: &MySqlRow) -> SqlColumn {
    let [name, declared, base] = [0, 1, 2].map(|place| text(row, place).unwrap_or_default());
    let collation = text(row, 3).zip(text(row, 4));
    let (kind, cast) = match base.as_str() {
        "tinyint" | "smallint" | "mediumint" | "int" | "bigint" | "bit" | "year" => (Type::Int, "?"),
        "float" | "double" => (Type::Float, "(? + 0e0)"),
        "decimal" => (Type::Decimal { precision: Type::MAX_PRECISION, scale: 10 }, "cast(? as decimal(65, 27))"),
        "date" => (Type::Date, "cast(? as date)"),
        "datetime" | "timestamp" => (Type::Timestamp, "cast(? as datetime(6))"),
        "json" => (Type::Json, "?"),
        _ => (Type::String, "?"),
    };
    let converted = |(charset, order): &(String, String)| format!("convert(? using {charset}) collate {order}");
    let [nullable, has_default] = [5, 6].map(|place| text(row, place).as_deref() == Some("YES"));
    SqlColumn {
        name: Mysql::quote(&name),
        cast: collation.as_ref().map_or_else(|| cast.to_owned(), converted),
        collated: collation.is_some(),
        about: TableColumn { name, declared, kind, nullable, has_default },
    }
}

#[async_trait]
impl Database for Mysql {
    const QUOTE: char = '`';

    async fn describe(&self, table: &str) -> Result<Option<SqlTable>, Fault> {
        let columns: Vec<_> =
            about(COLUMNS, table).fetch_all(&self.pool).await.map_err(failure)?.iter().map(column).collect();
        let unique = unique_indexes(&self.pool, table).await?;
        Ok((!columns.is_empty()).then(|| SqlTable { name: Self::quote_table(table), columns, unique }))
    }

    /// Always true, since MySQL converts any text to any type without an error.
    async fn holds(&self, _: &[SqlColumn], _: &[Vec<TableCell<'_>>]) -> Result<bool, Fault> {
        Ok(true)
    }

    async fn select(
        &self,
        table: &SqlTable,
        key: &[SqlColumn],
        fields: &[SqlColumn],
        keys: &[Vec<TableCell<'_>>],
    ) -> Result<Vec<(usize, Vec<Option<String>>)>, StoreFailure> {
        let equal = list(key.iter().enumerate().map(|(index, column)| equal(index, column)), " and ");
        let texts = fields.iter().map(|field| match field.about.kind {
            Type::Int => format!(", cast(t.{} + 0 as char)", field.name),
            Type::Timestamp if has_zone(&field.about) => format!(", concat(t.{}, 'Z')", field.name),
            _ => format!(", cast(t.{} as char)", field.name),
        });
        let (texts, mut found, mut before) = (list(texts, ""), Vec::new(), 0);
        for keys in statements(keys) {
            let keys_table = parameters(key, keys.len());
            let sql = format!("select cast(u.n as signed){texts} from {keys_table} join {} t on {equal}", table.name);
            for row in bind(sql, keys).fetch_all(&self.pool).await.map_err(failure)? {
                let index = before + row.try_get::<i64, _>(0).map_err(failure)? as usize;
                found.push((index, (1..=fields.len()).map(|place| text(&row, place)).collect::<Vec<_>>()));
            }
            before += keys.len();
        }
        found.sort();
        found.dedup_by_key(|(index, _)| *index);
        Ok(found)
    }
}
