//! Turns a partition's Avro and Protobuf into JSON as it is read.
//!
//! A message whose schema has yet to come from the registry is held back, with all that follow it. So an outage of the
//! registry delays records, and spoils none.

use std::{
    collections::VecDeque,
    sync::Arc,
    task::{Poll, Waker, ready},
};

use weir_model::{
    message::{self, message},
    records::{Headers, MAX_RECORD_BYTES, Message, unreadable},
    time::Millis,
};
use weir_schemas::{Schema, frame};

use super::{
    native::{Fetched, LazyHeaders},
    registry::{Registered, SchemaCache},
};

/// How a topic's messages are to be read.
#[derive(Clone, Default)]
pub struct Schemas {
    /// The registry's schemas, for keys and values in Confluent's framing, which begins with a schema id.
    pub registered: Option<Arc<SchemaCache>>,
    /// A fixed schema for all values, which then carry no schema id.
    pub given: Option<Arc<Schema>>,
    /// Whether a value without a schema id or a `given` schema is an error, unless it is JSON.
    /// Else it passes unchanged.
    pub is_binary: bool,
}

struct HeldMessage {
    key: Option<Vec<u8>>,
    value: Option<Vec<u8>>,
    headers: Headers,
    offset: i64,
    arrival: Option<Millis>,
}

/// Decodes one partition's messages in order, and holds back those whose schema has not come yet.
pub struct Decoder {
    schemas: Schemas,
    waker: Waker,
    held: VecDeque<HeldMessage>,
    /// How much more JSON the present poll may give.
    room: usize,
    key: Vec<u8>,
    value: Vec<u8>,
}

impl Decoder {
    /// `None` if messages are left as they are.
    pub fn new(schemas: Schemas, waker: Waker) -> Option<Self> {
        let is_needed = schemas.registered.is_some() || schemas.given.is_some();
        is_needed.then(|| Self { schemas, waker, held: VecDeque::new(), room: 0, key: Vec::new(), value: Vec::new() })
    }

    /// The offset of the first message that is held back.
    pub fn held_from(&self) -> Option<i64> {
        self.held.front().map(|held| held.offset)
    }

    /// Begins a poll with up to `limit` of the messages that were held back.
    pub fn release(&mut self, limit: usize, visit: &mut impl FnMut(Fetched<'_>)) {
        self.room = MAX_RECORD_BYTES;
        for _ in 0..limit {
            let Some(held) = self.held.pop_front() else { return };
            let message = Message { key: held.key.as_deref(), value: held.value.as_deref() };
            let fetched = Fetched {
                message,
                headers: LazyHeaders::Copied(&held.headers),
                offset: held.offset,
                arrival: held.arrival,
            };
            if self.pass(fetched, visit).is_pending() {
                self.held.push_front(held);
                return;
            }
        }
    }

    /// Hands the message over as JSON, or holds it back.
    pub fn take(&mut self, fetched: Fetched<'_>, visit: &mut impl FnMut(Fetched<'_>)) {
        if !self.held.is_empty() || self.pass(fetched, visit).is_pending() {
            let Fetched { message: Message { key, value }, headers, offset, arrival } = fetched;
            let (key, value) = (key.map(<[u8]>::to_vec), value.map(<[u8]>::to_vec));
            self.held.push_back(HeldMessage { key, value, headers: headers.to_vec(), offset, arrival });
        }
    }

    fn pass(&mut self, fetched: Fetched<'_>, visit: &mut impl FnMut(Fetched<'_>)) -> Poll<()> {
        if self.room == 0 {
            return Poll::Pending;
        }
        let Message { mut key, mut value } = fetched.message;
        let Self { schemas, waker, .. } = self;
        // A key may look framed by chance, so a key that fails to decode stays as it is.
        if let Some(bytes) = key.filter(|_| value.is_none_or(|value| frame(value).is_some()))
            && let Outcome::Decoded = ready!(schemas.unframe(bytes, waker, &mut self.key))
        {
            if let Ok(text) = serde_json::from_slice::<String>(&self.key) {
                self.key = text.into_bytes();
            }
            key = Some(&self.key);
        }
        if let Some(bytes) = value
            && let outcome = ready!(schemas.decode_value(bytes, waker, &mut self.value))
            && !matches!(outcome, Outcome::Unchanged)
        {
            if let Outcome::Unreadable(cause) = outcome {
                self.value = unreadable(&cause, bytes);
            }
            self.room = self.room.saturating_sub(self.value.len());
            value = Some(&self.value);
        }
        visit(Fetched { message: Message { key, value }, ..fetched });
        Poll::Ready(())
    }
}

/// What became of a key's or a value's bytes.
enum Outcome {
    /// They are not Avro or Protobuf, and are passed on as they are.
    Unchanged,
    /// Their JSON is in the buffer.
    Decoded,
    Unreadable(message::Message),
}

impl Schemas {
    fn decode_value(&self, bytes: &[u8], waker: &Waker, out: &mut Vec<u8>) -> Poll<Outcome> {
        if let Some(schema) = &self.given {
            out.clear();
            return Poll::Ready(match (schema.decode(bytes, out), frame(bytes)) {
                (Ok(()), _) => Outcome::Decoded,
                (Err(cause), Some(_)) => Outcome::Unreadable(cause.and(message!("leave-schema-to-registry"))),
                (Err(cause), None) => Outcome::Unreadable(cause),
            });
        }
        // A topic may have held JSON before its writer changed formats.
        let is_bad = self.is_binary && !bytes.starts_with(b"{");
        Poll::Ready(match ready!(self.unframe(bytes, waker, out)) {
            Outcome::Unchanged if is_bad => Outcome::Unreadable(message!("record-without-schema-id")),
            outcome => outcome,
        })
    }

    fn unframe(&self, bytes: &[u8], waker: &Waker, out: &mut Vec<u8>) -> Poll<Outcome> {
        let Some((cache, (id, rest))) = self.registered.as_ref().zip(frame(bytes)) else {
            return Poll::Ready(Outcome::Unchanged);
        };
        out.clear();
        let outcome = match ready!(cache.get(id, waker)) {
            Registered::Binary(schema) => schema.decode_framed(rest, out),
            Registered::Json => {
                out.extend_from_slice(rest);
                Ok(())
            }
            Registered::Unusable(cause) => Err(cause),
        };
        Poll::Ready(match outcome {
            Ok(()) => Outcome::Decoded,
            Err(cause) => Outcome::Unreadable(message!("by-schema", id, cause)),
        })
    }
}
