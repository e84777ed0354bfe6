//! No punctual row is lost to a wrong clock, an outage, a freeze or a new partition.

use std::{collections::HashMap, ops::Range, time::Duration};

use rdkafka::producer::{BaseProducer, BaseRecord, Producer};
use tokio::{task::block_in_place, time::sleep};
use weir_model::time::{DAY, HOUR, Millis, now};
use weir_tests::*;

/// Longer than a break in the watch over a stream, and shorter than a lease.
const OUTAGE: Duration = Duration::from_secs(7);

/// A server that counts rows by the second, from a topic or else from the built-in stream `events`.
struct Counting {
    weir: Weir,
    admin: Client,
    topic: Option<Topic>,
    checkpoints: Scratch,
}

fn row(time: Millis) -> String {
    json!({"ts": time}).to_string()
}

impl Counting {
    async fn on(kafka: Option<&Kafka>, partitions: i32) -> Self {
        let checkpoints = Scratch::new();
        let weir = Weir::options().env("WEIR_CHECKPOINT_DIR", checkpoints.path().to_string_lossy()).start().await;
        let (admin, mut topic) = (weir.admin(), None);
        if let Some(kafka) = kafka {
            admin.connect_kafka("main", &kafka.brokers()).await;
            topic = Some(kafka.topic("events", partitions).await);
        } else {
            admin.put("/streams/events", json!({"partitions": partitions})).await.ok();
        }
        Self { weir, admin, topic, checkpoints }
    }

    /// The source's options that say what it reads.
    fn input(&self) -> String {
        let place =
            self.topic.as_ref().map_or("events".to_owned(), |topic| format!("{}, connection: main", topic.name));
        format!("stream: {place}, fields: {{k: int, ts: {{type: timestamp, format: epoch_ms}}}}")
    }

    async fn deploy(&self, name: &str, source: &str) {
        let input = self.input();
        let document = format!(
            "name: {name}
checkpoint_every: 100ms
memory_limit: 4MiB
nodes:
  - {{id: in, type: source, {input}, {source}}}
  - {{id: per_key, type: window, input: in, key: [k], length: 1s, aggregates: {{n: count(*)}}}}
  - {{id: all, type: window, input: per_key, length: 1s, aggregates: {{n: sum(n)}}}}
  - {{id: out, type: output, input: all, stream: {name}}}"
        );
        self.admin.deploy(&document).await;
    }

    async fn send(&self, partition: i32, rows: impl IntoIterator<Item = String>) {
        match &self.topic {
            Some(topic) => topic.send(partition, rows).await,
            None => {
                let request = self
                    .admin
                    .request(reqwest::Method::POST, &format!("/streams/events/records?partition={partition}"));
                Reply::to(request.body(Vec::from_iter(rows).join("\n"))).await.ok();
            }
        }
    }

    async fn grow_to(&mut self, kafka: Option<&Kafka>, partitions: usize) {
        if let Some((kafka, topic)) = kafka.zip(self.topic.take()) {
            topic.grow_to(partitions).await;
            // A new producer knows of the new partition at once.
            self.topic = Some(kafka.topic_named(&topic.name));
        } else {
            self.admin.put("/streams/events", json!({"partitions": partitions})).await.ok();
        }
    }

    /// Sends a row with the clock's time to each of the partitions, ten times a second. Gives their number.
    async fn trickle(&self, partitions: Range<i32>, time: Duration) -> usize {
        let rounds = time.as_millis() as usize / 100;
        for _ in 0..rounds {
            for partition in partitions.clone() {
                self.send(partition, [row(now())]).await;
            }
            sleep(Duration::from_millis(100)).await;
        }
        rounds * partitions.len()
    }

    async fn await_idle(&self, name: &str) {
        eventually("all partitions to be idle", async || {
            let metrics = self.admin.get(&format!("/topologies/{name}/metrics")).await.ok();
            let partitions = metrics["current"]["partitions"].as_array().cloned().unwrap_or_default();
            !partitions.is_empty() && partitions.iter().all(|partition| partition["idle"] == true)
        })
        .await;
    }

    async fn counted(&self, name: &str) -> usize {
        self.admin.table(name).await.values().map(|row| row["n"].as_u64().unwrap() as usize).sum()
    }

    /// Once so many offsets are read, closes all windows. Gives the rows counted, and the dead letters' messages.
    async fn finish(&self, name: &str, offsets: usize) -> (usize, Vec<String>) {
        self.admin.await_committed(name, offsets).await;
        self.admin.act(name, "kill", json!({"drain": true})).await.ok();
        self.admin.await_status(name, "stopped").await;
        let letters = self.admin.get(&format!("/topologies/{name}/dead-letters?limit=1000")).await.ok();
        let messages = letters["dead_letters"].as_array().unwrap().iter().map(|letter| letter["message"].to_string());
        (self.counted(name).await, messages.collect())
    }
}

