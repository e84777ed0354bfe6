//! The data cases of `tests/cases`: plainly, and through crashes.

use std::{
    collections::BTreeMap,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    task::Waker,
};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::{Value, json, value::RawValue};
use weir_engine::Embedded;
use weir_model::{
    engine::{Engine, Read, Reader, Start, Stream, Watch},
    fault::Fault,
    time::{Tz, parse_moment},
    topology::{Draft, parse_document},
};

use crate::host::{Host, Log, files, seeds};

fn cases() -> Vec<(Value, Draft)> {
    let paths = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/cases")).unwrap();
    let lists = paths.map(|file| parse_document(&std::fs::read_to_string(file.unwrap().path()).unwrap()).unwrap());
    let with_draft = |case: Value| {
        let case = if case["query"].is_string() { of_query(case) } else { case };
        let part = |name: &str| Some((name.to_owned(), case.get(name)?.clone()));
        let draft = Draft::read(&["name", "timezone", "functions", "nodes"].into_iter().filter_map(part).collect());
        (case, draft)
    };
    lists.flat_map(|list| list.as_array().unwrap().clone()).map(with_draft).collect()
}

/// A case of `tables` and a `query`, as one of nodes and inputs. A table with a key is a feed of upserts.
fn of_query(mut case: Value) -> Value {
    let (query, mut nodes) = (case["query"].as_str().unwrap().to_owned(), Vec::new());
    let is_read = |name: &String| query.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name);
    for (name, table) in case["tables"].as_object().unwrap().clone().iter().filter(|(name, _)| is_read(name)) {
        let (header, rows) = table.as_array().unwrap().split_first().unwrap();
        let columns: Vec<Vec<&str>> =
            header.as_array().unwrap().iter().map(|it| it.as_str().unwrap().split(' ').collect()).collect();
        let mut source = json!({"id": name, "type": "source", "stream": name});
        columns.iter().for_each(|words| source["fields"][words[0]] = words[1].into());
        if source["fields"].get("ts").is_some() {
            (source["fields"]["ts"], source["event_time"]) =
                (json!({"type": "timestamp", "format": "epoch_s"}), json!("ts"));
        }
        let key: Vec<&str> = columns.iter().filter(|words| words.len() == 3).map(|words| words[0]).collect();
        let mut partitions = vec![String::new(); if key.is_empty() { 2 } else { 1 }];
        if !key.is_empty() {
            (source["changes"], source["key"]) = (json!("upsert"), json!(key));
        }
        for (row, partition) in rows.iter().zip((0..partitions.len()).cycle()) {
            let row: Value = columns.iter().map(|words| words[0]).zip(row.as_array().unwrap().clone()).collect();
            partitions[partition] += &format!("{row}\n");
        }
        case["inputs"][name] = json!(partitions);
        nodes.push(source);
    }
    nodes.push(json!({"id": "q", "type": "sql", "query": query}));
    nodes.push(json!({"id": "out", "type": "output", "input": "q", "stream": "results"}));
    case["nodes"] = nodes.into();
    case
}

/// A host whose sources read the case's files, which last as long as the folders.
fn host_of(case: &Value, draft: &Draft) -> (Host, Vec<tempfile::TempDir>) {
    let Some(inputs) = case["inputs"].as_object() else {
        let (host, folder) = Host::with_files(draft.topology.clone(), &partitions(case));
        return (host, vec![folder]);
    };
    let mut host = Host { now: weir_model::time::now(), ..Host::new(draft.topology.clone(), Arc::new(Log::open(0))) };
    let read = |(id, source): (&str, _)| {
        let (stream, folder) = files(source, &serde_json::from_value::<Vec<String>>(inputs[id].clone()).unwrap());
        host.streams.insert(id.to_owned(), stream);
        folder
    };
    let folders = draft.topology.sources().map(read).collect();
    (host, folders)
}

fn partitions(case: &Value) -> Vec<String> {
    let mut id = 0;
    let mut row = |time: &Value| {
        id += 1;
        format!("{}\n", json!({"id": id, "ts": time}))
    };
    match case["times"].as_array() {
        Some(partitions) => {
            partitions.iter().map(|times| times.as_array().unwrap().iter().map(&mut row).collect()).collect()
        }
        None => serde_json::from_value(case["partitions"].clone()).unwrap(),
    }
}

/// One spelling for each value: times as milliseconds, and numbers without trailing zeros.
fn plain(column: &str, json: &str) -> String {
    let value: Value = serde_json::from_str(json).unwrap();
    let moment = value.as_str().filter(|text| text.contains('T')).and_then(|text| parse_moment(Tz::UTC, text));
    match (moment, value.as_f64(), value["exactly"].as_str()) {
        (Some(moment), ..) => format!("@{moment}"),
        (_, Some(seconds), _) if ["ts", "window_start", "window_end"].contains(&column) => {
            format!("@{}", (seconds * 1000.0).round())
        }
        (_, Some(_), _) if json.contains('.') => json.trim_end_matches('0').trim_end_matches('.').to_owned(),
        (.., Some(digits)) => digits.to_owned(),
        _ => value.to_string(),
    }
}

