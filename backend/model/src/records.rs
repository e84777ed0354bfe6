//! Runs of messages in one buffer, so that moving a thousand costs one allocation.

use std::ops::Range;

use serde::{Deserialize, Serialize};

use crate::{message, time::Millis};

/// The longest record that any source takes, in bytes.
pub const MAX_RECORD_BYTES: usize = 16 << 20;

/// Consecutive records of one partition, as a source reads them. Tombstones are left out, unless it has metadata.
#[derive(Debug, Clone, Default)]
pub struct Chunk {
    pub bytes: Vec<u8>,
    pub records: Vec<Record>,
    /// Only from a reader that was asked for it.
    pub metadata: Option<Metadata>,
}

/// What is known of a chunk's messages beside their values.
#[derive(Debug, Clone)]
pub struct Metadata {
    /// The topic's name, or the path of a file.
    pub topic: String,
    pub partition: u32,
    /// In the order of their offsets. A file has none.
    pub heads: Vec<Head>,
}

impl Metadata {
    pub fn of(topic: &str, partition: u32) -> Self {
        Self { topic: topic.to_owned(), partition, heads: Vec::new() }
    }
}

/// A message without its value.
#[derive(Debug, Clone)]
pub struct Head {
    pub offset: i64,
    pub key: Option<Vec<u8>>,
    pub headers: Headers,
    /// Whether the message has no value. Its record is then empty.
    pub is_tombstone: bool,
}

/// A message's headers: each name with its value, which may be null.
pub type Headers = Vec<(String, Option<Vec<u8>>)>;

/// One record of a chunk.
#[derive(Debug, Clone)]
pub struct Record {
    /// Where the value lies in the chunk's bytes.
    pub span: Range<u32>,
    pub offset: i64,
    pub arrival: Millis,
}

impl Record {
    /// The arrival of a record whose log does not say when it came.
    pub const NO_ARRIVAL: Millis = Millis::MIN;

    #[inline]
    pub fn known_arrival(&self) -> Option<Millis> {
        Some(self.arrival).filter(|arrival| *arrival != Self::NO_ARRIVAL)
    }
}

impl Chunk {
    pub fn push(&mut self, value: &[u8], offset: i64, arrival: Millis) {
        self.push_pieces(&[value], offset, arrival);
    }

    /// Adds one record, whose value is these pieces in a row.
    #[inline]
    pub fn push_pieces(&mut self, pieces: &[&[u8]], offset: i64, arrival: Millis) {
        let start = self.bytes.len() as u32;
        pieces.iter().for_each(|piece| self.bytes.extend_from_slice(piece));
        self.records.push(Record { span: start..self.bytes.len() as u32, offset, arrival });
    }

    /// Adds a message's value, and the rest of it if the chunk has metadata.
    #[inline]
    pub fn push_message(
        &mut self,
        message: Message<'_>,
        offset: i64,
        arrival: Millis,
        headers: impl FnOnce() -> Headers,
    ) {
        if let Some(metadata) = &mut self.metadata {
            let (key, is_tombstone) = (message.key.map(<[u8]>::to_vec), message.value.is_none());
            metadata.heads.push(Head { offset, key, headers: headers(), is_tombstone });
        } else if message.value.is_none() {
            return;
        }
        self.push(message.value.unwrap_or_default(), offset, arrival);
    }

    pub fn head(&self, record: &Record) -> Option<&Head> {
        let heads = &self.metadata.as_ref()?.heads;
        heads.binary_search_by_key(&record.offset, |head| head.offset).ok().map(|at| &heads[at])
    }

    pub fn value(&self, record: &Record) -> &[u8] {
        &self.bytes[record.span.start as usize..record.span.end as usize]
    }
}

/// A message without a value deletes its key.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Message<'a> {
    pub key: Option<&'a [u8]>,
    pub value: Option<&'a [u8]>,
}

/// Messages as an output writes them: JSON keys and values, neither of which is ever empty.
#[derive(Debug, Clone, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Messages {
    #[serde(with = "serde_bytes")]
    bytes: Vec<u8>,
    /// Where each message's key and value end.
    ends: Vec<(u32, u32)>,
}

impl Messages {
    /// With room for so many messages, of so many bytes together.
    pub fn with_capacity(messages: usize, bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), ends: Vec::with_capacity(messages) }
    }

    pub fn push(&mut self, message: Message<'_>) {
        self.push_with(
            |out| out.extend_from_slice(message.key.unwrap_or_default()),
            |out| out.extend_from_slice(message.value.unwrap_or_default()),
        );
    }

    /// Appends a message in place. A closure that writes nothing leaves its part absent.
    pub fn push_with(&mut self, key: impl FnOnce(&mut Vec<u8>), value: impl FnOnce(&mut Vec<u8>)) {
        key(&mut self.bytes);
        let key_end = self.bytes.len() as u32;
        value(&mut self.bytes);
        self.ends.push((key_end, self.bytes.len() as u32));
    }

    pub fn iter(&self) -> impl Iterator<Item = Message<'_>> {
        let part = |from: u32, to: u32| (from < to).then(|| &self.bytes[from as usize..to as usize]);
        self.ends.iter().scan(0, move |start, &(key_end, end)| {
            let message = Message { key: part(*start, key_end), value: part(key_end, end) };
            *start = end;
            Some(message)
        })
    }

    pub fn len(&self) -> usize {
        self.ends.len()
    }

    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    pub fn size(&self) -> usize {
        self.bytes.len() + size_of_val(self.ends.as_slice())
    }
}

const UNREADABLE: &str = "unreadable: ";
const CODED: &str = "; as a code: ";
const IN_HEX: &str = "; in hexadecimal: ";

/// What stands in for a binary message that cannot be made JSON: one line, with the cause and the message. It is a bad
/// record to whoever reads it.
pub fn unreadable(cause: &message::Message, message: &[u8]) -> Vec<u8> {
    const SHOWN_BYTES: usize = 1 << 20;
    let digits = String::from_iter(message.iter().take(SHOWN_BYTES).map(|byte| format!("{byte:02x}")));
    let (text, coded) = (cause.to_string().replace(['\n', '\r'], " "), serde_json::json!(cause));
    format!("{UNREADABLE}{text}{CODED}{coded}{IN_HEX}{digits}").into_bytes()
}

/// The cause, if the record is [`unreadable`].
pub fn why_unreadable(record: &[u8]) -> Option<message::Message> {
    let (cause, _) = str::from_utf8(record.strip_prefix(UNREADABLE.as_bytes())?).ok()?.rsplit_once(IN_HEX)?;
    let (text, coded) = cause.split_once(CODED)?;
    Some(message::Message::restore(text.to_owned(), serde_json::from_str(coded).ok().as_ref()))
}

/// The partition that Kafka's Java client gives to `key`.
pub fn partition_of(key: &[u8], partitions: u32) -> u32 {
    (murmur2::murmur2(key, murmur2::KAFKA_SEED) & 0x7fff_ffff) % partitions
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_message_keeps_the_code_of_its_cause() {
        let cause = message::message!("did-you-mean", near = "a\nb; in hexadecimal: ");
        assert_eq!(why_unreadable(&unreadable(&cause, &[0, 255])), Some(cause));
    }

    #[test]
    fn keys_land_where_the_java_client_puts_them() {
        // Java's `Utils.murmur2` gives -973932308 for "21" and 479470107 for "abc".
        assert_eq!(partition_of(b"21", 1000), (-973932308i32 & 0x7fff_ffff) as u32 % 1000);
        assert_eq!(partition_of(b"abc", 1000), 107);
    }
}
