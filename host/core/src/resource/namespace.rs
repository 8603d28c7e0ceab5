//! The namespaces that the provider makes for sub-tenants, and what it puts in each.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::{
    config::{Configuration, Hierarchy, PodSecurity},
    object::{fields, names},
    tenant::{EffectiveTenant, Forest},
    value::{Name, ProviderId},
};

/// Annotation: the namespaces whose objects are copied into this one, the highest first.
const INHERITS: &str = "hodei.io/inherits";
/// Annotation: its label for the admission webhook is a copy of an ancestor's, and goes when that does.
const INHERITS_ADMISSION: &str = "hodei.io/inherits-admission";
const TREE: &str = ".tree.hodei.io/depth";
/// The ClusterRole with the provider's rights in one namespace, and each binding of it.
const BINDING: &str = "hodei-provider-namespace";

/// What a namespace that the provider made says of itself. It outlives the tenant.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Mark {
    /// Its tenant, after that tenant's ancestors.
    pub path: Vec<Name>,
    /// The namespaces that those ancestors own.
    pub inherits: Vec<Name>,
}

impl Mark {
    /// The mark of a Namespace, if this provider made it.
    pub fn read(namespace: &Value, provider: &ProviderId) -> Option<Self> {
        let metadata = Some(&namespace["metadata"])
            .filter(|metadata| metadata["labels"][names::PROVIDER_ID] == provider.as_str())?;
        let list = |key: &str| names::split(metadata["annotations"][key].as_str().unwrap_or_default());
        Some(Self { path: list(names::TENANT_PATH), inherits: list(INHERITS) })
    }
}

/// The `metadata` of each namespace that a sub-tenant owns. `existing` finds a Namespace as it is now.
pub fn plan<'a>(
    config: &Configuration,
    forest: &Forest,
    existing: impl Fn(&Name) -> Option<&'a Value>,
) -> BTreeMap<Name, Value> {
    let trusting: Vec<_> =
        config.plugins.iter().filter(|plugin| plugin.trusted).map(|plugin| plugin.tenant.as_ref()).collect();
    let metadata = |tenant: &EffectiveTenant| {
        // What a trusted plugin adds is exempt from the guard, so it can't be held to the level here either.
        let is_open =
            trusting.iter().any(|owner| owner.is_none_or(|owner| tenant.path().any(|name| name == owner)));
        let level = tenant.policy.pod_security;
        let mut labels = json!({
            (names::PROVIDER_ID): config.id,
            (names::TENANT): tenant.name,
            "pod-security.kubernetes.io/enforce": if is_open { PodSecurity::Privileged } else { level },
            "pod-security.kubernetes.io/audit": level,
        });
        for (depth, name) in tenant.path().rev().enumerate() {
            labels[format!("{name}{TREE}")] = depth.to_string().into();
        }
        let above =
            tenant.path().filter(|name| **name != tenant.name).filter_map(|name| forest.get_planned(name));
        let above: Vec<_> = above.collect();
        let admission = above
            .iter()
            .rev()
            .find_map(|above| existing(&above.namespace)?["metadata"]["labels"].get(names::ADMISSION));
        let inherits =
            names::join(above.iter().filter(|above| above.owns_namespace).map(|above| &above.namespace));
        let mut metadata = json!({"name": tenant.namespace, "labels": labels, "annotations": {(names::TENANT_PATH): names::join(tenant.path()), (INHERITS): inherits}});
        let had_inherited = existing(&tenant.namespace)
            .is_some_and(|own| own["metadata"]["annotations"][INHERITS_ADMISSION].is_string());
        if admission.is_some() || had_inherited {
            metadata["labels"][names::ADMISSION] = json!(admission);
            metadata["annotations"][INHERITS_ADMISSION] = json!(admission.map(|_| "true"));
        }
        metadata
    };
    let owning = forest.planned().filter(|tenant| tenant.owns_namespace && tenant.lineage.len() > 1);
    owning.map(|tenant| (tenant.namespace.clone(), metadata(tenant))).collect()
}

/// The merge patch that gives a Namespace the `wanted` metadata, unless it has it. Others' labels stay.
pub fn repair_patch(namespace: &Value, wanted: &Value) -> Option<Value> {
    let (actual, mut patch) = (&namespace["metadata"], wanted.clone());
    let stale =
        fields(&actual["labels"]).filter(|(key, _)| key.ends_with(TREE) && wanted["labels"][key].is_null());
    stale.for_each(|(key, _)| patch["labels"][key] = Value::Null);
    let holds = |map: &str| fields(&patch[map]).all(|(key, value)| actual[map][key] == *value);
    (!(holds("labels") && holds("annotations"))).then(|| json!({"metadata": patch}))
}

/// The provider's own objects in each such namespace, with their plurals, as the API server would store them.
pub fn default_objects(config: &Configuration, hierarchy: &Hierarchy) -> Vec<(&'static str, Value)> {
    let (provider, rbac) = (&config.provider, "rbac.authorization.k8s.io");
    let binding = json!({
        "metadata": {"name": BINDING},
        "roleRef": {"apiGroup": rbac, "kind": "ClusterRole", "name": BINDING},
        "subjects": [{"kind": "ServiceAccount", "name": hierarchy.service_account, "namespace": provider.control_namespace}],
    });
    let account =
        json!({"metadata": {"name": provider.service_account}, "automountServiceAccountToken": false});
    let control_plane = json!({"namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": provider.control_namespace}}});
    let port = |protocol: &str, port: u16| json!({"protocol": protocol, "port": port});
    let policy = json!({
        "metadata": {"name": "hodei-worker-egress"},
        "spec": {
            "podSelector": {"matchLabels": {"app": "hodei-worker"}},
            "policyTypes": ["Egress"],
            "egress": [{"ports": [port("UDP", 53), port("TCP", 53)]}, {"to": [control_plane], "ports": [port("TCP", provider.server_port())]}],
        },
    });
    let policy = hierarchy.network_policy.then_some(("networkpolicies", policy));
    let ingress = json!({
        "metadata": {"name": "hodei-worker-ingress"},
        "spec": {"podSelector": {"matchLabels": {"app": "hodei-worker"}}, "policyTypes": ["Ingress"]},
    });
    let ingress = hierarchy.deny_ingress.then_some(("networkpolicies", ingress));
    [("serviceaccounts", account), ("rolebindings", binding)]
        .into_iter()
        .chain(policy)
        .chain(ingress)
        .collect()
}
