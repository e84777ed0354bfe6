//! Topologies on a real Flink cluster.

mod answers;
mod counting;
mod lifecycle;
mod queries;
mod repair;
mod scripts;
mod twins;
mod upgrade;
mod workloads;

use tokio::sync::{Semaphore, SemaphorePermit};
use weir_tests::*;

/// How many tests may share the cluster. Much of each is waiting for checkpoints.
const PLACES: u32 = 2;

/// A server with the connections `kafka` and `flink`.
struct Bench {
    weir: Weir,
    admin: Client,
    kafka: &'static Kafka,
    flink: &'static Flink,
    _places: SemaphorePermit<'static>,
}

impl Bench {
    async fn start() -> Self {
        Self::taking(1).await
    }

    /// For a test that kills parts of the cluster, or whose many times take Flink long to plan.
    async fn alone() -> Self {
        Self::taking(PLACES).await
    }

    async fn taking(places: u32) -> Self {
        static FREE: Semaphore = Semaphore::const_new(PLACES as usize);
        let places = FREE.acquire_many(places).await.unwrap();
        let (weir, kafka, flink) = tokio::join!(Weir::start(), Kafka::shared(), Flink::shared());
        let admin = weir.admin();
        admin.connect_kafka("kafka", &kafka.brokers()).await;
        admin.put("/connections/flink", flink.connection()).await.ok();
        Self { weir, admin, kafka, flink, _places: places }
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

    async fn last_checkpoint(&self, topology: &str) -> Value {
        self.admin.get(&format!("/topologies/{topology}/checkpoints")).await.ok()[0].take()
    }

    async fn kill(&self, topology: &str, drain: bool) {
        self.admin.act(topology, "kill", json!({"drain": drain})).await.ok();
        assert_eq!(self.admin.await_status(topology, "stopped").await["error"], Value::Null);
    }
}
