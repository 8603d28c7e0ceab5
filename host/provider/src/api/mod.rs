//! What callers see: the provider trait, and the types that its calls take and return.

mod assessment;
mod audit;
mod comparison;
mod error;
mod exec;
mod logs;
mod open_files;
mod overview;
mod plugins;
mod pools;
mod queue;
mod rendered;
mod worker;

use std::time::Duration;

use async_trait::async_trait;
use hodei_k8s_core::config::Ceiling;
use serde::{Deserialize, Serialize};

pub use hodei_k8s_cluster::ExecOutput;

pub use self::exec::Exec;
pub use self::{
    assessment::{Assessment, Feasibility},
    audit::{AuditEffect, AuditFinding},
    comparison::{Comparison, Difference},
    error::ProviderError,
    logs::{LogEntry, LogLevel, LogOptions},
    open_files::OpenFiles,
    overview::{Calls, FailureGroup, PluginActivity, TenantStatus, WorkerPage},
    plugins::{PluginStatus, RolloutPhase, RolloutStatus},
    pools::{Claim, PlannedDisruption, PoolStatus, Step},
    queue::QueuedWorker,
    rendered::{Rendered, Skipped},
    worker::{Requested, Worker, WorkerFilter, WorkerHistory},
};
pub(crate) use self::{open_files::MAX_WATCHED_CONFIG_MAPS, plugins::describe_failure, worker::Filtered};
use crate::{Architecture, KubernetesConfig, ProviderId, WorkerId, WorkerSpec, WorkerState};

/// Makes and ends workers for a control plane. No call can hang, and each may be dropped midway.
#[async_trait]
pub trait WorkerProvider: Send + Sync {
    /// Which provider this is.
    fn provider_id(&self) -> &ProviderId;

    /// What it runs workers on.
    fn provider_type(&self) -> ProviderType;

    /// What it can give a worker.
    fn capabilities(&self) -> &ProviderCapabilities;

    /// Makes a worker. Repeating a request gives the same worker, and finishes a create that was cut short.
    async fn create_worker(&self, spec: &WorkerSpec) -> Result<WorkerHandle, ProviderError>;

    /// The worker's state. For a known worker this makes no API call.
    async fn get_worker_status(&self, handle: &WorkerHandle) -> Result<WorkerState, ProviderError>;

    /// Begins to remove the worker. One that has ended keeps its outcome.
    ///
    /// An id that has no pod is no error. No create of it goes ahead afterwards, whether it is waiting or comes later.
    async fn destroy_worker(&self, handle: &WorkerHandle) -> Result<(), ProviderError>;

    /// The worker's log, or its last `tail` lines. Past 16 MiB the oldest lines are left out.
    async fn get_worker_logs(
        &self,
        handle: &WorkerHandle,
        tail: Option<u32>,
    ) -> Result<Vec<LogEntry>, ProviderError>;

    /// How well the provider works. This makes no API call.
    async fn health_check(&self) -> Result<HealthStatus, ProviderError>;
}

/// What a provider runs workers on.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[non_exhaustive]
pub enum ProviderType {
    /// Pods.
    Kubernetes,
}

/// What a provider can give a worker. A tenant's limits may be tighter.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct ProviderCapabilities {
    /// The most that one worker may have.
    pub max_resources: Ceiling,
    /// Whether a worker may ask for GPUs.
    pub gpu_support: bool,
    /// The architectures that it may ask for.
    pub architectures: Vec<Architecture>,
    /// The longest that it may live.
    pub max_lifetime: Option<Duration>,
}

impl From<&KubernetesConfig> for ProviderCapabilities {
    fn from(config: &KubernetesConfig) -> Self {
        Self {
            max_resources: config.max_resources.clone(),
            gpu_support: config.max_resources.gpus.as_ref().is_none_or(|gpus| gpus.milli() > 0),
            architectures: config.architectures.clone(),
            max_lifetime: config.max_lifetime,
        }
    }
}

/// Names a worker of a provider.
#[derive(Debug, Clone, PartialEq, Eq, Hash, Serialize, Deserialize, schemars::JsonSchema)]
#[serde(rename_all = "camelCase")]
#[non_exhaustive]
pub struct WorkerHandle {
    /// The worker.
    pub worker_id: WorkerId,
    /// The provider that made it.
    pub provider_id: ProviderId,
}

impl WorkerHandle {
    /// The handle that `provider_id` gives out for `worker_id`.
    pub fn new(worker_id: WorkerId, provider_id: ProviderId) -> Self {
        Self { worker_id, provider_id }
    }
}

/// How well a provider works. Each state but `Healthy` has its reasons.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, schemars::JsonSchema)]
#[serde(tag = "status", content = "reasons")]
#[non_exhaustive]
pub enum HealthStatus {
    /// All is well.
    Healthy,
    /// Some statuses may be old, or some tenants' plugins are in trouble.
    Degraded(Vec<String>),
    /// No pod has been heard of for longer than `api.retryFor`.
    Unhealthy(Vec<String>),
    /// It no longer watches the cluster.
    Unknown(Vec<String>),
}
