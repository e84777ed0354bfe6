//! `first_seen`: marks the earliest row with each key, ever or each day.
//!
//! Which row is the earliest must not depend on which partition is read first. So rows wait in a
//! [`Reorder`] until the watermark has passed them, or all partitions are idle.

mod seen;

use std::{borrow::Cow, collections::BTreeMap, sync::Arc};

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use weir_columns::{Builder, Cell};
use weir_model::{
    fault::Fault,
    message::{Message, message},
    time::{DAY, Millis, Tz, ZoneCache, from_local},
    value::Type,
};
use weir_plan::{Deadline, Edge, FirstSeen};

use self::seen::Seen;
use super::{
    Operator, Step, make,
    reorder::{Portion, Reorder, StoredRun},
    source::Alignment,
};
use crate::{
    batch::Batch,
    route::Route,
    runtime::Context,
    state::{
        Address, Disk, Entries, Groups, Journal, Keys, Restore, Size, State, Store, decode, encode_row, group_of,
        has_null,
    },
};

/// How often a task that holds rows looks whether all partitions have gone idle.
const IDLE_CHECK_EVERY: Millis = 500;

/// The key group of an integer id. Blocks of neighbouring ids share a group,
/// or else every task's bitmap would be as large as the bitmap of all ids.
#[inline]
pub fn block_group(id: Cell<'_>) -> usize {
    group_of(&(id.as_number().unwrap_or_default() as i64 >> 16).to_le_bytes())
}

pub fn step(first: &FirstSeen, input: &Edge) -> Step {
    let FirstSeen { key: columns, daily, dated } = first.clone();
    let by_id = matches!(input.select(&columns)[..], [ref only] if only.kind == Type::Int);
    let route = if by_id { Route::Block(columns[0]) } else { Route::Key(columns.clone()) };
    let (zone, input) = (input.zone, Arc::new(input.clone()));
    let make = make(move |setup| {
        Ok(Marker {
            key: columns.clone(),
            by_id,
            daily,
            dated,
            zone,
            days: ZoneCache::new(zone),
            deadlines: setup.vertex.downstream.deadlines.clone(),
            periods: BTreeMap::new(),
            spilled: Store::default(),
            forgotten_before: i32::MIN,
            input: input.clone(),
            live: setup.vertex.downstream.live[0].clone(),
            waiting: Reorder::new(input.clone()),
            alignment: setup.alignment.clone(),
            is_releasing_all: false,
            is_restoring_bitmaps: false,
            warning: None,
        })
    });
    Step::routed(route, make)
}

#[derive(Serialize, Deserialize)]
enum Entry<'a> {
    Key {
        day: i32,
        #[serde(borrow)]
        key: &'a Bytes,
    },
    Bitmap {
        period: i32,
        index: usize,
        #[serde(borrow)]
        ids: &'a Bytes,
    },
    ForgottenBefore(i32),
    Waiting(StoredRun),
    /// The ids of waiting runs that were released because all partitions were idle.
    Released(Vec<u64>),
}

struct Marker {
    key: Vec<usize>,
    by_id: bool,
    daily: bool,
    dated: bool,
    zone: Tz,
    days: ZoneCache,
    deadlines: Vec<Deadline>,
    /// The keys seen on each day. Unless `daily`, all keys are under 0.
    periods: BTreeMap<i32, Seen>,
    /// A section for each period, with each key's first date.
    spilled: Store,
    forgotten_before: i32,
    input: Arc<Edge>,
    live: Vec<bool>,
    waiting: Reorder,
    alignment: Arc<Alignment>,
    is_releasing_all: bool,
    /// Set while a restore reads bitmaps. Ids must not be spilled then, as the bitmaps of their dates may be yet to
    /// come.
    is_restoring_bitmaps: bool,
    /// Names the columns that restored rows lack. It is shown once, at the next `advance`.
    warning: Option<Message>,
}

impl Marker {
    /// A day's keys are kept through the next day, and for as long as a window downstream takes its rows.
    fn expiry(&self, day: i32) -> Millis {
        let midnight = |later: i64| from_local(self.zone, (i64::from(day) + later) * DAY);
        midnight(2).max(Deadline::last(&self.deadlines, midnight(1) - 1))
    }

    fn id_in(&self, key: &[u8]) -> Option<i64> {
        if let (true, Some(Cell::Int(id))) = (self.by_id, decode(key).next()) { Some(id) } else { None }
    }

    #[inline]
    fn insert(&mut self, key: &[u8], day: i32) -> (bool, i32) {
        let (id, date) = (self.id_in(key), (self.dated && !self.daily).then_some(day));
        let period = if self.daily { day } else { 0 };
        let known = if self.spilled.is_empty() { None } else { self.first_date(period, key, id) };
        let (new, first) =
            known.map_or_else(|| self.periods.entry(period).or_default().insert(key, id, date), |first| (false, first));
        (new, if self.daily { day } else { first })
    }

