//! Changing a running topology: what state survives an edit, and how to rebuild what does not.

use std::time::Duration;

use chrono::Utc;
use weir_tests::{Value::Null, *};

use super::{SUMS, Sums, totals};

#[tokio::test]
async fn an_edit_that_leaves_the_states_meaning_keeps_it_and_so_does_its_rollback() {
    let sums = Sums::start().await;
    sums.build_state().await;
    let doubled = SUMS.replace("input: per_k", "input: doubled")
        + "  - {id: doubled, type: map, input: per_k, set: {total: total * 2}}";
    assert_eq!(sums.admin.save(&doubled).await.ok()["version"], 2);
    assert_eq!(sums.admin.save(&doubled).await.ok()["version"], 2, "the same text is no new version");
    assert_eq!(sums.admin.await_status("sums", "running").await["deployed_version"], 1, "saving deploys nothing");

    assert_eq!(sums.act("deploy", Null, "running").await["deployed_version"], 2);
    sums.feed(&[("a", 8, 13), ("c", 3, 20)]).await;
    assert_eq!(sums.totals().await, ["a@0=1", "a@10=20", "b@10=8"]);

    assert_eq!(sums.act("deploy", json!({"version": 1}), "running").await["deployed_version"], 1);
    sums.feed(&[("c", 4, 21), ("z", 0, 30)]).await;
    assert_eq!(sums.totals().await, ["a@0=1", "a@10=20", "b@10=8", "c@20=7"]);
    assert_eq!(sums.echoed().await, 7);
}

#[tokio::test]
async fn a_restart_runs_the_deployed_version_and_not_the_newest() {
    let sums = Sums::start().await;
    sums.build_state().await;
    sums.admin.save(&SUMS.replace("sum(n)", "max(n)")).await.ok();
    sums.weir.restart().await;
    sums.assert_state_was_kept().await;
}

#[tokio::test]
async fn an_edit_that_changes_the_states_meaning_is_refused_and_the_old_version_runs_on() {
    let sums = Sums::start().await;
    sums.build_state().await;
    let filtered = "input: big, key: [k], length: 10s, aggregates: {total: sum(n)}}
  - {id: big, type: filter, input: in, where: n > 1}";
    for (old, new) in [
        ("length: 10s", "length: 20s"),
        ("key: [k]", "key: [k, n]"),
        ("sum(n)", "sum(n + 1)"),
        ("n: int", "n: float"),
        ("input: in, key: [k], length: 10s, aggregates: {total: sum(n)}}", filtered),
    ] {
        sums.admin.save(&SUMS.replace(old, new)).await.ok();
        sums.admin.act("sums", "deploy", Null).await.refused(409, "per_k");
    }
    assert_eq!(sums.admin.await_status("sums", "running").await["deployed_version"], 1);
    sums.assert_state_was_kept().await;
}

#[tokio::test]
async fn a_reset_rebuilds_from_a_time_and_writes_no_partial_window() {
    let sums = Sums::start().await;
    // Event time and arrival go together here, as they do live. The windows are a second long.
    let mut seconds = Vec::new();
    let mut start = Utc::now();
    for n in [1, 2, 4] {
        tokio::time::sleep(Duration::from_millis(1100)).await;
        if n == 2 {
            start = chrono::DateTime::from_timestamp(Utc::now().timestamp(), 0).unwrap();
        }
        seconds.push(Utc::now().timestamp());
        sums.feed(&[("a", n, seconds[seconds.len() - 1])]).await;
    }
    // This arrives after the start, but its window began before.
    sums.feed(&[("a", 100, seconds[0])]).await;

    sums.admin.save(&SUMS.replace("length: 10s", "length: 1s").replace("stream: totals", "stream: rebuilt")).await.ok();
    sums.act("deploy", json!({"state": "reset", "start": start.to_rfc3339()}), "running").await;
    sums.feed(&[]).await;
    sums.act("kill", json!({"drain": true}), "stopped").await;
    let expected = [format!("a@{}=2", seconds[1]), format!("a@{}=4", seconds[2])];
    assert_eq!(totals(sums.admin.records("rebuilt").await), expected);
}

#[tokio::test]
async fn a_reset_happens_once_and_not_again_at_a_restart() {
    let sums = Sums::start().await;
    sums.feed(&[("old", 1, 0)]).await;
    sums.act("deploy", json!({"state": "reset", "start": "latest"}), "running").await;
    sums.build_state().await;
    sums.weir.restart().await;
    sums.feed(&[("a", 8, 13), ("z", 0, 20)]).await;
    assert_eq!(sums.totals().await, ["a@10=10", "b@10=4"], "the first window lacks a row");
    assert_eq!(sums.echoed().await, 6);
}
