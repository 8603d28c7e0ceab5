//! What shared reservations need to know of the pods that this process has heard of.

use std::collections::HashSet;

use hodei_k8s_core::{replicas::KnownPod, tenant::EffectiveTenant};
use tokio::time::Instant;

use crate::{Name, ProviderError, WorkerId};

pub(crate) trait KnownPods: Send + Sync + 'static {
    /// Calls `read` with the known pods. No pod becomes known meanwhile.
    fn with_pods<T>(&self, read: impl FnOnce(&dyn Fn(WorkerId) -> Option<KnownPod>) -> T) -> T;

    /// The workers that count against the `max` of the tenant's pool.
    fn pool_members(&self, tenant: &EffectiveTenant, pool: &Name) -> HashSet<WorkerId>;

    /// Whether the worker has a pod, or one may yet arrive. One in the queue counts only if `even_gated`.
    fn may_have_pod(&self, worker: WorkerId, even_gated: bool) -> bool;

    /// Hears of the namespace's pods up to `version`, by a list if the watch hasn't by the `deadline`. Returns the version reached.
    fn catch_up(
        &self,
        namespace: &Name,
        version: u64,
        deadline: Instant,
    ) -> impl Future<Output = Result<u64, ProviderError>> + Send;

    /// Whether the cluster confirms that the worker has no pod that could be counted.
    fn is_absent(&self, worker: WorkerId, namespace: &Name) -> impl Future<Output = bool> + Send;

    /// Asks the cluster for the worker's pod, and says whether that is now known as well as it can be.
    fn read_again(&self, worker: WorkerId, namespace: &Name) -> impl Future<Output = bool> + Send;
}
