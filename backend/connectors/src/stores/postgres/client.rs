//! Postgres. A batch travels as one array for each column, so its size meets no limit on parameters and
//! every batch has the same statement.
//!
//! A pooler such as PgBouncer lends a server's session for one transaction at a time. So nothing is left in a session:
//! statements have no names, settings are local, and each statement runs inside a transaction, since it is parsed and
//! run in two exchanges.

use std::{borrow::Cow, str::FromStr};

use async_trait::async_trait;
use sqlx::{
    AssertSqlSafe, ConnectOptions, PgPool, PgTransaction, Row,
    postgres::{PgArguments, PgConnectOptions},
    query::Query,
};
use weir_model::{connection::Connection, fault::Fault, mapping::TableColumn, message::Message, value::Type};

use super::Options;
use crate::stores::{
    StoreFailure,
    cell::TableCell,
    sql::{Database, SILENCE_SECONDS, SqlColumn, SqlTable, driver_fault, indexes, list, pool_options},
};

/// A pool of connections to a Postgres server.
pub struct Postgres {
    pool: PgPool,
}

const COLUMNS: &str = "
    select a.attname::text, format_type(base.oid, greatest(a.atttypmod, t.typtypmod)), format_type(base.oid, -1),
           base.typcollation <> 0, not a.attnotnull, a.atthasdef or a.attidentity <> ''
    from pg_attribute a
    join pg_type t on t.oid = a.atttypid
    join pg_type base on base.oid = coalesce(nullif(t.typbasetype, 0), t.oid)
    where a.attrelid = to_regclass($1) and a.attnum > 0 and not a.attisdropped
    order by a.attnum";

/// Lists the columns of each unique index that `on conflict` can name.
const UNIQUE_INDEXES: &str = "
    select i.indexrelid::text, a.attname::text
    from pg_index i
    cross join unnest(i.indkey) with ordinality k(number, place)
    join pg_attribute a on a.attrelid = i.indrelid and a.attnum = k.number
    where i.indrelid = to_regclass($1) and i.indisunique and i.indisvalid and i.indimmediate
      and i.indpred is null and i.indexprs is null and k.place <= i.indnkeyatts
    order by i.indisprimary desc, i.indexrelid, k.place";

impl Postgres {
    pub fn options(connection: &Connection) -> Result<PgConnectOptions, Fault> {
        let options = PgConnectOptions::from_str(&connection.options::<Options>()?.url).map_err(driver_fault)?;
        // PgBouncer refuses a login that sets `extra_float_digits`, and from Postgres 12 on floats are exact without it.
        Ok(options
            .application_name("weir")
            .statement_cache_capacity(0)
            .extra_float_digits(None)
            .disable_statement_logging())
    }

    /// Connects when it is first used.
    pub fn open(connection: &Connection) -> Result<Self, Fault> {
        Ok(Self { pool: pool_options().connect_lazy_with(Self::options(connection)?) })
    }

    /// It is rolled back unless it is committed.
    pub async fn transaction(&self) -> Result<PgTransaction<'static>, StoreFailure> {
        let begin = format!("begin; set local idle_in_transaction_session_timeout = '{SILENCE_SECONDS}s'");
        self.pool.begin_with(AssertSqlSafe(begin)).await.map_err(failure)
    }
}

pub fn failure(error: sqlx::Error) -> StoreFailure {
    let sqlx::Error::Database(error) = error else { return driver_fault(error).into() };
    let (code, message) = (error.code().unwrap_or_default(), Message::verbatim(error.message()));
    match code.get(..2).unwrap_or_default() {
        // Two rows for one key, bad data, a constraint, a view's check, a value too large, a trigger's veto.
        "21" | "22" | "23" | "44" | "54" | "P0" => StoreFailure::Refused(message),
        // A missing feature, login, database, schema, table or privilege.
        "0A" | "28" | "3D" | "3F" | "42" => Fault::Permanent(message).into(),
        _ => Fault::Transient(message).into(),
    }
}

/// The rows of the parameters that [`bind`] gives, as the table `u` with the columns `c0`, `c1` ... and `n`.
pub fn unnest(columns: &[SqlColumn]) -> String {
    let array = |(index, column): (usize, &SqlColumn)| {
        format!("${}::{}[]", index + 1, if column.about.kind == Type::Int { "int8" } else { "text" })
    };
    let names = list((0..columns.len()).map(|index| format!("c{index}")), ", ");
    format!("unnest({}) with ordinality u({names}, n)", list(columns.iter().enumerate().map(array), ", "))
}

/// The value for the column at `index` of [`unnest`].
pub fn unnested(index: usize, column: &SqlColumn) -> String {
    column.cast.replacen('?', &format!("u.c{index}"), 1)
}

