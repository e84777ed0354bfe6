//! The topologies in `examples/`, running live.

use std::sync::Arc;

use serde_json::json;
use weir_model::time::{HOUR, Millis};

use crate::host::{Host, Log, NOW, Store};

/// 2029-12-30 10:00 in Shanghai.
const MORNING: Millis = NOW - 46 * HOUR;

fn example(name: &str) -> (Host, Log) {
    let (path, log) = (format!("{}/../../examples/{name}.yaml", env!("CARGO_MANIFEST_DIR")), Log::open(1));
    (Host::reading(&std::fs::read_to_string(path).unwrap(), &log), log)
}

#[test]
fn revenue_counts_a_resent_order_once_and_takes_a_late_one() {
    let (mut host, log) = example("revenue-per-city");
    let order = |id: &str, after: Millis, city: &str, amount: f64| json!({"order_id": id, "ts": MORNING + after, "city": city, "amount": amount});
    let mut run = host.start();
    log.append(0, [order("a", 0, "杭州", 0.1), order("b", 1000, "杭州", 0.2), order("a", 0, "杭州", 0.1)], NOW);
    host.pass(&mut run, 3_000);
    assert!(host.texts("revenue")[0].ends_with(r#""orders":2,"revenue":0.30}"#));
    log.append(
        0,
        [order("c", 19 * HOUR, "北京", 5.0), order("b", 1000, "杭州", 0.2), order("d", 2000, "杭州", 1.0)],
        NOW,
    );
    host.pass(&mut run, 3_000);
    assert_eq!(
        host.table("revenue", &["window_start", "city", "orders", "revenue"]),
        ["2029-12-30T10:00:00+08:00 杭州 3 1.3", "2029-12-31T05:00:00+08:00 北京 1 5.0"]
    );
}

#[test]
fn today_refreshes_its_visitors_and_top_ten() {
    let (mut host, log) = example("today");
    let view = |user: i64, item: i64| json!({"ts": MORNING, "user_id": user, "item": format!("item-{item:02}")});
    let mut run = host.start();
    log.append(0, (1..=12).flat_map(|item| (0..item).map(move |user| view(user, item))), NOW);
    host.pass(&mut run, 3_000);
    assert_eq!(host.table("visitors", &["views", "visitors"]), ["78 12"]);
    log.append(0, (0..20).map(|user| view(user, 1)), NOW);
    host.pass(&mut run, 3_000);
    assert_eq!(host.table("visitors", &["views", "visitors"]), ["98 20"]);
    assert_eq!(host.table("top_items", &["rank", "item"])[..3], ["1 item-01", "10 item-04", "2 item-12"]);
    assert_eq!(host.texts("top_items").len(), 10);
}

#[test]
fn new_users_are_those_that_neither_redis_nor_an_earlier_day_knows() {
    let (mut host, log) = example("new-users");
    let store = Store::default();
    store.rows.lock().insert("1".to_owned(), vec![Some("2024-05-01".to_owned())]);
    host.lookups.insert("customers".to_owned(), Arc::new(store));
    let mut run = host.start();
    log.append(
        0,
        [(1, 0), (2, 0), (2, 1), (3, 1), (2, 24), (4, 24)]
            .map(|(user, hour)| json!({"ts": MORNING + hour * HOUR, "user_id": user})),
        NOW,
    );
    host.pass(&mut run, 35_000);
    assert_eq!(
        host.table("users", &["window_start", "new_users", "returning_users"]),
        ["2029-12-30T00:00:00+08:00 2 1", "2029-12-31T00:00:00+08:00 1 1"]
    );
}

#[test]
fn a_crawler_is_caught_and_a_visitor_is_not() {
    let (mut host, log) = example("crawlers");
    let line = |ip: &str, time: &str, page: i64| {
        format!("{ip} - - [30/Dec/2029:10:{time} +0800] \"GET /item/{page} HTTP/1.1\" 200 5 \"-\" \"-\"")
    };
    let mut run = host.start();
    log.append(
        0,
        (0..41)
            .map(|page| line("192.0.2.1", "00:59", page % 30))
            .chain((0..40).map(|page| line("192.0.2.2", "00:00", page))),
        NOW,
    );
    log.append(0, [line("192.0.2.3", "05:00", 1)], NOW);
    host.pass(&mut run, 3_000);
    assert_eq!(host.table("suspects", &["ip", "hits", "pages", "errors"]), ["192.0.2.1 41 30 0"; 6]);
    assert_eq!(host.letters(), []);
}

/// Runs an example to the end of its sample lines, through a few crashes.
fn sampled(name: &str) -> Host {
    let (mut host, _) = example(name);
    for (source, stream) in &mut host.streams {
        let path = format!("{}/../../examples/samples/{name}/{source}.txt", env!("CARGO_MANIFEST_DIR"));
        *stream = Arc::new(Log::ended(&[Vec::from_iter(std::fs::read_to_string(path).unwrap().lines())]));
    }
    host.batch_size = 2;
    host.finish_through_crashes(3, 40);
    assert_eq!(host.letters(), []);
    host
}

#[test]
fn paid_revenue_follows_payments_refunds_and_deletes() {
    let table = sampled("paid-revenue").table("revenue", &["shop", "orders", "revenue"]);
    assert_eq!(table, ["Bookshop 1 45.5", "Tea House 2 175.0"]);
}

#[test]
fn an_order_is_unpaid_if_its_payment_is_late_or_never_comes() {
    let table = sampled("unpaid-orders").table("unpaid", &["order_id", "placed_at", "amount"]);
    assert_eq!(table, ["2 2026-03-01T10:01:00+08:00 80.0", "3 2026-03-01T10:02:00+08:00 45.5"]);
}

#[test]
fn the_funnel_counts_the_sessions_that_took_its_steps_in_order() {
    let host = sampled("sessions-funnel");
    assert_eq!(host.table("sessions", &["user_id", "clicks"]), ["1 3", "2 2", "2 2", "3 1"]);
    assert_eq!(host.table("funnel", &["day", "sessions", "viewed", "carted", "paid"]), ["2026-03-01 4 3 2 1"]);
}

#[test]
fn a_request_is_judged_by_the_blacklist_of_its_own_time() {
    assert_eq!(
        sampled("blacklist").table("offenders", &["ip", "reason", "requests", "last"]),
        [
            "203.0.113.7 crawler 2 2026-03-01T10:08:00+08:00",
            "203.0.113.9 guessing passwords 1 2026-03-01T10:12:00+08:00"
        ]
    );
}

#[test]
fn only_many_failures_and_a_prompt_success_make_a_suspect() {
    let table = sampled("failed-logins").table("suspects", &["account", "failures", "since", "entered_at", "ip"]);
    assert_eq!(table, ["ann 4 2026-03-01T10:00:00+08:00 2026-03-01T10:04:00+08:00 203.0.113.9"]);
}
