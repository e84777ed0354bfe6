//! Delivers one partition, in order. Its position moves only past records that the store has taken or
//! that are stored as dead letters, and a letter is stored before any later record is written.

use std::{
    collections::HashMap,
    convert::Infallible,
    num::NonZeroU32,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
};

use weir_connectors::targets::{self, Failure, Row};
use weir_model::{fault::Fault, records::Message};
use weir_store::delivery::Refusal;

use super::{
    TICK, pauses,
    session::{Outlet, Session},
    versions::drop_outdated,
};
use crate::{
    Error, Result, blocking,
    delivery::{
        feed::{Cursor, Records},
        rows::{Converted, Converter},
    },
};

/// The batches that a lane writes before it lets another have its connection.
const BATCHES_A_TURN: usize = 8;
const RETRIES_A_BATCH: usize = 100;

pub(super) struct Lane<'a> {
    session: &'a Session,
    partition: u32,
    converter: parking_lot::Mutex<Option<Converter>>,
    /// Whether it may have dead letters that a later record would supersede.
    has_letters: AtomicBool,
}

/// Records, with what became of them.
struct Batch<'a> {
    outlet: &'a Outlet,
    records: Records,
    converted: Vec<Converted>,
}

/// Why a lane ends.
enum End {
    SessionOver,
    Failed(Error),
}

impl<E: Into<Error>> From<E> for End {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}

impl<'a> Lane<'a> {
    /// Ends the session with itself, and says whether it went well.
    pub async fn run(session: Arc<Session>, partition: u32, position: i64) -> bool {
        let lane = Lane { session: &session, partition, converter: Default::default(), has_letters: true.into() };
        let _ending = session.over.drop_guard_ref();
        let Err(end) = lane.follow(position).await;
        if let End::Failed(error) = &end {
            session.held.trouble(Some(partition), Some(error.clone().into()));
        }
        matches!(end, End::SessionOver)
    }

    async fn follow(&self, mut position: i64) -> Result<Infallible, End> {
        let (session, held) = (self.session, &self.session.held);
        self.retry_letters().await?;
        let mut cursor = session.feed.cursor(self.partition, position).await?;
        loop {
            let turn = self.unless_over(session.turns.acquire()).await?;
            let mut next = self.read(&mut cursor).await?;
            let mut idle = true;
            for round in 1..=BATCHES_A_TURN {
                let end = cursor.position;
                if end == position {
                    break;
                }
                let ahead = async { if round < BATCHES_A_TURN { self.read(&mut cursor).await } else { Ok(None) } };
                let write = async {
                    let delivered = match next {
                        Some(batch) => self.deliver(batch, None).await?,
                        None => 0,
                    };
                    held.control.store.advance(&held.round, self.partition, end, delivered).await?;
                    let mut gauge = held.gauge.lock();
                    gauge.progress.delivered += delivered;
                    gauge.partition(self.partition).offset = end;
                    Ok::<_, End>(())
                };
                let (written, read) = tokio::join!(write, ahead);
                written?;
                (position, idle) = (end, false);
                self.untroubled();
                next = read?;
            }
            drop(turn);
            if idle {
                let caught_up = held.gauge.lock().ends.get(self.partition as usize).is_none_or(|end| *end <= position);
                if caught_up {
                    self.untroubled();
                    held.news.notify_one();
                }
                self.unless_over(cursor.more()).await?;
            }
        }
    }

    async fn unless_over<T>(&self, wait: impl Future<Output = T>) -> Result<T, End> {
        self.session.over.run_until_cancelled(wait).await.ok_or(End::SessionOver)
    }

    fn untroubled(&self) {
        self.session.held.trouble(Some(self.partition), None);
    }

