//! Tenants and pods for unit tests, which need neither a cluster nor a compiled plugin.

use std::sync::Arc;

use hodei_k8s_core::{
    object::names,
    status::PodFacts,
    tenant::{EffectiveTenant, Forest},
    yaml,
};
use serde_json::json;

use crate::{Configuration, Name, Tenant, WorkerId};

pub fn name(text: &str) -> Name {
    text.parse().unwrap()
}

/// Each tenant's name and `spec`.
pub fn forest(tenants: &[(&str, &str)]) -> Forest {
    let mut config = Configuration::default();
    for (own, spec) in tenants {
        let mut tenant: Tenant = yaml::read(format!("{{{spec}}}").as_bytes()).unwrap();
        tenant.name = name(own);
        config.tenants.push(tenant);
    }
    Forest::resolve(&config).unwrap()
}

/// The tenant `acme`, with a quota of this many workers.
pub fn tenant_with_quota(workers: u32) -> Arc<EffectiveTenant> {
    forest(&[("acme", &format!("quota: {{workers: {workers}}}"))]).find(&name("acme")).unwrap().clone()
}

/// A pending pod. Its UID also names the create that made it.
pub fn pod(id: WorkerId, tenant: &EffectiveTenant, uid: &str, version: u64) -> PodFacts {
    PodFacts::read(&json!({"metadata": {
        "name": names::pod(id), "namespace": tenant.namespace, "uid": uid, "resourceVersion": version.to_string(),
        "labels": {(names::WORKER_ID): id, (names::TENANT): tenant.name},
        "annotations": {(names::CREATION): uid},
    }}))
}
