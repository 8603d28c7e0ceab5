//! What one tenant's callers are shown.

use std::sync::Arc;

use hodei_k8s_core::{
    replicas::{TenantNamespaces, belongs_to, proven_path},
    status::PodFacts,
    tenant::EffectiveTenant,
};
use parking_lot::RwLock;

use crate::Name;

/// Where a scope is optional, `None` is the embedder, who sees every tenant.
#[derive(Clone)]
pub(crate) struct TenantScope {
    pub name: Name,
    /// `None` if it has gone or is in doubt. Its workers can still be seen and removed.
    pub tenant: Option<Arc<EffectiveTenant>>,
    pub tenant_namespaces: Arc<RwLock<TenantNamespaces>>,
    /// The provider's own namespace, which any tenant may have used.
    pub shared: Name,
}

impl TenantScope {
    /// Where its tenant's new workers run.
    pub fn namespace(&self) -> Option<&Name> {
        self.tenant.as_ref().map(|tenant| &tenant.namespace)
    }

    pub fn shows(&self, facts: &PodFacts) -> bool {
        facts.tenant == self.name
            && match &self.tenant {
                Some(tenant) => belongs_to(facts, tenant, &self.tenant_namespaces.read()),
                None => {
                    facts.namespace == self.shared
                        || !proven_path(facts, &self.tenant_namespaces.read()).is_empty()
                }
            }
    }
}
