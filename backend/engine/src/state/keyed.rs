//! State by key, which journals, rescales, expires and measures itself.
//!
//! Each key has a sorted map of bytes and one timer. An operator keeps several collections under a key by giving
//! their entries' names different prefixes. That is all that an operator sees, and it is also what an embedded
//! store on disk offers, so such a store can later stand behind these methods.

use std::collections::{BTreeMap, HashMap};

use foldhash::fast::RandomState;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use weir_model::{fault::Fault, time::Millis};

use super::{
    Entries, Journal, Restore, Size, State, group_of,
    sorted::{Entry, SortedMap},
};

type Key = Box<[u8]>;

pub struct KeyedState {
    slots: HashMap<Key, Slot, RandomState>,
    /// The keys to look at when the watermark reaches each time. Some may no longer be due then.
    agenda: BTreeMap<Millis, Vec<Key>>,
    keep_for: Option<Millis>,
    entries: usize,
    bytes: usize,
    pub journal: Journal,
}

#[derive(Default)]
struct Slot {
    map: SortedMap,
    times: Times,
}

#[derive(Clone, Copy, Serialize, Deserialize)]
struct Times {
    timer: Millis,
    /// The latest event time at which the key changed. Only kept under `keep_for`.
    changed: Millis,
}

impl Default for Times {
    fn default() -> Self {
        Self { timer: NEVER, changed: Millis::MIN }
    }
}

const NEVER: Millis = Millis::MAX;

/// What the journal holds. This is part of the checkpoint format.
#[derive(Serialize, Deserialize)]
enum Change<'a> {
    Put(#[serde(borrow)] &'a Bytes, #[serde(borrow)] &'a Bytes),
    Remove(#[serde(borrow)] &'a Bytes),
    Clear,
    Times(Times),
}

impl KeyedState {
    pub fn new(keep_for: Option<Millis>) -> Self {
        let (slots, agenda) = Default::default();
        Self { slots, agenda, keep_for, entries: 0, bytes: 0, journal: Journal::disabled() }
    }

    #[inline]
    pub fn get(&self, key: &[u8], name: &[u8]) -> Option<&[u8]> {
        self.slots.get(key)?.map.get(name).map(Entry::value)
    }

    /// A key's names and values in order, from the name `first` on.
    pub fn starting_at<'a>(&'a self, key: &[u8], first: &[u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let entries = self.slots.get(key).map(|slot| slot.map.starting_at(first));
        entries.into_iter().flatten().map(|entry| (entry.name(), entry.value()))
    }

    /// A key's last name below `end`, and its value.
    pub fn last_before(&self, key: &[u8], end: &[u8]) -> Option<(&[u8], &[u8])> {
        self.slots.get(key)?.map.last_before(end).map(|entry| (entry.name(), entry.value()))
    }

    pub fn keys(&self) -> impl Iterator<Item = &[u8]> {
        self.slots.keys().map(AsRef::as_ref)
    }

    pub fn put(&mut self, key: &[u8], name: &[u8], value: &[u8]) {
        self.record(key, Change::Put(Bytes::new(name), Bytes::new(value)));
        let entry = Entry::new(name, value);
        (self.entries, self.bytes) = (self.entries + 1, self.bytes + entry.bytes());
        let replaced = self.with_slot(key, |slot| slot.map.put(entry));
        self.release(replaced.iter());
    }

    /// A key that loses its last entry loses its timer too.
    pub fn remove(&mut self, key: &[u8], name: &[u8]) {
        let Some(slot) = self.slots.get_mut(key) else { return };
        let removed = slot.map.remove(name);
        // Under `keep_for` the time of its last change is still needed, in case it gets another entry.
        if slot.map.is_empty() && self.keep_for.is_none() {
            self.slots.remove(key);
            self.bytes -= slot_bytes(key);
        }
        self.release(removed.iter());
        self.record(key, Change::Remove(Bytes::new(name)));
    }

    pub fn clear(&mut self, key: &[u8]) {
        let Some(slot) = self.slots.remove(key) else { return };
        self.bytes -= slot_bytes(key);
        self.release(slot.map.starting_at(&[]));
        self.record(key, Change::Clear);
    }

    /// Makes the key due when the watermark reaches `time`, unless it is due sooner or has no state.
    pub fn set_timer(&mut self, key: &[u8], time: Millis) {
        let Some(slot) = self.slots.get_mut(key).filter(|slot| time < slot.times.timer) else { return };
        slot.times.timer = time;
        let times = slot.times;
        self.agenda.entry(time).or_default().push(key.into());
        self.record(key, Change::Times(times));
    }

    /// Notes that a key changes at this event time. Gives false, and notes nothing, if it had expired by then.
    pub fn touch(&mut self, key: &[u8], time: Millis) -> bool {
        let before = self.with_slot(key, |slot| slot.times);
        if before.changed != Millis::MIN && time >= self.expiry(before) {
            return false;
        }
        if time > before.changed {
            let times = Times { changed: time, ..before };
            self.with_slot(key, |slot| slot.times = times);
            self.record(key, Change::Times(times));
            if before.changed == Millis::MIN {
                self.schedule(key, times);
            }
        }
        true
    }

    pub fn expires(&self) -> bool {
        self.keep_for.is_some()
    }

    pub fn has_due(&self, watermark: Millis) -> bool {
        self.agenda.first_key_value().is_some_and(|(time, _)| *time <= watermark)
    }

    /// The next key whose timer the watermark has reached. Keys that expire before that are dropped on the way.
    pub fn next_due(&mut self, watermark: Millis) -> Option<Key> {
        loop {
            let mut first = self.agenda.first_entry().filter(|first| *first.key() <= watermark)?;
            let time = *first.key();
            let Some(key) = first.get_mut().pop() else {
                first.remove();
                continue;
            };
            let Some(times) = self.slots.get(&key).map(|slot| slot.times) else { continue };
            if times.timer <= time {
                let times = Times { timer: NEVER, ..times };
                self.with_slot(&key, |slot| slot.times = times);
                self.record(&key, Change::Times(times));
                self.schedule(&key, times);
                return Some(key);
            }
            // A key with a timer still has a result to give.
            match self.expiry(times) <= time && times.timer == NEVER {
                true => self.clear(&key),
                false if times.timer == NEVER => self.schedule(&key, times),
                false => {}
            }
        }
    }

    fn expiry(&self, times: Times) -> Millis {
        self.keep_for.map_or(NEVER, |keep_for| times.changed.saturating_add(keep_for + 1))
    }

    /// Puts a key on the agenda for its timer, or else for its expiry.
    fn schedule(&mut self, key: &[u8], times: Times) {
        let time = if times.timer == NEVER { self.expiry(times) } else { times.timer };
        if time != NEVER {
            self.agenda.entry(time).or_default().push(key.into());
        }
    }

    #[inline]
    fn with_slot<T>(&mut self, key: &[u8], change: impl FnOnce(&mut Slot) -> T) -> T {
        if let Some(slot) = self.slots.get_mut(key) {
            return change(slot);
        }
        self.bytes += slot_bytes(key);
        change(self.slots.entry(key.into()).or_default())
    }

    fn release<'a>(&mut self, entries: impl Iterator<Item = &'a Entry>) {
        entries.for_each(|entry| (self.entries, self.bytes) = (self.entries - 1, self.bytes - entry.bytes()));
    }

    #[inline]
    fn record(&mut self, key: &[u8], change: Change<'_>) {
        self.journal.record(&(Bytes::new(key), change));
    }
}

