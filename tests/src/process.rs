//! A child process that can be started again, and whose log a failing test shows.

use std::{
    fs::{self, File},
    process::{Child, Command, ExitStatus, Stdio},
};

use nix::{
    sys::signal::{Signal, kill},
    unistd::Pid,
};
use parking_lot::Mutex;

use crate::{Outcome, Scratch, eventually, scratch::script};

const LOG_LINES_SHOWN: usize = 60;

pub(crate) struct Process {
    name: &'static str,
    child: Mutex<Option<Child>>,
    pub folder: Scratch,
}

impl Process {
    pub fn new(name: &'static str) -> Self {
        Self { name, child: Mutex::new(None), folder: Scratch::new() }
    }

    /// Starts `command` and waits until `is_ready`.
    pub async fn start<O: Outcome>(&self, mut command: Command, mut is_ready: impl AsyncFnMut() -> O) {
        assert!(!self.is_running(), "{} is already running", self.name);
        let log = File::options().create(true).append(true).open(self.folder.path().join("log")).expect("a log file");
        command.current_dir(self.folder.path()).stdin(Stdio::null());
        command.stdout(log.try_clone().expect("a log file")).stderr(log);
        *self.child.lock() = Some(command.spawn().unwrap_or_else(|error| panic!("{command:?}: {error}")));
        eventually(&format!("{} to answer", self.name), async || {
            assert!(self.is_running(), "{} ended as it started", self.name);
            is_ready().await
        })
        .await;
    }

    pub fn is_running(&self) -> bool {
        self.child.lock().as_mut().is_some_and(|child| matches!(child.try_wait(), Ok(None)))
    }

    pub fn pid(&self) -> u32 {
        self.child.lock().as_ref().expect("a started process").id()
    }

    pub fn signal(&self, signal: Signal) {
        if self.is_running() {
            kill(Pid::from_raw(self.pid() as i32), signal).expect("a child takes signals");
        }
    }

    /// Signals all that it has started too. False if nothing is left.
    pub fn signal_all(&self, signal: Signal) -> bool {
        let status = script("signal").arg(self.folder.path()).arg(signal.as_str()).status();
        status.expect("tests/servers/signal runs").success()
    }

    pub async fn ended(&self) -> ExitStatus {
        eventually(&format!("{} to end", self.name), async || self.child.lock().as_mut()?.try_wait().ok()?).await
    }

    pub fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.folder.path().join("log")).unwrap_or_default()).into_owned()
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if std::thread::panicking() {
            let log = self.log();
            let lines: Vec<&str> = log.lines().collect();
            let last = lines[lines.len().saturating_sub(LOG_LINES_SHOWN)..].join("\n");
            eprintln!("---- the end of {}'s log ----\n{last}", self.name);
        }
        if let Some(mut child) = self.child.lock().take() {
            // The folder's sweeper ends it; this only collects its status.
            std::thread::spawn(move || child.wait());
        }
    }
}
