//! What a new version has in common with the old one: its inputs and its keys.

use weir_model::{
    engine::Checkpoint,
    topology::{Source, Topology},
};
use weir_plan::{Operator, Output, Plan, Vertex};

/// The sources of `new` whose streams `old` did not read, which a rebuild can read to their end. Left out are those
/// that feed a keyless output together with an old source, whose rows must not be repeated. They are read after the
/// takeover.
pub(super) fn new_sources(old: &Plan, new: &Plan) -> Vec<String> {
    let sources = |plan: &Plan| {
        let sources = plan.vertices.iter().filter(|vertex| matches!(vertex.operator, Operator::Source(_)));
        Vec::from_iter(sources.map(|vertex| (vertex.node.clone(), vertex.facts.state.map(|state| state.fingerprint))))
    };
    let known = sources(old);
    let (read, unread): (Vec<_>, Vec<_>) =
        sources(new).into_iter().partition(|it| known.iter().any(|old| old.1 == it.1));
    let mut logs = new.outputs();
    logs.retain(|(it, output)| it.input.as_ref().is_some_and(|input| output.key_columns(input).is_empty()));
    let mixed = logs.iter().map(|(vertex, _)| new.upstream(&vertex.node));
    let mixed = Vec::from_iter(mixed.filter(|nodes| read.iter().any(|(id, _)| nodes.contains(&id.as_str()))).flatten());
    unread.into_iter().map(|(id, _)| id).filter(|id| !mixed.contains(&id.as_str())).collect()
}

/// Whether an output of `new` has results under just the keys that `old` wrote to its stream.
pub(super) fn has_same_keys(old: &Plan, new: &Plan, (vertex, output): (&Vertex, &Output)) -> bool {
    let keys = |plan: &Plan, vertex: &Vertex| {
        let formulas =
            Vec::from_iter(plan.members_of(&vertex.node).key.into_iter().map(|(name, it)| (name, it.formula)));
        (vertex.input.as_ref().map(|input| input.rows), formulas)
    };
    old.outputs().into_iter().all(|(before, it)| it.place() != output.place() || keys(old, before) == keys(new, vertex))
}

fn place_of(source: &Source) -> [Option<String>; 3] {
    [&source.connection, &source.stream, &source.file].map(Clone::clone)
}

pub(super) fn reads_all_inputs_of(old: &Topology, new: &Topology) -> bool {
    old.sources().all(|(_, old)| new.sources().any(|(_, new)| place_of(old) == place_of(new)))
}

/// Whether a rebuild has got as far as the old version in each of that one's inputs. If it has not, as when a topic
/// was made anew or another is read, the old results have lost their input but are not known to be wrong.
pub(super) fn has_read_again(old: (&Topology, &Checkpoint), new: (&Topology, &Checkpoint)) -> bool {
    let inputs = |(topology, checkpoint): (&Topology, &Checkpoint)| {
        let input = |(id, source)| (place_of(source), checkpoint.offsets.get(id).cloned().unwrap_or_default());
        Vec::from_iter(topology.sources().map(input))
    };
    let reaches = |new: &[i64], old: &[i64]| new.len() >= old.len() && new.iter().zip(old).all(|(new, old)| new >= old);
    let again = inputs(new);
    inputs(old).iter().all(|(place, old)| again.iter().any(|(other, new)| other == place && reaches(new, old)))
}
