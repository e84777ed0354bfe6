//! Rows that change, where a live run matters: what each commit shows, edits, expiry and lookups.

use std::sync::Arc;

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use weir_engine::Embedded;
use weir_model::{
    dead_letter::DeadLetter,
    engine::{Engine, Scope, StateCompatibility},
};

use crate::host::{Host, Log, NOW, Store, node, seeds, standing, topology};

#[test]
fn balances_sum_to_zero_at_every_commit() {
    let yaml = "
nodes:
  - {id: transfers, type: source, stream: s, fields: {payer: int, payee: int, amount: int}}
  - id: balances
    type: sql
    query: |
      select account, sum(amount) as balance
      from (select payer as account, -amount as amount from transfers union all select payee, amount from transfers)
      group by account
  - {id: out, type: output, input: balances, stream: r}";
    let mut commits = 0;
    for seed in seeds(10) {
        let mut random = StdRng::seed_from_u64(seed);
        let mut transfer = |_| {
            let [payer, payee, amount] = [9, 9, 1000].map(|end| random.random_range(0..end));
            json!({"payer": payer, "payee": payee, "amount": amount})
        };
        let partitions: Vec<Vec<Value>> = (0..3).map(|_| (0..40).map(&mut transfer).collect()).collect();
        let mut host = Host { random, ..Host::reading(yaml, &Log::ended(&partitions)) };
        host.finish_through_crashes(4, 400);
        let published = host.messages("out");
        for (checkpoint, count) in &host.disk.0.lock().commits {
            let balance = |row: &String| serde_json::from_str::<Value>(row).unwrap()["balance"].as_i64().unwrap();
            let sum: i64 = standing(published[..*count].to_vec()).iter().map(balance).sum();
            assert_eq!(sum, 0, "seed {seed}, checkpoint {}", checkpoint.id);
            commits += usize::from(*count > 0);
        }
    }
    assert!(commits > 2 * seeds(10).count());
}

fn totals(query: &str) -> String {
    format!(
        "
nodes:
  - {{id: t, type: source, stream: s, fields: {{k: string, v: int, ts: {{type: timestamp, format: epoch_s}}}}, event_time: ts, lag: 0s}}
  - {{id: q, type: sql, {query}}}
  - {{id: out, type: output, input: q, stream: r}}"
    )
}

fn row(k: &str, v: i64, ts: i64) -> Value {
    json!({"k": k, "v": v, "ts": ts})
}

#[test]
fn another_spelling_keeps_the_state_and_another_meaning_does_not() {
    let log = Log::open(1);
    let mut host = Host::reading(&totals("query: 'select lower(k) as k, sum(v + 1) as s from t group by 1'"), &log);
    log.append(0, [row("A", 1, 1)], NOW);
    let mut run = host.start();
    host.pass(&mut run, 2_000);
    host.stop(run);
    let checkpoint = host.disk.0.lock().checkpoint.clone().unwrap();
    let compatibility = |query: &str| {
        let nodes = Embedded.state_plan(&topology(&totals(query)), &checkpoint).unwrap();
        nodes.iter().find(|state| state.node == "q").unwrap().compatibility
    };
    let respelled = "query: 'SELECT SUM(((x.v) + 1)) AS s, LOWER( x.k ) AS k FROM t AS x GROUP BY LOWER(x.k)'";
    assert_eq!(compatibility(respelled), StateCompatibility::Kept);
    assert_eq!(
        compatibility("query: 'select lower(k) as k, sum(v + 2) as s from t group by 1'"),
        StateCompatibility::Changed
    );
    assert_eq!(
        compatibility("query: 'select lower(k) as k, sum(v + 1) as s from t where v > 0 group by 1'"),
        StateCompatibility::Changed
    );

    host.topology = topology(&totals(respelled));
    log.append(0, [row("a", 10, 2)], NOW);
    log.end();
    host.finish();
    assert_eq!(host.table("out", &["k", "s"]), ["a 13"]);
}

#[test]
fn keep_for_forgets_a_quiet_key_and_leaves_its_result() {
    let log = Log::open(1);
    let mut host = Host::reading(&totals("keep_for: 1h, query: 'select k, sum(v) as s from t group by k'"), &log);
    let mut run = host.start();
    for (rows, expected) in [
        (vec![row("a", 1, 0), row("b", 1, 0), row("c", 1, 0)], ["a 1", "b 1", "c 1"]),
        (vec![row("b", 1, 3000)], ["a 1", "b 2", "c 1"]),
        (vec![row("b", 1, 6000)], ["a 1", "b 3", "c 1"]),
        (vec![row("a", 5, 6001), row("b", 1, 6001)], ["a 5", "b 4", "c 1"]),
    ] {
        log.append(0, rows, NOW);
        host.pass(&mut run, 3_000);
        assert_eq!(host.table("out", &["k", "s"]), expected);
    }
    assert!(node(&run.metrics(), "q").state_entries > 0);
}