    #[inline(never)]
    fn first_date(&self, period: i32, key: &[u8], id: Option<i64>) -> Option<i32> {
        let in_memory = self.periods.get(&period)?.date_of(key, id).inspect(|_| self.spilled.count_hits(1));
        in_memory.or_else(|| Some(date_in(&self.spilled.get(Address::new(period.into(), self.group_of(key), key))?)))
    }

    fn group_of(&self, key: &[u8]) -> usize {
        group_by(self.by_id, key)
    }

    fn is_forgotten(&mut self, time: Millis, watermark: Millis) -> bool {
        let day = self.days.day_of(time);
        day < self.forgotten_before || (time + DAY / 2 < watermark && self.expiry(day) <= watermark)
    }

    fn mark(&mut self, Portion { batches, order }: Portion, context: &mut Context) {
        let keys: Vec<_> = batches.iter().map(|batch| batch.cells(&self.key)).collect();
        let builders = |_| (Builder::new(Type::Bool, self.zone), Builder::new(Type::Date, self.zone));
        let (mut added, mut key) = (Vec::from_iter(batches.iter().map(builders)), Vec::new());
        for at in order.into_iter().map(|at| at as usize) {
            let (marks, dates) = &mut added[at];
            let (row, mut cells) = (marks.rows(), (Cell::Null, Cell::Null));
            if encode_row(&keys[at], row, &mut key) {
                let day = self.days.day_of(batches[at].times[row]);
                let (new, first) = self.insert(&key, day);
                if new {
                    context.journal.record(&Entry::Key { day, key: Bytes::new(&key) });
                }
                cells = (Cell::Int(new.into()), Cell::Int(first.into()));
            }
            marks.push(cells.0);
            dates.push(cells.1);
        }
        drop(keys);
        for (mut batch, (mut marks, mut dates)) in batches.into_iter().zip(added) {
            batch.columns.push(marks.finish());
            batch.columns.extend(self.dated.then(|| dates.finish()));
            context.emit(0, batch);
        }
    }

    /// Marks a portion of the rows whose turn has come, and gives the output's watermark, which waiting rows hold back.
    fn release(&mut self, watermark: Millis, context: &mut Context) -> Millis {
        // Only a barrier shows that no row of an idle partition is still on its way here.
        if context.flushing && !self.is_releasing_all && self.alignment.all_were_idle_at_barrier() {
            self.is_releasing_all = true;
            let stored = Some(self.waiting.stored_ids()).filter(|ids| !ids.is_empty());
            stored.into_iter().for_each(|ids| context.journal.record(&Entry::Released(ids)));
        }
        let up_to = if self.is_releasing_all { Millis::MAX } else { watermark };
        let portion = self.waiting.pop(up_to);
        self.mark(portion, context);
        let Some(turn) = self.waiting.next_turn() else {
            self.is_releasing_all = false;
            return watermark;
        };
        if turn < up_to {
            context.hold_until(context.now);
        } else if context.flushing {
            self.waiting.store_new().for_each(|run| context.journal.record(&Entry::Waiting(run)));
        } else if self.alignment.all_are_idle() {
            context.note_progress();
        }
        context.wake_at(context.now + IDLE_CHECK_EVERY);
        watermark.min(turn)
    }

    fn restore_waiting(&mut self, run: &StoredRun, restore: Restore) -> Result<(), Fault> {
        let (batch, held) = (run.batch(&self.input, &self.live)?, self.waiting.size().entries);
        let keys = Keys::of(&batch.cells(&self.key), batch.rows());
        let groups: Vec<usize> = keys.iter().map(|key| self.group_of(key)).collect();
        self.waiting.restore(run.id, &batch, restore, |row| groups[row]);
        let lacking = run.lacking(&self.input, &self.live);
        if !lacking.is_empty() && self.waiting.size().entries > held {
            let names = lacking.join("`, `");
            self.warning = Some(message!("held-rows-lack-columns", names));
        }
        Ok(())
    }
}

