//! A source's `start` where it names places in a Kafka topic, as it does to take over from another consumer.

use std::collections::BTreeMap;

use crate::{
    engine::Start,
    message::{Message, message},
};

/// Where each partition of a topic begins.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum GivenOffsets {
    /// `group:NAME`: where that consumer group has committed. With `or earliest` or `or latest`, the group may be new.
    OfGroup { name: String, otherwise: Option<Start> },
    /// `offsets:0=42,1=300`. A partition that is not listed is read whole.
    Listed(BTreeMap<u32, i64>),
}

impl GivenOffsets {
    /// Reads a `start` of the form `group:...` or `offsets:...`. `None` for any other.
    pub fn parse(text: &str) -> Option<Result<Self, Message>> {
        let (kind, rest) = text.split_once(':')?;
        match kind {
            "group" => Some(Self::of_group(rest.trim())),
            "offsets" => Some(Self::listed(rest)),
            _ => None,
        }
    }

    fn of_group(text: &str) -> Result<Self, Message> {
        let (name, otherwise) = match text.rsplit_once(" or ") {
            Some((name, "earliest")) => (name, Some(Start::Earliest)),
            Some((name, "latest")) => (name, Some(Start::Latest)),
            _ => (text, None),
        };
        if name.is_empty() || name.contains(char::is_control) {
            return Err(message!("group-needs-name"));
        }
        Ok(Self::OfGroup { name: name.to_owned(), otherwise })
    }

    fn listed(text: &str) -> Result<Self, Message> {
        let mut offsets = BTreeMap::new();
        for entry in text.split(',').map(str::trim) {
            let pair = entry.split_once('=').and_then(|(partition, offset)| {
                Some((partition.trim().parse().ok()?, offset.trim().parse().ok().filter(|offset| *offset >= 0)?))
            });
            let (partition, offset): (u32, _) = pair.ok_or_else(|| message!("offset-entry-invalid", entry))?;
            if offsets.insert(partition, offset).is_some() {
                return Err(message!("partition-listed-twice", partition));
            }
        }
        Ok(Self::Listed(offsets))
    }
}
