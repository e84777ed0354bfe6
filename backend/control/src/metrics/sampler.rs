//! The one reader of this node's runs, and the loops that carry its samples on. They share only
//! memory, so neither a database that is down nor a slow client delays a sample.

use std::{
    collections::{BTreeMap, HashMap},
    sync::{Arc, Weak},
    time::{Duration, Instant},
};

use weir_model::{
    alert::SubjectType,
    engine::Run,
    mapping::MappingState,
    message::message,
    sample::{MappingSample, Sample},
    time::{Millis, now},
};

use super::{
    Metrics, SPARKLINE_SECONDS,
    history::GRAINS,
    machine::Machine,
    rates::{Elapsed, Meter},
    subject,
};
use crate::{Error, Result};

const SAVE_EVERY: Duration = Duration::from_secs(10);
/// One save in this many also stores the unfinished blocks, so a crash loses at most a minute of the coarse history.
const WHOLE_SAVE_EVERY: u64 = 6;

pub(super) async fn sample(metrics: &Metrics) {
    let mut sampler = Sampler { machine: Machine::new(), meters: HashMap::new(), last: Instant::now() };
    loop {
        // On the clock's seconds, so that each second of the history gets one sample.
        tokio::time::sleep(Duration::from_millis(1001 - now().rem_euclid(1000).unsigned_abs())).await;
        let sample = Arc::new(sampler.take(metrics));
        let mut recorder = metrics.recorder.lock();
        recorder.record(subject(SubjectType::Machine, "", &sample.machine.name), sample.at, &sample.machine);
        for it in &sample.topologies {
            recorder.record(subject(SubjectType::Topology, &it.project, &it.name), sample.at, it);
        }
        for it in &sample.mappings {
            recorder.record(subject(SubjectType::Mapping, &it.project, &it.name), sample.at, it);
        }
        drop(recorder);
        metrics.own.send_replace(sample.clone());
        show(metrics, &sample);
    }
}

struct Sampler {
    machine: Machine,
    meters: HashMap<String, (Weak<dyn Run>, Meter)>,
    last: Instant,
}

impl Sampler {
    fn take(&mut self, metrics: &Metrics) -> Sample {
        let (at, name) = (now(), &metrics.config.node_name);
        let elapsed = Elapsed(std::mem::replace(&mut self.last, Instant::now()).elapsed().as_secs_f64().max(0.001));
        let mut sample = Sample { at, machine: self.machine.sample(elapsed), ..Sample::default() };
        (sample.machine.name, sample.machine.slots) = (name.clone(), metrics.config.slots);

        let mut meters = std::mem::take(&mut self.meters);
        for local in metrics.local.runs() {
            let run = Arc::downgrade(&local.run);
            let known = meters.remove(&local.name).filter(|(known, _)| known.ptr_eq(&run));
            let mut meter = known.map(|(_, meter)| meter).unwrap_or_default();
            let mut topology = meter.sample(&local.topology, local.run.metrics(), at, elapsed);
            (topology.machine, topology.restarts) = (name.clone(), local.restarts.unsigned_abs());
            topology.paused = local.paused;
            for (source, stream) in &local.inputs {
                let Some(trouble) = stream.trouble() else { continue };
                (topology.backlog, topology.error) = (None, Some(message!("in-source", source, trouble)));
                let unread = topology.partitions.iter_mut().filter(|partition| partition.totals.node == *source);
                unread.for_each(|partition| partition.totals.backlog = None);
            }
            sample.machine.slots_used += local.slots;
            sample.topologies.push(topology);
            self.meters.insert(local.name, (run, meter));
        }

        let before = metrics.own.borrow().clone();
        for (mapping, project, state, progress) in metrics.local.mappings() {
            let before = before.mappings.iter().find(|before| before.name == mapping);
            let refused =
                before.map_or(progress.refused, |it| it.refused + progress.refused.saturating_sub(it.dead_letters));
            sample.mappings.push(MappingSample {
                machine: name.clone(),
                at,
                paused: state == MappingState::Paused,
                delivered: progress.delivered,
                delivered_rate: before.map_or(0.0, |before| elapsed.rate(before.delivered, progress.delivered)),
                refused,
                dead_letters: progress.refused,
                refused_rate: before.map_or(0.0, |before| elapsed.rate(before.refused, refused)),
                backlog: progress.backlog,
                backlog_seconds: progress.backlog_seconds,
                error: progress.error,
                name: mapping,
                project,
            });
        }
        sample
    }
}

