//! What one tenant's callers are shown, and where its workers are looked for.

use std::{collections::BTreeSet, sync::Arc};

use hodei_k8s_cluster::ClusterErrorKind;
use hodei_k8s_core::{
    replicas::{Residences, belongs_to, proven_path},
    status::PodFacts,
    tenant::EffectiveTenant,
};
use parking_lot::RwLock;

use tokio::sync::OwnedSemaphorePermit;

use super::Fleet;
use crate::{Name, ProviderError};

/// Where a scope is optional, `None` is the embedder, who sees every tenant.
#[derive(Clone)]
pub(crate) struct TenantScope {
    pub name: Name,
    /// `None` if it has gone or is in doubt. Its workers can still be seen and removed.
    tenant: Option<Arc<EffectiveTenant>>,
    residences: Arc<RwLock<Residences>>,
    /// The provider's own namespace, which any tenant may have used.
    shared: Name,
}

impl TenantScope {
    /// Where its tenant's new workers run.
    pub fn namespace(&self) -> Option<&Name> {
        self.tenant.as_ref().map(|tenant| &tenant.namespace)
    }

    pub fn shows(&self, facts: &PodFacts) -> bool {
        facts.tenant == self.name
            && match &self.tenant {
                Some(tenant) => belongs_to(facts, tenant, &self.residences.read()),
                None => {
                    facts.namespace == self.shared || !proven_path(facts, &self.residences.read()).is_empty()
                }
            }
    }
}

impl Fleet {
    pub fn scope(&self, name: &Name) -> TenantScope {
        TenantScope {
            name: name.clone(),
            tenant: self.plugins.chain(name).map(|chain| chain.tenant.clone()),
            residences: self.residences.clone(),
            shared: self.plugins.provider.namespace.clone(),
        }
    }

    /// The tenant's turn at the API server. The embedder needs none.
    pub async fn turn_of(
        &self,
        scope: Option<&TenantScope>,
    ) -> Result<Option<OwnedSemaphorePermit>, ProviderError> {
        let Some(tenant) = scope.and_then(|scope| scope.tenant.as_ref()) else { return Ok(None) };
        self.turn(tenant, super::create::Calls::Lookups).await.map(Some)
    }

    /// Where the workers of `scope` run or ran. For the embedder, that is every namespace that can be read.
    pub(super) fn namespaces(&self, scope: Option<&TenantScope>) -> BTreeSet<Name> {
        let table = self.table.lock();
        let Some(scope) = scope else {
            let readable = table.watches.keys().filter(|namespace| !is_forbidden(&table, namespace));
            return readable.cloned().collect();
        };
        let known = self.residences.read();
        let earlier = known.iter().filter(|residence| residence.path.last() == Some(&scope.name));
        earlier.map(|residence| &residence.namespace).chain(scope.namespace()).cloned().collect()
    }

    /// Where cancellations are recorded that belong to no tenant's namespace: the provider's own, if it can be read.
    pub(super) fn home_namespace(&self) -> Name {
        let (table, own) = (self.table.lock(), &self.plugins.provider.namespace);
        if table.watches.contains_key(own) && !is_forbidden(&table, own) {
            return own.clone();
        }
        table.watches.keys().filter(|namespace| !is_forbidden(&table, namespace)).min().unwrap_or(own).clone()
    }
}

fn is_forbidden(table: &super::Table, namespace: &Name) -> bool {
    matches!(table.watches.get(namespace), Some(Some((error, _))) if error.kind() == ClusterErrorKind::Rbac)
}