    async fn read(&self, cursor: &mut Cursor) -> Result<Option<Batch<'a>>, End> {
        let records = self.unless_over(cursor.take(self.session.batch_rows)).await??;
        if records.offsets.is_empty() {
            return Ok(None);
        }
        self.session
            .held
            .gauge
            .lock()
            .partition(self.partition)
            .arrival
            .get_or_insert(records.arrival.unwrap_or_default());
        self.convert(records).await.map(Some)
    }

    async fn convert(&self, records: Records) -> Result<Batch<'a>, End> {
        let (session, held) = (self.session, self.session.held.clone());
        let outlet = self.unless_over(session.outlet_for(&records.messages)).await??.ok_or(End::SessionOver)?;
        let converter = self.converter.lock().take().ok_or_else(|| outlet.schema.clone());
        let convert = move || {
            let mut converter =
                converter.or_else(|schema| Converter::new(&*held.control.toolkit, &held.saved.mapping, &schema))?;
            Ok::<_, Error>((converter.convert(&records), converter, records))
        };
        let (converted, converter, records) = blocking(convert).await??;
        *self.converter.lock() = Some(converter);
        Ok(Batch { outlet, records, converted })
    }

    /// Delivers the dead letters that wait for a retry, but for those that a later record has superseded.
    async fn retry_letters(&self) -> Result<(), End> {
        let (held, limit) = (&self.session.held, self.session.batch_rows.min(RETRIES_A_BATCH));
        loop {
            let _turn = self.unless_over(self.session.turns.acquire()).await?;
            let letters = held.control.store.next_retries(&held.saved.name, self.partition, limit).await?;
            let Some(ticket) = letters.first().and_then(|letter| letter.ticket) else { return Ok(()) };
            let mut records = Records::default();
            for letter in letters.iter().filter(|letter| !letter.superseded) {
                records.push(
                    Message { key: letter.key.as_deref(), value: letter.value.as_deref() },
                    letter.offset,
                    letter.at,
                );
            }
            let delivered = self.deliver(self.convert(records).await?, Some(ticket)).await?;
            let ids: Vec<i64> = letters.iter().map(|letter| letter.id).collect();
            held.control.store.finish_retries(&held.round, self.partition, ticket, &ids, delivered).await?;
            held.gauge.lock().progress.delivered += delivered;
        }
    }

    /// Gives the number of records that were not set aside.
    async fn deliver(
        &self,
        Batch { outlet, records, mut converted }: Batch<'_>,
        ticket: Option<i64>,
    ) -> Result<u64, End> {
        let (session, held) = (self.session, &self.session.held);
        held.gauge.lock().partition(self.partition).arrival = records.arrival;
        if let Some((limiter, count)) = session.limiter.as_ref().zip(NonZeroU32::new(converted.len() as u32)) {
            self.unless_over(limiter.until_n_ready(count)).await?.map_err(Error::internal)?;
        }
        let _comparing = match held.saved.mapping.latest_by {
            Some(_) => {
                let comparing = self.unless_over(session.comparing.lock()).await?;
                drop_outdated(held, &mut converted).await?;
                Some(comparing)
            }
            None => None,
        };
        let stamps: Vec<(i64, i64)> =
            converted.iter().filter_map(|it| Some((it.identity?, records.offsets[it.index]))).collect();
        if !stamps.is_empty() && self.has_letters.load(Relaxed) {
            self.has_letters.store(held.control.store.supersede(&held.round, self.partition, &stamps).await?, Relaxed);
        }
        let mut letters = Letters { lane: self, records: &records, stamps, lookup: None, count: 0 };
        let (mut rows, mut origins, mut unfit) = (Vec::with_capacity(converted.len()), Vec::new(), Vec::new());
        for Converted { index, identity, row, .. } in converted {
            match row {
                Ok(row) => {
                    rows.push(row);
                    origins.push((index, identity));
                }
                Err(reason) => unfit.push(((index, identity), reason)),
            }
        }
        letters.add(unfit).await?;
        let mut parts = Vec::from_iter((!rows.is_empty()).then_some(0..rows.len()));
        while let Some(part) = parts.pop() {
            let middle = part.start + part.len() / 2;
            match self.write(outlet, &rows[part.clone()], ticket).await? {
                None => {}
                Some(reason) if part.len() == 1 => letters.add(vec![(origins[part.start], reason)]).await?,
                Some(_) => parts.extend([middle..part.end, part.start..middle]),
            }
        }
        Ok((records.offsets.len() - letters.count) as u64)
    }

    /// Tries for as long as the store is out of reach. Gives its reason if it refuses the rows.
    async fn write(&self, outlet: &Outlet, rows: &[Row], ticket: Option<i64>) -> Result<Option<String>, End> {
        let (held, partition) = (&self.session.held, self.partition);
        let generation = ticket.unwrap_or(held.saved.generation);
        let lane = targets::Lane { mapping: &held.saved.uid, partition, retry: ticket.is_some(), generation };
        let mut pauses = pauses().enumerate();
        loop {
            match outlet.target.write(&outlet.shape, lane, rows).await {
                Ok(()) => return Ok(None),
                Err(Failure::Refused(reason)) => return Ok(Some(reason)),
                Err(Failure::Fault(fault @ Fault::Permanent(_))) => return Err(fault.into()),
                Err(Failure::Fault(fault)) => {
                    let (attempt, pause) = pauses.next().unwrap_or((1, TICK));
                    // One deadlock or dropped connection is not worth telling.
                    if attempt > 0 {
                        held.trouble(Some(partition), Some(fault));
                    }
                    self.unless_over(tokio::time::sleep(pause)).await?;
                }
            }
        }
    }
}

/// The dead letters of one batch.
struct Letters<'a> {
    lane: &'a Lane<'a>,
    records: &'a Records,
    /// The identity and offset of each record.
    stamps: Vec<(i64, i64)>,
    /// The messages, and the last offset of each identity. Made for the first letter.
    lookup: Option<(Vec<Message<'a>>, HashMap<i64, i64>)>,
    count: usize,
}

/// A record's index in its batch, and its identity.
type Origin = (usize, Option<i64>);

impl Letters<'_> {
    async fn add(&mut self, refused: Vec<(Origin, String)>) -> Result<()> {
        if refused.is_empty() {
            return Ok(());
        }
        let (records, held) = (self.records, &self.lane.session.held);
        let (messages, last) = self
            .lookup
            .get_or_insert_with(|| (records.messages.iter().collect(), self.stamps.iter().copied().collect()));
        let refusal = |((index, identity), message): (Origin, String)| {
            let (offset, Message { key, value }) = (records.offsets[index], messages[index]);
            let superseded = identity.is_some_and(|identity| last.get(&identity) > Some(&offset));
            Refusal { offset, message, key, value, identity, superseded }
        };
        let refusals: Vec<_> = refused.into_iter().map(refusal).collect();
        let added = held.control.store.refuse(&held.round, self.lane.partition, &refusals).await?;
        held.gauge.lock().progress.refused += added;
        self.lane.has_letters.store(true, Relaxed);
        self.count += refusals.len();
        Ok(())
    }
}
