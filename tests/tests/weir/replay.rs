//! Replays beside the live run.

use weir_tests::*;

use crate::shop::*;

fn with(mut range: Value, option: &str, value: Value) -> Value {
    range[option] = value;
    range
}

#[tokio::test]
async fn only_whole_windows_are_written_and_to_the_partitions_that_have_their_keys() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.put("/streams/totals", json!({"partitions": 4})).await.ok();
    open_shop(&admin).await;
    admin.send("orders", (1..5).map(|minute| order(minute, "Oslo", 5))).await;

    let range = json!({"from": "2024-03-01 00:01:30", "to": "2024-03-01T08:04:30+08:00"});
    let replay = await_replay(&admin, &admin.act("revenue", "replays", range).await.ok(), "done").await;
    assert_eq!([&replay["read"], &replay["total"], &replay["written"]], [26, 26, 4]);
    let (records, table) = (admin.records("totals").await, admin.table("totals").await);
    assert_eq!([1, 2, 3, 4].map(|minute| gmv(&table, "Oslo", minute)), [10.0, 15.0, 15.0, 10.0].map(Some));
    assert_eq!((records.len(), table.len()), (24, 20));
    assert!(records.iter().all(|a| records.iter().all(|b| a.key != b.key || a.partition == b.partition)));
}

#[tokio::test]
async fn what_cannot_be_right_is_refused_with_the_reason() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    admin.act("revenue", "replays", minutes(5, 11)).await.refused(409, "still holds");
    admin.act("revenue", "replays", minutes(5, 5)).await.refused(422, "empty");
    admin
        .act("revenue", "replays", json!({"from": "noon", "to": minute(1)}))
        .await
        .refused(422, "`noon` is not a time");

    let mut other = revenue("true");
    (other["name"], other["nodes"][1]["length"]) = (json!("other"), json!("2m"));
    admin.deploy(&other.to_string()).await;
    admin
        .act("revenue", "replays", with(minutes(0, 5), "delete_missing", json!(true)))
        .await
        .refused(422, "also writes");
    (other["name"], other["nodes"][3]["stream"]) = (json!("copy"), json!("copied"));
    other["nodes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"id": "raw", "type": "output", "input": "in", "stream": "copies"}));
    admin.deploy(&other.to_string()).await;
    admin.act("copy", "replays", minutes(0, 5)).await.refused(422, "key");
    eventually("the keyed output alone", async || {
        admin.act("copy", "replays", with(minutes(0, 5), "output", json!("out"))).await.status == 200
    })
    .await;

    admin.put("/streams/orders", json!({"retention": "1s"})).await.ok();
    eventually("the orders to expire", async || {
        admin.get("/streams/orders").await.ok()["partitions"][0]["first_offset"] == 22
    })
    .await;
    admin.act("revenue", "replays", minutes(0, 5)).await.refused(409, "expired");
}

#[tokio::test]
async fn on_kafka_delete_missing_removes_a_wrong_versions_keys_and_expired_input_is_refused() {
    let (weir, kafka) = (Weir::start().await, Kafka::shared().await);
    let (admin, input, output) = (weir.admin(), kafka.topic("orders", 1).await, kafka.topic("totals", 3).await);
    admin.connect_kafka("kafka", &kafka.brokers()).await;
    let on_kafka = |condition| {
        let mut document = revenue(condition);
        for (node, topic) in [(0, &input), (3, &output)] {
            (document["nodes"][node]["connection"], document["nodes"][node]["stream"]) =
                (json!("kafka"), json!(topic.name));
        }
        document.to_string()
    };
    input.send(0, orders(0..11)).await;
    admin.deploy(&on_kafka("true")).await;
    eventually_eq("ten minutes to close", 20, async || output.table().await.len()).await;
    admin.deploy(&on_kafka("gmv > 12")).await;
    input.send(0, [order(3, "Oslo", 5)]).await;

    let replay = admin.act("revenue", "replays", with(minutes(2, 5), "delete_missing", json!(true))).await.ok();
    let replay = await_replay(&admin, &replay, "done").await;
    assert_eq!([&replay["written"], &replay["deleted"]], [4, 2]);
    let (records, table) = (output.records().await, output.table().await);
    assert_eq!(
        [1, 2, 3, 4, 5].map(|minute| gmv(&table, "Oslo", minute)),
        [Some(10.0), None, Some(15.0), None, Some(10.0)]
    );
    assert!(records.iter().all(|a| records.iter().all(|b| a.key != b.key || a.partition == b.partition)));

    input.expire(0, 6).await;
    admin.act("revenue", "replays", minutes(2, 5)).await.refused(409, "expired");
}

