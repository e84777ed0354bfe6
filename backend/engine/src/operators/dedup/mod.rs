//! `dedup`: drops a row whose key equals that of a kept row nearby in event time.
//!
//! Kept keys lie in buckets of event time, and a bucket is freed whole once no row that could still be
//! checked is near it. An exact bucket that goes to disk is a section there, which has each key's time.

mod bloom;
mod exact;

use std::collections::{BTreeMap, btree_map::Range};

use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use weir_model::{
    fault::Fault,
    message::message,
    time::{DAY, Millis},
};
use weir_plan::{Deadline, Dedup};

use self::{bloom::Bloom, exact::Exact};
use super::{Operator, Setup, Step, make};
use crate::{
    batch::Batch,
    route::Route,
    runtime::{Context, Count},
    state::{
        Address, Disk, Entries, Groups, Journal, Keys, Restore, Size, State, Store, WARM_KEYS, Writer, group_of,
        has_null,
    },
};

pub fn step(dedup: &Dedup) -> Step {
    let Dedup { key, within, bloom } = dedup.clone();
    let make = match bloom {
        None => make(move |setup| Ok(Deduplicator::<Exact>::new(&key, within, within + 1, (), &setup))),
        Some(rate) => make(move |setup| {
            Ok(Deduplicator::<Bloom>::new(&key, within, within / bloom::BUCKETS_PER_WITHIN + 1, rate, &setup))
        }),
    };
    Step::routed(Route::Key(dedup.key.clone()), make)
}

/// The keys that were kept in one span of event time.
trait Bucket: Send + Sized + 'static {
    type Settings: Copy + Send;

    /// The `previous` bucket tells how many keys to expect.
    fn new(settings: Self::Settings, previous: Option<&Self>) -> Self;

    /// A key's hash, which is computed once and used for every bucket.
    type Hash: Copy;

    fn hash(key: &[u8]) -> Self::Hash;

    /// Prefetches into the processor's cache what a search for these keys will read.
    fn warm(&self, _hashes: &[Self::Hash]) {}

    /// Whether it has the key, kept at a time in `near`.
    fn has(&self, hash: Self::Hash, key: &[u8], near: (Millis, Millis)) -> bool;

    /// Adds the key, and gives whether it is new. Times need no check, as a bucket is no wider than `within`.
    fn insert(&mut self, hash: Self::Hash, key: &[u8], time: Millis) -> bool;

    fn size(&self) -> Size;

    /// Moves the keys to the section `index` on disk. A Bloom filter has no keys, and stays in memory.
    fn spill(&mut self, _index: i64, _writer: &mut Writer<'_>) {}

    fn snapshot(&self, index: i64, groups: Groups, journal: &mut Journal);

    /// Restores an [`Entry::Part`].
    fn load(&mut self, _group: usize, _part: &[u8]) -> Result<(), Fault> {
        Err(Fault::Permanent(message!("holds-bloom-filter")))
    }
}

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    Key {
        time: Millis,
        #[serde(borrow)]
        key: &'a Bytes,
    },
    /// What a bucket holds for one group of keys, where the keys themselves are not known.
    Part {
        bucket: i64,
        group: usize,
        #[serde(borrow)]
        part: &'a Bytes,
    },
    ForgottenBefore(Millis),
}

struct Deduplicator<B: Bucket> {
    key: Vec<usize>,
    within: Millis,
    width: Millis,
    settings: B::Settings,
    deadlines: Vec<Deadline>,
    buckets: BTreeMap<i64, B>,
    spilled: Store,
    /// The buckets before this time have been freed, so a row that needs them is late.
    /// This matters only after an edit has added a window that accepts older rows than before.
    forgotten_before: Millis,
}

impl<B: Bucket> Deduplicator<B> {
    fn new(key: &[usize], within: Millis, width: Millis, settings: B::Settings, setup: &Setup<'_>) -> Self {
        Self {
            key: key.to_vec(),
            within,
            width,
            settings,
            deadlines: setup.vertex.downstream.deadlines.clone(),
            buckets: BTreeMap::new(),
            spilled: Store::default(),
            forgotten_before: Millis::MIN,
        }
    }

    #[inline]
    fn is_too_old(&self, time: Millis, watermark: Millis) -> bool {
        time + self.within < watermark && Deadline::last(&self.deadlines, time) <= watermark
    }

    fn has_expired(&self, bucket: i64, watermark: Millis) -> bool {
        self.is_too_old((bucket + 1) * self.width - 1 + self.within, watermark)
    }

    #[inline]
    fn bucket(&mut self, index: i64) -> &mut B {
        if !self.buckets.contains_key(&index) {
            self.buckets.insert(index, B::new(self.settings, self.buckets.get(&(index - 1))));
        }
        self.buckets.get_mut(&index).expect("it was just made")
    }