/// A hash table is about half empty.
fn slot_bytes(key: &[u8]) -> usize {
    key.len() + 2 * size_of::<(Key, Slot)>()
}

impl State for KeyedState {
    fn size(&self) -> Size {
        Size::new(self.entries, self.bytes)
    }

    fn snapshot(&self, journal: &mut Journal) {
        for (key, slot) in &self.slots {
            for entry in slot.map.starting_at(&[]) {
                journal.record(&(Bytes::new(key), Change::Put(Bytes::new(entry.name()), Bytes::new(entry.value()))));
            }
            if slot.times.timer != NEVER || slot.times.changed != Millis::MIN {
                journal.record(&(Bytes::new(key), Change::Times(slot.times)));
            }
        }
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        entries.each(|(key, change): (&Bytes, Change<'_>)| match change {
            _ if !restore.owns(|| group_of(key)) => {}
            Change::Put(name, value) => self.put(key, name, value),
            Change::Remove(name) => self.remove(key, name),
            Change::Clear => self.clear(key),
            Change::Times(times) => self.with_slot(key, |slot| slot.times = times),
        })
    }

    fn resume(&mut self, watermark: Millis) {
        let mut slots = std::mem::take(&mut self.slots);
        for (key, slot) in &mut slots {
            // The key was stored before there was a `keep_for`, so its time counts from now.
            if self.expires() && slot.times.changed == Millis::MIN {
                slot.times.changed = watermark;
            }
            self.schedule(key, slot.times);
        }
        self.slots = slots;
    }
}
