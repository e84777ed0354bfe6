//! Metrics over REST, the live feed and Prometheus.

use tokio_tungstenite::tungstenite::client::IntoClientRequest;
use weir_tests::*;

use crate::shop::*;

fn total(series: &Value) -> f64 {
    series.as_array().map_or(0.0, |values| values.iter().filter_map(Value::as_f64).sum())
}

async fn await_current(admin: &Client, path: &str, wanted: impl Fn(&Value) -> bool) -> Value {
    eventually(path, async || {
        let report = admin.get(path).await.ok();
        if wanted(&report["current"]) { Ok(report) } else { Err(report["current"].clone()) }
    })
    .await
}

#[tokio::test]
async fn every_door_gives_the_same_counts() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let mut live = admin.live().await;
    open_shop(&admin).await;
    map_totals(&admin).await;
    admin.send("orders", [order(1, "Oslo", 1), "not json".to_owned()]).await;

    // Latency and the checkpoint's size are known only once the results are committed, and the history a moment later.
    let report = eventually("every figure", async || {
        let report = admin.get("/topologies/revenue/metrics").await.ok();
        let (current, history) = (&report["current"], &report["history"]["series"]);
        let figures = ["event_delay_seconds", "checkpoint_bytes", "state_bytes"];
        let series = ["rows_in_rate", "latency_p99_ms", "sweep_rate", "nodes.per_city.rows_out_rate"];
        let complete = [&current["set_aside"], &current["rows_out"]] == [2, 20]
            && figures.iter().all(|figure| current[figure].as_f64() > Some(0.0))
            && series.iter().all(|series| total(&history[series]) > 0.0);
        if complete { Ok(report) } else { Err(current.clone()) }
    })
    .await;
    let current = &report["current"];
    assert_eq!([&current["rows_in"], &current["backlog"], &current["restarts"]], [24, 0, 0]);
    assert_eq!(
        [&current["nodes"][0]["set_aside"], &current["nodes"][1]["set_aside"]],
        [&json!({"bad_record": 1}), &json!({"late": 1})]
    );
    assert_eq!([&current["watermark"], &current["partitions"][0]["watermark"]], [MIDNIGHT + 630_000; 2]);

    let event = live
        .next_where("metrics", |it| it["topologies"][0]["set_aside"] == 2 && it["mappings"][0]["delivered"] == 20)
        .await;
    let machine = &event["machine"];
    assert_eq!(machine["slots_used"], 2);
    for figure in ["allocated_bytes", "resident_bytes", "memory_used_bytes", "cores"] {
        assert!(machine[figure].as_u64() > Some(0), "{figure} in {machine}");
    }
    let of_machine = format!("/machines/{}/metrics", machine["name"].as_str().unwrap());
    // The first readings of the processor's time have nothing to be compared with.
    eventually("some use of the CPU", async || {
        total(&admin.get(&of_machine).await.ok()["history"]["series"]["process_cpu"]) > 0.0
    })
    .await;
    await_current(&admin, "/sink-mappings/totals/metrics", |it| it["delivered"] == 20 && it["backlog"] == 0).await;

    let text = Reply::to(admin.page("/metrics")).await.text;
    for line in [
        "# TYPE weir_topology_rows_in_total counter",
        "weir_topology_rows_in_total{project=\"default\",topology=\"revenue\"} 24",
        "weir_node_set_aside_total{project=\"default\",topology=\"revenue\",node=\"per_city\",reason=\"late\"} 1",
        "weir_partition_backlog{project=\"default\",topology=\"revenue\",node=\"in\",partition=\"0\"} 0",
        "weir_mapping_delivered_total{project=\"default\",mapping=\"totals\"} 20",
    ] {
        assert!(text.lines().any(|it| it == line), "{line} is not in\n{text}");
    }
    assert_eq!(Reply::to(weir.anonymous().page("/metrics")).await.status, 401);
}

