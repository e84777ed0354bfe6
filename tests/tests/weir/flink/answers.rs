//! Each file in `cases` has a topology, and the records of its streams. Between them they use
//! everything that is translated to Flink SQL.

use std::collections::BTreeMap;

use super::{twins::*, *};

async fn gives_the_same_answer(bench: Bench, case: &str) {
    let case = read_yaml(&format!("tests/tests/weir/flink/cases/{case}.yaml"));
    let mut inputs = BTreeMap::new();
    for (stream, records) in case["streams"].as_object().unwrap() {
        let topic = bench.kafka.topic(stream, 2).await;
        topic.send(0, records.as_str().unwrap().lines()).await;
        inputs.insert(stream.clone(), topic);
    }
    let twins = bench.deploy_twins(&case["topology"], &inputs).await;
    for Deployed { name, .. } in [&twins.embedded, &twins.flink] {
        for source in case["topology"]["nodes"].as_array().unwrap().iter().filter(|node| node["type"] == "source") {
            let records = case["streams"][source["stream"].as_str().unwrap()].as_str().unwrap().lines().count();
            bench.await_metric(name, source["id"].as_str().unwrap(), "/rows_in", records).await;
        }
    }
    twins.end_the_same(&bench).await;
}

#[tokio::test]
async fn expressions_mean_the_same() {
    gives_the_same_answer(Bench::start().await, "expressions").await;
}

#[tokio::test]
async fn json_and_csv_are_read_alike() {
    gives_the_same_answer(Bench::alone().await, "formats").await;
}

#[tokio::test]
async fn offsets_epochs_and_changes_of_the_clocks_are_read_alike() {
    gives_the_same_answer(Bench::alone().await, "offsets").await;
}

#[tokio::test]
async fn every_spelling_of_a_time_is_read_alike() {
    gives_the_same_answer(Bench::alone().await, "times").await;
}

#[tokio::test]
async fn an_access_log_is_read_alike() {
    gives_the_same_answer(Bench::start().await, "access_log").await;
}

#[tokio::test]
async fn windows_rankings_and_repeats_are_the_same() {
    gives_the_same_answer(Bench::start().await, "nodes").await;
}

#[tokio::test]
async fn changing_results_end_the_same() {
    gives_the_same_answer(Bench::start().await, "changing").await;
}
