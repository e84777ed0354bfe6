//! Postgres behind PgBouncer, an old MySQL, and servers that only speak MySQL's protocol.

use weir_tests::*;

use super::{stand_ins::mysql_dialect, support::*};
use crate::{lookup::find, shop::verdict};

/// Has four partitions write to the database at `url`, looks their rows up, and reconciles them.
async fn use_in_every_way(db: &Db, url: &str) {
    let (_weir, admin, kafka) = weir_with_kafka().await;
    let topic = kafka.topic("rows", 4).await;
    connect(&admin, "db", db.pick("postgres", "mysql"), url).await;
    admin.post("/connections/db/test", json!({})).await.ok();
    let put = |id: i64, n: i64| (json!({"id": id}), json!({"id": id, "n": n}));
    send_changes(&topic, (0..40).map(|id| put(id, 0))).await;
    let document = json!({"from": from_topic(&topic), "to": {"connection": "db", "table": "t"}, "key": ["id"], "create_table": true});
    let mapping = Mapped::save(&admin, "m", document).await;
    mapping.await_counts(40, 0).await;
    send_changes(&topic, (0..40).map(|id| if id < 3 { put(id, id + 10) } else { (json!({"id": id}), Value::Null) }))
        .await;
    mapping.await_counts(80, 0).await;
    assert_eq!(db.rows("select * from t").await, ["0|10", "1|11", "2|12"]);
    assert_eq!(admin.get("/connections/db/tables").await.ok(), json!(["t", "weir_delivered"]));

    let found =
        find(url, json!({"table": "t", "key": {"id": "k"}, "fields": {"n": "int"}}), "int", json!([2, 3])).await;
    assert_eq!(found, Ok(json!([12, null])));

    let run = async |query: &str| {
        let sides = ["select * from t where id > 0", query].map(|query| json!({"connection": "db", "query": query}));
        let document = json!({"realtime": sides[0], "offline": sides[1], "key": "id", "compare": {"n": {}}, "timezone": "Asia/Shanghai"});
        admin.put("/reconciliations/r", document).await.ok();
        admin.post("/reconciliations/r/run", Value::Null).await.ok()
    };
    let either =
        run(db.pick("select * from t where id || '' in ('1', '2')", "select * from t where id = 1 || id = 2")).await;
    assert_eq!(verdict(&either), ("match", [2, 0, 0, 0]), "{either}");
    for writing in [
        "delete from t returning id, n",
        "select * from t; delete from t",
        "select * from t) x; delete from t; select * from (select 1",
    ] {
        assert_eq!(run(writing).await["status"], "error", "{writing}");
    }
    assert_eq!(db.rows("select count(*) from t").await, ["3"]);
}

fn through(db: &Db, own: u16, port: u16) -> String {
    db.url().replace(&format!(":{own}/"), &format!(":{port}/"))
}

#[tokio::test]
async fn pgbouncer_gets_its_sessions_back_as_they_were() {
    let (server, db) = (Postgres::shared().await, Db::postgres().await);
    let pooler = Postgres::pooler(server).await;
    let url = through(&db, server.port(), pooler.port());
    use_in_every_way(&db, &url).await;
    let pool = sqlx::postgres::PgPoolOptions::new();
    let pool = pool
        .connect_with(url.parse::<sqlx::postgres::PgConnectOptions>().unwrap().extra_float_digits(None))
        .await
        .unwrap();
    let left = "select name from pg_settings where source = 'session' and name not in ('application_name', 'client_encoding', 'DateStyle', 'TimeZone')
        union all select statement from pg_prepared_statements";
    // Two transactions at once have both of its sessions.
    for mut session in [pool.begin().await.unwrap(), pool.begin().await.unwrap()] {
        let rows = sqlx::raw_sql(left).fetch_all(&mut *session).await.unwrap();
        assert_eq!(Vec::from_iter(rows.iter().map(|row| sqlx::Row::get::<String, _>(row, 0))), [""; 0]);
    }
}

#[tokio::test]
async fn mysql_5_7_names_its_old_tls_and_takes_rows_while_it_logs_statements() {
    let (weir, server) = (Weir::start().await, MySql::oldest().await);
    let (admin, db) = (weir.admin(), Db::Mysql(server.database().await));
    assert_eq!(db.rows("select left(version(), 3), @@log_bin, @@binlog_format").await, ["5.7|1|STATEMENT"]);
    connect(&admin, "db", "mysql", db.url().trim_end_matches("?ssl-mode=disabled")).await;
    admin.post("/connections/db/test", json!({})).await.refused(409, "ssl-mode=disabled");
    let document = json!({"from": {"stream": "rows"}, "to": {"connection": "db", "table": "t"}});
    admin.put("/sink-mappings/m", document).await.refused(422, "ssl-mode=disabled");
    use_in_every_way(&db, db.url()).await;
}

/// By its manual, TiDB takes neither kind of read-only transaction, and no expression with a subquery for a variable.
fn tidb(sql: &str, _: bool) -> Result<String, &'static str> {
    let is_refused = sql.contains("read only") || sql.contains("max_statement_time") || sql.contains("@@sql_mode");
    if is_refused { Err("function READ ONLY has only noop implementation in tidb now") } else { Ok(sql.to_owned()) }
}

#[tokio::test]
async fn a_server_without_read_only_transactions_is_still_only_read() {
    let server = MariaDb::shared().await;
    let db = Db::Mysql(server.database().await);
    use_in_every_way(&db, &through(&db, server.port(), mysql_dialect(server.port(), tidb).await)).await;
}

#[tokio::test]
async fn a_server_that_refuses_a_strict_session_is_read_but_not_written() {
    let lax = |sql: &str, _| if sql.contains("sql_mode") { Err("not supported") } else { Ok(sql.to_owned()) };
    let (weir, server) = (Weir::start().await, MariaDb::shared().await);
    let (admin, db) = (weir.admin(), Db::Mysql(server.database().await));
    let url = through(&db, server.port(), mysql_dialect(server.port(), lax).await);
    db.execute("create table t (k int, n int); insert into t values (1, 2)").await;
    assert_eq!(
        find(&url, json!({"table": "t", "key": "k", "fields": {"n": "int"}}), "int", json!([1])).await,
        Ok(json!([2]))
    );
    connect(&admin, "db", "mysql", &url).await;
    admin.send("rows", [json!({"k": 3})]).await;
    let mapping =
        Mapped::save(&admin, "m", json!({"from": {"stream": "rows"}, "to": {"connection": "db", "table": "t"}})).await;
    mapping.await_error("failing", "Doris and StarRocks have types of connection of their own").await;
}
