//! Which messages a topic will take. One that it will not has to be found before it is sent: afterwards
//! it has failed the messages beside it, or lies in a committed checkpoint.

use rdkafka::admin::ResourceSpecifier;
use weir_model::{
    connection::Connection,
    fault::Fault,
    message::{self, message},
    records::{MAX_RECORD_BYTES, Message},
};

use super::{admin::Admin, options::Options};

/// The largest message that a publisher sends, unless its connection says otherwise.
pub(super) const MAX_MESSAGE_BYTES: usize = MAX_RECORD_BYTES + (1 << 20);
/// The most that the framing of a batch with one message adds to it.
const FRAMING_BYTES: usize = 100;
/// What brokers take unless they are told otherwise.
const USUAL_BATCH_BYTES: usize = (1 << 20) + 12;

/// The limits that a topic sets for the messages written to it.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct TopicRules {
    topic: String,
    batch_bytes: usize,
    /// A compacted topic takes no message without a key.
    pub needs_keys: bool,
    /// One that keeps its records in a format before 0.11 takes no transaction.
    pub takes_transactions: bool,
    /// The connection's own `message.max.bytes`.
    sent_bytes: usize,
}

impl TopicRules {
    /// Reads the rules of an existing topic. A user who may not read its settings gets Kafka's defaults.
    pub(super) fn read(connection: &Connection, topic: &str) -> Result<Self, Fault> {
        let settings = Admin::open(connection)?.settings(ResourceSpecifier::Topic(topic))?;
        let sent_bytes = Options::of(connection).properties.get("message.max.bytes").and_then(|it| it.parse().ok());
        Ok(Self {
            topic: topic.to_owned(),
            batch_bytes: settings.number("max.message.bytes").map_or(USUAL_BATCH_BYTES, |bytes| bytes as usize),
            needs_keys: settings.text("cleanup.policy").is_some_and(|policy| policy.contains("compact")),
            takes_transactions: !settings.text("message.format.version").is_some_and(is_format_too_old),
            sent_bytes: sent_bytes.unwrap_or(MAX_MESSAGE_BYTES),
        })
    }

    /// The most bytes that a message's key and value may have together.
    pub fn max_message_bytes(&self) -> usize {
        self.batch_bytes.min(self.sent_bytes).saturating_sub(FRAMING_BYTES)
    }

    /// Why the topic would refuse the message.
    pub fn refusal(&self, message: Message<'_>) -> Option<message::Message> {
        let (topic, most) = (&self.topic, self.max_message_bytes());
        let bytes = bytes_of(message);
        if bytes > most {
            let limit = match self.sent_bytes < self.batch_bytes {
                true => message!("connection-message-limit"),
                false => message!("topic-message-limit"),
            };
            Some(message!("message-too-large", bytes, topic, most, limit))
        } else {
            (self.needs_keys && message.key.is_none()).then(|| message!("compacted-topic-needs-key", topic))
        }
    }
}

/// Whether a version of the record format is one from before transactions.
pub(super) fn is_format_too_old(version: &str) -> bool {
    ["0.8", "0.9", "0.10"].iter().any(|old| version.starts_with(old))
}

pub(super) fn bytes_of(message: Message<'_>) -> usize {
    message.key.map_or(0, <[u8]>::len) + message.value.map_or(0, <[u8]>::len)
}
