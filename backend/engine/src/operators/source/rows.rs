//! Decoded records to rows with a time and a watermark.

use std::sync::Arc;

use arrow::{
    array::{Array, ArrayRef, AsArray, Date32Array, TimestampMillisecondArray},
    buffer::ScalarBuffer,
    datatypes::TimestampMillisecondType,
};
use weir_expr::{Expression, Failures};
use weir_formats::{Decoded, Demand, Layout};
use weir_model::{
    dead_letter::Reason,
    engine::Range,
    records::Chunk,
    time::{INSTANTS, Millis, Tz, ZoneCache, rfc3339},
    units::Interval,
};

use crate::{
    batch::{Batch, Origin, ReadChunk, unread},
    runtime::{Context, Count},
};

/// A record may arrive while the step that reads it is under way.
const CLOCK_SLACK: Millis = 1000;

pub struct Rules {
    pub layout: Arc<Layout>,
    pub demands: Vec<Demand>,
    /// The name of each implicit column that is read.
    pub implicit: Vec<Option<&'static str>>,
    pub event_time: Option<Expression>,
    pub zone: Tz,
    pub lag: Millis,
    pub max_future: Millis,
    pub idle_after: Millis,
    pub replayed: Option<Range>,
}

/// Where one partition stands in event time.
pub struct Timeline {
    pub partition: u32,
    /// What its own rows have set.
    pub watermark: Millis,
    /// What it has promised downstream while it was idle.
    pub promised: Millis,
    pub highest: Option<Millis>,
}

impl Rules {
    pub fn emit(&self, chunk: Chunk, decoded: Decoded, timeline: &mut Timeline, context: &mut Context) {
        let Decoded { mut columns, records, bad } = decoded;
        context.arrival = chunk.records.first().map_or(context.now, |record| record.arrival);
        context.count(Count::In, records.len() + bad.len());
        let imposed_watermark = (timeline.promised > timeline.watermark).then_some(timeline.promised);
        let read = Arc::new(ReadChunk { chunk, partition: timeline.partition, imposed_watermark });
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
        let (mut kept, mut watermarks) = (Vec::with_capacity(records.len()), Vec::with_capacity(records.len()));
        let (mut highest, mut outside) = (timeline.highest.unwrap_or(Millis::MIN), 0);
        for (row, (&index, &time)) in records.iter().zip(times.values()).enumerate() {
            // A producer's clock may be wrong, and nothing has arrived later than now.
            let arrival = record(index).arrival.min(context.now + CLOCK_SLACK);
            watermarks.push(timeline.watermark.max(timeline.promised));
            if times.is_null(row) {
                let cause = failures.remove(&row).unwrap_or_else(|| "it is null".to_owned());
                context.set_record_aside(
                    Reason::BadRecord,
                    format!("the row has no `event_time`: {cause}"),
                    &read,
                    record(index),
                );
            } else if time > arrival.saturating_add(self.max_future) {
                let (time, arrival) = (rfc3339(self.zone, time), rfc3339(self.zone, arrival));
                let cause = format!(
                    "its time {time} is more than `max_future` ({}) after its arrival at {arrival}; check the sender's clock and zone",
                    Interval(self.max_future)
                );
                context.set_record_aside(Reason::Future, cause, &read, record(index));
            } else if self.replayed.is_some_and(|range| !(range.from..range.to).contains(&time)) {
                outside += 1;
            } else {
                kept.push(row as u32);
                highest = highest.max(time);
                if self.replayed.is_none() {
                    timeline.watermark = timeline.watermark.max(time.min(arrival) - self.lag);
                }
            }
        }
        timeline.highest = Some(highest).filter(|time| *time > Millis::MIN);
        context.count(Count::Filtered, outside);

        let times = times.values().clone();
        columns.extend(self.implicit.iter().map(|name| self.implicit_column(*name, &times)));
        let batch = Batch {
            columns,
            times,
            origin: Origin::Records { read, indices: records.into(), watermarks: watermarks.into() },
        };
        context.emit_some(0, &batch, kept, false);
    }

    fn implicit_column(&self, name: Option<&str>, times: &ScalarBuffer<Millis>) -> ArrayRef {
        let mut days = ZoneCache::new(self.zone);
        match name {
            None => unread(times.len()),
            Some("event_date") => Arc::new(Date32Array::from_iter_values(times.iter().map(|time| days.day_of(*time)))),
            Some(_) => Arc::new(TimestampMillisecondArray::new(times.clone(), None).with_timezone(self.zone.name())),
        }
    }
}
