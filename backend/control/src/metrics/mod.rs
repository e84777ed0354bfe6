//! Live metrics and their history.
//! Each node samples its own work once a second. Every reader gets those samples, and never touches a run.

mod bottleneck;
mod history;
mod machine;
mod prometheus;
mod rates;
mod sampler;

use std::{
    collections::{BTreeMap, HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use tokio::sync::watch;
use weir_model::{
    alert::SubjectType,
    message::message,
    problem::Problem,
    sample::{History, MachineSample, MappingSample, Report, Sample, TopologySample},
    time::{Millis, now},
    units::Interval,
};
use weir_store::Store;

use self::history::{Block, Grain, Recorder, assemble};
use crate::{
    Caller, Config, Error, Result, Role, area::area, blocking, catalog::Catalog, cluster::Cluster, live::Live,
    local::LocalWork,
};

const SPARKLINE_SECONDS: Millis = 60;
const DEFAULT_RANGE: Interval = Interval::seconds(600);

area! {
    /// Samples what runs on this node, and serves the samples and the history of all nodes.
    pub struct Metrics {
        config: Arc<Config>,
        store: Store,
        cluster: Arc<Cluster>,
        live: Arc<Live>,
        catalog: Arc<Catalog>,
        local: Arc<LocalWork>,
    }
    with {
        /// This node's newest sample.
        own: watch::Sender<Arc<Sample>> = watch::Sender::default(),
        peers: Mutex<Vec<Arc<Sample>>> = Mutex::default(),
        recorder: Mutex<Recorder> = Mutex::default(),
        sparklines: Mutex<HashMap<String, VecDeque<(Millis, f64)>>> = Mutex::default(),
    }
}

/// The last second of everything that runs.
#[derive(Debug, Clone, Default, Serialize, JsonSchema)]
pub struct Overview {
    pub machines: Vec<MachineSample>,
    pub topologies: Vec<TopologySample>,
    pub mappings: Vec<MappingSample>,
    /// Each topology's `rows_in_rate` over the last minute.
    pub sparklines: BTreeMap<String, Vec<f64>>,
}

/// Which part of the history of metrics to give.
#[derive(Debug, Clone, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct HistoryQuery {
    /// How far back to go. Default: `10m`, which comes in seconds; up to `1d` in minutes, up to `30d` in half hours.
    pub range: Option<Interval>,
    /// The names of the series to give, between commas. Default: all.
    pub series: Option<String>,
}

/// The name under which something's history is kept. It includes the project, so that a new topology with a deleted
/// one's name does not get another project's history.
pub(crate) fn subject(kind: SubjectType, project: &str, name: &str) -> String {
    match kind {
        SubjectType::Topology => format!("topology/{project}/{name}"),
        SubjectType::Mapping => format!("mapping/{project}/{name}"),
        _ => format!("machine/{name}"),
    }
}

/// While work moves between nodes both may report it. The later report counts.
fn newest<'a, T: Clone + 'a>(reports: impl Iterator<Item = &'a T>, key: impl Fn(&T) -> (&str, Millis)) -> Vec<T> {
    let mut reports: Vec<&T> = reports.collect();
    reports.sort_by(|a, b| key(a).0.cmp(key(b).0).then(key(b).1.cmp(&key(a).1)));
    reports.dedup_by(|a, b| key(a).0 == key(b).0);
    reports.into_iter().cloned().collect()
}

impl Metrics {
    /// Begins to take samples.
    pub(crate) fn start(self: &Arc<Self>) {
        let metrics = self.clone();
        self.cluster.spawn(async move {
            tokio::join!(sampler::sample(&metrics), sampler::exchange(&metrics), sampler::keep_history(&metrics));
        });
    }

    /// The newest sample of each machine.
    fn samples(&self) -> Vec<Arc<Sample>> {
        let local = Some(self.own.borrow().clone()).filter(|sample| sample.at > 0);
        local.into_iter().chain(self.peers.lock().iter().cloned()).collect()
    }

    fn current<T: Clone>(&self, of: fn(&Sample) -> &[T], name: &str, key: fn(&T) -> (&str, Millis)) -> Option<T> {
        newest(self.samples().iter().flat_map(|sample| of(sample)).filter(|it| key(it).0 == name), key).pop()
    }

    pub(crate) fn topology_sample(&self, name: &str) -> Option<TopologySample> {
        self.current(|sample| &sample.topologies, name, |it| (&it.name, it.at))
    }

    pub(crate) fn machine_sample(&self, name: &str) -> Option<MachineSample> {
        self.current(|sample| std::slice::from_ref(&sample.machine), name, |it| (&it.name, 0))
    }

    pub(crate) fn mapping_sample(&self, name: &str) -> Option<MappingSample> {
        self.current(|sample| &sample.mappings, name, |it| (&it.name, it.at))
    }

    pub async fn overview(&self, caller: &Caller) -> Result<Overview> {
        let samples = self.samples();
        let topologies = samples.iter().flat_map(|sample| &sample.topologies);
        let topologies = newest(topologies.filter(|it| caller.may(Role::Viewer, &it.project)), |it| (&it.name, it.at));
        let mappings = samples.iter().flat_map(|sample| &sample.mappings);
        let known = self.sparklines.lock();
        let sparkline =
            |it: &TopologySample| Some((it.name.clone(), known.get(&it.name)?.iter().map(|point| point.1).collect()));
        Ok(Overview {
            machines: newest(samples.iter().map(|sample| &sample.machine), |it| (&it.name, 0)),
            mappings: newest(mappings.filter(|it| caller.may(Role::Viewer, &it.project)), |it| (&it.name, it.at)),
            sparklines: topologies.iter().filter_map(sparkline).collect(),
            topologies,
        })
    }

    pub async fn prometheus(&self, caller: &Caller) -> Result<String> {
        Ok(prometheus::exposition(&self.overview(caller).await?))
    }

    pub async fn topology_metrics(
        &self,
        caller: &Caller,
        name: &str,
        query: HistoryQuery,
    ) -> Result<Report<TopologySample>> {
        let project = self.catalog.topology_for(caller, Role::Viewer, name).await?.project;
        let current = self.topology_sample(name);
        Ok(Report {
            current,
            history: self.recent_history(&subject(SubjectType::Topology, &project, name), query).await?,
        })
    }

    pub async fn mapping_metrics(
        &self,
        caller: &Caller,
        name: &str,
        query: HistoryQuery,
    ) -> Result<Report<MappingSample>> {
        let project = self.catalog.mapping_for(caller, Role::Viewer, name).await?.mapping.project;
        Ok(Report {
            current: self.mapping_sample(name),
            history: self.recent_history(&subject(SubjectType::Mapping, &project, name), query).await?,
        })
    }

    pub async fn machine_metrics(&self, _: &Caller, name: &str, query: HistoryQuery) -> Result<Report<MachineSample>> {
        let current = self.machine_sample(name);
        if current.is_none() && !self.store.nodes().await?.iter().any(|node| node.name == name) {
            return Err(Error::not_found(message!("noun-machine"), name));
        }
        Ok(Report { current, history: self.recent_history(&subject(SubjectType::Machine, "", name), query).await? })
    }

    async fn recent_history(&self, subject: &str, query: HistoryQuery) -> Result<History> {
        let at = now();
        let wanted =
            move |name: &str| query.series.as_ref().is_none_or(|all| all.split(',').any(|it| it.trim() == name));
        self.history(subject, at - query.range.unwrap_or(DEFAULT_RANGE).0, at, wanted).await
    }

    pub(crate) async fn history(
        &self,
        subject: &str,
        from: Millis,
        to: Millis,
        wanted: impl Fn(&str) -> bool + Send + 'static,
    ) -> Result<History> {
        let too_long = || Problem::new(message!("metrics-range-too-long"), message!("ask-at-most-30d")).option("range");
        let grain = Grain::of(from, to, now()).ok_or_else(too_long)?;
        // Memory first: a block that is stored and dropped in between is then seen twice rather than never.
        let unsaved = self.recorder.lock().blocks(subject, grain);
        let stored = self.store.metric_blocks(subject, grain.step, from - grain.span, to).await?;
        let mut history = blocking(move || {
            assemble(stored.iter().filter_map(|body| Block::decode(body)).chain(unsaved), grain, (from, to), wanted)
        })
        .await?;
        if let [kind, _, name] = Vec::from_iter(subject.split('/'))[..]
            && let Some(deleted_at) = self.store.deleted_at(kind, name).await?
        {
            // Points from before the deletion belong to an earlier thing of this name, and so do series that have no
            // later point.
            let inherited = history.times.partition_point(|time| *time <= deleted_at);
            history.series.values_mut().for_each(|values| values[..inherited].fill(None));
            history.series.retain(|_, values| values.iter().any(Option::is_some));
        }
        Ok(history)
    }

    /// Stores all that is still in memory.
    pub(crate) async fn save_history(&self) -> Result<()> {
        sampler::save(self, now(), true).await
    }
}
