//! The life of workers on a cluster: watched, created, settled and removed.

mod assess;
mod canaries;
mod claim;
mod cleanup;
mod control;
mod create;
mod destroy;
mod disruption;
mod events;
mod late_copy;
mod locks;
mod logs;
mod lookup;
mod namespaces;
mod pod_writes;
mod records;
mod scope;
mod settle;
mod stream;
mod table;
mod waiting;
mod watches;

use std::{collections::HashMap, sync::Arc};

use hodei_k8s_cluster::{Cluster, Collection};
use hodei_k8s_core::{pod::names, replicas::Residences, status::PodFacts};
use parking_lot::{Mutex, RwLock};
use tokio::sync::{Notify, Semaphore};
use tokio_util::{sync::CancellationToken, task::TaskTracker};

use self::table::Table;
pub(crate) use self::{
    locks::Locks,
    scope::TenantScope,
    table::{LATEST_ARRIVAL, Staleness},
};
use crate::{
    Name, ProviderError, WorkerId,
    leader::SharedState,
    plugins::Host,
    replicas::Desk,
    view::{ConfigMaps, Nodes},
};

/// Whether a provider looks after every worker.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Duty {
    /// It records outcomes, applies time-outs and cleans up for all of them.
    All,
    /// It does so only for those that it creates, destroys or waits for.
    Own,
}

/// Everything that a running provider holds. `table` is locked last, and never across an await.
pub(crate) struct Fleet {
    pub plugins: Arc<Host>,
    pub cluster: Cluster,
    pub table: Mutex<Table>,
    pub nodes: Mutex<Nodes>,
    pub config_maps: Mutex<ConfigMaps>,
    /// How many creates wait, by tenant and reason.
    pub waiting: Mutex<HashMap<(Name, &'static str), usize>>,
    /// Rung when the pools may have something to do.
    pub stirred: Notify,
    pub stop: CancellationToken,
    pub tasks: TaskTracker,
    /// Each top-level tenant's side of the shared quota.
    pub desks: Mutex<HashMap<Name, Arc<Desk>>>,
    /// Where tenants' workers run or ran. Nothing else is locked while this is.
    residences: Arc<RwLock<Residences>>,
    /// Those that the shared ConfigMap had when it was last read.
    stored_residences: Mutex<Residences>,
    duty: Duty,
    starts: Mutex<assess::Starts>,
    /// What ends each namespace's watches.
    watching: Mutex<HashMap<Name, CancellationToken>>,
    /// Cancelled once pods, Events and nodes have been listed. A status decided earlier could be wrong.
    primed: CancellationToken,
    /// Whoever writes a worker's pod, or decides its status, holds its lock.
    locks: Locks,
    /// Each top-level tenant's turns at the API server.
    turns: Mutex<HashMap<(Name, create::Calls), Arc<Semaphore>>>,
    runtime: tokio::runtime::Handle,
}

impl Fleet {
    pub fn new(plugins: Arc<Host>, cluster: Cluster, duty: Duty) -> Arc<Self> {
        let residences = Arc::<RwLock<Residences>>::default();
        Arc::new(Self {
            cluster,
            waiting: Mutex::default(),
            watching: Mutex::default(),
            table: Mutex::new(Table::new(&plugins.provider, residences.clone())),
            residences,
            desks: Mutex::default(),
            starts: Mutex::default(),
            stored_residences: Mutex::default(),
            plugins,
            nodes: Mutex::default(),
            config_maps: Mutex::default(),
            stirred: Notify::new(),
            stop: CancellationToken::new(),
            tasks: TaskTracker::new(),
            duty,
            primed: CancellationToken::new(),
            locks: Locks::default(),
            turns: Mutex::default(),
            runtime: tokio::runtime::Handle::current(),
        })
    }

    /// Runs `work` until it ends or the provider stops.
    pub fn spawn<F: Future<Output = ()> + Send + 'static>(
        self: &Arc<Self>,
        work: impl FnOnce(Arc<Self>) -> F,
    ) {
        self.tasks.spawn_on(self.stop.clone().run_until_cancelled_owned(work(self.clone())), &self.runtime);
    }

    /// Runs `writes` to their end, even if the caller gives up or the provider is shutting down.
    pub async fn finish<T: Send + 'static>(
        &self,
        writes: impl Future<Output = Result<T, ProviderError>> + Send + 'static,
    ) -> Result<T, ProviderError> {
        use tracing::Instrument;
        self.check_running()?;
        match self.tasks.spawn_on(writes.in_current_span(), &self.runtime).await {
            Ok(result) => result,
            Err(error) => {
                Err(error.try_into_panic().map_or(ProviderError::ShutDown, |p| std::panic::resume_unwind(p)))
            }
        }
    }

    /// Stops, and waits for the writes that are under way.
    pub async fn shut_down(&self) {
        self.stop.cancel();
        self.tasks.close();
        self.tasks.wait().await;
    }

    pub fn check_running(&self) -> Result<(), ProviderError> {
        if self.stop.is_cancelled() { Err(ProviderError::ShutDown) } else { Ok(()) }
    }

    /// Whether this process runs the loops that act on every worker.
    pub fn leads(&self) -> bool {
        self.duty == Duty::All && self.shared().is_none_or(|shared| shared.leads())
    }

    /// `None` if it runs alone.
    pub fn shared(&self) -> Option<&Arc<SharedState>> {
        self.plugins.sharing.state()
    }

    pub fn has_begun_listing(&self) -> bool {
        !self.watching.lock().is_empty()
    }

    /// Does `work` if this process leads, and drops it at its next step if that ends.
    pub async fn while_leading(&self, work: impl Future<Output = ()>) {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|context| if self.leads() { work.as_mut().poll(context) } else { ().into() })
            .await;
    }

    fn stir(&self, facts: &PodFacts) {
        if facts.marks.pool.is_some() || facts.marks.drain.is_some() {
            self.stirred.notify_one();
        }
    }

    pub fn facts(&self, id: WorkerId) -> Option<Arc<PodFacts>> {
        Some(self.table.lock().get(id)?.facts.clone())
    }
}

fn pods(namespace: &Name) -> Collection {
    Collection::core("pods", namespace)
}

fn pod_name(facts: &PodFacts) -> String {
    facts.id.map(names::pod).unwrap_or_default()
}
