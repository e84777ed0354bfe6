//! With the store out of reach rows wait, and none is lost or wrongly enriched.

use std::time::Duration;

use axum::{Router, extract::Path, http::StatusCode, routing::get};
use redis::AsyncCommands;
use serde_json::{Value, json};
use weir_tests::*;

use super::{Run, fill_hbase};
use crate::delivery::support::{Cable, Db, serve};

const KEYS: i64 = 300;

/// The store has the even keys.
fn known() -> impl Iterator<Item = (String, String)> {
    (0..KEYS).step_by(2).map(|key| (key.to_string(), format!("name {key}")))
}

fn start(url: &str, mut lookup: Value) -> Run {
    (lookup["key"], lookup["fields"]) = (json!("k"), json!({"name": "string"}));
    Run::start(url, lookup, "int", &Vec::from_iter((0..KEYS).map(Value::from)))
}

fn expected() -> Result<Value, String> {
    Ok((0..KEYS).map(|key| (key % 2 == 0).then(|| format!("name {key}"))).collect())
}

/// Starts a run while the way to the store is cut, and mends it once the run has tried a few times.
async fn through_a_cut(url: &str, port: u16, lookup: Value) {
    let mut cable = Cable::to(port).await;
    cable.set_cut(true);
    let run = start(&url.replace(&format!("127.0.0.1:{port}"), &cable.address.to_string()), lookup);
    tokio::time::timeout(DEADLINE, cable.refused.wait_for(|count| *count >= 3)).await.unwrap().unwrap();
    cable.set_cut(false);
    assert_eq!(run.finish().await, expected(), "{url}");
}

async fn fill(db: &Db) {
    let rows = Vec::from_iter(known().map(|(key, name)| format!("({key}, '{name}')"))).join(",");
    db.execute(&format!("create table t (k int primary key, name text); insert into t values {rows}")).await;
}

fn port_of(url: &str) -> u16 {
    reqwest::Url::parse(url).unwrap().port().unwrap()
}

#[tokio::test]
async fn rows_wait_for_sql_hbase_and_http() {
    for (_, db) in Db::all().await {
        fill(&db).await;
        through_a_cut(db.url(), port_of(db.url()), json!({"table": "t"})).await;
    }

    let hbase = Hbase::shared().await;
    let table = hbase.table(&["a"]).await;
    fill_hbase(hbase, &table, known()).await;
    through_a_cut(&hbase.url().replace("http", "hbase"), hbase.port(), json!({"table": table})).await;

    let user = async |Path(key): Path<i64>| match key % 2 {
        0 => Ok(json!({"name": format!("name {key}")}).to_string()),
        _ => Err(StatusCode::NOT_FOUND),
    };
    let url = serve(Router::new().route("/{key}", get(user))).await;
    through_a_cut(&url, port_of(&url), json!({"pattern": "{k}"})).await;
}

#[tokio::test]
async fn rows_wait_for_a_redis_that_stops_in_mid_run_unless_retries_run_out() {
    let server = Redis::private().await;
    let mut redis = server.connect().await;
    let () = redis.mset(&Vec::from_iter(known())).await.unwrap();
    let mut run = start(&server.url(), json!({"pattern": "{k}", "rate": 50}));
    let asked =
        async || redis::cmd("INFO").arg("commandstats").query_async::<String>(&mut redis.clone()).await.unwrap();
    eventually("the first keys to be asked for", async || asked().await.contains("cmdstat_mget")).await;
    server.stop().await;
    let impatient = start(&server.url(), json!({"pattern": "{k}", "retries": 1}));
    assert!(impatient.finish().await.unwrap_err().contains("Redis"));
    tokio::time::sleep(Duration::from_secs(1)).await;
    assert!(run.child.try_wait().unwrap().is_none());
    server.start().await;
    assert_eq!(run.finish().await, expected());
}
