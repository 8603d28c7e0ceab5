//! Remembers where tenants' workers ran, so that a namespace is watched until none is left there.

use std::{
    collections::{BTreeSet, HashMap},
    sync::Arc,
    time::Duration,
};

use hodei_k8s_cluster::{ClusterError, ClusterErrorKind, Collection};
use hodei_k8s_core::{
    replicas::{TenantNamespace, TenantNamespaces},
    tenant::EffectiveTenant,
};
use parking_lot::{Mutex, RwLock};
use serde_json::json;
use tokio_util::sync::CancellationToken;

use super::Tracker;
use crate::{Name, runtime::Role, workers::TenantScope};

const KEY: &str = "namespaces.v1";
const INTERVAL: Duration = Duration::from_secs(5);

#[derive(Default)]
pub(super) struct Namespaces {
    /// Where tenants' workers run or ran. Only the policies are read while this is locked.
    pub known: Arc<RwLock<TenantNamespaces>>,
    /// Those that the shared ConfigMap had when it was last read.
    stored: Mutex<TenantNamespaces>,
    /// What ends each namespace's watches.
    pub watching: Mutex<HashMap<Name, CancellationToken>>,
}

impl Tracker {
    pub fn scope(&self, name: &Name) -> TenantScope {
        TenantScope {
            name: name.clone(),
            tenant: self.policies.tenant(name),
            tenant_namespaces: self.namespaces.known.clone(),
            shared: self.runtime.settings.namespace.clone(),
        }
    }

    /// Where the workers of `scope` run or ran. For the embedder, that is every namespace that can be read.
    pub(in crate::workers) fn namespaces(&self, scope: Option<&TenantScope>) -> BTreeSet<Name> {
        let table = self.table.lock();
        let Some(scope) = scope else {
            let readable = table.watches.keys().filter(|namespace| !table.is_forbidden(namespace));
            return readable.cloned().collect();
        };
        let known = self.namespaces.known.read();
        let earlier =
            known.iter().filter(|tenant_namespace| tenant_namespace.path.last() == Some(&scope.name));
        earlier
            .map(|tenant_namespace| &tenant_namespace.namespace)
            .chain(scope.namespace())
            .cloned()
            .collect()
    }

    /// Where cancellations are recorded that belong to no tenant's namespace: the provider's own, if it can be read.
    pub(in crate::workers) fn home_namespace(&self) -> Name {
        let (table, own) = (self.table.lock(), &self.runtime.settings.namespace);
        if table.watches.contains_key(own) && !table.is_forbidden(own) {
            return own.clone();
        }
        table.watches.keys().filter(|namespace| !table.is_forbidden(namespace)).min().unwrap_or(own).clone()
    }

    fn configured_namespaces(&self) -> TenantNamespaces {
        self.policies.desired().forest.iter().map(|tenant| TenantNamespace::of_tenant(tenant)).collect()
    }

    pub(in crate::workers) fn namespaces_to_watch(&self) -> BTreeSet<Name> {
        let (desired, configured) = (self.policies.desired(), self.configured_namespaces());
        let mut namespaces: BTreeSet<_> = self.policies.namespaces().into_iter().collect();
        self.namespaces.known.write().extend(configured);
        namespaces.extend(
            self.namespaces.known.read().iter().map(|tenant_namespace| tenant_namespace.namespace.clone()),
        );
        namespaces
            .retain(|namespace| *namespace == desired.config.provider.namespace || !desired.lacks(namespace));
        namespaces
    }

    /// Makes sure that a later process will look where this tenant's next pod goes.
    pub(in crate::workers) async fn store_namespace(
        &self,
        tenant: &EffectiveTenant,
    ) -> Result<(), ClusterError> {
        let tenant_namespace = TenantNamespace::of_tenant(tenant);
        self.namespaces.known.write().insert(tenant_namespace.clone());
        if self.leadership.shared.is_err() || self.namespaces.stored.lock().contains(&tenant_namespace) {
            return Ok(());
        }

        self.merge_namespaces(&TenantNamespaces::new(), true).await
    }

