//! The forest of tenants, and what each inherits.

mod allowed;
mod basic_grants;
mod edit;
mod flaws;
mod forest;
mod ledger;
pub mod metering;
mod plugins;
mod policy;

mod queue_length;
pub mod report;
#[cfg(test)]
mod tests;
mod trees;

use std::sync::Arc;

use crate::{
    config::{ConfigErrors, Defaults, Document, KubernetesConfig, Quota, ResolvedTimeouts, Tenant},
    draft::Author,
    value::Name,
};
pub(crate) use allowed::{Allowed, List};
pub use edit::Edit;
pub use flaws::set_flaws_aside;
pub use forest::{Forest, UnknownTenant};
pub use ledger::{Ledger, OverQuota, RESOURCES, Usage, describe_use};
pub use plugins::{Provenance, run_order};
pub(crate) use policy::Policy;
pub use queue_length::{MAX_QUEUED, QueueFull};
pub use trees::{Tree, Trees};

/// The longest chain of tenants, from a top-level one down.
pub(crate) const MAX_DEPTH: usize = 16;

/// A tenant with everything that it inherits.
#[derive(Debug)]
pub struct EffectiveTenant {
    /// Its name.
    pub name: Name,
    /// Each tenant from the top down to this one, with its quota.
    pub lineage: Vec<(Name, Quota)>,
    /// The weight of each of those.
    pub weights: Vec<u32>,
    /// Where its workers run.
    pub namespace: Name,
    /// Whether no other tenant names that namespace, and it isn't the provider's.
    pub owns_namespace: bool,
    /// When its workers are given up on.
    pub timeouts: ResolvedTimeouts,
    /// The provider's defaults, then each tenant's from the top down.
    pub(crate) defaults: Vec<Arc<(Author, Defaults)>>,
    pub(crate) policy: Policy,
}

impl EffectiveTenant {
    /// Each name from the top-level tenant down to this one.
    pub fn path(&self) -> impl DoubleEndedIterator<Item = &Name> {
        self.lineage.iter().map(|(name, _)| name)
    }

    /// The top-level tenant, with which this one shares the sandbox.
    pub fn top(&self) -> &Name {
        self.path().next().unwrap_or(&self.name)
    }

    /// Whether a limit or a quota bounds its GPUs.
    pub(crate) fn bounds_gpus(&self) -> bool {
        self.policy.ceiling.gpus.is_some() || self.lineage.iter().any(|(_, quota)| quota.gpus.is_some())
    }

    /// What top-level tenants inherit from.
    fn root(provider: &KubernetesConfig) -> Self {
        Self {
            name: Name::default(),
            lineage: Vec::new(),
            weights: Vec::new(),
            namespace: provider.namespace.clone(),
            owns_namespace: false,
            timeouts: ResolvedTimeouts::default().with(&provider.timeouts),
            defaults: vec![Arc::new((Author::Provider, Defaults::of(provider)))],
            policy: Policy::of(provider),
        }
    }

    fn child(&self, tenant: &Tenant, owns_namespace: bool, problems: &mut Vec<ConfigErrors>) -> Self {
        let names = ["defaults.labels", "defaults.annotations", "defaults.resources"];
        problems.extend(tenant.defaults.validate(names).err().map(|error| tenant.problem(error)));
        let (policy, loosened) = self.policy.tighten(tenant, owns_namespace);
        problems.extend(loosened.into_iter().chain(tenant.zero_times()).map(|what| tenant.problem(what)));
        let defaults = Arc::new((Author::Tenant(tenant.name.clone()), tenant.defaults.clone()));
        Self {
            name: tenant.name.clone(),
            lineage: self
                .lineage
                .iter()
                .cloned()
                .chain([(tenant.name.clone(), tenant.quota.clone())])
                .collect(),
            weights: [&self.weights[..], &[tenant.weight.map_or(1, Into::into)]].concat(),
            namespace: tenant.namespace.as_ref().unwrap_or(&self.namespace).clone(),
            owns_namespace,
            timeouts: self.timeouts.with(&tenant.timeouts),
            defaults: self.defaults.iter().cloned().chain([defaults]).collect(),
            policy,
        }
    }
}
