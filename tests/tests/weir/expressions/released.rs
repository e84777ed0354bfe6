//! State in which release 0.1.0 held exact numbers as floats. `tests/fixtures/write-floats` made the fixture.

use std::collections::BTreeMap;

use serde_json::Value;
use weir_tests::*;

/// Runs the topology to its end, and gives its summary.
async fn run(scratch: &Scratch, options: &str) -> String {
    let mut command = tokio::process::Command::from(weir_command());
    command.args(format!("run t.yaml --input in=in.jsonl {options}").split(' ')).current_dir(scratch.path());
    let ran = command.output().await.unwrap();
    let summary = String::from_utf8(ran.stderr).unwrap();
    assert!(ran.status.success(), "{summary}");
    summary
}

/// Numbers count to nine places, since the first rows were written as floats.
fn rows(scratch: &Scratch, file: String) -> Vec<String> {
    let spelt =
        |(name, value): (String, Value)| (name, value.as_f64().map_or(value.to_string(), |it| format!("{it:.9}")));
    let row = |line: &str| serde_json::from_str::<BTreeMap<String, Value>>(line).unwrap().into_iter().map(spelt);
    let text = std::fs::read_to_string(scratch.path().join(file)).unwrap();
    let mut rows: Vec<String> = text.lines().map(|line| format!("{:?}", Vec::from_iter(row(line)))).collect();
    rows.sort();
    rows
}

#[tokio::test]
async fn stored_floats_go_on_as_exact_numbers() {
    let (scratch, mut tar) = (Scratch::new(), std::process::Command::new("tar"));
    tar.args(["-xzf", concat!(env!("CARGO_MANIFEST_DIR"), "/fixtures/0.1.0-floats.tar.gz")]);
    assert!(tar.current_dir(scratch.path()).status().unwrap().success());
    assert!(!run(&scratch, "--out resumed --checkpoint-dir checkpoints").await.contains("600 records read"));
    assert!(run(&scratch, "--out fresh").await.contains("600 records read"));
    for node in ["keyed", "sketched", "best", "once", "known", "counted"] {
        let [resumed, fresh] = ["resumed", "fresh"].map(|folder| rows(&scratch, format!("{folder}/{node}-out.jsonl")));
        assert!(!fresh.is_empty());
        assert_eq!(resumed, fresh, "{node}");
    }
}
