//! What becomes of late and bad rows, and what Weir builds on a job's results.

use super::{counting::*, *};
use crate::shop::{await_alert, verdict};

/// Adds a running count, and counts the same topic again, after a `dedup`, into the topic that it gives.
async fn count_again(bench: &Bench, counting: &mut Counting) -> Topic {
    let (nodes, topic) = (counting.document["nodes"].as_array_mut().unwrap(), bench.kafka.topic("distinct", 1).await);
    let (mut source, running) = (nodes[0].clone(), bench.kafka.topic("running", 1).await);
    source["id"] = json!("again");
    nodes.extend([
        source,
        json!({"id": "once", "type": "dedup", "input": "again", "key": "id", "within": "1m"}),
        json!({"id": "ids", "type": "window", "input": "once", "length": "1m", "aggregates": {"n": "count(*)"}}),
        json!({"id": "so_far", "type": "sql", "query": "select count(*) over (order by ts) as n from `in`"}),
        json!({"id": "running", "type": "output", "input": "so_far", "stream": running.name, "connection": "kafka"}),
        json!({"id": "distinct", "type": "output", "input": "ids", "stream": topic.name, "connection": "kafka"}),
    ]);
    topic
}

/// Maps the counts to a table, and watches that with a reconciliation and a rule.
async fn build_on(admin: &Client, Counting { name, counts, .. }: &Counting) -> Database<sqlx::Postgres> {
    let database = Postgres::shared().await.database().await;
    admin.put("/connections/shop", json!({"type": "postgres", "url": database.url})).await.ok();
    let mapping = json!({
        "from": {"connection": "kafka", "stream": counts.name},
        "to": {"connection": "shop", "table": "counts"},
        "key": ["window_start"],
        "create_table": true,
    });
    admin.put("/sink-mappings/counts", mapping).await.ok();
    let reconciliation = json!({
        "realtime": {"connection": "shop", "query": "select * from counts where window_start >= :from and window_start < :to"},
        "offline": {"recompute": {"topology": name, "output": "counts"}},
        "key": ["window_start"],
        "compare": {"n": {}},
    });
    admin.put("/reconciliations/counts", reconciliation).await.ok();
    admin.put("/alert-rules/few", json!({"topology": name, "output": "counts", "column": "n", "below": 2})).await.ok();
    database
}

#[tokio::test]
async fn bad_records_cost_only_themselves_and_late_rows_are_found_and_mended() {
    let bench = Bench::start().await;
    let mut counting = Counting::new(&bench, "kafka").await;
    let distinct = count_again(&bench, &mut counting).await;
    let (cells, copied) = tokio::join!(bench.kafka.topic("cells", 1), bench.kafka.topic("copied", 1));
    counting.document["nodes"].as_array_mut().unwrap().extend([
        json!({"id": "csv", "type": "source", "stream": cells.name, "connection": "kafka", "format": "csv",
               "columns": ["id", "note"], "fields": {"id": "int"}}),
        json!({"id": "copied", "type": "output", "input": "csv", "stream": copied.name, "connection": "kafka"}),
    ]);
    counting.document["guarantee"] = json!("at_least_once");
    let (admin, name) = (&bench.admin, &counting.name);
    admin.deploy(&counting.document.to_string()).await;
    let (database, mut live) = (build_on(admin, &counting).await, admin.live().await);

    let bad =
        ["not JSON", r#"{"id": 1, "ts": 20"#, r#"{"id": 2}"#, r#"{"id": 3, "ts": "noon"}"#, r#"{"id": 4, "ts": 4e9}"#];
    counting.input.send(0, bad).await;
    counting.input.send_keyed([("tombstone", None::<&str>)]).await;
    bench.await_metric(name, "in", "/set_aside/bad_record", 4).await;
    bench.await_metric(name, "in", "/set_aside/future", 1).await;
    cells.send(0, ["1,a", "2,a,b,c", "3,\"open", "four,a", "5,\"a,\"\"b\""]).await;
    bench.await_metric(name, "csv", "/set_aside/bad_record", 3).await;
    eventually_eq("the sound rows", [1, 5], async || column(&copied, "id").await).await;
    await_alert(admin, "rows_set_aside", "firing").await;
    // The windows must stay open until the watermark reaches their very end, and no longer.
    counting.input.send(0, [r#"{"id": 5, "ts": 64.999}"#]).await;
    counting.await_settled(&bench, 59_999).await;
    counting.input.send(0, [r#"{"id": 6, "ts": 59.999}"#, r#"{"id": 7, "ts": 65}"#]).await;
    counting.await_settled(&bench, 60_000).await;
    assert_eq!([counting.counted().await, column(&distinct, "n").await], [[1], [1]]);
    // A transaction's marker would have taken an offset.
    assert_eq!(Vec::from_iter(counting.rows.records().await.iter().map(|record| record.offset)), [0, 1, 2]);

    let first_minute = json!({"from": "1970-01-01T00:00:00Z", "to": "1970-01-01T00:01:00Z"});
    let reconcile = async || admin.post("/reconciliations/counts/run", first_minute.clone()).await.ok();
    assert_eq!(verdict(&reconcile().await), ("match", [1, 0, 0, 0]));
    assert_eq!(live.next_where("alert", |alert| alert["rule"] == "few").await["message"], "`n` is 1, below 2.");

    counting.input.send(0, [r#"{"id": 8, "ts": 30}"#, r#"{"id": 9, "ts": 31}"#]).await;
    for node in ["minutes", "once", "so_far"] {
        bench.await_metric(name, node, "/set_aside/late", 2).await;
    }
    bench.await_metric(name, "counts", "/rows_in", 1).await;
    assert_eq!(verdict(&reconcile().await), ("mismatch", [1, 0, 0, 1]));
    admin.post("/reconciliations/counts/repair", Value::Null).await.ok();
    await_alert(admin, "mismatch", "resolved").await;

    // The job is idle by now, and a drain closes its last window all the same.
    bench.kill(name, true).await;
    eventually_eq("the table", [3, 2], async || {
        let read = sqlx::query_scalar::<_, i64>("select n::int8 from counts order by window_start");
        read.fetch_all(&database.pool).await.unwrap()
    })
    .await;
}
