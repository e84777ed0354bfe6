//! State by key, which journals, rescales, expires, measures and spills itself.
//!
//! Each key has a sorted map of bytes and one timer. An operator keeps several collections under a key by giving
//! their entries' names different prefixes. That is all that an operator sees.
//!
//! A change goes into the journal as it is made, unless its key is *new*: made since the last checkpoint. Many keys
//! change often in their first seconds, or are gone by then, so a new key is journaled once, as the checkpoint finds it.

mod agenda;
mod page;
mod sorted;
mod spill;
#[cfg(test)]
mod tests;

use std::mem;

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use weir_model::{fault::Fault, time::Millis};

use self::{
    agenda::Agenda,
    page::Update,
    sorted::{Pager, SortedMap},
};
use super::{Disk, Entries, Groups, Journal, Key, KeyMap, Restore, Size, State, group_of};

/// The sections of the store on disk.
const SLOTS: i64 = 0;
const PAGES: i64 = 1;
const AGENDA: i64 = 2;

/// The state of one keyed operator in one task.
#[derive(Default)]
pub struct KeyedState {
    /// The keys that are in memory.
    slots: KeyMap<Slot>,
    pager: Pager,
    agenda: Agenda,
    keep_for: Option<Millis>,
    /// The checkpoint's watermark, while it is being restored.
    restoring: Option<Millis>,
    pub journal: Journal,
    /// How many keys were made since the last checkpoint, and the numbers of the first of them. If they are many,
    /// it is quicker to look at all slots.
    new_count: usize,
    new_slots: Vec<u32>,
}

/// All that one key has.
#[derive(Default)]
struct Slot {
    map: SortedMap,
    times: Times,
    group: u8,
    /// Whether the key has a slot on disk. `is_dirty` says that it has changed since it was loaded, and `is_hot` that
    /// it was used again.
    is_stored: bool,
    is_dirty: bool,
    is_hot: bool,
    /// Whether the key was made since the last checkpoint, and is not yet in the journal.
    is_new: bool,
}

impl Slot {
    fn is_vacant(&self) -> bool {
        self.map.is_empty() && self.times == Times::default()
    }

    /// Writes all the key's entries and its times to the journal.
    fn snapshot(&self, key: &[u8], pager: &Pager, journal: &mut Journal) {
        self.map.visit(pager, |name, value| record(journal, key, Change::Put(Bytes::new(name), Bytes::new(value))));
        if self.times != Times::default() {
            record(journal, key, Change::Times(self.times));
        }
    }
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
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

impl Times {
    fn expiry(self, keep_for: Option<Millis>) -> Millis {
        keep_for.map_or(NEVER, |keep_for| self.changed.saturating_add(keep_for + 1))
    }

    /// Puts a key on the agenda for its timer, or else for its expiry.
    fn schedule(self, key: &[u8], keep_for: Option<Millis>, agenda: &mut Agenda) {
        let time = if self.timer == NEVER { self.expiry(keep_for) } else { self.timer };
        if time != NEVER {
            agenda.add(time, key);
        }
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
        Self { keep_for, ..Self::default() }
    }

    #[inline]
    fn map(&self, key: &[u8]) -> Option<&SortedMap> {
        let slot = self.slots.get(key);
        assert!(slot.is_some() || !self.has_spilled(), "a key is fetched before it is read");
        slot.map(|slot| &slot.map)
    }

    #[inline]
    pub fn get(&self, key: &[u8], name: &[u8]) -> Option<&[u8]> {
        self.map(key)?.get(name, &self.pager)
    }

