//! Remembers where tenants' workers ran, so that a namespace is watched until none is left there.

use std::{collections::BTreeSet, sync::Arc, time::Duration};

use hodei_k8s_cluster::{ClusterError, ClusterErrorKind, Collection};
use hodei_k8s_core::{
    replicas::{Residence, Residences},
    tenant::EffectiveTenant,
};
use serde_json::json;

use super::{Duty, Fleet};
use crate::Name;

const KEY: &str = "namespaces.v1";
const INTERVAL: Duration = Duration::from_secs(5);

impl Fleet {
    fn configured_residences(&self) -> Residences {
        self.plugins.asked().forest.iter().map(|tenant| Residence::of_tenant(tenant)).collect()
    }

    pub(super) fn namespaces_to_watch(&self) -> BTreeSet<Name> {
        let (asked, configured) = (self.plugins.asked(), self.configured_residences());
        let mut namespaces: BTreeSet<_> = self.plugins.namespaces().into_iter().collect();
        self.residences.write().extend(configured);
        namespaces.extend(self.residences.read().iter().map(|residence| residence.namespace.clone()));
        namespaces
            .retain(|namespace| *namespace == asked.config.provider.namespace || !asked.lacks(namespace));
        namespaces
    }

    /// Makes sure that a later process will look where this tenant's next pod goes.
    pub(super) async fn store_residence(&self, tenant: &EffectiveTenant) -> Result<(), ClusterError> {
        let residence = Residence::of_tenant(tenant);
        self.residences.write().insert(residence.clone());
        if self.shared().is_none() || self.stored_residences.lock().contains(&residence) {
            return Ok(());
        }

        self.merge_residences(&Residences::new(), true).await
    }

    /// Takes in the stored residences. A provider also adds its own, and the leader removes those that are `vacant`.
    pub(super) async fn exchange_residences(&self, vacant: &Residences) -> Result<(), ClusterError> {
        self.merge_residences(vacant, self.duty == Duty::All).await
    }

    async fn merge_residences(&self, vacant: &Residences, may_write: bool) -> Result<(), ClusterError> {
        let configured = self.configured_residences();
        let own = {
            let known = &mut *self.residences.write();
            known.retain(|residence| !vacant.contains(residence));
            known.extend(configured);
            known.clone()
        };
        let Some(shared) = self.shared() else { return Ok(()) };
        let exchange = async {
            loop {
                let mut object = shared.read("namespaces").await?;
                let text = object["data"][KEY].as_str().unwrap_or_default();
                let before: Residences = serde_json::from_str(text).unwrap_or_default();
                let kept = before.iter().filter(|residence| !(self.leads() && vacant.contains(residence)));
                let after: Residences = kept.chain(own.iter().filter(|_| may_write)).cloned().collect();
                object["data"][KEY] = json!(after).to_string().into();
                if after == before || shared.write(&object).await?.is_some() {
                    return Ok::<_, ClusterError>(after);
                }
            }
        };
        let stored = match exchange.await {
            Err(error) if !error.kind().is_transient() || error.kind() == ClusterErrorKind::Quota => {
                if *self.stored_residences.lock() != own {
                    tracing::warn!(
                        "workers of a tenant that is removed won't be found after a restart: {error}"
                    );
                }
                own
            }
            stored => stored?,
        };
        self.table.lock().learn_residences(&stored, &self.plugins);
        *self.stored_residences.lock() = stored;
        Ok(())
    }

    /// The residences that no tenant has any more, and in which no worker is known to be left.
    async fn vacant_residences(&self) -> Residences {
        let configured = self.configured_residences();
        let former: Residences = self.residences.read().difference(&configured).cloned().collect();
        let mut vacant = Residences::new();
        for residence in former {
            let namespace = &residence.namespace;
            let (is_empty, is_forbidden) = {
                let table = self.table.lock();
                let stale = table.watches.get(namespace).cloned().flatten();
                let is_forbidden =
                    stale.as_ref().is_some_and(|(error, _)| error.kind() == ClusterErrorKind::Rbac);
                // While it can be read, the records of workers that have ended keep their ids from running again.
                let mut left = table
                    .records()
                    .filter(|it| it.facts.namespace == *namespace && !(it.facts.gone && is_forbidden));
                let is_known = table.heard.contains_key(namespace) && (stale.is_none() || is_forbidden);
                (is_known && !left.any(|it| Residence::of_pod(&it.facts) == residence), is_forbidden)
            };
            let all = Collection::new("v1", "namespaces", None);
            if is_empty
                || self.plugins.asked().lacks(namespace)
                || (is_forbidden && self.cluster.get(&all, namespace.as_str()).await == Ok(None))
            {
                vacant.insert(residence);
            }
        }
        vacant
    }

    /// A residence is dropped only once it has been vacant twice running, since another process may be about to use it.
    pub(super) async fn keep_residences(self: Arc<Self>) {
        let mut earlier = Residences::new();
        loop {
            tokio::time::sleep(INTERVAL).await;
            let vacant = self.vacant_residences().await;
            if let Err(error) = self.exchange_residences(&(&vacant & &earlier)).await {
                tracing::debug!(%error, "the namespaces of workers weren't shared");
            }
            earlier = vacant;
            self.watch_namespaces().await;
        }
    }
}
