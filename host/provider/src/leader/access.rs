//! Finds out whether this process has the rights to share its state.

use std::sync::Arc;

use futures::future::try_join_all;
use hodei_k8s_cluster::{Cluster, ClusterError, ClusterErrorKind};
use hodei_k8s_core::replicas::object_name;

use super::SharedState;
use crate::Configuration;

/// Whether a process shares its state with the provider's others.
#[derive(Clone)]
pub(crate) enum Sharing {
    Shared(Arc<SharedState>),
    /// It doesn't, for this reason.
    Alone(String),
}

impl Sharing {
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
        Ok(obstacle.map_or_else(|| Self::Shared(shared.into()), Self::Alone))
    }

    pub fn state(&self) -> Option<&Arc<SharedState>> {
        match self {
            Self::Shared(shared) => Some(shared),
            Self::Alone(_) => None,
        }
    }
}

impl SharedState {
    async fn obstacle(&self, may_lead: bool) -> Result<Option<String>, ClusterError> {
        let kinds =
            [("", "configmaps")].into_iter().chain(may_lead.then_some(("coordination.k8s.io", "leases")));
        let rights: Vec<_> =
            kinds.flat_map(|kind| ["create", "get", "update"].map(|verb| (kind, verb))).collect();
        let namespace = &self.namespace;
        let ask = async {
            let asks: Vec<_> = rights
                .iter()
                .map(|((group, kind), verb)| self.cluster.may(Some(namespace), group, kind, verb))
                .collect();
            if let Some((((_, kind), verb), _)) =
                rights.iter().zip(try_join_all(asks).await?).find(|(_, may)| !may)
            {
                return Ok(Some(format!(
                    "it may not {verb} {kind} in namespace {namespace}: apply deploy/standbys.yaml"
                )));
            }
            // A cluster's admin has every right in a namespace that doesn't exist.
            self.cluster.dry_run(&self.config_maps(), &self.blank("probe")).await.map(|()| None)
        };
        match ask.await {
            Err(error) if error.is_race() || error.kind() == ClusterErrorKind::Quota => Ok(None),
            Err(error) if !error.kind().is_transient() => Ok(Some(error.to_string())),
            answer => answer,
        }
    }
}
