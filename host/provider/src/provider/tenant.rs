//! The provider, as one tenant's callers may use it.

use futures::{StreamExt, stream::BoxStream};

use crate::{
    KubernetesProvider, LogEntry, LogOptions, MemoryHold, Name, PlannedDisruption, PoolStatus, ProviderError,
    Worker, WorkerFilter, WorkerHandle, WorkerId, WorkerStatus, workers::TenantScope,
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
        TenantProvider { provider: self.clone(), scope: self.fleet.scope(name) }
    }
}

impl TenantProvider {
    /// The tenant's name.
    pub fn name(&self) -> &Name {
        &self.scope.name
    }

    /// Counts `bytes` that you hold for one of its requests against its `inFlight` limit, or refuses them.
    pub fn hold(&self, bytes: usize) -> Result<MemoryHold, ProviderError> {
        self.provider.fleet.plugins.hold(self.name(), bytes)
    }

    /// As [`hold`](Self::hold), for a large request that has only just arrived. It is refused while a third of the limit is in use.
    pub fn admit(&self, bytes: usize) -> Result<MemoryHold, ProviderError> {
        let host = &self.provider.fleet.plugins;
        host.in_flight.admit(host.chain(self.name()).as_ref().map(|chain| chain.tenant.top()), bytes)
    }

    /// Runs `work`, such as parsing a large request, on the sandbox's threads. Tenants take turns at those.
    pub async fn in_turn<T: Send + 'static>(
        &self,
        work: impl FnOnce() -> T + Send + 'static,
    ) -> Result<T, ProviderError> {
        let host = &self.provider.fleet.plugins;
        let owner = host.chain(self.name()).map(|chain| chain.tenant.top().clone()).unwrap_or_default();
        host.in_turn(&owner, async move { work() }).await
    }

    /// The handle of a worker of this tenant's that has or had a pod, for the provider's own calls.
    pub async fn handle(&self, id: WorkerId) -> Result<WorkerHandle, ProviderError> {
        self.provider.fleet.find(id, Some(&self.scope)).await.map(|_| self.provider.handle(id))
    }

    /// The worker with its status.
    pub async fn worker(&self, id: WorkerId) -> Result<Worker, ProviderError> {
        self.provider.fleet.worker(id, Some(&self.scope)).await
    }

    /// The known workers that match, oldest first.
    pub async fn list(&self, filter: &WorkerFilter) -> Vec<Worker> {
        self.provider.fleet.list(filter, Some(&self.scope)).await
    }

    /// Every known worker, then each change of status.
    pub fn changes(&self) -> BoxStream<'static, Result<Worker, ProviderError>> {
        self.provider.fleet.changes(Some(self.scope.clone())).boxed()
    }

    /// Waits until the worker's status `is_wanted`, or it has ended and is confirmed to have stopped.
    pub async fn wait_until(
        &self,
        id: WorkerId,
        mut is_wanted: impl FnMut(&WorkerStatus) -> bool + Send,
    ) -> Result<WorkerStatus, ProviderError> {
        self.provider
            .fleet
            .wait(id, Some(&self.scope), |status| is_wanted(status) || super::has_stopped(status))
            .await
    }

    /// The worker's log as it is read.
    pub async fn logs(
        &self,
        id: WorkerId,
        options: LogOptions,
    ) -> Result<BoxStream<'static, Result<LogEntry, ProviderError>>, ProviderError> {
        self.provider.fleet.logs(id, Some(&self.scope), options).await
    }

    /// Begins to remove the worker. If it has no pod, this tenant's creates of that id are stopped.
    pub async fn destroy(&self, id: WorkerId) -> Result<(), ProviderError> {
        self.provider.fleet.destroy(id, Some(&self.scope)).await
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
        self.provider.keeper.inspected_statuses(Some(self.name())).await
    }

    /// Each of its workers that is due to be disrupted, or is draining.
    pub async fn plan(&self) -> Vec<PlannedDisruption> {
        let mut plan = self.provider.keeper.preview(Some(self.name())).await;
        plan.retain(|one| {
            self.provider.fleet.facts(one.worker).is_some_and(|facts| self.scope.shows(&facts))
        });
        plan
    }
}
