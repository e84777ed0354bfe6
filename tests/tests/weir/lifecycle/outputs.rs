//! What the guarantees promise a reader of Kafka, when the broker is down or will not take a result.

use weir_tests::{Value::Null, *};

use super::{lines, pause, totals};

/// Copies each row of the built-in stream `rows` to a topic, with a kilobyte of padding, and its id to `ids`.
async fn copier(kafka: &Kafka, settings: &str) -> (Weir, Topic) {
    let (weir, copies) = (Weir::start().await, kafka.topic("copies", 2).await);
    weir.admin().connect_kafka("main", &kafka.brokers()).await;
    let document = format!(
        r#"name: copier
{settings}
nodes:
  - {{id: in, type: source, stream: rows, fields: {{id: int, noise: string}}}}
  - {{id: padded, type: map, input: in, set: {{padding: "'{}'"}}}}
  - {{id: copies, type: output, input: padded, connection: main, stream: {}}}
  - {{id: ids, type: output, input: in, stream: ids}}"#,
        "x".repeat(1000),
        copies.name
    );
    weir.admin().deploy(&document).await;
    (weir, copies)
}

async fn send(weir: &Weir, ids: std::ops::Range<i64>) {
    weir.admin().send("rows", ids.map(|id| json!({"id": id}))).await;
}

fn ids(records: Vec<Record>) -> Vec<i64> {
    let mut ids = Vec::from_iter(records.iter().map(|record| record.value["id"].as_i64().unwrap()));
    ids.sort();
    ids
}

async fn await_ids(weir: &Weir, copies: &Topic, expected: &[i64]) {
    eventually_eq("the topic's ids", expected, async || ids(copies.records().await)).await;
    eventually_eq("the stream's ids", expected, async || ids(weir.admin().records("ids").await)).await;
}

async fn rows_read(weir: &Weir) -> Option<u64> {
    weir.admin().get("/topologies/copier/metrics").await.ok()["current"]["rows_in"].as_u64()
}

#[tokio::test]
async fn exactly_once_shows_nothing_before_its_checkpoint() {
    let (weir, copies) = copier(Kafka::shared().await, "checkpoint_every: 1h").await;
    // A run may commit its first rows early.
    send(&weir, 0..1).await;
    eventually_eq("the row to be read", Some(1), async || rows_read(&weir).await).await;
    pause().await;
    send(&weir, 1..3).await;
    eventually_eq("the rows to be read", Some(3), async || rows_read(&weir).await).await;
    assert!(!ids(copies.records().await).contains(&1));
    assert!(!ids(weir.admin().records("ids").await).contains(&1));

    weir.restart().await;
    eventually("the rows to be read again", async || rows_read(&weir).await >= Some(2)).await;
    weir.admin().act("copier", "kill", Null).await.ok();
    await_ids(&weir, &copies, &[0, 1, 2]).await;
}

#[tokio::test]
async fn at_least_once_publishes_without_waiting_for_a_checkpoint() {
    let (weir, copies) = copier(Kafka::shared().await, "checkpoint_every: 1h\nguarantee: at_least_once").await;
    for end in 1..=3 {
        send(&weir, end - 1..end).await;
        await_ids(&weir, &copies, &Vec::from_iter(0..end)).await;
    }
}

#[tokio::test]
async fn in_an_outage_reading_stops_and_what_was_committed_survives_a_crash() {
    const ROWS: i64 = 200_000;
    let kafka = Kafka::private().await;
    let (weir, copies) = copier(&kafka, "").await;
    kafka.kill().await;

    // This is committed in Postgres, and waits in a file for Kafka.
    send(&weir, 0..1).await;
    weir.admin().await_committed("copier", 1).await;
    // These results would take 200 MB.
    send(&weir, 1..ROWS).await;
    let read = eventually("reading to stop", async || {
        let before = rows_read(&weir).await.filter(|read| *read > 1)?;
        pause().await;
        pause().await;
        (rows_read(&weir).await == Some(before)).then_some(before)
    })
    .await;
    assert!(read < ROWS as u64 * 3 / 4, "it holds the results of {read} rows");

    weir.restart().await;
    kafka.start().await;
    weir.admin().await_committed("copier", ROWS as usize).await;
    weir.admin().act("copier", "kill", Null).await.ok();
    eventually_eq("each id once", true, async || ids(copies.records().await).into_iter().eq(0..ROWS)).await;
}

#[tokio::test]
async fn a_result_too_large_for_the_topic_costs_only_itself() {
    for guarantee in ["exactly_once", "at_least_once"] {
        let (weir, copies) = copier(Kafka::shared().await, &format!("guarantee: {guarantee}")).await;
        // Random letters, which compression cannot bring under the broker's limit of a megabyte.
        let noise = String::from_iter((0..3_000_000).map(|_| rand::random_range('a'..='z')));
        weir.admin().send("rows", [json!({"id": 0}), json!({"id": 1, "noise": noise}), json!({"id": 2})]).await;

        eventually_eq("the other results", [0, 2], async || ids(copies.records().await)).await;
        eventually_eq("a dead letter", json!([{"node": "copies", "reason": "refused", "count": 1}]), async || {
            weir.admin().get("/topologies/copier/dead-letters").await.ok()["counts"].take()
        })
        .await;
    }
}

#[tokio::test]
async fn a_topic_that_ends_in_a_transaction_marker_still_goes_idle() {
    let (kafka, weir) = (Kafka::shared().await, Weir::start().await);
    let (between, admin) = (kafka.topic("between", 2).await.name, weir.admin());
    admin.connect_kafka("main", &kafka.brokers()).await;
    admin
        .deploy(&format!(
            "name: first
nodes:
  - {{id: in, type: source, stream: events, fields: {{k: string, n: int, ts: int}}}}
  - {{id: out, type: output, input: in, connection: main, stream: {between}, key: [k]}}"
        ))
        .await;
    // Each partition gets one key, and that of `a` stays behind.
    admin.send("events", lines(&[("a", 1, 1), ("c", 2, 2), ("c", 4, 30)])).await;
    let records =
        eventually("the rows", async || Some(kafka.topic_named(&between).records().await).filter(|all| all.len() == 3))
            .await;
    assert_ne!(records[0].partition, records[2].partition);

    let source = format!("connection: main, stream: {between}, idle_after: 1s");
    admin.deploy(&super::SUMS.replace("stream: events", &source)).await;
    eventually_eq("the window", ["a@0=1", "c@0=2"], async || totals(admin.records("totals").await)).await;
}
