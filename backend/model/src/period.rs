//! Lengths of windows: a duration, or weeks or months of the calendar.
//!
//! The arithmetic here is on *readings* of a local clock, in milliseconds since its 1970-01-01, so it needs no zone.

use std::{fmt, str::FromStr};

use chrono::{Datelike, NaiveDate};

use crate::{
    message::{Message, message},
    time::{DAY, Millis},
    units::{Interval, count_and_unit},
    written_as_text,
};

const WEEK: Millis = 7 * DAY;
const FIRST_MONDAY: Millis = 4 * DAY;

/// The calendar repeats itself after 400 years.
const CYCLE: Millis = 146_097 * DAY;
const MONTHS_IN_CYCLE: i64 = 4800;

/// Such as `5m`, `1w` or `3mo`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Period {
    Fixed(Interval),
    /// From Monday to Monday.
    Weeks(i64),
    Months(i64),
}

impl Default for Period {
    fn default() -> Self {
        Self::Fixed(Interval(0))
    }
}

impl Period {
    pub const DAY: Self = Self::Fixed(Interval(DAY));

    /// The longest that this period can be on the local clock. A month counts as 31 days.
    #[inline]
    pub fn longest(self) -> Millis {
        match self {
            Self::Fixed(length) => length.0,
            Self::Weeks(weeks) => weeks.saturating_mul(WEEK),
            Self::Months(months) => months.saturating_mul(31 * DAY),
        }
    }

    pub fn shortest(self) -> Millis {
        if let Self::Months(months) = self { months * 28 * DAY } else { self.longest() }
    }

    pub fn is_calendar(self) -> bool {
        !matches!(self, Self::Fixed(_))
    }

    pub fn is_whole_days(self) -> bool {
        self.longest() % DAY == 0
    }

    /// Whether each period of `whole` begins where one of this does.
    pub fn divides(self, whole: Self) -> bool {
        match (self, whole) {
            (Self::Fixed(Interval(part)), Self::Fixed(Interval(whole)))
            | (Self::Weeks(part), Self::Weeks(whole))
            | (Self::Months(part), Self::Months(whole)) => whole.checked_rem(part) == Some(0),
            (Self::Fixed(_), _) => self.divides(Self::DAY),
            _ => false,
        }
    }

    /// The start of the period that holds `reading`. Periods are counted from 1970's first day, or its first Monday.
    pub fn floor(self, reading: Millis) -> Millis {
        match self {
            Self::Fixed(length) => reading - reading.rem_euclid(length.0),
            Self::Weeks(weeks) => reading - (reading - FIRST_MONDAY).rem_euclid(weeks * WEEK),
            Self::Months(months) => start_of_month(month_of(reading).div_euclid(months) * months),
        }
    }

    /// The reading one period later. If the month that it lands in lacks the day, it is the end of that month.
    pub fn after(self, reading: Millis) -> Millis {
        let Self::Months(months) = self else { return reading + self.longest() };
        let month = month_of(reading);
        (start_of_month(month + months) + reading - start_of_month(month)).min(start_of_month(month + months + 1))
    }

    /// The reading one period earlier. If the month that it lands in lacks the day, its last day is taken, as in SQL.
    pub fn before(self, reading: Millis) -> Millis {
        let Self::Months(months) = self else { return reading - self.longest() };
        let month = month_of(reading);
        let on_last_day = start_of_month(month - months + 1) - DAY + reading.rem_euclid(DAY);
        (start_of_month(month - months) + reading - start_of_month(month)).min(on_last_day)
    }
}

/// The month of a reading, counted from January 1970. It also works for the far readings that stand for "never", which
/// no date can hold.
fn month_of(reading: Millis) -> i64 {
    let date = NaiveDate::from_epoch_days((reading.rem_euclid(CYCLE) / DAY) as i32).unwrap_or_default();
    reading.div_euclid(CYCLE) * MONTHS_IN_CYCLE + i64::from(date.year() - 1970) * 12 + i64::from(date.month0())
}

fn start_of_month(month: i64) -> Millis {
    let in_cycle = month.rem_euclid(MONTHS_IN_CYCLE) as u32;
    let date = NaiveDate::from_ymd_opt(1970 + (in_cycle / 12) as i32, in_cycle % 12 + 1, 1).unwrap_or_default();
    month.div_euclid(MONTHS_IN_CYCLE) * CYCLE + Millis::from(date.to_epoch_days()) * DAY
}

impl FromStr for Period {
    type Err = Message;

    fn from_str(text: &str) -> Result<Self, Message> {
        let period = match count_and_unit(text) {
            Some((weeks, "w")) => Self::Weeks(weeks),
            Some((months, "mo")) => Self::Months(months),
            _ => Self::Fixed(Interval::read(text).ok_or_else(|| message!("period-invalid", text))?),
        };
        if period.longest() > Interval::MAX.0 {
            return Err(message!("duration-too-long", text, limit = Interval::MAX));
        }
        Ok(period)
    }
}

impl fmt::Display for Period {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Fixed(length) => length.fmt(f),
            Self::Weeks(weeks) => write!(f, "{weeks}w"),
            Self::Months(months) => write!(f, "{months}mo"),
        }
    }
}

written_as_text!(Period, "period");
