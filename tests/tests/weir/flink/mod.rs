//! Topologies on a real Flink cluster. The embedded engine, on the same topics, gives the expected answers.

mod answers;
mod lifecycle;
mod workloads;

use std::collections::BTreeMap;

use tokio::sync::{Mutex, MutexGuard};
use weir_tests::*;

/// A server with the connections `kafka` and `flink`, and the cluster for one test alone.
struct Bench {
    weir: Weir,
    admin: Client,
    kafka: &'static Kafka,
    flink: &'static Flink,
    _turn: MutexGuard<'static, ()>,
}

impl Bench {
    async fn start() -> Self {
        static TURN: Mutex<()> = Mutex::const_new(());
        let turn = TURN.lock().await;
        let (weir, kafka, flink) = tokio::join!(Weir::start(), Kafka::shared(), Flink::shared());
        let admin = weir.admin();
        admin.connect_kafka("kafka", &kafka.brokers()).await;
        admin.put("/connections/flink", flink.connection()).await.ok();
        Self { weir, admin, kafka, flink, _turn: turn }
    }

    /// Deploys the document on each engine. Every source reads the topic that `inputs` has for its stream.
    async fn deploy_twins(&self, document: &Value, inputs: &BTreeMap<String, Topic>) -> Twins {
        let embedded = self.deploy(document.clone(), json!("embedded"), inputs).await;
        Twins { embedded, flink: self.deploy(document.clone(), json!({"flink": "flink"}), inputs).await }
    }

    async fn deploy(&self, mut document: Value, engine: Value, inputs: &BTreeMap<String, Topic>) -> Deployed {
        let (name, mut outputs) = (unique(document["name"].as_str().unwrap()), BTreeMap::new());
        (document["name"], document["engine"], document["parallelism"]) = (json!(name), engine, json!(2));
        document["checkpoint_every"] = json!("2s");
        for node in document["nodes"].as_array_mut().unwrap() {
            let topic = match node["type"].as_str().unwrap() {
                "source" => {
                    // What is late must not depend on how fast the test sends.
                    node["idle_after"] = json!("1h");
                    inputs[node["stream"].as_str().unwrap()].clone()
                }
                "output" => {
                    let topic = self.kafka.topic("results", 3).await;
                    outputs.entry(node["id"].as_str().unwrap().to_owned()).or_insert(topic).clone()
                }
                _ => continue,
            };
            (node["stream"], node["connection"]) = (json!(topic.name), json!("kafka"));
        }
        self.admin.save(&document.to_string()).await.ok();
        self.admin.act(&name, "deploy", Value::Null).await.ok();
        eventually(&format!("`{name}` to run"), async || {
            let read = self.admin.get(&format!("/topologies/{name}")).await.ok();
            assert_ne!(read["status"], "failed", "{name}: {}", read["error"]);
            if read["status"] == "running" { Ok(()) } else { Err(read["error"].clone()) }
        })
        .await;
        Deployed { name, outputs, changing: document.to_string().contains("emit_every") }
    }

    /// The id and state of each job that Flink has had for a topology, oldest first.
    async fn jobs(&self, topology: &str) -> Vec<(String, String)> {
        let overview = self.flink.get("/jobs/overview").await;
        let mut jobs = overview["jobs"].as_array().unwrap().clone();
        jobs.retain(|job| job["name"] == format!("weir-{topology}"));
        jobs.sort_by_key(|job| job["start-time"].as_i64());
        jobs.iter().map(|job| (job["jid"].as_str().unwrap().into(), job["state"].as_str().unwrap().into())).collect()
    }

    /// Waits until the dashboard shows this figure for a node.
    async fn await_metric(&self, topology: &str, node: &str, figure: &str, expected: usize) {
        eventually_eq(&format!("{figure} of `{node}`"), json!(expected), async || {
            let metrics = self.admin.get(&format!("/topologies/{topology}/metrics")).await.json();
            let found =
                metrics["current"]["nodes"].as_array().and_then(|nodes| nodes.iter().find(|found| found["id"] == node));
            found.and_then(|found| found.pointer(figure)).cloned().unwrap_or_default()
        })
        .await;
    }

    async fn kill(&self, topology: &str, drain: bool) {
        self.admin.act(topology, "kill", json!({"drain": drain})).await.ok();
        assert_eq!(self.admin.await_status(topology, "stopped").await["error"], Value::Null);
    }
}

struct Deployed {
    name: String,
    outputs: BTreeMap<String, Topic>,
    changing: bool,
}

impl Deployed {
    /// Every message, or for changing results the last of each key. A key's partition stands for its very bytes.
    async fn messages(&self) -> Vec<String> {
        let mut messages = Vec::new();
        for (output, topic) in &self.outputs {
            let mut records = topic.records().await;
            if self.changing {
                let last: BTreeMap<_, _> = records.into_iter().map(|record| (record.key.to_string(), record)).collect();
                records = last.into_values().filter(|record| !record.value.is_null()).collect();
            }
            messages.extend(records.iter().map(|Record { partition, key, value, .. }| match key {
                Value::Null => format!("{output} {value}"),
                key => format!("{output} {key} in {partition}: {value}"),
            }));
        }
        messages.sort();
        messages
    }
}

struct Twins {
    embedded: Deployed,
    flink: Deployed,
}

impl Twins {
    /// Where they differ, or that an output has nothing to compare.
    async fn agree(&self) -> Result<(), String> {
        let (expected, found) = (self.embedded.messages().await, self.flink.messages().await);
        let has_results = |output: &&String| expected.iter().any(|message| message.starts_with(&format!("{output} ")));
        if let Some(output) = self.embedded.outputs.keys().find(|output| !has_results(output)) {
            return Err(format!("{}: `{output}` is empty", self.embedded.name));
        }
        let only = |these: &[String], those: &[String]| {
            let alone = these.iter().filter(|message| those.binary_search(message).is_err());
            alone.take(40).cloned().collect::<Vec<_>>().join("\n")
        };
        if found == expected {
            return Ok(());
        }
        Err(format!(
            "{}: {} messages, not {}\nonly embedded:\n{}\nonly on Flink:\n{}",
            self.flink.name,
            found.len(),
            expected.len(),
            only(&expected, &found),
            only(&found, &expected)
        ))
    }
}

/// A YAML file, by its path from the top of the checkout.
fn read_yaml(path: &str) -> Value {
    let text = std::fs::read_to_string(format!("{}/../{path}", env!("CARGO_MANIFEST_DIR"))).unwrap();
    serde_norway::from_str(&text).unwrap()
}
