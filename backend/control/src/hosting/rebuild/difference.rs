//! What a rebuild has to publish. Its results and the standing ones go through one sort on disk, by stream and key.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use weir_model::{
    dead_letter::DeadLetter,
    engine::{Sink, Start},
    fault::Fault,
    records::{Message, Messages},
    time::{Millis, Tz, parse_moment},
    topology::Topology,
};
use weir_plan::{Edge, History, Plan};

use super::scope::{outputs_of, place_of};
use crate::{
    Control, Result,
    assurance::sorter::{Entry, Sorter},
};

/// An entry's key is its stream's number and the message's key. Its value is one of these tags and the message's value.
const REBUILT: u8 = b'r';
const STANDING: u8 = b's';
/// In place of a stream's number.
const DEAD_LETTERS: u16 = u16::MAX;

const BATCH_BYTES: usize = 1 << 20;

pub(super) struct Difference {
    /// For each output.
    outputs: Vec<Destination>,
    /// If the rebuild has not read all that the old version had: the time from which it has all rows.
    whole_from: Option<Millis>,
    republish: bool,
    sorter: Sorter,
}

/// An output's stream, and what the old version has left there.
struct Destination {
    /// The first output that writes to the same stream, which stands for them all.
    stream: u16,
    was_written: bool,
    /// The names in each kind of key that may be deleted: those that the old version wrote, if no other topology
    /// writes there.
    own_keys: Vec<BTreeSet<String>>,
    /// Windows that begin before this are not rebuilt.
    windows_from: Millis,
    /// Whether its figures start again when the input is partial, as a total does.
    starts_again: bool,
}

impl Control {
    pub(super) async fn difference(
        &self,
        old: &Plan,
        new: &Plan,
        whole_from: Option<Millis>,
        republish: bool,
    ) -> Result<Difference> {
        let mut others = self.store.deployed_topologies().await?;
        others.retain(|other| other.settings.name != new.settings.name);
        let (outputs, old_outputs) = (outputs_of(new), outputs_of(old));
        let destination = |(vertex, output): &(&weir_plan::Vertex, &weir_plan::Output)| {
            let place = place_of(output);
            let earlier = || old_outputs.iter().filter(|(_, old)| place_of(old) == place);
            let mut written = others.iter().flat_map(Topology::outputs);
            let is_shared = written.any(|(_, theirs)| (&theirs.connection, &theirs.stream) == place);
            let keys = earlier()
                .filter(|_| !is_shared)
                .filter_map(|(vertex, old)| Some(old.key_columns(vertex.input.as_ref()?)));
            // The last window's own rows are whole once the windows before it are.
            let feeding: Vec<_> = new.windows_before(&vertex.node).skip(1).collect();
            let is_of_whole_history = |node: &&str| new.vertices_of(node).any(|it| it.facts.history == History::Whole);
            Destination {
                stream: outputs.iter().position(|(_, other)| place_of(other) == place).unwrap_or_default() as u16,
                was_written: earlier().next().is_some(),
                own_keys: keys.map(|columns| columns.into_iter().map(|column| column.name).collect()).collect(),
                windows_from: feeding
                    .iter()
                    .rfold(whole_from.unwrap_or(Millis::MIN), |time, it| it.complete_from(time)),
                starts_again: vertex.input.as_ref().is_some_and(Edge::is_weighted)
                    && new.upstream(&vertex.node).iter().any(is_of_whole_history),
            }
        };
        let sorter = Sorter::new(self.config.data_dir.clone());
        Ok(Difference { outputs: outputs.iter().map(destination).collect(), whole_from, republish, sorter })
    }