#[tokio::test]
async fn a_slow_replay_shows_progress_publishes_nothing_if_cancelled_and_survives_a_crash() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    admin.send("orders", (0..978).map(|_| order(3, "Oslo", 1))).await;
    let in_progress = async |rate: u64| {
        let replay = admin.act("revenue", "replays", with(minutes(0, 10), "rate", json!(rate))).await.ok();
        eventually("some progress", async || {
            let read = admin.get(&format!("/topologies/revenue/replays/{}", replay["id"])).await.ok();
            if read["read"].as_u64() > Some(0) && read["total"] == 1000 { Ok(read) } else { Err(read) }
        })
        .await
    };

    let replay = in_progress(2).await;
    let cancelled = admin.post(&format!("/topologies/revenue/replays/{}/cancel", replay["id"]), Value::Null).await.ok();
    assert_eq!(cancelled["status"], "cancelled");

    // Replays take turns, so the first is over once the second makes progress.
    let replay = in_progress(100).await;
    weir.kill().await;
    let restarted = std::time::Instant::now();
    weir.restart().await;
    assert_eq!(admin.records("totals").await.len(), 20);
    await_replay(&admin, &replay, "done").await;
    assert!(restarted.elapsed().as_secs() >= 9, "a thousand records at a hundred a second");
    assert_eq!(gmv(&admin.table("totals").await, "Oslo", 3), Some(988.0));
    assert_eq!(admin.records("totals").await.len(), 40);
}

#[tokio::test]
async fn a_silent_partition_does_not_keep_closed_windows_from_a_replay_but_allowed_lateness_does() {
    let weir = Weir::start().await;
    let (admin, mut document) = (weir.admin(), revenue("true"));
    admin.put("/streams/orders", json!({"partitions": 2})).await.ok();
    document["nodes"][0]["idle_after"] = json!("1s");
    document["nodes"][1]["allowed_lateness"] = json!("3m");
    admin.send("orders", orders(0..11)).await;
    admin.deploy(&document.to_string()).await;
    eventually_eq("ten minutes to fire", 20, async || admin.table("totals").await.len()).await;
    admin.act("revenue", "replays", minutes(0, 8)).await.refused(409, "still holds");
    let replay = admin.act("revenue", "replays", minutes(0, 7)).await.ok();
    assert_eq!(await_replay(&admin, &replay, "done").await["written"], 14);
}

#[tokio::test]
async fn a_replay_at_a_rate_reads_a_file_as_the_live_run_did() {
    let folder = Scratch::new();
    let weir = Weir::options().arg("--files-dir").arg(folder.path().to_str().unwrap()).start().await;
    let (admin, mut document) = (weir.admin(), revenue("true"));
    folder
        .write("orders.csv", [&b"city;amount;ts\n\xc9\xcf\xba\xa3;20;"[..], MIDNIGHT.to_string().as_bytes()].concat());
    let source = &mut document["nodes"][0];
    source.as_object_mut().unwrap().remove("stream");
    (source["file"], source["format"], source["encoding"]) = (json!("orders.csv"), json!("csv"), json!("gbk"));
    admin.save(&document.to_string()).await.ok();
    admin.act("revenue", "deploy", Value::Null).await.ok();
    eventually_eq("the minute to close", 1, async || admin.table("totals").await.len()).await;
    admin.await_status("revenue", "stopped").await;

    let range = with(with(minutes(0, 1), "rate", json!(100)), "delete_missing", json!(true));
    let replay = await_replay(&admin, &admin.act("revenue", "replays", range).await.ok(), "done").await;
    assert_eq!([&replay["written"], &replay["deleted"]], [1, 0]);
    let table = admin.table("totals").await;
    assert_eq!((table.len(), gmv(&table, "上海", 0)), (1, Some(20.0)));
}
