//! Mappings to ClickHouse's engine, and reconciliations with it.

use weir_tests::*;

use super::{appending::*, stand_ins::Trap, support::*};
use crate::shop::verdict;

fn url(port: u16, database: &str) -> String {
    format!("http://{USER}:{PASSWORD}@127.0.0.1:{port}/{database}")
}

#[tokio::test]
async fn appended_rows_stand_once() {
    let (weir, server) = (Weir::start().await, ClickHouse::shared().await);
    let (database, trap) = (server.database().await, Trap::to(server.port(), BAIT).await);
    connect(&weir.admin(), "store", "clickhouse", &url(trap.port, &database)).await;
    let ids = async || numbers(server.rows(&format!("select id from {database}.rows")).await);
    each_row_stands_once(&weir, json!({"connection": "store", "table": "rows", "flush_every": "50ms"}), &trap, ids)
        .await;
}

#[tokio::test]
async fn keyed_rows_are_replaced_and_deleted_through_an_outage_and_a_rewind() {
    let ((_weir, admin, kafka), server) = (weir_with_kafka().await, ClickHouse::shared().await);
    let (topic, database, cable) =
        (kafka.topic("totals", 2).await, server.database().await, Cable::to(server.port()).await);
    let address = url(cable.address.port(), &database);
    connect(&admin, "store", "clickhouse", &address).await;
    let key = |city: &str| json!({"city": city, "at": "2026-03-01 08:00:00"});
    let put = |city: &str, gmv: f64| (key(city), json!({"city": city, "at": "2026-03-01 08:00:00", "gmv": gmv}));
    send_changes(&topic, [put("上海", 1.5), put("it's \\", 2.5), put("b", 3.5)]).await;
    let document = json!({
        "from": from_topic(&topic), "to": {"connection": "store", "table": "totals", "flush_every": "50ms"},
        "key": ["city", "at"], "create_table": true, "timezone": "Asia/Shanghai",
        "columns": {"city": "city", "at": "cast(at as timestamp)", "gmv": "cast(gmv as decimal(10,2))"},
    });
    let mapping = Mapped::save(&admin, "m", document).await;
    mapping.await_counts(3, 0).await;

    cable.set_cut(true);
    send_changes(&topic, [put("上海", 9.0), (key("it's \\"), Value::Null), (key("b"), Value::Null)]).await;
    mapping.await_error("retrying", "out of reach").await;
    connect(&admin, "store", "clickhouse", &address.replace(PASSWORD, "wrong")).await;
    cable.set_cut(false);
    mapping.act("pause", Value::Null).await;
    mapping.act("resume", Value::Null).await;
    mapping.await_error("failing", "Authentication failed").await;
    connect(&admin, "store", "clickhouse", &address).await;
    mapping.await_counts(6, 0).await;
    // A key comes back with the very value that it has had.
    send_changes(&topic, [put("上海", 1.5), put("b", 3.5)]).await;
    let expected = ["b|2026-03-01 00:00:00.000|3.5", "上海|2026-03-01 00:00:00.000|1.5"];
    for delivered in [8, 16] {
        mapping.await_counts(delivered, 0).await;
        assert_eq!(server.rows(&format!("select * from {database}.totals final")).await, expected);
        if delivered == 8 {
            mapping.act("rewind", Value::Null).await;
        }
    }

    let offline = Db::postgres().await;
    offline.connect(&admin, "warehouse").await;
    let figures = "select * from (values ('上海', timestamptz '2026-03-01 00:00Z', 1.50), ('b', '2026-03-01 00:00Z', 3.5)) t(city, at, gmv)";
    let run = async |query: &str| {
        let document = json!({
            "realtime": {"connection": "store", "query": query}, "offline": {"connection": "warehouse", "query": figures},
            "key": ["city", "at"], "compare": {"gmv": {}}, "timezone": "Asia/Shanghai",
        });
        admin.put("/reconciliations/gmv", document).await.ok();
        admin.post("/reconciliations/gmv/run", json!({"from": "2026-03-01 08:00", "to": "2026-03-01 09:00"})).await.ok()
    };
    let matching = run("select * from totals where at >= :from and at < :to and toDate(at) = :date; ").await;
    assert_eq!(verdict(&matching), ("match", [2, 0, 0, 0]), "{matching}");
    assert_eq!(verdict(&run("select city, at, gmv * 2 as gmv from totals").await), ("mismatch", [2, 0, 0, 2]));
    for (query, words) in
        [("select city, at, throwIf(gmv > 2) as gmv from totals", "throwIf"), ("drop table totals", "Syntax")]
    {
        let failed = run(query).await;
        assert!(failed["status"] == "error" && failed["message"].as_str().unwrap().contains(words), "{failed}");
    }
}

