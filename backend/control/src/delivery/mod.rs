//! Sink mappings: the use cases, and the loop that carries a stream's records into a store.

mod checks;
mod feed;
mod letters;
mod mappings;
mod plan;
mod probes;
mod rows;
mod running;

use std::{collections::HashMap, sync::Arc};

use parking_lot::Mutex;
use weir_model::mapping::{MappingState, Progress};

pub(crate) use self::{
    feed::{Cursor, Feed},
    rows::Schema,
};
pub use self::{letters::Retried, mappings::Rewind, probes::Greeting};
use crate::Control;

#[derive(Default)]
pub(crate) struct State {
    /// Of the mappings that this node holds, by name.
    gauges: Mutex<HashMap<String, Arc<Mutex<running::Gauge>>>>,
}

pub(crate) async fn run(control: Control) {
    control.supervise(weir_store::delivery::WORK, running::hold);
}

impl Control {
    /// The name, project, state and progress of each mapping that this node holds.
    pub(crate) fn local_mappings(&self) -> Vec<(String, String, MappingState, Progress)> {
        let sample = |(name, gauge): (&String, &Arc<Mutex<running::Gauge>>)| {
            let mut gauge = gauge.lock();
            let report = gauge.report();
            (name.clone(), gauge.project.clone(), report.state, report.progress)
        };
        self.delivery.gauges.lock().iter().map(sample).collect()
    }
}