/// Gives a machine's sample to this node's clients, one event for each project, and to the sparklines.
fn show(metrics: &Metrics, sample: &Sample) {
    let machine_only = || Sample { at: sample.at, machine: sample.machine.clone(), ..Sample::default() };
    let mut projects: BTreeMap<&str, Sample> = BTreeMap::new();
    for topology in &sample.topologies {
        projects.entry(&topology.project).or_insert_with(machine_only).topologies.push(topology.clone());
    }
    for mapping in &sample.mappings {
        projects.entry(&mapping.project).or_insert_with(machine_only).mappings.push(mapping.clone());
    }
    projects.iter().for_each(|(project, sample)| metrics.live.publish_here("metrics", Some(project), sample));
    metrics.live.publish_here("metrics", None, &machine_only());

    let mut sparklines = metrics.sparklines.lock();
    for topology in &sample.topologies {
        sparklines.entry(topology.name.clone()).or_default().push_back((sample.at, topology.rows_in_rate));
    }
    sparklines.retain(|_, points| {
        points.retain(|(at, _)| *at > sample.at - SPARKLINE_SECONDS * 1000);
        !points.is_empty()
    });
}

/// Swaps samples with the other nodes, so that each can serve them all.
pub(super) async fn exchange(metrics: &Metrics) {
    let mut local = metrics.own.subscribe();
    while local.changed().await.is_ok() {
        let sample = local.borrow_and_update().clone();
        let peers = if metrics.cluster.has_peers() { swap(metrics, &sample).await } else { Ok(Vec::new()) };
        let peers = peers.inspect_err(|error| tracing::debug!("exchanging samples: {error}")).unwrap_or_default();
        let before = std::mem::replace(&mut *metrics.peers.lock(), peers.clone());
        let is_new =
            |peer: &&Arc<Sample>| !before.iter().any(|it| it.machine.name == peer.machine.name && it.at == peer.at);
        peers.iter().filter(is_new).for_each(|peer| show(metrics, peer));
    }
}

async fn swap(metrics: &Metrics, sample: &Sample) -> Result<Vec<Arc<Sample>>> {
    let json = serde_json::to_vec(sample).map_err(Error::internal)?;
    let body = zstd::bulk::compress(&json, 1).map_err(Error::internal)?;
    let read = |body: &Vec<u8>| serde_json::from_slice(&zstd::decode_all(body.as_slice()).ok()?).ok();
    metrics.store.leave_sample(&metrics.config.node_id, &body).await?;
    // All nodes sample at the same moment. Half a second on, the others have left theirs too.
    tokio::time::sleep(Duration::from_millis(500)).await;
    Ok(metrics.store.other_samples(&metrics.config.node_id).await?.iter().filter_map(read).collect())
}

pub(super) async fn keep_history(metrics: &Metrics) {
    for round in 1u64.. {
        tokio::time::sleep(SAVE_EVERY).await;
        let whole = round.is_multiple_of(WHOLE_SAVE_EVERY);
        if let Err(error) = save(metrics, now(), whole).await {
            tracing::debug!("saving the history of metrics: {error}");
        }
    }
}

pub(super) async fn save(metrics: &Metrics, at: Millis, whole: bool) -> Result<()> {
    let recorder = &metrics.recorder;
    let blocks = recorder.lock().unsaved(at, whole);
    metrics.store.save_metric_blocks(&blocks).await?;
    recorder.lock().saved(at);
    for grain in GRAINS.iter().filter(|_| whole) {
        metrics.store.trim_metric_blocks(grain.step, at - grain.kept).await?;
    }
    Ok(())
}
