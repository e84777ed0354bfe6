//! A producer. Messages wait in order for as long as the brokers are down, and one that they
//! refuse fails every later flush, so that no checkpoint can pass over it.

use std::{
    collections::{BTreeSet, HashMap},
    sync::{
        Arc, OnceLock,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::{Duration, Instant},
};

use parking_lot::Mutex;
use rdkafka::{
    error::RDKafkaErrorCode as Code,
    producer::{BaseProducer, Producer},
};
use weir_model::{
    connection::Connection,
    fault::Fault,
    message::{self, message},
    records::{Message, Messages},
};

use super::{
    admin::{Admin, TopicSpec},
    client::{Listener, REQUEST_TIMEOUT, code, connect, dispose, fault},
    key_partitions::{KeyPartitions, TopicAddress},
    native::{self, TopicHandle},
    rules::{MAX_MESSAGE_BYTES, TopicRules},
};

/// Past this much unsent, the publisher is full.
const QUEUE_BYTES: usize = 64 << 20;
/// What librdkafka keeps beside each message.
const MESSAGE_OVERHEAD: usize = 200;
/// A new topic gets a size limit that fits the largest record, or else Confluent Cloud's 8 MiB, or else the default.
const TOPIC_SPEC: TopicSpec<'_> = TopicSpec {
    partitions: None,
    choices: &[&[("max.message.bytes", "17825792")], &[("max.message.bytes", "8388608")], &[]],
};

/// The addresses of brokers that have refused an idempotent producer: for its ACLs, or for how they store records.
static WITHOUT_IDEMPOTENCE: Mutex<BTreeSet<String>> = Mutex::new(BTreeSet::new());

/// A producer, with the topics that it has prepared.
pub struct Publisher {
    connection: Connection,
    pub(super) producer: Arc<BaseProducer<Listener>>,
    key_partitions: Arc<dyn KeyPartitions>,
    topics: Mutex<HashMap<String, Arc<PreparedTopic>>>,
    pub(super) is_transactional: bool,
    /// Whether idempotence is on but optional. If the brokers refuse it, the next publisher does without.
    tries_idempotence: bool,
    /// The mean size of the last messages sent.
    message_bytes: AtomicUsize,
}

struct PreparedTopic {
    handle: TopicHandle,
    address: TopicAddress,
    /// The topic's number of partitions when it was prepared.
    partitions: u32,
    /// How many of the partitions keys are spread over. Set when the first key is sent.
    key_partitions: OnceLock<u32>,
}

impl Publisher {
    pub fn at_least_once(connection: &Connection, key_partitions: Arc<dyn KeyPartitions>) -> Result<Self, Fault> {
        let tries_idempotence = !WITHOUT_IDEMPOTENCE.lock().contains(&connection.address());
        let mut settings = vec![("message.timeout.ms", "0"), ("linger.ms", "1")];
        if !tries_idempotence {
            // With one request at a time, a retry may repeat messages, but cannot reorder them.
            settings.extend([("enable.idempotence", "false"), ("max.in.flight", "1")]);
        }
        let mut publisher = Self::with(connection, key_partitions, &settings)?;
        publisher.tries_idempotence = tries_idempotence;
        Ok(publisher)
    }

    pub(super) fn transactional(
        connection: &Connection,
        key_partitions: Arc<dyn KeyPartitions>,
        id: &str,
    ) -> Result<Self, Fault> {
        // The long `linger.ms` delays nothing, since each produce batch ends in a flush.
        let mut publisher = Self::with(connection, key_partitions, &[("transactional.id", id), ("linger.ms", "1000")])?;
        publisher.is_transactional = true;
        Ok(publisher)
    }

    fn with(
        connection: &Connection,
        key_partitions: Arc<dyn KeyPartitions>,
        settings: &[(&str, &str)],
    ) -> Result<Self, Fault> {
        let common = [
            ("enable.idempotence", "true"),
            ("delivery.report.only.error", "true"),
            ("message.max.bytes", &MAX_MESSAGE_BYTES.to_string()),
            ("batch.num.messages", "100000"),
            // Callers bound what they queue, and are never made to wait.
            ("queue.buffering.max.messages", "0"),
            ("queue.buffering.max.kbytes", "2147483647"),
        ];
        Ok(Self {
            connection: connection.clone(),
            producer: Arc::new(connect(connection, &[&common, settings].concat())?),
            key_partitions,
            topics: Mutex::default(),
            is_transactional: false,
            tries_idempotence: false,
            message_bytes: AtomicUsize::new(0),
        })
    }

    /// Creates the topic if it is missing, with the brokers' default number of partitions.
    pub fn prepare(&self, topic: &str) -> Result<(), Fault> {
        self.topic(topic).map(drop)
    }

    /// Prepares the topic, and asks the brokers what it takes.
    pub fn rules(&self, topic: &str) -> Result<TopicRules, Fault> {
        self.prepare(topic)?;
        TopicRules::read(&self.connection, topic)
    }

    /// Takes these messages as typical of those that wait, for [`Self::is_full`].
    pub(super) fn note_size(&self, messages: &Messages) {
        self.message_bytes.store(messages.size() / messages.len().max(1), Relaxed);
    }

    /// Over how many partitions the keys of these messages are to be spread. Only a topic's first key has to wait.
    pub(super) fn key_partitions(&self, topic: &str, messages: &Messages) -> Result<u32, Fault> {
        let topic = self.topic(topic)?;
        if topic.key_partitions.get().is_none() && messages.iter().any(|message| message.key.is_some()) {
            let claimed = self.key_partitions.claim(&topic.address, topic.partitions)?;
            topic.key_partitions.get_or_init(|| claimed);
        }
        Ok(*topic.key_partitions.get().unwrap_or(&topic.partitions))
    }

