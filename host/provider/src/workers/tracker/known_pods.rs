//! Tells shared reservations which pods this process has heard of.

use std::collections::HashSet;

use hodei_k8s_core::{replicas::KnownPod, tenant::EffectiveTenant};
use tokio::time::Instant;

use super::Tracker;
use crate::{ClusterErrorKind, Name, ProviderError, WorkerId, quota::KnownPods};

impl KnownPods for Tracker {
    fn with_pods<T>(&self, read: impl FnOnce(&dyn Fn(WorkerId) -> Option<KnownPod>) -> T) -> T {
        let table = self.table();
        read(&|id| {
            let facts = &table.get(id)?.facts;
            Some(KnownPod { version: facts.version.parse().unwrap_or(0), is_gated: facts.queued().is_some() })
        })
    }

    fn pool_members(&self, tenant: &EffectiveTenant, pool: &Name) -> HashSet<WorkerId> {
        self.table().pool_members(tenant, pool)
    }

    fn may_have_pod(&self, worker: WorkerId, even_gated: bool) -> bool {
        let table = self.table();
        table.may_have_pod(worker) && (even_gated || !table.is_gated(worker))
    }

    async fn catch_up(
        &self,
        namespace: &Name,
        version: u64,
        deadline: Instant,
    ) -> Result<u64, ProviderError> {
        if self.hear_of_pods(namespace, version, deadline).await {
            return Ok(version);
        }
        self.cluster.list_again(|plural, within| plural == "pods" && within == Some(namespace)).await;
        // Once it has stopped, no watch lists.
        self.runtime.tasks.check_running()?;
        if let Some(Some((error, _))) = self.table().watches.get(namespace) {
            return Err(error.clone().into());
        }
        // Lower only after the cluster was restored from a backup.
        Ok(self.table().heard_until(namespace).unwrap_or_default().min(version))
    }

    async fn read_again(&self, worker: WorkerId, namespace: &Name) -> bool {
        self.fetch(worker, namespace).await.err().is_none_or(|error| error.kind() == ClusterErrorKind::Rbac)
    }

    /// Where no pod can be read, none can be counted either. Any other failure only puts this off.
    async fn is_absent(&self, worker: WorkerId, namespace: &Name) -> bool {
        self.facts(worker).is_none_or(|facts| facts.queued().is_some())
            && self.fetch(worker, namespace).await.map_or_else(
                |error| error.kind() == ClusterErrorKind::Rbac,
                |pod| pod.is_none_or(|pod| pod.queued().is_some()),
            )
    }
}
