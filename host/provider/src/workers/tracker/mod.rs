//! Owns the table of workers, and keeps it true: from watches, from replies to writes, and from reads.

mod changes;
mod events;
mod late_copy;
mod logs;
mod lookup;
mod namespaces;
mod overview;
mod pod_writes;
mod queue;
mod records;
mod watches;

use std::{collections::HashSet, ops::Deref, sync::Arc, time::Duration};

use hodei_k8s_cluster::Cluster;
use hodei_k8s_core::{status::PodFacts, tenant::EffectiveTenant};
use parking_lot::Mutex;
use tokio::{
    sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc},
    time::{Instant, sleep},
};
use tokio_util::sync::CancellationToken;

use self::namespaces::Namespaces;
pub(super) use self::{
    events::RETRY_FOR,
    pod_writes::{annotation_patch, pods},
};
use super::{TenantScope, table::Table};
use crate::{
    ClusterErrorKind, Name, ProviderError, WorkerId, WorkerStatus,
    cache::Nodes,
    leader::Leadership,
    policy::Policies,
    quota::{ApiTurns, Calls, KnownPods, Quota},
    runtime::Runtime,
};

/// A worker that needs a task, and what wakes that.
pub(super) type NewWorker = (WorkerId, Arc<Notify>);

pub(crate) struct Tracker {
    pub runtime: Arc<Runtime>,
    pub cluster: Cluster,
    pub policies: Arc<Policies>,
    pub leadership: Leadership,
    pub quota: Arc<Quota>,
    pub nodes: Mutex<Nodes>,
    /// Notified when the pools may have something to do.
    pub pools_changed: Notify,
    /// Cancelled once pods, Events and nodes have been listed. A status decided earlier could be wrong.
    pub caches_synced: CancellationToken,
    table: Mutex<Table>,
    namespaces: Namespaces,
    turns: ApiTurns,
    explanations: Semaphore,
    new_workers: mpsc::UnboundedSender<NewWorker>,
}

impl Tracker {
    pub(super) fn new(
        policies: Arc<Policies>,
        cluster: Cluster,
        leadership: Leadership,
        new_workers: mpsc::UnboundedSender<NewWorker>,
    ) -> Arc<Self> {
        let (quota, namespaces) = (Arc::<Quota>::default(), Namespaces::default());
        let (runtime, table) =
            (policies.runtime.clone(), Table::new(quota.clone(), namespaces.known.clone()).into());
        let (nodes, pools_changed, caches_synced, turns) = Default::default();
        Arc::new(Self {
            runtime,
            cluster,
            policies,
            leadership,
            quota,
            nodes,
            pools_changed,
            caches_synced,
            table,
            namespaces,
            turns,
            explanations: Semaphore::new(events::EXPLANATIONS),
            new_workers,
        })
    }

    /// The table, to read. Don't hold it across an await.
    pub fn table(&self) -> impl Deref<Target = Table> {
        self.table.lock()
    }

    pub fn facts(&self, id: WorkerId) -> Option<Arc<PodFacts>> {
        Some(self.table().get(id)?.facts.clone())
    }

    pub(super) fn facts_and_status(&self, id: WorkerId) -> Option<(Arc<PodFacts>, WorkerStatus)> {
        self.table().get(id).map(|record| (record.facts.clone(), record.status.clone()))
    }

    /// The tenant's turn at the API server.
    pub async fn turn(
        &self,
        tenant: &EffectiveTenant,
        calls: Calls,
    ) -> Result<OwnedSemaphorePermit, ProviderError> {
        self.turns.wait(&self.runtime.settings.api, tenant, calls).await
    }

    /// The same for a lookup. The embedder needs none.
    pub(super) async fn turn_of(
        &self,
        scope: Option<&TenantScope>,
    ) -> Result<Option<OwnedSemaphorePermit>, ProviderError> {
        let Some(tenant) = scope.and_then(|scope| scope.tenant.as_ref()) else { return Ok(None) };
        self.turn(tenant, Calls::Lookups).await.map(Some)
    }
}

impl KnownPods for Tracker {
    fn with_versions<T>(&self, read: impl FnOnce(&dyn Fn(WorkerId) -> Option<u64>) -> T) -> T {
        let table = self.table();
        read(&|id| {
            table
                .get(id)
                .filter(|_| !table.is_gated(id))
                .map(|record| record.facts.version.parse().unwrap_or(0))
        })
    }

    fn pool_members(&self, tenant: &EffectiveTenant, pool: &Name) -> HashSet<WorkerId> {
        self.table().pool_members(tenant, pool)
    }

    fn may_have_pod(&self, worker: WorkerId) -> bool {
        let table = self.table();
        table.may_have_pod(worker) && !table.is_gated(worker)
    }

    async fn catch_up(
        &self,
        namespace: &Name,
        version: u64,
        deadline: Instant,
    ) -> Result<u64, ProviderError> {
        let heard = || self.table().heard_until(namespace);
        while heard().is_some_and(|heard| heard < version) && Instant::now() < deadline {
            sleep(Duration::from_millis(2)).await;
        }
        if heard().is_none_or(|heard| heard >= version) {
            return Ok(version);
        }
        self.cluster.list_again(|plural, within| plural == "pods" && within == Some(namespace)).await;
        // Once it has stopped, no watch lists.
        self.runtime.tasks.check_running()?;
        if let Some(Some((error, _))) = self.table().watches.get(namespace) {
            return Err(error.clone().into());
        }
        // Lower only after the cluster was restored from a backup.
        Ok(heard().unwrap_or_default().min(version))
    }

    async fn read_again(&self, worker: WorkerId, namespace: &Name) -> bool {
        self.fetch(worker, namespace).await.err().is_none_or(|error| error.kind() == ClusterErrorKind::Rbac)
    }

    /// Where no pod can be read, none can be counted either. Any other failure only puts this off.
    async fn is_absent(&self, worker: WorkerId, namespace: &Name) -> bool {
        self.facts(worker).is_none_or(|facts| facts.queued().is_some())
            && self.fetch(worker, namespace).await.map_or_else(
                |error| error.kind() == ClusterErrorKind::Rbac,
                |pod| pod.is_none_or(|pod| pod.queued().is_some()),
            )
    }
}
