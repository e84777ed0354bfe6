//! Records that their stream dropped before a topology read them. A deploy may skip those, and keep the state.

use std::task::Waker;

use weir_model::{
    engine::{Checkpoint, Gap, Start},
    fault::Fault,
    message::message,
    problem::Problem,
    topology::Topology,
};

use super::Deployments;
use crate::{Result, blocking};

impl Deployments {
    /// The offsets between the checkpoint and the oldest records that are left. It is an error if there is no such gap.
    pub(super) async fn gaps(&self, topology: &Topology, checkpoint: Option<&Checkpoint>) -> Result<Vec<Gap>> {
        let mut gaps = Vec::new();
        for (id, source) in topology.sources() {
            let offsets = checkpoint.and_then(|checkpoint| checkpoint.offsets.get(id)).cloned();
            let (Some(offsets), Some(name)) = (offsets, &source.stream) else { continue };
            let stream =
                self.logs.input_stream(&topology.settings.project, source.connection.as_deref(), name, None).await?;
            let source = id.to_owned();
            let gap = move |(from, partition): (i64, u32)| -> Result<Gap, Fault> {
                let to = stream.open(partition, Start::Earliest, Waker::noop().clone())?.position();
                Ok(Gap { source: source.clone(), partition, from, to })
            };
            let all = blocking(move || offsets.into_iter().zip(0..).map(gap).collect::<Result<Vec<_>, _>>()).await??;
            gaps.extend(all.into_iter().filter(|gap| (0..gap.to).contains(&gap.from)));
        }
        if gaps.is_empty() {
            let message = message!("no-gap-to-skip");
            return Err(Problem::new(message, message!("deploy-without-it")).option("skip_gap").into());
        }
        Ok(gaps)
    }
}
