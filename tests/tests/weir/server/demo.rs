//! `--demo`, with no configuration.

use super::*;

#[tokio::test]
async fn the_demo_shows_results_at_once_and_is_set_up_only_once() {
    let weir = Weir::options().embedded().env("WEIR_DEMO", "1").start().await;
    let admin = weir.admin();
    for name in ["demo-crawlers", "demo-revenue"] {
        admin.await_status(name, "running").await;
    }
    let suspects =
        eventually("suspects", async || Some(admin.records("demo-suspects").await).filter(|found| found.len() > 20))
            .await;
    assert!(
        suspects.iter().all(|record| !record.value["ip"].as_str().unwrap().starts_with("10.")),
        "a visitor is a suspect"
    );
    let socket = weir.data_dir().join("postgres").to_string_lossy().into_owned();
    let count = || {
        program("psql", &["-h", &socket, "-U", "demo", "-Atc", "select count(*) from demo_revenue where revenue > 0"])
    };
    eventually("three hours of revenue in the table", async || {
        String::from_utf8_lossy(&finish(count()).await.stdout).trim().parse().is_ok_and(|rows: u32| rows > 36 * 7)
    })
    .await;

    admin.act("demo-crawlers", "kill", Value::Null).await.ok();
    weir.restart().await;
    let end = async || admin.get("/streams/demo-access").await.ok()["partitions"][0]["next_offset"].clone();
    let before = end().await;
    eventually("traffic to go on", async || end().await != before).await;
    admin.await_status("demo-revenue", "running").await;
    admin.await_status("demo-crawlers", "stopped").await;
    assert!(weir.terminate().await.success());
}
