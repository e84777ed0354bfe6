//! Several ports as one. Their columns are lined up by name.

use std::collections::BTreeSet;

use weir_model::{message::message, problem::Problem, time::Millis};
use weir_plan::{Changes, Edge, Field, Input, PortId, Producer, Progress, RECORD, fingerprint_of};

use super::{Builder, Inflow};

/// Bounds an edge's list of producers, which unions of unions could double at every node.
const MAX_PRODUCERS: usize = 1000;

impl Builder<'_> {
    pub fn merged(&mut self, ports: &[PortId]) -> Result<Inflow, Problem> {
        if let [only] = ports {
            return Ok(self.inflow_of(*only));
        }
        self.check_columns(ports)?;
        let mut ports = ports.to_vec();
        if ports.iter().any(|port| self.edge(*port).is_weighted()) {
            ports = ports.into_iter().map(|port| self.relational(port)).collect::<Result<_, _>>()?;
        }
        let edges: Vec<&Edge> = ports.iter().map(|port| self.edge(*port)).collect();
        let (edge, columns) = merge(self.node(), &edges);
        let was_float =
            |(_, column): &(&Field, &usize)| self.were_floats.contains(&edges[0].fields[**column].fingerprint);
        let floats: Vec<_> =
            edge.fields.iter().zip(&columns[0]).filter(was_float).map(|(field, _)| field.fingerprint).collect();
        self.were_floats.extend(floats);
        Ok(Inflow {
            inputs: ports.into_iter().zip(columns).map(|(port, columns)| Input { port, columns }).collect(),
            edge,
        })
    }

    fn check_columns(&self, ports: &[PortId]) -> Result<(), Problem> {
        let described = |port: &PortId| {
            let edge = self.edge(*port);
            let columns =
                edge.select(&edge.visible()).into_iter().map(|column| format!("{}: {}", column.name, column.kind));
            Vec::from_iter(columns.collect::<BTreeSet<_>>()).join(", ")
        };
        let name = |port: &PortId| self.inputs.iter().find(|(_, own)| own == port).map_or("", |(name, _)| name);
        let Some(other) = ports.iter().find(|other| described(other) != described(&ports[0])) else { return Ok(()) };
        let (first, own) = (described(&ports[0]), described(other));
        let message = message!("inputs-columns-differ", first, own, input = name(&ports[0]), other = name(other));
        Err(Problem::new(message, message!("make-equal-with-map")))
    }
}

/// The rows of all edges, and where each edge has their columns.
fn merge(node: &str, edges: &[&Edge]) -> (Edge, Vec<Vec<usize>>) {
    // The edges are sorted, so that the order in which inputs are listed does not change a fingerprint.
    let mut sorted: Vec<usize> = (0..edges.len()).collect();
    sorted.sort_by_key(|at| edges[*at].rows);
    let latest = |time: fn(&Edge) -> Millis| edges.iter().copied().map(time).max().unwrap_or(Millis::MIN);
    let rows = fingerprint_of(sorted.iter().map(|at| edges[*at].rows).collect::<Vec<_>>());
    let mut merged = Edge::new(edges[0].zone, rows, latest(|edge| edge.complete_from));
    merged.whole_from = latest(|edge| edge.whole_from);
    merged.timed = edges.iter().all(|edge| edge.timed);
    merged.keep_for = edges.iter().try_fold(0, |longest, edge| Some(edge.keep_for?.max(longest)));
    merged.changes = match edges.iter().any(|edge| edge.is_weighted()) {
        true => Changes::Weighted,
        false => edges.iter().map(|edge| edge.changes).find(|it| *it == Changes::Upserts).unwrap_or(Changes::Appended),
    };
    let are_all_read = edges.iter().all(|edge| edge.has_read_rows());
    let mut columns = vec![Vec::new(); edges.len()];
    for first in edges[0].fields.iter().filter(|field| field.is_named() || (field.name == RECORD && are_all_read)) {
        let is_same = |field: &Field| (field.is_named(), field.column()) == (first.is_named(), first.column());
        let Some(places) = edges.iter().map(|edge| edge.fields.iter().position(is_same)).collect::<Option<Vec<_>>>()
        else {
            continue;
        };
        let fields: Vec<&Field> = sorted.iter().map(|at| &edges[*at].fields[places[*at]]).collect();
        merged.fields.push(merge_fields(first, &fields));
        columns.iter_mut().zip(places).for_each(|(columns, place)| columns.push(place));
    }
    for edge in edges {
        let mut pairs = merged.producers.iter().flat_map(|known| edge.producers.iter().map(move |new| (known, new)));
        let collision = pairs.find(|(a, b)| could_collide(a, b)).map(|(a, b)| {
            let message = message!("result-keys-collide", node = a.node, other_node = b.node);
            let remedy = message!("separate-outputs-or-keys");
            Problem::new(message, remedy).node(node).option("input")
        });
        merged.collision = merged.collision.or(edge.collision.clone()).or(collision);
        if merged.collision.is_none() || merged.producers.len() < MAX_PRODUCERS {
            merged.producers.extend(edge.producers.iter().cloned());
        }
    }
    // `$record` remains a key only if it is the key of every input, and no source reaches the merge by two paths.
    let sources: BTreeSet<_> = edges.iter().flat_map(|edge| edge.sources.iter().copied()).collect();
    let are_apart = sources.len() == edges.iter().map(|edge| edge.sources.len()).sum::<usize>();
    let is_record = |field: &Field| field.name == RECORD;
    if are_all_read && are_apart && edges.iter().all(|edge| edge.key() == Some(edge.those(is_record))) {
        merged.set_key(Some(&merged.those(is_record)).filter(|key| !key.is_empty()).map(Vec::as_slice));
    }
    merged.sources = sources.into_iter().collect();
    (merged, columns)
}

fn merge_fields(first: &Field, fields: &[&Field]) -> Field {
    let fingerprints: Vec<_> = fields.iter().map(|field| field.fingerprint).collect();
    let is_one = fingerprints.iter().all(|fingerprint| *fingerprint == fingerprints[0]);
    let fingerprint = if is_one { fingerprints[0] } else { fingerprint_of(fingerprints) };
    let progress = match fields.iter().map(|field| field.delay()).collect::<Option<Vec<Millis>>>() {
        _ if fields.iter().all(|field| field.progress == first.progress) => first.progress,
        Some(delays) => delays.into_iter().max().map(|delay| Progress::Bounded { delay, clock: fingerprint }),
        // A window's results are never late, so their time can stand beside a source's.
        None if fields.iter().all(|field| {
            field.progress == Some(Progress::EventTime) || field.delay().is_some_and(|delay| delay <= 0)
        }) =>
        {
            Some(Progress::EventTime)
        }
        None => None,
    };
    let sequence = first.sequence.filter(|_| fields.iter().all(|field| field.sequence == first.sequence));
    Field { fingerprint, progress, sequence, in_key: false, ..first.clone() }
}

fn could_collide(a: &Producer, b: &Producer) -> bool {
    let names = |producer: &Producer| producer.key.iter().map(|field| field.name.clone()).collect::<BTreeSet<_>>();
    let lengths_differ = a.windows.as_ref().zip(b.windows.as_ref()).is_some_and(|(a, b)| a.differs_in_length(b));
    // A changing result may move from one port to the other, and then is on both.
    let settled = a.windows.as_ref().is_none_or(|windows| windows.changed_by().is_none());
    let parted = a
        .routes
        .iter()
        .any(|(split, port)| b.routes.iter().any(|(other, its_port)| other == split && its_port != port));
    !(names(a) != names(b) || lengths_differ || (settled && parted))
}
