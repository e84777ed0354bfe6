//! The topic in which each transaction leaves its number. A consumer group's offsets would expire after a week.

use std::{
    sync::Arc,
    task::{Wake, Waker},
    thread::Thread,
    time::Instant,
};

use rdkafka::admin::ResourceSpecifier;
use weir_model::{
    connection::Connection, engine::Start, fault::Fault, message::message, records::Message, topology::is_stream_name,
};

use super::{
    admin::{Admin, TopicSpec},
    client::REQUEST_TIMEOUT,
    publisher::Publisher,
    reader::Flow,
    topic::{Reading, Topic},
};

const COMPACT: (&str, &str) = ("cleanup.policy", "compact");
/// Only closed segments are compacted, so small ones keep the topic small. Confluent Cloud allows none under 50 MiB.
const TOPIC_SPEC: TopicSpec<'_> = TopicSpec {
    partitions: Some(1),
    choices: &[&[COMPACT, ("segment.bytes", "1048576")], &[COMPACT, ("segment.bytes", "52428800")], &[COMPACT]],
};

/// The markers of one transactional id.
pub struct Markers {
    topic: String,
    key: String,
}

impl Markers {
    pub fn of(id: &str) -> Self {
        let plain = id.replace(|c: char| c == '.' || !is_stream_name(&format!("-{c}")), "-");
        Self { topic: format!("_{plain}-published"), key: id.to_owned() }
    }

    /// Creates the topic if it is missing, and makes sure that the last marker never expires in it.
    pub fn prepare(&self, connection: &Connection, publisher: &Publisher) -> Result<(), Fault> {
        publisher.prepare_as(&self.topic, &TOPIC_SPEC)?;
        let settings = Admin::open(connection)?.settings(ResourceSpecifier::Topic(&self.topic))?;
        let deletes = settings.text("cleanup.policy").is_some_and(|policy| policy.contains("delete"));
        if deletes && ["retention.ms", "retention.bytes"].into_iter().any(|limit| settings.number(limit) >= Some(0)) {
            return Err(Fault::Permanent(message!("markers-expire", topic = self.topic)));
        }
        Ok(())
    }

    /// Queues a marker, as part of the publisher's transaction.
    pub fn send(&self, publisher: &Publisher, marker: u64) -> Result<(), Fault> {
        let text = marker.to_string();
        let message = Message { key: Some(self.key.as_bytes()), value: Some(text.as_bytes()) };
        publisher.queue(&self.topic, Some(0), [message].into_iter())
    }

    /// The highest committed marker. All partitions are read, since earlier releases chose the partition by key. Each
    /// is searched backwards in growing steps, since it may end in aborted transactions.
    pub fn last(&self, connection: &Connection) -> Result<Option<u64>, Fault> {
        let topic = Topic::open(connection, &self.topic, Reading { group: None, to_present_end: true })?;
        let (spans, mut last) = (topic.spans(), None);
        if spans.is_empty() {
            return Err(Fault::Transient(message!("markers-not-ready")));
        }
        for (partition, span) in (0..).zip(spans).filter(|(_, span)| !span.is_empty()) {
            let (mut from, mut reach, mut found) = (span.end, 64, None);
            while found.is_none() && from > span.start {
                (from, reach) = (span.start.max(span.end - reach), reach * 64);
                found = self.highest_from(connection, partition, from)?;
            }
            last = last.max(found);
        }
        Ok(last)
    }

    fn highest_from(&self, connection: &Connection, partition: u32, from: i64) -> Result<Option<u64>, Fault> {
        // A consumer of its own, so that nothing is left of an earlier reader's fetches.
        let topic = Topic::open(connection, &self.topic, Reading { group: None, to_present_end: true })?;
        let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
        let mut reader = topic.reader(partition, Start::Offset(from), waker)?;
        let (mut highest, began) = (None, Instant::now());
        let mut note = |message: Message<'_>| {
            let marker = message.value.and_then(|value| str::from_utf8(value).ok()?.parse().ok());
            highest = highest.max(marker.filter(|_| message.key == Some(self.key.as_bytes())));
        };
        loop {
            match reader.poll(usize::MAX, |fetched| note(fetched.message))? {
                Flow::End => return Ok(highest),
                Flow::More => {}
                _ if began.elapsed() > REQUEST_TIMEOUT => return Err(Fault::Transient(message!("marker-not-given"))),
                _ => std::thread::park_timeout(REQUEST_TIMEOUT),
            }
        }
    }
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
