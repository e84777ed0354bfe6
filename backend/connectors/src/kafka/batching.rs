//! Gathers a steady flow into produce batches, on a thread that waits for the brokers so that the caller need not.

use std::{
    sync::{
        Arc, Weak,
        atomic::{AtomicUsize, Ordering::Relaxed},
        mpsc::{self, Receiver, Sender},
    },
    time::{Duration, Instant},
};

use weir_model::{connection::Connection, fault::Fault, message::message, records::Messages};

use super::{key_partitions::KeyPartitions, options::Options, produce_batches::REQUEST_BYTES, publisher::Publisher};

/// It is full once this much waits to be sent.
const HELD_BYTES: usize = 16 << 20;
/// The least time from one batch to the next, which spares the brokers many small requests.
const LINGER: Duration = Duration::from_millis(1);

/// Publishes at least once, without making its caller wait for the brokers.
pub struct BatchingPublisher {
    shared: Arc<Shared>,
    commands: Sender<Command>,
}

struct Shared {
    publisher: Publisher,
    held_bytes: AtomicUsize,
}

enum Command {
    Send(String, Messages),
    Flush(Sender<Result<(), Fault>>),
}

impl BatchingPublisher {
    pub fn open(connection: &Connection, key_partitions: Arc<dyn KeyPartitions>) -> Result<Self, Fault> {
        let publisher = Publisher::at_least_once(connection, key_partitions)?;
        let (shared, (commands, inbox)) =
            (Arc::new(Shared { publisher, held_bytes: AtomicUsize::new(0) }), mpsc::channel());
        let linger = Options::of(connection).properties.get("linger.ms").and_then(|millis| millis.parse::<f64>().ok());
        let linger = linger.and_then(|millis| Duration::try_from_secs_f64(millis / 1000.0).ok()).unwrap_or(LINGER);
        let served = Arc::downgrade(&shared);
        let thread = std::thread::Builder::new().name("kafka-publisher".to_owned());
        thread.spawn(move || serve(&served, &inbox, linger)).map_err(Fault::transient)?;
        Ok(Self { shared, commands })
    }

    pub fn publisher(&self) -> &Publisher {
        &self.shared.publisher
    }

    pub fn send(&self, topic: &str, messages: Messages) -> Result<(), Fault> {
        // This lookup may fail in an outage, so it is done before the hand-over: the thread cannot return the messages.
        self.publisher().key_partitions(topic, &messages)?;
        self.shared.held_bytes.fetch_add(messages.size(), Relaxed);
        self.commands.send(Command::Send(topic.to_owned(), messages)).map_err(ended)?;
        self.publisher().check()
    }

    pub fn is_full(&self) -> bool {
        self.shared.held_bytes.load(Relaxed) > HELD_BYTES || self.publisher().is_full()
    }

    /// Waits until the brokers have all that was sent before, or have taken nothing for a few seconds.
    pub fn flush(&self) -> Result<(), Fault> {
        let (reply, outcome) = mpsc::channel();
        self.commands.send(Command::Flush(reply)).map_err(ended)?;
        outcome.recv().map_err(ended)?
    }
}

fn ended(_: impl std::error::Error) -> Fault {
    Fault::Transient(message!("kafka-publisher-ended"))
}

/// The sending thread: gathers messages into batches and sends them.
/// Those still waiting when the publisher is dropped are never sent.
fn serve(shared: &Weak<Shared>, inbox: &Receiver<Command>, linger: Duration) {
    let mut due = Instant::now();
    while let Ok(first) = inbox.recv()
        && let Some(shared) = shared.upgrade()
    {
        let (mut next, mut gathered, mut bytes) = (Some(first), Vec::new(), 0);
        while let Some(Command::Send(topic, messages)) = next {
            bytes += messages.size();
            gathered.push((topic, messages));
            let has_room = bytes < REQUEST_BYTES / 2;
            next = has_room.then(|| inbox.recv_timeout(due.saturating_duration_since(Instant::now())).ok()).flatten();
        }
        // The error can be ignored: the publisher remembers a refusal, and fails every later call with it.
        shared.publisher.send_all(&Vec::from_iter(gathered.iter().map(|(topic, run)| (topic.as_str(), run)))).ok();
        shared.held_bytes.fetch_sub(bytes, Relaxed);
        due = Instant::now() + linger;
        match next {
            Some(Command::Flush(reply)) => _ = reply.send(shared.publisher.flush()),
            _ => _ = shared.publisher.await_batch(),
        }
    }
}
