//! The engine's ports are synchronous and its threads belong to no runtime, so their I/O runs on this one.

use std::sync::LazyLock;

use tokio::runtime::{Builder, Runtime};

static RUNTIME: LazyLock<Runtime> = LazyLock::new(|| {
    let runtime = Builder::new_multi_thread().worker_threads(1).thread_name("connectors").enable_all().build();
    runtime.expect("the system has room for one more thread")
});

/// Runs `work` on the calling thread, which must not be an async one.
pub fn block_on<T>(work: impl Future<Output = T>) -> T {
    RUNTIME.block_on(work)
}

/// Enters the runtime, for values that spawn tasks when they are made or dropped, as a pool does.
pub fn enter() -> tokio::runtime::EnterGuard<'static> {
    RUNTIME.enter()
}
