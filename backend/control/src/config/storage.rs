//! Where an installation keeps its checkpoint files: a folder for each topology, on a disk or on S3.

use std::path::PathBuf;

use weir_connectors::blobs::{Bucket, Folder};
use weir_model::{engine::Blobs, fault::Fault};

use crate::{Error, Result, blocking};

/// The key lies beside the checkpoints, because that is the one folder that all nodes share.
pub(crate) const KEY_FILE: &str = "secret.key";
const TOPOLOGIES: &str = "topologies";

/// Where checkpoint files are kept. All nodes must share it.
#[derive(Clone)]
pub enum CheckpointStorage {
    Disk(PathBuf),
    S3(Bucket),
}

impl CheckpointStorage {
    /// Opens the folder that holds the checkpoint files of the topology `uid`. The folder's methods block.
    pub(crate) fn folder(&self, uid: &str) -> Result<Folder, Fault> {
        match self {
            Self::Disk(path) => Folder::open(&path.join(TOPOLOGIES).join(uid)),
            Self::S3(bucket) => Ok(bucket.folder(&[TOPOLOGIES, uid])),
        }
    }

    /// The installation's key lies here. It is never kept on S3.
    pub fn key_file(&self) -> Option<PathBuf> {
        if let Self::Disk(path) = self { Some(path.join(KEY_FILE)) } else { None }
    }

    /// The files and folders that it has on this machine, which users must not read.
    pub(crate) fn paths(&self) -> Vec<PathBuf> {
        self.key_file().into_iter().flat_map(|key| [key.with_file_name(TOPOLOGIES), key]).collect()
    }

    /// Copies files of one topology.
    pub async fn copy(&self, to: &Self, uid: &str, files: &[String]) -> Result<()> {
        let (from, to, files) = (self.folder(uid)?, to.folder(uid)?, files.to_vec());
        Ok(blocking(move || files.iter().try_for_each(|name| to.put(name, vec![from.get(name)?.into()]))).await??)
    }

    pub(crate) async fn delete(&self, uid: &str) -> Result<()> {
        let folder = self.folder(uid)?;
        match self {
            Self::Disk(path) => {
                tokio::fs::remove_dir_all(path.join(TOPOLOGIES).join(uid)).await.map_err(Error::internal)
            }
            Self::S3(_) => Ok(blocking(move || folder.delete_all(folder.list()?.iter().map(String::as_str))).await??),
        }
    }
}
