//! `--demo`: made-up shop traffic, sent through the same use cases as a user's data. It is set up once;
//! what a user then changes, kills or deletes stays so.

mod database;
mod mismatch;
mod traffic;

use std::{ops::Range, time::Duration};

use anyhow::Result;
use serde_json::json;
use weir_control::{AppendOptions, Caller, Control, Deploy, Error, StreamSettings};
use weir_model::{
    time::{DAY, HOUR, Millis, now},
    units::{Bytes, Interval},
};

pub use self::database::database_beside;

/// Makes the records of a span of time.
type Traffic = fn(&Range<Millis>) -> String;

const ORDERS: &str = "demo-orders";
const ORDER_HISTORY: Millis = 3 * HOUR;
/// Each stream with its traffic, and how much history it begins with.
const FEEDS: [(&str, Traffic, Millis); 4] = [
    ("demo-access", traffic::visits, HOUR / 12),
    (ORDERS, traffic::orders, ORDER_HISTORY),
    ("demo-binlog", traffic::binlog, HOUR / 12),
    ("demo-payments", traffic::payments, HOUR / 12),
];
const TOPOLOGIES: [(&str, &str); 3] = [
    ("demo-crawlers", include_str!("crawlers.yaml")),
    (REVENUE, include_str!("revenue.yaml")),
    ("demo-payments", include_str!("payments.yaml")),
];
/// A topology, with its result stream, its mapping and its reconciliation.
const REVENUE: &str = "demo-revenue";
const CONNECTION: &str = "demo-db";
const HISTORY_STEP: Millis = HOUR / 12;
const LIVE_STEP: Duration = Duration::from_millis(250);

/// Sets the demo up if it is new, and starts its traffic. Without a database it has no table and no reconciliation.
pub async fn start(control: &Control, database_url: Option<&str>) -> Result<()> {
    let (caller, began) = (Caller::system(), now());
    let fresh = matches!(control.streams.get(&caller, ORDERS).await, Err(Error::NotFound(_)));
    if let Some(url) = database_url {
        // Saved at every start: an embedded Postgres moves with the data folder, and any other gets a new password.
        control.connections.save(&caller, CONNECTION, json!({"type": "postgres", "url": url})).await?;
    }
    if fresh {
        set_up(control, &caller, began).await?;
        if database_url.is_some() {
            fill_table(control, &caller).await?;
            mismatch::stage(control, began - ORDER_HISTORY..began).await?;
        }
    }
    for (stream, traffic, _) in FEEDS {
        tokio::spawn(feed(control.clone(), stream, traffic, began));
    }
    Ok(())
}

async fn set_up(control: &Control, caller: &Caller, began: Millis) -> Result<()> {
    for (stream, traffic, history) in FEEDS {
        let settings = StreamSettings {
            retention: Some(Interval(2 * DAY)),
            max_bytes: Some(Bytes(1 << 30)),
            ..Default::default()
        };
        control.streams.save(caller, stream, settings).await?;
        for from in (began - history..began).step_by(HISTORY_STEP as usize) {
            let span = from..from + HISTORY_STEP;
            control
                .streams
                .append_at(caller, stream, AppendOptions::default(), traffic(&span).into(), Some(span.end))
                .await?;
        }
    }
    for (name, text) in TOPOLOGIES {
        control.topologies.save(caller, name, text, None, &Default::default()).await?;
        control.deployments.deploy(caller, name, Deploy::default()).await?;
    }
    Ok(())
}

async fn fill_table(control: &Control, caller: &Caller) -> Result<()> {
    let mapping = json!({
        "from": {"stream": REVENUE},
        "to": {"connection": CONNECTION, "table": "demo_revenue"},
        "key": ["city", "window_start"],
        "create_table": true,
    });
    control.delivery.save_mapping(caller, REVENUE, &mapping).await?;
    Ok(())
}

async fn feed(control: Control, stream: &str, traffic: Traffic, mut sent_until: Millis) {
    loop {
        tokio::time::sleep(LIVE_STEP).await;
        // After the machine has slept, at most `HISTORY_STEP` of the missed traffic is sent.
        let span = sent_until.max(now() - HISTORY_STEP)..now();
        sent_until = span.end;
        if let Err(error) =
            control.streams.append(&Caller::system(), stream, AppendOptions::default(), traffic(&span).into()).await
        {
            tracing::debug!("demo traffic: {error}");
        }
    }
}