impl Operator for Marker {
    fn process(&mut self, batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let mut rows: Vec<u32> = (0..batch.rows() as u32).collect();
        if self.daily {
            let keys = Keys::of(&batch.cells(&self.key), batch.rows());
            rows.retain(|&row| {
                let row = row as usize;
                let is_late = self.is_forgotten(batch.times[row], batch.watermark(row)) && !has_null(keys.get(row));
                if is_late {
                    context.set_late_aside(&batch, row, message!("late-for-first-seen"));
                }
                !is_late
            });
        }
        self.waiting.push(&batch, rows);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        if let Some(warning) = self.warning.take() {
            context.warn(Some(vec![warning]));
        }
        let watermark = self.release(watermark, context);
        while self.periods.first_key_value().is_some_and(|(day, _)| self.daily && self.expiry(*day) <= watermark)
            && let Some((day, seen)) = self.periods.pop_first()
        {
            self.forgotten_before = day + 1;
            self.spilled.forget_before(self.forgotten_before.into());
            context.journal.record(&Entry::ForgottenBefore(day + 1));
            context.sweep(true, seen.size().bytes, seen);
        }
        Ok(watermark)
    }

    fn state(&mut self) -> Option<&mut dyn State> {
        Some(self)
    }
}

impl State for Marker {
    fn size(&self) -> Size {
        self.periods.values().map(Seen::size).chain([self.waiting.size(), self.spilled.size()]).sum()
    }

    fn spill(&mut self, disk: &Disk) {
        if self.is_restoring_bitmaps {
            return;
        }
        let (bytes, group_of) = (self.size().spillable, |key: &[u8]| group_by(self.by_id, key));
        self.spilled.write(disk, bytes, |writer| {
            self.periods.iter_mut().for_each(|(period, seen)| seen.spill(*period, group_of, writer));
        });
    }

    fn snapshot(&self, groups: Groups, journal: &mut Journal) {
        journal.record(&Entry::ForgottenBefore(self.forgotten_before));
        self.waiting.snapshot().for_each(|run| journal.record(&Entry::Waiting(run)));
        for (&period, seen) in &self.periods {
            for (index, bitmap) in seen.bitmaps.iter().enumerate() {
                let bitmap = ids_in(Cow::Borrowed(bitmap), groups);
                let mut ids = Vec::with_capacity(bitmap.serialized_size());
                bitmap.serialize_into(&mut ids).expect("a vector takes any bitmap");
                journal.record(&Entry::Bitmap { period, index, ids: Bytes::new(&ids) });
            }
            for (at, ((), key)) in
                seen.others.iter().enumerate().filter(|(_, ((), key))| groups.has(|| self.group_of(key)))
            {
                journal
                    .record(&Entry::Key { day: seen.dates.get(at).copied().unwrap_or(period), key: Bytes::new(key) });
            }
            for found in self.spilled.scan(period.into(), groups) {
                let (key, stored) = found.key_and_value();
                let day = if self.daily { period } else { date_in(stored) };
                journal.record(&Entry::Key { day, key: Bytes::new(key) });
            }
        }
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        let mut readable = Ok(());
        entries.each(|entry: Entry<'_>| match entry {
            Entry::Key { day, key } => {
                self.is_restoring_bitmaps = false;
                let key = &restore.key(key);
                if restore.owns(|| self.group_of(key)) {
                    self.insert(key, day);
                }
            }
            Entry::Bitmap { period, index, ids } => match RoaringTreemap::deserialize_from(&ids[..]) {
                Ok(ids) => {
                    self.is_restoring_bitmaps = true;
                    let bitmaps = &mut self.periods.entry(period).or_default().bitmaps;
                    bitmaps.resize_with(bitmaps.len().max(index + 1), RoaringTreemap::new);
                    bitmaps[index] |= ids_in(Cow::Owned(ids), restore.groups).into_owned();
                }
                Err(cause) => readable = Err(Fault::permanent(cause)),
            },
            Entry::ForgottenBefore(day) => self.forgotten_before = self.forgotten_before.max(day),
            Entry::Waiting(run) => readable = readable.clone().and(self.restore_waiting(&run, restore)),
            Entry::Released(ids) => self.waiting.forget(&ids, restore),
        })?;
        readable
    }

    fn resume(&mut self, _: Millis) {
        self.is_restoring_bitmaps = false;
        self.periods = self.periods.split_off(&self.forgotten_before);
        self.spilled.forget_before(self.forgotten_before.into());
    }
}

fn group_by(by_id: bool, key: &[u8]) -> usize {
    if by_id { block_group(decode(key).next().unwrap_or(Cell::Null)) } else { group_of(key) }
}

fn date_in(stored: &[u8]) -> i32 {
    postcard::from_bytes(stored).expect("a spill wrote it")
}

fn ids_in(ids: Cow<'_, RoaringTreemap>, groups: Groups) -> Cow<'_, RoaringTreemap> {
    if groups.is_all() {
        return ids;
    }
    let own = ids.iter().filter(|id| groups.has(|| block_group(Cell::Int(*id as i64))));
    Cow::Owned(RoaringTreemap::from_sorted_iter(own).expect("a bitmap lists its ids in order"))
}
