//! Moves keys to disk, and brings them back.
//!
//! A key's slot is one value there, so a miss is one read. Once anything is on disk, a key must be fetched before it
//! is read. A key that has no state then gets a vacant slot, which also hides what the disk may still have of it.

use super::{
    KeyedState, PAGES, SLOTS, Slot, slot_memory,
    sorted::{Leaf, Pager},
};
use crate::state::{Address, Disk, Groups, State, group_of, serialize};

impl KeyedState {
    pub fn has_spilled(&self) -> bool {
        !self.pager.store.is_empty()
    }

    /// Loads these keys from disk, to stay in memory until the next spill. Only reads need this:
    /// a change loads its key itself.
    pub fn fetch<'k>(&mut self, keys: impl Iterator<Item = &'k [u8]>) {
        if !self.has_spilled() {
            return self.warm(keys);
        }
        let (mut missing, mut hits) = (Vec::new(), 0);
        for key in keys {
            match self.slots.get_mut(key) {
                Some(slot) => (slot.is_hot, hits) = (true, hits + 1),
                None => missing.push((Address::new(SLOTS, group_of(key), key).order, key)),
            }
        }
        // Read in the disk's order, so that keys which share a filter or index block follow each other.
        missing.sort_unstable();
        hits += missing.len();
        missing.dedup();
        self.pager.store.count_hits(hits - missing.len());
        missing.into_iter().for_each(|(_, key)| _ = self.add_slot(key));
    }

    /// Visits the slots of these groups, wherever they are.
    pub(super) fn visit_slots(&self, groups: Groups, mut visit: impl FnMut(&[u8], &Slot)) {
        self.slots.iter().filter(|(_, slot)| groups.has(|| slot.group.into())).for_each(|(key, slot)| visit(key, slot));
        for found in self.pager.store.scan(SLOTS, groups) {
            let (key, stored) = found.key_and_value();
            if self.slots.find(key).is_none() {
                visit(key, &Slot::read(stored));
            }
        }
    }

    /// Moves keys to disk. Those that were used again since they were fetched stay, in up to half of the memory.
    pub(super) fn spill_slots(&mut self, disk: &Disk) {
        self.schedule_restored();
        let bytes = self.size().spillable;
        let mut room = bytes as usize / 2;
        let mut leaving: Vec<(&[u8], &Slot)> = Vec::new();
        let mut pages: Vec<(u64, Option<_>)> = self.pager.freed.drain(..).map(|id| (id, None)).collect();
        for (key, slot) in self.slots.iter_mut() {
            let unload = |leaf: &mut Leaf| leaf.page.take().filter(|_| std::mem::take(&mut leaf.is_dirty));
            pages.extend(slot.map.leaves_mut().filter_map(|leaf| Some((leaf.id, Some(unload(leaf)?)))));
            let memory = 2 * slot_memory(key) + slot.map.memory();
            slot.is_hot &= !slot.is_vacant() && memory <= room;
            if slot.is_hot {
                room -= memory;
            } else if slot.is_dirty && (slot.is_stored || !slot.is_vacant()) {
                leaving.push((key, slot));
            }
        }
        let slot_key = |at: usize, out: &mut Vec<u8>| {
            out.extend_from_slice(leaving[at].0);
            usize::from(leaving[at].1.group)
        };
        let page_key = |at: usize, out: &mut Vec<u8>| {
            out.extend(pages[at].0.to_le_bytes());
            0
        };
        self.pager.store.write(disk, bytes, |writer| {
            writer.put(SLOTS, leaving.len(), slot_key, |at, out| {
                serialize(&(&leaving[at].1.map, leaving[at].1.times), out);
                !leaving[at].1.is_vacant()
            });
            writer.put(PAGES, pages.len(), page_key, |at, out| {
                pages[at].1.as_ref().inspect(|page| out.extend_from_slice(&page.0)).is_some()
            });
            self.agenda.spill(writer);
        });
        self.slots.retain(|slot| std::mem::take(&mut slot.is_hot));
        self.pager.memory.set(self.slots.iter().map(|(key, slot)| slot_memory(key) + slot.map.memory()).sum());
    }
}

impl Pager {
    /// The slot for a key that is not in memory.
    #[inline]
    pub(super) fn slot_of(&self, key: &[u8]) -> Slot {
        let group = group_of(key);
        let stored = (!self.store.is_empty()).then(|| self.store.get(Address::new(SLOTS, group, key))).flatten();
        let slot = Slot { group: group as u8, ..stored.map_or_else(Slot::default, |stored| Slot::read(&stored)) };
        self.account(0, slot_memory(key) + slot.map.memory());
        slot
    }
}

impl Slot {
    fn read(stored: &[u8]) -> Self {
        let (map, times) = postcard::from_bytes(stored).expect("a spill wrote it");
        Self { map, times, is_stored: true, ..Self::default() }
    }
}