#[tokio::test]
async fn history_survives_a_restart_at_every_grain() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    let path = "/topologies/revenue/metrics?series=rows_in_rate";
    let read = total(&await_current(&admin, path, |it| it["rows_in"] == 22).await["history"]["series"]["rows_in_rate"]);
    assert!(read > 0.0);
    admin.act("revenue", "kill", Value::Null).await.ok();
    weir.terminate().await;
    weir.restart().await;

    for (range, step, points) in [("10m", 1000, 600), ("1d", 60_000, 1440), ("30d", 1_800_000, 1440)] {
        let report = admin.get(&format!("{path}&range={range}")).await.ok();
        let (history, series) = (&report["history"], &report["history"]["series"]["rows_in_rate"]);
        assert_eq!(
            (&report["current"], &history["step_ms"], series.as_array().unwrap().len()),
            (&Value::Null, &json!(step), points)
        );
        assert!(if step == 1000 { total(series) == read } else { total(series) > 0.0 }, "{range}");
    }
    admin.get(&format!("{path}&range=31d")).await.refused(422, "30 days");
}

#[tokio::test]
async fn a_throttle_is_named_as_the_bottleneck_and_its_backlog_becomes_an_alert() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let mut document = revenue("true");
    document["nodes"][1]["input"] = json!("slow");
    document["nodes"]
        .as_array_mut()
        .unwrap()
        .push(json!({"id": "slow", "type": "throttle", "input": "in", "rate": 500}));
    admin.deploy(&document.to_string()).await;
    let feeder = admin.clone();
    let feeding = tokio::spawn(async move {
        for minute in 0.. {
            feeder.send("orders", (0..3000).map(|_| order(minute, "Oslo", 1))).await;
            tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        }
    });
    await_current(&admin, "/topologies/revenue/metrics", |it| {
        it["bottleneck"]["cause"] == "throttle" && it["bottleneck"]["node"] == "slow"
    })
    .await;
    assert_eq!(await_alert(&admin, "backlog_growing", "firing").await["subject"], "revenue");
    feeding.abort();
}

#[tokio::test]
async fn any_node_serves_the_metrics_of_all_and_only_to_their_project() {
    let shared = Scratch::new();
    let node = |name: &str| {
        Weir::options().arg("--checkpoint-dir").arg(shared.path().to_str().unwrap()).arg("--node-name").arg(name)
    };
    let first = node("first").start().await;
    open_shop(&first.admin()).await;
    let second = node("second").database(first.database_url()).start().await;
    let admin = second.admin();
    let event = admin.live().await.next_where("metrics", |it| it["topologies"][0]["rows_in"] == 22).await;
    assert_eq!(event["machine"]["name"], "first");
    eventually("the other node's history", async || {
        total(&admin.get("/topologies/revenue/metrics").await.ok()["history"]["series"]["rows_in_rate"]) > 0.0
    })
    .await;

    admin.put("/projects/other", json!({})).await.ok();
    admin.put("/users/guest", json!({"password": "a long password", "roles": {"other": "editor"}})).await.ok();
    let guest = second.login("guest", "a long password").await;
    let mut live = guest.live().await;
    for _ in 0..3 {
        assert_eq!(live.next_where("metrics", |it| it["machine"]["name"] == "first").await["topologies"], json!([]));
    }
    assert_eq!(guest.get("/topologies/revenue/metrics").await.status, 403);
    assert!(!Reply::to(guest.page("/metrics")).await.text.contains("revenue"));
}

