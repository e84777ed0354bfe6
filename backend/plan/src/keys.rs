//! What an output's plan tells of the keys in its stream: which are its own, and which can still change.

use std::collections::BTreeSet;

use serde_json::{Map, Value};
use weir_model::time::{Millis, Tz, parse_moment};

use crate::{Field, MessageKey, Plan, TimeWindows};

/// Describes the message keys of an output whose later messages replace earlier ones:
/// a window's results, or changing rows.
#[derive(Debug, Clone)]
pub struct ResultKeys {
    /// The names of a key's members.
    pub names: BTreeSet<String>,
    /// The time windows that a key's bounds may be of.
    pub windows: Vec<TimeWindows>,
    pub is_changing: bool,
    /// The members with a time that follows the watermark, each with how far behind it a change may be.
    clocks: Vec<(String, Millis)>,
}

/// A message's key.
#[derive(Debug, Default)]
pub struct Key(Map<String, Value>);

impl Key {
    /// Parses a key. A key that is no JSON object has no members.
    pub fn read(key: &[u8]) -> Self {
        Self(serde_json::from_slice(key).unwrap_or_default())
    }

    pub fn names(&self) -> BTreeSet<String> {
        self.0.keys().cloned().collect()
    }

    pub fn time(&self, member: &str) -> Option<Millis> {
        parse_moment(Tz::UTC, self.0.get(member)?.as_str()?)
    }

    /// The start and the end of its window.
    pub fn bounds(&self) -> Option<(Millis, Millis)> {
        self.time("window_start").zip(self.time("window_end"))
    }
}

impl Plan {
    /// Describes the keys of the output node `id`. `None` for appended rows that are not a window's results,
    /// even if the output gives them a key.
    pub fn result_keys(&self, id: &str) -> Option<ResultKeys> {
        let (vertex, output) = self.output(id)?;
        let input = vertex.input.as_ref()?;
        let members: Vec<(&String, &Field)> = match &output.key {
            MessageKey::OfResults => input.producers.first()?.key.iter().map(|field| (&field.name, field)).collect(),
            MessageKey::Columns { .. } if vertex.facts.takes_first => return None,
            MessageKey::Columns { named, .. } => named.iter().map(|(name, at)| (name, &input.fields[*at])).collect(),
        };
        let names = output.key_columns(input).into_iter().map(|column| column.name).collect();
        let own = Vec::from_iter(input.time_windows().cloned());
        // If the input is a query's result, its edge lists no windows, so take the nearest time window upstream.
        let windows = if own.is_empty() { self.windows_before(id).take(1).cloned().collect() } else { own };
        let clocks = members.iter().filter_map(|(name, field)| Some(((*name).clone(), field.delay()?)));
        let clocks = clocks.filter(|_| input.producers.len() <= 1).collect();
        Some(ResultKeys { names, windows, is_changing: input.is_changing(), clocks })
    }
}

impl ResultKeys {
    /// Whether the output could write this key, as far as its members' names and its window tell.
    pub fn could_write(&self, key: &Key) -> bool {
        let has = |(start, end)| self.windows.iter().any(|it| it.ends.up_to(end) == end && it.start_of(end) == start);
        key.names() == self.names && (self.windows.is_empty() || key.bounds().is_none_or(has))
    }

    /// Whether the key's row may be replaced or deleted after `watermark`.
    pub fn can_change(&self, key: &[u8], watermark: Millis) -> bool {
        let key = if self.clocks.is_empty() { Key::default() } else { Key::read(key) };
        let is_over =
            |(member, delay): &(String, Millis)| key.time(member).is_some_and(|time| time + delay < watermark);
        self.is_changing && !self.clocks.iter().any(is_over)
    }
}

/// Whether two outputs, each of its plan, could write the same key.
pub fn could_collide((a, ours): (&Plan, &str), (b, theirs): (&Plan, &str)) -> bool {
    let Some((keys, other)) = a.result_keys(ours).zip(b.result_keys(theirs)) else { return false };
    let lengths_differ = !keys.windows.is_empty()
        && !other.windows.is_empty()
        && keys.windows.iter().all(|own| other.windows.iter().all(|it| own.differs_in_length(it)))
        && ["window_start", "window_end"].iter().all(|bound| keys.names.contains(*bound));
    let (ours, theirs) = (a.members_of(ours).key, b.members_of(theirs).key);
    let constants_differ = ours.iter().any(|(name, own)| {
        let mut namesakes = theirs.iter().filter(|(other, _)| other == name);
        namesakes.any(|(_, other)| own.constant.is_some() && other.constant.is_some() && own.constant != other.constant)
    });
    keys.names == other.names && !lengths_differ && !constants_differ
}
