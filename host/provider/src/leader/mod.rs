//! What the processes of one provider share, and whether this one leads them.

mod access;

use std::time::Duration;

use hodei_k8s_cluster::{Cluster, ClusterError, Collection};
use hodei_k8s_core::replicas::lease;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

pub(crate) use self::access::Sharing;
use crate::Name;

/// The provider's objects in its control namespace, and this process's hold on the Lease among them.
pub(crate) struct SharedState {
    pub cluster: Cluster,
    /// That of the Lease. The ConfigMaps' names begin with it.
    pub name: String,
    pub lease_duration: Duration,
    pub term: Mutex<Term>,
    /// Cancelled when this process will never lead again.
    pub resigned: CancellationToken,
    namespace: Name,
}

/// One unbroken spell of holding the Lease.
#[derive(Default)]
pub(crate) struct Term {
    pub number: u64,
    pub until: Option<Instant>,
    /// Whether all has been listed since it began.
    pub has_listed: bool,
}

impl Term {
    pub fn is_running(&self) -> bool {
        self.until.is_some_and(|until| Instant::now() < until)
    }
}

impl SharedState {
    pub fn leads(&self) -> bool {
        let term = self.term.lock();
        term.is_running() && term.has_listed && !self.resigned.is_cancelled()
    }

    pub fn leases(&self) -> Collection {
        Collection::new("coordination.k8s.io/v1", "leases", Some(&self.namespace))
    }

    pub fn config_maps(&self) -> Collection {
        Collection::core("configmaps", &self.namespace)
    }

    /// The ConfigMap whose name ends with `suffix`, as it is before it exists.
    pub fn blank(&self, suffix: &str) -> Value {
        json!({"metadata": {"name": format!("{}.{suffix}", self.name)}})
    }

    /// That ConfigMap, or else a blank one.
    pub async fn read(&self, suffix: &str) -> Result<Value, ClusterError> {
        let found = self.cluster.get(&self.config_maps(), &format!("{}.{suffix}", self.name)).await?;
        Ok(found.unwrap_or_else(|| self.blank(suffix)))
    }

    /// Writes a ConfigMap over the version that was read. `None` if that lost a race.
    pub async fn write(&self, object: &Value) -> Result<Option<Value>, ClusterError> {
        self.cluster.swap(&self.config_maps(), object).await
    }

    /// Deletes a ConfigMap, if it exists and is still as it was read.
    pub async fn delete(&self, object: &Value) -> Result<(), ClusterError> {
        let [name, uid, version] =
            ["name", "uid", "resourceVersion"].map(|field| object["metadata"][field].as_str());
        let Some((name, uid)) = name.zip(uid) else { return Ok(()) };
        match self.cluster.delete(&self.config_maps(), name, uid, version).await {
            Err(error) if !error.is_race() => Err(error),
            _ => Ok(()),
        }
    }

    /// Whether some process holds the Lease.
    pub async fn has_leader(&self) -> Result<bool, ClusterError> {
        let lease = self.cluster.get(&self.leases(), &self.name).await?;
        Ok(lease.is_some_and(|lease| !lease::is_free(&lease, Timestamp::now())))
    }
}
