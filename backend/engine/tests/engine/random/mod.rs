//! Random topologies on random input, against a batch model.

mod generate;
mod live;
mod model;

use std::{collections::HashSet, sync::Arc};

use rand::{RngExt, SeedableRng, rngs::StdRng};
use serde_json::Value;
use weir_model::{
    engine::LookupStore,
    metrics::RunMetrics,
    topology::{Guarantee, Operator, Topology},
};

use self::generate::{ResultStep, Spec};
use crate::host::{Host, Log, Store, node, seeds};

fn prepare(seed: u64) -> (Spec, Host) {
    let mut random = StdRng::seed_from_u64(seed);
    let spec = Spec::random(&mut random);
    let host = host_for(&spec, &Log::ended(&spec.records()), random);
    (spec, host)
}

fn host_for(spec: &Spec, log: &Log, mut random: StdRng) -> Host {
    let mut host = Host::new(Topology::read(&spec.document(&mut random)).unwrap(), Arc::new(log.clone()));
    let store = Store::default();
    store.rows.lock().extend((0..4).filter_map(|g| Some((g.to_string(), vec![Some(model::bonus(g)?.to_string())]))));
    let store: Arc<dyn LookupStore> = Arc::new(store);
    host.lookups = host.topology.lookups().map(|(id, _)| (id.to_owned(), store.clone())).collect();
    host.random = random;
    host
}

fn check(seed: u64, spec: &Spec, host: &Host, shut_out: &[i64]) {
    let sorted = |mut rows: Vec<Value>| {
        rows.iter_mut().for_each(Value::sort_all_objects);
        let mut rows: Vec<String> = rows.iter().map(Value::to_string).collect();
        rows.sort();
        rows
    };
    let about = format!("seed {seed}: {}", serde_json::to_string(&host.topology).unwrap());
    let (mut answer, mut reasons) = (model::answer(spec, shut_out), host.reasons());
    let (mut written, expected) = (sorted(host.rows("out")), sorted(answer.out));
    let exactly_once = host.topology.settings.guarantee == Guarantee::ExactlyOnce;
    if !exactly_once {
        written.dedup();
    }
    let lacking = |rows: &[String], others: &[String]| {
        rows.iter().filter(|row| !others.contains(row)).take(3).cloned().collect::<Vec<_>>()
    };
    assert!(
        written == expected,
        "wrong: {:#?}, missing: {:#?}, {about}",
        lacking(&written, &expected),
        lacking(&expected, &written)
    );
    let changing = spec.window.is_some_and(|window| window.is_changing());
    if spec.window.is_some() && exactly_once {
        let mut late: Vec<i64> = host.rows("late").iter().map(|row| row["id"].as_i64().unwrap()).collect();
        late.sort();
        assert_eq!(late, answer.late_ids, "{about}");
        let messages = host.messages("out");
        assert!(
            changing || messages.iter().map(|(key, _)| key).collect::<HashSet<_>>().len() == messages.len(),
            "a result came twice, {about}"
        );
    }
    // A result that was to change again may fail on its way.
    if changing && spec.after.contains(&ResultStep::Divide) {
        assert!(reasons.remove("error") >= answer.set_aside.remove("error"), "{about}");
    }
    assert_eq!(reasons, answer.set_aside, "{about}");
}

fn check_accounts(seed: u64, spec: &Spec, topology: &Topology, metrics: &RunMetrics) {
    assert_eq!(
        node(metrics, "in").rows_in as usize,
        spec.partitions.iter().map(Vec::len).sum::<usize>(),
        "seed {seed}"
    );
    for planned in &topology.nodes {
        let own = node(metrics, planned.id());
        let passed_on = match planned.operator {
            Operator::Window(_) | Operator::TopN(_) => own.counted,
            // Of changing results it writes only each key's net change.
            Operator::Output(_) => own.counted.max(own.rows_out),
            _ => own.rows_out,
        };
        assert_eq!(
            own.rows_in,
            passed_on + own.filtered + own.duplicates + own.set_aside.values().sum::<u64>(),
            "seed {seed}: {own:?}"
        );
        let sent = |input: &String| {
            let (id, port) = input.split_once('.').unwrap_or((input, ""));
            node(metrics, id).ports[port]
        };
        assert!(
            planned.wiring.input.is_empty() || own.rows_in == planned.wiring.input.iter().map(sent).sum::<u64>(),
            "seed {seed}: {own:?}"
        );
    }
}

#[test]
fn random_topologies_give_the_batch_answer_and_account_for_every_row() {
    for seed in seeds(250) {
        for (parallelism, batch_size) in [(1, 4096), (2, 1), (4, 5)] {
            let (spec, mut host) = prepare(seed);
            (host.topology.settings.parallelism, host.batch_size) = (Some(parallelism), batch_size);
            let metrics = host.finish();
            check(seed, &spec, &host, &[]);
            check_accounts(seed, &spec, &host.topology, &metrics);
        }
    }
}

#[test]
fn random_crash_schedules_give_the_batch_answer() {
    let mut restores = 0;
    for seed in seeds(400) {
        let (spec, mut host) = prepare(seed);
        if host.random.random_bool(0.15) {
            host.topology.settings.guarantee = Guarantee::AtLeastOnce;
        }
        restores += host.finish_through_crashes(8, 250);
        check(seed, &spec, &host, &[]);
    }
    println!("{} schedules, {restores} restores", seeds(400).count());
    assert!(restores >= seeds(400).count());
}
