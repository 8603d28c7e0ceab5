use std::time::Duration;

use hodei_k8s_core::{config::ConfigErrors, value::duration};

use crate::{ClusterError, PluginId, Violation, WorkerId};

/// Why a provider couldn't do something. No message holds a token or a secret value.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum ProviderError {
    /// The configuration has these problems.
    #[error("{}", .0.join("\n"))]
    InvalidConfig(Vec<String>),
    /// The request can't be used as it is.
    #[error("{0}")]
    InvalidRequest(String),
    /// The request names no known tenant, or one that is in doubt.
    #[error("{0}")]
    UnknownTenant(String),
    /// The request names no known pool.
    #[error("{0}")]
    UnknownPool(String),
    /// A plugin trapped, timed out, overstepped its grants, or isn't loaded.
    #[error("plugin {plugin} failed: {message}")]
    #[non_exhaustive]
    PluginFailed {
        /// The plugin.
        plugin: PluginId,
        /// What it did.
        message: String,
    },
    /// A plugin is cut off, or the code of its last good revision can't be had.
    #[error("plugin {plugin} is unavailable: {message}")]
    #[non_exhaustive]
    PluginUnavailable {
        /// The plugin.
        plugin: PluginId,
        /// Why.
        message: String,
        /// When to try again.
        retry_after: Duration,
    },
    /// A plugin refused the worker.
    #[error("plugin {plugin} refused the worker: {message}")]
    #[non_exhaustive]
    Rejected {
        /// The plugin.
        plugin: PluginId,
        /// Its reason.
        message: String,
    },
    /// A plugin wants the worker asked for again later.
    #[error("plugin {plugin} deferred the worker for {}: {message}", duration::print(*.retry_after))]
    #[non_exhaustive]
    Deferred {
        /// The plugin.
        plugin: PluginId,
        /// Its reason.
        message: String,
        /// How much later.
        retry_after: Duration,
    },
    /// The final pod breaks its tenant's limits in these ways.
    #[error("the pod breaks its tenant's limits:{}", .0.iter().map(|one| format!("\n  {one}")).collect::<String>())]
    Violations(Vec<Violation>),
    /// The worker doesn't fit in a tenant's quota, or under its pool's `max`.
    #[error("{0}")]
    OverQuota(String),
    /// The embedder gave no token for a pool's new worker.
    #[error("no token could be had for the worker: {0}")]
    NoToken(String),
    /// Too much is waiting, or a reader fell too far behind.
    #[error("{0}")]
    Overloaded(String),
    /// The id belongs to another request, or the worker is in no state for this.
    #[error("{0}")]
    Conflict(String),
    /// This provider knows no such worker.
    #[error("this provider has no worker {0}")]
    NotFound(WorkerId),
    /// A command in a worker passed its time limit.
    #[error("{0}")]
    TimedOut(String),
    /// A Kubernetes call failed.
    #[error(transparent)]
    Cluster(#[from] ClusterError),
    /// The provider has been shut down.
    #[error("the provider has been shut down")]
    ShutDown,
}

impl ProviderError {
    /// The name of its variant, such as `OverQuota`.
    pub fn kind(&self) -> &'static str {
        macro_rules! name_of {
            ($($name:ident)*) => { match self { $(Self::$name { .. } => stringify!($name),)* } };
        }
        name_of!(
            InvalidConfig InvalidRequest UnknownTenant UnknownPool PluginFailed PluginUnavailable Rejected Deferred Violations
            OverQuota NoToken Overloaded Conflict NotFound TimedOut Cluster ShutDown
        )
    }

    /// Whether the same call may well succeed later.
    pub fn is_retryable(&self) -> bool {
        match self {
            Self::PluginUnavailable { .. }
            | Self::Deferred { .. }
            | Self::OverQuota(_)
            | Self::Overloaded(_)
            | Self::NoToken(_) => true,
            Self::Cluster(error) => error.kind().is_transient(),
            _ => false,
        }
    }
}

impl From<ConfigErrors> for ProviderError {
    fn from(errors: ConfigErrors) -> Self {
        Self::InvalidConfig(errors.lines())
    }
}
