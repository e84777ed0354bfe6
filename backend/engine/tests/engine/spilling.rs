//! State that does not fit in memory gives the same results, and checkpoints cost what changed.

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use weir_engine::Simulation;
use weir_model::{
    engine::{Ending, Job},
    metrics::RunMetrics,
};

use crate::host::{Host, Log, NOW, budget, node};

fn through(settings: &str, nodes: &str) -> String {
    format!(
        "{settings}
nodes:
  - {{id: in, type: source, stream: s, fields: {{id: int, k: string, ts: {{type: timestamp, format: epoch_s}}}}, event_time: ts, lag: 5s}}
  - {{id: it, {nodes}}}
  - {{id: out, type: output, input: it, stream: r}}"
    )
}

/// 3,000 rows in a minute, a little out of order, with ids that lie far apart and repeat.
fn rows() -> Vec<Value> {
    let mut random = StdRng::seed_from_u64(0);
    let mut row = |at: i64| {
        let (id, k) = (random.random_range(0..1500_i64) << 20, format!("key {}", random.random_range(0..600)));
        json!({"id": id, "k": k, "ts": at / 50 + random.random_range(0..8)})
    };
    (0..3000).map(&mut row).collect()
}

/// Reads the rows in three runs, the last at another parallelism. Gives what stands, and the second run's metrics.
fn answer(memory_limit: &str, nodes: &str) -> (Vec<String>, RunMetrics) {
    let (log, rows) = (Log::open(1), rows());
    let mut host = Host::reading(&through(&format!("memory_limit: {memory_limit}"), nodes), &log);
    let mut metrics = RunMetrics::default();
    host.batch_size = 100;
    for some in rows[..2000].chunks(1000) {
        let mut run = host.start();
        for few in some.chunks(125) {
            log.append(0, few.to_vec(), NOW);
            host.pass(&mut run, 1_100);
        }
        metrics = run.metrics();
    }
    log.append(0, rows[2000..].to_vec(), NOW);
    log.end();
    host.topology.settings.parallelism = Some(3);
    host.finish();
    let mut standing = host.texts("out");
    standing.sort();
    (standing, metrics)
}

