//! The objects that the processes of one provider share.

use std::time::Duration;

use futures::future::try_join_all;
use hodei_k8s_cluster::{Cluster, ClusterError, Collection};
use hodei_k8s_core::replicas::lease;
use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::{sync::watch, time::Instant};
use tokio_util::sync::CancellationToken;

use crate::{ClusterErrorKind, Name};

/// The provider's objects in its control namespace, and this process's hold on the Lease among them.
pub(crate) struct SharedState {
    pub cluster: Cluster,
    /// That of the Lease. The ConfigMaps' names begin with it.
    pub name: String,
    pub lease_duration: Duration,
    pub(super) term: Mutex<Term>,
    /// Sent when this process has taken the lead, and has listed everything again.
    pub took_lead: watch::Sender<()>,
    /// Cancelled when this process will never lead again.
    pub resigned: CancellationToken,
    pub(super) namespace: Name,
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

    /// Why this process can't use them, if it can't.
    pub(super) async fn obstacle(&self, may_lead: bool) -> Result<Option<String>, ClusterError> {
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
