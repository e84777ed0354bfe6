//! Actions, restarts and outages. Through all of them there is one job at most, and each row counts once.

use super::*;
use crate::delivery::support::Cable;

/// Counts rows by the minute, and passes each on.
struct Counting {
    name: String,
    document: Value,
    input: Topic,
    rows: Topic,
    counts: Topic,
    sent: usize,
}

impl Counting {
    async fn deploy(bench: &Bench, connection: &str) -> Self {
        let (name, kafka) = (unique("counting"), bench.kafka);
        let (input, rows, counts) =
            tokio::join!(kafka.topic("in", 1), kafka.topic("rows", 1), kafka.topic("counts", 1));
        let fields = json!({"ts": {"type": "timestamp", "format": "epoch_s"}, "id": "int"});
        let document = json!({"name": name, "engine": {"flink": "flink"}, "parallelism": 1, "nodes": [
            {"id": "in", "type": "source", "stream": input.name, "connection": connection, "fields": fields, "event_time": "ts"},
            {"id": "rows", "type": "output", "input": "in", "stream": rows.name, "connection": connection},
            {"id": "minutes", "type": "window", "input": "in", "length": "1m", "aggregates": {"n": "count(*)"}},
            {"id": "counts", "type": "output", "input": "minutes", "stream": counts.name, "connection": connection},
        ]});
        bench.admin.deploy(&document.to_string()).await;
        Self { name, document, input, rows, counts, sent: 0 }
    }

    /// Sends a row for the first minute.
    async fn send(&mut self) {
        self.input.send(0, [json!({"ts": 10, "id": self.sent}).to_string()]).await;
        self.sent += 1;
    }

    async fn passes_each_row_once(&self) {
        eventually_eq("each row once", (0..self.sent).map(Value::from).collect::<Vec<_>>(), async || {
            self.rows.records().await.into_iter().map(|record| record.value["id"].clone()).collect::<Vec<_>>()
        })
        .await;
    }

    async fn goes_on(&mut self, bench: &Bench) {
        bench.admin.await_status(&self.name, "running").await;
        self.send().await;
        self.passes_each_row_once().await;
    }

    async fn counted(&self) -> Vec<Value> {
        self.counts.records().await.into_iter().map(|record| record.value["n"].clone()).collect()
    }

    async fn states(&self, bench: &Bench) -> Vec<String> {
        bench.jobs(&self.name).await.into_iter().map(|(_, state)| state).collect()
    }
}

