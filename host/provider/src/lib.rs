//! Runs Hodei job workers on Kubernetes, customized by each tenant's sandboxed WebAssembly plugins.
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

mod admission;
mod api;
mod cache;
mod controllers;
mod exec;
mod leader;
mod metering;
mod pipeline;
mod plugins;
mod policy;
mod pools;
mod provider;
mod queue;
mod quota;
mod rollout;
mod runtime;
#[cfg(test)]
mod testing;
mod workers;

pub use api::{
    Assessment, AuditEffect, AuditFinding, Calls, Claim, Comparison, Difference, Exec, ExecOutput,
    FailureGroup, Feasibility, HealthStatus, LogEntry, LogLevel, LogOptions, OpenFiles, PlannedDisruption,
    PluginActivity, PluginStatus, PoolStatus, ProviderCapabilities, ProviderError, ProviderType,
    QueuedWorker, Rendered, Requested, RolloutPhase, RolloutStatus, Skipped, Step, TenantStatus, Worker,
    WorkerFilter, WorkerHandle, WorkerHistory, WorkerPage, WorkerProvider,
};
pub use bytes::Bytes;
pub use hodei_k8s_cluster::{ClusterError, ClusterErrorKind};
pub use hodei_k8s_core::{
    admission::AdmissionMode,
    config::{Configuration, KubernetesConfig, Plugin, PluginSource, Tenant, WorkerPool},
    draft::{Author, Change},
    guard::Violation,
    spec::{Amounts, Architecture, File, Gpu, Resources, Volume, VolumeSource, WorkerSpec, WorkerTemplate},
    state::{Outcome, Reason, WorkerState, WorkerStatus},
    status::TimelineEntry,
    value::{InvalidValue, Name, OciRef, PluginId, PoolId, ProviderId, Quantity, Secret, WorkerId},
};
pub use indexmap::IndexMap;
pub use jiff::Timestamp;
pub use kube;
pub use pipeline::ClusterFixture;
pub use policy::load;
pub use provider::{
    Findings, KubernetesProvider, Plugins, Pools, Renderer, TenantProvider, View, find_mistakes,
};
pub use runtime::{AUDIT_TARGET, MemoryHold};
pub use serde_json;
pub use uuid::Uuid;

/// The parts of [`KubernetesConfig`], [`Tenant`], [`Plugin`] and [`WorkerPool`].
pub mod config {
    pub use hodei_k8s_core::{
        config::{
            Admission, ApiSettings, Budget, Cause, Ceiling, ConsolidationPolicy, Defaults, Disruption,
            GpuSettings, GrantLimits, Hierarchy, HighAvailability, InFlightLimits, Limits, OnFailure,
            Operator, Overrides, PodSecurity, Propagation, Quota, RegistrySettings, Requirement, Retention,
            Rollout, RolloutMode, SandboxLimits, Selector, Share, Timeouts, TokenDelivery, Toleration,
            WarmSchedule, WarmWhen,
        },
        draft::{ClusterGrant, Path, WriteGrant},
        value::{Digest, Schedule, SigningKey, TimeZone},
    };
}
