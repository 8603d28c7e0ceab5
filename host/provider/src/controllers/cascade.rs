//! Removes what belongs to a deleted tenant, if it asked for that. A finalizer holds the Tenant meanwhile.

use std::{iter, sync::Arc};

use hodei_k8s_core::{
    config::Kind,
    object::{is_deleting, items},
    resource::{Claim, Key, namespace::Mark},
};
use serde_json::{Value, json};

use super::{ResourceController, collection, namespaces};
use crate::{
    Configuration, Name, ProviderError,
    policy::DesiredState,
    workers::{Lifecycle, Tracker},
};

const FINALIZER: &str = "hodei.io/cascade";

/// The tenant after its ancestors. It goes by the documents, since a tenant that is being deleted is in doubt.
fn path(config: &Configuration, name: &Name) -> Vec<Name> {
    let parents = config.lineage(name).filter_map(|tenant| tenant.parent.clone());
    let mut path: Vec<_> = iter::once(name.clone()).chain(parents).collect();
    path.reverse();
    path
}

/// Whether what was `made` under that path of tenants is still under `top`.
///
/// The whole path has to match, since someone else may have had the name before, and no tenant on it may have moved away.
fn is_under(config: &Configuration, made: &[Name], top: &[Name]) -> bool {
    let has_moved = |name: &Name| {
        config.tenants.iter().any(|tenant| tenant.name == *name) && !path(config, name).starts_with(top)
    };
    made.strip_prefix(top).is_some_and(|below| !below.iter().any(has_moved))
}

fn uid(object: &Value) -> &str {
    object["metadata"]["uid"].as_str().unwrap_or_default()
}

impl ResourceController {
    pub(super) async fn cascade(&self, tracker: &Tracker, lifecycle: &Arc<Lifecycle>) {
        let desired = tracker.policies.desired();
        let tenants = self.objects(Kind::Tenant, &desired.config.provider.control_namespace);
        for (key, object) in tenants.iter().filter(|(key, object)| desired.is_of(key, object)) {
            let name = desired.tenant_of(key).filter(|_| object["spec"]["cascade"] == true);
            let mut finalizers: Vec<_> =
                items(&object["metadata"]["finalizers"]).filter_map(Value::as_str).collect();
            let is_held = finalizers.contains(&FINALIZER);
            let is_to_be_held = match name {
                Some(name) if is_deleting(object) => {
                    let warn =
                        |error: &ProviderError| tracing::warn!("tenant {name} can't be removed yet: {error}");
                    is_held
                        && !self
                            .remove_under(tracker, lifecycle, &desired, name, &tenants)
                            .await
                            .inspect_err(warn)
                            .unwrap_or(false)
                }
                name => name.is_some(),
            };
            if is_held != is_to_be_held {
                finalizers.retain(|finalizer| *finalizer != FINALIZER);
                finalizers.extend(is_to_be_held.then_some(FINALIZER));
                let patch = json!({"metadata": {"resourceVersion": object["metadata"]["resourceVersion"], "finalizers": finalizers}});
                if let Err(error) = tracker
                    .cluster
                    .patch(&collection(Kind::Tenant, &key.namespace), &key.name, &patch, &[])
                    .await
                {
                    tracing::debug!(%error, "a finalizer wasn't written");
                }
            }
        }
    }

    /// Takes the next step: workers, then descendants, then namespaces. Says whether all are taken.
    async fn remove_under(
        &self,
        tracker: &Tracker,
        lifecycle: &Arc<Lifecycle>,
        desired: &DesiredState,
        name: &Name,
        tenants: &[(Key, Value)],
    ) -> Result<bool, ProviderError> {
        let top = path(&desired.config, name);
        let workers = tracker.table().pods_made_under(|made| is_under(&desired.config, made, &top));
        for id in &workers {
            lifecycle.destroy(*id, None, Some("the deletion of its tenant")).await?;
        }
        if !workers.is_empty() {
            return Ok(false);
        }
        let all = desired
            .config
            .provider
            .hierarchy
            .as_ref()
            .map(|_| self.mirrors.get(&namespaces()))
            .unwrap_or_default();
        let is_to_be_deleted = |object: &Value| {
            Mark::read(object, &desired.config.id)
                .is_some_and(|mark| is_under(&desired.config, &mark.path, &top))
        };
        let to_delete: Vec<_> = all.objects().filter(|(_, object)| is_to_be_deleted(object)).collect();
        let is_below = |(key, _): &&(Key, Value)| match desired.claims.get(key) {
            Some(Ok(Claim::Tenant(other))) => other != name && path(&desired.config, other).starts_with(&top),
            _ => to_delete.iter().any(|(namespace, _)| *namespace == key.namespace.as_str()),
        };
        let below: Vec<_> = tenants.iter().filter(is_below).collect();
        for (key, object) in below.iter().filter(|(_, object)| !is_deleting(object)) {
            tracker
                .cluster
                .delete(&collection(Kind::Tenant, &key.namespace), &key.name, uid(object), None)
                .await?;
        }
        if !below.is_empty() {
            return Ok(false);
        }
        for (namespace, object) in to_delete.iter().filter(|(_, object)| !is_deleting(object)) {
            tracker.cluster.delete(&namespaces(), namespace, uid(object), None).await?;
        }
        Ok(true)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Tenant;

    #[test]
    fn a_cascade_spares_a_namesake_and_a_tenant_that_has_moved() {
        let names = |path: &str| path.split('/').map(|name| name.parse().unwrap()).collect::<Vec<Name>>();
        let mut config = Configuration::default();
        for path in ["acme", "beta", "acme/web", "beta/ml"].map(names) {
            config.tenants.push(Tenant::new(path[path.len() - 1].clone()));
            config.tenants.last_mut().unwrap().parent = path.iter().nth_back(1).cloned();
        }
        for (made, top, expected) in [
            ("acme/web", "acme", true),
            ("acme/gone", "acme", true),
            ("acme/ml/low", "acme", false),
            ("beta/web", "acme/web", false),
        ] {
            assert_eq!(is_under(&config, &names(made), &names(top)), expected, "{made}");
        }
    }
}