#[tokio::test]
async fn a_browser_that_has_stopped_reading_is_dropped_and_holds_up_nobody() {
    let weir = Weir::start().await;
    let (admin, mut document) = (weir.admin(), revenue("true"));
    // Long names make each event large, so that the socket's buffers fill soon.
    let idle = |n| json!({"id": format!("{n:x>100}"), "type": "output", "input": "none", "stream": "copies"});
    let none = json!({"id": "none", "type": "filter", "input": "in", "where": "amount < 0"});
    document["nodes"].as_array_mut().unwrap().extend((0..300).map(idle).chain([none]));
    admin.deploy(&document.to_string()).await;

    let socket = tokio::net::TcpSocket::new_v4().unwrap();
    socket.set_recv_buffer_size(4096).unwrap();
    let address = weir.url().replace("http://", "");
    let stream = socket.connect(address.parse().unwrap()).await.unwrap();
    let mut request = format!("ws://{address}/api/v1/live").into_client_request().unwrap();
    request.headers_mut().insert("authorization", format!("Bearer {}", admin.token()).parse().unwrap());
    let port = format!(":{:04X} 01 ", stream.local_addr().unwrap().port());
    let _stalled = tokio_tungstenite::client_async(request, stream).await.unwrap();

    // State 01 is an established connection, here the server's end of it.
    let is_connected = || std::fs::read_to_string("/proc/net/tcp").unwrap().contains(&port);
    assert!(is_connected());
    let (mut live, mut sent) = (admin.live().await, 0);
    eventually("the stalled client to be dropped", async || {
        admin.send("orders", [order(0, "Oslo", 1)]).await;
        sent += 1;
        live.next_where("metrics", |it| it["topologies"][0]["rows_in"] == sent).await;
        !is_connected()
    })
    .await;
}

#[tokio::test]
async fn latency_counts_the_wait_behind_a_throttle() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    let nodes = json!([
        {"id": "in", "type": "source", "stream": "orders", "fields": {"city": "string"}},
        {"id": "brake", "type": "throttle", "input": "in", "rate": 20},
        {"id": "out", "type": "output", "input": "brake", "stream": "slow"},
    ]);
    admin.deploy(&json!({"name": "slow", "checkpoint_every": "200ms", "nodes": nodes}).to_string()).await;
    let sent = std::time::Instant::now();
    admin.send("orders", orders(0..60)).await;
    eventually_eq("every row", 120, async || admin.records("slow").await.len()).await;
    // At this rate the last of 120 rows leaves five seconds after they came, at the earliest.
    let highest = eventually("the last rows' latency", async || {
        let report = admin.get("/topologies/slow/metrics").await.ok();
        let series = report["history"]["series"]["latency_p99_ms"].as_array().cloned().unwrap_or_default();
        let highest = series.iter().filter_map(Value::as_f64).fold(0.0, f64::max);
        if highest >= 4500.0 { Ok(highest) } else { Err(highest) }
    })
    .await;
    assert!(highest <= sent.elapsed().as_millis() as f64 * 1.1, "{highest}");
}

#[tokio::test]
async fn a_deactivated_topology_has_its_backlog_and_a_long_range_the_age_of_its_watermark() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.put("/streams/orders", json!({"partitions": 3})).await.ok();
    let mut document = revenue("true");
    document["nodes"][0]["when_idle"] = json!("follow_clock");
    (document["nodes"][0]["idle_after"], document["nodes"][0]["lag"]) = (json!("1s"), json!("20s"));
    admin.deploy(&document.to_string()).await;
    let ages = eventually("the watermark's age", async || {
        let report = admin.get("/topologies/revenue/metrics?range=7d").await.ok();
        let series = report["history"]["series"]["nodes.in.watermark_age_seconds"].as_array()?.clone();
        Some(Vec::from_iter(series.iter().filter_map(Value::as_f64))).filter(|ages| !ages.is_empty())
    })
    .await;
    assert!(ages.iter().all(|age| (19.0..60.0).contains(age)), "{ages:?}");

    admin.act("revenue", "deactivate", Value::Null).await.ok();
    for _ in 0..5 {
        admin.send("orders", orders(0..7)).await;
    }
    let waiting = |it: &Value| it["backlog"] == 70 && it["backlog_seconds"].as_f64() > Some(0.0);
    assert_eq!(await_current(&admin, "/topologies/revenue/metrics", waiting).await["current"]["rows_in"], 0);
}
