//! The rights that a configuration needs.

use std::collections::BTreeSet;

use super::{Configuration, TokenDelivery};
use crate::value::Name;

const RBAC: &str = "rbac.authorization.k8s.io";

/// The group, resource and verb of the right by which the webhook tells a provider from everybody else.
pub const PROVIDER_RIGHT: [&str; 3] = ["hodei.io", "workers", "manage"];

/// Verbs on one resource.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Right {
    /// Where; in the whole cluster if unset.
    pub namespace: Option<Name>,
    /// The API group.
    pub group: String,
    /// The plural, with any subresource.
    pub resource: String,
    /// The verbs.
    pub verbs: Vec<&'static str>,
    /// What it is for.
    pub purpose: &'static str,
    /// Whether the provider runs without it, and only does less.
    pub is_optional: bool,
}

/// Every right of a provider whose workers run in `namespaces`, and which may also be `served` with authentication.
pub fn rights(config: &Configuration, namespaces: &BTreeSet<Name>, is_served: bool) -> Vec<Right> {
    let (provider, mut all) = (&config.provider, Vec::new());
    let mut add =
        |namespace: Option<&Name>, resources: &str, verbs: &'static str, purpose, is_needed: bool| {
            for resource in resources.split(' ') {
                let (group, resource) = resource.split_once(':').unwrap_or(("", resource));
                let (namespace, verbs) = (namespace.cloned(), verbs.split(' ').collect());
                all.push(Right {
                    namespace,
                    group: group.into(),
                    resource: resource.into(),
                    verbs,
                    purpose,
                    is_optional: !is_needed,
                });
            }
        };
    let (has_pools, has_standbys) = (!config.pools.is_empty(), provider.high_availability.is_some());
    for namespace in namespaces.iter().map(Some) {
        add(namespace, "pods", "create get list watch delete", "workers", true);
        add(namespace, "pods/log", "get", "logs", true);
        add(
            namespace,
            "pods",
            "patch",
            "lasting outcomes, marks, claims and the queue",
            has_pools || has_standbys || provider.admission.is_some(),
        );
        add(namespace, "pods/eviction", "create", "disruption", has_pools);
        if config.pools.iter().any(|pool| !pool.needs_tokens()) {
            add(namespace, "pods/exec", "get create", "commands in workers", false);
        }
        add(
            namespace,
            "events",
            "create list watch",
            "outcomes and cancellations that last, and explanations",
            false,
        );
        if provider.admission.is_some() {
            let [group, resource, verb] = PROVIDER_RIGHT;
            add(namespace, &format!("{group}:{resource}"), verb, "admission", true);
        }
        if provider.token_delivery == TokenDelivery::Secret {
            add(namespace, "secrets", "create patch", "tokens", true);
        }
        if !config.plugins.is_empty() {
            add(namespace, "configmaps", "create get list watch", "plugins that use ConfigMaps", false);
        }
    }
    add(None, "nodes", "list watch", "lost nodes, interruption and consolidation", false);
    if !config.plugins.is_empty() {
        add(None, "namespaces", "get", "plugins that read their namespace", false);
    }
    let control = Some(&provider.control_namespace);
    if provider.custom_resources {
        let owned = config.namespace_owners().into_keys().collect::<BTreeSet<_>>();
        for namespace in &owned {
            add(
                Some(namespace),
                "hodei.io:tenantusages",
                "create list update delete",
                "use and quota for delegates",
                false,
            );
        }
        for namespace in owned.into_iter().map(Some).chain([control]) {
            add(
                namespace,
                "hodei.io:tenants hodei.io:plugins hodei.io:workerpools",
                "list watch",
                "customResources",
                true,
            );
            add(
                namespace,
                "hodei.io:tenants/status hodei.io:plugins/status hodei.io:workerpools/status",
                "patch",
                "statuses",
                true,
            );
            add(namespace, "hodei.io:tenants", "patch delete", "cascade", false);
        }
        add(control, "hodei.io:providers/status", "patch", "statuses", true);
        add(control, "configmaps", "get", "`configmap:` sources", false);
        add(control, "events", "create", "Events about resources", false);
        add(control, "hodei.io:providers", "get list watch", "customResources", true);
    }
    if let Some(hierarchy) = &provider.hierarchy {
        add(None, "namespaces", "create list watch patch delete", "hierarchy", true);
        add(None, &format!("{RBAC}:roles {RBAC}:clusterroles"), "bind", "hierarchy", true);
        add(None, &format!("{RBAC}:roles"), "escalate", "hierarchy", true);
        for (kind, _) in hierarchy.kinds() {
            let group = kind.api_version.split_once('/').map_or("", |(group, _)| group);
            add(
                None,
                &format!("{group}:{}", kind.plural),
                "create list watch update delete",
                "hierarchy",
                true,
            );
        }
    }
    let sharing = "one leader and an exact quota among several processes";
    add(control, "coordination.k8s.io:leases configmaps", "create get update", sharing, has_standbys);
    add(control, "configmaps", "list watch delete", "plugins' histories that outlive the store", false);
    if is_served {
        add(
            None,
            "authentication.k8s.io:tokenreviews authorization.k8s.io:subjectaccessreviews",
            "create",
            "serve",
            true,
        );
    }
    all
}