    /// Takes in the stored namespaces. A provider also adds its own, and the leader removes those that are `vacant`.
    pub(in crate::workers) async fn sync_namespaces(
        &self,
        vacant: &TenantNamespaces,
    ) -> Result<(), ClusterError> {
        self.merge_namespaces(vacant, self.runtime.role == Role::Provider).await
    }

    async fn merge_namespaces(&self, vacant: &TenantNamespaces, may_write: bool) -> Result<(), ClusterError> {
        let configured = self.configured_namespaces();
        let own = {
            let known = &mut *self.namespaces.known.write();
            known.retain(|tenant_namespace| !vacant.contains(tenant_namespace));
            known.extend(configured);
            known.clone()
        };
        let Ok(shared) = &self.leadership.shared else { return Ok(()) };
        let exchange = async {
            loop {
                let mut object = shared.read("namespaces").await?;
                let text = object["data"][KEY].as_str().unwrap_or_default();
                let before: TenantNamespaces = serde_json::from_str(text).unwrap_or_default();
                let kept = before.iter().filter(|tenant_namespace| {
                    !(self.leadership.leads() && vacant.contains(tenant_namespace))
                });
                let after: TenantNamespaces = kept.chain(own.iter().filter(|_| may_write)).cloned().collect();
                object["data"][KEY] = json!(after).to_string().into();
                if after == before || shared.write(&object).await?.is_some() {
                    return Ok::<_, ClusterError>(after);
                }
            }
        };
        let stored = match exchange.await {
            Err(error) if !error.kind().is_transient() || error.kind() == ClusterErrorKind::Quota => {
                if *self.namespaces.stored.lock() != own {
                    tracing::warn!(
                        "workers of a tenant that is removed won't be found after a restart: {error}"
                    );
                }
                own
            }
            stored => stored?,
        };
        let mut table = self.table.lock();
        table.learn_namespaces(&stored);
        self.follow_tenants(&mut table);
        drop(table);
        *self.namespaces.stored.lock() = stored;
        Ok(())
    }

    /// The namespaces that no tenant has any more, and in which no worker is known to be left.
    async fn vacant_namespaces(&self) -> TenantNamespaces {
        let configured = self.configured_namespaces();
        let former: TenantNamespaces =
            self.namespaces.known.read().difference(&configured).cloned().collect();
        let mut vacant = TenantNamespaces::new();
        for tenant_namespace in former.iter().cloned() {
            let namespace = &tenant_namespace.namespace;
            let (is_empty, is_forbidden) = {
                let table = self.table.lock();
                let is_forbidden = table.is_forbidden(namespace);
                // While it can be read, the records of workers that have ended keep their ids from running again.
                let mut left = table
                    .records()
                    .filter(|it| it.facts.namespace == *namespace && !(it.facts.gone && is_forbidden));
                let is_known =
                    table.heard.contains_key(namespace) && (table.is_fresh(namespace) || is_forbidden);
                (
                    is_known && !left.any(|it| TenantNamespace::of_pod(&it.facts) == tenant_namespace),
                    is_forbidden,
                )
            };
            let all = Collection::new("v1", "namespaces", None);
            if is_empty
                || self.policies.desired().lacks(namespace)
                || (is_forbidden && self.cluster.get(&all, namespace.as_str()).await == Ok(None))
            {
                vacant.insert(tenant_namespace);
            }
        }
        let in_use = &former - &vacant;
        vacant.retain(|old| !old.proves_a_move(&in_use, |name| self.policies.tenant(name)));
        vacant
    }

    /// A namespace is dropped only once it has been vacant twice running, since another process may be about to use it.
    pub(in crate::workers) async fn keep_namespaces(self: Arc<Self>) {
        let mut earlier = TenantNamespaces::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let vacant = self.vacant_namespaces().await;
            if let Err(error) = self.sync_namespaces(&(&vacant & &earlier)).await {
                tracing::debug!(%error, "the namespaces of workers weren't shared");
            }
            earlier = vacant;
            self.watch_namespaces().await;
        }
    }
}
