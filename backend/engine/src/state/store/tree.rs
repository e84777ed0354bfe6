//! An LSM tree in a folder of its own, which goes when the tree does.
//!
//! It needs no write-ahead log, since the checkpoint is what lasts. A large spill is sorted already, so it becomes
//! table files directly. Those are compacted on another thread.

use std::{
    io,
    sync::{
        Arc, LazyLock, OnceLock,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
    thread::{self, JoinHandle},
};

use lsm_tree::{
    AbstractTree, AnyTree, Cache, CompressionType, Config, DescriptorTable, SeqNo, SequenceNumberCounter,
    compaction::Leveled,
    config::{CompressionPolicy, PinningPolicy},
};
use tempfile::TempDir;
use weir_model::{budget::disk_fault, fault::Fault};

use super::Disk;

/// All trees of the process share these.
static CACHE: OnceLock<Arc<Cache>> = OnceLock::new();
static OPEN_FILES: LazyLock<Arc<DescriptorTable>> = LazyLock::new(|| Arc::new(DescriptorTable::new(400)));

/// Small spills gather in the memtable until they are worth a file.
pub const MEMTABLE_BYTES: u64 = 256 << 10;

/// So many spills are compacted together. At three times as many, the task waits for the compaction.
const SPILLS_PER_COMPACTION: u8 = 8;

/// An LSM tree, with the thread that compacts it.
pub struct Tree {
    files: Arc<Files>,
    pub sequence: SequenceNumberCounter,
    compaction: Option<JoinHandle<()>>,
}

struct Files {
    lsm: AnyTree,
    disk: Disk,
    /// What these files have added to `DiskCounts::bytes`.
    bytes: AtomicU64,
    _folder: TempDir,
}

impl Tree {
    pub fn create(disk: &Disk) -> Result<Self, Fault> {
        let folder = TempDir::with_prefix_in("tree-", disk.folder()).map_err(disk_fault)?;
        let cache = CACHE.get_or_init(|| Arc::new(Cache::with_capacity_bytes(disk.budget.for_cache())));
        let sequence = SequenceNumberCounter::default();
        // Filters and indexes are cut into blocks that the cache holds, so memory does not grow with the keys.
        let config = Config::new(folder.path(), sequence.clone(), SequenceNumberCounter::default())
            .use_cache(cache.clone())
            .use_descriptor_table(Some(OPEN_FILES.clone()))
            .filter_block_partitioning_policy(PinningPolicy::all(true))
            .index_block_partitioning_policy(PinningPolicy::all(true))
            .data_block_compression_policy(CompressionPolicy::all(CompressionType::None));
        let lsm = config.open().map_err(lsm_fault)?;
        let files = Arc::new(Files { lsm, disk: disk.clone(), bytes: AtomicU64::new(0), _folder: folder });
        Ok(Self { files, sequence, compaction: None })
    }

    pub fn lsm(&self) -> &AnyTree {
        &self.files.lsm
    }

    pub fn disk(&self) -> &Disk {
        &self.files.disk
    }

    /// To be called after a change. No key below `floor` is needed any more.
    pub fn tidy(&mut self, floor: Vec<u8>) -> Result<(), Fault> {
        if self.lsm().active_memtable().size() > MEMTABLE_BYTES {
            self.lsm().flush_active_memtable(SeqNo::MAX).map_err(lsm_fault)?;
        }
        self.files.count();
        let is_behind = self.lsm().l0_run_count() > 3 * usize::from(SPILLS_PER_COMPACTION);
        if let Some(compaction) = self.compaction.take_if(|compaction| is_behind || compaction.is_finished()) {
            compaction.join().map_err(|_| disk_fault(io::Error::other("a compaction has panicked")))?;
        }
        if self.compaction.is_none() && self.lsm().table_count() > 0 {
            let files = self.files.clone();
            let work = move || _ = files.disk.noting(files.compact(floor).map_err(lsm_fault));
            self.compaction = Some(thread::Builder::new().name("weir-compact".into()).spawn(work).map_err(disk_fault)?);
        }
        Ok(())
    }
}

impl Files {
    fn compact(self: &Arc<Self>, floor: Vec<u8>) -> lsm_tree::Result<()> {
        let strategy = Arc::new(Leveled::default().with_l0_threshold(SPILLS_PER_COMPACTION));
        self.lsm.drop_range(..floor)?;
        let mut version = None;
        // Compact until nothing changes any more, or until the task has dropped the tree.
        while version.replace(self.lsm.current_version().id()) != version && Arc::strong_count(self) > 1 {
            self.lsm.compact(strategy.clone(), SeqNo::MAX)?;
        }
        // Files are deleted only when no old version of the tree lists them.
        self.lsm.get_version_history_lock().maintenance(&self.lsm.tree_config().path, SeqNo::MAX)?;
        self.count();
        Ok(())
    }

    fn count(&self) {
        let bytes = self.lsm.disk_space();
        self.disk.counts.bytes.fetch_add(bytes.wrapping_sub(self.bytes.swap(bytes, Relaxed)), Relaxed);
    }
}

impl Drop for Files {
    fn drop(&mut self) {
        self.disk.counts.bytes.fetch_sub(*self.bytes.get_mut(), Relaxed);
    }
}

pub fn lsm_fault(error: lsm_tree::Error) -> Fault {
    disk_fault(match error {
        lsm_tree::Error::Io(cause) => cause,
        other => io::Error::new(io::ErrorKind::InvalidData, other),
    })
}
