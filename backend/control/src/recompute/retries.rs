//! Sending dead letters through a mended topology. A rebuild reads their records again in their places, so joins,
//! windows and change feeds come out as if they had never failed. Outputs without a key get just those records' rows.

use std::{collections::HashMap, task::Waker};

use futures::TryStreamExt;
use weir_model::{
    dead_letter::{DeadLetter, Retries},
    engine::{Start, Stream},
    fault::Fault,
    message::Message,
    topology::Topology,
};
use weir_plan::Plan;

use super::{Recomputer, no_sink, reach::Reach};
use crate::{DeadLetterFilter, Result, StoredDeadLetter, blocking, dead_letters::DeadLetters, jobs::JobOptions};

/// Enough of a record to tell it from another source's at the same offset.
const RECORD_PREFIX_BYTES: usize = 256;

impl Recomputer {
    /// The stored letters whose rows a rebuild would bring to every output after their node, and their ids.
    pub(crate) async fn retriable_letters(
        &self,
        topology: &Topology,
        plan: &Plan,
        reach: Option<Reach>,
    ) -> Result<(Retries, Vec<i64>)> {
        let inputs = self.jobs.job(topology, no_sink(), JobOptions { start: None, bounded: true }).await?.inputs;
        let first_offsets = blocking(move || {
            let of = |(id, input): (String, weir_model::engine::Input)| Ok((id, first_offsets(&*input.stream)?));
            inputs.into_iter().map(of).collect::<Result<HashMap<_, _>, Fault>>()
        });
        let (first_offsets, outputs) = (first_offsets.await??, plan.outputs());
        let is_retriable = |StoredDeadLetter { at, letter, .. }: &StoredDeadLetter| {
            let mut sources = plan.upstream(&letter.node).into_iter().filter_map(|id| first_offsets.get(id));
            let place = letter.partition.zip(letter.offset);
            let is_held = place.is_none_or(|(partition, offset)| {
                sources.all(|first| first.get(partition as usize).is_none_or(|first| *first <= offset))
            });
            let mut reached = outputs.iter().filter(|(it, _)| plan.upstream(&it.node).contains(&letter.node.as_str()));
            is_held
                && plan.node(&letter.node).is_some()
                && reached.all(|(vertex, _)| match plan.result_keys(&vertex.node) {
                    // The letter is not retried if its row may belong to a window that the rebuild leaves as it is.
                    Some(_) => reach
                        .and_then(|it| plan.windows_lacking(&vertex.node, it.whole_from))
                        .is_none_or(|kept| *at >= kept.until),
                    None => place.is_some() && vertex.input.as_ref().is_some_and(|input| input.has_read_rows()),
                })
        };
        let (mut retries, mut ids) = (Retries::default(), Vec::new());
        let read = |filter| DeadLetters::read(&self.store, &topology.settings.name, filter);
        let letters = read(DeadLetterFilter::default()).await?.and_older(DeadLetterFilter::default(), read);
        let mut letters = std::pin::pin!(letters);
        while let Some(mut stored) = letters.try_next().await? {
            // The new version may lack the letter's node.
            // If there is only one output, the letter counts as that output's.
            if let ([(only, _)], None) = (&outputs[..], plan.node(&stored.letter.node)) {
                stored.letter.node.clone_from(&only.node);
            }
            if is_retriable(&stored) {
                let record = &stored.letter.record;
                let record = record[..record.floor_char_boundary(RECORD_PREFIX_BYTES)].to_owned();
                retries.add(DeadLetter { record, message: Message::default(), ..stored.letter });
                ids.push(stored.id);
            }
        }
        Ok((retries, ids))
    }
}

fn first_offsets(stream: &dyn Stream) -> Result<Vec<i64>, Fault> {
    let first = |partition| Ok(stream.open(partition, Start::Earliest, Waker::noop().clone())?.position());
    (0..stream.partitions()).map(first).collect()
}
