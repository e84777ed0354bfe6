//! What checkpoints store, what they refuse, and what an edit does to state.

use std::time::Duration;

use serde_json::json;
use weir_engine::Embedded;
use weir_model::{
    engine::{Ending, Engine, Range, Scope, Start, StateCompatibility, Stop},
    fault::Fault,
};

use crate::{
    host::{Host, Log, NOW, SINK_CAPACITY, topology},
    time::{at, counting},
};

const ORDERS: &str = "
nodes:
  - {id: in, type: source, stream: s, fields: {id: int, k: string, ts: {type: timestamp, format: epoch_s}}, event_time: ts}
  - {id: paid, type: filter, input: in, where: id > 0}
  - {id: once, type: dedup, input: paid, key: id, within: 1h}
  - {id: w, type: window, input: once, key: k, length: 1h, aggregates: {n: count(*)}}
  - {id: busy, type: filter, input: w, where: n > 0}
  - {id: out, type: output, input: busy, stream: r}";

fn orders(ids: std::ops::Range<i64>) -> impl Iterator<Item = serde_json::Value> {
    ids.map(|id| json!({"id": id, "k": "a", "ts": 1}))
}

fn stopped_after(count: i64) -> (Host, Log) {
    let log = Log::open(1);
    log.append(0, orders(1..count + 1), NOW);
    let mut host = Host::reading(ORDERS, &log);
    let mut run = host.start();
    host.pass(&mut run, 2_000);
    host.stop(run);
    (host, log)
}

#[test]
fn a_checkpoint_stores_only_what_changed_and_an_idle_run_stores_none() {
    let (mut host, log) = stopped_after(20_000);
    let mut run = host.start();
    log.append(0, orders(30_000..30_010), NOW);
    host.pass(&mut run, 2_000);
    let checkpoint = run.metrics().last_checkpoint.unwrap();
    assert!(checkpoint.total_bytes > 100_000 && checkpoint.written_bytes < 1_000, "{checkpoint:?}");
    host.pass(&mut run, 600_000);
    assert_eq!(run.metrics().last_checkpoint, Some(checkpoint));
}

#[test]
fn the_small_files_of_a_long_chain_are_joined() {
    let (mut host, log) = stopped_after(1);
    let mut run = host.start();
    for id in 2..600 {
        log.append(0, orders(id..id + 1), NOW);
        host.pass(&mut run, 1_000);
    }
    assert!(host.disk.0.lock().files.len() < 200);
    host.stop(run);
    log.append(0, orders(1..700), NOW);
    log.end();
    host.finish();
    assert_eq!(host.table("out", &["n"]), ["699"]);
}

#[test]
fn any_damage_is_reported_and_nothing_starts() {
    let (host, _) = stopped_after(100);
    let files = host.disk.0.lock().files.clone();
    let checkpoint = host.disk.0.lock().checkpoint.clone().unwrap();
    let refusal = || host.try_start().err().expect("it started").to_string();
    assert!(files.len() >= 3);
    for (name, bytes) in &files {
        let mut flipped = bytes.clone();
        flipped[bytes.len() / 2] ^= 1;
        for damaged in [flipped, bytes[..bytes.len() - 1].to_vec(), Vec::new()] {
            host.disk.0.lock().files.insert(name.clone(), damaged);
            assert!(refusal().contains(name) && refusal().contains("damaged"), "{}", refusal());
        }
        host.disk.0.lock().files.insert(name.clone(), bytes.clone());
    }
    for (from, to, named) in
        [("\"offset\":100", "\"offset\":101", "damaged"), ("checkpoint 3 ", "checkpoint 4 ", "format 4")]
    {
        host.disk.0.lock().checkpoint.as_mut().unwrap().manifest = checkpoint.manifest.replace(from, to);
        assert!(refusal().contains(named), "{}", refusal());
    }
}

#[test]
fn an_edit_keeps_the_state_that_still_means_the_same() {
    let (mut host, log) = stopped_after(10);
    let checkpoint = host.disk.0.lock().checkpoint.clone().unwrap();
    let changed = |yaml: &str| -> Vec<String> {
        let plan = Embedded.state_plan(&topology(yaml), &checkpoint).unwrap();
        plan.into_iter()
            .filter(|state| state.compatibility != StateCompatibility::Kept)
            .map(|state| format!("{} {:?}", state.node, state.compatibility))
            .collect()
    };
    let harmless = [
        ("n > 0", "n > 5"),
        ("k: string", "k: string, other: int"),
        ("id > 0", "id>0"),
        ("event_time: ts", "event_time: ts, lag: 1m"),
        ("once", "renamed"),
        ("{n: count(*)}", "{n: COUNT(*)}, parallelism: 3"),
        ("n: COUNT(*)", "m: count(k), n: COUNT(*)"),
    ];
    let harmful: [(&str, &str, &[&str]); 6] = [
        ("length: 1h", "length: 2h", &["w Changed"]),
        ("count(*)", "count(k)", &["w Changed"]),
        ("n: count(*)", "m: count(*), n: count(k)", &["w Changed"]),
        ("id > 0", "id > 1", &["once Changed", "w Changed"]),
        ("k: string", "k: {type: string, path: city}", &["w Changed"]),
        ("stream: s", "stream: t", &["in Changed", "once Changed", "w Changed"]),
    ];
    for (from, to, expected) in harmful {
        assert_eq!(changed(&ORDERS.replace(from, to)), expected, "{to}");
        host.topology = topology(&ORDERS.replace(from, to));
        assert!(host.try_start().is_err_and(|fault| fault.to_string().contains("`w`")));
    }
    let edited = harmless.iter().fold(ORDERS.to_owned(), |yaml, (from, to)| yaml.replace(from, to));
    assert_eq!(changed(&edited), [""; 0]);
    host.topology = topology(&edited);
    log.append(0, orders(5..13), NOW);
    log.end();
    host.finish();
    assert_eq!(host.table("out", &["n"]), ["12"]);
}

