//! A job that an earlier release submitted, whose record holds only a digest of its statements.

use sqlx::Connection;

use super::{counting::column, *};

fn order(minute: u32, id: u32, city: &str) -> String {
    json!({"at": format!("2026/03/01 08:{minute:02}:00"), "id": id, "city": city, "price": 1.25}).to_string()
}

#[tokio::test]
async fn a_job_of_0_1_0_keeps_its_state_and_is_migrated_once() {
    let bench = Bench::start().await;
    let (admin, kafka) = (&bench.admin, bench.kafka);
    let (input, rows, totals) = tokio::join!(kafka.topic("in", 1), kafka.topic("rows", 1), kafka.topic("totals", 1));
    let (name, job) = (unique("upgraded"), format!("{:032x}", rand::random::<u128>()));
    let fixture = |file: &str| {
        let text = std::fs::read_to_string(format!("{}/fixtures/0.1.0-flink/{file}", env!("CARGO_MANIFEST_DIR")));
        let text = text.unwrap().replace("upgraded", &name).replace("brokers.invalid:9092", &kafka.brokers());
        text.replace("TOPIC_IN", &input.name).replace("TOPIC_ROWS", &rows.name).replace("TOPIC_TOTALS", &totals.name)
    };
    admin.save(&fixture("topology.yaml")).await.ok();
    bench.flink.submit(&job, &fixture("job.sql")).await;
    input.send(0, [order(1, 1, "OSLO"), order(2, 2, "Oslo"), order(3, 3, "上海")]).await;
    eventually_eq("the old job to commit", [1, 2, 3], async || column(&rows, "id").await).await;

    let digest = "0".repeat(32);
    let submission = json!({"id": job, "script": digest, "pending_since": null});
    let record = json!({"connection": "flink", "job": submission, "resume_from": null, "meaning": digest});
    let checkpoint = json!({"id": 1, "manifest": json!({"flink-1": record}).to_string(), "files": [],
        "offsets": {"in": []}, "watermark": null, "drained": false, "written_bytes": 0, "total_bytes": 0});
    let body = json!({"checkpoint": checkpoint, "version": 1, "lineage": 0, "files": {}, "outboxes": [], "marker": 0});
    let mut database = sqlx::PgConnection::connect(bench.weir.database_url()).await.unwrap();
    let insert = sqlx::query("insert into weir.checkpoints (topology, sequence, body) values ($1, 1, $2::json)");
    insert.bind(&name).bind(body.to_string()).execute(&mut database).await.unwrap();
    admin.act(&name, "deploy", Value::Null).await.ok();
    admin.await_status(&name, "running").await;
    bench.weir.restart().await;

    // The repeat of order 2 shows that `dedup` has its state, and the totals that the window has.
    input.send(0, [order(4, 2, "oslo"), order(5, 4, "oslo")]).await;
    eventually_eq("each row once", [1, 2, 3, 2, 4], async || column(&rows, "id").await).await;
    admin.await_status(&name, "running").await;
    let states = Vec::from_iter(bench.jobs(&name).await.into_iter().map(|(_, state)| state));
    assert_eq!(states, ["FINISHED", "RUNNING"]);
    bench.kill(&name, true).await;
    let found = totals.table().await.into_values().map(|row| json!([row["city"], row["n"], row["paid"]]));
    assert_eq!(Vec::from_iter(found), [json!(["oslo", 3, 3.75]), json!(["上海", 1, 1.25])]);
}