#[tokio::test]
async fn a_table_that_cannot_keep_rows_once_is_refused_and_so_is_a_value_that_would_change() {
    let (weir, server) = (Weir::start().await, ClickHouse::shared().await);
    let (admin, database) = (weir.admin(), server.database().await);
    connect(&admin, "store", "clickhouse", &url(server.port(), &database)).await;
    assert!(
        admin.post("/connections/store/test", json!({})).await.ok()["message"]
            .as_str()
            .unwrap()
            .starts_with("ClickHouse 26")
    );
    let columns = "(id UInt8, state Enum('on', 'off'), day Date, constraint even check id != 7)";
    for (table, engine) in
        [("plain", "MergeTree order by id"), ("log", "Log"), ("keyed", "ReplacingMergeTree order by day")]
    {
        server.rows(&format!("create table {database}.{table} {columns} engine = {engine}")).await;
    }
    let row = |id: Value, state: &str, day: &str| json!({"id": id, "state": state, "day": day});
    let (day, good) = ("2026-03-01", |id: i64| row(json!(id), "on", "2026-03-01"));
    let bad = [
        row(json!(256), "on", day),
        row(Value::Null, "on", day),
        row(json!(3), "odd", day),
        row(json!(4), "on", "1960-01-01"),
        good(7),
    ];
    admin.send("rows", [good(1)].into_iter().chain(bad.clone()).chain([good(2)])).await;
    let document = |table: &str, key: Value| json!({"from": {"stream": "rows"}, "to": {"connection": "store", "table": table}, "key": key});
    for (table, key, words) in [
        ("plain", json!([]), "non_replicated_deduplication_window"),
        ("plain", json!(["id"]), "every version"),
        ("log", json!([]), "MergeTree family"),
        ("keyed", json!(["id"]), "one row for each (day)"),
    ] {
        admin.put("/sink-mappings/m", document(table, key)).await.refused(422, words);
    }
    server
        .rows(&format!("alter table {database}.plain modify setting non_replicated_deduplication_window = 100"))
        .await;
    let mapping = Mapped::save(&admin, "m", document("plain", json!([]))).await;
    mapping.await_counts(2, 5).await;
    let letters = mapping.letters().await;
    assert_eq!(Vec::from_iter(letters.iter().map(|letter| letter.0.clone())), bad);
    for ((_, message), words) in letters.iter().zip(["UInt8", "takes no null", "odd", "which is Date", "even"]) {
        assert!(message.contains(words), "{message}");
    }
    server.rows(&format!("alter table {database}.plain drop constraint even")).await;
    mapping.act("dead-letters/retry", Value::Null).await;
    mapping.await_counts(3, 4).await;
    assert_eq!(server.rows(&format!("select id from {database}.plain")).await, ["1", "2", "7"]);

    connect(&admin, "web", "http", &url(server.port(), "")).await;
    let over_http = json!({"connection": "web", "path": "?query=INSERT INTO plain FORMAT JSONEachRow"});
    admin
        .put("/sink-mappings/web", json!({"from": {"stream": "rows"}, "to": over_http}))
        .await
        .refused(422, "`clickhouse`");
}
