//! Publishes exactly once: each batch goes out in one short transaction with a marker that numbers it.
//!
//! Whatever became of a transaction, a new session settles it by fencing the old one and then reads the
//! last marker, so a batch is never sent twice and never left out. Markers are kept in a compacted topic
//! of their own, since a consumer group's offsets expire after a week.

use std::{
    sync::Arc,
    task::{Wake, Waker},
    thread::Thread,
    time::Instant,
};

use parking_lot::Mutex;
use rdkafka::{
    admin::{NewTopic, TopicReplication},
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::Producer,
};
use weir_model::{
    connection::Connection,
    engine::Start,
    fault::Fault,
    records::{Message, Messages},
    topology::is_stream_name,
};

use super::{
    client::{PATIENCE, code, fault},
    produce_batches,
    publisher::Publisher,
    reader::Flow,
    rules::TopicRules,
    topic::{Reading, Topic},
};

pub struct Transactions {
    connection: Connection,
    id: String,
    marker_topic: String,
    state: Mutex<State>,
}

enum State {
    Open(Box<Session>),
    /// The last transaction's fate is unknown.
    Broken,
    /// Another owner of the id has come.
    Fenced,
}

struct Session {
    publisher: Publisher,
    published: Option<u64>,
}

impl Transactions {
    /// Fences every earlier owner of `id`, which also names the topic of its markers.
    pub fn open(connection: &Connection, id: &str) -> Result<Self, Fault> {
        let plain = id.replace(|c: char| c == '.' || !is_stream_name(&format!("-{c}")), "-");
        let marker_topic = format!("_{plain}-published");
        let state = Mutex::new(State::Broken);
        let transactions = Self { connection: connection.clone(), id: id.to_owned(), marker_topic, state };
        transactions.published()?;
        Ok(transactions)
    }

    /// Creates the topic if it is missing.
    pub fn prepare(&self, topic: &str) -> Result<(), Fault> {
        self.in_session(|session| session.publisher.prepare(topic))
    }

    /// Prepares the topic, and asks the brokers what it takes.
    pub fn rules(&self, topic: &str) -> Result<TopicRules, Fault> {
        self.in_session(|session| session.publisher.rules(topic))
    }

    /// The marker of the last batch that was committed under this id.
    pub fn published(&self) -> Result<Option<u64>, Fault> {
        self.in_session(|session| Ok(session.published))
    }

    /// Commits the messages for each topic with `marker`, unless it or a higher one has been committed.
    pub fn publish(&self, marker: u64, batch: &[(&str, &Messages)]) -> Result<(), Fault> {
        self.in_session(|Session { publisher, published }| {
            if *published >= Some(marker) {
                return Ok(());
            }
            let mut mark = Messages::default();
            mark.push(Message { key: Some(self.id.as_bytes()), value: Some(marker.to_string().as_bytes()) });
            let batch = [&[(self.marker_topic.as_str(), &mark)], batch].concat();
            batch.iter().try_for_each(|(topic, _)| publisher.prepare(topic))?;
            publisher.producer.begin_transaction().map_err(failed)?;
            produce_batches::deliver(publisher, &batch)?;
            publisher.producer.commit_transaction(PATIENCE).map_err(failed)?;
            *published = Some(marker);
            Ok(())
        })
    }

    fn in_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T, Fault>) -> Result<T, Fault> {
        let fenced = || Fault::permanent(format!("another process has taken over publishing as `{}`", self.id));
        let mut state = self.state.lock();
        if matches!(*state, State::Broken) {
            *state = State::Open(self.begin_session()?.into());
        }
        let State::Open(session) = &mut *state else { return Err(fenced()) };
        let failure = match work(session) {
            Ok(done) => return Ok(done),
            Err(failure) => failure,
        };
        let fatal = session.publisher.producer.client().fatal_error().map(|(code, _)| code);
        if matches!(fatal, Some(Code::Fenced | Code::ProducerFenced)) {
            *state = State::Fenced;
            return Err(fenced());
        }
        // A new session mends everything but a message that the brokers will never take.
        let hopeless =
            |code| code == Code::MessageSizeTooLarge || code == Code::InvalidRecord || !fault(code).is_transient();
        let mendable = session.publisher.refusal().is_some_and(|code| !hopeless(code));
        *state = State::Broken;
        Err(if mendable { Fault::transient(failure) } else { failure })
    }

    fn begin_session(&self) -> Result<Session, Fault> {
        // Nothing lingers that long, since each produce batch ends in a flush.
        let publisher = Publisher::with(&self.connection, &[("transactional.id", &self.id), ("linger.ms", "1000")])?;
        let markers = NewTopic::new(&self.marker_topic, 1, TopicReplication::Fixed(-1));
        publisher.create(markers.set("cleanup.policy", "compact").set("segment.bytes", "1048576"))?;
        publisher.producer.init_transactions(PATIENCE).map_err(failed)?;
        Ok(Session { published: self.last_marker()?, publisher })
    }

    /// Looks ever further back from the end, where aborted transactions may lie.
    fn last_marker(&self) -> Result<Option<u64>, Fault> {
        let mut reach = 64;
        loop {
            let topic =
                Topic::open(&self.connection, &self.marker_topic, Reading { group: None, to_present_end: true })?;
            let span = topic.spans().pop().ok_or_else(|| Fault::transient("the topic of markers is not ready"))?;
            let from = span.start.max(span.end - reach);
            let waker = Waker::from(Arc::new(Unpark(std::thread::current())));
            let mut reader = topic.reader(0, Start::Offset(from), waker)?;
            let (mut last, began) = (None, Instant::now());
            let mut note = |message: Message<'_>| {
                let marker = message.value.and_then(|value| str::from_utf8(value).ok()?.parse().ok());
                last = last.max(marker.filter(|_| message.key == Some(self.id.as_bytes())));
            };
            loop {
                match reader.poll(usize::MAX, |fetched| note(fetched.message))? {
                    Flow::End => break,
                    Flow::More => {}
                    _ if began.elapsed() > PATIENCE => {
                        return Err(Fault::transient("Kafka does not give the last marker"));
                    }
                    _ => std::thread::park_timeout(PATIENCE),
                }
            }
            if last.is_some() || from == span.start {
                return Ok(last);
            }
            reach *= 64;
        }
    }
}

fn failed(error: KafkaError) -> Fault {
    fault(code(&error))
}

struct Unpark(Thread);

impl Wake for Unpark {
    fn wake(self: Arc<Self>) {
        self.0.unpark();
    }
}
