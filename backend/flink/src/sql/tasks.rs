//! How many tasks a job has, and whether it may leave idle partitions out.
//!
//! Once all partitions are idle, so is every task after them, and Flink waits for no idle task. The first to wake
//! moves the watermark alone, and the rows that the others release a moment later are dropped as late. So where
//! released rows meet, a job does without `idle_after`.

use serde::{Deserialize, Serialize};
use weir_plan::Plan;

use super::{Setting, rows::Rows};

pub const IDLE_TIMEOUT: &str = "scan.watermark.idle-timeout";

/// Under what conditions a script's job may leave idle partitions out.
#[derive(Debug, Clone, Copy, Default, Serialize, Deserialize)]
pub struct Idleness {
    /// The most tasks with which the job may do so, if there is a limit.
    up_to: Option<u32>,
    /// Whether rows that were only just read part and meet again.
    forks: bool,
}

impl Idleness {
    /// Notes a step that goes by the watermark.
    pub(super) fn wait_for(&mut self, input: &Rows) {
        if input.released {
            self.up_to = Some(if input.united { 0 } else { self.up_to.unwrap_or(1) });
        }
        self.forks |= input.rejoined;
    }
}

/// A job's parallelism, with the conditions for its idleness.
pub struct Tasks {
    /// The parallelism. `None` leaves it to the cluster's default.
    count: Option<u32>,
    idleness: Idleness,
}

impl Tasks {
    /// Takes the highest parallelism that the plan asks for, since Flink SQL has one for a whole job.
    pub fn new(plan: &Plan, idleness: Idleness) -> Self {
        // Flink itself runs an operator without a key in one task.
        let keyed = plan.vertices.iter().filter(|vertex| {
            vertex.facts.keyed_by.as_ref().is_none_or(|key| !key.is_empty()) || vertex.parallelism != Some(1)
        });
        Self { count: keyed.filter_map(|vertex| vertex.parallelism).chain(plan.settings.parallelism).max(), idleness }
    }

    /// Keeps the tasks to at most `partitions` if idleness is limited: a task without a partition has no watermark, and
    /// the job would wait for it.
    pub fn fit(&mut self, cluster_default: u32, partitions: u32) {
        if self.idleness.up_to.is_some() {
            self.count = Some(self.count.unwrap_or(cluster_default).min(partitions).max(1));
        }
    }

    pub fn may_idle(&self) -> bool {
        self.idleness.up_to.is_none_or(|most| self.count.unwrap_or(1) <= most)
    }

    pub(super) fn settings(&self) -> impl Iterator<Item = Setting> {
        let count = self.count.map(|count| ("parallelism.default".to_owned(), count.to_string()));
        // No buffering where a stream forks, or one branch's rows could sit in a buffer while the idle other wakes.
        let unbuffered = ("execution.buffer-timeout.interval".to_owned(), "0ms".to_owned());
        count.into_iter().chain((self.idleness.forks && self.may_idle()).then_some(unbuffered))
    }
}
