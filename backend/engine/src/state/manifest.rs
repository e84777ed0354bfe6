//! A checkpoint's table of contents: `weir-checkpoint`, the format version and a CRC-32, then JSON.

use serde::{Deserialize, Serialize};
use weir_model::{fault::Fault, message::message, time::Millis, topology::Topology};
use weir_plan::{Fingerprint, Vertex};
use weir_planner::Spelling;

use super::Groups;
use crate::sender_clock::SenderClock;

pub const FORMAT_VERSION: u8 = 3;

/// The format in which every file counted for all groups. Its files are read as they are.
const UNGROUPED_VERSION: u8 = 2;

/// The format of release 0.1.0, which [`Manifest::read`] migrates.
const RELEASED_VERSION: u8 = 1;

/// What a checkpoint holds for each vertex with state.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Manifest {
    /// Windows that begin before this lack rows, and are not reported.
    pub whole_from: Option<Millis>,
    pub nodes: Vec<StoredNode>,
}

/// One vertex's part of a checkpoint.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredNode {
    pub id: String,
    /// A hash of everything that decides what its state means.
    #[serde(rename = "meaning")]
    pub fingerprint: Fingerprint,
    /// Whether a vertex of another fingerprint may take its place and start empty.
    pub disposable: bool,
    /// Whether its segments are of format 1. They are converted as they are read, and not added to.
    #[serde(skip)]
    pub is_released: bool,
    /// A window's aggregates in the order in which they are stored, each with its column's name and fingerprint.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub aggregates: Vec<(String, Fingerprint)>,
    pub watermark: Millis,
    /// Each task's segments, oldest first.
    pub chains: Vec<Vec<StoredFile>>,
    pub progress: Option<Progress>,
}

impl StoredNode {
    /// If `vertex` is this window with edited aggregates, gives each aggregate's stored index, or `None` for a new one.
    pub fn places_of_aggregates(&self, vertex: &Vertex) -> Option<Vec<Option<usize>>> {
        let place = |wanted: Fingerprint| self.aggregates.iter().position(|(_, stored)| *stored == wanted);
        let places = Vec::from_iter(vertex.aggregates().iter().map(|field| place(field.fingerprint)));
        let mut added = vertex.aggregates().iter().filter(|field| place(field.fingerprint).is_none());
        // An aggregate that changed but kept its name does not count as new: that would turn a user's figures to null.
        let has_changed_one = added.any(|field| self.aggregates.iter().any(|(name, _)| *name == field.name));
        let is_same = vertex.facts.state.is_some_and(|state| state.fingerprint == self.fingerprint);
        (places.iter().any(Option::is_some) && !has_changed_one && !is_same).then_some(places)
    }
}

/// A file of entries. Earlier formats list only its name and its bytes.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct StoredFile {
    pub name: String,
    pub bytes: u64,
    /// The groups for which no later snapshot has replaced it.
    #[serde(default, skip_serializing_if = "Groups::is_all")]
    pub groups: Groups,
    /// How many rounds of joining small files it has been through; see `runtime::chain`.
    #[serde(default)]
    pub level: u8,
}

/// How far a source has read.
#[derive(Debug, Clone, Default, Serialize, Deserialize)]
pub struct Progress {
    pub identity: String,
    /// The fingerprint of the source's `event_time`. The stored watermarks are valid only while it is unchanged.
    #[serde(rename = "time_meaning")]
    pub time_fingerprint: Fingerprint,
    pub partitions: Vec<Position>,
}

/// Where one partition stands, in its log and in event time.
#[derive(Debug, Clone, Copy, Serialize, Deserialize)]
pub struct Position {
    pub partition: u32,
    pub offset: i64,
    /// The watermark that the partition's own rows have set.
    pub watermark: Millis,
    /// The watermark that was promised downstream. It is the higher one after the partition was idle.
    pub promised: Millis,
    pub finished: bool,
    /// The offset of the record that set the watermark.
    pub moved_by: Option<i64>,
    /// Where senders set the arrival: the watermark including rows whose arrival `senders` does not believe yet.
    pub unsettled: Option<Millis>,
    pub senders: Option<SenderClock>,
}

impl Position {
    /// A partition that no checkpoint knows.
    pub fn unread(partition: u32, promised: Millis) -> Self {
        let (moved_by, unsettled, senders) = (None, None, None);
        Self { partition, offset: 0, watermark: Millis::MIN, promised, finished: false, moved_by, unsettled, senders }
    }
}

impl Manifest {
    pub fn write(&self) -> String {
        let json = serde_json::to_string(self).expect("a manifest is plain data");
        format!("weir-checkpoint {FORMAT_VERSION} {:08x} {json}", crc32fast::hash(json.as_bytes()))
    }

    /// Parses and checks a manifest. One of an earlier format is migrated for `topology`,
    /// which is to be restored from it.
    pub fn read(text: &str, topology: &Topology) -> Result<Self, Fault> {
        let damaged = || Fault::Permanent(message!("checkpoint-damaged"));
        let ["weir-checkpoint", version, checksum, json] = text.splitn(4, ' ').collect::<Vec<_>>()[..] else {
            return Err(damaged());
        };
        if ![FORMAT_VERSION, UNGROUPED_VERSION, RELEASED_VERSION].iter().any(|known| version == known.to_string()) {
            return Err(Fault::Permanent(message!("checkpoint-from-later-release", version, known = FORMAT_VERSION)));
        }
        if u32::from_str_radix(checksum, 16) != Ok(crc32fast::hash(json.as_bytes())) {
            return Err(damaged());
        }
        let manifest: Self = serde_json::from_str(json).map_err(|_| damaged())?;
        Ok(match version.parse() {
            Ok(RELEASED_VERSION) => manifest.migrated(topology, Spelling::AsWritten),
            Ok(UNGROUPED_VERSION) => manifest.migrated(topology, Spelling::WholeWindows),
            _ => manifest,
        })
    }

    /// Gives the state of an earlier format the fingerprints that it has now.
    fn migrated(mut self, topology: &Topology, spelling: Spelling) -> Self {
        let renamed = weir_planner::released_fingerprints(topology, spelling);
        for node in &mut self.nodes {
            let times = node.progress.iter_mut().map(|progress| &mut progress.time_fingerprint);
            times.chain([&mut node.fingerprint]).for_each(|old| *old = renamed.get(old).copied().unwrap_or(*old));
            node.is_released = spelling == Spelling::AsWritten;
        }
        self
    }

    pub fn files(&self) -> impl Iterator<Item = &StoredFile> {
        self.nodes.iter().flat_map(|node| node.chains.iter().flatten())
    }
}
