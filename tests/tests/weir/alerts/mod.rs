//! The default alerts, rules, and an alert's life.

mod channels;

use std::time::Duration;

use weir_tests::*;

use crate::{shop::*, webhook::Hook};

async fn count(admin: &Client, kind: &str) -> usize {
    admin.get("/alerts").await.ok().as_array().unwrap().iter().filter(|alert| alert["kind"] == kind).count()
}

#[tokio::test]
async fn a_topology_that_fails_again_and_again_is_one_alert_even_across_a_restart() {
    let weir = Weir::start().await;
    let (admin, mut document) = (weir.admin(), revenue("true"));
    let (hook, mut live) = (Hook::saved(&admin).await, admin.live().await);
    (document["memory_limit"], document["disk_limit"]) = (json!("1MiB"), json!("100KiB"));
    admin.deploy(&document.to_string()).await;
    admin.send("orders", (0..40_000).map(|city| order(0, &format!("{city:0>40}"), 1))).await;
    let alert = live.next_where("alert", |alert| alert["kind"] == "topology_failing").await;
    assert!(alert["severity"] == "critical" && alert["message"].to_string().contains("per_city"), "{alert}");
    eventually_eq("the webhook to hear", ["firing"], async || hook.heard_of(&alert)).await;

    let acknowledged = admin.post(&format!("/alerts/{}/acknowledge", alert["id"]), Value::Null).await.ok();
    assert_eq!([&acknowledged["status"], &acknowledged["acknowledged_by"]], ["acknowledged", "admin"]);
    let restarts = admin.get("/topologies/revenue").await.ok()["restarts"].as_u64();
    weir.terminate().await;
    weir.restart().await;
    eventually("another failure", async || admin.get("/topologies/revenue").await.ok()["restarts"].as_u64() > restarts)
        .await;
    admin.act("revenue", "kill", Value::Null).await.ok();
    eventually_eq("the webhook to hear", ["firing", "resolved"], async || hook.heard_of(&alert)).await;
    assert_eq!(count(&admin, "topology_failing").await, 1);
}

#[tokio::test]
async fn a_new_mapping_that_refuses_its_first_row_raises_an_alert() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.put("/connections/db", json!({"type": "postgres", "url": weir.database_url()})).await.ok();
    admin.send("rows", [r#"{"id": 1}"#, "not JSON"]).await;
    let to = json!({"connection": "db", "table": "copied"});
    admin.put("/sink-mappings/m", json!({"from": {"stream": "rows"}, "to": to, "create_table": true})).await.ok();
    let alert = await_alert(&admin, "rows_set_aside", "firing").await;
    assert_eq!([&alert["subject_type"], &alert["subject"]], ["mapping", "m"]);
}

#[tokio::test]
async fn rows_set_aside_a_failing_mapping_and_a_full_stream_alert_by_default() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    let database = map_totals(&admin).await;
    await_totals(&database).await;
    database.execute("alter table totals rename column gmv to lost").await;
    admin.send("orders", [order(1, "Oslo", 1), order(12, "Oslo", 1)]).await;
    admin.put("/streams/small", json!({"max_bytes": "1MiB"})).await.ok();
    admin.send("small", (0..100_000).map(|_| format!("{:032x}", rand::random::<u128>()))).await;

    assert!(await_alert(&admin, "rows_set_aside", "firing").await["message"].to_string().contains("1 late"));
    assert!(await_alert(&admin, "mapping_failing", "firing").await["message"].to_string().contains("gmv"));
    assert_eq!(await_alert(&admin, "stream_full", "firing").await["subject"], "small");
    database.execute("alter table totals rename column lost to gmv").await;
    await_alert(&admin, "mapping_failing", "resolved").await;
}

#[tokio::test]
async fn a_rule_on_a_result_column_fires_on_a_threshold_or_a_sudden_change() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    let mut live = admin.live().await;
    let drop = json!({"topology": "revenue", "column": "gmv", "change": {"by": 0.5, "direction": "down"}});
    admin.put("/alert-rules/drop", drop).await.ok();
    admin
        .put(
            "/alert-rules/spike",
            json!({"topology": "revenue", "column": "gmv", "where": {"city": "Oslo"}, "above": 15}),
        )
        .await
        .ok();

    admin.send("orders", [order(11, "Oslo", 10), order(11, "上海", 4), order(12, "Oslo", 99)]).await;
    let alert = live.next_of("alert").await;
    assert_eq!(
        [&alert["rule"], &alert["message"]],
        ["drop", "`gmv` for city=上海 is 4, down 80% from 20.00 just before."]
    );
    admin.send("orders", [order(12, "上海", 20), order(13, "Oslo", 10)]).await;
    let alert = live.next_where("alert", |alert| alert["rule"] == "spike").await;
    assert_eq!(alert["message"], "`gmv` for city=Oslo is 99, above 15.");
    assert_eq!(await_alert(&admin, "rule", "resolved").await["rule"], "drop");

    admin
        .put("/alert-rules/x", json!({"topology": "revenue", "column": "gmw", "above": 1}))
        .await
        .refused(422, "did you mean `gmv`");
    admin
        .put("/alert-rules/x", json!({"topology": "revenue", "metric": "backlogg", "above": 1}))
        .await
        .refused(422, "did you mean `backlog`");
    admin
        .put("/alert-rules/x", json!({"topology": "revenue", "metric": "backlog"}))
        .await
        .refused(422, "needs a condition");
}

