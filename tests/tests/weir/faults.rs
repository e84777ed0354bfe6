//! Exactly once, on real processes: under a steady load, Weir, the broker and Postgres are killed at random.
//! `WEIR_FAULTS` sets how often, and `WEIR_SEED` which faults come when.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::{Duration, Instant},
};

use rand::{RngExt, SeedableRng, rngs::StdRng, seq::SliceRandom};
use tokio::time::sleep;
use weir_tests::*;

const EVENTS_A_SECOND: u64 = 25_000;
const KEYS: u64 = 50;
/// One row in this many is also passed on as it is.
const SAMPLED: u64 = 101;

/// Event `id` goes to partition `id % 2`, and one in 20 is sent twice.
fn event(id: u64) -> String {
    format!(r#"{{"id":{id},"k":{},"ts":{}}}"#, id % KEYS, id * 1000 / EVENTS_A_SECOND)
}

/// State of two kinds, and keyed and appended results, each both in Kafka and in a built-in stream.
fn topology(events: &Topic, sums: &Topic, samples: &Topic) -> String {
    let (events, sums, samples) = (&events.name, &sums.name, &samples.name);
    format!(
        "name: job
nodes:
  - id: in
    type: source
    connection: main
    stream: {events}
    fields: {{id: int, k: int, ts: {{type: timestamp, format: epoch_ms}}}}
    event_time: ts
    lag: 1s
    idle_after: 1d
  - {{id: once, type: dedup, input: in, key: [id], within: 2s}}
  - {{id: sums, type: window, input: once, key: [k], length: 2s, aggregates: {{n: count(*), total: sum(id)}}}}
  - {{id: samples, type: filter, input: once, where: id % {SAMPLED} = 0}}
  - {{id: kafka_sums, type: output, input: sums, connection: main, stream: {sums}}}
  - {{id: kafka_samples, type: output, input: samples, connection: main, stream: {samples}}}
  - {{id: own_sums, type: output, input: sums, stream: sums}}
  - {{id: own_samples, type: output, input: samples, stream: samples}}"
    )
}

/// Sends events on schedule, catching up after an outage, until `stop`. Gives the number of distinct events.
async fn load(topic: Topic, stop: Arc<AtomicBool>) -> u64 {
    let (start, mut sent) = (Instant::now(), 0);
    loop {
        let last_round = stop.load(Ordering::Relaxed);
        let due = start.elapsed().as_millis() as u64 * EVENTS_A_SECOND / 1000;
        let send = |partition: u64| {
            let ids = (sent..due).filter(move |id| id % 2 == partition);
            let repeated = ids.flat_map(|id| std::iter::repeat_n(id, if id % 40 < 2 { 2 } else { 1 }));
            topic.send(partition as i32, Vec::from_iter(repeated.map(event)))
        };
        tokio::join!(send(0), send(1));
        sent = due;
        if last_round {
            return sent;
        }
        sleep(Duration::from_millis(20)).await;
    }
}

/// Rows as lists of numbers, sorted, with any repeats.
type Rows = Vec<Vec<u64>>;

fn rows(records: Vec<Record>, columns: &[&str]) -> Rows {
    let mut rows = Vec::from_iter(records.iter().map(|record| {
        Vec::from_iter(
            columns.iter().map(|column| record.value[column].as_u64().unwrap_or_else(|| panic!("{record:?}"))),
        )
    }));
    rows.sort();
    rows
}

/// Each window's `total`, `n` and `k`. No two windows have the same.
fn batch_sums(events: u64) -> Rows {
    let mut windows = BTreeMap::<_, (u64, u64)>::new();
    for id in 0..events {
        let (total, n) = windows.entry((id / (2 * EVENTS_A_SECOND), id % KEYS)).or_default();
        (*total, *n) = (*total + id, *n + 1);
    }
    let mut rows = Vec::from_iter(windows.into_iter().map(|((_, k), (total, n))| vec![total, n, k]));
    rows.sort();
    rows
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fault {
    KillWeir,
    KillBroker,
    KillPostgres,
    StopBroker,
    StopPostgres,
    KillAll,
}

struct Cluster {
    weir: Weir,
    kafka: Kafka,
    postgres: Postgres,
}

impl Cluster {
    /// Returns once everything answers again.
    async fn suffer(&self, fault: Fault, outage: Duration) {
        use Fault::*;
        let Self { weir, kafka, postgres } = self;
        match fault {
            KillWeir => weir.kill().await,
            KillBroker => kafka.kill().await,
            KillPostgres => postgres.kill().await,
            StopBroker => kafka.stop().await,
            StopPostgres => postgres.stop().await,
            KillAll => drop(tokio::join!(weir.kill(), kafka.kill(), postgres.kill())),
        }
        sleep(outage).await;
        if matches!(fault, KillPostgres | StopPostgres | KillAll) {
            postgres.start().await;
        }
        if matches!(fault, KillWeir | KillAll) {
            weir.restart().await;
        } else {
            assert!(weir.is_running(), "Weir did not survive {fault:?}");
        }
        if matches!(fault, KillBroker | StopBroker | KillAll) {
            kafka.start().await;
        }
    }

    /// How long it takes from now until another result is committed.
    async fn next_commit(&self) -> Duration {
        let (admin, start) = (self.weir.admin(), Instant::now());
        let length = async || admin.get("/streams/samples").await.json()["partitions"][0]["next_offset"].as_u64();
        let before = eventually("the stream of samples", length).await;
        eventually("a new result", async || length().await > Some(before)).await;
        start.elapsed()
    }
}

fn setting(name: &str, default: u64) -> u64 {
    std::env::var(name).map_or(default, |value| value.parse().expect("a number"))
}

/// The deck begins with the basic kinds, so that a short run has them all.
fn schedule(count: usize, random: &mut StdRng) -> Vec<Fault> {
    use Fault::*;
    let deck = [
        KillWeir,
        KillBroker,
        KillPostgres,
        KillWeir,
        KillWeir,
        StopPostgres,
        KillWeir,
        StopBroker,
        KillPostgres,
        KillAll,
    ];
    let mut faults = Vec::from_iter(deck.into_iter().cycle().take(count));
    faults.shuffle(random);
    faults
}

#[tokio::test(flavor = "multi_thread", worker_threads = 2)]
async fn each_result_appears_once_whatever_is_killed() {
    let mut random = StdRng::seed_from_u64(setting("WEIR_SEED", 4));
    let faults = schedule(setting("WEIR_FAULTS", 4) as usize, &mut random);
    let (kafka, postgres) = tokio::join!(Kafka::private(), Postgres::private());
    let (events, sums, samples) =
        tokio::join!(kafka.topic("events", 2), kafka.topic("sums", 3), kafka.topic("samples", 3));
    let weir = Weir::options().database(&postgres.database().await.url).start().await;
    let admin = weir.admin();
    admin.connect_kafka("main", &kafka.brokers()).await;
    admin.deploy(&topology(&events, &sums, &samples)).await;
    let cluster = Cluster { weir, kafka, postgres };

    let (start, stop) = (Instant::now(), Arc::new(AtomicBool::new(false)));
    let load = tokio::spawn(load(events.clone(), stop.clone()));
    cluster.next_commit().await;
    let mut recoveries = BTreeMap::<Fault, Vec<Duration>>::new();
    for (number, &fault) in faults.iter().enumerate() {
        sleep(Duration::from_millis(random.random_range(0..1200))).await;
        println!("fault {} at {:.1?}: {fault:?}", number + 1, start.elapsed());
        cluster.suffer(fault, Duration::from_millis(random.random_range(0..1000))).await;
        // Now and then the next fault strikes during the recovery.
        if random.random_bool(0.8) {
            recoveries.entry(fault).or_default().push(cluster.next_commit().await);
        }
    }
    stop.store(true, Ordering::Relaxed);
    let (count, loaded_for) = (load.await.unwrap(), start.elapsed());

    // A row far ahead in each partition closes every window but its own.
    let last = count.next_multiple_of(SAMPLED) + 60 * EVENTS_A_SECOND * SAMPLED + 1;
    tokio::join!(events.send(0, [event(last)]), events.send(1, [event(last + 1)]));
    let (all_sums, all_samples) =
        (batch_sums(count), Vec::from_iter((0..count).step_by(SAMPLED as usize).map(|id| vec![id])));
    eventually("the last windows", async || sums.records().await.len() >= all_sums.len()).await;
    admin.act("job", "kill", Value::Null).await.ok();
    admin.await_status("job", "stopped").await;

    for (name, found, expected) in [
        ("sums in Kafka", rows(sums.records().await, &["total", "n", "k"]), &all_sums),
        ("samples in Kafka", rows(samples.records().await, &["id"]), &all_samples),
        ("built-in sums", rows(admin.records("sums").await, &["total", "n", "k"]), &all_sums),
        ("built-in samples", rows(admin.records("samples").await, &["id"]), &all_samples),
    ] {
        let difference = found.iter().zip(expected).find(|(found, expected)| found != expected);
        assert_eq!((found.len(), difference), (expected.len(), None), "{name}");
    }
    assert_eq!(admin.get("/topologies/job/dead-letters").await.ok()["counts"], json!([]));

    let results = 2 * (all_sums.len() + all_samples.len());
    println!("{} faults, {count} events in {loaded_for:.0?}, {results} results, each once", faults.len());
    for (fault, mut times) in recoveries {
        times.sort();
        let (median, longest) = (times[times.len() / 2], times[times.len() - 1]);
        println!(
            "{fault:?}: a new result {median:.1?} after the restart (median of {}), {longest:.1?} at most",
            times.len()
        );
    }
}
