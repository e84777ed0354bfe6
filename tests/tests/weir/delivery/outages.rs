//! Delivery under load while the database is stopped, and while Weir is killed.
//!
//! `WEIR_OUTAGE_SECONDS=60 WEIR_OUTAGE_RATE=20000` makes these the full trial; `--nocapture` shows its figures.

use std::{
    collections::BTreeMap,
    time::{Duration, Instant},
};

use serde_json::{Value, json};
use weir_tests::*;

use super::support::*;

const SENDS_A_SECOND: usize = 10;
const USERS: usize = 5000;

/// Every event is appended to one table, and raises a running count in another.
const TOPOLOGY: &str = "
name: counts
nodes:
  - {id: in, type: source, stream: events, fields: {id: int, who: int, ts: {type: timestamp, format: epoch_s}}, event_time: ts}
  - {id: count, type: window, input: in, key: [who], length: 1d, emit_every: 200ms, aggregates: {n: count(*), total: sum(id)}}
  - {id: counts, type: output, input: count, stream: counts}
  - {id: copies, type: output, input: in, stream: copies}";

fn setting(name: &str, default: usize) -> usize {
    std::env::var(name).map_or(default, |text| text.parse().expect("a number"))
}

struct Trial {
    weir: Weir,
    admin: Client,
    db: Db,
    mappings: Vec<Mapped>,
    rate: usize,
    sent: usize,
}

impl Trial {
    async fn start(db: Db) -> Self {
        let weir = Weir::start().await;
        let admin = weir.admin();
        db.connect(&admin, "db").await;
        db.execute(
            "create table copies (id bigint); create table counts (who bigint primary key, n bigint, total bigint)",
        )
        .await;
        // A count that goes down is refused, and so becomes a dead letter.
        let postgres = "create function rising() returns trigger language plpgsql as $$ begin raise 'older'; end $$;
            create trigger rising before update on counts for each row when (new.n < old.n) execute function rising()";
        let mysql = "create trigger rising before update on counts for each row
            begin if new.n < old.n then signal sqlstate '45000'; end if; end";
        db.execute(db.pick(postgres, mysql)).await;
        for stream in ["counts", "copies"] {
            admin.put(&format!("/streams/{stream}"), json!({"partitions": 3})).await.ok();
        }
        admin.deploy(TOPOLOGY).await;
        let counts = json!({"key": ["who"], "columns": {"n": "n", "total": "total"}, "latest_by": "window_end"});
        let mut mappings = Vec::new();
        for (name, mut document) in [("counts", counts), ("copies", json!({"columns": {"id": "id"}}))] {
            (document["from"], document["to"]) = (json!({"stream": name}), json!({"connection": "db", "table": name}));
            mappings.push(Mapped::save(&admin, name, document).await);
        }
        Self { weir, admin, db, mappings, rate: setting("WEIR_OUTAGE_RATE", 1000), sent: 0 }
    }

    async fn send(&mut self, count: usize) {
        let events =
            (self.sent..self.sent + count).map(|id| format!(r#"{{"id":{id},"who":{},"ts":1700000000}}"#, id % USERS));
        self.admin.send("events", events).await;
        self.sent += count;
    }

    /// Sends at the rate, waits until the topology has committed it all, and says how fast that went.
    async fn load(&mut self, phase: &str, seconds: usize) {
        let (began, mut ticks) =
            (Instant::now(), tokio::time::interval(Duration::from_secs(1) / SENDS_A_SECOND as u32));
        for _ in 0..seconds * SENDS_A_SECOND {
            ticks.tick().await;
            self.send(self.rate / SENDS_A_SECOND).await;
        }
        let sent = Instant::now();
        self.admin.await_committed("counts", self.sent).await;
        let rate = (seconds * self.rate) as f64 / began.elapsed().as_secs_f64().max(seconds as f64);
        println!("{phase}: {rate:.0} events a second; the last was committed {:.1?} after it was sent", sent.elapsed());
    }

    async fn await_batch_answer(&self) {
        let mut counts = BTreeMap::<usize, (usize, usize)>::new();
        for id in 0..self.sent {
            let (n, total) = counts.entry(id % USERS).or_default();
            (*n, *total) = (*n + 1, *total + id);
        }
        let mut counts: Vec<_> = counts.iter().map(|(who, (n, total))| format!("{who}|{n}|{total}")).collect();
        counts.sort();
        let began = Instant::now();
        self.mappings[1].until("every copy", |it| it["delivery"]["delivered"] == self.sent).await;
        eventually("the counts", async || self.db.rows("select * from counts").await == counts).await;
        println!("the tables were complete {:.1?} later", began.elapsed());
        let copies = self.db.rows("select count(*), count(distinct id) from copies").await;
        assert_eq!(copies, [format!("{0}|{0}", self.sent)]);
        for mapping in &self.mappings {
            let done =
                mapping.until("no backlog", |it| it["status"] == "running" && it["delivery"]["backlog"] == 0).await;
            assert_eq!(done["delivery"]["refused"], 0);
        }
    }
}

async fn outage<K: Kind>(server: &Server<K>, db: Db) {
    let (mut trial, seconds) = (Trial::start(db).await, setting("WEIR_OUTAGE_SECONDS", 3));
    trial.load("before the outage", seconds.div_ceil(3)).await;
    server.stop().await;
    trial.load("during the outage", seconds).await;
    let behind = |it: &Value| {
        it["status"] == "retrying" && it["delivery"]["backlog"].as_u64() >= Some((seconds * trial.rate) as u64)
    };
    let status = trial.mappings[1].until("the backlog to show", behind).await;
    assert!(status["delivery"]["backlog_seconds"].as_f64() > Some(0.0));
    server.start().await;
    trial.load("after the outage", seconds.div_ceil(3)).await;
    trial.await_batch_answer().await;
}

#[tokio::test]
async fn a_stopped_postgres_holds_up_no_topology_and_loses_nothing() {
    let server = Postgres::private().await;
    outage(&server, Db::Postgres(server.database().await)).await;
}

#[tokio::test]
async fn a_stopped_mariadb_holds_up_no_topology_and_loses_nothing() {
    let server = MariaDb::private().await;
    outage(&server, Db::Mysql(server.database().await)).await;
}

#[tokio::test]
async fn weir_killed_in_mid_delivery_doubles_nothing_and_never_goes_back() {
    let mut trial = Trial::start(Db::postgres().await).await;
    let count = async |trial: &Trial| trial.db.rows("select count(*) from copies").await;
    for _ in 0..setting("WEIR_OUTAGE_SECONDS", 3).div_ceil(6) + 2 {
        let before = count(&trial).await;
        trial.send(trial.rate * 5).await;
        while count(&trial).await == before {
            assert!(trial.weir.is_running());
        }
        trial.weir.restart().await;
    }
    trial.await_batch_answer().await;
}

#[tokio::test]
async fn a_batch_that_was_written_but_not_noted_is_not_written_again() {
    for (name, db) in Db::all().await {
        let mut trial = Trial::start(db).await;
        for sent in [100, 200] {
            trial.send(100).await;
            trial.mappings[1].await_counts(sent, 0).await;
        }
        trial.await_batch_answer().await;
        trial.weir.kill().await;
        let own =
            Database { url: String::new(), pool: sqlx::PgPool::connect(trial.weir.database_url()).await.unwrap() };
        own.execute(
            "update weir.mapping_partitions set next_offset = 0, delivered = 0; update weir.mappings set report = null",
        )
        .await;
        trial.weir.restart().await;
        trial.send(100).await;
        println!("on {name}");
        trial.await_batch_answer().await;
    }
}