#[test]
fn offsets_are_never_applied_to_another_stream_of_the_same_name() {
    let (mut host, log) = stopped_after(1);
    log.set_identity("first");
    let mut run = host.start();
    host.pass(&mut run, 2_000);
    log.set_identity("second");
    host.pass(&mut run, 2_000);
    assert!(run.outcome().unwrap().is_err() && host.try_start().is_err());
}

#[test]
fn while_commits_fail_reading_stops_and_then_goes_on() {
    let log = Log::open(1);
    log.append(0, at(0..50_000), NOW);
    let mut host = Host::reading(
        "nodes: [{id: in, type: source, stream: s, fields: {ts: int}}, {id: out, type: output, input: in, stream: r}]",
        &log,
    );
    (host.disk.0.lock().down, host.batch_size) = (true, 100);
    let mut run = host.start();
    host.pass(&mut run, 60_000);
    assert!((run.metrics().partitions[0].offset as usize) < 3 * SINK_CAPACITY);
    host.disk.0.lock().down = false;
    host.pass(&mut run, 5_000);
    assert_eq!(host.texts("out").len(), 50_000);
}

#[test]
fn a_stop_keeps_its_deadline_and_a_drain_closes_windows() {
    let (mut host, _) = stopped_after(3);
    host.disk.0.lock().down = true;
    let mut run = host.start();
    run.stop(Stop::Drain, host.now + 5_000);
    host.pass(&mut run, 5_000);
    assert_eq!((run.outcome(), host.texts("out").len()), (Some(Ok(Ending::CutOff)), 0));
    host.disk.0.lock().down = false;
    let mut run = host.start();
    run.stop(Stop::Drain, host.now + 5_000);
    host.pass(&mut run, 100);
    assert_eq!((run.outcome(), host.table("out", &["n"])), (Some(Ok(Ending::Finished)), vec!["3".to_owned()]));
}

#[test]
fn a_panic_fails_its_run_alone() {
    struct Explosive;
    impl weir_model::engine::LookupStore for Explosive {
        fn fetch(&self, _: &[Vec<weir_model::value::Value>]) -> Result<Vec<weir_model::engine::Reply>, Fault> {
            panic!("out of cheese")
        }
    }
    let log = Log::open(1);
    log.append(0, orders(1..3), 0);
    let (healthy, mut doomed) = (
        Host::reading(ORDERS, &log),
        Host::reading(
            &ORDERS.replace(
                "type: filter, input: in, where: id > 0",
                "type: lookup, input: in, connection: c, table: t, key: id, fields: {x: int}",
            ),
            &log,
        ),
    );
    doomed.lookups.insert("paid".to_owned(), std::sync::Arc::new(Explosive));
    let (healthy_run, doomed_run) = (Embedded.start(healthy.job()).unwrap(), Embedded.start(doomed.job()).unwrap());
    assert!(doomed_run.wait().unwrap_err().to_string().contains("out of cheese"));
    while healthy_run.open_windows(10).iter().all(|(_, rows)| rows.is_empty()) {
        std::thread::sleep(Duration::from_millis(10));
    }
    assert!(healthy_run.open_windows(10)[0].1[0].get().ends_with("\"n\":2}"));
    healthy_run.stop(Stop::Drain, Duration::from_secs(60));
    assert_eq!((healthy_run.wait(), healthy.table("out", &["n"])), (Ok(Ending::Finished), vec!["2".to_owned()]));
}

#[test]
fn a_rebuild_reports_no_window_that_it_has_read_only_part_of() {
    let log = Log::open(1);
    (0..60).for_each(|ts| log.append(0, at([ts]), ts * 1000));
    let mut host = Host::reading(&counting("event_time: ts", "length: 20s, slide: 10s"), &log);
    (host.start, host.scope) = (Start::Time(30_000), Scope::From(30_000));
    let run = host.start();
    host.stop(run);
    host.scope = Scope::Live;
    log.end();
    host.finish();
    assert_eq!(
        host.table("out", &["window_start", "n"]),
        ["1970-01-01T00:00:30Z 20", "1970-01-01T00:00:40Z 20", "1970-01-01T00:00:50Z 10"]
    );
}

#[test]
fn a_replay_reports_the_whole_windows_of_its_range_with_their_late_rows() {
    let (yaml, range) =
        (counting("event_time: ts, max_future: 1m", "length: 20s, slide: 10s"), Range { from: 15_000, to: 55_000 });
    let mut host = Host::reading(&yaml, &Log::ended(&[at((0..100).chain([25, 5]))]));
    host.scope = Scope::Replay(range);
    host.finish();
    assert_eq!(host.table("out", &["window_start", "n"]), ["1970-01-01T00:00:20Z 21", "1970-01-01T00:00:30Z 20"]);
    let plan = weir_planner::plan(&host.topology.clone().into(), Scope::Live).replay(range).unwrap();
    assert_eq!((plan.read_from, plan.settled_at), (-45_000, 50_000));
    for (window, why) in [("length: 5 rows", "whole history"), ("length: 1h", "no whole window")] {
        assert!(
            weir_planner::plan(&topology(&counting("event_time: ts", window)).into(), Scope::Live)
                .replay(range)
                .unwrap_err()[0]
                .message
                .to_string()
                .contains(why)
        );
    }
}
