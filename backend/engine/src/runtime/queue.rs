//! The queue from one task to another, and the lining up of barriers across a task's queues.
//!
//! A push never waits. A task takes no new work while one of its queues is full, so a queue exceeds its
//! capacity by one step's output at most, and a barrier always gets in.

use std::{collections::VecDeque, sync::Arc};

use parking_lot::Mutex;
use weir_model::time::Millis;

use super::shared::{Barrier, Signal};
use crate::operators::Item;

/// In batches. Short queues keep latency low, and let a barrier through soon under backpressure.
const CAPACITY: usize = 8;

/// One entry of a queue: data with a watermark, or a barrier.
pub enum Envelope {
    /// `watermark` applies after `item` has been processed. `arrival` is the arrival of the record that caused both.
    Data {
        item: Option<Item>,
        watermark: Millis,
        arrival: Millis,
    },
    Barrier(Barrier),
}

/// A queue from one actor to another, which wakes both as needed.
pub struct Queue {
    envelopes: Mutex<VecDeque<Envelope>>,
    sender: Arc<Signal>,
    receiver: Arc<Signal>,
}

impl Queue {
    pub fn new(sender: &Arc<Signal>, receiver: &Arc<Signal>) -> Arc<Self> {
        Arc::new(Self { envelopes: Mutex::default(), sender: sender.clone(), receiver: receiver.clone() })
    }

    pub fn push(&self, envelope: Envelope) {
        let mut envelopes = self.envelopes.lock();
        match (envelopes.back_mut(), envelope) {
            (Some(Envelope::Data { watermark: last, .. }), Envelope::Data { item: None, watermark, .. }) => {
                *last = watermark
            }
            (_, envelope) => envelopes.push_back(envelope),
        }
        drop(envelopes);
        self.receiver.raise();
    }

    fn pop(&self) -> Option<Envelope> {
        let mut envelopes = self.envelopes.lock();
        let envelope = envelopes.pop_front();
        // Wake the sender only when the queue is half empty, so that it has room for several steps each time.
        if envelopes.len() == CAPACITY / 2 {
            self.sender.raise();
        }
        envelope
    }

    pub fn depth(&self) -> usize {
        self.envelopes.lock().len()
    }

    pub fn is_full(&self) -> bool {
        self.depth() >= CAPACITY
    }
}

/// The queues into one task.
#[derive(Default)]
pub struct Inbound {
    channels: Vec<InputChannel>,
    turn: usize,
}

struct InputChannel {
    queue: Arc<Queue>,
    /// Which input of a join it belongs to.
    side: usize,
    watermark: Millis,
    /// Whether the barrier has come by this queue, which is then not read until it has come by all.
    at_barrier: bool,
}

impl Inbound {
    pub fn add(&mut self, queue: Arc<Queue>, side: usize) {
        self.channels.push(InputChannel { queue, side, watermark: Millis::MIN, at_barrier: false });
    }

    pub fn is_empty(&self) -> bool {
        self.channels.is_empty()
    }

    /// The side by which the last data came.
    pub fn side(&self) -> usize {
        self.channels.get(self.turn).map_or(0, |channel| channel.side)
    }

    /// The next data from any queue, with the lowest watermark of all; or the barrier, once all have brought it.
    pub fn next(&mut self) -> Option<Envelope> {
        for _ in 0..self.channels.len() {
            self.turn = (self.turn + 1) % self.channels.len();
            let channel = &mut self.channels[self.turn];
            match if channel.at_barrier { None } else { channel.queue.pop() } {
                None => {}
                Some(Envelope::Data { item, watermark, arrival }) => {
                    channel.watermark = watermark;
                    return Some(Envelope::Data {
                        item,
                        watermark: self.channels.iter().map(|channel| channel.watermark).min()?,
                        arrival,
                    });
                }
                barrier => {
                    channel.at_barrier = true;
                    if self.channels.iter().all(|channel| channel.at_barrier) {
                        self.channels.iter_mut().for_each(|channel| channel.at_barrier = false);
                        return barrier;
                    }
                }
            }
        }
        None
    }
}
