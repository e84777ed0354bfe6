//! What the readers of one topic share, and the thread that watches the topic: whether it is there, is still the same,
//! and has grown.

use std::{
    collections::{HashMap, hash_map::Entry},
    ops::Range,
    sync::{
        Arc, Weak,
        mpsc::{self, RecvTimeoutError},
    },
    task::Waker,
    time::Duration,
};

use parking_lot::Mutex;
use rdkafka::{
    Offset,
    consumer::{BaseConsumer, Consumer},
    error::RDKafkaErrorCode as Code,
};
use weir_model::{
    connection::Connection,
    engine::{Watch, is_same_stream},
    fault::Fault,
    message::message,
    time::{Millis, now},
};

use super::{
    beginnings::Beginnings,
    client::{Listener, dispose, listen},
    decoding::Schemas,
    fetching::{FEW_PARTITIONS, FetchProfile, Fetching},
    inflation::Inflation,
    native,
    offsets::offsets,
    registry::{Registry, SchemaCache},
};

const WATCH_MISSING_EVERY: Duration = Duration::from_millis(250);

/// What the brokers last said.
pub(super) struct TopicState {
    /// Its identity. Empty until the topic has been seen, and never that of a later topic.
    pub id: String,
    /// Each partition's first offset, and the first that is not committed.
    pub spans: Vec<Range<i64>>,
    pub watch: Watch,
    pub trouble: Option<Fault>,
    /// The topic that was being read is no more.
    pub gone: bool,
    pub wakers: HashMap<u32, Waker>,
    /// What readers are opened with.
    pub schemas: Schemas,
    inflation: Inflation,
}

/// A topic's consumers and its state.
pub(super) struct SharedTopic {
    pub name: String,
    pub fetching: Fetching,
    /// Has the patient profile, and also asks for metadata. The others are made when a partition first needs them.
    pub consumer: Arc<BaseConsumer<Listener>>,
    others: Mutex<HashMap<FetchProfile, Arc<BaseConsumer<Listener>>>>,
    /// The consumer of [`Self::is_current`], made on first use.
    /// It reads no partition, so its requests never wait behind a fetch.
    checker: Mutex<Option<(Arc<BaseConsumer<Listener>>, Beginnings)>>,
    pub state: Mutex<TopicState>,
    /// The watcher ends when this is dropped.
    _alive: mpsc::Sender<()>,
}

impl SharedTopic {
    /// Looks at the topic and begins to watch it. Also gives where each partition ends now.
    pub fn open(connection: &Connection, name: &str, group: Option<String>) -> Result<(Arc<Self>, Vec<i64>), Fault> {
        let schemas = Schemas { registered: Registry::of(connection)?.map(SchemaCache::new), ..Schemas::default() };
        let mut fetching = Fetching { connection: connection.clone(), group, partitions: FEW_PARTITIONS };
        let mut consumer = fetching.consumer(FetchProfile::Patient)?;
        let unbroken = Watch::starting(now());
        let mut beginnings = Beginnings::new(connection, name);
        let (id, spans) = match look(&consumer, name, &mut beginnings) {
            Ok(found) => found.unwrap_or_default(),
            Err(fault) => {
                dispose(consumer);
                return Err(fault);
            }
        };
        if spans.len() > FEW_PARTITIONS {
            fetching.partitions = spans.len();
            dispose(std::mem::replace(&mut consumer, fetching.consumer(FetchProfile::Patient)?));
        }
        let present_ends = spans.iter().map(|span| span.end).collect();
        let (consumer, (alive, dropped)) = (Arc::new(consumer), mpsc::channel());
        let (wakers, inflation) = Default::default();
        let state = Mutex::new(TopicState {
            id,
            spans,
            schemas,
            watch: unbroken,
            trouble: None,
            gone: false,
            wakers,
            inflation,
        });
        let shared = Arc::new(Self {
            name: name.to_owned(),
            fetching,
            consumer: consumer.clone(),
            others: Mutex::default(),
            checker: Mutex::default(),
            state,
            _alive: alive,
        });
        let watched = Arc::downgrade(&shared);
        let watcher = std::thread::Builder::new().name("kafka-topic".to_owned());
        watcher.spawn(move || watch(&watched, &dropped, consumer, beginnings)).map_err(Fault::transient)?;
        Ok((shared, present_ends))
    }

    pub fn consumer_for(&self, profile: FetchProfile) -> Result<Arc<BaseConsumer<Listener>>, Fault> {
        Ok(match self.others.lock().entry(profile) {
            _ if profile == FetchProfile::Patient => self.consumer.clone(),
            Entry::Occupied(known) => known.get().clone(),
            Entry::Vacant(place) => place.insert(Arc::new(self.fetching.consumer(profile)?)).clone(),
        })
    }

