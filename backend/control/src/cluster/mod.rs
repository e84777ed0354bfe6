//! This node among the others. One node alone takes the same path as many.

mod controller;
mod lease;
pub(crate) mod placement;

use std::{
    collections::HashMap,
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering},
    },
    time::Duration,
};

use futures::{FutureExt, future::BoxFuture};
use parking_lot::Mutex;
use tokio::{sync::Notify, task::JoinHandle};
use tokio_util::sync::CancellationToken;
use weir_model::message::message;
use weir_store::{
    Store,
    nodes::{self, NewNode},
    work::{self, Fence, Work},
};

pub(crate) use self::lease::Lease;
use crate::{Caller, Config, Error, NodeInfo, Result, area::area, audit::AuditLog};

/// A run that has not stopped by then is cut off, and its last checkpoint stands.
pub const STOP_DEADLINE: Duration = Duration::from_secs(10);
const TICK: Duration = Duration::from_secs(1);
/// The kind of the work of which the whole installation runs one copy.
const SINGLETON: &str = "singleton";
const LEAVE_DEADLINE: Duration = Duration::from_secs(2);

type Runner = Arc<dyn Fn(Lease) -> BoxFuture<'static, ()> + Send + Sync>;

area! {
    /// Has this node claim its share of the work, and run it for as long as it holds the lease.
    pub struct Cluster {
        config: Arc<Config>,
        store: Store,
        audit: Arc<AuditLog>,
    }
    with {
        /// Cancelled when this node begins to shut down.
        stopping: CancellationToken = CancellationToken::new(),
        /// By kind of work, or by a singleton's name.
        runners: Mutex<HashMap<&'static str, Runner>> = Mutex::default(),
        woken: Notify = Notify::new(),
        peers: AtomicBool = AtomicBool::new(false),
        controller: Mutex<Option<JoinHandle<()>>> = Mutex::default(),
    }
}

impl Cluster {
    /// Has `run` called for each piece of work of this kind that this node claims.
    pub(crate) fn supervise<A, F>(
        &self,
        kind: &'static str,
        area: &Arc<A>,
        run: impl Fn(Arc<A>, Lease) -> F + Send + Sync + 'static,
    ) where
        A: Send + Sync + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        let area = area.clone();
        self.runners.lock().insert(kind, Arc::new(move |lease| run(area.clone(), lease).boxed()));
        self.wake();
    }

    /// Has `run` called on one node at a time.
    pub(crate) fn singleton<A, F>(
        &self,
        name: &'static str,
        area: &Arc<A>,
        run: impl Fn(Arc<A>, Lease) -> F + Send + Sync + 'static,
    ) where
        A: Send + Sync + 'static,
        F: Future<Output = ()> + Send + 'static,
    {
        self.supervise(name, area, run);
        let store = self.store.clone();
        tokio::spawn(async move {
            let want = async || {
                let mut tx = store.begin().await?;
                work::want(&mut tx, &Work::new(SINGLETON, name)).await?;
                weir_store::commit(tx).await
            };
            while want().await.is_err() {
                tokio::time::sleep(TICK).await;
            }
        });
    }

    /// Runs a task on this node until it shuts down.
    pub(crate) fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        tokio::spawn(self.stopping.clone().run_until_cancelled_owned(task));
    }

    /// Waits until this node begins to shut down.
    pub(crate) async fn stopping(&self) {
        self.stopping.cancelled().await;
    }

    /// Whether any other node is alive.
    pub(crate) fn has_peers(&self) -> bool {
        self.peers.load(Ordering::Relaxed)
    }

    /// Registers this node, and starts its heartbeat and its controller. It refuses if a running node has other
    /// checkpoint storage or another key. Such a node may just have died, so it counts only once a new heartbeat of it
    /// has been seen.
    pub(crate) async fn join(self: &Arc<Self>, fingerprint: &str) -> Result<()> {
        let node = NewNode {
            id: &self.config.node_id,
            name: &self.config.node_name,
            fingerprint,
            labels: &self.config.labels,
            slots: self.config.slots.map(|slots| i32::try_from(slots).unwrap_or(i32::MAX)),
            state_room: self.config.budget.for_state().cast_signed(),
        };
        let mut first_seen = None;
        loop {
            let mut tx = self.store.begin_joining().await?;
            let stranger = nodes::join(&mut tx, &node).await?;
            weir_store::commit(tx).await?;
            let Some((name, seen_at)) = stranger else { break };
            if *first_seen.get_or_insert(seen_at) < seen_at {
                return Err(Error::Conflict(message!("node-storage-differs", name)));
            }
            tokio::time::sleep(TICK).await;
        }
        let (store, node_id) = (self.store.reserved(), self.config.node_id.clone());
        *self.controller.lock() = Some(controller::Controller::spawn(self.clone(), store.clone()));
        let budget = self.config.budget.clone();
        tokio::spawn(async move {
            loop {
                tokio::time::sleep(TICK).await;
                // A failure is ignored here, since the controller reports a database outage.
                let _ = store.heartbeat(&node_id, budget.state_bytes()).await;
            }
        });

        Ok(())
    }

    /// Asks all work to stop at a checkpoint, and ends the subscriptions to live events.
    pub fn stop_work(&self) {
        self.stopping.cancel();
    }

    /// Waits until all work has stopped, gives `last_task` a moment, and hands the work to the other nodes.
    pub(crate) async fn leave(&self, last_task: impl Future) {
        self.stop_work();
        let controller = self.controller.lock().take();
        if let Some(controller) = controller
            && tokio::time::timeout(STOP_DEADLINE + LEAVE_DEADLINE, controller).await.is_err()
        {
            tracing::warn!("some work did not stop in time, and will resume from its last checkpoint");
        }
        // Breaks a cycle of `Arc`s: a runner holds its area, which may hold this `Cluster`.
        self.runners.lock().clear();
        let _ = tokio::time::timeout(LEAVE_DEADLINE, last_task).await;
        if !matches!(tokio::time::timeout(LEAVE_DEADLINE, self.store.leave(&self.config.node_id)).await, Ok(Ok(()))) {
            tracing::warn!("the database is out of reach, so this node's leases will run out by themselves");
        }
    }

    /// Whether this node can reach its database.
    pub async fn health(&self) -> Result<()> {
        Ok(self.store.ping().await?)
    }

    /// The machines. Only an admin sees which work each holds.
    pub async fn nodes(&self, caller: &Caller) -> Result<Vec<NodeInfo>> {
        let mut nodes = self.store.nodes().await?;
        nodes.iter_mut().for_each(|node| node.work.retain(|_| caller.admin));
        Ok(nodes)
    }

    /// Has a node hand its work to the others, or take work again.
    pub async fn set_draining(&self, caller: &Caller, name: &str, draining: bool) -> Result<()> {
        caller.require_admin()?;
        if !self.store.set_draining(name, draining).await? {
            return Err(Error::not_found(message!("noun-node"), name));
        }
        self.audit.record(caller, if draining { "node.drain" } else { "node.resume" }, None, name, "").await;
        Ok(())
    }

    /// Has the controller look at the wanted work now.
    pub(crate) fn wake(&self) {
        self.woken.notify_one();
    }

    fn set_peers(&self, peers: bool) {
        self.peers.store(peers, Ordering::Relaxed);
    }

    fn runner(&self, work: &Fence) -> Option<Runner> {
        self.runners.lock().get(if work.kind == SINGLETON { work.name.as_str() } else { work.kind.as_str() }).cloned()
    }
}
