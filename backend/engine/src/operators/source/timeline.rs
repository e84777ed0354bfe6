//! Where one partition stands in event time.
//!
//! Its watermark is the highest time so far less `lag`, and never past a record's arrival less `lag`. Where senders set
//! the arrival, a wrong clock could push the watermark too far. So only the part that the [`SenderClock`] has confirmed
//! goes downstream, and a record with an earlier arrival can take the rest back.

use weir_model::time::Millis;

use crate::{
    lateness::{MovedBy, WatermarkCause},
    sender_clock::SenderClock,
    state::Position,
};

/// How far the clocks of senders and this machine may differ without anybody being wrong.
pub const CLOCK_SLACK: Millis = 1000;

/// The watermark of one partition, and how it came about.
pub struct Timeline {
    pub partition: u32,
    lag: Millis,
    /// The watermark that the partition's own rows have set. `moved_by` is the offset of the record that set it.
    watermark: Millis,
    moved_by: Option<i64>,
    /// The part of `watermark` that cannot be taken back, if senders set the arrival.
    settled: Millis,
    senders: Option<SenderClock>,
    /// The watermark that was promised downstream while the partition was idle, or before it existed.
    pub promised: Millis,
    pub highest: Option<Millis>,
}

impl Timeline {
    pub fn new(stored: &Position, lag: Millis, senders_set_arrival: bool) -> Self {
        Self {
            partition: stored.partition,
            lag,
            watermark: stored.unsettled.unwrap_or(stored.watermark),
            moved_by: stored.moved_by,
            settled: stored.watermark,
            senders: senders_set_arrival.then(|| stored.senders.unwrap_or_default()),
            promised: stored.promised,
            highest: None,
        }
    }

    pub fn position(&self, offset: i64, finished: bool, floor: Millis) -> Position {
        Position {
            partition: self.partition,
            offset,
            watermark: self.settled(),
            promised: self.promised.max(floor),
            finished,
            moved_by: self.moved_by,
            unsettled: Some(self.watermark).filter(|watermark| *watermark > self.settled()),
            senders: self.senders,
        }
    }

    /// The part of the watermark that can no longer be taken back, and so may go downstream.
    pub fn settled(&self) -> Millis {
        if self.senders.is_some() { self.settled } else { self.watermark }
    }

    /// What the next row would be judged by.
    #[inline]
    pub fn watermark(&self) -> Millis {
        self.watermark.max(self.promised)
    }

    /// Takes a row, and gives the watermark that it is judged by.
    #[inline]
    pub fn advance(&mut self, time: Millis, arrival: Millis, offset: i64, now: Millis) -> Millis {
        if let Some(senders) = &mut self.senders {
            senders.observe(arrival, self.lag.max(CLOCK_SLACK));
            let limit = self.settled.max(arrival - self.lag);
            if self.watermark > limit {
                (self.watermark, self.moved_by) = (limit, None);
            }
        }
        let (judged_by, own) = (self.watermark(), time.min(arrival) - self.lag);
        (self.watermark, self.moved_by) =
            if own > self.watermark { (own, Some(offset)) } else { (self.watermark, self.moved_by) };
        self.settle(now);
        judged_by
    }

    /// Notes that the log had no more records at `time`, and had been silent for `silence`.
    pub fn reach_end(&mut self, time: Millis, silence: Millis) {
        self.senders.iter_mut().for_each(|senders| senders.reach_end(time, silence));
        self.settle(time);
    }

    #[inline]
    fn settle(&mut self, now: Millis) {
        if let Some(senders) = &self.senders {
            let limit = senders.believed.min(now + CLOCK_SLACK).saturating_sub(self.lag);
            self.settled = self.settled.max(self.watermark.min(limit));
        }
    }

    /// Explains the watermark that the last row was behind.
    #[cold]
    pub fn cause(&self) -> WatermarkCause {
        let moved_by = match self.moved_by {
            _ if self.promised > self.watermark => MovedBy::Others,
            Some(offset) => MovedBy::Record(offset),
            None => MovedBy::Partition,
        };
        WatermarkCause { watermark: self.watermark(), lag: self.lag, moved_by }
    }
}
