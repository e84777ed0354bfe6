//! `lookup`: fields from a store, through a cache. A batch waits until all its keys are answered, so the
//! order is kept and an outage is backpressure.

mod cache;

use std::{collections::VecDeque, ops::Range, sync::Arc};

use foldhash::HashMap;
use weir_columns::{Builder, Cell};
use weir_expr::Failures;
use weir_formats::{Converter, Raw, value_of};
use weir_model::{
    engine::{LookupStore, Reply},
    fault::Fault,
    message::{Message, message},
    problem::Problem,
    time::Millis,
    topology::{Field, Lookup},
    value::{Column, Type},
};
use weir_plan::{Changes, Edge, Vertex};

use self::cache::{Answer, Cache};
use super::{Operator, Step, make, throttle::RateLimiter};
use crate::{
    batch::Batch,
    route::Route,
    runtime::{Context, Count, Side, backoff},
    state::{Key, Keys, decode, encode, has_null},
};

const MAX_BACKOFF: Millis = 5000;

pub fn step(lookup: &weir_plan::Lookup, vertex: &Vertex, input: &Edge) -> Step {
    let (weir_plan::Lookup { options, key }, edge) = (lookup.clone(), input.clone());
    let limiter = options.rate.map(|rate| RateLimiter::new(rate.into()));
    let make = make(move |setup| {
        let field = |(name, field): (&String, &Field)| {
            Ok((Column { name: name.clone(), kind: field.kind }, Converter::new(field, edge.zone)?))
        };
        let fields: Vec<_> = options.fields.iter().map(field).collect::<Result<_, Problem>>().map_err(Fault::from)?;
        Ok(Enricher {
            store: setup
                .store
                .ok_or_else(|| Fault::Permanent(message!("connection-not-given", connection = options.connection)))?,
            key_types: edge.select(&key).iter().map(|column| column.kind).collect(),
            key: key.clone(),
            builders: fields.iter().map(|(column, _)| Builder::new(column.kind, edge.zone)).collect(),
            fields,
            cache: Cache::new(options.cache.size as usize),
            options: options.clone(),
            limiter: limiter.clone(),
            upserts: edge.changes == Changes::Upserts,
            held: VecDeque::new(),
            failures: 0,
            retry_at: Millis::MIN,
            watermark: Millis::MIN,
        })
    });
    // The lookup gets a stage of its own, so that the source goes on reading while the lookup waits for the store.
    let is_left_to_planner = vertex.parallelism.is_none() && vertex.grouping.is_none();
    let are_read = input.has_read_rows() && input.producers.is_empty() && !input.is_changing();
    Step { routes: Vec::from_iter((is_left_to_planner && are_read).then_some(Route::Partition)), make }
}

/// A batch, and what is known of its rows so far.
struct Waiting {
    batch: Batch,
    answers: Answers,
    /// The keys still to ask for, each with its rows.
    missing: Vec<(Key, Vec<usize>)>,
}

/// The answers for a batch's rows. A row without one gets nulls.
struct Answers {
    fields: Vec<u8>,
    /// The range of `fields` that holds each row's encoded answer.
    spans: Vec<Range<usize>>,
    failures: Failures,
}

impl Answers {
    #[inline]
    fn set(&mut self, row: usize, answer: &Answer) {
        match answer {
            Ok(fields) => {
                self.spans[row] = self.fields.len()..self.fields.len() + fields.len();
                self.fields.extend_from_slice(fields);
            }
            Err(cause) => _ = self.failures.insert(row, Message::clone(cause)),
        }
    }
}

struct Enricher {
    store: Arc<dyn LookupStore>,
    options: Lookup,
    key: Vec<usize>,
    key_types: Vec<Type>,
    fields: Vec<(Column, Converter)>,
    builders: Vec<Builder>,
    cache: Cache,
    limiter: Option<RateLimiter>,
    upserts: bool,
    held: VecDeque<Waiting>,
    failures: u32,
    retry_at: Millis,
    watermark: Millis,
}

impl Operator for Enricher {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let mut answers = Answers { fields: Vec::new(), spans: vec![0..0; batch.rows()], failures: Failures::new() };
        let mut missing = HashMap::<Key, Vec<usize>>::default();
        if !batch.is_deletes() {
            let (keys, mut hits) = (Keys::of(&batch.cells(&self.key), batch.rows()), 0);
            self.cache.warm(&keys);
            for (row, key) in keys.iter().enumerate() {
                // A retraction is not looked up. The next operator, `recall`, gives it the fields that the row had.
                if batch.weight(row) < 0 {
                    continue;
                }
                match self.cache.get(key, context.now).map(|answer| answers.set(row, answer)) {
                    Some(()) => hits += 1,
                    None if has_null(key) => {}
                    None => missing.entry(Key::from_slice(key)).or_default().push(row),
                }
            }
            context.count(Count::CacheHits, hits + missing.values().map(|rows| rows.len() - 1).sum::<usize>());
            context.count(Count::CacheMisses, missing.len());
        }
        self.held.push_back(Waiting { batch, answers, missing: missing.into_iter().collect() });
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        while let Some(mut waiting) = self.held.pop_front() {
            if let Some(later) = self.ask(&mut waiting, context)? {
                self.held.push_front(waiting);
                context.hold_until(later);
                return Ok(self.watermark);
            }
            self.enrich(waiting, context);
        }
        self.cache.shrink_to(context.memory_share as usize);
        context.report_size(self.cache.size());
        self.watermark = watermark;
        Ok(watermark)
    }
}

