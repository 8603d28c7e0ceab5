//! The writes to a worker's pod. Their replies keep the table right at once.

use hodei_k8s_cluster::{ClusterError, ClusterErrorKind as Kind, Collection};
use hodei_k8s_core::status::PodFacts;
use serde::Serialize;
use serde_json::{Value, json};

use super::Tracker;
use crate::Name;

pub(crate) fn pods(namespace: &Name) -> Collection {
    Collection::core("pods", namespace)
}

/// The patch that sets an annotation to `value` as JSON, or removes it.
pub(crate) fn annotation_patch(key: &str, value: Option<impl Serialize>) -> Value {
    json!({"metadata": {"annotations": {key: value.map(|value| json!(value).to_string())}}})
}

impl Tracker {
    /// The whole pod from the cluster, or null if it has gone.
    pub async fn read_pod(&self, facts: &PodFacts) -> Result<Value, ClusterError> {
        let pod = self.cluster.get(&pods(&facts.namespace), &facts.name()).await?;
        Ok(pod.filter(|pod| pod["metadata"]["uid"] == facts.uid).unwrap_or_default())
    }

    /// Brings the record of the pod up to date.
    pub async fn refresh(&self, facts: &PodFacts) -> Result<(), ClusterError> {
        let pod = self.cluster.get(&pods(&facts.namespace), &facts.name()).await?;
        // A pod that has lost its labels is no longer a worker.
        if pod
            .filter(|pod| pod["metadata"]["uid"] == facts.uid)
            .and_then(|pod| self.observe_pod(pod, false))
            .is_none()
        {
            facts.id.inspect(|id| self.table.lock().lose(*id, &facts.uid));
        }
        Ok(())
    }

    /// Takes in the reply to a write with preconditions, and says whether they held.
    async fn absorb(
        &self,
        facts: &PodFacts,
        reply: Result<Value, ClusterError>,
    ) -> Result<bool, ClusterError> {
        match reply {
            Ok(pod) => Ok(self.observe_pod(pod, false).is_some()),
            Err(error) if matches!(error.kind(), Kind::Conflict | Kind::NotFound) => {
                self.refresh(facts).await.map(|()| false)
            }
            Err(error) => Err(error),
        }
    }

    /// Patches the pod if it is still as `facts` have it, and says whether it was.
    pub(in crate::workers) async fn patch(
        &self,
        facts: &PodFacts,
        mut patch: Value,
    ) -> Result<bool, ClusterError> {
        // A namesake has another resource version, so this covers the UID too.
        patch["metadata"]["resourceVersion"] = facts.version.as_str().into();
        let reply = self.cluster.patch(&pods(&facts.namespace), &facts.name(), &patch, &[]).await;
        self.absorb(facts, reply).await
    }

    /// Deletes the pod if it still has its UID and any `version`, and says whether this call did.
    pub(in crate::workers) async fn delete(
        &self,
        facts: &PodFacts,
        version: Option<&str>,
    ) -> Result<bool, ClusterError> {
        let reply = self.cluster.delete(&pods(&facts.namespace), &facts.name(), &facts.uid, version).await;
        let may_have = reply.as_ref().is_err_and(ClusterError::is_in_doubt);
        let is_deleted = || facts.id.and_then(|id| self.facts(id)).is_none_or(|now| now.is_deleted());
        let held = self.absorb(facts, reply).await?;
        // The reply to a deletion that takes effect at once may show the pod as it was.
        if held && !is_deleted() {
            self.refresh(facts).await?;
        }
        Ok(held || (may_have && is_deleted()))
    }
}
