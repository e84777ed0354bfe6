//! Checkpoint files in a folder. A file is whole and on disk, or it is not there.

use std::{error::Error, io};

use bytes::Bytes;
use futures::TryStreamExt;
use object_store::{ObjectStore, ObjectStoreExt, local::LocalFileSystem, path::Path};
use weir_model::{conceal::concealed, engine::Blobs, fault::Fault};

use crate::runtime::block_on;

pub struct Folder(LocalFileSystem);

impl Folder {
    /// Makes the folder if it is missing.
    pub fn open(path: &std::path::Path) -> Result<Self, Fault> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Fault::Permanent(concealed(
                "checkpoint storage cannot be opened",
                format_args!("{}: {cause}", path.display()),
            ))
        };
        std::fs::create_dir_all(path).map_err(|cause| unusable(&cause))?;
        Ok(Self(LocalFileSystem::new_with_prefix(path).map_err(|cause| unusable(&cause))?.with_fsync(true)))
    }

    /// Stores the pieces as one file.
    pub fn put_pieces(&self, name: &str, pieces: Vec<Vec<u8>>) -> Result<(), Fault> {
        block_on(self.0.put(&path(name)?, pieces.into_iter().map(Bytes::from).collect())).map(drop).map_err(fault)
    }
}

/// A full disk or a lost mount may pass; a missing file stays missing.
fn fault(error: object_store::Error) -> Fault {
    match error {
        object_store::Error::NotFound { path, .. } => Fault::Permanent(concealed("a checkpoint file is missing", path)),
        other => {
            // The kind of an I/O error, such as "no storage space", names no path.
            let mut causes = std::iter::successors(Some(&other as &dyn Error), |&cause| cause.source());
            let kind = causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind);
            let kind = kind.map_or(String::new(), |kind| format!(": {kind}"));
            Fault::Transient(concealed(&format!("checkpoint storage has failed{kind}"), other))
        }
    }
}

fn path(name: &str) -> Result<Path, Fault> {
    Path::parse(name).map_err(Fault::permanent)
}

impl Blobs for Folder {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<(), Fault> {
        self.put_pieces(name, vec![bytes])
    }

    fn get(&self, name: &str) -> Result<Vec<u8>, Fault> {
        let path = path(name)?;
        block_on(async { self.0.get(&path).await?.bytes().await }).map(Vec::from).map_err(fault)
    }

    fn list(&self) -> Result<Vec<String>, Fault> {
        block_on(async { self.0.list(None).map_ok(|file| file.location.to_string()).try_collect().await })
            .map_err(fault)
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        let path = path(name)?;
        match block_on(async { self.0.delete(&path).await }) {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.map_err(fault),
        }
    }
}
