//! A lookup's recent answers.
//!
//! It evicts by the *clock* method: a hand goes round the entries, and takes the first that was not used since it last
//! came by. That is close to taking the least recently used, and a hit only has to set a flag.

use weir_model::{message::Message, time::Millis};

use crate::state::{Key, KeyMap, Keys, Size};

/// What the cache's own bookkeeping takes for a key.
const ENTRY_OVERHEAD: usize = 128;

/// The fields, encoded, or why the key has none that can be used. Empty where nothing was found.
pub type Answer = Result<Key, Box<Message>>;

/// One task's answers, up to a number of keys.
pub struct Cache {
    entries: KeyMap<Cached>,
    capacity: usize,
    bytes: usize,
    hand: usize,
}

struct Cached {
    answer: Answer,
    expires: Millis,
    is_used: bool,
}

impl Cache {
    pub fn new(capacity: usize) -> Self {
        Self { entries: KeyMap::default(), capacity, bytes: 0, hand: 0 }
    }

    pub fn warm(&self, keys: &Keys) {
        self.entries.warm(keys.iter(), |cached| cached.is_used.into());
    }

    #[inline]
    pub fn get(&mut self, key: &[u8], now: Millis) -> Option<&Answer> {
        let cached = self.entries.get_mut(key).filter(|cached| cached.expires > now)?;
        cached.is_used = true;
        Some(&cached.answer)
    }

    pub fn put(&mut self, key: &[u8], answer: &Answer, expires: Millis) {
        match self.entries.find(key) {
            _ if self.capacity == 0 => return,
            Some(number) => self.remove(number),
            None if self.entries.count() == self.capacity => self.evict(),
            None => {}
        }
        self.bytes += bytes_of(key, answer);
        self.entries.insert(key, Cached { answer: answer.clone(), expires, is_used: false });
    }

    pub fn shrink_to(&mut self, bytes: usize) {
        while self.bytes > bytes {
            self.evict();
        }
    }

    pub fn size(&self) -> Size {
        Size::new(self.entries.count(), self.bytes)
    }

    fn evict(&mut self) {
        loop {
            let number = self.hand % self.entries.end();
            self.hand = number + 1;
            if self.entries.entry(number).is_some_and(|(_, cached)| !std::mem::take(&mut cached.is_used)) {
                return self.remove(number);
            }
        }
    }

    fn remove(&mut self, number: usize) {
        self.bytes -= self.entries.remove(number).map_or(0, |(key, cached)| bytes_of(&key, &cached.answer));
    }
}

fn bytes_of(key: &[u8], answer: &Answer) -> usize {
    ENTRY_OVERHEAD + key.len() + answer.as_ref().map_or_else(|cause| cause.size(), |fields| fields.len())
}