    /// A key's names and values in order, from the name `first` on.
    #[inline]
    pub fn starting_at<'a>(&'a self, key: &[u8], first: &[u8]) -> impl Iterator<Item = (&'a [u8], &'a [u8])> + use<'a> {
        let mut entries = self.map(key).map(|map| map.starting_at(first, &self.pager));
        std::iter::from_fn(move || entries.as_mut()?.next())
    }

    /// A key's last name below `end`, and its value.
    pub fn last_before(&self, key: &[u8], end: &[u8]) -> Option<(&[u8], &[u8])> {
        self.map(key)?.last_before(end, &self.pager)
    }

    /// Visits the key and the value of every entry.
    pub fn visit(&self, mut visit: impl FnMut(&[u8], &[u8])) {
        self.visit_slots(Groups::ALL, |key, slot| slot.map.visit(&self.pager, |_, value| visit(key, value)));
    }

    pub fn put(&mut self, key: &[u8], name: &[u8], value: &[u8]) {
        self.update(key, name, |_| Some(value));
    }

    pub fn remove(&mut self, key: &[u8], name: &[u8]) {
        self.update(key, name, |_| None);
    }

    /// Reads and writes an entry in one search. A key that loses its last entry loses its timer too.
    #[inline]
    pub fn update<'v>(&mut self, key: &[u8], name: &[u8], change: impl Update<'v>) {
        // Under `keep_for` the time of its last change is still needed, in case it gets another entry.
        let keeps_times = self.expires();
        self.change(key, |slot, pager, journal| {
            slot.map.update(name, pager, |old| {
                let (new, name) = (change(old), Bytes::new(name));
                if let Some(journal) = journal.filter(|_| new != old) {
                    record(journal, key, new.map_or(Change::Remove(name), |new| Change::Put(name, Bytes::new(new))));
                }
                new
            });
            if slot.map.is_empty() && !keeps_times {
                slot.times = Times::default();
            }
        });
    }

    pub fn clear(&mut self, key: &[u8]) {
        self.change(key, |slot, pager, journal| {
            journal.into_iter().for_each(|journal| record(journal, key, Change::Clear));
            slot.map.clear(pager);
            slot.times = Times::default();
        });
    }

    /// Makes the key due when the watermark reaches `time`, unless it is due sooner or has no state.
    pub fn set_timer(&mut self, key: &[u8], time: Millis) {
        if let Some(times) = self.times(key).filter(|times| time < times.timer) {
            self.set_times(key, Times { timer: time, ..times });
            self.agenda.add(time, key);
        }
    }

    /// Notes that a key changes at this event time. Gives false, and notes nothing, if it had expired by then.
    pub fn touch(&mut self, key: &[u8], time: Millis) -> bool {
        let before = self.times(key).unwrap_or_default();
        if before.changed != Millis::MIN && time >= before.expiry(self.keep_for) {
            return false;
        }
        if time > before.changed {
            let times = Times { changed: time, ..before };
            self.set_times(key, times);
            if before.changed == Millis::MIN {
                times.schedule(key, self.keep_for, &mut self.agenda);
            }
        }
        true
    }

    pub fn expires(&self) -> bool {
        self.keep_for.is_some()
    }

    /// Fetches these keys' slots and pages into the processor's cache.
    pub fn warm<'k>(&self, keys: impl Iterator<Item = &'k [u8]>) {
        self.slots.warm(keys, |slot| slot.map.touch());
    }

    /// Warms the first `count` keys on the agenda.
    pub fn warm_due(&self, count: usize) {
        self.warm(self.agenda.upcoming().take(count));
    }

    pub fn has_due(&self, watermark: Millis) -> bool {
        self.agenda.first_time().is_some_and(|time| time <= watermark)
    }

    /// Takes the first key off the agenda, and gives it if its timer is due. A key that has expired is dropped.
    pub fn next_due(&mut self, watermark: Millis) -> Option<Key> {
        let (time, key) = self.agenda.pop(watermark, &self.pager.store)?;
        let before = self.times(&key)?;
        let times = Times { timer: NEVER, ..before };
        if before.timer <= time {
            self.set_times(&key, times);
            times.schedule(&key, self.keep_for, &mut self.agenda);
            return Some(key);
        }
        // Only a key without a timer may expire, since a timer may still give a result.
        match before.timer == NEVER {
            true if times.expiry(self.keep_for) <= time => self.clear(&key),
            true => times.schedule(&key, self.keep_for, &mut self.agenda),
            false => {}
        }
        None
    }

    /// A key's times, or `None` if the key has no state.
    #[inline]
    fn times(&mut self, key: &[u8]) -> Option<Times> {
        if self.has_spilled() && self.slots.find(key).is_none() {
            self.add_slot(key);
        }
        self.slots.get(key).filter(|slot| !slot.is_vacant()).map(|slot| slot.times)
    }

    fn set_times(&mut self, key: &[u8], times: Times) {
        self.change(key, |slot, _, journal| {
            journal.into_iter().for_each(|journal| record(journal, key, Change::Times(times)));
            slot.times = times;
        });
    }

    /// Applies `change` to a key's slot, which is added if need be. It gets no journal for a new key,
    /// which is journaled whole at the next checkpoint.
    #[inline]
    fn change(&mut self, key: &[u8], change: impl FnOnce(&mut Slot, &mut Pager, Option<&mut Journal>)) {
        let number = self.slots.find(key).unwrap_or_else(|| self.add_slot(key));
        let (_, slot) = self.slots.entry(number).expect("the slot was just found or added");
        let journal = (!slot.is_new).then_some(&mut self.journal);
        change(slot, &mut self.pager, journal);
        slot.is_dirty = true;
        if slot.is_vacant() && !self.has_spilled() {
            self.slots.remove(number);
            self.pager.account(slot_memory(key), 0);
        }
    }

    /// Adds the slot of a key that is not in memory, and gives its number.
    fn add_slot(&mut self, key: &[u8]) -> usize {
        let is_new = self.journal.is_recording() && !self.has_spilled();
        let number = self.slots.insert(key, Slot { is_new, ..self.pager.slot_of(key) });
        self.new_count += usize::from(is_new);
        if is_new && self.new_count <= self.slots.end() / 4 {
            self.new_slots.push(number as u32);
        }
        number
    }

    /// Rebuilds the agenda during a restore, since the journal does not hold it. This must happen before keys spill.
    fn schedule_restored(&mut self) {
        let Some(watermark) = self.restoring else { return };
        for (key, slot) in self.slots.iter_mut().filter(|(_, slot)| !slot.is_vacant()) {
            // The key was stored before there was a `keep_for`, so its time counts from now.
            if self.keep_for.is_some() && slot.times.changed == Millis::MIN {
                slot.times.changed = watermark;
            }
            slot.times.schedule(key, self.keep_for, &mut self.agenda);
        }
    }
}

