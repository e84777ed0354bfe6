//! Mappings to Doris and StarRocks. Neither can be installed, so this plays their documented protocol: a frontend that
//! speaks a narrow MySQL and redirects loads, and a backend that keeps the rows in MariaDB.

use std::{collections::HashSet, sync::Arc};

use axum::{
    Json, Router,
    extract::{Path, State},
    http::{HeaderMap, StatusCode},
    routing::{get, put},
};
use base64::{Engine, engine::general_purpose::STANDARD};
use sqlx::AssertSqlSafe;
use tokio::sync::Mutex;
use weir_tests::*;

use super::{appending::*, stand_ins::*, support::*};
use crate::shop::verdict;

struct Backend {
    pool: sqlx::MySqlPool,
    /// The hidden column that marks a delete.
    marker: &'static str,
    labels: Mutex<HashSet<String>>,
    /// Answers to give in place of the next loads' own.
    failures: Mutex<Vec<Value>>,
}

/// Neither server prepares statements, has read-only transactions or takes an expression for a variable.
fn frontend(sql: &str, is_prepared: bool) -> Result<String, &'static str> {
    let lower = sql.to_lowercase();
    if is_prepared || lower.contains("read only") || lower.contains("@@sql_mode") {
        return Err("errCode = 2, detailMessage = not supported");
    }
    let Some((columns, layout)) = sql.rsplit_once("\n)").filter(|_| lower.starts_with("create table")) else {
        // An insert replaces the row that has its key.
        return Ok(sql.replace("insert into", "replace into"));
    };
    let key = layout.split_once(" key (").and_then(|(_, rest)| rest.split_once(')'));
    let columns = columns.replace(" string", " text").replace("varchar(1048576)", "text").replace("(1024)", "(100)");
    Ok(format!("{columns}{})", key.map(|(key, _)| format!(", primary key ({key})")).unwrap_or_default()))
}

async fn load(
    State(backend): State<Arc<Backend>>,
    Path((_, table)): Path<(String, String)>,
    headers: HeaderMap,
    rows: String,
) -> Json<Value> {
    let header = |name: &str| headers.get(name).map_or("", |value| value.to_str().unwrap());
    if header("authorization") != format!("Basic {}", STANDARD.encode(format!("{USER}:{PASSWORD}"))) {
        return Json(json!({"Status": "Fail", "Message": "[NOT_AUTHORIZED]no valid Basic authorization"}));
    }
    let settings = ["format", "strip_outer_array", "strict_mode", "max_filter_ratio"].map(header);
    assert_eq!(settings, ["json", "true", "true", "0"]);
    let (label, mut labels) = (header("label"), backend.labels.lock().await);
    assert!(
        (1..=128).contains(&label.len()) && label.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'),
        "{label}"
    );
    if let Some(failure) = backend.failures.lock().await.pop() {
        return Json(failure);
    }
    if labels.contains(label) {
        return Json(json!({"Status": "Label Already Exists", "ExistingJobStatus": "FINISHED"}));
    }
    let rows: Vec<Value> = serde_json::from_str(&rows).unwrap();
    let names = Vec::from_iter(header("columns").split(',').filter(|name| *name != backend.marker));
    let mut tx = backend.pool.begin().await.unwrap();
    for row in &rows {
        let cell = |name: &&str| row[name.trim_matches('`')].to_string();
        let sql = match header("columns").ends_with(backend.marker) && row[backend.marker] == 1 {
            true => format!("delete from {table} where {} = {}", names[0], cell(&names[0])),
            false => format!(
                "replace into {table} ({}) values ({})",
                names.join(","),
                Vec::from_iter(names.iter().map(cell)).join(",")
            ),
        };
        if let Err(error) = sqlx::raw_sql(AssertSqlSafe(sql)).execute(&mut *tx).await {
            let message = "[DATA_QUALITY_ERROR]too many filtered rows";
            return Json(
                json!({"Status": "Fail", "Message": message, "NumberFilteredRows": 1, "FirstErrorMsg": error.to_string()}),
            );
        }
    }
    tx.commit().await.unwrap();
    labels.insert(label.to_owned());
    Json(
        json!({"Status": if labels.len().is_multiple_of(2) { "Success" } else { "Publish Timeout" }, "NumberLoadedRows": rows.len()}),
    )
}