#[tokio::test]
async fn actions_keep_the_state_and_no_secret_is_shown() {
    let bench = Bench::start().await;
    let properties = json!({
        "security.protocol": "sasl_ssl", "sasl.mechanism": "SCRAM-SHA-256", "sasl.username": USER, "sasl.password": PASSWORD,
        "ssl.ca.pem": std::fs::read_to_string(bench.kafka.certificate()).unwrap(),
    });
    let secure = json!({"type": "kafka", "brokers": bench.kafka.listener(Security::SaslTls), "properties": properties});
    bench.admin.put("/connections/secure", secure).await.ok();
    let mut counting = Counting::deploy(&bench, "secure").await;
    let (admin, name) = (&bench.admin, &counting.name.clone());
    counting.goes_on(&bench).await;

    let sql = admin.get(&format!("/topologies/{name}/sql")).await.ok()["sql"].as_str().unwrap().to_owned();
    assert!(sql.contains("TUMBLE(") && sql.contains(r#"password="***""#), "{sql}");
    let mut shown = sql + &bench.weir.log();
    for page in ["", "/plan", "/config", "/exceptions", "/jobmanager/config"] {
        shown += &bench.flink.get(&format!("/jobs/{}{page}", bench.jobs(name).await[0].0)).await.to_string();
    }
    assert!(!shown.contains(PASSWORD));

    bench.kill(name, false).await;
    eventually_eq("a savepoint", ["FINISHED"], async || counting.states(&bench).await).await;
    counting.send().await;
    admin.act(name, "deploy", Value::Null).await.ok();
    counting.goes_on(&bench).await;

    admin.act(name, "rebalance", json!({"parallelism": 2})).await.ok();
    eventually_eq("a third job", ["FINISHED", "FINISHED", "RUNNING"], async || counting.states(&bench).await).await;
    counting.goes_on(&bench).await;
    bench.await_metric(name, "in", "/tasks", 2).await;

    admin.act(name, "deactivate", Value::Null).await.ok();
    eventually_eq("no job", ["FINISHED"; 3], async || counting.states(&bench).await).await;
    admin.act(name, "activate", Value::Null).await.ok();
    counting.goes_on(&bench).await;

    counting.document["nodes"][2]["length"] = json!("2m");
    admin.save(&counting.document.to_string()).await.ok();
    admin.act(name, "deploy", Value::Null).await.refused(409, "minutes");

    bench.kill(name, true).await;
    assert_eq!(counting.counted().await, [counting.sent]);
}

#[tokio::test]
async fn late_rows_are_counted_and_bad_records_cost_only_themselves() {
    let bench = Bench::start().await;
    let counting = Counting::deploy(&bench, "kafka").await;
    let bad =
        ["not JSON", r#"{"id": 1, "ts": 20"#, r#"{"id": 2}"#, r#"{"id": 3, "ts": "noon"}"#, r#"{"id": 4, "ts": 4e9}"#];
    counting.input.send(0, bad).await;
    counting.input.send_keyed([("tombstone", None::<&str>)]).await;
    // The window must stay open until the watermark reaches its very end.
    counting.input.send(0, [r#"{"id": 5, "ts": 64.999}"#]).await;
    eventually_eq("the first sound row", 1, async || counting.rows.records().await.len()).await;
    counting.input.send(0, [r#"{"id": 6, "ts": 59.999}"#, r#"{"id": 7, "ts": 65}"#]).await;
    eventually_eq("the first minute", [1], async || counting.counted().await).await;

    counting.input.send(0, [r#"{"id": 8, "ts": 30}"#, r#"{"id": 9, "ts": 31}"#]).await;
    bench.await_metric(&counting.name, "minutes", "/set_aside/late", 2).await;
    bench.await_metric(&counting.name, "counts", "/rows_in", 1).await;
    bench.kill(&counting.name, true).await;
    assert_eq!(counting.counted().await, [1, 2]);
}

#[tokio::test]
async fn a_restart_or_an_outage_never_starts_a_second_copy() {
    let bench = Bench::start().await;
    let cable = Cable::to(bench.flink.port() + 1).await;
    let mut connection = bench.flink.connection();
    connection["job_manager"] = json!(format!("http://{}", cable.address));
    bench.admin.put("/connections/flink", connection).await.ok();
    assert!(bench.admin.post("/connections/flink/test", Value::Null).await.text.contains("Flink 2.2.1"));
    let mut counting = Counting::deploy(&bench, "kafka").await;
    let (admin, name) = (&bench.admin, &counting.name.clone());

    // The job goes on while Weir is away, and is found again.
    assert!(bench.weir.terminate().await.success());
    counting.send().await;
    counting.passes_each_row_once().await;
    for _ in ["after SIGTERM", "after kill -9"] {
        bench.weir.restart().await;
        counting.goes_on(&bench).await;
        bench.await_metric(name, "in", "/rows_in", counting.sent).await;
    }

    cable.set_cut(true);
    let error = admin.await_error(name).await;
    assert!(error.contains("Flink's job manager") && error.contains("out of reach"), "{error}");
    cable.set_cut(false);
    counting.goes_on(&bench).await;
    assert_eq!(counting.states(&bench).await, ["RUNNING"]);

    // A cluster that has started afresh gets a new job, which goes on from the last checkpoint.
    let seen = async || admin.get(&format!("/topologies/{name}/checkpoints")).await.ok()[0]["id"].as_u64().unwrap();
    let before = seen().await;
    eventually("a checkpoint after the last row", async || seen().await > before + 1).await;
    for part in ["job-manager", "task-manager-1", "task-manager-2"] {
        bench.flink.signal(part, "KILL");
    }
    eventually("the loss to be reported", async || {
        admin.get(&format!("/topologies/{name}/failures")).await.text.contains("no longer knows the job")
    })
    .await;
    counting.goes_on(&bench).await;

    // Neither `stopped` nor the other engine while the job may be running.
    cable.set_cut(true);
    admin.await_error(name).await;
    let answer = admin.act(name, "kill", Value::Null).await.ok();
    assert!(answer["status"] == "restarting" && answer["error"].to_string().contains("not stopped yet"), "{answer}");
    counting.document["engine"] = json!("embedded");
    admin.save(&counting.document.to_string()).await.ok();
    admin.act(name, "deploy", Value::Null).await.refused(409, "state: reset");
    let answer = admin.act(name, "deploy", json!({"state": "reset", "start": "latest"})).await.ok();
    assert!(answer["status"] == "restarting" && answer["error"].to_string().contains("out of reach"), "{answer}");
    cable.set_cut(false);
    counting.goes_on(&bench).await;
    eventually_eq("the job to be over", ["FINISHED"], async || counting.states(&bench).await).await;
}
