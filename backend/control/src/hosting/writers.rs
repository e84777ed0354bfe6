//! Topologies that read other topologies' results. Such a stream is also silent while its writer is stopped, behind, or
//! holds results in open windows. If its reader took it for idle, windows would close, and those results would be late.

use std::{
    collections::{HashMap, VecDeque},
    sync::Arc,
};

use parking_lot::Mutex;
use weir_model::{
    engine::{Awaited, Watch, Writers},
    time::{Millis, now},
    topology::Source,
};

use super::Hosting;
use crate::{Result, Status};

/// A run that is younger has not yet shown whether it is behind.
const WARM_UP: Millis = 5000;
const BEHIND_SECONDS: f64 = 2.0;
const SURVEYS_KEPT: usize = 8;

/// A connection, if it is a topic, and a stream.
type Place = (Option<String>, String);

/// The last few surveys, newest first. Each has its time, and for each stream the writer that its readers must wait
/// for.
#[derive(Default)]
pub(super) struct UpstreamSurveys(Mutex<VecDeque<(Millis, HashMap<Place, Awaited>)>>);

/// An output whose stream another topology reads.
struct Chained {
    place: Place,
    topology: String,
    /// How far before its watermark a result's time may be.
    reach_back: Millis,
}

struct WritersOf {
    surveys: Arc<UpstreamSurveys>,
    places: Vec<Place>,
}

impl Writers for WritersOf {
    fn awaited(&self, as_of: Millis) -> Option<Awaited> {
        // Both the newest survey and the last one up to `as_of` count. The newest alone may take results for published
        // that the reader has yet to fetch.
        let surveys = self.surveys.0.lock();
        let surveys = surveys.front().into_iter().chain(surveys.iter().find(|(at, _)| *at <= as_of));
        let awaited = surveys.flat_map(|(_, awaited)| self.places.iter().filter_map(|place| awaited.get(place)));
        awaited.min_by_key(|awaited| awaited.from).cloned()
    }
}

impl Hosting {
    pub(super) fn writers_of(&self, source: &Source) -> Arc<dyn Writers> {
        let places = source.streams().map(|stream| (source.connection.clone(), stream.to_owned())).collect();
        Arc::new(WritersOf { surveys: self.upstream.clone(), places })
    }

    async fn chained_outputs(&self) -> Result<Vec<Chained>> {
        let (all, mut chained) = (self.store.current_topologies().await?, Vec::new());
        for writer in all.iter().filter(|it| it.was_deployed) {
            for (id, output) in writer.topology.outputs() {
                let place = output.place();
                let deployed = || all.iter().filter(|it| it.is_deployed).map(|it| &it.topology);
                let is_read = deployed().flat_map(|it| it.sources()).any(|(_, source)| source.reads(place));
                // A stopped topology whose stream another writes has been replaced.
                let is_replaced =
                    !writer.is_deployed && deployed().flat_map(|it| it.outputs()).any(|(_, it)| it.place() == place);
                if is_read && !is_replaced {
                    let plan = self.catalog.plan_of(&writer.topology).await?;
                    let lengths = plan.windows_before(id).map(|windows| windows.length.longest() + windows.lateness());
                    let (place, topology) =
                        ((output.connection.clone(), output.stream.clone()), plan.settings.name.clone());
                    chained.push(Chained { place, topology, reach_back: lengths.sum() });
                }
            }
        }
        Ok(chained)
    }

    async fn awaited(&self, output: &Chained) -> Result<Option<Awaited>> {
        let Some(info) = self.store.topology(&output.topology).await? else { return Ok(None) };
        let checkpoint =
            self.store.last_checkpoint(&output.topology).await?.map(|it| it.body.checkpoint).unwrap_or_default();
        let is_up = info.status == Status::Running && !info.pending && info.since <= now() - WARM_UP;
        let sample =
            self.metrics.topology_sample(&output.topology).filter(|it| is_up && it.backlog_seconds < BEHIND_SECONDS);
        let from = match sample {
            None if checkpoint.drained && info.status == Status::Stopped => return Ok(None),
            None => None,
            Some(sample) if sample.partitions.iter().all(|partition| partition.totals.idle) => return Ok(None),
            Some(_) => checkpoint.watermark.map(|watermark| watermark.saturating_sub(output.reach_back)),
        };
        Ok(Some(Awaited { topology: output.topology.clone(), from }))
    }
}

/// Asks once a second, for as long as this node runs a topology.
pub(super) async fn survey_writers(hosting: Arc<Hosting>) {
    let mut known: Option<(i64, Vec<Chained>)> = None;
    loop {
        tokio::time::sleep(Watch::EVERY).await;
        if hosting.local.runs.lock().is_empty() {
            continue;
        }
        let survey = async {
            let (stamp, mut awaited) = (hosting.store.topologies_stamp().await?, HashMap::<Place, Awaited>::new());
            if known.as_ref().is_none_or(|(then, _)| *then != stamp) {
                known = Some((stamp, hosting.chained_outputs().await?));
            }
            for output in known.iter().flat_map(|(_, chained)| chained) {
                let candidates = awaited.remove(&output.place).into_iter().chain(hosting.awaited(output).await?);
                awaited.extend(candidates.min_by_key(|it| it.from).map(|earliest| (output.place.clone(), earliest)));
            }
            Ok::<_, crate::Error>(awaited)
        };
        if let Ok(awaited) = survey.await {
            let mut surveys = hosting.upstream.0.lock();
            surveys.push_front((now(), awaited));
            surveys.truncate(SURVEYS_KEPT);
        }
    }
}
