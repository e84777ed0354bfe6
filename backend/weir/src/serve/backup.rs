//! `weir backup` and `weir restore`. A backup is a folder with the tables and the checkpoints of one moment, and the key.

use std::{
    fs,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
};

use anyhow::{Context, Result, bail, ensure};
use serde::{Deserialize, Serialize};
use weir_control::CheckpointStorage;
use weir_model::time::{Millis, Tz, now, rfc3339};
use weir_store::{
    PgConnectOptions,
    backup::{Contents, Occupant, Restoration, Snapshot},
};

use super::{args::StorageArgs, connect_options, data_dir::DataDir, postgres::Embedded};
use crate::client::say;

const FORMAT: u32 = 1;
/// Written last, so a folder that has it is whole.
const INDEX: &str = "backup.json";

/// The arguments of `weir backup`.
#[derive(clap::Args)]
pub struct BackupArgs {
    /// The folder to make
    folder: PathBuf,
    #[command(flatten)]
    storage: StorageArgs,
}

/// The arguments of `weir restore`.
#[derive(clap::Args)]
pub struct RestoreArgs {
    /// A folder that `weir backup` has made
    folder: PathBuf,
    /// Replaces the installation that the database holds
    #[arg(long)]
    replace: bool,
    #[command(flatten)]
    storage: StorageArgs,
}

#[derive(Serialize, Deserialize)]
struct Index {
    format: u32,
    taken_at: Millis,
    database: Contents,
    /// Each topology's `uid`, with the files of its checkpoint.
    checkpoints: Vec<(String, Vec<String>)>,
}

/// Runs `work` on the database. An embedded Postgres that does not run is started for it.
async fn with_database<T>(
    storage: &StorageArgs,
    data_dir: &Path,
    work: impl AsyncFnOnce(PgConnectOptions) -> Result<T>,
) -> Result<T> {
    if let Some(url) = &storage.database_url {
        return work(connect_options(url)?).await;
    }
    let postgres = Embedded::locate(storage, data_dir).await?;
    let was_running = postgres.is_running().await;
    postgres.start().await?;
    let outcome = async { work(connect_options(&postgres.database("weir").await?)?).await }.await;
    if !was_running {
        postgres.stop().await;
    }
    outcome
}

pub async fn backup(BackupArgs { folder, storage }: BackupArgs) -> Result<()> {
    ensure!(!folder.exists(), "{} is there already; name a new folder", folder.display());
    let data_dir = DataDir::path(storage.data_dir.as_deref())?;
    let has_database = storage.database_url.is_some() || data_dir.join("postgres").exists();
    ensure!(
        has_database,
        "{} holds no Weir; give the `--data-dir` or `--database-url` of `weir serve`",
        data_dir.display()
    );
    let unusable = || format!("{} cannot be made", folder.display());
    // The folder is private, since it holds the secret key, and gets its name only when it is whole.
    let parent = std::path::absolute(&folder)?.parent().map(Path::to_owned).unwrap_or_default();
    let unfinished = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(0o700))
        .tempdir_in(parent)
        .with_context(unusable)?;
    let checkpoints = storage.checkpoints(&data_dir)?;
    let copy = async |options| write(Snapshot::take(options).await?, &checkpoints, unfinished.path()).await;
    let index = with_database(&storage, &data_dir, copy).await?;
    fs::rename(unfinished.keep(), &folder).with_context(unusable)?;
    say(format_args!("{} holds Weir as of {}.", folder.display(), rfc3339(Tz::UTC, index.taken_at)))
}

async fn write(mut snapshot: Snapshot, storage: &CheckpointStorage, folder: &Path) -> Result<Index> {
    let database = snapshot.contents().await.context("this database holds no Weir")?;
    let mut index = Index { format: FORMAT, taken_at: now(), database, checkpoints: Vec::new() };
    let own = CheckpointStorage::Disk(folder.to_owned());
    copy_key(storage, &own)?;
    for (uid, checkpoint) in snapshot.checkpoints().await? {
        let files = Vec::from_iter(checkpoint.body.files.into_values());
        storage.copy(&own, &uid, &files).await.context("give the `--checkpoint-dir` of `weir serve`")?;
        // An outbox file may be missing. That is no loss, since it is only deleted once Kafka has its messages.
        let mut outboxes = Vec::new();
        for file in checkpoint.body.outboxes.into_iter().filter(|_| !checkpoint.published).map(|outbox| outbox.file) {
            outboxes.extend(storage.copy(&own, &uid, std::slice::from_ref(&file)).await.ok().map(|()| file));
        }
        index.checkpoints.push((uid, [files, outboxes].concat()));
    }
    for table in &index.database.tables {
        let mut file = tokio::io::BufWriter::new(tokio::fs::File::create(table_file(folder, table)).await?);
        snapshot.copy_table(table, &mut file).await.with_context(|| format!("the table {table} cannot be copied"))?;
        file.get_ref().sync_all().await?;
    }
    fs::write(folder.join(INDEX), serde_json::to_vec_pretty(&index)?)?;
    fs::File::open(folder.join(INDEX))?.sync_all()?;
    Ok(index)
}

fn copy_key(from: &CheckpointStorage, to: &CheckpointStorage) -> Result<()> {
    if let Some((from, to)) = from.key_file().filter(|key| key.exists()).zip(to.key_file()) {
        fs::create_dir_all(to.parent().unwrap_or(&to))?;
        fs::copy(from, to)?;
    }
    Ok(())
}

fn table_file(folder: &Path, table: &str) -> PathBuf {
    folder.join(format!("{table}.pgcopy"))
}

pub async fn restore(RestoreArgs { folder, replace, storage }: RestoreArgs) -> Result<()> {
    let no_backup = || format!("{} is no folder that `weir backup` has made", folder.display());
    let index: Index =
        serde_json::from_slice(&fs::read(folder.join(INDEX)).with_context(no_backup)?).with_context(no_backup)?;
    ensure!(index.format == FORMAT, "the backup is from a later release; upgrade Weir");
    let data_dir = DataDir::open(storage.data_dir.as_deref())?;
    let (own, checkpoints) = (CheckpointStorage::Disk(folder.clone()), storage.checkpoints(&data_dir.path)?);
    let fill = async |options| {
        let (restoration, occupant) = Restoration::begin(options).await?;
        match occupant {
            Occupant::Running => bail!("a Weir runs on this database; stop every node first"),
            Occupant::Stopped if !replace => bail!("this database holds a Weir; `--replace` restores over it"),
            Occupant::Stopped | Occupant::Nothing => {}
        }
        for (uid, files) in &index.checkpoints {
            own.copy(&checkpoints, uid, files).await.context("the backup is damaged")?;
        }
        let open = async |table: &str| tokio::fs::File::open(table_file(&folder, table)).await;
        restoration.finish(&index.database, open).await.context("the tables cannot be restored")?;
        copy_key(&own, &checkpoints)
    };
    with_database(&storage, &data_dir.path, fill).await?;
    say(format_args!("Weir is as it was at {}. Start it with `weir serve`.", rfc3339(Tz::UTC, index.taken_at)))
}
