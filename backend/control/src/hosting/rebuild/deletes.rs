//! Which old keys a rebuild may delete. A key that it has no result for is deleted only if the rebuild read all the
//! input that could have given one.

use std::collections::BTreeSet;

use weir_model::{time::Millis, topology::Topology};
use weir_plan::{Edge, Key, Plan};
use weir_store::Store;

use crate::{Result, recompute::Reach};

/// What may be deleted, for each output of the new version.
pub(super) struct Deletes(Vec<OldKeys>);

/// What the old version has left in an output's stream.
struct OldKeys {
    was_written: bool,
    /// The key's column names, for each old output to this stream. Empty if another topology writes there too.
    kinds: Vec<BTreeSet<String>>,
    /// If the rebuild reads only a part of the input: windows that begin before this are kept.
    kept_before: Option<Millis>,
    /// Whether its figures then start again, as a total does.
    starts_again: bool,
}

impl Deletes {
    pub async fn new(store: &Store, old: &Plan, new: &Plan, reach: Option<Reach>) -> Result<Self> {
        let mut others = store.deployed_topologies().await?;
        others.retain(|other| other.settings.name != new.settings.name);
        let old_outputs = old.outputs();
        let of_output = |(vertex, output): (&weir_plan::Vertex, &weir_plan::Output)| {
            let earlier = || old_outputs.iter().filter(|(_, old)| old.place() == output.place());
            let is_shared =
                others.iter().flat_map(Topology::outputs).any(|(_, theirs)| theirs.place() == output.place());
            let kinds = earlier().filter_map(|(vertex, old)| Some(old.key_columns(vertex.input.as_ref()?)));
            let kinds = kinds.filter(|columns| !is_shared && !columns.is_empty());
            let kept_before = |reach: Reach| {
                new.windows_lacking(&vertex.node, reach.kept_before).map_or(reach.kept_before, |kept| kept.before)
            };
            OldKeys {
                was_written: earlier().next().is_some(),
                kinds: kinds.map(|columns| columns.into_iter().map(|column| column.name).collect()).collect(),
                kept_before: reach.map(kept_before),
                starts_again: vertex.input.as_ref().is_some_and(Edge::is_weighted)
                    && new.whole_history_before(&vertex.node).is_some(),
            }
        };
        Ok(Self(new.outputs().into_iter().map(of_output).collect()))
    }

    pub fn was_written(&self, output: usize) -> bool {
        self.0[output].was_written
    }

    pub fn forbid_all(&mut self) {
        self.retain(|_| false);
    }

    /// Allows no deletes in the outputs that fail the test.
    pub fn retain(&mut self, test: impl Fn(usize) -> bool) {
        self.0.iter_mut().enumerate().filter(|(output, _)| !test(*output)).for_each(|(_, keys)| keys.kinds.clear());
    }

    pub fn allows(&self, output: usize, key: &[u8]) -> bool {
        let (old, key) = (&self.0[output], Key::read(key));
        let is_rebuilt = |before| key.time("window_start").map_or(old.starts_again, |start| start >= before);
        old.kinds.contains(&key.names()) && old.kept_before.is_none_or(is_rebuilt)
    }
}
