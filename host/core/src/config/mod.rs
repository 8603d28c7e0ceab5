//! What an operator configures: the provider, its tenants, and their plugins and pools.

mod availability;
mod disruption;
mod documents;
mod flaws;
mod gpu;
mod hierarchy;
mod in_flight;
mod limits;
mod origin;
mod plugin;
mod pool;
mod provider;
mod rights;
mod rollout;
mod sandbox;
mod selector;
mod settings;
mod tenant;
mod timeouts;

use std::fmt;

pub use availability::HighAvailability;
pub use disruption::{Budget, Cause, ConsolidationPolicy, Disruption, Share};
pub use documents::{read_documents, salvage_documents};
pub use gpu::GpuSettings;
pub use hierarchy::{Hierarchy, Propagation};
pub use in_flight::InFlightLimits;
pub use limits::{Ceiling, GrantLimits, Limits, PodSecurity, Quota};
pub(crate) use origin::Origin;
pub(crate) use plugin::Home;
pub use plugin::{OnFailure, Plugin, PluginId, PluginSource};
pub use pool::{PoolId, WarmSchedule, WorkerPool};
pub use provider::{ApiSettings, KubernetesConfig, RegistrySettings, Retention, TokenDelivery, Toleration};
pub use rights::{Right, rights};
pub use rollout::{Rollout, RolloutMode};
pub use sandbox::SandboxLimits;
pub use selector::{Operator, Requirement, Selector};
pub use settings::{conform, unless_null};
pub(crate) use tenant::Doubt;
pub use tenant::{Defaults, Tenant};
pub use timeouts::{Patience, Timeouts};

use crate::value::{Name, ProviderId};

/// Everything that a provider runs by.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Configuration {
    /// The provider's id, which marks its pods.
    pub id: ProviderId,
    /// The provider's own settings.
    pub provider: KubernetesConfig,
    /// The tenants. `default` exists even if it isn't among them.
    pub tenants: Vec<Tenant>,
    /// The plugins.
    pub plugins: Vec<Plugin>,
    /// The warm pools.
    pub pools: Vec<WorkerPool>,
    /// Where the Provider document was read, if one was.
    origin: Origin,
    overrides: Overrides,
}

/// What a command insists on, wherever the provider's settings come from.
#[derive(Debug, Clone, Default)]
pub struct Overrides {
    /// The namespace of workers whose tenant names none.
    pub namespace: Option<Name>,
    /// Whether finished pods stay until they are destroyed.
    pub keeps_pods: bool,
}

impl From<KubernetesConfig> for Configuration {
    fn from(provider: KubernetesConfig) -> Self {
        Self { provider, ..Self::default() }
    }
}

impl Configuration {
    /// Whether a file has a Provider document.
    #[doc(hidden)]
    pub fn has_provider_document(&self) -> bool {
        !matches!(self.origin, Origin::Code)
    }

    /// Changes the overrides, and applies them all to the provider's settings.
    #[doc(hidden)]
    pub fn insist(&mut self, change: impl FnOnce(&mut Overrides)) {
        change(&mut self.overrides);
        self.overrides.namespace.iter().for_each(|namespace| self.provider.namespace = namespace.clone());
    }

    /// Whether finished pods stay until they are destroyed.
    #[doc(hidden)]
    pub fn keeps_pods(&self) -> bool {
        self.overrides.keeps_pods
    }

    /// The documents of the tenant and then of its ancestors, as far as there are any. A cycle is cut.
    #[doc(hidden)]
    pub fn lineage(&self, tenant: &Name) -> impl Iterator<Item = &Tenant> {
        let find = |name: &Name| self.tenants.iter().find(|tenant| tenant.name == *name);
        std::iter::successors(find(tenant), move |tenant| find(tenant.parent.as_ref()?))
            .take(self.tenants.len())
    }

    /// The errors in Plugin documents that were read only as far as their names.
    #[doc(hidden)]
    pub fn unreadable_plugins(&self) -> Vec<String> {
        self.plugins.iter().filter_map(|plugin| plugin.unreadable.clone()).collect()
    }

    /// Adds the tenants, plugins and pools that `other` has from `file`.
    #[doc(hidden)]
    pub fn keep_documents(&mut self, other: &Self, file: &std::path::Path) {
        let name = Origin::file_name(file);
        let is_from = |origin: &Origin| matches!(origin, Origin::File(file, _) if *file == name);
        self.tenants.extend(other.tenants.iter().filter(|it| is_from(&it.origin)).cloned());
        self.plugins.extend(other.plugins.iter().filter(|it| is_from(&it.origin)).cloned());
        self.pools.extend(other.pools.iter().filter(|it| is_from(&it.origin)).cloned());
    }

    /// An error in the provider's own settings.
    pub(crate) fn problem(&self, what: impl fmt::Display) -> String {
        self.origin.problem(format_args!("provider {}", self.id), what)
    }
}

/// Everything that is wrong with a configuration, one problem a line.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", .0.join("\n"))]
pub struct ConfigErrors(pub Vec<String>);

impl ConfigErrors {
    /// `Ok` if there are no problems.
    pub fn check(problems: Vec<String>) -> Result<(), Self> {
        if problems.is_empty() { Ok(()) } else { Err(Self(problems)) }
    }
}
