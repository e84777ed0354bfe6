//! Which time windows a row is in, and until when each takes it.
//!
//! A window is known by its end. Starts never fall as ends rise, so a row's windows are a run of
//! consecutive ends: its [`Span`]. A window closed on the right is one closed on the left whose rows
//! and watermark are 1 ms earlier, which is how everything here treats it.

mod grid;

use chrono::Timelike;
use serde::{Deserialize, Serialize};
use weir_model::{
    engine::Range,
    period::Period,
    time::{DAY, HOUR, Millis, Tz, from_local, offset_at},
    topology::{Closed, LateWhen, Lateness, Window},
};

pub use self::grid::Grid;
use self::grid::{first_reaching, highest_reading};
use crate::{Fingerprint, Progress};

/// No time zone moves its clocks back by more than this.
const CLOCK_CHANGE: Millis = 3 * HOUR;

/// The ends of the first and the last of consecutive windows.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Span {
    pub first: Millis,
    pub last: Millis,
}

impl Span {
    #[inline]
    pub fn holds(self, end: Millis) -> bool {
        self.first <= end && end <= self.last
    }
}

/// The times `from..to`, all of which fall into the same windows: `span`.
#[derive(Debug, Clone, Copy, Default)]
pub struct Slice {
    pub from: Millis,
    pub to: Millis,
    pub span: Span,
}

/// The sizes of a time window, and its rules for late rows and early results.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct TimeWindows {
    pub length: Period,
    pub step: Option<Period>,
    pub ends: Grid,
    /// For running totals: where they start again.
    periods: Option<Grid>,
    /// 1 if closed on the right.
    pub shift: Millis,
    strict: bool,
    lateness: Option<Lateness>,
    pub emit_every: Option<Millis>,
}

impl TimeWindows {
    pub fn new(options: &Window, length: Period, slide: Period, zone: Tz) -> Self {
        Self {
            length,
            step: options.step,
            ends: Grid { zone, every: slide },
            periods: (options.step.is_some() || length == slide).then_some(Grid { zone, every: length }),
            shift: Millis::from(options.closed == Some(Closed::Right)),
            strict: options.late_when == Some(LateWhen::BehindWatermark),
            lateness: options
                .allowed_lateness
                .filter(|lateness| !matches!(lateness, Lateness::For(none) if none.0 == 0)),
            emit_every: options.emit_every.map(|every| every.0),
        }
    }

    /// The options besides the sizes that decide which rows a window holds. They go into its fingerprint.
    pub fn rules(&self) -> (Millis, bool, Option<Lateness>) {
        (self.shift, self.strict, self.lateness)
    }