#[tokio::test]
async fn a_rule_on_a_metric_waits_its_time_and_a_silence_keeps_it_from_the_channels() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    let hook = Hook::saved(&admin).await;
    let silence = admin.post("/silences", json!({"subject": "quiet", "for": "1h", "comment": "holiday"})).await.ok();
    let saved = std::time::Instant::now();
    admin
        .put(
            "/alert-rules/quiet",
            json!({"topology": "revenue", "metric": "nodes.in.rows_in_rate", "below": 1, "for": "4s"}),
        )
        .await
        .ok();
    let quiet = await_alert(&admin, "rule", "firing").await;
    assert!(saved.elapsed().as_secs() >= 4 && quiet["silenced"] == true, "{quiet}");

    // Channels are told in order, so the silenced alert would have come before this one.
    admin
        .put("/alert-rules/grown", json!({"topology": "revenue", "metric": "state_bytes", "change": {"by": 3}}))
        .await
        .ok();
    admin.send("orders", (0..20_000).map(|city| order(10, &city.to_string(), 1))).await;
    let grown = eventually("the webhook to hear", async || hook.calls().pop()).await.body;
    assert_eq!((&grown["rule"], hook.calls().len()), (&json!("grown"), 1));
    admin.delete(&format!("/silences/{}", silence["id"])).await.ok();
    eventually("the silence to end", async || hook.calls().iter().any(|call| call.body["rule"] == "quiet")).await;
    admin.delete("/alert-rules/quiet").await.ok();
    eventually_eq("its alert to resolve", json!([]), async || {
        let open = admin.get("/alerts?status=open").await.ok();
        open.as_array().unwrap().iter().filter(|alert| alert["rule"] == "quiet").cloned().collect::<Value>()
    })
    .await;
}

/// The open alerts' rules, or else their kinds, each with its message.
async fn open(admin: &Client) -> Value {
    let alerts = admin.get("/alerts?status=open").await.ok();
    let named = |it: &Value| (it["rule"].as_str().or(it["kind"].as_str()).unwrap().to_owned(), it["message"].clone());
    alerts.as_array().unwrap().iter().map(named).collect()
}

#[tokio::test]
async fn a_rule_on_a_column_lets_a_spike_pass_and_misses_a_city_that_sells_nothing() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    admin.put("/alert-rules/spike", json!({"topology": "revenue", "column": "gmv", "above": 100})).await.ok();
    admin.put("/alert-rules/slump", json!({"topology": "revenue", "column": "gmv", "below": 5})).await.ok();
    admin.send("orders", [order(10, "Oslo", 490), order(11, "上海", 20)]).await;
    eventually_eq("the spike", json!({"spike": "`gmv` for city=Oslo is 500, above 100."}), async || open(&admin).await)
        .await;

    admin.send("orders", [order(12, "上海", 20)]).await;
    let missed = json!({"slump": "`gmv` for city=Oslo is 0, below 5 (the last window has no result for it)."});
    eventually_eq("Oslo to be missed", missed, async || open(&admin).await).await;
}

#[tokio::test]
async fn a_deleted_topology_takes_its_silences_with_it_and_no_other_projects() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    admin.save(&revenue("true").to_string()).await.ok();
    admin.put("/projects/risk", json!({})).await.ok();
    for project in [json!("default"), json!("risk"), Value::Null] {
        admin.post("/silences", json!({"project": project, "subject": "revenue", "for": "1h"})).await.ok();
    }
    admin.delete("/topologies/revenue").await.ok();
    let left = admin.get("/silences").await.ok();
    assert_eq!(Vec::from_iter(left.as_array().unwrap().iter().map(|it| &it["project"])), ["risk"]);
}

