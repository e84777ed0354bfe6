//! One task's changes to one operator's state, and the segments that they are stored in.
//!
//! A segment is `WEIR`, the version of its own layout, entries in postcard's encoding, and a CRC-32 of all before it.

use serde::{Deserialize, Serialize};
use weir_model::fault::Fault;

use super::State;

const HEADER: [u8; 5] = [b'W', b'E', b'I', b'R', 1];

/// A restore reads at most this many segments for a task.
const MAX_CHAIN: usize = 120;

/// Lets a small state have a chain at all.
const SLACK_BYTES: u64 = 1 << 20;

pub struct Journal {
    enabled: bool,
    /// The entries since the last checkpoint. `None` once a snapshot is due in their place.
    log: Option<Vec<u8>>,
    chain_length: usize,
    chain_bytes: u64,
}

pub struct Segment {
    pub bytes: Vec<u8>,
    /// Whether it replaces the segments before it.
    pub is_snapshot: bool,
}

impl Journal {
    /// Records nothing, for a run that cannot be restored.
    pub fn disabled() -> Self {
        Self { enabled: false, log: None, chain_length: 0, chain_bytes: 0 }
    }

    /// Adds to a stored chain of segments.
    pub fn continuing(chain_length: usize, chain_bytes: u64) -> Self {
        Self { enabled: true, log: Some(HEADER.to_vec()), chain_length, chain_bytes }
    }

    /// Begins with a snapshot.
    pub fn starting_over() -> Self {
        Self { log: None, ..Self::continuing(0, 0) }
    }

    #[inline]
    pub fn record(&mut self, entry: &impl Serialize) {
        if let Some(log) = &mut self.log {
            postcard::serialize_with_flavor(entry, Append(log)).expect("a vector takes any entry");
        }
    }

    /// Gives up the log for a snapshot once it adds a quarter to the state's memory, or the chain is too long to read.
    pub fn trim(&mut self, state_bytes: u64) {
        let too_long = |log: &Vec<u8>| {
            let logged = log.len() as u64;
            logged > state_bytes / 4 + SLACK_BYTES
                || self.chain_bytes + logged > state_bytes + state_bytes / 2 + SLACK_BYTES
                || self.chain_length >= MAX_CHAIN
        };
        self.log.take_if(|log| too_long(log));
    }

    /// What this checkpoint has to store, if anything.
    pub fn cut(&mut self, state: &dyn State) -> Option<Segment> {
        if !self.enabled || self.log.as_ref().is_some_and(|log| log.len() == HEADER.len()) {
            return None;
        }
        let is_snapshot = self.log.is_none();
        if is_snapshot {
            *self = Self::continuing(0, 0);
            state.snapshot(self);
        }
        let bytes = self.log.take()?;
        // The next log is likely as long, and growing it step by step would copy it again and again.
        self.log.insert(Vec::with_capacity(if is_snapshot { 0 } else { bytes.len() + bytes.len() / 8 })).extend(HEADER);
        self.chain_length += 1;
        self.chain_bytes += bytes.len() as u64;
        Some(Segment { bytes, is_snapshot })
    }
}

impl Segment {
    /// The bytes to store.
    pub fn sealed(mut self) -> Vec<u8> {
        let checksum = crc32fast::hash(&self.bytes);
        self.bytes.extend(checksum.to_le_bytes());
        self.bytes
    }
}

struct Append<'a>(&'a mut Vec<u8>);

impl postcard::ser_flavors::Flavor for Append<'_> {
    type Output = ();

    #[inline(always)]
    fn try_push(&mut self, byte: u8) -> postcard::Result<()> {
        self.0.push(byte);
        Ok(())
    }

    #[inline(always)]
    fn try_extend(&mut self, bytes: &[u8]) -> postcard::Result<()> {
        self.0.extend_from_slice(bytes);
        Ok(())
    }

    fn finalize(self) -> postcard::Result<()> {
        Ok(())
    }
}

/// The entries of a stored segment whose checksum holds.
pub struct Entries<'a>(&'a [u8]);

impl<'a> Entries<'a> {
    pub fn open(stored: &'a [u8]) -> Result<Self, Fault> {
        let intact = stored
            .split_last_chunk()
            .filter(|(body, checksum)| crc32fast::hash(body) == u32::from_le_bytes(**checksum));
        let entries = intact.and_then(|(body, _)| body.strip_prefix(&HEADER));
        entries.map(Self).ok_or_else(|| Fault::permanent("it is damaged: its checksum does not match"))
    }

    pub fn each<T: Deserialize<'a>>(mut self, mut apply: impl FnMut(T)) -> Result<(), Fault> {
        while !self.0.is_empty() {
            let (entry, rest) = postcard::take_from_bytes(self.0)
                .map_err(|cause| Fault::permanent(cause).context("an entry cannot be read"))?;
            self.0 = rest;
            apply(entry);
        }
        Ok(())
    }
}