#[inline]
fn record(journal: &mut Journal, key: &[u8], change: Change<'_>) {
    journal.record(&(Bytes::new(key), change));
}

/// What a slot takes outside the table: a long key, and what the allocator adds to that and to the page.
fn slot_memory(key: &[u8]) -> usize {
    if key.len() < size_of::<Key>() - size_of::<usize>() { 16 } else { key.len() + 24 }
}

impl State for KeyedState {
    fn size(&self) -> Size {
        let table = self.slots.bytes() + size_of_val(self.new_slots.as_slice());
        let (extent, store) = (self.pager.extent, &self.pager.store);
        let own = Size::spillable(extent.entries, table + self.pager.memory.get() + self.agenda.memory);
        let spilled = if store.is_empty() { 0 } else { extent.bytes as u64 };
        Size { bytes: own.bytes + store.size().bytes, spilled, ..own }
    }

    fn spill(&mut self, disk: &Disk) {
        self.spill_slots(disk);
    }

    fn record_deferred(&mut self, journal: &mut Journal) {
        let (count, numbers) = (mem::take(&mut self.new_count), mem::take(&mut self.new_slots));
        let mut record = |(key, slot): (&[u8], &mut Slot)| {
            if mem::take(&mut slot.is_new) {
                slot.snapshot(key, &self.pager, journal);
            }
        };
        match numbers.len() == count {
            true => numbers.iter().for_each(|number| _ = self.slots.entry(*number as usize).map(&mut record)),
            false => self.slots.iter_mut().for_each(record),
        }
    }

    fn snapshot(&self, groups: Groups, journal: &mut Journal) {
        self.visit_slots(groups, |key, slot| slot.snapshot(key, &self.pager, journal));
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        self.restoring = Some(restore.watermark);
        entries.each(|(key, change): (&Bytes, Change<'_>)| match change {
            _ if !restore.owns(|| group_of(key)) => {}
            Change::Put(name, value) => self.put(key, name, value),
            Change::Remove(name) => self.remove(key, name),
            Change::Clear => self.clear(key),
            Change::Times(times) => self.set_times(key, times),
        })
    }

    fn resume(&mut self, _: Millis) {
        self.schedule_restored();
        self.restoring = None;
    }
}