/// Saves the connection `store`. The trap lies before the backend.
async fn open(admin: &Client, kind: &str) -> (Db, Arc<Backend>, Trap) {
    let (server, route) = (MariaDb::shared().await, "/api/{database}/{table}/_stream_load");
    let database = server.database().await;
    let marker = if kind == "doris" { "__DORIS_DELETE_SIGN__" } else { "__op" };
    let backend =
        Arc::new(Backend { pool: database.pool.clone(), marker, labels: Mutex::default(), failures: Mutex::default() });
    let served = serve(Router::new().route(route, put(load)).with_state(backend.clone())).await;
    let trap = Trap::to(served.rsplit(':').next().unwrap().parse().unwrap(), BAIT).await;
    let port = trap.port;
    let redirect = move |Path((database, table)): Path<(String, String)>, headers: HeaderMap| async move {
        assert_eq!(headers["expect"], "100-continue");
        let location = format!("http://{USER}:@127.0.0.1:{port}/api/{database}/{table}/_stream_load");
        (StatusCode::TEMPORARY_REDIRECT, [("location", location)])
    };
    let load_url = serve(Router::new().route(route, put(redirect)).route("/api/health", get(async || "{}"))).await;
    let url = database
        .url
        .replace(&format!(":{}/", server.port()), &format!(":{}/", mysql_dialect(server.port(), frontend).await));
    admin.put("/connections/store", json!({"type": kind, "url": url, "load_url": load_url})).await.ok();
    admin.post("/connections/store/test", json!({})).await.ok();
    (Db::Mysql(database), backend, trap)
}

#[tokio::test]
async fn appended_rows_stand_once() {
    let weir = Weir::start().await;
    let (db, _, trap) = open(&weir.admin(), "doris").await;
    let ids = async || numbers(db.rows("select id from appended").await);
    each_row_stands_once(&weir, json!({"connection": "store", "table": "appended", "flush_every": "50ms"}), &trap, ids)
        .await;
}

#[tokio::test]
async fn keyed_rows_are_replaced_and_deleted_and_no_200_that_reports_a_failure_loses_one() {
    for kind in ["doris", "starrocks"] {
        let (_weir, admin, kafka) = weir_with_kafka().await;
        let ((db, backend, _trap), topic) = (open(&admin, kind).await, kafka.topic("totals", 1).await);
        let put = |city: &str, n: i64| (json!({"city": city}), json!({"city": city, "n": n}));
        send_changes(&topic, [put("上海", 1), put("a", 2), put("b", 3)]).await;
        let to = json!({"connection": "store", "table": "totals", "flush_every": "50ms"});
        let mut document = json!({"from": from_topic(&topic), "to": to, "key": ["city"], "create_table": true});
        let mapping = Mapped::save(&admin, "m", document.clone()).await;
        mapping.await_counts(3, 0).await;
        document["key"] = json!(["n"]);
        admin.put("/sink-mappings/other", document).await.refused(422, "one row for each (city)");

        let fail = |message: &str| json!({"Status": "Fail", "Message": message});
        let running = json!({"Status": "Label Already Exists", "ExistingJobStatus": "RUNNING"});
        for (n, failure, status, words) in [
            (4, fail("[E-235] too many versions"), "retrying", "too many versions"),
            (5, running, "retrying", "still running"),
            (6, fail("Access denied; you need the LOAD privilege"), "failing", "Access denied"),
            (7, json!({"status": "FAILED", "msg": "no backend"}), "failing", "no backend"),
        ] {
            *backend.failures.lock().await = vec![failure; 1000];
            send_changes(&topic, [put("a", n)]).await;
            mapping.await_error(status, words).await;
            backend.failures.lock().await.clear();
            mapping.await_counts(n as usize, 0).await;
        }
        send_changes(&topic, [put("c", 8), put(&"long".repeat(50), 9), (json!({"city": "b"}), Value::Null)]).await;
        mapping.await_counts(9, 1).await;
        assert!(mapping.letters().await[0].1.contains("too long"));
        assert_eq!(db.rows("select * from totals").await, ["a|7", "c|8", "上海|1"]);

        db.connect(&admin, "warehouse").await;
        let side = |connection: &str, query: &str| json!({"connection": connection, "query": query});
        let realtime = side("store", "select * from totals where n = 1 || n = 7 || :from > :to;");
        let document = json!({"realtime": realtime, "offline": side("warehouse", "select * from totals"), "key": "city", "compare": {"n": {}}});
        admin.put("/reconciliations/n", document).await.ok();
        let run = admin.post("/reconciliations/n/run", Value::Null).await.ok();
        assert_eq!(verdict(&run), ("mismatch", [3, 1, 0, 0]), "{run}");
    }
}
