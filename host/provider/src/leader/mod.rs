//! Whether this process leads the provider's others. It publishes that, and calls nobody.

mod election;
mod shared_state;

use std::sync::Arc;

use hodei_k8s_cluster::{Cluster, ClusterError};
use hodei_k8s_core::replicas::object_name;

pub(crate) use self::shared_state::SharedState;
use crate::Configuration;

#[derive(Clone)]
pub(crate) struct Leadership {
    may_lead: bool,
    /// What this process shares with the others, or why it runs alone.
    pub shared: Result<Arc<SharedState>, String>,
}

impl Leadership {
    /// For a process that has no cluster.
    pub fn offline() -> Self {
        Self { may_lead: false, shared: Err("it wasn't reached".into()) }
    }

    /// Only a process that `may_lead` needs to write the Lease. With `highAvailability` the rights are taken for granted.
    pub async fn discover(
        config: &Configuration,
        cluster: &Cluster,
        may_lead: bool,
    ) -> Result<Self, ClusterError> {
        let (provider, control) = (&config.provider, &config.provider.control_namespace);
        let shared = SharedState {
            cluster: cluster.clone(),
            name: object_name(config),
            lease_duration: provider.high_availability.clone().unwrap_or_default().lease_duration,
            term: Default::default(),
            took_lead: Default::default(),
            resigned: Default::default(),
            namespace: control.clone(),
        };
        let mut of_workers =
            config.tenants.iter().flat_map(|tenant| &tenant.namespace).chain([&provider.namespace]);
        let obstacle = match provider.high_availability {
            Some(_) => None,
            None if of_workers.any(|namespace| namespace == control) => {
                Some(format!("workers run in {control}: name another namespace in `controlNamespace`"))
            }
            None => shared.obstacle(may_lead).await?,
        };
        Ok(Self { may_lead, shared: obstacle.map_or(Ok(shared.into()), Err) })
    }

    /// Whether this process runs the loops that act on every worker.
    pub fn leads(&self) -> bool {
        self.may_lead && self.shared.iter().all(|shared| shared.leads())
    }

    /// Does `work` if this process leads, and drops it at its next step if that ends.
    pub async fn while_leading(&self, work: impl Future<Output = ()>) {
        let mut work = std::pin::pin!(work);
        std::future::poll_fn(|context| if self.leads() { work.as_mut().poll(context) } else { ().into() })
            .await;
    }
}
