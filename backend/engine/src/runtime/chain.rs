//! One task's stored files for one operator, oldest first, and how a checkpoint changes them.
//!
//! Each file lists the groups for which it still counts, and goes when it has none. Most checkpoints add one small
//! file, so those are joined as they gather: 32 into one, and 32 of those into one again. A restore then has few files
//! to read, and an entry is copied about twice in an hour.

use std::ops::Range;

use weir_model::{engine::Blobs, fault::Fault, message::Message};

use crate::state::{FRAME_BYTES, Groups, Piece, Segment, StoredFile, framed, unframed};

/// A file is in memory whole while it is written or read.
const MAX_FILE_BYTES: u64 = 32 << 20;

const JOINED_AT_ONCE: usize = 32;

/// A file that a checkpoint has yet to store.
pub struct Upload {
    pub name: String,
    pub bytes: u64,
    content: Content,
}

enum Content {
    New(Vec<Piece>),
    /// The entries of these stored files.
    Joined(Vec<String>),
}

impl Upload {
    /// Writes the file. This may be called again after a failure.
    pub fn store(&self, blobs: &dyn Blobs) -> Result<(), Fault> {
        let read =
            |name: &String| blobs.get(name).and_then(unframed).map_err(|fault| fault.context(Message::verbatim(name)));
        let entries: Result<_, _> = match &self.content {
            Content::New(pieces) => pieces.iter().map(Piece::read).collect(),
            Content::Joined(names) => names.iter().map(read).collect(),
        };
        blobs.put(&self.name, framed(entries?))
    }
}

/// Adds one checkpoint's segments to a chain, and gives the files to store. Their names begin with `prefix`.
pub fn extend(chain: &mut Vec<StoredFile>, segments: Vec<Segment>, prefix: &str) -> Vec<Upload> {
    let mut uploads = Vec::new();
    let mut upload = |entry_bytes: u64, groups: Groups, content: Content| {
        let (name, bytes) = (format!("{prefix}-{}", uploads.len()), entry_bytes + FRAME_BYTES);
        uploads.push(Upload { name: name.clone(), bytes, content });
        StoredFile { name, bytes, groups, level: 0 }
    };
    let replaced = segments.iter().find_map(|segment| segment.replaces).unwrap_or(Groups::of(0..0));
    chain.retain_mut(|file| {
        file.groups = file.groups.without(replaced);
        !file.groups.is_empty()
    });
    if let Some(gathered) = to_join(chain) {
        let later = chain.split_off(gathered.end);
        let is_small = |file: &StoredFile| file.bytes <= MAX_FILE_BYTES / JOINED_AT_ONCE as u64;
        for run in chain.split_off(gathered.start).chunk_by(|a, b| a.groups == b.groups && is_small(a) && is_small(b)) {
            let bytes = run.iter().map(|file| file.bytes - FRAME_BYTES).sum();
            let file = match run {
                [only] => only.clone(),
                _ => upload(bytes, run[0].groups, Content::Joined(run.iter().map(|it| it.name.clone()).collect())),
            };
            chain.push(StoredFile { level: run[0].level + 1, ..file });
        }
        chain.extend(later);
    }
    for Segment { pieces, replaces } in segments {
        let (groups, mut pieces) = (replaces.unwrap_or(Groups::ALL.without(replaced)), pieces.into_iter().peekable());
        while pieces.peek().is_some() && !groups.is_empty() {
            let mut bytes = 0;
            let next = || pieces.next_if(|_| bytes < MAX_FILE_BYTES).inspect(|piece| bytes += piece.bytes());
            let content = Content::New(std::iter::from_fn(next).collect());
            chain.push(upload(bytes, groups, content));
        }
    }
    uploads
}

/// The next files to join: the oldest `JOINED_AT_ONCE` of the lowest level that has so many.
/// Older files have higher levels.
fn to_join(chain: &[StoredFile]) -> Option<Range<usize>> {
    let mut start = chain.len();
    chain.chunk_by(|a, b| a.level == b.level).rev().find_map(|files| {
        start -= files.len();
        (files.len() >= JOINED_AT_ONCE).then_some(start..start + JOINED_AT_ONCE)
    })
}
