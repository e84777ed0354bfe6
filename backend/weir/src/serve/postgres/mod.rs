//! A private Postgres in the data folder.
//!
//! It listens on no port, only on a socket in a folder that no other user can enter. It runs in a
//! session of its own, so it outlives a `kill -9` of Weir, and the next start finds it and goes on.

mod programs;

use std::{
    convert::Infallible,
    fs::{self, File},
    io::Write,
    os::{
        fd::AsRawFd,
        unix::fs::{PermissionsExt, chown},
    },
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use anyhow::{Context, Result, bail, ensure};
use nix::{
    fcntl::{FcntlArg, FdFlag, fcntl},
    unistd::{User, geteuid},
};
use tokio::{net::UnixStream, process::Command};
use weir_store::{PgConnectOptions, Store};

use super::args::StorageArgs;

const SUPERUSER: &str = "postgres";
const PORT: u16 = 5432;
/// The longest folder whose socket still fits into a socket address on every system.
const MAX_SOCKET_FOLDER_BYTES: usize = 88;
const WATCH_EVERY: Duration = Duration::from_secs(3);
const READY_POLL: Duration = Duration::from_millis(200);
const READY_DEADLINE: Duration = Duration::from_secs(120);
const SETTINGS: &str = "
# Weir: no port, and the socket in the folder above this one.
listen_addresses = ''
port = 5432
unix_socket_directories = '..'
log_checkpoints = off
# Statements may hold users' data.
log_min_error_statement = panic
jit = off
";

/// Sets up, starts and stops the embedded Postgres.
pub struct Embedded {
    bin: PathBuf,
    /// Holds `data`, the socket and the log.
    folder: PathBuf,
    /// Postgres refuses to run as root, so root runs it as this account.
    account: Option<User>,
    /// That account may be unable to pass the folder's parents, so it inherits this handle to the folder.
    handle: File,
}

impl Embedded {
    pub async fn locate(args: &StorageArgs, data_dir: &Path) -> Result<Self> {
        let account = geteuid().is_root().then(|| {
            let found = [SUPERUSER, "nobody"].into_iter().find_map(|name| User::from_name(name).ok().flatten());
            found.context("Postgres cannot run as root, and there is no account `postgres` or `nobody`")
        });
        let (account, folder) = (account.transpose()?, data_dir.join("postgres"));
        let handle = private_folder(&folder, account.as_ref())
            .with_context(|| format!("{} cannot be used", folder.display()))?;
        let mut embedded = Self { bin: PathBuf::new(), folder, account, handle };
        let written_by = fs::read_to_string(embedded.folder.join("data/PG_VERSION"))
            .ok()
            .and_then(|major| major.trim().parse().ok());
        embedded.bin = programs::find(args, written_by, async |bin| embedded.major_version(bin).await).await?;
        Ok(embedded)
    }

    /// Tells the files in a data folder from a copy of them, by when they were made. Empty where that is not known.
    pub fn copy_mark(data_dir: &Path) -> String {
        let made = fs::metadata(data_dir.join("postgres/data/PG_VERSION")).and_then(|file| file.created());
        made.map_or(String::new(), |time| chrono::DateTime::<chrono::Utc>::from(time).to_rfc3339())
    }

    pub async fn is_running(&self) -> bool {
        UnixStream::connect(self.socket_folder().join(format!(".s.PGSQL.{PORT}"))).await.is_ok()
    }

    /// Makes its files if they are missing, and starts it unless it runs.
    pub async fn start(&self) -> Result<()> {
        if !self.folder.join("data").exists() {
            self.initialize().await.context("the embedded Postgres could not be set up")?;
        }
        if self.is_running().await {
            return Ok(());
        }
        let log = self.folder.join("log");
        let _ = fs::rename(&log, self.folder.join("log.old"));
        let mut start = self.pg_ctl("start");
        start.arg("--log").arg(self.inside("log")).arg(format!("--timeout={}", READY_DEADLINE.as_secs()));
        let Err(error) = run(start).await else { return Ok(()) };
        let said = fs::read_to_string(&log).unwrap_or_default();
        if said.is_empty() {
            // An empty log may mean a full disk, so a write is tried to get the real error.
            let probe = tempfile::tempfile_in(&self.folder).and_then(|mut file| file.write_all(b"probe"));
            probe.with_context(|| format!("the embedded Postgres cannot write in {}", self.folder.display()))?;
        }
        let said = if said.is_empty() { error.to_string() } else { programs::with_remedy(said.trim()) };
        bail!("the embedded Postgres did not start:\n{said}")
    }

    /// The URL of a database of this name, which is made if it is new.
    pub async fn database(&self, name: &'static str) -> Result<String> {
        let socket = self.socket_folder();
        let server = PgConnectOptions::new_without_pgpass().socket(&socket).port(PORT).username(SUPERUSER);
        let began = std::time::Instant::now();
        while let Err(error) = Store::ensure_database(&server, name).await {
            // A Postgres that was left running may still be recovering, or be about to end.
            let is_starting =
                matches!(error, weir_store::Error::Database { kind: weir_store::ErrorKind::NotReady, .. });
            ensure!(is_starting && began.elapsed() < READY_DEADLINE, "{}", programs::with_remedy(&error.to_string()));
            tokio::time::sleep(READY_POLL).await;
            self.start().await?;
        }
        let parameters = [("host", &*socket.to_string_lossy()), ("sslmode", "disable")];
        Ok(url::Url::parse_with_params(&format!("postgres://{name}@localhost:{PORT}/{name}"), parameters)?.into())
    }

    /// Starts it again whenever it has died.
    pub async fn keep_running(&self) -> Infallible {
        loop {
            tokio::time::sleep(WATCH_EVERY).await;
            // Files that were taken away must not be replaced by empty ones.
            if self.folder.join("data").exists()
                && let Err(error) = self.start().await
            {
                tracing::error!("{error:#}");
            }
        }
    }

    pub async fn stop(&self) {
        let mut stop = self.pg_ctl("stop");
        stop.arg("--mode=fast");
        if self.folder.join("data/postmaster.pid").exists()
            && let Err(error) = run(stop).await
        {
            tracing::warn!("the embedded Postgres did not stop: {error:#}");
        }
    }

    /// Works in a folder beside the real one, so that a crash leaves none that is half made.
    async fn initialize(&self) -> Result<()> {
        let attempt = format!("new-{:08x}", rand::random::<u32>());
        let mut initdb = self.command(&self.bin.join("initdb"));
        initdb.args([
            "--auth-local=trust",
            "--auth-host=reject",
            "--encoding=UTF8",
            "--locale=C",
            "--username",
            SUPERUSER,
        ]);
        initdb.arg(self.inside(&attempt));
        run(initdb).await?;
        let mut settings = File::options().append(true).open(self.folder.join(&attempt).join("postgresql.conf"))?;
        settings.write_all(SETTINGS.as_bytes())?;
        settings.sync_all()?;
        fs::rename(self.folder.join(attempt), self.folder.join("data"))?;
        Ok(self.handle.sync_all()?)
    }

    async fn major_version(&self, bin: &Path) -> Result<u32> {
        let mut command = self.command(&bin.join("pg_ctl"));
        command.arg("--version");
        let said = run(command).await?;
        let mut numbers = said.split(|c: char| !c.is_ascii_digit()).filter_map(|number| number.parse().ok());
        numbers.next().with_context(|| format!("`{said}` names no version"))
    }

    fn pg_ctl(&self, action: &str) -> Command {
        let mut command = self.command(&self.bin.join("pg_ctl"));
        command.args([action, "--wait", "--pgdata"]).arg(self.inside("data"));
        command
    }

    /// A command for one of Postgres's programs. Its environment is cleared, since Weir's variables hold secrets, and
    /// others could point it at another database.
    fn command(&self, program: &Path) -> Command {
        let mut command = Command::new(program);
        command.env_clear().envs(std::env::vars_os().filter(|(name, _)| name == "PATH" || name == "LD_LIBRARY_PATH"));
        command.current_dir("/").stdin(Stdio::null());
        if let Some(account) = &self.account {
            command.uid(account.uid.as_raw()).gid(account.gid.as_raw());
        }
        command
    }

    /// A name in the folder, as Postgres's programs can reach it.
    fn inside(&self, name: &str) -> PathBuf {
        if self.account.is_some() { self.through_handle() } else { self.folder.clone() }.join(name)
    }

    fn socket_folder(&self) -> PathBuf {
        if self.folder.as_os_str().len() > MAX_SOCKET_FOLDER_BYTES {
            self.through_handle()
        } else {
            self.folder.clone()
        }
    }

    fn through_handle(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.handle.as_raw_fd()).into()
    }
}

/// Makes a folder that only its owner can enter, and opens a handle to it that child processes inherit.
fn private_folder(folder: &Path, owner: Option<&User>) -> Result<File> {
    fs::create_dir_all(folder)?;
    fs::set_permissions(folder, fs::Permissions::from_mode(0o700))?;
    if let Some(owner) = owner {
        chown(folder, Some(owner.uid.as_raw()), Some(owner.gid.as_raw()))?;
    }
    let handle = File::open(folder)?;
    fcntl(&handle, FcntlArg::F_SETFD(FdFlag::empty()))?;
    Ok(handle)
}

async fn run(mut command: Command) -> Result<String> {
    let program = command.as_std().get_program().display().to_string();
    let output = command.output().await.with_context(|| format!("{program} cannot be run"))?;
    ensure!(output.status.success(), "{}", programs::with_remedy(String::from_utf8_lossy(&output.stderr).trim()));
    Ok(String::from_utf8_lossy(&output.stdout).into_owned())
}
