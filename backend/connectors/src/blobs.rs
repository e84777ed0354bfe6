//! Checkpoint files in a folder, on a disk or on S3. A file is whole and durable, or it is not there.

use std::{error::Error, io, sync::Arc, time::Duration};

use bytes::Bytes;
use futures::{StreamExt, TryStreamExt};
use object_store::{
    ClientOptions, ObjectStore, ObjectStoreExt, RetryConfig, aws::AmazonS3Builder, local::LocalFileSystem, path::Path,
    prefix::PrefixStore,
};
use weir_model::{conceal::concealed, engine::Blobs, fault::Fault, message::message};

use crate::runtime::block_on;

/// A call to S3 is repeated for this long. The engine then repeats the whole step, and says that it does.
const RETRY_FOR: Duration = Duration::from_secs(5);
/// Enough for the largest file on a slow line.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(120);

/// A folder of files on a disk or on S3, for checkpoints. Its methods block.
pub struct Folder(Box<dyn ObjectStore>);

/// A path in a bucket of S3, below which all topologies have their folders.
#[derive(Clone)]
pub struct Bucket {
    pub url: String,
    client: Arc<dyn ObjectStore>,
    path: Path,
}

impl Bucket {
    /// `url` is `s3://bucket/path`. `variable` gives the settings that AWS's own tools take from the environment.
    pub fn new(url: &str, variable: impl Fn(&str) -> Option<String>) -> Result<Self, String> {
        let place = url.trim_start_matches("s3://").trim_end_matches('/');
        let (name, path) = place.split_once('/').unwrap_or((place, ""));
        let required = |name: &str| variable(name).ok_or_else(|| format!("checkpoints on S3 need {name}"));
        let mut builder = AmazonS3Builder::new()
            .with_bucket_name(name)
            .with_access_key_id(required("AWS_ACCESS_KEY_ID")?)
            .with_secret_access_key(required("AWS_SECRET_ACCESS_KEY")?)
            .with_region(variable("AWS_REGION").unwrap_or_else(|| "us-east-1".to_owned()))
            .with_client_options(ClientOptions::new().with_timeout(REQUEST_TIMEOUT).with_allow_http(true))
            .with_retry(RetryConfig { retry_timeout: RETRY_FOR, ..RetryConfig::default() });
        if let Some(token) = variable("AWS_SESSION_TOKEN") {
            builder = builder.with_token(token);
        }
        if let Some(endpoint) = variable("AWS_ENDPOINT_URL") {
            url::Url::parse(&endpoint).map_err(|cause| format!("AWS_ENDPOINT_URL is not a URL: {cause}"))?;
            builder = builder.with_endpoint(endpoint);
        }
        let client = Arc::new(builder.build().map_err(|cause| cause.to_string())?);
        Ok(Self { url: format!("s3://{place}"), client, path: Path::from(path) })
    }

    pub fn folder(&self, names: &[&str]) -> Folder {
        let path = names.iter().fold(self.path.clone(), |path, name| path.join(*name));
        Folder(Box::new(PrefixStore::new(self.client.clone(), path)))
    }
}

impl Folder {
    /// Makes the folder if it is missing.
    pub fn open(path: &std::path::Path) -> Result<Self, Fault> {
        let unusable = |cause: &dyn std::fmt::Display| {
            Fault::Permanent(concealed(
                message!("checkpoint-storage-not-opened"),
                format_args!("{}: {cause}", path.display()),
            ))
        };
        std::fs::create_dir_all(path).map_err(|cause| unusable(&cause))?;
        Ok(Self(Box::new(LocalFileSystem::new_with_prefix(path).map_err(|cause| unusable(&cause))?.with_fsync(true))))
    }

    /// Deletes files side by side. One that is not there is no fault.
    pub fn delete_all<'a>(&self, names: impl IntoIterator<Item = &'a str>) -> Result<(), Fault> {
        let delete = async |path: Path| match self.0.delete(&path).await {
            Err(object_store::Error::NotFound { .. }) => Ok(()),
            other => other.map_err(fault),
        };
        let paths = names.into_iter().map(path).collect::<Result<Vec<_>, _>>()?;
        block_on(futures::stream::iter(paths).map(delete).buffer_unordered(16).try_collect())
    }
}

/// Classifies a storage error. A missing file is permanent; all else, such as a full disk or an outage, is transient.
fn fault(error: object_store::Error) -> Fault {
    let kind = match &error {
        object_store::Error::NotFound { path, .. } => {
            return Fault::Permanent(concealed(message!("checkpoint-file-lost"), path));
        }
        object_store::Error::PermissionDenied { .. } | object_store::Error::Unauthenticated { .. } => {
            Some(io::ErrorKind::PermissionDenied)
        }
        other => {
            let mut causes = std::iter::successors(Some(other as &dyn Error), |&cause| cause.source());
            causes.find_map(|cause| cause.downcast_ref::<io::Error>()).map(io::Error::kind)
        }
    };
    // The kind of an I/O error, such as "no storage space", names no path.
    let kind = kind.map_or(String::new(), |kind| format!(": {kind}"));
    Fault::Transient(concealed(message!("checkpoint-storage-failed", kind), error))
}

fn path(name: &str) -> Result<Path, Fault> {
    Path::parse(name).map_err(Fault::permanent)
}

impl Blobs for Folder {
    fn put(&self, name: &str, pieces: Vec<Bytes>) -> Result<(), Fault> {
        block_on(self.0.put(&path(name)?, pieces.into_iter().collect())).map(drop).map_err(fault)
    }

    fn get(&self, name: &str) -> Result<Vec<u8>, Fault> {
        let path = path(name)?;
        block_on(async { self.0.get(&path).await?.bytes().await }).map(Vec::from).map_err(fault)
    }

    /// Lists the folder's files, but not those in its subfolders.
    fn list(&self) -> Result<Vec<String>, Fault> {
        let listed = block_on(self.0.list_with_delimiter(None)).map_err(fault)?;
        Ok(listed.objects.iter().map(|file| file.location.to_string()).collect())
    }

    fn delete(&self, name: &str) -> Result<(), Fault> {
        self.delete_all([name])
    }
}
