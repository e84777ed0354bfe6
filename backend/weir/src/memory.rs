//! The budget of this process: how much memory it may use, and a folder for what does not fit.

use std::{fs, io, path::PathBuf, ptr::null_mut, sync::Arc, thread, time::Duration};

use anyhow::{Context, Result, ensure};
use sysinfo::{Pid, ProcessRefreshKind, ProcessesToUpdate, System};
use tikv_jemalloc_ctl::{background_thread, epoch, stats};
use weir_model::{budget::Budget, units::Bytes};

const LEAST_MEMORY: Bytes = Bytes(256 << 20);

/// The fastest that memory is assumed to grow, in bytes a millisecond. It sets how often memory is checked.
const FASTEST_GROWTH: u64 = 2 << 20;

/// The flag `--memory`, which `weir serve` and `weir run` share.
#[derive(clap::Args)]
pub struct MemoryArgs {
    /// The memory that the process may use, such as 2GiB [default: the container's, or else the machine's]
    #[arg(long, env = "WEIR_MEMORY", value_name = "SIZE")]
    memory: Option<Bytes>,
}

impl MemoryArgs {
    /// Makes the process's budget, which spills into `folder`. Whatever a killed process has left there is deleted.
    pub fn budget(&self, folder: PathBuf) -> Result<Arc<Budget>> {
        ensure!(self.memory.is_none_or(|memory| memory >= LEAST_MEMORY), "`--memory` must be {LEAST_MEMORY} or more");
        let memory = self.memory.map_or_else(available, |memory| Ok(memory.0))?;
        let emptied = fs::remove_dir_all(&folder).or_else(|cause| match cause.kind() {
            io::ErrorKind::NotFound => Ok(()),
            _ => Err(cause),
        });
        emptied
            .and_then(|()| fs::create_dir(&folder))
            .with_context(|| format!("{} cannot be used", folder.display()))?;
        // Without jemalloc's background threads, freed memory returns to the system only while its thread allocates.
        // Failure is ignored: a system without them only keeps that memory longer.
        background_thread::write(true).ok();
        thread::Builder::new().name("weir-memory".into()).spawn(move || return_freed_memory(memory))?;
        Ok(Budget::new(memory, folder, allocated))
    }
}

fn available() -> Result<u64> {
    let mut system = System::new().context("this machine's memory is unknown; give `--memory`")?;
    let own = Pid::from_u32(std::process::id());
    system.refresh_memory();
    system.refresh_processes_specifics(ProcessesToUpdate::Some(&[own]), false, ProcessRefreshKind::nothing());
    let containers = [system.cgroup_limits(), system.process(own).and_then(|process| process.cgroup_limits())];
    Ok(containers.into_iter().flatten().map(|container| container.total_memory).fold(system.total_memory(), u64::min))
}

fn allocated() -> u64 {
    epoch::advance().and_then(|_| stats::allocated::read()).unwrap_or(0) as u64
}

/// The allocator keeps what was freed for ten seconds, to use it again. A process that spills frees more than its whole
/// memory in that time, so once it has two thirds of that resident, what is free goes back to the system at once.
fn return_freed_memory(memory: u64) {
    loop {
        let resident = epoch::advance().and_then(|_| stats::resident::read()).unwrap_or(0) as u64;
        let room = (memory / 3 * 2).saturating_sub(resident);
        if room == 0 {
            // SAFETY: this command takes no value and gives none. The arena 4096 stands for all of them.
            #[expect(unsafe_code, reason = "the allocator's safe interface cannot purge")]
            unsafe {
                tikv_jemalloc_sys::mallctl(c"arena.4096.purge".as_ptr(), null_mut(), null_mut(), null_mut(), 0)
            };
        }
        thread::sleep(Duration::from_millis((room / FASTEST_GROWTH).clamp(25, 1000)));
    }
}