#[tokio::test]
async fn a_record_stamped_ahead_costs_no_row_live_or_in_a_backlog() {
    let counting = Counting::on(Some(Kafka::shared().await), 1).await;
    let sources = [("event", "event_time: ts, lag: 2s"), ("arrival", "lag: 2s")];
    for (name, source) in sources {
        counting.deploy(&format!("{name}-live"), source).await;
    }
    let before = counting.trickle(0..1, Duration::from_secs(1)).await;
    let ahead = now() + 600_000;
    counting.topic.as_ref().unwrap().send_stamped(0, &row(ahead), ahead).await;
    let rows = before + 1 + counting.trickle(0..1, OUTAGE).await;
    for (name, source) in sources {
        counting.deploy(&format!("{name}-backlog"), source).await;
        for name in [format!("{name}-live"), format!("{name}-backlog")] {
            eventually("the first windows", async || counting.counted(&name).await > before).await;
            assert_eq!(counting.finish(&name, rows).await, (rows, vec![]), "{name}");
        }
    }
}

#[tokio::test]
async fn a_record_without_a_timestamp_is_never_given_the_clocks() {
    let counting = Counting::on(Some(Kafka::shared().await), 1).await;
    counting.topic.as_ref().unwrap().send_stamped(0, &row(1000), -1).await;
    counting.deploy("event", "event_time: ts, start: 2024-05-01").await;
    counting.deploy("arrival", "lag: 0s").await;
    assert_eq!(counting.finish("event", 1).await, (1, vec![]));
    let (counted, messages) = counting.finish("arrival", 1).await;
    assert!(counted == 0 && messages.len() == 1 && messages[0].contains("no timestamp"), "{messages:?}");
}

#[tokio::test]
async fn rows_that_a_producer_saves_up_while_the_broker_is_down_are_not_late() {
    let kafka = Kafka::private().await;
    let counting = Counting::on(Some(&kafka), 1).await;
    counting.deploy("counts", "lag: 2s, idle_after: 20s").await;
    counting.await_idle("counts").await;
    kafka.kill().await;
    let saved_from = now();
    sleep(OUTAGE).await;
    kafka.start().await;
    for time in (saved_from..now()).step_by(1000).take(7) {
        counting.topic.as_ref().unwrap().send_stamped(0, "{}", time).await;
    }
    assert_eq!(counting.finish("counts", 7).await, (7, vec![]));
}

