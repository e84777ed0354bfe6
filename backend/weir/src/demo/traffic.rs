//! Made-up traffic of a shop: visitors with a few crawlers among them, and orders.

use std::{f64::consts::TAU, fmt::Write, ops::Range};

use rand::{random_bool, random_range};
use weir_model::time::{Millis, now};

const CITIES: [&str; 8] = ["上海", "北京", "深圳", "广州", "杭州", "成都", "武汉", "西安"];
const VISITS_PER_SECOND: f64 = 80.0;
/// On a quiet day, and at the height of the sale that builds up just before the present.
const ORDERS_PER_SECOND: (f64, f64) = (2.0, 100.0);
/// Each crawler's address, and for how many of every three minutes it is at work.
const CRAWLERS: [(&str, i64); 3] = [("203.0.113.7", 3), ("203.0.113.42", 2), ("198.51.100.23", 1)];
const CRAWLS_PER_SECOND: f64 = 5.0;
const MINUTE: Millis = 60_000;

/// Random moments in order, at about `rate` a second. The rate swells and ebbs, so that charts move.
fn moments(span: &Range<Millis>, rate: f64) -> Vec<Millis> {
    let wave = |period: Millis| (span.start as f64 / period as f64 * TAU).sin();
    let expected =
        rate * (1.0 + 0.2 * wave(MINUTE * 2 / 3) + 0.3 * wave(47 * MINUTE)) * (span.end - span.start) as f64 / 1000.0;
    let count = expected as usize + usize::from(expected > 0.0 && random_bool(expected.fract()));
    let mut moments: Vec<Millis> = (0..count).map(|_| random_range(span.clone())).collect();
    moments.sort_unstable();
    moments
}

/// Low numbers come up more often than high ones.
fn popular(count: usize) -> usize {
    random_range(0..=random_range(0..count))
}

pub fn visits(span: &Range<Millis>) -> String {
    let mut lines = String::new();
    let crawling = CRAWLS_PER_SECOND * CRAWLERS.len() as f64;
    for ts in moments(span, VISITS_PER_SECOND + crawling) {
        let (crawler, minutes) = CRAWLERS[random_range(0..CRAWLERS.len())];
        let (ip, item, status) = if random_bool(crawling / (VISITS_PER_SECOND + crawling)) && ts / MINUTE % 3 < minutes
        {
            (crawler.to_owned(), random_range(0..100_000), if random_bool(0.2) { 404 } else { 200 })
        } else {
            (format!("10.0.{}.{}", random_range(0..8), random_range(1..255)), popular(500), 200)
        };
        let _ = writeln!(lines, r#"{{"ts":{ts},"ip":"{ip}","path":"/item/{item}","status":{status}}}"#);
    }
    lines
}

pub fn orders(span: &Range<Millis>) -> String {
    let mut lines = String::new();
    let sale = ((span.start - now()) as f64 / (8 * MINUTE) as f64).exp();
    for ts in moments(span, ORDERS_PER_SECOND.0 + ORDERS_PER_SECOND.1 * sale) {
        let (id, city, cents) =
            (ts * 1000 + random_range(0..1000), CITIES[popular(CITIES.len())], 990 + popular(60_000));
        let line = format!(
            "{{\"ts\":{ts},\"order_id\":{id},\"city\":\"{city}\",\"amount\":{}.{:02}}}\n",
            cents / 100,
            cents % 100
        );
        lines += &line.repeat(if random_bool(0.03) { 2 } else { 1 });
    }
    lines
}