    #[inline]
    fn near(&self, time: Millis) -> Range<'_, i64, B> {
        self.buckets.range((time - self.within).div_euclid(self.width)..=(time + self.within).div_euclid(self.width))
    }

    /// Whether the row is kept.
    #[inline]
    fn admit(&mut self, hash: B::Hash, key: &[u8], time: Millis) -> bool {
        let (own, near) = (time.div_euclid(self.width), (time - self.within, time + self.within));
        let mut others = self.near(time).filter(|(index, _)| **index != own);
        let repeated = others.any(|(_, bucket)| bucket.has(hash, key, near));
        !repeated
            && (self.spilled.is_empty() || !self.repeats_spilled(hash, key, time))
            && self.bucket(own).insert(hash, key, time)
    }

    #[inline(never)]
    fn repeats_spilled(&self, hash: B::Hash, key: &[u8], time: Millis) -> bool {
        let (group, near) = (group_of(key), (time - self.within, time + self.within));
        if self.buckets.get(&time.div_euclid(self.width)).is_some_and(|own| own.has(hash, key, near)) {
            self.spilled.count_hits(1);
            return true;
        }
        let mut stored = self.near(time).filter_map(|(index, _)| self.spilled.get(Address::new(*index, group, key)));
        stored.any(|stored| (near.0..=near.1).contains(&time_in(&stored)))
    }
}

impl<B: Bucket> Operator for Deduplicator<B> {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let keys = Keys::of(&batch.cells(&self.key), batch.rows());
        let hashes: Vec<B::Hash> = keys.iter().map(B::hash).collect();
        let has_nulls = self.key.iter().any(|&column| batch.columns[column].null_count() > 0);
        let (mut kept, mut repeats) = (Vec::with_capacity(batch.rows()), 0);
        for (row, (&time, key)) in batch.times.iter().zip(keys.iter()).enumerate() {
            if row % WARM_KEYS == 0 {
                self.near(time).for_each(|(_, bucket)| bucket.warm(&hashes[row..hashes.len().min(row + WARM_KEYS)]));
            }
            if has_nulls && has_null(key) {
                kept.push(row as u32);
            } else if self.is_too_old(time, batch.watermark(row)) || time - self.within < self.forgotten_before {
                context.set_late_aside(&batch, row, message!("late-for-dedup"));
            } else if self.admit(hashes[row], key, time) {
                context.journal.record(&Entry::Key { time, key: Bytes::new(key) });
                kept.push(row as u32);
            } else {
                repeats += 1;
            }
        }
        context.count(Count::Duplicates, repeats);
        context.emit_some(0, &batch, kept, false);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        while self.buckets.first_key_value().is_some_and(|(index, _)| self.has_expired(*index, watermark))
            && let Some((index, bucket)) = self.buckets.pop_first()
        {
            self.forgotten_before = (index + 1) * self.width;
            self.spilled.forget_before(index + 1);
            context.journal.record(&Entry::ForgottenBefore(self.forgotten_before));
            context.sweep(self.width >= DAY, bucket.size().bytes, bucket);
        }
        Ok(watermark)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(self)
    }
}

impl<B: Bucket> State for Deduplicator<B> {
    fn size(&self) -> Size {
        self.buckets.values().map(B::size).chain([self.spilled.size()]).sum()
    }

    fn spill(&mut self, disk: &Disk) {
        let bytes = self.size().spillable;
        self.spilled
            .write(disk, bytes, |writer| self.buckets.iter_mut().for_each(|(index, it)| it.spill(*index, writer)));
    }

    fn snapshot(&self, groups: Groups, journal: &mut Journal) {
        journal.record(&Entry::ForgottenBefore(self.forgotten_before));
        self.buckets.iter().for_each(|(index, bucket)| bucket.snapshot(*index, groups, journal));
        for found in self.spilled.sections().flat_map(|index| self.spilled.scan(index, groups)) {
            let (key, stored) = found.key_and_value();
            journal.record(&Entry::Key { time: time_in(stored), key: Bytes::new(key) });
        }
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        let mut loaded = Ok(());
        entries.each(|entry: Entry<'_>| match entry {
            Entry::Key { time, key } if restore.owns(|| group_of(&restore.key(key))) => {
                let key = &restore.key(key);
                _ = self.bucket(time.div_euclid(self.width)).insert(B::hash(key), key, time)
            }
            Entry::Part { bucket, group, part } if restore.owns(|| group) => {
                loaded = loaded.clone().and(self.bucket(bucket).load(group, part))
            }
            Entry::ForgottenBefore(time) => {
                self.forgotten_before = self.forgotten_before.max(time);
                self.resume(restore.watermark);
            }
            _ => {}
        })?;
        loaded
    }

    fn resume(&mut self, _: Millis) {
        self.buckets = self.buckets.split_off(&self.forgotten_before.div_euclid(self.width));
        self.spilled.forget_before(self.forgotten_before.div_euclid(self.width));
    }
}

fn time_in(stored: &[u8]) -> Millis {
    postcard::from_bytes(stored).expect("a spill wrote it")
}
