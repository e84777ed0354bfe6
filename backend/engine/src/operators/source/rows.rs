//! Decoded records to rows with a time and a watermark.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Date32Array, Decimal128Array, Int64Array, TimestampMillisecondArray},
    datatypes::TimestampMillisecondType,
};
use weir_columns::data_type;
use weir_expr::{Expression, Failures};
use weir_formats::{Change, Decoded, Demand, Layout};
use weir_model::{
    dead_letter::Reason,
    engine::Range,
    message::{Message, message},
    records::{Chunk, Record},
    time::{INSTANTS, Millis, Tz, ZoneCache, rfc3339},
    units::{Bytes, Interval},
};

use weir_plan::{RECORD_TYPE, SourceColumn};

use super::timeline::{CLOCK_SLACK, Timeline};
use crate::{
    batch::{Batch, Origin, ReadChunk, unread},
    lateness::WatermarkCause,
    runtime::{Context, Count},
};

const NO_TIMESTAMP: Message = message!("record-without-timestamp");

/// A source's options, as its tasks apply them.
pub struct Rules {
    pub layout: Arc<Layout>,
    pub demands: Vec<Demand>,
    /// The columns that the source adds after the fields. `None` for a column that nothing reads.
    pub added: Vec<Option<SourceColumn>>,
    pub event_time: Option<Expression>,
    pub zone: Tz,
    pub lag: Millis,
    pub max_future: Millis,
    pub idle_after: Millis,
    /// Whether the watermark runs on with the clock while all partitions are idle.
    pub follows_clock: bool,
    pub memory_limit: Bytes,
    pub replayed: Option<Range>,
    /// Set in a rebuild, where rows move the watermark but no row is late.
    pub takes_late_rows: bool,
}

impl Rules {
    pub fn emit(&self, chunk: Chunk, decoded: Decoded, timeline: &mut Timeline, context: &mut Context) {
        let Decoded { mut columns, records, bad, changes } = decoded;
        context.arrival = chunk.records.first().and_then(Record::known_arrival).unwrap_or(context.now);
        context.count(Count::In, records.len() + bad.len());
        let read = ReadChunk::new(chunk, timeline.partition, Vec::new());
        let record = |index: u32| &read.chunk.records[index as usize];
        bad.into_iter()
            .for_each(|(index, cause)| context.set_record_aside(Reason::BadRecord, cause, &read, record(index)));

        let mut failures = Failures::new();
        let times = match &self.event_time {
            Some(time) => {
                time.evaluate(&columns, records.len(), &mut failures).as_primitive::<TimestampMillisecondType>().clone()
            }
            None => records
                .iter()
                .map(|&index| Some(record(index).arrival).filter(|arrival| INSTANTS.contains(arrival)))
                .collect(),
        };
        let times = if changes.is_empty() { times } else { with_times_of_deletes(&times, &changes, timeline.highest) };
        let (mut kept, mut watermarks) = (Vec::with_capacity(records.len()), Vec::with_capacity(records.len()));
        let (mut highest, mut outside) = (timeline.highest.unwrap_or(Millis::MIN), 0);
        let mut causes: Vec<WatermarkCause> = Vec::new();
        for (row, (&index, &time)) in records.iter().zip(times.values()).enumerate() {
            let (record, mut watermark) = (record(index), Millis::MIN);
            let arrival = record.known_arrival().unwrap_or(time).min(*INSTANTS.end());
            // Cap the arrival at the present, since a sender's clock may be ahead.
            let arrived_by = arrival.min(context.now + CLOCK_SLACK);
            if times.is_null(row) {
                let cause = self.why_no_time(failures.remove(&row));
                context.set_record_aside(Reason::BadRecord, cause, &read, record);
            } else if time > arrived_by + self.max_future {
                context.set_record_aside(Reason::Future, self.why_future(time, arrived_by), &read, record);
            } else if self.replayed.is_some_and(|range| !(range.from..range.to).contains(&time)) {
                outside += 1;
            } else {
                kept.push(row as u32);
                highest = highest.max(time);
                if self.replayed.is_none() {
                    watermark = timeline.advance(time, arrival, record.offset, context.now);
                }
                if time < watermark && causes.last().is_none_or(|cause| cause.watermark != watermark) {
                    causes.push(timeline.cause());
                }
            }
            watermarks.push(watermark);
        }
        if self.takes_late_rows {
            watermarks.fill(Millis::MIN);
        }
        timeline.highest = Some(highest).filter(|time| *time > Millis::MIN);
        context.count(Count::Filtered, outside);

        let times = times.values().clone();
        let added = |column: &Option<SourceColumn>| -> ArrayRef {
            let mut days = ZoneCache::new(self.zone);
            match column {
                None => unread(times.len()),
                Some(SourceColumn::EventTime) => {
                    Arc::new(TimestampMillisecondArray::new(times.clone(), None).with_timezone(self.zone.name()))
                }
                Some(SourceColumn::EventDate) => {
                    Arc::new(Date32Array::from_iter_values(times.iter().map(|time| days.day_of(*time))))
                }
                Some(SourceColumn::Record(source)) => record_ids(*source, &read, &records),
                Some(SourceColumn::Change) => {
                    Arc::new(Int64Array::from_iter_values(changes.iter().map(|change| *change as i64)))
                }
            }
        };
        columns.extend(self.added.iter().map(added));
        let read = Arc::new(ReadChunk::new(read.chunk, read.partition, causes));
        let origin = Origin::Records { read, indices: records.into(), watermarks: watermarks.into() };
        context.emit_some(0, &Batch { columns, times, origin }, kept, false);
    }

    fn why_no_time(&self, failure: Option<Message>) -> Message {
        match self.event_time {
            Some(_) => message!("row-without-time", failure = failure.unwrap_or(message!("is-null"))),
            None => NO_TIMESTAMP,
        }
    }

    fn why_future(&self, time: Millis, arrival: Millis) -> Message {
        let (time, arrival) = (rfc3339(self.zone, time), rfc3339(self.zone, arrival));
        message!("time-in-future", time, arrival, max_future = Interval(self.max_future))
    }
}

/// A delete has no time of its own. It takes the highest in its partition so far.
fn with_times_of_deletes(
    times: &TimestampMillisecondArray,
    changes: &[Change],
    highest: Option<Millis>,
) -> TimestampMillisecondArray {
    let mut highest = highest.unwrap_or(*INSTANTS.start());
    let time = |(time, change): (Option<Millis>, &Change)| {
        highest = highest.max(time.unwrap_or(highest));
        if *change == Change::Upsert { time } else { Some(highest) }
    };
    times.iter().zip(changes).map(time).collect()
}

/// For each row a number that no other has: its source, partition and offset, and its place among that offset's rows.
fn record_ids(source: u32, read: &ReadChunk, records: &[u32]) -> ArrayRef {
    let partition = i128::from(source) << 96 | i128::from(read.partition) << 80;
    let mut last = None;
    let id = |index: &u32| {
        let first = partition | i128::from(read.chunk.records[*index as usize].offset) << 24;
        *last.insert(last.filter(|last| *last >= first).map_or(first, |last: i128| last + 1))
    };
    Arc::new(Decimal128Array::from_iter_values(records.iter().map(id)).with_data_type(data_type(RECORD_TYPE, Tz::UTC)))
}