#[test]
fn every_kind_of_state_gives_from_disk_what_it_gives_from_memory() {
    let aggregates = "aggregates: {n: count(*), ids: count(distinct id), top: max(id)}";
    let sql = |query: &str| format!("type: sql, query: '{query}'");
    for nodes in [
        "type: dedup, input: in, key: id, within: 20s".to_owned(),
        "type: first_seen, input: in, key: id".to_owned(),
        "type: first_seen, input: in, key: k".to_owned(),
        format!("type: window, input: in, key: k, length: 30s, slide: 10s, {aggregates}"),
        format!("type: window, input: in, length: 50s, slide: 1s, {aggregates}"),
        format!("type: window, input: in, key: k, length: 1h, emit_every: 1s, {aggregates}"),
        format!("type: window, input: in, key: k, length: 3 rows, slide: 2 rows, {aggregates}"),
        // Each row lowers its key's place, so the leaders keep dropping back among the keys on disk.
        format!(
            "type: top_n, input: early, by: -n, n: 3}}
  - {{id: early, type: window, input: in, key: k, length: 40s, slide: 20s, emit_every: 1s, {aggregates}"
        ),
        format!("type: window, input: in, key: k, length: 2 rows, slide: 1 rows, keep_for: 12s, {aggregates}"),
        sql("select k, count(*) n, count(distinct id) ids from `in` group by k"),
        sql("select count(distinct id) ids from `in`"),
        sql("select a.k, b.k other from `in` a left join `in` b on a.id = b.id and a.ts < b.ts"),
        sql(
            "select a.k, b.k other from `in` a join `in` b on a.id = b.id and b.ts between a.ts and a.ts + interval 9 second",
        ),
        sql(
            "select k, n from (select *, row_number() over (order by n desc, k) place from (select k, count(*) n from `in` group by k)) where place <= 5",
        ),
    ] {
        let ((expected, in_memory), (given, spilled)) = (answer("1GiB", &nodes), answer("8KiB", &nodes));
        assert!(!expected.is_empty() && given == expected, "{nodes}");
        let (in_memory, spilled) = (node(&in_memory, "it"), node(&spilled, "it"));
        assert!(in_memory.state_misses == 0 && spilled.state_misses > 0, "{nodes}");
    }
}

fn keys(numbers: std::ops::Range<i64>, ts: i64) -> impl Iterator<Item = Value> {
    numbers.map(move |number| json!({"id": number, "k": format!("{number:040}"), "ts": ts}))
}

const ONCE: &str = "type: dedup, input: in, key: k, within: 1h";

#[test]
fn memory_stays_within_its_limit_and_the_disk_has_a_limit_too() {
    let log = Log::open(1);
    log.append(0, keys(0..40_000, 1).chain(keys(0..100, 1)), NOW);
    let mut host = Host::reading(&through("memory_limit: 1MiB", ONCE), &log);
    let mut run = host.start();
    host.pass(&mut run, 3_000);
    let metrics = run.metrics();
    assert!(metrics.state_bytes < 3 << 19 && metrics.disk_bytes > 1 << 20, "{metrics:?}");
    assert_eq!((node(&metrics, "it").state_entries, host.texts("out").len()), (40_000, 40_000));
    drop(run);
    host.topology.settings.disk_limit = "100KiB".parse().unwrap();
    let fault = host.try_finish().unwrap_err().to_string();
    assert!(fault.contains("node `it`") && fault.contains("`disk_limit` of 100KiB"), "{fault}");
}

#[test]
fn a_count_window_larger_than_memory_is_restored() {
    let log = Log::open(1);
    log.append(0, (0..1000).flat_map(|ts| keys(ts * 5..ts * 5 + 5, ts)), NOW);
    let window = "type: window, input: long, key: id, length: 2 rows, aggregates: {n: count(*), top: max(k)}}
  - {id: long, type: map, input: in, set: {k: 'repeat(k, 100)'}";
    let mut host = Host::reading(&through("", window), &log);
    // Its rows take 20 MB, and the process has half of that for state.
    (host.budget, host.batch_size) = (budget(100 << 20), 100);
    let mut run = host.start();
    host.pass(&mut run, 3_000);
    host.stop(run);
    log.append(0, keys(0..100, 2000), NOW);
    log.end();
    host.finish();
    assert_eq!(host.table("out", &["n"]), vec!["2"; 100]);
}

#[test]
fn a_count_window_holds_only_the_keys_of_its_keep_for() {
    for limit in ["1GiB", "8KiB"] {
        let (log, window) =
            (Log::open(1), "type: window, input: in, key: k, length: 2 rows, keep_for: 3s, aggregates: {n: count(*)}");
        let mut host = Host::reading(&through(&format!("memory_limit: {limit}"), window), &log);
        let mut run = host.start();
        for second in 0..100 {
            log.append(0, keys(second * 100..second * 100 + 100, second), NOW);
            host.pass(&mut run, 1_000);
        }
        let entries = node(&run.metrics(), "it").state_entries;
        assert!((600..2_000).contains(&entries), "{entries} of 10,000 under {limit}");
    }
}

#[test]
fn an_hour_of_little_change_writes_under_a_tenth_of_the_state() {
    let log = Log::open(1);
    log.append(0, keys(0..3_000, 1), NOW);
    let long_keys =
        ONCE.replace("input: in", "input: long") + "}\n  - {id: long, type: map, input: in, set: {k: 'repeat(k, 100)'}";
    let mut host = Host::reading(&through("", &long_keys), &log);
    let mut run = host.start();
    host.pass(&mut run, 3_000);
    let (state, first) = (run.metrics().state_bytes, host.disk.0.lock().commits.len());
    for second in 0..3_600 {
        log.append(0, [json!({"id": 0, "k": char::from_u32(0x4e00 + second % 600), "ts": 1})], NOW);
        host.pass(&mut run, 1_000);
    }
    let disk = host.disk.0.lock();
    let written: u64 = disk.commits[first..].iter().map(|(checkpoint, _)| checkpoint.written_bytes).sum();
    assert!(disk.commits.len() > 3_000 && written < state / 10 && disk.files.len() < 100, "{written} of {state}");
}

#[test]
fn a_chain_of_outdated_entries_is_rewritten_a_few_groups_at_a_time() {
    let log = Log::open(1);
    let latest = "type: sql, query: 'select id, max(k) k, count(*) n from `in` group by id'";
    let mut host = Host::reading(&through("memory_limit: 64KiB\nparallelism: 1", latest), &log);
    let mut run = host.start();
    for second in 0..120 {
        log.append(0, keys(second % 20 * 100..second % 20 * 100 + 100, 1), NOW);
        host.pass(&mut run, 1_000);
        // Every restore finds a rewrite at another stage.
        if second % 25 == 24 {
            host.stop(run);
            run = host.start();
        }
    }
    let totals = Vec::from_iter(host.disk.0.lock().commits.iter().map(|(checkpoint, _)| checkpoint.total_bytes));
    // The state takes about 120 kB, and all its changes six times that.
    let is_small_step = |pair: &[u64]| pair[1] < (pair[0] + 60_000).min(600_000);
    assert!(totals.windows(2).all(is_small_step) && !totals.is_sorted(), "{totals:?}");
    drop(run);
    log.end();
    host.finish();
    assert_eq!(host.table("out", &["n"]), vec!["6"; 2000]);
}

#[test]
fn a_full_output_is_emptied_without_a_checkpoint() {
    let log = Log::open(1);
    let totals = "type: sql, query: 'select id, repeat(max(k), 100) k, count(*) n from `in` group by id'";
    let mut host = Host::reading(&through("checkpoint_every: 1h\nmemory_limit: 256KiB", totals), &log);
    (host.budget, host.batch_size) = (budget(32 << 20), 50);
    let mut run = host.start();
    host.pass(&mut run, 1_000);
    // Each round changes 4 MB of results, and an output holds one.
    (0..2).for_each(|_| log.append(0, keys(0..1000, 1), NOW));
    host.pass(&mut run, 1_000);
    assert_eq!(host.messages("out"), []);
    host.stop(run);
    let ids = Vec::from_iter(host.disk.0.lock().commits.iter().map(|(checkpoint, _)| checkpoint.id));
    assert_eq!((ids, host.messages("out").len()), (vec![1, 2], 2000));
    log.append(0, keys(0..1000, 1), NOW);
    log.end();
    host.finish();
    assert_eq!(host.table("out", &["n"]), vec!["3"; 1000]);
}

#[test]
fn a_session_that_ends_before_the_checkpoint_is_published_with_it_and_never_stored() {
    let log = Log::open(1);
    let sessions = "type: sql, query: 'select k, count(*) n
        from table(session(table `in` partition by k, descriptor(ts), interval 1 second))
        group by k, window_start, window_end'";
    let mut host = Host::reading(&through("checkpoint_every: 1h", sessions), &log);
    let mut run = host.start();
    host.pass(&mut run, 1_000);
    log.append(0, keys(0..2000, 1).chain(keys(0..10, 60)), NOW);
    host.pass(&mut run, 1_000);
    host.stop(run);
    let written = host.disk.0.lock().checkpoint.as_ref().unwrap().written_bytes;
    assert!((500..3000).contains(&written), "{written}");
    assert_eq!(host.table("out", &["n"]), vec!["1"; 2000]);
    log.append(0, keys(0..10, 60), NOW);
    log.end();
    host.finish();
    assert_eq!(host.table("out", &["n"]), [vec!["1"; 2000], vec!["2"; 10]].concat());
}

#[test]
fn a_run_that_none_resumes_stores_no_last_state() {
    let log = Log::open(1);
    log.append(0, keys(0..1000, 1), NOW);
    log.end();
    let mut host = Host::reading(&through("", ONCE), &log);
    let mut run = Simulation::new(Job { resumes_after_end: false, ..host.job() }, NOW).unwrap();
    host.pass(&mut run, 10);
    assert_eq!((run.outcome(), host.texts("out").len()), (Some(Ok(Ending::Finished)), 1000));
    assert_eq!(host.disk.0.lock().files.len(), 0);
}