#[test]
fn a_lookup_takes_a_row_back_with_what_it_once_gave() {
    let yaml = "
nodes:
  - {id: in, type: source, stream: s, changes: upsert, key: id, fields: {id: int, shop: int, v: int}}
  - {id: city, type: lookup, input: in, connection: c, pattern: '{shop}', key: [shop], fields: {city: string}}
  - {id: totals, type: aggregate, input: city, key: city, aggregates: {s: sum(v)}}
  - {id: out, type: output, input: totals, stream: r}";
    let (log, store) = (Log::open(1), Arc::new(Store::default()));
    let mut host = Host::reading(yaml, &log);
    host.lookups.insert("city".to_owned(), store.clone());
    for (city, v) in [("北京", 1), ("上海", 2)] {
        store.rows.lock().insert("7".to_owned(), vec![Some(city.to_owned())]);
        log.append(0, [json!({"id": 1, "shop": 7, "v": v})], NOW);
        let mut run = host.start();
        host.pass(&mut run, 3_000);
        host.stop(run);
        assert_eq!(host.table("out", &["city", "s"]), [format!("{city} {v}")]);
    }
}

#[test]
fn a_version_behind_its_watermark_is_reported_where_an_as_of_join_reads_it() {
    let sales = Log::ended(&[Vec::from_iter([20, 60, 100].map(|ts| row("usd", 1, ts)))]);
    // The rate of second 50 is behind the watermark.
    let rates = Log::ended(&[vec![row("usd", 7, 10), row("eur", 9, 90), row("usd", 8, 50)]]);
    let late = ["rates 2: in the as-of join this version holds only from the watermark on, so earlier rows miss it"];
    for (kind, lag, expected, letters) in
        [("as_of", "0s", [7, 7, 8], &late[..]), ("as_of", "40s", [7, 8, 8], &[]), ("inner", "0s", [8, 8, 8], &[])]
    {
        let source =
            "type: source, fields: {k: string, v: int, ts: {type: timestamp, format: epoch_s}}, event_time: ts";
        let yaml = format!(
            "
nodes:
  - {{id: sales, stream: sales, {source}}}
  - {{id: rates, stream: rates, {source}, changes: upsert, key: k, lag: {lag}}}
  - {{id: named, type: map, input: rates, set: {{currency: k, rate: v}}, keep: [currency, rate]}}
  - {{id: j, type: join, input: [sales, named], kind: {kind}, on: sales.k = named.currency}}
  - {{id: out, type: output, input: j, stream: r}}"
        );
        let mut host = Host::reading(&yaml, &sales);
        host.streams.insert("rates".to_owned(), Arc::new(rates.clone()));
        host.finish();
        let mut rows = host.rows("out");
        rows.sort_by_key(|row| row["ts"].to_string());
        assert_eq!(Vec::from_iter(rows.iter().map(|row| row["rate"].as_i64().unwrap())), expected, "{kind} {lag}");
        let brief = |it: &DeadLetter| {
            format!("{} {}: {}", it.node, it.offset.unwrap(), it.message.to_string().split(':').next().unwrap())
        };
        assert_eq!(Vec::from_iter(host.letters().iter().map(brief)), letters, "{kind} {lag}");
    }
}

/// Checkpoints store these. If one has to change, that is a new format, with a migration.
#[test]
fn fingerprints_stay_as_they_were_stored() {
    let queries = [
        "select lower(k) as k, sum(v), count(distinct v), max(v) filter (where v > 1) from t group by 1",
        "select a.k from t a left join t b on a.k = b.k and b.ts between a.ts and a.ts + interval ''1'' minute",
        "select k, v from t qualify row_number() over (partition by k order by v desc) <= 3",
        "select k, lag(v) over (partition by k order by ts) as before from t",
        "select k, count(*) as n from table(session(table t partition by k, descriptor(ts), interval ''1'' minute)) group by k, window_end",
        "select * from t match_recognize (partition by k order by ts measures b.v as v pattern (a+ b) within interval ''1'' minute define b as b.v > a.v)",
    ];
    let stored = queries.map(|query| {
        let plan = weir_planner::plan(&topology(&totals(&format!("query: '{query}'"))).into(), Scope::Live);
        let vertices = plan.checked().unwrap().vertices;
        let states: Vec<u64> = vertices.iter().filter_map(|vertex| Some(vertex.facts.state?.fingerprint)).collect();
        format!("{:016x}", weir_plan::fingerprint_of(states))
    });
    assert_eq!(
        stored,
        [
            "546f6f4a21e26f31",
            "15e4425529ecfc5a",
            "d1a61d4eb1f189ff",
            "5c44c2327bf7768c",
            "b886bb54f19a359b",
            "9575a780ae882a82"
        ]
    );
}