#[tokio::test]
async fn a_latency_rule_holds_between_windows_is_silenced_alone_and_ends_with_a_deactivation() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    let hook = Hook::saved(&admin).await;
    admin.post("/silences", json!({"kind": "rule", "subject": "revenue", "rule": "muted", "for": "1h"})).await.ok();
    for name in ["muted", "slow"] {
        let rule = json!({"topology": "revenue", "metric": "latency_p99_ms", "above": 0, "for": "3s"});
        admin.put(&format!("/alert-rules/{name}"), rule).await.ok();
    }
    // A window closes every two seconds or less often, so no three seconds in a row have a result.
    for minute in 11.. {
        admin.send("orders", orders(minute..minute + 1)).await;
        tokio::time::sleep(Duration::from_secs(2)).await;
        if count(&admin, "rule").await == 2 {
            break;
        }
        assert!(minute < 60, "the rules have not fired");
    }
    let heard =
        async || Vec::from_iter(hook.calls().iter().map(|call| json!([call.body["rule"], call.body["status"]])));
    eventually_eq("the webhook to hear", [json!(["slow", "firing"])], heard).await;

    admin.act("revenue", "deactivate", Value::Null).await.ok();
    eventually_eq("both to resolve", json!({}), async || open(&admin).await).await;
    eventually_eq("the webhook to hear", [json!(["slow", "firing"]), json!(["slow", "resolved"])], heard).await;
    assert_eq!(count(&admin, "rule").await, 2);
}

#[tokio::test]
async fn after_a_restart_a_stall_resolves_only_once_the_watermark_moves() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    let hook = Hook::saved(&admin).await;
    weir.terminate().await;
    // As ten quiet minutes would have left it.
    let stalled = "insert into alerts (project, kind, subject_type, subject, severity, message)
                   values ('default', 'watermark_stalled', 'topology', 'revenue', 'warning', 'It stands still.')";
    sqlx::query(stalled).execute(&sqlx::PgPool::connect(weir.database_url()).await.unwrap()).await.unwrap();
    weir.restart().await;
    let alert = await_alert(&admin, "watermark_stalled", "firing").await;
    admin.await_status("revenue", "running").await;
    // Longer than an alert outlasts its fault.
    tokio::time::sleep(Duration::from_secs(8)).await;
    assert_eq!(hook.heard_of(&alert), ["firing"]);

    admin.send("orders", orders(11..12)).await;
    eventually_eq("the webhook to hear", ["firing", "resolved"], async || hook.heard_of(&alert)).await;
}

#[tokio::test]
async fn another_projects_editor_sees_and_changes_nothing() {
    let weir = Weir::start().await;
    let admin = weir.admin();
    open_shop(&admin).await;
    admin.put("/connections/db", json!({"type": "postgres", "url": weir.database_url()})).await.ok();
    admin.send("orders", ["not json"]).await;
    let alert = await_alert(&admin, "rows_set_aside", "firing").await;
    admin.put("/projects/other", json!({})).await.ok();
    admin.put("/users/guest", json!({"password": "a long password", "roles": {"other": "editor"}})).await.ok();
    let guest = weir.login("guest", "a long password").await;

    assert!(!guest.get("/alerts").await.ok().to_string().contains("revenue"));
    let (query, recompute) =
        (json!({"connection": "db", "query": "select 1 as k"}), json!({"recompute": {"topology": "revenue"}}));
    let reconciliation =
        |realtime, offline| json!({"project": "other", "realtime": realtime, "offline": offline, "key": ["k"]});
    admin
        .put("/connections/own", json!({"type": "postgres", "url": weir.database_url(), "project": "other"}))
        .await
        .ok();
    let own = json!({"connection": "own", "query": "select 1 as k"});
    for reply in [
        guest.post(&format!("/alerts/{}/acknowledge", alert["id"]), Value::Null).await,
        guest.post("/silences", json!({"for": "1h"})).await,
        guest.post("/silences", json!({"for": "1h", "project": "default"})).await,
        guest
            .put("/alert-rules/spy", json!({"project": "other", "topology": "revenue", "column": "gmv", "above": 0}))
            .await,
        guest.put("/channels/out", json!({"url": Hook::answering([]).await.url})).await,
        guest.put("/reconciliations/spy", reconciliation(&own, &query)).await,
        guest.put("/reconciliations/spy", reconciliation(&own, &recompute)).await,
        guest.act("revenue", "replays", minutes(0, 5)).await,
    ] {
        assert_eq!(reply.status, 403, "{reply:?}");
    }
    guest.put("/reconciliations/mine", reconciliation(&own, &own)).await.ok();
}