    /// The name of the option by which a reported result can still change, if one is set.
    pub fn changed_by(&self) -> Option<&'static str> {
        self.emit_every.map(|_| "emit_every").or(self.lateness.map(|_| "allowed_lateness"))
    }

    /// The longest that a row may still correct a window after its end.
    pub fn lateness(&self) -> Millis {
        match self.lateness {
            None => 0,
            Some(Lateness::For(lateness)) => lateness.0,
            Some(Lateness::Until { .. }) => 2 * DAY + CLOCK_CHANGE,
        }
    }

    /// How the start and the end of the windows follow the watermark, if their rows may be so far `behind` it.
    pub fn progress(&self, behind: Option<Millis>, clock: Fingerprint) -> [Option<Progress>; 2] {
        let longest = self.length.longest() + if self.ends.zone == Tz::UTC { 0 } else { CLOCK_CHANGE };
        [longest, 0].map(|before_end| Some(Progress::Bounded { delay: behind? + self.shift - 1 + before_end, clock }))
    }

    pub fn is_running_total(&self) -> bool {
        self.periods.is_some() && self.length != self.ends.every
    }

    /// Whether no window here is as long as one of `other`.
    pub fn differs_in_length(&self, other: &Self) -> bool {
        let is_shorter = |a: &Self, b: &Self| a.length.longest() < b.length.shortest();
        !self.is_running_total() && !other.is_running_total() && (is_shorter(self, other) || is_shorter(other, self))
    }

    /// Shifts a time or a watermark into the form that the other methods take: 1 ms back, if closed on the right.
    #[inline]
    pub fn shifted(&self, time: Millis) -> Millis {
        if time == Millis::MAX { time } else { time.saturating_sub(self.shift) }
    }

    pub fn start_of(&self, end: Millis) -> Millis {
        if let Some(periods) = self.periods {
            return periods.up_to(end - 1);
        }
        let zone = self.ends.zone;
        let start = match self.length.is_whole_days() || self.ends.is_coarse() {
            true => first_reaching(zone, self.length.before(self.ends.floor(highest_reading(zone, end)))),
            false => self.length.before(end),
        };
        // A change of the clocks can put two ends further apart than the length.
        start.min(self.ends.up_to(end - 1))
    }

    pub fn slice_at(&self, time: Millis) -> Slice {
        let (from, first) = (self.ends.up_to(time), self.ends.after(time));
        if let Some(periods) = self.periods {
            return Slice { from, to: first, span: Span { first, last: periods.after(time) } };
        }
        let mut last = self.ends.up_to(self.length.after(time)).max(first);
        while self.start_of(last) > time {
            last = self.ends.up_to(last - 1);
        }
        loop {
            let next = self.ends.after(last);
            match self.start_of(next) {
                start if start <= time => last = next,
                start => {
                    return Slice {
                        from: from.max(self.start_of(last)),
                        to: first.min(start),
                        span: Span { first, last },
                    };
                }
            }
        }
    }

    /// The watermark from which the window that ends at `end` no longer takes a row of this time.
    fn deadline(&self, end: Millis, time: Millis) -> Millis {
        match self.lateness {
            None => end,
            Some(Lateness::For(lateness)) => end + lateness.0,
            Some(Lateness::Until { until }) => {
                let (zone, time) = (self.ends.zone, time + self.shift);
                let next_day = ((time + offset_at(zone, time)).div_euclid(DAY) + 1) * DAY;
                end.max(from_local(zone, next_day + Millis::from(until.num_seconds_from_midnight()) * 1000))
            }
        }
    }

    /// The part of its span that a row joins, or nothing if it is late.
    #[inline]
    pub fn admit(&self, time: Millis, span: Span, watermark: Millis) -> Option<Span> {
        if self.strict {
            return (time >= watermark).then_some(span);
        }
        if span.first > watermark || self.deadline(span.first, time) > watermark {
            return Some(span);
        }
        let grace = if let Some(Lateness::For(lateness)) = self.lateness { lateness.0 } else { 0 };
        let first = self.is_running_total().then(|| self.ends.after(watermark - grace))?;
        (first <= span.last).then_some(Span { first, ..span })
    }

    /// The watermark from which a row of this time is late. Neither is shifted.
    pub fn late_from(&self, time: Millis) -> Millis {
        if self.strict {
            return time + 1;
        }
        let time = self.shifted(time);
        self.deadline(self.periods.unwrap_or(self.ends).after(time), time) + self.shift
    }

    /// The watermark from which the window that ends at `end` cannot change.
    pub fn final_at(&self, end: Millis) -> Millis {
        self.deadline(end, end - 1)
    }

    /// Like `final_at`, but not shifted, so that it compares with a source's watermark.
    pub fn settled_at(&self, end: Millis) -> Millis {
        self.final_at(end) + self.shift
    }

    /// The end of the last window that lies wholly in the range.
    pub fn last_within(&self, range: Range) -> Option<Millis> {
        Some(self.ends.up_to(range.to)).filter(|end| self.start_of(*end) >= range.from)
    }

    /// If rows before `time` may be missing: the time from which no result is missing.
    pub fn complete_from(&self, time: Millis) -> Millis {
        if time == Millis::MIN { time } else { self.slice_at(time - 1).span.last }
    }
}
