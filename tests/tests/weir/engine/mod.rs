//! `weir run` and `weir validate`. What topologies mean is tested in the engine's own crate.

use std::{collections::HashSet, io::Write, path::Path, process::Stdio};

use serde_json::Value;
use weir_tests::*;

/// For `prlimit`: memory, reserved stacks included, and seconds of CPU.
pub const CAPS: [&str; 2] = ["--data=2000000000", "--cpu=60"];

const TOTALS: &str = "
name: totals
checkpoint_every: 50ms
nodes:
  - {id: in, type: source, stream: events, fields: {id: int, ts: {type: timestamp, format: epoch_s}}, event_time: ts}
  - {id: rows, type: output, input: in, stream: rows}
  - {id: w, type: window, input: in, length: 1d, emit_every: 10ms, aggregates: {n: count(*)}}
  - {id: totals, type: output, input: w, stream: totals}";

struct Ran {
    status: i32,
    out: String,
    err: String,
}

async fn weir(scratch: &Scratch, arguments: &str) -> Ran {
    let ran = command(scratch, arguments).output().await.unwrap();
    Ran {
        status: ran.status.code().unwrap(),
        out: String::from_utf8(ran.stdout).unwrap(),
        err: String::from_utf8(ran.stderr).unwrap(),
    }
}

fn command(scratch: &Scratch, arguments: &str) -> tokio::process::Command {
    let mut command = tokio::process::Command::from(weir_command());
    command.args(arguments.split(' ')).current_dir(scratch.path());
    command
}

fn events(ids: std::ops::Range<u32>) -> String {
    ids.map(|id| format!("{{\"id\":{id},\"ts\":1}}\n")).collect()
}

