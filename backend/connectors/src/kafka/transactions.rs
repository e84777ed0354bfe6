//! Publishes exactly once: each batch goes out in one short transaction with a marker that numbers it.
//!
//! Whatever became of a transaction, a new session settles it by fencing the old one and then reads the
//! last marker, so a batch is never sent twice and never left out.

use std::sync::Arc;

use parking_lot::Mutex;
use rdkafka::{
    error::{KafkaError, RDKafkaErrorCode as Code},
    producer::Producer,
};
use weir_model::{
    connection::Connection,
    fault::Fault,
    message::{Worded, message},
    records::Messages,
};

use super::{
    client::{REQUEST_TIMEOUT, code, fault},
    greeting::{WITHOUT_TRANSACTIONS, unfit_setting},
    key_partitions::KeyPartitions,
    markers::Markers,
    publisher::Publisher,
    rules::TopicRules,
};

/// The one publisher under a transactional id.
pub struct Transactions {
    connection: Connection,
    id: String,
    markers: Markers,
    key_partitions: Arc<dyn KeyPartitions>,
    state: Mutex<State>,
}

enum State {
    Open(Box<Session>),
    /// It is not known whether the last transaction was committed.
    Broken,
    /// Another owner of the id has come.
    Fenced,
}

/// A producer that has fenced off earlier ones, and the last marker that was committed.
struct Session {
    publisher: Publisher,
    published: Option<u64>,
}

impl Transactions {
    /// Fences every earlier owner of `id`, which also names the topic of its markers.
    pub fn open(connection: &Connection, id: &str, key_partitions: Arc<dyn KeyPartitions>) -> Result<Self, Fault> {
        let (markers, state) = (Markers::of(id), Mutex::new(State::Broken));
        let transactions = Self { connection: connection.clone(), id: id.to_owned(), markers, key_partitions, state };
        transactions.published()?;
        Ok(transactions)
    }

    /// Creates the topic if it is missing.
    pub fn prepare(&self, topic: &str) -> Result<(), Fault> {
        self.in_session(|session| session.publisher.prepare(topic))
    }

    /// Prepares the topic, and asks the brokers what it takes.
    pub fn rules(&self, topic: &str) -> Result<TopicRules, Fault> {
        let rules = self.in_session(|session| session.publisher.rules(topic))?;
        if !rules.takes_transactions {
            return Err(Fault::Permanent(message!("topic-without-transactions", topic, remedy = WITHOUT_TRANSACTIONS)));
        }
        Ok(rules)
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
            batch.iter().try_for_each(|(topic, _)| publisher.prepare(topic))?;
            publisher.producer.begin_transaction().map_err(failed)?;
            self.markers.send(publisher, marker)?;
            publisher.send_all(batch)?;
            publisher.flush()?;
            publisher.producer.commit_transaction(REQUEST_TIMEOUT).map_err(failed)?;
            *published = Some(marker);
            Ok(())
        })
    }

    fn in_session<T>(&self, work: impl FnOnce(&mut Session) -> Result<T, Fault>) -> Result<T, Fault> {
        let fenced = || Fault::Permanent(message!("publisher-fenced", id = self.id));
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
        Err(if mendable { Fault::Transient(failure.message()) } else { failure })
    }

    fn begin_session(&self) -> Result<Session, Fault> {
        let publisher = Publisher::transactional(&self.connection, self.key_partitions.clone(), &self.id)?;
        let with_way_out = |fault: Fault| match fault {
            Fault::Permanent(cause) => Fault::Permanent(message!("with-way-out", cause, remedy = WITHOUT_TRANSACTIONS)),
            transient => transient,
        };
        self.markers.prepare(&self.connection, &publisher).map_err(with_way_out)?;
        if let Err(error) = publisher.producer.init_transactions(REQUEST_TIMEOUT) {
            // Brokers that cannot make their transaction log only let the call time out. They may yet be mended.
            let cause = unfit_setting(&self.connection)
                .map(|cause| message!("with-way-out", cause, remedy = WITHOUT_TRANSACTIONS));
            let fault = cause.map_or_else(|| with_way_out(failed(error)), Fault::Transient);
            return Err(fault.context(message!("transaction-cannot-begin")));
        }
        Ok(Session { published: self.markers.last(&self.connection)?, publisher })
    }
}

fn failed(error: KafkaError) -> Fault {
    fault(code(&error))
}
