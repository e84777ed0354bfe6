//! A rate limiter that a node's tasks share, and the `throttle` operator, which applies it to rows.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use weir_model::{fault::Fault, time::Millis};

use super::{Operator, Step, make};
use crate::{batch::Batch, runtime::Context};

/// Work is let through in portions worth this many milliseconds. A pause builds up credit for one portion at most.
const PORTION_MILLIS: f64 = 20.0;

/// Limits work to a rate per second. Its clones share the rate.
#[derive(Clone)]
pub struct RateLimiter {
    per_second: f64,
    /// The time up to which the rate is spent.
    spent_until: Arc<Mutex<f64>>,
}

impl RateLimiter {
    pub fn new(per_second: f64) -> Self {
        Self { per_second, spent_until: Arc::new(Mutex::new(f64::MIN)) }
    }

    fn portion(&self) -> usize {
        (self.per_second * PORTION_MILLIS / 1000.0).ceil() as usize
    }

    /// How many of `wanted` may go now, or else when to ask again.
    pub fn take(&self, wanted: usize, now: Millis) -> Result<usize, Millis> {
        let mut spent_until = self.spent_until.lock();
        if *spent_until > now as f64 {
            return Err(spent_until.ceil() as Millis);
        }
        let granted = wanted.min(self.portion());
        *spent_until = spent_until.max(now as f64 - PORTION_MILLIS) + granted as f64 * 1000.0 / self.per_second;
        Ok(granted)
    }
}

pub fn throttle(rate: f64) -> Step {
    let limiter = RateLimiter::new(rate);
    Step::anywhere(make(move |_| {
        Ok(Throttler { limiter: limiter.clone(), held: VecDeque::new(), sent: 0, watermark: Millis::MIN })
    }))
}

struct Throttler {
    limiter: RateLimiter,
    held: VecDeque<Batch>,
    /// How many rows of the first batch have gone.
    sent: usize,
    watermark: Millis,
}

impl Operator for Throttler {
    fn process(&mut self, batch: Batch, _: &mut Context) -> Result<(), Fault> {
        self.held.push_back(batch);
        Ok(())
    }

    fn advance(&mut self, watermark: Millis, context: &mut Context) -> Result<Millis, Fault> {
        while let Some(batch) = self.held.front() {
            match self.limiter.take(batch.rows() - self.sent, context.now) {
                Ok(granted) => {
                    context.emit_some(0, batch, (self.sent as u32..(self.sent + granted) as u32).collect(), false);
                    self.sent += granted;
                }
                Err(later) => {
                    context.hold_until(later);
                    return Ok(self.watermark);
                }
            }
            if self.sent == batch.rows() {
                self.held.pop_front();
                self.sent = 0;
            }
        }
        self.watermark = watermark;
        Ok(watermark)
    }
}