fn check(case: &Value, host: &Host, how: &str) {
    for (output, table) in case["expect"].as_object().unwrap() {
        let (header, rows) = table.as_array().unwrap().split_first().unwrap();
        let columns: Vec<String> = serde_json::from_value(header.clone()).unwrap();
        let expected_row = |row: &Value| {
            columns
                .iter()
                .zip(row.as_array().unwrap())
                .map(|(column, cell)| (column.clone(), plain(column, &cell.to_string())))
                .collect()
        };
        let written_row = |text: &String| {
            let row: indexmap::IndexMap<String, Box<RawValue>> = serde_json::from_str(text).unwrap();
            row.iter().map(|(column, cell)| (column.clone(), plain(column, cell.get()))).collect()
        };
        let mut expected: Vec<Vec<(String, String)>> = rows.iter().map(expected_row).collect();
        let mut written: Vec<Vec<(String, String)>> = host.texts(output).iter().map(written_row).collect();
        expected.sort();
        written.sort();
        assert_eq!(written, expected, "{} {how}: output {output}", case["name"]);
    }
    let letters: BTreeMap<String, u64> = serde_json::from_value(case["dead_letters"].clone()).unwrap_or_default();
    assert_eq!(host.reasons(), letters, "{} {how}", case["name"]);
}

fn data_cases() -> Vec<(Value, Draft)> {
    let cases: Vec<_> = cases().into_iter().filter(|(case, _)| case["expect"].is_object()).collect();
    assert!(cases.len() >= 54);
    cases
}

#[test]
fn each_case_gives_its_rows_at_any_parallelism_and_batch_size() {
    for (case, draft) in data_cases() {
        for (parallelism, batch_size) in [(1, 1), (2, 3), (3, 4096)] {
            let (mut host, _files) = host_of(&case, &draft);
            (host.topology.settings.parallelism, host.batch_size) = (Some(parallelism), batch_size);
            host.finish();
            check(&case, &host, &format!("at parallelism {parallelism}"));
        }
    }
}

/// Lets only so many records through, so that a checkpoint can fall between any two.
struct Rationed<T>(T, Arc<AtomicUsize>);

impl Stream for Rationed<Arc<dyn Stream>> {
    fn partitions(&self) -> u32 {
        self.0.partitions()
    }

    fn identity(&self) -> String {
        self.0.identity()
    }

    fn watch(&self) -> Watch {
        self.0.watch()
    }

    fn senders_set_arrival(&self) -> bool {
        self.0.senders_set_arrival()
    }

    fn open(&self, partition: u32, start: Start, waker: Waker) -> Result<Box<dyn Reader>, Fault> {
        Ok(Box::new(Rationed(self.0.open(partition, start, waker)?, self.1.clone())))
    }

    fn trouble(&self) -> Option<Fault> {
        self.0.trouble()
    }
}

impl Reader for Rationed<Box<dyn Reader>> {
    fn read(&mut self, _: usize) -> Result<Read, Fault> {
        match self.1.fetch_update(Relaxed, Relaxed, |left| left.checked_sub(1)) {
            Ok(_) => self.0.read(1),
            Err(_) => Ok(Read::Pending),
        }
    }

    fn position(&self) -> i64 {
        self.0.position()
    }

    fn backlog(&self) -> Option<u64> {
        None
    }

    fn give_metadata(&mut self) {
        self.0.give_metadata();
    }

    fn file_header(&self) -> Option<&[u8]> {
        self.0.file_header()
    }
}

#[test]
fn each_case_survives_checkpoints_restores_and_new_parallelism() {
    for (case, draft) in data_cases() {
        for seed in seeds(3) {
            let (mut host, _files) = host_of(&case, &draft);
            let ration = Arc::new(AtomicUsize::new(0));
            host.streams.values_mut().for_each(|stream| *stream = Arc::new(Rationed(stream.clone(), ration.clone())));
            host.random = StdRng::seed_from_u64(seed);
            let mut runs = 0;
            while !host.disk.0.lock().checkpoint.as_ref().is_some_and(|checkpoint| checkpoint.drained) {
                host.topology.settings.parallelism = Some(host.random.random_range(1..=4));
                ration.store(if seed == 0 || runs == 0 { 1 } else { host.random.random_range(1..=3) }, Relaxed);
                let mut run = host.start();
                // The first checkpoint falls after the short wait, which so ends in a crash without one.
                let wait = if runs == 0 || host.random.random_bool(0.8) { 100 } else { 10 };
                host.pass(&mut run, wait);
                run.outcome().transpose().unwrap();
                runs += 1;
            }
            assert!(runs > 1, "{} was never restored", case["name"]);
            check(&case, &host, &format!("with seed {seed}"));
        }
    }
}

#[test]
fn each_invalid_case_is_refused_by_name() {
    let invalid: Vec<_> = cases().into_iter().filter(|(case, _)| case["refused_naming"].is_array()).collect();
    assert!(invalid.len() >= 6);
    for (case, draft) in invalid {
        let problems: String = Embedded.validate(&draft).problems.iter().map(ToString::to_string).collect();
        for word in case["refused_naming"].as_array().unwrap() {
            assert!(problems.contains(word.as_str().unwrap()), "{}: {word} is not in: {problems}", case["name"]);
        }
    }
}
