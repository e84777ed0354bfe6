//! Deploy, kill, deactivate, activate and rebalance.

use futures::future::join_all;
use weir_tests::{Value::Null, *};

use super::{SUMS, Sums, pause};

#[tokio::test]
async fn kill_then_deploy_resumes_from_the_checkpoint() {
    let sums = Sums::start().await;
    let mut live = sums.admin.live().await;
    sums.build_state().await;
    let windows = sums.admin.get("/topologies/sums/windows").await.ok();
    assert_eq!(windows["per_k"].as_array().map(Vec::len), Some(2), "{windows}");

    sums.act("kill", Null, "stopped").await;
    live.next_where("status", |event| event["topology"] == "sums" && event["status"] == "stopped").await;
    assert_eq!(sums.totals().await, ["a@0=1"], "a kill closes no window");

    sums.act("deploy", Null, "running").await;
    sums.assert_state_was_kept().await;
}

#[tokio::test]
async fn a_killed_topology_reads_nothing_and_stays_stopped_across_a_restart() {
    let sums = Sums::start().await;
    sums.act("kill", Null, "stopped").await;
    sums.act("kill", Null, "stopped").await;
    sums.send(&[("a", 1, 1)]).await;
    sums.weir.restart().await;
    pause().await;
    sums.admin.await_status("sums", "stopped").await;
    assert_eq!(sums.echoed().await, 0);
}

#[tokio::test]
async fn a_drain_closes_every_window_and_the_next_deploy_needs_a_reset() {
    let sums = Sums::start().await;
    sums.build_state().await;
    sums.act("kill", json!({"drain": true}), "stopped").await;
    assert_eq!(sums.totals().await, ["a@0=1", "a@10=2", "b@10=4"]);

    sums.admin.act("sums", "deploy", Null).await.refused(409, "reset");
    sums.admin.await_status("sums", "stopped").await;

    sums.act("deploy", json!({"state": "reset", "start": "earliest"}), "running").await;
    sums.feed(&[("a", 8, 13), ("z", 0, 20)]).await;
    assert_eq!(sums.standing().await, ["a@0=1", "a@10=10", "b@10=4"]);
}

#[tokio::test]
async fn an_inactive_topology_reads_nothing_even_after_a_restart() {
    let sums = Sums::start().await;
    sums.build_state().await;
    sums.act("deactivate", Null, "inactive").await;
    sums.send(&[("a", 8, 13), ("z", 0, 20)]).await;
    pause().await;
    assert_eq!(sums.echoed().await, 3);

    sums.weir.restart().await;
    sums.admin.await_status("sums", "inactive").await;
    pause().await;
    assert_eq!(sums.echoed().await, 3);

    sums.act("activate", Null, "running").await;
    sums.feed(&[]).await;
    assert_eq!(sums.totals().await, ["a@0=1", "a@10=10", "b@10=4"]);
}

#[tokio::test]
async fn an_inactive_topology_can_be_drained() {
    let sums = Sums::start().await;
    sums.build_state().await;
    sums.act("deactivate", Null, "inactive").await;
    sums.act("kill", json!({"drain": true}), "stopped").await;
    assert_eq!(sums.totals().await, ["a@0=1", "a@10=2", "b@10=4"]);
}

#[tokio::test]
async fn a_rebalance_changes_the_tasks_and_keeps_the_state() {
    let sums = Sums::start().await;
    let keys = Vec::from_iter((10..60).map(|key| key.to_string()));
    let changes = [(json!({"parallelism": 5}), 5), (json!({"parallelism": 1}), 1), (json!({"nodes": {"per_k": 3}}), 3)];
    for (change, tasks) in changes {
        sums.feed(&Vec::from_iter(keys.iter().map(|key| (key.as_str(), tasks, 1)))).await;
        sums.act("rebalance", change, "running").await;
        eventually_eq("the window's tasks", tasks, async || sums.metrics().await["nodes"][1]["tasks"].take()).await;
    }
    sums.feed(&[("z", 0, 10)]).await;
    assert_eq!(sums.totals().await, Vec::from_iter(keys.iter().map(|key| format!("{key}@0=9"))));
    assert_eq!(sums.echoed().await, 151);
}

#[tokio::test]
async fn deploys_at_once_start_one_copy() {
    let weir = Weir::start().await;
    let sums = Sums { admin: weir.admin(), weir };
    // Without the commit's fence, a second copy would show as a repeated row.
    sums.admin.save(&format!("guarantee: at_least_once\n{SUMS}")).await.ok();
    for reply in join_all((0..8).map(|_| sums.admin.act("sums", "deploy", Null))).await {
        reply.ok();
    }
    assert_eq!(sums.admin.await_status("sums", "running").await["restarts"], 0);
    sums.build_state().await;
    sums.assert_state_was_kept().await;
}

#[tokio::test]
async fn a_storm_of_actions_loses_and_repeats_nothing() {
    let sums = Sums::start().await;
    let actions = ["kill", "deploy", "deactivate", "deploy", "activate", "kill", "deploy"];
    for round in 0..4 {
        sums.send(&[("a", 1, 1)]).await;
        let turn = actions.iter().cycle().skip(round).take(actions.len());
        for reply in join_all(turn.map(|action| sums.admin.act("sums", action, Null))).await {
            assert!(reply.status < 300 || reply.status == 409, "{reply:?}");
        }
    }
    sums.act("deploy", Null, "running").await;
    sums.feed(&[("z", 0, 10)]).await;
    assert_eq!(sums.totals().await, ["a@0=4"]);
    assert_eq!(sums.echoed().await, 5);
}

#[tokio::test]
async fn a_wrong_action_is_refused_and_changes_nothing() {
    let sums = Sums::start().await;
    sums.build_state().await;
    let act = async |action, options| sums.admin.act("sums", action, options).await;

    sums.admin.act("nobody", "deploy", Null).await.refused(404, "nobody");
    act("deploy", json!({"version": 9})).await.refused(404, "9");
    act("deploy", json!({"state": "reset", "start": "last tuesday"})).await.refused(422, "last tuesday");
    act("deploy", json!({"stat": "reset"})).await.refused(422, "stat");
    act("kill", json!({"drian": true})).await.refused(422, "drian");
    act("rebalance", json!({"parallelism": 0})).await.refused(422, "parallelism");
    act("rebalance", json!({"parallelism": 100_000})).await.refused(422, "parallelism");
    act("rebalance", json!({"nodes": {"per_j": 2}})).await.refused(422, "per_j");
    sums.admin.delete("/topologies/sums").await.refused(409, "kill");
    sums.assert_state_was_kept().await;

    sums.act("kill", Null, "stopped").await;
    for action in ["activate", "deactivate"] {
        act(action, Null).await.refused(409, "sums");
    }
    sums.admin.await_status("sums", "stopped").await;
}

#[tokio::test]
async fn a_topology_saved_under_a_deleted_ones_name_inherits_nothing() {
    let sums = Sums::start().await;
    sums.build_state().await;
    sums.act("kill", Null, "stopped").await;
    sums.admin.delete("/topologies/sums").await.ok();

    sums.admin.deploy(SUMS).await;
    eventually_eq("the stream to be read again", 6, async || sums.echoed().await).await;
    assert_eq!(sums.totals().await, ["a@0=1", "a@0=1"]);
}
