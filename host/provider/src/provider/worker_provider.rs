use async_trait::async_trait;

use crate::{
    HealthStatus, KubernetesProvider, LogEntry, ProviderCapabilities, ProviderError, ProviderId,
    ProviderType, WorkerHandle, WorkerProvider, WorkerSpec, WorkerState,
};

#[async_trait]
impl WorkerProvider for KubernetesProvider {
    fn provider_id(&self) -> &ProviderId {
        &self.runtime.id
    }

    fn provider_type(&self) -> ProviderType {
        ProviderType::Kubernetes
    }

    fn capabilities(&self) -> &ProviderCapabilities {
        &self.capabilities
    }

    async fn create_worker(&self, spec: &WorkerSpec) -> Result<WorkerHandle, ProviderError> {
        self.create_worker_within(spec, std::time::Duration::ZERO).await
    }

    async fn get_worker_status(&self, handle: &WorkerHandle) -> Result<WorkerState, ProviderError> {
        self.workers.tracker.state(self.id(handle)?).await
    }

    async fn destroy_worker(&self, handle: &WorkerHandle) -> Result<(), ProviderError> {
        self.destroy_in(self.id(handle)?, None).await
    }

    async fn get_worker_logs(
        &self,
        handle: &WorkerHandle,
        tail: Option<u32>,
    ) -> Result<Vec<LogEntry>, ProviderError> {
        self.workers.tracker.gathered_logs(self.id(handle)?, tail).await
    }

    async fn health_check(&self) -> Result<HealthStatus, ProviderError> {
        Ok(self.health())
    }
}
