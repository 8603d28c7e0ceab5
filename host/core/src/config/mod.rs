//! What an operator configures: the provider, its tenants, and their plugins and pools.

mod admission;
mod availability;
mod disruption;
mod documents;
mod errors;
mod gpu;
mod hierarchy;
mod in_flight;
mod limits;
mod origin;
mod plugin;
mod pool;
mod problem;
mod provider;
mod rights;
mod rollout;
mod sandbox;
mod selector;
mod settings;
mod tenant;
mod timeouts;

use std::{collections::HashMap, num::NonZeroU32};

use crate::value::{Name, ProviderId};
pub use admission::Admission;
pub use availability::HighAvailability;
pub use disruption::{Budget, Cause, ConsolidationPolicy, Disruption, Share};
pub use documents::{
    API_VERSION, Kind, keep_documents, read_documents, salvage_documents, unreadable_plugins,
};
pub use errors::ConfigErrors;
pub use gpu::GpuSettings;
pub use hierarchy::{Hierarchy, Propagation};
pub use in_flight::InFlightLimits;
pub use limits::{Ceiling, GrantLimits, Limits, PodSecurity, Quota};
pub(crate) use origin::Origin;
pub(crate) use plugin::Home;
pub use plugin::{OnFailure, Plugin, PluginSource};
pub(crate) use pool::longest_job;
pub use pool::{WarmSchedule, WarmWhen, WorkerPool};
pub use problem::Document;
pub use provider::{ApiSettings, KubernetesConfig, RegistrySettings, Retention, TokenDelivery, Toleration};
pub use rights::{PROVIDER_RIGHT, Right, rights};
pub use rollout::{Rollout, RolloutMode};
pub use sandbox::SandboxLimits;
pub use selector::{Operator, Requirement, Selector};
pub use settings::{conform, unless_null};
pub(crate) use tenant::TenantProblem;
pub use tenant::{Defaults, Tenant};
pub use timeouts::{ResolvedTimeouts, Timeouts};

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
    /// What holds whatever a Provider resource says.
    pub overrides: Overrides,
}

/// Settings, such as a command's flags, that hold wherever the provider's others come from.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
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
    pub fn has_provider_document(&self) -> bool {
        !matches!(self.origin, Origin::Code)
    }

    /// Applies the overrides to the provider's settings.
    pub fn apply_overrides(&mut self) {
        self.overrides.namespace.iter().for_each(|namespace| self.provider.namespace = namespace.clone());
    }

    /// The documents of the tenant and then of its ancestors, as far as there are any. A cycle is cut.
    pub fn lineage(&self, tenant: &Name) -> impl Iterator<Item = &Tenant> {
        let find = |name: &Name| self.tenants.iter().find(|tenant| tenant.name == *name);
        std::iter::successors(find(tenant), move |tenant| find(tenant.parent.as_ref()?))
            .take(self.tenants.len())
    }

    /// The owner of each namespace that just one tenant names, and that isn't the provider's or the control plane's.
    pub(crate) fn namespace_owners(&self) -> HashMap<&Name, &Name> {
        let provider = &self.provider;
        let mut owners = HashMap::from([(&provider.namespace, None)]);
        owners.extend(provider.custom_resources.then_some((&provider.control_namespace, None)));
        for (namespace, tenant) in
            self.tenants.iter().filter_map(|tenant| Some((tenant.namespace.as_ref()?, &tenant.name)))
        {
            owners.entry(namespace).and_modify(|owner| *owner = None).or_insert(Some(tenant));
        }
        owners.into_iter().filter_map(|(namespace, owner)| Some((namespace, owner?))).collect()
    }
}

/// For defaults, which are never zero.
const fn count(number: u32) -> NonZeroU32 {
    NonZeroU32::MIN.saturating_add(number - 1)
}
