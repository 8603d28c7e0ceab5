//! Where each tenant's workers run or ran, so that none is forgotten when its tenant moves or goes.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use crate::{status::PodFacts, tenant::EffectiveTenant, value::Name};

/// That a tenant's workers may be in a namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct Residence {
    /// The namespace.
    pub namespace: Name,
    /// The tenant, after its ancestors. It is empty for the provider's own namespace, which any tenant may use.
    pub path: Vec<Name>,
}

/// Every one that may still have workers.
pub type Residences = BTreeSet<Residence>;

impl Residence {
    fn new(namespace: &Name, path: Vec<Name>, shared: &Name) -> Self {
        Self { namespace: namespace.clone(), path: if namespace == shared { Vec::new() } else { path } }
    }

    /// Where the tenant's new workers go. `shared` is the provider's own namespace.
    pub fn of_tenant(tenant: &EffectiveTenant, shared: &Name) -> Self {
        Self::new(&tenant.namespace, tenant.path().cloned().collect(), shared)
    }

    /// The one that the pod claims.
    pub fn of_pod(pod: &PodFacts, shared: &Name) -> Self {
        Self::new(&pod.namespace, pod.tenant_path.clone(), shared)
    }
}
