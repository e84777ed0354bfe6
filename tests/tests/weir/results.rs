//! Results as tables, and what depends on them.

use weir_tests::*;

const SHOPS: &str = "
name: shops
timezone: Asia/Shanghai
checkpoint_every: 100ms
nodes:
  - {id: t, type: source, stream: sales, fields: {shop: string, day: date, n: int}}
  - {id: q, type: sql, query: 'select day, sum(n) as total from t group by shop, day having sum(n) > 0'}
  - {id: out, type: output, input: q, stream: shops}
  - {id: log, type: output, input: t, stream: log}";

#[tokio::test]
async fn what_stands_is_filtered_sorted_and_cut() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.put("/streams/shops", json!({"partitions": 3})).await.ok();
    admin.deploy(SHOPS).await;
    let rows = async |query: &str| admin.get(&format!("/topologies/shops/results/{query}")).await.ok()["rows"].clone();
    let sale = |shop: &str, day: u8, n: i64| json!({"shop": shop, "day": format!("2026-03-0{day}"), "n": n});
    let total = |day: u8, total: i64| json!({"day": format!("2026-03-0{day}"), "total": total});

    admin.send("sales", [sale("上海", 1, 9), sale("上海", 2, 100), sale("北京", 1, 20), sale("Oslo", 1, 5)]).await;
    eventually_eq("the rows", json!([total(2, 100), total(1, 20), total(1, 9), total(1, 5)]), async || {
        rows("out?order=total desc").await
    })
    .await;
    admin.send("sales", [sale("Oslo", 1, -5), sale("上海", 1, 21)]).await;
    eventually_eq("the rows", json!([total(1, 20), total(1, 30), total(2, 100)]), async || {
        rows("out?order=total").await
    })
    .await;

    assert_eq!(rows("out?shop=上海&order=-day").await, json!([total(2, 100), total(1, 30)]));
    assert_eq!(rows("out?day=2026/3/1&order=total desc&limit=1").await, json!([total(1, 30)]));
    assert_eq!(rows("out?total=9").await, json!([]));
    assert_eq!(rows("log?shop=Oslo&order=n").await, json!([sale("Oslo", 1, -5), sale("Oslo", 1, 5)]));
    for (query, words) in
        [("out?totl=1", "`total`"), ("out?total=x", "no int"), ("out?limit=1000000", "100000"), ("in", "no output")]
    {
        admin.get(&format!("/topologies/shops/results/{query}")).await.refused(422, words);
    }
}

#[tokio::test]
async fn a_read_by_key_knows_at_once_that_its_topic_was_made_again() {
    let (weir, kafka) = tokio::join!(Weir::start(), Kafka::shared());
    let (admin, topic) = (weir.admin(), kafka.topic("shops", 1).await);
    admin.connect_kafka("kafka", &kafka.brokers()).await;
    admin.deploy(&SHOPS.replace("stream: shops", &format!("connection: kafka, stream: {}", topic.name))).await;
    let rows = async || admin.get("/topologies/shops/results/out?shop=Oslo").await.ok()["rows"].clone();
    for total in [5, 10] {
        admin.send("sales", [json!({"shop": "Oslo", "day": "2026-03-01", "n": 5})]).await;
        eventually_eq("the row", json!([{"day": "2026-03-01", "total": total}]), async || rows().await).await;
    }

    kafka.remake(&topic).await;
    assert_eq!(rows().await, json!([]));
}

#[tokio::test]
async fn what_a_table_and_its_check_depend_on_cannot_be_taken_away() {
    let (weir, shop) = (Weir::start().await, Postgres::shared().await.database().await);
    let admin = weir.admin();
    for name in ["db", "warehouse"] {
        admin.put(&format!("/connections/{name}"), json!({"type": "postgres", "url": shop.url})).await.ok();
    }
    admin.deploy(SHOPS).await;
    let mut mapping =
        json!({"from": {"stream": "shops"}, "to": {"connection": "db", "table": "totals"}, "create_table": true});
    admin.put("/sink-mappings/totals", mapping.clone()).await.refused(422, "a row for each version");
    mapping["key"] = json!(["shop", "day"]);
    admin.put("/sink-mappings/totals", mapping).await.ok();

    let side = |connection: &str| json!({"connection": connection, "query": "select day, total from totals"});
    let check = json!({"realtime": side("db"), "offline": side("warehouse"), "key": ["day"], "topology": "shops"});
    assert_eq!(admin.put("/reconciliations/daily", check).await.ok()["timezone"], "Asia/Shanghai");
    admin.put("/channels/ops", json!({"type": "webhook", "url": weir.url()})).await.ok();
    admin
        .put(
            "/alert-rules/behind",
            json!({"mapping": "totals", "metric": "backlog", "above": 1e9, "channels": ["ops"]}),
        )
        .await
        .ok();
    admin.act("shops", "kill", json!({})).await.ok();

    admin.delete("/connections/db").await.refused(409, "the sink mapping `totals`, the reconciliation `daily`");
    admin
        .put("/connections/warehouse", json!({"type": "mysql", "url": "mysql://db/shop"}))
        .await
        .refused(409, "change its type");
    admin.delete("/topologies/shops").await.refused(409, "the reconciliation `daily`");
    admin.delete("/channels/ops").await.refused(409, "the alert rule `behind`");
    for path in [
        "/reconciliations/daily",
        "/connections/warehouse",
        "/topologies/shops",
        "/alert-rules/behind",
        "/channels/ops",
    ] {
        admin.delete(path).await.ok();
    }
}
