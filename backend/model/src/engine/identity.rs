//! Whether a stream is still the one that some offsets belong to.
//!
//! A stream's identity is text, such as a topic's id, or several of those between commas. Kafka before 2.8 gives
//! topics no id. There a topic is known by how each of its partitions begins, which changes as records expire, but
//! only ever forwards.

use std::cmp::Ordering;

use crate::time::Millis;

const BEGINNINGS: &str = "the one that begins at ";
/// The identity that older checkpoints hold for a topic without an id. It matches any beginnings.
const NO_ID: &str = "00000000000000000000000000000000";

/// How a partition begins.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Beginning {
    /// With a record of this offset and timestamp.
    Record(i64, Millis),
    /// It is empty, and its next record gets this offset.
    Empty(i64),
    /// Its records have no timestamps.
    Unknown,
}

impl Beginning {
    /// The identity of a topic without an id, made of how each of its partitions begins.
    pub fn identity(partitions: &[Self]) -> String {
        let word = |beginning: &Self| match beginning {
            Self::Record(offset, time) => format!("{offset}@{time}"),
            Self::Empty(offset) => offset.to_string(),
            Self::Unknown => "?".to_owned(),
        };
        format!("{BEGINNINGS}{}", Vec::from_iter(partitions.iter().map(word)).join(" "))
    }

    fn read(word: &str) -> Self {
        let record = |(offset, time): (&str, &str)| Some(Self::Record(offset.parse().ok()?, time.parse().ok()?));
        word.split_once('@').and_then(record).or(word.parse().ok().map(Self::Empty)).unwrap_or(Self::Unknown)
    }

    /// Whether a partition that once began as `self` can later begin as `now`, without having been recreated.
    fn may_become(self, now: Self) -> bool {
        match (self, now) {
            (Self::Unknown, _) | (_, Self::Unknown) => true,
            (Self::Record(offset, _), Self::Empty(next)) => next > offset,
            (Self::Empty(next), Self::Empty(offset) | Self::Record(offset, _)) => offset >= next,
            (Self::Record(offset, time), Self::Record(new_offset, new_time)) => match new_offset.cmp(&offset) {
                Ordering::Greater => true,
                Ordering::Equal => new_time == time,
                // A replica that takes over may still have older records.
                Ordering::Less => new_time <= time,
            },
        }
    }
}

/// False only if the two identities prove that they are of different streams. An empty one, as of a stream that does
/// not exist yet, proves nothing. Whoever stores an identity keeps it up to date, since the newest proves the most.
pub fn is_same_stream(before: &str, now: &str) -> bool {
    if before == now || before.is_empty() || now.is_empty() {
        return true;
    }
    let is_same = |(before, now): (&str, &str)| match (beginnings(before), beginnings(now)) {
        (Some(before), Some(now)) => before.into_iter().zip(now).all(|(before, now)| before.may_become(now)),
        (None, None) => before == now,
        // The brokers have been upgraded, and have given the topic an id.
        _ => true,
    };
    let (parts_before, parts_now) = (Vec::from_iter(before.split(", ")), Vec::from_iter(now.split(", ")));
    parts_before.len() == parts_now.len() && parts_before.into_iter().zip(parts_now).all(is_same)
}

fn beginnings(identity: &str) -> Option<Vec<Beginning>> {
    let words = identity.strip_prefix(BEGINNINGS).or((identity == NO_ID).then_some(""))?;
    Some(words.split_whitespace().map(Beginning::read).collect())
}

#[cfg(test)]
mod tests {
    use super::{Beginning::*, *};

    #[test]
    fn a_topic_without_an_id_is_another_only_if_it_begins_as_it_cannot_have() {
        for (before, now, is_same) in [
            (Empty(0), Record(0, 5), true),
            (Record(0, 5), Record(0, 5), true),
            (Record(0, 5), Record(7, 9), true),
            (Record(0, 5), Empty(7), true),
            (Record(7, 9), Record(0, 5), true),
            (Record(0, 5), Unknown, true),
            (Record(0, 5), Record(0, 6), false),
            (Record(0, 5), Empty(0), false),
            (Record(7, 9), Record(0, 20), false),
            (Empty(7), Record(0, 20), false),
        ] {
            let (old, new) =
                (Beginning::identity(&[Empty(0), before]), Beginning::identity(&[Empty(0), now, Empty(0)]));
            assert_eq!(is_same_stream(&old, &new), is_same, "{before:?}, then {now:?}");
            assert_eq!(is_same_stream(&format!("a1, {old}"), &format!("a1, {new}")), is_same);
        }
    }

    #[test]
    fn an_upgrade_of_the_brokers_or_of_weir_makes_no_other_topic() {
        let without_id = Beginning::identity(&[Record(0, 5)]);
        for (before, now) in [(NO_ID, "a1"), (NO_ID, &without_id), (&without_id, "a1"), ("", "a1"), ("a1", "a1")] {
            assert!(is_same_stream(before, now), "{before}, then {now}");
        }
        for (before, now) in [("a1", "b2"), ("a.csv", "a.csv, b.csv"), (&format!("a1, {NO_ID}"), "b2, c3")] {
            assert!(!is_same_stream(before, now), "{before}, then {now}");
        }
    }
}
