//! `first_seen`: marks the first row read with each key, ever or each day.

use std::collections::BTreeMap;

use roaring::RoaringTreemap;
use serde::{Deserialize, Serialize};
use serde_bytes::Bytes;
use weir_columns::{Builder, Cell};
use weir_model::{
    fault::Fault,
    time::{DAY, Millis, Tz, ZoneCache, from_local},
    topology::{FirstSeen, Reset},
    value::Type,
};

use super::{Acceptance, Operator, Planned, Planning, make};
use crate::{
    batch::Batch,
    plan::{Route, Shape, meaning_of},
    runtime::Context,
    state::{Entries, Journal, KeyTable, Restore, Size, State, decode, encode_row, group_of},
};

/// Larger ids, as hashes and snowflakes are, lie so far apart that a bitmap would take more than a table.
const BITMAP_IDS: std::ops::Range<i64> = -(1 << 40)..1 << 40;

/// Neighbouring ids go to one task, or else every task's bitmap would be as large as the whole.
#[inline]
pub fn block_group(id: Cell<'_>) -> usize {
    group_of(&(id.as_number().unwrap_or_default() as i64 >> 16).to_le_bytes())
}

pub fn plan(options: &FirstSeen, input: &Shape, planning: &mut Planning<'_>) -> Option<Planned> {
    let key = planning.key(input, options.key.iter());
    let state =
        meaning_of(("first_seen", input.rows, input.meanings_of(&key), options.reset, options.date_as.is_some()));
    let mut shape = input.clone();
    planning.check(shape.add(&options.column, Type::Bool, state).map_err(|problem| problem.option("as")));
    if let Some(name) = &options.date_as {
        planning.check(
            shape.add(name, Type::Date, meaning_of((state, "date"))).map_err(|problem| problem.option("date_as")),
        );
    }
    let by_id = matches!(input.select(&key)[..], [ref only] if only.kind == Type::Int);
    let route = if by_id { Route::Block(key[0]) } else { Route::Key(key.clone()) };
    let (columns, zone, daily, dated) =
        (key.clone(), input.zone, options.reset == Reset::Day, options.date_as.is_some());
    let make = make(move |setup| Marker {
        key: columns.clone(),
        by_id,
        daily,
        dated,
        zone,
        days: ZoneCache::new(zone),
        accepted: setup.node.accepted.clone(),
        periods: BTreeMap::new(),
        forgotten_before: i32::MIN,
    });
    Some(Planned {
        reads: key.clone(),
        state: Some(state),
        keyed_by: Some(key),
        takes_first: true,
        ..Planned::simple(shape, Some(route), make)
    })
}

/// The keys of one day, or of all time, and the date of each one's first row if that is asked for.
#[derive(Default)]
struct Seen {
    /// The first holds the ids. The others each hold one bit of their dates, which keeps dense ids small.
    bitmaps: Vec<RoaringTreemap>,
    others: KeyTable,
    dates: Vec<i32>,
}

/// Dates are stored as their difference in bits from this day in 2026, so that few bitmaps are in use.
const BASE_DAY: i32 = 20_480;

impl Seen {
    /// Whether the key is new, and its first date.
    #[inline]
    fn insert(&mut self, key: &[u8], id: Option<i64>, date: Option<i32>) -> (bool, i32) {
        let Some(id) = id.filter(|id| BITMAP_IDS.contains(id)).map(|id| id as u64) else {
            let (at, new) = self.others.intern((), key);
            self.dates.extend(date.filter(|_| new));
            return (new, self.dates.get(at).copied().unwrap_or_default());
        };
        let bits = date.map_or(0, |date| (date ^ BASE_DAY) as u32);
        self.bitmaps.resize_with(self.bitmaps.len().max(33 - bits.leading_zeros() as usize), RoaringTreemap::new);
        let new = self.bitmaps[0].insert(id);
        let mut first = BASE_DAY;
        for (bit, bitmap) in self.bitmaps[1..].iter_mut().enumerate() {
            let set = if new { bits >> bit & 1 == 1 && bitmap.insert(id) } else { bitmap.contains(id) };
            first ^= i32::from(set) << bit;
        }
        (new, first)
    }

    fn size(&self) -> Size {
        let containers = |bitmap: &RoaringTreemap| {
            bitmap.bitmaps().map(|(_, part)| part.statistics().n_containers as usize).sum::<usize>()
        };
        let bitmaps: usize = self.bitmaps.iter().map(|bitmap| bitmap.serialized_size() + 48 * containers(bitmap)).sum();
        let ids = self.bitmaps.first().map_or(0, RoaringTreemap::len) as usize;
        Size::new(ids + self.others.count(), bitmaps + self.others.bytes() + size_of_val(self.dates.as_slice()))
    }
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
}

struct Marker {
    key: Vec<usize>,
    by_id: bool,
    daily: bool,
    dated: bool,
    zone: Tz,
    days: ZoneCache,
    accepted: Vec<Acceptance>,
    /// By day, or all under 0.
    periods: BTreeMap<i32, Seen>,
    forgotten_before: i32,
}

