//! What one tenant's callers are shown, and where its workers are looked for.

use std::{collections::BTreeSet, sync::Arc};

use hodei_k8s_cluster::ClusterErrorKind;
use hodei_k8s_core::{status::PodFacts, tenant::EffectiveTenant};

use super::Fleet;
use crate::Name;

/// Where a scope is optional, `None` is the embedder, who sees every tenant.
#[derive(Clone)]
pub(crate) struct TenantScope {
    pub name: Name,
    /// `None` if it has gone or is in doubt. Its workers can still be seen and removed.
    tenant: Option<Arc<EffectiveTenant>>,
}

impl TenantScope {
    /// Where its tenant's new workers run.
    pub fn namespace(&self) -> Option<&Name> {
        self.tenant.as_ref().map(|tenant| &tenant.namespace)
    }

    pub fn shows(&self, facts: &PodFacts) -> bool {
        facts.tenant == self.name && self.tenant.as_ref().is_none_or(|tenant| tenant.is_tenant_of(facts))
    }
}

impl Fleet {
    pub fn scope(&self, name: &Name) -> TenantScope {
        TenantScope { name: name.clone(), tenant: self.plugins.chain(name).map(|chain| chain.tenant.clone()) }
    }

    /// Where the workers of `scope` run or ran. For the embedder, that is every namespace that can be read.
    pub(super) fn namespaces(&self, scope: Option<&TenantScope>) -> BTreeSet<Name> {
        let table = self.table.lock();
        let Some(scope) = scope else {
            let readable = table.watches.keys().filter(|namespace| !is_forbidden(&table, namespace));
            return readable.cloned().collect();
        };
        let earlier = table.residences.iter().filter(|residence| residence.path.last() == Some(&scope.name));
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
