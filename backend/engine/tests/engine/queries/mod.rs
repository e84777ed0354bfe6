//! Random queries over appended and changing tables give what Postgres gives: at the end, and at every commit, through
//! crashes and changes of parallelism. `WEIR_SCHEDULES` sets how many run, and `WEIR_SEED` picks one.

mod generate;

use std::{collections::BTreeMap, sync::Arc};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use sqlx::{AssertSqlSafe, PgPool};
use weir_model::topology::Topology;
use weir_tests::Postgres;

use crate::host::{Host, Log, seeds, standing};

const APPENDED: [&str; 2] = ["a", "b"];
const CHANGING: [&str; 2] = ["c", "d"];

/// Each table's partitions. A record is a row, or a change in Debezium's form.
type Input = BTreeMap<&'static str, Vec<Vec<Value>>>;

fn input(random: &mut StdRng) -> Input {
    let mut table = |name: &'static str| {
        let (mut partitions, mut clock) = (vec![Vec::new(); random.random_range(1..=3)], 10);
        for number in 0..random.random_range(0..14) {
            let mut small = |end: i64| random.random_bool(0.88).then(|| random.random_range(0..end));
            let (k, v) = (small(4), small(6));
            clock += random.random_range(0..6);
            let (partition, record) = if APPENDED.contains(&name) {
                let ts = clock - random.random_range(0..5);
                (random.random_range(0..partitions.len()), json!({"id": number, "k": k, "v": v, "ts": ts}))
            } else {
                let id = random.random_range(0..5);
                let row = json!({"id": id, "k": k, "v": v, "ts": clock});
                let change = if random.random_bool(0.2) {
                    json!({"op": "d", "before": {"id": id}})
                } else {
                    json!({"op": "u", "after": row})
                };
                (id % partitions.len(), change)
            };
            partitions[partition].push(record);
        }
        (name, partitions)
    };
    APPENDED.into_iter().chain(CHANGING).map(&mut table).collect()
}

fn topology(query: &str) -> Topology {
    let fields = json!({"id": "int", "k": "int", "v": "int", "ts": {"type": "timestamp", "format": "epoch_s"}});
    let source =
        |name: &str| json!({"id": name, "type": "source", "stream": name, "fields": fields, "event_time": "ts"});
    let mut nodes: Vec<Value> = APPENDED.into_iter().chain(CHANGING).map(source).collect();
    for feed in &mut nodes[APPENDED.len()..] {
        (feed["changes"], feed["key"]) = (json!("debezium"), json!("id"));
    }
    nodes.push(json!({"id": "q", "type": "sql", "query": query}));
    nodes.push(json!({"id": "out", "type": "output", "input": "q", "stream": "out"}));
    Topology::read(&json!({"name": "random", "nodes": nodes})).unwrap()
}

/// The rows of each table after so many records of each partition, and all versions of the rows of `d`.
fn tables(input: &Input, offsets: &BTreeMap<String, Vec<i64>>) -> Value {
    let mut tables = json!({"versions": []});
    for (name, partitions) in input {
        let (mut rows, mut past) = (BTreeMap::<i64, Value>::new(), Vec::new());
        for (records, count) in partitions.iter().zip(&offsets[*name]) {
            // A delete has no time of its own, so it takes the highest in its partition.
            let mut now = Value::Null;
            for record in &records[..*count as usize] {
                let row = if APPENDED.contains(name) { record } else { &record["after"] };
                let id = row["id"].as_i64().or(record["before"]["id"].as_i64()).unwrap();
                now = if row.is_null() { now } else { row["ts"].clone() };
                past.extend(
                    rows.remove(&id).map(|old| json!({"id": id, "v": old["v"], "ts": old["ts"], "until": now})),
                );
                rows.extend((!row.is_null()).then(|| (id, row.clone())));
            }
        }
        tables[name] = rows.values().cloned().collect();
        if *name == "d" {
            tables["versions"] = past.into_iter().chain(rows.into_values()).collect();
        }
    }
    tables
}

async fn answer(pool: &PgPool, query: &str, tables: &Value) -> Vec<String> {
    let table = |name: &str| {
        format!(
            "{name} as (select id, k, v, to_timestamp(ts) as ts, to_timestamp(coalesce(until, 9999)) as until
             from jsonb_to_recordset($1->'{name}') as t (id bigint, k bigint, v bigint, ts bigint, until bigint))"
        )
    };
    let with = ["a", "b", "c", "d", "versions"].map(table).join(", ");
    let sql = format!("with {with} select row_to_json(q)::text from ({query}) q");
    let rows = sqlx::query_scalar(AssertSqlSafe(sql)).bind(tables).fetch_all(pool).await;
    let mut rows: Vec<String> = rows.unwrap_or_else(|error| panic!("{query}: {error}"));
    rows.sort();
    rows
}

#[tokio::test]
async fn what_stands_at_each_commit_is_what_postgres_gives() {
    let (database, mut commits, mut restores) = (Postgres::shared().await.database().await, 0, 0);
    // Postgres would spend far longer compiling such a query than running it.
    database.execute("do $$ begin execute format('alter database %I set jit = off', current_database()); end $$").await;
    let pool = PgPool::connect(&database.url).await.unwrap();
    for seed in seeds(120) {
        let mut random = StdRng::seed_from_u64(seed);
        let (query, input) = (generate::query(&mut random), input(&mut random));
        let mut host = Host::new(topology(&query.weir), Arc::new(Log::open(0)));
        host.streams =
            input.iter().map(|(name, records)| ((*name).to_owned(), Arc::new(Log::ended(records)) as _)).collect();
        host.random = random;
        host.try_start().map(drop).unwrap_or_else(|fault| panic!("seed {seed}: {}\n{fault}", query.weir));
        restores += host.finish_through_crashes(3, 600);
        let (published, mut history) = (host.messages("out"), host.disk.0.lock().commits.clone());
        history.retain(|(checkpoint, _)| checkpoint.drained || !query.waits);
        for (checkpoint, count) in history {
            let (tables, mut written) = (tables(&input, &checkpoint.offsets), standing(published[..count].to_vec()));
            written.sort();
            let context = format!("seed {seed}, checkpoint {}: {}\nover {tables}", checkpoint.id, query.weir);
            assert_eq!(written, answer(&pool, &query.postgres, &tables).await, "{context}");
            commits += 1;
        }
        assert_eq!(host.letters(), [], "seed {seed}: {}", query.weir);
    }
    println!("{commits} commits compared, {restores} restores");
    assert!(commits > 0);
}
