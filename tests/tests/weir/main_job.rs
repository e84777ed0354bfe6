//! The main job, live: logs in, windows, a table out.

use std::collections::{BTreeMap, BTreeSet};

use chrono::DateTime;
use rand::{RngExt, SeedableRng, rngs::StdRng};
use weir_tests::*;

#[tokio::test]
async fn storms_walkthrough_gives_three_windows_after_six_rows_and_six_after_ten() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin
        .deploy(
            "name: walkthrough
nodes:
  - {id: in, type: source, stream: events, fields: {id: int, ts: timestamp}, event_time: ts, lag: 5s}
  - {id: w, type: window, input: in, length: 20s, slide: 10s, aggregates: {n: count(*), lo: min(id), hi: max(id)}}
  - {id: out, type: output, input: w, stream: results}",
        )
        .await;
    let times = "06:00:03 06:00:05 06:00:07 06:00:18 06:00:26 06:00:36 08:00:25 08:00:26 08:00:27 08:00:39";
    let at = |time: &str| format!("2017-03-01T{time}Z");
    let rows = Vec::from_iter(times.split(' ').zip(1..).map(|(time, id)| json!({"id": id, "ts": at(time)})));
    let windows = [
        ("05:59:50", "06:00:10", 3, 1, 3),
        ("06:00:00", "06:00:20", 4, 1, 4),
        ("06:00:10", "06:00:30", 2, 4, 5),
        ("06:00:20", "06:00:40", 2, 5, 6),
        ("06:00:30", "06:00:50", 1, 6, 6),
        ("08:00:10", "08:00:30", 3, 7, 9),
    ]
    .map(
        |(start, end, n, lo, hi)| json!({"window_start": at(start), "window_end": at(end), "n": n, "lo": lo, "hi": hi}),
    );

    for (sent, closed) in [(0..6, 3), (6..10, 6)] {
        admin.send("events", &rows[sent.clone()]).await;
        // Results commit with the checkpoint that covers their rows, so none of them can be still to come.
        admin.await_committed("walkthrough", sent.end).await;
        let results = Vec::from_iter(admin.records("results").await.into_iter().map(|record| record.value));
        assert_eq!(results, windows[..closed]);
    }
}

struct Visit {
    ip: String,
    second: i64,
    path: String,
    bytes: i64,
}

/// Ten minutes of traffic, a little out of order, in which a few addresses crawl.
fn visits() -> Vec<Visit> {
    let mut random = StdRng::seed_from_u64(2);
    Vec::from_iter((0..6000).map(|i| {
        let host = if random.random_bool(0.2) { i / 1500 } else { random.random_range(10..200) };
        Visit {
            ip: format!("198.51.100.{host}"),
            second: 1_700_000_000 + i / 10 - random.random_range(0..20),
            path: format!("/商品/{}?page=2", random.random_range(0..80)),
            bytes: random.random_range(0..50_000),
        }
    }))
}

fn log_line(Visit { ip, second, path, bytes }: &Visit) -> String {
    let time = DateTime::from_timestamp(*second, 0).unwrap().with_timezone(&chrono_tz::Asia::Shanghai);
    format!(r#"{ip} - - [{}] "GET {path} HTTP/1.1" 200 {bytes} "-" "curl/8""#, time.format("%d/%b/%Y:%H:%M:%S %z"))
}

/// Address, window start, hits, pages and bytes.
fn crawlers(visits: &[Visit]) -> Vec<(String, i64, i64, i64, i64)> {
    let mut windows = BTreeMap::<_, Vec<&Visit>>::new();
    for visit in visits {
        for slides in 0..6 {
            windows.entry((&visit.ip, (visit.second / 10 - slides) * 10)).or_default().push(visit);
        }
    }
    Vec::from_iter(windows.into_iter().filter(|(_, hits)| hits.len() > 40).map(|((ip, start), hits)| {
        let pages = BTreeSet::from_iter(hits.iter().map(|hit| &hit.path)).len();
        (ip.clone(), start, hits.len() as i64, pages as i64, hits.iter().map(|hit| hit.bytes).sum())
    }))
}

#[tokio::test]
async fn an_access_log_in_kafka_becomes_a_table_of_crawlers() {
    let (weir, kafka) = (Weir::start().await, Kafka::shared().await);
    let (log, suspects) = (kafka.topic("access", 2).await, kafka.topic("suspects", 3).await);
    let shop = Postgres::shared().await.database().await;
    let admin = weir.admin();
    admin.connect_kafka("main", &kafka.brokers()).await;
    admin.put("/connections/shop-db", json!({"type": "postgres", "url": shop.url})).await.ok();
    admin
        .deploy(&format!(
            "name: anti-crawler
nodes:
  - {{id: in, type: source, connection: main, stream: {}, format: access_log, event_time: time, lag: 1m, idle_after: 1h}}
  - id: per_ip
    type: window
    input: in
    key: [ip]
    length: 60s
    slide: 10s
    aggregates: {{hits: count(*), pages: count(distinct path), sent: sum(bytes)}}
  - {{id: busy, type: filter, input: per_ip, where: hits > 40}}
  - {{id: suspects, type: output, input: busy, connection: main, stream: {}}}",
            log.name, suspects.name
        ))
        .await;
    let mapping = json!({
        "from": {"connection": "main", "stream": suspects.name},
        "to": {"connection": "shop-db", "table": "crawlers"},
        "key": ["ip", "window_start"],
        "create_table": true,
    });
    admin.put("/sink-mappings/crawlers", mapping).await.ok();

    let visits = visits();
    let much_later = Visit { ip: "198.51.100.255".into(), second: 1_700_009_000, path: "/".into(), bytes: 0 };
    log.send(0, ["not a log line"]).await;
    for partition in 0..2 {
        log.send(partition, visits.iter().skip(partition as usize).step_by(2).chain([&much_later]).map(log_line)).await;
    }

    let expected = crawlers(&visits);
    assert!(expected.len() > 40);
    eventually_eq("the table", Some(expected.clone()), async || {
        let sql = "select ip, extract(epoch from window_start)::int8, hits::int8, pages::int8, sent::int8
                   from crawlers order by 1, 2";
        sqlx::query_as::<_, (String, i64, i64, i64, i64)>(sql).fetch_all(&shop.pool).await.ok()
    })
    .await;
    assert_eq!(suspects.records().await.len(), expected.len());

    let letters = admin.get("/topologies/anti-crawler/dead-letters").await.ok();
    assert_eq!(letters["counts"], json!([{"node": "in", "reason": "bad_record", "count": 1}]));
    assert_eq!(letters["dead_letters"][0]["record"], "not a log line");
}
