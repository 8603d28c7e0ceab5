//! The provider, as one tenant's callers may use it.

use futures::stream::BoxStream;
use hodei_k8s_core::tenant::EffectiveTenant;

use crate::{
    AuditFinding, KubernetesProvider, LogEntry, LogOptions, MemoryHold, Name, PlannedDisruption, PoolStatus,
    ProviderError, QueuedWorker, Worker, WorkerFilter, WorkerHandle, WorkerHistory, WorkerId, WorkerStatus,
    runtime::AuditEntry, workers::TenantScope,
};

/// One tenant's part of a provider. Another tenant's worker is answered as an unknown one is, and is never changed.
///
/// Its calls are those of [`KubernetesProvider`]. It goes by the tenant as it is now, so get a new one for each request.
#[derive(Clone)]
pub struct TenantProvider {
    provider: KubernetesProvider,
    scope: TenantScope,
}

impl KubernetesProvider {
    /// The part of the tenant with this name, without its descendants'. One that has been removed may still have workers.
    pub fn tenant(&self, name: &Name) -> TenantProvider {
        TenantProvider { provider: self.clone(), scope: self.workers.tracker.scope(name) }
    }
}

impl TenantProvider {
    /// The tenant's name.
    pub fn name(&self) -> &Name {
        &self.scope.name
    }

    /// Counts `bytes` that you hold for one of its requests against its `inFlight` limit, or refuses them.
    pub fn hold(&self, bytes: usize) -> Result<MemoryHold, ProviderError> {
        self.provider.policies.hold(self.name(), bytes)
    }

    /// As [`hold`](Self::hold), for a large request that has only just arrived. It is refused while a third of the limit is in use.
    pub fn admit(&self, bytes: usize) -> Result<MemoryHold, ProviderError> {
        self.provider.runtime.in_flight.admit(self.scope.tenant.as_deref().map(EffectiveTenant::top), bytes)
    }

    /// Runs `work`, such as parsing a large request, on the sandbox's threads. Tenants take turns at those.
    pub async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, ProviderError> {
        let owner = self.scope.tenant.as_ref().map(|tenant| tenant.top().clone()).unwrap_or_default();
        self.provider.policies.host().in_turn(&owner, async move { work() }).await
    }

    /// The handle of a worker of this tenant's that has or had a pod, for the provider's own calls.
    pub async fn handle(&self, id: WorkerId) -> Result<WorkerHandle, ProviderError> {
        self.provider.workers.tracker.find(id, Some(&self.scope)).await.map(|_| self.provider.handle(id))
    }

    /// The id in `name`, or that of its worker whose pod has this name or whose id begins so.
    pub fn resolve(&self, name: &str) -> Result<WorkerId, ProviderError> {
        self.provider.workers.tracker.resolve(name, Some(&self.scope))
    }

    /// What enforcing would have done to its pods that have been reviewed under `audit`.
    pub async fn audit_findings(&self) -> Result<Vec<AuditFinding>, ProviderError> {
        let all = self.provider.audit_findings().await?;
        Ok(all.into_iter().filter(|finding| finding.tenant.as_ref() == Some(self.name())).collect())
    }

    /// The worker with its status.
    pub async fn worker(&self, id: WorkerId) -> Result<Worker, ProviderError> {
        self.provider.workers.tracker.worker(id, Some(&self.scope)).await
    }

    /// The worker, with its timeline and its earlier attempts.
    pub async fn history(&self, id: WorkerId) -> Result<WorkerHistory, ProviderError> {
        self.provider.workers.tracker.history(id, Some(&self.scope)).await
    }

    /// Puts a call that you have refused yourself, as for a lack of rights, in the audit log.
    pub fn log_refusal(&self, reason: &str, detail: &str) {
        let (who, tenant) = (self.provider.caller.as_deref(), Some(self.name()));
        AuditEntry { who, tenant, reason: Some(reason), detail: Some(detail), ..AuditEntry::default() }
            .log("refusal");
    }

    /// The known workers that match, oldest first.
    pub async fn list(&self, filter: &WorkerFilter) -> Vec<Worker> {
        self.provider.workers.tracker.list(filter, Some(&self.scope)).await
    }

    /// Its jobs that wait to start, in order.
    pub async fn queue(&self) -> Vec<QueuedWorker> {
        self.provider.workers.tracker.queue(Some(std::slice::from_ref(&self.scope))).await
    }

    /// Every known worker, then each change of status.
    pub fn changes(&self) -> BoxStream<'static, Result<Worker, ProviderError>> {
        self.provider.workers.tracker.changes(Some(self.scope.clone()))
    }

    /// Waits until the worker's status `is_wanted`, or it has ended and is confirmed to have stopped.
    pub async fn wait_until(
        &self,
        id: WorkerId,
        mut is_wanted: impl FnMut(&WorkerStatus) -> bool + Send,
    ) -> Result<WorkerStatus, ProviderError> {
        self.provider
            .workers
            .tracker
            .wait(id, Some(&self.scope), |status| is_wanted(status) || super::has_stopped(status))
            .await
    }

    /// The worker's log as it is read.
    pub async fn logs(
        &self,
        id: WorkerId,
        options: LogOptions,
    ) -> Result<BoxStream<'static, Result<LogEntry, ProviderError>>, ProviderError> {
        self.provider.workers.tracker.logs(id, Some(&self.scope), options).await
    }

    /// Begins to remove the worker. If it has no pod, this tenant's creates of that id are stopped.
    pub async fn destroy(&self, id: WorkerId) -> Result<(), ProviderError> {
        self.provider.destroy_in(id, Some(&self.scope)).await
    }

    /// Destroys each worker that has a pod, or waits for one, and that `is_wanted` disowns. Returns their ids.
    pub async fn remove_disowned(
        &self,
        is_wanted: impl FnMut(&Worker) -> bool,
    ) -> Result<Vec<WorkerId>, ProviderError> {
        self.provider.remove_disowned_in(Some(&self.scope), is_wanted).await
    }

    /// How each of its pools is doing.
    pub async fn pools(&self) -> Vec<PoolStatus> {
        self.provider.pools.inspected_statuses(Some(self.name())).await
    }

    /// Each of its workers that is due to be disrupted, or is draining.
    pub async fn plan(&self) -> Vec<PlannedDisruption> {
        let mut plan = self.provider.pools.preview(Some(self.name())).await;
        plan.retain(|one| {
            self.provider.workers.tracker.facts(one.worker).is_some_and(|facts| self.scope.shows(&facts))
        });
        plan
    }

    /// Its own quota and what counts against it: `used` and `limit` for `workers`, `cpu`, `memory` and `gpus`.
    ///
    /// Its descendants' workers count too. It is `None` if the tenant has gone or is in doubt.
    pub fn usage(&self) -> Option<serde_json::Value> {
        Some(self.provider.workers.tracker.quota.report(self.scope.tenant.as_ref()?))
    }
}
