//! Runs Hodei job workers on Kubernetes, shaped by each tenant's sandboxed WebAssembly plugins.
//!
//! ```no_run
//! use hodei_k8s::{KubernetesProvider, WorkerProvider, WorkerSpec};
//!
//! # async fn run() -> Result<(), hodei_k8s::ProviderError> {
//! let provider = KubernetesProvider::start(hodei_k8s::load("hodei.yaml")?).await?;
//!
//! let mut spec = WorkerSpec::new("busybox:1.35");
//! spec.token = Some("one-time token".into());
//! let worker = provider.create_worker(&spec).await?;
//!
//! let outcome = provider.wait(&worker).await?;
//! println!("{}: {}", outcome.reason, outcome.message);
//! provider.shutdown().await;
//! # Ok(())
//! # }
//! ```
//!
//! [`KubernetesProvider`] does the work, and [`Renderer`] shows what it would do with no cluster.
//! The final binary must choose a version feature of `k8s-openapi`; any will do.

mod blocking;
mod contract;
mod files;
mod in_flight;
mod leader;
mod metrics;
mod open_files;
mod platform;
mod plugins;
mod pools;
mod provider;
mod render;
mod replay;
mod replicas;
mod resources;
mod rollout;
mod view;
mod workers;

pub use contract::{
    Assessment, Feasibility, HealthStatus, LogEntry, LogLevel, LogOptions, ProviderCapabilities,
    ProviderError, ProviderType, Worker, WorkerFilter, WorkerHandle, WorkerProvider,
};
pub use files::{load, salvage};
pub use hodei_k8s_cluster::{ClusterError, ClusterErrorKind};
pub use hodei_k8s_core::{
    config::{Configuration, KubernetesConfig, Plugin, PluginId, PluginSource, PoolId, Tenant, WorkerPool},
    draft::{Author, Change},
    guard::Violation,
    spec::{Amounts, Architecture, Gpu, Resources, Volume, VolumeSource, WorkerSpec, WorkerTemplate},
    status::{Outcome, Reason, WorkerState, WorkerStatus},
    value::{InvalidValue, Name, OciRef, ProviderId, Quantity, Secret, WorkerId},
};
pub use in_flight::MemoryHold;
pub use indexmap::IndexMap;
pub use jiff::Timestamp;
pub use kube;
pub use open_files::OpenFiles;
pub use plugins::{PluginStatus, Plugins, RolloutPhase, RolloutStatus};
pub use pools::{Claim, PlannedDisruption, PoolStatus, Pools, Step};
pub use provider::{KubernetesProvider, TenantProvider};
pub use render::{Rendered, Renderer, Skipped};
pub use replay::{Comparison, Difference};
pub use serde_json;
pub use uuid::Uuid;
pub use view::ClusterFixture;

/// The parts of [`KubernetesConfig`], [`Tenant`], [`Plugin`] and [`WorkerPool`].
pub mod config {
    pub use hodei_k8s_core::{
        config::{
            ApiSettings, Budget, Cause, Ceiling, ConsolidationPolicy, Defaults, Disruption, GpuSettings,
            GrantLimits, Hierarchy, HighAvailability, InFlightLimits, Limits, OnFailure, Operator,
            PodSecurity, Propagation, Quota, RegistrySettings, Requirement, Retention, Rollout, RolloutMode,
            SandboxLimits, Selector, Share, Timeouts, TokenDelivery, Toleration, WarmSchedule,
        },
        draft::{ClusterGrant, Path, WriteGrant},
        value::{Schedule, SigningKey, TimeZone},
    };
}