#[tokio::test]
async fn rows_that_come_while_weir_is_frozen_are_not_late_even_in_a_new_partition() {
    for broker in [Some(Kafka::shared().await), None] {
        let mut counting = Counting::on(broker, 2).await;
        counting.deploy("event", "event_time: ts, lag: 1s, idle_after: 3s").await;
        counting.deploy("arrival", "lag: 1s, idle_after: 3s").await;
        counting.await_idle("event").await;
        counting.await_idle("arrival").await;
        // A second node takes the records for the built-in stream.
        let other = Weir::options().database(counting.weir.database_url()).env("WEIR_SLOTS", "0");
        let other = other.env("WEIR_CHECKPOINT_DIR", counting.checkpoints.path().to_string_lossy()).start().await;
        counting.admin = other.admin();
        counting.weir.freeze();
        counting.grow_to(broker, 3).await;
        let rows = counting.trickle(0..3, OUTAGE).await;
        counting.weir.thaw();
        for name in ["event", "arrival"] {
            assert_eq!(counting.finish(name, rows).await, (rows, vec![]), "{name}");
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_partition_with_an_open_transaction_is_not_idle() {
    let kafka = Kafka::shared().await;
    let counting = Counting::on(Some(kafka), 2).await;
    let name = &counting.topic.as_ref().unwrap().name;
    let producer: BaseProducer = kafka.config().set("transactional.id", name).create().unwrap();
    block_in_place(|| producer.init_transactions(DEADLINE)).unwrap();
    counting.deploy("counts", "event_time: ts, lag: 2s, idle_after: 1s").await;
    counting.await_idle("counts").await;
    block_in_place(|| {
        producer.begin_transaction().unwrap();
        producer.send(BaseRecord::<str, _>::to(name).partition(1).payload(&row(now()))).unwrap();
        producer.flush(DEADLINE).unwrap();
    });
    let rows = 1 + counting.trickle(0..1, OUTAGE).await;
    block_in_place(|| producer.commit_transaction(DEADLINE)).unwrap();
    // The transaction's marker has an offset too.
    assert_eq!(counting.finish("counts", rows + 1).await, (rows, vec![]));
}

#[tokio::test]
async fn a_built_in_partition_with_an_uncommitted_append_is_not_idle() {
    let counting = Counting::on(None, 1).await;
    counting.deploy("counts", "lag: 2s, idle_after: 1s").await;
    counting.await_idle("counts").await;
    // An append has its arrival when it has locked its partition, and is then held up before its chunk is stored.
    let pool = sqlx::PgPool::connect(counting.weir.database_url()).await.unwrap();
    let mut obstacle = pool.begin().await.unwrap();
    let taken = "insert into stream_chunks select id, 0, 0, 1, 0, 0, '' from streams where name = 'events'";
    sqlx::query(taken).execute(&mut *obstacle).await.unwrap();
    let release = async {
        sleep(OUTAGE).await;
        obstacle.rollback().await.unwrap();
    };
    tokio::join!(counting.send(0, [row(0)]), release);
    eventually_eq("its window to close by the clock", 1, async || counting.counted("counts").await).await;
}

#[tokio::test]
async fn each_row_of_a_partition_that_was_added_during_a_stop_is_counted_or_late() {
    for broker in [Some(Kafka::shared().await), None] {
        let mut counting = Counting::on(broker, 1).await;
        let seconds = || (0..60).map(|second| row(second * 1000));
        counting.deploy("counts", "event_time: ts, lag: 9s").await;
        counting.send(0, seconds()).await;
        eventually_eq("the closed windows", 50, async || counting.counted("counts").await).await;
        counting.admin.act("counts", "kill", Value::Null).await.ok();
        counting.admin.await_status("counts", "stopped").await;
        counting.grow_to(broker, 2).await;
        counting.send(1, seconds()).await;
        counting.admin.act("counts", "deploy", Value::Null).await.ok();
        let (counted, messages) = counting.finish("counts", 120).await;
        assert_eq!((counted, messages.iter().filter(|message| message.contains("not yet there")).count()), (70, 50));
    }
}

#[tokio::test]
async fn a_backlog_beside_an_empty_partition_fits_a_small_memory_limit() {
    for broker in [Some(Kafka::shared().await), None] {
        let counting = Counting::on(broker, 2).await;
        counting.send(0, (0..150_000).map(|number| json!({"k": number, "ts": number * 10}).to_string())).await;
        counting.deploy("counts", "event_time: ts, idle_after: 8s").await;
        assert_eq!(counting.finish("counts", 150_000).await, (150_000, vec![]));
    }
}

#[tokio::test]
async fn a_quiet_streams_last_window_closes_by_the_clock_on_request() {
    for broker in [Some(Kafka::shared().await), None] {
        let counting = Counting::on(broker, 2).await;
        counting.send(0, [row(now())]).await;
        counting.deploy("counts", "event_time: ts, lag: 1s, idle_after: 1s, when_idle: follow_clock").await;
        eventually_eq("the window", 1, async || counting.counted("counts").await).await;
    }
}

#[tokio::test]
async fn new_users_are_counted_on_their_first_day_in_a_backlog_of_four_partitions_and_through_a_crash() {
    const ROWS: i64 = 60_000;
    // From a midnight in Shanghai, 20,000 rows a day. A user comes again and again, in any partition.
    let view = |number: i64| ((number / 3 + number * 7919 % 6000) * 1000, 16 * HOUR + number * DAY / 20_000);
    let mut first_days = HashMap::new();
    (0..ROWS).for_each(|number| _ = first_days.entry(view(number).0).or_insert(number / 20_000));
    let expected = Vec::from_iter((0..3).map(|day| first_days.values().filter(|first| **first == day).count()));
    assert!(expected.iter().all(|users| *users > 100));
    for broker in [Some(Kafka::shared().await), None] {
        let counting = Counting::on(broker, 4).await;
        for partition in 0..4 {
            let views = (i64::from(partition)..ROWS).step_by(4).map(view);
            counting.send(partition, views.map(|(user, time)| json!({"k": user, "ts": time}).to_string())).await;
        }
        let document = format!(
            "name: users
timezone: Asia/Shanghai
checkpoint_every: 10ms
nodes:
  - {{id: in, type: source, {}, event_time: ts}}
  - {{id: seen, type: first_seen, input: in, key: [k]}}
  - {{id: daily, type: window, input: seen, length: 1d, aggregates: {{n: count(*) filter (where is_new)}}}}
  - {{id: out, type: output, input: daily, stream: users}}",
            counting.input()
        );
        counting.admin.deploy(&document).await;
        eventually("the first day", async || counting.counted("users").await > 0).await;
        counting.weir.restart().await;
        assert_eq!(counting.finish("users", ROWS as usize).await, (first_days.len(), vec![]));
        let days = counting.admin.table("users").await;
        assert_eq!(Vec::from_iter(days.values().map(|day| day["n"].as_u64().unwrap() as usize)), expected);
    }
}