    /// Adds the keyed messages that the streams of the old version hold.
    pub(super) async fn add_standing(&self, difference: &mut Difference, topology: &Topology) -> Result<()> {
        for ((number, (_, output)), destination) in (0u16..).zip(topology.outputs()).zip(&difference.outputs) {
            if destination.stream == number && destination.was_written {
                let mut results = self.results(&topology.settings.project, output, Start::Earliest).await?;
                let add = |message: Message<'_>, _| match message.key {
                    Some(_) => add(&mut difference.sorter, number, STANDING, message),
                    None => Ok(()),
                };
                results.catch_up(add).await?;
            }
        }
        Ok(())
    }
}

fn add(sorter: &mut Sorter, stream: u16, tag: u8, Message { key, value }: Message<'_>) -> Result<(), Fault> {
    sorter.push(&[&stream.to_be_bytes(), key.unwrap_or_default()], &[&[tag], value.unwrap_or_default()])
}

impl Difference {
    pub fn add_results(&mut self, output: usize, messages: &Messages) -> Result<(), Fault> {
        let Destination { stream, was_written, .. } = self.outputs[output];
        let mut news = messages.iter().filter(|message| message.key.is_some() || self.republish || !was_written);
        news.try_for_each(|message| add(&mut self.sorter, stream, REBUILT, message))
    }

    pub fn add_dead_letters(&mut self, letters: &[DeadLetter]) -> Result<(), Fault> {
        letters.iter().filter(|_| self.republish).try_for_each(|letter| {
            let letter = serde_json::to_vec(letter).map_err(Fault::permanent)?;
            add(&mut self.sorter, DEAD_LETTERS, REBUILT, Message { key: None, value: Some(&letter) })
        })
    }

    pub fn delete_nothing(&mut self) {
        self.outputs.iter_mut().for_each(|destination| destination.own_keys.clear());
    }

    pub fn write_to(self, sink: &mut dyn Sink) -> Result<(), Fault> {
        let (mut sorted, mut batch) = (self.sorter.finish()?, Messages::default());
        while let Some(Entry { key: sort_key, value }) = sorted.take()? {
            let (prefix, key) = sort_key.split_at(size_of::<u16>());
            let stream = u16::from_be_bytes([prefix[0], prefix[1]]);
            if stream == DEAD_LETTERS {
                sink.set_aside(vec![serde_json::from_slice(&value[1..]).map_err(Fault::permanent)?])?;
                continue;
            }
            // The last value on each side counts. An empty one is a delete, or nothing.
            let (mut rebuilt, mut standing, mut next) = (Vec::new(), Vec::new(), Some(value));
            while let Some(mut value) = next {
                let side = if value.remove(0) == REBUILT { &mut rebuilt } else { &mut standing };
                *side = value;
                let has_more = !key.is_empty() && sorted.next_key() == Some(&sort_key);
                next = if has_more { sorted.take()?.map(|entry| entry.value) } else { None };
            }
            let is_news = match rebuilt.is_empty() {
                false => rebuilt != standing || self.republish,
                true => !standing.is_empty() && self.outputs[usize::from(stream)].may_delete(key, self.whole_from),
            };
            if is_news {
                let [key, value] = [key, &rebuilt].map(|part| Some(part).filter(|part| !part.is_empty()));
                batch.push(Message { key, value });
            }
            if batch.size() >= BATCH_BYTES || sorted.next_key().is_none_or(|next| !next.starts_with(prefix)) {
                sink.write(stream.into(), std::mem::take(&mut batch))?;
            }
        }
        Ok(())
    }
}

impl Destination {
    /// Whether a standing key that the rebuild has no result for is one that it would have had, were it still right.
    fn may_delete(&self, key: &[u8], whole_from: Option<Millis>) -> bool {
        let members: Map<String, Value> = serde_json::from_slice(key).unwrap_or_default();
        let is_own = !members.is_empty() && self.own_keys.contains(&members.keys().cloned().collect());
        let start = members.get("window_start").and_then(|start| parse_moment(Tz::UTC, start.as_str()?));
        is_own && (whole_from.is_none() || start.map_or(self.starts_again, |start| start >= self.windows_from))
    }
}
