//! Support for checkpoints of earlier formats. Format 1 fingerprints an expression by its spelling,
//! and holds some exact numbers as floats. This module maps old fingerprints to today's, and finds those numbers.

use std::collections::HashMap;

use sqlparser::ast;
use weir_expr::Expression;
use weir_model::{
    engine::Scope,
    topology::Topology,
    value::{Column, Type},
};
use weir_plan::{Edge, Fingerprint, Operator, Tree, Vertex, fingerprint_of};

use crate::{builder::Builder, sql::Arguments};

/// What fingerprints are made from.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Spelling {
    Normalized,
    /// As in format 2, where all that follows a window depends on all its aggregates.
    WholeWindows,
    /// As in format 1, where an expression's spelling counts too.
    AsWritten,
}

impl Spelling {
    pub fn fingerprint(self, input: &Edge, tree: &Tree, text: &str) -> Fingerprint {
        let named = input.named();
        let written =
            (self == Self::AsWritten).then(|| Expression::compile(text, &input.select(&named), input.zone).ok());
        match written.flatten() {
            Some(written) => {
                let reads: Vec<usize> = written.reads().iter().map(|column| named[*column]).collect();
                fingerprint_of((written.canonical(), input.fingerprints(&reads)))
            }
            None => input.fingerprint(tree),
        }
    }
}

impl Builder<'_> {
    /// Whether an expression is exact now, and was a float in format 1.
    pub fn was_float(&self, input: &Edge, text: &str) -> bool {
        let released = |&column: &usize| match &input.fields[column] {
            field if self.were_floats.contains(&field.fingerprint) => Column { kind: Type::Float, ..field.column() },
            field => field.column(),
        };
        let (named, zone) = (input.named(), input.zone);
        Expression::compile(text, &input.select(&named), zone)
            .is_ok_and(|it| it.was_float(&Vec::from_iter(named.iter().map(released))))
    }
}

/// An aggregate's argument as format 1 spells it, with the call's filter in it.
pub fn written_argument(call: &ast::Function) -> String {
    let argument = Arguments::of(call).ok().and_then(|arguments| *arguments.values.first()?);
    let argument = argument.map_or_else(|| "true".to_owned(), ToString::to_string);
    call.filter.as_ref().map_or(argument.clone(), |filter| format!("CASE WHEN {filter} THEN {argument} END"))
}

/// For each fingerprint that a checkpoint of an earlier format may hold of this topology, the one that stands for it now.
pub fn released_fingerprints(topology: &Topology, stored: Spelling) -> HashMap<Fingerprint, Fingerprint> {
    let draft = topology.clone().into();
    let [old, new] = [stored, Spelling::Normalized].map(|it| crate::plan_spelled(&draft, Scope::Live, it));
    let stored = |vertex: &Vertex| {
        let times = if let Operator::Source(source) = &vertex.operator { Some(source.time_fingerprint) } else { None };
        vertex.facts.state.map(|state| state.fingerprint).into_iter().chain(times)
    };
    let namesakes =
        old.vertices.iter().filter_map(|old| Some((old, new.vertices.iter().find(|new| new.id == old.id)?)));
    namesakes.flat_map(|(old, new)| stored(old).zip(stored(new))).collect()
}
