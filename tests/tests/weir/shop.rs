//! The figures that tests lose and mend: revenue per city and minute, from orders on 2024-03-01.

use weir_tests::*;

pub const MIDNIGHT: i64 = 1_709_251_200_000;

pub fn minute(number: i64) -> String {
    chrono::DateTime::from_timestamp_millis(MIDNIGHT + number * 60_000).unwrap().format("%FT%TZ").to_string()
}

pub fn minutes(from: i64, to: i64) -> Value {
    json!({"from": minute(from), "to": minute(to)})
}

pub fn order(minute: i64, city: &str, amount: i64) -> String {
    json!({"ts": MIDNIGHT + minute * 60_000 + 30_000, "city": city, "amount": amount}).to_string()
}

/// An order of 10 in Oslo and one of 20 in 上海, in each of these minutes.
pub fn orders(minutes: std::ops::Range<i64>) -> Vec<String> {
    minutes.flat_map(|minute| [order(minute, "Oslo", 10), order(minute, "上海", 20)]).collect()
}

/// The topology `revenue`, from the stream `orders` to the stream `totals`. Only orders that meet `condition` count.
pub fn revenue(condition: &str) -> Value {
    json!({
        "name": "revenue",
        "checkpoint_every": "200ms",
        "parallelism": 2,
        "nodes": [
            {"id": "in", "type": "source", "stream": "orders", "event_time": "ts", "lag": "0s",
             "fields": {"ts": {"type": "timestamp", "format": "epoch_ms"}, "city": "string", "amount": "decimal(12,2)"}},
            {"id": "per_city", "type": "window", "input": "in", "key": ["city"], "length": "1m", "aggregates": {"gmv": "sum(amount)"}},
            {"id": "kept", "type": "filter", "input": "per_city", "where": condition},
            {"id": "out", "type": "output", "input": "kept", "stream": "totals"},
        ],
    })
}

/// `revenue` running, with the minutes from 0 to 10 closed and the next one open.
pub async fn open_shop(admin: &Client) {
    admin.send("orders", orders(0..11)).await;
    admin.deploy(&revenue("true").to_string()).await;
    eventually_eq("ten minutes to close", 20, async || admin.table("totals").await.len()).await;
}

/// What stands for a city and minute.
pub fn gmv(table: &Table, city: &str, at: i64) -> Option<f64> {
    table.values().find(|row| row["city"] == city && row["window_start"] == minute(at))?["gmv"].as_f64()
}

/// Has a mapping fill the table `totals` of a new database, whose connection is `shop`.
pub async fn map_totals(admin: &Client) -> Database<sqlx::Postgres> {
    let database = Postgres::shared().await.database().await;
    admin.put("/connections/shop", json!({"type": "postgres", "url": database.url})).await.ok();
    let mapping = json!({
        "from": {"stream": "totals"},
        "to": {"connection": "shop", "table": "totals"},
        "key": ["city", "window_start"],
        "create_table": true,
    });
    admin.put("/sink-mappings/totals", mapping).await.ok();
    database
}

/// Waits until the mapped table has all of the shop's totals.
pub async fn await_totals(database: &Database<sqlx::Postgres>) {
    eventually("the table", async || {
        sqlx::query("select from totals having count(*) = 20").fetch_one(&database.pool).await
    })
    .await;
}

/// Waits for a replay to end in this status.
pub async fn await_replay(admin: &Client, replay: &Value, status: &str) -> Value {
    eventually(&format!("the replay to be {status}"), async || {
        let read = admin.get(&format!("/topologies/revenue/replays/{}", replay["id"])).await.json();
        assert!(read["status"] == status || read["finished_at"].is_null(), "{read}");
        if read["status"] == status { Ok(read) } else { Err(read) }
    })
    .await
}

/// Waits for an alert of this kind and status.
pub async fn await_alert(admin: &Client, kind: &str, status: &str) -> Value {
    eventually(&format!("a `{kind}` alert that is {status}"), async || {
        let alerts = admin.get("/alerts").await.ok();
        let found = alerts.as_array().unwrap().iter().find(|alert| alert["kind"] == kind && alert["status"] == status);
        found.cloned().ok_or(alerts)
    })
    .await
}

/// A run's status and its counts: compared, missing, extra, different.
pub fn verdict(run: &Value) -> (&str, [u64; 4]) {
    (
        run["status"].as_str().unwrap(),
        ["compared", "missing", "extra", "different"].map(|count| run[count].as_u64().unwrap()),
    )
}