    /// Asks the brokers whether the name still stands for this topic. The watcher may be a second behind.
    pub fn is_current(&self) -> Result<bool, Fault> {
        let (consumer, mut beginnings) = match &mut *self.checker.lock() {
            Some(checker) => checker.clone(),
            none => {
                let consumer = Arc::new(self.fetching.consumer(FetchProfile::Patient)?);
                none.insert((consumer, Beginnings::new(&self.fetching.connection, &self.name))).clone()
            }
        };
        let describe = |timeout| native::describe(consumer.client(), &self.name, timeout);
        let id = match consumer.context().ask(|| listen(&consumer), describe)?.map(|found| found.id) {
            None => String::new(),
            Some(Some(id)) => id,
            Some(None) => look(&consumer, &self.name, &mut beginnings)?.unwrap_or_default().0,
        };
        *self.checker.lock() = Some((consumer, beginnings));
        let state = self.state.lock();
        Ok(!state.gone && state.id.is_empty() == id.is_empty() && is_same_stream(&state.id, &id))
    }

    /// Hears what all consumers report, and learns from it how the records inflate.
    fn listen(&self) {
        let others = Vec::from_iter(self.others.lock().values().cloned());
        others.iter().for_each(|consumer| listen(consumer));
        for consumer in others.iter().chain([&self.consumer]) {
            let ([before, now], inflation) =
                (&mut *consumer.context().received.lock(), &mut self.state.lock().inflation);
            *inflation = inflation.after(std::mem::replace(before, *now), *now);
        }
    }
}

impl Drop for SharedTopic {
    fn drop(&mut self) {
        self.others.get_mut().drain().for_each(dispose);
        self.checker.get_mut().take().into_iter().for_each(dispose);
    }
}

type Found = (String, Vec<Range<i64>>);

/// The topic's identity and each partition's span, if it exists.
fn look(consumer: &BaseConsumer<Listener>, topic: &str, beginnings: &mut Beginnings) -> Result<Option<Found>, Fault> {
    let question = |timeout| {
        let Some(found) = native::describe(consumer.client(), topic, timeout)? else { return Ok(None) };
        let firsts = offsets(consumer, topic, found.partitions, Offset::Beginning, timeout)?;
        let ends = offsets(consumer, topic, found.partitions, Offset::End, timeout)?;
        let spans: Option<_> = firsts.into_iter().zip(ends).map(|(first, end)| Some(first?..end?)).collect();
        Ok(Some((found.id, spans.ok_or(Code::LeaderNotAvailable)?)))
    };
    let Some((id, spans)): Option<(_, Vec<_>)> = consumer.context().ask(|| listen(consumer), question)? else {
        return Ok(None);
    };
    Ok(Some((id.map_or_else(|| beginnings.identity(consumer, &spans), Ok)?, spans)))
}

/// Keeps the state up to date. It drops the consumer last, since that blocks while the brokers are down.
fn watch(
    shared: &Weak<SharedTopic>,
    dropped: &mpsc::Receiver<()>,
    consumer: Arc<BaseConsumer<Listener>>,
    mut beginnings: Beginnings,
) {
    let next = || shared.upgrade().map(|shared| (shared.name.clone(), shared.state.lock().id.is_empty()));
    while let Some((name, missing)) = next()
        && dropped.recv_timeout(if missing { WATCH_MISSING_EVERY } else { Watch::EVERY })
            == Err(RecvTimeoutError::Timeout)
    {
        let (asked_at, found) = (now(), look(&consumer, &name, &mut beginnings));
        if let Some(shared) = shared.upgrade() {
            shared.state.lock().update(found, asked_at);
            shared.listen();
        }
    }
    while Arc::strong_count(&consumer) > 1 {
        std::thread::sleep(Duration::from_millis(10));
    }
}

impl TopicState {
    /// Why the brokers or the registry cannot be reached.
    pub fn trouble(&self) -> Option<Fault> {
        self.trouble.clone().or_else(|| self.schemas.registered.as_ref()?.trouble())
    }

    /// The profile for a partition that is read at `position`, unless it is busy.
    pub fn profile(&self, partition: u32, position: i64) -> FetchProfile {
        FetchProfile::of(self.inflation, self.spans.get(partition as usize).map_or(0, |span| span.end - position))
    }

    fn update(&mut self, found: Result<Option<Found>, Fault>, asked_at: Millis) {
        self.trouble = match found {
            Ok(Some((id, spans))) if !self.gone && is_same_stream(&self.id, &id) => {
                // A broker that is behind on metadata may know fewer partitions.
                let kept = self.spans.iter().skip(spans.len()).cloned();
                (self.id, self.spans) = (id, spans.into_iter().chain(kept).collect());
                None
            }
            Ok(Some(_)) => {
                self.gone = true;
                None
            }
            // A broker that has just started also reports no such topic. Only a new identity proves that it is gone.
            Ok(None) if !self.id.is_empty() => Some(Fault::Transient(message!("topic-gone"))),
            Ok(None) => None,
            Err(fault) => Some(fault),
        };
        if self.trouble.is_none() {
            self.watch.extend(asked_at);
        }
        self.wakers.values().for_each(Waker::wake_by_ref);
    }
}
