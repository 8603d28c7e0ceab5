//! What is known of the cluster that shapes pods: its version, whether it assigns users, and its LimitRanges.

use std::{collections::HashMap, time::Duration};

use hodei_k8s_cluster::{Cluster, ClusterError, ClusterErrorKind};
use hodei_k8s_core::pod::{LimitRange, Platform};
use parking_lot::RwLock;

use crate::{KubernetesConfig, Name};

/// How long it is gone by. Clusters are upgraded, and LimitRanges loosened.
const REFRESH: Duration = Duration::from_mins(10);

pub(crate) struct PlatformFacts {
    assigned_users: Option<bool>,
    platform: RwLock<Platform>,
    limit_ranges: RwLock<HashMap<Name, LimitRange>>,
}

impl PlatformFacts {
    /// With no cluster to ask.
    pub fn new(provider: &KubernetesConfig) -> Self {
        let platform =
            Platform { assigns_users: provider.assigned_users == Some(true), ..Platform::default() };
        Self {
            assigned_users: provider.assigned_users,
            platform: platform.into(),
            limit_ranges: RwLock::default(),
        }
    }

    pub async fn refresh(&self, cluster: &Cluster) -> Result<(), ClusterError> {
        let (version, is_open_shift) =
            futures::join!(cluster.version(), cluster.has_group("security.openshift.io"));
        let minor = match version {
            Err(error) if error.kind().is_transient() => return Err(error),
            version => {
                version.ok().as_ref().and_then(Platform::minor_of).unwrap_or(Platform::default().minor)
            }
        };
        *self.platform.write() =
            Platform { minor, assigns_users: self.assigned_users.unwrap_or(is_open_shift?) };
        self.limit_ranges.write().clear();
        Ok(())
    }

    pub async fn keep_refreshing(&self, cluster: &Cluster) {
        loop {
            tokio::time::sleep(REFRESH).await;
            if let Err(error) = self.refresh(cluster).await {
                tracing::debug!(%error, "the cluster's version wasn't read again");
            }
        }
    }

    pub fn get(&self) -> Platform {
        *self.platform.read()
    }

    pub fn limit_range(&self, namespace: &Name) -> LimitRange {
        self.limit_ranges.read().get(namespace).cloned().unwrap_or_default()
    }

    /// Takes in a refusal of a pod in `namespace`.
    pub fn learn(&self, namespace: &Name, refusal: &ClusterError) {
        if refusal.kind() == ClusterErrorKind::LimitRange {
            self.limit_ranges.write().entry(namespace.clone()).or_default().learn(&refusal.to_string());
        }
    }
}
