//! Where each tenant's workers run or ran, so that none is forgotten when its tenant moves or goes.

use std::{collections::BTreeSet, sync::Arc};

use serde::{Deserialize, Serialize};

use crate::{status::PodFacts, tenant::EffectiveTenant, value::Name};

/// That a tenant's workers may be in a namespace.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct TenantNamespace {
    /// The namespace.
    pub namespace: Name,
    /// The tenant, after its ancestors.
    pub path: Vec<Name>,
}

/// Every one that may still have workers.
pub type TenantNamespaces = BTreeSet<TenantNamespace>;

impl TenantNamespace {
    /// Where the tenant's new workers go.
    pub fn of_tenant(tenant: &EffectiveTenant) -> Self {
        Self { namespace: tenant.namespace.clone(), path: tenant.path().cloned().collect() }
    }

    /// The one that the pod claims.
    pub fn of_pod(pod: &PodFacts) -> Self {
        Self { namespace: pod.namespace.clone(), path: pod.tenant_path.clone() }
    }

    /// Whether its tenant has moved since, and [`charged_path`] still needs it for the workers of a former descendant.
    pub fn proves_a_move(
        &self,
        in_use: &TenantNamespaces,
        tenants: impl Fn(&Name) -> Option<Arc<EffectiveTenant>>,
    ) -> bool {
        self.path.last().and_then(tenants).is_some_and(|now| now.namespace == self.namespace)
            && in_use.iter().any(|it| it.path.starts_with(&self.path))
    }
}

/// Whether a pod that is labelled as the tenant's is its own: it is where the tenant's workers run or ran.
///
/// A tenant with another namespace and other ancestors only had the same name.
pub fn belongs_to(pod: &PodFacts, tenant: &EffectiveTenant, known: &TenantNamespaces) -> bool {
    tenant.namespace == pod.namespace
        || (tenant.path().eq(&pod.tenant_path) && known.contains(&TenantNamespace::of_pod(pod)))
}

/// As much of the path that a pod claims as its namespace bears out. Whoever can write there can claim any.
pub fn proven_path(pod: &PodFacts, known: &TenantNamespaces) -> Vec<Name> {
    let mut claimed = TenantNamespace::of_pod(pod);
    claimed.path.truncate(crate::tenant::MAX_DEPTH);
    while !known.contains(&claimed) && claimed.path.pop().is_some() {}
    claimed.path
}

/// The tenants that a pod counts against once its own has gone or is in doubt. Whoever has taken one of their names doesn't pay for it.
pub fn charged_path(
    pod: &PodFacts,
    known: &TenantNamespaces,
    tenants: impl Fn(&Name) -> Option<Arc<EffectiveTenant>>,
) -> Vec<Name> {
    let mut path = proven_path(pod, known);
    let is_namesake = |at: usize| {
        tenants(&path[at]).is_some_and(|now| {
            let before_a_move =
                TenantNamespace { namespace: now.namespace.clone(), path: path[..=at].to_vec() };
            now.namespace != pod.namespace
                && !now.path().eq(&before_a_move.path)
                && !known.contains(&before_a_move)
        })
    };
    path.truncate((0..path.len()).position(is_namesake).unwrap_or(usize::MAX));
    path
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{object::names, testing::World};

    #[test]
    fn where_a_tenant_was_is_needed_only_while_it_exists_and_a_former_descendant_has_workers() {
        let tenant = World::new("", &[("new", ""), ("ml", "parent: new")]).tenant;
        let place = |namespace: &Name, path| TenantNamespace {
            namespace: namespace.clone(),
            path: names::split(path),
        };
        let (own, other) = (&tenant.namespace, &"other".parse().unwrap());
        let is_needed = |old: TenantNamespace, in_use| {
            old.proves_a_move(&[place(other, in_use)].into(), |name| {
                (*name == tenant.name).then(|| tenant.clone())
            })
        };
        assert!(is_needed(place(own, "old,ml"), "old,ml,team"));
        assert!(!is_needed(place(own, "old,ml"), "old,web"));
        assert!(!is_needed(place(other, "old,ml"), "old,ml,team"), "a namesake");
        assert!(!is_needed(place(own, "old,gone"), "old,gone,team"));
    }
}
