//! The side `recompute`: a topology's input, run through it again with late rows taken.
//!
//! Windows are computed for the run's range. A join or a total has no range, and is computed up to the live run's last
//! checkpoint. The table goes on changing meanwhile, so the keys that have changed since are left out of the comparison.

use std::time::Duration;

use weir_connectors::offline::{ColumnKind, EachRow, Figures, Members, positions};
use weir_model::{
    engine::{Job, Range, Replaced, Start},
    fault::Fault,
    message::message,
    reconciliation::{Recompute, Reconciliation},
    records::Message,
    time::{Millis, now},
    topology::Topology,
};
use weir_plan::Key;

use super::Reconciliations;
use crate::{
    Error, Result, blocking,
    engines::cluster_of,
    jobs::JobOptions,
    logs::Results,
    ranges::later,
    recompute::{Difference, KeyValues, Recomputation, no_sink},
    sorter::Sorter,
};

/// The longest wait for a job on Flink to publish what it has read.
const FLINK_TIMEOUT: Duration = Duration::from_secs(60);

/// The results of a recomputation.
pub(super) struct Recomputed {
    difference: Difference,
    columns: Vec<(String, ColumnKind)>,
    /// Windows that begin here or later are left out.
    to: Millis,
    /// For results without a range: their stream, from where it ended when the recomputation began.
    since: Option<Results>,
}

/// Sorted messages, read as the rows of one side.
struct Rows {
    messages: Sorter,
    columns: Vec<(String, ColumnKind)>,
}

impl Reconciliations {
    pub(super) async fn recomputed(
        &self,
        document: &Reconciliation,
        recompute: &Recompute,
        wanted: &[String],
        range: Range,
    ) -> Result<Recomputed> {
        let whole = self.topology_of(document, &recompute.topology).await?;
        let topology = self.catalog.narrowed(&whole, recompute.output.as_deref()).await?;
        let shape = self.catalog.output_shape(&topology, None).await?;
        let key_only = shape.key.iter().filter(|member| shape.columns.iter().all(|column| column.name != member.name));
        let present: Vec<_> = shape.columns.iter().chain(key_only).collect();
        let names: Vec<&str> = present.iter().map(|column| column.name.as_str()).collect();
        let column = |at: usize| (present[at].name.clone(), ColumnKind::of(present[at].kind));
        let columns = positions(wanted, &names)?.into_iter().map(column).collect();
        let (began, has_ranges) = (now(), self.catalog.plan_of(&topology).await?.has_ranges());
        let (mut recomputation, since, to) = if has_ranges {
            // Like `window_start < :to` in a query, this takes every window that begins in the range.
            let to = (later(topology.zone(), range.to, self.catalog.longest_window(&topology, None).await?) - 1)
                .max(range.to);
            (self.replays.recompute_range(&topology, Range { to, ..range }, None).await?, None, range.to)
        } else {
            let mut since = self.logs.own_results(&topology, None, Start::Latest).await?;
            since.catch_up(|_, _| Ok(())).await?;
            (self.recompute_whole(&topology).await?, Some(since), Millis::MAX)
        };
        let late = |_| Error::Conflict(message!("recompute-timed-out", timeout = document.timeout));
        let computed =
            tokio::time::timeout(document.timeout.duration(), recomputation.results()).await.map_err(late)??;
        if !has_ranges && cluster_of(&topology).is_some() {
            self.await_flink(&topology, began).await?;
        }
        Ok(Recomputed { difference: computed.difference, columns, to, since })
    }

    async fn recompute_whole(&self, topology: &Topology) -> Result<Recomputation> {
        let remedy = message!("compare-with-warehouse");
        self.recomputer.require_whole_history(topology, Some(Start::Earliest), remedy).await?;
        // A checkpoint of Flink's has no offsets, so there the input is read to its end.
        let last =
            self.store.last_checkpoint(&topology.settings.name).await?.filter(|_| cluster_of(topology).is_none());
        let last = last.map(|it| it.body.checkpoint).filter(|checkpoint| !checkpoint.drained);
        let replaces =
            last.map(|checkpoint| Replaced { checkpoint, new_sources: Vec::new(), takes_over: true, retries: None });
        let job =
            self.jobs.job(topology, no_sink(), JobOptions { start: Some(Start::Earliest), bounded: true }).await?;
        self.recomputer
            .recompute(
                Job { replaces, ..job },
                self.recomputer.nothing_computed(&self.catalog.plan_of(topology).await?),
            )
            .await
    }

    /// Waits until the job has published the results of what had arrived when the recomputation `began`.
    async fn await_flink(&self, topology: &Topology, began: Millis) -> Result<()> {
        tokio::time::sleep((3 * topology.settings.checkpoint_every.duration()).min(FLINK_TIMEOUT)).await;
        match self.metrics.topology_sample(&topology.settings.name) {
            Some(sample) if sample.backlog_seconds * 1000.0 > (now() - began) as f64 => {
                Err(Error::Conflict(message!("flink-job-behind")))
            }
            _ => Ok(()),
        }
    }
}

impl Recomputed {
    pub fn has_range(&self) -> bool {
        self.since.is_none()
    }

    /// Gives the figures, and the rows of the keys that have changed in the stream since they were computed.
    pub async fn figures(mut self, folder: &std::path::Path) -> Result<[Box<dyn Figures>; 2]> {
        let [mut figures, mut moving] = [(); 2].map(|()| Sorter::new(folder.to_owned()));
        if let Some(mut since) = self.since {
            let note = |Message { key, value }: Message<'_>, _| {
                moving.push(&[key.unwrap_or_default()], &[value.unwrap_or_default()])?;
                key.map_or(Ok(()), |_| self.difference.add_standing(0, Message { key, value }))
            };
            since.catch_up(note).await?;
        }
        blocking(move || {
            self.difference.each(|KeyValues { key, computed, standing, .. }| {
                let Some(value) = computed.filter(|value| !value.is_empty()) else { return Ok(()) };
                if standing.is_some() {
                    moving.push(&[&key], &[&value])?;
                }
                let is_within = Key::read(&key).time("window_start").is_none_or(|start| start < self.to);
                if is_within { figures.push(&[&key], &[&value]) } else { Ok(()) }
            })?;
            Ok([figures, moving].map(|messages| Box::new(Rows { messages, columns: self.columns.clone() }) as _))
        })
        .await?
    }
}

impl Figures for Rows {
    fn kinds(&self) -> Vec<ColumnKind> {
        self.columns.iter().map(|(_, kind)| *kind).collect()
    }

    fn read(self: Box<Self>, each: &mut EachRow<'_>) -> Result<(), Fault> {
        let mut messages = self.messages.finish()?;
        while let Some(entry) = messages.take()? {
            let mut members = Members::default();
            [&entry.key, &entry.value]
                .into_iter()
                .filter(|part| !part.is_empty())
                .try_for_each(|part| members.add(part))?;
            each(&self.columns.iter().map(|(name, _)| members.cell(name)).collect::<Vec<_>>())?;
        }
        Ok(())
    }
}