pub fn bind(
    sql: String,
    columns: &[SqlColumn],
    rows: &[Vec<TableCell<'_>>],
) -> Query<'static, sqlx::Postgres, PgArguments> {
    columns.iter().enumerate().fold(sqlx::query(AssertSqlSafe(sql)), |query, (index, column)| {
        let cells = rows.iter().map(|row| &row[index]);
        if column.about.kind == Type::Int {
            let number = |cell: &TableCell<'_>| if let TableCell::Int(number) = cell { Some(*number) } else { None };
            query.bind(cells.map(number).collect::<Vec<_>>())
        } else {
            let texts = cells.map(|cell| match cell {
                TableCell::Null => None,
                TableCell::Text(text) => Some(Cow::Borrowed(text.as_ref())),
                other => Some(Cow::Owned(other.to_string())),
            });
            query.bind(texts.collect::<Vec<_>>())
        }
    })
}

fn kind(base: &str) -> Type {
    match base {
        "smallint" | "integer" | "bigint" => Type::Int,
        "real" | "double precision" => Type::Float,
        "numeric" => Type::Decimal { precision: Type::MAX_PRECISION, scale: 10 },
        "boolean" => Type::Bool,
        "date" => Type::Date,
        "timestamp with time zone" | "timestamp without time zone" => Type::Timestamp,
        "json" | "jsonb" => Type::Json,
        _ => Type::String,
    }
}

#[async_trait]
impl Database for Postgres {
    const QUOTE: char = '"';

    async fn describe(&self, table: &str) -> Result<Option<SqlTable>, Fault> {
        let (name, mut tx) = (Self::quote_table(table), self.transaction().await?);
        let described: Vec<(String, String, String, bool, bool, bool)> =
            sqlx::query_as(COLUMNS).bind(&name).fetch_all(&mut *tx).await.map_err(failure)?;
        let unique = sqlx::query_as(UNIQUE_INDEXES).bind(&name).fetch_all(&mut *tx).await.map_err(failure)?;
        let columns = described.into_iter().map(|(name, declared, base, collated, nullable, has_default)| SqlColumn {
            name: Self::quote(&name),
            // A cast to `varchar(5)` would cut the text, where assigning it is an error.
            cast: format!("?::{base}"),
            collated: collated && !base.ends_with("[]"),
            about: TableColumn { name, declared, kind: kind(&base), nullable, has_default },
        });
        let table = SqlTable { name, columns: columns.collect(), unique: indexes(unique) };
        Ok(Some(table).filter(|table| !table.columns.is_empty()))
    }

    async fn holds(&self, key: &[SqlColumn], keys: &[Vec<TableCell<'_>>]) -> Result<bool, Fault> {
        let values = list(key.iter().enumerate().map(|(index, column)| unnested(index, column)), ", ");
        let mut tx = self.transaction().await?;
        match bind(format!("select {values} from {}", unnest(key)), key, keys).execute(&mut *tx).await.map_err(failure)
        {
            Err(StoreFailure::Fault(fault)) => Err(fault),
            outcome => Ok(outcome.is_ok()),
        }
    }

    async fn select(
        &self,
        table: &SqlTable,
        key: &[SqlColumn],
        fields: &[SqlColumn],
        keys: &[Vec<TableCell<'_>>],
    ) -> Result<Vec<(usize, Vec<Option<String>>)>, StoreFailure> {
        let equal = key.iter().enumerate().map(|(index, column)| {
            let exactly = format!(" and t.{}::text collate \"C\" = u.c{index}", column.name);
            format!("t.{} = {}{}", column.name, unnested(index, column), if column.collated { &exactly } else { "" })
        });
        // JSON's text is ISO 8601 and `true`, whatever the session's settings.
        let texts = fields.iter().map(|field| match field.about.kind {
            Type::Json => format!(", t.{}::text", field.name),
            _ => format!(", to_json(t.{}) #>> '{{}}'", field.name),
        });
        let (texts, keys_table, equal) = (list(texts, ""), unnest(key), list(equal, " and "));
        let order = list((1..=fields.len() + 1).map(|place| place.to_string()), ", ");
        let sql = format!(
            "select distinct on (u.n) u.n{texts} from {keys_table} join {} t on {equal} order by {order}",
            table.name
        );
        let mut tx = self.transaction().await?;
        let rows = bind(sql, key, keys).fetch_all(&mut *tx).await.map_err(failure)?;
        let found = rows.iter().map(|row| {
            let texts = (1..=fields.len()).map(|place| row.try_get(place)).collect::<Result<_, _>>()?;
            Ok((row.try_get::<i64, _>(0)? as usize - 1, texts))
        });
        found.collect::<Result<_, _>>().map_err(failure)
    }
}
