//! Owns the table of workers, and keeps it true: from watches, from replies to writes, and from reads.

mod cancellations;
mod changes;
mod events;
mod known_pods;
mod late_copy;
mod logs;
mod lookup;
mod namespaces;
mod overview;
mod pod_writes;
mod queue;
mod records;
mod watches;

use std::{ops::Deref, sync::Arc};

use hodei_k8s_cluster::Cluster;
use hodei_k8s_core::{status::PodFacts, tenant::EffectiveTenant};
use parking_lot::Mutex;
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, mpsc};
use tokio_util::sync::CancellationToken;

use self::{cancellations::SharedCancellations, namespaces::Namespaces};
pub(super) use self::{
    events::RETRY_FOR,
    pod_writes::{annotation_patch, pods},
};
use super::{TenantScope, table::Table};
use crate::{
    ProviderError, WorkerId, WorkerStatus,
    cache::Nodes,
    leader::Leadership,
    policy::Policies,
    quota::{ApiTurns, Calls, Quota},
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
    /// Notified when a watch of pods has come further.
    pods_heard: Notify,
    namespaces: Namespaces,
    cancellations: SharedCancellations,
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
        let (nodes, pools_changed, caches_synced, pods_heard, cancellations, turns) = Default::default();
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
            pods_heard,
            namespaces,
            cancellations,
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