    /// Queues the messages for a partition, or for any. Only the first call for a topic that was not prepared waits for
    /// the brokers.
    pub(super) fn queue<'a>(
        &self,
        topic: &str,
        partition: Option<u32>,
        messages: impl Iterator<Item = Message<'a>>,
    ) -> Result<(), Fault> {
        if let Err(code) = self.topic(topic)?.handle.produce(partition, messages) {
            self.producer.context().undelivered.lock().get_or_insert((code, topic.to_owned()));
        }
        self.check()
    }

    /// For each of the topic's partitions, whether it has a leader now.
    pub(super) fn leaders(&self, topic: &str) -> Result<Vec<bool>, Fault> {
        let question = |timeout| {
            let answer = self.producer.client().fetch_metadata(Some(topic), timeout).map_err(|error| code(&error))?;
            let found = answer.topics().first().ok_or(Code::UnknownTopic)?;
            found.error().map_or(Ok(()), |error| Err(Code::from(error)))?;
            let mut leaders = vec![false; found.partitions().len()];
            for partition in found.partitions().iter().filter(|partition| partition.leader() >= 0) {
                *leaders.get_mut(partition.id() as usize).ok_or(Code::UnknownPartition)? = true;
            }
            leaders.contains(&true).then_some(leaders).ok_or(Code::LeaderNotAvailable)
        };
        self.producer.context().ask(|| self.listen(), question)
    }

    pub fn is_full(&self) -> bool {
        self.waiting() * (self.message_bytes.load(Relaxed) + MESSAGE_OVERHEAD) > QUEUE_BYTES
    }

    /// Waits until the brokers have all that was sent, or have taken nothing for a few seconds.
    pub fn flush(&self) -> Result<(), Fault> {
        let mut progress = (Instant::now(), self.waiting());
        while !native::flush(&self.producer, Duration::from_millis(50)) {
            self.listen();
            self.check()?;
            if self.waiting() < progress.1 {
                progress = (Instant::now(), self.waiting());
            } else if progress.0.elapsed() > REQUEST_TIMEOUT / 2 {
                return Err(Fault::Transient(message!("kafka-takes-no-messages", address = self.connection.address())));
            }
        }
        self.producer.poll(Duration::ZERO);
        self.check()
    }

    /// Why the brokers refused a message, if they have.
    pub(super) fn refusal(&self) -> Option<Code> {
        self.producer.context().undelivered.lock().as_ref().map(|(code, _)| *code)
    }

    fn waiting(&self) -> usize {
        self.producer.in_flight_count().unsigned_abs() as usize
    }

    pub(super) fn listen(&self) {
        self.producer.poll(Duration::from_millis(1));
    }

    pub(super) fn check(&self) -> Result<(), Fault> {
        let Some((code, topic)) = &*self.producer.context().undelivered.lock() else { return Ok(()) };
        let code = self.producer.client().fatal_error().map_or(*code, |(cause, _)| cause);
        let remedy = match code {
            Code::MessageSizeTooLarge => {
                message!("raise-max-message-bytes")
            }
            Code::ClusterAuthorizationFailed
            | Code::UnsupportedForMessageFormat
            | Code::UnsupportedVersion
            | Code::UnsupportedFeature
                if self.tries_idempotence =>
            {
                WITHOUT_IDEMPOTENCE.lock().insert(self.connection.address());
                message!("retry-without-idempotence")
            }
            _ => message::Message::default(),
        };
        Err(Fault::Permanent(message!("kafka-message-not-taken", topic, code, remedy)))
    }

    fn topic(&self, name: &str) -> Result<Arc<PreparedTopic>, Fault> {
        if let Some(topic) = self.topics.lock().get(name) {
            return Ok(topic.clone());
        }
        let topic = self.open_topic(name, &TOPIC_SPEC)?;
        if self.is_unused(name, topic.partitions)? {
            self.key_partitions.forget(&topic.address)?;
        }
        Ok(self.topics.lock().entry(name.to_owned()).or_insert(topic).clone())
    }

    /// Prepares a topic for which the caller chooses each message's partition.
    pub(super) fn prepare_as(&self, name: &str, spec: &TopicSpec<'_>) -> Result<(), Fault> {
        let topic = self.open_topic(name, spec)?;
        self.topics.lock().insert(name.to_owned(), topic);
        Ok(())
    }

    /// Returns once the topic exists.
    fn open_topic(&self, name: &str, spec: &TopicSpec<'_>) -> Result<Arc<PreparedTopic>, Fault> {
        let (client, listener) = (self.producer.client(), self.producer.context());
        let describe = |timeout| native::describe(client, name, timeout);
        let found = match listener.ask(|| self.listen(), describe)? {
            Some(found) => found,
            None => {
                Admin::open(&self.connection)?.create(name, spec)?;
                listener.ask(|| self.listen(), |timeout| describe(timeout)?.ok_or(Code::UnknownTopic))?
            }
        };
        Ok(Arc::new(PreparedTopic {
            handle: TopicHandle::new(self.producer.clone(), name).map_err(fault)?,
            address: TopicAddress::of(client, name),
            partitions: found.partitions,
            key_partitions: OnceLock::new(),
        }))
    }

    /// Whether no record was ever written to the topic.
    fn is_unused(&self, topic: &str, partitions: u32) -> Result<bool, Fault> {
        for partition in 0..partitions as i32 {
            let span = |timeout| {
                self.producer.client().fetch_watermarks(topic, partition, timeout).map_err(|error| code(&error))
            };
            if self.producer.context().ask(|| self.listen(), span)?.1 > 0 {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Drop for Publisher {
    fn drop(&mut self) {
        self.topics.lock().clear();
        dispose(self.producer.clone());
    }
}
