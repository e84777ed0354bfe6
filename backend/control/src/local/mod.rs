//! What runs on this node. The holders of topologies and mappings enter their work here, and others look at it.

mod gauge;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use weir_model::{
    engine::{Run, Stream},
    mapping::{DeliveryProgress, MappingState},
    topology::Topology,
};

pub(crate) use self::gauge::Gauge;
use crate::{blocking, live::OpenWindows};

/// A topology that runs on this node.
#[derive(Clone)]
pub(crate) struct LocalRun {
    pub name: String,
    pub restarts: i64,
    pub paused: bool,
    pub slots: u32,
    pub topology: Arc<Topology>,
    pub run: Arc<dyn Run>,
    /// Each source with its stream, which knows when it is out of reach, whichever engine reads it.
    pub inputs: Vec<(String, Arc<dyn Stream>)>,
}

/// The topologies and the mappings that this node holds, each by its name.
#[derive(Default)]
pub(crate) struct LocalWork {
    pub runs: Mutex<HashMap<String, LocalRun>>,
    pub gauges: Mutex<HashMap<String, Arc<Mutex<Gauge>>>>,
}

impl LocalWork {
    pub(crate) fn runs(&self) -> Vec<LocalRun> {
        self.runs.lock().values().cloned().collect()
    }

    /// The name, project, state and progress of each mapping that this node holds.
    pub(crate) fn mappings(&self) -> Vec<(String, String, MappingState, DeliveryProgress)> {
        let sample = |(name, gauge): (&String, &Arc<Mutex<Gauge>>)| {
            let mut gauge = gauge.lock();
            let report = gauge.report();
            (name.clone(), gauge.project.clone(), report.state, report.progress)
        };
        self.gauges.lock().iter().map(sample).collect()
    }

    /// What the windows of a topology hold, if it runs here.
    pub(crate) async fn open_windows(&self, name: &str, limit: usize) -> Option<OpenWindows> {
        let run = self.runs.lock().get(name)?.run.clone();
        blocking(move || run.open_windows(limit).into_iter().collect()).await.ok()
    }
}