impl Marker {
    /// A day's keys are kept through the next day, and for as long as a window downstream takes its rows.
    fn expiry(&self, day: i32) -> Millis {
        let midnight = |later: i64| from_local(self.zone, (i64::from(day) + later) * DAY);
        midnight(2).max(Acceptance::deadline(&self.accepted, midnight(1) - 1))
    }

    fn id_in(&self, key: &[u8]) -> Option<i64> {
        if let (true, Some(Cell::Int(id))) = (self.by_id, decode(key).next()) { Some(id) } else { None }
    }

    #[inline]
    fn insert(&mut self, key: &[u8], day: i32) -> (bool, i32) {
        let (id, date) = (self.id_in(key), (self.dated && !self.daily).then_some(day));
        let (new, first) = self.periods.entry(if self.daily { day } else { 0 }).or_default().insert(key, id, date);
        (new, if self.daily { day } else { first })
    }
}

impl Operator for Marker {
    fn process(&mut self, mut batch: Batch, context: &mut Context) -> Result<(), Fault> {
        let (mut marks, mut dates) = (Builder::new(Type::Bool, self.zone), Builder::new(Type::Date, self.zone));
        let (columns, mut key, mut kept) = (batch.cells(&self.key), Vec::new(), Vec::with_capacity(batch.rows()));
        for row in 0..batch.rows() {
            let (time, watermark) = (batch.times[row], batch.watermark(row));
            let day = self.days.day_of(time);
            let mut cells = (Cell::Null, Cell::Null);
            if !encode_row(&columns, row, &mut key) {
                kept.push(row as u32);
            } else if self.daily
                && (day < self.forgotten_before || (time + DAY / 2 < watermark && self.expiry(day) <= watermark))
            {
                context.set_late_aside(&batch, row, "the keys of its day are no longer kept");
            } else {
                let (new, first) = self.insert(&key, day);
                if new {
                    context.journal.record(&Entry::Key { day, key: Bytes::new(&key) });
                }
                cells = (Cell::Int(new.into()), Cell::Int(first.into()));
                kept.push(row as u32);
            }
            marks.push(cells.0);
            dates.push(cells.1);
        }
        drop(columns);
        batch.columns.push(marks.finish());
        batch.columns.extend(self.dated.then(|| dates.finish()));
        context.emit_some(0, &batch, kept, false);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        while self.periods.first_key_value().is_some_and(|(day, _)| self.daily && self.expiry(*day) <= watermark)
            && let Some((day, seen)) = self.periods.pop_first()
        {
            self.forgotten_before = day + 1;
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
        self.periods.values().map(Seen::size).sum()
    }

    fn snapshot(&self, journal: &mut Journal) {
        journal.record(&Entry::ForgottenBefore(self.forgotten_before));
        for (&period, seen) in &self.periods {
            for (index, bitmap) in seen.bitmaps.iter().enumerate() {
                let mut ids = Vec::with_capacity(bitmap.serialized_size());
                bitmap.serialize_into(&mut ids).expect("a vector takes any bitmap");
                journal.record(&Entry::Bitmap { period, index, ids: Bytes::new(&ids) });
            }
            for (at, ((), key)) in seen.others.iter().enumerate() {
                journal
                    .record(&Entry::Key { day: seen.dates.get(at).copied().unwrap_or(period), key: Bytes::new(key) });
            }
        }
    }

    fn replay(&mut self, entries: Entries<'_>, restore: Restore) -> Result<(), Fault> {
        let mut readable = Ok(());
        entries.each(|entry: Entry<'_>| match entry {
            Entry::Key { day, key } => {
                if restore.owns(|| {
                    if self.by_id { block_group(decode(key).next().unwrap_or(Cell::Null)) } else { group_of(key) }
                }) {
                    self.insert(key, day);
                }
            }
            Entry::Bitmap { period, index, ids } => match RoaringTreemap::deserialize_from(&ids[..]) {
                Ok(ids) => {
                    let bitmaps = &mut self.periods.entry(period).or_default().bitmaps;
                    bitmaps.resize_with(bitmaps.len().max(index + 1), RoaringTreemap::new);
                    bitmaps[index] |= if restore.share.is_some() { own_ids(&ids, restore) } else { ids };
                }
                Err(cause) => readable = Err(Fault::permanent(cause)),
            },
            Entry::ForgottenBefore(day) => self.forgotten_before = self.forgotten_before.max(day),
        })?;
        readable
    }

    fn resume(&mut self, _: Millis) {
        self.periods = self.periods.split_off(&self.forgotten_before);
    }
}

fn own_ids(ids: &RoaringTreemap, restore: Restore) -> RoaringTreemap {
    let own = ids.iter().filter(|id| restore.owns(|| block_group(Cell::Int(*id as i64))));
    RoaringTreemap::from_sorted_iter(own).expect("a bitmap lists its ids in order")
}