impl Enricher {
    /// Asks the store for the missing keys. Gives the time at which to go on, if some are still missing.
    fn ask(&mut self, waiting: &mut Waiting, context: &mut Context) -> Result<Option<Millis>, Fault> {
        while !waiting.missing.is_empty() {
            if self.retry_at > context.now {
                context.give_up_if_stopping();
                return Ok(Some(self.retry_at));
            }
            let count = match self
                .limiter
                .as_ref()
                .map_or(Ok(waiting.missing.len()), |limiter| limiter.take(waiting.missing.len(), context.now))
            {
                Ok(count) => count,
                Err(later) => return Ok(Some(later)),
            };
            let values = |(key, _): &(Key, _)| {
                decode(key).zip(&self.key_types).map(|(cell, kind)| value_of(cell, *kind)).collect()
            };
            let replies = self.store.fetch(&waiting.missing[..count].iter().map(values).collect::<Vec<_>>());
            let missing_before = waiting.missing.len();
            let fault = replies.map_or_else(Some, |replies| self.take_replies(replies, waiting, context.now));
            let answered = missing_before - waiting.missing.len();
            context.count(Count::Errors, fault.iter().len());
            match fault {
                Some(fault) if !fault.is_transient() => return Err(fault),
                Some(fault) if answered == 0 => {
                    if self.options.retries.is_some_and(|retries| self.failures >= retries) {
                        return Err(fault);
                    }
                    context.warn(Some(vec![message!("waiting-for-store", fault)]));
                    self.retry_at = context.now + backoff(self.failures, MAX_BACKOFF);
                    self.failures += 1;
                }
                _ => {
                    if std::mem::take(&mut self.failures) > 0 {
                        context.warn(None);
                    }
                    // The store answered only some keys. Return, so that the task can read the clock and notice a stop.
                    if answered < count {
                        context.give_up_if_stopping();
                        return Ok(Some(context.now));
                    }
                }
            }
        }
        Ok(None)
    }

    /// Takes the replies to the first missing keys, and gives the worst fault among them. A key that failed is asked
    /// for again after all others.
    fn take_replies(&mut self, replies: Vec<Reply>, waiting: &mut Waiting, now: Millis) -> Option<Fault> {
        let (mut failed, mut faults) = (Vec::new(), Vec::new());
        for ((key, rows), reply) in waiting.missing.drain(..replies.len()).zip(replies) {
            if let Reply::Failed(fault) = reply {
                failed.push((key, rows));
                faults.push(fault);
            } else {
                let answer = self.remember(key, reply, now);
                rows.into_iter().for_each(|row| waiting.answers.set(row, &answer));
            }
        }
        waiting.missing.extend(failed);
        faults.into_iter().min_by_key(Fault::is_transient)
    }

    fn remember(&mut self, key: Key, reply: Reply, now: Millis) -> Answer {
        let found = if let Reply::Found(found) = &reply { Some(found) } else { None };
        let ttl = if found.is_some() { self.options.cache.ttl } else { self.options.cache.miss_ttl };
        let mut encoded = Vec::new();
        let mut fields = found.into_iter().flatten().zip(&mut self.fields);
        let converted = fields.try_for_each(|(text, (column, converter))| {
            let raw = text.as_ref().map_or(Raw::Null, |text| Raw::Text(text.as_bytes()));
            let cell = converter.value(raw).map_err(|cause| message!("in-store-value", cause, name = column.name))?;
            encode(cell, &mut encoded);
            Ok::<_, Message>(())
        });
        let answer: Answer = match reply {
            Reply::Refused(reason) => Err(message!("store-refuses-key", reason).into()),
            _ => converted.map(|()| Key::from_slice(&encoded)).map_err(Box::new),
        };
        self.cache.put(&key, &answer, now + ttl.0);
        answer
    }

    fn enrich(&mut self, Waiting { mut batch, answers, .. }: Waiting, context: &mut Context) {
        if batch.is_deletes() {
            return context.emit(0, batch);
        }
        for span in answers.spans {
            let mut cells = decode(&answers.fields[span]);
            self.builders.iter_mut().for_each(|builder| builder.push(cells.next().unwrap_or(Cell::Null)));
        }
        let sound = context.set_errors_aside(&batch, Side::Input, answers.failures);
        batch.columns.extend(self.builders.iter_mut().map(Builder::finish));
        context.emit_sound(batch, sound, self.upserts);
    }
}