fn lines(path: &Path) -> Vec<Value> {
    std::fs::read_to_string(path).unwrap().lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn run_writes_each_output_and_the_dead_letters() {
    let scratch = Scratch::new();
    scratch.write("t.yaml", TOTALS);
    scratch.write("a.log", events(0..3) + "broken\n");
    let mut packed = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packed.write_all(events(3..5).as_bytes()).unwrap();
    scratch.write("b.log.gz", packed.finish().unwrap());

    let ran = weir(&scratch, "run t.yaml --input in=a.log --input in=b.*.gz --out out").await;
    assert_eq!((ran.status, ran.out.as_str()), (0, ""), "{}", ran.err);
    assert!(ran.err.contains("6 records read") && ran.err.contains("1 bad_record"), "{}", ran.err);
    let file = |name: &str| lines(&scratch.path().join(format!("out/{name}.jsonl")));
    assert_eq!(
        (file("rows").len(), file("totals").iter().map(|row| row["n"].clone()).collect::<Vec<_>>()),
        (5, vec![5.into()])
    );
    let letter = &file("dead-letters")[0];
    assert_eq!(
        (&letter["node"], &letter["partition"], &letter["offset"], &letter["record"]),
        (&"in".into(), &0.into(), &4.into(), &"broken".into())
    );
    assert_eq!(weir(&scratch, "run t.yaml --input in=a.log").await.out.lines().count(), 4);
}

#[tokio::test]
async fn late_rows_are_explained_and_a_batch_run_has_none() {
    let scratch = Scratch::new();
    scratch.write("t.yaml", TOTALS);
    scratch.write("a.log", [1, 200_000, 2, 3].map(|ts| format!("{{\"ts\":{ts}}}\n")).concat());
    // Rows stand in the order of their last changes, which depends on when early results were sent.
    let counts = || {
        let mut rows = lines(&scratch.path().join("out/totals.jsonl"));
        rows.sort_by_key(|row| row["window_start"].to_string());
        Vec::from_iter(rows.iter().map(|row| row["n"].clone()))
    };

    let said = weir(&scratch, "run t.yaml --input in=a.log --out out").await.err;
    for words in
        ["2 late", "the record at 2 had moved", "`lag: 56h` on the source would have taken them all", "--batch"]
    {
        assert!(said.contains(words), "{said}");
    }
    assert_eq!(counts(), [1, 1]);
    let said = weir(&scratch, "run t.yaml --input in=a.log --out out --batch").await.err;
    assert!(said.contains(" 0 set aside"), "{said}");
    assert_eq!(counts(), [3, 1]);
}

#[tokio::test]
async fn the_exit_status_tells_a_wrong_call_from_a_failure() {
    let scratch = Scratch::new();
    scratch.write("t.yaml", TOTALS);
    scratch.write("wrong.yaml", TOTALS.replace("length", "lenght"));
    scratch.write("far.yaml", format!("engine: {{flink: cluster}}{TOTALS}"));
    scratch.write("bad.log", "one\ntwo\n");
    scratch.write("rows.jsonl", events(0..1));
    scratch.write("cut.gz", [0x1f, 0x8b, 8, 0]);
    let calls = [
        ("validate t.yaml", 0, ""),
        ("validate wrong.yaml", 2, "did you mean `length`"),
        ("validate far.yaml", 2, "Flink reaches only Kafka"),
        ("test far.yaml", 2, "Flink reaches only Kafka"),
        ("run far.yaml --input in=rows.jsonl", 0, ""),
        ("run missing.yaml", 2, "missing.yaml"),
        ("run t.yaml", 2, "--input in=PATH"),
        ("run t.yaml --input im=bad.log", 2, "no source `im`"),
        ("run t.yaml --input in=missing.log", 2, "missing.log"),
        ("run t.yaml --input in=rows.jsonl --out .", 2, "both read and written"),
        ("run t.yaml --input in=bad.log", 1, "every record"),
        ("run t.yaml --input in=cut.gz", 1, "cut.gz"),
    ];
    for (call, status, message) in calls {
        let ran = weir(&scratch, call).await;
        assert!(ran.status == status && ran.err.contains(message), "{call}: {} {}", ran.status, ran.err);
    }
}

#[tokio::test]
async fn a_killed_run_resumes_and_writes_each_row_once() {
    let scratch = Scratch::new();
    let slowed = TOTALS.replace("input: in", "input: slow") + "\n  - {id: slow, type: throttle, input: in, rate: 2000}";
    scratch.write("t.yaml", slowed);
    scratch.write("a.log", events(0..3000));
    scratch.write("b.log", events(3000..6000));
    let call = "run t.yaml --input in=a.log --input in=b.log --out out --checkpoint-dir state --json --parallelism";
    let mut first = command(&scratch, &format!("{call} 2")).stderr(Stdio::null()).spawn().unwrap();
    let covered = || {
        serde_json::from_slice::<Value>(&std::fs::read(scratch.path().join("state/checkpoint.json")).ok()?).ok()?["lengths"]["rows.jsonl"].as_u64()
    };
    eventually("a checkpoint with rows", async || covered() > Some(10_000)).await;
    first.kill().await.unwrap();

    let resumed = weir(&scratch, &format!("{call} 3")).await;
    assert!(serde_json::from_str::<Value>(&resumed.err).unwrap()["read"].as_u64().unwrap() < 6000, "{}", resumed.err);
    let rows = lines(&scratch.path().join("out/rows.jsonl"));
    assert_eq!((rows.len(), rows.iter().map(|row| row["id"].as_u64()).collect::<HashSet<_>>().len()), (6000, 6000));
    assert_eq!(lines(&scratch.path().join("out/totals.jsonl"))[0]["n"], 6000);
    assert_eq!(std::fs::read_dir(scratch.path().join("state")).unwrap().count(), 0);
}

#[tokio::test]
async fn a_run_deletes_only_its_own_files_from_the_checkpoint_folder() {
    let scratch = Scratch::new();
    scratch.write("t.yaml", TOTALS.replace("id: totals", "id: state-totals"));
    for name in ["a.log", "state-codes.csv", "my.changes", "spill/mine"] {
        scratch.write(name, events(0..3));
    }
    let ran = weir(&scratch, "run t.yaml --input in=a.log --out . --checkpoint-dir .").await;
    assert_eq!(ran.status, 0, "{}", ran.err);
    let left = glob::glob(&format!("{}/**/*", scratch.path().display())).unwrap().map(Result::unwrap);
    let left: Vec<_> = left.map(|path| path.strip_prefix(scratch.path()).unwrap().display().to_string()).collect();
    let expected =
        "a.log dead-letters.jsonl my.changes rows.jsonl spill spill/mine state-codes.csv state-totals.jsonl t.yaml";
    assert_eq!(left.join(" "), expected);
}

#[tokio::test]
async fn rows_without_a_key_all_stand_beside_results_that_change() {
    let scratch = Scratch::new();
    let nodes = "
  - {id: ids, type: map, input: in, set: {n: id}, keep: [n]}
  - {id: counts, type: map, input: w, keep: [n]}
  - {id: both, type: output, input: [ids, counts], stream: both}";
    scratch.write("t.yaml", format!("{TOTALS}{nodes}"));
    scratch.write("a.log", events(0..3));
    let ran = weir(&scratch, "run t.yaml --input in=a.log --out out").await;
    assert_eq!(ran.status, 0, "{}", ran.err);
    let mut rows = lines(&scratch.path().join("out/both.jsonl"));
    rows.sort_by_key(|row| row["n"].as_u64());
    assert_eq!(rows, [0, 1, 2, 3].map(|n| json!({"n": n})));
}

#[tokio::test]
async fn past_each_limit_comes_a_refusal_within_a_cap_on_memory_and_time() {
    let scratch = Scratch::new();
    scratch.write("long.log", format!("{{\"x\":\"{}\"}}\n{}", "x".repeat(40 << 20), events(0..1)));
    scratch.write("deep.log", format!("{{\"x\":{}\n{}", "[".repeat(1 << 20), events(0..1)));
    let filter = |condition: String| format!("{TOTALS}\n  - {{id: f, type: filter, input: in, where: '{condition}'}}");
    let cases = [
        (TOTALS.to_owned(), "long.log", 0, "limit of 16 MiB"),
        (TOTALS.to_owned(), "deep.log", 0, "recursion limit"),
        (filter(format!("id{} > 0", " + 1".repeat(20_000))), "deep.log", 2, "256 levels"),
        (filter("(".repeat(200_000)), "deep.log", 2, "50000 words"),
        (TOTALS.replace("length: 1d", "length: 365d, slide: 1ms"), "deep.log", 2, "limit of 100000"),
        (TOTALS.to_owned() + &"\n  - {}".repeat(5000), "deep.log", 2, "1 to 500 nodes"),
    ];
    for (topology, input, status, message) in cases {
        scratch.write("t.yaml", topology);
        let mut capped = tokio::process::Command::new("prlimit");
        capped.args(CAPS).arg(weir_command().get_program()).args([
            "run",
            "t.yaml",
            "--parallelism",
            "2",
            "--input",
            &format!("in={input}"),
        ]);
        let ran = capped.current_dir(scratch.path()).output().await.unwrap();
        let said = String::from_utf8_lossy(&ran.stderr);
        assert!(ran.status.code() == Some(status) && said.contains(message), "{message}: {} {said:.500}", ran.status);
    }
}
